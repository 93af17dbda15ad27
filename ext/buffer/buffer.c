/*
** A buffer's life: opening and loading it, the indexes that it has open, which of the file's parts
** are garbage, and the restoring of lost runs. The cursors that other folders read it through are
** at the end.
**
** A connection keeps up every index that it has used: each new run gets parts for all of them.
*/
#include "buffer/internal.h"

/* ---- Open indexes ---------------------------------------------------------------------------- */

static int open_index(BufferState *state, const StreamDef *keyed, OpenIndex *out) {
    out->next = NULL;
    out->reading = reading_of(&state->runs, &out->index, keyed ? SECTION_ROWS : SECTION_TIMES);
    return index_init(&out->index, state->runs.log->def, keyed, state->runs.tail);
}

static void close_index(OpenIndex *open) {
    reading_close(&open->reading);
    index_free(&open->index);
}

static void close_others(BufferState *state) {
    for (OpenIndex *open; (open = state->own.next);) {
        state->own.next = open->next;
        close_index(open);
        sqlite3_free(open);
    }
}

/* `runs` is filled in already. Call state_free() even if this fails. */
static int state_init(BufferState *state) {
    state->unique = reading_of(&state->runs, &state->own.index, SECTION_UNIQUE);
    state->trees = (TreeStore){.runs = &state->runs};
    return open_index(state, state->runs.log->def, &state->own);
}

/* Runs that others have made since the manifest was read go too, and are built again. */
static void scrub_file(BufferState *state) {
    Survivors present = {state, .scrubs = true};
    Collector collector = garbage_collector(&present);
    block_store_scrub(&state->runs.store, &collector, state->runs.head->erasures);
}

static void state_free(BufferState *state) {
    tree_store_free(&state->trees);
    if (state->owes_scrub)
        scrub_file(state);
    close_others(state);
    close_index(&state->own);
    reading_close(&state->unique);
    filter_free(&state->filter);
    array_free(&state->committed);
    array_free(&state->segments);
    runs_free(&state->runs);
}

/* An index that was opened before a column was added would leave that column out. */
OpenIndex *state_indexes(BufferState *state) {
    if (state->column_count != state->runs.log->def->column_count)
        close_others(state);
    state->column_count = state->runs.log->def->column_count;
    return &state->own;
}

/* The index with the key of `keyed`, or with NULL that of times, which it opens if need be. */
static int state_open_index(BufferState *state, const StreamDef *keyed, OpenIndex **out) {
    uint64_t name = index_name(state->runs.log->def, keyed);
    OpenIndex *last = state_indexes(state);
    while (last->index.name != name && last->next)
        last = last->next;
    *out = last;
    if (last->index.name == name)
        return SQLITE_OK;
    OpenIndex *open = sqlite3_malloc64(sizeof *open);
    if (!open)
        return SQLITE_NOMEM;
    int rc = open_index(state, keyed, open);
    if (rc != SQLITE_OK) {
        close_index(open);
        sqlite3_free(open);
        return rc;
    }
    *out = last->next = open;
    return SQLITE_OK;
}

int state_load_segments(BufferState *state, char **error) {
    if (state->segments_loaded || head_least_time(state->runs.head) == INT64_MIN)
        return SQLITE_OK;
    TRY(segments_load(&state->segments, &state->runs.log->shadow, error));
    state->segments_loaded = true;
    return SQLITE_OK;
}

void state_close_readings(BufferState *state) {
    reading_close(&state->unique);
    for (OpenIndex *open = &state->own; open; open = open->next)
        reading_close(&open->reading);
}

void state_truncate(BufferState *state, size_t count) {
    runs_forget_deleted(&state->runs);
    for (OpenIndex *open = &state->own; open; open = open->next)
        index_truncate(&open->index, count);
}

/* ---- Garbage --------------------------------------------------------------------------------- */

static bool part_belongs_to(PartName part, uint64_t run) {
    return part.owner ? part.owner == part_owner(run, part.owner & PART_KIND_MASK)
                      : part.name == run;
}

