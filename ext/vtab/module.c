/*
** The methods that several modules share, and the keeper.
**
** A table's transaction methods only pass the event on to its Database, which acts for all the
** streams of the file.
*/
#include "inspect/inspect.h"
#include "source/source.h"
#include "vtab/internal.h"

int table_declare(sqlite3 *db, sqlite3_str *declaration, char **error) {
    int rc = sqlite3_str_errcode(declaration);
    if (rc == SQLITE_OK)
        rc = sql_error(db, sqlite3_declare_vtab(db, sqlite3_str_value(declaration)), error);
    sqlite3_free(sqlite3_str_finish(declaration));
    return rc == SQLITE_OK ? sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS) : rc;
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

static Database *database_in(sqlite3_vtab *table) {
    return ((Table *)table)->database;
}

static int sync_database(Database *database, char **error) {
    TRY(source_follow_all(database, true, error));
    return commit_database(database, error);
}

int table_sync(sqlite3_vtab *table) {
    return sync_database(database_in(table), table_error(table));
}

int table_commit(sqlite3_vtab *table) {
    transaction_commit(database_in(table));
    return SQLITE_OK;
}

int table_rollback(sqlite3_vtab *table) {
    transaction_rollback(database_in(table));
    return SQLITE_OK;
}

int table_savepoint(sqlite3_vtab *table, int level) {
    return transaction_savepoint(database_in(table), level, table_error(table));
}

int table_release(sqlite3_vtab *table, int level) {
    transaction_release(database_in(table), level);
    return SQLITE_OK;
}

int table_rollback_to(sqlite3_vtab *table, int level) {
    transaction_rollback_to(database_in(table), level);
    return SQLITE_OK;
}

/* ---- The keeper ------------------------------------------------------------------------------ */

/*
** SQLite tells a dropped table no more of its transaction, though ROLLBACK TO can bring it back
** with entries still to apply and results to send. The keeper is a table with no rows that joins
** the transaction in its place, by being written to, and passes the events on.
*/

typedef struct {
    Table table;
    ARRAY(Database *) databases;
} KeeperTable;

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
    KeeperTable *keeper = allocate_zeroed(sizeof *keeper);
    if (!keeper)
        return SQLITE_NOMEM;
    keeper->table.connection = connection;
    *out = &keeper->table.base;
    return SQLITE_OK;
}

static void keeper_finish(sqlite3_vtab *table, void (*end)(Database *)) {
    KeeperTable *keeper = (KeeperTable *)table;
    for (size_t i = 0; i < keeper->databases.count; i++) {
        end(keeper->databases.items[i]);
        database_release(keeper->databases.items[i]);
    }
    array_free(&keeper->databases);
}

static int keeper_disconnect(sqlite3_vtab *table) {
    keeper_finish(table, transaction_rollback);
    sqlite3_free(table->zErrMsg);
    sqlite3_free(table);
    return SQLITE_OK;
}

static int keeper_destroy(sqlite3_vtab *table) {
    return ((KeeperTable *)table)->databases.count ? SQLITE_LOCKED : keeper_disconnect(table);
}

static int keeper_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    (void)info;
    return fail(table_error(table), SQLITE_ERROR, KEEPER_NAME " is for rangeover's own use");
}

static int keeper_update(sqlite3_vtab *table, int argc, sqlite3_value **argv,
                         sqlite3_int64 *rowid) {
    (void)argc, (void)argv;
    KeeperTable *keeper = (KeeperTable *)table;
    Database *database = keeper->table.connection->adoptee;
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

static int keeper_sync(sqlite3_vtab *table) {
    const KeeperTable *keeper = (KeeperTable *)table;
    for (size_t i = 0; i < keeper->databases.count; i++)
        TRY(sync_database(keeper->databases.items[i], table_error(table)));
    return SQLITE_OK;
}

static int keeper_commit(sqlite3_vtab *table) {
    keeper_finish(table, transaction_commit);
    return SQLITE_OK;
}

static int keeper_rollback(sqlite3_vtab *table) {
    keeper_finish(table, transaction_rollback);
    return SQLITE_OK;
}

static int keeper_savepoint(sqlite3_vtab *table, int level) {
    const KeeperTable *keeper = (KeeperTable *)table;
    for (size_t i = 0; i < keeper->databases.count; i++)
        TRY(transaction_savepoint(keeper->databases.items[i], level, table_error(table)));
    return SQLITE_OK;
}

static int keeper_tell(sqlite3_vtab *table, void (*event)(Database *, int), int level) {
    const KeeperTable *keeper = (KeeperTable *)table;
    for (size_t i = 0; i < keeper->databases.count; i++)
        event(keeper->databases.items[i], level);
    return SQLITE_OK;
}

static int keeper_release(sqlite3_vtab *table, int level) {
    return keeper_tell(table, transaction_release, level);
}

static int keeper_rollback_to(sqlite3_vtab *table, int level) {
    return keeper_tell(table, transaction_rollback_to, level);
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
    .xSync = keeper_sync,
    .xCommit = keeper_commit,
    .xRollback = keeper_rollback,
    .xSavepoint = keeper_savepoint,
    .xRelease = keeper_release,
    .xRollbackTo = keeper_rollback_to,
};
