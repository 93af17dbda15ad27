/* What is remembered about one key's slots from one anchor to the next. */
#pragma once

#include "aggregate/tracker.h"
#include "output/slot.h"

/* All zero is nothing. Each array is made when it is first needed. */
typedef struct {
    Slider *sliders, *fault_sliders; /* plan.slider_count of each */
    Tracker *trackers;               /* one for each of the plan's bags */
    SlotTotals totals;
} Summaries;

/*
** Summaries point at the bytes of slots and folds, so they must hear of every change to the slots
** before they are next used.
*/

/* A row now stands at this index, and the slots from there on have moved up by one. */
int summaries_inserted(Summaries *summaries, const Program *program, Cells cells, int64_t index);

/* The row at this index is about to be released, and the slots after it to move down by one. */
void summaries_removing(Summaries *summaries, const Program *program, Cells cells, int64_t index);

/*
** The `removed` slots at this index were replaced by `added` others; either number may be 0. A
** placeholder whose fold has changed counts as replaced by itself.
*/
void summaries_spliced(Summaries *summaries, const Program *program, int64_t index, int64_t removed,
                       int64_t added);

size_t summaries_bytes(const Summaries *summaries, const Program *program);

/* Forgets them all, but keeps the sliders' room. */
void summaries_clear(Summaries *summaries, const Program *program);
void summaries_free(Summaries *summaries, const Program *program);
