/* view/apply: apply_rows, apply_windows, apply_join. */
#include "view/internal.h"

/* ---- Apply rows ------------------------------------------------------------------------------ */

/* Gives a chunk to a view that has a result for each row, over rows of the same stream. */

typedef struct {
    Pass pass;
    const Sortable *end; /* of all the keys' entries */
} Updating;

static int update_key_rows(void *context, Key key, Sortable *entries, size_t count) {
    enum { NEAR = 2, FAR = 6 }; /* entries ahead; with many keys, each has only one or two */
    Pass *pass = &((Updating *)context)->pass;
    const Sortable *next = entries + count;
    if (((Updating *)context)->end - next > FAR) {
        strips_prefetch(&pass->writer->strips, next[FAR].key, next[NEAR].key);
        prefetch(&sorted_row(&next[FAR])->stamp, sizeof(Stamp));
    }
    KeyJob job;
    TRY(pass_start_job(pass, key, &job));
    return pass_end_job(pass, &job, engine_update(&job.job, entries, count));
}

/* True if the row was counted when it came. An UPDATE may since have changed its key. */
static int was_counted(const View *view, const Row *original, bool *out) {
    const Question *question = view_question(view);
    *out = original->at.id && is_past_cutoff(question, original);
    if (!*out || !question->rekeyed)
        return SQLITE_OK;
    Rows unused = {0};
    int rc = rows_add_rekeyed(&unused, view->stream->def, question->rows, original, out);
    rows_free(&unused);
    return rc;
}

/* The new rows that came past the cutoff, less the deleted ones that had. */
static int key_count_past_cutoff(const View *view, const Chunk *chunk, const Keyed *keyed,
                                 int64_t counted, int64_t *out, char **error) {
    const Question *question = view_question(view);
    *out = 0;
    if (question->life.cutoff >= view->stream->def->grace)
        return SQLITE_OK;
    for (size_t i = 0; i < keyed->count; i++) {
        const Row *entry = &keyed->entries[i];
        *out +=
            entry->kind == KIND_ROW && entry->at.id > counted && is_past_cutoff(question, entry);
    }
    Versions versions = versions_entered(view->stream, view->stream->head.last_id);
    int rc = SQLITE_OK;
    for (size_t i = 0; i < chunk->own.count && view->stream->head.corrections && rc == SQLITE_OK;
         i++) {
        const Row *entry = &chunk->own.entries[i];
        Row original = {0};
        bool was = false;
        if (entry->kind != KIND_DELETE || entry->at.id <= counted ||
            !is_past_cutoff(question, entry))
            continue;
        rc = versions_entry(&versions, row_target(entry), &original, error);
        if (rc == SQLITE_OK)
            rc = was_counted(view, &original, &was);
        *out -= was;
    }
    versions_free(&versions);
    return rc;
}

int apply_rows(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error) {
    View *view = &writer->view;
    Updates *updates = &writer->updates;
    Updating updating = {.end = keyed->count ? keyed->by_key.items + keyed->count : NULL};
    Pass *pass = &updating.pass;
    int64_t counted, past_cutoff;
    TRY(updates_start(updates, view, keyed->entries, keyed->count, chunk->after));
    if (view->stream->head.corrections)
        TRY(updates_find_edits(updates, chunk->own.entries, chunk->own.count, INT64_MIN));
    pass_start(pass, writer, chunk, error);
    TRY(pass_end(pass,
                 each_key(view_question(view)->rows, &keyed->by_key, update_key_rows, &updating)));
    chunk->revised += updates->revised;
    TRY(updates_store(updates, error));
    TRY(view_writer_counted(writer, chunk, &counted, error));
    TRY(key_count_past_cutoff(view, chunk, keyed, counted, &past_cutoff, error));
    return view_writer_count(writer, chunk, past_cutoff, error);
}

/* ---- Apply windows --------------------------------------------------------------------------- */

/* Gives a chunk to a view of windows or sessions. */

typedef struct {
    Pass pass;
    WindowStore store;
} Applying;

