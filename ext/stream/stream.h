/* The interface of stream/. */
#pragma once

#include "buffer/buffer.h"
#include "engine/engine.h"

/* ---- Admit ----------------------------------------------------------------------------------- */

/* The checks on a new row that need nothing but its values and the definition. */

/* A row on its way in. */
typedef struct {
    const StreamDef *def;
    const char *table; /* for messages */
    bool skips_blanks; /* the caller passes over blank rows, so none is blamed on one */
    Packing packing;
    Value *values; /* in the order of the definition's `columns` */
    bool has_null;
    int64_t time;
    Bytes record;
    size_t key_size;
} Candidate;

int candidate_init(Candidate *candidate, const StreamDef *def);
void candidate_free(Candidate *candidate);

/*
** Takes the values, given in the order declared, and reads the time. A bad row fails with
** SQLITE_CONSTRAINT, and still has all its values.
*/
int candidate_read(Candidate *candidate, sqlite3_value **declared, bool is_first, char **error);

/* DROP_NULL_KEY, DROP_NULL_VALUE or DROP_NONE. Sets the column at fault. */
Drop candidate_nulls(const Candidate *candidate, int *column);

static inline int candidate_encode(Candidate *candidate, char **error) {
    return record_encode(candidate->def, candidate->values, candidate->packing, &candidate->record,
                         &candidate->key_size, error);
}

/* Once it is encoded. */
static inline Key candidate_key(const Candidate *candidate) {
    return (Key){key_hash(candidate->def, candidate->values),
                 {candidate->record.items, candidate->key_size}};
}

/* Puts "table.column: " before the message. */
int column_blame(const char *table, const Column *column, int rc, char **error);

/* Reads a value that a function was given as a time, as the time column would. */
int admit_time(const StreamDef *def, const char *table, sqlite3_value *source, Value *value,
               int64_t *time, char **error);

/* ---- Key clock ------------------------------------------------------------------------------- */

/* Each key's own clock, for streams with a key_lag. It is read from the buffer, and cached. */

/* All zero, apart from `cache`, is empty. */
typedef struct {
    StripCache *cache; /* whose budget it shares, or NULL if it must keep every key */
    size_t reserved;   /* there */
    Map keys;
    Arena arena;
    int64_t searches; /* of the buffer, since it was last emptied */
    bool complete;    /* a key that it lacks has no clock of its own */
} KeyClocks;

typedef struct {
    MapNode node;
    Slice key;
    int64_t sealed_time; /* the greatest in a finished batch */
    int64_t open_time;   /* the greatest in any batch */
    int64_t open_since;  /* the head's `sealed` when that one's batch began */
} KeyClock;

/* The least that any key's clock is. */
static inline int64_t clock_floor(const StreamDef *def, const Head *head) {
    return saturate(head->clock - def->key_lag);
}

/* The key's entry, read from the buffer if there is one. It lasts until the next call. */
int clocks_load(KeyClocks *clocks, const StreamDef *def, Buffer *buffer, Key key, KeyClock **out,
                char **error);

int64_t key_clock_read(KeyClock *clock, const StreamDef *def, const Head *head);

/* Call when a row is accepted, after reading the clock and before the batch ends. */
void key_clock_note(KeyClock *clock, const Head *head, int64_t time);

/* The clock of the key that starts this record. */
int clocks_read(KeyClocks *clocks, const StreamDef *def, Buffer *buffer, const Head *head,
                Slice record, int64_t *out, char **error);

void clocks_free(KeyClocks *clocks);

/* ---- Stream ---------------------------------------------------------------------------------- */

/*
** A stream as one connection holds it. SQLite may connect one table several times over, so this
** state belongs to the connection, and the tables, cursors and functions that use it share it.
**
** Everything here is a cache of the shadow tables, apart from the entries and the head that have
** not been saved yet. docs/architecture.md has the rules for transactions and re-entry.
*/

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
    PHASE_APPLIED, /* it has changed, and the changes have been settled */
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

