/* Checks a stream's stored state. Damage is SQLITE_CORRUPT_VTAB, with a message that says what. */
#pragma once

#include "stream/stream.h"

/* The log, the dropped rows and the buffer. The stream is entered, and saved. */
int check_stream(Stream *stream, void *unused, char **error);
