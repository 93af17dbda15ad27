/* Hashes and checksums: XXH3, whose output is fixed for good. */
#pragma once

#include "base/bytes.h"

enum { CHECKSUM_BYTES = 8 };

uint64_t hash_bytes(Slice bytes, uint64_t seed);
uint64_t hash_integer(uint64_t value, uint64_t seed);

/* Appends the checksum of the bytes from `start` on. The seed ties them to their place. */
int checksum_append(Bytes *bytes, size_t start, uint64_t seed);

/* Takes the checksum off the end, and says whether it was right. */
bool checksum_strip(Slice *bytes, uint64_t seed);
