/*
** A stream's stored truth: its entries in arrival order, its head, its settings and its dropped
** rows. The entries are blocks of the table s_log. The head is that table's last row, so that it
** shares a page with the newest block, and a small commit writes only that page.
*/
#include "store/internal.h"

#include <stdlib.h>

/* ---- The head's encoding --------------------------------------------------------------------- */

const char *drop_name(Drop drop) {
    static const char *const DROP_NAMES[DROP_COUNT] = {
        "invalid", "null_key", "null_value", "duplicate", "late", "expired", "rewound"};
    return DROP_NAMES[drop];
}

Head head_empty(void) {
    return (Head){.clock = INT64_MIN,
                  .line = INT64_MIN,
                  .least = INT64_MAX,
                  .greatest = INT64_MIN,
                  .ceiling = INT64_MIN,
                  .erased_clock = NO_CLOCK};
}

/* In the order stored. */
#define HEAD_COUNTS(head)                                                                          \
    {                                                                                              \
        &(head)->last_id, &(head)->sealed, &(head)->flushed, &(head)->applied, &(head)->revision,  \
            &(head)->erasures, &(head)->accepted, &(head)->kept_drops                              \
    }
#define HEAD_TIMES(head)                                                                           \
    { &(head)->clock, &(head)->line, &(head)->least, &(head)->greatest, &(head)->ceiling }

static int head_encode(const Head *head, Bytes *out) {
    const int64_t *counts[] = HEAD_COUNTS(head), *times[] = HEAD_TIMES(head);
    out->count = 0;
    uint8_t *at =
        bytes_room(out, (COUNT_OF(counts) + COUNT_OF(times) + DROP_COUNT + 11) * MAX_VARINT);
    if (!at)
        return SQLITE_NOMEM;
    *at++ = FORMAT_VERSION;
    at = put_fixed(at, UINT64_MAX); /* where an earlier release looks for a rowid, and finds none */
    *at++ = head->has_clock;
    /* Fixed in size, so that SQLite can overwrite the row where it lies. */
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        at = put_fixed(at, (uint64_t)*counts[i]);
    for (size_t i = 0; i < COUNT_OF(times); i++)
        at = put_fixed(at, (uint64_t)*times[i]);
    for (int i = 0; i < DROP_COUNT; i++)
        at = put_varint(at, (uint64_t)head->dropped[i]);
    at = put_fixed(put_varint(at, (uint64_t)head->corrections), head->history);
    at = head->flushed ? put_fixed(at, (uint64_t)head->flush_clock) : at;
    at = put_varint(at, (uint64_t)head->restamped);
    at = put_varint(put_varint(at, (uint64_t)head->deleted_from), signed_key(head->erased_clock));
    at = put_varint(at, (uint64_t)head->erased_drops);
    at = put_varint(at, (uint64_t)sqlite3_libversion_number());
    bytes_end(out, put_varint(at, (uint64_t)head->same_sqlite_from));
    return SQLITE_OK;
}

/* False if the bytes are damaged. */
static bool head_decode(Slice bytes, Head *out) {
    *out = (Head){0};
    int64_t *counts[] = HEAD_COUNTS(out), *times[] = HEAD_TIMES(out);
    Reader reader = reader_of(bytes);
    uint64_t all_counts = 0;
    uint8_t first = read_byte(&reader); /* `has_clock`, in the earlier formats */
    out->outdated = first <= 1;
    if (!out->outdated && (first != FORMAT_VERSION || read_fixed(&reader) != UINT64_MAX))
        return false;
    out->has_clock = out->outdated ? first : read_byte(&reader);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        *counts[i] = (int64_t)read_fixed(&reader);
        all_counts |= (uint64_t)*counts[i];
    }
    for (size_t i = 0; i < COUNT_OF(times); i++)
        *times[i] = (int64_t)read_fixed(&reader);
    for (int i = 0; i < DROP_REWOUND; i++)
        out->dropped[i] = read_count(&reader);
    if (!out->outdated || !reader_done(&reader)) { /* version 0.1 stopped here */
        out->dropped[DROP_REWOUND] = read_count(&reader);
        out->corrections = read_count(&reader);
        out->history = read_fixed(&reader);
    }
    out->flush_clock = out->flushed && !out->outdated ? (int64_t)read_fixed(&reader) : out->clock;
    out->restamped = out->outdated ? 0 : read_count(&reader);
    out->deleted_from = out->outdated ? out->corrections > 0 : read_count(&reader);
    out->erased_clock = (int64_t)signed_key(out->outdated ? 0 : (int64_t)read_varint(&reader));
    out->erased_drops = out->outdated ? 0 : read_count(&reader);
    bool same_sqlite = !out->outdated && read_count(&reader) == sqlite3_libversion_number();
    out->same_sqlite_from = same_sqlite ? read_count(&reader) : out->last_id + 1;
    return !reader.bad && all_counts < (uint64_t)1 << 55 && out->sealed <= out->last_id &&
           out->flushed <= out->sealed && out->applied <= out->sealed;
}

