/*
** The clock that each key has of its own, on a stream with a key_lag. One is found by a search of
** the buffer, and cached. When many have been searched for, all are read from the log at once.
**
** The cache leaves out rows that are behind the floor. So it holds only for as long as the stream's
** clock does not go back, and log.c empties it when a rollback makes that happen.
*/
#include "stream/stream.h"

/* One search of the buffer costs about as much as reading this many entries of the log. */
enum { KEY_CLOCK_SEARCH_COST = 32 };

static KeyClock *find_key_clock(const KeyClocks *clocks, const StreamDef *def, Key key) {
    KeyClock *clock = map_first(&clocks->keys, key.hash);
    while (clock && !key_equal(def, (Slice){clock->key, clock->key_size}, key.bytes))
        clock = map_next(&clock->node);
    return clock;
}

static int add_key_clock(KeyClocks *clocks, Key key, KeyClock **out) {
    size_t size = offsetof(KeyClock, key) + key.bytes.size;
    KeyClock *clock = arena_object(&clocks->arena, size > sizeof *clock ? size : sizeof *clock);
    if (!clock)
        return SQLITE_NOMEM;
    *clock = (KeyClock){{NULL, key.hash}, NO_CLOCK, NO_CLOCK, .key_size = (uint32_t)key.bytes.size};
    put_slice(clock->key, key.bytes);
    *out = clock;
    if (clocks->cache) {
        size_t bytes = clocks->arena.used + clocks->keys.size * sizeof(MapNode *);
        clocks->cache->reserved += bytes - clocks->reserved;
        clocks->reserved = bytes;
    }
    return map_add(&clocks->keys, &clock->node);
}

static bool clocks_are_full(const KeyClocks *clocks) {
    return clocks->cache->reserved > clocks->cache->budget / 2;
}

/*
** The key's greatest time up to `from`, among the entries up to `last_id`. The search stops at the
** floor of `head`. A deleted row counts until it is erased, as a clock does not move back.
*/
static int greatest_time(Buffer *buffer, const Head *head, Key key, int64_t from, int64_t last_id,
                         int64_t *out, char **error) {
    const StreamDef *def = buffer->log->def;
    BufferCursor cursor = buffer_cursor(buffer, def, key);
    Scan scan = {end_of(from), clock_floor(def, head), true, 1, last_id, true};
    const Row *row = NULL;
    int rc = cursor.source.seek(&cursor.source, &scan, error);
    if (rc == SQLITE_OK)
        rc = cursor.source.next(&cursor.source, &row, error);
    *out = rc == SQLITE_OK && row ? row->at.time : NO_CLOCK;
    cursor.source.pause(&cursor.source);
    return rc;
}

/* Keys often take turns, so those that are cached stay, and the others are searched for. */
static int add_unless_full(KeyClocks *clocks, Key key, KeyClock **out) {
    if (!clocks_are_full(clocks))
        return add_key_clock(clocks, key, out);
    clocks->complete = false;
    clocks->refused++;
    if (!clocks->spare)
        clocks->spare = arena_object(&clocks->arena, sizeof *clocks->spare);
    if (!clocks->spare)
        return SQLITE_NOMEM;
    *clocks->spare = (KeyClock){.sealed_time = NO_CLOCK, .open_time = NO_CLOCK};
    *out = clocks->spare;
    return SQLITE_OK;
}

static int note_entries(KeyClocks *clocks, const Buffer *buffer, const Rows *entries) {
    for (size_t i = 0; i < entries->count && !clocks_are_full(clocks); i++) {
        const Row *entry = &entries->items[i];
        KeyClock *clock = find_key_clock(clocks, buffer->log->def, key_of(entry));
        if (!clock)
            TRY(add_key_clock(clocks, key_of(entry), &clock));
        if (entry->at.id > buffer->head->sealed)
            key_clock_note(clock, buffer->head, entry->at.time);
        else if (entry->at.time > clock->sealed_time)
            clock->sealed_time = entry->at.time;
    }
    return SQLITE_OK;
}

/* True if the run has rows ahead of the floor. */
static bool may_lead(const Buffer *buffer, const Run *run) {
    return run->greatest > clock_floor(buffer->log->def, buffer->head);
}

static int read_all_clocks(KeyClocks *clocks, Buffer *buffer, Rows *entries, char **error) {
    for (size_t i = 0; i < buffer->manifest.count; i++) {
        const Run *run = &buffer->manifest.items[i];
        LogRange range = {run->first_id - 1, run->last_id,
                          clock_floor(buffer->log->def, buffer->head), TAIL_ROWS, TAIL_BYTES};
        while (may_lead(buffer, run) && range.after < range.last && !clocks_are_full(clocks)) {
            rows_clear(entries);
            TRY(log_read(buffer->log, &range, entries, error));
            TRY(note_entries(clocks, buffer, entries));
        }
    }
    return note_entries(clocks, buffer, &buffer->tail);
}

/* Once searching has cost a part of what it would to read every key's clock, those are read. */
static int consider_reading_all(KeyClocks *clocks, Buffer *buffer, char **error) {
    int64_t entries = (int64_t)buffer->tail.count;
    for (size_t i = 0; i < buffer->manifest.count; i++)
        if (may_lead(buffer, &buffer->manifest.items[i]))
            entries += buffer->manifest.items[i].rows;
    if (clocks->searches < 0 || ++clocks->searches < 2 + entries / KEY_CLOCK_SEARCH_COST / 4)
        return SQLITE_OK;
    Rows room = {0};
    int rc = read_all_clocks(clocks, buffer, &room, error);
    rows_free(&room);
    clocks->complete = rc == SQLITE_OK && !clocks_are_full(clocks);
    if (!clocks->complete)
        clocks_free(clocks);
    clocks->searches = -1;
    return rc;
}

