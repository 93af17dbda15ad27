/* What the files of built-in aggregates share: their tables, exact arithmetic and a hash table. */
#pragma once

#include "aggregate/aggregate.h"

#include <math.h>

/* Each ends with an entry that has no name. */
extern const Builtin MOMENT_BUILTINS[], SERIES_BUILTINS[], BAG_BUILTINS[], SKETCH_BUILTINS[];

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

static inline Precise precise_scaled_down(Precise number) {
    return (Precise){number.high * SCALE_DOWN, number.low * SCALE_DOWN};
}

/* ---- moments.c ------------------------------------------------------------------------------- */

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
Value finish_sum(void *state, double parameter);

/* ---- bags.c ---------------------------------------------------------------------------------- */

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

extern const BagType DISTINCT_BAG;
