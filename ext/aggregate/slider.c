#include "aggregate/slider.h"

/* An empty layout has no array, and C allows no arithmetic on its NULL. */
static inline const Term *end_of(const Layout *layout) {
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
    for (const Term *term = layout->items; term != end_of(layout); term++)
        term->monoid->merge(term, state + term->offset, later + term->offset);
}

void layout_add_rows(const Layout *layout, uint8_t *state, Cells cells, int64_t low, int64_t high) {
    for (const Term *term = layout->items; term != end_of(layout); term++)
        term->monoid->add(term, state + term->offset, cells, low, high);
}

static int64_t least(int64_t a, int64_t b) {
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
    for (const Term *term = layout->items; term != end_of(layout); term++)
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
    int64_t nearest = least(length / SLIDER_STEP, prefixes->count - 1), rows = slider->running_rows;
    if (length >= prefixes->count * SLIDER_STEP)
        TRY(make_room(prefixes, layout, length / SLIDER_STEP));
    if (rows > length || rows < nearest * SLIDER_STEP) {
        memcpy(running, partial(prefixes, layout, nearest), layout->size);
        rows = nearest * SLIDER_STEP;
    }
    while (rows < length) {
        int64_t mark = prefixes->count * SLIDER_STEP, next = least(length, mark);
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
    int64_t limit = least(spans->high + 2 * (int64_t)SLIDER_STEP,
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
        for (const Term *term = layout->items; term != end_of(layout); term++)
            term->monoid->slide(term, &slide);
        done += slide.count;
    }
    return SQLITE_OK;
}

/* Keeps only the suffixes of at most this many rows. */
static void limit_suffixes(Slider *slider, int64_t rows) {
    slider->suffixes.count = least(slider->suffixes.count, rows / SLIDER_STEP + 1);
    if (slider->detail_steps * SLIDER_STEP + slider->detail.count - 1 > rows)
        slider->detail.count = 0;
}

/* Keeps only the prefixes of at most this many rows. */
static void limit_prefixes(Slider *slider, int64_t rows) {
    slider->prefixes.count = least(slider->prefixes.count, rows / SLIDER_STEP + 1);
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
