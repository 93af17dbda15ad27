/*
** The life of a result: when it is released, closed and removed. Its status follows from its
** anchor and the clocks, so moving a clock rewrites nothing.
*/
#pragma once

#include "base/row.h"
#include "define/question.h"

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

static inline bool status_shows(Status status) {
    return status == STATUS_OPEN || status == STATUS_FINAL || status == STATUS_ERROR;
}

/*
** What a result's life depends on. A window's position is its start, with the rowid of an entry
** that came while it was open. So a later flush closes it, just as it closes a row's result.
*/
typedef struct {
    Position at;
    Wide closes; /* the clock at which it is closed */
} Life;

static inline Wide closed_at(const LifeDef *def, int64_t time) {
    return time + def->after + def->cutoff + 1;
}

static inline Life row_life(const LifeDef *def, Position anchor) {
    return (Life){anchor, closed_at(def, anchor.time)};
}

Life window_life(const Question *question, Position at, int64_t end);

/* True for a row whose own range was closed before it came. */
static inline bool is_past_cutoff(const Question *question, const Row *row) {
    return question->shape == SHAPE_ROWS &&
           row->stamp.clock >= closed_at(&question->life, row->at.time);
}

/* True if a row's result shows as soon as its batch ends. */
static inline bool shows_at_once(const Question *question) {
    return question->shape == SHAPE_ROWS && question->life.delay == 0 &&
           question->life.emit != EMIT_FINAL;
}

/* True once no entry that arrives under this stamp can change the result. */
static inline bool is_frozen(const LifeDef *def, Life life, const Stamp *stamp) {
    return life.at.id <= stamp->flushed || stamp->clock >= life.closes ||
           (def->emit == EMIT_ONCE && life.at.id <= stamp->sealed &&
            stamp->clock >= life.at.time + def->delay);
}

/* The greatest time of a row whose range this clock has closed. */
static inline Wide closed_through(const LifeDef *def, int64_t clock) {
    return clock - closed_at(def, 0);
}

/* The greatest time of a row, from an earlier batch, whose result this clock has frozen. */
static inline Wide frozen_through(const LifeDef *def, int64_t clock) {
    Wide closed = closed_through(def, clock);
    return def->emit == EMIT_ONCE ? wide_max(closed, clock - def->delay) : closed;
}

/* The clocks of one key, as they stand when a status is asked for. */
typedef struct {
    Stamp own;
    /* A join's result is closed by the other stream's clock, or when its own row expires. */
    int64_t other_clock, line;
} Moment;

/* The clocks of its own stream at which something happens to a result. Any may be NEVER. */
typedef struct {
    Wide shown, frozen, removed;
} Schedule;

/* A join's result that is still open waits for the other stream, so its own clock never ends it. */
Schedule schedule_at(const Question *question, Life life, const Moment *now);

/* PENDING, OPEN, FINAL or REMOVED. */
Status status_at(const Question *question, Life life, const Moment *now);

/* True while a result is neither shown nor frozen, so that computing it can be put off. */
bool can_defer(const Question *question, Life life, const Moment *now);

/* The rows whose results cannot be put off: those up to this time, or up to this rowid. */
typedef struct {
    Wide through;
    int64_t flushed;
} Wanted;

#define WANT_ALL ((Wanted){NEVER, 0})

Wanted wanted_at(const Question *question, const Moment *now);
