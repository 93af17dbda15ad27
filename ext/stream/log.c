/*
** Keeps a stream's memory and its shadow tables in step: writes the new entries and the head, reads
** them again after a rollback or another connection's commit, and reads rows by their rowid.
**
** The file can also be replaced, by a restore or by sqlite3_deserialize(), with a copy that has the
** same ids and counts. So the head has a `history`, the sum of the hashes of its entries, and
** memory is kept only as far as that shows the entries which it came from to be those of the log.
*/
#include "stream/stream.h"

/* ---- Finding the stream in the schema -------------------------------------------------------- */

/* The log is about to change, or may have. Whatever rewrites it saves the stream first. */
static void forget_blocks(Stream *stream) {
    for (CursorUse purpose = 0; purpose < KEPT_COUNT; purpose++)
        for (size_t i = 0; i < COUNT_OF(stream->kept[purpose]); i++)
            cursor_start(&stream->kept[purpose][i], 0);
}

void stream_close_log(Stream *stream) {
    log_close(&stream->log);
    stream->generation = -1;
}

int stream_set_name(Stream *stream, const char *name) {
    if (strcmp(stream_name(stream), name) == 0)
        return SQLITE_OK;
    stream_close_log(stream);
    return shadow_set_name(&stream->log.shadow, name);
}

/* False if adding a column, or rolling that back, has given the stream another definition. */
static int has_same_definition(const Stream *stream, bool *out, char **error) {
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
    return rc == SQLITE_OK && *exists ? has_same_definition(stream, exists, error) : rc;
}

/* The schema has changed, so the stream may be another, or under another name, or gone. */
static int identify_stream(Stream *stream, char **error) {
    bool exists = true;
    uint64_t id = ~stream->id;
    int rc = config_get_id(&stream->log.shadow, &id, error);
    if (rc != SQLITE_CORRUPT_VTAB)
        TRY(rc);
    if (id != stream->id)
        TRY(stream_exists(stream, &exists, error));
    if (!exists)
        return rc != SQLITE_OK
                   ? rc
                   : fail(error, SQLITE_ERROR, "the stream %s is gone", stream_name(stream));
    error_clear(error);
    TRY(config_check_format(&stream->log.shadow, &(int){0}, error));
    TRY(has_same_definition(stream, &exists, error));
    return exists ? SQLITE_OK
                  : fail(error, SQLITE_ERROR, "the columns of %s changed while it was in use",
                         stream_name(stream));
}

/* SQLite prepares the statement again whenever the schema changes. */
static int read_head(Stream *stream, Head *head, char **error) {
    int generation = -1;
    int rc = log_read_head(&stream->log, head, &generation, error);
    bool same_schema = rc == SQLITE_OK && generation == stream->generation;
    if (same_schema || (rc != SQLITE_OK && rc != SQLITE_CORRUPT_VTAB))
        return rc;
    stream->generation = -1;
    TRY(identify_stream(stream, error));
    return log_read_head(&stream->log, head, &stream->generation, error);
}

/* ---- Writing the log ------------------------------------------------------------------------- */

/* What the entries from this index on add to their head's `history`. */
static FLATTEN uint64_t history_from(const Rows *entries, size_t first) {
    uint64_t sum = 0;
    for (size_t i = first; i < entries->count; i++) {
        Entry entry = row_entry(&entries->items[i]);
        sum += hash_bytes(entry.body,
                          (uint64_t)entry.at.time * 0x9e3779b97f4a7c15 + (uint64_t)entry.at.id);
    }
    return sum;
}

/* Adds the entries that are not yet `saved` to the history, and counts them as saved. */
static void extend_history(Stream *stream) {
    const Rows *tail = &stream->buffer.tail;
    stream->head.history += history_from(tail, stream->saved);
    stream->saved = tail->count;
}

/* Blocks after this rowid may be added to, and have yet to be packed. */
static int64_t packed_boundary(const Stream *stream) {
    int64_t covered = stream->buffer.manifest.covered;
    return stream->packed > covered ? stream->packed : covered;
}

/* The index in the tail of the first entry after that. */
static size_t first_unpacked(const Stream *stream) {
    const Rows *tail = &stream->buffer.tail;
    return rows_find(tail->items, tail->count, packed_boundary(stream) + 1);
}

int stream_pack_log(Stream *stream, char **error) {
    const Rows *tail = &stream->buffer.tail;
    size_t first = first_unpacked(stream);
    forget_blocks(stream);
    if (first < tail->count) {
        TRY(log_pack(&stream->log, tail->items + first, tail->count - first,
                     packed_boundary(stream), error));
        stream->packed = tail->items[tail->count - 1].at.id;
    }
    extend_history(stream);
    return SQLITE_OK;
}

