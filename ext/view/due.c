/* view/due: ripen, expedite, sweep. */
#include "view/internal.h"

/* ---- Ripen ----------------------------------------------------------------------------------- */

/* Computes the deferred results that the clocks have reached. */

typedef struct {
    ViewWriter *writer;
    char **error;
    Pass pass;
    Sortables blocks;
    Block block;

    Rows anchors; /* under the view's key; but for a join's, they have only the key */
    Sortables by_key;
    Versions versions;
    WindowStore store;
} DeferredPass;

static int find_blocks(DeferredPass *deferred) {
    View *view = &deferred->writer->view;
    Present present = view_present(view);
    Moment now = present_earliest(&present);
    if (view_defers(view))
        TRY(blocks_marked(&view->results, MARK_READY, now.own.clock, &deferred->blocks,
                          deferred->error));
    if (!view->other)
        return SQLITE_OK;
    Wide closed = closed_through(&present.question->life, now.other_clock);
    return blocks_marked(&view->results, MARK_CLOSING,
                         saturate(wide_max(closed, (Wide)now.line - 1)), &deferred->blocks,
                         deferred->error);
}

static int due_is_ready(DeferredPass *deferred, const Result *result, bool *out) {
    const View *view = &deferred->writer->view;
    Present present = view_present(view);
    Life life = view_life(view, result);
    Moment now = present_latest(&present);
    *out = (result->flags & RESULT_DEFERRED) && !can_defer(present.question, life, &now);
    if (!*out)
        return SQLITE_OK;
    TRY(present_moment(&present, result->shown, &now, deferred->error));
    *out = !can_defer(present.question, life, &now);
    return SQLITE_OK;
}

static int due_add_anchor(DeferredPass *deferred, const Result *result) {
    const View *view = &deferred->writer->view;
    const StreamDef *def = view_question(view)->rows;
    Key key = record_key(def, result->shown);
    Row row = {.at = result->at,
               .hash = key.hash,
               .body = key.bytes.data,
               .size = (uint32_t)key.bytes.size,
               .key_size = (uint32_t)key.bytes.size};
    if (!view->other)
        return rows_add(&deferred->anchors, &row);
    TRY(versions_row(&deferred->versions, result->at.id, &row, deferred->error));
    if (row.at.id == 0)
        return SQLITE_OK;
    return rows_add_rekeyed(&deferred->anchors, view->stream->def, def, &row, &(bool){false});
}

static int due_list_block(DeferredPass *deferred) {
    const View *view = &deferred->writer->view;
    EntryReader reader = entries_of(bytes_slice(&deferred->block.entries));
    for (Entry entry; read_entry(&reader, &entry);) {
        Result result;
        bool ready;
        TRY(view_result(view, &entry, &result, deferred->error));
        TRY(due_is_ready(deferred, &result, &ready));
        if (ready)
            TRY(due_add_anchor(deferred, &result));
    }
    if (reader.rest.bad)
        return blocks_damaged(&view->results, deferred->block.id, deferred->error);
    return updates_mark(&deferred->writer->updates, deferred->block.id);
}

static int compute_key(void *context, Key key, Sortable *anchors, size_t count) {
    Pass *pass = context;
    TRY(rows_sort_by_time(anchors, count));
    if (pass->writer->view.other)
        return join_compute(pass, key, anchors, count);
    KeyJob job;
    TRY(pass_start_job(pass, key, &job));
    job.job.listed = anchors;
    job.job.listed_count = count;
    return pass_end_job(pass, &job, engine_compute(&job.job));
}

static int read_block(DeferredPass *deferred, size_t index) {
    return blocks_find(&deferred->writer->view.results, (int64_t)deferred->blocks.items[index].key,
                       &deferred->block, deferred->error);
}

