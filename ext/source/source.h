/*
** Streams that follow an ordinary table, which is called their source.
**
** The table is the truth. The stream takes its columns from it, and its primary key as the unique
** value. Triggers on the table each tell the stream a key, and nothing more. The stream then reads
** the table's row with that key, and inserts, updates or deletes its own to match. So it does not
** matter in what order the application's triggers fire, or what they change. With follow = deferred
** they put the keys in an ordinary table, and range_catch_up does the rest.
**
** - Some keys are only noted at first. Before a stream or a view is read or changed, call
**   source_require_sound() or source_follow_notes(); and before a commit, source_follow_all().
** - A migration may drop the triggers, or a column that is used. The stream is then not sound:
**   writes to the table go through, but reading the stream fails until range_resync has compared it
**   with the whole table.
*/
#pragma once

#include "database/database.h"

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

/* The command of range_catch_up. It sets an int64_t to the number of rows that it looked at. */
int source_catch_up(Stream *stream, void *count, char **error);

/* Call before making a view, and then source_check_outputs(). It passes an unsound source. */
int source_look_over(const View *view, char **error);

/* Call once a view is made, changed or dropped. It keeps the used columns from being dropped. */
int source_guard_columns(const View *view, char **error);

/* Renames the shadow tables, and the triggers with them. */
int source_rename_stream(Stream *stream, const char *name, char **error);

/* Fails if the sink of this view of the stream is a source, or is a stream that has one. */
int source_check_sink(Stream *stream, const char *sink, char **error);

/* Drops the triggers and the queue of the stream with this name. */
int source_detach(const Shadow *stream, char **error);

/* ---- Following ------------------------------------------------------------------------------- */

/* Copies the noted rows that have changed. It passes NULL, and a stream that is entered. */
int source_follow_notes(Stream *stream, char **error);

/* The same for all the streams of a database, which may be NULL. */
int source_follow_all(Database *database, bool commits, char **error);

/* The first of those. It then fails, naming range_resync, if the stream is not sound. */
int source_require_sound(Stream *stream, char **error);

/* The same for range_check, which reports it as SQLITE_CORRUPT_VTAB. The stream has a source. */
int source_check_sound(Stream *stream, char **error);

/* After either, says whether the table has dropped a column, which then reads as NULL. */
bool source_lacks_column(const Stream *stream, int position);

/* Refuses a question that reads such a column. It passes NULL, and a stream with no source. */
int source_check_outputs(const Stream *stream, const Question *question, char **error);

/*
** Acts on the INSERT of one of the triggers, whose values are the columns and then _time. *probes
** is the rowid to give back, which tells the trigger whether to look for rows that will be
** replaced.
*/
int source_on_trigger(Stream *stream, sqlite3_value **values, sqlite3_int64 *probes, char **error);

/* How many keys follow = deferred has queued. */
int source_count_waiting(Stream *stream, int64_t *out, char **error);

/* ---- Comparing with the whole table ---------------------------------------------------------- */

/* The stream is entered, and its source is sound. */

/* Reports a difference as SQLITE_CORRUPT_VTAB. The stream is saved. */
int source_check_rows(Stream *stream, char **error);

/* These fail while the table has a row that would be removed. They pass a stream with no source. */
int source_refuse_forget(Stream *stream, Key key, char **error);
int source_refuse_rewind(Stream *stream, int64_t time, char **error);