static bool stream_is_listed(const CatalogEntries *streams, uint64_t stream) {
    for (size_t i = 0; i < streams->count; i++)
        if (streams->items[i].id == stream)
            return true;
    return false;
}

static bool part_survives(void *context, uint64_t stream, PartName part) {
    const Survivors *survivors = context;
    const BufferState *state = survivors->state;
    const Manifest *manifest = state->runs.manifest;
    if (stream != state->runs.store.stream)
        return !survivors->streams || stream_is_listed(survivors->streams, stream);
    for (size_t i = 0; i < manifest->count; i++)
        if (part_belongs_to(part, manifest->items[i].name))
            return true;
    for (size_t i = 0; i < state->segments.count; i++)
        if (part_belongs_to(part, state->segments.items[i].name))
            return true;
    for (size_t i = 0; i < manifest->leftovers.count && !survivors->scrubs; i++)
        if (part_belongs_to(part, manifest->leftovers.items[i].name))
            return true;
    if (!survivors->newest)
        return false;
    for (size_t i = 0; i < state->committed.count; i++)
        if (part_belongs_to(part, state->committed.items[i]))
            return true;
    return part_belongs_to(part, survivors->newest->name);
}

Collector garbage_collector(Survivors *survivors) {
    return (Collector){part_survives, survivors, survivors->streams != NULL};
}

/* ---- Restoring lost runs --------------------------------------------------------------------- */

/*
** Puts lost runs back in the file. A writer may never need its old runs, but a read-only connection
** that does would have to rebuild them in its own memory each time.
*/

enum { RESTORE_RETRY_MICROS = 10000000 };

static bool is_in_file(Runs *runs, const Index *index, const Run *run) {
    Run stored = runs_find_stored(runs, run, index_last_part, index);
    BlockKey key = block_key(runs->store.stream, index_last_part(index, &stored), LAST_SPOT);
    return block_store_get_exact(&runs->store, &key, NULL) == SQLITE_OK;
}

static int restore_run(BufferState *state, const Run *run, char **error) {
    block_store_pause(&state->runs.store);
    TRY(runs_prepare(&state->runs, error));
    for (OpenIndex *open = state_indexes(state); open; open = open->next)
        TRY(build_from_log(&state->runs, &open->index, run, error));
    return SQLITE_OK;
}

/* Sets *more if it stopped short, so as not to hold up the transaction. */
static int restore_some(BufferState *state, bool *more, char **error) {
    const Manifest *manifest = state->runs.manifest;
    int64_t rows = 0;
    for (size_t i = manifest->count; i-- > 0 && !*more;) {
        const Run *run = &manifest->items[i];
        if (is_in_file(&state->runs, &state->own.index, run))
            continue;
        TRY(restore_run(state, run, error));
        rows += run->rows + run->bytes / SMALL_ENTRY_BYTES;
        *more = rows >= RESTORE_ROWS;
    }
    return SQLITE_OK;
}