/* ---- The log, its head and its settings ------------------------------------------------------ */

int log_init(Log *log, sqlite3 *db, const char *schema, const char *name, const StreamDef *def) {
    *log = (Log){.def = def,
                 .rows = block_table(&log->shadow, "log", BLOCKS_PLAIN),
                 .dropped = block_table(&log->shadow, "dropped", BLOCKS_PLAIN),
                 .corrections = {.shadow = &log->shadow},
                 .writer = block_writer(&log->rows)};
    log->rows.packs_rows = true;
    return shadow_init(&log->shadow, db, schema, name);
}

void log_close(Log *log) {
    blocks_close(&log->rows);
    blocks_close(&log->dropped);
    corrections_close(&log->corrections);
    sql_finalize(&log->find_clock);
}

void log_free(Log *log) {
    log_close(log);
    writer_free(&log->writer);
    array_free(&log->head.entries);
    array_free(&log->corrections.block);
    array_free(&log->corrections.bytes);
    shadow_free(&log->shadow);
}

static int put_head(Log *log, const Head *head, const Block *old, char **error) {
    ASSERT(!head->outdated);
    ASSERT(head->applied <= head->sealed && head->flushed <= head->sealed &&
           head->sealed <= head->last_id);
    log->head.id = HEAD_ID;
    TRY(head_encode(head, &log->head.entries));
    return blocks_put(&log->rows, &log->head, old, error);
}

int log_create(Log *log, uint64_t id, char **error) {
    Head head = head_empty();
    TRY(shadow_create(&log->shadow, SHADOW_STREAM, "", error));
    sqlite3_randomness(sizeof head.history, &head.history);
    TRY(corrections_replace(&log->corrections, NULL, 0, error));
    TRY(config_put_id(&log->shadow, id, error));
    TRY(manifest_save(&(Manifest){0}, &log->shadow, error));
    TRY(log_write_settings(log, &log->def->settings, error));
    TRY(config_save_zone(&log->shadow, log->def->zone, error));
    return put_head(log, &head, NULL, error);
}

int log_read_head(Log *log, Head *out, int *generation, char **error) {
    corrections_forget(&log->corrections);
    TRY(blocks_find(&log->rows, HEAD_ID, &log->head, error));
    if (log->head.id != HEAD_ID || !head_decode(bytes_slice(&log->head.entries), out))
        return shadow_damaged(&log->shadow, "its head is missing or damaged", error);
    *generation = blocks_generation(&log->rows);
    if (out->outdated && out->history == 0)
        out->history = legacy_history(log, *generation);
    log->corrections.unlinked = out->outdated;
    return SQLITE_OK;
}

/* Told that there is an old one, SQLite can overwrite it in place. */
int log_write_head(Log *log, const Head *head, char **error) {
    TRY(corrections_save(&log->corrections, error));
    return put_head(log, head, &(Block){.id = HEAD_ID}, error);
}

/* A duration in two parts, as it can exceed 64 bits. */
static uint8_t *put_stored_duration(uint8_t *out, Wide duration) {
    return put_varint(put_varint(out, (uint64_t)duration), (uint64_t)(duration >> 64));
}

static Wide read_stored_duration(Reader *reader) {
    Wide low = read_varint(reader);
    return wide_min(low + ((Wide)read_count(reader) << 64), UNBOUNDED);
}

int log_write_settings(const Log *log, const Settings *settings, char **error) {
    uint8_t bytes[6 * MAX_VARINT];
    uint8_t *at =
        put_stored_duration(put_stored_duration(bytes, settings->retention), settings->max_future);
    *at++ = (uint8_t)(settings->refuse_drops | settings->allows_local << 1);
    at = put_varint(at, (uint64_t)settings->keep_dropped);
    return config_put(&log->shadow, "settings", (Slice){bytes, (size_t)(at - bytes)}, error);
}

