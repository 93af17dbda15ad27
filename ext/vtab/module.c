/*
** The methods that several modules share, and the keeper.
**
** A table's transaction methods only pass the event on to a Database, which acts for all the
** streams of the file.
*/
#include "inspect/inspect.h"
#include "source/source.h"
#include "vtab/vtab.h"

/* ---- Connecting and checking ----------------------------------------------------------------- */

void *table_new(Connection *connection, size_t size, sqlite3_vtab **out) {
    Table *table = allocate_zeroed(size);
    if (table)
        table->connection = connection;
    *out = (sqlite3_vtab *)table;
    return table;
}

int table_free(sqlite3_vtab *table) {
    array_free(&((Table *)table)->databases);
    sqlite3_free(table->zErrMsg);
    sqlite3_free(table);
    return SQLITE_OK;
}

int table_entry(TableKind kind, int argc, const char *const *argv, Arena *arena,
                CatalogEntry *out) {
    enum { SCHEMA = 1, NAME, FIRST_ARGUMENT };
    /* SQLite frees these if a statement that fails during the CREATE rolls the schema back. */
    *out = (CatalogEntry){.kind = kind,
                          .schema = arena_text(arena, argv[SCHEMA], strlen(argv[SCHEMA])),
                          .name = arena_text(arena, argv[NAME], strlen(argv[NAME]))};
    if (!out->schema || !out->name)
        return SQLITE_NOMEM;
    sqlite3_str *arguments = sqlite3_str_new(NULL);
    for (int i = FIRST_ARGUMENT; i < argc; i++)
        sqlite3_str_appendf(arguments, "%s%s", i > FIRST_ARGUMENT ? "," : "", argv[i]);
    return arena_finish_text(arena, arguments, &out->arguments);
}

int table_open_collation(LookupTable *table, Host *host, const TimeScale *scale) {
    if (table->def->split_time)
        return SQLITE_OK;
    return time_collation_open(&host->collations, host->db, scale, table->def->has_bounds,
                               &table->collation);
}

void declare_results(const LookupTable *table, const Outputs *outputs, sqlite3_str *sql) {
    for (int i = 0; table && i < visible_columns(table->def); i++) {
        plan_declare(table, i, sql);
        sqlite3_str_appendall(sql, ", ");
    }
    for (int i = 0; i < outputs->count; i++)
        sqlite3_str_appendf(sql, "\"%w\", ", outputs->items[i].name);
}

int table_declare(sqlite3 *db, sqlite3_str *sql, char **error) {
    int rc = sqlite3_str_errcode(sql);
    if (rc == SQLITE_OK)
        rc = sql_error(db, sqlite3_declare_vtab(db, sqlite3_str_value(sql)), error);
    sqlite3_free(sqlite3_str_finish(sql));
    return rc == SQLITE_OK ? sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS) : rc;
}

int table_integrity(sqlite3_vtab *base, const char *schema, const char *name, int flags,
                    char **problem) {
    (void)flags;
    const Table *table = (Table *)base;
    Arena arena = {0};
    CatalogEntry entry;
    int rc = catalog_find(table->connection->host.db, schema, name, &arena, &entry, problem);
    if (rc == SQLITE_OK && (entry.kind == TABLE_STREAM || entry.kind == TABLE_VIEW))
        rc = check_table(table->connection, &entry, false, problem);
    arena_free(&arena);
    return (rc & 0xff) == SQLITE_CORRUPT && *problem ? SQLITE_OK : rc;
}

/* ---- Transactions ---------------------------------------------------------------------------- */

int table_sync(sqlite3_vtab *base) {
    const Table *table = (Table *)base;
    for (size_t i = 0; i < table->databases.count; i++) {
        TRY(source_follow_all(table->databases.items[i], true, table_error(base)));
        TRY(commit_database(table->databases.items[i], table_error(base)));
    }
    return SQLITE_OK;
}

int table_commit(sqlite3_vtab *base) {
    const Table *table = (Table *)base;
    for (size_t i = 0; i < table->databases.count; i++)
        transaction_commit(table->databases.items[i]);
    return SQLITE_OK;
}

int table_rollback(sqlite3_vtab *base) {
    const Table *table = (Table *)base;
    for (size_t i = 0; i < table->databases.count; i++)
        transaction_rollback(table->databases.items[i]);
    return SQLITE_OK;
}

int table_savepoint(sqlite3_vtab *base, int level) {
    const Table *table = (Table *)base;
    for (size_t i = 0; i < table->databases.count; i++)
        TRY(transaction_savepoint(table->databases.items[i], level, table_error(base)));
    return SQLITE_OK;
}

