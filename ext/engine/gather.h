/* Reads the rows around some positions of one key, and skips the long stretches between them. */
#pragma once

#include "base/row.h"
#include "define/range_def.h"

/* How far to read on one side of a position: as far as both limits allow. */
typedef struct {
    Wide time;
    int64_t rows;
} Reach;

typedef struct {
    Source *source;
    Reach back, ahead;
    Scan scan; /* backward, from where to start; `until` is a bound that the caller imposes */

    /*
    ** An anchor's result may have been frozen before some of its neighbours came, and then reaches
    ** past them. With `cautious` set, the rows after `surely_seen` are not counted on.
    */
    bool cautious;
    int64_t surely_seen;

    /* Rows already in hand, between the start and the nearest position above it. */
    int64_t held;

    /* Set by gather(): every row from here up to the start was read. */
    Position unbroken_from;
} Gather;

/* A plan to read the ranges themselves. Its scan has yet to be given a start. */
static inline Gather gather_ranges(Source *source, const RangeDef *range, int64_t least_time,
                                   int64_t last_id) {
    return (Gather){
        .source = source,
        .back = {range->before, range->rows_before},
        .ahead = {range->after, range->rows_after},
        .scan = {.until = least_time, .backward = true, .first_id = 1, .last_id = last_id}};
}

/* The last position that a range around `at` can hold. */
int gather_top(const Gather *gather, Position at, Position *out, char **error);

/* Adds to `out`, latest first. The positions are those of `targets`, which are in range order. */
int gather(Gather *gather, const Sortable *targets, size_t count, Rows *out, char **error);
