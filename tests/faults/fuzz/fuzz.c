#include "fuzz.h"

#include <stdarg.h>
#include <string.h>

/* The library learns where SQLite's allocator is from its first connection. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    sqlite3_close(must_open(":memory:"));
    return 0;
}

sqlite3 *fuzz_open(void) {
    sqlite3 *db = must_open(":memory:");
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, 200000);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, NULL);
    return db;
}

char *fuzz_split(const uint8_t *data, size_t size, const char **rest) {
    char *text = sqlite3_malloc64(size + 1);
    if (!text)
        die("out of memory");
    memcpy(text, data, size);
    text[size] = 0;
    char *end = text + strcspn(text, "\n");
    *rest = *end ? end + 1 : end;
    *end = 0;
    return text;
}

static int read_all(sqlite3_stmt *statement) {
    int rc;
    while ((rc = sqlite3_step(statement)) == SQLITE_ROW)
        for (int i = 0; i < sqlite3_column_count(statement); i++)
            sqlite3_column_text(statement, i);
    return rc == SQLITE_DONE ? SQLITE_OK : rc;
}

int fuzz_try(sqlite3 *db, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    sqlite3_stmt *statement = NULL;
    int rc = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    if (rc == SQLITE_OK)
        rc = read_all(statement);
    sqlite3_finalize(statement);
    sqlite3_free(sql);
    return rc;
}

bool fuzz_accepted(sqlite3 *db, int rc) {
    if (rc != SQLITE_OK && rc != SQLITE_ERROR && rc != SQLITE_CONSTRAINT && rc != SQLITE_TOOBIG)
        die("error %d, %s", rc, sqlite3_errmsg(db));
    return rc == SQLITE_OK;
}