/*
** Enough entries to make a run are packed at once, so that they are not written twice. That would
** rewrite any unpacked ones before them, which a failure must not lose.
*/
int stream_write_log(Stream *stream, char **error) {
    const Rows *tail = &stream->buffer.tail;
    const Head *head = &stream->head;
    forget_blocks(stream);
    ASSERT(stream->saved <= tail->count);
    ASSERT(head->applied <= head->sealed && head->sealed <= head->last_id);
    size_t unsaved = tail->count - stream->saved;
    if (unsaved >= TAIL_ROWS && first_unpacked(stream) == stream->saved)
        TRY(stream_pack_log(stream, error));
    else if (unsaved)
        TRY(log_append(&stream->log, tail->items + stream->saved, unsaved, packed_boundary(stream),
                       error));
    extend_history(stream);
    return log_write_head(&stream->log, head, error);
}

/* ---- Reading it again ------------------------------------------------------------------------ */

/* Adds to the tail, or takes from it, and says whether that gave the new head's history. */
static int adjust_tail(Stream *stream, const Head *old, bool *matches, char **error) {
    const Head *head = &stream->head;
    const Rows *tail = &stream->buffer.tail;
    uint64_t history = old->history;
    if (head->last_id < stream->buffer.manifest.covered)
        return SQLITE_OK;
    if (head->last_id < old->last_id) {
        history -= history_from(tail, rows_find(tail->items, tail->count, head->last_id + 1));
        buffer_truncate(&stream->buffer, head->last_id);
    } else if (head->last_id > old->last_id) {
        size_t had = tail->count;
        int rc = buffer_catch_up(&stream->buffer, old->last_id, error);
        if (rc != SQLITE_OK)
            return ignore_damage(rc, error); /* The reload that follows finds it again. */
        history += history_from(tail, had);
    }
    *matches = history == head->history;
    return SQLITE_OK;
}

/* Says whether the log has only grown, where the new entries may be in runs by now. */
static int has_only_grown(Stream *stream, const Head *old, bool *matches, char **error) {
    const Head *head = &stream->head;
    if (head->last_id < old->last_id || head->last_id - old->last_id > LONG_TAIL_ROWS)
        return SQLITE_OK;
    LogRange range = {old->last_id, head->last_id, INT64_MIN, SIZE_MAX, LONG_TAIL_BYTES};
    Rows added = {0};
    int rc = log_read(&stream->log, &range, &added, error);
    *matches = old->history + history_from(&added, 0) == head->history;
    rows_free(&added);
    return rc;
}

/* The keys' clocks leave out rows that the clock or the expiry line had made irrelevant. */
static bool keeps_key_clocks(const Head *old, const Head *head) {
    return head->last_id == old->last_id && head->sealed >= old->sealed &&
           head->clock >= old->clock && head->line >= old->line;
}

/* Brings the buffer and the settings up to the new head. *intact is the last entry that stands. */
static int follow_head(Stream *stream, const Head *old, bool keeps_cache, int64_t *intact,
                       char **error) {
    const Head *head = &stream->head;
    bool same_runs = keeps_cache && head->revision == old->revision && !stream->buffer.unloaded;
    bool matches = false;
    if (keeps_cache)
        TRY(same_runs ? adjust_tail(stream, old, &matches, error)
                      : has_only_grown(stream, old, &matches, error));
    *intact = !matches ? 0 : head->applied < old->last_id ? head->applied : old->last_id;
    if (!matches || !keeps_key_clocks(old, head))
        clocks_free(&stream->clocks);
    if (same_runs && matches)
        return SQLITE_OK;
    TRY(log_read_settings(&stream->log, &stream->settings, error));
    return buffer_load(&stream->buffer, error);
}

int stream_read_log(Stream *stream, bool keeps_cache, char **error) {
    extend_history(stream); /* Entries that a rollback left unsaved are taken out again below. */
    Head old = stream->head, head;
    int64_t intact = 0;
    stream->log.rows.knows_last = false;
    stream->packed = 0;
    forget_blocks(stream);
    if (!keeps_cache)
        stream->generation = -1;
    TRY(read_head(stream, &head, error));
    stream->head = head;
    int rc = follow_head(stream, &old, keeps_cache, &intact, error);
    stream->observer(stream, rc == SQLITE_OK ? intact : 0);
    stream->saved = stream->buffer.tail.count;
    return rc;
}

/* The head stays, so that the next use can tell whether the views' strips still hold. */
void stream_unload(Stream *stream) {
    extend_history(stream);
    buffer_unload(&stream->buffer);
    stream->saved = 0;
}

/* ---- Reading rows by rowid ------------------------------------------------------------------- */

Versions versions_saved(Stream *stream, int64_t last_id) {
    return (Versions){.log = &stream->log,
                      .last_id = last_id,
                      .any = stream->head.corrections > 0,
                      .blocks = block_cursor(&stream->log.rows)};
}

