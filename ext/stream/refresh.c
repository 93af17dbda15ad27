/*
** The file can be replaced in many ways, by a restore or by sqlite3_deserialize(), with another
** copy that has the same ids and counts. So what is in memory is kept only if the head's `history`
** shows that the entries it came from are still those of the log.
*/
#include "stream/refresh.h"

#include "base/tuning.h"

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
    TRY(config_check_format(&stream->log.shadow, &stream->format, error));
    TRY(stream_is_current(stream, &exists, error));
    return exists ? SQLITE_OK
                  : fail(error, SQLITE_ERROR, "the columns of %s changed while it was in use",
                         stream_name(stream));
}

static int read_head(Stream *stream, Head *head, bool *same_schema, char **error) {
    int generation = -1;
    int rc = log_read_head(&stream->log, head, &generation, error);
    *same_schema = rc == SQLITE_OK && generation == stream->freshness.generation;
    if (*same_schema || (rc != SQLITE_OK && rc != SQLITE_CORRUPT_VTAB))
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
    *matches = history == head->history || (old->history | head->history) == 0;
    return SQLITE_OK;
}

/* Says whether the log has only grown, where the new entries may be in runs by now. */
static int has_only_grown(Stream *stream, const Head *old, bool *matches, char **error) {
    const Head *head = &stream->head;
    *matches = false;
    if (head->last_id < old->last_id || head->last_id - old->last_id > LONG_TAIL_ROWS)
        return SQLITE_OK;
    Stretch stretch = {old->last_id, head->last_id, INT64_MIN, SIZE_MAX, LONG_TAIL_BYTES};
    Rows added = {0};
    int rc = log_read(&stream->log, &stretch, &added, error);
    *matches = old->history + history_after(&added, 0) == head->history && head->history != 0;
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
    *intact = !matches ? 0 : head->settled < old->last_id ? head->settled : old->last_id;
    if (!matches || head->last_id != old->last_id || head->sealed < old->sealed)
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
    bool same_schema;
    int64_t intact = 0;
    stream->freshness.trust = TRUST_NONE;
    stream->freshness.generation = trust == TRUST_NONE ? -1 : stream->freshness.generation;
    stream->head_unsaved = false;
    TRY(read_head(stream, &head, &same_schema, error));
    stream->head = head;
    /* Version 0.1 keeps no history, so its heads are believed only if nothing odd happened. */
    bool comparable = old.history || head.history
                          ? trust != TRUST_NONE
                          : trust == TRUST_LOADED && same_schema && head.last_id >= old.last_id &&
                                !is_in_memory_image(stream);
    int rc = follow(stream, &old, comparable, &intact, error);
    stream->observer(stream, rc == SQLITE_OK ? intact : 0);
    TRY(rc);
    stream->saved = stream->buffer.tail.count;
    if (!stream_is_joined(stream))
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

void stream_note_version(Stream *stream) {
    stream->freshness.version = read_version(stream);
}

/*
** The pager's version of the file changes with every commit, and once a transaction is open, saves
** reading the head again. A rollback does not change it, so what a writer sees is not noted.
*/
int stream_refresh(Stream *stream, char **error) {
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
