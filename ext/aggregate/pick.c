#include "aggregate/pick.h"

enum { LEAST = -1, GREATEST = 1 };

/* A tie goes to the earlier row, whose value is `best`. */
static inline bool beats(const Term *term, const Value *value, const Value *best, int direction) {
    if (value->type == VALUE_REAL && best->type == VALUE_REAL)
        return direction == LEAST ? value->real < best->real : value->real > best->real;
    if (value->type == VALUE_INTEGER && best->type == VALUE_INTEGER)
        return direction == LEAST ? value->integer < best->integer : value->integer > best->integer;
    if (!value_present(value))
        return false;
    if (!value_present(best))
        return true;
    int order = value_compare(value, best, term->collation);
    return direction == LEAST ? order < 0 : order > 0;
}

/* Which of two numbers wins is random, so it is chosen with no branch. */
static inline void keep_best(const Term *term, Value *best, const Value *value, int direction) {
    if (value->type == VALUE_REAL && best->type == VALUE_REAL)
        best->real = beats(term, value, best, direction) ? value->real : best->real;
    else if (value->type == VALUE_INTEGER && best->type == VALUE_INTEGER)
        best->integer = beats(term, value, best, direction) ? value->integer : best->integer;
    else if (beats(term, value, best, direction))
        *best = *value;
}

static void min_merge(const Term *term, void *state, const void *later) {
    keep_best(term, state, later, LEAST);
}

static void max_merge(const Term *term, void *state, const void *later) {
    keep_best(term, state, later, GREATEST);
}

static void min_add(const Term *term, void *state, const Value *row) {
    min_merge(term, state, term_arg(term, row, 0));
}

static void max_add(const Term *term, void *state, const Value *row) {
    max_merge(term, state, term_arg(term, row, 0));
}

DEFINE_MONOID_WITH_VALUES(MIN_MONOID, sizeof(Value), 1, min_add, min_merge);
DEFINE_MONOID_WITH_VALUES(MAX_MONOID, sizeof(Value), 1, max_add, max_merge);

Value finish_extreme(void *state, double parameter) {
    (void)parameter;
    return *(const Value *)state;
}

typedef struct {
    Value value, by;
} Ranked;

static Ranked ranked_of(const Term *term, const Value *row) {
    return (Ranked){*term_arg(term, row, 0), *term_arg(term, row, 1)};
}

static void offer(const Term *term, Ranked *best, Ranked other, int direction) {
    if (beats(term, &other.by, &best->by, direction))
        *best = other;
}

static void arg_min_add(const Term *term, void *state, const Value *row) {
    offer(term, state, ranked_of(term, row), LEAST);
}

static void arg_max_add(const Term *term, void *state, const Value *row) {
    offer(term, state, ranked_of(term, row), GREATEST);
}

static void arg_min_merge(const Term *term, void *state, const void *later) {
    offer(term, state, *(const Ranked *)later, LEAST);
}

static void arg_max_merge(const Term *term, void *state, const void *later) {
    offer(term, state, *(const Ranked *)later, GREATEST);
}

DEFINE_MONOID_WITH_VALUES(ARG_MIN_MONOID, sizeof(Ranked), 2, arg_min_add, arg_min_merge);
DEFINE_MONOID_WITH_VALUES(ARG_MAX_MONOID, sizeof(Ranked), 2, arg_max_add, arg_max_merge);

Value finish_arg_extreme(void *state, double parameter) {
    (void)parameter;
    return ((const Ranked *)state)->value;
}

/* One end of the rows. Its value may be NULL, so that cannot stand for "no rows". */
typedef struct {
    Value value;
    bool found;
} End;

static void first_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (!((End *)state)->found)
        *(End *)state = *(const End *)later;
}

static void last_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (((const End *)later)->found)
        *(End *)state = *(const End *)later;
}

static void first_add(const Term *term, void *state, const Value *row) {
    first_merge(term, state, &(End){*term_arg(term, row, 0), true});
}

static void last_add(const Term *term, void *state, const Value *row) {
    *(End *)state = (End){*term_arg(term, row, 0), true};
}

DEFINE_MONOID_WITH_VALUES(FIRST_MONOID, sizeof(End), 1, first_add, first_merge);
DEFINE_MONOID_WITH_VALUES(LAST_MONOID, sizeof(End), 1, last_add, last_merge);

Value finish_end(void *state, double parameter) {
    (void)parameter;
    return ((const End *)state)->value;
}
