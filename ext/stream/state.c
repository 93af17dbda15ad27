/*
** The state of a stream in one connection, and its part in SQLite's transactions. No other file
** reads the state, and only set_state() changes it.
**
** Whatever is in memory is saved at every savepoint. So a rollback has nothing to undo here: SQLite
** rolls the shadow tables back, and the stream reads them again when it is next entered.
**
**              read          join
**     UNREAD -------> IDLE --------> JOINED <------------- xSync --------------+
**                       ^             | |                                      |
**                       +-- xCommit --+ | write                                |
**                                       v        save              apply       |
**     xCreate ---> CREATED --------> CHANGED -----------> SAVED -----------> APPLIED
**                         savepoint     ^                  | ^                 |
**                                       +------ write -----+-|-----------------+
**                                                            |
**     ROLLBACK TO ---> UNDONE, or LOST if in use --- read ---+
**
** ROLLBACK leads to IDLE, or to UNREAD if the stream is in use. A DROP, a new column or a failure
** to read leads to LOST, or to UNREAD outside a transaction. A failure between two writes that
** belong together leads to TORN. Only the end of the transaction leaves that, or a ROLLBACK TO a
** savepoint from before both.
*/
#include "stream/stream.h"

#include <limits.h>
#include <stdatomic.h>

typedef enum {
    /* Outside a transaction, where other connections may change the stream. */
    STATE_UNREAD, /* Memory holds nothing of use, and the stream may not exist. */
    STATE_IDLE,   /* Memory is checked against the file at each use. */

    /* Inside one, with memory up to date. */
    STATE_JOINED,  /* The commit has nothing to do. */
    STATE_CHANGED, /* Memory has changes that the log lacks. */
    STATE_SAVED,   /* The log has them, but the views may not. */
    STATE_APPLIED, /* The views have them. Sending to sinks and expiry wait for the commit. */
    STATE_CREATED, /* Like CHANGED. But the stream is new, and until the next savepoint SQLite may
                   ** undo the CREATE without telling us, so check that the table exists. */

    /* Inside one, with memory out of date. */
    STATE_UNDONE, /* A rollback took some of it back. The head will show how much. */
    STATE_LOST,   /* None of it can be used, and the stream may not exist. */
    STATE_TORN,   /* The shadow tables disagree with each other, so it must not commit. */
} StreamState;

/* Sets of states. */
#define STATES(name) (1u << STATE_##name)
#define STATES_OUTSIDE (STATES(UNREAD) | STATES(IDLE))
#define STATES_UNSAVED (STATES(CHANGED) | STATES(CREATED))
#define STATES_CURRENT (STATES(JOINED) | STATES_UNSAVED | STATES(SAVED) | STATES(APPLIED))
#define STATES_OUTDATED (STATES(UNDONE) | STATES(LOST))
#define STATES_UNUSABLE (STATES(UNREAD) | STATES(LOST) | STATES(TORN))

static bool in_state(const Stream *stream, unsigned states) {
    return states >> stream->own.state & 1;
}

/* ---- Writers in a shared cache --------------------------------------------------------------- */

/*
** With read_uncommitted, a connection reads the pages of another that shares its cache. But part of
** a writer's changes are in the writer's memory, and nothing tells the reader of a rollback. SQLite
** cannot be asked whether there is such a writer, so the process keeps a list of the streams that
** are in a transaction. It is guarded by a flag, as SQLite may have been built without mutexes.
*/
static Stream *joined_streams;
static atomic_flag joined_streams_busy = ATOMIC_FLAG_INIT;

static void lock_joined_streams(void) {
    while (atomic_flag_test_and_set_explicit(&joined_streams_busy, memory_order_acquire))
        continue;
}

static void unlock_joined_streams(void) {
    atomic_flag_clear_explicit(&joined_streams_busy, memory_order_release);
}

/* Two connections have the same one only if they share a cache. */
static const sqlite3_file *pager_file(const Stream *stream) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(stream_db(stream), stream->log.shadow.schema, SQLITE_FCNTL_FILE_POINTER,
                         (void *)&file);
    return file;
}

