/*
** Functions that can fail return an SQLite result code. Those with something to say also take
** `char **error`, which holds NULL or a message from sqlite3_malloc.
*/
#pragma once

#include "base/sqlite.h"

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_rc = (call);                                                                       \
        if (RARELY(try_rc != SQLITE_OK))                                                           \
            return try_rc;                                                                         \
    } while (0)

/* Replaces the message, which the arguments may mention. */
__attribute__((cold)) void error_set(char **error, const char *format, ...);

/* Sets the message and yields `rc`. */
#define fail(error, rc, ...) (error_set((error), __VA_ARGS__), (rc))

/* Puts "context: " before the message, if there is one, and returns `rc`. */
int error_prefix(char **error, int rc, const char *context);

void error_clear(char **error);

/* True for the errors that come from the machine or the host, not from a value. */
bool error_is_fatal(int rc);
