/*
** Trees of partial aggregates, with which a wide range is read in logarithmic time.
**
** A tree covers one key's rows in one run, for one aggregator. A node of level 0 covers
** TREE_LEAF_ROWS consecutive rows, and a higher one covers TREE_FANOUT nodes of the level below,
** which make up one page. A last page holds the root alone. Runs never change, so neither does a
** tree.
**
** Pages are cached in memory, and go to the file many at a time, since each write to it is a
** transaction. A tree that is lost is made again.
*/
#include "buffer/internal.h"

/* ---- The store of pages ---------------------------------------------------------------------- */

/* Queries that are never repeated leave trees too. Beyond this many kinds for a run, all go. */
enum { MOST_TREES_PER_RUN = 64 };

typedef struct {
    MapNode node;
    Slice bytes;
    BlockKey key;
} CachedPage;

static uint64_t hash_block_key(const BlockKey *key) {
    return hash_bytes((Slice){key->bytes, KEY_BYTES}, 0);
}

static bool uses_file(const Runs *runs) {
    return block_store_is_writable(&runs->store) && !runs->trees.refused;
}

bool trees_last(const Runs *runs) {
    return uses_file(runs) || !runs->store.shared;
}

static CachedPage *find_page(const TreeStore *store, const BlockKey *key) {
    CachedPage *page = map_first(&store->pages, hash_block_key(key));
    while (page && memcmp(page->key.bytes, key->bytes, KEY_BYTES) != 0)
        page = map_next(&page->node);
    return page;
}

/* The copy lasts until the store is trimmed or cleared. NULL if memory ran out. */
static CachedPage *cache_page(TreeStore *store, const BlockKey *key, Slice bytes) {
    CachedPage *page = arena_object(&store->arena, sizeof *page);
    const uint8_t *copy = arena_copy(&store->arena, bytes.data, bytes.size);
    if (!page || !copy)
        return NULL;
    *page = (CachedPage){{NULL, hash_block_key(key)}, {copy, bytes.size}, *key};
    return map_add(&store->pages, &page->node) == SQLITE_OK ? page : NULL;
}

static int add_to_batch(Bytes *batch, const BlockKey *key, Slice page) {
    size_t start = batch->count;
    uint8_t *at = bytes_room(batch, KEY_BYTES + 8 + page.size + CHECKSUM_BYTES);
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(batch, put_slice(put_slice(at, (Slice){key->bytes, KEY_BYTES}) + 8, page));
    int rc = batch_end_block(batch, start);
    if (rc != SQLITE_OK)
        batch->count = start;
    return rc;
}

/* `rows` is how many were read to make it. One that may know of erased rows stays in memory. */
static int put_page(Runs *runs, const Run *run, const BlockKey *key, Slice page, int64_t rows,
                    char **error) {
    TreeStore *store = &runs->trees;
    bool may_save = block_store_is_writable(&runs->store);
    if (!find_page(store, key) && !cache_page(store, key, page))
        return SQLITE_NOMEM;
    for (size_t i = 0; i < runs->manifest->leftovers.count; i++)
        may_save &= runs->manifest->leftovers.items[i].name != run->name;
    store->refused |= !may_save;
    if (!may_save)
        return SQLITE_OK;
    if (store->unsaved.count == 0)
        TRY(runs_prepare(runs, error));
    TRY(add_to_batch(&store->unsaved, key, page));
    store->unsaved_rows += rows;
    if (store->unsaved.count >= RUN_WRITE_BYTES)
        trees_save(runs, 0);
    return SQLITE_OK;
}

static bool holds_trees(PartName part) {
    return (part.owner & PART_KIND_MASK) == PART_TREE;
}

static bool count_trees(void *count, uint64_t stream, PartName part) {
    (void)stream;
    *(size_t *)count += holds_trees(part);
    return true;
}

static bool keeps_no_trees(void *context, uint64_t stream, PartName part) {
    (void)context, (void)stream;
    return !holds_trees(part);
}

