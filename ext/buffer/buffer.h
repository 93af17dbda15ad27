/*
** The time-indexed buffer: a stream's entries by key and time, to read ranges from.
**
** The newest entries are the *tail*, in memory. The others are in *runs*: intervals of the log,
** sorted by hash, time and rowid, which never change and are kept in a block store. The manifest,
** in the SQLite file, lists the runs.
**
** - All of it is derived from the log. Any part of a run may be missing at any time, and is then
**   rebuilt, so a read may run SQL and take long.
** - A run is named by a hash of the log up to its end, and is used only if the manifest in the
**   reader's snapshot lists that name. That one rule covers rollbacks, old snapshots and restored
**   copies.
** - A cursor may hold the file's lock between rows. Pause it before running anything that might
**   take long or re-enter.
**
** docs/internals/format-buffer.md describes what is stored.
*/
#pragma once

#include "store/store.h"

/* ---- Keeping it up --------------------------------------------------------------------------- */

/* The buffer files that one connection has open. All zero is empty, and it needs no freeing. */
typedef struct {
    struct SharedFile *first;
} BufferFiles;

/* It must not move. */
typedef struct {
    Log *log;
    const Head *head;
    Manifest manifest; /* only the buffer changes it */
    Rows tail;         /* the stream adds each new entry here */
    struct Runs *runs;
    bool unloaded;
} Buffer;

/* `files` must outlive the buffer. Call buffer_free() even if this fails. */
int buffer_init(Buffer *buffer, BufferFiles *files, Log *log, const Head *head, uint64_t stream);
void buffer_free(Buffer *buffer);

/* False if the schema's name now stands for another file than the one that the buffer is beside. */
bool buffer_is_in_place(const Buffer *buffer);

/* Reads the manifest and the tail afresh. */
int buffer_load(Buffer *buffer, char **error);

/* Frees the tail and all that it has cached. It must be loaded before its next use. */
void buffer_unload(Buffer *buffer);

/* About what that would free. */
size_t buffer_bytes(const Buffer *buffer);

/* Adds the entries that others have logged since this rowid. */
int buffer_catch_up(Buffer *buffer, int64_t after, char **error);

/* Drops the tail's entries after this rowid. If a run has some, load the buffer instead. */
void buffer_truncate(Buffer *buffer, int64_t last_id);

/*
** Call at the start of a write transaction, with the buffer up to date. It notes the runs that a
** rollback would need, and puts some back in the file if they have been lost from it.
*/
int buffer_begin(Buffer *buffer, char **error);

/* Call at its end. It frees working room and saves new partial aggregates, but runs no SQL. */
void buffer_rest(Buffer *buffer);

/*
** The next five change the manifest, and need the write lock and a log that holds the whole tail.
** After a failure, the buffer must be loaded again.
*/

/* Makes the tail a run, and merges runs of like size. With `lazily`, it is only listed. */
int buffer_make_run(Buffer *buffer, bool lazily, char **error);

/* Takes entries out of one run and out of the log. The run goes if none is left. */
int buffer_purge(Buffer *buffer, size_t index, EntryFilter filter, void *context, char **error);
int buffer_drop_run(Buffer *buffer, size_t index, char **error);

/*
** Takes the entries with these rowids, which are in order, out of the log and the tail, and shows
** each to `visit` first. With them must go all the entries of their rows. It costs only their
** blocks, and counts an erasure in the buffer's head.
*/
typedef int (*RowVisitor)(void *context, const Row *row);
int buffer_erase(Buffer *buffer, Head *head, const Sortables *ids, RowVisitor visit, void *context,
                 char **error);

/* Call after lowering the head's count of entries. */
int buffer_recount(Buffer *buffer, char **error);

/* For a stream that is dropped: deletes its runs, or if it was the database's last, the files. */
int buffer_remove_runs(Buffer *buffer, char **error);
void buffer_remove_files(const Shadow *shadow);

/* Replaces the file, whose free pages would keep erased rows. */
int buffer_wipe(Buffer *buffer, char **error);

/* Has buffer_free() overwrite what the file has beside the present runs. */
int buffer_scrub_later(Buffer *buffer, char **error);

/* Adds the next piece of the DELETE entries in a range to `out`. It may have none. */
int buffer_read_deletes(Buffer *buffer, LogRange *range, Rows *out, char **error);

/* Takes out of a list the entries of rows that were deleted by this rowid, but are still logged. */
int buffer_hide_deleted(Buffer *buffer, int64_t through, Rows *entries, char **error);

/* Fails unless the log's entries are sound, and agree with the manifest, the runs and the tail. */
int buffer_check(Buffer *buffer, char **error);

/* ---- Reading by key -------------------------------------------------------------------------- */

/* The lists into which an index sorts the entries of the log. */
typedef enum {
    SECTION_ROWS,        /* new rows, by the hash of their key */
    SECTION_UNIQUE,      /* their positions, by the hash of their unique value */
    SECTION_CORRECTIONS, /* by the hash of their key, each at its target's position */
    SECTION_TIMES,       /* the positions of new rows, all under the hash 0 */
    SECTION_RESULTS,     /* the positions of a view's results, by any hash */
    SECTION_COUNT
} Section;

