#include "engine/stale.h"

#include "base/sort.h"

/* The first interval that does not end before the position. */
static size_t first_reaching(const Stale *stale, Position at) {
    size_t low = stale->start, high = stale->count;
    if (low == high || position_less(stale->items[high - 1].last, at))
        return high;
    SKIP_WHILE(low, high, position_less(stale->items[low].last, at));
    return low;
}

int stale_add(Stale *stale, Interval interval) {
    if (stale->start == stale->count)
        stale->start = stale->count = 0;
    TRY(array_reserve(stale, stale->count + 1));
    Interval *items = stale->items;
    size_t first = first_reaching(stale, interval.first), end = first;
    for (; end < stale->count && !position_less(interval.last, items[end].first); end++) {
        if (position_less(items[end].first, interval.first))
            interval.first = items[end].first;
        if (position_less(interval.last, items[end].last))
            interval.last = items[end].last;
    }
    if (end != first + 1 && end < stale->count)
        memmove(items + first + 1, items + end, (stale->count - end) * sizeof *items);
    stale->count = stale->count + 1 - (end - first);
    items[first] = interval;
    return SQLITE_OK;
}

bool stale_take(Stale *stale, int64_t through, Interval *out) {
    if (stale->start == stale->count || stale->items[stale->start].first.time > through)
        return false;
    Interval *first = &stale->items[stale->start];
    *out = *first;
    if (first->last.time <= through) {
        stale->start++;
    } else {
        out->last = end_of(through);
        first->first = start_of(through + 1);
    }
    return true;
}
