/* Anchors that are windows: what all kinds share, and those that lie on a grid. */
#include "engine/internal.h"

enum { BOUND_VALUES = 4 };

int window_record(const Question *question, Slice key, int64_t start, int64_t end, Bytes *out) {
    const TimeScale *scale = &question->rows->scale;
    char start_text[TIME_TEXT_BYTES], end_text[TIME_TEXT_BYTES];
    Value bounds[BOUND_VALUES] = {time_scale_write(scale, start, start_text),
                                  time_scale_write(scale, end, end_text), value_integer(start),
                                  value_integer(end)};
    out->count = 0;
    uint8_t *at = bytes_room(out, key.size + BOUND_VALUES * (size_t)(TIME_TEXT_BYTES + 16));
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(out, put_values(put_slice(at, key), bounds, BOUND_VALUES));
    return SQLITE_OK;
}

bool window_record_end(const Question *question, Slice record, int64_t *out) {
    Reader reader = reader_of(record);
    for (int i = 1; i < question->anchors->key_count + BOUND_VALUES; i++)
        skip_value(&reader);
    Value end = read_value(&reader);
    *out = end.type == VALUE_INTEGER ? end.integer : 0;
    return end.type == VALUE_INTEGER && !reader.bad;
}

size_t windows_find(const Windows *windows, int64_t start) {
    size_t low = 0, count = windows->list.count;
    if (count == 0 || window_at(windows, count - 1)->start < start)
        return count;
    SKIP_WHILE(low, count, window_at(windows, low)->start < start);
    return low;
}

static void park_from(Windows *windows, size_t index) {
    Window *items = windows->list.items;
    size_t count = windows->list.count, spare = windows->list.capacity - count;
    size_t front = count - windows->parked;
    if (index < front)
        memmove(items + index + spare, items + index, (front - index) * sizeof *items);
    else if (index > front)
        memmove(items + front, items + front + spare, (index - front) * sizeof *items);
    windows->parked = count - index;
}

void windows_unpark(Windows *windows) {
    park_from(windows, windows->list.count);
}

int windows_insert(Windows *windows, size_t index, Window window) {
    if (windows->list.count == windows->list.capacity)
        windows->parked = 0; /* there is no room between the two parts */
    TRY(array_reserve(&windows->list, windows->list.count + 1));
    park_from(windows, index);
    windows->list.items[index] = window;
    windows->list.count++;
    return SQLITE_OK;
}

int windows_remove(Windows *windows, size_t index) {
    if (window_at(windows, index)->id)
        TRY(array_push(&windows->gone, window_at(windows, index)->id));
    park_from(windows, index + 1);
    windows->list.count--;
    return SQLITE_OK;
}

void windows_free(Windows *windows) {
    array_free(&windows->list);
    array_free(&windows->gone);
}

/* A session holds its end, which is its last row's time. A window on a grid does not. */
static Interval interval_of(const Job *job, const Window *window) {
    bool holds_end = job->engine->question->shape == SHAPE_SESSIONS || window->end == INT64_MAX;
    return (Interval){start_of(window->start),
                      holds_end ? end_of(window->end) : start_of(window->end)};
}

static int find_span(Job *job, Interval interval, Span *out) {
    Strip *strip = job->strip;
    Edges *edges = strip_edges(strip, 0);
    bool folds = program_uses_partials(job->engine->program, 0);
    TRY(load(job, interval.from, folds ? interval.from : interval.to, interval.to));
    if (strip->folded)
        strip_count_folds(strip);
    strip->anchor = edges->low = strip_find(strip, interval.from, edges->low);
    edges->high = strip_find(strip, interval.to, edges->high);
    *out = (Span){.low = edges->low,
                  .high = edges->high,
                  .skipped = NO_ROW,
                  .rows = strip_rank(strip, edges->high) - strip_rank(strip, edges->low)};
    return SQLITE_OK;
}

static int window_evaluate(Job *job, const Window *window, Outcome *out) {
    Engine *engine = job->engine;
    Summaries *summaries = &job->strip->summaries;
    const Slot *anchor;
    Span *span;
    TRY(anchors_room(engine, &span));
    TRY(find_span(job, interval_of(job, window), span));
    TRY(window_record(engine->question, job->windows->key, window->start, window->end,
                      &engine->record));
    TRY(program_start(engine->program, summaries, strip_cells(job->strip), span, 1));
    TRY(program_anchor(engine->program, start_of(window->start), bytes_slice(&engine->record), true,
                       &anchor, job->error));
    return program_finish(engine->program, summaries, 0, anchor, out, job->error);
}

