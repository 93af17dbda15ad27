/* count, sum, total and avg. */
#pragma once

#include "aggregate/aggregate.h"
#include "aggregate/precise.h"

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
