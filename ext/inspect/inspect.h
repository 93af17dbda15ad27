/* The interface of inspect/. */
#pragma once

#include "database/database.h"

/* ---- Check ----------------------------------------------------------------------------------- */

/* range_check. Damage is SQLITE_CORRUPT_VTAB, with a message that says what is wrong. */

/* Opens and checks a stream or a view; with `views`, also a stream's views and its source. */
int check_table(Connection *connection, const CatalogEntry *entry, bool views, char **error);

/* ---- Stats ----------------------------------------------------------------------------------- */

/* The figures of range_stats. */

typedef struct {
    const char *name;
    Value value;
} Stat;

/* All zero is empty. */
typedef struct {
    Stat *items;
    size_t count, capacity;
    Arena arena;
} Stats;

/* The entry is a stream or a view. */
int stats_collect(Connection *connection, const CatalogEntry *entry, Stats *out, char **error);

void stats_free(Stats *stats);