int window_compute(Job *job, Window *window) {
    const Question *question = job->engine->question;
    const Moment *now = job->windows->now;
    window->expired |= window->start < job->engine->least_time; /* if a rewind opened it again */
    bool defers =
        now && !window->expired && can_defer(question, life_of_window(question, window), now);
    window->changed |= !defers || !window->deferred;
    window->deferred = defers;
    window->stale = false;
    window->answer = NULL;
    if (defers)
        return SQLITE_OK;
    Outcome outcome;
    if (!window->expired)
        TRY(window_evaluate(job, window, &outcome));
    window->answer =
        answer_make(window->expired ? NULL : &outcome, job->engine->program->output_count,
                    PACK_OUTPUTS, job->windows->answers);
    return window->answer ? job_worked(job, 8) : SQLITE_NOMEM;
}

/* The position of the interval's first row, or TOP. */
static int next_row(Job *job, Position from, Position to, Position *out) {
    Position after;
    TRY(step(job, from, 1, to, &after));
    *out = position_less(after, to) ? (Position){after.time, after.id - 1} : TOP;
    return SQLITE_OK;
}

/* *row is where a row was last found, which spares the search if this window holds it too. */
static int update_window(Job *job, Window fresh, Position *row) {
    const Question *question = job->engine->question;
    Windows *windows = job->windows;
    size_t index = windows_find(windows, fresh.start);
    bool exists = index < windows->list.count && window_at(windows, index)->start == fresh.start;
    Life life = life_of_window(question, exists ? window_at(windows, index) : &fresh);
    if (is_frozen(&question->life, life, &job->done))
        return SQLITE_OK;
    Interval interval = interval_of(job, &fresh);
    if (position_less(*row, interval.from) || !position_less(*row, interval.to))
        TRY(next_row(job, interval.from, interval.to, row));
    if (!position_less(*row, interval.to))
        return exists ? windows_remove(windows, index) : SQLITE_OK;
    if (!exists)
        TRY(windows_insert(windows, index, fresh));
    return window_compute(job, window_at(windows, index));
}

int grid_compute(Job *job, Interval interval) {
    const Grid *grid = &job->engine->question->grid;
    int64_t least = job->engine->least_time;
    Wide first = interval.from.time == INT64_MIN
                     ? grid_first_ending_after(grid, INT64_MIN)
                     : grid_last_starting_by(grid, (Wide)interval.from.time - 1) + 1;
    Wide last = grid_last_starting_by(grid, (Wide)interval.to.time - (interval.to.id == 0));
    Position row = TOP;
    for (Wide index = first; index <= last; index++) {
        Window fresh = {.start = saturate(grid_start(grid, index)),
                        .end = saturate(grid_end(grid, index)),
                        .touched = job->strip->as_of,
                        .changed = true};
        fresh.expired = fresh.start < least;
        /* Two windows have one start where a day was skipped, or at the start of time. */
        if (saturate(grid_start(grid, index + 1)) > fresh.start || fresh.start == INT64_MAX)
            TRY(update_window(job, fresh, &row));
    }
    return SQLITE_OK;
}

Wide grid_closed_through(const Question *question, int64_t clock) {
    const Grid *grid = &question->grid;
    if (!grid->calendar || is_unbounded(question->life.cutoff))
        return closed_through(&question->life, clock);
    return grid_start(grid, grid_first_ending_after(grid, clock - question->life.cutoff)) - 1;
}

static bool closed_by_clock(const Question *question, const Row *row) {
    const Grid *grid = &question->grid;
    Wide closed = row->stamp.clock - question->life.cutoff;
    if (row->at.time >= closed)
        return false;
    Wide first = grid_first_ending_after(grid, row->at.time);
    return grid_start(grid, first) <= row->at.time && grid_end(grid, first) <= closed;
}

static bool closed_by_flush(const Job *job, const Row *row) {
    const Windows *windows = job->windows;
    int64_t earliest = saturate(row->at.time - job->engine->question->life.after);
    for (size_t i = windows_find(windows, earliest); i < windows->list.count; i++) {
        const Window *window = window_at(windows, i);
        if (window->start > row->at.time)
            break;
        if (window->touched <= row->stamp.flushed && row->at.time < window->end)
            return true;
    }
    return false;
}

int grid_count_late(Job *job, const Sortable *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Row *row = sorted_row(&entries[i]);
        i += is_update(entries, i, count);
        job->windows->too_late += row->at.id > job->windows->counted && !row_removes(row) &&
                                  (closed_by_clock(job->engine->question, row) ||
                                   (row->stamp.flushed && closed_by_flush(job, row)));
        TRY(job_worked(job, 1));
    }
    return SQLITE_OK;
}
