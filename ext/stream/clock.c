#include "stream/clock.h"

#include <time.h>

/* The wall clock in the stream's steps. It is read again only if that could pass `enough`. */
static int64_t wall_time(Stream *stream, Wide enough) {
    if (enough <= stream->wall)
        return stream->wall;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t step = time_scale_step(&stream->def->scale);
    stream->wall =
        step ? saturate(((Wide)now.tv_sec * 1000000000 + now.tv_nsec) / step) : INT64_MAX;
    return stream->wall;
}

/* A row from the future moves the clock, but must not make the others expire. */
OUT_OF_LINE void stream_move_line(Stream *stream) {
    Head *head = &stream->head;
    Wide now = head->clock;
    if (!is_unbounded(stream->settings.max_future))
        now = wide_min(now, wall_time(stream, now));
    head->line = saturate(wide_max(head->line, now - stream->settings.retention));
}

OUT_OF_LINE static int refuse_future(const Stream *stream, const Value *given, char **error) {
    const StreamDef *def = stream->def;
    return fail(error, SQLITE_CONSTRAINT,
                "%s.%s: %s is further ahead of the wall clock than max_future = %s",
                stream_name(stream), def->columns[def->time].name, value_quote(given).text,
                time_scale_describe(&def->scale, stream->settings.max_future).text);
}

int stream_check_future(Stream *stream, int64_t time, const Value *given, char **error) {
    Wide earliest_wall = time - stream->settings.max_future;
    return earliest_wall <= wall_time(stream, earliest_wall) ? SQLITE_OK
                                                             : refuse_future(stream, given, error);
}

int stream_advance(Stream *stream, sqlite3_value *given, char **error) {
    Head *head = &stream->head;
    Value value;
    int64_t time;
    TRY(admit_time(stream->def, stream_name(stream), given, &value, &time, error));
    TRY(stream_check_future(stream, time, &value, error));
    stream_end_batch(stream);
    head->has_clock = true;
    head->clock = time > head->clock ? time : head->clock;
    stream_move_line(stream);
    stream_touch(stream);
    return SQLITE_OK;
}

void stream_flush(Stream *stream) {
    stream_end_batch(stream);
    stream->head.flushed = stream->head.last_id;
    stream_touch(stream);
}
