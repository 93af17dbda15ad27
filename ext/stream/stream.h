/*
** A stream: its rows on their way in, its clocks, and what one connection holds of it in memory. It
** knows nothing of views, which read the entries that it logs.
**
** - Memory is a cache of the shadow tables, apart from the newest entries and the head, which
**   stream_save() writes. They are saved at every savepoint, so a rollback is left to SQLite.
** - SQLite may connect one table several times over. So a Stream belongs to the connection, and the
**   tables, cursors and functions that use it share it.
** - Every use lies between stream_enter() and stream_leave(). Outputs, hooks and triggers run SQL,
**   which may come back to the stream. A stream that is being read may be read again, and any other
**   re-entry fails with SQLITE_LOCKED. An operation under which a rollback happened fails too.
** - Where a stream stands in a transaction is private to state.c, which has the diagram.
*/
#pragma once

#include "buffer/buffer.h"
#include "engine/engine.h"

/* ---- Reading a new row ----------------------------------------------------------------------- */

/* A row on its way in. Reading it needs only its values and the definition. */
typedef struct {
    const StreamDef *def;
    const char *table;      /* Its name, for messages. */
    const bool *keeps_text; /* By position: text that is no number is no fault there. Or NULL. */
    bool never_late;        /* It is taken whatever the grace. */
    bool is_new;            /* The stream is known to lack its unique value. */
    Packing packing;
    Value *values; /* In the order of the definition's `columns`. */
    bool has_null;
    bool blank; /* It was refused, and has nothing but blanks. */
    int64_t time;
    Value joined_time; /* The two columns of time = (day, clock), with a space between, */
    Bytes joined;      /* and its bytes. */
    bool repeats;      /* With repeated_hour = infer: the time occurs twice, as `repeat` says. */
    Repeat repeat;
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

/* What its time was read from. */
static inline const Value *candidate_given_time(const Candidate *candidate) {
    const StreamDef *def = candidate->def;
    return def->split_time ? &candidate->joined_time : &candidate->values[def->time];
}

/*
** Chooses between the two times of a candidate that `repeats`. `previous` is the time of its key's
** previous row, and `went_back` says that the key has a row in the second of the repeated hours.
*/
void candidate_infer_time(Candidate *candidate, int64_t previous, bool went_back);

/* Joins the two columns of a time with a space. It is NULL if either is blank. */
int time_cells_join(Value day, Value clock, Bytes *room, Value *out);

/* Fills in `record` and `key_size` from the values. */
static inline int candidate_encode(Candidate *candidate, char **error) {
    return record_encode(candidate->def, candidate->values, candidate->packing, &candidate->record,
                         &candidate->key_size, error);
}

/* For a whole line of a file in one cell: the shell's commands that would split it, or NULL. */
const char *separator_hint(Text line);

/* Puts "table.column: " before the message of a failed constraint. */
int column_blame(const char *table, const Column *column, int rc, char **error);

/* Reads a value that a function was given as a time, as the time column would. */
int admit_time(const StreamDef *def, const char *table, sqlite3_value *source, Value *value,
               int64_t *time, char **error);

/* ---- Reading a key that a function was given ------------------------------------------------- */

/* The key is one value, or a JSON array if it has several columns. */
typedef struct {
    sqlite3 *db;
    const StreamDef *def;
    sqlite3_stmt *split; /* Takes a JSON array apart. */
    Value *values;       /* One for each column. All but the key's are NULL. */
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

/* ---- The clocks of keys ---------------------------------------------------------------------- */

/*
** With a key_lag, a key's clock is the greatest time among its rows in finished batches, but is
** never behind the floor. These clocks are not stored. They are found in the buffer, and cached.
*/

typedef struct {
    MapNode node;
    int64_t sealed_time;       /* The greatest time in a finished batch. */
    int64_t open_time;         /* The greatest in any batch, */
    int64_t open_since;        /* and the head's `sealed` when that batch began. */
    uint32_t knows_erased : 1; /* `sealed_time` allows for the key's erased rows. */
    uint32_t key_size : 31;
    uint8_t key[];
} KeyClock;

/* All zero, apart from `cache`, is empty. */
typedef struct {
    StripCache *cache; /* It shares this one's budget. If NULL, it keeps every key. */
    size_t reserved;   /* The bytes that it has taken from that budget. */
    Map keys;
    Arena arena;
    int64_t searches; /* Of the buffer since it was emptied, or -1 once all keys have been tried. */
    bool complete;    /* A key that it lacks has no rows ahead of the floor. */
    KeyClock *spare;  /* For a key that there is no room for, */
    size_t refused;   /* how often that has happened, */
    int64_t full_at;  /* and the stream's clock when it first did. */
} KeyClocks;

/* The least that any key's clock is. */
static inline int64_t clock_floor(const StreamDef *def, const Head *head) {
    return saturate(head->clock - def->key_lag);
}

/* The clock of the key that starts this record. `head` may be an earlier one than the buffer's. */
int clocks_read(KeyClocks *clocks, const StreamDef *def, Buffer *buffer, const Head *head,
                Slice record, int64_t *out, char **error);

/* The clock that the key had under an earlier head. It is not cached. */
int clocks_search(Buffer *buffer, const Head *head, Key key, int64_t *out, char **error);

/* The key's entry, which lasts until the next call. `buffer` is NULL if `clocks` had every row. */
int clocks_load(KeyClocks *clocks, const StreamDef *def, Buffer *buffer, Key key, KeyClock **out,
                char **error);

/* Call before a row is erased, so that its key's clock does not go back. */
int clocks_keep(KeyClocks *clocks, Buffer *buffer, Head *head, const Row *row, char **error);

/* Undoes that for one key. */
int clocks_forget(Buffer *buffer, Key key, char **error);

int64_t key_clock_read(KeyClock *clock, const StreamDef *def, const Head *head);

/* Call when a row is accepted, after reading the clock and before the batch ends. */
void key_clock_note(KeyClock *clock, const Head *head, int64_t time);

void clocks_free(KeyClocks *clocks);

/* ---- Judging and stamping a row -------------------------------------------------------------- */

/* The clocks that rows pass. They are a stream's, or those of a table that a query reads as one. */
typedef struct {
    Head *head;
    KeyClocks *clocks;
    Buffer *buffer; /* NULL where `clocks` has had every row. */
} Gate;

/* What is to become of a row. */
typedef struct {
    Drop drop;
    int column; /* The one at fault, if the row is dropped. */
    Key key;
    int64_t clock;       /* The clock that it was judged by. */
    KeyClock *key_clock; /* NULL without a key_lag. */
} Verdict;

/* The candidate has been read and encoded. Duplicates are for the caller to find. */
int gate_judge(Gate gate, const Candidate *candidate, Verdict *out, char **error);

/* The fields of the row's entry, under the next rowid. */
Row gate_stamp(Gate gate, const Candidate *candidate, const Verdict *verdict);

/* Call once that entry is stored. It uses up the rowid, and counts the row unless it is dropped. */
void gate_count(Gate gate, const Candidate *candidate, const Verdict *verdict);

/* Moves the clock up to the rows of the batch. */
static inline void head_end_batch(Head *head) {
    head->sealed = head->last_id;
    head->has_clock |= head->accepted > 0;
    head->clock = head->greatest > head->clock ? head->greatest : head->clock;
}

/* ---- The stream ------------------------------------------------------------------------------ */

/* The lock that an operation in progress holds, against the SQL that it runs. */
typedef enum {
    USE_NONE,
    USE_READ,  /* Others may read too. */
    USE_WRITE, /* Memory is in flux, so no one else may touch it. */
} Use;

/* Writes keep their cursors on the log, so that a run of them opens each block once. */
typedef enum { KEPT_FOR_SEARCH, KEPT_FOR_CHANGE, KEPT_COUNT } CursorUse;

typedef struct Stream Stream;

/* Called when the stream has been read again. The entries up to `intact` are as they were. */
typedef void (*Observer)(Stream *stream, int64_t intact);

typedef int (*StreamWork)(Stream *stream, void *argument, char **error);

/* It must not move. */
struct Stream {
    Host *host;
    const StreamDef *def;
    uint64_t id;
    bool redefined; /* Its definition is in a shadow table, and not the one in sqlite_schema. */
    Observer observer;
    Use use;

    Log log;
    Head head;
    Settings settings;
    Buffer buffer;
    KeyClocks clocks;
    size_t saved;   /* How many entries of the tail are in the log. */
    int64_t packed; /* The log needs no packing up to this rowid. It may be 0 if that is unknown. */
    int64_t purged; /* No row from this time on has left the log by expiry. */
    int generation; /* Of the statement that reads the head, or -1. It changes with the schema. */

    /* Room to work in. */
    Candidate candidate;
    BlockCursor kept[KEPT_COUNT][2]; /* For rows, and for their corrections. */
    int64_t last_found;              /* The row last found by its unique value, or 0. */
    sqlite3_stmt *default_time;
    int64_t wall; /* The wall clock in steps, when it was last read. */

    /* For state.c alone. */
    struct {
        int state;
        int64_t version;  /* The pager's when memory was known to match the file, or -1. */
        int top_level;    /* Of the innermost savepoint that was saved for, or -1. */
        int nested_level; /* Of the outermost that SQL under an operation has opened since the last
                          ** change, or -1. */
        int whole_level;  /* Once it is torn: of the innermost savepoint that would mend it. */
        const sqlite3_file *file;
        Stream *next_joined;
    } own;
};

static inline sqlite3 *stream_db(const Stream *stream) {
    return stream->log.shadow.db;
}

static inline const char *stream_name(const Stream *stream) {
    return stream->log.shadow.name;
}

static inline Gate stream_gate(Stream *stream) {
    return (Gate){&stream->head, &stream->clocks, &stream->buffer};
}

/* Reads nothing yet. The definition must outlive it. Call stream_free() even if this fails. */
int stream_init(Stream *stream, Host *host, const CatalogEntry *entry, const StreamDef *def,
                StripCache *cache, BufferFiles *files);
void stream_free(Stream *stream);

/* Closes its statements, as before its shadow tables are renamed. They are prepared when needed. */
void stream_close_log(Stream *stream);

/* Takes note of a new name, or of the old one again. */
int stream_set_name(Stream *stream, const char *name);

/* ---- Entering and leaving -------------------------------------------------------------------- */

/*
** Entering brings memory up to date with the database, and gives what to hand to stream_leave(),
** which returns `rc` or a later failure.
*/
int stream_enter(Stream *stream, Use use, Use *outer, char **error);
int stream_leave(Stream *stream, Use outer, int rc, char **error);

/* Enters to read, once everything that is in memory has been saved to the log. */
int stream_enter_saved(Stream *stream, Use *outer, char **error);

/* These enter in one of those two ways, do the work, and leave. */
int stream_with(Stream *stream, Use use, StreamWork work, void *argument, char **error);
int stream_read(Stream *stream, StreamWork work, void *argument, char **error);

/* Makes the next use read the head, even if the file seems not to have changed. */
void stream_recheck(Stream *stream);

/* Makes the next use read everything afresh, as the stream may have been dropped or redefined. */
void stream_invalidate(Stream *stream);

/* Frees its tail and what its buffer has cached, until its next use. It must not have joined. */
void stream_unload(Stream *stream);

/* True if it has not been read since that, or since a failure. */
bool stream_may_be_gone(const Stream *stream);

/* ---- Transactions ---------------------------------------------------------------------------- */

/* Call with the write lock held, before the first write. `top_level` is the innermost savepoint. */
int stream_join(Stream *stream, int top_level, char **error);
bool stream_is_joined(const Stream *stream);

/* True if it has joined, and is known to have the present format. */
bool stream_is_writable(const Stream *stream);

/* Call at the end of xCreate, once it has joined. */
void stream_mark_created(Stream *stream);

/* SQLite's events, for a stream that has joined. Each may come more than once. */
int stream_savepoint(Stream *stream, int level, char **error);
void stream_release_savepoint(Stream *stream, int level);
void stream_rollback_to(Stream *stream, int level);

/* The innermost savepoint that it knows of, or -1. */
int stream_top_level(const Stream *stream);

/*
** A change goes through four steps, on a stream that is entered for writing. It is noted, saved to
** the log, applied to the views, and finished by the commit. Each step saves what is unsaved.
*/
void stream_touch(Stream *stream);
int stream_save(Stream *stream, char **error);
int stream_mark_applied(Stream *stream, char **error);
int stream_mark_finished(Stream *stream, char **error);

/* Whether the third step, or the fourth, may be outstanding. */
bool stream_needs_apply(const Stream *stream);
bool stream_needs_commit(const Stream *stream);

/* Before a commit: a DROP, or a rollback of its CREATE, may have removed a stream that joined. */
int stream_confirm(Stream *stream, bool *exists, char **error);

/*
** Takes the result of writes that make sense only together, and returns it. SQLite rolls back the
** transaction if it interrupts one of them, but not between two. The stream then refuses every use,
** the commit included, until the transaction ends.
*/
int stream_end_writes(Stream *stream, int rc);

/* Has it refuse every use in that way, unless SQLite rolls back to a savepoint that is now open. */
void stream_tear(Stream *stream);

/* These end the transaction, and run no SQL. */
void stream_commit(Stream *stream);
void stream_rollback(Stream *stream);

/* ---- Writing rows ---------------------------------------------------------------------------- */

/*
** The stream is entered for writing, and values are in the order declared. A bad row fails with
** SQLITE_CONSTRAINT or SQLITE_TOOBIG, and then nothing has changed.
*/

/* A statement's conflict clause. */
typedef enum { CONFLICT_FAIL, CONFLICT_IGNORE, CONFLICT_REPLACE } Conflict;

static inline bool is_bad_row(int rc) {
    return rc == SQLITE_CONSTRAINT || rc == SQLITE_TOOBIG;
}

typedef struct {
    int64_t rowid; /* What last_insert_rowid() should give. */
    bool ignored;  /* It was a bad row, and was dropped because of CONFLICT_IGNORE. */
} Inserted;

int stream_insert(Stream *stream, sqlite3_value **values, Conflict conflict, Inserted *out,
                  char **error);

/* Records a row as invalid, for a reason that the caller has found. */
int stream_drop_invalid(Stream *stream, sqlite3_value **values, char **error);

/* Both do nothing if the stream no longer has the row. */
int stream_update(Stream *stream, int64_t id, sqlite3_value **values, Conflict conflict,
                  char **error);
int stream_delete(Stream *stream, int64_t id, char **error);

/* The rowid of the retained row with the same unique value, or 0. `values` are in stored order. */
int stream_find_unique(Stream *stream, const Value *values, int64_t *id, char **error);

/* Deletes the oldest dropped rows, down to keep_dropped. */
int stream_trim_dropped(Stream *stream, char **error);

/* True once the tail is too long to hold in memory for the rest of a transaction. */
bool stream_tail_is_full(const Stream *stream);

/* Makes the tail a run. With `lazily`, the run is only listed, and is built when it is read. */
int stream_make_run(Stream *stream, bool lazily, char **error);

/* Call before changing the manifest or the settings, so that other connections read them again. */
int stream_revise(Stream *stream, char **error);

/* The same before changing entries that were logged. All that was cached from them is let go. */
int stream_rewrite_history(Stream *stream, char **error);

/* ---- The clock, and expiry ------------------------------------------------------------------- */

/* These three move the clock of a stream that is entered for writing. */
void stream_end_batch(Stream *stream);
int stream_advance(Stream *stream, sqlite3_value *given, char **error);
int stream_flush(Stream *stream, char **error);

/* Fails with SQLITE_CONSTRAINT if the time is further ahead of the wall clock than max_future. */
int stream_check_future(Stream *stream, int64_t time, const Value *given, char **error);

/* Moves the expiry line up to where the clock and the retention put it. */
void stream_move_line(Stream *stream);

/* Frees the space of expired rows, once there is enough to be worth it. The views have had them. */
int retention_expire(Stream *stream, char **error);

/* True if that would free any. */
bool retention_is_due(const Stream *stream);

/* How many rows have not expired or been deleted. The stream is entered, and saved. */
int retention_count(Stream *stream, int64_t *out, char **error);

/* ---- Reading rows by rowid ------------------------------------------------------------------- */

/* Reads rows as their corrections have left them. A row that it gives lasts until its next use. */
typedef struct {
    Log *log;
    const Rows *tail; /* Has the entries that may not have been saved, or is NULL. */
    int64_t last_id;  /* Later entries are not seen. */
    bool any;         /* The stream has had corrections. */
    BlockCursor blocks;
    BlockCursor *kept;            /* Two of the stream's, to use in place of that; or NULL. */
    int64_t clean_from, clean_to; /* No row from the one to just before the other has had any. */
} Versions;

/* Sees the entries up to `last_id`, which are all in the log. */
Versions versions_saved(Stream *stream, int64_t last_id);

/* The same for a stream that stays entered, whose last entries may be only in memory. */
Versions versions_entered(Stream *stream, int64_t last_id);

/* What erasing will leave of the row that this entry deletes. */
Correction tombstone_of(const StreamDef *def, const Row *deletion);

/* Visits the tombstones of a stream. The visitor may take the one that it is given out. */
typedef int (*TombstoneVisitor)(void *context, const Correction *tombstone);
int each_tombstone(Stream *stream, TombstoneVisitor visit, void *context, char **error);

/* The same, and then those that the commit will leave. */
int each_deleted_row(Stream *stream, TombstoneVisitor visit, void *context, char **error);

/* The row with this rowid as it now is. Its rowid is 0 if there is none. */
int versions_row(Versions *versions, int64_t id, Row *out, char **error);

/* The first half of that: the entry as it was logged. */
int versions_entry(Versions *versions, int64_t id, Row *out, char **error);

/* The second half. The entry's rowid becomes 0 if it is no row, or has been deleted. */
int versions_correct(Versions *versions, Row *row, char **error);

/* The last DELETE or REVISE of the row up to this rowid. Its rowid is 0 if there is none. */
int versions_correction(Versions *versions, Position row, int64_t last_id, Row *out, char **error);

/* Gives a row the record of a REVISE. It keeps its position and its stamp. */
void row_take_record(Row *row, const Row *revision);

void versions_free(Versions *versions);

/* ---- For this folder alone ------------------------------------------------------------------- */

/* DROP_NULL_KEY, DROP_NULL_VALUE or DROP_NONE. Sets the column at fault. */
Drop candidate_nulls(const Candidate *candidate, int *column);

/* Writes the entries that are not yet saved, and the head. */
int stream_write_log(Stream *stream, char **error);

/* Writes the whole tail afresh, packed. The head is still to be written. */
int stream_pack_log(Stream *stream, char **error);

/* Brings memory up to date. With `keeps_cache`, what is there is kept as far as it still holds. */
int stream_read_log(Stream *stream, bool keeps_cache, char **error);

/* False if a DROP, a rollback or a new column has ended the stream. Follows it to another name. */
int stream_exists(Stream *stream, bool *exists, char **error);
