/* What the files of schema/ share with each other, and with no other folder. */
#pragma once

#include "schema/schema.h"

static inline int refuse_in_use(const char *name, char **error) {
    return fail(error, SQLITE_LOCKED, "%s is in use", name);
}

/* Call before the schema changes under the open views. It fails if they are in use. */
int schema_close_views(Connection *connection, const Shadow *changing, char **error);

/*
** Refuses, with the figure needed, a retention under which the view's results could change. The
** stream is either of the view's.
*/
int retention_check(const Stream *stream, const View *view, Wide retention, char **error);

/* The same for a keep_results on a layer's source. */
int keep_check(const View *layer, Wide keep, char **error);

/* Gives a stream's views what a commit would have, and marks them as orphaned. */
int views_orphan(Stream *stream, char **error);

/* Has each view of a stream that is being dropped reserve the stream's name. */
int views_reserve_name(const Shadow *stream, char **error);

/* Fails if a view has reserved this name. */
int views_check_name(sqlite3 *db, const char *schema, const char *name, char **error);