/* Takes as many blocks, from *next on, as make a chunk's worth of anchors. */
static int compute_deferred_rows(DeferredPass *deferred, size_t *next) {
    ViewWriter *writer = deferred->writer;
    View *view = &writer->view;
    Rows *anchors = &deferred->anchors;
    rows_clear(anchors);
    TRY(updates_start(&writer->updates, view, NULL, 0, view->stream->head.applied));
    for (; *next < deferred->blocks.count && anchors->count < CHUNK_ROWS; ++*next) {
        TRY(read_block(deferred, *next));
        TRY(due_list_block(deferred));
    }
    TRY(rows_sort_by_hash(anchors->items, anchors->count, &deferred->by_key));
    TRY(each_key(view_question(view)->rows, &deferred->by_key, compute_key, &deferred->pass));
    return updates_store(&writer->updates, deferred->error);
}

/* A window that is not ripe after all stays deferred, and is written again for its marks. */
static int compute_deferred_window(DeferredPass *deferred) {
    WindowStore *store = &deferred->store;
    const View *view = &deferred->writer->view;
    Result result;
    KeyJob job;
    TRY(window_block_result(view, &deferred->block, &result, deferred->error));
    if (!(result.flags & RESULT_DEFERRED))
        return SQLITE_OK;
    Key key = record_key(view_question(view)->anchors, result.shown);
    window_store_start(store, key);
    TRY(window_store_add(store, &deferred->block, &result));
    store->windows.list.items[0].stale = store->windows.list.items[0].changed = true;
    TRY(pass_start_job(&deferred->pass, key, &job));
    job.job.windows = &store->windows;
    store->windows.now = &job.now;
    TRY(pass_end_job(&deferred->pass, &job, engine_compute(&job.job)));
    return window_store_keep(store, key);
}

static int compute_deferred_windows(DeferredPass *deferred, size_t *next) {
    WindowStore *store = &deferred->store;
    window_store_free(store);
    for (; *next < deferred->blocks.count && store->changes.count < CHUNK_ROWS; ++*next) {
        TRY(read_block(deferred, *next));
        TRY(compute_deferred_window(deferred));
    }
    return window_store_write(store, 0);
}

static int compute_deferred_blocks(DeferredPass *deferred) {
    ViewWriter *writer = deferred->writer;
    const Question *question = view_question(&writer->view);
    bool windows = question_has_windows(question);
    if (question->shape != SHAPE_ROWS)
        TRY(view_writer_load_progress(writer, deferred->error));
    Pass *pass = &deferred->pass;
    pass_start(pass, writer, NULL, deferred->error);
    if (windows) {
        pass_follow_windows(pass);
        pass->through = pass->as_of;
    }
    int rc = SQLITE_OK;
    for (size_t next = 0; next < deferred->blocks.count && rc == SQLITE_OK;)
        rc = windows ? compute_deferred_windows(deferred, &next)
                     : compute_deferred_rows(deferred, &next);
    TRY(pass_end(pass, rc));
    return view_writer_count(writer, NULL, 0, deferred->error);
}

int compute_deferred(ViewWriter *writer, char **error) {
    const View *view = &writer->view;
    if (!view_defers(view) && !(view->other && !is_unbounded(view_question(view)->life.keep)))
        return SQLITE_OK;
    DeferredPass deferred = {writer, error, .store = {.writer = writer, .error = error},
                             .versions =
                                 versions_entered(view->stream, view->stream->head.applied)};
    int rc = find_blocks(&deferred);
    if (rc == SQLITE_OK && deferred.blocks.count)
        rc = compute_deferred_blocks(&deferred);
    array_free(&deferred.blocks);
    array_free(&deferred.block.entries);
    rows_free(&deferred.anchors);
    array_free(&deferred.by_key);
    versions_free(&deferred.versions);
    window_store_free(&deferred.store);
    return rc;
}

/* ---- Expedite -------------------------------------------------------------------------------- */

/*
** Marked blocks are found by the clock that all keys share. With a key_lag, a key's own rows move
** its clock ahead of that, so the results that it passes have their marks brought forward.
*/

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

