#include "engine/strip_cache.h"

#include "base/tuning.h"
#include "engine/tidy.h"

struct CachedStrip {
    MapNode node;
    Strips *owner;
    StripList *list; /* NULL while it is taken */
    CachedStrip *newer, *older;
    Strip strip;
    size_t bytes;         /* as last counted */
    int64_t used;         /* the cache's count of uses, at its last */
    int64_t folded_count; /* how many slots its last folding left, or 0 */
    size_t key_size;
    uint8_t key[];
};

static void unlink_strip(CachedStrip *cached) {
    StripList *list = cached->list;
    if (!list)
        return;
    *(cached->newer ? &cached->newer->older : &list->newest) = cached->older;
    *(cached->older ? &cached->older->newer : &list->oldest) = cached->newer;
    cached->list = NULL;
}

static void link_newest(StripList *list, CachedStrip *cached) {
    cached->list = list;
    cached->newer = NULL;
    cached->older = list->newest;
    *(list->newest ? &list->newest->newer : &list->oldest) = cached;
    list->newest = cached;
}

static void free_strip(void *object) {
    CachedStrip *cached = object;
    cached->owner->cache->bytes -= cached->bytes;
    cached->owner->cache->count--;
    unlink_strip(cached);
    strip_free(&cached->strip);
    sqlite3_free(cached);
}

static void drop(CachedStrip *cached) {
    map_remove(&cached->owner->by_key, &cached->node);
    free_strip(cached);
}

Strip *strips_take_cached(Strips *strips, const StreamDef *def, Key key) {
    CachedStrip *cached = map_first(&strips->by_key, key.hash);
    while (cached && !key_equal(def, (Slice){cached->key, cached->key_size}, key.bytes))
        cached = map_next(&cached->node);
    if (!cached)
        return NULL;
    unlink_strip(cached);
    return &cached->strip;
}

void strips_prefetch(const Strips *strips, uint64_t far_hash, uint64_t near_hash) {
    if (strips->by_key.size)
        prefetch_all(*map_slot(&strips->by_key, far_hash), sizeof(CachedStrip));
    const CachedStrip *near = map_first(&strips->by_key, near_hash);
    if (!near || near->strip.count == 0)
        return;
    prefetch(near->newer, offsetof(CachedStrip, strip));
    prefetch(near->older, offsetof(CachedStrip, strip));
    prefetch(near->strip.gaps.items, sizeof(Gap));
    for (int64_t i = near->strip.count - 1; i >= 0 && i >= near->strip.count - 8; i -= 2)
        prefetch(strip_slot(&near->strip, i), sizeof(Slot));
}

/* A quarter of the budget is left for the buffers' copies of blocks, and their filters. */
static size_t limit_of(const StripCache *cache) {
    size_t limit = cache->budget - cache->budget / 4;
    return limit > cache->reserved ? limit - cache->reserved : 0;
}

/*
** Keys often take turns. If more do than fit, dropping the oldest strip would lose each one just
** before its next use. So most newcomers go without, unless the oldest has long been idle.
*/
static bool has_room(const StripCache *cache) {
    enum { ONE_IN = 32, IDLE_TURNS = 16 };
    const CachedStrip *oldest = cache->folded.oldest;
    return cache->bytes < limit_of(cache) / 16 * 15 || !oldest || cache->misses % ONE_IN == 0 ||
           cache->hits + cache->misses - oldest->used > IDLE_TURNS * (int64_t)cache->count;
}

static int add_strip(Strips *strips, Program *program, Key key, Strip **out) {
    CachedStrip *cached = sqlite3_malloc64(sizeof *cached + key.bytes.size);
    if (!cached)
        return SQLITE_NOMEM;
    *cached = (CachedStrip){.node = {.hash = key.hash},
                            .owner = strips,
                            .strip = strip_of(program),
                            .key_size = key.bytes.size};
    put_slice(cached->key, key.bytes);
    if (map_add(&strips->by_key, &cached->node) != SQLITE_OK) {
        sqlite3_free(cached);
        return SQLITE_NOMEM;
    }
    strips->cache->count++;
    *out = &cached->strip;
    return SQLITE_OK;
}

