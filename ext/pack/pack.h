/*
** Packed columns: many values of one column, stored together in few bits. The log, the buffer's
** runs and the views' results all use them. docs/format-blocks.md gives the bytes.
**
** - Every value comes back exactly: its type, the bits of a REAL, and the JSON subtype.
** - A column starts with its own size, so read_sized() takes one or passes over it. It does not
**   store its count of values. The caller does, and checks it against MAX_PACKED.
** - Any span of a column can be decoded alone. One value costs about as much as fifty in bulk.
** - A column of a few values is bigger than those values in a record.
*/
#pragma once

#include "base/base.h"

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

/*
** The same for values, whose bytes are the column's or are put in the arena. Damage is
** SQLITE_CORRUPT_VTAB, with no message.
*/
int unpack_values(Packed column, size_t first, size_t count, Value *out, Arena *arena);

/* Bytes that follow their own size: the first leaves room for it, and the second fills it in. */
int sized_begin(Bytes *out, size_t *start);
int sized_end(Bytes *out, size_t start);

/* How many bits the number needs. */
static inline unsigned bits_in(uint64_t value) {
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}
