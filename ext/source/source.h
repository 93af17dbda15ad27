/* The interface of source/. */
#pragma once

#include "stream/stream.h"

/* ---- Source columns -------------------------------------------------------------------------- */

/* Takes a stream's columns and its unique value from the table that is its source. */

/*
** If a new stream has a source, replaces the entry's arguments with a definition that spells out
** the columns and `unique`, and so needs no table to be read.
*/
int source_define(sqlite3 *db, CatalogEntry *stream, Arena *arena, char **error);

/* Writes the definition of a column that is listed. A bare name takes the table's type. */
int source_declare_column(sqlite3 *db, const CatalogEntry *table, Tokens item, sqlite3_str *out,
                          char **error);

/* ---- Source follow --------------------------------------------------------------------------- */

/* Keeps one row of a stream the same as the row of its source that has the same primary key. */

/* Fails, naming range_resync, if the stream has a source that it has lost track of. */
int source_require_sound(Stream *stream, char **error);

/* Acts on the INSERT of one of the triggers, whose values are the columns and then _time. */
int source_on_trigger(Stream *stream, sqlite3_value **values, char **error);

/* ---- Source compare -------------------------------------------------------------------------- */

/* Compares a stream with the whole of its source, which must be sound. The stream is entered. */

/* Reports a difference as SQLITE_CORRUPT_VTAB. The stream is saved. */
int source_check_rows(Stream *stream, char **error);

/* These fail while the table has a row that would be removed. They pass a stream with no source. */
int source_refuse_forget(Stream *stream, Key key, char **error);
int source_refuse_rewind(Stream *stream, int64_t time, char **error);

/* ---- Source ---------------------------------------------------------------------------------- */

/* Ties a stream to its source, when it is made and again after a migration or a rename. */

/*
** Puts the triggers on the table, and applies the differences as source_reconcile() does. The
** stream is entered for writing.
*/
int source_attach(Stream *stream, bool keeps_rows, int64_t *count, char **error);

/* The command of range_resync. It sets an int64_t to the number of rows that differed. */
int source_resync(Stream *stream, void *count, char **error);

/* Renames the shadow tables, and the triggers with them. */
int source_rename_stream(Stream *stream, const char *name, char **error);

/* Fails if the sink of this view of the stream is a source, or is a stream that has one. */
int source_check_sink(Stream *stream, const char *sink, char **error);