static int new_strip(Strips *strips, Program *program, Key key, Strip **out) {
    if (has_room(strips->cache))
        return add_strip(strips, program, key, out);
    if (!strips->spare.program)
        strips->spare = strip_of(program);
    *out = &strips->spare;
    return SQLITE_OK;
}

int strips_take(Strips *strips, Program *program, Key key, Extent rows, Strip **out) {
    *out = strips_take_cached(strips, program->question->members, key);
    if (*out) {
        ASSERT((*out)->as_of <= rows.as_of);
        (*out)->as_of = rows.as_of;
        strips->cache->hits++;
        return SQLITE_OK;
    }
    strips->cache->misses++;
    TRY(new_strip(strips, program, key, out));
    int rc = strip_start(*out, rows.as_of, rows.least, rows.greatest);
    return rc == SQLITE_OK ? rc : strips_give_back(strips, *out, rc);
}

static void count_bytes(CachedStrip *cached) {
    enum { OVERHEAD = 96 }; /* roughly, its place in the map and what the allocator adds */
    StripCache *cache = cached->owner->cache;
    cache->bytes -= cached->bytes;
    cached->bytes = OVERHEAD + sizeof *cached + cached->key_size + strip_bytes(&cached->strip);
    cache->bytes += cached->bytes;
}

/* Folding only saves memory, so a strip that fails at it is just dropped. */
static void fold(CachedStrip *cached) {
    if (tidy_fold(&cached->strip) != SQLITE_OK) {
        drop(cached);
        return;
    }
    cached->folded_count = cached->strip.count + 1;
    count_bytes(cached);
    unlink_strip(cached);
    link_newest(&cached->owner->cache->folded, cached);
}

void strip_cache_shrink(StripCache *cache) {
    while (cache->bytes > limit_of(cache) && cache->loose.oldest)
        fold(cache->loose.oldest);
    /* One strip stays whatever its size, or a single wide range would be loaded for every row. */
    while (cache->bytes > limit_of(cache) && cache->folded.oldest != cache->folded.newest)
        drop(cache->folded.oldest);
}

int strips_give_back(Strips *strips, Strip *strip, int rc) {
    StripCache *cache = strips->cache;
    if (strip == &strips->spare) {
        strip_clear(strip);
        strip_shrink(strip, 8 * (size_t)TRIM_ROWS);
        return rc;
    }
    CachedStrip *cached = (CachedStrip *)((char *)strip - offsetof(CachedStrip, strip));
    if (rc != SQLITE_OK) {
        drop(cached);
        return rc;
    }
    cached->used = cache->hits + cache->misses;
    bool tight = cached->folded_count && strip->count < cached->folded_count + FOLD_SIZE;
    count_bytes(cached);
    link_newest(tight ? &cache->folded : &cache->loose, cached);
    strip_cache_shrink(cache);
    return SQLITE_OK;
}

static void undo_in(const StripList *list, const Strips *strips, int64_t last_id, bool in_order) {
    for (CachedStrip *cached = list->newest, *older; cached; cached = older) {
        older = cached->older;
        if (cached->owner == strips && cached->strip.as_of > last_id)
            drop(cached);
        else if (cached->owner == strips && in_order)
            return;
    }
}

/* A strip joins the folded ones when it is folded, so those are not in the order of their use. */
void strips_undo(Strips *strips, int64_t last_id) {
    undo_in(&strips->cache->loose, strips, last_id, true);
    undo_in(&strips->cache->folded, strips, last_id, false);
}

void strips_clear(Strips *strips) {
    map_free(&strips->by_key, free_strip);
    if (strips->spare.program)
        strip_free(&strips->spare);
    *strips = (Strips){.cache = strips->cache};
}
