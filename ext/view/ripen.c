#include "view/ripen.h"

#include "base/tuning.h"
#include "engine/settle.h"
#include "stream/versions.h"
#include "view/apply_join.h"
#include "view/window_store.h"

typedef struct {
    Follower *follower;
    char **error;
    Shift shift;
    Sortables blocks;
    Block block;

    Rows anchors; /* under the view's key; but for a join's, they have only the key */
    Sortables by_key;
    Versions versions;
    WindowStore store;
} Ripening;

static int find_blocks(Ripening *ripening) {
    View *view = &ripening->follower->view;
    Present present = view_present(view);
    Moment now = present_earliest(&present);
    if (view_defers(view))
        TRY(blocks_marked(&view->results, MARK_RIPE, now.own.clock, &ripening->blocks,
                          ripening->error));
    if (!view->other)
        return SQLITE_OK;
    Wide closed = closed_through(&present.question->life, now.other_clock);
    return blocks_marked(&view->results, MARK_CLOSING,
                         saturate(wide_max(closed, (Wide)now.line - 1)), &ripening->blocks,
                         ripening->error);
}

static int is_ripe(Ripening *ripening, const Result *result, bool *out) {
    const View *view = &ripening->follower->view;
    Present present = view_present(view);
    Life life = view_life(view, result);
    Moment now = present_latest(&present);
    *out = (result->flags & RESULT_DEFERRED) && !can_defer(present.question, life, &now);
    if (!*out)
        return SQLITE_OK;
    TRY(present_moment(&present, result->shown, &now, ripening->error));
    *out = !can_defer(present.question, life, &now);
    return SQLITE_OK;
}

static int add_anchor(Ripening *ripening, const Result *result) {
    const View *view = &ripening->follower->view;
    const StreamDef *def = view_question(view)->rows;
    Key key = record_key(def, result->shown);
    Row row = {.at = result->at,
               .hash = key.hash,
               .body = key.bytes.data,
               .size = (uint32_t)key.bytes.size,
               .key_size = (uint32_t)key.bytes.size};
    if (!view->other)
        return rows_add(&ripening->anchors, &row);
    TRY(versions_row(&ripening->versions, result->at.id, &row, ripening->error));
    if (row.at.id == 0)
        return SQLITE_OK;
    return rows_add_rekeyed(&ripening->anchors, view->stream->def, def, &row, &(bool){false});
}

static int list_block(Ripening *ripening) {
    const View *view = &ripening->follower->view;
    EntryReader reader = entries_of(bytes_slice(&ripening->block.entries));
    for (Entry entry; read_entry(&reader, &entry);) {
        Result result;
        bool ripe;
        TRY(view_result(view, &entry, &result, ripening->error));
        TRY(is_ripe(ripening, &result, &ripe));
        if (ripe)
            TRY(add_anchor(ripening, &result));
    }
    if (reader.rest.bad)
        return blocks_damaged(&view->results, ripening->block.id, ripening->error);
    return updates_mark(&ripening->follower->updates, ripening->block.id);
}

static int compute_key(void *context, Key key, Sortable *anchors, size_t count) {
    Shift *shift = context;
    TRY(rows_sort_by_time(anchors, count));
    if (shift->follower->view.other)
        return join_compute(shift, key, anchors, count);
    KeyJob job;
    TRY(shift_start_job(shift, key, &job));
    job.job.listed = anchors;
    job.job.listed_count = count;
    return shift_end_job(shift, &job, engine_compute(&job.job));
}

static int read_block(Ripening *ripening, size_t index) {
    return blocks_find(&ripening->follower->view.results,
                       (int64_t)ripening->blocks.items[index].key, &ripening->block,
                       ripening->error);
}

/* Takes as many blocks, from *next on, as make a chunk's worth of anchors. */
static int ripen_rows(Ripening *ripening, size_t *next) {
    Follower *follower = ripening->follower;
    View *view = &follower->view;
    Rows *anchors = &ripening->anchors;
    rows_clear(anchors);
    TRY(updates_start(&follower->updates, view, NULL, 0, view->stream->head.settled));
    for (; *next < ripening->blocks.count && anchors->count < SETTLE_ROWS; ++*next) {
        TRY(read_block(ripening, *next));
        TRY(list_block(ripening));
    }
    TRY(rows_sort_by_hash(anchors->items, anchors->count, &ripening->by_key));
    TRY(each_key(view_question(view)->rows, &ripening->by_key, compute_key, &ripening->shift));
    return updates_store(&follower->updates, ripening->error);
}

/* A window that is not ripe after all stays deferred, and is written again for its marks. */
static int ripen_window(Ripening *ripening) {
    WindowStore *store = &ripening->store;
    const View *view = &ripening->follower->view;
    Result result;
    KeyJob job;
    TRY(window_block_result(view, &ripening->block, &result, ripening->error));
    if (!(result.flags & RESULT_DEFERRED))
        return SQLITE_OK;
    Key key = record_key(view_question(view)->anchors, result.shown);
    window_store_start(store, key);
    TRY(window_store_add(store, &ripening->block, &result));
    store->windows.list.items[0].stale = store->windows.list.items[0].changed = true;
    TRY(shift_start_job(&ripening->shift, key, &job));
    job.job.windows = &store->windows;
    store->windows.now = &job.now;
    TRY(shift_end_job(&ripening->shift, &job, engine_compute(&job.job)));
    return window_store_keep(store, key);
}

static int ripen_windows(Ripening *ripening, size_t *next) {
    WindowStore *store = &ripening->store;
    window_store_free(store);
    for (; *next < ripening->blocks.count && store->changes.count < SETTLE_ROWS; ++*next) {
        TRY(read_block(ripening, *next));
        TRY(ripen_window(ripening));
    }
    return window_store_write(store, 0);
}

static int ripen_blocks(Ripening *ripening) {
    Follower *follower = ripening->follower;
    const Question *question = view_question(&follower->view);
    bool windows = question_has_windows(question);
    if (question->shape != SHAPE_ROWS)
        TRY(follower_load_progress(follower, ripening->error));
    Shift *shift = &ripening->shift;
    shift_start(shift, follower, NULL, ripening->error);
    if (windows) {
        shift_follow_windows(shift);
        shift->through = shift->as_of;
    }
    int rc = SQLITE_OK;
    for (size_t next = 0; next < ripening->blocks.count && rc == SQLITE_OK;)
        rc = windows ? ripen_windows(ripening, &next) : ripen_rows(ripening, &next);
    TRY(shift_end(shift, rc));
    return follower_count(follower, NULL, 0, ripening->error);
}

int ripen(Follower *follower, char **error) {
    const View *view = &follower->view;
    if (!view_defers(view) && !(view->other && !is_unbounded(view_question(view)->life.keep)))
        return SQLITE_OK;
    Ripening ripening = {follower, error, .store = {.follower = follower, .error = error},
                         .versions = versions_entered(view->stream, view->stream->head.settled)};
    int rc = find_blocks(&ripening);
    if (rc == SQLITE_OK && ripening.blocks.count)
        rc = ripen_blocks(&ripening);
    array_free(&ripening.blocks);
    array_free(&ripening.block.entries);
    rows_free(&ripening.anchors);
    array_free(&ripening.by_key);
    versions_free(&ripening.versions);
    window_store_free(&ripening.store);
    return rc;
}
