/* The rowids of a list of rows. They are usually consecutive, and then take no room. */
#pragma once

#include "base/memory.h"

/* All zero is empty. */
typedef struct {
    int64_t first;
    size_t count;
    ARRAY(int64_t) list; /* begun at the first rowid that is not the next */
} Rowids;

static inline int rowids_add(Rowids *rowids, int64_t rowid) {
    if (rowids->count == 0)
        rowids->first = rowid;
    if (rowids->list.count || (uint64_t)rowid - (uint64_t)rowids->first != rowids->count) {
        TRY(array_reserve(&rowids->list, rowids->count + 1));
        for (size_t i = rowids->list.count; i < rowids->count; i++)
            rowids->list.items[i] = rowids->first + (int64_t)i;
        rowids->list.items[rowids->count] = rowid;
        rowids->list.count = rowids->count + 1;
    }
    rowids->count++;
    return SQLITE_OK;
}

static inline int64_t rowids_get(const Rowids *rowids, size_t index) {
    return rowids->list.count ? rowids->list.items[index] : rowids->first + (int64_t)index;
}