/* True if it has joined the transaction, and is known to have the present format. */
static inline bool stream_is_writable(const Stream *stream) {
    return stream_is_joined(stream) && stream->freshness.trust == TRUST_LOADED &&
           !stream->head.outdated;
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

/* Writes the new entries and the head to the log. */
int stream_save(Stream *stream, char **error);

/* Call before changing the manifest or the settings, so that other connections read them again. */
int stream_revise(Stream *stream, char **error);

/* The same before changing entries that were logged, which also spoils what was made from them. */
int stream_rewrite_history(Stream *stream, char **error);

/* Makes the tail a run. With `lazily`, the run is only listed, and is built when it is read. */
int stream_make_run(Stream *stream, bool lazily, char **error);

/* False if that, a rollback or a DROP has removed the stream. Follows it to another name. */
int stream_exists(Stream *stream, bool *exists, char **error);

/* Takes note of a new name, or of the old one again. */
int stream_set_name(Stream *stream, const char *name);

/* ---- Given key ------------------------------------------------------------------------------- */

/* Reads a key that a function was given: a value, or for a composite key a JSON array. */

typedef struct {
    sqlite3 *db;
    const StreamDef *def;
    sqlite3_stmt *split; /* takes a JSON array apart */
    Value *values;       /* one for each column; all but the key's are NULL */
    Arena arena;
    Bytes record;
} GivenKey;

static inline GivenKey given_key(sqlite3 *db, const StreamDef *def) {
    return (GivenKey){.db = db, .def = def};
}

/* Fills in `values`. *fits is false if a composite key is not an array of the right length. */
int given_key_try(GivenKey *key, sqlite3_value *source, bool *fits, char **error);

/* The same, but refuses that. *possible is false if no row can have the key, as with a NULL. */
int given_key_read(GivenKey *key, sqlite3_value *source, bool *possible, char **error);

/* Encodes `values` as `record`, and gives the key in it. */
int given_key_encode(GivenKey *key, Key *out, char **error);

void given_key_free(GivenKey *key);

/* ---- Use ------------------------------------------------------------------------------------- */

/* Every use of a stream lies between entering and leaving it. */

/*
** Entering brings the state up to date with the database, and gives what to hand to stream_leave(),
** which returns `rc` or a later failure.
*/
int stream_enter(Stream *stream, Use use, Use *outer, char **error);
int stream_leave(Stream *stream, Use outer, int rc, char **error);

/* Enters, runs and leaves. */
int stream_with(Stream *stream, Use use, int (*run)(Stream *, void *, char **), void *argument,
                char **error);

/* Enters to read, once everything that is in memory has been saved to the log. */
int stream_enter_saved(Stream *stream, Use *outer, char **error);

/* Enters in that way, runs and leaves. */
int stream_read(Stream *stream, int (*run)(Stream *, void *, char **), void *argument,
                char **error);

/* A stream's part in SQLite's transactions. Any of these may be called more than once. */

/* Call with the write lock held, before the first write. */
int stream_join(Stream *stream, int top_level, char **error);
int stream_savepoint(Stream *stream, int level, char **error);
void stream_release_savepoint(Stream *stream, int level);
void stream_rollback_to(Stream *stream, int level);
/* These end the transaction, and run no SQL. */
void stream_commit(Stream *stream);
void stream_rollback(Stream *stream);

/* ---- Gate ------------------------------------------------------------------------------------ */

/*
** Judges a row by the clocks, and stamps it. Both a stream and a table that a query reads as if it
** were one take their rows through here.
*/

typedef struct {
    Head *head;
    KeyClocks *clocks;
    Buffer *buffer; /* NULL where `clocks` has had every row */
} Gate;

/* What is to become of a row. */
typedef struct {
    Drop drop;
    int column; /* at fault */
    Key key;
    int64_t clock;       /* that it was judged by */
    KeyClock *key_clock; /* with a key_lag */
} Verdict;

/* The candidate has been read and encoded. Duplicates are for the caller to find. */
static inline int gate_judge(Gate gate, const Candidate *candidate, Verdict *out, char **error) {
    const StreamDef *def = candidate->def;
    *out = (Verdict){.key = candidate_key(candidate), .clock = gate.head->clock};
    out->drop = candidate_nulls(candidate, &out->column);
    if (out->drop != DROP_NONE)
        return SQLITE_OK;
    if (RARELY(def->key_lag)) {
        TRY(clocks_load(gate.clocks, def, gate.buffer, out->key, &out->key_clock, error));
        out->clock = key_clock_read(out->key_clock, def, gate.head);
    }
    out->column = def->time;
    out->drop = candidate->time < out->clock - def->grace ? DROP_LATE
                : candidate->time < gate.head->line       ? DROP_EXPIRED
                                                          : DROP_NONE;
    return SQLITE_OK;
}

/* The fields of the row's entry, under the next rowid. */
static inline Row gate_stamp(Gate gate, const Candidate *candidate, const Verdict *verdict) {
    return (Row){.at = {candidate->time, gate.head->last_id + 1},
                 .stamp = {verdict->clock, gate.head->sealed, gate.head->flushed},
                 .hash = verdict->key.hash,
                 .key_size = (uint32_t)candidate->key_size};
}

/* Call once that entry is stored. It uses up the rowid, and counts the row unless it is dropped. */
static inline void gate_count(Gate gate, const Candidate *candidate, const Verdict *verdict) {
    Head *head = gate.head;
    int64_t time = candidate->time;
    head->last_id++;
    if (verdict->drop != DROP_NONE)
        return;
    if (verdict->key_clock)
        key_clock_note(verdict->key_clock, head, time);
    head->accepted++;
    head->least = time < head->least ? time : head->least;
    head->greatest = time > head->greatest ? time : head->greatest;
}

/* Moves the clock up to the rows of the batch. */
static inline void head_end_batch(Head *head) {
    head->sealed = head->last_id;
    head->has_clock |= head->accepted > 0;
    head->clock = head->greatest > head->clock ? head->greatest : head->clock;
}

/* ---- Clock ----------------------------------------------------------------------------------- */

/* Moves a stream's clock and its expiry line: at the end of a batch, by an advance, by a flush. */

/* Moves the expiry line up to where the clock and the retention put it. */
void stream_move_line(Stream *stream);

static inline void stream_end_batch(Stream *stream) {
    if (stream->head.sealed == stream->head.last_id)
        return;
    head_end_batch(&stream->head);
    if (!is_unbounded(stream->settings.retention))
        stream_move_line(stream);
    stream_touch(stream);
}

/* Fails with SQLITE_CONSTRAINT if the time is further ahead of the wall clock than max_future. */
int stream_check_future(Stream *stream, int64_t time, const Value *given, char **error);

int stream_advance(Stream *stream, sqlite3_value *given, char **error);
void stream_flush(Stream *stream);

/* ---- Retention ------------------------------------------------------------------------------- */

/* Expires rows. */

/* Frees the space of expired rows, once there is enough to be worth it. They must be settled. */
int retention_expire(Stream *stream, char **error);

/* How many rows have not expired or been deleted. The stream is entered, and saved. */
int retention_count(Stream *stream, int64_t *out, char **error);

/* ---- Append ---------------------------------------------------------------------------------- */

/* Adds to a stream that is entered for writing. Each of these uses up rowids, and ends no batch. */

static inline Gate stream_gate(Stream *stream) {
    return (Gate){&stream->head, &stream->clocks, &stream->buffer};
}

/* Deletes the oldest dropped rows, down to keep_dropped. */
int stream_trim_dropped(Stream *stream, char **error);

/* ---- Versions -------------------------------------------------------------------------------- */

/* Reads rows by their rowid, as the corrections in the log have left them. */

/* It serves one state of the stream. A row that it gives lasts until it is next used. */
typedef struct {
    Log *log;
    const Rows *tail; /* for entries that may not have been saved, or NULL */
    int64_t last_id;  /* later entries are not seen */
    bool any;         /* the stream has had corrections */
    BlockCursor blocks;
    int64_t clean_from, clean_to; /* the rows from the one up to the other have had none */
} Versions;

/* Sees the entries up to `last_id`, which are all in the log. */
static inline Versions versions_saved(Stream *stream, int64_t last_id) {
    return (Versions){.log = &stream->log,
                      .last_id = last_id,
                      .any = stream->head.corrections > 0,
                      .blocks = block_cursor(&stream->log.rows)};
}

/* The same for a stream that stays entered, whose last entries may be only in memory. */
static inline Versions versions_entered(Stream *stream, int64_t last_id) {
    Versions versions = versions_saved(stream, last_id);
    versions.tail = &stream->buffer.tail;
    return versions;
}

/* The entry with this rowid, as it was logged. Its rowid is 0 if there is none. */
int versions_entry(Versions *versions, int64_t id, Row *out, char **error);

/* The last DELETE or REVISE of the row up to this rowid. Its rowid is 0 if there is none. */
int versions_correction(Versions *versions, Position row, int64_t last_id, Row *out, char **error);

/* Gives a row the record of a REVISE. It keeps its position and its stamp. */
static inline void row_take_record(Row *row, const Row *revision) {
    Row own = *row;
    *row = *revision;
    row->at = own.at;
    row->stamp = own.stamp;
    row->kind = KIND_ROW;
}

/* Brings a logged entry up to date. Its rowid becomes 0 if it is no row, or has been deleted. */
int versions_correct(Versions *versions, Row *row, char **error);

/* Both steps: the row with this rowid as it now is, or one whose rowid is 0. */
int versions_row(Versions *versions, int64_t id, Row *out, char **error);

void versions_free(Versions *versions);

/* ---- Write ----------------------------------------------------------------------------------- */

/*
** INSERT, UPDATE and DELETE on a stream that is entered for writing. Values are in the order
** declared. A bad row fails with SQLITE_CONSTRAINT, and then nothing has changed.
*/

/* A statement's conflict clause. */
typedef enum { CONFLICT_FAIL, CONFLICT_IGNORE, CONFLICT_REPLACE } Conflict;

static inline bool is_bad_row(int rc) {
    return rc == SQLITE_CONSTRAINT || rc == SQLITE_TOOBIG;
}

typedef struct {
    int64_t rowid; /* what last_insert_rowid() should give */
    bool ignored;  /* it was a bad row, and was dropped because of CONFLICT_IGNORE */
} Inserted;

int stream_insert(Stream *stream, sqlite3_value **values, Conflict conflict, Inserted *out,
                  char **error);

/* The same for a row whose unique value the stream is known to lack. */
int stream_insert_new(Stream *stream, sqlite3_value **values, Conflict conflict, char **error);

/* Records a row as invalid, for a reason that the caller has found. */
int stream_drop_invalid(Stream *stream, sqlite3_value **values, char **error);

/* Both do nothing if the stream no longer has the row. */
int stream_update(Stream *stream, int64_t id, sqlite3_value **values, Conflict conflict,
                  char **error);
int stream_delete(Stream *stream, int64_t id, char **error);

/*
** The rowid of the retained row that has the unique value in these values, in stored order; or 0.
*/
int stream_find_unique(Stream *stream, const Value *values, int64_t *id, char **error);

/* True once the tail is too long to hold in memory for the rest of a transaction. */
bool stream_tail_is_full(const Stream *stream);
