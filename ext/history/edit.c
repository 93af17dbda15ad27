/*
** Edits a view's stored results in place: all of them, when range_alter has changed the view; and
** one at a time, for an UPDATE or a DELETE of a result whose rows have expired.
**
** Only such a result may be corrected, because nothing will compute it again. The values of a new
** output come from a scratch copy of the view, as those of a rebuild do.
*/
#include "history/internal.h"

/* ---- Reaching a view's writer ---------------------------------------------------------------- */

int view_command(const View *view, Command command, char **error) {
    if (!view->stream)
        return fail(error, SQLITE_ERROR, "%s is orphaned, and no longer changes",
                    view->shadow.name);
    sqlite3_int64 inserted = sqlite3_last_insert_rowid(view->shadow.db);
    int rc = transaction_command(view->stream, command, error);
    sqlite3_set_last_insert_rowid(view->shadow.db, inserted);
    return rc;
}

int refuse_if_read(const Stream *stream, const char *name, bool rows_too, char **error) {
    const Member *member = member_of(stream);
    bool is_read =
        member->database->busy || member->view_cursors || (rows_too && member->row_cursors);
    return is_read ? fail(error, SQLITE_LOCKED, "%s is in use", name) : SQLITE_OK;
}

typedef struct {
    const char *name;
    WriterWork work;
    void *argument;
} ViewEdit;

static int find_and_edit(Stream *stream, void *argument, char **error) {
    const ViewEdit *edit = argument;
    ViewWriter *writer;
    Use outer;
    TRY(view_writers_find(stream, edit->name, &writer, error));
    Stream *partner = view_writer_partner(writer, stream);
    TRY(stream_apply(stream, error));
    if (!partner)
        return edit->work(writer, edit->argument, error);
    TRY(partner_apply(stream, partner, error));
    TRY(stream_enter(partner, USE_READ, &outer, error));
    return stream_leave(partner, outer, edit->work(writer, edit->argument, error), error);
}

int view_edit(const View *view, WriterWork work, void *argument, char **error) {
    ViewEdit edit = {view->shadow.name, work, .argument = argument};
    return view_writers_with(view->stream, find_and_edit, &edit, error);
}

/*
** No entry of the log tells of an edit. A new revision has other connections, and this one after a
** rollback, drop what they have cached of the results; and it has the commit visit the sinks.
*/
static int finish_edit(const View *view, bool is_noted, char **error) {
    TRY(stream_revise(view->stream, error));
    TRY(is_noted ? stream_update_layers(view->stream, CAUSE_ROWS, error) : SQLITE_OK);
    return stream_mark_applied(view->stream, error);
}

static int encode_outputs(const Value *values, int count, Bytes *room, Slice *out) {
    TRY(array_reserve(room, values_room(values, (size_t)count)));
    bytes_end(room, put_outputs(room->items, values, (size_t)count));
    *out = bytes_slice(room);
    return SQLITE_OK;
}

/* ---- All the results of a view that was altered ---------------------------------------------- */

typedef struct {
    View *view;
    const Reshape *reshape;
    char **error;
    bool has_copy;
    Scratch scratch;
    ResultCursor cursor; /* of the scratch copy */
    Bytes outputs, sent;
    bool is_noted; /* the layers have been told of a change */
} Reshaping;

/* It is all zero unless the scratch copy has a result for the same anchor. */
static int find_counterpart(Reshaping *reshaping, const Result *stored, Result *out) {
    const View *view = reshaping->view;
    const Question *question = view_question(view);
    bool windows = question_has_windows(question);
    *out = (Result){0};
    if (!reshaping->has_copy)
        return SQLITE_OK;
    TRY(windows ? results_find_window(
                      &reshaping->cursor, record_key(question->anchors, stored->shown),
                      (Bounds){stored->at.time, stored->at.time}, false, out, reshaping->error)
                : results_get(&reshaping->cursor, stored->at.id, out, reshaping->error));
    if (out->at.id && (windows ? window_end(view, out) != window_end(view, stored)
                               : !slice_equal(out->shown, stored->shown)))
        *out = (Result){0};
    return SQLITE_OK;
}

