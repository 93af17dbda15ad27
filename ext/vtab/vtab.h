/*
** The glue to SQLite: every virtual table and SQL function, for rangeover.c to register.
**
** Nothing is computed here. Each method checks what SQLite gave it, calls the folders below, and
** puts any message where SQLite looks for it.
**
**   range_stream                 stream.c
**   range_view                   view.c
**   range_over, range_at         over.c and at.c, on table_function.c
**   their named forms            named.c, for what differs
**   range_dropped, range_stats   reports.c, likewise
**   the scalar functions         functions.c
**   transactions, the keeper     module.c
*/
#pragma once

#include "base/base.h"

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

/* Registers the aggregate MERGE_FUNCTION, which takes a reference even if this fails. */
int merge_function_register(Connection *connection);

/* The table of KEEPER_MODULE, which is internal. */
#define KEEPER_NAME "range_internal_keeper"
