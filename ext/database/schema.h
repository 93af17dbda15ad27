/* Creates, renames and drops streams, and drops views. SQLite has changed sqlite_schema already. */
#pragma once

#include "database/database.h"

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
