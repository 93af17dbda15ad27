/*
** What a view does when a clock reaches a result: finding the deferred results to compute, and
** sweeping those to send or to remove.
**
** Each block of results is marked with the least clock at which one of them needs each of these
** (view_marks), and is indexed by its marks. So only the blocks that are due are ever read.
*/
#include "view/internal.h"

/* ---- Deferred results ------------------------------------------------------------------------ */

int due_blocks_find(DueBlocks *due, View *view, char **error) {
    *due = (DueBlocks){.versions = versions_entered(view->stream, view->stream->head.applied)};
    Present present = view_present(view);
    Moment now = present_earliest(&present);
    if (view_defers(view))
        TRY(blocks_marked(&view->results, MARK_READY, now.own.clock, &due->ids, error));
    if (!view->other)
        return SQLITE_OK;
    Wide closed = closed_through(&present.question->life, now.other_clock);
    return blocks_marked(&view->results, MARK_CLOSING,
                         saturate(wide_max(closed, (Wide)now.line - 1)), &due->ids, error);
}

void due_blocks_free(DueBlocks *due) {
    array_free(&due->ids);
    array_free(&due->block.entries);
    versions_free(&due->versions);
}

int due_blocks_list(ViewPass *work, int (*list)(ViewPass *work, const Block *block)) {
    DueBlocks *due = work->due;
    while (due->next < due->ids.count && work->rows.count < CHUNK_ROWS) {
        TRY(blocks_find(&work->writer->view.results, (int64_t)due->ids.items[due->next++].key,
                        &due->block, work->error));
        TRY(list(work, &due->block));
    }
    return rows_sort_by_hash(work->rows.items, work->rows.count, &work->listed);
}

int list_anchor(ViewPass *work, Position at, Slice record) {
    Key key = record_key(view_question(&work->writer->view)->anchors, record);
    return rows_add(&work->rows, &(Row){.at = at,
                                        .hash = key.hash,
                                        .body = key.bytes.data,
                                        .size = (uint32_t)key.bytes.size,
                                        .key_size = (uint32_t)key.bytes.size});
}

/* ---- Results that a key's own clock has passed ----------------------------------------------- */

typedef struct {
    View *view;
    const Chunk *chunk;
    char **error;
    Sortables passed; /* the rowids of the anchors */
} KeyMarking;

/* Lists the anchors whose time + lead is passed by a clock that goes from `from` to `to`. */
static int list_passed(KeyMarking *marking, Source *source, Wide from, Wide to, Wide lead) {
    const Head *head = &marking->view->stream->head;
    if (to - lead < INT64_MIN || from - lead >= head->ceiling)
        return SQLITE_OK;
    Scan scan = {.from = position_at(from - lead + 1),
                 .until = saturate(wide_min(to - lead, head->ceiling)),
                 .first_id = 1,
                 .last_id = head->applied};
    TRY(source->seek(source, &scan, marking->error));
    for (;;) {
        const Row *row;
        TRY(source->next(source, &row, marking->error));
        if (!row)
            return SQLITE_OK;
        TRY(array_push(&marking->passed, (Sortable){(uint64_t)row->at.id, NULL}));
    }
}

static int list_passed_rows(KeyMarking *marking, Key key, int64_t from, int64_t to) {
    const View *view = marking->view;
    const LifeDef *life = &view_question(view)->life;
    bool own = marking->chunk->stream == view->stream, removes = !is_unbounded(life->keep);
    bool closes = marking->chunk->stream == view_members(view) &&
                  (removes || view_defers(view) || life->emit == EMIT_FINAL);
    Wide leads[] = {own ? life->delay : UNBOUNDED, closes ? closed_at(life, 0) : UNBOUNDED,
                    own && removes && life->keep >= 0 ? life->keep + 1 : UNBOUNDED};
    BufferCursor cursor = buffer_cursor(&view->stream->buffer, view_question(view)->rows, key);
    int rc = SQLITE_OK;
    for (size_t i = 0; i < COUNT_OF(leads) && rc == SQLITE_OK; i++)
        rc = list_passed(marking, &cursor.source, from, to, leads[i]);
    cursor.source.pause(&cursor.source);
    return rc;
}

