/*
** A log and its buffer with no stream above them, and a plain list of every entry to check them by.
*/
#pragma once

#include "unit.h"

#include "base/base.h"
#include "buffer/buffer.h"
#include "define/internal.h"

#include <stdio.h>
#include <unistd.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        int check_rc = (call);                                                                     \
        if (check_rc != SQLITE_OK)                                                                 \
            fail_msg("%s: %d %s", #call, check_rc, message ? message : "");                        \
    } while (0)

static char *message;

/* The texts share a hash, and only 'a' and 'a' are equal. Group 0 stands for NULL. */
static const char *const TEXTS[] = {NULL, "a", "A", "b", "a "};
#define DEFINITION                                                                                 \
    "x INTEGER, g TEXT, t INTEGER, id INTEGER, k TEXT, key = k, time = t, unique = id"

enum { MOST_ENTRIES = 6000, BY_KEY = 0, BY_GROUP = 1 };

typedef struct {
    EntryKind kind;
    int64_t target, time, unique, x;
    int keys[2]; /* indexes into TEXTS: the stream's key, and the group */
} Logged;

typedef struct {
    char path[64];
    sqlite3 *db;
    StreamDef defs[2];
    Arena arena;
    BufferFiles files;
    Log log;
    Head head;
    Buffer buffer;
    size_t saved;

    Logged entries[MOST_ENTRIES]; /* by rowid. Each one's clock is its rowid too. */
} LoggedStream;

static inline void rekey(const StreamDef *def, const char *key, Arena *arena, StreamDef *out) {
    Tokens tokens;
    CHECK(tokenize(text_of(key), arena, &tokens, &message));
    CHECK(stream_def_rekey(def, tokens, arena, out, &message));
}

static inline void logged_connect(LoggedStream *s, int flags) {
    CHECK(sqlite3_open_v2(s->path, &s->db, flags, NULL));
    CHECK(sqlite3_exec(s->db, "PRAGMA synchronous = off; PRAGMA journal_mode = off", 0, 0, 0));
    CHECK(log_init(&s->log, s->db, "main", "s", s->defs));
    CHECK(buffer_init(&s->buffer, &s->files, &s->log, &s->head, 7));
}

static inline void logged_disconnect(LoggedStream *s) {
    buffer_free(&s->buffer);
    log_free(&s->log);
    CHECK(sqlite3_close(s->db));
}

static inline LoggedStream *logged_new(bool in_file) {
    LoggedStream *s = calloc(1, sizeof *s);
    if (!s)
        abort();
    snprintf(s->path, sizeof s->path, "%s", in_file ? "/tmp/rangeover-test-XXXXXX" : ":memory:");
    if (in_file)
        close(mkstemp(s->path));
    CHECK(stream_def_parse(text_of(DEFINITION), s->defs, &message));
    rekey(s->defs, "g", &s->arena, &s->defs[BY_GROUP]);
    s->head = head_empty();
    logged_connect(s, SQLITE_OPEN_READWRITE);
    CHECK(log_create(&s->log, 7, &message));
    CHECK(buffer_load(&s->buffer, &message));
    return s;
}

static inline void logged_free(LoggedStream *s) {
    buffer_remove_files(&s->log.shadow);
    logged_disconnect(s);
    if (s->path[0] == '/')
        unlink(s->path);
    stream_def_free(s->defs);
    arena_free(&s->arena);
    free(s);
}

static inline Value text_value(int index) {
    return index ? value_string(VALUE_TEXT, text_of(TEXTS[index])) : (Value){0};
}

/* In the stream's stored order. */
static inline void logged_values(const Logged *entry, Value values[5]) {
    values[0] = text_value(entry->keys[BY_KEY]);
    values[1] = value_integer(entry->time);
    values[2] = value_integer(entry->unique);
    values[3] = value_integer(entry->x);
    values[4] = text_value(entry->keys[BY_GROUP]);
}

static inline void logged_add(LoggedStream *s, Logged entry) {
    int64_t id = ++s->head.last_id;
    s->head.accepted++;
    entry.target = entry.kind == KIND_ROW ? id : entry.target;
    s->entries[id] = entry;
    Value values[5];
    Bytes record = {0};
    size_t key_size;
    logged_values(&entry, values);
    CHECK(record_encode(s->defs, values, PACK_DECIMALS, &record, &key_size, &message));
    Row row = {.at = {entry.time, id},
               .stamp = {id, id - 1, 0},
               .hash = key_hash(s->defs, values),
               .key_size = (uint32_t)key_size,
               .kind = entry.kind};
    CHECK(rows_encode_entry(&s->buffer.tail, &row, entry.target, bytes_slice(&record)));
    array_free(&record);
}

static inline void logged_save(LoggedStream *s) {
    const Rows *tail = &s->buffer.tail;
    if (s->saved < tail->count)
        CHECK(log_append(&s->log, tail->items + s->saved, tail->count - s->saved,
                         s->buffer.manifest.covered, &message));
    s->saved = tail->count;
}

static inline void logged_make_run(LoggedStream *s, bool lazily) {
    logged_save(s);
    CHECK(buffer_make_run(&s->buffer, lazily, &message));
    s->saved = 0;
}

