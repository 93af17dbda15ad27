/*
** A strip is what memory holds of one key's rows: an array of slots in range order.
**
** An interval whose rows are not loaded is a gap, and has one slot as its placeholder. A gap is
** folded if it has the partial aggregate of its rows, which lets a range reach across it. So a wide
** range needs only the rows at its two edges. Any rows may be turned into a gap at any time,
** because they can be read again from the key's source.
**
** Each strip is trimmed after a job, to about what the next will need. Strips are then cached under
** one budget for a whole connection. When that is spent, wide strips are folded first, and only
** then are those least recently used dropped.
*/
#include "engine/internal.h"

OUT_OF_LINE __attribute__((pure)) int64_t strip_search(const Strip *strip, Position at,
                                                       int64_t hint) {
    /* A late row mostly lands this close, and a walk mispredicts just once. */
    enum { NEAR_SLOTS = 16 };
    int64_t low = hint < strip->count ? hint : strip->count, high = low;
    if (low > NEAR_SLOTS && position_less(strip_at(strip, low - NEAR_SLOTS), at) &&
        !position_less(strip_at(strip, low - 1), at)) {
        while (!position_less(strip_at(strip, low - 1), at))
            low--;
        return low;
    }
    for (int64_t step = 1; low > 0 && !position_less(strip_at(strip, low - 1), at); step *= 2) {
        high = low - 1;
        low = low > step ? low - step : 0;
    }
    for (int64_t step = 1; high < strip->count && position_less(strip_at(strip, high), at);
         step *= 2) {
        low = high + 1;
        high = strip->count - high > step ? high + step : strip->count;
    }
    SKIP_WHILE(low, high, position_less(strip_at(strip, low), at));
    return low;
}

Gap *strip_gap_at(const Strip *strip, Position at) {
    size_t index = strip_gap_after(strip, at);
    bool holds = index < strip->gaps.count && !position_less(at, strip->gaps.items[index].from);
    return holds ? &strip->gaps.items[index] : NULL;
}

int64_t strip_row_at(const Strip *strip, Position at, int64_t hint) {
    int64_t index = strip_find(strip, at, hint);
    bool found = index < strip->count && !position_less(at, strip_at(strip, index));
    return found && !strip_gap_at(strip, at) ? index : NO_ROW;
}

static int range_count(const Strip *strip) {
    return strip->program->question->range_count;
}

int strip_start(Strip *strip, const Input *rows) {
    ASSERT(strip->count == 0);
    strip->as_of = rows->as_of;
    if (range_count(strip) > 1 && !strip->more_edges) {
        strip->more_edges = allocate_zeroed(sizeof(Edges) * (size_t)(range_count(strip) - 1));
        if (!strip->more_edges)
            return SQLITE_NOMEM;
    }
    Position from = start_of(input_floor(rows));
    Position to = rows->as_of ? (Position){rows->greatest, rows->as_of + 1} : BOTTOM;
    if (rows->kept)
        to = position_max(to, start_of(rows->least));
    return position_less(from, to) ? strip_make_gap(strip, from, to, NULL) : SQLITE_OK;
}

/* ---- Adding and removing rows ---------------------------------------------------------------- */

static int reserve_slots(Strip *strip, int64_t slots) {
    return array_reserve(&strip->slots, (size_t)(strip->count + slots) * strip->slot_size);
}

static void move_slots(Strip *strip, int64_t to, int64_t from, int64_t count) {
    if (count > 0 && to != from)
        memmove(strip_slot(strip, to), strip_slot(strip, from), (size_t)count * strip->slot_size);
}

static void release_slots(Strip *strip, int64_t low, int64_t high) {
    for (int64_t i = low; i < high && strip->summaries.totals.bytes; i++)
        slot_release(strip->program, strip_slot(strip, i), &strip->summaries.totals);
}

static int fill_slot(Strip *strip, int64_t index, const Row *row, char **error) {
    return slot_fill(strip->program, strip_slot(strip, index), row, &strip->summaries.totals,
                     error);
}

