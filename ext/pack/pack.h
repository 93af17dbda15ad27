/*
** Packed columns: many values of one column, stored together in few bits. The log, the buffer's
** runs and the views' results all use them. docs/internals/format-packing.md gives the bytes.
**
** - Every value comes back exactly: its type, the bits of a REAL, and the JSON subtype.
** - A column starts with its own size, so read_sized() takes one or passes over it. It does not
**   store its count of values. The caller does, and checks it against MAX_PACKED.
** - Any span of a column can be decoded alone. One value costs about as much as fifty in bulk.
** - A column of a few values is bigger than those values in a record.
*/
#pragma once

#include "row/row.h"

/* ---- Columns --------------------------------------------------------------------------------- */

enum { MAX_PACKED = 1 << 16 };

/* These append a column of 1 to MAX_PACKED values. */
int pack_integers(Bytes *out, const int64_t *integers, size_t count);

/*
** `divisors` is NULL, or has a count for each value, in case they are means: sums of decimals over
** those counts. `scratch` is working room, which the caller clears.
*/
int pack_values(Bytes *out, const Value *values, size_t count, const int64_t *divisors,
                Arena *scratch);

/* A column as read_sized() gave it, and how many values it has. */
typedef struct {
    Slice bytes;
    size_t count;
} Packed;

static inline Packed read_packed(Reader *reader, size_t count) {
    return (Packed){read_sized(reader), count};
}

/* Gives `count` integers, from the one at `first` on. False if the column is damaged. */
bool unpack_integers(Packed column, size_t first, size_t count, int64_t *out);

/* The index of the first that is at least `integer`, in a column of distinct ones in order. */
int unpack_find(Packed column, int64_t integer, size_t *out);

/*
** As unpack_integers(), for values, whose bytes are the column's or are put in the arena. Damage is
** SQLITE_CORRUPT_VTAB, with no message.
*/
int unpack_values(Packed column, size_t first, size_t count, Value *out, Arena *arena);

/*
** The same for values that may be the spellings of these times. Such a text is stored as a pattern
** and an offset from UTC, which rarely change. Other values are stored as they would be anyway.
*/
int pack_timed(Bytes *out, const Value *values, size_t count, const int64_t *times, Arena *scratch);

/* `times` has those of the values that are wanted. */
int unpack_timed(Packed column, size_t first, size_t count, const int64_t *times, Value *out,
                 Arena *arena);

/* ---- Rows ------------------------------------------------------------------------------------ */

/*
** Appends entries of a stream's log, of any kind and in any order, as columns. Their bodies come
** back byte for byte. It is SQLITE_CORRUPT_VTAB if a record cannot be read. It clears `scratch`.
*/
int pack_rows(Bytes *out, const Sortable *rows, size_t count, Arena *scratch);

/* The columns of integers that every row has, apart from its record. */
typedef enum {
    ROW_ID,
    ROW_TIME,
    ROW_CLOCK,
    ROW_BATCH,
    ROW_FLUSHED,
    ROW_TARGET,
    ROW_SHAPE,
    ROW_FIELDS
} RowField;

/* Reads packed rows, a span at a time. A column is decoded when it is first asked for. */
typedef struct {
    size_t total, width; /* how many rows there are, and values in the longest record */
    uint64_t flags, shape;
    Slice packed[ROW_FIELDS], records;

    size_t first, count;         /* the span */
    int64_t *fields[ROW_FIELDS]; /* of the span; ROW_ID, ROW_TIME and ROW_TARGET are always there */
    Value **values;
    Arena arena;
} PackedRows;

/*
** These give SQLITE_CORRUPT_VTAB, with no message, for damage. An `index` counts from the start of
** the span.
*/

/* The reader is all zero, or was used before. It borrows the bytes, and its span is empty. */
int packed_rows_open(PackedRows *rows, Slice bytes);

/* Moves to another span, which ends all that was given of the last. */
int packed_rows_seek(PackedRows *rows, size_t first, size_t count);

static inline Position packed_row_at(const PackedRows *rows, size_t index) {
    return (Position){rows->fields[ROW_TIME][index], rows->fields[ROW_ID][index]};
}

