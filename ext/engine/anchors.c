#include "engine/anchors.h"

#include "base/tuning.h"
#include "engine/load.h"
#include "engine/span.h"

int anchors_room(Engine *engine, Span **out) {
    TRY(array_reserve(&engine->spans,
                      engine->program->batch_size * (size_t)engine->question->range_count));
    *out = engine->spans.items;
    return SQLITE_OK;
}

static int start_batch(Job *job, size_t count) {
    Strip *strip = job->strip;
    TRY(job_worked(job, count));
    return program_start(job->engine->program, &strip->summaries, strip_cells(strip),
                         job->engine->spans.items, count);
}

/* Gives the result of one anchor in a batch that has been started. */
static inline int finish(Job *job, size_t index, size_t count, Position at, const Slot *anchor) {
    Engine *engine = job->engine;
    if (engine->least_time != INT64_MIN &&
        spans_expired(job, at, engine->spans.items + index, count))
        return engine->taker.take(engine->taker.context, at, NULL, job->error);
    Outcome outcome;
    TRY(program_finish(engine->program, &job->strip->summaries, index, anchor, &outcome,
                       job->error));
    return engine->taker.take(engine->taker.context, at, &outcome, job->error);
}

/* The same for a whole batch whose anchors are the strip's rows from `first` on. */
static int finish_rows(Job *job, int64_t first, size_t count) {
    const Engine *engine = job->engine;
    const Strip *strip = job->strip;
    PlainResults results = {strip, first, count, (size_t)engine->program->output_count,
                            program_outputs(engine->program, &strip->summaries)};
    if (results.outputs && engine->taker.take_all &&
        (engine->least_time == INT64_MIN ||
         strip_at(strip, first).time - engine->question->life.before >= engine->least_time))
        return engine->taker.take_all(engine->taker.context, results, job->error);
    for (size_t i = 0; i < count; i++, first++)
        TRY(finish(job, i, count, strip_at(strip, first), strip_slot(strip, first)));
    return SQLITE_OK;
}

/* Which anchors to compute, in terms that are quick to test. */
typedef struct {
    int64_t wanted_through, frozen_through;
    bool wants_none;
} Filter;

static Filter filter_of(const Job *job) {
    return (Filter){saturate(job->wanted.through),
                    saturate(frozen_through(&job->engine->question->life, job->done.clock)),
                    job->wanted.through < INT64_MIN};
}

static inline bool passes(const Job *job, const Filter *filter, Position at) {
    const LifeDef *life = &job->engine->question->life;
    if ((at.time > filter->wanted_through || filter->wants_none) && at.id > job->wanted.flushed)
        return false;
    bool may_be_frozen = at.time <= filter->frozen_through || at.id <= job->done.flushed;
    return !may_be_frozen || !is_frozen(life, row_life(life, at), &job->done);
}

/* How many consecutive rows of the strip pass, out of these. Their times often say that all do. */
static int64_t count_passing(const Job *job, const Filter *filter, int64_t first, int64_t most) {
    const Strip *strip = job->strip;
    bool wants_all =
        !filter->wants_none && strip_at(strip, first + most - 1).time <= filter->wanted_through;
    for (int64_t count = 0; count < most; count++) {
        Position at = strip_at(strip, first + count);
        if (wants_all && at.time > filter->frozen_through && job->done.flushed == 0)
            break;
        if (!passes(job, filter, at))
            return count;
    }
    return most;
}

/* Computes consecutive rows of the strip, and moves *index past them. */
static int compute_rows(Job *job, int64_t *index, int64_t count) {
    const Strip *strip = job->strip;
    Position first = strip_at(strip, *index), last = strip_at(strip, *index + count - 1);
    Span *spans;
    TRY(anchors_room(job->engine, &spans));
    do {
        job->unfolded = false;
        TRY(spans_load(job, first, last));
    } while (job->unfolded);
    int64_t next = strip_find(strip, first, *index),
            full = (int64_t)job->engine->program->batch_size;
    for (*index = next + count; next < *index;) {
        size_t size = (size_t)(*index - next < full ? *index - next : full);
        spans_of_rows(job, next, size, spans);
        TRY(start_batch(job, size));
        TRY(finish_rows(job, next, size));
        next += (int64_t)size;
    }
    return SQLITE_OK;
}

static int compute_strip_rows(Job *job, Interval interval) {
    const Strip *strip = job->strip;
    Filter filter = filter_of(job);
    TRY(load(job, interval.from, interval.to, interval.to));
    int64_t index = strip_find(strip, interval.from, strip->anchor);
    for (int64_t left = strip_find(strip, interval.to, strip->count) - index; left > 0;) {
        int64_t count = count_passing(job, &filter, index, left);
        if (count)
            TRY(compute_rows(job, &index, count));
        else
            index++;
        left -= count ? count : 1;
    }
    return SQLITE_OK;
}