static int allow_for_erased(KeyClock *clock, Buffer *buffer, const Head *head, Key key,
                            char **error) {
    const StreamDef *def = buffer->log->def;
    int64_t time = NO_CLOCK;
    if (buffer->head->erased_clock > clock_floor(def, head))
        TRY(log_get_clock(buffer->log, key_exact_hash(def, key.bytes), &time, error));
    if (time > clock->sealed_time && time <= head->clock)
        clock->sealed_time = time;
    clock->knows_erased = true;
    return SQLITE_OK;
}

static int find_or_search(KeyClocks *clocks, const StreamDef *def, Buffer *buffer, Key key,
                          KeyClock **out, char **error) {
    if (!(*out = find_key_clock(clocks, def, key)) && buffer && !clocks->complete) {
        TRY(consider_reading_all(clocks, buffer, error));
        *out = find_key_clock(clocks, def, key);
    }
    if (*out)
        return SQLITE_OK;
    if (!buffer)
        return add_key_clock(clocks, key, out);
    /* The keys in use may by now be other ones than those that filled the cache. */
    enum { PATIENCE = 8 };
    const Head *head = buffer->head;
    if (clocks->refused > PATIENCE * clocks->keys.count ||
        (clocks->refused && clock_floor(def, head) > clocks->full_at))
        clocks_free(clocks);
    if (clocks->refused == 0)
        clocks->full_at = head->clock;
    if (clocks->complete)
        return add_unless_full(clocks, key, out);
    int64_t sealed_time, open_time = NO_CLOCK;
    TRY(greatest_time(buffer, head, key, head->clock, head->sealed, &sealed_time, error));
    if (head->sealed < head->last_id)
        TRY(greatest_time(buffer, head, key, INT64_MAX, head->last_id, &open_time, error));
    TRY(add_unless_full(clocks, key, out));
    (*out)->sealed_time = sealed_time;
    key_clock_note(*out, head, open_time);
    return SQLITE_OK;
}

OUT_OF_LINE int clocks_load(KeyClocks *clocks, const StreamDef *def, Buffer *buffer, Key key,
                            KeyClock **out, char **error) {
    TRY(find_or_search(clocks, def, buffer, key, out, error));
    return buffer && !(*out)->knows_erased
               ? allow_for_erased(*out, buffer, buffer->head, key, error)
               : SQLITE_OK;
}

int clocks_keep(KeyClocks *clocks, Buffer *buffer, Head *head, const Row *row, char **error) {
    const StreamDef *def = buffer->log->def;
    int64_t clock, floor = clock_floor(def, head);
    if (row->at.time <= floor)
        return SQLITE_OK;
    TRY(clocks_read(clocks, def, buffer, head, row_record(row), &clock, error));
    if (row->at.time < clock)
        return SQLITE_OK;
    if (head->erased_clock != NO_CLOCK && head->erased_clock <= floor) /* none is of use any more */
        TRY(log_erase_clocks(buffer->log, NULL, NO_CLOCK, error));
    head->erased_clock = clock > head->erased_clock ? clock : head->erased_clock;
    return log_put_clock(buffer->log, key_exact_hash(def, row_key(row)), clock, error);
}

int clocks_forget(Buffer *buffer, Key key, char **error) {
    uint64_t hash = key_exact_hash(buffer->log->def, key.bytes);
    return log_erase_clocks(buffer->log, &hash, NO_CLOCK, error);
}

int64_t key_clock_read(KeyClock *clock, const StreamDef *def, const Head *head) {
    if (clock->open_since < head->sealed && clock->open_time > clock->sealed_time)
        clock->sealed_time = clock->open_time;
    int64_t floor = clock_floor(def, head);
    /* An expired row may or may not still be in the buffer, so it must not count. */
    bool leads = clock->sealed_time > floor && clock->sealed_time >= head->line;
    return leads ? clock->sealed_time : floor;
}

void key_clock_note(KeyClock *clock, const Head *head, int64_t time) {
    if (time > clock->open_time)
        clock->open_time = time;
    clock->open_since = head->sealed;
}

int clocks_search(Buffer *buffer, const Head *head, Key key, int64_t *out, char **error) {
    const StreamDef *def = buffer->log->def;
    KeyClock then = {.sealed_time = NO_CLOCK, .open_time = NO_CLOCK};
    if (def->key_lag)
        TRY(greatest_time(buffer, head, key, head->clock, head->sealed, &then.sealed_time, error));
    TRY(allow_for_erased(&then, buffer, head, key, error));
    *out = key_clock_read(&then, def, head);
    return SQLITE_OK;
}

int clocks_read(KeyClocks *clocks, const StreamDef *def, Buffer *buffer, const Head *head,
                Slice record, int64_t *out, char **error) {
    KeyClock *clock;
    *out = head->clock;
    if (def->key_lag == 0)
        return SQLITE_OK;
    Key key = record_key(def, record);
    TRY(clocks_load(clocks, def, buffer, key, &clock, error));
    *out = key_clock_read(clock, def, head);
    if (!buffer || head->clock >= buffer->head->clock || *out > clock_floor(def, buffer->head))
        return SQLITE_OK;
    /* The reader's head is older, and the cache may lack a row that was ahead of its floor. */
    return clocks_search(buffer, head, key, out, error);
}

void clocks_free(KeyClocks *clocks) {
    map_free(&clocks->keys, NULL);
    arena_free(&clocks->arena);
    if (clocks->cache)
        clocks->cache->reserved -= clocks->reserved;
    *clocks = (KeyClocks){.cache = clocks->cache};
}
