/*
** Keeps strips within memory. Whatever a strip gives up is loaded again if it is needed.
**
** Each strip is trimmed after a job, to about what the next will need. Strips are then kept under
** one budget for a whole connection. When that is spent, wide strips are folded first, and only
** then are those least recently used dropped.
*/
#include "engine/internal.h"

/* ---- Trimming one strip ---------------------------------------------------------------------- */

/* From the first slot that the last ranges or their anchor used, to the last. */
static Edges find_extent(Strip *strip) {
    Edges extent = {strip->anchor, strip->anchor};
    for (int range = 0; range < strip->program->question->range_count; range++) {
        const Edges *edges = strip_edges(strip, range);
        extent.low = edges->low < extent.low ? edges->low : extent.low;
        extent.high = edges->high > extent.high ? edges->high : extent.high;
    }
    extent.low = extent.low < strip->count ? extent.low : strip->count - 1;
    return extent;
}

/* A new row revises the anchors that look ahead to it, and their ranges start that much earlier. */
static int64_t first_needed(Strip *strip, int64_t low) {
    const Question *question = strip->program->question;
    Wide time = question->shape == SHAPE_GRID ? question->life.after : 0;
    int64_t rows = 0;
    for (int i = 0; i < question->range_count && !question_has_windows(question); i++) {
        const RangeDef *range = &question->ranges[i];
        if (range->rows_after < ALL_ROWS)
            rows = range->rows_after > rows ? range->rows_after : rows;
        else
            time = wide_max(time, range->after);
    }
    if (time > 0)
        low = strip_find(strip, position_at(strip_at(strip, low).time - time), low);
    return low - rows;
}

/* Some more rows stay for late ones, and a cut is made only when it is long enough to pay. */
int trim_behind(Strip *strip) {
    if (strip->count <= 2 * (int64_t)SKIP_ROWS)
        return SQLITE_OK;
    int64_t needed = first_needed(strip, find_extent(strip).low);
    int64_t kept = strip->count - needed;
    kept += kept / 8 + SKIP_ROWS;
    int64_t cut = strip->count - kept, slack = kept < TRIM_ROWS ? kept : TRIM_ROWS + kept / 4;
    if (cut <= slack)
        return SQLITE_OK;
    TRY(strip_make_gap(strip, strip_at(strip, 0), strip_at(strip, cut), NULL));
    strip_shrink(strip, 4 * (size_t)strip->count + 8 * (size_t)TRIM_ROWS);
    return SQLITE_OK;
}

int trim_ahead(Strip *strip) {
    int64_t cut = find_extent(strip).high + TRIM_ROWS;
    if (strip->count - cut <= 4 * (int64_t)TRIM_ROWS)
        return SQLITE_OK;
    return strip_make_gap(strip, strip_at(strip, cut), TOP, NULL);
}

static bool is_near(int64_t index, int64_t edge) {
    return index >= edge - EDGE_ROWS / 2 && index < edge + EDGE_ROWS;
}

static bool may_fold(Strip *strip, int64_t index) {
    if (is_near(index, strip->count) || is_near(index, strip->anchor))
        return false;
    for (int range = 0; range < strip->program->question->range_count; range++) {
        const Edges *edges = strip_edges(strip, range);
        if (is_near(index, edges->low) || is_near(index, edges->high) ||
            (index >= edges->low && index < edges->high &&
             !program_uses_partials(strip->program, range)))
            return false;
    }
    const Gap *gap = strip_gap_at(strip, strip_at(strip, index));
    return !gap || gap->partial;
}

static int fold_slots(Strip *strip, int64_t low, int64_t high) {
    Partial *partial;
    TRY(partial_new(strip->program, &partial));
    int rc = partial_add_slots(strip->program, partial, strip_cells(strip), low, high);
    if (rc != SQLITE_OK) {
        partial_free(partial);
        return rc;
    }
    return strip_make_gap(strip, strip_at(strip, low), strip_at(strip, high), partial);
}

/*
** Folds some slots in pieces, from the back so that the earlier indexes hold. A few dozen pieces at
** most keep searches short, and small ones are cheap to load again when an edge reaches them.
*/
static int fold_in_pieces(Strip *strip, int64_t low, int64_t high) {
    enum { PIECES = 16 };
    strip_rank_gaps(strip);
    int64_t rows = (strip_rank(strip, high) - strip_rank(strip, low)) / PIECES;
    rows = rows > PARTIAL_ROWS ? rows : PARTIAL_ROWS;
    while (high - low > 1) {
        int64_t start = strip_index_of_rank(strip, strip_rank(strip, high) - rows);
        start = start < low ? low : start < high ? start : high - 1;
        if (high - start > 1 && strip_rank(strip, high) - strip_rank(strip, start) >= EDGE_ROWS) {
            TRY(fold_slots(strip, start, high));
            strip_rank_gaps(strip);
        }
        high = start;
    }
    return SQLITE_OK;
}

