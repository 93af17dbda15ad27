/*
** What a group of new entries changes: the rows of the strip, and the set of anchors that are
** stale. That set is kept as intervals of positions, so marking an anchor does not load it.
*/
#include "engine/internal.h"

/* ---- Sets of intervals ----------------------------------------------------------------------- */

/* The first interval that does not end before the position. */
static size_t first_reaching(const Intervals *set, Position at) {
    size_t low = set->start, high = set->count;
    if (low == high || position_less(set->items[high - 1].to, at))
        return high;
    SKIP_WHILE(low, high, position_less(set->items[low].to, at));
    return low;
}

int intervals_add(Intervals *set, Interval interval) {
    if (!position_less(interval.from, interval.to))
        return SQLITE_OK;
    if (set->start == set->count)
        set->start = set->count = 0;
    TRY(array_reserve(set, set->count + 1));
    Interval *items = set->items;
    size_t first = first_reaching(set, interval.from), end = first;
    for (; end < set->count && !position_less(interval.to, items[end].from); end++) {
        if (position_less(items[end].from, interval.from))
            interval.from = items[end].from;
        if (position_less(interval.to, items[end].to))
            interval.to = items[end].to;
    }
    if (end != first + 1 && end < set->count)
        memmove(items + first + 1, items + end, (set->count - end) * sizeof *items);
    set->count = set->count + 1 - (end - first);
    items[first] = interval;
    return SQLITE_OK;
}

bool intervals_take(Intervals *set, Position before, Interval *out) {
    if (set->start == set->count || !position_less(set->items[set->start].from, before))
        return false;
    Interval *first = &set->items[set->start];
    *out = *first;
    if (position_less(before, first->to))
        out->to = first->from = before;
    else
        set->start++;
    return true;
}

/* ---- Changing the strip ---------------------------------------------------------------------- */

/* A change inside a gap only spoils its partial aggregate, as a load reads the source anyway. */
static bool falls_in_gap(Strip *strip, Position at) {
    Gap *gap = strip_gap_at(strip, at);
    if (gap)
        strip_unfold(strip, gap);
    return gap != NULL;
}

/* Puts the new rows among these entries, which are in order of time, into the strip. */
static int place_piece(Job *job, const Sortable *entries, size_t count, size_t *corrections) {
    Strip *strip = job->strip;
    const Question *question = job->engine->question;
    TRY(array_reserve(&job->engine->placed, count));
    Sortable *placed = job->engine->placed.items, *next = placed;
    bool meets_gaps =
        strip_gap_after(strip, start_of(sorted_row(entries)->at.time)) < strip->gaps.count;
    for (const Sortable *entry = entries; entry < entries + count; entry++) {
        const Row *row = sorted_row(entry);
        if (row->kind != KIND_ROW)
            ++*corrections;
        else if (is_member(question, row) && !(meets_gaps && falls_in_gap(strip, row->at)))
            *next++ = *entry;
    }
    TRY(strip_insert(strip, placed, (size_t)(next - placed), job->error));
    return job_worked(job, 2 * count);
}

/* In pieces, as a query on a table may bring millions of rows at once, and can be interrupted. */
static int place_new_rows(Job *job, size_t *corrections) {
    const Sortables *sorted = &job->engine->sorted;
    *corrections = 0;
    for (size_t start = 0, size; start < sorted->count; start += size) {
        size = sorted->count - start < LONG_TAIL_ROWS ? sorted->count - start : LONG_TAIL_ROWS;
        TRY(place_piece(job, sorted->items + start, size, corrections));
    }
    return SQLITE_OK;
}

static int put_revised(Job *job, const Row *entry) {
    Row row = *entry;
    row.at = row_place(entry);
    return strip_insert(job->strip, &(Sortable){0, &row}, 1, job->error);
}

/* A row that an UPDATE leaves under this key stays a member if it was one, and else stays out. */
static int correct_each(Job *job, const Sortable *entries, size_t count) {
    Strip *strip = job->strip;
    for (size_t i = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (entry->kind == KIND_ROW || falls_in_gap(strip, row_place(entry)))
            continue;
        int64_t index = strip_row_at(strip, row_place(entry), strip->count);
        if (index != NO_ROW)
            strip_remove(strip, index);
        bool stays = is_update(entries, i, count);
        i += stays;
        if (stays ? index != NO_ROW
                  : entry->kind == KIND_REVISE && is_member(job->engine->question, entry))
            TRY(put_revised(job, sorted_row(&entries[i])));
    }
    return SQLITE_OK;
}