static void list_as_joined(Stream *stream) {
    stream->own.file = pager_file(stream);
    lock_joined_streams();
    stream->own.next_joined = joined_streams;
    joined_streams = stream;
    unlock_joined_streams();
}

static void unlist_as_joined(const Stream *stream) {
    lock_joined_streams();
    Stream **link = &joined_streams;
    while (*link != stream)
        link = &(*link)->own.next_joined;
    *link = stream->own.next_joined;
    unlock_joined_streams();
}

/* Such a reader gets the error that it would get without read_uncommitted. */
static int refuse_dirty_read(const Stream *stream, char **error) {
    const sqlite3_file *file = pager_file(stream);
    bool written = false;
    int64_t reads_uncommitted = 0;
    lock_joined_streams();
    for (const Stream *other = joined_streams; other; other = other->own.next_joined)
        written |= other->own.file == file && other->id == stream->id &&
                   stream_db(other) != stream_db(stream);
    unlock_joined_streams();
    if (written)
        TRY(sql_integer(stream_db(stream), &reads_uncommitted, error, "PRAGMA read_uncommitted"));
    return reads_uncommitted ? fail(error, SQLITE_LOCKED_SHAREDCACHE,
                                    "database table is locked: %s cannot be read uncommitted",
                                    stream_name(stream))
                             : SQLITE_OK;
}

/* ---- Changes of state ------------------------------------------------------------------------ */

__attribute__((unused)) static bool may_become(const Stream *stream, StreamState state) {
    static const unsigned REACHED_FROM[] = {
        [STATE_UNREAD] = ~0u,
        [STATE_IDLE] = STATES_OUTSIDE | STATES_CURRENT | STATES(UNDONE),
        [STATE_JOINED] = STATES(IDLE) | STATES(SAVED) | STATES(APPLIED) | STATES_OUTDATED,
        [STATE_CHANGED] = STATES_CURRENT,
        [STATE_SAVED] = STATES(CHANGED) | STATES_OUTDATED,
        [STATE_APPLIED] = STATES(SAVED),
        [STATE_CREATED] = STATES_CURRENT,
        [STATE_UNDONE] = STATES_CURRENT | STATES(UNDONE),
        [STATE_LOST] = STATES_CURRENT | STATES_OUTDATED | STATES(TORN),
        [STATE_TORN] = ~STATES_OUTSIDE,
    };
    return in_state(stream, REACHED_FROM[state]);
}

static void set_state(Stream *stream, StreamState state) {
    bool was_joined = stream_is_joined(stream);
    ASSERT(may_become(stream, state));
    stream->own.state = (int)state;
    ASSERT(!in_state(stream, STATES_CURRENT & ~STATES_UNSAVED) ||
           stream->saved == stream->buffer.tail.count);
    if (!was_joined && stream_is_joined(stream))
        list_as_joined(stream);
    else if (was_joined && !stream_is_joined(stream))
        unlist_as_joined(stream);
}

int stream_init(Stream *stream, Host *host, const CatalogEntry *entry, const StreamDef *def,
                StripCache *cache, BufferFiles *files) {
    *stream = (Stream){.host = host,
                       .def = def,
                       .id = entry->id,
                       .redefined = entry->redefined,
                       .clocks = {.cache = cache},
                       .purged = INT64_MIN,
                       .generation = -1,
                       .wall = INT64_MIN,
                       .own = {STATE_UNREAD, .version = -1, .top_level = -1, .nested_level = -1}};
    for (CursorUse purpose = 0; purpose < KEPT_COUNT; purpose++)
        stream->kept[purpose][0] = stream->kept[purpose][1] = block_cursor(&stream->log.rows);
    TRY(log_init(&stream->log, host->db, entry->schema, entry->name, def));
    TRY(buffer_init(&stream->buffer, files, &stream->log, &stream->head, stream->id));
    return candidate_init(&stream->candidate, def);
}

