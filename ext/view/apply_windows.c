#include "view/apply_windows.h"

#include "engine/settle.h"
#include "view/window_store.h"

typedef struct {
    Shift shift;
    WindowStore store;
} Applying;

static int settle_key(void *context, Key key, Sortable *entries, size_t count) {
    Applying *applying = context;
    Windows *windows = &applying->store.windows;
    /* After a settle that failed, the windows may have had some of the entries already. */
    for (; count && sorted_row(entries)->at.id <= applying->shift.as_of; count--)
        entries++;
    if (count == 0)
        return SQLITE_OK;
    KeyJob job;
    TRY(window_store_load(&applying->store, key, entries, count));
    TRY(shift_start_job(&applying->shift, key, &job));
    job.job.windows = windows;
    windows->now = view_defers(&applying->shift.follower->view) ? &job.now : NULL;
    TRY(shift_end_job(&applying->shift, &job, engine_settle(&job.job, entries, count)));
    return window_store_keep(&applying->store, key);
}

static int apply(Applying *applying, Chunk *chunk, const Keyed *keyed) {
    Follower *follower = applying->store.follower;
    char **error = applying->store.error;
    Shift *shift = &applying->shift;
    TRY(follower_load_progress(follower, error));
    TRY(follower_counted(follower, chunk, &applying->store.windows.counted, error));
    shift_start(shift, follower, chunk, error);
    shift_follow_windows(shift);
    TRY(shift_end(shift, each_key(view_question(&follower->view)->rows, &keyed->by_key, settle_key,
                                  applying)));
    TRY(follower_count(follower, chunk, applying->store.windows.too_late, error));
    return window_store_write(&applying->store, chunk->last);
}

int apply_windows(Follower *follower, Chunk *chunk, const Keyed *keyed, char **error) {
    Applying applying = {.store = {.follower = follower, .error = error}};
    int rc = apply(&applying, chunk, keyed);
    window_store_free(&applying.store);
    return rc;
}
