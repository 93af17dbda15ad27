/* The interface of schema/. */
#pragma once

#include "database/database.h"

/* ---- Schema ---------------------------------------------------------------------------------- */

/* Creates, renames and drops streams, and drops views. SQLite has changed sqlite_schema already. */

int schema_create_stream(Connection *connection, const char *schema, const char *name,
                         const StreamDef *def, char **error);

/* Joins a new stream to the transaction, and loads it from its source if it has one. */
int schema_start_stream(Stream *stream, char **error);

int schema_rename_stream(Stream *stream, const char *name, char **error);

/* `stream` is NULL if it is too damaged to open. */
int schema_drop_stream(const Shadow *shadow, Stream *stream, char **error);

int schema_drop_view(Connection *connection, const Shadow *view, char **error);

/* Call before the schema changes under the open views. It fails if they are in use. */
int schema_close_views(Connection *connection, const Shadow *changing, char **error);

/* ---- Alter ----------------------------------------------------------------------------------- */

/* Changes a stream's settings and columns, and keeps its retention long enough for its views. */

/* Does the work of range_alter. The stream is not entered. */
int alter_stream(Stream *stream, Text changes, char **error);

/* ---- Create view ----------------------------------------------------------------------------- */

/* Creates a view. SQLite has changed sqlite_schema already. */

/*
** Reads the definition against the streams that it names, which the view then holds. Call
** view_close() even if this fails.
*/
int view_define(View *view, Connection *connection, const CatalogEntry *entry, char **error);

/* Checks the view against its streams and its sink, makes its shadow tables and fills them. */
int view_create(View *view, char **error);

/* The stream that a definition names, which must be in this schema. `role` is for messages. */
int stream_open_named(Connection *connection, const char *schema, TableName name, const char *role,
                      Stream **out, char **error);