static int update_key_windows(void *context, Key key, Sortable *entries, size_t count) {
    Applying *applying = context;
    Windows *windows = &applying->store.windows;
    /* After a settle that failed, the windows may have had some of the entries already. */
    for (; count && sorted_row(entries)->at.id <= applying->pass.as_of; count--)
        entries++;
    if (count == 0)
        return SQLITE_OK;
    KeyJob job;
    TRY(window_store_load(&applying->store, key, entries, count));
    TRY(pass_start_job(&applying->pass, key, &job));
    job.job.windows = windows;
    windows->now = view_defers(&applying->pass.writer->view) ? &job.now : NULL;
    TRY(pass_end_job(&applying->pass, &job, engine_update(&job.job, entries, count)));
    return window_store_keep(&applying->store, key);
}

static int key_apply(Applying *applying, Chunk *chunk, const Keyed *keyed) {
    ViewWriter *writer = applying->store.writer;
    char **error = applying->store.error;
    Pass *pass = &applying->pass;
    TRY(view_writer_load_progress(writer, error));
    TRY(view_writer_counted(writer, chunk, &applying->store.windows.counted, error));
    pass_start(pass, writer, chunk, error);
    pass_follow_windows(pass);
    TRY(pass_end(pass, each_key(view_question(&writer->view)->rows, &keyed->by_key,
                                update_key_windows, applying)));
    TRY(view_writer_count(writer, chunk, applying->store.windows.too_late, error));
    return window_store_write(&applying->store, chunk->last);
}

int apply_windows(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error) {
    Applying applying = {.store = {.writer = writer, .error = error}};
    int rc = key_apply(&applying, chunk, keyed);
    window_store_free(&applying.store);
    return rc;
}

/* ---- Apply join ------------------------------------------------------------------------------ */

/*
** Gives a chunk of either of its streams to a join. Each side meets the other as far as that has
** been settled, so the two can be taken in any order.
*/

static size_t count_closed(const Pass *pass, const Sortable *anchors, size_t count, int64_t clock) {
    Wide through = closed_through(&pass->writer->engine.question->life, clock);
    size_t closed = 0;
    SKIP_WHILE(closed, count, sorted_row(&anchors[closed])->at.time <= through);
    return closed;
}

/*
** The first *count anchors may have closed before some entry came that lies in their ranges. Any
** that the key's own clock has not closed are left to the caller: a replay would store results
** that are not shown yet, and nothing would revise those.
*/
static int replay_closed(Pass *pass, Key key, Sortable *anchors, size_t *count) {
    ViewWriter *writer = pass->writer;
    Present present = view_present(&writer->view);
    Stamp now = {0};
    TRY(clocks_key(&present.other, key.bytes, &now.clock, pass->error));
    *count = count_closed(pass, anchors, *count, now.clock);
    if (*count == 0)
        return SQLITE_OK;
    BufferCursor cursor =
        buffer_cursor(&writer->view.other->buffer, present.question->members, key);
    return engine_replay(&writer->engine, &cursor.source, anchors, *count, now, pass->as_of,
                         pass->error);
}

int join_compute(Pass *pass, Key key, Sortable *anchors, size_t count) {
    size_t closed = count_closed(pass, anchors, count, pass->writer->progress.late_clock);
    if (closed)
        TRY(replay_closed(pass, key, anchors, &closed));
    if (closed == count)
        return SQLITE_OK;
    KeyJob job;
    TRY(pass_start_job(pass, key, &job));
    job.job.listed = anchors + closed;
    job.job.listed_count = count - closed;
    return pass_end_job(pass, &job, engine_compute(&job.job));
}

typedef struct {
    Pass pass;
    ARRAY(Row) revised; /* the key's updated rows, each under its own rowid */
    Sortables anchors;
} Anchoring;

/* A row is computed once, by the last of its entries that reaches its result. */
static int list_anchors(Anchoring *anchoring, const Sortable *entries, size_t count) {
    const Updates *updates = &anchoring->pass.writer->updates;
    anchoring->anchors.count = anchoring->revised.count = 0;
    TRY(array_reserve(&anchoring->revised, updates->edits.count ? count : 0));
    for (size_t i = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        const Row *edit =
            updates->edits.count ? updates_last_edit(updates, row_target(entry)) : NULL;
        if (row_removes(entry) || edit != (entry->kind == KIND_ROW ? NULL : entry))
            continue;
        if (edit) {
            Row *row = &anchoring->revised.items[anchoring->revised.count++];
            *row = *entry;
            row->at = row_place(entry);
            entry = row;
        }
        TRY(array_push(&anchoring->anchors, (Sortable){0, entry}));
    }
    return rows_sort_by_time(anchoring->anchors.items, anchoring->anchors.count);
}

