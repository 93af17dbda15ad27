/* What the files of database/ share with each other, and with no other folder. */
#pragma once

#include "database/database.h"

/* ---- Database -------------------------------------------------------------------------------- */

/* The same by its id, in one schema. *out is NULL if there is no such stream. */
int stream_open_id(Connection *connection, const char *schema, uint64_t id, Stream **out,
                   char **error);

/* ---- Followers ------------------------------------------------------------------------------- */

/* Closes the views if the schema, a function or a setting has changed since they were listed. */
int view_writers_refresh(Database *database, char **error);

/* Fills in the member's `followers`. They hold until the next refresh. */
int view_writers_open(Stream *stream, char **error);

/* Refreshes, opens and compiles them, under the connection's functions as they are now. */
int view_writers_prepare(Stream *stream, char **error);
