/*
** Summarises any interval of a key's rows, in constant amortised time while the intervals advance.
**
** The slider fixes a pivot inside the interval, and keeps partial summaries outward from it:
** suffixes to its left and prefixes to its right. An interval that straddles the pivot is one of
** each, merged. The pivot moves only when an interval leaves it behind.
**
** Only every SLIDER_STEP-th partial is kept, plus the few in use, so a slider stays small.
*/
#pragma once

#include "aggregate/aggregate.h"
#include "base/tuning.h"

/* Monoid terms whose states lie side by side. */
typedef struct {
    Term *items;
    size_t count, capacity;
    size_t size; /* of all the states */
} Layout;

/* Adds a term whose state has this size. */
int layout_add(Layout *layout, Term term, size_t size);

/* These do to every term what the monoids' `add` and `merge` do to one. */
void layout_add_rows(const Layout *layout, uint8_t *state, Cells cells, int64_t low, int64_t high);
void layout_merge(const Layout *layout, uint8_t *state, const uint8_t *later);

/* Partial summaries that grow from the pivot by one step, or one row, at a time. */
typedef struct {
    Bytes states;
    int64_t count; /* how many are valid */
} Partials;

/* All zero is a slider with no pivot. */
typedef struct {
    bool placed;
    int64_t pivot;
    Partials prefixes, suffixes; /* the n-th covers n steps */
    Bytes running;               /* the prefix last used */
    int64_t running_rows;        /* its length, or -1 */
    Partials detail;             /* the n-th covers `detail_steps` steps and n rows */
    int64_t detail_steps;
} Slider;

/* A short span is added up row by row, and leaves the slider alone. */
static inline bool span_is_short(const Span *span) {
    return span->high - span->low <= SHORT_SPAN_ROWS;
}

/* Writes the summary of each span, one after the other. It does not leave out a skipped row. */
int slider_summarise(Slider *slider, const Layout *layout, Cells cells, const Span *spans,
                     size_t count, uint8_t *out);

/*
** The `removed` rows at this index were replaced by `added` others; either number may be 0. Every
** partial summary that does not reach across that place is kept.
*/
void slider_spliced(Slider *slider, int64_t index, int64_t removed, int64_t added);

size_t slider_bytes(const Slider *slider);
void slider_free(Slider *slider);