void stream_free(Stream *stream) {
    set_state(stream, STATE_UNREAD);
    sqlite3_finalize(stream->default_time);
    candidate_free(&stream->candidate);
    for (CursorUse purpose = 0; purpose < KEPT_COUNT; purpose++) {
        cursor_free(&stream->kept[purpose][0]);
        cursor_free(&stream->kept[purpose][1]);
    }
    clocks_free(&stream->clocks);
    buffer_free(&stream->buffer);
    log_free(&stream->log);
}

bool stream_is_joined(const Stream *stream) {
    return !in_state(stream, STATES_OUTSIDE);
}

bool stream_is_writable(const Stream *stream) {
    return in_state(stream, STATES_CURRENT) && !stream->head.outdated;
}

bool stream_may_be_gone(const Stream *stream) {
    return in_state(stream, STATES_UNUSABLE);
}

bool stream_needs_apply(const Stream *stream) {
    return in_state(stream, STATES_UNSAVED | STATES(SAVED) | STATES_OUTDATED);
}

bool stream_needs_commit(const Stream *stream) {
    return !in_state(stream, STATES_OUTSIDE | STATES(JOINED));
}

void stream_touch(Stream *stream) {
    ASSERT(stream->use == USE_WRITE && in_state(stream, STATES_CURRENT | STATES_UNUSABLE));
    stream->own.nested_level = -1;
    if (in_state(stream, STATES_CURRENT & ~STATES_UNSAVED))
        set_state(stream, STATE_CHANGED);
}

static void tear_stream(Stream *stream, int whole_level) {
    if (!in_state(stream, STATES(TORN)) || whole_level < stream->own.whole_level)
        stream->own.whole_level = whole_level;
    if (stream_is_joined(stream))
        set_state(stream, STATE_TORN);
}

void stream_tear(Stream *stream) {
    tear_stream(stream, stream->own.top_level);
}

int stream_end_writes(Stream *stream, int rc) {
    if ((rc & 0xff) == SQLITE_INTERRUPT)
        tear_stream(stream, INT_MIN);
    return rc;
}

static int refuse_rolled_back(const Stream *stream, char **error) {
    return fail(error, SQLITE_ABORT_ROLLBACK,
                in_state(stream, STATES(TORN))
                    ? "%s was interrupted while it was being written; roll the transaction back"
                    : "%s was rolled back while in use",
                stream_name(stream));
}

int stream_save(Stream *stream, char **error) {
    if (stream->use != USE_NONE && in_state(stream, STATES_UNUSABLE))
        return refuse_rolled_back(stream, error);
    if (in_state(stream, STATES_UNSAVED))
        TRY(stream_end_writes(stream, stream_write_log(stream, error)));
    if (in_state(stream, STATES(CHANGED)))
        set_state(stream, STATE_SAVED);
    return SQLITE_OK;
}

int stream_mark_applied(Stream *stream, char **error) {
    TRY(stream_save(stream, error));
    if (in_state(stream, STATES(SAVED)))
        set_state(stream, STATE_APPLIED);
    return SQLITE_OK;
}

int stream_mark_finished(Stream *stream, char **error) {
    TRY(stream_save(stream, error));
    if (in_state(stream, STATES(SAVED) | STATES(APPLIED)))
        set_state(stream, STATE_JOINED);
    return SQLITE_OK;
}

void stream_mark_created(Stream *stream) {
    set_state(stream, STATE_CREATED);
}

void stream_invalidate(Stream *stream) {
    if (!in_state(stream, STATES(TORN)))
        set_state(stream, stream_is_joined(stream) ? STATE_LOST : STATE_UNREAD);
}

int stream_confirm(Stream *stream, bool *exists, char **error) {
    *exists = true;
    if (!in_state(stream, STATES_CURRENT & ~STATES(CREATED)))
        TRY(stream_exists(stream, exists, error));
    if (!*exists)
        stream_invalidate(stream);
    return SQLITE_OK;
}

/* ---- Changes that make others read the stream again ------------------------------------------ */

