/* Applies new entries to a job's strip. */
#pragma once

#include "engine/engine.h"

/*
** The entries are in rowid order. It leaves them in `engine->sorted`, in their rows' range order
** and with their times for keys.
*/
int change_strip(Job *job, const Sortable *entries, size_t count);

/* True if the entry at this index and the next are the halves of one UPDATE, under one key. */
static inline bool is_update(const Sortable *entries, size_t index, size_t count) {
    const Row *entry = sorted_row(&entries[index]);
    return entry->kind == KIND_RETRACT && index + 1 < count &&
           sorted_row(&entries[index + 1])->at.id == entry->at.id + 1;
}
