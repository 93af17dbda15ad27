#include "engine/span.h"

#include "engine/load.h"

static Wide first_time(const RangeDef *range, int64_t time) {
    return time - range->before + range->open_start;
}

static Wide end_time(const RangeDef *range, int64_t time) {
    return time + range->after - range->open_end + 1;
}

/* Where an anchor stands among the rows: a row takes up its own place, and a point none. */
static Interval place_of(const Job *job, Position anchor) {
    if (job->engine->question->shape == SHAPE_ROWS)
        return (Interval){anchor, position_after(anchor)};
    return (Interval){end_of(anchor.time), end_of(anchor.time)};
}

static int find_bounds(Job *job, const RangeDef *range, Position anchor, Interval *out) {
    Position low = position_at(first_time(range, anchor.time));
    Position high = position_at(end_time(range, anchor.time));
    *out = (Interval){low, high};
    if (range->counts_rows) {
        Interval place = place_of(job, anchor);
        TRY(step(job, place.from, -range->rows_before, range->rows_before > 0 ? low : high,
                 &out->from));
        TRY(step(job, place.to, range->rows_after, range->rows_after > 0 ? high : low, &out->to));
    }
    out->to = position_max(out->from, out->to);
    return SQLITE_OK;
}

/* With `oldest_rows`, a range ends that many rows on, or one more if its anchor is left out. */
static int find_edges(Job *job, const RangeDef *range, Position first, Position last,
                      Interval *lows, Interval *highs) {
    Interval early, late;
    TRY(find_bounds(job, range, first, &early));
    late = early;
    if (position_less(first, last))
        TRY(find_bounds(job, range, last, &late));
    if (range->oldest_rows < ALL_ROWS) {
        TRY(step(job, early.from, range->oldest_rows, early.to, &early.to));
        TRY(step(job, late.from, range->oldest_rows + range->exclude_anchor, late.to, &late.to));
    }
    *lows = (Interval){early.from, late.from};
    *highs = (Interval){early.to, late.to};
    return SQLITE_OK;
}

static int load_range(Job *job, int index, Position first, Position last) {
    const RangeDef *range = &job->engine->question->ranges[index];
    Interval lows, highs;
    TRY(find_edges(job, range, first, last, &lows, &highs));
    if (position_less(lows.to, highs.from) && program_folds(job->engine->program, index)) {
        TRY(load(job, highs.from, highs.to, highs.to));
        TRY(load(job, lows.from, lows.to, highs.from));
    } else {
        TRY(load(job, lows.from, highs.to, highs.to));
    }
    if (!range->counts_rows)
        return SQLITE_OK;
    /* The range's edges are counted from its anchor, so the rows in between must be known too. */
    Position bottom = place_of(job, first).from, top = place_of(job, last).to;
    TRY(load(job, bottom, top, top));
    if (position_less(highs.to, bottom))
        return load(job, highs.to, highs.to, bottom);
    return position_less(top, lows.from) ? load(job, top, top, lows.from) : SQLITE_OK;
}

int spans_load(Job *job, Position first, Position last) {
    const Strip *strip = job->strip;
    const Question *question = job->engine->question;
    if (strip_gap_after(strip, position_at(first.time - question->life.before)) ==
        strip->gaps.count)
        return SQLITE_OK;
    for (int range = 0; range < question->range_count; range++)
        TRY(load_range(job, range, first, last));
    return SQLITE_OK;
}

/* The first slot from this time on, which is usually the last answer or the one after it. */
static inline int64_t find_time(const Strip *strip, Wide wide, int64_t hint) {
    int64_t time = (int64_t)wide;
    if (time != wide)
        return wide < 0 ? 0 : strip->count;
    hint += hint < strip->count && strip_at(strip, hint).time < time;
    if (hint <= strip->count && (hint == strip->count || strip_at(strip, hint).time >= time) &&
        (hint == 0 || strip_at(strip, hint - 1).time < time))
        return hint;
    return strip_search(strip, start_of(time), hint);
}

/* The slot that lies this many rows on from another, or back. */
static inline int64_t rows_on(const Strip *strip, int64_t index, int64_t rows) {
    return strip_index_of_rank(strip, strip_rank(strip, index) + rows);
}

/* Narrows a span in time. The anchor takes up the slots from `below` up to `above`. */
static inline Span count_rows(const Strip *strip, Span span, const RangeDef *range, int64_t below,
                              int64_t above) {
    if (range->counts_rows) {
        int64_t low = rows_on(strip, below, -range->rows_before);
        int64_t high = rows_on(strip, above, range->rows_after);
        span.low = low > span.low ? low : span.low;
        span.low = span.low < span.high ? span.low : span.high;
        span.high = high < span.high ? high : span.high;
        span.high = span.high > span.low ? span.high : span.low;
    }
    bool limited = range->oldest_rows < ALL_ROWS;
    int64_t end = limited ? rows_on(strip, span.low, range->oldest_rows) : strip->count;
    if (range->exclude_anchor && below >= span.low && below < span.high && below < end) {
        span.skipped = below;
        end++;
    }
    span.high = span.high < end ? span.high : end;
    if (span.skipped != NO_ROW && span.skipped + 1 == span.high)
        span = (Span){.low = span.low, .high = span.skipped, .skipped = NO_ROW};
    return span;
}

