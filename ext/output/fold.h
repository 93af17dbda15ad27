/*
** A fold holds the partial aggregates of some consecutive rows, so that the rows themselves need
** not be in memory. It has a state for each term of every range for which program_folds() is true,
** and its own copy of any text that those states keep.
**
** Rows are added in range order: each addition lies after all that the fold has. After a failure
** the fold can only be cleared or freed.
*/
#pragma once

#include "output/slot.h"

typedef struct Fold Fold;

/* Makes a fold of no rows. It must be used only with this program. */
int fold_new(const Program *program, Fold **out);

/* Harmless on NULL. */
void fold_free(Fold *fold);

void fold_clear(const Program *program, Fold *fold);

int64_t fold_rows(const Fold *fold);
size_t fold_bytes(const Fold *fold);

/*
** Adds rows and placeholders alike, from `low` up to `high`. None may be this fold's placeholder.
*/
int fold_add_slots(Program *program, Fold *fold, Cells cells, int64_t low, int64_t high);

int fold_add_row(Program *program, Fold *fold, const Row *row, char **error);

/* Appends the fold as bytes that hold no pointer, but that only this kind of machine can read. */
int fold_encode(const Program *program, const Fold *fold, Bytes *out);

/*
** Fails with SQLITE_CORRUPT_VTAB, and leaves the fold as it was, if the bytes are damaged or come
** from a program with another program_fold_name().
*/
int fold_add_encoded(Program *program, Fold *fold, Slice encoded, char **error);

/* Equal only for programs whose folds mean the same, whatever their ranges' widths. */
static inline uint64_t program_fold_name(const Program *program) {
    return program->plan.fold_name;
}

/*
** Makes a slot the placeholder for rows that are not in memory. Monoids merge the fold there, which
** must outlive the slot; with NULL they add nothing. The slot owns nothing, and may be released.
*/
void slot_make_gap(const Program *program, Slot *slot, Position at, const Fold *fold);

static inline bool slot_is_gap(const Slot *slot) {
    return row_is_placeholder(slot->cells);
}

/* The fold that a placeholder was made with. */
const Fold *slot_fold(const Slot *placeholder);
