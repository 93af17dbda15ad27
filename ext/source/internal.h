/* What the files of source/ share with each other, and with no other folder. */
#pragma once

#include "database/database.h"
#include "source/source.h"

/* ---- columns.c ------------------------------------------------------------------------------- */

/* Fails unless the table has every column, and the stream's unique value as its primary key. */
int source_check_columns(sqlite3 *db, const CatalogEntry *table, const StreamDef *def,
                         bool *has_generated, char **error);

/* ---- table.c --------------------------------------------------------------------------------- */

/* `stream` names the stream throughout. This replaces any triggers that it has. */
int triggers_create(const Shadow *stream, const StreamDef *def, const CatalogEntry *table,
                    bool has_generated, char **error);

/* The table that they are on, whatever it has been renamed to. The kind may be TABLE_NONE. */
int triggers_find_table(const Shadow *stream, Arena *arena, CatalogEntry *out, char **error);

/* Says whether the table has all three, just as they would be made to write to `target`. */
int triggers_are_whole(const Shadow *stream, const char *target, const StreamDef *def,
                       const CatalogEntry *table, bool *out, char **error);

/*
** The table that has the name in the definition; or else the one that the triggers are on; or else
** the one that they were last known to be on. The kind may be TABLE_NONE.
*/
int source_locate(const Stream *stream, Arena *arena, CatalogEntry *out, char **error);

/* Brings `sound` and `entry` up to date. If it is not sound, *error says why, and what to do. */
int source_refresh(SourceTable *source, const Stream *stream, char **error);

/* Stores the table's name, and whether a write to it has been missed. */
int source_mark(const Stream *stream, const CatalogEntry *table, bool missed, char **error);

/* Prepares to read every row: the stream's columns in the order declared, then the rowid or 0. */
int source_scan(const SourceTable *source, const Stream *stream, sqlite3_stmt **out, char **error);

/*
** Gives a statement like that which stands on the row with this key, or NULL. Reset it after use.
** `key` is in the order of `unique`. A key that has a NULL names no row, so then the rowid is used.
*/
int source_find(SourceTable *source, const Stream *stream, const Value *key, int64_t rowid,
                sqlite3_stmt **out, char **error);

/* ---- follow.c -------------------------------------------------------------------------------- */

/* Applies the differences from the table in order of time, as source_attach() describes. */
int source_reconcile(Stream *stream, bool keeps_rows, int64_t *count, char **error);
