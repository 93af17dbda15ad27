/*
** Anchors that are windows: a key's list of them and the computing of one, which sessions share,
** and then the windows of a grid.
**
** A window of a grid exists while it holds a row. It is marked stale by its start, and is made or
** removed when it is computed.
*/
#include "engine/internal.h"

enum { WINDOW_BOUND_VALUES = 4 };

int window_record(const Question *question, Slice key, int64_t start, int64_t end, Bytes *out) {
    const TimeScale *scale = &question->rows->scale;
    char start_text[TIME_TEXT_BYTES], end_text[TIME_TEXT_BYTES];
    Value bounds[WINDOW_BOUND_VALUES] = {time_scale_write(scale, start, start_text),
                                         time_scale_write(scale, end, end_text),
                                         value_integer(start), value_integer(end)};
    out->count = 0;
    uint8_t *at = bytes_room(out, key.size + WINDOW_BOUND_VALUES * (size_t)(TIME_TEXT_BYTES + 16));
    if (!at)
        return SQLITE_NOMEM;
    bytes_end(out, put_values(put_slice(at, key), bounds, WINDOW_BOUND_VALUES));
    return SQLITE_OK;
}

bool window_record_end(const Question *question, Slice record, int64_t *out) {
    Reader reader = reader_of(record);
    for (int i = 1; i < question->anchors->key_count + WINDOW_BOUND_VALUES; i++)
        skip_value(&reader);
    Value end = read_value(&reader);
    *out = end.type == VALUE_INTEGER ? end.integer : 0;
    return end.type == VALUE_INTEGER && !reader.bad;
}

/* A session holds both its edges. So does a window at whichever edge was cut off by 64 bits. */
Interval window_interval(const Question *question, int64_t start, int64_t end) {
    bool includes_end = question->grid.includes_end;
    bool omits_end = question->shape == SHAPE_GRID && !includes_end && end != INT64_MAX;
    return (Interval){position_at((Wide)start + (includes_end && start != INT64_MIN)),
                      end_of(saturate((Wide)end - omits_end))};
}

/* ---- A key's list ---------------------------------------------------------------------------- */

size_t windows_find(const Windows *windows, int64_t start) {
    size_t low = 0, count = windows->list.count;
    if (count == 0 || window_at(windows, count - 1)->start < start)
        return count;
    SKIP_WHILE(low, count, window_at(windows, low)->start < start);
    return low;
}

void windows_move_gap(Windows *windows, size_t index) {
    Window *items = windows->list.items;
    size_t count = windows->list.count, spare = windows->list.capacity - count;
    size_t front = count - windows->after_gap;
    if (index < front)
        memmove(items + index + spare, items + index, (front - index) * sizeof *items);
    else if (index > front)
        memmove(items + front, items + front + spare, (index - front) * sizeof *items);
    windows->after_gap = count - index;
}

int windows_insert(Windows *windows, size_t index, Window window) {
    if (windows->list.count == windows->list.capacity)
        windows->after_gap = 0; /* there is no room between the two parts */
    TRY(array_reserve(&windows->list, windows->list.count + 1));
    windows_move_gap(windows, index);
    windows->list.items[index] = window;
    windows->list.count++;
    return SQLITE_OK;
}

int windows_remove(Windows *windows, size_t index) {
    if (window_at(windows, index)->id)
        TRY(array_push(&windows->gone, window_at(windows, index)->id));
    windows_move_gap(windows, index + 1);
    windows->list.count--;
    return SQLITE_OK;
}

void windows_free(Windows *windows) {
    array_free(&windows->list);
    array_free(&windows->gone);
}

/* ---- Computing a window ---------------------------------------------------------------------- */

static Interval interval_of(const Job *job, const Window *window) {
    return window_interval(job->engine->question, window->start, window->end);
}

static int find_span(Job *job, Interval interval, Span *out) {
    Strip *strip = job->strip;
    Edges *edges = strip_edges(strip, 0);
    bool folds = program_uses_partials(job->engine->program, 0);
    TRY(load_interval(job, interval.from, folds ? interval.from : interval.to, interval.to));
    if (strip->folded)
        strip_rank_gaps(strip);
    strip->anchor = edges->low = strip_find(strip, interval.from, edges->low);
    edges->high = strip_find(strip, interval.to, edges->high);
    *out = (Span){.low = edges->low,
                  .high = edges->high,
                  .skipped = NO_ROW,
                  .rows = strip_rank(strip, edges->high) - strip_rank(strip, edges->low)};
    return SQLITE_OK;
}