static int mark_key_due(KeyMarking *marking, const Sortable *entries, size_t count) {
    Key key = key_of(sorted_row(entries));
    int64_t from = sorted_row(entries)->stamp.clock, to = from;
    for (size_t i = 0; i < count; i++)
        to = sorted_row(&entries[i])->at.time > to ? sorted_row(&entries[i])->at.time : to;
    if (to == from)
        return SQLITE_OK;
    if (question_has_windows(view_question(marking->view)))
        return blocks_mark_hash_due(&marking->view->results, key.hash, to, marking->error);
    return list_passed_rows(marking, key, from, to);
}

static int mark_each_key_due(KeyMarking *marking, const Sortables *by_key) {
    for (size_t start = 0, count; start < by_key->count; start += count) {
        Sortable *entries = by_key->items + start;
        TRY(rows_take_key(marking->chunk->stream->def, entries, by_key->count - start, &count));
        TRY(mark_key_due(marking, entries, count));
    }
    for (size_t i = 0; i < marking->passed.count; i++)
        TRY(blocks_mark_due(&marking->view->results, (int64_t)marking->passed.items[i].key,
                            marking->error));
    return SQLITE_OK;
}

int mark_keys_due(View *view, const Chunk *chunk, const Keyed *keyed, char **error) {
    KeyMarking marking = {view, chunk, error, {0}};
    int rc = mark_each_key_due(&marking, &keyed->by_key);
    array_free(&marking.passed);
    return rc;
}

/* ---- Sweeping -------------------------------------------------------------------------------- */

typedef struct {
    View *view;
    Sink *sink;
    SweepPurpose purpose;
    char **error;
    Present present;
    Sortables blocks;
    BlockWriter writer;
} Sweep;

static int send_result(Sweep *sweep, SinkOp op, const Result *result, Status status) {
    if (sweep->purpose != SWEEP_SEND)
        return SQLITE_OK;
    if (!status_shows(status))
        status = result->flags & RESULT_ERROR ? STATUS_ERROR : STATUS_FINAL;
    return sink_send(sweep->sink, sweep->view, op, result, status, sweep->error);
}

/* A result that the sink has had, and that is no longer shown, is taken back as it was sent. */
static int take_back(Sweep *sweep, Result *result) {
    Result sent = result_as_sent(result);
    if (!(result->flags & RESULT_UNSENT))
        TRY(send_result(sweep, SINK_DELETE, &sent, STATUS_OPEN));
    result->flags = (result->flags & ~(unsigned)(RESULT_REVISED | RESULT_MOVED)) | RESULT_UNSENT;
    return SQLITE_OK;
}

static int deliver(Sweep *sweep, Result *result, Status status) {
    result->flags &= ~(unsigned)RESULT_HIDDEN;
    if (status == STATUS_PENDING ||
        (result->flags & (RESULT_GONE | RESULT_EXPIRED | RESULT_DEFERRED)))
        return take_back(sweep, result);
    if (result->flags & RESULT_UNSENT)
        TRY(send_result(sweep, SINK_INSERT, result, status));
    else if (result->flags & RESULT_REVISED)
        TRY(send_result(sweep, SINK_UPDATE, result, status));
    if (status == STATUS_REMOVED)
        TRY(send_result(sweep, SINK_DELETE, result, status));
    result->flags &= ~(unsigned)(RESULT_UNSENT | RESULT_REVISED | RESULT_MOVED);
    return SQLITE_OK;
}

/* A window that a flush or its size closed early must still keep rows out once it is removed. */
static bool retire_window(const Sweep *sweep, Result *result) {
    if (!(result->flags & RESULT_WINDOW) || (result->flags & RESULT_GONE) ||
        sweep->purpose == SWEEP_ORPHAN ||
        present_earliest(&sweep->present).own.clock >= window_forgotten_at(sweep->view, result))
        return false;
    result->flags = RESULT_WINDOW | RESULT_RETIRED | (result->flags & RESULT_EXPIRED);
    result->outputs = (Slice){0};
    return true;
}

