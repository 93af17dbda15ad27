/*
** An anchor's life. Its status follows from its position and a stamp, so moving the clock rewrites
** nothing. The first three functions give the clock at which something happens to it.
*/
#pragma once

#include "base/row.h"
#include "define/range_def.h"

typedef enum {
    STATUS_PENDING,
    STATUS_OPEN,
    STATUS_FINAL,
    STATUS_ERROR,
    STATUS_PAST_CUTOFF,
    STATUS_EXPIRED,
    STATUS_REMOVED,
    STATUS_COUNT
} Status;

const char *status_name(Status status);

static inline Wide released_at(const RangeDef *range, int64_t time) {
    return time + range->delay;
}

static inline Wide closed_at(const RangeDef *range, int64_t time) {
    return time + range->after + range->cutoff + 1;
}

/* When keep_results lets it go, once it is also released and closed. */
static inline Wide outlived_at(const RangeDef *range, int64_t time) {
    return time + range->keep + 1;
}

/* True for a row whose own range was closed before it came. */
static inline bool is_past_cutoff(const RangeDef *range, const Row *row) {
    return row->stamp.clock >= closed_at(range, row->at.time);
}

/* True once no row that arrives under this stamp can change the result. */
static inline bool is_frozen(const RangeDef *range, Position anchor, const Stamp *stamp) {
    return anchor.id <= stamp->flushed || stamp->clock >= closed_at(range, anchor.time) ||
           (range->emit == EMIT_ONCE && anchor.id <= stamp->sealed &&
            stamp->clock >= released_at(range, anchor.time));
}

/* False if only a flush can freeze an anchor. */
static inline bool clock_freezes(const RangeDef *range) {
    return range->emit == EMIT_ONCE || !is_unbounded(range->cutoff + range->after);
}

/* The greatest time of an anchor that this clock has closed. */
static inline Wide closed_through(const RangeDef *range, int64_t clock) {
    return clock - closed_at(range, 0);
}

/* The greatest time of an anchor, from an earlier batch, that this clock has frozen. */
static inline Wide frozen_through(const RangeDef *range, int64_t clock) {
    Wide closed = closed_through(range, clock);
    return range->emit == EMIT_ONCE ? wide_max(closed, clock - range->delay) : closed;
}

/* The clocks at which an anchor's result shows, and is removed. A flush brings both forward. */
Wide shown_at(const RangeDef *range, Position anchor, int64_t flushed);
Wide removed_at(const RangeDef *range, Position anchor, int64_t flushed);

/* PENDING, OPEN, FINAL or REMOVED. */
Status status_at(const RangeDef *range, Position anchor, const Stamp *now);
