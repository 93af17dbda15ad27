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
    Slice body;
} Entry;

/*
** An entry's header gives its position as a step from the entry before, or for the first, from
** zero. The low bit of the body's size says that the rowid is not simply the next.
*/
enum { ENTRY_HEADER_ROOM = 3 * MAX_VARINT };

/* Returns where the body goes. */
static inline uint8_t *put_entry_header(uint8_t *out, Position last, Position at, size_t size) {
    bool jumps = at.id != last.id + 1;
    out = put_varint(out, (uint64_t)size << 1 | jumps);
    if (jumps)
        out = put_signed(out, at.id - last.id);
    return put_signed(out, (int64_t)((uint64_t)at.time - (uint64_t)last.time));
}

typedef struct {
    Reader rest;
    Position last; /* of the entry last read */
} EntryReader;

static inline EntryReader entries_of(Slice bytes) {
    return (EntryReader){.rest = reader_of(bytes)};
}

/* False at the end, or if the bytes are damaged, which leaves `rest` bad. */
static inline bool read_entry(EntryReader *entries, Entry *out) {
    Reader *rest = &entries->rest;
    if (reader_done(rest))
        return false;
    uint64_t header = read_varint(rest);
    uint64_t id = (uint64_t)entries->last.id + (header & 1 ? (uint64_t)read_signed(rest) : 1);
    uint64_t time = (uint64_t)entries->last.time + (uint64_t)read_signed(rest);
    out->at = entries->last = (Position){(int64_t)time, (int64_t)id};
    out->body = read_slice(rest, header >> 1);
    if (id == 0 || id >= COUNT_LIMIT)
        reader_fail(rest);
    return !rest->bad;
}

/* Moves to the first entry with at least this rowid, among entries in rowid order. */
static inline void skip_entries(EntryReader *entries, int64_t id) {
    EntryReader here = *entries, ahead = here;
    for (Entry entry; read_entry(&ahead, &entry) && entry.at.id < id;)
        here = ahead;
    *entries = here;
}
