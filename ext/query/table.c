/*
** Computes results over an ordinary table, as if its rows were inserted into a new stream; and the
** results at points, over such a table or a stream.
**
** The rows are numbered from 1, judged as a stream would judge them, and packed with the others of
** their key as they are read. So they need no sorting by key, and are small in memory. The engine
** then takes each key a piece at a time, so that what it works on stays in the processor's cache.
*/
#include "query/internal.h"

/* ---- Loading the rows ------------------------------------------------------------------------ */

/* NULL if no row has the key. */
static KeyRows *table_rows_find(const TableRows *table, Key key) {
    KeyRows *found = map_first(&table->by_key, key.hash);
    while (found && !key_equal(&table->shape->def, found->key, key.bytes))
        found = map_next(&found->node);
    return found;
}

/* The key's bytes follow it, as the two are read together. */
OUT_OF_LINE static int add_key(TableRows *table, Key key, KeyRows **out) {
    *out = arena_object(&table->arena, sizeof **out + key.bytes.size);
    if (!*out)
        return SQLITE_NOMEM;
    uint8_t *bytes = (uint8_t *)(*out + 1);
    put_slice(bytes, key.bytes);
    (*out)->key = (Slice){bytes, key.bytes.size};
    (*out)->node.hash = key.hash;
    TRY(array_push(&table->keys, *out));
    return map_add(&table->by_key, &(*out)->node);
}

/* A key remembers the last change of clock after which it has had a repeated time. */
OUT_OF_LINE static void infer_table_time(TableRows *table, Candidate *candidate) {
    Key key = {key_hash(candidate->def, candidate->values),
               {candidate->record.items, candidate->key_size}};
    KeyRows *rows = table_rows_find(table, key);
    if (!rows)
        return;
    const Repeat *repeat = &candidate->repeat;
    candidate_infer_time(candidate, rows->last_time, rows->went_back == repeat->change);
    if (candidate->time == repeat->later)
        rows->went_back = repeat->change;
}

OUT_OF_LINE static int apply_where(Program *program, Row row, Slice record, Drop *drop,
                                   char **error) {
    bool admitted;
    row.body = record.data;
    row.size = (uint32_t)record.size;
    TRY(program_admits(program, &row, &admitted, error));
    *drop = admitted ? *drop : DROP_BY_WHERE;
    return SQLITE_OK;
}

FLATTEN static int table_add_row(void *context, Candidate *candidate, int64_t anchor,
                                 char **error) {
    TableRows *table = context;
    Gate gate = {&table->head, &table->clocks, NULL};
    Verdict verdict;
    if (candidate->repeats)
        infer_table_time(table, candidate);
    TRY(gate_judge(gate, candidate, &verdict, error));
    TRY(rowids_add(&table->rowids, anchor));
    Row row = gate_stamp(gate, candidate, &verdict);
    Drop drop = verdict.drop;
    if (table->program->plan.where)
        TRY(apply_where(table->program, row, bytes_slice(&candidate->record), &drop, error));
    KeyRows *rows =
        verdict.drop == DROP_NONE ? table_rows_find(table, verdict.key) : &table->dropped[drop];
    if (!rows)
        TRY(add_key(table, verdict.key, &rows));
    rows->last_time = row.at.time;
    TRY(key_rows_add(drop == DROP_BY_WHERE ? &table->dropped[drop] : rows, &row,
                     bytes_slice(&candidate->record)));
    gate_count(gate, candidate, &verdict);
    head_end_batch(&table->head);
    return SQLITE_OK;
}

int table_rows_load(TableRows *table, const TableShape *shape, Program *program, char **error) {
    *table = (TableRows){.shape = shape, .program = program, .head = head_empty()};
    int rc = table_read(shape, table_add_row, table, error);
    program_pause(program);
    return rc;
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

/* The rows of the one key that is in hand. */
typedef struct {
    Input input;
    KeySource key;
} TableInput;

static Source *open_table_key(Input *input, Key key) {
    (void)key;
    return &((TableInput *)input)->key.source;
}

static TableInput table_input(KeyRows *key, Engine *engine, int64_t as_of) {
    return (TableInput){{open_table_key, as_of, INT64_MIN, INT64_MAX, .through = as_of},
                        key_source(key, engine)};
}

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

/* A status only ever moves one way with time, so if both ends have it, all between them do. */
static int read_clocks(TableReplay *replay, const KeyRows *key) {
    const Head *head = &replay->table->head;
    TRY(present_moment(&replay->present, key->key, &replay->now, replay->error));
    replay->status = status_of(replay, (Position){head->least, 1});
    if (replay->status != status_of(replay, (Position){head->greatest, 1}))
        replay->status = STATUS_COUNT;
    return SQLITE_OK;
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
    const Sortable *rows;
    pass->resumes = false;
    pass->members->as_of = replay->table->head.last_id;
    pass->members->now = (Stamp){.clock = replay->now.own.clock, .sealed = pass->members->as_of};
    TRY(key_rows_sort(key, engine, &rows, replay->error));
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

/* Applying piece by piece would revise most results of such a key many times over. */
static bool is_shuffled(const KeyRows *key) {
    return key->count > PIECE_ROWS && key->behind > key->count / 4;
}

static int compute_key_rows(TableReplay *replay, KeyRows *key) {
    TRY(read_clocks(replay, key));
    return replay->other->stream || is_shuffled(key) ? replay_key(replay, key)
                                                     : apply_key(replay, key);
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
    TRY(findings_add_all(replay->findings, &replay->table->rowids));
    TRY(compute_keys(replay, (Target){replay, .take = piece_take}, compute_key_rows));
    for (Drop drop = 0; drop <= DROP_BY_WHERE; drop++)
        TRY(add_dropped(replay, drop));
    return SQLITE_OK;
}

static int compute_table_windows(TableReplay *replay) {
    WindowList list = {.def = &replay->table->shape->def};
    int rc = compute_keys(replay, window_list_target(&list), compute_key_windows);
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
