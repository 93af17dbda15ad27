/*
** Integers and strings as stored bytes, whatever the machine's byte order, and the entries that
** blocks are made of.
**
** A varint has seven bits in each byte, the lowest first, and a fixed is eight bytes,
** little-endian. Most of these run several times for each row, and are meant to be inlined when the
** library is linked.
*/
#include "base/base.h"

/* ---- Writing --------------------------------------------------------------------------------- */

static uint64_t little_endian(uint64_t value) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(value);
#else
    return value;
#endif
}

uint64_t zigzag(int64_t value) {
    return ((uint64_t)value << 1) ^ -((uint64_t)value >> 63);
}

inline uint8_t *put_varint(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

uint8_t *put_signed(uint8_t *out, int64_t value) {
    return put_varint(out, zigzag(value));
}

size_t varint_size(uint64_t value) {
    return value < 0x80 ? 1 : (size_t)(70 - __builtin_clzll(value)) / 7;
}

uint8_t *put_fixed(uint8_t *out, uint64_t value) {
    value = little_endian(value);
    memcpy(out, &value, 8);
    return out + 8;
}

inline uint8_t *put_slice(uint8_t *out, Slice slice) {
    size_t size = slice.size;
    /* Most are a few bytes, for which two moves that overlap are much cheaper than a call. */
    if (size > 32) {
        memcpy(out, slice.data, size);
    } else if (size >= 16) {
        memcpy(out, slice.data, 16);
        memcpy(out + size - 16, slice.data + size - 16, 16);
    } else if (size >= 8) {
        memcpy(out, slice.data, 8);
        memcpy(out + size - 8, slice.data + size - 8, 8);
    } else if (size >= 4) {
        memcpy(out, slice.data, 4);
        memcpy(out + size - 4, slice.data + size - 4, 4);
    } else if (size > 0) {
        out[0] = slice.data[0];
        out[size / 2] = slice.data[size / 2];
        out[size - 1] = slice.data[size - 1];
    }
    return out + size;
}

inline uint8_t *bytes_room(Bytes *bytes, size_t size) {
    if (array_reserve(bytes, bytes->count + size + 1) != SQLITE_OK)
        return NULL;
    return bytes->items + bytes->count;
}

void bytes_end(Bytes *bytes, const uint8_t *end) {
    bytes->count = (size_t)(end - bytes->items);
}

inline int bytes_append(Bytes *bytes, Slice slice) {
    uint8_t *out = bytes_room(bytes, slice.size);
    if (!out)
        return SQLITE_NOMEM;
    bytes_end(bytes, put_slice(out, slice));
    return SQLITE_OK;
}

int bytes_assign(Bytes *bytes, Slice slice) {
    bytes->count = 0;
    return bytes_append(bytes, slice);
}

/* ---- Reading --------------------------------------------------------------------------------- */

int64_t unzigzag(uint64_t value) {
    return (int64_t)((value >> 1) ^ -(value & 1));
}

uint64_t get_fixed(const uint8_t *in) {
    uint64_t value;
    memcpy(&value, in, 8);
    return little_endian(value);
}

uint64_t get_four(const uint8_t *in) {
    return in[0] | (uint64_t)in[1] << 8 | (uint64_t)in[2] << 16 | (uint64_t)in[3] << 24;
}

inline bool slice_equal(Slice a, Slice b) {
    if (a.size != b.size || a.size > 32)
        return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    /* Most keys are this short, and comparing them here is cheaper than a call. */
    if (a.size > 16)
        return !memcmp(a.data, b.data, 16) &&
               !memcmp(a.data + a.size - 16, b.data + a.size - 16, 16);
    if (a.size > 8)
        return !memcmp(a.data, b.data, 8) && !memcmp(a.data + a.size - 8, b.data + a.size - 8, 8);
    if (a.size >= 4)
        return !memcmp(a.data, b.data, 4) && !memcmp(a.data + a.size - 4, b.data + a.size - 4, 4);
    return a.size == 0 || (a.data[0] == b.data[0] && a.data[a.size / 2] == b.data[a.size / 2] &&
                           a.data[a.size - 1] == b.data[a.size - 1]);
}

Reader reader_of(Slice slice) {
    return (Reader){slice.data, slice.size ? slice.data + slice.size : slice.data, false};
}

void reader_fail(Reader *reader) {
    reader->bad = true;
    reader->at = reader->end;
}

uint8_t read_byte(Reader *reader) {
    if (!reader_done(reader))
        return *reader->at++;
    reader_fail(reader);
    return 0;
}

inline uint64_t read_varint(Reader *reader) {
    if (!reader_done(reader) && *reader->at < 0x80)
        return *reader->at++;
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !reader_done(reader); shift += 7) {
        uint8_t byte = *reader->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader_fail(reader);
    return 0;
}

int64_t read_signed(Reader *reader) {
    return unzigzag(read_varint(reader));
}

inline int64_t read_count(Reader *reader) {
    uint64_t value = read_varint(reader);
    if (value < COUNT_LIMIT)
        return (int64_t)value;
    reader_fail(reader);
    return 0;
}

inline Slice read_slice(Reader *reader, uint64_t size) {
    if (size > (uint64_t)(reader->end - reader->at)) {
        reader_fail(reader);
        size = 0;
    }
    Slice slice = {reader->at, size};
    if (size)
        reader->at += size;
    return slice;
}

Slice read_sized(Reader *reader) {
    return read_slice(reader, read_varint(reader));
}

Slice read_rest(Reader *reader) {
    return read_slice(reader, (uint64_t)(reader->end - reader->at));
}

uint64_t read_fixed(Reader *reader) {
    Slice slice = read_slice(reader, 8);
    return slice.size ? get_fixed(slice.data) : 0;
}

/* ---- Entries --------------------------------------------------------------------------------- */

/*
** An entry's header gives its position as a step from the entry before, or for the first, from
** zero. The low bit of the body's size says that the rowid is not simply the next.
*/
inline uint8_t *put_entry_header(uint8_t *out, Position last, Position at, size_t size) {
    bool jumps = at.id != last.id + 1;
    out = put_varint(out, (uint64_t)size << 1 | jumps);
    if (jumps)
        out = put_signed(out, at.id - last.id);
    return put_signed(out, (int64_t)((uint64_t)at.time - (uint64_t)last.time));
}

EntryReader entries_of(Slice bytes) {
    return (EntryReader){.rest = reader_of(bytes)};
}

inline bool read_entry(EntryReader *entries, Entry *out) {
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

void skip_entries(EntryReader *entries, int64_t id) {
    EntryReader here = *entries, ahead = here;
    for (Entry entry; read_entry(&ahead, &entry) && entry.at.id < id;)
        here = ahead;
    *entries = here;
}
