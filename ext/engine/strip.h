/*
** A strip is what is held in memory of one key's rows: an array of slots in range order.
**
** A stretch of rows that is not loaded is a gap, and has one slot as its placeholder. A gap is
** folded if it has the partial aggregates of its rows, which lets a range reach across it. So a
** wide range needs only the rows at its two edges. Any rows may be turned into a gap at any time,
** because they can be read again from the key's source.
**
** An interval here runs from one position up to, but not including, another.
*/
#pragma once

#include "base/row.h"
#include "output/evaluate.h"
#include "output/fold.h"

#define BOTTOM (start_of(INT64_MIN))
#define TOP (end_of(INT64_MAX))

static inline Position position_after(Position at) {
    return (Position){at.time, at.id + 1};
}

static inline Position position_min(Position a, Position b) {
    return position_less(a, b) ? a : b;
}

static inline Position position_max(Position a, Position b) {
    return position_less(a, b) ? b : a;
}

/* The position before all rows from this time on. */
static inline Position position_at(Wide time) {
    return time > INT64_MAX ? TOP : start_of(saturate(time));
}

typedef struct {
    Position from, to;
    Fold *fold; /* or NULL; it holds at least one row */
    /* These two are as strip_count_folds() last left them. */
    int64_t index;  /* of the placeholder */
    int64_t hidden; /* how many more rows than slots there are, up to and including this one */
} Gap;

/* The slots at which a range last began and ended. The next search starts from there. */
typedef struct {
    int64_t low, high;
} Edges;

typedef struct {
    Program *program;
    int64_t as_of; /* it shows the rows as they were once the entry with this rowid was made */

    Bytes slots;
    size_t slot_size;
    int64_t count;
    ARRAY(Gap) gaps; /* in order */
    int folded;      /* how many of them are */
    Summaries summaries;

    Edges first_edges, *more_edges; /* for the first range, and for the others */
    int64_t anchor;                 /* the slot of the last anchor, in the same way */
    int64_t read_ahead;             /* grows while loads follow one another */
} Strip;

static inline Strip strip_of(Program *program) {
    return (Strip){.program = program, .slot_size = slot_size(program)};
}

/* Starts an empty strip whose rows, which lie between these two times, are all in one gap. */
int strip_start(Strip *strip, int64_t as_of, int64_t least, int64_t greatest);

static inline Slot *strip_slot(const Strip *strip, int64_t index) {
    return (Slot *)(strip->slots.items + (size_t)index * strip->slot_size);
}

static inline Position strip_at(const Strip *strip, int64_t index) {
    return strip_slot(strip, index)->at;
}

static inline Cells strip_cells(const Strip *strip) {
    const Value *first = strip->count ? strip_slot(strip, 0)->cells : NULL;
    return (Cells){first, strip->slot_size / sizeof(Value)};
}

static inline Edges *strip_edges(Strip *strip, int range) {
    return range ? &strip->more_edges[range - 1] : &strip->first_edges;
}

int64_t strip_search(const Strip *strip, Position at, int64_t hint);

/* The index of the first slot at or after the position. It costs the log of the hint's error. */
static inline int64_t strip_find(const Strip *strip, Position at, int64_t hint) {
    for (int64_t i = hint; i <= hint + 1 && i <= strip->count; i++)
        if (i == strip->count || !position_less(strip_at(strip, i), at))
            return i == 0 || position_less(strip_at(strip, i - 1), at)
                       ? i
                       : strip_search(strip, at, hint);
    return strip_search(strip, at, hint);
}

/* The index among the gaps of the first that ends after the position. */
static inline size_t strip_gap_after(const Strip *strip, Position at) {
    size_t low = 0, count = strip->gaps.count;
    if (count == 0 || !position_less(at, strip->gaps.items[count - 1].to))
        return count;
    SKIP_WHILE(low, count, !position_less(at, strip->gaps.items[low].to));
    return low;
}

/* The gap that holds the position, or NULL. */
Gap *strip_gap_at(const Strip *strip, Position at);

/* The index of the loaded row at this position, or NO_ROW. */
int64_t strip_row_at(const Strip *strip, Position at, int64_t hint);

/* After any of these fails, the strip can only be cleared or freed. */

/* Adds rows that are in range order and in no gap. */
int strip_insert(Strip *strip, const Sortable *rows, size_t count, char **error);
void strip_remove(Strip *strip, int64_t index);

/* What takes the place of a gap: a gap, rows, and then two gaps. An empty gap is left out. */
typedef struct {
    Gap before, after[2];
    const Row *rows;
    size_t count;
} Filling;

/* Takes over the folds, even if it fails. */
int strip_fill(Strip *strip, size_t gap, Filling *filling, char **error);

/* Turns the interval into a gap, which takes in those that it meets. It takes over the fold. */
int strip_make_gap(Strip *strip, Position from, Position to, Fold *fold);

void strip_unfold(Strip *strip, Gap *gap);

/* Ranks count the rows in folds too. Call strip_count_folds() first, after any change. */
void strip_count_folds(Strip *strip);
int64_t strip_rank(const Strip *strip, int64_t index);
/* The first slot whose rank is at least this, or the count. */
int64_t strip_index_of_rank(const Strip *strip, int64_t rank);

size_t strip_bytes(const Strip *strip);
/* Gives back room that is no longer needed. If that fails, the room just stays. */
void strip_shrink(Strip *strip, size_t spare_slots);

/* Both leave it empty and ready for use, with or without its room. */
void strip_clear(Strip *strip);
void strip_free(Strip *strip);
