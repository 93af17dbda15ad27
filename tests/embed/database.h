/* Connections for the tests of the C API, and assertions about SQL run on them. */
#pragma once

#include "../unit/unit.h"

#include <rangeover.h>
#include <stdio.h>
#include <unistd.h>

#define STREAM "CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, x, key = k, time = t);"

static inline sqlite3 *open_database(const char *path) {
    sqlite3 *db;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_rangeover_init(db, NULL, NULL), SQLITE_OK);
    return db;
}

/* Fails if rangeover has left a statement open. */
static inline void close_database(sqlite3 *db) {
    assert_int_equal(sqlite3_close(db), SQLITE_OK);
}

static inline void run(sqlite3 *db, const char *sql) {
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail_msg("%s\n%s", sql, sqlite3_errmsg(db));
}

static inline int append_row(void *text, int count, char **values, char **names) {
    (void)names;
    for (int i = 0; i < count; i++) {
        const char *separator = i > 0 ? "|" : sqlite3_str_length(text) > 0 ? " " : "";
        sqlite3_str_appendf(text, "%s%s", separator, values[i] ? values[i] : "NULL");
    }
    return 0;
}

/* In `expected`, a bar separates columns and a space separates rows. */
static inline void expect_rows(sqlite3 *db, const char *sql, const char *expected) {
    sqlite3_str *text = sqlite3_str_new(db);
    if (sqlite3_exec(db, sql, append_row, text, NULL) != SQLITE_OK)
        fail_msg("%s\n%s", sql, sqlite3_errmsg(db));
    char *rows = sqlite3_str_finish(text);
    assert_string_equal(rows ? rows : "", expected);
    sqlite3_free(rows);
}

static inline void expect_error(sqlite3 *db, const char *sql, const char *phrase) {
    int rc = sqlite3_exec(db, sql, NULL, NULL, NULL);
    if (rc == SQLITE_OK || !strstr(sqlite3_errmsg(db), phrase))
        fail_msg("%s\ngave \"%s\", which lacks \"%s\"", sql, sqlite3_errmsg(db), phrase);
}

/* A database file, for tests that need two connections or the buffer beside it. */
typedef struct {
    char path[256];
} TempFile;

static inline TempFile temp_file(void) {
    TempFile file;
    const char *folder = getenv("TMPDIR");
    snprintf(file.path, sizeof file.path, "%s/rangeover-XXXXXX", folder ? folder : "/tmp");
    assert_int_equal(close(mkstemp(file.path)), 0);
    return file;
}

static inline void temp_file_remove(const TempFile *file) {
    static const char *const suffixes[] = {"", "-rangeover", "-rangeover-lock"};
    for (size_t i = 0; i < LENGTH(suffixes); i++) {
        char *path = sqlite3_mprintf("%s%s", file->path, suffixes[i]);
        unlink(path);
        sqlite3_free(path);
    }
}
