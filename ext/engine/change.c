/*
** What a group of new entries changes: the rows of the strip, and the set of anchors that are
** stale. That set is kept as intervals of positions, so marking an anchor does not load it.
*/
#include "engine/internal.h"

/* ---- Changing the strip ---------------------------------------------------------------------- */

/* Puts the new rows among these entries, which are in order of time, into the strip. */
static int place_piece(Job *job, const Sortable *entries, size_t count, size_t *corrections) {
    Strip *strip = job->strip;
    const Question *question = job->question;
    TRY(array_reserve(&job->engine->placed, count));
    Sortable *placed = job->engine->placed.items, *next = placed;
    bool meets_gaps =
        strip_gap_after(strip, start_of(sorted_row(entries)->at.time)) < strip->gaps.count;
    for (const Sortable *entry = entries; entry < entries + count; entry++) {
        const Row *row = sorted_row(entry);
        if (row->kind != KIND_ROW)
            ++*corrections;
        else if (is_member(question, row) && !(meets_gaps && strip_touch_gap(strip, row->at)))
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

/* A row that an UPDATE leaves under this key stays a member if it was one, and else stays out. */
static int correct_each(Job *job, const Sortable *entries, size_t count) {
    Strip *strip = job->strip;
    for (size_t i = 0; i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (entry->kind == KIND_ROW || strip_touch_gap(strip, row_place(entry)))
            continue;
        int64_t index = strip_row_at(strip, row_place(entry), strip->count);
        if (index != NO_ROW)
            strip_remove(strip, index);
        bool stays = is_update(entries, i, count);
        i += stays;
        Row revised = *sorted_row(&entries[i]);
        revised.at = row_place(&revised);
        if (stays ? index != NO_ROW : entry->kind == KIND_REVISE && is_member(job->question, entry))
            TRY(strip_insert(strip, &(Sortable){0, &revised}, 1, job->error));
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
    strip_forget_held(job->strip, sorted_row(sorted->items)->at.time);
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
        int64_t found = strip_touch_gap(strip, at) ? NO_ROW : strip_row_at(strip, at, index);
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
    job->strip->as_of = job->members->through;
    strip_forget_held(job->strip, sorted_row(job->engine->sorted.items)->at.time);
    TRY(remove_changed(job->strip, &job->engine->sorted));
    return place_new_rows(job, &(size_t){0});
}

/* ---- Marking stale anchors ------------------------------------------------------------------- */

/* Marks the part of the interval that lies within the bounds. */
static int mark_within(Job *job, Interval bounds, Position from, Position to) {
    return intervals_add(&job->engine->stale,
                         (Interval){position_max(from, bounds.from), position_min(to, bounds.to)});
}

static int64_t sorted_time(const Sortables *sorted, size_t index) {
    return (int64_t)signed_key((int64_t)sorted->items[index].key);
}

int mark_by_time(Job *job, const RangeDef *range, Interval bounds) {
    const Sortables *sorted = &job->engine->sorted;
    uint64_t reach = (uint64_t)wide_min(wide_max(range->before + range->after + 1, 0), UINT64_MAX);
    const Sortable *items = sorted->items;
    for (size_t first = 0, last = 0; first < sorted->count; first = ++last) {
        while (last + 1 < sorted->count && items[last + 1].key - items[last].key <= reach)
            last++;
        TRY(mark_within(job, bounds, position_at(sorted_time(sorted, first) - range->after),
                        position_at(range_last_anchor(range, sorted_time(sorted, last)) + 1)));
    }
    return SQLITE_OK;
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

static int mark_by_count(Job *job, const RangeDef *range, Interval bounds) {
    const Sortables *sorted = &job->engine->sorted;
    for (size_t i = 0; i < sorted->count; i++) {
        Interval holders;
        TRY(find_holders(job, range, row_place(sorted_row(&sorted->items[i])), &holders));
        TRY(mark_within(job, bounds, holders.from, holders.to));
        /* The entries from here to the interval's end add nothing, but for the last of them. */
        while (i + 2 < sorted->count &&
               position_less(row_place(sorted_row(&sorted->items[i + 2])), holders.to))
            i++;
    }
    return SQLITE_OK;
}

/* The entries' own rows, up to the time `last`. Neighbours in the strip are joined. */
static int mark_own(Job *job, int64_t last, Interval bounds) {
    const Sortables *sorted = &job->engine->sorted;
    const Strip *strip = job->strip;
    int64_t index = strip->count;
    for (size_t i = 0; i < sorted->count && sorted_time(sorted, i) <= last; i++) {
        Position at = row_place(sorted_row(&sorted->items[i])), end = position_after(at);
        index = strip_find(strip, end, index);
        if (!strip_gap_at(strip, end) && i + 1 < sorted->count && index < strip->count)
            end = strip_at(strip, index);
        TRY(mark_within(job, bounds, at, end));
    }
    return SQLITE_OK;
}

/* ---- Counting late corrections --------------------------------------------------------------- */

/* Looks through the anchors that there were before this entry. A deleted row's own result goes. */
static int find_frozen(Job *job, const Row *entry, Interval within, bool *found) {
    Input *anchors = job->pass->anchors;
    int64_t last_id = anchors ? anchors->as_of : entry->at.id - 1;
    RowScan cursor = row_scan_start(job, anchors ? job_open(job, anchors) : job->source,
                                    (Scan){within.from, within.to.time, false, 1, last_id, false});
    while (!*found && row_scan_next(&cursor) && position_less(cursor.row->at, within.to))
        *found = (anchors || cursor.row->at.id != row_target(entry)) &&
                 job_freezes(job, cursor.row->at, job->done);
    return row_scan_end(&cursor);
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
    Wide frozen = rows_frozen_through(job->question, job->done.clock);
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
    Interval clear = {BOTTOM, BOTTOM};
    for (size_t i = 0; job->pass->late && i < count; i++) {
        const Row *entry = sorted_row(&entries[i]);
        if (!job_counts(job, entry))
            continue;
        bool late = entry->kind == KIND_RETRACT && !job->shape->outside_anchors &&
                    job_freezes(job, row_place(entry), entry->stamp);
        for (int range = 0; range < job->question->range_count && !late; range++)
            TRY(range_is_frozen(job, &job->question->ranges[range], entry, &clear, &late));
        job->pass->late->count += late;
        TRY(job_worked(job, 1));
    }
    return SQLITE_OK;
}

/* ---- Marking rows and the anchors of joins --------------------------------------------------- */

/*
** In a replay each anchor is computed once, after it has come and before it freezes. A join's are
** all stale from the start.
*/
int rows_mark(Job *job, const Sortable *entries, size_t count, Wide frozen) {
    const Sortables *sorted = &job->engine->sorted;
    bool joins = job->shape->outside_anchors, surrounds = false;
    if (!job_marks_holders(job))
        return joins ? SQLITE_OK
                     : intervals_add(&job->engine->stale,
                                     (Interval){start_of(sorted_time(sorted, 0)),
                                                end_of(sorted_time(sorted, count - 1))});
    TRY(count_late_corrections(job, entries, count));
    Interval bounds = {position_at(frozen + 1), job_wanted_end(job)};
    for (int i = 0; i < job->question->range_count; i++) {
        const RangeDef *range = &job->question->ranges[i];
        TRY(range->counts_rows ? mark_by_count(job, range, bounds)
                               : mark_by_time(job, range, bounds));
        surrounds |= range->before >= 0 && range->after >= 0;
    }
    /* A range around its anchor has marked the entries' own rows, as far as those are in bounds. */
    int64_t unmarked = surrounds ? bounds.from.time : INT64_MAX;
    return joins ? SQLITE_OK : mark_own(job, unmarked, (Interval){BOTTOM, bounds.to});
}