int trim_by_folding(Strip *strip) {
    bool folds = false;
    for (int range = 0; range < strip->program->question->range_count; range++)
        folds |= program_uses_partials(strip->program, range);
    for (int64_t high = folds ? strip->count - 1 : 0; high > 0;) {
        int64_t low = high;
        while (low > 0 && may_fold(strip, low - 1))
            low--;
        if (high - low > 1)
            TRY(fold_in_pieces(strip, low, high));
        high = low - 1;
    }
    strip_shrink(strip, (size_t)strip->count / 2);
    return SQLITE_OK;
}

/* ---- The cache ------------------------------------------------------------------------------- */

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

static void drop_strip(CachedStrip *cached) {
    map_remove(&cached->owner->by_key, &cached->node);
    free_strip(cached);
}

/* Keys mostly take turns in one order, so those that followed this one last time come next. */
static void prefetch_followers(const CachedStrip *cached) {
    enum { LINE = 64, LAST_LINES = 3 };
    const CachedStrip *next = cached->newer;
    if (!next)
        return;
    size_t used = (size_t)next->strip.count * next->strip.slot_size;
    for (size_t back = LINE; back <= used && back <= (size_t)LAST_LINES * LINE; back += LINE)
        prefetch(next->strip.slots.items + used - back, LINE);
    prefetch(next->strip.gaps.items, sizeof(Gap));
    for (size_t at = 0; next->newer && at < sizeof *next; at += LINE)
        prefetch((const char *)next->newer + at, 1);
}

Strip *strips_take_cached(Strips *strips, const StreamDef *def, Key key) {
    CachedStrip *cached = map_first(&strips->by_key, key.hash);
    while (cached && !key_equal(def, (Slice){cached->key, cached->key_size}, key.bytes))
        cached = map_next(&cached->node);
    if (!cached)
        return NULL;
    prefetch_followers(cached);
    unlink_strip(cached);
    return &cached->strip;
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
static bool admits_newcomer(const StripCache *cache) {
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
    if (admits_newcomer(strips->cache))
        return add_strip(strips, program, key, out);
    if (!strips->spare.program)
        strips->spare = strip_of(program);
    *out = &strips->spare;
    return SQLITE_OK;
}

int strips_take(Strips *strips, Program *program, Key key, const Input *rows, Strip **out) {
    *out = strips_take_cached(strips, program->question->members, key);
    if (*out) {
        ASSERT((*out)->as_of <= rows->as_of);
        (*out)->as_of = rows->as_of;
        strips->cache->hits++;
        return SQLITE_OK;
    }
    strips->cache->misses++;
    TRY(new_strip(strips, program, key, out));
    int rc = strip_start(*out, rows);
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
static void fold_strip(CachedStrip *cached) {
    if (trim_by_folding(&cached->strip) != SQLITE_OK) {
        drop_strip(cached);
        return;
    }
    cached->folded_count = cached->strip.count + 1;
    count_bytes(cached);
    unlink_strip(cached);
    link_newest(&cached->owner->cache->folded, cached);
}

void strip_cache_shrink(StripCache *cache) {
    while (cache->bytes > limit_of(cache) && cache->loose.oldest)
        fold_strip(cache->loose.oldest);
    /* One strip stays whatever its size, or a single wide range would be loaded for every row. */
    while (cache->bytes > limit_of(cache) && cache->folded.oldest != cache->folded.newest)
        drop_strip(cache->folded.oldest);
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
        drop_strip(cached);
        return rc;
    }
    cached->used = cache->hits + cache->misses;
    bool tight = cached->folded_count && strip->count < cached->folded_count + PARTIAL_ROWS;
    count_bytes(cached);
    link_newest(tight ? &cache->folded : &cache->loose, cached);
    strip_cache_shrink(cache);
    return SQLITE_OK;
}

static void undo_in(const StripList *list, const Strips *strips, int64_t last_id, bool in_order) {
    for (CachedStrip *cached = list->newest, *older; cached; cached = older) {
        older = cached->older;
        if (cached->owner == strips && cached->strip.as_of > last_id)
            drop_strip(cached);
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
