/*
** Brings a view into line with a log whose past has been rewritten.
**
** The view is computed afresh in a scratch copy, and the two are merged: by rowid if there is a
** result for each row, and by key and start for windows. The fresh result wins only if the traces
** show that a changed entry can have reached it. Any other keeps its outputs, since those might not
** come out the same again, and its sink hears nothing. The view's tally is corrected last.
*/
#include "history/internal.h"

#include <math.h>

/* ---- The scratch copy ------------------------------------------------------------------------ */

/* The host's connection could not drop a table while the statement that called us is running. */
static int scratch_open_database(Scratch *scratch, sqlite3 *host, char **error) {
    int64_t temp_store;
    TRY(sql_integer(host, &temp_store, error, "PRAGMA temp_store"));
    int rc =
        sqlite3_open_v2(":memory:", &scratch->db,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
    if (rc != SQLITE_OK)
        return rc == SQLITE_NOMEM ? rc : sql_error(scratch->db, rc, error);
    TRY(sql_exec(scratch->db, error, "PRAGMA temp_store = %d", (int)temp_store));
    return sql_exec(scratch->db, error, "BEGIN");
}

static void copy_view(View *copy, const View *view, sqlite3 *db, ScratchPurpose purpose) {
    *copy = *view;
    copy->shadow = (Shadow){db, (char *)"temp", view->shadow.name};
    copy->results = block_table(&copy->shadow, "results", view->results.columns);
    copy->def.sink.name = NULL;
    copy->above = copy->layer = NULL;
    copy->former.before = INT64_MIN;
    copy->def.question.expires_whole = true;
    copy->def.question.has_floors &= purpose != SCRATCH_AS_NEW;
    copy->def.question.life.keep = UNBOUNDED;
    copy->def.question.life.drops_hidden = false;
    if (purpose == SCRATCH_TALLY)
        copy->def.outputs.count = copy->def.question.outputs.count = 0;
    if (view->source) { /* a layer cannot tell which results a flush has closed, so defers none */
        copy->def.question.life.emit = EMIT_UPDATES;
        return;
    }
    copy->origin.stream.least_time = head_least_time(&view->stream->head);
    if (view->other)
        copy->origin.other.least_time = head_least_time(&view->other->head);
}

static int create_scratch_tables(View *copy, const View *view, char **error) {
    Progress progress = {0};
    if (view->source)
        progress = layer_first_progress(view);
    else if (view->other)
        TRY(progress_load(&progress, &view->shadow, error));
    TRY(shadow_create(&copy->shadow, SHADOW_VIEW, view_indexes(copy).text, error));
    TRY(tally_save(&(Tally){0}, &copy->shadow, error));
    return progress_save(&progress, &copy->shadow, error);
}

int scratch_fill(Scratch *scratch, ViewWriter *original, ScratchPurpose purpose,
                 const Extent *extent, char **error) {
    const View *view = &original->view;
    ViewWriter *writer = &scratch->writer;
    *scratch = (Scratch){.writer = {.strips.cache = original->strips.cache, .extent = extent}};
    if (purpose == SCRATCH_RESULTS && view_keeps_rows(view)) { /* the copy starts at the line */
        TRY(kept_advance(original, error));
        writer->kept_by = &original->kept;
    }
    TRY(scratch_open_database(scratch, view->shadow.db, error));
    copy_view(&writer->view, view, scratch->db, purpose);
    TRY(create_scratch_tables(&writer->view, view, error));
    if (view->source) {
        writer->view.layer = &writer->layer;
        TRY(view_input_open(&writer->layer.input, view->source, view_question(&writer->view),
                            result_finder_new(view->source)));
    }
    TRY(view_writer_compile(writer, view->stream->host, error));
    TRY(view_backfill(writer, error));
    return tally_load(&scratch->tally, &writer->view.shadow, error);
}

void scratch_free(Scratch *scratch) {
    ViewWriter *writer = &scratch->writer;
    strips_clear(&writer->strips); /* while the question that they refer to is still there */
    blocks_close(&writer->view.results);
    writer->view = (View){0}; /* the rest of it is the original's */
    view_writer_free(writer);
    array_free(&scratch->tally.last_error);
    sqlite3_close(scratch->db);
}

/* ---- Reconciling one result ------------------------------------------------------------------ */

/* What the clocks say, whatever the result's flags do. */
static int anchor_status(const View *view, const Result *result, Status *out, char **error) {
    Present present = view_present(view);
    return present_status(&present, view_life(view, result), result->shown, true, out, error);
}

/* A result that would have been removed by now is not sent again. A window may leave a marker. */
static int adopt_fresh(const View *view, const Result *fresh, Result *out, bool *keep,
                       char **error) {
    Present present = view_present(view);
    Status status;
    TRY(anchor_status(view, fresh, &status, error));
    *out = *fresh;
    if (result_status(fresh->flags, status) != STATUS_REMOVED) {
        out->flags |= view_has_sink(view) ? RESULT_UNSENT : 0;
        return SQLITE_OK;
    }
    *keep = (fresh->flags & RESULT_WINDOW) &&
            present_earliest(&present).own.clock < window_forgotten_at(view, fresh);
    out->flags = RESULT_WINDOW | RESULT_RETIRED | (fresh->flags & RESULT_EXPIRED);
    out->outputs = (Slice){0};
    return SQLITE_OK;
}

/* Marks the result as gone. True if it must still be stored, until its sink has been told. */
static bool take_away(const View *view, Result *result) {
    if (result->flags & RESULT_RETIRED)
        return false;
    result_revise(result, view_has_sink(view), result->shown, (Slice){0}, RESULT_GONE);
    return result->flags & RESULT_REVISED;
}

/* A result that has expired cannot be computed again. It stays unless it may hold a removed row. */
static int keep_or_withdraw(Rebuild *rebuild, const Result *fresh, Result *result, bool *keep) {
    const View *view = &rebuild->writer->view;
    Shape shape = view_question(view)->shape;
    bool tainted, anchor_expired = result->at.time < view->stream->head.line;
    TRY(traces_reach(&rebuild->removed, view, result, &tainted));
    if (shape == SHAPE_JOIN && anchor_expired && rebuild->rewound)
        return SQLITE_OK;
    bool moved = shape == SHAPE_ROWS && fresh && !slice_equal(fresh->shown, result->shown);
    if (!(tainted || moved) || (result->flags & (RESULT_GONE | RESULT_RETIRED)))
        return SQLITE_OK;
    if (shape == SHAPE_SESSIONS || (shape == SHAPE_GRID && !fresh))
        *keep = take_away(view, result);
    else
        result_revise(result, view_has_sink(view), moved ? fresh->shown : result->shown, (Slice){0},
                      RESULT_EXPIRED);
    return SQLITE_OK;
}

/* The same rows may be added up in another order. */
static bool differ_by_rounding(Slice stored, Slice fresh) {
    Value was[MAX_OUTPUTS], now[MAX_OUTPUTS];
    size_t count = MAX_OUTPUTS, fresh_count = MAX_OUTPUTS;
    bool near = outputs_decode(stored, was, &count) && outputs_decode(fresh, now, &fresh_count) &&
                count == fresh_count;
    for (size_t i = 0; near && i < count; i++)
        near =
            was[i].type == now[i].type &&
            (value_compare(&was[i], &now[i], COLLATE_BINARY) == 0 ||
             (was[i].type == VALUE_REAL && fabs(was[i].real - now[i].real) <
                                               1e-11 * fmin(fabs(was[i].real), fabs(now[i].real))));
    return near;
}

static int revise_if_reached(Rebuild *rebuild, const Result *fresh, Result *result) {
    const View *view = &rebuild->writer->view;
    bool differs = ((result->flags | fresh->flags) & (RESULT_DEFERRED | RESULT_GONE)) ||
                   ((result->flags ^ fresh->flags) & RESULT_UNFINISHED) ||
                   !slice_equal(result->shown, fresh->shown);
    bool is_as_it_was = rebuild->is_refresh && !((result->flags | fresh->flags) & RESULT_OUTCOME) &&
                        traces_are_unchanged(rebuild, fresh) &&
                        differ_by_rounding(result->outputs, fresh->outputs);
    if (!differs && !is_as_it_was)
        TRY(traces_may_change(rebuild, fresh, &differs));
    if (differs)
        result_revise(result, view_has_sink(view), fresh->shown, fresh->outputs,
                      fresh->flags & RESULT_OUTCOME);
    result->flags |= fresh->flags & RESULT_UNFINISHED;
    result->touched = fresh->touched;
    result->flags = (result->flags & ~(unsigned)RESULT_FILL) | (fresh->flags & RESULT_FILL);
    return SQLITE_OK;
}

/*
** A sink must give back a result that is no longer shown. A stream can only be added to, so it is
** not told of a change to one that it has had.
*/
static int prepare_for_sink(const ViewWriter *writer, Result *result, char **error) {
    Status status;
    if (!view_has_sink(&writer->view) || (result->flags & (RESULT_UNSENT | RESULT_RETIRED)))
        return SQLITE_OK;
    TRY(anchor_status(&writer->view, result, &status, error));
    if (status == STATUS_PENDING)
        result->flags |= RESULT_HIDDEN;
    else if (writer->sink.stream && !(result->flags & RESULT_OUTCOME & ~RESULT_ERROR))
        result->flags &= ~(unsigned)(RESULT_REVISED | RESULT_MOVED);
    return SQLITE_OK;
}

/* A refresh leaves alone what it cannot compute again, and what emit = once has released. */
static int outlasts_refresh(const View *view, const Result *stored, bool expired, bool *out,
                            char **error) {
    Status status = STATUS_PENDING;
    if (view_question(view)->life.emit == EMIT_ONCE && !(stored->flags & RESULT_DEFERRED))
        TRY(anchor_status(view, stored, &status, error));
    *out = expired || status != STATUS_PENDING;
    return SQLITE_OK;
}

/* Sets *result to NULL unless it shows. */
static int only_if_shown(const View *view, const Result **result, char **error) {
    Status status = STATUS_PENDING;
    if (*result)
        TRY(anchor_status(view, *result, &status, error));
    if (*result && !status_shows(result_status((*result)->flags, status)))
        *result = NULL;
    return SQLITE_OK;
}

static int count_change(Rebuild *rebuild, const Result *old, const Result *result, char **error) {
    TRY(only_if_shown(&rebuild->writer->view, &old, error));
    TRY(only_if_shown(&rebuild->writer->view, &result, error));
    rebuild->changed += old && result ? ((old->flags ^ result->flags) & RESULT_OUTCOME) ||
                                            !slice_equal(old->shown, result->shown) ||
                                            !slice_equal(old->outputs, result->outputs)
                                      : old != result;
    return SQLITE_OK;
}

/* One that HAVING hid for good is not stored. It may have frozen with a row that is now erased. */
static int stays_hidden(const View *view, const Result *stored, const Result *fresh, bool *out,
                        char **error) {
    const LifeDef *life = &view_question(view)->life;
    Status status = STATUS_OPEN;
    if (fresh && (!stored || (stored->flags & RESULT_RETIRED)) && life->drops_hidden &&
        is_unbounded(life->keep) && view_members(view)->head.corrections)
        TRY(anchor_status(view, fresh, &status, error));
    *out = status == STATUS_FINAL;
    return SQLITE_OK;
}

static int choose_result(Rebuild *rebuild, const Result *stored, const Result *fresh, bool expired,
                         Result *out, bool *keep, char **error) {
    const View *view = &rebuild->writer->view;
    bool is_hidden = false, stays = false;
    if (rebuild->rewound)
        TRY(stays_hidden(view, stored, fresh, &is_hidden, error));
    bool is_reached = rebuild->rewound && !is_hidden;
    if (!is_reached)
        TRY(traces_may_change(rebuild, stored ? stored : fresh, &is_reached));
    if (!is_reached && stored && fresh)
        TRY(traces_may_change(rebuild, fresh, &is_reached));
    if (is_reached && stored && rebuild->is_refresh)
        TRY(outlasts_refresh(view, stored, expired, &stays, error));
    *keep = is_reached || stored;
    if (!is_reached || stays) { /* it may have frozen with a row that has since been erased */
        *out = stored ? *stored : *fresh;
        return SQLITE_OK;
    }
    if (!stored || (fresh && !expired && (stored->flags & RESULT_RETIRED)))
        return adopt_fresh(view, fresh, out, keep, error);
    *out = *stored;
    if (expired)
        TRY(keep_or_withdraw(rebuild, fresh, out, keep));
    else if (fresh)
        TRY(revise_if_reached(rebuild, fresh, out));
    else
        *keep = take_away(view, out);
    return *keep ? prepare_for_sink(rebuild->writer, out, error) : SQLITE_OK;
}

/*
** `stored` is the view's result for an anchor and `fresh` is the scratch copy's. Either may be
** NULL, and `expired` says that the anchor has too few rows left for `fresh` to count. Sets *keep
** to false if nothing is to be stored, and otherwise fills in *out, which points into the two.
*/
static int reconcile_result(Rebuild *rebuild, const Result *stored, const Result *fresh,
                            bool expired, Result *out, bool *keep, char **error) {
    TRY(choose_result(rebuild, stored, fresh, expired, out, keep, error));
    return rebuild->is_refresh ? count_change(rebuild, stored, *keep ? out : NULL, error)
                               : SQLITE_OK;
}

/* ---- Merging results of rows ----------------------------------------------------------------- */

typedef struct {
    Rebuild *rebuild;
    View *view;
    const View *scratch;
    char **error;
    BlockWriter writer;
    ResultPacker packer;
    BlockCursor cursor; /* of the scratch copy */
    Result fresh;       /* where that stands; its rowid is HEAD_ID at the end */
} RowMerge;

static int next_fresh(RowMerge *merge) {
    Entry entry;
    TRY(cursor_next(&merge->cursor, HEAD_ID - 1, &entry, merge->error));
    merge->fresh.at.id = HEAD_ID;
    return entry.at.id ? view_result(merge->scratch, &entry, &merge->fresh, merge->error)
                       : SQLITE_OK;
}

/* Once its range has expired, a join's result no longer follows its anchor's key. */
static bool row_has_expired(const RowMerge *merge, const Result *stored, const Result *fresh) {
    const Origin *origin = &merge->scratch->origin;
    int64_t time = stored->at.time, other_line = origin->other.least_time;
    if (time > merge->rebuild->latest)
        return false;
    if (merge->view->other && other_line != INT64_MIN &&
        time - view_question(merge->view)->life.retained < other_line &&
        !(fresh && slice_equal(fresh->shown, stored->shown)))
        return true;
    return fresh ? fresh->flags & RESULT_EXPIRED : time < origin->stream.least_time;
}

static int merge_result(RowMerge *merge, const Result *stored, const Result *fresh) {
    Result result;
    Marks marks = NO_MARKS;
    bool keep, expired = stored && row_has_expired(merge, stored, fresh);
    TRY(reconcile_result(merge->rebuild, stored, fresh, expired, &result, &keep, merge->error));
    TRY(result_note(merge->view, stored, keep ? &result : NULL, merge->error));
    if (keep && view_has_marks(merge->view))
        TRY(view_marks(merge->view, &result, &marks, merge->error));
    size_t limit = writer_rewrite_limit() * (merge->writer.old.was_packed ? 16 : 1);
    if (keep)
        TRY(result_write(&result, &merge->writer, &marks, limit, merge->error));
    return fresh ? next_fresh(merge) : SQLITE_OK;
}

static int add_fresh_before(RowMerge *merge, int64_t id) {
    while (merge->fresh.at.id < id)
        TRY(merge_result(merge, NULL, &merge->fresh));
    return SQLITE_OK;
}

/* Rewrites the writer's old block, with the fresh results before the next block. */
static int merge_block(RowMerge *merge, int64_t next_block) {
    BlockWriter *writer = &merge->writer;
    EntryReader reader = entries_of(bytes_slice(&writer->old.entries));
    writer_start(writer);
    for (Entry entry; read_entry(&reader, &entry);) {
        Result stored;
        TRY(view_result(merge->view, &entry, &stored, merge->error));
        TRY(add_fresh_before(merge, stored.at.id < next_block ? stored.at.id : next_block));
        TRY(merge_result(merge, &stored,
                         merge->fresh.at.id == stored.at.id ? &merge->fresh : NULL));
    }
    if (reader.rest.bad)
        return blocks_damaged(writer->table, writer->old.id, merge->error);
    TRY(add_fresh_before(merge, next_block));
    return packer_finish_rewrite(&merge->packer, writer, merge->error);
}

/* The first rowid from this one on that may have a result in the extent. */
static int64_t skip_to_extent(const RowMerge *merge, int64_t id) {
    const Manifest *manifest = &merge->view->stream->buffer.manifest;
    if (!merge->rebuild->is_refresh)
        return id;
    for (size_t i = 0; i < manifest->count; i++) {
        const Run *run = &manifest->items[i];
        if (run->last_id >= id && run_has_times(run, merge->rebuild->extent.times))
            return run->first_id > id ? run->first_id : id;
    }
    return manifest->covered >= id ? manifest->covered + 1 : id;
}

/* It starts with no old block, for any results that come before the first. */
static int merge_blocks(RowMerge *merge) {
    BlockWriter *writer = &merge->writer;
    cursor_start(&merge->cursor, 1);
    TRY(next_fresh(merge));
    for (int64_t id = 0;;) {
        TRY(blocks_next_id(writer->table, id, &id, merge->error));
        TRY(merge_block(merge, id));
        if (id == HEAD_ID)
            return SQLITE_OK;
        TRY(blocks_find(writer->table, skip_to_extent(merge, id), &writer->old, merge->error));
        id = writer->old.id;
    }
}

static int rebuild_rows(Rebuild *rebuild, View *scratch, char **error) {
    View *view = &rebuild->writer->view;
    RowMerge merge = {rebuild, view, scratch, error, .writer = block_writer(&view->results)};
    merge.packer = view_packer(view);
    merge.cursor = block_cursor(&scratch->results);
    int rc = merge_blocks(&merge);
    writer_free(&merge.writer);
    packer_free(&merge.packer);
    cursor_free(&merge.cursor);
    return rc;
}

/* ---- Merging windows ------------------------------------------------------------------------- */

typedef struct {
    Rebuild *rebuild;
    View *view, *scratch;
    char **error;
    ResultCursor cursor; /* of the scratch copy */
    Bytes matched;       /* for each of its rowids, 1 if a stored window has taken that one */
    WindowEdits added;
} WindowMerge;

/* The last fresh window that has the stored one's key and starts in the bounds. */
static int find_fresh(WindowMerge *merge, const Result *stored, Bounds starts, Result *out) {
    Key key = record_key(view_question(merge->view)->anchors, stored->shown);
    return results_find_window(&merge->cursor, key, starts, true, out, merge->error);
}

/*
** After expiry, a key's sessions are known only from its first pause that is long enough, and its
** empty windows from its first row.
*/
static int window_has_expired(WindowMerge *merge, const Result *stored, bool *out) {
    const Question *question = view_question(merge->view);
    int64_t line = merge->scratch->origin.stream.least_time;
    *out = stored->at.time < line;
    Result fresh;
    if (*out || line == INT64_MIN)
        return SQLITE_OK;
    if (question->shape == SHAPE_GRID) {
        if (stored->at.time - question->fill >= line)
            return SQLITE_OK;
        TRY(find_fresh(merge, stored, (Bounds){INT64_MIN, stored->at.time}, &fresh));
        *out = fresh.at.id == 0;
        return SQLITE_OK;
    }
    TRY(find_fresh(merge, stored, (Bounds){INT64_MIN, window_end(merge->view, stored)}, &fresh));
    *out = (fresh.flags & RESULT_EXPIRED) && window_end(merge->view, &fresh) >= stored->at.time;
    return SQLITE_OK;
}

/* Fresh sessions that have expired are never matched. */
static int merge_stored_window(void *context, Result *result, bool *keep) {
    WindowMerge *merge = context;
    Result stored = *result, fresh = {0};
    bool expired, sessions = view_question(merge->view)->shape == SHAPE_SESSIONS;
    if (stored.flags & RESULT_GONE)
        return SQLITE_OK;
    TRY(window_has_expired(merge, &stored, &expired));
    if (!(sessions && expired))
        TRY(find_fresh(merge, &stored, (Bounds){stored.at.time, stored.at.time}, &fresh));
    bool matches = fresh.at.id && !(sessions && (fresh.flags & RESULT_EXPIRED));
    if (matches)
        merge->matched.items[fresh.at.id] = 1;
    TRY(reconcile_result(merge->rebuild, &stored, matches ? &fresh : NULL, expired, result, keep,
                         merge->error));
    result->at.id = stored.at.id;
    return SQLITE_OK;
}

/* The bounds of a session that has expired are not its true ones. */
static int add_fresh_window(WindowMerge *merge, const Result *fresh, Progress *progress) {
    Result result;
    bool keep;
    if (merge->matched.items[fresh->at.id] ||
        (view_question(merge->view)->shape == SHAPE_SESSIONS && (fresh->flags & RESULT_EXPIRED)))
        return SQLITE_OK;
    TRY(reconcile_result(merge->rebuild, NULL, fresh, false, &result, &keep, merge->error));
    if (!keep)
        return SQLITE_OK;
    result.at.id = ++progress->last_window;
    return window_edits_add(&merge->added, &result, window_end(merge->view, &result), merge->error);
}

static int merge_windows(WindowMerge *merge) {
    ViewWriter *writer = merge->rebuild->writer;
    Progress progress;
    TRY(progress_load(&progress, &merge->scratch->shadow, merge->error));
    TRY(array_reserve(&merge->matched, progress.last_window + 1));
    ASSERT(merge->matched.items);
    memset(merge->matched.items, 0, merge->matched.capacity);
    ResultEdit edit = {ALL_RESULTS, merge_stored_window, .context = merge};
    if (merge->rebuild->is_refresh)
        edit.among.times = merge->rebuild->extent.times;
    TRY(results_edit(merge->view, &edit, merge->error));
    TRY(view_writer_load_progress(writer, merge->error));
    progress = writer->progress;
    results_seek(&merge->cursor, ALL_RESULTS);
    for (Result fresh;;) {
        TRY(results_next(&merge->cursor, &fresh, merge->error));
        if (fresh.at.id == 0)
            break;
        TRY(add_fresh_window(merge, &fresh, &progress));
    }
    TRY(window_edits_store(&merge->added, merge->error));
    return view_writer_save_progress(writer, progress, merge->error);
}

static int rebuild_windows(Rebuild *rebuild, View *scratch, char **error) {
    View *view = &rebuild->writer->view;
    WindowMerge merge = {rebuild, view, scratch, error, result_cursor(scratch), .added.view = view};
    int rc = merge_windows(&merge);
    results_close(&merge.cursor);
    array_free(&merge.matched);
    window_edits_free(&merge.added);
    return rc;
}

/* ---- The whole view -------------------------------------------------------------------------- */

static int fill_for_rebuild(Scratch *scratch, const Rebuild *rebuild, ScratchPurpose purpose,
                            char **error) {
    return scratch_fill(scratch, rebuild->writer, purpose,
                        rebuild->is_refresh ? &rebuild->extent : NULL, error);
}

static int count_past_cutoff(const Rebuild *rebuild, int64_t *out, char **error) {
    Scratch scratch;
    int rc = fill_for_rebuild(&scratch, rebuild, SCRATCH_TALLY, error);
    *out = scratch.tally.past_cutoff;
    scratch_free(&scratch);
    return rc;
}

/* Rows that have expired or been erased cannot be counted, so their part is carried over. */
int rebuild_start(Rebuild *rebuild, char **error) {
    const View *view = &rebuild->writer->view;
    const Head *head = &view->stream->head;
    TRY(tally_load(&rebuild->tally, &view->shadow, error));
    rebuild->past_cutoff = rebuild->tally.past_cutoff;
    if (rebuild->past_cutoff &&
        (head_least_time(head) != INT64_MIN || head->corrections || rebuild->is_refresh))
        TRY(count_past_cutoff(rebuild, &rebuild->past_cutoff, error));
    return SQLITE_OK;
}

static int save_tally(Rebuild *rebuild, const Tally *fresh, char **error) {
    const Shadow *shadow = &rebuild->writer->view.shadow;
    Tally *tally = &rebuild->tally;
    int64_t late = fresh->past_cutoff;
    TRY(tally_load(tally, shadow, error));
    if (rebuild->is_refresh && late > rebuild->past_cutoff) /* a refresh makes no row late */
        late = rebuild->past_cutoff;
    tally->past_cutoff =
        saturate(wide_max(0, (Wide)tally->past_cutoff - rebuild->past_cutoff) + late);
    if (rebuild->clears_error || tally->last_error.count == 0)
        TRY(bytes_assign(&tally->last_error, bytes_slice(&fresh->last_error)));
    return tally_save(tally, shadow, error);
}

static int recompute_view(Rebuild *rebuild, Scratch *scratch, char **error) {
    View *copy = &scratch->writer.view;
    TRY(fill_for_rebuild(scratch, rebuild, SCRATCH_RESULTS, error));
    TRY(question_has_windows(view_question(copy)) ? rebuild_windows(rebuild, copy, error)
                                                  : rebuild_rows(rebuild, copy, error));
    return save_tally(rebuild, &scratch->tally, error);
}

int rebuild_finish(Rebuild *rebuild, char **error) {
    if (rebuild->rewound || rebuild->removed.keys.count > 0 || rebuild->restamped.keys.count > 0) {
        Scratch scratch;
        int rc = recompute_view(rebuild, &scratch, error);
        scratch_free(&scratch);
        return rc;
    }
    Tally fresh = {0};
    if (rebuild->past_cutoff)
        TRY(count_past_cutoff(rebuild, &fresh.past_cutoff, error));
    return save_tally(rebuild, &fresh, error);
}
