/* count, sum, total and avg. */
#pragma once

#include "aggregate/aggregate.h"

extern const Monoid COUNT_MONOID, SUM_MONOID;

Value finish_count(void *state, double parameter);
Value finish_sum(void *state, double parameter);
Value finish_total(void *state, double parameter);
Value finish_avg(void *state, double parameter);
