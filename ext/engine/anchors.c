/*
** Computes the results of anchors that are rows or points, over a job's strip as it stands.
**
** Anchors that lie together make a batch. What their ranges need is loaded, each range is found as
** a span of the strip's slots, and the program evaluates the whole batch over those spans.
*/
#include "engine/internal.h"

/* ---- Finding ranges -------------------------------------------------------------------------- */

/* The calendar is slow, so each range keeps a piece of it. reserve_batch() makes the room. */
OUT_OF_LINE static Wide calendar_start(const Job *job, int index, int64_t time) {
    LookbackPiece *piece = &job->engine->pieces.items[index];
    if (time < piece->from || time >= piece->until)
        *piece = lookback_piece(job->question->ranges[index].lookback, time);
    return piece_start(piece, time);
}

/* The range is one of the question's own, and no copy. */
static inline Wide first_time(const Job *job, const RangeDef *range, int64_t time) {
    if (!range->lookback)
        return time - range->before + range->open_start;
    return calendar_start(job, (int)(range - job->question->ranges), time) + range->open_start;
}

/* Within a batch no range may start before the last anchor's did, as one of months can. */
static bool starts_go_back(const Job *job, int64_t last, int64_t next) {
    for (int i = 0; i < job->question->range_count; i++) {
        const RangeDef *range = &job->question->ranges[i];
        if (!range->lookback || range->lookback->to_date)
            continue;
        Wide start = first_time(job, range, last);
        if (first_time(job, range, next) < start)
            return true;
    }
    return false;
}

static Wide end_time(const RangeDef *range, int64_t time) {
    return time + range->after - range->open_end + 1;
}

/* Where an anchor stands among the rows: a row takes up its own place, and a point none. */
static Interval place_of(const Job *job, Position anchor) {
    if (!job->shape->outside_anchors)
        return (Interval){anchor, position_after(anchor)};
    return (Interval){end_of(anchor.time), end_of(anchor.time)};
}

static int find_bounds(Job *job, const RangeDef *range, Position anchor, Interval *out) {
    Position low = position_at(first_time(job, range, anchor.time));
    Position high = position_at(end_time(range, anchor.time));
    *out = (Interval){low, high};
    if (range->counts_rows) {
        Interval place = place_of(job, anchor);
        TRY(step_rows(job, place.from, -range->rows_before, range->rows_before > 0 ? low : high,
                      &out->from));
        TRY(step_rows(job, place.to, range->rows_after, range->rows_after > 0 ? high : low,
                      &out->to));
    }
    out->to = position_max(out->from, out->to);
    return SQLITE_OK;
}

/* With `oldest_rows`, a range ends that many rows on, or one more if its anchor is left out. */
static int load_range(Job *job, int index, Position first, Position last) {
    const RangeDef *range = &job->question->ranges[index];
    Interval early, late; /* the ranges of the two anchors */
    TRY(find_bounds(job, range, first, &early));
    late = early;
    if (position_less(first, last))
        TRY(find_bounds(job, range, last, &late));
    if (range->oldest_rows < ALL_ROWS) {
        TRY(step_rows(job, early.from, range->oldest_rows, early.to, &early.to));
        TRY(step_rows(job, late.from, range->oldest_rows + range->exclude_anchor, late.to,
                      &late.to));
    }
    if (position_less(late.from, early.to) && program_uses_partials(job->program, index)) {
        TRY(load_interval(job, early.to, late.to, late.to));
        TRY(load_interval(job, early.from, late.from, early.to));
    } else {
        TRY(load_interval(job, early.from, late.to, late.to));
    }
    if (!range->counts_rows)
        return SQLITE_OK;
    /* The range's edges are counted from its anchor, so the rows in between must be known too. */
    Position bottom = place_of(job, first).from, top = place_of(job, last).to;
    TRY(load_interval(job, bottom, top, top));
    if (position_less(late.to, bottom))
        return load_interval(job, late.to, late.to, bottom);
    return position_less(top, early.from) ? load_interval(job, top, top, early.from) : SQLITE_OK;
}

