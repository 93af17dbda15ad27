/*
** A stream as one connection holds it. SQLite may connect one table several times over, so this
** state belongs to the connection, and the tables, cursors and functions that use it share it.
**
** Everything here is a cache of the shadow tables, apart from the entries and the head that have
** not been saved yet. docs/architecture.md has the rules for transactions and re-entry.
*/
#pragma once

#include "buffer/buffer.h"
#include "output/host.h"
#include "store/catalog.h"
#include "stream/admit.h"
#include "stream/key_clock.h"

/* How far the state in memory can be relied on. */
typedef enum {
    TRUST_NONE,   /* it must be read afresh, and the stream may not even exist */
    TRUST_UNDONE, /* a rollback has taken back some of it */
    TRUST_LOADED, /* it is as the file was when it was last looked at */
} Trust;

/* A stream's part in the transaction. Each phase has the ones before it still to go through. */
typedef enum {
    PHASE_OUTSIDE, /* it has none, so other connections may change the stream */
    PHASE_JOINED,  /* the commit has nothing to do for it */
    PHASE_SETTLED, /* it has changed, and the changes have been settled */
    PHASE_CHANGED, /* it has changes to settle */
} Phase;

/* What an operation in progress is doing. SQL that it runs may come back to the stream. */
typedef enum {
    USE_NONE,
    USE_READ,  /* others may read too; it may be running a hook or a trigger */
    USE_WRITE, /* the state is in flux, so no one else may touch it */
} Use;

/* What tells whether the file may have changed since the state was read. */
typedef struct {
    Trust trust;
    int generation;  /* of the statement that reads the head, or -1 */
    int64_t version; /* the pager's, or -1 if it is not known */
} Freshness;

typedef struct {
    Phase phase;
    int top_level;    /* of the innermost savepoint that was saved for, or -1 */
    int nested_level; /* of the outermost that an operation opened since the last change, or -1 */
    bool torn;        /* see stream_end_writes() */
    bool unheard;     /* it is new, and SQLite tells it of no rollback until after a savepoint */
} Part;

typedef struct Stream Stream;

/* Told when the state has been read again. The entries up to `intact` are as they were. */
typedef void (*Observer)(Stream *stream, int64_t intact);

/* It must not move. */
struct Stream {
    Host *host;
    const StreamDef *def;
    uint64_t id;
    int format;
    bool redefined; /* its definition is a stored one */
    Observer observer;

    Log log;
    Head head;
    Settings settings;
    Buffer buffer;
    KeyClocks clocks;
    size_t saved; /* how many entries of the tail are in the log */
    bool head_unsaved;
    int64_t purged; /* no row from this time on has left the log by expiry */

    Freshness freshness;
    Part part;
    Use use;

    /* Room to work in. */
    Candidate candidate;
    sqlite3_stmt *default_time;
    int64_t wall; /* the wall clock in steps, when it was last read */
};

static inline sqlite3 *stream_db(const Stream *stream) {
    return stream->log.shadow.db;
}

static inline const char *stream_name(const Stream *stream) {
    return stream->log.shadow.name;
}

static inline bool stream_is_joined(const Stream *stream) {
    return stream->part.phase != PHASE_OUTSIDE;
}

/* Reads nothing yet. The definition must outlive it. Call stream_free() even if this fails. */
int stream_init(Stream *stream, Host *host, const CatalogEntry *entry, const StreamDef *def,
                StripCache *cache, BufferFiles *files);
void stream_free(Stream *stream);

/* Notes a change to the head. */
static inline void stream_touch(Stream *stream) {
    ASSERT(stream->use == USE_WRITE && stream_is_joined(stream));
    stream->head_unsaved = true;
    stream->part.phase = PHASE_CHANGED;
    stream->part.nested_level = -1;
}

/*
** Takes the result of writes that make sense only together, and returns it. SQLite rolls back the
** transaction if it interrupts one of them, but not between two. The stream then refuses every use,
** the commit included, until the transaction ends.
*/
static inline int stream_end_writes(Stream *stream, int rc) {
    stream->part.torn |= (rc & 0xff) == SQLITE_INTERRUPT;
    return rc;
}

/* What the entries from this index on add to their head's `history`. */
uint64_t history_from(const Rows *entries, size_t first);

/* Adds the entries that are not yet `saved` to the history, and counts them as saved. */
void stream_extend_history(Stream *stream);

/* Writes the new entries and the head to the log. */
int stream_save(Stream *stream, char **error);

/* Call before changing the manifest or the settings, so that other connections read them again. */
int stream_revise(Stream *stream, char **error);

/* The same before changing entries that were logged, which also spoils what was made from them. */
int stream_rewrite_history(Stream *stream, char **error);

/* Call before writing anything that version 0.1 would misread. */
int stream_raise_format(Stream *stream, char **error);

/* Makes the tail a run. With `lazily`, the run is only listed, and is built when it is read. */
int stream_make_run(Stream *stream, bool lazily, char **error);

/* False if adding a column, or rolling that back, has given the stream another definition. */
int stream_is_current(const Stream *stream, bool *out, char **error);

/* False if that, a rollback or a DROP has removed the stream. Follows it to another name. */
int stream_exists(Stream *stream, bool *exists, char **error);

/* Takes note of a new name, or of the old one again. */
int stream_set_name(Stream *stream, const char *name);
