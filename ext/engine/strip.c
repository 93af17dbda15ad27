/*
** A strip is what memory holds of one key's rows: an array of slots in range order.
**
** An interval whose rows are not loaded is a gap, and has one slot as its placeholder. A gap is
** folded if it has the partial aggregate of its rows, which lets a range reach across it. So a wide
** range needs only the rows at its two edges. Any rows may be turned into a gap at any time,
** because they can be read again from the key's source.
*/
#include "engine/internal.h"

OUT_OF_LINE __attribute__((pure)) int64_t strip_search(const Strip *strip, Position at,
                                                       int64_t hint) {
    enum {
        NEAR_SLOTS = 16
    }; /* a late row mostly lands this close, and a walk mispredicts just once */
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

void held_forget(Strip *strip, int64_t time) {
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

static size_t keep_unless_empty(Gap *gaps, size_t count, Gap gap) {
    if (position_less(gap.from, gap.to))
        gaps[count++] = gap;
    return count;
}

int strip_fill(Strip *strip, size_t gap, Filling *filling, char **error) {
    Gap gaps[3];
    size_t before = keep_unless_empty(gaps, 0, filling->before);
    size_t count = keep_unless_empty(gaps, before, filling->after[0]);
    count = keep_unless_empty(gaps, count, filling->after[1]);
    int64_t rows = (int64_t)filling->count, added = rows + (int64_t)count;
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
        put_placeholder(strip, index + (int64_t)i + (i < before ? 0 : rows), &gaps[i]);
    index += (int64_t)before;
    for (int64_t i = 0; i < rows; i++) {
        int rc = fill_slot(strip, index + i, &filling->rows[i], error);
        if (rc != SQLITE_OK)
            return drop_unfilled(strip, index + i, index + rows, strip->count, rc);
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

void strip_unfold(Strip *strip, Gap *gap) {
    if (!gap->partial)
        return;
    gap->index = strip_find(strip, gap->from, gap->index);
    summaries_spliced(&strip->summaries, strip->program, gap->index, 1, 1);
    drop_partial(strip, gap);
    put_placeholder(strip, gap->index, gap);
}

/* ---- Ranks ----------------------------------------------------------------------------------- */

void strip_rank_gaps(Strip *strip) {
    int64_t hidden = 0;
    for (size_t i = 0; i < strip->gaps.count; i++) {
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

size_t strip_bytes(const Strip *strip) {
    size_t bytes = strip->slots.capacity + strip->gaps.capacity * sizeof(Gap) +
                   summaries_bytes(&strip->summaries, strip->program);
    for (size_t i = 0; strip->folded && i < strip->gaps.count; i++)
        bytes += strip->gaps.items[i].partial ? partial_bytes(strip->gaps.items[i].partial) : 0;
    return bytes;
}

void strip_shrink(Strip *strip, size_t spare_slots) {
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
    held_forget(strip, INT64_MIN);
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