/*
** Loads what the ranges of every anchor from `first` to `last` need. That is all the rows between
** the first's edges and the last's, so only anchors that lie close together should be given at
** once. Call it again while it leaves `job->unfolded` set.
*/
static int spans_load(Job *job, Position first, Position last) {
    const Strip *strip = job->strip;
    if (strip_gap_after(strip, position_at(first.time - job->question->life.before)) ==
        strip->gaps.count)
        return SQLITE_OK;
    for (int range = 0; range < job->question->range_count; range++)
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
static inline Span span_of(const Job *job, const RangeDef *range, Edges *times, int64_t time,
                           int64_t below, int64_t above) {
    const Strip *strip = job->strip;
    times->low = find_time(strip, first_time(job, range, time), times->low);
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
static bool is_plain_range(const Strip *strip, const RangeDef *range, int64_t first, int64_t last) {
    Wide back = range->before - range->open_start, low = strip_at(strip, first).time - back;
    Wide high = end_time(range, strip_at(strip, last).time);
    return !strip->folded && !range->lookback && !range->counts_rows && !range->exclude_anchor &&
           range->oldest_rows >= ALL_ROWS && back >= 0 && end_time(range, 0) > 0 &&
           low == saturate(low) && high == saturate(high);
}

/*
** The spans that follow out[0], for a plain range. From one row to the next, each end can only move
** on, and the start cannot pass the anchor.
*/
static void slide_spans(const Strip *strip, const RangeDef *range, int64_t first, size_t count,
                        Span *restrict out) {
    uint64_t to_low = (uint64_t)(range->open_start - range->before),
             to_high = (uint64_t)end_time(range, 0);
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

/* For the rows of the strip from this index on. */
static FLATTEN void spans_of_rows(Job *job, int64_t first, size_t count, Span *restrict out) {
    Strip *strip = job->strip;
    int64_t last = first + (int64_t)count - 1;
    strip_rank_gaps(strip);
    for (int range = 0; range < job->question->range_count; range++) {
        const RangeDef *def = &job->question->ranges[range];
        Edges times = *strip_edges(strip, range);
        bool slides = is_plain_range(strip, def, first, last);
        for (int64_t index = first; index <= (slides ? first : last); index++)
            out[index - first] =
                span_of(job, def, &times, strip_at(strip, index).time, index, index + 1);
        if (slides)
            slide_spans(strip, def, first, count, out);
        out += count;
        *strip_edges(strip, range) = (Edges){out[-1].low, out[-1].high};
    }
    strip->anchor = last;
}

/* For anchors that are no rows of the strip. */
static FLATTEN void spans_of_points(Job *job, const Sortable *points, size_t count,
                                    Span *restrict out) {
    Strip *strip = job->strip;
    int64_t split = strip->anchor;
    strip_rank_gaps(strip);
    for (int range = 0; range < job->question->range_count; range++) {
        const RangeDef *def = &job->question->ranges[range];
        Edges times = *strip_edges(strip, range);
        for (size_t i = 0; i < count; i++) {
            int64_t time = sorted_row(&points[i])->at.time;
            if (def->counts_rows || i + 1 == count)
                split = strip_find(strip, end_of(time), split);
            *out++ = span_of(job, def, &times, time, split, split);
        }
        *strip_edges(strip, range) = (Edges){out[-1].low, out[-1].high};
    }
    strip->anchor = split;
}

/*
** True if one of an anchor's ranges may have held rows that have expired. It looks at the ranges
** that so many of the outputs use, and takes no row before `floor` for one that was kept.
*/
static bool spans_expired(const Job *job, Position anchor, const Span *spans, size_t stride,
                          int outputs, int64_t floor) {
    const Strip *strip = job->strip;
    int64_t least = floor > job->engine->least_time ? floor : job->engine->least_time;
    for (int i = 0; i < job->question->range_count; i++, spans += stride) {
        const RangeDef *range = &job->question->ranges[i];
        if (range->added_by > outputs ||
            first_time(job, range, anchor.time) - range->open_start >= least)
            continue;
        const Kept *kept = job->members->kept;
        int64_t first = spans->low < strip->count ? strip_at(strip, spans->low).time : INT64_MAX;
        bool keeps =
            kept && range_keeps_neighbours(range) && anchor.time >= least && first >= floor;
        if (keeps && kept->whole)
            continue;
        /* A count range is whole if it found as many rows as it asks for. */
        int64_t place = strip_find(strip, place_of(job, anchor).from, strip->anchor);
        if (!range->counts_rows || range->rows_before <= 0 || spans->low == strip->count ||
            (!keeps && first < least) ||
            strip_rank(strip, place) - strip_rank(strip, spans->low) < range->rows_before)
            return true;
    }
    return false;
}

/* An output that was added after rows expired is NULL where it would need them. */
OUT_OF_LINE static void clear_added(const Job *job, Position anchor, const Span *spans,
                                    size_t stride, ResultBatch *result) {
    const Output *outputs = job->question->outputs.items;
    Value *values = job->program->values;
    for (int i = 0; i < (int)result->width; i++) {
        bool lacks = output_has_floor(&outputs[i]) &&
                     spans_expired(job, anchor, spans, stride, i + 1, outputs[i].floor);
        values[i] = lacks ? (Value){0} : result->values[i];
    }
    result->values = values;
}

/* ---- Evaluating a batch ---------------------------------------------------------------------- */

static int reserve_batch(Job *job) {
    Engine *engine = job->engine;
    size_t ranges = (size_t)job->question->range_count;
    while (job->question->looks_back && engine->pieces.count < ranges)
        TRY(array_push(&engine->pieces, (LookbackPiece){0}));
    return array_reserve(&engine->spans, job->program->batch_size * ranges);
}

/* For one anchor in a batch of `count`, whose spans have been found. */
static int find_frames(Job *job, size_t index, size_t count, int64_t time) {
    for (size_t i = 0; i < job->program->plan.holds.count; i++) {
        size_t range = (size_t)job->program->plan.holds.items[i].range;
        const RangeDef *def = &job->question->ranges[range];
        Wide first = first_time(job, def, time);
        TRY(held_fill(job, i, index, &job->engine->spans.items[range * count + index], first,
                      (Frame){.start = saturate(first - def->open_start),
                              .end = saturate(time + def->after),
                              .has_end = !is_unbounded(def->after)}));
    }
    return SQLITE_OK;
}

static int start_batch(Job *job, size_t count) {
    TRY(job_worked(job, count));
    return program_start(job->program, &job->strip->summaries, strip_cells(job->strip),
                         job->engine->spans.items, count);
}

/* The result of one anchor in a batch that has been started. The caller adds the anchor. */
static inline int finish_anchor(Job *job, size_t index, const Slot *anchor, ResultBatch *out) {
    Program *program = job->program;
    const Value *all = program_outputs(program, &job->strip->summaries);
    size_t width = (size_t)program->output_count;
    bool raised = false;
    if (job->question->holds_by_anchor)
        TRY(held_scan(job, index, anchor));
    if (job->engine->verifies && held_may_have_expired(job, index)) {
        *out = (ResultBatch){.count = 1, .flags = RESULT_EXPIRED};
        return SQLITE_OK;
    }
    if (!all)
        TRY(program_finish(program, &job->strip->summaries, index, anchor, &raised, job->error));
    unsigned flags = raised ? RESULT_ERROR : program->hidden ? RESULT_UNMET : 0;
    *out = (ResultBatch){.count = 1,
                         .flags = flags,
                         .width = raised  ? 1
                                  : flags ? 0
                                          : width,
                         .values = all ? all + index * width : program->values};
    return SQLITE_OK;
}

/* Gives the result of one anchor in a batch of `count`. */
static inline int give_result(Job *job, size_t index, size_t count, Position at,
                              const Slot *anchor) {
    const Engine *engine = job->engine;
    const Span *spans = engine->spans.items + index;
    int outputs = engine->verifies || job->question->expires_whole ? MAX_OUTPUTS : 0;
    ResultBatch result;
    if (engine->least_time != INT64_MIN && spans_expired(job, at, spans, count, outputs, INT64_MIN))
        result = (ResultBatch){.count = 1, .flags = RESULT_EXPIRED};
    else
        TRY(finish_anchor(job, index, anchor, &result));
    if (job->question->has_floors && !result.flags)
        clear_added(job, at, spans, count, &result);
    result.anchors = &at;
    return job->pass->target.take(job->pass->target.context, &result, job->error);
}

/* The same for a whole batch whose anchors are the strip's rows from `first` on. */
static int finish_rows(Job *job, int64_t first, size_t count) {
    const Engine *engine = job->engine;
    const Strip *strip = job->strip;
    ResultBatch all = {.count = count,
                       .width = (size_t)job->program->output_count,
                       .values = program_outputs(job->program, &strip->summaries),
                       .anchors = &strip_slot(strip, first)->at,
                       .stride = strip->slot_size};
    bool none_expired =
        engine->least_time == INT64_MIN ||
        (!engine->verifies && all.anchors->time - job->question->life.before >= engine->least_time);
    if (all.values && none_expired && !job->question->has_floors)
        return job->pass->target.take(job->pass->target.context, &all, job->error);
    for (size_t i = 0; i < count; i++, first++)
        TRY(give_result(job, i, count, strip_at(strip, first), strip_slot(strip, first)));
    return SQLITE_OK;
}

int evaluate_span(Job *job, Span *span, const Frame *bounds, Position at, Slice record,
                  bool has_time, ResultBatch *out) {
    const Slot *anchor;
    TRY(reserve_batch(job));
    for (int range = 0; range < job->question->range_count; range++)
        job->engine->spans.items[range] = *span;
    bool omits_start = job->question->grid.includes_end && bounds->start != INT64_MIN;
    for (size_t i = 0; i < job->program->plan.holds.count; i++)
        TRY(held_fill(job, i, 0, span, (Wide)bounds->start + omits_start, *bounds));
    TRY(start_batch(job, 1));
    TRY(program_anchor(job->program, at, record, has_time, &anchor, job->error));
    return finish_anchor(job, 0, anchor, out);
}

/* ---- Choosing anchors ------------------------------------------------------------------------ */

/* Which anchors to compute, in terms that are quick to test. */
typedef struct {
    int64_t wanted_through, frozen_through;
    bool wants_none;
} AnchorFilter;

static AnchorFilter filter_of(const Job *job) {
    return (AnchorFilter){saturate(job->wanted.through),
                          saturate(rows_frozen_through(job->question, job->done.clock)),
                          job->wanted.through < INT64_MIN};
}

/* True for an anchor that is wanted, and has not had its last result. */
static inline bool is_due(const Job *job, const AnchorFilter *filter, Position at) {
    const LifeDef *life = &job->question->life;
    if ((at.time > filter->wanted_through || filter->wants_none) && at.id > job->wanted.flushed)
        return false;
    bool may_be_frozen = at.time <= filter->frozen_through || at.id <= job->done.flushed;
    return !may_be_frozen || !is_frozen(life, row_life(life, at), &job->done);
}

/* How many consecutive rows of the strip are due, out of these. Their times often say all are. */
static int64_t count_due(const Job *job, const AnchorFilter *filter, int64_t first, int64_t most) {
    const Strip *strip = job->strip;
    bool wants_all =
        !filter->wants_none && strip_at(strip, first + most - 1).time <= filter->wanted_through;
    for (int64_t count = 0; count < most; count++) {
        Position at = strip_at(strip, first + count);
        if (wants_all && at.time > filter->frozen_through && job->done.flushed == 0)
            break;
        if (!is_due(job, filter, at))
            return count;
    }
    return most;
}

/* The job's listed anchors that lie in the interval. */
static const Sortable *listed_in(const Job *job, Interval interval, size_t *count) {
    const Sortable *listed = job->listed;
    size_t first = 0;
    SKIP_WHILE(first, job->listed_count,
               position_less(sorted_row(&listed[first])->at, interval.from));
    size_t end = first;
    SKIP_WHILE(end, job->listed_count, position_less(sorted_row(&listed[end])->at, interval.to));
    *count = end - first;
    return listed + first;
}

/* ---- Anchors that are the strip's rows ------------------------------------------------------- */

/* Computes consecutive rows of the strip whose ranges are in order, and moves *index past them. */
static int compute_ordered_rows(Job *job, int64_t *index, int64_t count) {
    const Strip *strip = job->strip;
    Position first = strip_at(strip, *index), last = strip_at(strip, *index + count - 1);
    do {
        job->unfolded = false;
        TRY(spans_load(job, first, last));
    } while (job->unfolded);
    int64_t next = strip_find(strip, first, *index), full = (int64_t)job->program->batch_size;
    for (*index = next + count; next < *index;) {
        size_t size = (size_t)(*index - next < full ? *index - next : full);
        spans_of_rows(job, next, size, job->engine->spans.items);
        for (size_t i = 0; job->question->holds && i < size; i++)
            TRY(find_frames(job, i, size, strip_at(strip, next + (int64_t)i).time));
        TRY(start_batch(job, size));
        TRY(finish_rows(job, next, size));
        next += (int64_t)size;
    }
    return SQLITE_OK;
}

/* The same for any consecutive rows. */
static int compute_rows(Job *job, int64_t *index, int64_t count) {
    const Strip *strip = job->strip;
    TRY(reserve_batch(job));
    for (int64_t size; count > 0; count -= size) {
        size = job->question->looks_back ? 1 : count;
        while (size < count && !starts_go_back(job, strip_at(strip, *index + size - 1).time,
                                               strip_at(strip, *index + size).time))
            size++;
        TRY(compute_ordered_rows(job, index, size));
    }
    return SQLITE_OK;
}

int rows_compute(Job *job, Interval interval) {
    const Strip *strip = job->strip;
    AnchorFilter filter = filter_of(job);
    TRY(load_interval(job, interval.from, interval.to, interval.to));
    int64_t index = strip_find(strip, interval.from, strip->anchor);
    for (int64_t left = strip_find(strip, interval.to, strip->count) - index; left > 0;) {
        int64_t count = count_due(job, &filter, index, left);
        if (count)
            TRY(compute_rows(job, &index, count));
        else
            index++;
        left -= count ? count : 1;
    }
    return SQLITE_OK;
}

/* An anchor that is not among the strip's rows has been deleted or moved, or has yet to come. */
int rows_compute_listed(Job *job, Interval interval) {
    size_t count;
    const Sortable *anchors = listed_in(job, interval, &count);
    const Strip *strip = job->strip;
    AnchorFilter filter = filter_of(job);
    for (size_t i = 0, run; i < count; i += run) {
        Position at = sorted_row(&anchors[i])->at;
        run = 1;
        if (at.id > strip->as_of || !is_due(job, &filter, at))
            continue;
        TRY(load_interval(job, at, position_after(at), position_after(at)));
        int64_t index = strip_row_at(strip, at, strip->anchor);
        if (index == NO_ROW)
            continue;
        for (; i + run < count; run++) {
            at = sorted_row(&anchors[i + run])->at;
            int64_t expected = index + (int64_t)run;
            if (strip_row_at(strip, at, expected) != expected || !is_due(job, &filter, at))
                break;
        }
        TRY(compute_rows(job, &index, (int64_t)run));
    }
    return SQLITE_OK;
}

/* ---- Anchors that are points, or another stream's rows --------------------------------------- */

/* Points may lie far apart, so each is loaded for by itself. */
static int compute_batch_of_points(Job *job, const Sortable *points, size_t count) {
    do {
        job->unfolded = false;
        for (size_t i = 0; i < count; i++)
            TRY(spans_load(job, sorted_row(&points[i])->at, sorted_row(&points[i])->at));
    } while (job->unfolded);
    spans_of_points(job, points, count, job->engine->spans.items);
    for (size_t i = 0; job->question->holds && i < count; i++)
        TRY(find_frames(job, i, count, sorted_row(&points[i])->at.time));
    TRY(start_batch(job, count));
    for (size_t i = 0; i < count; i++) {
        const Row *row = sorted_row(&points[i]);
        const Slot *anchor;
        TRY(program_anchor(job->program, row->at, row_record(row), true, &anchor, job->error));
        TRY(give_result(job, i, count, row->at, anchor));
    }
    return SQLITE_OK;
}

static int compute_points(Job *job, const Sortable *points, size_t count) {
    AnchorFilter filter = filter_of(job);
    TRY(reserve_batch(job));
    for (size_t i = 0, size; i < count; i += size ? size : 1) {
        size = 0;
        while (i + size < count && size < job->program->batch_size &&
               is_due(job, &filter, sorted_row(&points[i + size])->at) &&
               !(size && starts_go_back(job, sorted_row(&points[i + size - 1])->at.time,
                                        sorted_row(&points[i + size])->at.time)))
            size++;
        if (size)
            TRY(compute_batch_of_points(job, points + i, size));
    }
    return SQLITE_OK;
}

/* Points that are asked for in no order would leave a strip in ever more pieces. */
int point_compute_listed(Job *job, Interval interval) {
    enum { MOST_GAPS = 48 };
    (void)interval;
    ASSERT(job->listed_count == 1);
    if (job->strip->gaps.count > MOST_GAPS) {
        strip_clear(job->strip);
        TRY(strip_start(job->strip, job->members));
    }
    TRY(reserve_batch(job));
    return compute_batch_of_points(job, job->listed, 1);
}

int join_compute_listed(Job *job, Interval interval) {
    size_t count;
    const Sortable *anchors = listed_in(job, interval, &count);
    return compute_points(job, anchors, count);
}

/* An anchor that has expired is not read, so it keeps its result as it stood. */
int join_compute(Job *job, Interval interval) {
    Rows *anchors = &job->engine->anchors;
    Sortables *points = &job->engine->placed;
    Input *input = job->pass->anchors;
    Source *source = job_open(job, input);
    Scan scan = {.from = position_max(start_of(input->least), interval.from),
                 .until = input->greatest < interval.to.time ? input->greatest : interval.to.time,
                 .first_id = 1,
                 .last_id = input->as_of};
    for (bool more = scan.from.time <= scan.until; more; more = anchors->count == LOOKUP_ROWS) {
        rows_clear(anchors);
        RowScan cursor = row_scan_start(job, source, scan);
        while (anchors->count < LOOKUP_ROWS && row_scan_next(&cursor) &&
               position_less(cursor.row->at, interval.to)) {
            scan.from = position_after(cursor.row->at);
            cursor.rc = rows_add(anchors, cursor.row);
        }
        TRY(row_scan_end(&cursor));
        for (points->count = 0; points->count < anchors->count;)
            TRY(array_push(points, (Sortable){0, &anchors->items[points->count]}));
        TRY(compute_points(job, points->items, points->count));
    }
    return SQLITE_OK;
}
