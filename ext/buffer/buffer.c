/*
** A buffer's life: opening and loading it, the indexes that it has open, which of the file's parts
** are garbage, and the restoring of lost runs. The cursors that other folders read it through are
** at the end.
**
** A connection keeps up every index that it has used: each new run gets parts for all of them.
*/
#include "buffer/internal.h"

/* ---- Open indexes ---------------------------------------------------------------------------- */

/* The name of the index that has only SECTION_TIMES. */
enum { INDEX_OF_TIMES = 2 };

/* The name of the index that has the key of `keyed`, or if that is NULL, of times. */
static uint64_t index_name(const StreamDef *stream, const StreamDef *keyed) {
    if (!keyed)
        return INDEX_OF_TIMES;
    if (stream_def_same_key(stream, keyed))
        return 0;
    uint64_t name = 1;
    for (const Column *column = keyed->columns; column < keyed->columns + keyed->key_count;
         column++)
        name = hash_integer((uint64_t)column->position << 8 | column->collation, name);
    return name | 1;
}

/* Nothing of `keyed` is kept. Call close_index() even if this fails. */
static int open_index(Runs *runs, const StreamDef *keyed, Index *index) {
    const StreamDef *stream = runs->log->def;
    *index = (Index){runs, index_name(stream, keyed), .def = stream, .tail = runs->tail};
    index->reading = reading_of(index, keyed ? SECTION_ROWS : SECTION_TIMES);
    index->sections = keyed ? 1 << SECTION_ROWS | 1 << SECTION_CORRECTIONS : 1 << SECTION_TIMES;
    if (!index->name && stream->unique_count)
        index->sections |= 1 << SECTION_UNIQUE;
    if (!keyed || !index->name)
        return SQLITE_OK;
    Arena arena = {0};
    index->def = &index->rekeyed;
    index->tail = &index->rekeyed_tail;
    int rc = stream_def_rekey_like(stream, keyed, &arena, &index->rekeyed);
    index->rekeyed.arena = arena;
    return rc;
}

static void close_index(Index *index) {
    reading_close(&index->reading);
    index_truncate(index, 0);
    rows_free(&index->rekeyed_tail);
    arena_free(&index->rekeyed.arena);
}

static void close_others(Runs *runs) {
    for (Index *index; (index = runs->own.next);) {
        runs->own.next = index->next;
        close_index(index);
        sqlite3_free(index);
    }
}

/* An index that was opened before a column was added would leave that column out. */
Index *runs_indexes(Runs *runs) {
    if (runs->column_count != runs->log->def->column_count)
        close_others(runs);
    runs->column_count = runs->log->def->column_count;
    return &runs->own;
}

/* The index with the key of `keyed`, or with NULL that of times, which it opens if need be. */
static int find_index(Runs *runs, const StreamDef *keyed, Index **out) {
    uint64_t name = index_name(runs->log->def, keyed);
    Index *last = runs_indexes(runs);
    while (last->name != name && last->next)
        last = last->next;
    *out = last;
    if (last->name == name)
        return SQLITE_OK;
    Index *index = sqlite3_malloc64(sizeof *index);
    if (!index)
        return SQLITE_NOMEM;
    int rc = open_index(runs, keyed, index);
    if (rc != SQLITE_OK) {
        close_index(index);
        sqlite3_free(index);
        return rc;
    }
    *out = last->next = index;
    return SQLITE_OK;
}

int runs_load_segments(Runs *runs, char **error) {
    if (runs->segments_loaded || head_least_time(runs->head) == INT64_MIN)
        return SQLITE_OK;
    TRY(segments_load(&runs->segments, &runs->log->shadow, error));
    runs->segments_loaded = true;
    return SQLITE_OK;
}

void runs_close_readings(Runs *runs) {
    reading_close(&runs->unique);
    for (Index *index = &runs->own; index; index = index->next)
        reading_close(&index->reading);
}

/* Call before the tail is cut down to this many rows. */
static void truncate_indexes(Runs *runs, size_t count) {
    runs_forget_deleted(runs);
    for (Index *index = &runs->own; index; index = index->next)
        index_truncate(index, count);
}