/* Each correction moves the slots after it, so where there are many, the rows are loaded again. */
static int unload_corrected(Job *job, const Sortable *entries, size_t count) {
    Position from = TOP, to = BOTTOM;
    for (size_t i = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (entry->kind == KIND_ROW)
            continue;
        from = position_min(from, row_place(entry));
        to = position_max(to, position_after(row_place(entry)));
    }
    return strip_make_gap(job->strip, from, to, NULL);
}

static int sort_by_place(Sortables *entries) {
    for (size_t i = 0; i < entries->count; i++)
        entries->items[i].key = (uint64_t)row_target(sorted_row(&entries->items[i]));
    TRY(sort_stable(entries->items, entries->count));
    return rows_sort_by_time(entries->items, entries->count);
}

int change_strip(Job *job, const Sortable *entries, size_t count) {
    size_t corrections;
    Sortables *sorted = &job->engine->sorted;
    TRY(array_reserve(sorted, count));
    sorted->count = count;
    TRY(engine_sort_by_time(job->engine, entries, count, sorted->items, job->error));
    held_forget(job->strip, sorted_row(sorted->items)->at.time);
    TRY(place_new_rows(job, &corrections));
    ASSERT(sorted_row(entries)->at.id > job->strip->as_of);
    job->strip->as_of = sorted_row(&entries[count - 1])->at.id;
    if (corrections == 0)
        return SQLITE_OK;
    TRY(sort_by_place(sorted));
    return corrections <= FEW_CORRECTIONS ? correct_each(job, entries, count)
                                          : unload_corrected(job, entries, count);
}

static int keep_last_changes(Sortables *sorted, const Sortable *changes, size_t count) {
    TRY(array_reserve(sorted, count));
    memcpy(sorted->items, changes, count * sizeof *changes);
    sorted->count = count;
    TRY(sort_by_place(sorted));
    sorted->count = 0;
    for (const Sortable *change = sorted->items, *end = change + count; change < end; change++)
        if (change + 1 == end || position_less(sorted_row(change)->at, sorted_row(change + 1)->at))
            sorted->items[sorted->count++] = *change;
    return SQLITE_OK;
}

/* As with corrections, only a few rows are taken out one by one. It works from the back. */
static int remove_changed(Strip *strip, const Sortables *changes) {
    int64_t index = strip->count;
    for (size_t i = changes->count, removed = 0; i-- > 0;) {
        Position at = sorted_row(&changes->items[i])->at;
        int64_t found = falls_in_gap(strip, at) ? NO_ROW : strip_row_at(strip, at, index);
        if (found == NO_ROW)
            continue;
        if (++removed > FEW_CORRECTIONS && strip->count - found > FEW_CORRECTIONS)
            return strip_make_gap(strip, sorted_row(changes->items)->at, position_after(at), NULL);
        strip_remove(strip, index = found);
    }
    return SQLITE_OK;
}

int revise_strip(Job *job, const Sortable *changes, size_t count) {
    TRY(keep_last_changes(&job->engine->sorted, changes, count));
    job->strip->as_of = job->pass->members->through;
    held_forget(job->strip, sorted_row(job->engine->sorted.items)->at.time);
    TRY(remove_changed(job->strip, &job->engine->sorted));
    return place_new_rows(job, &(size_t){0});
}

/* ---- Marking stale anchors ------------------------------------------------------------------- */

/* Collects intervals that come in order, to add those that touch as one. */
typedef struct {
    Intervals *stale;
    Interval bounds; /* no anchor outside them is marked */
    Interval pending;
} Marker;

static int flush_marks(Marker *marker) {
    Interval pending = marker->pending;
    marker->pending = (Interval){BOTTOM, BOTTOM};
    return intervals_add(marker->stale, (Interval){position_max(pending.from, marker->bounds.from),
                                                   position_min(pending.to, marker->bounds.to)});
}

static inline int mark_interval(Marker *marker, Interval interval) {
    Interval *pending = &marker->pending;
    if (position_less(pending->to, interval.from) || position_less(interval.from, pending->from)) {
        TRY(flush_marks(marker));
        *pending = interval;
    }
    pending->to = position_max(pending->to, interval.to);
    return SQLITE_OK;
}

