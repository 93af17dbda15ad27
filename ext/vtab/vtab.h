/* The interface of vtab/. */
#pragma once

#include "base/base.h"

/* ---- Vtab ------------------------------------------------------------------------------------ */

/* The virtual tables and functions, and the little that their glue has in common. */

/* SQLite 3.44 added xIntegrity. It is declared here so that older headers can build it in too. */
typedef int (*IntegrityMethod)(sqlite3_vtab *, const char *, const char *, int, char **);
typedef struct {
    sqlite3_module methods;
#if SQLITE_VERSION_NUMBER < 3044000
    IntegrityMethod xIntegrity;
#endif
} CheckedModule;

/* Each takes the Connection as its client data. */
extern const CheckedModule STREAM_MODULE, VIEW_MODULE;
extern const sqlite3_module OVER_MODULE, AT_MODULE, DROPPED_MODULE, STATS_MODULE, KEEPER_MODULE;

typedef struct {
    const char *name;
    int arg_count, flags;
    void (*call)(sqlite3_context *context, int argc, sqlite3_value **argv);
} SqlFunction;

/* Ends with a NULL name. */
extern const SqlFunction SQL_FUNCTIONS[];

/* ---- Keeper ---------------------------------------------------------------------------------- */

/*
** SQLite tells a dropped table no more of its transaction, though ROLLBACK TO can bring it back
** with rows still to settle and send. The keeper is a table that joins the transaction in its
** place.
*/

#define KEEPER_NAME "range_internal_keeper"
