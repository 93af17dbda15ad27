/* aggregate/slider: slider, tracker. */
#include "aggregate/aggregate.h"

#include <stdlib.h>

/* ---- Slider ---------------------------------------------------------------------------------- */

/*
** Summarises any interval of a key's rows, in constant amortised time while the intervals advance.
**
** The slider fixes a pivot inside the interval, and keeps partial summaries outward from it:
** suffixes to its left and prefixes to its right. An interval that straddles the pivot is one of
** each, merged. The pivot moves only when an interval leaves it behind.
**
** Only every SLIDER_STEP-th partial is kept, plus the few in use, so a slider stays small.
*/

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

static int64_t slider_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static uint8_t *partial(const Partials *partials, const Layout *layout, int64_t index) {
    return partials->states.items + (size_t)index * layout->size;
}

static int make_room(Partials *partials, const Layout *layout, int64_t last) {
    return array_reserve(&partials->states, ((size_t)last + 1) * layout->size);
}

/* Extends suffixes that end at `end` and grow by `step` rows, until the `last`-th is valid. */
static int extend_left(Partials *partials, const Layout *layout, Cells cells, int64_t end,
                       int64_t step, int64_t last) {
    int64_t valid = partials->count - 1;
    if (last <= valid)
        return SQLITE_OK;
    TRY(make_room(partials, layout, last));
    for (const Term *term = layout->items; term != end_of_terms(layout); term++)
        term->monoid->extend(term, partial(partials, layout, valid) + term->offset, layout->size,
                             cells, end - valid * step, step, last - valid);
    partials->count = last + 1;
    return SQLITE_OK;
}

static int start_partials(Partials *partials, const Layout *layout, const uint8_t *first) {
    TRY(make_room(partials, layout, 0));
    if (first)
        memcpy(partials->states.items, first, layout->size);
    else
        memset(partials->states.items, 0, layout->size);
    partials->count = 1;
    return SQLITE_OK;
}

/* Makes the detail cover the suffix of this length. */
static int find_suffix(Slider *slider, const Layout *layout, Cells cells, int64_t length) {
    int64_t steps = length / SLIDER_STEP, rest = length % SLIDER_STEP;
    if (slider->detail.count == 0 || slider->detail_steps != steps) {
        TRY(extend_left(&slider->suffixes, layout, cells, slider->pivot, SLIDER_STEP, steps));
        TRY(start_partials(&slider->detail, layout, partial(&slider->suffixes, layout, steps)));
        slider->detail_steps = steps;
    }
    return extend_left(&slider->detail, layout, cells, slider->pivot - length + rest, 1, rest);
}

/* Makes the running prefix this long, starting from the nearest one that is valid. */
static int run_prefix(Slider *slider, const Layout *layout, Cells cells, int64_t length) {
    Partials *prefixes = &slider->prefixes;
    uint8_t *running = slider->running.items;
    int64_t nearest = slider_least(length / SLIDER_STEP, prefixes->count - 1),
            rows = slider->running_rows;
    if (length >= prefixes->count * SLIDER_STEP)
        TRY(make_room(prefixes, layout, length / SLIDER_STEP));
    if (rows > length || rows < nearest * SLIDER_STEP) {
        memcpy(running, partial(prefixes, layout, nearest), layout->size);
        rows = nearest * SLIDER_STEP;
    }
    while (rows < length) {
        int64_t mark = prefixes->count * SLIDER_STEP, next = slider_least(length, mark);
        layout_add_rows(layout, running, cells, slider->pivot + rows, slider->pivot + next);
        if (next == mark)
            memcpy(partial(prefixes, layout, prefixes->count++), running, layout->size);
        rows = next;
    }
    slider->running_rows = rows;
    return SQLITE_OK;
}

/* The pivot stays behind the newest rows, so a slightly late one spoils only short prefixes. */
static int place_pivot(Slider *slider, const Layout *layout, int64_t low, int64_t high) {
    slider->placed = false;
    TRY(start_partials(&slider->prefixes, layout, NULL));
    TRY(start_partials(&slider->suffixes, layout, NULL));
    TRY(array_reserve(&slider->running, layout->size));
    slider->pivot = high - (high - low) / 4;
    slider->running_rows = -1;
    slider->detail.count = 0;
    slider->placed = true;
    return SQLITE_OK;
}

/* Gets the partials ready for the first span, and takes as many spans as they serve. */
static int plan_slide(Slider *slider, const Layout *layout, Slide *slide) {
    const Span *spans = slide->spans;
    if (!slider->placed || spans->low > slider->pivot || spans->high < slider->pivot)
        TRY(place_pivot(slider, layout, spans->low, spans->high));
    TRY(find_suffix(slider, layout, slide->cells, slider->pivot - spans->low));
    TRY(run_prefix(slider, layout, slide->cells, spans->high - slider->pivot));
    slide->suffixes = slider->detail.states.items;
    slide->start = slider->pivot - slider->detail_steps * SLIDER_STEP;
    slide->prefix = slider->running.items;
    slide->end = spans->high;

    /* The prefix stops short of the next that has to be kept. */
    int64_t limit = slider_least(spans->high + 2 * (int64_t)SLIDER_STEP,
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

/* Keeps only the suffixes of at most this many rows. */
static void limit_suffixes(Slider *slider, int64_t rows) {
    slider->suffixes.count = slider_least(slider->suffixes.count, rows / SLIDER_STEP + 1);
    if (slider->detail_steps * SLIDER_STEP + slider->detail.count - 1 > rows)
        slider->detail.count = 0;
}

/* Keeps only the prefixes of at most this many rows. */
static void limit_prefixes(Slider *slider, int64_t rows) {
    slider->prefixes.count = slider_least(slider->prefixes.count, rows / SLIDER_STEP + 1);
    if (slider->running_rows > rows)
        slider->running_rows = -1;
}

void slider_spliced(Slider *slider, int64_t index, int64_t removed, int64_t added) {
    if (!slider->placed)
        return;
    if (index >= slider->pivot) {
        limit_prefixes(slider, index - slider->pivot);
    } else if (index + removed <= slider->pivot) {
        limit_suffixes(slider, slider->pivot - index - removed);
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

/* ---- Tracker --------------------------------------------------------------------------------- */

/* Keeps a bag filled with an interval of a key's rows, by adding and removing at the ends. */

static bool counts(const Term *term, const Value *row) {
    return term_takes(term, row) && value_present(term_arg(term, row, 0));
}

int tracker_add(Tracker *tracker, const Term *term, const Value *row) {
    return counts(term, row) ? term->bag->add(term, tracker->bag, term_arg(term, row, 0))
                             : SQLITE_OK;
}

void tracker_remove(Tracker *tracker, const Term *term, const Value *row) {
    if (counts(term, row))
        term->bag->remove(term, tracker->bag, term_arg(term, row, 0));
}

static void restart(Tracker *tracker, const Term *term, int64_t index) {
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
        restart(tracker, term, low);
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
    if (counts(term, row))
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
        restart(tracker, term, index);
        return;
    }
    tracker->low += added - removed;
    tracker->high += added - removed;
}

size_t tracker_bytes(const Tracker *tracker) {
    return tracker->bag ? 1024 + 48 * (size_t)(tracker->high - tracker->low) : 0;
}

void tracker_free(Tracker *tracker, const Term *term) {
    restart(tracker, term, 0);
    sqlite3_free(tracker->bag);
    tracker->bag = NULL;
}
