/* A stable sort by an integer, in linear time for the usual inputs. */
#pragma once

#include "base/memory.h"

typedef struct {
    uint64_t key;
    const void *item;
} Sortable;

typedef ARRAY(Sortable) Sortables;

/* A key that orders signed integers. */
static inline uint64_t signed_key(int64_t value) {
    return (uint64_t)value ^ ((uint64_t)1 << 63);
}

int sort_stable(Sortable *items, size_t count);

/* The same, given room for as many items again. */
void sort_with_room(Sortable *items, size_t count, Sortable *scratch);

/*
** Binary search. `passes` is an expression of the variable `index`, true for the indexes up to some
** point. This moves `index` up from where it is to that point, or to `end`.
*/
#define SKIP_WHILE(index, end, passes)                                                             \
    for (__typeof__(index) low_ = (index), high_ = (end);                                          \
         ((index) = low_ + (high_ - low_) / 2) < high_;)                                           \
    (passes) ? (void)(low_ = (index) + 1) : (void)(high_ = (index))

/* Sorts, and keeps the first item with each key. */
int sort_distinct(Sortables *list);
