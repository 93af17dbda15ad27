#include "view/settle.h"

#include "base/tuning.h"
#include "view/apply_join.h"
#include "view/apply_rows.h"
#include "view/apply_windows.h"
#include "view/expedite.h"
#include "view/ripen.h"
#include "view/sweep.h"

static int key_chunk(Follower *follower, Chunk *chunk, Keyed **out) {
    const Question *question = view_question(&follower->view);
    const StreamDef *def =
        chunk->stream == follower->view.stream ? question->rows : question->members;
    return chunk_keyed(chunk, def, &follower->keyed, out);
}

static int apply(Follower *follower, Chunk *chunk, const Keyed *keyed, char **error) {
    const View *view = &follower->view;
    const StripCache *cache = follower->strips.cache;
    int64_t hits = cache->hits;
    if (view->other)
        TRY(chunk->stream == view->other ? apply_members(follower, chunk, keyed, error)
                                         : apply_anchors(follower, chunk, keyed, error));
    else if (question_has_windows(view_question(view)))
        TRY(apply_windows(follower, chunk, keyed, error));
    else
        TRY(apply_rows(follower, chunk, keyed, error));
    chunk->read += follower->engine.rows_read + (size_t)(cache->hits - hits);
    /* Results that no sink needs are removed as they come, to keep a long transaction small. */
    bool sweeps = view_question(view)->shape == SHAPE_ROWS && !view_has_sink(view) &&
                  chunk->own.count >= SETTLE_ROWS;
    return sweeps ? sweep(follower, SWEEP_SEND, error) : SQLITE_OK;
}

static int absorb(Follower *follower, Chunk *chunk, Stretch *stretch, char **error) {
    Shift shift;
    Keyed *keyed;
    TRY(chunk_take(chunk, view_members(&follower->view), stretch, error));
    TRY(key_chunk(follower, chunk, &keyed));
    shift_start(&shift, follower, chunk, error);
    return shift_end(&shift, each_key(view_question(&follower->view)->members, &keyed->by_key,
                                      shift_absorb, &shift));
}

/* Keeps the strips in step with what other connections have settled, unless that is too much. */
static int catch_up(Follower *follower, Chunk *chunk, char **error) {
    int64_t settled = view_members(&follower->view)->head.settled;
    Stretch stretch = {.after = follower->cached_through, .last = settled, INT64_MIN};
    if (stretch.after > settled || settled - stretch.after > LONG_TAIL_ROWS)
        strips_clear(&follower->strips);
    while (follower->strips.by_key.count && stretch.after < settled)
        TRY(absorb(follower, chunk, &stretch, error));
    follower->cached_through = settled;
    return SQLITE_OK;
}

static int settle_chunk(Follower *follower, Chunk *chunk, char **error) {
    Keyed *keyed;
    TRY(key_chunk(follower, chunk, &keyed));
    if (chunk->stream->def->key_lag && view_has_marks(&follower->view)) {
        TRY(expedite(follower, chunk, keyed, error));
        TRY(ripen(follower, error));
    }
    return apply(follower, chunk, keyed, error);
}

static int settle_all(Stream *stream, const Followers *followers, Chunk *chunk, char **error) {
    Head *head = &stream->head;
    for (size_t i = 0; i < followers->count; i++) {
        TRY(follower_refresh_origin(followers->items[i], error));
        TRY(catch_up(followers->items[i], chunk, error));
        TRY(ripen(followers->items[i], error));
    }
    Stretch stretch = {.after = head->settled, .last = head->sealed, .least_time = INT64_MIN};
    chunk->ceiling = head->ceiling;
    while (head->settled < head->sealed) {
        if (followers->count)
            TRY(chunk_take(chunk, stream, &stretch, error));
        for (size_t i = 0; i < followers->count; i++)
            TRY(settle_chunk(followers->items[i], chunk, error));
        if (followers->count)
            chunk_finish(chunk);
        head->settled = followers->count ? chunk->last : head->sealed;
        head->ceiling = followers->count ? chunk->ceiling : head->greatest;
        stream_touch(stream);
    }
    return SQLITE_OK;
}

int views_settle(Stream *stream, const Followers *followers, Chunk *chunk, char **error) {
    int rc = settle_all(stream, followers, chunk, error);
    chunk->may_repeat |= rc != SQLITE_OK;
    return rc;
}

static int backfill(Follower *follower, Chunk *chunk, char **error) {
    const View *view = &follower->view;
    Stretch stretch = {.last = view->stream->head.settled,
                       .least_time = view->origin.stream.least_time};
    while (stretch.after < stretch.last) {
        Keyed *keyed;
        TRY(chunk_take(chunk, view->stream, &stretch, error));
        TRY(key_chunk(follower, chunk, &keyed));
        TRY(apply(follower, chunk, keyed, error));
        chunk_finish(chunk);
    }
    return sweep(follower, SWEEP_QUIETLY, error);
}

int view_backfill(Follower *follower, char **error) {
    Chunk chunk = {.ceiling = INT64_MIN};
    int rc = backfill(follower, &chunk, error);
    chunk_free(&chunk);
    return rc;
}
