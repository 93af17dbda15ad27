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
    char name[32];
    Value value;
} Stat;

/* All zero is empty. */
typedef struct {
    Stat items[DROP_COUNT + 8];
    size_t count;
    Arena arena;
    Tally tally; /* a view's, which holds the text of its last error */
} Stats;

/* Gives the figures of the stream or view with this name. Call stats_free() even if this fails. */
int stats_collect(Connection *connection, sqlite3_value *name, Stats *out, char **error);

/* Takes a void pointer, to serve as a destructor. */
void stats_free(void *stats);