int log_read_settings(const Log *log, Settings *out, char **error) {
    Bytes bytes = {0};
    int rc = config_get(&log->shadow, "settings", &bytes, error);
    Reader reader = reader_of(bytes_slice(&bytes));
    out->retention = read_stored_duration(&reader);
    out->max_future = read_stored_duration(&reader);
    uint8_t flags = read_byte(&reader);
    out->refuse_drops = flags & 1;
    out->allows_local = flags & 2;
    out->keep_dropped = saturate(wide_min(read_varint(&reader), ALL_ROWS));
    array_free(&bytes);
    TRY(rc);
    return reader.bad ? shadow_damaged(&log->shadow, "its settings are damaged", error)
                      : config_load_zone(&log->shadow, log->def->zone, error);
}

/* ---- Earlier flushes ------------------------------------------------------------------------- */

/* Each is an empty config record, whose name sorts as its rowid and its clock do. */
typedef struct {
    char text[40];
} FlushName;

enum { FLUSH_ID_AT = sizeof "flush", FLUSH_CLOCK_AT = FLUSH_ID_AT + 17 };

static FlushName flush_name(Flush flush) {
    FlushName name;
    sqlite3_snprintf(sizeof name.text, name.text, "flush %016llx %016llx", (sqlite3_uint64)flush.id,
                     (sqlite3_uint64)signed_key(flush.clock));
    return name;
}

int log_add_flush(const Log *log, Flush flush, char **error) {
    return config_put(&log->shadow, flush_name(flush).text, (Slice){0}, error);
}

static int read_flush(const Log *log, sqlite3_stmt *statement, Flush *out, char **error) {
    const char *name = (const char *)sqlite3_column_text(statement, 0);
    if (!name)
        return SQLITE_NOMEM;
    if (strlen(name) != sizeof(FlushName) - 1)
        return shadow_damaged(&log->shadow, "the record of a flush is damaged", error);
    out->id = (int64_t)strtoull(name + FLUSH_ID_AT, NULL, 16);
    out->clock = (int64_t)signed_key((int64_t)strtoull(name + FLUSH_CLOCK_AT, NULL, 16));
    Bytes empty = {0};
    int rc = config_get(&log->shadow, name, &empty, error); /* whose checksum covers the name */
    array_free(&empty);
    return rc;
}

int log_find_flush(const Log *log, Flush least, Flush *out, char **error) {
    const Shadow *shadow = &log->shadow;
    FlushName name = flush_name(least);
    sqlite3_stmt *statement = NULL;
    bool row = false;
    *out = (Flush){0};
    int rc = shadow_prepare(shadow, &statement, error,
                            "SELECT name FROM \"%w\".\"%w_config\" WHERE name >= %Q AND name < "
                            "'flush~' AND substr(name, %d) >= %Q ORDER BY name LIMIT 1",
                            shadow->schema, shadow->name, name.text, FLUSH_CLOCK_AT + 1,
                            name.text + FLUSH_CLOCK_AT);
    if (rc == SQLITE_OK)
        rc = shadow_error(shadow, sql_step(statement, &row, error), error);
    if (rc == SQLITE_OK && row)
        rc = read_flush(log, statement, out, error);
    sqlite3_finalize(statement);
    return rc;
}

int log_erase_flushes(const Log *log, Flush first, Flush last, char **error) {
    const Shadow *shadow = &log->shadow;
    return sql_exec(shadow->db, error,
                    "DELETE FROM \"%w\".\"%w_config\" WHERE name BETWEEN %Q AND %Q", shadow->schema,
                    shadow->name, flush_name(first).text, flush_name(last).text);
}

/* ---- The clocks that erased rows left -------------------------------------------------------- */

typedef struct {
    char text[24];
} ClockName;

static ClockName clock_name(uint64_t key) {
    ClockName name;
    sqlite3_snprintf(sizeof name.text, name.text, "clock %016llx", (sqlite3_uint64)key);
    return name;
}

int log_put_clock(const Log *log, uint64_t key, int64_t clock, char **error) {
    uint8_t bytes[8];
    put_fixed(bytes, __builtin_bswap64(signed_key(clock))); /* so that SQL can compare it */
    return config_put(&log->shadow, clock_name(key).text, (Slice){bytes, sizeof bytes}, error);
}