/* An output that was added earlier may be NULL only because one that now goes had raised. */
static int reshape_outputs(Reshaping *reshaping, const Result *fresh, Bytes *room, Slice *outputs) {
    const Reshape *reshape = reshaping->reshape;
    const Outputs *defs = &reshaping->view->def.outputs;
    Value old[MAX_OUTPUTS], values[MAX_OUTPUTS];
    size_t old_count = reshape->remaining ? (size_t)reshape->from[reshape->remaining - 1] + 1 : 0;
    if (!values_decode(*outputs, old, old_count, PACK_OUTPUTS) ||
        !values_decode(fresh->outputs, values, (size_t)defs->count, PACK_OUTPUTS))
        return shadow_damaged(&reshaping->view->shadow, "a result is damaged", reshaping->error);
    for (int i = 0; i < reshape->remaining; i++)
        if (!reshape->drops || !defs->items[i].added || value_present(&old[reshape->from[i]]))
            values[i] = old[reshape->from[i]];
    return encode_outputs(values, defs->count, room, outputs);
}

/* The output that raised has gone. The sink hears only if HAVING now hides the result. */
static int recover(Reshaping *reshaping, const Result *fresh, Result *result) {
    Result old = *result;
    bool is_owed = (result->flags & RESULT_REVISED) || (fresh->flags & RESULT_UNMET);
    result_revise(result, view_has_sink(reshaping->view) && is_owed, result->shown, fresh->outputs,
                  fresh->flags & RESULT_UNMET);
    result->flags |= old.flags & RESULT_FILL;
    reshaping->is_noted = true;
    return result_note(reshaping->view, &old, result, reshaping->error);
}

static int reshape_contents(Reshaping *reshaping, Result *result) {
    const View *view = reshaping->view;
    Result fresh;
    TRY(find_counterpart(reshaping, result, &fresh));
    if (result->flags & RESULT_REVISED)
        TRY(reshape_outputs(reshaping, &fresh, &reshaping->sent, &result->sent));
    if (!(result->flags & RESULT_OUTCOME))
        TRY(reshape_outputs(reshaping, &fresh, &reshaping->outputs, &result->outputs));
    if ((result->flags & RESULT_ERROR) && reshaping->reshape->drops && fresh.at.id &&
        !(fresh.flags & RESULT_OUTCOME & ~RESULT_UNMET))
        TRY(recover(reshaping, &fresh, result));
    else if (!(result->flags & RESULT_OUTCOME) && (fresh.flags & RESULT_DEFERRED))
        result_revise(result, view_has_sink(view), result->shown, (Slice){0}, RESULT_DEFERRED);
    else if ((result->flags & (RESULT_REVISED | RESULT_MOVED | RESULT_OUTCOME)) == RESULT_REVISED &&
             result->sent.size && slice_equal(result->sent, result->outputs))
        result->flags &= ~(unsigned)RESULT_REVISED; /* only a dropped output had changed */
    if (!view_question(view)->spans_windows)
        result->flags &= ~(unsigned)RESULT_UNFINISHED;
    result->flags |= result->flags & RESULT_DEFERRED ? 0 : fresh.flags & RESULT_UNFINISHED;
    return SQLITE_OK;
}

static int reshape_result(void *context, Result *result, bool *keep) {
    Reshaping *reshaping = context;
    const Reshape *reshape = reshaping->reshape;
    const View *view = reshaping->view;
    if (result->flags & RESULT_RETIRED)
        return SQLITE_OK;
    if (!view_has_sink(view)) {
        *keep = !(result->flags & RESULT_GONE);
        result->flags &= ~(unsigned)(RESULT_UNSENT | RESULT_REVISED | RESULT_MOVED | RESULT_HIDDEN);
    } else if (!reshape->had_sink) {
        result->flags |= RESULT_UNSENT;
    }
    return reshape->drops || reshape->remaining < view->def.outputs.count
               ? reshape_contents(reshaping, result)
               : SQLITE_OK;
}

