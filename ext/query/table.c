/*
** Holds a table's rows in memory, and computes results over them as if they were a new stream's.
**
** Each key's rows are packed together in the order in which they came. So they need no sorting by
** key, and are small in memory. The engine takes a key a piece at a time, straight from the packs,
** so that what it works on stays in the processor's cache. Only if it asks for a range again are
** the rows unpacked and sorted by time. A tree of partial aggregates is then built over them as it
** is needed, so that a wide range costs the logarithm of its width.
*/
#include "query/query.h"

/* ---- Packs ----------------------------------------------------------------------------------- */

/* Some rows, each as the steps from the last one's position, its clock, and its record. */
typedef struct Pack {
    struct Pack *next;
    size_t room;
    uint8_t bytes[];
} Pack;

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

/* Reads the rows in the order in which they came. */
typedef struct {
    const struct Pack *next_pack;
    Reader rest;
    Position last;
    uint64_t hash;
    size_t left;
} KeyReader;

/* It starts as if at the zero byte that ends a pack. */
static KeyReader key_reader(const KeyRows *key) {
    return (KeyReader){key->first, reader_of((Slice){(const uint8_t *)"", 1}),
                       .hash = key->node.hash, .left = key->count};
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

/*
** Replaces `rows` by the next ones, at most so many, and lists them with their rowids for keys.
** Their bytes stay the key's.
*/
static int key_read(KeyReader *reader, size_t most, Engine *engine, Rows *rows, Sortables *list,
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

/* ---- A key's rows, unpacked ------------------------------------------------------------------ */

typedef struct Unpacked {
    Rows rows;
    Sortables by_time;

    /*
    ** The tree of one aggregator's partial aggregates. A leaf covers TREE_LEAF_ROWS rows, and any
    ** other node covers TREE_FANOUT nodes. Each starts at a multiple of its own size.
    */
    Slice *nodes; /* of one level after another; `data` is NULL until a node is made */
    Arena arena;
    Bytes room;
} Unpacked;

static void free_unpacked(KeyRows *key) {
    Unpacked *unpacked = key->unpacked;
    if (!unpacked)
        return;
    rows_free(&unpacked->rows);
    array_free(&unpacked->by_time);
    sqlite3_free(unpacked->nodes);
    arena_free(&unpacked->arena);
    array_free(&unpacked->room);
    sqlite3_free(unpacked);
    key->unpacked = NULL;
}

/* Sets `unpacked`, unless that has been done. */
static int unpack_key(KeyRows *key, Engine *engine, char **error) {
    if (key->unpacked)
        return SQLITE_OK;
    key->unpacked = allocate_zeroed(sizeof *key->unpacked);
    if (!key->unpacked)
        return SQLITE_NOMEM;
    KeyReader reader = key_reader(key);
    Sortables *by_time = &key->unpacked->by_time;
    int rc = key_read(&reader, key->count, engine, &key->unpacked->rows, by_time, error);
    if (rc == SQLITE_OK)
        rc = engine_sort_by_time(engine, by_time->items, key->count, by_time->items, error);
    if (rc != SQLITE_OK)
        free_unpacked(key);
    return rc;
}

static Slice *node_at(const Unpacked *tree, size_t start, size_t size) {
    size_t index = start / size;
    for (size_t lower = TREE_LEAF_ROWS; lower < size; lower *= TREE_FANOUT)
        index += tree->by_time.count / lower;
    return &tree->nodes[index];
}

/* An aggregator makes one partial at a time, so all the children are made before any is added. */
static int make_node(Unpacked *tree, Aggregator *aggregator, size_t start, size_t size,
                     char **error) {
    Slice *node = node_at(tree, start, size);
    size_t step = size == TREE_LEAF_ROWS ? 1 : size / TREE_FANOUT;
    if (node->data)
        return SQLITE_OK;
    for (size_t i = start; step > 1 && i < start + size; i += step)
        TRY(make_node(tree, aggregator, i, step, error));
    for (size_t i = start; i < start + size; i += step)
        TRY(step == 1 ? aggregator->add_row(aggregator, sorted_row(&tree->by_time.items[i]), error)
                      : aggregator->add_partial(aggregator, *node_at(tree, i, step), error));
    tree->room.count = 0;
    TRY(aggregator->finish(aggregator, &tree->room));
    *node = (Slice){arena_copy(&tree->arena, tree->room.items, tree->room.count), tree->room.count};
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

/* A source of a key's rows, which unpacks them only if it is used. */
typedef struct {
    Source source;
    KeyRows *key;
    Engine *engine;
    ArraySource sorted;
} KeySource;

static int key_seek(Source *source, const Scan *scan, char **error) {
    KeySource *self = (KeySource *)source;
    TRY(unpack_key(self->key, self->engine, error));
    self->sorted = array_source(self->key->unpacked->by_time.items, self->key->count);
    return self->sorted.source.seek(&self->sorted.source, scan, error);
}

static int key_next(Source *source, const Row **row, char **error) {
    Source *sorted = &((KeySource *)source)->sorted.source;
    return sorted->next(sorted, row, error);
}

/* The tree serves only a scan that sees every row. */
static int key_skip(Source *source, Skip *skip, char **error) {
    KeySource *self = (KeySource *)source;
    ArraySource *rows = &self->sorted;
    Unpacked *tree = self->key->unpacked;
    size_t size = TREE_LEAF_ROWS;
    skip->rows = 0;
    if (rows->scan.last_id < self->key->latest.id || !can_skip(rows, skip, size))
        return SQLITE_OK;
    while (can_skip(rows, skip, size * TREE_FANOUT))
        size *= TREE_FANOUT;
    if (!tree->nodes)
        tree->nodes = allocate_zeroed(2 * (rows->count / TREE_LEAF_ROWS) * sizeof(Slice));
    size_t start = rows->scan.backward ? rows->at - size : rows->at;
    TRY(tree->nodes ? make_node(tree, skip->aggregator, start, size, error) : SQLITE_NOMEM);
    skip->rows = (int64_t)size;
    skip->last = farthest_position(rows, size);
    skip->partial = *node_at(tree, start, size);
    rows->at = rows->scan.backward ? start : start + size;
    return SQLITE_OK;
}

/* The rows of the one key that is in hand, as the engine reads them. */
typedef struct {
    Input input;
    KeySource key;
} TableInput;

static Source *open_table_key(Input *input, Key key) {
    (void)key;
    return &((TableInput *)input)->key.source;
}

static TableInput table_input(KeyRows *key, Engine *engine, int64_t as_of) {
    ArraySource none = array_source(NULL, 0);
    return (TableInput){{open_table_key, as_of, INT64_MIN, INT64_MAX, .through = as_of},
                        {{key_seek, key_next, none.source.pause, key_skip}, key, engine, none}};
}

/* ---- All the keys ---------------------------------------------------------------------------- */

KeyRows *table_rows_find(const TableRows *table, Key key) {
    KeyRows *found = map_first(&table->by_key, key.hash);
    while (found && !key_equal(&table->shape->def, found->key, key.bytes))
        found = map_next(&found->node);
    return found;
}

static void key_rows_free(KeyRows *key) {
    free_unpacked(key);
    for (Pack *pack = key->first, *next; pack; pack = next) {
        next = pack->next;
        sqlite3_free(pack);
    }
    *key = (KeyRows){0};
}

void table_rows_free(TableRows *table) {
    for (size_t i = 0; i < table->keys.count; i++)
        key_rows_free(table->keys.items[i]);
    for (int drop = 0; drop <= DROP_BY_WHERE; drop++)
        key_rows_free(&table->dropped[drop]);
    array_free(&table->keys);
    map_free(&table->by_key, NULL);
    arena_free(&table->arena);
    clocks_free(&table->clocks);
    array_free(&table->rowids.list);
}

/* ---- Computing every result ------------------------------------------------------------------ */

typedef struct {
    TableRows *table;
    Engine *engine;
    Present present;
    Findings *findings;
    char **error;
    const Pinned *other;
    TableInput input;
    Pass pass;

    Moment now;      /* of the key in hand */
    Status status;   /* that all of its anchors have, or STATUS_COUNT */
    Rows rows;       /* of the piece in hand, if they are in the order in which they came */
    Sortables piece; /* its rows by rowid */
    size_t expected; /* the index there of the next anchor, most likely */
    size_t answered; /* so many of its first rows are known to have results */
    size_t revised;  /* how many of its results were for the rows of earlier pieces */
    Sortables in_range_order;
} TableReplay;

static Entry anchor_of(const TableReplay *replay, const Row *row) {
    return row_anchor(replay->engine->question->anchors, row);
}

OUT_OF_LINE static const Row *search_for_row(TableReplay *replay, int64_t id) {
    const Sortables *piece = &replay->piece;
    size_t index = 0;
    SKIP_WHILE(index, piece->count, piece->items[index].key < (uint64_t)id);
    if (index == piece->count || piece->items[index].key != (uint64_t)id) {
        replay->revised++;
        return NULL;
    }
    replay->expected = index + 1;
    return sorted_row(&piece->items[index]);
}

static void start_piece(TableReplay *replay) {
    replay->expected = replay->answered = replay->revised = replay->engine->rows_read = 0;
}

/* NULL if the row was in an earlier piece. */
static const Row *find_row(TableReplay *replay, int64_t id) {
    const Sortables *piece = &replay->piece;
    if (replay->expected == piece->count || piece->items[replay->expected].key != (uint64_t)id)
        return search_for_row(replay, id);
    replay->answered += replay->answered == replay->expected;
    return sorted_row(&piece->items[replay->expected++]);
}

OUT_OF_LINE static Status status_of(const TableReplay *replay, Position at) {
    const Question *question = replay->engine->question;
    return status_at(question, row_life(&question->life, at), &replay->now);
}

FLATTEN static int piece_take(void *context, const ResultBatch *batch, char **error) {
    (void)error;
    TableReplay *replay = context;
    Findings *findings = replay->findings;
    for (size_t i = 0; i < batch->count; i++) {
        Position at = batch_anchor(batch, i);
        Status status = replay->status == STATUS_COUNT ? status_of(replay, at) : replay->status;
        const Row *row = find_row(replay, at.id);
        /* A row of an earlier piece has a finding already, which keeps its anchor. */
        Entry anchor = row && !findings->bare ? anchor_of(replay, row) : (Entry){0};
        TRY(findings_put(findings, (size_t)at.id - 1, anchor, status, batch, i));
    }
    return SQLITE_OK;
}

static int put_none(TableReplay *replay, const Row *row, Status status, Drop drop) {
    return findings_put_none(replay->findings, (size_t)row->at.id - 1, anchor_of(replay, row),
                             status, drop);
}

/* Gives a finding to each row of the piece that should have no result, or has none. */
static int finish_piece(TableReplay *replay) {
    const Question *question = replay->engine->question;
    size_t first = is_unbounded(question->life.cutoff) ? replay->answered : 0;
    for (size_t i = first; i < replay->piece.count; i++) {
        const Row *row = sorted_row(&replay->piece.items[i]);
        bool past_cutoff = is_past_cutoff(question, row);
        if (!past_cutoff && findings_at(replay->findings, (size_t)row->at.id - 1)->made)
            continue;
        Status status = past_cutoff ? STATUS_PAST_CUTOFF
                                    : result_status(RESULT_DEFERRED, status_of(replay, row->at));
        TRY(put_none(replay, row, status, DROP_NONE));
    }
    return SQLITE_OK;
}

static int read_piece(TableReplay *replay, KeyReader *reader, size_t most) {
    return key_read(reader, most, replay->engine, &replay->rows, &replay->piece, replay->error);
}

/* Gives the engine a key's next rows as new entries. */
static int apply_piece(TableReplay *replay, const KeyRows *key, KeyReader *reader, size_t size) {
    replay->pass.resumes = reader->left < key->count;
    TRY(read_piece(replay, reader, size));
    start_piece(replay);
    return pass_update(&replay->pass, (Key){key->node.hash, key->key}, replay->piece.items,
                       replay->piece.count);
}

/* As a view would. A piece grows if it has to revise or read many of the earlier rows. */
static int apply_key(TableReplay *replay, KeyRows *key) {
    size_t size = PIECE_ROWS;
    for (KeyReader reader = key_reader(key); reader.left;) {
        TRY(apply_piece(replay, key, &reader, size));
        TRY(finish_piece(replay));
        size = PIECE_ROWS + next_chunk_size(replay->revised, replay->engine->rows_read);
    }
    return SQLITE_OK;
}

static int choose_piece(TableReplay *replay, const Sortable *rows, size_t count) {
    Sortables *piece = &replay->piece;
    TRY(array_reserve(piece, count));
    TRY(array_reserve(&replay->in_range_order, count));
    memcpy(replay->in_range_order.items, rows, count * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        rows_prefetch(rows, i, count);
        piece->items[i] = (Sortable){(uint64_t)sorted_row(&rows[i])->at.id, rows[i].item};
    }
    piece->count = replay->in_range_order.count = count;
    return engine_sort(replay->engine, piece->items, count, replay->error);
}

/* In range order. Each piece reads its ranges afresh, so it grows to match them. */
static int replay_key(TableReplay *replay, KeyRows *key) {
    Engine *engine = replay->engine;
    Pass *pass = &replay->pass;
    Sortables *anchors = &replay->in_range_order;
    pass->resumes = false;
    pass->members->as_of = replay->table->head.last_id;
    pass->members->now = (Stamp){.clock = replay->now.own.clock, .sealed = pass->members->as_of};
    TRY(unpack_key(key, engine, replay->error));
    const Sortable *rows = key->unpacked->by_time.items;
    for (size_t done = 0, size = PAGE_ROWS; done < key->count; done += anchors->count) {
        TRY(choose_piece(replay, rows + done, size < key->count - done ? size : key->count - done));
        start_piece(replay);
        TRY(replay->other->stream
                ? pinned_replay(replay->other, engine, anchors, pass->target, pass->error)
                : pass_replay(pass, key_of(sorted_row(rows)), anchors->items, anchors->count));
        TRY(finish_piece(replay));
        size = engine->rows_read / 2 > PAGE_ROWS ? engine->rows_read / 2 : PAGE_ROWS;
    }
    return SQLITE_OK;
}

static int compute_key_rows(TableReplay *replay, KeyRows *key) {
    const Head *head = &replay->table->head;
    TRY(present_moment(&replay->present, key->key, &replay->now, replay->error));
    /* A status only ever moves one way with time, so if both ends have it, all between them do. */
    replay->status = status_of(replay, (Position){head->least, 1});
    if (replay->status != status_of(replay, (Position){head->greatest, 1}))
        replay->status = STATUS_COUNT;
    /* Applying piece by piece would revise most results of a shuffled key many times over. */
    bool shuffled = key->count > PIECE_ROWS && key->behind > key->count / 4;
    return replay->other->stream || shuffled ? replay_key(replay, key) : apply_key(replay, key);
}

/* A key is taken whole, so that each window is computed just once. */
static int compute_key_windows(TableReplay *replay, KeyRows *key) {
    KeyReader reader = key_reader(key);
    TRY(present_moment(&replay->present, key->key, &replay->now, replay->error));
    replay->input.input.now = replay->now.own;
    TRY(apply_piece(replay, key, &reader, key->count));
    replay->pass.resumes = true;
    return pass_fill(&replay->pass, (Key){key->node.hash, key->key});
}

/* Each key's rows are freed as soon as it is done, while the results take their place. */
static int compute_keys(TableReplay *replay, Target target,
                        int (*compute)(TableReplay *replay, KeyRows *key)) {
    const TableRows *table = replay->table;
    int rc = SQLITE_OK;
    replay->input = table_input(NULL, replay->engine, 0);
    replay->pass = pass_start(replay->engine, &replay->input.input, target, NULL, replay->error);
    for (size_t i = 0; i < table->keys.count && rc == SQLITE_OK; i++) {
        replay->input.key.key = table->keys.items[i];
        replay->input.input.as_of = 0;
        if (table->keys.items[i]->count) /* WHERE may have left out all its rows */
            rc = compute(replay, table->keys.items[i]);
        key_rows_free(table->keys.items[i]);
    }
    return pass_end(&replay->pass, rc);
}

static int add_dropped(TableReplay *replay, Drop drop) {
    for (KeyReader reader = key_reader(&replay->table->dropped[drop]); reader.left;) {
        TRY(read_piece(replay, &reader, PIECE_ROWS));
        for (size_t i = 0; i < replay->rows.count; i++)
            TRY(put_none(replay, &replay->rows.items[i], STATUS_PAST_CUTOFF, drop));
    }
    return SQLITE_OK;
}

static int compute_table_rows(TableReplay *replay) {
    Findings *findings = replay->findings;
    TRY(findings_extend(findings, replay->table->rowids.count));
    array_free(&findings->rowids.list);
    findings->rowids = replay->table->rowids;
    replay->table->rowids = (Rowids){0};
    TRY(compute_keys(replay, (Target){replay, .take = piece_take}, compute_key_rows));
    for (Drop drop = 0; drop <= DROP_BY_WHERE; drop++)
        TRY(add_dropped(replay, drop));
    return SQLITE_OK;
}

static int compute_table_windows(TableReplay *replay) {
    WindowList list = {.def = &replay->table->shape->def};
    int rc = compute_keys(replay, (Target){&list, .load = window_list_lend}, compute_key_windows);
    if (rc == SQLITE_OK)
        rc = window_list_finish(&list, replay->engine, &replay->present, replay->findings,
                                replay->error);
    window_list_free(&list);
    return rc;
}

int table_replay(TableRows *table, Engine *engine, const Pinned *other, Findings *out,
                 char **error) {
    Clocks own = {&table->shape->def, &table->head, NULL, &table->clocks};
    TableReplay replay = {table, engine, {engine->question, own, .other = pinned_clocks(other)},
                          out,   error,  .other = other};
    findings_clear(out, engine->program->output_count);
    int rc = question_has_windows(engine->question) ? compute_table_windows(&replay)
                                                    : compute_table_rows(&replay);
    rows_free(&replay.rows);
    array_free(&replay.piece);
    array_free(&replay.in_range_order);
    table_rows_free(table);
    return rc;
}

/* ---- Points ---------------------------------------------------------------------------------- */

static int compute_point(Points *points, Input *rows, const Row *point, char **error) {
    Pass pass = pass_start(points->engine, rows, points->target, &points->strips, error);
    return pass_end(&pass, pass_compute(&pass, key_of(point), &(Sortable){0, point}, 1));
}

static int compute_point_in_stream(Points *points, const Row *point, char **error) {
    const Pinned *pinned = &points->pinned;
    Use outer;
    TRY(stream_enter(pinned->stream, USE_READ, &outer, error));
    StreamInput rows =
        stream_input(pinned_clocks(pinned), points->engine->question->members, pinned->head.last_id,
                     head_least_time(&pinned->stream->head), INT64_MAX);
    int rc = compute_point(points, &rows.input, point, error);
    return stream_leave(pinned->stream, outer, rc, error);
}

int points_compute(Points *points, const Row *anchor, bool has_time, bool possible, char **error) {
    if (possible && points->view)
        return compute_point(points, &points->view->input, anchor, error);
    if (possible && points->pinned.stream)
        return compute_point_in_stream(points, anchor, error);
    KeyRows *key = possible ? table_rows_find(points->table, key_of(anchor)) : NULL;
    TableInput rows = table_input(key, points->engine, points->table->head.last_id);
    if (key && key->count)
        return compute_point(points, &rows.input, anchor, error);
    Pass pass = pass_start(points->engine, &rows.input, points->target, NULL, error);
    return pass_end(&pass, pass_compute_empty(&pass, anchor, has_time));
}
