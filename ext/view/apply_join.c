#include "view/apply_join.h"

#include "engine/replay.h"
#include "engine/settle.h"

static size_t count_closed(const Shift *shift, const Sortable *anchors, size_t count,
                           int64_t clock) {
    Wide through = closed_through(&shift->follower->engine.question->life, clock);
    size_t closed = 0;
    SKIP_WHILE(closed, count, sorted_row(&anchors[closed])->at.time <= through);
    return closed;
}

/*
** The first *count anchors may have closed before some entry came that lies in their ranges. Any
** that the key's own clock has not closed are left to the caller: a replay would store results
** that are not shown yet, and nothing would revise those.
*/
static int replay_closed(Shift *shift, Key key, Sortable *anchors, size_t *count) {
    Follower *follower = shift->follower;
    Present present = view_present(&follower->view);
    Stamp now = {0};
    TRY(clocks_key(&present.other, key.bytes, &now.clock, shift->error));
    *count = count_closed(shift, anchors, *count, now.clock);
    if (*count == 0)
        return SQLITE_OK;
    BufferCursor cursor =
        buffer_cursor(&follower->view.other->buffer, present.question->members, key);
    return engine_replay(&follower->engine, &cursor.source, anchors, *count, now, shift->as_of,
                         shift->error);
}

int join_compute(Shift *shift, Key key, Sortable *anchors, size_t count) {
    size_t closed = count_closed(shift, anchors, count, shift->follower->progress.late_clock);
    if (closed)
        TRY(replay_closed(shift, key, anchors, &closed));
    if (closed == count)
        return SQLITE_OK;
    KeyJob job;
    TRY(shift_start_job(shift, key, &job));
    job.job.listed = anchors + closed;
    job.job.listed_count = count - closed;
    return shift_end_job(shift, &job, engine_compute(&job.job));
}

typedef struct {
    Shift shift;
    ARRAY(Row) revised; /* the key's updated rows, each under its own rowid */
    Sortables anchors;
} Anchoring;

/* A row is computed once, by the last of its entries that reaches its result. */
static int list_anchors(Anchoring *anchoring, const Sortable *entries, size_t count) {
    const Updates *updates = &anchoring->shift.follower->updates;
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
    return join_compute(&anchoring->shift, key, anchoring->anchors.items, anchoring->anchors.count);
}

int apply_anchors(Follower *follower, Chunk *chunk, const Keyed *keyed, char **error) {
    View *view = &follower->view;
    Updates *updates = &follower->updates;
    Anchoring anchoring = {0};
    TRY(follower_load_progress(follower, error));
    TRY(updates_start(updates, view, keyed->entries, keyed->count, chunk->after));
    shift_start(&anchoring.shift, follower, NULL, error);
    int rc = updates_find_edits(updates, chunk->own.entries, chunk->own.count,
                                follower->engine.least_time);
    if (rc == SQLITE_OK)
        rc = each_key(view_question(view)->rows, &keyed->by_key, anchor_key, &anchoring);
    array_free(&anchoring.revised);
    array_free(&anchoring.anchors);
    TRY(shift_end(&anchoring.shift, rc));
    TRY(updates_store(updates, error));
    return follower_count(follower, chunk, 0, error);
}

/* Members usually come before the anchors that will look back at them, and then revise nothing. */
static bool may_reach_anchors(const View *view, const Sortable *entries, size_t count) {
    const Head *head = &view->stream->head;
    Wide reach = head->ceiling + view_question(view)->life.after;
    for (size_t i = 0; i < count && head->settled; i++)
        if (sorted_row(&entries[i])->at.time <= reach)
            return true;
    return false;
}

/* An anchor that has expired keeps its result as it stood. */
static int settle_key(void *context, Key key, Sortable *entries, size_t count) {
    Shift *shift = context;
    const View *view = &shift->follower->view;
    const Head *head = &view->stream->head;
    if (!may_reach_anchors(view, entries, count))
        return shift_absorb(shift, key, entries, count);
    BufferCursor anchors = buffer_cursor(&view->stream->buffer, view_question(view)->rows, key);
    KeyJob job;
    TRY(shift_start_job(shift, key, &job));
    job.job.other = &anchors.source;
    job.job.other_scan = (Scan){.from = start_of(view->stream->purged),
                                .until = head->ceiling,
                                .first_id = 1,
                                .last_id = head->settled};
    return shift_end_job(shift, &job, engine_settle(&job.job, entries, count));
}

static int note_late_entries(Follower *follower, const Keyed *keyed, char **error) {
    Wide cutoff = view_question(&follower->view)->life.cutoff;
    int64_t clock = NO_CLOCK;
    for (size_t i = 0; i < keyed->count && !is_unbounded(cutoff); i++) {
        const Row *entry = &keyed->entries[i];
        if (entry->stamp.clock > clock && entry->at.time + cutoff < entry->stamp.clock)
            clock = entry->stamp.clock;
    }
    if (clock == NO_CLOCK)
        return SQLITE_OK;
    TRY(follower_load_progress(follower, error));
    Progress progress = follower->progress;
    progress.late_clock = clock;
    return clock > follower->progress.late_clock ? follower_save_progress(follower, progress, error)
                                                 : SQLITE_OK;
}

int apply_members(Follower *follower, Chunk *chunk, const Keyed *keyed, char **error) {
    View *view = &follower->view;
    Shift shift;
    TRY(note_late_entries(follower, keyed, error));
    TRY(updates_start(&follower->updates, view, NULL, 0, view->stream->head.settled));
    shift_start(&shift, follower, chunk, error);
    TRY(shift_end(&shift,
                  each_key(view_question(view)->members, &keyed->by_key, settle_key, &shift)));
    chunk->revised += follower->updates.revised;
    TRY(updates_store(&follower->updates, error));
    return follower_count(follower, chunk, 0, error);
}