static int anchor_key(void *context, Key key, Sortable *entries, size_t count) {
    Anchoring *anchoring = context;
    TRY(list_anchors(anchoring, entries, count));
    return join_compute(&anchoring->pass, key, anchoring->anchors.items, anchoring->anchors.count);
}

int apply_anchors(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error) {
    View *view = &writer->view;
    Updates *updates = &writer->updates;
    Anchoring anchoring = {0};
    TRY(view_writer_load_progress(writer, error));
    TRY(updates_start(updates, view, keyed->entries, keyed->count, chunk->after));
    pass_start(&anchoring.pass, writer, NULL, error);
    int rc = updates_find_edits(updates, chunk->own.entries, chunk->own.count,
                                writer->engine.least_time);
    if (rc == SQLITE_OK)
        rc = each_key(view_question(view)->rows, &keyed->by_key, anchor_key, &anchoring);
    array_free(&anchoring.revised);
    array_free(&anchoring.anchors);
    TRY(pass_end(&anchoring.pass, rc));
    TRY(updates_store(updates, error));
    return view_writer_count(writer, chunk, 0, error);
}

/* Members usually come before the anchors that will look back at them, and then revise nothing. */
static bool may_reach_anchors(const View *view, const Sortable *entries, size_t count) {
    const Head *head = &view->stream->head;
    Wide reach = head->ceiling + view_question(view)->life.after;
    for (size_t i = 0; i < count && head->applied; i++)
        if (sorted_row(&entries[i])->at.time <= reach)
            return true;
    return false;
}

/* An anchor that has expired keeps its result as it stood. */
static int update_key_join(void *context, Key key, Sortable *entries, size_t count) {
    Pass *pass = context;
    const View *view = &pass->writer->view;
    const Head *head = &view->stream->head;
    if (!may_reach_anchors(view, entries, count))
        return pass_absorb(pass, key, entries, count);
    BufferCursor anchors = buffer_cursor(&view->stream->buffer, view_question(view)->rows, key);
    KeyJob job;
    TRY(pass_start_job(pass, key, &job));
    job.job.other = &anchors.source;
    job.job.other_scan = (Scan){.from = start_of(view->stream->purged),
                                .until = head->ceiling,
                                .first_id = 1,
                                .last_id = head->applied};
    return pass_end_job(pass, &job, engine_update(&job.job, entries, count));
}

static int note_late_entries(ViewWriter *writer, const Keyed *keyed, char **error) {
    Wide cutoff = view_question(&writer->view)->life.cutoff;
    int64_t clock = NO_CLOCK;
    for (size_t i = 0; i < keyed->count && !is_unbounded(cutoff); i++) {
        const Row *entry = &keyed->entries[i];
        if (entry->stamp.clock > clock && entry->at.time + cutoff < entry->stamp.clock)
            clock = entry->stamp.clock;
    }
    if (clock == NO_CLOCK)
        return SQLITE_OK;
    TRY(view_writer_load_progress(writer, error));
    Progress progress = writer->progress;
    progress.late_clock = clock;
    return clock > writer->progress.late_clock ? view_writer_save_progress(writer, progress, error)
                                               : SQLITE_OK;
}

int apply_members(ViewWriter *writer, Chunk *chunk, const Keyed *keyed, char **error) {
    View *view = &writer->view;
    Pass pass;
    TRY(note_late_entries(writer, keyed, error));
    TRY(updates_start(&writer->updates, view, NULL, 0, view->stream->head.applied));
    pass_start(&pass, writer, chunk, error);
    TRY(pass_end(&pass,
                 each_key(view_question(view)->members, &keyed->by_key, update_key_join, &pass)));
    chunk->revised += writer->updates.revised;
    TRY(updates_store(&writer->updates, error));
    return view_writer_count(writer, chunk, 0, error);
}
