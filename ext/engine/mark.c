#include "engine/mark.h"

#include "engine/load.h"

/* Collects intervals that come in order, to add those that touch as one. */
typedef struct {
    Stale *stale;
    Interval bounds; /* no anchor outside them is marked */
    Interval pending;
} Marker;

static int flush_marks(Marker *marker) {
    Interval pending = marker->pending;
    marker->pending = (Interval){BOTTOM, BOTTOM};
    return stale_add(marker->stale, (Interval){position_max(pending.from, marker->bounds.from),
                                               position_min(pending.to, marker->bounds.to)});
}

static inline int mark(Marker *marker, Interval interval) {
    Interval *pending = &marker->pending;
    if (position_less(pending->to, interval.from) || position_less(interval.from, pending->from)) {
        TRY(flush_marks(marker));
        *pending = interval;
    }
    pending->to = position_max(pending->to, interval.to);
    return SQLITE_OK;
}

static int64_t time_at(const Sortables *sorted, size_t index) {
    return (int64_t)signed_key((int64_t)sorted->items[index].key);
}

static int mark_by_time(Marker *marker, const Sortables *sorted, Wide before, Wide after) {
    uint64_t reach = (uint64_t)wide_min(wide_max(before + after + 1, 0), UINT64_MAX);
    const Sortable *items = sorted->items;
    for (size_t first = 0, last = 0; first < sorted->count; first = ++last) {
        while (last + 1 < sorted->count && items[last + 1].key - items[last].key <= reach)
            last++;
        TRY(mark(marker, (Interval){position_at(time_at(sorted, first) - after),
                                    position_at(time_at(sorted, last) + before + 1)}));
    }
    return flush_marks(marker);
}

/* A row also moves the edges of a shifted count range, if it lies between that and its anchor. */
static int find_holders(Job *job, const RangeDef *range, Position at, Interval *out) {
    int64_t back = range->rows_after > 0 ? range->rows_after : 0;
    int64_t ahead = range->rows_before > 0 ? range->rows_before : 0;
    TRY(step(job, at, -back, position_at(at.time - range->after), &out->from));
    TRY(step(job, position_after(at), ahead, position_at(at.time + range->before + 1), &out->to));
    if (job->engine->question->shape != SHAPE_ROWS)
        *out = (Interval){start_of(out->from.time), end_of(out->to.time)};
    return SQLITE_OK;
}

static int mark_by_count(Job *job, Marker *marker, const RangeDef *range) {
    const Sortables *sorted = &job->engine->sorted;
    for (size_t i = 0; i < sorted->count; i++) {
        Interval holders;
        TRY(find_holders(job, range, row_place(sorted_row(&sorted->items[i])), &holders));
        TRY(mark(marker, holders));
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
    for (size_t i = 0; i < sorted->count && time_at(sorted, i) <= before.time; i++) {
        Position at = row_place(sorted_row(&sorted->items[i]));
        Interval own = {at, position_after(at)};
        index = strip_find(strip, own.to, index);
        if (!strip_gap_at(strip, own.to) && i + 1 < sorted->count)
            own.to = index < strip->count ? strip_at(strip, index) : own.to;
        TRY(mark(marker, own));
    }
    return flush_marks(marker);
}

static bool holds_anchor(const RangeDef *range) {
    return range->before >= 0 && range->after >= 0;
}

int mark_stale(Job *job, Wide frozen) {
    const Question *question = job->engine->question;
    const Sortables *sorted = &job->engine->sorted;
    Marker marker = {.stale = &job->engine->stale, .bounds = {position_at(frozen + 1), TOP}};
    if (job->listed) { /* each is computed once, after it has come and before it freezes */
        Interval all = {start_of(time_at(sorted, 0)), end_of(time_at(sorted, sorted->count - 1))};
        return question->shape == SHAPE_ROWS ? stale_add(marker.stale, all) : SQLITE_OK;
    }
    if (question->shape == SHAPE_GRID)
        return mark_by_time(&marker, sorted, 0, question->life.after);
    if (job->wanted.flushed <= job->done.flushed)
        marker.bounds.to = position_at(job->wanted.through + 1);
    Position unmarked = TOP;
    for (const RangeDef *range = question->ranges; range < question->ranges + question->range_count;
         range++) {
        TRY(range->counts_rows ? mark_by_count(job, &marker, range)
                               : mark_by_time(&marker, sorted, range->before, range->after));
        if (holds_anchor(range))
            unmarked = marker.bounds.from;
    }
    marker.bounds.from = BOTTOM;
    return question->shape == SHAPE_ROWS ? mark_own(job, &marker, unmarked) : SQLITE_OK;
}
