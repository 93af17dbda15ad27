/* query/table: table_rows, table_replay, point. */
#include "query/internal.h"

/* ---- Table rows ------------------------------------------------------------------------------ */

/*
** A table's rows, numbered from 1 and judged as if they were inserted into a new stream. Each key's
** are packed together as they are read, so they need no sorting by key, and are small in memory.
*/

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

/*
** With many keys, a lone row would wait for memory three times: for its slot in the map, for its
** key, and for the end of the key's pack. So rows are dealt out together, and their waits overlap.
*/
OUT_OF_LINE FLATTEN static int deal_waiting(TableRows *table) {
    const Row *rows = table->waiting.items;
    size_t count = table->waiting.count;
    KeyRows *keys[DEAL_ROWS];
    for (size_t i = 0; table->by_key.size && i < count; i++)
        prefetch_all(*map_slot(&table->by_key, rows[i].hash), sizeof(KeyRows) + 8);
    for (size_t i = 0; i < count; i++) {
        keys[i] = table_rows_find(table, key_of(&rows[i]));
        if (!keys[i])
            TRY(add_key(table, key_of(&rows[i]), &keys[i]));
        prefetch(keys[i]->next, 1);
    }
    for (size_t i = 0; i < count; i++)
        TRY(key_rows_add(keys[i], &rows[i], row_record(&rows[i])));
    rows_clear(&table->waiting);
    return SQLITE_OK;
}

/* A waiting row has only the fields that key_rows_add() reads, and its record for a body. */
static int add_waiting(TableRows *table, const Row *fields, Slice record) {
    Rows *waiting = &table->waiting;
    TRY(array_reserve(waiting, DEAL_ROWS));
    uint8_t *body = arena_bytes(&waiting->bytes, record.size);
    if (!body)
        return SQLITE_NOMEM;
    put_slice(body, record);
    if (table->by_key.size)
        prefetch(map_slot(&table->by_key, fields->hash), 1);
    waiting->items[waiting->count++] = (Row){.at = fields->at,
                                             .hash = fields->hash,
                                             .body = body,
                                             .size = (uint32_t)record.size,
                                             .key_size = fields->key_size,
                                             .stamp.clock = fields->stamp.clock};
    return waiting->count < DEAL_ROWS ? SQLITE_OK : deal_waiting(table);
}

FLATTEN static int table_add_row(void *context, const Candidate *candidate, int64_t anchor,
                                 char **error) {
    TableRows *table = context;
    Gate gate = {&table->head, &table->clocks, NULL};
    Verdict verdict;
    TRY(gate_judge(gate, candidate, &verdict, error));
    TRY(rowids_add(&table->rowids, anchor));
    Row row = gate_stamp(gate, candidate, &verdict);
    Slice record = bytes_slice(&candidate->record);
    TRY(verdict.drop == DROP_NONE ? add_waiting(table, &row, record)
                                  : key_rows_add(&table->dropped[verdict.drop], &row, record));
    gate_count(gate, candidate, &verdict);
    head_end_batch(&table->head);
    return SQLITE_OK;
}

int table_rows_load(TableRows *table, const TableShape *shape, char **error) {
    *table = (TableRows){.shape = shape, .head = head_empty()};
    int rc = table_read(shape, table_add_row, table, error);
    if (rc == SQLITE_OK)
        rc = deal_waiting(table);
    rows_free(&table->waiting);
    return rc;
}

void table_rows_free(TableRows *table) {
    for (size_t i = 0; i < table->keys.count; i++)
        key_rows_free(table->keys.items[i]);
    for (int drop = 0; drop < DROP_COUNT; drop++)
        key_rows_free(&table->dropped[drop]);
    array_free(&table->keys);
    map_free(&table->by_key, NULL);
    arena_free(&table->arena);
    clocks_free(&table->clocks);
    array_free(&table->rowids.list);
}

/* ---- Table replay ---------------------------------------------------------------------------- */

/*
** A key is computed a piece at a time, so that what the engine works on stays in the processor's
** cache, and no step is too long to interrupt.
*/