/* After a drop, results are computed again only if one may have raised. */
static int reshape_all(Reshaping *reshaping, ViewWriter *writer, Tally *tally) {
    const Reshape *reshape = reshaping->reshape;
    View *view = &writer->view;
    char **error = reshaping->error;
    TRY(tally_load(tally, &view->shadow, error));
    reshaping->has_copy =
        reshape->remaining < view->def.outputs.count || (reshape->drops && tally->last_error.count);
    if (reshaping->has_copy)
        TRY(scratch_fill(&reshaping->scratch, writer, SCRATCH_AS_NEW, NULL, error));
    reshaping->cursor = result_cursor(&reshaping->scratch.writer.view);
    TRY(results_edit(view, &(ResultEdit){ALL_RESULTS, reshape_result, reshaping, .is_sweep = true},
                     error));
    if (reshaping->scratch.tally.last_error.count) {
        TRY(bytes_assign(&tally->last_error, bytes_slice(&reshaping->scratch.tally.last_error)));
        TRY(tally_save(tally, &view->shadow, error));
    }
    view->stream->head.erasures++; /* an index of its results may rest on an old keep_results */
    TRY(finish_edit(view, reshaping->is_noted, error));
    /* As for a new view, a new sink is not sent the results that show already. */
    return view_has_sink(view) && !reshape->had_sink ? sweep(writer, SWEEP_QUIETLY, error)
                                                     : SQLITE_OK;
}

int results_reshape(ViewWriter *writer, const Reshape *reshape, char **error) {
    Reshaping reshaping = {&writer->view, reshape, .error = error};
    Tally tally = {0};
    int rc = reshape_all(&reshaping, writer, &tally);
    results_close(&reshaping.cursor);
    if (reshaping.has_copy)
        scratch_free(&reshaping.scratch);
    array_free(&reshaping.outputs);
    array_free(&reshaping.sent);
    array_free(&tally.last_error);
    return rc;
}

/* ---- One result whose rows have expired ------------------------------------------------------ */

typedef struct {
    View *view; /* the caller's, and then the writer's */
    int64_t id;
    sqlite3_value **columns;
    char **error;
    Bytes outputs;
} Amendment;

static int64_t last_member_time(const View *view, const Result *result) {
    const Question *question = view_question(view);
    if (!question_has_windows(question))
        return saturate(result->at.time + question->life.after);
    return window_interval(question, result->at.time, window_end(view, result)).to.time;
}

/* A range that reaches past the expiry line may still have no row there. */
static int has_retained_rows(const View *view, const Result *result, bool *out, char **error) {
    const Question *question = view_question(view);
    Stream *members = view_members(view);
    Scan scan = {
        .from = position_at(wide_max(members->head.line, result->at.time - question->life.before)),
        .until = last_member_time(view, result),
        .first_id = 1,
        .last_id = members->head.last_id};
    const Row *row = NULL;
    *out = false;
    if (scan.until < scan.from.time)
        return SQLITE_OK;
    BufferCursor cursor = buffer_cursor(&members->buffer, question->members,
                                        record_key(question->anchors, result->shown));
    int rc = cursor.source.seek(&cursor.source, &scan, error);
    if (rc == SQLITE_OK)
        rc = cursor.source.next(&cursor.source, &row, error);
    cursor.source.pause(&cursor.source);
    *out = row != NULL;
    return rc;
}