static int64_t sorted_time(const Sortables *sorted, size_t index) {
    return (int64_t)signed_key((int64_t)sorted->items[index].key);
}

static int mark_by_time(Marker *marker, const Sortables *sorted, const RangeDef *range) {
    Wide after = range->after;
    uint64_t reach = (uint64_t)wide_min(wide_max(range->before + after + 1, 0), UINT64_MAX);
    const Sortable *items = sorted->items;
    for (size_t first = 0, last = 0; first < sorted->count; first = ++last) {
        while (last + 1 < sorted->count && items[last + 1].key - items[last].key <= reach)
            last++;
        Wide end = range_last_anchor(range, sorted_time(sorted, last)) + 1;
        TRY(mark_interval(
            marker, (Interval){position_at(sorted_time(sorted, first) - after), position_at(end)}));
    }
    return flush_marks(marker);
}

/* A row also moves the edges of a shifted count range, if it lies between that and its anchor. */
static int find_holders(Job *job, const RangeDef *range, Position at, Interval *out) {
    int64_t back = range->rows_after > 0 ? range->rows_after : 0;
    int64_t ahead = range->rows_before > 0 ? range->rows_before : 0;
    TRY(step_rows(job, at, -back, position_at(at.time - range->after), &out->from));
    TRY(step_rows(job, position_after(at), ahead,
                  position_at(range_last_anchor(range, at.time) + 1), &out->to));
    if (job->shape->outside_anchors)
        *out = (Interval){start_of(out->from.time), end_of(out->to.time)};
    return SQLITE_OK;
}

static int mark_by_count(Job *job, Marker *marker, const RangeDef *range) {
    const Sortables *sorted = &job->engine->sorted;
    for (size_t i = 0; i < sorted->count; i++) {
        Interval holders;
        TRY(find_holders(job, range, row_place(sorted_row(&sorted->items[i])), &holders));
        TRY(mark_interval(marker, holders));
        /* The entries from here to the interval's end add nothing, but for the last of them. */
        while (i + 2 < sorted->count &&
               position_less(row_place(sorted_row(&sorted->items[i + 2])), holders.to))
            i++;
    }
    return flush_marks(marker);
}

/* The entries' own rows, where no range has marked them. Neighbours in the strip are joined. */
static int mark_own(Job *job, Marker *marker, Position before) {
    const Sortables *sorted = &job->engine->sorted;
    const Strip *strip = job->strip;
    int64_t index = strip->count;
    for (size_t i = 0; i < sorted->count && sorted_time(sorted, i) <= before.time; i++) {
        Position at = row_place(sorted_row(&sorted->items[i]));
        Interval own = {at, position_after(at)};
        index = strip_find(strip, own.to, index);
        if (!strip_gap_at(strip, own.to) && i + 1 < sorted->count)
            own.to = index < strip->count ? strip_at(strip, index) : own.to;
        TRY(mark_interval(marker, own));
    }
    return flush_marks(marker);
}

static Marker marker_after(Job *job, Wide frozen) {
    return (Marker){.stale = &job->engine->stale, .bounds = {position_at(frozen + 1), TOP}};
}

/* Marks the anchors that are wanted, and have one of the entries in a range. */
static int mark_holders(Job *job, Marker *marker) {
    const Question *question = job->engine->question;
    if (job->wanted.flushed <= job->done.flushed)
        marker->bounds.to = position_at(job->wanted.through + 1);
    for (int i = 0; i < question->range_count; i++) {
        const RangeDef *range = &question->ranges[i];
        TRY(range->counts_rows ? mark_by_count(job, marker, range)
                               : mark_by_time(marker, &job->engine->sorted, range));
    }
    return SQLITE_OK;
}

static bool has_range_around_anchor(const Question *question) {
    for (int i = 0; i < question->range_count; i++)
        if (question->ranges[i].before >= 0 && question->ranges[i].after >= 0)
            return true;
    return false;
}

/* ---- Counting late corrections --------------------------------------------------------------- */