/* Most keys have none, which a statement that is kept can tell quickly. */
int log_get_clock(Log *log, uint64_t key, int64_t *out, char **error) {
    const Shadow *shadow = &log->shadow;
    ClockName name = clock_name(key);
    Bytes bytes = {0};
    bool found;
    TRY(shadow_prepare(shadow, &log->find_clock, error,
                       "SELECT 1 FROM \"%w\".\"%w_config\" WHERE name = ?", shadow->schema,
                       shadow->name));
    TRY(sqlite3_bind_text(log->find_clock, 1, name.text, -1, SQLITE_TRANSIENT));
    TRY(shadow_error(shadow, sql_step(log->find_clock, &found, error), error));
    sqlite3_reset(log->find_clock);
    int rc = found ? config_get(shadow, name.text, &bytes, error) : SQLITE_OK;
    *out = bytes.count == 8
               ? (int64_t)signed_key((int64_t)__builtin_bswap64(get_fixed(bytes.items)))
               : NO_CLOCK;
    array_free(&bytes);
    return rc;
}

int log_erase_clocks(const Log *log, const uint64_t *key, int64_t time, char **error) {
    const Shadow *shadow = &log->shadow;
    return sql_exec(shadow->db, error,
                    "DELETE FROM \"%w\".\"%w_config\" WHERE name BETWEEN %Q AND %Q "
                    "AND substr(value, 1, 8) > x'%016llx'",
                    shadow->schema, shadow->name, clock_name(key ? *key : 0).text,
                    clock_name(key ? *key : UINT64_MAX).text, (sqlite3_uint64)signed_key(time));
}

/* ---- Entries --------------------------------------------------------------------------------- */

/* Goes on with the last block, leaving out what an append that failed may have added to it. */
static int reopen_block(Log *log, int64_t id, int64_t boundary, char **error) {
    BlockWriter *writer = &log->writer;
    TRY(blocks_last(&log->rows, &writer->old, error));
    if (writer->old.id > id) {
        TRY(blocks_erase(&log->rows, id + 1, LAST_BLOCK_ID, error));
        TRY(blocks_find(&log->rows, id, &writer->old, error));
    }
    if (writer->old.id <= boundary || block_is_packed(&log->rows, &writer->old))
        writer->old.id = 0;
    writer_start(writer);
    EntryReader old = entries_of(bytes_slice(&writer->old.entries));
    return writer->old.id ? writer_keep_before(writer, id, &old) : SQLITE_OK;
}

FLATTEN static int add_log_rows(BlockWriter *writer, const Row *rows, size_t count, char **error) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += rows[i].size;
    size_t limit = writer_limit(bytes);
    for (size_t i = 0; i < count; i++)
        TRY(writer_add(writer, row_entry(&rows[i]), NULL, limit, error));
    return SQLITE_OK;
}

int log_append(Log *log, const Row *rows, size_t count, int64_t boundary, char **error) {
    ASSERT(count > 0 && rows[0].at.id > boundary && rows[count - 1].at.id <= LAST_BLOCK_ID);
    TRY(reopen_block(log, rows[0].at.id, boundary, error));
    TRY(add_log_rows(&log->writer, rows, count, error));
    return writer_finish(&log->writer, error);
}

typedef int (*RowCopier)(PackedRows *rows, size_t index, size_t count, Rows *out);

/* Takes the packed rows that follow the one just given, as far as its span and the range go on. */
static size_t take_following(BlockCursor *cursor, const LogRange *range, size_t most) {
    size_t first = cursor_row_index(cursor), count = 1;
    for (; count < most && first + count < cursor->rows.count; count++) {
        Position at = packed_row_at(&cursor->rows, first + count);
        if (at.id <= cursor->passed || at.id > range->last || at.time < range->least_time)
            break;
        cursor->passed = at.id;
    }
    cursor->next_row += count - 1;
    return count;
}

/* Adds the entry, and if it is packed, up to `most` in all. Those are put together in the list. */
static int add_logged_rows(const Log *log, BlockCursor *cursor, const Entry *entry,
                           const LogRange *range, size_t most, RowCopier copy, Rows *out) {
    Row row;
    if (entry->body.data)
        return record_load(log->def, entry, &row) ? rows_add(out, &row) : SQLITE_CORRUPT_VTAB;
    size_t index = cursor_row_index(cursor), count = take_following(cursor, range, most);
    TRY(copy(&cursor->rows, index, count, out));
    for (Row *added = out->items + out->count - count; count > 0; count--, added++) {
        Key key = record_key(log->def, row_record(added));
        added->hash = key.hash;
        if (key.bytes.size != added->key_size)
            return SQLITE_CORRUPT_VTAB;
    }
    return SQLITE_OK;
}