void buffer_clear_tail(Buffer *buffer) {
    runs_close_readings(buffer->runs);
    truncate_indexes(buffer->runs, 0);
    rows_clear(&buffer->tail);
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

bool part_survives(void *context, uint64_t stream, PartName part) {
    const Survivors *survivors = context;
    const Runs *runs = survivors->runs;
    const Manifest *manifest = runs->manifest;
    if (stream != runs->store.stream)
        return !survivors->streams || stream_is_listed(survivors->streams, stream);
    for (size_t i = 0; i < manifest->count; i++)
        if (part_belongs_to(part, manifest->items[i].name))
            return true;
    for (size_t i = 0; i < runs->segments.count; i++)
        if (part_belongs_to(part, runs->segments.items[i].name))
            return true;
    for (size_t i = 0; i < manifest->leftovers.count && !survivors->scrubs; i++)
        if (part_belongs_to(part, manifest->leftovers.items[i].name))
            return true;
    if (!survivors->newest)
        return false;
    for (size_t i = 0; i < runs->committed.count; i++)
        if (part_belongs_to(part, runs->committed.items[i]))
            return true;
    return part_belongs_to(part, survivors->newest->name);
}

/* ---- Restoring lost runs --------------------------------------------------------------------- */

/*
** Puts lost runs back in the file. A writer may never need its old runs, but a read-only connection
** that does would have to rebuild them in its own memory each time.
*/

enum { RESTORE_RETRY_MICROS = 10000000 };

/* Sets *more if it stopped short, so as not to hold up the transaction. */
static int restore_some(Runs *runs, bool *more, char **error) {
    int64_t rows = 0;
    for (size_t i = runs->manifest->count; i-- > 0 && !*more;) {
        const Run *run = &runs->manifest->items[i];
        Run stored = runs_find_stored(runs, run, index_last_part, &runs->own);
        BlockKey key =
            block_key(runs->store.stream, index_last_part(&runs->own, &stored), LAST_SPOT);
        if (block_store_get_exact(&runs->store, &key, NULL) == SQLITE_OK)
            continue;
        block_store_pause(&runs->store);
        TRY(runs_prepare(runs, error));
        for (Index *index = runs_indexes(runs); index; index = index->next)
            TRY(build_from_log(index, run, error));
        rows += run->rows + run->bytes / SMALL_ENTRY_BYTES;
        *more = rows >= RESTORE_ROWS;
    }
    return SQLITE_OK;
}

/* Restores a few, newest first. It needs the write lock, and is cheap to call often. */
static int restore_runs(Runs *runs, char **error) {
    BlockStore *store = &runs->store;
    if (runs->manifest->count == 0 || !block_store_is_writable(store) ||
        os_steady_micros() < runs->restore_after)
        return SQLITE_OK;
    bool more = false;
    int rc = restore_some(runs, &more, error);
    block_store_pause(store);
    runs->restore_after = more ? 0 : os_steady_micros() + RESTORE_MICROS;
    /* A file that cannot be written, or damage in old rows, is no reason to refuse new ones. */
    if (rc != SQLITE_NOTFOUND && rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    runs->restore_after = os_steady_micros() + RESTORE_RETRY_MICROS;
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
    Runs *runs = sqlite3_malloc64(sizeof *runs);
    *buffer = (Buffer){.log = log, .head = head, .runs = runs};
    if (!runs)
        return SQLITE_NOMEM;
    *runs = (Runs){log, head, &buffer->manifest, .tail = &buffer->tail};
    runs->unique = reading_of(&runs->own, SECTION_UNIQUE);
    TRY(open_index(runs, log->def, &runs->own));
    const char *path = wanted_path(log);
    bool read_only = sqlite3_db_readonly(log->shadow.db, log->shadow.schema) != 0;
    if (!path && !read_only)
        TRY(remove_plain_file(&log->shadow, stream));
    return block_store_init(&runs->store, &files->first, stream, path, read_only);
}

/* Scrubbing also takes the runs that others have made since the manifest was read. */
void buffer_free(Buffer *buffer) {
    Runs *runs = buffer->runs;
    if (!runs)
        return;
    buffer_unload(buffer);
    Survivors present = {runs, .scrubs = true};
    if (runs->owes_scrub)
        block_store_scrub(&runs->store, &(Collector){part_survives, &present, false},
                          runs->head->erasures);
    close_others(runs);
    close_index(&runs->own);
    runs_rest(runs);
    array_free(&runs->committed);
    array_free(&runs->segments);
    array_free(&runs->leftovers);
    sql_finalize(&runs->poll);
    block_store_free(&runs->store);
    sqlite3_free(runs);
    buffer->runs = NULL;
    manifest_free(&buffer->manifest);
}

bool buffer_is_in_place(const Buffer *buffer) {
    const char *had = block_store_database(&buffer->runs->store);
    const char *path = wanted_path(buffer->log);
    return had && path ? strcmp(had, path) == 0 : had == path;
}

void buffer_rest(Buffer *buffer) {
    runs_rest(buffer->runs);
    trees_save(buffer->runs, TREE_REST_ROWS);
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
    Runs *runs = buffer->runs;
    buffer_clear_tail(buffer);
    array_free(&runs->filter);
    buffer->unloaded = false;
    runs->leftovers.count = 0;
    TRY(manifest_load(&buffer->manifest, &buffer->log->shadow, error));
    TRY(runs_sort_leftovers(runs));
    array_free(&runs->segments);
    runs->segments_loaded = false;
    if (runs->store.memory.count)
        TRY(runs_load_segments(runs, error));
    memory_store_collect(&runs->store.memory,
                         &(Collector){part_survives, &(Survivors){.runs = runs}, false});
    return buffer_catch_up(buffer, buffer->manifest.covered, error);
}

void buffer_unload(Buffer *buffer) {
    Runs *runs = buffer->runs;
    buffer_clear_tail(buffer);
    for (Index *index = &runs->own; index; index = index->next)
        rows_free(&index->rekeyed_tail);
    rows_free(&buffer->tail);
    array_free(&runs->filter);
    trees_save(runs, 0);
    trees_clear(runs);
    buffer->unloaded = true;
}

static size_t rows_bytes(const Rows *rows) {
    return rows->capacity * sizeof(Row) + rows->bytes.used;
}

size_t buffer_bytes(const Buffer *buffer) {
    const Runs *runs = buffer->runs;
    size_t bytes = rows_bytes(&buffer->tail) + runs->filter.count * sizeof(uint64_t) +
                   runs->trees.arena.used + runs->trees.unsaved.capacity +
                   runs->sorted.capacity * sizeof(Sortable) + runs->batch.capacity;
    for (const Index *index = &runs->own; index; index = index->next) {
        bytes += rows_bytes(&index->rekeyed_tail) +
                 index->reading.rows.lanes.count * 2 * (size_t)RUN_BLOCK_BYTES;
        for (int section = 0; section < SECTION_COUNT; section++)
            bytes += index->tail_indexes[section].arena.used;
    }
    return bytes;
}

void buffer_truncate(Buffer *buffer, int64_t last_id) {
    ASSERT(last_id >= buffer->manifest.covered);
    size_t count = rows_find(buffer->tail.items, buffer->tail.count, last_id + 1);
    truncate_indexes(buffer->runs, count);
    rows_truncate(&buffer->tail, count);
}

int buffer_begin(Buffer *buffer, char **error) {
    Runs *runs = buffer->runs;
    runs->committed.count = 0;
    for (size_t i = 0; i < buffer->manifest.count; i++)
        TRY(array_push(&runs->committed, buffer->manifest.items[i].name));
    return restore_runs(runs, error);
}

static bool keeps_nothing(void *context, uint64_t stream, PartName part) {
    (void)context, (void)stream, (void)part;
    return false;
}

/* Runs that cannot be deleted now are garbage for another stream to collect. */
int buffer_remove_runs(Buffer *buffer, char **error) {
    Runs *runs = buffer->runs;
    trees_clear(runs);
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
    Runs *runs = buffer->runs;
    runs_close_readings(runs);
    trees_clear(runs);
    TRY(block_store_remove(&runs->store, error));
    TRY(runs_prepare(runs, error));
    /* This notes the erasure, if a file can be written at all. */
    block_store_write(&runs->store, (Slice){0}, NULL);
    return SQLITE_OK;
}

int buffer_scrub_later(Buffer *buffer, char **error) {
    Runs *runs = buffer->runs;
    if (runs->owes_scrub || !block_store_database(&runs->store))
        return SQLITE_OK;
    runs->owes_scrub = true;
    return runs_prepare(runs, error);
}

/* ---- Cursors --------------------------------------------------------------------------------- */

static int cursor_seek(Source *source, const Scan *scan, char **error) {
    BufferCursor *cursor = (BufferCursor *)source;
    Runs *runs = cursor->buffer->runs;
    int64_t through = cursor->buffer->head->deleted_from ? cursor->deleted_through : 0;
    if (through)
        TRY(buffer_list_deleted(cursor->buffer, through, error));
    Scan within = *scan;
    if (scan->backward && scan->from.time > cursor->latest)
        within.from = end_of(cursor->latest);
    if (!scan->backward && scan->until > cursor->latest)
        within.until = cursor->latest;
    Index *index = NULL;
    if (cursor->section != SECTION_UNIQUE)
        TRY(find_index(runs, cursor->section == SECTION_TIMES ? NULL : cursor->keyed, &index));
    cursor->reading = index ? &index->reading : &runs->unique;
    KeySelection wanted = {cursor->key, cursor->by_hash, false, through};
    return reading_seek(cursor->reading, &wanted, &within);
}

FLATTEN static int cursor_next_row(Source *source, const Row **out, char **error) {
    return reading_next(((BufferCursor *)source)->reading, out, error);
}

static void cursor_pause(Source *source) {
    Runs *runs = ((BufferCursor *)source)->buffer->runs;
    block_store_pause(&runs->store);
    trees_save(runs, TREE_PAUSE_ROWS);
}

static int cursor_skip(Source *source, Skip *skip, char **error) {
    return reading_skip(((BufferCursor *)source)->reading, skip, error);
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