void trees_save(Runs *runs, int64_t least_rows) {
    TreeStore *store = &runs->trees;
    size_t parts = 0;
    if (store->unsaved.count == 0 || store->unsaved_rows < least_rows)
        return;
    if (store->erasures == runs->head->erasures)
        store->refused =
            !block_store_offer(&runs->store, bytes_slice(&store->unsaved),
                               &(Collector){count_trees, &parts, false}, store->erasures);
    if (parts > MOST_TREES_PER_RUN * (runs->manifest->count + 1))
        block_store_offer(&runs->store, (Slice){0}, &(Collector){.keeps = keeps_no_trees},
                          store->erasures);
    array_free(&store->unsaved);
    store->unsaved_rows = 0;
}

/* Where the runs themselves are in memory, their trees may grow with them. */
static size_t cache_limit(const Runs *runs) {
    size_t limit = uses_file(runs) ? TREE_CACHE_BYTES : TREE_MEMORY_BYTES;
    for (size_t i = 0; !runs->store.shared && i < runs->manifest->count; i++)
        limit += 4 * (size_t)runs->manifest->items[i].rows;
    return limit;
}

void trees_trim(Runs *runs) {
    TreeStore *store = &runs->trees;
    bool is_full = store->arena.used > TREE_CACHE_BYTES && store->arena.used > cache_limit(runs);
    if (is_full || store->erasures != runs->head->erasures)
        trees_save(runs, 0);
    if (is_full)
        trees_clear(runs);
    store->erasures = runs->head->erasures;
}

void trees_clear(Runs *runs) {
    TreeStore *store = &runs->trees;
    map_free(&store->pages, NULL);
    arena_free(&store->arena);
    array_free(&store->fetched);
    array_free(&store->unsaved);
    store->unsaved_rows = 0;
}

/* ---- Reading a tree -------------------------------------------------------------------------- */

/*
** A page is its level and its count of nodes, a byte each, then the nodes, then their partials. A
** node is eight fixed numbers: its first and last position, rows and greatest rowid, and where its
** partial starts and ends among the others.
*/
enum { TREE_PAGE_HEADER = 2, TREE_NODE_BYTES = 8 * 8 };

/* Levels enough for any run, and a size of partial beyond which they are not worth keeping. */
enum { TREE_LEVELS = 24, MAX_PARTIAL_BYTES = 32 << 10 };

/* How often a build lets go of the file's lock. */
enum { BLOCKS_PER_LOCK = 16 };

RunTree run_tree(const Index *index, const Run *run, Key key, Aggregator *aggregator) {
    uint64_t shape = hash_integer(TREE_LEAF_ROWS << 8 | TREE_FANOUT, index->name);
    uint64_t name = hash_integer(run->name, hash_integer(aggregator->name, shape));
    /* The key's own hash will not do, as keys that differ only in case or spelling share one. */
    return (RunTree){index,
                     run,
                     key,
                     aggregator,
                     .part = {name, part_owner(run->name, PART_TREE), 0},
                     .key_names = {hash_bytes(key.bytes, 1), hash_bytes(key.bytes, name)}};
}

/* The root page has the number 0. */
static int64_t page_number(int level, int64_t start) {
    return (int64_t)(level + 1) << 48 | start / TREE_FANOUT;
}

static BlockKey page_key(const RunTree *tree, int64_t number) {
    Spot spot = {tree->key_names[0], {(int64_t)tree->key_names[1], number}};
    return block_key(tree->index->runs->store.stream, tree->part, spot);
}

static int load_page(const RunTree *tree, int64_t number, TreePage *out) {
    BlockKey key = page_key(tree, number);
    Runs *runs = tree->index->runs;
    const CachedPage *page = find_page(&runs->trees, &key);
    if (!page)
        TRY(block_store_get_exact(&runs->store, &key, &runs->trees.fetched));
    if (!page && !(page = cache_page(&runs->trees, &key, bytes_slice(&runs->trees.fetched))))
        return SQLITE_NOMEM;
    out->bytes = page->bytes;
    Reader reader = reader_of(out->bytes);
    out->level = read_byte(&reader);
    out->count = read_byte(&reader);
    read_slice(&reader, out->count * TREE_NODE_BYTES);
    return reader.bad || out->level >= TREE_LEVELS ? SQLITE_NOTFOUND : SQLITE_OK;
}