/* `times` holds where the range's bounds in time last fell. */
static inline Span span_of(const Strip *strip, const RangeDef *range, Edges *times, int64_t time,
                           int64_t below, int64_t above) {
    times->low = find_time(strip, first_time(range, time), times->low);
    times->high = find_time(strip, end_time(range, time), times->high);
    Span span = {.low = times->low,
                 .high = times->high > times->low ? times->high : times->low,
                 .skipped = NO_ROW};
    if (range->counts_rows || range->exclude_anchor || range->oldest_rows < ALL_ROWS)
        span = count_rows(strip, span, range, below, above);
    span.rows =
        strip_rank(strip, span.high) - strip_rank(strip, span.low) - (span.skipped != NO_ROW);
    return span;
}

/* True if a range is just its bounds in time, which hold its anchor and fit in 64 bits. */
static bool is_plain(const Strip *strip, const RangeDef *range, int64_t first, int64_t last) {
    Wide low = first_time(range, strip_at(strip, first).time);
    Wide high = end_time(range, strip_at(strip, last).time);
    return !strip->folded && !range->counts_rows && !range->exclude_anchor &&
           range->oldest_rows >= ALL_ROWS && first_time(range, 0) <= 0 && end_time(range, 0) > 0 &&
           low == saturate(low) && high == saturate(high);
}

/*
** The spans that follow out[0], for a plain range. From one row to the next, each end can only move
** on, and the start cannot pass the anchor.
*/
static void slide_spans(const Strip *strip, const RangeDef *range, int64_t first, size_t count,
                        Span *restrict out) {
    uint64_t to_low = (uint64_t)first_time(range, 0), to_high = (uint64_t)end_time(range, 0);
    int64_t low = out->low, high = out->high;
    for (size_t i = 1; i < count; i++) {
        uint64_t time = (uint64_t)strip_at(strip, first + (int64_t)i).time;
        int64_t start = (int64_t)(time + to_low);
        if (low + 2 < high) /* how far it moves is random, so the first steps take no branch */
            low += (strip_at(strip, low).time < start) + (strip_at(strip, low + 1).time < start) +
                   (strip_at(strip, low + 2).time < start);
        while (strip_at(strip, low).time < start)
            low++;
        while (high < strip->count && strip_at(strip, high).time < (int64_t)(time + to_high))
            high++;
        out[i] = span_between(low, high);
    }
}

FLATTEN void spans_of_rows(Job *job, int64_t first, size_t count, Span *restrict out) {
    Strip *strip = job->strip;
    const Question *question = job->engine->question;
    int64_t last = first + (int64_t)count - 1;
    if (strip->folded)
        strip_count_folds(strip);
    for (int range = 0; range < question->range_count; range++) {
        const RangeDef def = question->ranges[range];
        Edges times = *strip_edges(strip, range);
        bool slides = is_plain(strip, &def, first, last);
        for (int64_t index = first; index <= (slides ? first : last); index++)
            out[index - first] =
                span_of(strip, &def, &times, strip_at(strip, index).time, index, index + 1);
        if (slides)
            slide_spans(strip, &def, first, count, out);
        out += count;
        *strip_edges(strip, range) = (Edges){out[-1].low, out[-1].high};
    }
    strip->anchor = last;
}

FLATTEN void spans_of_points(Job *job, const Sortable *points, size_t count, Span *restrict out) {
    Strip *strip = job->strip;
    const Question *question = job->engine->question;
    int64_t split = strip->anchor;
    if (strip->folded)
        strip_count_folds(strip);
    for (int range = 0; range < question->range_count; range++) {
        const RangeDef def = question->ranges[range];
        Edges times = *strip_edges(strip, range);
        for (size_t i = 0; i < count; i++) {
            int64_t time = sorted_row(&points[i])->at.time;
            if (def.counts_rows || i + 1 == count)
                split = strip_find(strip, end_of(time), split);
            *out++ = span_of(strip, &def, &times, time, split, split);
        }
        *strip_edges(strip, range) = (Edges){out[-1].low, out[-1].high};
    }
    strip->anchor = split;
}

bool spans_expired(const Job *job, Position anchor, const Span *spans, size_t stride) {
    const Question *question = job->engine->question;
    const Strip *strip = job->strip;
    for (int i = 0; i < question->range_count; i++, spans += stride) {
        const RangeDef *range = &question->ranges[i];
        if (anchor.time - range->before >= job->engine->least_time)
            continue;
        /* A count range is whole if it found as many rows as it asks for. */
        int64_t place = strip_find(strip, place_of(job, anchor).from, strip->anchor);
        if (!range->counts_rows || range->rows_before <= 0 || spans->low == strip->count ||
            strip_at(strip, spans->low).time < job->engine->least_time ||
            strip_rank(strip, place) - strip_rank(strip, spans->low) < range->rows_before)
            return true;
    }
    return false;
}
