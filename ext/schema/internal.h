/* What the files of schema/ share with each other, and with no other folder. */
#pragma once

#include "schema/schema.h"

static inline int refuse_in_use(const char *name, char **error) {
    return fail(error, SQLITE_LOCKED, "%s is in use", name);
}

/* Gives a stream's views what a commit would have, and marks them as orphaned. */
int views_orphan(Stream *stream, char **error);

/* Has each view of a stream that is being dropped reserve the stream's name. */
int views_reserve_name(const Shadow *stream, char **error);

/* Fails if a view has reserved this name. */
int views_check_name(sqlite3 *db, const char *schema, const char *name, char **error);