/* After a failure, takes out the slots that were never filled. */
static int drop_unfilled(Strip *strip, int64_t start, int64_t end, int64_t total, int rc) {
    move_slots(strip, start, end, total - end);
    strip->count = total - (end - start);
    return rc;
}

/* Works from the back, so that each old slot moves once. Says where the first row went. */
static int merge_rows(Strip *strip, const Sortable *rows, size_t count, int64_t *first,
                      char **error) {
    int64_t total = strip->count + (int64_t)count;
    for (int64_t left = (int64_t)count; left > 0; left--) {
        const Row *row = sorted_row(&rows[left - 1]);
        int64_t place = strip_find(strip, row->at, strip->count);
        move_slots(strip, place + left, place, strip->count - place);
        strip->count = *first = place;
        int rc = fill_slot(strip, place + left - 1, row, error);
        if (rc != SQLITE_OK)
            return drop_unfilled(strip, place, place + left, total, rc);
    }
    strip->count = total;
    return SQLITE_OK;
}

FLATTEN static int append_rows(Strip *strip, const Sortable *rows, size_t count, char **error) {
    for (size_t i = 0; i < count; i++, strip->count++) {
        if (count > CHUNK_ROWS) /* any fewer were just read, and are still at hand */
            rows_prefetch(rows, i, count);
        TRY(fill_slot(strip, strip->count, sorted_row(&rows[i]), error));
    }
    return SQLITE_OK;
}

int strip_insert(Strip *strip, const Sortable *rows, size_t count, char **error) {
    ASSERT(count == 0 || !strip_gap_at(strip, sorted_row(rows)->at));
    TRY(reserve_slots(strip, (int64_t)count));
    size_t late = 0;
    while (late < count && strip->count &&
           position_less(sorted_row(&rows[late])->at, strip_at(strip, strip->count - 1)))
        late++;
    int64_t index = 0;
    TRY(merge_rows(strip, rows, late, &index, error));
    for (size_t i = 0; i < late; i++) {
        index = strip_find(strip, sorted_row(&rows[i])->at, index);
        TRY(summaries_inserted(&strip->summaries, strip->program, strip_cells(strip), index));
    }
    return append_rows(strip, rows + late, count - late, error);
}

void strip_remove(Strip *strip, int64_t index) {
    summaries_removing(&strip->summaries, strip->program, strip_cells(strip), index);
    release_slots(strip, index, index + 1);
    move_slots(strip, index, index + 1, --strip->count - index);
}

void strip_forget_held(Strip *strip, int64_t time) {
    for (size_t i = 0; strip->last_values && i < strip->program->plan.holds.count; i++) {
        LastValue *last = &strip->last_values[i];
        if (!last_value_precedes(last, time))
            last_value_clear(last);
        last->until = time < last->until ? time : last->until;
    }
}

/* ---- Making and filling gaps ----------------------------------------------------------------- */

static void move_hint(int64_t *hint, int64_t index, int64_t removed, int64_t added) {
    if (*hint > index)
        *hint = *hint >= index + removed ? *hint + added - removed : index;
}

/* Replaces some slots by others, which the caller then fills. There is room for them. */
static void splice_slots(Strip *strip, int64_t index, int64_t removed, int64_t added) {
    release_slots(strip, index, index + removed);
    move_slots(strip, index + added, index + removed, strip->count - index - removed);
    strip->count += added - removed;
    summaries_spliced(&strip->summaries, strip->program, index, removed, added);
    move_hint(&strip->anchor, index, removed, added);
    for (int range = 0; range < range_count(strip); range++) {
        move_hint(&strip_edges(strip, range)->low, index, removed, added);
        move_hint(&strip_edges(strip, range)->high, index, removed, added);
    }
}

static void drop_partial(Strip *strip, Gap *gap) {
    strip->folded -= gap->partial != NULL;
    partial_free(gap->partial);
    gap->partial = NULL;
}

