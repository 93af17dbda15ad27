/*
** The rows that a table has for one key, packed in memory in the order in which they came.
**
** The engine normally reads them once, in that order, straight from the packs. Only if it asks for
** a range again are they unpacked and sorted by time. A tree of partial aggregates is then built
** over them as it is needed, so that a wide range costs the logarithm of its width.
*/
#include "query/internal.h"

/* ---- The tree of partial aggregates ---------------------------------------------------------- */

/*
** A leaf covers TREE_LEAF_ROWS rows, and any other node covers TREE_FANOUT nodes. Each starts at a
** multiple of its own size.
*/

/* All zero is empty. It serves one aggregator. */
typedef struct {
    Slice *nodes; /* of one level after another; `data` is NULL until a node is made */
    Arena arena;
    Bytes room;
} KeyPartials;

typedef struct {
    KeyPartials *partials;
    const ArraySource *rows;
    Aggregator *aggregator;
    char **error;
} PartialTree;

static Slice *node_at(const PartialTree *tree, size_t start, size_t size) {
    size_t index = start / size;
    for (size_t lower = TREE_LEAF_ROWS; lower < size; lower *= TREE_FANOUT)
        index += tree->rows->count / lower;
    return &tree->partials->nodes[index];
}

/* An aggregator makes one partial at a time, so all the children are made before any is added. */
static int make_node(const PartialTree *tree, size_t start, size_t size) {
    Aggregator *aggregator = tree->aggregator;
    Bytes *room = &tree->partials->room;
    Slice *node = node_at(tree, start, size);
    size_t step = size == TREE_LEAF_ROWS ? 1 : size / TREE_FANOUT;
    if (node->data)
        return SQLITE_OK;
    for (size_t i = start; step > 1 && i < start + size; i += step)
        TRY(make_node(tree, i, step));
    for (size_t i = start; i < start + size; i += step)
        TRY(step == 1
                ? aggregator->add_row(aggregator, sorted_row(&tree->rows->rows[i]), tree->error)
                : aggregator->add_partial(aggregator, *node_at(tree, i, step), tree->error));
    room->count = 0;
    TRY(aggregator->finish(aggregator, room));
    *node = (Slice){arena_copy(&tree->partials->arena, room->items, room->count), room->count};
    return node->data ? SQLITE_OK : SQLITE_NOMEM;
}

/* The position of the farthest of the scan's next rows. */
static Position farthest_position(const ArraySource *rows, size_t size) {
    return sorted_row(&rows->rows[rows->scan.backward ? rows->at - size : rows->at + size - 1])->at;
}

static bool can_skip(const ArraySource *rows, const Skip *skip, size_t size) {
    bool backward = rows->scan.backward;
    if (rows->at % size != 0 || size > (backward ? rows->at : rows->count - rows->at) ||
        (int64_t)size > skip->most_rows)
        return false;
    return backward ? !position_less(farthest_position(rows, size), skip->bound)
                    : !position_less(skip->bound, farthest_position(rows, size));
}

/* Does the work of Source.skip for a source whose scan takes every one of its rows. */
static int skip_by_tree(KeyPartials *partials, ArraySource *rows, Skip *skip, char **error) {
    PartialTree tree = {partials, rows, skip->aggregator, error};
    size_t size = TREE_LEAF_ROWS;
    if (!can_skip(rows, skip, size))
        return SQLITE_OK;
    while (can_skip(rows, skip, size * TREE_FANOUT))
        size *= TREE_FANOUT;
    if (!partials->nodes)
        partials->nodes = allocate_zeroed(2 * (rows->count / TREE_LEAF_ROWS) * sizeof(Slice));
    size_t start = rows->scan.backward ? rows->at - size : rows->at;
    TRY(partials->nodes ? make_node(&tree, start, size) : SQLITE_NOMEM);
    skip->rows = (int64_t)size;
    skip->last = farthest_position(rows, size);
    skip->partial = *node_at(&tree, start, size);
    rows->at = rows->scan.backward ? start : start + size;
    return SQLITE_OK;
}

