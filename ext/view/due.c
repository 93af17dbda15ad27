/*
** What a view does when a clock reaches a result: finding the deferred results to compute, and
** sweeping those to send or to remove.
**
** Each block of results is marked with the least clock at which one of them needs each of these
** (view_marks), and is indexed by its marks. So only the blocks that are due are ever read.
*/
#include "view/internal.h"

/* ---- Deferred results ------------------------------------------------------------------------ */

/* With a key_lag, a layer's rows cannot be found by key, so all that any key has reached are. */
static bool looks_at_all_keys(const View *view) {
    return view->source && !question_has_windows(view_question(view));
}

int due_blocks_find(DueBlocks *due, View *view, char **error) {
    *due = (DueBlocks){.versions = versions_entered(view->stream, view->stream->head.applied)};
    Present present = view_present(view);
    Moment now = present_earliest(&present);
    if (view_defers(view))
        TRY(blocks_marked(&view->results, MARK_READY,
                          looks_at_all_keys(view) ? present.own.head->clock : now.own.clock,
                          &due->ids, error));
    if (present.question->shape != SHAPE_JOIN)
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
    Probes probes;    /* for windows */
    PartsList windows;
    WindowEdits edits;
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
                  (life_removes(life) || view_defers(view) || life->emit == EMIT_FINAL);
    Wide leads[] = {own ? life->delay : UNBOUNDED, closes ? closed_at(life, 0) : UNBOUNDED,
                    own && removes && life->keep >= 0 ? life->keep + 1 : UNBOUNDED};
    BufferCursor cursor = buffer_cursor(&view->stream->buffer, view_question(view)->rows, key);
    int rc = SQLITE_OK;
    for (size_t i = 0; i < COUNT_OF(leads) && rc == SQLITE_OK; i++)
        rc = list_passed(marking, &cursor.source, from, to, leads[i]);
    cursor.source.pause(&cursor.source);
    return rc;
}

/* Asks for the windows that the key's clock may have released, closed, removed or reached. */
static int probe_passed_windows(KeyMarking *marking, Key key, int64_t from, int64_t to) {
    const Question *question = view_question(marking->view);
    const LifeDef *life = &question->life;
    Wide length = question->shape == SHAPE_GRID ? grid_longest(&question->grid) : question->gap + 1;
    if (question->source)
        length = question_keep_needed(question);
    bool reaches = question->fill || question->spans_windows;
    Wide leads[] = {life->delay, life->cutoff, life->keep + 1, reaches ? 0 : UNBOUNDED};
    Wide lengths[] = {0, length, 0, length};
    for (size_t i = 0; i < COUNT_OF(leads); i++)
        if (!is_unbounded(leads[i]))
            TRY(array_push(&marking->probes,
                           (Probe){key.hash, saturate(from - leads[i] - lengths[i]),
                                   saturate(to - leads[i]), .enough = INT64_MAX}));
    return SQLITE_OK;
}

/* A window that is written again has its block marked afresh. */
static int mark_passed_windows(KeyMarking *marking) {
    const Sortables *found = &marking->windows.sorted;
    TRY(windows_probe(marking->view, &marking->probes, ALL_PARTS, &marking->windows,
                      marking->error));
    for (size_t i = 0; i < found->count; i++) {
        Result window = result_of_parts(sorted_parts(&found->items[i]));
        Marks marks;
        TRY(view_marks(marking->view, &window, &marks, marking->error));
        if (marks.at[MARK_DUE] <= AT_ONCE || marks.at[MARK_READY] <= AT_ONCE)
            TRY(window_edits_put(&marking->edits, window.parts));
    }
    return stream_end_writes(marking->view->stream,
                             window_edits_store(&marking->edits, marking->error));
}

int64_t clock_after(const Sortable *entries, size_t count) {
    int64_t clock = sorted_row(entries)->stamp.clock;
    for (size_t i = 0; i < count; i++)
        clock = sorted_row(&entries[i])->at.time > clock ? sorted_row(&entries[i])->at.time : clock;
    return clock;
}

static int mark_key_due(KeyMarking *marking, const Sortable *entries, size_t count) {
    Key key = key_of(sorted_row(entries));
    int64_t from = sorted_row(entries)->stamp.clock, to = clock_after(entries, count);
    if (to == from || looks_at_all_keys(marking->view))
        return SQLITE_OK;
    if (question_has_windows(view_question(marking->view)))
        return probe_passed_windows(marking, key, from, to);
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
    return marking->probes.count ? mark_passed_windows(marking) : SQLITE_OK;
}

