/*
** Error messages, and the running of SQL on the host's connection.
**
** A failure of SQLite's is copied into the caller's message at once, as the connection's own is
** lost at the next call.
*/
#include "base/base.h"

#include <stdarg.h>

/* ---- Errors ---------------------------------------------------------------------------------- */

OUT_OF_LINE void error_set(char **error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *message = sqlite3_vmprintf(format, args);
    va_end(args);
    sqlite3_free(*error);
    *error = message;
}

int error_prefix(char **error, int rc, const char *context) {
    if (rc != SQLITE_OK && *error)
        error_set(error, "%s: %s", context, *error);
    return rc;
}

OUT_OF_LINE void error_clear(char **error) {
    sqlite3_free(*error);
    *error = NULL;
}

bool error_is_fatal(int rc) {
    switch (rc & 0xff) {
    case SQLITE_NOMEM:
    case SQLITE_IOERR:
    case SQLITE_FULL:
    case SQLITE_INTERRUPT:
    case SQLITE_ABORT:
    case SQLITE_BUSY:
    case SQLITE_CORRUPT:
        return true;
    default:
        return false;
    }
}

/* ---- Statements ------------------------------------------------------------------------------ */

OUT_OF_LINE int sql_error(sqlite3 *db, int rc, char **error) {
    if (rc == SQLITE_OK || rc == SQLITE_NOMEM)
        return rc;
    return fail(error, rc, "%s", sqlite3_errmsg(db));
}

int sql_prepare_built(sqlite3 *db, sqlite3_stmt **statement, sqlite3_str *sql, char **error) {
    int rc = sqlite3_str_errcode(sql);
    if (rc == SQLITE_OK) {
        rc = sqlite3_prepare_v3(db, sqlite3_str_value(sql), -1, SQLITE_PREPARE_PERSISTENT,
                                statement, NULL);
        rc = sql_error(db, rc, error);
    }
    sqlite3_free(sqlite3_str_finish(sql));
    return rc;
}

static int prepare_list(sqlite3 *db, sqlite3_stmt **statement, char **error, const char *format,
                        va_list args) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_vappendf(sql, format, args);
    return sql_prepare_built(db, statement, sql, error);
}

OUT_OF_LINE int sql_prepare(sqlite3 *db, sqlite3_stmt **statement, char **error, const char *format,
                            ...) {
    if (*statement)
        return SQLITE_OK;
    va_list args;
    va_start(args, format);
    int rc = prepare_list(db, statement, error, format, args);
    va_end(args);
    return rc;
}

int sql_step(sqlite3_stmt *statement, bool *row, char **error) {
    int rc = sqlite3_step(statement);
    *row = rc == SQLITE_ROW;
    if (*row)
        return SQLITE_OK;
    rc = rc == SQLITE_DONE ? SQLITE_OK : sql_error(sqlite3_db_handle(statement), rc, error);
    sqlite3_reset(statement);
    return rc;
}

int sql_run(sqlite3_stmt *statement, char **error) {
    sqlite3 *db = sqlite3_db_handle(statement);
    sqlite3_int64 rowid = sqlite3_last_insert_rowid(db);
    bool row = true;
    int rc = SQLITE_OK;
    while (rc == SQLITE_OK && row) /* PRAGMA count_changes makes even an INSERT give a row */
        rc = sql_step(statement, &row, error);
    sqlite3_set_last_insert_rowid(db, rowid);
    return rc;
}

int sql_exec(sqlite3 *db, char **error, const char *format, ...) {
    sqlite3_stmt *statement = NULL;
    va_list args;
    va_start(args, format);
    int rc = prepare_list(db, &statement, error, format, args);
    va_end(args);
    if (rc == SQLITE_OK)
        rc = sql_run(statement, error);
    sqlite3_finalize(statement);
    return rc;
}

int sql_integer(sqlite3 *db, int64_t *out, char **error, const char *format, ...) {
    sqlite3_stmt *statement = NULL;
    bool row = false;
    va_list args;
    va_start(args, format);
    int rc = prepare_list(db, &statement, error, format, args);
    va_end(args);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, error);
    *out = row ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return rc;
}

int sql_text(sqlite3_stmt *statement, int column, const char **out) {
    *out = "";
    if (sqlite3_column_type(statement, column) == SQLITE_NULL)
        return SQLITE_OK;
    const char *text = (const char *)sqlite3_column_text(statement, column);
    if (!text)
        return SQLITE_NOMEM;
    *out = text;
    return SQLITE_OK;
}

int sql_blob(sqlite3_stmt *statement, int column, Slice *out) {
    out->data = sqlite3_column_blob(statement, column);
    out->size = out->data ? (size_t)sqlite3_column_bytes(statement, column) : 0;
    bool failed = !out->data && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM;
    return failed ? SQLITE_NOMEM : SQLITE_OK;
}

void sql_finalize(sqlite3_stmt **statement) {
    sqlite3_finalize(*statement);
    *statement = NULL;
}

int sql_generation(sqlite3_stmt *statement) {
    return sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_REPREPARE, 0);
}

bool sql_is_image(sqlite3 *db, const char *schema) {
    sqlite3_vfs *vfs = NULL;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_VFS_POINTER, (void *)&vfs);
    return !vfs || strcmp(vfs->zName, "memdb") == 0;
}

int64_t sql_data_version(sqlite3 *db, const char *schema) {
    unsigned version;
    int rc = sqlite3_file_control(db, schema, SQLITE_FCNTL_DATA_VERSION, &version);
    return rc == SQLITE_OK && !sql_is_image(db, schema) ? (int64_t)version : -1;
}

/* A progress handler is called after so many instructions, and each column is a very cheap one. */
int sql_poll(sqlite3 *db, sqlite3_stmt **statement, char **error) {
    if (!*statement) {
        sqlite3_str *sql = sqlite3_str_new(db);
        for (int i = 0; i < POLL_COLUMNS; i++)
            sqlite3_str_appendall(sql, i ? ", 1" : "SELECT 1");
        TRY(sql_prepare_built(db, statement, sql, error));
    }
    return sql_run(*statement, error);
}