int run_tree_root(const RunTree *tree, TreePage *out) {
    out->start = 0;
    return load_page(tree, 0, out);
}

int run_tree_descend(const RunTree *tree, TreePage *page, size_t index) {
    int level = page->level - 1;
    page->start = (page->start + (int64_t)index) * TREE_FANOUT;
    TRY(load_page(tree, page_number(level, page->start), page));
    return page->level == level && page->count > 0 ? SQLITE_OK : SQLITE_NOTFOUND;
}

static Position get_position(const uint8_t *in) {
    return (Position){(int64_t)get_fixed(in), (int64_t)get_fixed(in + 8)};
}

static uint8_t *put_position(uint8_t *out, Position at) {
    return put_fixed(put_fixed(out, (uint64_t)at.time), (uint64_t)at.id);
}

TreeNode tree_page_node(const TreePage *page, size_t index) {
    const uint8_t *at = page->bytes.data + TREE_PAGE_HEADER + index * TREE_NODE_BYTES;
    Reader partials = reader_of(page->bytes);
    uint64_t start = get_fixed(at + 48), end = get_fixed(at + 56);
    read_slice(&partials, TREE_PAGE_HEADER + page->count * TREE_NODE_BYTES + start);
    return (TreeNode){get_position(at), get_position(at + 16), (int64_t)get_fixed(at + 32),
                      (int64_t)get_fixed(at + 40), read_slice(&partials, end - start)};
}

/* ---- Building a tree ------------------------------------------------------------------------- */

/* The page that is being filled at one level. */
typedef struct {
    Bytes nodes, partials;
    int64_t count; /* of all the nodes that the level has had */
} TreeLevel;

typedef struct {
    const RunTree *tree;
    TreeNode node; /* covers what the aggregator has been given */
    TreeLevel levels[TREE_LEVELS];
    Bytes page;
    RunReader reader;
    char **error;
} TreeBuilder;

static void extend_node(TreeNode *node, const TreeNode *more) {
    if (node->rows == 0)
        *node = (TreeNode){.first = more->first};
    node->last = more->last;
    node->rows += more->rows;
    node->last_id = more->last_id > node->last_id ? more->last_id : node->last_id;
}

/* Stores the nodes that wait at this level. */
static int store_page(TreeBuilder *builder, int level, int64_t number, TreePage *out) {
    TreeLevel *from = &builder->levels[level];
    uint8_t header[TREE_PAGE_HEADER] = {(uint8_t)level,
                                        (uint8_t)(from->nodes.count / TREE_NODE_BYTES)};
    TRY(bytes_assign(&builder->page, (Slice){header, sizeof header}));
    TRY(bytes_append(&builder->page, bytes_slice(&from->nodes)));
    TRY(bytes_append(&builder->page, bytes_slice(&from->partials)));
    from->nodes.count = from->partials.count = 0;
    *out = (TreePage){bytes_slice(&builder->page), level, header[1], 0};
    int64_t rows = number == 0 && out->count ? tree_page_node(out, 0).rows : 0;
    BlockKey key = page_key(builder->tree, number);
    return put_page(builder->tree->index->runs, builder->tree->run, &key, out->bytes, rows,
                    builder->error);
}

/* Makes a node at this level of what the aggregator has been given. */
static int end_node(TreeBuilder *builder, int level) {
    Aggregator *aggregator = builder->tree->aggregator;
    TreeLevel *to = &builder->levels[level];
    const TreeNode *node = &builder->node;
    size_t start = to->partials.count;
    TRY(aggregator->finish(aggregator, &to->partials));
    if (to->partials.count - start > MAX_PARTIAL_BYTES || level == TREE_LEVELS - 1)
        return SQLITE_TOOBIG;
    uint8_t *at = bytes_room(&to->nodes, TREE_NODE_BYTES);
    if (!at)
        return SQLITE_NOMEM;
    at = put_position(put_position(at, node->first), node->last);
    at = put_fixed(put_fixed(at, (uint64_t)node->rows), (uint64_t)node->last_id);
    bytes_end(&to->nodes, put_fixed(put_fixed(at, start), to->partials.count));
    to->count++;
    builder->node.rows = 0;
    return SQLITE_OK;
}

