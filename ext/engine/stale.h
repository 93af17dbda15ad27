/* The anchors whose results are out of date, as intervals of positions. */
#pragma once

#include "base/entry.h"

typedef struct {
    Position first, last;
} Interval;

/* In order, and apart. Those before `start` have been taken. All zero is empty. */
typedef struct {
    Interval *items;
    size_t count, capacity;
    size_t start;
} Stale;

int stale_add(Stale *stale, Interval interval);

/* Takes the first interval, or the part of it up to this time. False if there is none. */
bool stale_take(Stale *stale, int64_t through, Interval *out);
