/* What the files of stream/ share with each other, and with no other folder. */
#pragma once

#include "stream/stream.h"

/* DROP_NULL_KEY, DROP_NULL_VALUE or DROP_NONE. Sets the column at fault. */
Drop candidate_nulls(const Candidate *candidate, int *column);

/* The work of log.c, which state.c asks for when the state calls for it. */

/* Writes the entries that are not yet saved, and the head. */
int stream_write_log(Stream *stream, char **error);

/* Writes the whole tail afresh, packed. The head is still to be written. */
int stream_pack_log(Stream *stream, char **error);

/* Brings memory up to date. With `keeps_cache`, what is there is kept as far as it still holds. */
int stream_read_log(Stream *stream, bool keeps_cache, char **error);

/* False if a DROP, a rollback or a new column has ended the stream. Follows it to another name. */
int stream_exists(Stream *stream, bool *exists, char **error);