/* Restores a few, newest first. It needs the write lock, and is cheap to call often. */
static int restore_runs(BufferState *state, char **error) {
    BlockStore *store = &state->runs.store;
    if (state->runs.manifest->count == 0 || !block_store_is_writable(store) ||
        os_steady_micros() < state->restore_after)
        return SQLITE_OK;
    bool more = false;
    int rc = restore_some(state, &more, error);
    block_store_pause(store);
    state->restore_after = more ? 0 : os_steady_micros() + RESTORE_MICROS;
    /* A file that cannot be written, or damage in old rows, is no reason to refuse new ones. */
    if (rc != SQLITE_NOTFOUND && rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    state->restore_after = os_steady_micros() + RESTORE_RETRY_MICROS;
    return SQLITE_OK;
}

/* ---- The buffer ------------------------------------------------------------------------------ */

/* A database in the memdb VFS, as a deserialized one is, has a name but no file. */
static const char *database_path(const Shadow *shadow) {
    const char *path = sqlite3_db_filename(shadow->db, shadow->schema);
    return path && *path && !sql_is_image(shadow->db, shadow->schema) ? path : NULL;
}

/* SQLite has no way to ask, but ciphers either reserve bytes in each page or are a VFS. */
static bool may_be_encrypted(const Shadow *shadow) {
    static const char *const own_vfs_names[] = {
        "unix",     "unix-afp",   "unix-dotfile",   "unix-excl",          "unix-flock",
        "unix-nfs", "unix-none",  "unix-posix",     "unix-proxy",         "unix-namedsem",
        "win32",    "win32-none", "win32-longpath", "win32-longpath-none"};
    int reserved = -1; /* which asks without setting */
    sqlite3_vfs *vfs = NULL;
    sqlite3_file_control(shadow->db, shadow->schema, SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    sqlite3_file_control(shadow->db, shadow->schema, SQLITE_FCNTL_VFS_POINTER, (void *)&vfs);
    for (size_t i = 0; reserved == 0 && vfs && i < COUNT_OF(own_vfs_names); i++)
        if (strcmp(vfs->zName, own_vfs_names[i]) == 0)
            return false;
    return true;
}

/* The file is never encrypted, so beside a database that may be, a stream has to ask for it. */
static const char *wanted_path(const Log *log) {
    BufferChoice choice = log->def->buffer;
    if (choice == BUFFER_IN_MEMORY ||
        (choice == BUFFER_BY_DEFAULT && may_be_encrypted(&log->shadow)))
        return NULL;
    return database_path(&log->shadow);
}

/* Says whether any stream of the database has `buffer = file`. A damaged one has not. */
static int is_file_asked_for(const Shadow *shadow, bool *out) {
    Arena arena = {0};
    CatalogEntries streams = {0};
    BufferChoice choice = BUFFER_BY_DEFAULT;
    char *error = NULL;
    int rc = catalog_list(shadow->db, shadow->schema, TABLE_STREAM, &arena, &streams, &error);
    for (size_t i = 0; i < streams.count && choice != BUFFER_IN_FILE && !error_is_fatal(rc); i++)
        rc = stream_def_parse_buffer(text_of(streams.items[i].arguments), &arena, &choice, &error);
    *out = choice == BUFFER_IN_FILE;
    error_clear(&error);
    array_free(&streams);
    arena_free(&arena);
    return error_is_fatal(rc) ? rc : SQLITE_OK;
}

/*
** Removes a file that an earlier release left beside an encrypted database, or that was made before
** the database was encrypted. Deleting this stream's blocks would leave their bytes in free pages.
*/
static int remove_plain_file(const Shadow *shadow, uint64_t stream) {
    const char *path = database_path(shadow);
    if (!path || !may_be_encrypted(shadow))
        return SQLITE_OK;
    FileHolding holding = block_store_probe_file(path, stream);
    bool keep = holding == FILE_IS_MISSING;
    if (holding == FILE_LACKS_STREAM)
        TRY(is_file_asked_for(shadow, &keep));
    if (!keep)
        block_store_remove_files(path);
    return SQLITE_OK;
}

int buffer_init(Buffer *buffer, BufferFiles *files, Log *log, const Head *head, uint64_t stream) {
    *buffer = (Buffer){.log = log, .head = head, .state = allocate_zeroed(sizeof(BufferState))};
    if (!buffer->state)
        return SQLITE_NOMEM;
    Runs *runs = &buffer->state->runs;
    *runs = (Runs){.log = log, .head = head, .manifest = &buffer->manifest, .tail = &buffer->tail};
    TRY(state_init(buffer->state));
    const char *path = wanted_path(log);
    bool read_only = sqlite3_db_readonly(log->shadow.db, log->shadow.schema) != 0;
    if (!path && !read_only)
        TRY(remove_plain_file(&log->shadow, stream));
    return block_store_init(&runs->store, &files->first, stream, path, read_only);
}

void buffer_free(Buffer *buffer) {
    if (buffer->state)
        state_free(buffer->state);
    sqlite3_free(buffer->state);
    buffer->state = NULL;
    rows_free(&buffer->tail);
    manifest_free(&buffer->manifest);
}

bool buffer_is_in_place(const Buffer *buffer) {
    const char *had = block_store_database(&buffer->state->runs.store);
    const char *path = wanted_path(buffer->log);
    return had && path ? strcmp(had, path) == 0 : had == path;
}

void buffer_rest(Buffer *buffer) {
    runs_rest(&buffer->state->runs);
    tree_store_save(&buffer->state->trees, TREE_REST_ROWS);
}

int buffer_catch_up(Buffer *buffer, int64_t after, char **error) {
    const Head *head = buffer->head;
    LogRange range = {after, head->last_id, INT64_MIN, SIZE_MAX, SIZE_MAX};
    TRY(log_read(buffer->log, &range, &buffer->tail, error));
    if (buffer->manifest.covered > head->last_id ||
        (int64_t)buffer->tail.count != head_entries(head) - buffer->manifest.accepted)
        return shadow_damaged(&buffer->log->shadow, "rows are missing from its log", error);
    return SQLITE_OK;
}

int buffer_load(Buffer *buffer, char **error) {
    BufferState *state = buffer->state;
    state_close_readings(state);
    state_truncate(state, 0);
    rows_clear(&buffer->tail);
    filter_free(&state->filter);
    buffer->unloaded = false;
    state->runs.leftovers.count = 0;
    TRY(manifest_load(&buffer->manifest, &buffer->log->shadow, error));
    TRY(runs_sort_leftovers(&state->runs));
    array_free(&state->segments);
    state->segments_loaded = false;
    if (state->runs.store.memory.count)
        TRY(state_load_segments(state, error));
    Survivors listed = {.state = state};
    Collector collector = garbage_collector(&listed);
    memory_store_collect(&state->runs.store.memory, &collector);
    return buffer_catch_up(buffer, buffer->manifest.covered, error);
}

void buffer_unload(Buffer *buffer) {
    BufferState *state = buffer->state;
    state_close_readings(state);
    state_truncate(state, 0);
    for (OpenIndex *open = &state->own; open; open = open->next)
        rows_free(&open->index.rekeyed_tail);
    rows_free(&buffer->tail);
    filter_free(&state->filter);
    tree_store_free(&state->trees);
    buffer->unloaded = true;
}

static size_t rows_bytes(const Rows *rows) {
    return rows->capacity * sizeof(Row) + rows->bytes.used;
}

size_t buffer_bytes(const Buffer *buffer) {
    const BufferState *state = buffer->state;
    size_t bytes = rows_bytes(&buffer->tail) + state->filter.size * sizeof *state->filter.words +
                   state->trees.arena.used + state->trees.unsaved.capacity +
                   state->runs.sorted.capacity * sizeof(Sortable) + state->runs.batch.capacity;
    for (const OpenIndex *open = &state->own; open; open = open->next) {
        bytes += rows_bytes(&open->index.rekeyed_tail) +
                 open->reading.rows.lanes.count * 2 * (size_t)RUN_BLOCK_BYTES;
        for (int section = 0; section < SECTION_COUNT; section++)
            bytes += open->index.tail_indexes[section].arena.used;
    }
    return bytes;
}

void buffer_truncate(Buffer *buffer, int64_t last_id) {
    ASSERT(last_id >= buffer->manifest.covered);
    size_t count = rows_find(buffer->tail.items, buffer->tail.count, last_id + 1);
    state_truncate(buffer->state, count);
    rows_truncate(&buffer->tail, count);
}

int buffer_begin(Buffer *buffer, char **error) {
    BufferState *state = buffer->state;
    state->committed.count = 0;
    for (size_t i = 0; i < buffer->manifest.count; i++)
        TRY(array_push(&state->committed, buffer->manifest.items[i].name));
    return restore_runs(state, error);
}

static bool keeps_nothing(void *context, uint64_t stream, PartName part) {
    (void)context, (void)stream, (void)part;
    return false;
}

/* Runs that cannot be deleted now are garbage for another stream to collect. */
int buffer_remove_runs(Buffer *buffer, char **error) {
    Runs *runs = &buffer->state->runs;
    tree_store_clear(&buffer->state->trees);
    /* It is closed first, or a file that was removed would keep its disk space. */
    if (!block_store_close(&runs->store))
        return SQLITE_OK;
    TRY(runs_prepare(runs, error));
    block_store_write(&runs->store, (Slice){0}, &(Collector){.keeps = keeps_nothing});
    return SQLITE_OK;
}

void buffer_remove_files(const Shadow *shadow) {
    const char *path = database_path(shadow);
    if (path)
        block_store_remove_files(path);
}

int buffer_wipe(Buffer *buffer, char **error) {
    Runs *runs = &buffer->state->runs;
    state_close_readings(buffer->state);
    tree_store_clear(&buffer->state->trees);
    TRY(block_store_remove(&runs->store, error));
    TRY(runs_prepare(runs, error));
    /* This notes the erasure, if a file can be written at all. */
    block_store_write(&runs->store, (Slice){0}, NULL);
    return SQLITE_OK;
}

int buffer_scrub_later(Buffer *buffer, char **error) {
    BufferState *state = buffer->state;
    bool secure = false;
    if (!state->owes_scrub && block_store_database(&state->runs.store))
        TRY(shadow_deletes_securely(&buffer->log->shadow, &secure, error));
    state->owes_scrub |= secure;
    return secure ? runs_prepare(&state->runs, error) : SQLITE_OK;
}

int buffer_read_deletes(Buffer *buffer, LogRange *range, Rows *out, char **error) {
    return runs_read_deletes(&buffer->state->runs, range, out, error);
}

int buffer_hide_deleted(Buffer *buffer, int64_t through, Rows *entries, char **error) {
    Runs *runs = &buffer->state->runs;
    size_t kept = 0;
    TRY(runs_list_deleted(runs, through, error));
    for (size_t i = 0; i < entries->count; i++)
        if (!runs_have_deleted(runs, row_target(&entries->items[i]), through))
            entries->items[kept++] = entries->items[i];
    entries->count = kept;
    return SQLITE_OK;
}

/* ---- Cursors --------------------------------------------------------------------------------- */

static int cursor_seek(Source *source, const Scan *scan, char **error) {
    BufferCursor *cursor = (BufferCursor *)source;
    BufferState *state = cursor->buffer->state;
    int64_t through = cursor->buffer->head->deleted_from ? cursor->deleted_through : 0;
    if (through)
        TRY(runs_list_deleted(&state->runs, through, error));
    Scan within = *scan;
    if (scan->backward && scan->from.time > cursor->latest)
        within.from = end_of(cursor->latest);
    if (!scan->backward && scan->until > cursor->latest)
        within.until = cursor->latest;
    scan = &within;
    cursor->reading = &state->unique;
    if (cursor->section != SECTION_UNIQUE) {
        OpenIndex *open;
        TRY(state_open_index(state, cursor->section == SECTION_TIMES ? NULL : cursor->keyed,
                             &open));
        cursor->reading = &open->reading;
    }
    return reading_seek(cursor->reading,
                        &(KeySelection){cursor->key, cursor->by_hash, false, through}, scan);
}

FLATTEN static int cursor_next_row(Source *source, const Row **out, char **error) {
    return reading_next(((BufferCursor *)source)->reading, out, error);
}

static void cursor_pause(Source *source) {
    BufferState *state = ((BufferCursor *)source)->buffer->state;
    block_store_pause(&state->runs.store);
    tree_store_save(&state->trees, TREE_PAUSE_ROWS);
}

static int cursor_skip(Source *source, Skip *skip, char **error) {
    BufferCursor *cursor = (BufferCursor *)source;
    return skip_rows(cursor->reading, &cursor->buffer->state->trees, skip, error);
}

BufferCursor buffer_cursor(Buffer *buffer, const StreamDef *keyed, Key key) {
    return (BufferCursor){.source = {cursor_seek, cursor_next_row, cursor_pause, cursor_skip},
                          .buffer = buffer,
                          .keyed = keyed,
                          .key = key,
                          .latest = INT64_MAX};
}

BufferCursor buffer_hash_cursor(Buffer *buffer, const StreamDef *keyed, Section section,
                                uint64_t hash) {
    BufferCursor cursor = buffer_cursor(buffer, keyed, (Key){.hash = hash});
    cursor.source.skip = NULL;
    cursor.section = section;
    cursor.by_hash = true;
    return cursor;
}
