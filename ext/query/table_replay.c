/*
** A key is computed a piece at a time, so that what the engine works on stays in the processor's
** cache, and no step is too long to interrupt.
*/
#include "query/table_replay.h"

#include "base/tuning.h"
#include "engine/replay.h"
#include "engine/settle.h"
#include "query/window_list.h"
#include "view/view.h"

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

FLATTEN static int take_result(void *context, Position at, const Outcome *outcome, char **error) {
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
        TRY(take_result(context, strip_at(results.strip, results.first++),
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
static int settle_key(TableReplay *replay, KeyRows *key) {
    KeySource source = key_source(key, replay->engine);
    size_t size = PIECE_ROWS;
    TRY(start_key(replay));
    for (KeyReader reader = key_reader(key); reader.left;) {
        Job job = job_of(replay->engine, &replay->strip, &source.source, replay->error);
        TRY(read_piece(replay, &reader, size));
        start_piece(replay);
        TRY(engine_settle(&job, replay->piece.items, replay->piece.count));
        TRY(finish_piece(replay));
        size = PIECE_ROWS + settle_size(replay->revised, replay->engine->rows_read);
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
static int replay_key(TableReplay *replay, KeyRows *key, const Pinned *other) {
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

static int compute_rows(TableReplay *replay, const Pinned *other) {
    TableRows *table = replay->table;
    Engine *engine = replay->engine;
    TRY(findings_add_all(replay->findings, &table->rowids));
    engine->taker = (Taker){replay, take_result, take_results};
    for (size_t i = 0; i < table->keys.count; i++) {
        KeyRows *key = table->keys.items[i];
        if (i + 1 < table->keys.count)
            key_rows_prefetch(table->keys.items[i + 1]);
        TRY(read_clocks(replay, key));
        TRY(other->stream || is_shuffled(key) ? replay_key(replay, key, other)
                                              : settle_key(replay, key));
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
        TRY(engine_settle(&job, replay->piece.items, replay->piece.count));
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
                                                    : compute_rows(&replay, other);
    program_pause(engine->program);
    strip_free(&replay.strip);
    window_list_free(&replay.windows);
    rows_free(&replay.rows);
    array_free(&replay.piece);
    array_free(&replay.in_range_order);
    table_rows_free(table);
    return rc;
}
