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

/* Sorts, and keeps the first item with each key. */
int sort_distinct(Sortables *list);
