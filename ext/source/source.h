/*
** Streams that follow an ordinary table, which is called their source.
**
** The table is the truth. The stream takes its columns from it, and its primary key as the unique
** value. Three triggers on the table each tell the stream a key, and nothing more. The stream then
** reads the table's row with that key, and inserts, updates or deletes its own to match. So it does
** not matter in what order the application's triggers fire, or what they change.
**
** A migration may rename the table, drop its triggers or change its columns. The stream is then not
** sound: writes to the table go through, but reading the stream fails until range_resync has
** compared it with the whole table.
*/
#pragma once

#include "stream/stream.h"

/* ---- Defining and attaching ------------------------------------------------------------------ */

/*
** If a new stream has a source, replaces the entry's arguments with a definition that spells out
** the columns and `unique`, and so needs no table to be read.
*/
int source_define(sqlite3 *db, CatalogEntry *stream, Arena *arena, char **error);

/* Writes the definition of a column that is listed. A bare name takes the table's type. */
int source_declare_column(sqlite3 *db, const CatalogEntry *table, Tokens item, sqlite3_str *out,
                          char **error);

/*
** Puts the triggers on the table, and corrects and counts the rows that differ from it. With
** `keeps_rows`, it fails if a row that the stream has would be dropped. The stream is entered for
** writing.
*/
int source_attach(Stream *stream, bool keeps_rows, int64_t *count, char **error);

/* The command of range_resync. It sets an int64_t to the number of rows that differed. */
int source_resync(Stream *stream, void *count, char **error);

/* Renames the shadow tables, and the triggers with them. */
int source_rename_stream(Stream *stream, const char *name, char **error);

/* Fails if the sink of this view of the stream is a source, or is a stream that has one. */
int source_check_sink(Stream *stream, const char *sink, char **error);

/* Drops the triggers of the stream with this name. */
int triggers_drop(const Shadow *stream, char **error);

/* ---- Following ------------------------------------------------------------------------------- */

/* Fails, naming range_resync, if the stream has a source that it has lost track of. */
int source_require_sound(Stream *stream, char **error);

/* The same for range_check, which reports it as SQLITE_CORRUPT_VTAB. The stream has a source. */
int source_check_sound(Stream *stream, char **error);

/* Acts on the INSERT of one of the triggers, whose values are the columns and then _time. */
int source_on_trigger(Stream *stream, sqlite3_value **values, char **error);

/* ---- Comparing with the whole table ---------------------------------------------------------- */

/* The stream is entered, and its source is sound. */

/* Reports a difference as SQLITE_CORRUPT_VTAB. The stream is saved. */
int source_check_rows(Stream *stream, char **error);

/* These fail while the table has a row that would be removed. They pass a stream with no source. */
int source_refuse_forget(Stream *stream, Key key, char **error);
int source_refuse_rewind(Stream *stream, int64_t time, char **error);
