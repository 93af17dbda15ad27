/* SQL that has to succeed. Anything else ends the program with a message. */
#pragma once

#include <sqlite3.h>

/* Printed with every failure, to say which case was running. */
extern char must_context[200];

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Opens a connection that has rangeover. The caller closes *db, whatever the result. */
int try_open(const char *path, sqlite3 **db);

sqlite3 *must_open(const char *path);
void must_close(sqlite3 *db);
void must_run(sqlite3 *db, const char *sql);
sqlite3_stmt *must_prepare(sqlite3 *db, const char *sql);

/* Returns 1 for a row and 0 at the end. */
int must_step(sqlite3_stmt *statement);

/* The first column of the first row. */
sqlite3_int64 must_integer(sqlite3 *db, const char *sql);