/* An anchor that is not among the strip's rows has been deleted or moved, or has yet to come. */
static int compute_listed_rows(Job *job, const Sortable *anchors, size_t count) {
    const Strip *strip = job->strip;
    Filter filter = filter_of(job);
    for (size_t i = 0, run; i < count; i += run) {
        Position at = sorted_row(&anchors[i])->at;
        run = 1;
        if (at.id > strip->as_of || !passes(job, &filter, at))
            continue;
        TRY(load(job, at, position_after(at), position_after(at)));
        int64_t index = strip_row_at(strip, at, strip->anchor);
        if (index == NO_ROW)
            continue;
        for (; i + run < count; run++) {
            at = sorted_row(&anchors[i + run])->at;
            int64_t expected = index + (int64_t)run;
            if (strip_row_at(strip, at, expected) != expected || !passes(job, &filter, at))
                break;
        }
        TRY(compute_rows(job, &index, (int64_t)run));
    }
    return SQLITE_OK;
}

/* Points may lie far apart, so each is loaded for by itself. */
static int compute_batch_of_points(Job *job, const Sortable *points, size_t count) {
    Span *spans;
    TRY(anchors_room(job->engine, &spans));
    do {
        job->unfolded = false;
        for (size_t i = 0; i < count; i++)
            TRY(spans_load(job, sorted_row(&points[i])->at, sorted_row(&points[i])->at));
    } while (job->unfolded);
    spans_of_points(job, points, count, spans);
    TRY(start_batch(job, count));
    for (size_t i = 0; i < count; i++) {
        const Row *row = sorted_row(&points[i]);
        const Slot *anchor;
        TRY(program_anchor(job->engine->program, row->at, row_record(row), true, &anchor,
                           job->error));
        TRY(finish(job, i, count, row->at, anchor));
    }
    return SQLITE_OK;
}

static int compute_points(Job *job, const Sortable *points, size_t count) {
    Filter filter = filter_of(job);
    bool all = job->engine->question->shape == SHAPE_POINT;
    for (size_t i = 0, size; i < count; i += size ? size : 1) {
        size = 0;
        while (i + size < count && size < job->engine->program->batch_size &&
               (all || passes(job, &filter, sorted_row(&points[i + size])->at)))
            size++;
        if (size)
            TRY(compute_batch_of_points(job, points + i, size));
    }
    return SQLITE_OK;
}

static int compute_listed(Job *job, Interval interval) {
    size_t first = 0, count = job->listed_count;
    SKIP_WHILE(first, count, position_less(sorted_row(&job->listed[first])->at, interval.from));
    size_t end = first;
    SKIP_WHILE(end, count, position_less(sorted_row(&job->listed[end])->at, interval.to));
    return job->engine->question->shape == SHAPE_ROWS
               ? compute_listed_rows(job, job->listed + first, end - first)
               : compute_points(job, job->listed + first, end - first);
}

/* Reads the next few of a join's anchors, and moves the scan past them. */
static int read_anchors(Job *job, Scan *scan, Position to) {
    Rows *anchors = &job->engine->anchors;
    rows_clear(anchors);
    TRY(job->other->seek(job->other, scan, job->error));
    while (anchors->count < LOOKUP_ROWS) {
        const Row *row;
        TRY(job->other->next(job->other, &row, job->error));
        if (!row || !position_less(row->at, to))
            break;
        scan->from = position_after(row->at);
        TRY(rows_add(anchors, row));
    }
    return SQLITE_OK;
}

static int compute_joined(Job *job, Interval interval) {
    const Rows *anchors = &job->engine->anchors;
    Sortables *points = &job->engine->placed;
    Scan scan = job->other_scan;
    scan.from = position_max(scan.from, interval.from);
    scan.until = scan.until < interval.to.time ? scan.until : interval.to.time;
    for (bool more = scan.from.time <= scan.until; more; more = anchors->count == LOOKUP_ROWS) {
        int rc = read_anchors(job, &scan, interval.to);
        job->other->pause(job->other);
        TRY(rc);
        for (points->count = 0; points->count < anchors->count;)
            TRY(array_push(points, (Sortable){0, &anchors->items[points->count]}));
        TRY(compute_points(job, points->items, points->count));
    }
    return SQLITE_OK;
}

int anchors_compute(Job *job, Interval interval) {
    if (job->listed)
        return compute_listed(job, interval);
    return job->other ? compute_joined(job, interval) : compute_strip_rows(job, interval);
}

int anchors_compute_empty(Job *job, const Row *anchor, bool has_time) {
    Engine *engine = job->engine;
    const Slot *slot;
    Outcome outcome;
    Span *spans;
    TRY(anchors_room(engine, &spans));
    for (int range = 0; range < engine->question->range_count; range++)
        spans[range] = (Span){.skipped = NO_ROW};
    TRY(start_batch(job, 1));
    TRY(program_anchor(engine->program, anchor->at, row_record(anchor), has_time, &slot,
                       job->error));
    TRY(program_finish(engine->program, &job->strip->summaries, 0, slot, &outcome, job->error));
    return engine->taker.take(engine->taker.context, anchor->at, &outcome, job->error);
}
