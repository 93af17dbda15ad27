/* Reduces a row to the cells that a program needs. */
#pragma once

#include "base/row.h"
#include "output/program.h"

static inline size_t slot_size(const Program *program) {
    return sizeof(Slot) + program->plan.members.count * sizeof(Value);
}

/* What the slots of one key hold, beyond their own size. */
typedef struct {
    size_t bytes;
    bool faults; /* some cell may be an error */
} SlotTotals;

/* The slot owns its bytes. After a failure it owns nothing. A rowid of 0 reads as NULL. */
int slot_fill(Program *program, Slot *slot, const Row *row, SlotTotals *totals, char **error);

void slot_release(const Program *program, Slot *slot, SlotTotals *totals);

/*
** Makes the slot of an anchor that is not one of the ranges' rows, from a record of the question's
** `anchors`. The slot lasts until the next call. A rowid of 0 reads as NULL, and so does the time
** if `has_time` is false.
*/
int program_anchor(Program *program, Position at, Slice record, bool has_time, const Slot **out,
                   char **error);
