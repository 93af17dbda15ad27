#include "buffer/buffer.h"

#include "buffer/build.h"
#include "buffer/unique.h"

static const char *database_path(const Shadow *shadow) {
    const char *path = sqlite3_db_filename(shadow->db, shadow->schema);
    return path && *path ? path : NULL;
}

int buffer_init(Buffer *buffer, Log *log, const Head *head, uint64_t stream) {
    const Shadow *shadow = &log->shadow;
    *buffer = (Buffer){.log = log, .head = head};
    return store_init(&buffer->store, stream, log->def->in_memory ? NULL : database_path(shadow),
                      sqlite3_db_readonly(shadow->db, shadow->schema) != 0);
}

void buffer_close_lanes(Buffer *buffer) {
    for (int section = 0; section < SECTION_COUNT; section++) {
        for (size_t i = 0; i < buffer->lanes[section].count; i++)
            run_reader_free(&buffer->lanes[section].items[i].reader);
        array_free(&buffer->lanes[section]);
    }
}

void buffer_clear_tail(Buffer *buffer) {
    rows_clear(&buffer->tail);
    for (int section = 0; section < SECTION_COUNT; section++)
        tail_index_free(&buffer->tail_indexes[section]);
}

void buffer_rest(Buffer *buffer) {
    array_free(&buffer->sorted);
    array_free(&buffer->batch);
}

void buffer_free(Buffer *buffer) {
    buffer_rest(buffer);
    buffer_close_lanes(buffer);
    buffer_clear_tail(buffer);
    filter_free(&buffer->filter);
    rows_free(&buffer->tail);
    array_free(&buffer->manifest);
    array_free(&buffer->committed);
    store_free(&buffer->store);
}

int buffer_catch_up(Buffer *buffer, int64_t after, char **error) {
    const Head *head = buffer->head;
    Stretch stretch = {after, head->last_id, INT64_MIN, SIZE_MAX, SIZE_MAX};
    TRY(log_read(buffer->log, &stretch, &buffer->tail, error));
    if (buffer->manifest.covered > head->last_id ||
        (int64_t)buffer->tail.count != head->accepted - buffer->manifest.accepted)
        return shadow_damaged(&buffer->log->shadow, "rows are missing from its log", error);
    return SQLITE_OK;
}

static bool is_listed(const Buffer *buffer, uint64_t name) {
    for (size_t i = 0; i < buffer->manifest.count; i++)
        if (buffer->manifest.items[i].name == name)
            return true;
    return false;
}

static bool keeps_listed(const void *buffer, const uint8_t *key) {
    return is_listed(buffer, get_big_endian(key + KEY_STREAM));
}

int buffer_load(Buffer *buffer, char **error) {
    buffer_close_lanes(buffer);
    buffer_clear_tail(buffer);
    filter_free(&buffer->filter);
    TRY(manifest_load(&buffer->manifest, &buffer->log->shadow, error));
    memory_store_collect(&buffer->store.memory, &(Collector){keeps_listed, buffer});
    return buffer_catch_up(buffer, buffer->manifest.covered, error);
}

int buffer_begin(Buffer *buffer) {
    buffer->committed.count = 0;
    for (size_t i = 0; i < buffer->manifest.count; i++)
        TRY(array_push(&buffer->committed, buffer->manifest.items[i].name));
    return SQLITE_OK;
}

static bool keeps_others(const void *store, const uint8_t *key) {
    return get_big_endian(key) != ((const Store *)store)->stream;
}

/* Runs that cannot be deleted now are garbage for another stream to collect. */
int buffer_remove_runs(Buffer *buffer, char **error) {
    Store *store = &buffer->store;
    struct stat file;
    memory_store_collect(&store->memory, NULL);
    if (!store->file)
        return SQLITE_OK;
    file_store_close(store->file); /* or a file that was removed would keep its disk space */
    if (lstat(store->file->guard.path, &file) != 0)
        return SQLITE_OK;
    TRY(build_prepare(buffer, error));
    store_write(store, (Slice){0}, &(Collector){keeps_others, store});
    return SQLITE_OK;
}

void buffer_remove_files(const Shadow *shadow) {
    const char *path = database_path(shadow);
    Guard guard;
    if (!path)
        return;
    if (guard_init(&guard, path) == SQLITE_OK)
        guard_remove(&guard);
    guard_free(&guard);
}

int buffer_wipe(Buffer *buffer, char **error) {
    Store *store = &buffer->store;
    buffer_close_lanes(buffer);
    memory_store_collect(&store->memory, NULL);
    if (!store->file)
        return SQLITE_OK;
    if (!file_store_remove(store->file))
        return fail(error, SQLITE_PERM, "cannot erase the buffer file %s", store->file->guard.path);
    TRY(build_prepare(buffer, error));
    store_write(store, (Slice){0}, NULL); /* notes the erasure, if a file can be written at all */
    return SQLITE_OK;
}
