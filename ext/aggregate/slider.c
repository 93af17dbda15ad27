/*
** Moves an aggregate along a key's rows: a slider for monoids, and a tracker for a bag.
**
** A slider fixes a pivot inside the interval, and keeps states outward from it: suffixes to its
** left and prefixes to its right. An interval that straddles the pivot is one of each, merged. The
** pivot moves only when an interval leaves it behind.
**
**       rows      . . . . . . . . . . . . . . . . . . . . . .
**       suffixes          <-------<-------|
**       detail        <-<-|               |
**       prefixes                          |------->
**       running                           |----------->
**                    low                pivot        high
**
** Only every SLIDER_STEP-th state is kept, so a slider stays small. The `detail` has the suffixes
** between two of those, and `running` is the prefix last used.
**
** A tracker adds and removes values at the two ends of its interval, or starts again if that is
** less work.
*/
#include "aggregate/aggregate.h"

#include <stdlib.h>

/* ---- Layouts --------------------------------------------------------------------------------- */

/* An empty layout has no array, and C allows no arithmetic on its NULL. */
static inline const Term *end_of_terms(const Layout *layout) {
    return layout->count ? layout->items + layout->count : layout->items;
}

int layout_add(Layout *layout, Term term, size_t size) {
    term.offset = layout->size;
    term.size = size;
    TRY(array_push(layout, term));
    layout->size += (size + 7) / 8 * 8;
    return SQLITE_OK;
}

void layout_merge(const Layout *layout, uint8_t *state, const uint8_t *later) {
    for (const Term *term = layout->items; term != end_of_terms(layout); term++)
        term->monoid->merge(term, state + term->offset, later + term->offset);
}

void layout_add_rows(const Layout *layout, uint8_t *state, Cells cells, int64_t low, int64_t high) {
    for (const Term *term = layout->items; term != end_of_terms(layout); term++)
        term->monoid->add(term, state + term->offset, cells, low, high);
}

/* ---- Sliders --------------------------------------------------------------------------------- */

