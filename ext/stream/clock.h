/* Moves a stream's clock: at the end of a batch, by an advance and by a flush. */
#pragma once

#include "stream/stream.h"

/* Moves the expiry line up to where the clock and the retention put it. */
static inline void stream_move_line(Stream *stream) {
    Head *head = &stream->head;
    head->line = saturate(wide_max(head->line, head->clock - stream->settings.retention));
}

static inline void stream_end_batch(Stream *stream) {
    Head *head = &stream->head;
    if (head->sealed == head->last_id)
        return;
    head->sealed = head->last_id;
    head->has_clock |= head->accepted > 0;
    head->clock = head->greatest > head->clock ? head->greatest : head->clock;
    stream_move_line(stream);
    stream_touch(stream);
}

/* Fails with SQLITE_CONSTRAINT if the time is further ahead of the wall clock than max_future. */
int stream_check_future(Stream *stream, int64_t time, const Value *given, char **error);

/* Commands. The argument of an advance is the sqlite3_value of its time; a flush has none. */
int stream_advance(Stream *stream, void *argument, char **error);
int stream_flush(Stream *stream, void *unused, char **error);