/* Replaces the gaps from `first` up to `end` by others. There is room for them. */
static void splice_gaps(Strip *strip, size_t first, size_t end, const Gap *gaps, size_t count) {
    Gap *items = strip->gaps.items;
    for (size_t i = first; i < end; i++)
        drop_partial(strip, &items[i]);
    memmove(items + first + count, items + end, (strip->gaps.count - end) * sizeof *items);
    strip->gaps.count += count - (end - first);
    for (size_t i = 0; i < count; i++) {
        items[first + i] = gaps[i];
        strip->folded += gaps[i].partial != NULL;
    }
}

static void put_placeholder(Strip *strip, int64_t index, const Gap *gap) {
    slot_make_gap(strip->program, strip_slot(strip, index), gap->from, gap->partial);
}

int strip_fill(Strip *strip, size_t gap, const Rows *rows, const Gap around[3], char **error) {
    Gap gaps[3];
    size_t count = 0, before = position_less(around->from, around->to);
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        if (position_less(around[i].from, around[i].to))
            gaps[count++] = around[i];
    int64_t loaded = (int64_t)rows->count, added = loaded + (int64_t)count;
    if (reserve_slots(strip, added) != SQLITE_OK ||
        array_reserve(&strip->gaps, strip->gaps.count + count - 1) != SQLITE_OK) {
        for (size_t i = 0; i < count; i++)
            partial_free(gaps[i].partial);
        return SQLITE_NOMEM;
    }
    int64_t index = strip_find(strip, strip->gaps.items[gap].from, strip->gaps.items[gap].index);
    splice_slots(strip, index, 1, added);
    splice_gaps(strip, gap, gap + 1, gaps, count);
    for (size_t i = 0; i < count; i++)
        put_placeholder(strip, index + (int64_t)i + (i < before ? 0 : loaded), &gaps[i]);
    index += (int64_t)before;
    for (int64_t i = 0; i < loaded; i++) {
        int rc = fill_slot(strip, index + i, &rows->items[i], error);
        if (rc != SQLITE_OK)
            return drop_unfilled(strip, index + i, index + loaded, strip->count, rc);
    }
    return SQLITE_OK;
}

/* Gaps that only touch are joined if neither is folded. */
static bool gaps_join(const Gap *earlier, const Gap *later) {
    return position_less(later->from, earlier->to) ||
           (!earlier->partial && !later->partial && !position_less(earlier->to, later->from));
}

int strip_make_gap(Strip *strip, Position from, Position to, Partial *partial) {
    if (reserve_slots(strip, 1) != SQLITE_OK ||
        array_reserve(&strip->gaps, strip->gaps.count + 1) != SQLITE_OK) {
        partial_free(partial);
        return SQLITE_NOMEM;
    }
    Gap gap = {.from = from, .to = to, .partial = partial};
    const Gap *gaps = strip->gaps.items;
    size_t first = strip_gap_after(strip, from), end = first;
    first -= first > 0 && gaps_join(&gaps[first - 1], &gap);
    while (end < strip->gaps.count && gaps_join(&gap, &gaps[end]))
        end++;
    if (first < end) {
        gap.from = position_min(from, gaps[first].from);
        gap.to = position_max(to, gaps[end - 1].to);
    }
    gap.index = strip_find(strip, gap.from, 0);
    splice_slots(strip, gap.index, strip_find(strip, gap.to, gap.index) - gap.index, 1);
    splice_gaps(strip, first, end, &gap, 1);
    put_placeholder(strip, gap.index, &gap);
    return SQLITE_OK;
}

bool strip_touch_gap(Strip *strip, Position at) {
    Gap *gap = strip_gap_at(strip, at);
    if (gap && gap->partial) {
        gap->index = strip_find(strip, gap->from, gap->index);
        summaries_spliced(&strip->summaries, strip->program, gap->index, 1, 1);
        drop_partial(strip, gap);
        put_placeholder(strip, gap->index, gap);
    }
    return gap != NULL;
}

/* ---- Ranks ----------------------------------------------------------------------------------- */

