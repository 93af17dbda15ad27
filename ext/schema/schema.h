/*
** Changes of schema: creating, renaming and dropping streams and views.
**
** These are called from xCreate, xRename and xDestroy. SQLite has
** changed sqlite_schema by then, and undoes everything if they fail. Each first closes the
** connection's open views, and so fails with SQLITE_LOCKED while those are in use.
**
** Damage must never stop a DROP, which is the way out of it, and one table's damage must not spread
** to another.
*/
#pragma once

#include "database/database.h"

/* ---- Streams --------------------------------------------------------------------------------- */

/* Makes the shadow tables. */
int schema_create_stream(Connection *connection, const char *schema, const char *name, uint64_t id,
                         const StreamDef *def, char **error);

/* Joins a new stream to the transaction, and loads it from its source if it has one. */
int schema_start_stream(Stream *stream, char **error);

int schema_rename_stream(Stream *stream, const char *name, char **error);

/* Its views keep their results as they stand. `stream` is NULL if it is too damaged to open. */
int schema_drop_stream(const Shadow *shadow, Stream *stream, char **error);

/* The stream that a definition names, which must be in this schema. `role` is for messages. */
int stream_open_named(Connection *connection, const char *schema, TableName name, const char *role,
                      Stream **out, char **error);

/* ---- Views ----------------------------------------------------------------------------------- */

/*
** Reads the definition against the streams that it names, which the view then holds. Call
** view_close() even if this fails.
*/
int view_define(View *view, Connection *connection, const CatalogEntry *entry, char **error);

/* Checks the view against its streams and its sink, makes its shadow tables and fills them. */
int view_create(View *view, char **error);

int schema_rename_view(Connection *connection, View *view, const char *name, char **error);

/* The layers on it keep their results as they stand, unless it was too damaged to be opened. */
int schema_drop_view(Connection *connection, View *view, bool is_sound, char **error);

/* ---- What range_alter shares with those ------------------------------------------------------ */

/* Call before the schema changes under the open views. It fails if they are in use. */
int schema_close_views(Connection *connection, const Shadow *changing, char **error);

/*
** Refuses, with the figure needed, a retention under which the view's results could change. The
** stream is either of the view's.
*/
int retention_check(const Stream *stream, const View *view, Wide retention, char **error);

/* The same for a keep_results on a layer's source. */
int keep_check(const View *layer, Wide keep, char **error);

/* Has the origin of a view take the stream's present definition. */
int describe_parent(const Stream *stream, Parent *parent);

/*
** Checks a sink that the view has just been given. If it is a stream, that joins the
** transaction.
*/
int view_adopt_sink(ViewWriter *writer, char **error);

/* Compiles the outputs, and checks that the columns which they use are there and may be read. */
int view_check_outputs(ViewWriter *writer, char **error);

/* True if the view with this name is at any level below it. */
bool view_stands_on(const View *view, const char *name);
