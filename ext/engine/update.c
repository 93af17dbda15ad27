/* engine/update: settle, replay. */
#include "engine/internal.h"

/* ---- Settle ---------------------------------------------------------------------------------- */

/*
** Computing is put off for as long as it can be. New entries go into the strip in groups, and mark
** the anchors whose ranges they touch as stale. A stale anchor must be computed only before an
** entry arrives that lies in its range but is too late to count, so such an entry starts a new
** group.
*/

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
        if (groups % TRIM_GROUPS == 0) { /* each late row moves the slots after it */
            TRY(tidy_behind(job->strip));
            TRY(tidy_ahead(job->strip));
        }
    }
    return compute_stale(job, TOP);
}

int engine_update(Job *job, const Sortable *entries, size_t count) {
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

/* ---- Replay ---------------------------------------------------------------------------------- */

/*
** An anchor that is not frozen is computed over the rows as they are. For the others, the strip is
** started from before the first of them froze, and the entries near them are settled again.
*/

typedef struct {
    Job job;
    int64_t last_id;
    Position earliest, latest; /* the least and the greatest time and rowid among the anchors */
    Rows entries;
    Sortables in_order;
    int64_t first_unseen; /* every anchor saw the entries before this rowid */
} KeyReplay;

static bool freezes(const Question *question, Position anchor, Stamp stamp) {
    if (question->shape == SHAPE_JOIN)
        stamp.flushed = 0;
    return is_frozen(&question->life, row_life(&question->life, anchor), &stamp);
}

/* True for an entry that came in time for all the anchors, and before any of their own rows. */
static bool seen_by_all(const KeyReplay *replay, const Row *entry) {
    const Question *question = replay->job.engine->question;
    return question->shape == SHAPE_JOIN ? !freezes(question, replay->earliest, entry->stamp)
                                         : entry->at.id < replay->earliest.id;
}

/* Goes back from the first anchor until it has passed that many rows which were surely there. */
static int reach_back(KeyReplay *replay, int64_t rows, int64_t *time) {
    Job *job = &replay->job;
    int64_t from = replay->earliest.time;
    Scan scan = {end_of(from), *time, true, 1, replay->last_id, true};
    TRY(job->source->seek(job->source, &scan, job->error));
    for (;;) {
        const Row *entry;
        TRY(job->source->next(job->source, &entry, job->error));
        if (!entry)
            return SQLITE_OK;
        rows += row_removes(entry);
        rows -= !row_removes(entry) && entry->at.time < from && seen_by_all(replay, entry);
        if (rows <= 0) {
            *time = entry->at.time;
            return SQLITE_OK;
        }
    }
}

/* No range of any anchor starts before this time. */
static int find_first_time(KeyReplay *replay, int64_t *out) {
    const Engine *engine = replay->job.engine;
    *out = replay->earliest.time;
    for (int i = 0; i < engine->question->range_count; i++) {
        const RangeDef *range = &engine->question->ranges[i];
        int64_t time =
            saturate(wide_max(replay->earliest.time - range->before, engine->least_time));
        if (range->rows_before > 0 && range->rows_before < ALL_ROWS)
            TRY(reach_back(replay, range->rows_before, &time));
        *out = time < *out ? time : *out;
    }
    return SQLITE_OK;
}

/* Once an entry came too late for all the anchors, those in time lie at or before its clock. */
static int read_entries(KeyReplay *replay) {
    Job *job = &replay->job;
    const Question *question = job->engine->question;
    Scan scan = {.until = saturate(replay->latest.time + question->life.after),
                 .first_id = question->shape == SHAPE_JOIN ? 1 : replay->earliest.id,
                 .last_id = replay->last_id,
                 .raw = true};
    TRY(find_first_time(replay, &scan.from.time));
    TRY(job->source->seek(job->source, &scan, job->error));
    for (;;) {
        const Row *entry;
        TRY(job->source->next(job->source, &entry, job->error));
        TRY(job_worked(job, 1));
        if (!entry || entry->at.time > scan.until)
            return SQLITE_OK;
        if (seen_by_all(replay, entry))
            continue;
        if (entry->at.id < replay->first_unseen)
            replay->first_unseen = entry->at.id;
        if (!freezes(question, replay->latest, entry->stamp))
            TRY(rows_add(&replay->entries, entry));
        else if (entry->stamp.clock < scan.until)
            scan.until = entry->stamp.clock;
    }
}

static int replay_frozen(KeyReplay *replay) {
    Job *job = &replay->job;
    for (size_t i = 0; i < job->listed_count; i++) {
        Position at = sorted_row(&job->listed[i])->at;
        replay->earliest.id = at.id < replay->earliest.id ? at.id : replay->earliest.id;
        replay->latest.id = at.id > replay->latest.id ? at.id : replay->latest.id;
    }
    replay->earliest.time = sorted_row(&job->listed[0])->at.time;
    replay->latest.time = sorted_row(&job->listed[job->listed_count - 1])->at.time;
    int rc = read_entries(replay);
    job->source->pause(job->source);
    TRY(rc);
    Sortables *in_order = &replay->in_order;
    for (const Row *entry = replay->entries.items; in_order->count < replay->entries.count; entry++)
        TRY(array_push(in_order, (Sortable){(uint64_t)entry->at.id, entry}));
    TRY(sort_stable(in_order->items, in_order->count));
    TRY(strip_start(job->strip, replay->first_unseen - 1, job->engine->least_time, INT64_MAX));
    TRY(strip_make_gap(job->strip, start_of(job->engine->least_time), TOP, NULL));
    return engine_update(job, in_order->items, in_order->count);
}

static int replay_all(KeyReplay *replay, Sortable *anchors, size_t count, Stamp now) {
    Job *job = &replay->job;
    size_t frozen = 0;
    for (size_t i = 0; i < count; i++) {
        anchors[i].key = !freezes(job->engine->question, sorted_row(&anchors[i])->at, now);
        frozen += !anchors[i].key;
    }
    TRY(sort_stable(anchors, count));
    job->listed = anchors + frozen;
    job->listed_count = count - frozen;
    TRY(strip_start(job->strip, replay->last_id, job->engine->least_time, INT64_MAX));
    TRY(engine_compute(job));
    strip_clear(job->strip);
    job->listed = anchors;
    job->listed_count = frozen;
    return frozen ? replay_frozen(replay) : SQLITE_OK;
}

int engine_replay(Engine *engine, Source *source, Sortable *anchors, size_t count, Stamp now,
                  int64_t last_id, char **error) {
    Strip strip = strip_of(engine->program);
    KeyReplay replay = {.job = job_of(engine, &strip, source, error),
                        .last_id = last_id,
                        .earliest = TOP,
                        .first_unseen = last_id + 1};
    int rc = replay_all(&replay, anchors, count, now);
    strip_free(&strip);
    rows_free(&replay.entries);
    array_free(&replay.in_order);
    return rc;
}