/* Looks through the anchors that there were before this entry. A deleted row's own result goes. */
static int find_frozen(Job *job, const Row *entry, Interval within, bool *found) {
    Input *anchors = job->pass->anchors;
    Source *source = anchors ? job_open(job, anchors) : job->source;
    Scan scan = {within.from, within.to.time, false, 1, anchors ? anchors->as_of : entry->at.id - 1,
                 false};
    const Row *anchor;
    int rc = source->seek(source, &scan, job->error);
    while (rc == SQLITE_OK && !*found &&
           (rc = source->next(source, &anchor, job->error)) == SQLITE_OK && anchor &&
           position_less(anchor->at, within.to))
        *found = (anchors || anchor->at.id != row_target(entry)) &&
                 job_freezes(job, anchor->at, job->done);
    source->pause(source);
    return rc;
}

static bool interval_touches(Interval interval, Position at) {
    return !position_less(at, interval.from) && !position_less(interval.to, at);
}

/*
** Says whether a frozen anchor has the corrected row in this range. `clear` is an interval that is
** known to have no frozen anchor, which saves neighbouring corrections from reading the same rows.
*/
static int range_is_frozen(Job *job, const RangeDef *range, const Row *entry, Interval *clear,
                           bool *found) {
    Wide last = range_last_anchor(range, saturate((Wide)entry->at.time - range->open_start));
    Interval holders = {position_at(entry->at.time - range->after + range->open_end),
                        position_at(last + 1)};
    Wide frozen = rows_frozen_through(job->engine->question, job->done.clock);
    Position end = job->done.flushed ? TOP : position_at(frozen + 1);
    if (range->counts_rows && position_less(holders.from, end))
        TRY(find_holders(job, range, row_place(entry), &holders));
    holders.from = position_max(holders.from, start_of(job->engine->least_time));
    holders.to = position_min(holders.to, end);
    Interval unknown = holders;
    if (interval_touches(*clear, holders.from))
        unknown.from = clear->to;
    else if (interval_touches(*clear, holders.to))
        unknown.to = clear->from;
    else
        *clear = (Interval){holders.from, holders.from};
    if (!position_less(unknown.from, unknown.to))
        return SQLITE_OK;
    TRY(find_frozen(job, entry, unknown, found));
    if (!*found)
        *clear = (Interval){position_min(clear->from, holders.from),
                            position_max(clear->to, holders.to)};
    return SQLITE_OK;
}

/* The group's stamp serves for all its entries, since one that is later is in no frozen range. */
static int count_late_corrections(Job *job, const Sortable *entries, size_t count) {
    const Question *question = job->engine->question;
    Interval clear = {BOTTOM, BOTTOM};
    for (size_t i = 0; job->pass->late && i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (!job_counts(job, entry))
            continue;
        bool late = entry->kind == KIND_RETRACT && !job->shape->outside_anchors &&
                    job_freezes(job, row_place(entry), entry->stamp);
        for (int range = 0; range < question->range_count && !late; range++)
            TRY(range_is_frozen(job, &question->ranges[range], entry, &clear, &late));
        job->pass->late->count += late;
        TRY(job_worked(job, 1));
    }
    return SQLITE_OK;
}

/* ---- Marking, for each shape ----------------------------------------------------------------- */

/* In a replay each anchor is computed once, after it has come and before it freezes. */
int rows_mark(Job *job, const Sortable *entries, size_t count, Wide frozen) {
    const Sortables *sorted = &job->engine->sorted;
    Marker marker = marker_after(job, frozen);
    if (!job_marks_holders(job))
        return intervals_add(marker.stale, (Interval){start_of(sorted_time(sorted, 0)),
                                                      end_of(sorted_time(sorted, count - 1))});
    TRY(count_late_corrections(job, entries, count));
    TRY(mark_holders(job, &marker));
    Position unmarked = has_range_around_anchor(job->engine->question) ? marker.bounds.from : TOP;
    marker.bounds.from = BOTTOM;
    return mark_own(job, &marker, unmarked);
}

/* In a replay all the anchors are stale from the start. */
int join_mark(Job *job, const Sortable *entries, size_t count, Wide frozen) {
    Marker marker = marker_after(job, frozen);
    if (!job_marks_holders(job))
        return SQLITE_OK;
    TRY(count_late_corrections(job, entries, count));
    return mark_holders(job, &marker);
}

int mark_starts(Job *job, Wide reach, Wide frozen) {
    Marker marker = marker_after(job, frozen);
    return mark_by_time(&marker, &job->engine->sorted, &(RangeDef){.after = reach});
}
