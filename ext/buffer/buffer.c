#include "buffer/buffer.h"

#include "buffer/garbage.h"
#include "buffer/restore.h"

/* A database in the memdb VFS, as a deserialized one is, has a name but no file. */
static const char *database_path(const Shadow *shadow) {
    const char *path = sqlite3_db_filename(shadow->db, shadow->schema);
    return path && *path && !sql_is_image(shadow->db, shadow->schema) ? path : NULL;
}

static const char *wanted_path(const Log *log) {
    return log->def->in_memory ? NULL : database_path(&log->shadow);
}

int buffer_init(Buffer *buffer, BufferFiles *files, Log *log, const Head *head, uint64_t stream) {
    *buffer = (Buffer){.log = log, .head = head, .state = allocate_zeroed(sizeof(BufferState))};
    if (!buffer->state)
        return SQLITE_NOMEM;
    Runs *runs = &buffer->state->runs;
    *runs = (Runs){.log = log, .head = head, .manifest = &buffer->manifest, .tail = &buffer->tail};
    TRY(state_init(buffer->state));
    return block_store_init(&runs->store, &files->first, stream, wanted_path(log),
                            sqlite3_db_readonly(log->shadow.db, log->shadow.schema) != 0);
}

void buffer_free(Buffer *buffer) {
    if (buffer->state)
        state_free(buffer->state);
    sqlite3_free(buffer->state);
    buffer->state = NULL;
    rows_free(&buffer->tail);
    array_free(&buffer->manifest);
}

bool buffer_is_in_place(const Buffer *buffer) {
    const char *had = block_store_database(&buffer->state->runs.store);
    const char *path = wanted_path(buffer->log);
    return had && path ? strcmp(had, path) == 0 : had == path;
}

void buffer_rest(Buffer *buffer) {
    runs_rest(&buffer->state->runs);
    digest_store_save(&buffer->state->digests, DIGEST_REST_ROWS);
}

int buffer_catch_up(Buffer *buffer, int64_t after, char **error) {
    const Head *head = buffer->head;
    Stretch stretch = {after, head->last_id, INT64_MIN, SIZE_MAX, SIZE_MAX};
    TRY(log_read(buffer->log, &stretch, &buffer->tail, error));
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
    TRY(manifest_load(&buffer->manifest, &buffer->log->shadow, error));
    array_free(&state->bands);
    state->bands_loaded = false;
    if (state->runs.store.memory.count)
        TRY(state_load_bands(state, error));
    Survivors listed = {.state = state};
    Collector collector = garbage_collector(&listed);
    memory_store_collect(&state->runs.store.memory, &collector);
    return buffer_catch_up(buffer, buffer->manifest.covered, error);
}

void buffer_truncate(Buffer *buffer, int64_t last_id) {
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
    digest_store_clear(&buffer->state->digests);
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
    digest_store_clear(&buffer->state->digests);
    TRY(block_store_remove(&runs->store, error));
    TRY(runs_prepare(runs, error));
    /* This notes the erasure, if a file can be written at all. */
    block_store_write(&runs->store, (Slice){0}, NULL);
    return SQLITE_OK;
}