int table_release(sqlite3_vtab *base, int level) {
    const Table *table = (Table *)base;
    for (size_t i = 0; i < table->databases.count; i++)
        transaction_release(table->databases.items[i], level);
    return SQLITE_OK;
}

int table_rollback_to(sqlite3_vtab *base, int level) {
    const Table *table = (Table *)base;
    for (size_t i = 0; i < table->databases.count; i++)
        transaction_rollback_to(table->databases.items[i], level);
    return SQLITE_OK;
}

/* ---- The keeper ------------------------------------------------------------------------------ */

/*
** SQLite tells a dropped table no more of its transaction, though ROLLBACK TO can bring it back
** with entries still to apply and results to send. The keeper is a table with no rows that joins
** the transaction in its place, by being written to, and passes the events on.
*/

/* Another stream may have joined through this one alone, as its sink or its partner in a join. */
static bool is_in_transaction(const Database *database) {
    bool joined = false;
    for (size_t i = 0; i < database->members.count; i++)
        joined |= stream_is_joined(&database->members.items[i]->stream);
    return joined;
}

/*
** A write to a module's own table is a write to `main`, which may be locked or read-only. So for
** any other database's stream, the keeper is a table in TEMP, which then stays for the next time.
*/
int keeper_adopt(Stream *stream, char **error) {
    Database *database = database_of(stream);
    sqlite3 *db = stream_db(stream);
    bool in_main = sqlite3_stricmp(database->schema, "main") == 0;
    if (!is_in_transaction(database))
        return SQLITE_OK;
    if (!in_main)
        TRY(sql_exec(db, error,
                     "CREATE VIRTUAL TABLE IF NOT EXISTS temp." KEEPER_NAME " USING " KEEPER_NAME));
    database->connection->adoptee = database;
    int rc = sql_exec(db, error, "INSERT INTO %s." KEEPER_NAME " SELECT NULL",
                      in_main ? "main" : "temp");
    database->connection->adoptee = NULL;
    return rc;
}

static int keeper_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                          sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv, (void)error;
    TRY(sqlite3_declare_vtab(db, "CREATE TABLE x(unused)"));
    TRY(sqlite3_vtab_config(db, SQLITE_VTAB_DIRECTONLY));
    return table_new(connection, sizeof(Table), out) ? SQLITE_OK : SQLITE_NOMEM;
}

static int keeper_finish(Table *keeper, void (*end)(Database *)) {
    for (size_t i = 0; i < keeper->databases.count; i++) {
        end(keeper->databases.items[i]);
        database_release(keeper->databases.items[i]);
    }
    array_free(&keeper->databases);
    return SQLITE_OK;
}

static int keeper_commit(sqlite3_vtab *table) {
    return keeper_finish((Table *)table, transaction_commit);
}

static int keeper_rollback(sqlite3_vtab *table) {
    return keeper_finish((Table *)table, transaction_rollback);
}

static int keeper_disconnect(sqlite3_vtab *table) {
    keeper_rollback(table);
    return table_free(table);
}

static int keeper_destroy(sqlite3_vtab *table) {
    return ((Table *)table)->databases.count ? SQLITE_LOCKED : table_free(table);
}

static int keeper_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    (void)info;
    return fail(table_error(table), SQLITE_ERROR, KEEPER_NAME " is for rangeover's own use");
}

static int keeper_update(sqlite3_vtab *table, int argc, sqlite3_value **argv,
                         sqlite3_int64 *rowid) {
    (void)argc, (void)argv;
    Table *keeper = (Table *)table;
    Database *database = keeper->connection->adoptee;
    *rowid = 0;
    if (!database)
        return keeper_best_index(table, NULL);
    TRY(array_push(&keeper->databases, database));
    database->references++;
    return SQLITE_OK;
}

/* SQLite enlists a table in a transaction only if it has an xBegin. */
static int keeper_begin(sqlite3_vtab *table) {
    (void)table;
    return SQLITE_OK;
}

const sqlite3_module KEEPER_MODULE = {
    .iVersion = 2,
    .xCreate = keeper_connect,
    .xConnect = keeper_connect,
    .xBestIndex = keeper_best_index,
    .xDisconnect = keeper_disconnect,
    .xDestroy = keeper_destroy,
    .xUpdate = keeper_update,
    .xBegin = keeper_begin,
    .xSync = table_sync,
    .xCommit = keeper_commit,
    .xRollback = keeper_rollback,
    .xSavepoint = table_savepoint,
    .xRelease = table_release,
    .xRollbackTo = table_rollback_to,
};
