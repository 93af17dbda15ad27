/*
** Checks the pages of the buffer file before LMDB follows them.
**
** LMDB trusts its file, so one wrong bit in an offset or a page number can crash it. The file is
** two meta pages, of which the newer gives the roots of two B-trees: the main one, and one that
** lists the free pages. A value that is too big for a leaf lies in consecutive overflow pages.
**
** The check is of structure, and remembers nothing from one transaction to the next. So it holds
** whatever did the damage, and whenever. It reads only pages that LMDB may read, and no value:
**
** - Before a read: the path to the key. Each node must lie in its page, and each value in the file.
** - Before a write: the list of free pages, and the pages around the path to each key. These must
**   also be in order and tightly packed, since LMDB will move their nodes about, and no page may
**   have two uses, since it will overwrite the free ones.
**
** A sound tree may still hold the wrong blocks. That is for their checksums to catch, in kv.c.
*/
#include "kv/internal.h"

#if HAS_LMDB

/* ---- LMDB's layout, from its mdb.c ----------------------------------------------------------- */

_Static_assert(MDB_VERSION_MAJOR == 0 && MDB_VERSION_MINOR == 9, "this is the layout of LMDB 0.9");

#define LMDB_MAGIC 0xBEEFC0DE
enum { LMDB_DATA_VERSION = 1, LMDB_META_PAGES = 2, LMDB_MAX_KEY = 511 };
enum { LMDB_MIN_PAGE = 512, LMDB_MAX_PAGE = 32768 };
enum { LMDB_BRANCH = 1, LMDB_LEAF = 2, LMDB_OVERFLOW = 4, LMDB_META = 8 }; /* kinds of page */
enum { LMDB_BIG_VALUE = 1 };                                               /* a node's flag */

/* The offsets of a page's nodes follow this header, and the nodes fill the page from its end. */
typedef struct {
    size_t number;
    uint16_t unused, kind;
    union {
        struct {
            uint16_t offsets_end, nodes_start;
        };
        uint32_t overflow_pages;
    };
} LmdbPage;

/* The key follows, and in a leaf then the value, or the number of its first overflow page. */
typedef struct {
    uint32_t size; /* of the value; in a branch, this and `flags` are the child's number */
    uint16_t flags, key_size;
} LmdbNodeHeader;

typedef struct {
    uint32_t page_size; /* only in the tree of free pages */
    uint16_t flags, depth;
    size_t statistics[4], root;
} LmdbTree;

typedef struct LmdbMeta {
    LmdbPage page;
    uint32_t magic, version;
    size_t address, map_size;
    LmdbTree free, main;
    size_t last_page, transaction;
} LmdbMeta;

typedef struct {
    LmdbNodeHeader header;
    size_t offset;
    Slice key;
} LmdbNode;

static const LmdbPage *lmdb_page(const Pages *pages, size_t number) {
    return (const LmdbPage *)(pages->file + number * pages->page_size);
}

static size_t lmdb_node_count(const LmdbPage *page) {
    return (page->offsets_end - sizeof *page) / sizeof(uint16_t);
}

static size_t lmdb_node_offset(const LmdbPage *page, size_t index) {
    return ((const uint16_t *)(page + 1))[index];
}

static LmdbNode lmdb_node(const LmdbPage *page, size_t index) {
    LmdbNode node = {.offset = lmdb_node_offset(page, index)};
    const uint8_t *start = (const uint8_t *)page + node.offset;
    memcpy(&node.header, start, sizeof node.header);
    node.key = (Slice){start + sizeof node.header, node.header.key_size};
    return node;
}

static const uint8_t *lmdb_after_key(LmdbNode node) {
    return node.key.data + node.key.size;
}

