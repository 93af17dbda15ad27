#include "stream/check.h"

static int check_dropped(Stream *stream, BlockCursor *cursor, char **error) {
    cursor_start(cursor, 1);
    for (int64_t count = 0;; count++) {
        Entry entry;
        Dropped dropped;
        TRY(cursor_next(cursor, HEAD_ID, &entry, error));
        if (entry.at.id == 0)
            return count == stream->head.kept_drops
                       ? SQLITE_OK
                       : shadow_damaged(&stream->log.shadow, "dropped rows are missing", error);
        if (!dropped_decode(&entry, &dropped) || entry.at.id > stream->head.last_id ||
            !values_decode(dropped.values, stream->candidate.values,
                           (size_t)stream->def->column_count, PACK_DECIMALS))
            return blocks_damaged(cursor->table, cursor->block.id, error);
    }
}

static int sum_corrections(BlockCursor *cursor, int64_t line, uint64_t *out, char **error) {
    cursor_start(cursor, 1);
    for (;;) {
        Row row;
        TRY(log_next(cursor, &row, error));
        if (row.at.id == 0)
            return SQLITE_OK;
        if (row.at.time >= line && (row.kind == KIND_DELETE || row.kind == KIND_REVISE))
            *out += fix_hash(row_target(&row), row.at.id, row.at.time);
    }
}

/* The index has no checksums. Expired corrections leave it and the log at different times. */
static int check_fixes(Stream *stream, char **error) {
    uint64_t logged = 0, indexed = 0;
    BlockCursor cursor = block_cursor(&stream->log.rows);
    int rc = stream->head.corrections ? sum_corrections(&cursor, stream->head.line, &logged, error)
                                      : SQLITE_OK;
    cursor_free(&cursor);
    TRY(rc);
    if (stream->format > 1)
        TRY(fixes_sum(&stream->log.fixes, stream->head.line, &indexed, error));
    return logged == indexed
               ? SQLITE_OK
               : shadow_damaged(&stream->log.shadow,
                                "its index of corrections differs from its log", error);
}

/* What is in memory may be older than the damage, so the records are read again. */
static int check_records(Stream *stream, char **error) {
    Manifest manifest = {0};
    int rc = manifest_load(&manifest, &stream->log.shadow, error);
    array_free(&manifest);
    TRY(rc);
    TRY(log_read_head(&stream->log, &(Head){0}, &(int){0}, error));
    return log_read_settings(&stream->log, &(Settings){0}, error);
}

int check_stream(Stream *stream, void *unused, char **error) {
    (void)unused;
    TRY(check_records(stream, error));
    TRY(buffer_check(&stream->buffer, error));
    TRY(check_fixes(stream, error));
    BlockCursor cursor = block_cursor(&stream->log.dropped);
    int rc = check_dropped(stream, &cursor, error);
    cursor_free(&cursor);
    return rc;
}
