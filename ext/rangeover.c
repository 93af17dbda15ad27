/* The entry point: registers the modules and functions on a connection. */
#include "vtab/vtab.h"

SQLITE_EXTENSION_INIT1

enum { OLDEST_SQLITE = 3040000 };

static const struct {
    const char *name;
    const sqlite3_module *module;
} SQL_MODULES[] = {
    {"range_stream", &STREAM_MODULE.methods},
    {"range_view", &VIEW_MODULE.methods},
    {"range_over", &OVER_MODULE},
    {"range_at", &AT_MODULE},
    {"range_dropped", &DROPPED_MODULE},
    {"range_stats", &STATS_MODULE},
    {KEEPER_NAME, &KEEPER_MODULE},
};

/* SQLite releases each reference in the end, even when the registration fails. */
static int register_all(sqlite3 *db, Connection *connection) {
    for (size_t i = 0; i < COUNT_OF(SQL_MODULES); i++) {
        connection->references++;
        TRY(sqlite3_create_module_v2(db, SQL_MODULES[i].name, SQL_MODULES[i].module, connection,
                                     connection_release));
    }
    return functions_register(connection);
}

/* SQLite unloads an extension that fails to start, so nothing may be left pointing into it. */
static void unregister_all(sqlite3 *db) {
    for (size_t i = 0; i < COUNT_OF(SQL_MODULES); i++)
        sqlite3_create_module(db, SQL_MODULES[i].name, NULL, NULL);
    functions_unregister(db);
}

/*
** Every call to SQLite goes through one global table of routines, so a loaded library serves only
** the copy of SQLite that loaded it first. The message for any other comes from that other's heap.
*/
static int bind_to_sqlite(const sqlite3_api_routines *api, char **error) {
#ifdef SQLITE_CORE
    (void)api, (void)error;
    return SQLITE_OK;
#else
    const sqlite3_api_routines *bound = __atomic_load_n(&sqlite3_api, __ATOMIC_ACQUIRE);
    if (!api)
        return bound ? SQLITE_OK : SQLITE_MISUSE;
    if (!bound && __atomic_compare_exchange_n(&sqlite3_api, &bound, api, false, __ATOMIC_ACQ_REL,
                                              __ATOMIC_ACQUIRE))
        return SQLITE_OK;
    if (bound != api && error)
        *error = api->mprintf("rangeover is already in use by another copy of SQLite in this "
                              "process; give each copy of SQLite its own copy of the extension's "
                              "file");
    return bound == api ? SQLITE_OK : SQLITE_ERROR;
#endif
}

int sqlite3_rangeover_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    TRY(bind_to_sqlite(api, error));
    if (sqlite3_libversion_number() < OLDEST_SQLITE) {
        if (error)
            *error = sqlite3_mprintf("rangeover needs SQLite 3.40 or later, and this is %s",
                                     sqlite3_libversion());
        return SQLITE_ERROR;
    }
    if (host_find(db))
        return SQLITE_OK;
    Connection *connection = connection_new(db);
    if (!connection)
        return SQLITE_NOMEM;
    int rc = register_all(db, connection);
    if (rc != SQLITE_OK)
        unregister_all(db);
    connection_release(connection);
    return rc;
}
