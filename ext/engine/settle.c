/*
** Computing is put off for as long as it can be. New entries go into the strip in groups, and mark
** the anchors whose ranges they touch as stale. A stale anchor must be computed only before an
** entry arrives that lies in its range but is too late to count, so such an entry starts a new
** group.
*/
#include "engine/settle.h"

#include "base/tuning.h"
#include "engine/anchors.h"
#include "engine/change.h"
#include "engine/mark.h"
#include "engine/sessions.h"
#include "engine/tidy.h"
#include "engine/windows.h"

/* A join's entries are the other stream's, whose flushes and batches freeze nothing. */
static Stamp stamp_of(const Question *question, const Row *entry) {
    return question->shape == SHAPE_JOIN ? (Stamp){.clock = entry->stamp.clock} : entry->stamp;
}

/* An entry that is this far ahead of its clock, or less, may lie in a frozen anchor's range. */
static Wide frozen_reach(const LifeDef *life) {
    return frozen_through(life, 0) + life->after;
}

/* A group ends before any later batch that follows a flush, or has an entry that is too late. */
static size_t group_size(const LifeDef *life, const Sortable *entries, size_t count) {
    int64_t flushed = sorted_row(&entries[0])->stamp.flushed;
    bool clock_freezes = life->emit == EMIT_ONCE || !is_unbounded(life->cutoff + life->after);
    if (!clock_freezes && sorted_row(&entries[count - 1])->stamp.flushed == flushed)
        return count;
    Wide reach = frozen_reach(life);
    int64_t sealed = sorted_row(&entries[0])->stamp.sealed;
    for (size_t i = 1, batch = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (i + 16 < count)
            prefetch(&sorted_row(&entries[i + 16])->stamp, 1);
        batch = entry->stamp.sealed != sealed ? i : batch;
        sealed = entry->stamp.sealed;
        if (batch > 0 &&
            (entry->stamp.flushed != flushed || entry->at.time <= entry->stamp.clock + reach))
            return batch;
    }
    return count;
}

static int compute_stale(Job *job, Position before) {
    for (Interval interval; stale_take(&job->engine->stale, before, &interval);)
        TRY(job->windows ? grid_compute(job, interval) : anchors_compute(job, interval));
    return SQLITE_OK;
}

/* Computes the stale anchors that are frozen under the stamp, which then becomes `job->done`. */
static int move_on(Job *job, Stamp stamp) {
    const Question *question = job->engine->question;
    Wide through = job->windows ? grid_closed_through(question, stamp.clock)
                                : frozen_through(&question->life, stamp.clock);
    TRY(compute_stale(job, stamp.flushed != job->done.flushed ? TOP : position_at(through + 1)));
    job->done = stamp;
    return SQLITE_OK;
}

static int add_group(Job *job, const Sortable *entries, size_t count) {
    const Question *question = job->engine->question;
    TRY(move_on(job, stamp_of(question, sorted_row(entries))));
    /* A batch that began earlier has anchors that the clock has passed but not yet frozen. */
    bool mid_batch = job->done.sealed < job->strip->as_of;
    if (job->windows)
        TRY(grid_count_late(job, entries, count));
    TRY(change_strip(job, entries, count));
    return mark_stale(job, mid_batch ? closed_through(&question->life, job->done.clock)
                                     : frozen_through(&question->life, job->done.clock));
}

static int add_groups(Job *job, const Sortable *entries, size_t count) {
    const Question *question = job->engine->question;
    Stale *stale = &job->engine->stale;
    stale->start = stale->count = 0;
    if (job->listed && question->shape == SHAPE_JOIN)
        TRY(stale_add(stale, (Interval){BOTTOM, TOP}));
    for (size_t start = 0, size, groups = 1; start < count; start += size, groups++) {
        size = group_size(&question->life, entries + start, count - start);
        TRY(add_group(job, entries + start, size));
        if (groups % TIDY_GROUPS == 0) { /* each late row moves the slots after it */
            TRY(tidy_behind(job->strip));
            TRY(tidy_ahead(job->strip));
        }
    }
    return compute_stale(job, TOP);
}

int engine_settle(Job *job, const Sortable *entries, size_t count) {
    int rc = job->engine->question->shape == SHAPE_SESSIONS ? sessions_settle(job, entries, count)
                                                            : add_groups(job, entries, count);
    if (job->windows)
        windows_unpark(job->windows);
    TRY(rc);
    return tidy_behind(job->strip);
}

int engine_compute(Job *job) {
    for (size_t i = 0; job->windows && i < job->windows->list.count; i++)
        if (job->windows->list.items[i].stale)
            TRY(window_compute(job, &job->windows->list.items[i]));
    if (job->listed)
        TRY(anchors_compute(job, (Interval){BOTTOM, TOP}));
    return tidy_behind(job->strip);
}