void strip_rank_gaps(Strip *strip) {
    int64_t hidden = 0;
    for (size_t i = 0; strip->folded && i < strip->gaps.count; i++) {
        Gap *gap = &strip->gaps.items[i];
        gap->index = strip_find(strip, gap->from, gap->index);
        gap->hidden = hidden += gap->partial ? partial_rows(gap->partial) - 1 : 0;
    }
}

int64_t strip_rank(const Strip *strip, int64_t index) {
    size_t passed = 0;
    if (strip->folded)
        SKIP_WHILE(passed, strip->gaps.count, strip->gaps.items[passed].index < index);
    return passed ? index + strip->gaps.items[passed - 1].hidden : index;
}

int64_t strip_index_of_rank(const Strip *strip, int64_t rank) {
    const Gap *gaps = strip->gaps.items;
    int64_t index = rank;
    if (strip->folded) {
        size_t passed = 0;
        SKIP_WHILE(passed, strip->gaps.count, gaps[passed].index + gaps[passed].hidden < rank);
        index -= passed ? gaps[passed - 1].hidden : 0;
        if (passed < strip->gaps.count && index > gaps[passed].index)
            index = gaps[passed].index + 1;
    }
    return index < 0 ? 0 : index < strip->count ? index : strip->count;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

static size_t strip_bytes(const Strip *strip) {
    size_t bytes = strip->slots.capacity + strip->gaps.capacity * sizeof(Gap) +
                   summaries_bytes(&strip->summaries, strip->program);
    for (size_t i = 0; strip->folded && i < strip->gaps.count; i++)
        bytes += strip->gaps.items[i].partial ? partial_bytes(strip->gaps.items[i].partial) : 0;
    return bytes;
}

/* Gives back room that is no longer needed. If that fails, the room just stays. */
static void strip_shrink(Strip *strip, size_t spare_slots) {
    size_t ample = ((size_t)strip->count + spare_slots + 1) * strip->slot_size;
    uint8_t *slots =
        strip->slots.capacity / 2 > ample ? sqlite3_realloc64(strip->slots.items, ample) : NULL;
    if (slots)
        strip->slots = (Bytes){.items = slots, .capacity = ample};
}

void strip_clear(Strip *strip) {
    release_slots(strip, 0, strip->count);
    for (size_t i = 0; i < strip->gaps.count; i++)
        drop_partial(strip, &strip->gaps.items[i]);
    summaries_clear(&strip->summaries, strip->program);
    strip_forget_held(strip, INT64_MIN);
    strip->count = strip->as_of = strip->anchor = strip->read_ahead = 0;
    strip->gaps.count = 0;
    strip->first_edges = (Edges){0};
    if (strip->more_edges)
        memset(strip->more_edges, 0, sizeof(Edges) * (size_t)(range_count(strip) - 1));
}

void strip_free(Strip *strip) {
    strip_clear(strip);
    summaries_free(&strip->summaries, strip->program);
    array_free(&strip->slots);
    array_free(&strip->gaps);
    sqlite3_free(strip->more_edges);
    sqlite3_free(strip->last_values);
    strip->more_edges = NULL;
    strip->last_values = NULL;
}

/* ---- Trimming one strip ---------------------------------------------------------------------- */

/* From the first slot that the last ranges or their anchor used, to the last. */
static Edges find_extent(Strip *strip) {
    Edges extent = {strip->anchor, strip->anchor};
    for (int range = 0; range < range_count(strip); range++) {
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
    for (int range = 0; range < range_count(strip); range++) {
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
    for (int range = 0; range < range_count(strip); range++)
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

int strips_take(Strips *strips, Program *program, Key key, const Input *rows, Strip **out) {
    *out = strips_take_cached(strips, program->question->members, key);
    if (*out) {
        ASSERT((*out)->as_of <= rows->as_of);
        (*out)->as_of = rows->as_of;
        strips->cache->hits++;
        return SQLITE_OK;
    }
    strips->cache->misses++;
    if (!admits_newcomer(strips->cache))
        return SQLITE_OK;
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
    *strips = (Strips){.cache = strips->cache};
}
