/* Computes the outputs over ranges: what it can for a batch at once, and the rest one by one. */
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

/* Starts on some ranges, at most program->batch_size. They and the rows must then not change. */
int program_start(Program *program, Summaries *summaries, Cells cells, const Span *spans,
                  size_t count);

int program_finish_any(Program *program, Summaries *summaries, size_t index, const Slot *anchor,
                       Outcome *out, char **error);

/* Gives the outputs over one of those ranges. */
static inline int program_finish(Program *program, Summaries *summaries, size_t index,
                                 const Slot *anchor, Outcome *out, char **error) {
    /* Where no cell has bytes, none has raised and no result is too big. */
    if (!program->direct || summaries->totals.bytes)
        return program_finish_any(program, summaries, index, anchor, out, error);
    *out = (Outcome){.values = program->answers + index * program->calls.count};
    return SQLITE_OK;
}

/* Resets the statements that are left running between rows. Call it before returning to SQLite. */
void program_rest(Program *program);

/* These follow changes to the rows, as for a slider. */
int summaries_inserted(Summaries *summaries, const Program *program, Cells cells, int64_t index);
void summaries_shifted(Summaries *summaries, const Program *program, int64_t by);

size_t summaries_bytes(const Summaries *summaries, const Program *program);
void summaries_free(Summaries *summaries, const Program *program);
