/* Reduces a row to the cells that a program needs. */
#pragma once

#include "output/program.h"

static inline size_t slot_size(const Program *program) {
    return sizeof(Slot) + program->cells.count * sizeof(Value);
}

/* What the slots of a window hold, beyond their own size. */
typedef struct {
    size_t bytes;
    bool faults; /* some cell may be an error */
} SlotTotals;

/* The slot owns its bytes. After a failure it owns nothing. A rowid of 0 reads as NULL. */
int slot_fill(Program *program, Slot *slot, Position at, Slice record, SlotTotals *totals,
              char **error);

/* Makes the time NULL, for an anchor that has none. */
void slot_clear_time(const Program *program, Slot *slot);

void slot_release(const Program *program, Slot *slot, SlotTotals *totals);
