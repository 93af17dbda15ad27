/* Computes the result around a key and a time, for one point after another. */
#pragma once

#include "engine/strip_cache.h"
#include "query/pinned.h"
#include "query/table_rows.h"

/* The rows are those of a stream, or else those of a table that has been loaded. */
typedef struct {
    Engine *engine;
    Pinned pinned;
    const TableRows *table;
    Strips strips; /* a key's strip slides along while its points come in order */
} Points;

/*
** Gives the result to the engine's `emit`. The anchor's record has only a key and a time. Its range
** is empty unless `possible` is set.
*/
int points_compute(Points *points, const Row *anchor, bool has_time, bool possible, char **error);

void points_free(Points *points);
