/*
** Keeps the results of rows, joins and grid windows up to date as entries arrive, and replays those
** that froze long ago by going through the same entries again.
**
** Computing is put off for as long as it can be. New entries go into the strip in groups, and mark
** the anchors whose ranges they touch as stale. A stale anchor must be computed only before an
** entry arrives that lies in its range but is too late to count, so such an entry starts a new
** group.
**
** A refresh gives a late row the stamp that it would have had in time, but leaves it where it is in
** the log. Such a stamp goes back, so the anchors that it reaches are computed once more, over all
** the rows that have come by then.
*/
#include "engine/internal.h"

/* A group ends before any later batch that follows a flush, or has an entry that is too late. */
static size_t group_size(const Question *question, const Sortable *entries, size_t count) {
    const LifeDef *life = &question->life;
    int64_t flushed = sorted_row(&entries[0])->stamp.flushed;
    bool clock_freezes = life->emit == EMIT_ONCE || !is_unbounded(life->cutoff + life->after);
    if (!clock_freezes && sorted_row(&entries[count - 1])->stamp.flushed == flushed)
        return count;
    /* An entry that is this far ahead of its clock, or less, may lie in a frozen anchor's range. */
    Wide reach = rows_frozen_through(question, 0) + life->after;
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

/* The same where stamps may go back, even within a batch. They may then not show a flush. */
static int restamped_group_size(Job *job, const Sortable *entries, size_t count, size_t *size,
                                bool *is_flushed) {
    Input *members = job->members;
    const Row *first = sorted_row(entries);
    Wide reach = rows_frozen_through(job->question, 0) + job->question->life.after;
    Flush flush = {0};
    if (first->at.id <= members->now.flushed)
        TRY(members->find_flush(members, (Flush){first->at.id, INT64_MIN}, &flush, job->error));
    size_t batch = 0;
    for (*size = 1; *size < count; ++*size) {
        const Row *entry = sorted_row(&entries[*size]), *last = sorted_row(&entries[*size - 1]);
        bool goes_back = entry->stamp.clock < first->stamp.clock;
        if (goes_back || entry->stamp.flushed != first->stamp.flushed ||
            (flush.id && entry->at.id > flush.id))
            break;
        if (entry->stamp.sealed != last->stamp.sealed || entry->stamp.clock != last->stamp.clock)
            batch = *size;
        if (batch > 0 && entry->at.time <= entry->stamp.clock + reach) {
            *size = batch;
            break;
        }
    }
    *is_flushed = flush.id && *size < count && sorted_row(&entries[*size])->at.id > flush.id;
    return SQLITE_OK;
}

/* A held value makes no window, so only those that there are can change. */
static int mark_held_windows(Job *job, Wide first, Wide last) {
    const Windows *windows = job->windows;
    for (size_t i = windows_find(windows, saturate(first));
         i < windows->list.count && window_at(windows, i)->start <= last; i++) {
        int64_t start = window_at(windows, i)->start;
        TRY(intervals_add(&job->engine->stale, (Interval){start_of(start), end_of(start)}));
    }
    return SQLITE_OK;
}

/* Marks the anchors whose range may start from the one time to the other. */
static int mark_starting(Job *job, const RangeDef *range, int64_t time, Wide next, Wide frozen) {
    Wide first = wide_max(time + wide_min(range->before, 0), frozen + 1);
    if (job->windows)
        return mark_held_windows(job, first, next);
    Wide last = next == NEVER ? NEVER : range_last_anchor(range, (int64_t)next);
    Position end = position_min(position_at(last + 1), job_wanted_end(job));
    return intervals_add(&job->engine->stale, (Interval){position_at(first), end});
}

/*
** Marks the anchors that the entries may be held into, before the strip has had them.
** Each reaches as far as the next value that there was before any of them came. A new value
** can only end that sooner, and an entry that takes that value away reaches on from there.
*/
static int mark_held(Job *job, const Sortable *entries, size_t count, Wide frozen) {
    Sortables *sorted = &job->engine->sorted;
    const Plan *plan = &job->program->plan;
    if (plan->holds.count == 0 || !job_marks_holders(job))
        return SQLITE_OK;
    TRY(array_reserve(sorted, count));
    TRY(engine_sort_by_time(job->engine, entries, count, sorted->items, job->error));
    for (size_t i = 0; i < plan->holds.count; i++) {
        const Hold *hold = &plan->holds.items[i];
        const RangeDef *range = &job->question->ranges[hold->range];
        Wide next = is_unbounded(range->before) ? NEVER : -NEVER;
        for (size_t j = 0; j < count && next != NEVER; j++) {
            int64_t time = sorted_row(&sorted->items[j])->at.time;
            if (time < next)
                continue;
            TRY(held_next(job, hold, time, &next));
            TRY(mark_starting(job, range, time, next, frozen));
        }
    }
    return SQLITE_OK;
}

static int compute_stale(Job *job, Position before) {
    for (Interval stale; intervals_take(&job->engine->stale, before, &stale);)
        TRY(job->listed ? job->shape->compute_listed(job, stale) : job->shape->compute(job, stale));
    return SQLITE_OK;
}

/* First computes the stale anchors that are frozen under the group's stamp. */
static int add_group(Job *job, const Sortable *entries, size_t count) {
    const Question *question = job->question;
    Stamp stamp = job_stamp(job, sorted_row(entries)->stamp);
    Wide through = job->shape->frozen_through(question, stamp.clock);
    if (stamp.flushed != job->done.flushed || stamp.clock < job->done.clock)
        TRY(compute_stale(job, TOP));
    if (question->fill)
        TRY(fill_before(job, sorted_row(entries)));
    TRY(compute_stale(job, position_at(through + 1)));
    job->done = stamp;
    /* A batch that began earlier has anchors that the clock has passed but not yet frozen. */
    Wide frozen = stamp.sealed < job->strip->as_of ? closed_through(&question->life, stamp.clock)
                                                   : rows_frozen_through(question, stamp.clock);
    TRY(mark_held(job, entries, count, frozen));
    TRY(change_strip(job, entries, count));
    return job->shape->mark(job, entries, count, frozen);
}

int update_in_groups(Job *job, const Sortable *entries, size_t count) {
    for (size_t start = 0, size, groups = 1; start < count; start += size, groups++) {
        bool is_flushed = false;
        if (job->members->restamped)
            TRY(restamped_group_size(job, entries + start, count - start, &size, &is_flushed));
        else
            size = group_size(job->question, entries + start, count - start);
        TRY(add_group(job, entries + start, size));
        if (is_flushed && job->windows) /* their rowids must be from before it */
            TRY(compute_stale(job, TOP));
        if (groups % TRIM_GROUPS == 0) { /* each late row moves the slots after it */
            TRY(trim_behind(job->strip));
            TRY(trim_ahead(job->strip));
        }
    }
    return compute_stale(job, TOP);
}

int revise_at_once(Job *job, const Sortable *changes, size_t count) {
    const Sortables *sorted = &job->engine->sorted;
    TRY(mark_held(job, changes, count, -UNBOUNDED));
    TRY(revise_strip(job, changes, count));
    if (job->question->fill)
        TRY(fill_from_clock(job));
    TRY(job->shape->mark(job, sorted->items, sorted->count, -UNBOUNDED));
    return compute_stale(job, TOP);
}

/* ---- Replaying frozen anchors ---------------------------------------------------------------- */

/*
** The strip is started from before the first of them froze, and the entries near them that came
** after that are applied again.
*/

typedef struct {
    Job *job;
    Position earliest, latest; /* the least and the greatest time and rowid among the anchors */
    Rows entries;
    Sortables in_order;
    int64_t first_unseen; /* every anchor saw the entries before this rowid */

    /* A refreshed entry brings with it all that came before, in time or not. */
    int64_t first_late, last_seen, last_counted;
    bool takes_all;
} KeyReplay;

/* True for an entry that came in time for all the anchors, and before any of their own rows. */
static bool seen_by_all(const KeyReplay *replay, const Row *entry) {
    return replay->job->shape->outside_anchors
               ? !job_freezes(replay->job, replay->earliest, entry->stamp)
               : entry->at.id < replay->earliest.id;
}

/* Goes back from the first anchor until it has passed that many rows which were surely there. */
static int reach_back(KeyReplay *replay, int64_t rows, int64_t *time) {
    Job *job = replay->job;
    int64_t from = replay->earliest.time;
    Scan scan = {end_of(from), *time, true, 1, job->members->as_of, true};
    RowScan cursor = row_scan_start(job, job->source, scan);
    while (rows > 0 && row_scan_next(&cursor)) {
        const Row *entry = cursor.row;
        rows += row_removes(entry);
        rows -= !row_removes(entry) && entry->at.time < from && seen_by_all(replay, entry);
        *time = rows > 0 ? *time : entry->at.time;
    }
    return cursor.rc;
}

/* Goes back from the start of the hold's range to a value that was surely there. */
static int reach_held_value(KeyReplay *replay, const Hold *hold, int64_t *time) {
    Job *job = replay->job;
    job->strip->as_of = job->members->as_of;
    *time = saturate(replay->earliest.time - job->question->ranges[hold->range].before);
    for (bool sure = false; !sure && *time > job->engine->least_time;) {
        TRY(held_last(job, hold, *time, time, NULL));
        RowScan cursor = row_scan_at_time(job, *time);
        for (sure = true; sure && row_scan_next(&cursor);)
            sure = seen_by_all(replay, cursor.row);
        TRY(row_scan_end(&cursor));
    }
    *time = *time > job->engine->least_time ? *time : job->engine->least_time;
    return SQLITE_OK;
}

/* No row before this time bears on any anchor. */
static int find_first_time(KeyReplay *replay, int64_t *out) {
    const Job *job = replay->job;
    *out = replay->earliest.time;
    for (int i = 0; i < job->question->range_count; i++) {
        const RangeDef *range = &job->question->ranges[i];
        int64_t time =
            saturate(wide_max(replay->earliest.time - range->before, job->engine->least_time));
        if (range->rows_before > 0 && range->rows_before < ALL_ROWS)
            TRY(reach_back(replay, range->rows_before, &time));
        *out = time < *out ? time : *out;
    }
    for (size_t i = 0; i < job->program->plan.holds.count; i++) {
        int64_t time;
        TRY(reach_held_value(replay, &job->program->plan.holds.items[i], &time));
        *out = time < *out ? time : *out;
    }
    return SQLITE_OK;
}

/* Once an entry came too late for all the anchors, those in time lie at or before its clock. */
static int read_entries(KeyReplay *replay) {
    Job *job = replay->job;
    Scan scan = {.until = saturate(replay->latest.time + job->question->life.after),
                 .first_id = job->shape->outside_anchors ? 1 : replay->earliest.id,
                 .last_id = job->members->as_of,
                 .raw = true};
    TRY(find_first_time(replay, &scan.from.time));
    TRY(job->source->seek(job->source, &scan, job->error));
    for (;;) {
        const Row *entry;
        TRY(job->source->next(job->source, &entry, job->error));
        TRY(job_worked(job, 1));
        if (!entry || entry->at.time > scan.until)
            return SQLITE_OK;
        bool is_seen = seen_by_all(replay, entry);
        bool counts = !job_freezes(job, replay->latest, entry->stamp);
        int64_t id = entry->at.id;
        replay->first_unseen = !is_seen && id < replay->first_unseen ? id : replay->first_unseen;
        replay->last_counted = counts && id > replay->last_counted ? id : replay->last_counted;
        replay->last_seen = is_seen && id > replay->last_seen ? id : replay->last_seen;
        replay->first_late = !counts && id < replay->first_late ? id : replay->first_late;
        if (replay->takes_all ? id >= replay->first_unseen && id <= replay->last_counted
                              : counts && !is_seen)
            TRY(rows_add(&replay->entries, entry));
        if (!counts && entry->stamp.clock < scan.until && !job->members->restamped)
            scan.until = entry->stamp.clock;
    }
}

static int replay_entries(KeyReplay *replay) {
    Job *job = replay->job;
    for (size_t i = 0; i < job->listed_count; i++) {
        Position at = sorted_row(&job->listed[i])->at;
        replay->earliest.id = at.id < replay->earliest.id ? at.id : replay->earliest.id;
        replay->latest.id = at.id > replay->latest.id ? at.id : replay->latest.id;
    }
    replay->earliest.time = sorted_row(&job->listed[0])->at.time;
    replay->latest.time = sorted_row(&job->listed[job->listed_count - 1])->at.time;
    int rc = read_entries(replay);
    replay->takes_all = job->members->restamped && (replay->last_counted > replay->first_late ||
                                                    replay->last_seen > replay->first_unseen);
    if (rc == SQLITE_OK && replay->takes_all) {
        rows_clear(&replay->entries);
        rc = read_entries(replay);
    }
    job->source->pause(job->source);
    TRY(rc);
    Sortables *in_order = &replay->in_order;
    for (const Row *entry = replay->entries.items; in_order->count < replay->entries.count; entry++)
        TRY(array_push(in_order, (Sortable){(uint64_t)entry->at.id, entry}));
    TRY(sort_stable(in_order->items, in_order->count));
    Input earlier = *job->members;
    earlier.as_of = replay->first_unseen - 1;
    TRY(strip_start(job->strip, &earlier));
    TRY(strip_make_gap(job->strip, start_of(input_floor(&earlier)), TOP, NULL));
    if (job->shape->outside_anchors) /* no entry brings them, so they are there from the start */
        TRY(intervals_add(&job->engine->stale, (Interval){BOTTOM, TOP}));
    return update_in_groups(job, in_order->items, in_order->count);
}

int replay_frozen(Job *job) {
    KeyReplay replay = {.job = job,
                        .earliest = TOP,
                        .first_unseen = job->members->as_of + 1,
                        .first_late = INT64_MAX};
    int rc = replay_entries(&replay);
    rows_free(&replay.entries);
    array_free(&replay.in_order);
    return rc;
}