/*
** A cursor needs no freeing, but must be paused when its scan is over. A seek ends the scan of any
** other cursor on the same buffer, key columns and section. So does any change to the buffer.
*/
typedef struct {
    Source source;
    Buffer *buffer;
    const StreamDef *keyed;
    Section section;
    Key key;
    bool by_hash;
    int64_t deleted_through; /* a row deleted by this rowid is hidden, as if it were erased */
    int64_t latest;          /* and so is any with a greater time than this */
    struct Reading *reading;
} BufferCursor;

/*
** The rows of one key. `keyed` is a definition of the stream, with its own key or another. The key
** and the rows are in its encoding, though a row may end with columns that were added since.
*/
BufferCursor buffer_cursor(Buffer *buffer, const StreamDef *keyed, Key key);

/*
** The rows with this hash. SECTION_UNIQUE and SECTION_TIMES give only positions, and do not know
** which of those rows were deleted. This cursor cannot skip.
*/
BufferCursor buffer_hash_cursor(Buffer *buffer, const StreamDef *keyed, Section section,
                                uint64_t hash);

/* The hashes of a run that have yet to be read. Both ends are inclusive. */
typedef struct {
    uint64_t first, last;
    bool done;
} HashRange;

/*
** Replaces `out` with all of a run's new rows for its next few hashes, by hash and in range order,
** as packed_rows_copy_quickly() gives them. It builds nothing: if the run is missing, or a hash has
** too many rows to hold, it is SQLITE_NOTFOUND and the range stays as it was.
*/
int buffer_read_hashes(Buffer *buffer, const Run *run, HashRange *range, Rows *out);

/* ---- Finding a row by its unique value ------------------------------------------------------- */

/* Says whether the row is still there, and has the unique value that is among these. */
typedef int (*HasUnique)(void *context, int64_t id, const Value *values, bool *out, char **error);

/*
** The rowid of a row from this time on with the same unique value as `row_values`, or 0. Those are
** a row's values in stored order. The index has only hashes, and a value can be deleted and used
** again, so `has_unique` has the last word on each row that it finds.
*/
int buffer_find_unique(Buffer *buffer, const Value *row_values, int64_t least_time,
                       HasUnique has_unique, void *context, int64_t *id, char **error);

/* ---- Finding results whose rows have expired ------------------------------------------------- */

/*
** The times that have expired are divided into segments. Each is indexed when it is first searched,
** from the view's own blocks. The positions that come back are to be checked there.
*/

/* A view's results, and what to find them by. */
typedef struct Results Results;
struct Results {
    BlockTable *table;
    uint64_t name; /* tells the view and the hash from any other */
    int64_t kept;  /* no result from this time on has been removed for its age */
    /* The hash to file a result under, or false to leave it out. NULL files all under 0. */
    bool (*hash)(const Results *results, const Entry *entry, uint64_t *out);
};

/*
** A cursor has the rows from `buffered` on, even those that have expired. The results from
** `indexed` up to that can be found here. Any before `indexed` have to be scanned for.
*/
typedef struct {
    int64_t indexed, buffered;
} Coverage;

int buffer_coverage(Buffer *buffer, const Results *results, Coverage *out, char **error);

typedef ARRAY(Position) Positions;

/*
** Adds the positions with this hash until `out` has `most`, in the order of a scan that lies within
** the indexed times. The scan's rowids are ignored.
*/
int buffer_find_expired(Buffer *buffer, const Results *results, uint64_t hash, const Scan *scan,
                        size_t most, Positions *out, char **error);

/* ---- Turning times into rowids --------------------------------------------------------------- */

typedef ARRAY(Bounds) BoundsList;

/*
** Sets `out` to disjoint intervals, in order, that hold every retained row with a time in `times`.
** Given a view's results, which must have no hash, they hold its expired rows' results too.
*/
int buffer_find_times(Buffer *buffer, const Results *results, Bounds times, BoundsList *out,
                      char **error);

/* ---- Listing keys and unique values in order ------------------------------------------------- */

/* Both ends are inclusive. An end that is NULL is open. */
typedef struct {
    Value least, greatest;
} ValueRange;

typedef struct {
    const struct Listing *listing;
    Slice values; /* of a key, or a unique value, as in a record */
    int64_t id;   /* of the row with the unique value; for a key, 1 */
} Listed;

/* A batch of the distinct keys, or of the rows by their unique values. It must not move. */
typedef struct Listing {
    const StreamDef *def;
    bool unique, descending;
    ValueRange ranges[2]; /* the first column lies in one of these, by its own collation */
    int range_count;
    ValueRange caseless; /* and if it is text, in this one by NOCASE */

    ARRAY(Listed) items;
    size_t most; /* a batch with fewer is the last */
    Listed after;
    Bytes after_values, room;
    Map seen;
    Arena arena;
} Listing;

/* Empties it for a batch of up to this many, which come after those that it had. */
int listing_advance(Listing *listing, size_t most);

/*
** Fills it from the runs that have some of these times, and from the tail. It may list keys and
** rows that have gone.
*/
int buffer_list(Buffer *buffer, Listing *listing, Bounds times, char **error);

/* Or fill it by hand, from records of `from`, and then sort it. Damage has no message. */
int listing_add(Listing *listing, const StreamDef *from, Slice record, Position at);
void listing_sort(Listing *listing);

void listing_release(Listing *listing);