int mark_keys_due(View *view, const Chunk *chunk, const Keyed *keyed, char **error) {
    KeyMarking marking = {view, chunk, error, .edits.view = view};
    int rc = mark_each_key_due(&marking, &keyed->by_key);
    array_free(&marking.passed);
    array_free(&marking.probes);
    parts_free(&marking.windows);
    window_edits_free(&marking.edits);
    return rc;
}

/* ---- Sweeping -------------------------------------------------------------------------------- */

typedef struct {
    View *view;
    Sink *sink;
    SweepPurpose purpose;
    char **error;
    Present present;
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

/* A final result may be changed or open again, and some sinks would take it for a new one. */
static int was_sent_for_good(Sweep *sweep, const Result *result, bool *out) {
    Sink *sink = sweep->sink;
    *out = !(result->flags & RESULT_UNSENT);
    if (*out && !sink->plan.statement && sweep->purpose == SWEEP_SEND)
        TRY(sink_open(sink, sweep->view, sweep->error));
    *out &= !sink->plan.takes_changes;
    return SQLITE_OK;
}

static int deliver(Sweep *sweep, Result *result, Status status) {
    bool is_done;
    TRY(was_sent_for_good(sweep, result, &is_done));
    result->flags &= ~(unsigned)(RESULT_HIDDEN | (is_done ? RESULT_REVISED | RESULT_MOVED : 0));
    if (is_done)
        return SQLITE_OK;
    if (status == STATUS_PENDING || (result->flags & (RESULT_OUTCOME & ~RESULT_ERROR)))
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
    /* In a layer that is only so that a sink which cannot tell does not get it twice. */
    if (sweep->view->source && (!view_has_sink(sweep->view) || sweep->sink->plan.takes_changes ||
                                (result->flags & RESULT_UNSENT)))
        return false;
    if (!(result->flags & RESULT_WINDOW) || (result->flags & RESULT_GONE) ||
        sweep->purpose == SWEEP_ORPHAN ||
        present_earliest(&sweep->present).own.clock >= window_forgotten_at(sweep->view, result))
        return false;
    result->flags = RESULT_WINDOW | RESULT_RETIRED | (result->flags & RESULT_EXPIRED);
    result->outputs = (Slice){0};
    return true;
}

/* OPEN need not be told from FINAL to send to a sink that is known not to take `_status`. */
static bool needs_exact_status(const Sweep *sweep, const Result *result) {
    const SinkPlan *plan = &sweep->sink->plan;
    return sweep->purpose != SWEEP_SEND || !plan->statement || plan->takes_status ||
           (result->flags & RESULT_UNMET);
}

static int sweep_result(void *context, Result *result, bool *keep) {
    Sweep *sweep = context;
    const View *view = sweep->view;
    Status status;
    TRY(view_status(view, &sweep->present, result, needs_exact_status(sweep, result), &status,
                    sweep->error));
    if (status == STATUS_REMOVED && sweep->purpose != SWEEP_ORPHAN)
        TRY(kept_note_removal(view, result, sweep->error));
    if (view_has_sink(view) && !(result->flags & RESULT_RETIRED))
        TRY(deliver(sweep, result, status));
    *keep = status != STATUS_REMOVED || retire_window(sweep, result);
    if (sweep->purpose == SWEEP_ORPHAN && status_shows(status))
        result->flags |= status == STATUS_OPEN ? RESULT_LEFT_OPEN : RESULT_LEFT_FINAL;
    return SQLITE_OK;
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
    /* After a rewind, an expired row's result may be waiting for its delay to end again. */
    wider |= view_has_sink(view) && head_least_time(head) != INT64_MIN &&
             floor - view_question(view)->life.delay < head->line;
    return wider || looks_at_all_keys(view) ? head->clock : floor;
}

int sweep(ViewWriter *writer, SweepPurpose purpose, char **error) {
    View *view = &writer->view;
    if (purpose != SWEEP_ORPHAN && !view_sweeps(view))
        return SQLITE_OK;
    Sweep sweep = {view, &writer->sink, purpose, error, view_present(view)};
    ResultEdit edit = {ALL_RESULTS, sweep_result, &sweep, .is_sweep = true};
    int rc = purpose == SWEEP_ORPHAN ? results_edit(view, &edit, error)
                                     : results_edit_due(view, sweep_horizon(view), &edit, error);
    if (rc == SQLITE_OK)
        rc = kept_store_removals(view, error);
    if (rc == SQLITE_OK)
        rc = sink_flush(&writer->sink, view, error);
    sink_pause(&writer->sink);
    return rc == SQLITE_OK && purpose == SWEEP_ORPHAN ? view_mark_orphaned(&view->shadow, error)
                                                      : rc;
}
