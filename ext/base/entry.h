/*
** An entry is the unit of everything stored: a rowid, a time and a body. The log, the buffer and
** the results are all blocks of entries.
*/
#pragma once

#include "base/bytes.h"

/* A place in range order. */
typedef struct {
    int64_t time, id;
} Position;

/* No row has either rowid, so these lie before and after every row with that time. */
static inline Position start_of(int64_t time) {
    return (Position){time, 0};
}

static inline Position end_of(int64_t time) {
    return (Position){time, INT64_MAX};
}

static inline bool position_less(Position a, Position b) {
    return a.time < b.time || (a.time == b.time && a.id < b.id);
}

typedef struct {
    Position at;
    Slice whole; /* as stored */
    Slice body;
} Entry;

enum { ENTRY_HEADER_ROOM = 3 * MAX_VARINT };

/* An entry is begun, given its body, and ended. Beginning returns where the body goes. */
static inline uint8_t *entry_begin(uint8_t *start, Position at) {
    return put_signed(put_varint(start + 1, (uint64_t)at.id), at.time);
}

/* Fills in the length, which usually takes the one byte left for it. Returns the new end. */
static inline uint8_t *entry_end(uint8_t *start, uint8_t *end) {
    size_t size = (size_t)(end - start) - 1;
    if (size < 0x80) {
        *start = (uint8_t)size;
        return end;
    }
    uint8_t length[MAX_VARINT];
    size_t width = (size_t)(put_varint(length, size) - length);
    memmove(start + width, start + 1, size);
    memcpy(start, length, width);
    return start + width + size;
}

/* False at the end, or if the bytes are damaged, which leaves the reader `bad`. */
static inline bool read_entry(Reader *reader, Entry *out) {
    if (reader_done(reader))
        return false;
    const uint8_t *start = reader->at;
    Reader fields = reader_of(read_sized(reader));
    out->at.id = read_count(&fields);
    out->at.time = read_signed(&fields);
    out->body = read_rest(&fields);
    out->whole = (Slice){start, (size_t)(reader->at - start)};
    if (fields.bad || out->at.id == 0)
        reader_fail(reader);
    return !reader->bad;
}

/* Moves to the first entry with at least this rowid, among entries in rowid order. */
static inline void skip_entries(Reader *reader, int64_t id) {
    while (!reader_done(reader)) {
        Reader ahead = *reader;
        Reader fields = reader_of(read_sized(&ahead));
        if (read_count(&fields) >= id || fields.bad)
            return;
        *reader = ahead;
    }
}
