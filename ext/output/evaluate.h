/* Computes the outputs over one range. */
#pragma once

#include "aggregate/tracker.h"
#include "output/slot.h"

/* What is remembered about one key's rows from one range to the next. All zero is nothing. */
typedef struct {
    /* A range without its anchor is two intervals, and each has its own slider. */
    Slider sliders[2], fault_sliders[2];
    Tracker *trackers;
    SlotTotals totals;
} Summaries;

/* Valid until the program is next used. */
typedef struct {
    const Value *values; /* NULL if an output raised */
    Text message;
} Outcome;

int program_evaluate(Program *program, Summaries *summaries, Cells cells, Span span,
                     const Slot *anchor, Outcome *out, char **error);

/* Resets the statements that are left running between rows. Call it before returning to SQLite. */
void program_rest(Program *program);

/* These follow changes to the rows, as for a slider. */
int summaries_inserted(Summaries *summaries, const Program *program, Cells cells, int64_t index);
void summaries_shifted(Summaries *summaries, const Program *program, int64_t by);

size_t summaries_bytes(const Summaries *summaries, const Program *program);
void summaries_free(Summaries *summaries, const Program *program);
