/* Running SQL on the host's connection. Formats are sqlite3_mprintf's: quote with %w and %Q. */
#pragma once

#include "base/bytes.h"

/* Takes the connection's message for a failed call, and returns `rc`. */
int sql_error(sqlite3 *db, int rc, char **error);

/* Does nothing if *statement is prepared already, so that a kept one is made on first use. */
int sql_prepare(sqlite3 *db, sqlite3_stmt **statement, char **error, const char *format, ...);

/* Prepares the text, and frees it. */
int sql_prepare_built(sqlite3 *db, sqlite3_stmt **statement, sqlite3_str *sql, char **error);

/* Steps. Unless that gave a row, the statement is reset. */
int sql_step(sqlite3_stmt *statement, bool *row, char **error);

/* Runs a statement that gives no rows, and leaves last_insert_rowid() as it was. */
int sql_run(sqlite3_stmt *statement, char **error);

/* Prepares, runs and finalizes one statement. */
int sql_exec(sqlite3 *db, char **error, const char *format, ...);

/* The first column of the first row, or 0 if there is none. */
int sql_integer(sqlite3 *db, int64_t *out, char **error, const char *format, ...);

/* Columns, valid until the statement moves. NULL reads as empty. */
int sql_text(sqlite3_stmt *statement, int column, const char **out);
int sql_blob(sqlite3_stmt *statement, int column, Slice *out);

void sql_finalize(sqlite3_stmt **statement);

/* How often a change of schema or settings has made SQLite prepare the statement again. */
int sql_generation(sqlite3_stmt *statement);

/* True for an image in memory, which sqlite3_deserialize() replaces with no sign of a change. */
bool sql_is_image(sqlite3 *db, const char *schema);

/*
** Fails if the host has asked to stop. SQLite looks for an interrupt, and calls the progress
** handler, only while a statement runs. So this runs one, which the caller keeps and must finalize.
*/
int sql_poll(sqlite3 *db, sqlite3_stmt **statement, char **error);
