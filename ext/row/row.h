/*
** A stream's accepted rows, and the cursor through which the engine reads one key's.
**
** Every write appends entries to the stream's log: a new row, or a correction of an earlier one. A
** Row is such an entry with its header decoded. It borrows its bytes, from a list of Rows or from a
** Source, and lasts only as long as they do.
**
** *Range order* is the order of positions: by time, and then by rowid.
*/
#pragma once

#include "base/base.h"

/* ---- One row --------------------------------------------------------------------------------- */

/* The clock before any row. It releases and closes nothing, so it needs no special case. */
#define NO_CLOCK INT64_MIN

/* The state that a row arrived under, or the state now. None of it ever moves back. */
typedef struct {
    int64_t clock;   /* the key's */
    int64_t sealed;  /* the last rowid of the last finished batch */
    int64_t flushed; /* the last rowid at the last flush */
} Stamp;

/*
** What an entry of the log does. A correction uses up a rowid of its own, has the time of the row
** that it corrects, and names that row as its target. An UPDATE is two entries with consecutive
** rowids in one batch, so that each entry has one record and belongs under one key in any index.
*/
typedef enum {
    KIND_ROW,     /* a new row */
    KIND_DELETE,  /* the target goes; the record is the one that it had */
    KIND_RETRACT, /* the first half of an UPDATE; the record is the one that the target had */
    KIND_REVISE,  /* the second half; the record is the target's new one */
} EntryKind;

/* A decoded view of an entry of the log, whose body is the same in the log and in the buffer. */
typedef struct {
    Position at;
    uint64_t hash; /* of the key */
    const uint8_t *body;
    uint32_t size : 26;
    uint32_t record_start : 6;
    uint32_t key_size : 30; /* a view's own key may be as big as a row */
    uint32_t kind : 2;      /* an EntryKind */
    Stamp stamp;            /* last, as most passes over rows do not read it */
} Row;

/* The row's values, key first; and the two parts of that. */
Slice row_record(const Row *row);
Slice row_key(const Row *row);
Slice row_after_key(const Row *row);

/* The rowid of the row that the entry adds or corrects. */
int64_t row_target(const Row *row);

/* Where that row stands in range order. */
Position row_place(const Row *row);

/* True if the entry takes its target's record away. */
bool row_removes(const Row *row);

Entry row_entry(const Row *row);

/* Fills in all but the hash. False if the entry is damaged. */
bool row_decode(const Entry *entry, Row *out);

/* ---- Lists of rows --------------------------------------------------------------------------- */

/* They own their bytes. All zero is empty. */
typedef struct {
    Row *items;
    size_t count, capacity;
    Arena bytes;
} Rows;

/* Adds a copy of a row. */
int rows_add(Rows *rows, const Row *row);

/* Adds a new row, with the position, stamp, hash and key size in `fields`. */
int rows_encode(Rows *rows, const Row *fields, Slice record);

/* The same for an entry of any kind, which is also in `fields`. A new row ignores the target. */
int rows_encode_entry(Rows *rows, const Row *fields, int64_t target, Slice record);

/*
** The same in two steps, for a record that is written in place. The first returns where up to
** `room` bytes of it go, or NULL if memory ran out. The second is told where it ended.
*/
uint8_t *rows_start_entry(Rows *rows, const Row *fields, int64_t target, size_t room);
void rows_end_entry(Rows *rows, uint8_t *end);

/* The index of the first row with at least this rowid, among rows in rowid order. */
size_t rows_find(const Row *rows, size_t count, int64_t id);

/* The index of the row with this rowid, or `count` if there is none. */
size_t rows_index(const Row *rows, size_t count, int64_t id);

/* Keeps only the first `count` rows, and gives back the others' bytes. */
void rows_truncate(Rows *rows, size_t count);

void rows_clear(Rows *rows);
void rows_free(Rows *rows);

/* A Sortable whose item is a Row. */
static inline const Row *sorted_row(const Sortable *sortable) {
    return sortable->item;
}

