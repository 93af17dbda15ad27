/* The keys under which a run's blocks are stored. They sort as bytes. */
#pragma once

#include "base/entry.h"
#include "base/sort.h"

/* A place in a run's order. */
typedef struct {
    uint64_t hash;
    Position at;
} Spot;

#define FIRST_SPOT ((Spot){0, {INT64_MIN, INT64_MIN}})
#define LAST_SPOT ((Spot){UINT64_MAX, {INT64_MAX, INT64_MAX}})

static inline bool spot_less(Spot a, Spot b) {
    return a.hash < b.hash || (a.hash == b.hash && position_less(a.at, b.at));
}

/* A run has its rows by their key's hash, and their positions by their unique value's. */
typedef enum { SECTION_ROWS, SECTION_UNIQUE, SECTION_COUNT } Section;

/* A run, or one of the pieces from which it is being rebuilt. */
typedef struct {
    uint64_t name;
    uint32_t piece; /* 0 for the run itself */
} RunName;

/* Where each part of a key ends. */
enum { KEY_STREAM = 8, KEY_NAME = 16, KEY_PIECE = 20, KEY_SECTION = 21, KEY_BYTES = 45 };
enum { SPOT_BYTES = KEY_BYTES - KEY_SECTION };

typedef struct {
    uint8_t bytes[KEY_BYTES];
} BlockKey;

static inline uint8_t *put_big_endian(uint8_t *out, uint64_t value) {
    return put_fixed(out, __builtin_bswap64(value));
}

static inline uint64_t get_big_endian(const uint8_t *in) {
    return __builtin_bswap64(get_fixed(in));
}

static inline uint8_t *put_spot(uint8_t *out, Spot spot) {
    out = put_big_endian(put_big_endian(out, spot.hash), signed_key(spot.at.time));
    return put_big_endian(out, signed_key(spot.at.id));
}

static inline Spot get_spot(const uint8_t *in) {
    return (Spot){get_big_endian(in),
                  {(int64_t)signed_key((int64_t)get_big_endian(in + 8)),
                   (int64_t)signed_key((int64_t)get_big_endian(in + 16))}};
}

/* A block's key ends with the last spot that it covers. */
static inline BlockKey block_key(uint64_t stream, RunName run, Section section, Spot last) {
    BlockKey key;
    put_big_endian(put_big_endian(key.bytes, stream), run.name);
    put_big_endian(key.bytes + KEY_NAME, (uint64_t)run.piece << 32);
    key.bytes[KEY_PIECE] = (uint8_t)section;
    put_spot(key.bytes + KEY_SECTION, last);
    return key;
}

/* Blocks to store together: each is its key, its size as 8 bytes, and its bytes. */
static inline bool read_keyed_block(Reader *batch, Slice *key, Slice *block) {
    *key = read_slice(batch, KEY_BYTES);
    *block = read_slice(batch, read_fixed(batch));
    return !batch->bad;
}

/* Says whether the blocks whose keys start with these KEY_PIECE bytes are still of use. */
typedef struct {
    bool (*keeps)(const void *context, const uint8_t *key);
    const void *context;
} Collector;
