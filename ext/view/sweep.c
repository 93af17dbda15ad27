#include "view/sweep.h"

#include "view/marks.h"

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

int sweep(Follower *follower, SweepPurpose purpose, char **error) {
    View *view = &follower->view;
    if (purpose != SWEEP_ORPHAN && !view_sweeps(view))
        return SQLITE_OK;
    Sweep sweep = {view,  &follower->sink,    purpose,
                   error, view_present(view), .writer = block_writer(&view->results)};
    int rc = purpose == SWEEP_ORPHAN
                 ? blocks_reaching_back(&view->results, INT64_MAX, &sweep.blocks, error)
                 : blocks_marked(&view->results, MARK_DUE, horizon(view), &sweep.blocks, error);
    if (rc == SQLITE_OK)
        rc = sweep_blocks(&sweep);
    sink_pause(&follower->sink);
    array_free(&sweep.blocks);
    writer_free(&sweep.writer);
    return rc == SQLITE_OK && purpose == SWEEP_ORPHAN ? view_mark_orphaned(&view->shadow, error)
                                                      : rc;
}