static int64_t fewer_of(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static uint8_t *state_at(const StateList *list, const Layout *layout, int64_t index) {
    return list->states.items + (size_t)index * layout->size;
}

static int reserve_states(StateList *list, const Layout *layout, int64_t last) {
    return array_reserve(&list->states, ((size_t)last + 1) * layout->size);
}

/* Extends suffixes that end at `end` and grow by `step` rows, until the `last`-th is valid. */
static int extend_left(StateList *list, const Layout *layout, Cells cells, int64_t end,
                       int64_t step, int64_t last) {
    int64_t valid = list->count - 1;
    if (last <= valid)
        return SQLITE_OK;
    TRY(reserve_states(list, layout, last));
    for (const Term *term = layout->items; term != end_of_terms(layout); term++)
        term->monoid->extend(term, state_at(list, layout, valid) + term->offset, layout->size,
                             cells, end - valid * step, step, last - valid);
    list->count = last + 1;
    return SQLITE_OK;
}

static int start_states(StateList *list, const Layout *layout, const uint8_t *first) {
    TRY(reserve_states(list, layout, 0));
    if (first)
        memcpy(list->states.items, first, layout->size);
    else
        memset(list->states.items, 0, layout->size);
    list->count = 1;
    return SQLITE_OK;
}

/* Makes the detail cover the suffix of this length. */
static int find_suffix(Slider *slider, const Layout *layout, Cells cells, int64_t length) {
    int64_t steps = length / SLIDER_STEP, rest = length % SLIDER_STEP;
    if (slider->detail.count == 0 || slider->detail_steps != steps) {
        TRY(extend_left(&slider->suffixes, layout, cells, slider->pivot, SLIDER_STEP, steps));
        TRY(start_states(&slider->detail, layout, state_at(&slider->suffixes, layout, steps)));
        slider->detail_steps = steps;
    }
    return extend_left(&slider->detail, layout, cells, slider->pivot - length + rest, 1, rest);
}

/* Makes the running prefix this long, starting from the nearest one that is valid. */
static int advance_prefix(Slider *slider, const Layout *layout, Cells cells, int64_t length) {
    StateList *prefixes = &slider->prefixes;
    uint8_t *running = slider->running.items;
    int64_t nearest = fewer_of(length / SLIDER_STEP, prefixes->count - 1),
            rows = slider->running_rows;
    if (length >= prefixes->count * SLIDER_STEP)
        TRY(reserve_states(prefixes, layout, length / SLIDER_STEP));
    if (rows > length || rows < nearest * SLIDER_STEP) {
        memcpy(running, state_at(prefixes, layout, nearest), layout->size);
        rows = nearest * SLIDER_STEP;
    }
    while (rows < length) {
        int64_t mark = prefixes->count * SLIDER_STEP, next = fewer_of(length, mark);
        layout_add_rows(layout, running, cells, slider->pivot + rows, slider->pivot + next);
        if (next == mark)
            memcpy(state_at(prefixes, layout, prefixes->count++), running, layout->size);
        rows = next;
    }
    slider->running_rows = rows;
    return SQLITE_OK;
}

/* The pivot stays behind the newest rows, so a slightly late one spoils only short prefixes. */
static int place_pivot(Slider *slider, const Layout *layout, int64_t low, int64_t high) {
    slider->placed = false;
    TRY(start_states(&slider->prefixes, layout, NULL));
    TRY(start_states(&slider->suffixes, layout, NULL));
    TRY(array_reserve(&slider->running, layout->size));
    slider->pivot = high - (high - low) / 4;
    slider->running_rows = -1;
    slider->detail.count = 0;
    slider->placed = true;
    return SQLITE_OK;
}

/* Gets the states ready for the first span, and takes as many spans as they serve. */
static int plan_slide(Slider *slider, const Layout *layout, Slide *slide) {
    const Span *spans = slide->spans;
    if (!slider->placed || spans->low > slider->pivot || spans->high < slider->pivot)
        TRY(place_pivot(slider, layout, spans->low, spans->high));
    ASSERT(spans->low <= slider->pivot && slider->pivot <= spans->high);
    TRY(find_suffix(slider, layout, slide->cells, slider->pivot - spans->low));
    TRY(advance_prefix(slider, layout, slide->cells, spans->high - slider->pivot));
    slide->suffixes = slider->detail.states.items;
    slide->start = slider->pivot - slider->detail_steps * SLIDER_STEP;
    slide->prefix = slider->running.items;
    slide->end = spans->high;

    /* The running prefix must stop short of the next state that has to be kept. */
    int64_t limit = fewer_of(spans->high + 2 * (int64_t)SLIDER_STEP,
                             slider->pivot + slider->prefixes.count * SLIDER_STEP);
    size_t count = 1;
    while (count < slide->count && spans[count].high >= spans[count - 1].high &&
           spans[count].high < limit &&
           (uint64_t)(slide->start - spans[count].low) < (uint64_t)slider->detail.count)
        count++;
    slide->count = count;
    slider->running_rows = spans[count - 1].high - slider->pivot;
    return SQLITE_OK;
}

/* At the start of a key, each span is the one before it and one more row. */
static void summarise_short(const Layout *layout, Cells cells, const Span *span, const Span *before,
                            uint8_t *state) {
    bool grows = before && before->low == span->low && before->high <= span->high;
    if (grows)
        memcpy(state, state - layout->size, layout->size);
    else
        memset(state, 0, layout->size);
    layout_add_rows(layout, state, cells, grows ? before->high : span->low, span->high);
}

int slider_summarise(Slider *slider, const Layout *layout, Cells cells, const Span *spans,
                     size_t count, uint8_t *out) {
    for (size_t done = 0; done < count;) {
        const Span *span = &spans[done];
        ASSERT(span->low <= span->high);
        uint8_t *state = out + done * layout->size;
        if (span_is_short(span)) {
            summarise_short(layout, cells, span, done++ ? span - 1 : NULL, state);
            continue;
        }
        Slide slide = {cells, span, count - done, layout->size, .out = state};
        TRY(plan_slide(slider, layout, &slide));
        for (const Term *term = layout->items; term != end_of_terms(layout); term++)
            term->monoid->slide(term, &slide);
        done += slide.count;
    }
    return SQLITE_OK;
}

void slider_spliced(Slider *slider, int64_t index, int64_t removed, int64_t added) {
    if (!slider->placed)
        return;
    if (index >= slider->pivot) {
        int64_t rows = index - slider->pivot; /* in the longest prefix that still holds */
        slider->prefixes.count = fewer_of(slider->prefixes.count, rows / SLIDER_STEP + 1);
        if (slider->running_rows > rows)
            slider->running_rows = -1;
    } else if (index + removed <= slider->pivot) {
        int64_t rows = slider->pivot - index - removed; /* in the longest suffix that does */
        slider->suffixes.count = fewer_of(slider->suffixes.count, rows / SLIDER_STEP + 1);
        if (slider->detail_steps * SLIDER_STEP + slider->detail.count - 1 > rows)
            slider->detail.count = 0;
        slider->pivot += added - removed;
    } else {
        slider->placed = false;
    }
}

size_t slider_bytes(const Slider *slider) {
    return slider->prefixes.states.capacity + slider->suffixes.states.capacity +
           slider->detail.states.capacity + slider->running.capacity;
}

void slider_free(Slider *slider) {
    array_free(&slider->prefixes.states);
    array_free(&slider->suffixes.states);
    array_free(&slider->detail.states);
    array_free(&slider->running);
    *slider = (Slider){0};
}

/* ---- Trackers -------------------------------------------------------------------------------- */

static bool bag_takes(const Term *term, const Value *row) {
    return term_takes(term, row) && value_present(term_arg(term, row, 0));
}

int tracker_add(Tracker *tracker, const Term *term, const Value *row) {
    ASSERT(!row_is_placeholder(row) || !row->bytes); /* a bag cannot take a partial aggregate */
    return bag_takes(term, row) ? term->bag->add(term, tracker->bag, term_arg(term, row, 0))
                                : SQLITE_OK;
}

void tracker_remove(Tracker *tracker, const Term *term, const Value *row) {
    if (bag_takes(term, row))
        term->bag->remove(term, tracker->bag, term_arg(term, row, 0));
}

static void tracker_restart(Tracker *tracker, const Term *term, int64_t index) {
    if (tracker->bag)
        term->bag->clear(tracker->bag);
    tracker->low = tracker->high = index;
}

static int64_t step_towards(int64_t from, int64_t to) {
    return llabs(to - from) <= TRACKER_STEP ? to
                                            : from + (to > from ? TRACKER_STEP : -TRACKER_STEP);
}

int tracker_move(Tracker *tracker, const Term *term, Cells cells, int64_t low, int64_t high) {
    if (!tracker->bag)
        tracker->bag = allocate_zeroed(term->bag->size);
    if (!tracker->bag)
        return SQLITE_NOMEM;
    if (llabs(low - tracker->low) + llabs(high - tracker->high) > high - low + 2)
        tracker_restart(tracker, term, low);
    low = step_towards(tracker->low, low);
    high = step_towards(tracker->high, high);
    while (tracker->high < high)
        TRY(tracker_add(tracker, term, cells_row(cells, tracker->high++)));
    while (tracker->low > low)
        TRY(tracker_add(tracker, term, cells_row(cells, --tracker->low)));
    while (tracker->high > high)
        tracker_remove(tracker, term, cells_row(cells, --tracker->high));
    while (tracker->low < low)
        tracker_remove(tracker, term, cells_row(cells, tracker->low++));
    return SQLITE_OK;
}

static void prefetch_row(const Tracker *tracker, const Term *term, const Value *row) {
    if (bag_takes(term, row))
        term->bag->prefetch(term, tracker->bag, term_arg(term, row, 0));
}

void tracker_prefetch(const Tracker *tracker, const Term *term, Cells cells, const Span *span) {
    if (!term->bag->prefetch)
        return;
    if (span->high > tracker->high)
        prefetch_row(tracker, term, cells_row(cells, span->high - 1));
    if (span->low > tracker->low)
        prefetch_row(tracker, term, cells_row(cells, span->low - 1));
}

int tracker_inserted(Tracker *tracker, const Term *term, Cells cells, int64_t index) {
    if (index >= tracker->high)
        return SQLITE_OK;
    tracker->high++;
    if (index > tracker->low)
        return tracker_add(tracker, term, cells_row(cells, index));
    tracker->low++;
    return SQLITE_OK;
}

void tracker_removing(Tracker *tracker, const Term *term, Cells cells, int64_t index) {
    if (index >= tracker->high)
        return;
    tracker->high--;
    if (index >= tracker->low)
        tracker_remove(tracker, term, cells_row(cells, index));
    else
        tracker->low--;
}

void tracker_spliced(Tracker *tracker, const Term *term, int64_t index, int64_t removed,
                     int64_t added) {
    if (index >= tracker->high)
        return;
    if (index + removed > tracker->low) {
        tracker_restart(tracker, term, index);
        return;
    }
    tracker->low += added - removed;
    tracker->high += added - removed;
}

size_t tracker_bytes(const Tracker *tracker, const Term *term) {
    if (tracker->bag && term->bag->bytes)
        return term->bag->size + term->bag->bytes(tracker->bag);
    return tracker->bag ? 1024 + 48 * (size_t)(tracker->high - tracker->low) : 0;
}

void tracker_free(Tracker *tracker, const Term *term) {
    tracker_restart(tracker, term, 0);
    sqlite3_free(tracker->bag);
    tracker->bag = NULL;
}
