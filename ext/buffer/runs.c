#include "buffer/runs.h"

/* If the host's authorizer refuses or ignores the question, the file is synced to be safe. */
static int read_unsynced(const Shadow *shadow, bool *out, char **error) {
    sqlite3_stmt *statement = NULL;
    bool row = false;
    int rc =
        sql_prepare(shadow->db, &statement, error, "PRAGMA \"%w\".synchronous", shadow->schema);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, error);
    *out = row && sqlite3_column_int64(statement, 0) == 0;
    sqlite3_finalize(statement);
    if (error_is_fatal(rc))
        return rc;
    if (rc != SQLITE_OK)
        error_clear(error);
    return SQLITE_OK;
}

int runs_prepare(Runs *runs, char **error) {
    const Shadow *shadow = &runs->log->shadow;
    BlockStore *store = &runs->store;
    if (block_store_is_writable(store))
        TRY(read_unsynced(shadow, &store->unsynced, error));
    store->avoid_file = false;
    store->erasures = runs->head->erasures;
    store->is_writer = sqlite3_txn_state(shadow->db, shadow->schema) == SQLITE_TXN_WRITE;
    return SQLITE_OK;
}

int runs_poll(Runs *runs, char **error) {
    runs->unpolled = 0;
    return sql_poll(runs->log->shadow.db, &runs->poll, error);
}

void runs_rest(Runs *runs) {
    array_free(&runs->sorted);
    array_free(&runs->batch);
    array_free(&runs->body);
}

void runs_free(Runs *runs) {
    runs_rest(runs);
    sql_finalize(&runs->poll);
    block_store_free(&runs->store);
}
