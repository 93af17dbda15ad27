/*
** The everyday monoids: count, sum, total and avg, and those whose answer is one row's value.
**
** A sum keeps its integers exactly in 128 bits, and its reals with compensation for rounding, so it
** does not drift however long the range is.
*/
#include "aggregate/internal.h"

/* ---- count, sum, total and avg --------------------------------------------------------------- */

static void count_add(const Term *term, void *state, const Value *row) {
    *(int64_t *)state += term->arg_count == 0 || value_present(term_arg(term, row, 0));
}

static void count_merge(const Term *term, void *state, const void *later) {
    (void)term;
    *(int64_t *)state += *(const int64_t *)later;
}

DEFINE_MONOID(COUNT_MONOID, sizeof(int64_t), count_add, count_merge);

Value finish_count(void *state, double parameter) {
    (void)parameter;
    return value_integer(*(const int64_t *)state);
}

static void scale_down(Sum *sum) {
    sum->reals.high *= SCALE_DOWN;
    sum->reals.low *= SCALE_DOWN;
    sum->scaled = true;
}

void sum_add_value(Sum *sum, const Value *value) {
    if (value->type == VALUE_REAL) {
        double real = value->real;
        if (sum->scaled || fabs(real) > HUGE_ADDEND) {
            if (!sum->scaled)
                scale_down(sum);
            real *= SCALE_DOWN;
        }
        precise_add_real(&sum->reals, real);
        sum->has_real = true;
        sum->count++;
    } else if (value->type == VALUE_INTEGER) {
        sum->integers += value->integer;
        sum->count++;
    }
}

void sum_join(Sum *sum, const Sum *other) {
    Precise reals = other->reals;
    if (sum->scaled != other->scaled) {
        if (other->scaled)
            scale_down(sum);
        else
            reals = (Precise){reals.high * SCALE_DOWN, reals.low * SCALE_DOWN};
    }
    precise_add(&sum->reals, reals);
    sum->integers += other->integers;
    sum->count += other->count;
    sum->has_real |= other->has_real;
}

static void sum_add(const Term *term, void *state, const Value *row) {
    sum_add_value(state, term_arg(term, row, 0));
}

static void sum_merge(const Term *term, void *state, const void *later) {
    (void)term;
    sum_join(state, later);
}

DEFINE_MONOID(SUM_MONOID, sizeof(Sum), sum_add, sum_merge);

OUT_OF_LINE static Precise add_integers(const Sum *sum) {
    Precise total = sum->reals;
    double factor = sum->scaled ? SCALE_DOWN : 1, rounded = (double)sum->integers;
    precise_add_real(&total, rounded * factor);
    total.low += (double)(sum->integers - (Wide)rounded) * factor;
    return total;
}

double sum_divided(const Sum *sum, double divisor) {
    if (!isfinite(sum->reals.high))
        return sum->reals.high;
    Precise total = sum->integers ? add_integers(sum) : sum->reals;
    double quotient = (total.high + total.low) / divisor;
    return sum->scaled ? quotient / SCALE_DOWN : quotient;
}

Value finish_total(void *state, double parameter) {
    (void)parameter;
    return value_real(sum_divided(state, 1));
}

Value finish_sum(void *state, double parameter) {
    const Sum *sum = state;
    if (sum->count == 0)
        return (Value){0};
    if (!sum->has_real && sum->integers == saturate(sum->integers))
        return value_integer((int64_t)sum->integers);
    return finish_total(state, parameter);
}

Value finish_avg(void *state, double parameter) {
    (void)parameter;
    const Sum *sum = state;
    return sum->count ? value_real(sum_divided(sum, sum->count)) : (Value){0};
}

/* ---- min, max, arg_min, arg_max, first and last ---------------------------------------------- */

enum { SEEK_LEAST = -1, SEEK_GREATEST = 1 };

/* A tie goes to the earlier row, whose value is `best`. */
static inline bool beats(const Term *term, const Value *value, const Value *best, int direction) {
    if (value->type == VALUE_REAL && best->type == VALUE_REAL)
        return direction == SEEK_LEAST ? value->real < best->real : value->real > best->real;
    if (value->type == VALUE_INTEGER && best->type == VALUE_INTEGER)
        return direction == SEEK_LEAST ? value->integer < best->integer
                                       : value->integer > best->integer;
    if (!value_present(value))
        return false;
    if (!value_present(best))
        return true;
    int order = value_compare(value, best, term->collation);
    return direction == SEEK_LEAST ? order < 0 : order > 0;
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
    keep_best(term, state, later, SEEK_LEAST);
}

static void max_merge(const Term *term, void *state, const void *later) {
    keep_best(term, state, later, SEEK_GREATEST);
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

static void keep_best_ranked(const Term *term, Ranked *best, Ranked other, int direction) {
    if (beats(term, &other.by, &best->by, direction))
        *best = other;
}

static void arg_min_add(const Term *term, void *state, const Value *row) {
    keep_best_ranked(term, state, ranked_of(term, row), SEEK_LEAST);
}

static void arg_max_add(const Term *term, void *state, const Value *row) {
    keep_best_ranked(term, state, ranked_of(term, row), SEEK_GREATEST);
}

static void arg_min_merge(const Term *term, void *state, const void *later) {
    keep_best_ranked(term, state, *(const Ranked *)later, SEEK_LEAST);
}

static void arg_max_merge(const Term *term, void *state, const void *later) {
    keep_best_ranked(term, state, *(const Ranked *)later, SEEK_GREATEST);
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
} EndValue;

static void first_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (!((EndValue *)state)->found)
        *(EndValue *)state = *(const EndValue *)later;
}

static void last_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (((const EndValue *)later)->found)
        *(EndValue *)state = *(const EndValue *)later;
}

static void first_add(const Term *term, void *state, const Value *row) {
    first_merge(term, state, &(EndValue){*term_arg(term, row, 0), true});
}

static void last_add(const Term *term, void *state, const Value *row) {
    *(EndValue *)state = (EndValue){*term_arg(term, row, 0), true};
}

DEFINE_MONOID_WITH_VALUES(FIRST_MONOID, sizeof(EndValue), 1, first_add, first_merge);
DEFINE_MONOID_WITH_VALUES(LAST_MONOID, sizeof(EndValue), 1, last_add, last_merge);

Value finish_end(void *state, double parameter) {
    (void)parameter;
    return ((const EndValue *)state)->value;
}
