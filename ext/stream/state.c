/* stream/state: stream, refresh, use. */
#include "stream/stream.h"

/* ---- Stream ---------------------------------------------------------------------------------- */

/*
** A stream as one connection holds it. SQLite may connect one table several times over, so this
** state belongs to the connection, and the tables, cursors and functions that use it share it.
**
** Everything here is a cache of the shadow tables, apart from the entries and the head that have
** not been saved yet. docs/architecture.md has the rules for transactions and re-entry.
*/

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

/* False if adding a column, or rolling that back, has given the stream another definition. */
static int stream_is_current(const Stream *stream, bool *out, char **error) {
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

/* What the entries from this index on add to their head's `history`. */
static FLATTEN uint64_t history_from(const Rows *entries, size_t first) {
    uint64_t sum = 0;
    for (size_t i = first; i < entries->count; i++)
        sum += history_step(&entries->items[i]);
    return sum;
}

/* Adds the entries that are not yet `saved` to the history, and counts them as saved. */
static void stream_extend_history(Stream *stream) {
    const Rows *tail = &stream->buffer.tail;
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

OUT_OF_LINE int stream_make_run(Stream *stream, bool lazily, char **error) {
    TRY(stream_revise(stream, error));
    int rc = buffer_make_run(&stream->buffer, lazily, error);
    stream->saved = stream->buffer.tail.count;
    if (rc != SQLITE_OK)
        stream->freshness.trust = TRUST_NONE;
    return rc;
}

/* ---- Refresh --------------------------------------------------------------------------------- */

/*
** The file can be replaced in many ways, by a restore or by sqlite3_deserialize(), with another
** copy that has the same ids and counts. So what is in memory is kept only if the head's `history`
** shows that the entries it came from are still those of the log.
*/

/* The schema has changed, so the stream may be another, or under another name, or gone. */
static int identify(Stream *stream, char **error) {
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
    TRY(stream_is_current(stream, &exists, error));
    return exists ? SQLITE_OK
                  : fail(error, SQLITE_ERROR, "the columns of %s changed while it was in use",
                         stream_name(stream));
}

static int read_head(Stream *stream, Head *head, char **error) {
    int generation = -1;
    int rc = log_read_head(&stream->log, head, &generation, error);
    bool same_schema = rc == SQLITE_OK && generation == stream->freshness.generation;
    if (same_schema || (rc != SQLITE_OK && rc != SQLITE_CORRUPT_VTAB))
        return rc;
    stream->freshness.generation = -1;
    TRY(identify(stream, error));
    return log_read_head(&stream->log, head, &stream->freshness.generation, error);
}

static uint64_t history_after(const Rows *entries, int64_t id) {
    return history_from(entries, rows_find(entries->items, entries->count, id + 1));
}

/* Adds to the tail, or takes from it, and says whether that gave the new head's history. */
static int adjust_tail(Stream *stream, const Head *old, bool *matches, char **error) {
    const Head *head = &stream->head;
    uint64_t history = old->history;
    *matches = false;
    if (head->last_id < stream->buffer.manifest.covered)
        return SQLITE_OK;
    if (head->last_id < old->last_id) {
        history -= history_after(&stream->buffer.tail, head->last_id);
        buffer_truncate(&stream->buffer, head->last_id);
    } else if (head->last_id > old->last_id) {
        int rc = buffer_catch_up(&stream->buffer, old->last_id, error);
        if (rc != SQLITE_CORRUPT_VTAB)
            TRY(rc);
        error_clear(error); /* damage will be found again by the reload that follows */
        if (rc != SQLITE_OK)
            return SQLITE_OK;
        history += history_after(&stream->buffer.tail, old->last_id);
    }
    *matches = history == head->history;
    return SQLITE_OK;
}

/* Says whether the log has only grown, where the new entries may be in runs by now. */
static int has_only_grown(Stream *stream, const Head *old, bool *matches, char **error) {
    const Head *head = &stream->head;
    *matches = false;
    if (head->last_id < old->last_id || head->last_id - old->last_id > LONG_TAIL_ROWS)
        return SQLITE_OK;
    LogRange stretch = {old->last_id, head->last_id, INT64_MIN, SIZE_MAX, LONG_TAIL_BYTES};
    Rows added = {0};
    int rc = log_read(&stream->log, &stretch, &added, error);
    *matches = old->history + history_after(&added, 0) == head->history;
    rows_free(&added);
    return rc;
}

static bool is_in_memory_image(const Stream *stream) {
    return sql_is_image(stream_db(stream), stream->log.shadow.schema);
}

/* Brings the buffer and the settings up to the new head, and says how much was left as it was. */
static int follow(Stream *stream, const Head *old, bool comparable, int64_t *intact, char **error) {
    const Head *head = &stream->head;
    bool same_runs = comparable && head->revision == old->revision, matches = false;
    if (comparable)
        TRY(same_runs ? adjust_tail(stream, old, &matches, error)
                      : has_only_grown(stream, old, &matches, error));
    *intact = !matches ? 0 : head->applied < old->last_id ? head->applied : old->last_id;
    /* The keys' clocks leave out rows that a later clock or expiry line made irrelevant. */
    if (!matches || head->last_id != old->last_id || head->sealed < old->sealed ||
        head->clock < old->clock || head->line < old->line)
        clocks_free(&stream->clocks);
    if (same_runs && matches)
        return SQLITE_OK;
    TRY(log_read_settings(&stream->log, &stream->settings, error));
    return buffer_load(&stream->buffer, error);
}

static int read_again(Stream *stream, char **error) {
    stream_extend_history(stream); /* entries that a rollback left unsaved are taken out below */
    Head old = stream->head, head;
    Trust trust = stream->freshness.trust;
    int64_t intact = 0;
    stream->freshness.trust = TRUST_NONE;
    stream->freshness.generation = trust == TRUST_NONE ? -1 : stream->freshness.generation;
    stream->head_unsaved = false;
    TRY(read_head(stream, &head, error));
    stream->head = head;
    /* An upgrade comes before any change, so a rollback that has undone it has left none. */
    if (head.outdated && stream_is_joined(stream))
        stream->part.phase = PHASE_JOINED;
    int rc = follow(stream, &old, trust != TRUST_NONE, &intact, error);
    stream->observer(stream, rc == SQLITE_OK ? intact : 0);
    TRY(rc);
    stream->saved = stream->buffer.tail.count;
    if (!stream_is_joined(stream) || head_least_time(&head) < stream->purged)
        stream->purged = head_least_time(&head);
    stream->freshness.trust = TRUST_LOADED;
    return SQLITE_OK;
}

/* An image that replaces another starts to count anew, so its version says nothing. */
static int64_t read_version(const Stream *stream) {
    unsigned version;
    int rc = sqlite3_file_control(stream_db(stream), stream->log.shadow.schema,
                                  SQLITE_FCNTL_DATA_VERSION, &version);
    return rc == SQLITE_OK && !is_in_memory_image(stream) ? (int64_t)version : -1;
}

/* Notes that the state is that of the file as it now is. */
static void stream_note_version(Stream *stream) {
    stream->freshness.version = read_version(stream);
}

/*
** The pager's version of the file changes with every commit, and once a transaction is open, saves
** reading the head again. A rollback does not change it, so what a writer sees is not noted.
*/
static int stream_refresh(Stream *stream, char **error) {
    Freshness *freshness = &stream->freshness;
    int state = sqlite3_txn_state(stream_db(stream), stream->log.shadow.schema);
    if (freshness->trust == TRUST_LOADED && freshness->version >= 0 && state > SQLITE_TXN_NONE &&
        read_version(stream) == freshness->version)
        return SQLITE_OK;
    freshness->version = -1;
    stream->log.rows.knows_last = false;
    TRY(read_again(stream, error));
    if (state == SQLITE_TXN_READ)
        stream_note_version(stream);
    return SQLITE_OK;
}

/* ---- Use ------------------------------------------------------------------------------------- */

/*
** Whatever is in memory is saved at every savepoint. So a rollback has nothing to undo itself:
** SQLite rolls the shadow tables back, and the stream reads them again when it is next entered.
*/

static int refuse_rolled_back(const Stream *stream, char **error) {
    return fail(error, SQLITE_ABORT_ROLLBACK, "%s was rolled back while in use",
                stream_name(stream));
}

/* True between the rows of a transaction, when there is nothing to refuse or to read again. */
static bool is_ready(const Stream *stream) {
    return stream->use == USE_NONE && stream->freshness.trust == TRUST_LOADED &&
           stream_is_joined(stream) && !stream->part.torn;
}

/* For a stream that is not ready: refuses, lets a read nest in a read, or reads the state again. */
OUT_OF_LINE static int get_ready(Stream *stream, Use use, char **error) {
    Use outer = stream->use;
    if (outer == USE_WRITE || (outer == USE_READ && use == USE_WRITE))
        return fail(error, SQLITE_LOCKED,
                    "%s cannot be %s from inside one of its own outputs or sinks",
                    stream_name(stream), use == USE_WRITE ? "written" : "read");
    if (stream->part.torn && stream_is_joined(stream))
        return fail(error, SQLITE_ABORT_ROLLBACK,
                    "%s was interrupted while it was being written; roll the transaction back",
                    stream_name(stream));
    if (outer != USE_NONE)
        return stream->freshness.trust == TRUST_LOADED ? SQLITE_OK
                                                       : refuse_rolled_back(stream, error);
    stream->use = USE_WRITE;
    return stream_leave(stream, USE_NONE, stream_refresh(stream, error), error);
}

int stream_enter(Stream *stream, Use use, Use *outer, char **error) {
    *outer = stream->use;
    if (!is_ready(stream))
        TRY(get_ready(stream, use, error));
    stream->use = use;
    return SQLITE_OK;
}

int stream_leave(Stream *stream, Use outer, int rc, char **error) {
    ASSERT(stream->use != USE_NONE);
    stream->use = outer;
    if (outer == USE_NONE)
        stream->part.nested_level = -1;
    if (rc != SQLITE_OK || stream->freshness.trust == TRUST_LOADED)
        return rc;
    /* The operation went on after the rollback, so what it left in memory matches nothing. */
    stream->freshness.trust = TRUST_NONE;
    return refuse_rolled_back(stream, error);
}

int stream_with(Stream *stream, Use use, int (*run)(Stream *, void *, char **), void *argument,
                char **error) {
    Use outer;
    TRY(stream_enter(stream, use, &outer, error));
    return stream_leave(stream, outer, run(stream, argument, error), error);
}

static int save_at_savepoint(Stream *stream, void *unused, char **error) {
    (void)unused;
    return stream_save(stream, error);
}

static bool has_unsaved(const Stream *stream) {
    return stream_is_joined(stream) && stream->freshness.trust == TRUST_LOADED &&
           stream->head_unsaved;
}

int stream_enter_saved(Stream *stream, Use *outer, char **error) {
    if (stream->use == USE_NONE && has_unsaved(stream))
        TRY(stream_with(stream, USE_WRITE, save_at_savepoint, NULL, error));
    return stream_enter(stream, USE_READ, outer, error);
}

int stream_read(Stream *stream, int (*run)(Stream *, void *, char **), void *argument,
                char **error) {
    Use outer;
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, run(stream, argument, error), error);
}

static int join_transaction(Stream *stream, void *top_level, char **error) {
    TRY(buffer_begin(&stream->buffer, error));
    stream->part = (Part){PHASE_JOINED, *(int *)top_level, .nested_level = -1};
    stream->freshness.version = -1;
    return SQLITE_OK;
}

int stream_join(Stream *stream, int top_level, char **error) {
    return stream_is_joined(stream)
               ? SQLITE_OK
               : stream_with(stream, USE_WRITE, join_transaction, &top_level, error);
}

/* Finds out, if SQLite may not have said, whether a rollback has undone the stream's CREATE. */
static int confirm(Stream *stream, char **error) {
    bool exists = true;
    if (stream->part.unheard && stream->use == USE_NONE)
        TRY(stream_exists(stream, &exists, error));
    if (!exists) {
        stream->freshness.trust = TRUST_NONE;
        stream->part.phase = PHASE_JOINED;
    }
    return SQLITE_OK;
}

static bool is_nested(const Part *part, int level) {
    return part->nested_level >= 0 && level >= part->nested_level;
}

int stream_savepoint(Stream *stream, int level, char **error) {
    TRY(confirm(stream, error));
    stream->part.unheard = false;
    if (stream->use == USE_NONE && has_unsaved(stream))
        TRY(stream_with(stream, USE_WRITE, save_at_savepoint, NULL, error));
    if (stream->use != USE_NONE && !is_nested(&stream->part, level))
        stream->part.nested_level = level;
    stream->part.top_level = level;
    return SQLITE_OK;
}

void stream_release_savepoint(Stream *stream, int level) {
    if (stream->part.top_level >= level)
        stream->part.top_level = level - 1;
    if (stream->part.nested_level >= level)
        stream->part.nested_level = -1;
}

/* An operation that is cut short may leave anything in memory half done. */
static void distrust(Stream *stream) {
    if (stream->freshness.trust == TRUST_LOADED)
        stream->freshness.trust = stream->use == USE_NONE ? TRUST_UNDONE : TRUST_NONE;
}

void stream_rollback_to(Stream *stream, int level) {
    Part *part = &stream->part;
    /* SQLite may name a savepoint that failed to open. The entries in memory are older than it. */
    if (level > part->top_level)
        return;
    part->top_level = level;
    /* A statement that a hook ran has failed. The stream has not changed since that one began. */
    if (is_nested(part, level))
        return;
    distrust(stream);
    part->phase = PHASE_CHANGED; /* it may have undone a settle, or a commit that met SQLITE_BUSY */
}

void stream_commit(Stream *stream) {
    stream_note_version(stream);
    buffer_rest(&stream->buffer);
    stream->part.phase = PHASE_OUTSIDE;
}

void stream_rollback(Stream *stream) {
    distrust(stream);
    buffer_rest(&stream->buffer);
    stream->part.phase = PHASE_OUTSIDE;
}