static inline EntryKind packed_row_kind(const PackedRows *rows, size_t index) {
    return (EntryKind)(rows->fields[ROW_TARGET][index] & 3);
}

/* The value at this place in a row's record. It is NULL past the end. */
int packed_row_value(PackedRows *rows, size_t index, size_t place, Value *out);

/* Adds some of the span's rows to a list, with no hashes. */
int packed_rows_copy(PackedRows *rows, size_t index, size_t count, Rows *out);

/*
** The same for rows that are only to be computed on, which is much quicker. The values after the
** key are as PACK_QUICKLY has them, and a new row's body is its record, with no header.
*/
int packed_rows_copy_quickly(PackedRows *rows, size_t index, size_t count, Rows *out);

/* It can be used again. */
void packed_rows_free(PackedRows *rows);

/* ---- Results --------------------------------------------------------------------------------- */

/*
** What most results lack, and is then NULL. A row's result may show more than its key: two values,
** which are mostly a text time and a unique value, and then a blob of the rest.
*/
enum { EXTRA_FIRST, EXTRA_SECOND, EXTRA_REST, EXTRA_SENT, EXTRA_SENT_SHOWN, EXTRA_COUNT };

/* More outputs than any result has. */
enum { MAX_PARTS = 2 * MAX_OUTPUTS };

/* A view's result, taken apart. */
typedef struct ResultParts {
    Position at;
    int64_t end, touched; /* of a window; else its time, and mostly 0 */
    uint64_t hash;        /* of its key; it is not packed */
    Slice key;
    Value *extras; /* NULL if it has none */
    uint32_t flags, count;
    Value *outputs; /* any past `count` are NULL */
} ResultParts;

static inline ResultParts *sorted_parts(const Sortable *sortable) {
    return (ResultParts *)sortable->item;
}

/* It owns the parts and their bytes. All zero is empty. */
typedef struct {
    Sortables sorted;
    Arena arena;
} PartsList;

void parts_clear(PartsList *list);
void parts_free(PartsList *list);

/* Roughly how many bytes they take in memory. */
size_t parts_size(const ResultParts *parts);

/* Replaces `out` with a block of 1 to MAX_PACKED results. It clears `scratch`. */
int pack_results(Bytes *out, const Sortable *parts, size_t count, Arena *scratch);

typedef struct {
    size_t count, width; /* how many results, and how many outputs each has */
    unsigned extras;     /* a bit for each that any of them has */
    Packed ids, times, flags, keys, lengths, touched;
    Reader values;
} PackedResults;

/* False if the block is damaged. */
bool packed_results_open(Slice block, PackedResults *out);

/* Which parts are wanted: the key, the extras, and each output. The last outputs share a bit. */
typedef uint32_t PartMask;
enum { PART_KEY_BIT = 1, PART_EXTRAS_BIT = 2 };
enum { PART_MASK_BITS = 22, ALL_PARTS = (1 << PART_MASK_BITS) - 1 };

static inline PartMask output_bit(size_t output) {
    return (PartMask)4 << (output < PART_MASK_BITS - 3 ? output : PART_MASK_BITS - 3);
}

/* Some of a block's results. What is not wanted of them is left empty or NULL. */
typedef struct {
    size_t first, count;
    const bool *chosen; /* NULL, or for each of the block's results, whether to take it */
    PartMask wanted;
} PartsChoice;

/* Adds them to the list. Damage is SQLITE_CORRUPT_VTAB, with no message. */
int unpack_results(const PackedResults *block, PartsChoice choice, PartsList *out, Arena *scratch);

/* ---- Parts of the codec that its users need too ---------------------------------------------- */

/* Room for an array, which is not zeroed; or NULL. */
void *arena_items(Arena *arena, size_t count, size_t size);

/* Bytes that follow their own size: the first leaves room for it, and the second fills it in. */
int sized_begin(Bytes *out, size_t *start);
int sized_end(Bytes *out, size_t start);

/* How many bits the number needs. */
static inline unsigned bits_in(uint64_t value) {
    return 63 - (unsigned)__builtin_clzll(value | 1) + (value != 0);
}