static int due_pass_rows(KeyMarking *marking, Key key, int64_t from, int64_t to) {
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

static int pass_key(void *context, Key key, Sortable *entries, size_t count) {
    KeyMarking *marking = context;
    int64_t from = sorted_row(entries)->stamp.clock, to = from;
    for (size_t i = 0; i < count; i++)
        to = sorted_row(&entries[i])->at.time > to ? sorted_row(&entries[i])->at.time : to;
    if (to == from)
        return SQLITE_OK;
    if (question_has_windows(view_question(marking->view)))
        return blocks_mark_hash_due(&marking->view->results, key.hash, to, marking->error);
    return due_pass_rows(marking, key, from, to);
}

int mark_keys_due(ViewWriter *writer, const Chunk *chunk, const Keyed *keyed, char **error) {
    View *view = &writer->view;
    KeyMarking marking = {view, chunk, error, {0}};
    int rc = each_key(chunk->stream->def, &keyed->by_key, pass_key, &marking);
    for (size_t i = 0; i < marking.passed.count && rc == SQLITE_OK; i++)
        rc = blocks_mark_due(&view->results, (int64_t)marking.passed.items[i].key, error);
    array_free(&marking.passed);
    return rc;
}

/* ---- Sweep ----------------------------------------------------------------------------------- */

/* Visits the results that the clock has reached, to send them to the sink and to remove them. */

typedef struct {
    View *view;
    Sink *sink;
    SweepPurpose purpose;
    char **error;
    Present present;
    Sortables blocks;
    BlockWriter writer;
} Sweep;

static int send(Sweep *sweep, SinkOp op, const Result *result, Status status) {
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
        TRY(send(sweep, SINK_DELETE, &sent, STATUS_OPEN));
    result->flags = (result->flags & ~(unsigned)(RESULT_REVISED | RESULT_MOVED)) | RESULT_UNSENT;
    return SQLITE_OK;
}

static int deliver(Sweep *sweep, Result *result, Status status) {
    result->flags &= ~(unsigned)RESULT_HIDDEN;
    if (status == STATUS_PENDING ||
        (result->flags & (RESULT_GONE | RESULT_EXPIRED | RESULT_DEFERRED)))
        return take_back(sweep, result);
    if (result->flags & RESULT_UNSENT)
        TRY(send(sweep, SINK_INSERT, result, status));
    else if (result->flags & RESULT_REVISED)
        TRY(send(sweep, SINK_UPDATE, result, status));
    if (status == STATUS_REMOVED)
        TRY(send(sweep, SINK_DELETE, result, status));
    result->flags &= ~(unsigned)(RESULT_UNSENT | RESULT_REVISED | RESULT_MOVED);
    return SQLITE_OK;
}

/* A window that a flush or its size closed early must still keep rows out once it is removed. */
static bool retire(const Sweep *sweep, Result *result) {
    if (!(result->flags & RESULT_WINDOW) || (result->flags & RESULT_GONE) ||
        sweep->purpose == SWEEP_ORPHAN ||
        present_earliest(&sweep->present).own.clock >= window_forgotten_at(sweep->view, result))
        return false;
    result->flags = RESULT_WINDOW | RESULT_RETIRED | (result->flags & RESULT_EXPIRED);
    result->outputs = (Slice){0};
    return true;
}

/* A sink that has not been looked at yet may take it too. */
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
    if (status == STATUS_REMOVED && !retire(sweep, &result))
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
static int64_t horizon(const View *view) {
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
    int rc = purpose == SWEEP_ORPHAN
                 ? blocks_reaching_back(&view->results, INT64_MAX, &sweep.blocks, error)
                 : blocks_marked(&view->results, MARK_DUE, horizon(view), &sweep.blocks, error);
    if (rc == SQLITE_OK)
        rc = sweep_blocks(&sweep);
    sink_pause(&writer->sink);
    array_free(&sweep.blocks);
    writer_free(&sweep.writer);
    return rc == SQLITE_OK && purpose == SWEEP_ORPHAN ? view_mark_orphaned(&view->shadow, error)
                                                      : rc;
}