static void key_partials_free(KeyPartials *partials) {
    sqlite3_free(partials->nodes);
    arena_free(&partials->arena);
    array_free(&partials->room);
    partials->nodes = NULL;
}

/* ---- Packs ----------------------------------------------------------------------------------- */

/* Some rows, each as the steps from the last one's position, its clock, and its record. */
typedef struct Pack {
    struct Pack *next;
    size_t room;
    uint8_t bytes[];
} Pack;

typedef struct Unpacked {
    Rows rows;
    Sortables by_time;
    KeyPartials partials;
} Unpacked;

/*
** A row starts with its steps in rowid and time. Their sizes vary at random, so they are not
** varints, which would mispredict, but have their widths in a first byte. A 0 there ends a pack.
*/
enum { ROW_ROOM = 1 + 2 * 8 + 3 * MAX_VARINT + 1 }; /* beside the record */

static unsigned width_of(uint64_t step) {
    return (71 - (unsigned)__builtin_clzll(step | 1)) / 8;
}

static uint8_t *put_steps(uint8_t *out, Position from, Position to) {
    uint64_t id = (uint64_t)(to.id - from.id);
    uint64_t time = zigzag((int64_t)((uint64_t)to.time - (uint64_t)from.time));
    *out++ = (uint8_t)(width_of(id) << 4 | width_of(time));
    put_fixed(out, id);
    put_fixed(out + width_of(id), time);
    return out + width_of(id) + width_of(time);
}

static uint64_t get_step(const uint8_t *in, unsigned width) {
    ASSERT(width >= 1 && width <= 8);
    return get_fixed(in) & UINT64_MAX >> (64 - 8 * width);
}

static Position read_steps(Reader *reader, Position from) {
    unsigned id_width = *reader->at >> 4, time_width = *reader->at & 15;
    uint64_t id = get_step(reader->at + 1, id_width);
    int64_t time = unzigzag(get_step(reader->at + 1 + id_width, time_width));
    reader->at += 1 + id_width + time_width;
    return (Position){(int64_t)((uint64_t)from.time + (uint64_t)time), from.id + (int64_t)id};
}

/* Most tables have either few keys or few rows for each, so a key's packs start small and grow. */
OUT_OF_LINE static int add_pack(KeyRows *key, size_t least_room) {
    size_t room = key->last ? key->last->room : 0;
    room *= room * 128 < PACK_BYTES ? 4 : 2;
    room = room < PACK_BYTES ? room : PACK_BYTES;
    room = room > least_room ? room : least_room;
    Pack *pack = sqlite3_malloc64(sizeof *pack + room);
    if (!pack)
        return SQLITE_NOMEM;
    *pack = (Pack){.room = room};
    if (key->last)
        *key->next = 0;
    *(key->last ? &key->last->next : &key->first) = pack;
    key->last = pack;
    key->next = pack->bytes;
    key->end = pack->bytes + room;
    return SQLITE_OK;
}

int key_rows_add(KeyRows *key, const Row *fields, Slice record) {
    if (!key->last || (size_t)(key->end - key->next) < ROW_ROOM + record.size)
        TRY(add_pack(key, ROW_ROOM + record.size));
    uint8_t *at = put_steps(key->next, key->latest, (Position){fields->at.time, fields->at.id});
    at = put_signed(at, (int64_t)((uint64_t)fields->at.time - (uint64_t)fields->stamp.clock));
    key->next = put_slice(put_varint(put_varint(at, fields->key_size), record.size), record);
    key->behind += key->count++ && fields->at.time < key->latest.time;
    key->latest = (Position){fields->at.time, fields->at.id};
    return SQLITE_OK;
}

