/* Integers as stored bytes, whatever the machine's byte order. */
#pragma once

#include "base/memory.h"

enum { MAX_VARINT = 10 };

/* Bytes that belong to someone else. */
typedef struct {
    const uint8_t *data;
    size_t size;
} Slice;

static inline bool slice_equal(Slice a, Slice b) {
    if (a.size != b.size || a.size > 8)
        return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    /* Most keys are this short, and comparing them here is cheaper than a call. */
    if (a.size >= 4)
        return !memcmp(a.data, b.data, 4) && !memcmp(a.data + a.size - 4, b.data + a.size - 4, 4);
    return a.size == 0 || (a.data[0] == b.data[0] && a.data[a.size / 2] == b.data[a.size / 2] &&
                           a.data[a.size - 1] == b.data[a.size - 1]);
}

/* The put functions write where there is known to be room, and return the end. */

static inline uint8_t *put_varint(uint8_t *out, uint64_t value) {
    for (; RARELY(value >= 0x80); value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

/* Moves the sign to the low bit, so that numbers near zero are small. */
static inline uint64_t zigzag(int64_t value) {
    return ((uint64_t)value << 1) ^ -((uint64_t)value >> 63);
}

static inline int64_t unzigzag(uint64_t value) {
    return (int64_t)((value >> 1) ^ -(value & 1));
}

static inline uint8_t *put_signed(uint8_t *out, int64_t value) {
    return put_varint(out, zigzag(value));
}

/* A size, and flags that take a byte only if any is set. */
static inline uint8_t *put_flagged_size(uint8_t *out, size_t size, uint8_t flags) {
    out = put_varint(out, (uint64_t)size << 1 | (flags != 0));
    if (flags)
        *out++ = flags;
    return out;
}

static inline size_t varint_size(uint64_t value) {
    return value < 0x80 ? 1 : (size_t)(70 - __builtin_clzll(value)) / 7;
}

static inline uint64_t little_endian(uint64_t value) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(value);
#else
    return value;
#endif
}

static inline uint8_t *put_fixed(uint8_t *out, uint64_t value) {
    value = little_endian(value);
    memcpy(out, &value, 8);
    return out + 8;
}

static inline uint8_t *put_slice(uint8_t *out, Slice slice) {
    size_t size = slice.size;
    /* Most are a few bytes, for which two moves that overlap are much cheaper than a call. */
    if (RARELY(size > 32)) {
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

static inline uint64_t get_fixed(const uint8_t *in) {
    uint64_t value;
    memcpy(&value, in, 8);
    return little_endian(value);
}

static inline uint64_t get_four(const uint8_t *in) {
    return in[0] | (uint64_t)in[1] << 8 | (uint64_t)in[2] << 16 | (uint64_t)in[3] << 24;
}

/* Reads bytes that may be damaged. Reading past the end yields zeros and sets `bad`. */
typedef struct {
    const uint8_t *at, *end;
    bool bad;
} Reader;

static inline Reader reader_of(Slice slice) {
    return (Reader){slice.data, slice.size ? slice.data + slice.size : slice.data, false};
}

static inline bool reader_done(const Reader *reader) {
    return reader->at == reader->end;
}

static inline void reader_fail(Reader *reader) {
    reader->bad = true;
    reader->at = reader->end;
}

static inline uint8_t read_byte(Reader *reader) {
    if (USUALLY(!reader_done(reader)))
        return *reader->at++;
    reader_fail(reader);
    return 0;
}

static inline uint64_t read_varint(Reader *reader) {
    if (USUALLY(!reader_done(reader) && *reader->at < 0x80))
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

static inline int64_t read_signed(Reader *reader) {
    return unzigzag(read_varint(reader));
}

static inline uint64_t read_flagged_size(Reader *reader, uint8_t *flags) {
    uint64_t value = read_varint(reader);
    *flags = value & 1 ? read_byte(reader) : 0;
    return value >> 1;
}

/* A rowid or a count is small enough that adding a few cannot overflow. */
#define COUNT_LIMIT ((uint64_t)1 << 56)

static inline int64_t read_count(Reader *reader) {
    uint64_t value = read_varint(reader);
    if (value < COUNT_LIMIT)
        return (int64_t)value;
    reader_fail(reader);
    return 0;
}

static inline Slice read_slice(Reader *reader, uint64_t size) {
    if (RARELY(size > (uint64_t)(reader->end - reader->at))) {
        reader_fail(reader);
        size = 0;
    }
    Slice slice = {reader->at, size};
    if (size)
        reader->at += size;
    return slice;
}

/* Bytes that follow their own length. */
static inline Slice read_sized(Reader *reader) {
    return read_slice(reader, read_varint(reader));
}

static inline Slice read_rest(Reader *reader) {
    return read_slice(reader, (uint64_t)(reader->end - reader->at));
}

static inline uint64_t read_fixed(Reader *reader) {
    Slice slice = read_slice(reader, 8);
    return slice.size ? get_fixed(slice.data) : 0;
}

/* A growable string of bytes. */
typedef ARRAY(uint8_t) Bytes;

static inline Slice bytes_slice(const Bytes *bytes) {
    return (Slice){bytes->items, bytes->count};
}

/* Where to put up to `size` more bytes, or NULL. Follow with bytes_end(). */
static inline uint8_t *bytes_room(Bytes *bytes, size_t size) {
    if (array_reserve(bytes, bytes->count + size + 1) != SQLITE_OK)
        return NULL;
    return bytes->items + bytes->count;
}

static inline void bytes_end(Bytes *bytes, const uint8_t *end) {
    bytes->count = (size_t)(end - bytes->items);
}

static inline int bytes_append(Bytes *bytes, Slice slice) {
    uint8_t *out = bytes_room(bytes, slice.size);
    if (!out)
        return SQLITE_NOMEM;
    bytes_end(bytes, put_slice(out, slice));
    return SQLITE_OK;
}

static inline int bytes_assign(Bytes *bytes, Slice slice) {
    bytes->count = 0;
    return bytes_append(bytes, slice);
}
