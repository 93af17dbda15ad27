#include "must.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "rangeover.h"

char must_context[200];

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "FAILED %s: ", must_context);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

int try_open(const char *path, sqlite3 **db) {
    int rc = sqlite3_auto_extension((void (*)(void))sqlite3_rangeover_init);
    *db = NULL;
    return rc == SQLITE_OK ? sqlite3_open(path, db) : rc;
}

sqlite3 *must_open(const char *path) {
    sqlite3 *db;
    if (try_open(path, &db) != SQLITE_OK)
        die("cannot open %s: %s", path, sqlite3_errmsg(db));
    sqlite3_busy_timeout(db, 120000);
    return db;
}

void must_close(sqlite3 *db) {
    if (sqlite3_close(db) != SQLITE_OK)
        die("cannot close: %s", sqlite3_errmsg(db));
}

void must_run(sqlite3 *db, const char *sql) {
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        die("%s, in %s", sqlite3_errmsg(db), sql);
}

sqlite3_stmt *must_prepare(sqlite3 *db, const char *sql) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        die("%s, in %s", sqlite3_errmsg(db), sql);
    return statement;
}

int must_step(sqlite3_stmt *statement) {
    int rc = sqlite3_step(statement);
    if (rc != SQLITE_ROW && rc != SQLITE_DONE)
        die("%s, in %s", sqlite3_errmsg(sqlite3_db_handle(statement)), sqlite3_sql(statement));
    return rc == SQLITE_ROW;
}

sqlite3_int64 must_integer(sqlite3 *db, const char *sql) {
    sqlite3_stmt *statement = must_prepare(db, sql);
    if (!must_step(statement))
        die("no row from %s", sql);
    sqlite3_int64 value = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    return value;
}
