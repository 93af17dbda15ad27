/* Keeps one key's results up to date as entries arrive. */
#pragma once

#include "engine/engine.h"

/*
** Applies new entries, given in rowid order, and gives the results that they add or change. The
** strip has been started, and shows every earlier entry of the key.
*/
int engine_settle(Job *job, const Sortable *entries, size_t count);

/* Computes the job's listed anchors or stale windows, over the strip as it stands. */
int engine_compute(Job *job);

/*
** How many entries are worth settling at once, given how many older results the last ones revised,
** and how many older rows they read. More at once pay those costs less often.
*/
static inline size_t settle_size(size_t revised, size_t read) {
    return 6 * revised > 4 * read ? 6 * revised : 4 * read;
}
