/*
** Strips kept from one use to the next, under one budget for a whole connection. When that is
** spent, wide strips are folded first, and only then are those least recently used dropped.
*/
#pragma once

#include "base/map.h"
#include "define/record.h"
#include "engine/strip.h"

typedef struct CachedStrip CachedStrip;

typedef struct {
    CachedStrip *newest, *oldest;
} StripList;

/* All zero, apart from `budget`, is empty. */
typedef struct {
    size_t budget;   /* for all of the connection's caches */
    size_t reserved; /* of that, what the keys' clocks hold */
    size_t bytes, count;
    StripList loose, folded;
    int64_t hits, misses;
} StripCache;

/* The strips of one program, by key. All zero, apart from `cache`, is empty. */
typedef struct {
    StripCache *cache;
    Map by_key;
    Strip spare; /* for a key that gets none of its own */
} Strips;

/* The rows that a strip is to show: up to the entry `as_of`, and all between the two times. */
typedef struct {
    int64_t as_of, least, greatest;
} Extent;

/* The key's strip, which is started if it is new. It cannot be evicted until it is given back. */
int strips_take(Strips *strips, Program *program, Key key, Extent rows, Strip **out);

/* The same, but NULL if the key has none. It is left as it was. */
Strip *strips_take_cached(Strips *strips, const StreamDef *def, Key key);

/*
** Call on each step through keys in order of hash, to have the next strips on their way. The first
** is for a key some way ahead, and the second for one that is nearer.
*/
void strips_prefetch(const Strips *strips, uint64_t far_hash, uint64_t near_hash);

/* Gives back a strip that was taken. It is dropped unless `rc`, which is returned, is SQLITE_OK. */
int strips_give_back(Strips *strips, Strip *strip, int rc);

/* Drops those that may show an entry after this rowid. Their rowids must rise with each use. */
void strips_undo(Strips *strips, int64_t last_id);

void strips_clear(Strips *strips);

/* Gets under the budget. */
void strip_cache_shrink(StripCache *cache);
