/*
** Time as a stream keeps it. The stream's clock moves at the end of a batch, or by an advance, and
** draws the expiry line after it. Rows behind the line count as gone at once, and their space is
** freed later, a run at a time.
*/
#include "stream/internal.h"

/* ---- The stream's clock ---------------------------------------------------------------------- */

/* The wall clock in the stream's steps. It is read again only if that could pass `enough`. */
static int64_t wall_time(Stream *stream, Wide enough) {
    if (enough <= stream->wall)
        return stream->wall;
    int64_t step = time_scale_step(&stream->def->scale);
    stream->wall = step ? os_wall_nanos() / step : INT64_MAX;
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

void stream_end_batch(Stream *stream) {
    if (stream->head.sealed == stream->head.last_id)
        return;
    head_end_batch(&stream->head);
    if (!is_unbounded(stream->settings.retention))
        stream_move_line(stream);
    stream_touch(stream);
}

/* A local time on a stream with no zone is read as UTC, so east of Greenwich it is hours ahead. */
OUT_OF_LINE static int check_far_future(Stream *stream, int64_t time, const Value *given,
                                        char **error) {
    enum { DAY = 86400 };
    const StreamDef *def = stream->def;
    Wide limit = stream->settings.max_future;
    if (stream->settings.allows_local && time_scale_guesses_zone(&def->scale, given))
        limit = (Wide)DAY * time_scale_second(&def->scale);
    if (time - limit <= stream->wall)
        return SQLITE_OK;
    return fail(error, SQLITE_CONSTRAINT,
                "%s.%s: %s is further ahead of the wall clock than max_future = %s",
                stream_name(stream), def->columns[def->time].name, value_quote(given).text,
                time_scale_describe(&def->scale, limit).text);
}

int stream_check_future(Stream *stream, int64_t time, const Value *given, char **error) {
    Wide earliest_wall = time - stream->settings.max_future;
    return earliest_wall <= wall_time(stream, earliest_wall)
               ? SQLITE_OK
               : check_far_future(stream, time, given, error);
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

int stream_flush(Stream *stream, char **error) {
    Head *head = &stream->head;
    stream_end_batch(stream);
    if (head->flushed && (head->flushed != head->last_id || head->flush_clock != head->clock))
        TRY(log_add_flush(&stream->log, (Flush){head->flushed, head->flush_clock}, error));
    head->flushed = head->last_id;
    head->flush_clock = head->clock;
    stream_touch(stream);
    return SQLITE_OK;
}

/* ---- Expiry ---------------------------------------------------------------------------------- */

static int is_retained(void *head, Entry *entry, bool *keep) {
    *keep = entry->at.time >= ((const Head *)head)->line;
    return SQLITE_OK;
}

/* A run is rewritten when half of its span of time has expired, so each row is moved few times. */
static bool is_half_expired(const Run *run, int64_t line) {
    return 2 * (Wide)line > (Wide)run->least + run->greatest;
}

bool retention_is_due(const Stream *stream) {
    const Manifest *manifest = &stream->buffer.manifest;
    for (size_t i = 0; i < manifest->count; i++)
        if (is_half_expired(&manifest->items[i], stream->head.line))
            return true;
    return false;
}

int retention_expire(Stream *stream, char **error) {
    Buffer *buffer = &stream->buffer;
    int64_t line = stream->head.line;
    ASSERT(stream->head.applied == stream->head.last_id);
    stream->purged = head_least_time(&stream->head);
    for (size_t i = buffer->manifest.count; i-- > 0;) {
        const Run *run = &buffer->manifest.items[i];
        if (!is_half_expired(run, line))
            continue;
        TRY(stream_revise(stream, error));
        if (stream->head.corrections) /* a tombstone may lie between two runs */
            TRY(corrections_erase(&stream->log.corrections, i ? run[-1].last_id + 1 : 1,
                                  run->last_id, line - 1, error));
        if (stream->head.flushed && i == 0) /* those that came before every entry */
            TRY(log_erase_flushes(&stream->log, (Flush){0, INT64_MIN},
                                  (Flush){run->first_id, INT64_MIN}, error));
        TRY(run->greatest < line ? buffer_drop_run(buffer, i, error)
                                 : buffer_purge(buffer, i, is_retained, &stream->head, error));
    }
    return SQLITE_OK;
}

static int count_run(BlockCursor *cursor, const Run *run, int64_t line, int64_t *count,
                     char **error) {
    cursor_start(cursor, run->first_id);
    for (;;) {
        Entry entry;
        TRY(cursor_next(cursor, run->last_id, &entry, error));
        if (entry.at.id == 0)
            return SQLITE_OK;
        *count += entry.at.time >= line;
    }
}

int retention_count(Stream *stream, int64_t *out, char **error) {
    const Buffer *buffer = &stream->buffer;
    int64_t line = stream->head.line;
    BlockCursor cursor = block_cursor(&stream->log.rows);
    int rc = SQLITE_OK;
    *out = 0;
    for (size_t i = 0; i < buffer->manifest.count && rc == SQLITE_OK; i++) {
        const Run *run = &buffer->manifest.items[i];
        if (run->least >= line)
            *out += run->rows;
        else if (run->greatest >= line)
            rc = count_run(&cursor, run, line, out, error);
    }
    cursor_free(&cursor);
    for (size_t i = 0; i < buffer->tail.count; i++)
        *out += buffer->tail.items[i].at.time >= line;
    /* An UPDATE is two entries that are no rows. A DELETE is one, and takes a row away. */
    int64_t corrections = 0;
    if (rc == SQLITE_OK && stream->head.corrections)
        rc = corrections_count(&stream->log.corrections, line, &corrections, error);
    *out -= 2 * corrections;
    return rc;
}