/* OPEN need not be told from FINAL for a sink that is known not to take `_status`. */
static bool needs_exact_status(const Sweep *sweep) {
    const SinkPlan *plan = &sweep->sink->plan;
    return sweep->purpose != SWEEP_SEND || !plan->statement || plan->takes_status;
}

static int sweep_entry(Sweep *sweep, const Entry *entry) {
    const View *view = sweep->view;
    Result result;
    Status status;
    Marks marks = NO_MARKS;
    TRY(view_result(view, entry, &result, sweep->error));
    TRY(view_status(view, &sweep->present, &result, needs_exact_status(sweep), &status,
                    sweep->error));
    if (view_has_sink(view) && !(result.flags & RESULT_RETIRED))
        TRY(deliver(sweep, &result, status));
    if (status == STATUS_REMOVED && !retire_window(sweep, &result))
        return SQLITE_OK;
    if (sweep->purpose == SWEEP_ORPHAN && status_shows(status))
        result.flags |= status == STATUS_OPEN ? RESULT_LEFT_OPEN : RESULT_LEFT_FINAL;
    if (view_has_marks(view))
        TRY(view_marks(view, &result, &marks, sweep->error));
    return result_write(&result, &sweep->writer, &marks, SIZE_MAX, sweep->error);
}

FLATTEN static int sweep_entries(Sweep *sweep) {
    const BlockWriter *writer = &sweep->writer;
    EntryReader reader = entries_of(bytes_slice(&writer->old.entries));
    for (Entry entry; read_entry(&reader, &entry);)
        TRY(sweep_entry(sweep, &entry));
    return reader.rest.bad ? blocks_damaged(writer->table, writer->old.id, sweep->error)
                           : SQLITE_OK;
}

static int sweep_blocks(Sweep *sweep) {
    BlockWriter *writer = &sweep->writer;
    for (size_t i = 0; i < sweep->blocks.count; i++) {
        TRY(blocks_find(writer->table, (int64_t)sweep->blocks.items[i].key, &writer->old,
                        sweep->error));
        writer_start(writer);
        TRY(sweep_entries(sweep));
        TRY(writer_finish(writer, sweep->error));
    }
    return sink_flush(sweep->sink, sweep->view, sweep->error);
}

/*
** A key's own clock brings forward the marks of the rows that it passes, which it finds in the
** buffer. If a sink waits for the removal of rows that have left the buffer, the search is wider.
*/
static int64_t sweep_horizon(const View *view) {
    const Head *head = &view->stream->head;
    int64_t floor = clock_floor(view->stream->def, head);
    Wide keep = view_question(view)->life.keep;
    bool wider = view_has_sink(view) && !is_unbounded(keep) && keep >= 0 &&
                 floor - keep <= head_least_time(head);
    return wider ? head->clock : floor;
}

int sweep(ViewWriter *writer, SweepPurpose purpose, char **error) {
    View *view = &writer->view;
    if (purpose != SWEEP_ORPHAN && !view_sweeps(view))
        return SQLITE_OK;
    Sweep sweep = {view,  &writer->sink,      purpose,
                   error, view_present(view), .writer = block_writer(&view->results)};
    int rc =
        purpose == SWEEP_ORPHAN
            ? blocks_reaching_back(&view->results, INT64_MAX, &sweep.blocks, error)
            : blocks_marked(&view->results, MARK_DUE, sweep_horizon(view), &sweep.blocks, error);
    if (rc == SQLITE_OK)
        rc = sweep_blocks(&sweep);
    sink_pause(&writer->sink);
    array_free(&sweep.blocks);
    writer_free(&sweep.writer);
    return rc == SQLITE_OK && purpose == SWEEP_ORPHAN ? view_mark_orphaned(&view->shadow, error)
                                                      : rc;
}
