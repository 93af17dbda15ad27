/* Computes the outputs for anchors: what it can for a batch at once, and the rest one by one. */
#pragma once

#include "output/summaries.h"

/* Valid until the program is next used. */
typedef struct {
    const Value *values; /* NULL if an output raised */
    Text message;
} Outcome;

/*
** Starts on `count` anchors, at most program->batch_size. spans[range * count + i] is that range of
** the i-th anchor. The spans and the slots must not change until the last anchor is finished.
*/
int program_start(Program *program, Summaries *summaries, Cells cells, const Span *spans,
                  size_t count);

int program_finish_any(Program *program, Summaries *summaries, size_t index, const Slot *anchor,
                       Outcome *out, char **error);

/*
** The outputs of all of those anchors, one after the other; or NULL if each needs program_finish().
** If no cell or fold has bytes, every output is a number or NULL: none has raised or is too big.
*/
static inline const Value *program_outputs(const Program *program, const Summaries *summaries) {
    return program->direct && !summaries->totals.bytes ? program->answers : NULL;
}

/*
** Gives the outputs for one of those anchors. For SHAPE_ROWS the anchor is its row's slot, and for
** the other shapes it comes from program_anchor().
*/
static inline int program_finish(Program *program, Summaries *summaries, size_t index,
                                 const Slot *anchor, Outcome *out, char **error) {
    if (!program_outputs(program, summaries))
        return program_finish_any(program, summaries, index, anchor, out, error);
    *out = (Outcome){.values = program->answers + index * program->plan.calls.count};
    return SQLITE_OK;
}
