/* median and percentile, from a bag that keeps its numbers in order. */
#pragma once

#include "aggregate/aggregate.h"

extern const BagType SORTED_BAG;

Value finish_median(void *bag, double parameter);
Value finish_percentile(void *state, double percent);
