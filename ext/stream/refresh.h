/* Keeps a stream's state in step with the database, which others write and rollbacks rewind. */
#pragma once

#include "stream/stream.h"

int stream_refresh(Stream *stream, char **error);

/* Notes that the state is that of the file as it now is. */
void stream_note_version(Stream *stream);
