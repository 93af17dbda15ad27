/* An accepted row, and the cursor through which the engine reads one key's rows. */
#pragma once

#include "base/entry.h"
#include "base/sort.h"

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

/* The row's values, key first. */
static inline Slice row_record(const Row *row) {
    return (Slice){row->body + row->record_start, row->size - row->record_start};
}

static inline Slice row_key(const Row *row) {
    return (Slice){row->body + row->record_start, row->key_size};
}

/* The rest of the record. */
static inline Slice row_after_key(const Row *row) {
    size_t start = (size_t)row->record_start + row->key_size;
    return (Slice){row->body + start, row->size - start};
}

/* The rowid of the row that the entry adds or corrects. */
static inline int64_t row_target(const Row *row) {
    return row->kind == KIND_ROW ? row->at.id
                                 : (int64_t)get_fixed(row->body + row->record_start - 8);
}

/* Where that row stands in range order. */
static inline Position row_place(const Row *row) {
    return (Position){row->at.time, row_target(row)};
}

/* True if the entry takes its target's record away. */
static inline bool row_removes(const Row *row) {
    return row->kind == KIND_DELETE || row->kind == KIND_RETRACT;
}

static inline Entry row_entry(const Row *row) {
    return (Entry){row->at, {row->body, row->size}};
}

/* Fills in all but the hash. False if the entry is damaged. */
bool row_decode(const Entry *entry, Row *out);

/* Rows that own their bytes. All zero is empty. */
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
static inline void rows_prefetch(const Sortable *rows, size_t index, size_t count) {
    if (index + 32 >= count)
        return;
    prefetch(rows[index + 32].item, offsetof(Row, stamp));
    prefetch(sorted_row(&rows[index + 16])->body, 16);
}

/* Orders rows by time; those with equal times stay as they were. */
int rows_sort_by_time(Sortable *rows, size_t count);

/* Lists the rows by the hash of their key, and in rowid order within a hash. */
int rows_sort_by_hash(const Row *rows, size_t count, Sortables *out);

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
static inline bool lies_before_start(const Scan *scan, Position at) {
    return scan->backward ? !position_less(scan->from, at) : position_less(at, scan->from);
}

/*
** Makes digests, which are partial aggregates of consecutive rows in bytes that only their maker
** can read. A source may keep them, so that a wide range does not have to be read row by row.
*/
typedef struct Digester Digester;
struct Digester {
    uint64_t name; /* two digesters with one name make the same digest of the same rows */
    /* These add to the digest being made, in range order. Neither re-enters the source. */
    int (*add_row)(Digester *digester, const Row *row, char **error);
    int (*add_digest)(Digester *digester, Slice digest, char **error);
    /* Appends the digest to `out`, unless that is NULL, and starts an empty one. */
    int (*finish)(Digester *digester, Bytes *out);
};

/* Rows that a scan may pass over in one step, and then those that it did pass over. */
typedef struct {
    Digester *digester;
    Position bound;    /* no row may lie beyond this, in the direction of the scan */
    int64_t most_rows; /* nor may there be more than this */

    int64_t rows;  /* 0 if there was no digest for the next rows */
    Position last; /* the farthest of them, in the direction of the scan */
    Slice digest;  /* valid until the source is next used */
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
    ** Passes over the next rows of a scan that is not raw, if it has or can make a digest of them.
    ** It is cheap to call before every row. NULL in a source that keeps no digests.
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
