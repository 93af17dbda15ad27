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
** - Before a write: the list of free pages, the main tree's branches, and the leaves around each
**   key as it is reached. These must also be in order and tightly packed, since LMDB will move
**   their nodes about, and no page may have two uses, since it will overwrite the free ones.
**
** A sound tree may still hold the wrong blocks. That is for their checksums to catch, in kv.c.
*/
#include "kv/internal.h"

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

static int lmdb_compare(Slice a, Slice b) {
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/*
** The first node of a leaf that is not before the key, or the child of a branch that covers it.
** This tries the same nodes as LMDB, and so ends where LMDB will even if they are out of order.
*/
static size_t lmdb_search(const LmdbPage *page, Slice key) {
    size_t is_branch = page->kind == LMDB_BRANCH, low = is_branch, end = lmdb_node_count(page);
    while (low < end) {
        size_t middle = (low + end - 1) / 2;
        int order = lmdb_compare(key, lmdb_node(page, middle).key);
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

/* The keys that a page may hold: from `low`, and before `high`. An empty one is no limit. */
typedef struct {
    Slice low, high;
} KeyLimits;

typedef struct TreeLeaf {
    size_t number;
    Slice low;
    bool checked;
    bool changed; /* A deletion may have merged it with a neighbour, or moved nodes between them. */
} TreeLeaf;

static int damaged_unless(bool sound) {
    return sound ? 0 : MDB_CORRUPTED;
}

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
    return in_free_tree ? lmdb_word(a.data) < lmdb_word(b.data) : lmdb_compare(a, b) < 0;
}

/* The first key of a branch means nothing. */
static bool has_ordered_keys(const LmdbPage *page, bool in_free_tree, KeyLimits limits) {
    Slice last = limits.low;
    for (size_t i = page->kind == LMDB_BRANCH, count = lmdb_node_count(page); i < count; i++) {
        Slice key = lmdb_node(page, i).key;
        if (key.size == 0 || (in_free_tree && key.size != sizeof(size_t)))
            return false;
        if (last.size && (i == 0 ? is_key_before(in_free_tree, key, last)
                                 : !is_key_before(in_free_tree, last, key)))
            return false;
        last = key;
    }
    return !limits.high.size || is_key_before(in_free_tree, last, limits.high);
}

/* Returns the page, or NULL. It claims the overflow pages that a leaf's values need. */
static const LmdbPage *writable_page(WriteCheck *check, bool in_free_tree, size_t number,
                                     size_t height, KeyLimits limits) {
    const Pages *pages = check->pages;
    const LmdbPage *page = readable_page(pages, number, height);
    if (!page || !is_tightly_packed(pages, page) || !has_ordered_keys(page, in_free_tree, limits))
        return NULL;
    for (size_t i = 0; height == 1 && i < lmdb_node_count(page); i++) {
        LmdbNode node = lmdb_node(page, i);
        if (node.header.flags && !claim_pages(check, lmdb_word(lmdb_after_key(node)),
                                              lmdb_overflow_pages(pages, node), pages->count))
            return NULL;
    }
    return page;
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

/* Checks a whole subtree, except that the main tree's leaves are only listed. */
static int check_subtree(WriteCheck *check, bool in_free_tree, size_t number, size_t height,
                         KeyLimits limits) {
    if (!claim_pages(check, number, 1, check->pages->count))
        return MDB_CORRUPTED;
    if (height == 1 && !in_free_tree)
        return array_push(&check->leaves, (TreeLeaf){.number = number, .low = limits.low});
    const LmdbPage *page = writable_page(check, in_free_tree, number, height, limits);
    if (!page)
        return MDB_CORRUPTED;
    if (height == 2 && !in_free_tree)
        TRY(array_push(&check->first_leaves, check->leaves.count));
    for (size_t i = 0, count = lmdb_node_count(page); i < count; i++) {
        LmdbNode node = lmdb_node(page, i);
        KeyLimits below = {i > 0 ? node.key : limits.low,
                           i + 1 < count ? lmdb_node(page, i + 1).key : limits.high};
        TRY(height == 1 ? damaged_unless(claim_free_pages(check, node))
                        : check_subtree(check, in_free_tree, lmdb_child(node), height - 1, below));
    }
    return 0;
}

static int check_tree(WriteCheck *check, const LmdbTree *tree) {
    bool is_free_tree = tree == &check->pages->meta->free;
    return tree->depth ? check_subtree(check, is_free_tree, tree->root, tree->depth, (KeyLimits){0})
                       : 0;
}

int write_check_start(WriteCheck *check, const Pages *pages) {
    *check =
        (WriteCheck){.pages = pages, .claimed = allocate_zeroed(pages->meta->last_page / 8 + 1)};
    if (!check->claimed)
        return SQLITE_NOMEM;
    TRY(check_tree(check, &pages->meta->free));
    return check_tree(check, &pages->meta->main);
}

void write_check_free(WriteCheck *check) {
    sqlite3_free(check->claimed);
    array_free(&check->leaves);
    array_free(&check->first_leaves);
    *check = (WriteCheck){0};
}

/* An index past either end stands for no leaf. */
static bool check_leaf(WriteCheck *check, size_t index) {
    if (index >= check->leaves.count)
        return true;
    TreeLeaf *leaf = &check->leaves.items[index];
    KeyLimits limits = {leaf->low, index + 1 < check->leaves.count ? leaf[1].low : (Slice){0}};
    leaf->checked = leaf->checked || writable_page(check, false, leaf->number, 1, limits);
    return leaf->checked;
}

static bool check_leaf_and_neighbours(WriteCheck *check, size_t index) {
    return check_leaf(check, index - 1) && check_leaf(check, index) && check_leaf(check, index + 1);
}

/*
** A deletion may merge its leaf with a neighbour, and the cursor may then step to the one beyond.
** That leaf may itself be made of several by now. So each deletion widens the run of changed leaves
** by one on each side, and the neighbours of a changed leaf are always checked.
*/
static bool check_rebalancing(WriteCheck *check, size_t index) {
    TreeLeaf *leaves = check->leaves.items;
    size_t *left = &check->run_left, *right = &check->run_right;
    if (index < *left || index > *right)
        *left = *right = index;
    leaves[index].changed = true;
    while (*left > 0 && leaves[*left].changed)
        --*left;
    while (*right + 1 < check->leaves.count && leaves[*right].changed)
        ++*right;
    leaves[*left].changed = leaves[*right].changed = true;
    /* Branches may be merged in their turn, and then LMDB reads the first key under one. */
    while (check->first_leaves.count > 0)
        if (!check_leaf(check, check->first_leaves.items[--check->first_leaves.count]))
            return false;
    return check_leaf_and_neighbours(check, *left) && check_leaf_and_neighbours(check, *right);
}

int write_check_step(WriteCheck *check, Slice key, WriteStep step) {
    if (check->leaves.count == 0)
        return 0;
    size_t next = 1;
    SKIP_WHILE(next, check->leaves.count, lmdb_compare(check->leaves.items[next].low, key) <= 0);
    if (!check_leaf_and_neighbours(check, next - 1))
        return MDB_CORRUPTED;
    const LmdbPage *leaf = lmdb_page(check->pages, check->leaves.items[next - 1].number);
    size_t index = lmdb_search(leaf, key);
    if (step == WRITE_SEEK || index == lmdb_node_count(leaf))
        return 0;
    LmdbNode node = lmdb_node(leaf, index);
    return damaged_unless((lmdb_compare(node.key, key) != 0 || is_freeable(check, node)) &&
                          (step == WRITE_PUT || check_rebalancing(check, next - 1)));
}
