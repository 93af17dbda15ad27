/* The aggregates whose answer is one row's value: min, max, arg_min, arg_max, first and last. */
#pragma once

#include "aggregate/aggregate.h"

extern const Monoid MIN_MONOID, MAX_MONOID, ARG_MIN_MONOID, ARG_MAX_MONOID;
extern const Monoid FIRST_MONOID, LAST_MONOID;

Value finish_extreme(void *state, double parameter);
Value finish_arg_extreme(void *state, double parameter);
Value finish_end(void *state, double parameter);
