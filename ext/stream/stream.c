#include "stream/stream.h"

#include "base/hash.h"
#include "define/shared_def.h"

int stream_init(Stream *stream, Host *host, const CatalogEntry *entry, const StreamDef *def,
                StripCache *cache, BufferFiles *files) {
    *stream = (Stream){.host = host,
                       .def = def,
                       .id = entry->id,
                       .redefined = entry->redefined,
                       .clocks = {.cache = cache},
                       .purged = INT64_MIN,
                       .freshness = {TRUST_NONE, -1, -1},
                       .part = {PHASE_OUTSIDE, -1, .nested_level = -1},
                       .wall = INT64_MIN};
    TRY(log_init(&stream->log, host->db, entry->schema, entry->name, def));
    TRY(buffer_init(&stream->buffer, files, &stream->log, &stream->head, stream->id));
    return candidate_init(&stream->candidate, def);
}

void stream_free(Stream *stream) {
    sqlite3_finalize(stream->default_time);
    candidate_free(&stream->candidate);
    clocks_free(&stream->clocks);
    buffer_free(&stream->buffer);
    log_free(&stream->log);
}

int stream_set_name(Stream *stream, const char *name) {
    if (strcmp(stream_name(stream), name) == 0)
        return SQLITE_OK;
    log_close(&stream->log);
    stream->freshness.generation = -1;
    stream->freshness.version = -1;
    return shadow_set_name(&stream->log.shadow, name);
}

int stream_is_current(const Stream *stream, bool *out, char **error) {
    const Shadow *shadow = &stream->log.shadow;
    const char *own = stream_def_text(stream->def).data;
    CatalogEntry entry = {.schema = shadow->schema, .name = shadow->name, .arguments = own};
    Arena arena = {0};
    int rc = catalog_load_definition(shadow->db, &entry, &arena, error);
    *out = entry.redefined == stream->redefined && strcmp(entry.arguments, own) == 0;
    arena_free(&arena);
    return rc;
}

int stream_exists(Stream *stream, bool *exists, char **error) {
    Arena arena = {0};
    CatalogEntry entry;
    int rc = catalog_find_stream(stream_db(stream), stream->log.shadow.schema, stream->id, &arena,
                                 &entry, error);
    *exists = rc == SQLITE_OK && entry.kind == TABLE_STREAM;
    if (*exists)
        rc = stream_set_name(stream, entry.name);
    arena_free(&arena);
    return rc == SQLITE_OK && *exists ? stream_is_current(stream, exists, error) : rc;
}

static uint64_t history_step(const Row *entry) {
    return hash_bytes(row_entry(entry).body,
                      (uint64_t)entry->at.time * 0x9e3779b97f4a7c15 + (uint64_t)entry->at.id);
}

FLATTEN uint64_t history_from(const Rows *entries, size_t first) {
    uint64_t sum = 0;
    for (size_t i = first; i < entries->count; i++)
        sum += history_step(&entries->items[i]);
    return sum;
}

void stream_extend_history(Stream *stream) {
    const Rows *tail = &stream->buffer.tail;
    if (stream->saved < tail->count && stream->head.history == 0)
        sqlite3_randomness(sizeof stream->head.history, &stream->head.history);
    stream->head.history += history_from(tail, stream->saved);
    stream->saved = tail->count;
}

static int save(Stream *stream, char **error) {
    const Rows *tail = &stream->buffer.tail;
    ASSERT(stream->saved <= tail->count);
    if (stream->saved < tail->count)
        TRY(log_append(&stream->log, tail->items + stream->saved, tail->count - stream->saved,
                       stream->buffer.manifest.covered, error));
    stream_extend_history(stream);
    if (stream->head_unsaved)
        TRY(log_write_head(&stream->log, &stream->head, error));
    stream->head_unsaved = false;
    return SQLITE_OK;
}

int stream_save(Stream *stream, char **error) {
    return stream_end_writes(stream, save(stream, error));
}

/* At random, so that two copies of a database that have gone their own ways never agree on it. */
int stream_revise(Stream *stream, char **error) {
    uint64_t random;
    sqlite3_randomness(sizeof random, &random);
    stream->head.revision = (int64_t)(random >> 10);
    stream_touch(stream);
    return stream_save(stream, error);
}

int stream_rewrite_history(Stream *stream, char **error) {
    sqlite3_randomness(sizeof stream->head.history, &stream->head.history);
    clocks_free(&stream->clocks);
    stream->observer(stream, 0);
    return stream_revise(stream, error);
}

int stream_raise_format(Stream *stream, char **error) {
    if (stream->format < FORMAT_VERSION)
        TRY(shadow_raise_format(&stream->log.shadow, error));
    stream->format = FORMAT_VERSION;
    return SQLITE_OK;
}

OUT_OF_LINE int stream_make_run(Stream *stream, bool lazily, char **error) {
    TRY(stream_revise(stream, error));
    int rc = buffer_make_run(&stream->buffer, lazily, error);
    stream->saved = stream->buffer.tail.count;
    if (rc != SQLITE_OK)
        stream->freshness.trust = TRUST_NONE;
    return rc;
}