static int evaluate_window(Job *job, Window *window) {
    Engine *engine = job->engine;
    Arena *arena = job->windows->arena;
    ResultBatch result;
    Span span;
    TRY(find_span(job, interval_of(job, window), &span));
    TRY(window_record(engine->question, job->windows->key, window->start, window->end,
                      &engine->record));
    TRY(evaluate_span(job, span, start_of(window->start), bytes_slice(&engine->record), true,
                      &result));
    uint8_t *start = arena_room(arena, batch_room(&result) + 1);
    if (!start)
        return SQLITE_NOMEM;
    uint8_t *end = result.flags & RESULT_ERROR
                       ? put_slice(start, (Slice){result.values->bytes, result.values->size})
                       : batch_encode(start, &result, 0);
    arena_end(arena, end);
    window->outputs = (Slice){start, (size_t)(end - start)};
    window->flags = result.flags;
    return SQLITE_OK;
}

int window_compute(Job *job, Window *window) {
    const Question *question = job->engine->question;
    window->expired |= window->start < job->engine->least_time; /* if a rewind opened it again */
    bool defers = job->now && !window->expired &&
                  can_defer(question, life_of_window(question, window), job->now);
    window->changed |= !defers || window->flags != RESULT_DEFERRED;
    window->stale = false;
    window->outputs = (Slice){0};
    window->flags = defers ? RESULT_DEFERRED : window->expired ? RESULT_EXPIRED : 0;
    if (!window->flags)
        TRY(evaluate_window(job, window));
    return defers ? SQLITE_OK : job_worked(job, 7);
}

/* Keys that are equal may be spelt differently, and each window has its anchor's spelling. */
int windows_compute_listed(Job *job, Interval interval) {
    (void)interval;
    ASSERT(job->windows->list.count == job->listed_count);
    for (size_t i = 0; i < job->listed_count; i++) {
        job->windows->key = row_key(sorted_row(&job->listed[i]));
        TRY(window_compute(job, window_at(job->windows, i)));
    }
    return SQLITE_OK;
}

/* ---- The windows of a grid ------------------------------------------------------------------- */

/* The position of the interval's first row, or TOP. */
static int next_row(Job *job, Position from, Position to, Position *out) {
    Position after;
    TRY(step_rows(job, from, 1, to, &after));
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
    Wide last = (Wide)interval.to.time - (interval.to.id == 0);
    Wide start = interval.from.time == INT64_MIN ? grid_first_ending_after(grid, INT64_MIN)
                                                 : grid_start_after(grid, interval.from.time - 1);
    Position row = TOP;
    for (Wide next; start <= last; start = next) {
        next = grid_start_after(grid, start);
        Window fresh = {.start = saturate(start),
                        .end = saturate(grid_end(grid, start)),
                        .touched = job->strip->as_of,
                        .changed = true};
        fresh.expired = fresh.start < least;
        if (next > INT64_MIN) /* of those that start before all time, the last stands for all */
            TRY(update_window(job, fresh, &row));
    }
    return SQLITE_OK;
}

Wide grid_frozen_through(const Question *question, int64_t clock) {
    const Grid *grid = &question->grid;
    if (grid->kind == GRID_ELAPSED || is_unbounded(question->life.cutoff))
        return closed_through(&question->life, clock);
    return grid_first_ending_after(grid, clock - question->life.cutoff - grid->includes_end) - 1;
}

static bool closed_by_clock(const Question *question, const Row *row) {
    const Grid *grid = &question->grid;
    Wide closed = row->stamp.clock - question->life.cutoff - grid->includes_end;
    Wide time = (Wide)row->at.time - grid->includes_end;
    if (time >= closed)
        return false;
    Wide first = grid_first_ending_after(grid, time);
    return first <= time && grid_end(grid, first) <= closed;
}

static bool closed_by_flush(const Job *job, const Row *row) {
    const Windows *windows = job->windows;
    int64_t earliest = saturate(row->at.time - job->engine->question->life.after);
    for (size_t i = windows_find(windows, earliest); i < windows->list.count; i++) {
        const Window *window = window_at(windows, i);
        Interval held = interval_of(job, window);
        if (held.from.time > row->at.time)
            break;
        if (window->touched <= row->stamp.flushed && row->at.time <= held.to.time)
            return true;
    }
    return false;
}

/* It also counts the rows and corrections that came after one of their windows had closed. */
int grid_mark(Job *job, const Sortable *entries, size_t count, Wide frozen) {
    for (size_t i = 0; i < count; i++) {
        const Row *row = sorted_row(&entries[i]);
        i += is_update(entries, i, count);
        if (closed_by_clock(job->engine->question, row) ||
            (row->stamp.flushed && closed_by_flush(job, row))) {
            job->windows->too_late += row->at.id > job->windows->counted && !row_removes(row);
            if (job_counts(job, row))
                job->pass->late->count++;
        }
        TRY(job_worked(job, 1));
    }
    return mark_starts(job, job->engine->question->life.after, frozen);
}