typedef struct {
    TableRows *table;
    Engine *engine;
    Present present;
    Findings *findings;
    char **error;
    Strip strip;
    WindowList windows;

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

enum { FINDINGS_AHEAD = 32 };

/* A key's rows lie scattered among the findings. */
static void prefetch_finding(const TableReplay *replay, size_t index) {
    const Findings *findings = replay->findings;
    if (index < replay->piece.count)
        prefetch(findings_at(findings, replay->piece.items[index].key - 1), findings->size);
}

static void start_piece(TableReplay *replay) {
    replay->expected = replay->answered = replay->revised = replay->engine->rows_read = 0;
    for (size_t i = 0; i < FINDINGS_AHEAD && i < replay->piece.count; i++)
        prefetch_finding(replay, i);
}

/* NULL if the row was in an earlier piece. */
static const Row *find_row(TableReplay *replay, int64_t id) {
    const Sortables *piece = &replay->piece;
    prefetch_finding(replay, replay->expected + FINDINGS_AHEAD);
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

FLATTEN static int table_take_result(void *context, Position at, const Outcome *outcome,
                                     char **error) {
    (void)error;
    TableReplay *replay = context;
    Status status = replay->status == STATUS_COUNT ? status_of(replay, at) : replay->status;
    Findings *findings = replay->findings;
    size_t index = (size_t)at.id - 1;
    const Row *row = find_row(replay, at.id);
    /* A row of an earlier piece has a finding already, which keeps its anchor. */
    Entry anchor = row && !findings->bare ? anchor_of(replay, row) : (Entry){0};
    return findings_put(findings, index, anchor, status, outcome);
}

FLATTEN static int take_results(void *context, PlainResults results, char **error) {
    for (; results.count--; results.outputs += results.output_count)
        TRY(table_take_result(context, strip_at(results.strip, results.first++),
                              &(Outcome){.values = results.outputs}, error));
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

static int start_key(TableReplay *replay) {
    strip_clear(&replay->strip);
    return strip_start(&replay->strip, 0, INT64_MIN, INT64_MIN);
}

/* As a view would. A piece grows if it has to revise or read many of the earlier rows. */
static int table_settle_key(TableReplay *replay, KeyRows *key) {
    KeySource source = key_source(key, replay->engine);
    size_t size = PIECE_ROWS;
    TRY(start_key(replay));
    for (KeyReader reader = key_reader(key); reader.left;) {
        Job job = job_of(replay->engine, &replay->strip, &source.source, replay->error);
        TRY(read_piece(replay, &reader, size));
        start_piece(replay);
        TRY(engine_update(&job, replay->piece.items, replay->piece.count));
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
static int table_replay_key(TableReplay *replay, KeyRows *key, const Pinned *other) {
    Engine *engine = replay->engine;
    Sortables *anchors = &replay->in_range_order;
    KeySource source = key_source(key, engine);
    int64_t last_id = replay->table->head.last_id;
    Stamp now = {.clock = replay->now.own.clock, .sealed = last_id};
    const Sortable *rows;
    TRY(key_rows_sort(key, engine, &rows, replay->error));
    for (size_t done = 0, size = PAGE_ROWS; done < key->count; done += anchors->count) {
        TRY(choose_piece(replay, rows + done, size < key->count - done ? size : key->count - done));
        start_piece(replay);
        TRY(other->stream ? pinned_replay(other, engine, anchors, replay->error)
                          : engine_replay(engine, &source.source, anchors->items, anchors->count,
                                          now, last_id, replay->error));
        TRY(finish_piece(replay));
        size = engine->rows_read / 2 > PAGE_ROWS ? engine->rows_read / 2 : PAGE_ROWS;
    }
    return SQLITE_OK;
}

/* Settling piece by piece would revise most results of such a key many times over. */
static bool is_shuffled(const KeyRows *key) {
    return key->count > PIECE_ROWS && key->behind > key->count / 4;
}

static int add_dropped(TableReplay *replay, Drop drop) {
    for (KeyReader reader = key_reader(&replay->table->dropped[drop]); reader.left;) {
        TRY(read_piece(replay, &reader, PIECE_ROWS));
        for (size_t i = 0; i < replay->rows.count; i++)
            TRY(put_none(replay, &replay->rows.items[i], STATUS_PAST_CUTOFF, drop));
    }
    return SQLITE_OK;
}

static int table_compute_rows(TableReplay *replay, const Pinned *other) {
    TableRows *table = replay->table;
    Engine *engine = replay->engine;
    TRY(findings_add_all(replay->findings, &table->rowids));
    engine->taker = (Taker){replay, table_take_result, take_results};
    for (size_t i = 0; i < table->keys.count; i++) {
        KeyRows *key = table->keys.items[i];
        TRY(read_clocks(replay, key));
        TRY(other->stream || is_shuffled(key) ? table_replay_key(replay, key, other)
                                              : table_settle_key(replay, key));
        key_rows_free(key);
    }
    for (Drop drop = 0; drop < DROP_COUNT; drop++)
        TRY(add_dropped(replay, drop));
    return SQLITE_OK;
}

/* A key is taken whole, so that each window is computed just once. */
static int compute_windows(TableReplay *replay) {
    TableRows *table = replay->table;
    WindowList *list = &replay->windows;
    for (size_t i = 0; i < table->keys.count; i++) {
        KeyRows *key = table->keys.items[i];
        KeyReader reader = key_reader(key);
        KeySource source = key_source(key, replay->engine);
        Job job = job_of(replay->engine, &replay->strip, &source.source, replay->error);
        TRY(window_list_get(list, &table->shape->def, (Key){key->node.hash, key->key},
                            &job.windows));
        TRY(start_key(replay));
        TRY(read_piece(replay, &reader, key->count));
        TRY(engine_update(&job, replay->piece.items, replay->piece.count));
        key_rows_free(key);
    }
    return window_list_finish(list, replay->engine, &replay->present, replay->findings,
                              replay->error);
}

int table_replay(TableRows *table, Engine *engine, const Pinned *other, Findings *out,
                 char **error) {
    Clocks own = {&table->shape->def, &table->head, NULL, &table->clocks};
    TableReplay replay = {table, engine, {engine->question, own, pinned_clocks(other)},
                          out,   error,  .strip = strip_of(engine->program)};
    findings_clear(out, engine->program->output_count);
    int rc = question_has_windows(engine->question) ? compute_windows(&replay)
                                                    : table_compute_rows(&replay, other);
    program_pause(engine->program);
    strip_free(&replay.strip);
    window_list_free(&replay.windows);
    rows_free(&replay.rows);
    array_free(&replay.piece);
    array_free(&replay.in_range_order);
    table_rows_free(table);
    return rc;
}

/* ---- Point ----------------------------------------------------------------------------------- */

/* Computes the result around a key and a time, for one point after another. */

/* Points in no order would leave a strip in ever more pieces. */
static bool is_worth_keeping(const Strip *strip) {
    enum { MOST_GAPS = 48 };
    return strip->gaps.count <= MOST_GAPS;
}

static int table_compute(Points *points, Source *source, int64_t last_id, const Row *anchor,
                         char **error) {
    Engine *engine = points->engine;
    Job job = job_of(engine, NULL, source, error);
    Extent rows = {last_id, engine->least_time, INT64_MAX};
    TRY(strips_take(&points->strips, engine->program, key_of(anchor), rows, &job.strip));
    int rc = SQLITE_OK;
    if (!is_worth_keeping(job.strip)) {
        strip_clear(job.strip);
        rc = strip_start(job.strip, rows.as_of, rows.least, rows.greatest);
    }
    job.listed = &(Sortable){0, anchor};
    job.listed_count = 1;
    return strips_give_back(&points->strips, job.strip,
                            rc == SQLITE_OK ? engine_compute(&job) : rc);
}

static int compute_in_stream(Points *points, const Row *anchor, char **error) {
    Stream *stream = points->pinned.stream;
    Use outer;
    TRY(stream_enter(stream, USE_READ, &outer, error));
    points->engine->least_time = head_least_time(&stream->head);
    BufferCursor cursor =
        buffer_cursor(&stream->buffer, points->engine->question->members, key_of(anchor));
    int rc = table_compute(points, &cursor.source, points->pinned.head.last_id, anchor, error);
    return stream_leave(stream, outer, rc, error);
}

static int compute_empty(Points *points, const Row *anchor, bool has_time, char **error) {
    Strip strip = strip_of(points->engine->program);
    Job job = job_of(points->engine, &strip, NULL, error);
    int rc = anchors_compute_empty(&job, anchor, has_time);
    strip_free(&strip);
    return rc;
}

static int compute_in_table(Points *points, const Row *anchor, char **error) {
    KeyRows *key = table_rows_find(points->table, key_of(anchor));
    if (!key)
        return compute_empty(points, anchor, true, error);
    KeySource source = key_source(key, points->engine);
    return table_compute(points, &source.source, points->table->head.last_id, anchor, error);
}

int points_compute(Points *points, const Row *anchor, bool has_time, bool possible, char **error) {
    int rc;
    if (!possible) {
        rc = compute_empty(points, anchor, has_time, error);
    } else if (points->pinned.stream) {
        rc = compute_in_stream(points, anchor, error);
    } else {
        rc = compute_in_table(points, anchor, error);
    }
    program_pause(points->engine->program);
    return rc;
}

void points_free(Points *points) {
    strips_clear(&points->strips);
}
