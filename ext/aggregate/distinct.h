/* count(DISTINCT x), from a bag that counts each value's occurrences. */
#pragma once

#include "aggregate/aggregate.h"

extern const BagType DISTINCT_BAG;

Value finish_distinct(void *bag, double parameter);