/* The revision is random, so that two copies of a database that have diverged never share one. */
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

/* Packing takes the tail out of the log before it puts it back, so any failure tears the stream. */
OUT_OF_LINE int stream_make_run(Stream *stream, bool lazily, char **error) {
    if (in_state(stream, STATES_UNUSABLE))
        return refuse_rolled_back(stream, error);
    int rc = stream_pack_log(stream, error);
    if (rc != SQLITE_OK) {
        stream_tear(stream);
        return stream_end_writes(stream, rc);
    }
    TRY(stream_revise(stream, error));
    rc = buffer_make_run(&stream->buffer, lazily, error);
    stream->saved = stream->buffer.tail.count;
    if (rc != SQLITE_OK)
        stream_invalidate(stream);
    return rc;
}

/* ---- Entering and leaving -------------------------------------------------------------------- */

static int64_t pager_version(const Stream *stream) {
    return sql_data_version(stream_db(stream), stream->log.shadow.schema);
}

void stream_recheck(Stream *stream) {
    stream->own.version = -1;
}

/*
** Once SQLite has a transaction open, an unchanged version saves reading the head again. A rollback
** does not change the version, so it is not noted for what a writer sees.
*/
static int refresh_memory(Stream *stream, char **error) {
    int transaction = sqlite3_txn_state(stream_db(stream), stream->log.shadow.schema);
    if (in_state(stream, STATES(IDLE)) && stream->generation >= 0 && stream->own.version >= 0 &&
        !stream->buffer.unloaded && transaction > SQLITE_TXN_NONE &&
        pager_version(stream) == stream->own.version)
        return SQLITE_OK;
    stream_recheck(stream);
    stream->use = USE_WRITE;
    int rc = stream_read_log(stream, !in_state(stream, STATES_UNUSABLE), error);
    stream->use = USE_NONE;
    stream->own.nested_level = -1;
    if (rc != SQLITE_OK) {
        stream_invalidate(stream);
        return rc;
    }
    /* Rows expire in a commit, which SQLITE_BUSY may have left open to a rollback. */
    if (!stream_is_joined(stream) || head_least_time(&stream->head) < stream->purged)
        stream->purged = head_least_time(&stream->head);
    /* An upgrade comes before any change, so a rollback that has undone it has left none. */
    set_state(stream, !stream_is_joined(stream) ? STATE_IDLE
                      : stream->head.outdated   ? STATE_JOINED
                                                : STATE_SAVED);
    if (transaction == SQLITE_TXN_READ)
        stream->own.version = pager_version(stream);
    return SQLITE_OK;
}

/* Refuses the use, lets a read nest in a read, or brings memory up to date. */
OUT_OF_LINE static int prepare_to_enter(Stream *stream, Use use, char **error) {
    if (stream->use == USE_WRITE || (stream->use == USE_READ && use == USE_WRITE))
        return fail(error, SQLITE_LOCKED,
                    "%s cannot be %s from inside one of its own outputs or sinks",
                    stream_name(stream), use == USE_WRITE ? "written" : "read");
    if (stream->use == USE_READ || in_state(stream, STATES(TORN)))
        return in_state(stream, STATES_UNUSABLE) ? refuse_rolled_back(stream, error) : SQLITE_OK;
    if (!stream_is_joined(stream))
        TRY(refuse_dirty_read(stream, error));
    return refresh_memory(stream, error);
}

int stream_enter(Stream *stream, Use use, Use *outer, char **error) {
    *outer = stream->use;
    if (stream->use != USE_NONE || !in_state(stream, STATES_CURRENT))
        TRY(prepare_to_enter(stream, use, error));
    stream->use = use;
    return SQLITE_OK;
}

int stream_leave(Stream *stream, Use outer, int rc, char **error) {
    ASSERT(stream->use != USE_NONE && !in_state(stream, STATES(UNDONE)));
    stream->use = outer;
    if (outer == USE_NONE)
        stream->own.nested_level = -1;
    return rc == SQLITE_OK && in_state(stream, STATES_UNUSABLE) ? refuse_rolled_back(stream, error)
                                                                : rc;
}

