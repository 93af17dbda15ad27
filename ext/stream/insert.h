/* Takes one row into a stream, which is entered for writing. */
#pragma once

#include "stream/stream.h"

/*
** `values` are in the order declared. With `ignore`, a bad row is dropped rather than refused.
** *rowid is what last_insert_rowid() should give. A failure stores nothing of the row.
*/
int stream_insert(Stream *stream, sqlite3_value **values, bool ignore, int64_t *rowid,
                  char **error);

/* Deletes the oldest dropped rows, down to keep_dropped. */
int stream_trim_dropped(Stream *stream, char **error);