Versions versions_entered(Stream *stream, int64_t last_id) {
    Versions versions = versions_saved(stream, last_id);
    versions.tail = &stream->buffer.tail;
    return versions;
}

void row_take_record(Row *row, const Row *revision) {
    Row own = *row;
    *row = *revision;
    row->at = own.at;
    row->stamp = own.stamp;
    row->kind = KIND_ROW;
}

static int read_version(Versions *versions, bool corrects, int64_t id, Row *out, char **error) {
    BlockCursor *blocks = versions->kept ? &versions->kept[corrects] : &versions->blocks;
    const Rows *tail = versions->tail;
    Entry entry = {0};
    *out = (Row){0};
    if (id < 1 || id > versions->last_id)
        return SQLITE_OK;
    if (tail && tail->count && id >= tail->items[0].at.id) {
        size_t index = rows_index(tail->items, tail->count, id);
        if (index < tail->count)
            *out = tail->items[index];
        return SQLITE_OK;
    }
    TRY(cursor_get(blocks, id, &entry, error));
    if (entry.at.id && !record_load(versions->log->def, &entry, out))
        return blocks_damaged(blocks->table, id, error);
    return SQLITE_OK;
}

OUT_OF_LINE int versions_entry(Versions *versions, int64_t id, Row *out, char **error) {
    return read_version(versions, false, id, out, error);
}

int versions_correction(Versions *versions, Position row, int64_t last_id, Row *out, char **error) {
    Corrections *corrections = &versions->log->corrections;
    int64_t entry = 0;
    *out = (Row){0};
    if (!versions->any)
        return SQLITE_OK;
    if (row.id < versions->clean_from || row.id > versions->clean_to || versions->clean_to == 0) {
        TRY(corrections_next(corrections, row.id, &versions->clean_to, error));
        versions->clean_from = row.id;
    }
    if (row.id == versions->clean_to)
        TRY(corrections_latest(corrections, row.id, last_id, &entry, error));
    if (entry < 0) /* The reader may have had the row in hand since before it was erased. */
        *out = (Row){.at = row, .kind = KIND_DELETE};
    if (entry <= 0)
        return SQLITE_OK;
    TRY(read_version(versions, true, entry, out, error));
    if (out->at.id && (out->kind == KIND_DELETE || out->kind == KIND_REVISE) &&
        row_target(out) == row.id && out->at.time == row.time)
        return SQLITE_OK;
    return shadow_damaged(&versions->log->shadow, "its index of corrections is damaged", error);
}

int versions_correct(Versions *versions, Row *row, char **error) {
    Row correction = {0};
    if (row->at.id && row->kind == KIND_ROW)
        TRY(versions_correction(versions, row->at, versions->last_id, &correction, error));
    if (row->kind != KIND_ROW || correction.kind == KIND_DELETE)
        row->at.id = 0;
    else if (correction.at.id)
        row_take_record(row, &correction);
    return SQLITE_OK;
}

int versions_row(Versions *versions, int64_t id, Row *out, char **error) {
    TRY(versions_entry(versions, id, out, error));
    return versions_correct(versions, out, error);
}

void versions_free(Versions *versions) {
    cursor_free(&versions->blocks);
}

/* ---- Deleted rows ---------------------------------------------------------------------------- */

Correction tombstone_of(const StreamDef *def, const Row *deletion) {
    return (Correction){.id = row_target(deletion),
                        .entry = deletion->at.id,
                        .time = deletion->at.time,
                        .erased = true,
                        .hash = deletion->hash,
                        .clock = deletion->stamp.clock,
                        .exact_hash = def->key_lag ? key_exact_hash(def, row_key(deletion)) : 0};
}

int each_tombstone(Stream *stream, TombstoneVisitor visit, void *context, char **error) {
    for (Correction item = {0}; stream->head.corrections && !stream->head.outdated;) {
        TRY(corrections_step(&stream->log.corrections, &item, error));
        if (item.id == INT64_MAX)
            break;
        if (item.erased)
            TRY(visit(context, &item));
    }
    return SQLITE_OK;
}

int each_deleted_row(Stream *stream, TombstoneVisitor visit, void *context, char **error) {
    LogRange range = {stream->head.deleted_from - 1, .last = stream->head.last_id};
    Rows deletes = {0};
    int rc = each_tombstone(stream, visit, context, error);
    while (rc == SQLITE_OK && stream->head.deleted_from && range.after < range.last) {
        rows_clear(&deletes);
        rc = buffer_read_deletes(&stream->buffer, &range, &deletes, error);
        for (size_t i = 0; i < deletes.count && rc == SQLITE_OK; i++) {
            Correction tombstone = tombstone_of(stream->def, &deletes.items[i]);
            rc = visit(context, &tombstone);
        }
    }
    rows_free(&deletes);
    return rc;
}