int stream_with(Stream *stream, Use use, StreamWork work, void *argument, char **error) {
    Use outer;
    TRY(stream_enter(stream, use, &outer, error));
    return stream_leave(stream, outer, work(stream, argument, error), error);
}

static int save_unless_in_use(Stream *stream, char **error) {
    Use outer;
    if (stream->use != USE_NONE || !in_state(stream, STATES_UNSAVED))
        return SQLITE_OK;
    TRY(stream_enter(stream, USE_WRITE, &outer, error));
    return stream_leave(stream, outer, stream_save(stream, error), error);
}

int stream_enter_saved(Stream *stream, Use *outer, char **error) {
    TRY(save_unless_in_use(stream, error));
    return stream_enter(stream, USE_READ, outer, error);
}

int stream_read(Stream *stream, StreamWork work, void *argument, char **error) {
    Use outer;
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, work(stream, argument, error), error);
}

/* ---- Transactions and savepoints ------------------------------------------------------------- */

int stream_join(Stream *stream, int top_level, char **error) {
    Use outer;
    TRY(stream_enter(stream, USE_WRITE, &outer, error));
    TRY(stream_leave(stream, outer, buffer_begin(&stream->buffer, error), error));
    stream->own.top_level = top_level;
    stream_recheck(stream);
    set_state(stream, STATE_JOINED);
    return SQLITE_OK;
}

int stream_top_level(const Stream *stream) {
    return stream_is_joined(stream) ? stream->own.top_level : -1;
}

static bool is_nested_savepoint(const Stream *stream, int level) {
    return stream->own.nested_level >= 0 && level >= stream->own.nested_level;
}

int stream_savepoint(Stream *stream, int level, char **error) {
    if (in_state(stream, STATES(CREATED)) && stream->use == USE_NONE)
        TRY(stream_confirm(stream, &(bool){true}, error));
    if (in_state(stream, STATES(CREATED)))
        set_state(stream, STATE_CHANGED);
    TRY(save_unless_in_use(stream, error));
    if (stream->use != USE_NONE && !is_nested_savepoint(stream, level))
        stream->own.nested_level = level;
    stream->own.top_level = level;
    return SQLITE_OK;
}

void stream_release_savepoint(Stream *stream, int level) {
    if (stream->own.top_level >= level)
        stream->own.top_level = level - 1;
    if (stream->own.whole_level >= level)
        stream->own.whole_level = level - 1;
    if (stream->own.nested_level >= level)
        stream->own.nested_level = -1;
}

/* An operation that a rollback cuts short may leave anything in memory half done. */
static bool survives_rollback(const Stream *stream) {
    return stream->use == USE_NONE && !in_state(stream, STATES_UNUSABLE);
}

void stream_rollback_to(Stream *stream, int level) {
    /* SQLite may name a savepoint that failed to open. The entries in memory are older than it. */
    if (level > stream->own.top_level)
        return;
    stream->own.top_level = level;
    /* A statement that a hook ran has failed. The stream has not changed since that one began. */
    if (is_nested_savepoint(stream, level))
        return;
    if (in_state(stream, STATES(TORN)) && level <= stream->own.whole_level)
        set_state(stream, STATE_LOST);
    else if (survives_rollback(stream))
        set_state(stream, STATE_UNDONE);
    else
        stream_invalidate(stream);
}

void stream_commit(Stream *stream) {
    ASSERT(in_state(stream, STATES(JOINED) | STATES(CREATED) | STATES_UNUSABLE));
    stream->own.version = pager_version(stream);
    buffer_rest(&stream->buffer);
    set_state(stream, in_state(stream, STATES_UNUSABLE) ? STATE_UNREAD : STATE_IDLE);
}

void stream_rollback(Stream *stream) {
    stream_recheck(stream);
    buffer_rest(&stream->buffer);
    set_state(stream, survives_rollback(stream) ? STATE_IDLE : STATE_UNREAD);
}
