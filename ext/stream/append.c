#include "stream/append.h"

int append_row(Stream *stream, const Verdict *verdict) {
    ASSERT(verdict->drop == DROP_NONE);
    const Candidate *candidate = &stream->candidate;
    Row row = gate_stamp(stream_gate(stream), candidate, verdict);
    TRY(rows_encode(&stream->buffer.tail, &row, bytes_slice(&candidate->record)));
    gate_count(stream_gate(stream), candidate, verdict);
    stream_touch(stream);
    return SQLITE_OK;
}

int stream_trim_dropped(Stream *stream, char **error) {
    int64_t excess = stream->head.kept_drops - stream->settings.keep_dropped;
    if (excess <= 0)
        return SQLITE_OK;
    TRY(log_trim_dropped(&stream->log, excess, error));
    stream->head.kept_drops -= excess;
    return SQLITE_OK;
}

OUT_OF_LINE int append_dropped(Stream *stream, const Value *values, Drop reason, int64_t clock,
                               char **error) {
    Head *head = &stream->head;
    Dropped dropped = {head->last_id + 1, reason, head->has_clock, clock, {0}};
    if (stream->settings.keep_dropped > 0) {
        Arena arena = {0};
        dropped.values = values_encode(values, (size_t)stream->def->column_count, &arena);
        int rc =
            dropped.values.data ? log_add_dropped(&stream->log, &dropped, error) : SQLITE_NOMEM;
        arena_free(&arena);
        TRY(rc);
        head->kept_drops++;
    }
    head->dropped[reason]++;
    head->last_id++;
    stream_touch(stream);
    return stream_trim_dropped(stream, error);
}

/* Adds the entries of one correction, all or none. The last of them is what the index names. */
static int append_correction(Stream *stream, Row row, bool revises, char **error) {
    const Candidate *candidate = &stream->candidate;
    Head *head = &stream->head;
    Rows *tail = &stream->buffer.tail;
    size_t first = tail->count;
    Row entry = {.at = {row.at.time, head->last_id + 1},
                 .stamp = {0, head->sealed, head->flushed},
                 .hash = row.hash,
                 .key_size = row.key_size,
                 .kind = revises ? KIND_RETRACT : KIND_DELETE};
    TRY(stream_raise_format(stream, error));
    TRY(clocks_read(&stream->clocks, stream->def, &stream->buffer, head, row_record(&row),
                    &entry.stamp.clock, error));
    int rc = rows_encode_entry(tail, &entry, row.at.id, row_record(&row));
    entry.at.id += revises;
    entry.kind = KIND_REVISE;
    if (rc == SQLITE_OK && revises)
        rc = rows_encode_entry(tail, &entry, row.at.id, bytes_slice(&candidate->record));
    if (rc == SQLITE_OK)
        rc = fixes_add(&stream->log.fixes, row.at.id, entry.at.id, row.at.time, error);
    size_t end = tail->count;
    for (tail->count = first; rc == SQLITE_OK && tail->count < end; head->corrections++) {
        head->last_id = tail->items[tail->count++].at.id;
        stream_touch(stream);
    }
    return rc;
}

int append_delete(Stream *stream, const Row *row, char **error) {
    return append_correction(stream, *row, false, error);
}

int append_update(Stream *stream, const Row *row, char **error) {
    return append_correction(stream, *row, true, error);
}
