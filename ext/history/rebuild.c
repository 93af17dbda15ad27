/*
** Brings a view into line with a log whose past has been rewritten.
**
** The view is computed afresh in a scratch copy, and the two are merged: by rowid if there is a
** result for each row, and by key and start for windows. reconcile.c decides what becomes of each
** pair. The view's tally is corrected last.
*/
#include "history/internal.h"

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
    if (keep)
        TRY(result_write(&result, &merge->writer, &marks,
                         writer_rewrite_limit() * (merge->writer.old.was_packed ? 16 : 1),
                         merge->error));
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
    const Extent *extent = merge->rebuild->extent;
    for (size_t i = 0; extent && i < manifest->count; i++) {
        const Run *run = &manifest->items[i];
        if (run->last_id >= id && run->greatest >= extent->times.first &&
            run->least <= extent->times.last)
            return run->first_id > id ? run->first_id : id;
    }
    return extent && manifest->covered >= id ? manifest->covered + 1 : id;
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
    RowMerge merge = {rebuild,
                      view,
                      scratch,
                      error,
                      .writer = block_writer(&view->results),
                      .packer = view_packer(view),
                      .cursor = block_cursor(&scratch->results)};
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
    if (merge->rebuild->extent)
        edit.among.times = merge->rebuild->extent->times;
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

static int count_past_cutoff(const Rebuild *rebuild, int64_t *out, char **error) {
    Scratch scratch;
    int rc = scratch_fill_part(&scratch, rebuild->writer, SCRATCH_TALLY, rebuild->extent, error);
    *out = scratch.tally.past_cutoff;
    scratch_free(&scratch);
    return rc;
}

/* Rows that have expired or been erased cannot be counted, so their part is carried over. */
int rebuild_start(Rebuild *rebuild, char **error) {
    const View *view = &rebuild->writer->view;
    Tally tally = {0};
    int rc = tally_load(&tally, &view->shadow, error);
    array_free(&tally.last_error);
    TRY(rc);
    rebuild->past_cutoff = tally.past_cutoff;
    const Head *head = &view->stream->head;
    return tally.past_cutoff &&
                   (head_least_time(head) != INT64_MIN || head->corrections || rebuild->extent)
               ? count_past_cutoff(rebuild, &rebuild->past_cutoff, error)
               : SQLITE_OK;
}

static int save_tally(const Rebuild *rebuild, const Tally *fresh, char **error) {
    const Shadow *shadow = &rebuild->writer->view.shadow;
    Tally tally = {0};
    int rc = tally_load(&tally, shadow, error);
    int64_t late = fresh->past_cutoff;
    if (rebuild->extent && late > rebuild->past_cutoff) /* a refresh makes no row late */
        late = rebuild->past_cutoff;
    tally.past_cutoff =
        saturate(wide_max(0, (Wide)tally.past_cutoff - rebuild->past_cutoff) + late);
    if (rc == SQLITE_OK && (rebuild->clears_error || tally.last_error.count == 0))
        rc = bytes_assign(&tally.last_error, bytes_slice(&fresh->last_error));
    if (rc == SQLITE_OK)
        rc = tally_save(&tally, shadow, error);
    array_free(&tally.last_error);
    return rc;
}

static int recompute_view(Rebuild *rebuild, Scratch *scratch, char **error) {
    View *copy = &scratch->writer.view;
    TRY(scratch_fill_part(scratch, rebuild->writer, SCRATCH_RESULTS, rebuild->extent, error));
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

void rebuild_free(Rebuild *rebuild) {
    traces_free(&rebuild->removed);
    traces_free(&rebuild->restamped);
}
