/*
** The monoids and bags behind the built-ins, which builtin.c lists, and the exact arithmetic that
** they share.
*/
#pragma once

#include "aggregate/aggregate.h"

#include <math.h>

/* ---- Exact arithmetic ------------------------------------------------------------------------ */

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

/* ---- basic.c --------------------------------------------------------------------------------- */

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

extern const Monoid MIN_MONOID, MAX_MONOID, ARG_MIN_MONOID, ARG_MAX_MONOID;
extern const Monoid FIRST_MONOID, LAST_MONOID;

Value finish_extreme(void *state, double parameter);
Value finish_arg_extreme(void *state, double parameter);
Value finish_end(void *state, double parameter);

/* ---- moments.c ------------------------------------------------------------------------------- */

extern const Monoid SPREAD_MONOID, PAIRS_MONOID, SHAPE_MONOID;

Value finish_var_samp(void *state, double parameter);
Value finish_var_pop(void *state, double parameter);
Value finish_stddev_samp(void *state, double parameter);
Value finish_stddev_pop(void *state, double parameter);
Value finish_covar_samp(void *state, double parameter);
Value finish_covar_pop(void *state, double parameter);
Value finish_corr(void *state, double parameter);
Value finish_regr_slope(void *state, double parameter);
Value finish_regr_intercept(void *state, double parameter);
Value finish_skewness(void *state, double parameter);
Value finish_kurtosis(void *state, double parameter);

/* ---- series.c -------------------------------------------------------------------------------- */

/* The arguments of each are a number and the row's _time. */
extern const Monoid AREA_MONOID, COUNTER_MONOID, EWMA_MONOID;

/* Its one argument is a number. */
extern const Monoid EMA_MONOID;

Value finish_latest(const Term *term, void *state, const Frame *frame, double second);
Value finish_integral(const Term *term, void *state, const Frame *frame, double second);
Value finish_time_avg(const Term *term, void *state, const Frame *frame, double second);
Value finish_increase(const Term *term, void *state, const Frame *frame, double second);
Value finish_rate(const Term *term, void *state, const Frame *frame, double second);
Value finish_ewma(void *state, double half_life);
Value finish_ema(void *state, double span);

/* ---- quantile.c ------------------------------------------------------------------------------ */

extern const BagType SORTED_BAG;

Value finish_median(void *bag, double parameter);
Value finish_percentile(void *state, double percent);

/* ---- distinct.c ------------------------------------------------------------------------------ */

typedef struct {
    Value value;
    uint32_t hash;
    uint32_t number; /* 0 in a free slot */
} ValueTally;

/* The hash table that is a DISTINCT_BAG. Every call must give the same collation. */
typedef struct {
    ValueTally *slots;
    size_t size, used;
} Tallies;

/* It must have had a value. */
bool tallies_have_integer(const Tallies *tallies, int64_t integer);

extern const BagType DISTINCT_BAG, RANKED_BAG;

Value finish_distinct(void *bag, double parameter);
int write_mode(void *state, double parameter, Arena *arena, Value *out);
int write_top_k(void *bag, double k, Arena *arena, Value *out);

/* ---- sketch.c -------------------------------------------------------------------------------- */

extern const BagType DISTINCT_SKETCH_BAG, QUANTILE_SKETCH_BAG, MERGED_SKETCH_BAG;

/* Gives a VALUE_ERROR for sketches that cannot be merged. */
int write_sketch(void *state, double parameter, Arena *arena, Value *out);