/* Call on each step through sorted rows, which lie scattered, to have the next few on their way. */
void rows_prefetch(const Sortable *rows, size_t index, size_t count);

/* Orders rows by time; those with equal times stay as they were. */
int rows_sort_by_time(Sortable *rows, size_t count);

/* Lists the rows by the hash of their key, and in rowid order within a hash. */
int rows_sort_by_hash(const Row *rows, size_t count, Sortables *out);

/* Times or rowids. Both ends are inclusive. */
typedef struct {
    int64_t first, last;
} Bounds;

/* ---- Sources --------------------------------------------------------------------------------- */

/* The first position after this one, in a direction. */
static inline Position position_step(Position at, bool backward) {
    return (Position){at.time, at.id + (backward ? -1 : 1)};
}

static inline Position position_after(Position at) {
    return position_step(at, false);
}

static inline Position position_before(Position at) {
    return position_step(at, true);
}

/*
** Which rows a cursor yields. All bounds are inclusive.
**
** A scan gives the rows as they stood once the entry `last_id` was made. A deleted row is left out.
** An updated one is of KIND_ROW, and has its own rowid and its latest record. Its stamp is that of
** the entry that brought it under this key: its insert, or the last UPDATE that moved it here.
**
** A `raw` scan gives every entry from `first_id` to `last_id` as it was logged, corrections too, in
** order of time and then of the entry's own rowid. Only a raw scan may have a `first_id` above 1.
*/
typedef struct {
    Position from;
    int64_t until; /* the time at which to stop */
    bool backward;
    int64_t first_id, last_id;
    bool raw;
} Scan;

/* True for the rows, in range order, before the gap where the scan starts. */
bool lies_before_start(const Scan *scan, Position at);

/* True once the scan, in its own direction, has passed the time at which it stops. */
static inline bool lies_past_end(const Scan *scan, Position at) {
    return scan->backward ? at.time < scan->until : at.time > scan->until;
}

/*
** Makes partial aggregates of consecutive rows, as bytes that only it can read. A source may keep
** them, so that a wide range does not have to be read row by row.
*/
typedef struct Aggregator Aggregator;
struct Aggregator {
    uint64_t name; /* two with one name make the same bytes of the same rows */
    /* These add to the partial being made, in range order. Neither re-enters the source. */
    int (*add_row)(Aggregator *aggregator, const Row *row, char **error);
    int (*add_partial)(Aggregator *aggregator, Slice partial, char **error);
    /* Appends the partial to `out`, unless that is NULL, and starts an empty one. */
    int (*finish)(Aggregator *aggregator, Bytes *out);
};

/* A request to pass over rows in one step, and below it the answer. */
typedef struct {
    Aggregator *aggregator;
    Position bound;    /* no row may lie beyond this, in the direction of the scan */
    int64_t most_rows; /* nor may there be more than this */

    int64_t rows;  /* 0 if there was no partial aggregate of the next rows */
    Position last; /* the farthest of them, in the direction of the scan */
    Slice partial; /* valid until the source is next used */
} Skip;

/* A cursor over one key's rows, in range order or its reverse. */
typedef struct Source Source;
struct Source {
    int (*seek)(Source *source, const Scan *scan, char **error);
    /* Sets *row, to NULL at the end. It is valid until the next call. */
    int (*next)(Source *source, const Row **row, char **error);
    /* Lets go of any lock. Called before running anything that might take long or re-enter. */
    void (*pause)(Source *source);
    /*
    ** Passes over the next rows of a scan that is not raw, if it has or can make a partial of them.
    ** It is cheap to call before every row. NULL in a source that keeps no partials.
    */
    int (*skip)(Source *source, Skip *skip, char **error);
};

/* A source over rows in memory that are in range order. */
typedef struct {
    Source source;
    const Sortable *rows;
    size_t count;
    size_t at; /* the gap between rows where the cursor stands */
    Scan scan;
} ArraySource;

ArraySource array_source(const Sortable *rows, size_t count);
