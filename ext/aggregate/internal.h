/* What the files of aggregate/ share with each other, and with no other folder. */
#pragma once

#include "aggregate/aggregate.h"

#include <math.h>

/* ---- Precise --------------------------------------------------------------------------------- */

/* Numbers of about 32 digits, each kept as two doubles, so that long sums do not drift. */

typedef struct {
    double high, low; /* the rounded value, and what rounding lost */
} Precise;

/* Exact, though not every integer is a double. */
static inline Precise precise_of(const Value *number) {
    double real = value_double(number);
    bool rounded = number->type == VALUE_INTEGER && fabs(real) >= 0x1p53;
    return (Precise){real, rounded ? (double)(number->integer - (Wide)real) : 0};
}

/* Knuth's two-sum, which finds the rounding error of an addition exactly. */
static inline void precise_add_real(Precise *sum, double real) {
    double high = sum->high + real, kept = high - sum->high;
    sum->low += (sum->high - (high - kept)) + (real - kept);
    sum->high = high;
}

static inline void precise_add(Precise *sum, Precise other) {
    precise_add_real(sum, other.high);
    sum->low += other.low;
}

/* A sum that holds a huge value is kept scaled down, so that it cannot overflow on the way. */
#define HUGE_ADDEND 0x1p900
#define SCALE_DOWN 0x1p-128

/* ---- Sum ------------------------------------------------------------------------------------- */

/* count, sum, total and avg. */

/* All zero is the sum of no numbers. */
typedef struct {
    Wide integers; /* exact */
    Precise reals;
    uint32_t count;
    bool has_real, scaled;
} Sum;

/* Passes over a value that is not a number. */
void sum_add_value(Sum *sum, const Value *value);

void sum_join(Sum *sum, const Sum *other);
double sum_divided(const Sum *sum, double divisor);

extern const Monoid COUNT_MONOID, SUM_MONOID;

Value finish_count(void *state, double parameter);
Value finish_sum(void *state, double parameter);
Value finish_total(void *state, double parameter);
Value finish_avg(void *state, double parameter);

/* ---- Moments --------------------------------------------------------------------------------- */

/* Variances, deviations, covariances, correlation and the least-squares line. */

extern const Monoid SPREAD_MONOID, PAIRS_MONOID;

Value finish_var_samp(void *state, double parameter);
Value finish_var_pop(void *state, double parameter);
Value finish_stddev_samp(void *state, double parameter);
Value finish_stddev_pop(void *state, double parameter);
Value finish_covar_samp(void *state, double parameter);
Value finish_covar_pop(void *state, double parameter);
Value finish_corr(void *state, double parameter);
Value finish_regr_slope(void *state, double parameter);
Value finish_regr_intercept(void *state, double parameter);

/* ---- Shape ----------------------------------------------------------------------------------- */

/* skewness and kurtosis. */

extern const Monoid SHAPE_MONOID;

Value finish_skewness(void *state, double parameter);
Value finish_kurtosis(void *state, double parameter);

/* ---- Series ---------------------------------------------------------------------------------- */

/* The aggregates of the steps from each value to the next: time_avg, increase and rate. */

/* The arguments of each are a number and the row's _time. */
extern const Monoid HOLD_MONOID, COUNTER_MONOID;

Value finish_time_avg(void *state, double parameter);
Value finish_increase(void *state, double parameter);
Value finish_rate(void *state, double steps_per_second);

/* ---- Decay ----------------------------------------------------------------------------------- */

Value finish_ewma(void *state, double half_life);
Value finish_ema(void *state, double span);

/* ---- Pick ------------------------------------------------------------------------------------ */

/* The aggregates whose answer is one row's value: min, max, arg_min, arg_max, first and last. */

extern const Monoid MIN_MONOID, MAX_MONOID, ARG_MIN_MONOID, ARG_MAX_MONOID;
extern const Monoid FIRST_MONOID, LAST_MONOID;

Value finish_extreme(void *state, double parameter);
Value finish_arg_extreme(void *state, double parameter);
Value finish_end(void *state, double parameter);

/* ---- Quantile -------------------------------------------------------------------------------- */

/* median and percentile, from a bag that keeps its numbers in order. */

extern const BagType SORTED_BAG;

Value finish_median(void *bag, double parameter);
Value finish_percentile(void *state, double percent);

/* ---- Distinct -------------------------------------------------------------------------------- */

/* count(DISTINCT x), from a bag that counts each value's occurrences. */

extern const BagType DISTINCT_BAG;

Value finish_distinct(void *bag, double parameter);

/* ---- Mode ------------------------------------------------------------------------------------ */

/* mode and top_k, from a bag that ranks values by how often they occur. */

extern const BagType RANKED_BAG;

int write_mode(void *state, double parameter, Arena *arena, Value *out);
int write_top_k(void *bag, double k, Arena *arena, Value *out);
