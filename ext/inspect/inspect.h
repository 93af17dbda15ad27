/*
** Diagnostics: range_check and range_stats. Both read a stream or a view in full, from one snapshot
** of the database. Like any read, they first bring the views up to date with the open transaction.
*/
#pragma once

#include "database/database.h"

/*
** Checks a stream or a view; with `views`, also a stream's views and the table that it follows.
** Damage, and nothing else, is SQLITE_CORRUPT_VTAB, with a message that says what is wrong.
*/
int check_table(Connection *connection, const CatalogEntry *entry, bool views, char **error);

/* A row of range_stats. */
typedef struct {
    const char *name;
    Value value;
} Stat;

/* All zero is empty. */
typedef struct {
    Stat *items;
    size_t count, capacity;
    Arena arena; /* holds the names and the text of the values */
} Stats;

/* Adds the figures of a stream or a view. Call stats_free() even if this fails. */
int stats_collect(Connection *connection, const CatalogEntry *entry, Stats *out, char **error);

void stats_free(Stats *stats);