static inline void logged_reconnect(LoggedStream *s, int flags) {
    logged_save(s);
    logged_disconnect(s);
    logged_connect(s, flags);
    CHECK(buffer_load(&s->buffer, &message));
}

/* The last entry up to `last_id` that concerns the row. */
static inline const Logged *logged_latest(const LoggedStream *s, int64_t row, int64_t last_id) {
    while (s->entries[last_id].target != row)
        last_id--;
    return &s->entries[last_id];
}

static inline bool logged_is_live(const Logged *latest) {
    return latest->kind == KIND_ROW || latest->kind == KIND_REVISE;
}

/* Deletes or updates the row, if this rowid is that of one which is still there. */
static inline void logged_correct(LoggedStream *s, int64_t row, uint64_t *seed) {
    if (row < 1 || s->entries[row].kind != KIND_ROW)
        return;
    Logged entry = *logged_latest(s, row, s->head.last_id);
    if (!logged_is_live(&entry))
        return;
    entry.kind = random_below(seed, 4) ? KIND_RETRACT : KIND_DELETE;
    logged_add(s, entry);
    if (entry.kind == KIND_DELETE)
        return;
    entry.kind = KIND_REVISE;
    entry.x = random_below(seed, 1000);
    if (random_below(seed, 2))
        entry.keys[BY_GROUP] = random_below(seed, 4);
    logged_add(s, entry);
}

/* What a scan should give for one row or entry. */
typedef struct {
    Position at;
    int64_t clock, x, target;
    EntryKind kind;
} Expected;

static inline int compare_expected(const void *a, const void *b) {
    Position x = ((const Expected *)a)->at, y = ((const Expected *)b)->at;
    return position_less(y, x) - position_less(x, y);
}

static inline bool scan_reaches(const Scan *scan, Position at) {
    return scan->backward ? !position_less(scan->from, at) && at.time >= scan->until
                          : !position_less(at, scan->from) && at.time <= scan->until;
}

/* Plays the log from its start. `keys` has a bit for each text that is wanted. */
static inline size_t logged_expect(const LoggedStream *s, int by, unsigned keys, const Scan *scan,
                                   Expected *out) {
    static Expected rows[MOST_ENTRIES];
    int64_t last = scan->last_id < s->head.last_id ? scan->last_id : s->head.last_id;
    for (int64_t id = 1; id <= last; id++) {
        const Logged *entry = &s->entries[id];
        int64_t row = scan->raw ? id : entry->target;
        bool moves = entry->kind == KIND_REVISE && entry[-1].keys[by] != entry->keys[by];
        bool arrives = row == id || moves;
        bool shown = keys >> entry->keys[by] & 1 && (scan->raw || logged_is_live(entry));
        rows[id].at.id = 0;
        rows[row] = (Expected){{entry->time, shown ? row : 0},
                               arrives ? id : rows[row].clock,
                               entry->x,
                               entry->target,
                               scan->raw ? entry->kind : KIND_ROW};
    }
    size_t count = 0;
    for (int64_t id = scan->first_id; id <= last; id++)
        if (rows[id].at.id && scan_reaches(scan, rows[id].at))
            out[count++] = rows[id];
    qsort(out, count, sizeof *out, compare_expected);
    for (size_t i = 0; scan->backward && i < count / 2; i++) {
        Expected swapped = out[i];
        out[i] = out[count - 1 - i];
        out[count - 1 - i] = swapped;
    }
    return count;
}

static inline int64_t x_of(const StreamDef *def, const Row *row) {
    Value values[5];
    assert_true(record_decode(def, row_record(row), row->at.time, values, 5));
    return values[def->declared[0]].integer;
}

static inline void assert_row(const StreamDef *def, const Row *row, const Expected *expected) {
    if (!row)
        fail_msg("row %lld is missing", (long long)expected->at.id);
    assert_int_equal(row->at.id, expected->at.id);
    assert_int_equal(row->at.time, expected->at.time);
    assert_int_equal(row->kind, expected->kind);
    assert_int_equal(row_target(row), expected->target);
    assert_int_equal(row->stamp.clock, expected->clock);
    assert_int_equal(row->hash, record_key(def, row_record(row)).hash);
    assert_int_equal(x_of(def, row), expected->x);
}

/* `room` holds the key's bytes. */
static inline Key key_with(const StreamDef *def, int text, uint8_t room[16]) {
    Value value = text_value(text);
    return (Key){key_hash(def, &value), {room, (size_t)(put_value(room, &value) - room)}};
}

static inline Scan random_scan(const LoggedStream *s, uint64_t *seed, int times) {
    int entries = (int)s->head.last_id + 1;
    Scan scan = {.backward = random_below(seed, 2), .first_id = 1, .last_id = INT64_MAX};
    scan.from = scan.backward ? end_of(INT64_MAX) : start_of(INT64_MIN);
    scan.until = scan.backward ? INT64_MIN : INT64_MAX;
    if (random_below(seed, 2))
        scan.from = (Position){random_below(seed, times), random_below(seed, entries)};
    if (random_below(seed, 3) == 0)
        scan.until = random_below(seed, times);
    if (random_below(seed, 3) == 0)
        scan.last_id = random_below(seed, entries);
    return scan;
}