/* Stores the page that is being filled at this level, and makes its node at the level above. */
static int end_page(TreeBuilder *builder, int level) {
    Aggregator *aggregator = builder->tree->aggregator;
    TreePage page;
    TRY(store_page(builder, level, page_number(level, builder->levels[level].count - 1), &page));
    for (size_t i = 0; i < page.count; i++) {
        TreeNode child = tree_page_node(&page, i);
        TRY(aggregator->add_partial(aggregator, child.partial, builder->error));
        extend_node(&builder->node, &child);
    }
    return end_node(builder, level + 1);
}

static int tree_add_row(TreeBuilder *builder, const Row *row) {
    Aggregator *aggregator = builder->tree->aggregator;
    TRY(aggregator->add_row(aggregator, row, builder->error));
    extend_node(&builder->node, &(TreeNode){row->at, row->at, 1, row->at.id, {0}});
    if (builder->node.rows < TREE_LEAF_ROWS)
        return SQLITE_OK;
    TRY(end_node(builder, 0));
    for (int level = 0; builder->levels[level].count % TREE_FANOUT == 0; level++)
        TRY(end_page(builder, level));
    return SQLITE_OK;
}

static int tree_add_block(TreeBuilder *builder) {
    const RunTree *tree = builder->tree;
    for (size_t i = 0; i < builder->reader.entries.count; i++) {
        Row row;
        if (!row_decode(&builder->reader.entries.items[i], &row))
            return SQLITE_NOTFOUND;
        row.hash = tree->key.hash;
        if (key_equal(tree->index->def, row_key(&row), tree->key.bytes))
            TRY(tree_add_row(builder, &row));
        TRY(runs_count_work(tree->index->runs, builder->error));
    }
    return SQLITE_OK;
}

static int tree_add_rows(TreeBuilder *builder) {
    RunReader *reader = &builder->reader;
    Spot from = {builder->tree->key.hash, FIRST_SPOT.at};
    for (int blocks = 1;; blocks++) {
        TRY(run_find(reader, from));
        /* A block from another build of the run may start earlier, and repeat rows. */
        if (blocks > 1 && spot_less(reader->first, from))
            return SQLITE_NOTFOUND;
        if (blocks % BLOCKS_PER_LOCK == 0)
            block_store_pause(reader->store);
        TRY(tree_add_block(builder));
        if (!run_goes_on(reader, false, &from.at))
            return SQLITE_OK;
    }
}

/* The root is stored last, so a tree that has one was whole when it was made. */
static int build_tree(TreeBuilder *builder) {
    TRY(tree_add_rows(builder));
    if (builder->node.rows)
        TRY(end_node(builder, 0));
    int level = 0;
    for (; builder->levels[level].count > 1; level++)
        if (builder->levels[level].nodes.count)
            TRY(end_page(builder, level));
    return store_page(builder, level, 0, &(TreePage){0});
}

/*
** A row that the aggregator refuses may lie outside the range that was asked for, so its error is
** not passed on. A root page with no node saves trying again.
*/
static int abandon_tree(TreeBuilder *builder, int rc) {
    Aggregator *aggregator = builder->tree->aggregator;
    int cleared = aggregator->finish(aggregator, NULL);
    if (error_is_fatal(rc) || rc == SQLITE_NOTFOUND)
        return rc;
    TRY(cleared);
    error_clear(builder->error);
    builder->levels[0].nodes.count = builder->levels[0].partials.count = 0;
    return store_page(builder, 0, 0, &(TreePage){0});
}

int run_tree_build(const RunTree *tree, char **error) {
    TreeBuilder builder = {tree, .reader = index_reader(tree->index, tree->run, SECTION_ROWS),
                           .error = error};
    int rc = build_tree(&builder);
    if (rc != SQLITE_OK)
        rc = abandon_tree(&builder, rc);
    for (int level = 0; level < TREE_LEVELS; level++) {
        array_free(&builder.levels[level].nodes);
        array_free(&builder.levels[level].partials);
    }
    array_free(&builder.page);
    run_reader_free(&builder.reader);
    return rc;
}
