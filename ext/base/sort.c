/*
** A stable sort by a 64-bit key.
**
** Items that are few or nearly in order are sorted by insertion. Others are dealt into buckets by
** where their key lies between the least and the greatest, and each bucket is sorted in turn. Every
** level narrows the keys by at least four bits.
*/
#include "base/base.h"

enum { FEW_TO_SORT = 24, MOST_BUCKET_BITS = 11 };

/*
** Sorts items that are few or nearly in order, as rows that are a little late leave them. Otherwise
** it soon gives up, and returns false. Equal items stay in their order either way.
*/
static bool insertion_sort(Sortable *items, size_t count) {
    size_t moves = 0,
           allowance = count <= FEW_TO_SORT ? FEW_TO_SORT * FEW_TO_SORT : 2 * FEW_TO_SORT;
    for (size_t i = 1; i < count; i++) {
        if (items[i - 1].key <= items[i].key)
            continue;
        if (moves > allowance + 2 * i)
            return false;
        Sortable item = items[i];
        size_t j = i;
        for (; j > 0 && items[j - 1].key > item.key; j--)
            items[j] = items[j - 1];
        items[j] = item;
        moves += i - j;
    }
    return true;
}

static int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}

typedef struct {
    uint64_t least;
    int shift;
    size_t count;
} Buckets;

static Buckets plan_buckets(const Sortable *items, size_t count) {
    uint64_t least = UINT64_MAX, greatest = 0;
    for (size_t i = 0; i < count; i++) {
        least = items[i].key < least ? items[i].key : least;
        greatest = items[i].key > greatest ? items[i].key : greatest;
    }
    int bits = bit_length(count) < MOST_BUCKET_BITS ? bit_length(count) : MOST_BUCKET_BITS;
    int spread = bit_length(greatest - least);
    int shift = spread > bits ? spread - bits : 0;
    return (Buckets){least, shift, (size_t)((greatest - least) >> shift) + 1};
}

static size_t bucket_of(const Buckets *buckets, const Sortable *item) {
    return (size_t)((item->key - buckets->least) >> buckets->shift);
}

/* Not inlined, so that the recursion does not hold a table of counts at every level. */
OUT_OF_LINE static void deal_into_buckets(const Buckets *buckets, Sortable *items, size_t count,
                                          Sortable *scratch) {
    enum { AHEAD = 4 };
    uint32_t starts[(1 << MOST_BUCKET_BITS) + 1];
    memset(starts, 0, (buckets->count + 1) * sizeof starts[0]);
    for (size_t i = 0; i < count; i++)
        starts[bucket_of(buckets, &items[i]) + 1]++;
    for (size_t b = 1; b < buckets->count; b++)
        starts[b] += starts[b - 1];
    for (size_t i = 0; i < count; i++) {
        size_t place = starts[bucket_of(buckets, &items[i])]++;
        scratch[place] = items[i];
        if (place + AHEAD < count) /* the processor cannot follow so many buckets by itself */
            prefetch(&scratch[place + AHEAD], 1);
    }
    memcpy(items, scratch, count * sizeof *items);
}

void sort_with_room(Sortable *items, size_t count, Sortable *scratch) {
    if (insertion_sort(items, count))
        return;
    Buckets buckets = plan_buckets(items, count);
    deal_into_buckets(&buckets, items, count, scratch);
    for (size_t start = 0, end = 0; buckets.shift > 0 && start < count; start = end) {
        size_t bucket = bucket_of(&buckets, &items[start]);
        for (end = start + 1; end < count && bucket_of(&buckets, &items[end]) == bucket;)
            end++;
        sort_with_room(items + start, end - start, scratch);
    }
}

int sort_stable(Sortable *items, size_t count) {
    if (insertion_sort(items, count))
        return SQLITE_OK;
    Sortable *scratch = sqlite3_malloc64(count * sizeof *items);
    if (!scratch)
        return SQLITE_NOMEM;
    sort_with_room(items, count, scratch);
    sqlite3_free(scratch);
    return SQLITE_OK;
}

int sort_distinct(Sortables *list) {
    TRY(sort_stable(list->items, list->count));
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (kept == 0 || list->items[i].key != list->items[kept - 1].key)
            list->items[kept++] = list->items[i];
    list->count = kept;
    return SQLITE_OK;
}
