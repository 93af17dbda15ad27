/* The interface of history/. */
#pragma once

#include "stream/stream.h"

/* ---- Rewind ---------------------------------------------------------------------------------- */

/* Undoes what a wrong clock has done to a stream and its views. */

typedef struct {
    sqlite3_value *time;
    int64_t moved; /* set to how many rows were later than that */
} Rewind;

/* The command of range_rewind. Its argument is a Rewind. */
int stream_rewind(Stream *stream, void *request, char **error);

/* ---- Forget ---------------------------------------------------------------------------------- */

/* Erases one key from a stream and its views. */

typedef struct {
    Key key;
    int64_t removed; /* set to how many retained rows it had */
} Forget;

/* The command of range_forget. Its argument is a Forget. */
int stream_forget(Stream *stream, void *forget, char **error);
