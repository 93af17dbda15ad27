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

/* A decoded view of a row's entry, whose body is the same in the log and in the buffer. */
typedef struct {
    Position at;
    Stamp stamp;
    uint64_t hash; /* of the key */
    const uint8_t *body;
    uint32_t size;
    uint32_t key_size : 24;
    uint32_t record_start : 8;
} Row;

/* The row's values, key first. */
static inline Slice row_record(const Row *row) {
    return (Slice){row->body + row->record_start, row->size - row->record_start};
}

static inline Slice row_key(const Row *row) {
    return (Slice){row->body + row->record_start, row->key_size};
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

/* The index of the first row with at least this rowid, among rows in rowid order. */
size_t rows_find(const Row *rows, size_t count, int64_t id);

/* The index of the row with this rowid, or `count` if there is none. */
size_t rows_index(const Row *rows, size_t count, int64_t id);

void rows_clear(Rows *rows);
void rows_free(Rows *rows);

/* A Sortable whose item is a Row. */
static inline const Row *sorted_row(const Sortable *sortable) {
    return sortable->item;
}

/* Call on each step through sorted rows, which lie scattered, to have the next few on their way. */
static inline void rows_prefetch(const Sortable *rows, size_t index, size_t count) {
    if (index + 16 < count) {
        prefetch(rows[index + 16].item, sizeof(Row));
        prefetch(sorted_row(&rows[index + 8])->body, 16);
    }
}

/* Orders rows by time; those with equal times stay as they were. */
int rows_sort_by_time(Sortable *rows, size_t count);

/* Lists the rows by the hash of their key, and in rowid order within a hash. */
int rows_sort_by_hash(const Row *rows, size_t count, Sortables *out);

/* Which rows a cursor yields. All bounds are inclusive. */
typedef struct {
    Position from;
    int64_t until; /* the time at which to stop */
    bool backward;
    int64_t first_id, last_id;
} Scan;

/* True for the rows, in range order, before the gap where the scan starts. */
static inline bool lies_before_start(const Scan *scan, Position at) {
    return scan->backward ? !position_less(scan->from, at) : position_less(at, scan->from);
}

/* A cursor over one key's rows, in range order or its reverse. */
typedef struct Source Source;
struct Source {
    int (*seek)(Source *source, const Scan *scan, char **error);
    /* Sets *row, to NULL at the end. It is valid until the next call. */
    int (*next)(Source *source, const Row **row, char **error);
    /* Lets go of any lock. Called before running anything that might take long or re-enter. */
    void (*pause)(Source *source);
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