/* A layer's rows are its source's results, which expire as keep_results removes them. */
static int check_expired(const View *view, const Result *result, char **error) {
    Present present = view_present(view);
    Status status;
    int64_t clock;
    TRY(present_status(&present, view_life(view, result), result->shown, true, &status, error));
    TRY(clocks_key(&present.own, result->shown, &clock, error));
    bool has_rows = view->source
                        ? last_member_time(view, result) >= view_removal_line(view->source, clock)
                        : result->at.time >= view->stream->head.line;
    if (!has_rows && !view->source)
        TRY(has_retained_rows(view, result, &has_rows, error));
    if (!has_rows && status == STATUS_FINAL)
        return SQLITE_OK;
    return fail(error, SQLITE_ERROR,
                "table %s may not be modified where a result is open or its rows have not all "
                "expired, as at rowid %lld; correct %s instead",
                view->shadow.name, (sqlite3_int64)result->at.id,
                view->source ? view->source->shadow.name : stream_name(view_members(view)));
}

/* SQLite gives every column, whether the statement sets it or not. */
static int check_unchanged(const Amendment *amendment, const Result *result, int column) {
    const View *view = amendment->view;
    ValueRoom room = {.decoded = false};
    Value given, stored = value_string(
                     VALUE_TEXT, text_of(status_name(result_status(result->flags, STATUS_FINAL))));
    TRY(value_from_sqlite(amendment->columns[column], &given));
    if (column != view_hidden_column(view, VIEW_STATUS) &&
        !view_value(view, result, column, &room, &stored))
        return blocks_damaged(&view->results, result->at.id, amendment->error);
    if (value_compare(&given, &stored, COLLATE_BINARY) == 0)
        return SQLITE_OK;
    return fail(amendment->error, SQLITE_ERROR, "%s: %s is no output, and cannot be set",
                view->shadow.name, view_column_name(view, column));
}

static int read_outputs(Amendment *amendment, const Result *result, Slice *out) {
    const View *view = amendment->view;
    int first = view_anchor_columns(view), count = view->def.outputs.count;
    Value values[MAX_OUTPUTS];
    size_t size = result->shown.size;
    for (int column = 0; column < view_column_count(view); column++) {
        if (column < first || column >= first + count) {
            TRY(check_unchanged(amendment, result, column));
            continue;
        }
        TRY(value_from_sqlite(amendment->columns[column], &values[column - first]));
        size += values[column - first].size;
    }
    return size > MAX_ROW_BYTES ? fail(amendment->error, SQLITE_TOOBIG, ROW_TOO_BIG)
                                : encode_outputs(values, count, &amendment->outputs, out);
}

/* One that is deleted stays until its sink has been told. */
static int amend_result(void *context, Result *result, bool *keep) {
    Amendment *amendment = context;
    const View *view = amendment->view;
    Slice outputs = {0};
    unsigned fill = result->flags & RESULT_FILL;
    if (!status_shows(result_status(result->flags, STATUS_FINAL)))
        return SQLITE_OK;
    TRY(check_expired(view, result, amendment->error));
    if (amendment->columns)
        TRY(read_outputs(amendment, result, &outputs));
    result_revise(result, view_has_sink(view), result->shown, outputs,
                  amendment->columns ? 0 : RESULT_GONE);
    result->flags |= fill;
    *keep = amendment->columns || (result->flags & RESULT_REVISED);
    return SQLITE_OK;
}

static int amend_in(ViewWriter *writer, void *argument, char **error) {
    Amendment *amendment = argument;
    View *view = amendment->view = &writer->view;
    ResultEdit edit = {ALL_RESULTS, amend_result, .context = amendment};
    edit.among.rowids = (Bounds){amendment->id, amendment->id};
    amendment->error = error;
    TRY(results_edit(view, &edit, error));
    /* An index that is made without the result would not do for an older snapshot. */
    view->stream->head.erasures +=
        !amendment->columns && !(view_question(view)->anchors->has_bounds);
    return finish_edit(view, view->above, error);
}

static int amend(Stream *stream, void *argument, char **error) {
    (void)stream;
    return view_edit(((Amendment *)argument)->view, amend_in, argument, error);
}

int view_amend(View *view, int64_t id, sqlite3_value **columns, char **error) {
    Amendment amendment = {view, id, .columns = columns};
    int rc = view_command(view, (Command){amend, &amendment}, error);
    array_free(&amendment.outputs);
    return rc;
}
