#include "aggregate/sum.h"

#include "base/wide.h"

#include <math.h>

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

/* A sum that holds a huge value is kept scaled down, so that it cannot overflow on the way. */
#define HUGE_TERM 0x1p900
#define SCALE_DOWN 0x1p-128

typedef struct {
    Wide integers;    /* exact */
    double high, low; /* the reals: their rounded sum, and what rounding lost */
    uint32_t count;
    bool has_real, scaled;
} Sum;

/* Knuth's two-sum, which finds the rounding error of an addition exactly. */
static void add_real(Sum *sum, double real) {
    double high = sum->high + real, kept = high - sum->high;
    sum->low += (sum->high - (high - kept)) + (real - kept);
    sum->high = high;
}

static void scale_down(Sum *sum) {
    sum->high *= SCALE_DOWN;
    sum->low *= SCALE_DOWN;
    sum->scaled = true;
}

static void sum_add(const Term *term, void *state, const Value *row) {
    Sum *sum = state;
    const Value *value = term_arg(term, row, 0);
    if (value->type == VALUE_REAL) {
        if (fabs(value->real) > HUGE_TERM && !sum->scaled)
            scale_down(sum);
        add_real(sum, sum->scaled ? value->real * SCALE_DOWN : value->real);
        sum->has_real = true;
        sum->count++;
    } else if (value->type == VALUE_INTEGER) {
        sum->integers += value->integer;
        sum->count++;
    }
}

static void sum_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Sum *sum = state;
    const Sum *other = later;
    if (other->scaled && !sum->scaled)
        scale_down(sum);
    double factor = sum->scaled == other->scaled ? 1 : SCALE_DOWN;
    add_real(sum, other->high * factor);
    sum->low += other->low * factor;
    sum->integers += other->integers;
    sum->count += other->count;
    sum->has_real |= other->has_real;
}

DEFINE_MONOID(SUM_MONOID, sizeof(Sum), sum_add, sum_merge);

static double divided(Sum sum, double divisor) {
    if (!isfinite(sum.high))
        return sum.high;
    if (sum.integers != 0) {
        double factor = sum.scaled ? SCALE_DOWN : 1, rounded = (double)sum.integers;
        add_real(&sum, rounded * factor);
        sum.low += (double)(sum.integers - (Wide)rounded) * factor;
    }
    double quotient = (sum.high + sum.low) / divisor;
    return sum.scaled ? quotient / SCALE_DOWN : quotient;
}

Value finish_total(void *state, double parameter) {
    (void)parameter;
    return value_real(divided(*(const Sum *)state, 1));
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
    return sum->count ? value_real(divided(*sum, sum->count)) : (Value){0};
}
