#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

OUT_OF_LINE static uint64_t hash_many_bytes(Slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

/* Most keys and rows are short, and for those the compiler can leave out most of the function. */
FLATTEN uint64_t hash_bytes(Slice bytes, uint64_t seed) {
    if (bytes.size > 16)
        return hash_many_bytes(bytes, seed);
    return XXH3_64bits_withSeed(bytes.size ? (const void *)bytes.data : "", bytes.size, seed);
}

uint64_t hash_integer(uint64_t value, uint64_t seed) {
    uint8_t bytes[8];
    put_fixed(bytes, value);
    return XXH3_64bits_withSeed(bytes, sizeof bytes, seed);
}

int checksum_append(Bytes *bytes, size_t start, uint64_t seed) {
    uint8_t *out = bytes_room(bytes, CHECKSUM_BYTES);
    if (!out)
        return SQLITE_NOMEM;
    Slice covered = {bytes->items + start, bytes->count - start};
    bytes_end(bytes, put_fixed(out, hash_bytes(covered, seed)));
    return SQLITE_OK;
}

bool checksum_strip(Slice *bytes, uint64_t seed) {
    if (bytes->size < CHECKSUM_BYTES)
        return false;
    bytes->size -= CHECKSUM_BYTES;
    return get_fixed(bytes->data + bytes->size) == hash_bytes(*bytes, seed);
}