static int read_log_rows(Log *log, BlockCursor *cursor, LogRange *range, RowCopier copy, Rows *out,
                         char **error) {
    size_t first = out->count, used = out->bytes.used;
    for (size_t rows = 0; (rows < range->max_rows && out->bytes.used - used < range->max_bytes) ||
                          (rows && out->items[out->count - 1].kind == KIND_RETRACT);
         rows = out->count - first) {
        Entry entry;
        TRY(cursor_next(cursor, range->last, &entry, error));
        size_t most = rows < range->max_rows ? range->max_rows - rows : 1;
        if (entry.at.id && entry.at.time >= range->least_time)
            TRY(unless_damaged(&log->rows, cursor->block.id,
                               add_logged_rows(log, cursor, &entry, range, most, copy, out),
                               error));
        range->after = entry.at.id ? cursor->passed : range->last;
        if (entry.at.id == 0)
            break;
    }
    return SQLITE_OK;
}

static int read_log(Log *log, LogRange *range, RowCopier copy, Rows *out, char **error) {
    BlockCursor cursor = block_cursor(&log->rows);
    cursor.lazy = true;
    cursor_start(&cursor, range->after + 1);
    int rc = read_log_rows(log, &cursor, range, copy, out, error);
    cursor_free(&cursor);
    return rc;
}

int log_read(Log *log, LogRange *range, Rows *out, char **error) {
    return read_log(log, range, packed_rows_copy, out, error);
}

int log_read_quickly(Log *log, LogRange *range, Rows *out, char **error) {
    return read_log(log, range, packed_rows_copy_quickly, out, error);
}

int log_next(BlockCursor *cursor, Row *out, char **error) {
    Entry entry;
    out->at.id = 0;
    TRY(cursor_next(cursor, HEAD_ID, &entry, error));
    if (entry.at.id == 0 || row_decode(&entry, out))
        return SQLITE_OK;
    return blocks_damaged(cursor->table, cursor->block.id, error);
}

int log_next_correction(BlockCursor *cursor, int64_t line, Correction *out, char **error) {
    Row row;
    do
        TRY(log_next(cursor, &row, error));
    while (row.at.id &&
           (row.at.time < line || (row.kind != KIND_DELETE && row.kind != KIND_REVISE)));
    *out = row.at.id ? (Correction){row_target(&row), row.at.id, .time = row.at.time}
                     : (Correction){0};
    return SQLITE_OK;
}

/* ---- Dropped rows ---------------------------------------------------------------------------- */

/* Each dropped row is a block by itself, whose entry has the clock for its time. */
int log_add_dropped(Log *log, const Dropped *dropped, char **error) {
    Block *block = &log->writer.block;
    block->id = dropped->id;
    block->entries.count = 0;
    uint8_t *start = bytes_room(&block->entries, ENTRY_HEADER_ROOM + 2 + dropped->values.size);
    if (!start)
        return SQLITE_NOMEM;
    uint8_t *at = put_entry_header(start, (Position){0}, (Position){dropped->clock, dropped->id},
                                   2 + dropped->values.size);
    *at++ = (uint8_t)dropped->reason;
    *at++ = dropped->has_clock;
    bytes_end(&block->entries, put_slice(at, dropped->values));
    return blocks_put(&log->dropped, block, NULL, error);
}

int log_trim_dropped(Log *log, int64_t oldest, char **error) {
    int64_t last = 0;
    while (oldest-- > 0 && last != HEAD_ID)
        TRY(blocks_next_id(&log->dropped, last, &last, error));
    return blocks_erase(&log->dropped, 0, last, error);
}

bool dropped_decode(const Entry *entry, Dropped *out) {
    Reader reader = reader_of(entry->body);
    uint8_t reason = read_byte(&reader);
    *out = (Dropped){.id = entry->at.id, .reason = (Drop)reason, .clock = entry->at.time};
    out->has_clock = read_byte(&reader);
    out->values = read_rest(&reader);
    return !reader.bad && reason < DROP_COUNT;
}
