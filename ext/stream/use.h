/* Every use of a stream lies between entering and leaving it. */
#pragma once

#include "stream/stream.h"

/*
** Entering brings the state up to date with the database, and gives what to hand to stream_leave(),
** which returns `rc` or a later failure.
*/
int stream_enter(Stream *stream, Use use, Use *outer, char **error);
int stream_leave(Stream *stream, Use outer, int rc, char **error);

/* Enters, runs and leaves. */
int stream_with(Stream *stream, Use use, int (*run)(Stream *, void *, char **), void *argument,
                char **error);

/* Enters to read, once everything that is in memory has been saved to the log. */
int stream_enter_saved(Stream *stream, Use *outer, char **error);

/* Enters in that way, runs and leaves. */
int stream_read(Stream *stream, int (*run)(Stream *, void *, char **), void *argument,
                char **error);

/* A stream's part in SQLite's transactions. Any of these may be called more than once. */

/* Call with the write lock held, before the first write. */
int stream_join(Stream *stream, int top_level, char **error);
int stream_savepoint(Stream *stream, int level, char **error);
void stream_release_savepoint(Stream *stream, int level);
void stream_rollback_to(Stream *stream, int level);
/* These end the transaction, and run no SQL. */
void stream_commit(Stream *stream);
void stream_rollback(Stream *stream);
