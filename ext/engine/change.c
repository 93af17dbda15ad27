/* engine/change: stale, change, mark. */
#include "engine/internal.h"

/* ---- Stale ----------------------------------------------------------------------------------- */

/* The anchors whose results are out of date, as intervals of positions. */

/* The first interval that does not end before the position. */
static size_t first_reaching(const Stale *stale, Position at) {
    size_t low = stale->start, high = stale->count;
    if (low == high || position_less(stale->items[high - 1].to, at))
        return high;
    SKIP_WHILE(low, high, position_less(stale->items[low].to, at));
    return low;
}

int stale_add(Stale *stale, Interval interval) {
    if (!position_less(interval.from, interval.to))
        return SQLITE_OK;
    if (stale->start == stale->count)
        stale->start = stale->count = 0;
    TRY(array_reserve(stale, stale->count + 1));
    Interval *items = stale->items;
    size_t first = first_reaching(stale, interval.from), end = first;
    for (; end < stale->count && !position_less(interval.to, items[end].from); end++) {
        if (position_less(items[end].from, interval.from))
            interval.from = items[end].from;
        if (position_less(interval.to, items[end].to))
            interval.to = items[end].to;
    }
    if (end != first + 1 && end < stale->count)
        memmove(items + first + 1, items + end, (stale->count - end) * sizeof *items);
    stale->count = stale->count + 1 - (end - first);
    items[first] = interval;
    return SQLITE_OK;
}

bool stale_take(Stale *stale, Position before, Interval *out) {
    if (stale->start == stale->count || !position_less(stale->items[stale->start].from, before))
        return false;
    Interval *first = &stale->items[stale->start];
    *out = *first;
    if (position_less(before, first->to))
        out->to = first->from = before;
    else
        stale->start++;
    return true;
}

/* ---- Change ---------------------------------------------------------------------------------- */

/* Applies new entries to a job's strip. */

/* A change inside a gap only spoils the gap's fold, as a later load reads the source anyway. */
static bool falls_in_gap(Strip *strip, Position at) {
    Gap *gap = strip_gap_at(strip, at);
    if (gap)
        strip_unfold(strip, gap);
    return gap != NULL;
}

/* Puts the new rows among these entries, which are in order of time, into the strip. */
static int add_piece(Job *job, const Sortable *entries, size_t count, size_t *corrections) {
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
static int change_add_rows(Job *job, size_t *corrections) {
    const Sortables *sorted = &job->engine->sorted;
    *corrections = 0;
    for (size_t start = 0, size; start < sorted->count; start += size) {
        size = sorted->count - start < LONG_TAIL_ROWS ? sorted->count - start : LONG_TAIL_ROWS;
        TRY(add_piece(job, sorted->items + start, size, corrections));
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
static int forget_corrected(Job *job, const Sortable *entries, size_t count) {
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
    TRY(change_add_rows(job, &corrections));
    job->strip->as_of = sorted_row(&entries[count - 1])->at.id;
    if (corrections == 0)
        return SQLITE_OK;
    TRY(sort_by_place(sorted));
    return corrections <= FEW_CORRECTIONS ? correct_each(job, entries, count)
                                          : forget_corrected(job, entries, count);
}

/* ---- Mark ------------------------------------------------------------------------------------ */

/* Works out which anchors a group of new entries has made stale. */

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