static void read_row(KeyReader *reader, Row *out) {
    if (*reader->rest.at == 0) {
        const Pack *pack = reader->next_pack;
        reader->rest = reader_of((Slice){pack->bytes, pack->room});
        reader->next_pack = pack->next;
    }
    Position at = reader->last = read_steps(&reader->rest, reader->last);
    int64_t clock = (int64_t)((uint64_t)at.time - (uint64_t)read_signed(&reader->rest));
    uint32_t key_size = (uint32_t)read_varint(&reader->rest);
    Slice record = read_sized(&reader->rest);
    *out = (Row){.at = at,
                 .stamp = {clock, at.id - 1, 0},
                 .hash = reader->hash,
                 .body = record.data,
                 .size = (uint32_t)record.size,
                 .key_size = key_size};
}

int key_read(KeyReader *reader, size_t most, Engine *engine, Rows *rows, Sortables *list,
             char **error) {
    size_t count = most < reader->left ? most : reader->left;
    TRY(array_reserve(rows, count));
    TRY(array_reserve(list, count));
    KeyReader copy = *reader; /* which the compiler can keep in registers */
    for (size_t i = 0; i < count; i++) {
        read_row(&copy, &rows->items[i]);
        list->items[i] = (Sortable){(uint64_t)copy.last.id, &rows->items[i]};
        TRY(engine_worked(engine, 1, error));
    }
    rows->count = list->count = count;
    copy.left -= count;
    *reader = copy;
    return SQLITE_OK;
}

/* ---- Sorted rows, as a Source ---------------------------------------------------------------- */

static int unpack(const KeyRows *key, Engine *engine, Unpacked *out, char **error) {
    KeyReader reader = key_reader(key);
    Sortables *by_time = &out->by_time;
    TRY(key_read(&reader, key->count, engine, &out->rows, by_time, error));
    return engine_sort_by_time(engine, by_time->items, key->count, by_time->items, error);
}

static void free_unpacked(KeyRows *key) {
    if (!key->unpacked)
        return;
    rows_free(&key->unpacked->rows);
    array_free(&key->unpacked->by_time);
    key_partials_free(&key->unpacked->partials);
    sqlite3_free(key->unpacked);
    key->unpacked = NULL;
}

int key_rows_sort(KeyRows *key, Engine *engine, const Sortable **out, char **error) {
    if (!key->unpacked) {
        key->unpacked = allocate_zeroed(sizeof *key->unpacked);
        int rc = key->unpacked ? unpack(key, engine, key->unpacked, error) : SQLITE_NOMEM;
        if (rc != SQLITE_OK) {
            free_unpacked(key);
            return rc;
        }
    }
    *out = key->unpacked->by_time.items;
    return SQLITE_OK;
}

void key_rows_free(KeyRows *key) {
    free_unpacked(key);
    for (Pack *pack = key->first, *next; pack; pack = next) {
        next = pack->next;
        sqlite3_free(pack);
    }
    *key = (KeyRows){0};
}

static int key_seek(Source *source, const Scan *scan, char **error) {
    KeySource *self = (KeySource *)source;
    const Sortable *rows;
    TRY(key_rows_sort(self->key, self->engine, &rows, error));
    self->sorted = array_source(rows, self->key->count);
    return self->sorted.source.seek(&self->sorted.source, scan, error);
}

static int key_next(Source *source, const Row **row, char **error) {
    Source *sorted = &((KeySource *)source)->sorted.source;
    return sorted->next(sorted, row, error);
}

static int key_skip(Source *source, Skip *skip, char **error) {
    KeySource *self = (KeySource *)source;
    skip->rows = 0;
    if (self->sorted.scan.last_id < self->key->latest.id)
        return SQLITE_OK;
    return skip_by_tree(&self->key->unpacked->partials, &self->sorted, skip, error);
}

KeySource key_source(KeyRows *key, Engine *engine) {
    ArraySource none = array_source(NULL, 0);
    return (KeySource){{key_seek, key_next, none.source.pause, key_skip}, key, engine, none};
}