static size_t lmdb_word(const uint8_t *bytes) {
    size_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static size_t lmdb_child(LmdbNode node) {
    return (size_t)((uint64_t)node.header.flags << 32 | node.header.size);
}

/* A node takes an even number of bytes. */
static uint64_t lmdb_node_size(const LmdbPage *page, LmdbNode node) {
    uint64_t size = sizeof node.header + node.key.size;
    if (page->kind == LMDB_LEAF)
        size += node.header.flags ? sizeof(size_t) : node.header.size;
    return size + size % 2;
}

static size_t lmdb_overflow_pages(const Pages *pages, LmdbNode node) {
    return (size_t)((sizeof(LmdbPage) - 1 + (uint64_t)node.header.size) / pages->page_size + 1);
}

/*
** The first node of a leaf that is not before the key, or the child of a branch that covers it.
** This tries the same nodes as LMDB, and so ends where LMDB will even if they are out of order.
*/
static size_t lmdb_search(const LmdbPage *page, Slice key) {
    size_t is_branch = page->kind == LMDB_BRANCH, low = is_branch, end = lmdb_node_count(page);
    while (low < end) {
        size_t middle = (low + end - 1) / 2;
        int order = slice_compare(key, lmdb_node(page, middle).key);
        if (order == 0)
            return middle;
        if (order > 0)
            low = middle + 1;
        else
            end = middle;
    }
    return low - is_branch;
}

/* ---- The meta pages -------------------------------------------------------------------------- */

static bool is_lmdb_meta(const LmdbMeta *meta, size_t page_size) {
    return meta->page.kind == LMDB_META && meta->magic == LMDB_MAGIC &&
           meta->version == LMDB_DATA_VERSION && meta->free.page_size == page_size;
}

static bool is_sound_root(const LmdbTree *tree, unsigned flags) {
    return (tree->flags & ~MDB_NOSUBDIR) == flags && tree->depth <= MAX_TREE_DEPTH &&
           (tree->depth == 0) == (tree->root == SIZE_MAX);
}

bool pages_open(Pages *pages, Slice file) {
    if (file.size < sizeof(LmdbMeta))
        return false;
    const LmdbMeta *first = (const LmdbMeta *)file.data;
    size_t size = first->free.page_size;
    if (size < LMDB_MIN_PAGE || size > LMDB_MAX_PAGE || (size & (size - 1)) ||
        file.size < LMDB_META_PAGES * size)
        return false;
    const LmdbMeta *second = (const LmdbMeta *)(file.data + size);
    const LmdbMeta *meta = first->transaction < second->transaction ? second : first;
    size_t count = file.size / size;
    *pages = (Pages){.file = file.data,
                     .meta = meta,
                     .page_size = size,
                     .count = meta->last_page < count ? meta->last_page + 1 : count};
    /* Pages that were freed before they were ever written may lie past the end of the file. */
    return is_lmdb_meta(first, size) && is_lmdb_meta(second, size) &&
           meta->transaction % 2 == (meta == second) && meta->transaction < SIZE_MAX / 2 &&
           meta->last_page >= LMDB_META_PAGES - 1 && meta->last_page < 2 * count + 1024 &&
           is_sound_root(&meta->free, MDB_INTEGERKEY) && is_sound_root(&meta->main, 0);
}

size_t pages_extent(const Pages *pages) {
    return (pages->meta->last_page + 1) * pages->page_size;
}

/* ---- Before a read --------------------------------------------------------------------------- */

static bool are_pages_below(size_t first, size_t count, size_t end) {
    return first >= LMDB_META_PAGES && first < end && count <= end - first;
}

static bool is_readable_node(const Pages *pages, const LmdbPage *page, size_t index) {
    size_t offset = lmdb_node_offset(page, index);
    if (offset % 2 || offset + sizeof(LmdbNodeHeader) > pages->page_size)
        return false;
    LmdbNode node = lmdb_node(page, index);
    if (offset + lmdb_node_size(page, node) > pages->page_size)
        return false;
    if (page->kind == LMDB_BRANCH || !node.header.flags)
        return true;
    size_t first = lmdb_word(lmdb_after_key(node));
    return node.header.flags == LMDB_BIG_VALUE && first < pages->count &&
           node.header.size <= (pages->count - first) * pages->page_size - sizeof *page;
}

/* Returns the page, or NULL. A leaf has the height 1. */
static const LmdbPage *readable_page(const Pages *pages, size_t number, size_t height) {
    if (!are_pages_below(number, 1, pages->count))
        return NULL;
    const LmdbPage *page = lmdb_page(pages, number);
    size_t least_nodes = height > 1 ? 2 : 1;
    if (page->number != number || page->kind != (height > 1 ? LMDB_BRANCH : LMDB_LEAF) ||
        page->offsets_end < sizeof *page + least_nodes * sizeof(uint16_t) ||
        page->offsets_end % 2 || page->offsets_end > page->nodes_start ||
        page->nodes_start > pages->page_size)
        return NULL;
    for (size_t i = 0, count = lmdb_node_count(page); i < count; i++)
        if (!is_readable_node(pages, page, i))
            return NULL;
    return page;
}

typedef enum { PATH_DAMAGED, PATH_FOUND, PATH_PAST_END } PathEnd;

/* A search that passes the end of a leaf goes on to the first key of the next. */
static PathEnd check_path(Pages *pages, size_t number, size_t height, Slice key) {
    size_t *known = &pages->readable[height - 1];
    if ((number == 0 || *known != number) && !readable_page(pages, number, height))
        return PATH_DAMAGED;
    *known = number;
    const LmdbPage *page = lmdb_page(pages, number);
    size_t index = key.size ? lmdb_search(page, key) : 0, count = lmdb_node_count(page);
    if (height == 1)
        return index < count ? PATH_FOUND : PATH_PAST_END;
    PathEnd end = PATH_PAST_END;
    for (; end == PATH_PAST_END && index < count; index++, key = (Slice){0})
        end = check_path(pages, lmdb_child(lmdb_node(page, index)), height - 1, key);
    return end;
}

bool pages_check_read(Pages *pages, Slice key) {
    const LmdbTree *tree = &pages->meta->main;
    return tree->depth == 0 || check_path(pages, tree->root, tree->depth, key) != PATH_DAMAGED;
}

/* ---- Before a write -------------------------------------------------------------------------- */

/* A page of a tree as it was before the write. Its children are listed when it is checked. */
typedef struct VisitedPage {
    struct VisitedPage *parent, *children;
    size_t number, height, child_count;
    Slice low, high; /* Its keys must be from one and before the other. An empty one is no limit. */
    bool in_free_tree, checked;
    bool changed; /* A deletion may have merged it with a neighbour, or moved nodes between them. */
} VisitedPage;

/* Notes a use of these pages. False if one has a use already, or is not before `end`. */
static bool claim_pages(WriteCheck *check, size_t first, size_t count, size_t end) {
    if (!are_pages_below(first, count, end))
        return false;
    for (size_t number = first; number < first + count; number++) {
        if (check->claimed[number / 8] >> number % 8 & 1)
            return false;
        check->claimed[number / 8] |= (uint8_t)(1 << number % 8);
    }
    return true;
}

/* True if the nodes fill the end of the page with no gap or overlap, and any two fit in a page. */
static bool is_tightly_packed(const Pages *pages, const LmdbPage *page) {
    uint16_t index_at[LMDB_MAX_PAGE / 2];
    size_t count = lmdb_node_count(page), at = page->nodes_start, seen = 0;
    size_t largest = (pages->page_size - sizeof *page) / 2 - sizeof(uint16_t);
    memset(index_at, 0, pages->page_size);
    for (size_t i = 0; i < count; i++)
        index_at[lmdb_node_offset(page, i) / 2] = (uint16_t)i;
    for (; at < pages->page_size; seen++) {
        LmdbNode node = lmdb_node(page, index_at[at / 2]);
        size_t size = (size_t)lmdb_node_size(page, node);
        if (node.offset != at || size > largest || node.key.size > LMDB_MAX_KEY)
            return false;
        at += size;
    }
    return seen == count;
}

/* The keys of the tree of free pages are numbers: the transactions that freed them. */
static bool is_key_before(bool in_free_tree, Slice a, Slice b) {
    return in_free_tree ? lmdb_word(a.data) < lmdb_word(b.data) : slice_compare(a, b) < 0;
}

/* The first key of a branch means nothing. */
static bool has_ordered_keys(const LmdbPage *page, const VisitedPage *place) {
    bool in_free_tree = place->in_free_tree;
    Slice last = place->low;
    for (size_t i = page->kind == LMDB_BRANCH, count = lmdb_node_count(page); i < count; i++) {
        Slice key = lmdb_node(page, i).key;
        if (key.size == 0 || (in_free_tree && key.size != sizeof(size_t)))
            return false;
        if (last.size && (i == 0 ? is_key_before(in_free_tree, key, last)
                                 : !is_key_before(in_free_tree, last, key)))
            return false;
        last = key;
    }
    return !place->high.size || is_key_before(in_free_tree, last, place->high);
}

/* To free a value, LMDB goes by its first page's count, which may be more than the value needs. */
static bool is_freeable(WriteCheck *check, LmdbNode node) {
    if (!node.header.flags)
        return true;
    size_t first = lmdb_word(lmdb_after_key(node));
    size_t needed = lmdb_overflow_pages(check->pages, node);
    const LmdbPage *page = lmdb_page(check->pages, first);
    if (page->number != first || page->kind != LMDB_OVERFLOW || page->overflow_pages < needed)
        return false;
    return page->overflow_pages == needed ||
           claim_pages(check, first + needed, page->overflow_pages - needed, check->pages->count);
}

/* The value is a count, and then that many page numbers in falling order. */
static bool claim_free_pages(WriteCheck *check, LmdbNode node) {
    const LmdbMeta *meta = check->pages->meta;
    size_t transaction = lmdb_word(node.key.data), room = node.header.size / sizeof(size_t);
    if (transaction == 0 || transaction > meta->transaction || !is_freeable(check, node))
        return false;
    const uint8_t *list = lmdb_after_key(node);
    if (node.header.flags)
        list = (const uint8_t *)(lmdb_page(check->pages, lmdb_word(list)) + 1);
    if (room == 0 || lmdb_word(list) >= room)
        return false;
    for (size_t i = 1, count = lmdb_word(list), end = meta->last_page + 1; i <= count; i++) {
        size_t number = lmdb_word(list + i * sizeof(size_t));
        if (!claim_pages(check, number, 1, end))
            return false;
        end = number;
    }
    return true;
}

static bool claim_values(WriteCheck *check, const LmdbPage *leaf, bool in_free_tree) {
    for (size_t i = 0, count = lmdb_node_count(leaf); i < count; i++) {
        LmdbNode node = lmdb_node(leaf, i);
        if (node.header.flags &&
            !claim_pages(check, lmdb_word(lmdb_after_key(node)),
                         lmdb_overflow_pages(check->pages, node), check->pages->count))
            return false;
        if (in_free_tree && !claim_free_pages(check, node))
            return false;
    }
    return true;
}

static int list_children(WriteCheck *check, const LmdbPage *page, VisitedPage *branch) {
    size_t count = lmdb_node_count(page);
    VisitedPage *children = arena_object(&check->arena, count * sizeof *children);
    if (!children)
        return SQLITE_NOMEM;
    for (size_t i = 0; i < count; i++) {
        LmdbNode node = lmdb_node(page, i);
        children[i] =
            (VisitedPage){.parent = branch,
                          .number = lmdb_child(node),
                          .height = branch->height - 1,
                          .low = i > 0 ? node.key : branch->low,
                          .high = i + 1 < count ? lmdb_node(page, i + 1).key : branch->high,
                          .in_free_tree = branch->in_free_tree};
    }
    branch->children = children;
    branch->child_count = count;
    return 0;
}

/* Checks one page, if there is one, and if that has not been done. */
static int check_tree_page(WriteCheck *check, VisitedPage *place) {
    if (!place || place->checked)
        return 0;
    place->checked = true;
    const LmdbPage *page = readable_page(check->pages, place->number, place->height);
    if (!page || !claim_pages(check, place->number, 1, check->pages->count) ||
        !is_tightly_packed(check->pages, page) || !has_ordered_keys(page, place))
        return MDB_CORRUPTED;
    if (place->height > 1)
        return list_children(check, page, place);
    return claim_values(check, page, place->in_free_tree) ? 0 : MDB_CORRUPTED;
}

static int check_whole_tree(WriteCheck *check, VisitedPage *top) {
    TRY(check_tree_page(check, top));
    for (size_t i = 0; i < top->child_count; i++)
        TRY(check_whole_tree(check, &top->children[i]));
    return 0;
}

int write_check_start(WriteCheck *check, const Pages *pages) {
    const LmdbMeta *meta = pages->meta;
    *check = (WriteCheck){.pages = pages};
    check->claimed = arena_object(&check->arena, meta->last_page / 8 + 1);
    check->root = arena_object(&check->arena, sizeof *check->root);
    if (!check->claimed || !check->root)
        return SQLITE_NOMEM;
    *check->root = (VisitedPage){.number = meta->main.root, .height = meta->main.depth};
    VisitedPage free_root = {
        .number = meta->free.root, .height = meta->free.depth, .in_free_tree = true};
    return free_root.height ? check_whole_tree(check, &free_root) : 0;
}

void write_check_free(WriteCheck *check) {
    arena_free(&check->arena);
    *check = (WriteCheck){0};
}

typedef enum { TO_THE_LEFT = -1, TO_THE_RIGHT = 1 } TreeSide;

/* Finds and checks the next page of the same height, whatever its parent. It may be NULL. */
static int check_neighbour(WriteCheck *check, const VisitedPage *place, TreeSide side,
                           VisitedPage **out) {
    VisitedPage *parent = place->parent;
    *out = NULL;
    if (!parent)
        return 0;
    size_t index = (size_t)(place - parent->children + side);
    if (index >= parent->child_count) {
        TRY(check_neighbour(check, parent, side, &parent));
        index = parent && side == TO_THE_LEFT ? parent->child_count - 1 : 0;
    }
    *out = parent ? &parent->children[index] : NULL;
    return check_tree_page(check, *out);
}

/* When LMDB moves a branch's nodes, it reads the first key under them. */
static int check_left_edge(WriteCheck *check, VisitedPage *top) {
    for (VisitedPage *place = top; place; place = place->children)
        TRY(check_tree_page(check, place));
    return 0;
}

/* Any branch above a changed leaf may be rebalanced with its neighbours in its turn. */
static int mark_changed(WriteCheck *check, VisitedPage *leaf) {
    for (VisitedPage *place = leaf, *left, *right; place && !place->changed;
         place = place->parent) {
        place->changed = true;
        TRY(check_neighbour(check, place, TO_THE_LEFT, &left));
        TRY(check_neighbour(check, place, TO_THE_RIGHT, &right));
        TRY(check_left_edge(check, left));
        TRY(check_left_edge(check, place));
        TRY(check_left_edge(check, right));
    }
    return 0;
}

/* Moves the end of a run of changed leaves out to the first that is not, and changes that too. */
static int widen_changed_run(WriteCheck *check, VisitedPage **end, TreeSide side) {
    for (VisitedPage *next; (*end)->changed; *end = next) {
        TRY(check_neighbour(check, *end, side, &next));
        if (!next)
            return 0;
    }
    return mark_changed(check, *end);
}

/*
** A deletion may merge its leaf with a neighbour, and the cursor may then step to the one beyond.
** The leaf may itself be made of several by now. So each deletion widens the run of changed leaves
** by one on each side, and the neighbours of a changed leaf are always checked.
*/
static int check_rebalancing(WriteCheck *check, VisitedPage *leaf) {
    if (!leaf->changed || !check->run_left)
        check->run_left = check->run_right = leaf;
    TRY(mark_changed(check, leaf));
    TRY(widen_changed_run(check, &check->run_left, TO_THE_LEFT));
    return widen_changed_run(check, &check->run_right, TO_THE_RIGHT);
}

int write_check_step(WriteCheck *check, Slice key, WriteStep step) {
    VisitedPage *place = check->root, *neighbour;
    if (place->height == 0)
        return 0;
    TRY(check_tree_page(check, place));
    while (place->children) {
        place = &place->children[lmdb_search(lmdb_page(check->pages, place->number), key)];
        TRY(check_tree_page(check, place));
    }
    /* Deletions may have moved the boundary between two leaves, and a seek may pass the end. */
    if (check->run_left)
        TRY(check_neighbour(check, place, TO_THE_LEFT, &neighbour));
    const LmdbPage *leaf = lmdb_page(check->pages, place->number);
    size_t index = lmdb_search(leaf, key);
    if (index == lmdb_node_count(leaf))
        return step == WRITE_SEEK ? check_neighbour(check, place, TO_THE_RIGHT, &neighbour) : 0;
    LmdbNode node = lmdb_node(leaf, index);
    if (step != WRITE_SEEK && slice_equal(node.key, key) && !is_freeable(check, node))
        return MDB_CORRUPTED;
    return step == WRITE_DELETE ? check_rebalancing(check, place) : 0;
}

/* ---- Scrubbing ------------------------------------------------------------------------------- */

/* What LMDB deletes stays in free pages, and in the unused parts of the pages that it reuses. */
typedef struct {
    WriteCheck used;
    OsFile file;
} Scrub;

static bool blank_bytes(const Scrub *scrub, size_t from, size_t to) {
    static const uint8_t ZEROS[4096];
    for (; from < to; from += sizeof ZEROS) {
        Slice zeros = {ZEROS, to - from < sizeof ZEROS ? to - from : sizeof ZEROS};
        if (memcmp(scrub->used.pages->file + from, ZEROS, zeros.size) != 0 &&
            !os_write(scrub->file, from, zeros))
            return false;
    }
    return true;
}

static bool scrub_big_value(Scrub *scrub, LmdbNode node) {
    const Pages *pages = scrub->used.pages;
    size_t first = lmdb_word(lmdb_after_key(node)), count = lmdb_overflow_pages(pages, node);
    return claim_pages(&scrub->used, first, count, pages->count) &&
           blank_bytes(scrub, first * pages->page_size + sizeof(LmdbPage) + node.header.size,
                       (first + count) * pages->page_size);
}

static bool scrub_tree(Scrub *scrub, size_t number, size_t height) {
    if (height == 0)
        return true;
    const Pages *pages = scrub->used.pages;
    const LmdbPage *page = readable_page(pages, number, height);
    size_t start = number * pages->page_size;
    bool done = page && claim_pages(&scrub->used, number, 1, pages->count) &&
                blank_bytes(scrub, start + page->offsets_end, start + page->nodes_start);
    for (size_t i = 0; done && i < lmdb_node_count(page); i++) {
        LmdbNode node = lmdb_node(page, i);
        done = height > 1 ? scrub_tree(scrub, lmdb_child(node), height - 1)
                          : !node.header.flags || scrub_big_value(scrub, node);
    }
    return done;
}

bool pages_scrub(const Pages *pages, OsFile file, size_t file_size) {
    const LmdbMeta *meta = pages->meta;
    size_t size = pages->page_size;
    Scrub scrub = {{pages, .claimed = allocate_zeroed(pages->count / 8 + 1)}, file};
    bool done = scrub.used.claimed && scrub_tree(&scrub, meta->main.root, meta->main.depth) &&
                scrub_tree(&scrub, meta->free.root, meta->free.depth);
    for (size_t number = LMDB_META_PAGES; done && number < pages->count; number++)
        if (claim_pages(&scrub.used, number, 1, pages->count))
            done = blank_bytes(&scrub, number * size, (number + 1) * size);
    sqlite3_free(scrub.used.claimed);
    return done && blank_bytes(&scrub, pages->count * size, file_size);
}

#endif
