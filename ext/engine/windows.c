/*
** Anchors that are windows, whether of a grid or sessions: a key's list of them, which of them a
** flush has closed, and the computing of one. The second half makes and removes those of a grid.
**
** A flush closes the windows that have a rowid up to its own. An empty window may be made long
** after the clock reached it, so it is given the rowid that it would have had in time. No rowid
** tells a flush from an advance that follows it, so a window that only such an advance has reached
** is `unflushed`, and is compared with the clock at each flush instead.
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

/* ---- Windows that flushes close -------------------------------------------------------------- */

/* The first flush, up to this rowid, that has at least this rowid and shared clock; or all zero. */
static int find_flush(Job *job, Flush least, int64_t last_id, Flush *out) {
    Input *members = job->members;
    *out = (Flush){members->now.flushed, members->now.clock};
    if (least.id <= last_id && members->find_flush)
        TRY(members->find_flush(members, least, out, job->error));
    if (out->id < least.id || out->id > last_id || out->clock < least.clock)
        *out = (Flush){0};
    return SQLITE_OK;
}

/* Lowers *out, or sets it if it is 0, to the first of the key's deleted rows that had the time. */
static int find_departed(Job *job, int64_t time, int64_t last_id, int64_t *out) {
    Input *members = job->members;
    Departed *departed = &job->engine->departed;
    Sortables *rows = &departed->by_key;
    if (!departed->listed || ((job->key.hash ^ departed->hash) & departed->mask)) {
        rows->count = 0;
        arena_clear(&departed->arena);
        departed->hash = job->key.hash;
        departed->listed = false;
        TRY(members->list_departed(members, departed, job->error));
        TRY(sort_stable(rows->items, rows->count));
        departed->listed = true;
    }
    uint64_t hash = key_exact_hash(job->question->members, job->key.bytes);
    size_t i = 0;
    SKIP_WHILE(i, rows->count, rows->items[i].key < hash);
    for (; i < rows->count && rows->items[i].key == hash; i++) {
        const Position *row = rows->items[i].item;
        if (row->time >= time && row->id <= last_id && (*out == 0 || row->id < *out))
            *out = row->id;
    }
    return SQLITE_OK;
}

/*
** Finds an entry, up to a rowid, that took the key's own clock to a time: the first to have come if
** `first` is set, or else any. It gives 0 if there is none. Entries that are in no range count too.
*/
static int find_reaching(Job *job, int64_t time, int64_t last_id, bool first, int64_t *out) {
    Input *members = job->members;
    *out = 0;
    if (!job->question->members->key_lag)
        return SQLITE_OK;
    RowScan cursor = row_scan_start(job, members->open(members, job->key),
                                    (Scan){start_of(time), INT64_MAX, false, 1, last_id, true});
    while ((first || *out == 0) && row_scan_next(&cursor))
        *out = *out && *out < cursor.row->at.id ? *out : cursor.row->at.id;
    TRY(row_scan_end(&cursor));
    return members->list_departed && (first || *out == 0) ? find_departed(job, time, last_id, out)
                                                          : SQLITE_OK;
}

/* Says whether a flush with this rowid, or an earlier one, has closed a window. */
static int window_is_flushed(Job *job, const Window *window, int64_t flushed, bool *out) {
    Flush flush = {.id = window->touched <= flushed};
    if (window->unflushed)
        TRY(find_flush(job, (Flush){window->touched, window->start}, flushed, &flush));
    *out = flush.id != 0;
    return SQLITE_OK;
}

/* The key's present clock. */
static int job_clock(Job *job, int64_t *out) {
    Input *members = job->members;
    *out = job->now ? job->now->own.clock : members->now.clock;
    return !job->now && members->clock ? members->clock(members, job->key, out, job->error)
                                       : SQLITE_OK;
}

/* Says whether the key's clock has reached a window's end, or had when a flush closed it. */
static int window_is_over(Job *job, const Window *window, bool *out) {
    int64_t flushed = job->members->now.flushed, reaching = 1, clock;
    Flush flush;
    TRY(find_flush(job, (Flush){window->touched, INT64_MIN}, flushed, &flush));
    if (flush.id && flush.clock < window->start)
        TRY(find_reaching(job, window->start, flush.id, false, &reaching));
    if (!reaching)
        TRY(find_flush(job, (Flush){window->touched, window->start}, flushed, &flush));
    clock = flush.clock;
    reaching = 0;
    if (!flush.id)
        TRY(job_clock(job, &clock));
    else if (clock < window->end)
        TRY(find_reaching(job, window->end, flush.id, false, &reaching));
    *out = clock >= window->end || reaching;
    return SQLITE_OK;
}

/*
** Sets `touched` and `unflushed` in a new, empty window. The clock reached it after the entry
** `since`, and by the entry `latest`, when the last flush had the rowid `flushed`.
*/
static int window_choose_rowid(Job *job, Window *window, int64_t since, int64_t latest,
                               int64_t flushed) {
    Flush flush;
    int64_t reaching = 0;
    TRY(find_flush(job, (Flush){since, window->start}, flushed, &flush));
    if (since <= flushed)
        TRY(find_reaching(job, window->start, flush.id ? flush.id : flushed, true, &reaching));
    window->touched = reaching ? reaching : flush.id ? flush.id : latest;
    window->unflushed = !reaching && !flush.id && latest <= flushed;
    return SQLITE_OK;
}

/* ---- Computing a window ---------------------------------------------------------------------- */

static Interval interval_of(const Job *job, const Window *window) {
    return window_interval(job->question, window->start, window->end);
}

static int find_span(Job *job, Interval interval, Span *out) {
    Strip *strip = job->strip;
    Edges *edges = strip_edges(strip, 0);
    bool folds = program_uses_partials(job->program, 0);
    TRY(load_interval(job, interval.from, folds ? interval.from : interval.to, interval.to));
    strip_rank_gaps(strip);
    strip->anchor = edges->low = strip_find(strip, interval.from, edges->low);
    edges->high = strip_find(strip, interval.to, edges->high);
    *out = (Span){.low = edges->low,
                  .high = edges->high,
                  .skipped = NO_ROW,
                  .rows = strip_rank(strip, edges->high) - strip_rank(strip, edges->low)};
    return SQLITE_OK;
}

/* Until the key's clock reaches a window's end, its span ends at its last row. */
static int find_frame(Job *job, Window *window, Frame *out) {
    bool over = true, flushed = false;
    if (job->question->spans_windows)
        TRY(window_is_over(job, window, &over));
    if (!over)
        TRY(window_is_flushed(job, window, job->members->now.flushed, &flushed));
    window->unfinished = !over && !flushed;
    *out = (Frame){.start = window->start, .end = window->end, .has_end = over, .is_window = true};
    return SQLITE_OK;
}

/* Text has other tags among outputs, so only numbers can be written quickly. */
static uint8_t *put_window_outputs(uint8_t *out, const ResultBatch *result, bool quickly) {
    if (result->flags & RESULT_ERROR)
        return put_slice(out, (Slice){result->values->bytes, result->values->size});
    for (size_t i = 0; i < result->width; i++)
        quickly &= !value_has_bytes(&result->values[i]);
    return quickly && !result->flags
               ? put_packed_values(out, result->values, result->width, PACK_QUICKLY)
               : batch_encode(out, result, 0);
}

static int evaluate_window(Job *job, Window *window) {
    Bytes *record = &job->engine->record;
    Arena *arena = job->windows->arena;
    ResultBatch result;
    Span span;
    Frame frame;
    TRY(find_frame(job, window, &frame));
    TRY(find_span(job, interval_of(job, window), &span));
    if (job->program->plan.anchors.count)
        TRY(window_record(job->question, job->windows->key, window->start, window->end, record));
    TRY(evaluate_span(job, &span, &frame, start_of(window->start), bytes_slice(record), true,
                      &result));
    uint8_t *start = arena_room(arena, batch_room(&result) + 1);
    if (!start)
        return SQLITE_NOMEM;
    uint8_t *end = put_window_outputs(start, &result, job->windows->uncompared);
    arena_end(arena, end);
    window->outputs = (Slice){start, (size_t)(end - start)};
    window->flags = result.flags;
    return SQLITE_OK;
}

int window_compute(Job *job, Window *window) {
    window->expired |= window->start < job->engine->least_time; /* if a rewind opened it again */
    bool defers = job->now && !window->expired &&
                  can_defer(job->question, life_of_window(job->question, window), job->now);
    window->changed |= !defers || window->flags != RESULT_DEFERRED;
    window->stale = window->unfinished = false;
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
        if (!window_at(job->windows, i)->ahead)
            TRY(window_compute(job, window_at(job->windows, i)));
    }
    return SQLITE_OK;
}

/* ---- Making and removing a grid's windows ---------------------------------------------------- */

/*
** A grid's window exists while it holds a row, or with `fill` while a row lies shortly before
** it. It is marked stale by its start, and is made or removed when it is computed.
**
** A key may be owed 100,000 empty windows after its last row, so they are made only up to its
** *horizon*, the latest time that its clock is known to have reached. If more are owed, the next
** one is kept as a placeholder: it is `ahead`, has no outputs, and is due at its start. Whoever
** then finds that the clock has reached it goes on from there. That is the key's next entry, or
** else the end of the update.
*/

/* Says whether a window should exist. *row is the last row found, which may spare a search. */
static int is_owed(Job *job, const Window *window, Position *row, bool *out) {
    Wide fill = job->question->fill;
    Interval held = interval_of(job, window);
    Position from = fill ? position_at(window->start - fill) : held.from;
    if (position_less(*row, from) || !position_less(*row, held.to)) {
        TRY(step_rows(job, held.from, 1, held.to, row));
        *row = position_less(*row, held.to) ? position_before(*row) : TOP;
    }
    if (fill && !position_less(*row, held.to)) {
        TRY(step_rows(job, held.from, -1, from, row));
        *row = position_less(from, *row) ? *row : TOP;
    }
    *out = position_less(*row, held.to);
    return SQLITE_OK;
}

static Window grid_window(const Job *job, Wide start) {
    return (Window){.start = saturate(start),
                    .end = saturate(grid_end(&job->question->grid, start)),
                    .touched = job->strip->as_of,
                    .expired = saturate(start) < job->engine->least_time,
                    .changed = true};
}

/* The key's window with this start, or NULL. *index is where it is or would be. */
static Window *find_window(const Windows *windows, int64_t start, size_t *index) {
    *index = windows_find(windows, start);
    bool exists = *index < windows->list.count && window_at(windows, *index)->start == start;
    return exists ? window_at(windows, *index) : NULL;
}

/* Makes or revises a window that is not frozen if it is owed, and else removes it. */
static int grid_put(Job *job, Window *fresh, Position *row, bool *owed) {
    size_t index;
    Window *window = find_window(job->windows, fresh->start, &index);
    TRY(is_owed(job, fresh, row, owed));
    if (!*owed)
        return window ? windows_remove(job->windows, index) : SQLITE_OK;
    fresh->flags = fresh->ahead ? RESULT_DEFERRED : 0;
    if (!window) {
        TRY(windows_insert(job->windows, index, *fresh));
    } else if (window->unflushed && !fresh->ahead) {
        fresh->id = window->id;
        *window = *fresh;
    }
    return fresh->ahead ? SQLITE_OK : window_compute(job, window_at(job->windows, index));
}

static int update_window(Job *job, Window *fresh, Position *row) {
    const Window *old = find_window(job->windows, fresh->start, &(size_t){0});
    bool flushed;
    TRY(window_is_flushed(job, old ? old : fresh, job->done.flushed, &flushed));
    if (flushed || job->done.clock >= life_of_window(job->question, old ? old : fresh).closes)
        return SQLITE_OK;
    return grid_put(job, fresh, row, &(bool){false});
}

int grid_compute(Job *job, Interval interval) {
    const Grid *grid = &job->question->grid;
    Wide horizon = job->question->fill ? job->horizon : NEVER;
    Wide last = (Wide)interval.to.time - (interval.to.id == 0);
    Wide start = interval.from.time == INT64_MIN ? grid_first_ending_after(grid, INT64_MIN)
                                                 : grid_start_after(grid, interval.from.time - 1);
    Position row = TOP;
    for (Wide next; start <= last; start = next) {
        next = grid_start_after(grid, start);
        Window fresh = grid_window(job, start);
        fresh.ahead = fresh.unflushed = start > horizon;
        if (next > INT64_MIN) /* of those that start before all time, the last stands for all */
            TRY(update_window(job, &fresh, &row));
        if (fresh.ahead)
            break;
    }
    return SQLITE_OK;
}

/* ---- Going on from a placeholder ------------------------------------------------------------- */

static Window *find_placeholder(const Windows *windows) {
    Window *last = windows->list.count ? window_at(windows, windows->list.count - 1) : NULL;
    return last && last->ahead ? last : NULL;
}

/* It makes at most *room windows, and subtracts those that it has. */
static int fill_through(Job *job, Stamp stamp, int64_t latest, size_t *room) {
    const Window *placeholder = find_placeholder(job->windows);
    if (!placeholder || placeholder->start > stamp.clock)
        return SQLITE_OK;
    const Grid *grid = &job->question->grid;
    int64_t since = placeholder->touched;
    Position row = TOP;
    for (Wide start = placeholder->start; start <= INT64_MAX;
         start = grid_start_after(grid, start)) {
        Window fresh = grid_window(job, start);
        bool owed;
        fresh.touched = since;
        fresh.ahead = fresh.unflushed = start > stamp.clock || *room == 0;
        if (!fresh.ahead)
            TRY(window_choose_rowid(job, &fresh, since, latest, stamp.flushed));
        TRY(grid_put(job, &fresh, &row, &owed));
        if (!owed || fresh.ahead)
            break;
        --*room;
    }
    return SQLITE_OK;
}

/* If the entry's batch began earlier, the key may have rows and windows beyond its clock. */
int fill_before(Job *job, const Row *entry) {
    const Windows *windows = job->windows;
    Position row = BOTTOM;
    TRY(fill_through(job, entry->stamp, entry->at.id, &(size_t){SIZE_MAX}));
    if (entry->stamp.sealed < job->strip->as_of)
        TRY(step_rows(job, TOP, -1, BOTTOM, &row));
    Wide horizon = wide_max(job->horizon, wide_max(entry->stamp.clock, row.time));
    if (windows->list.count) {
        const Window *last = window_at(windows, windows->list.count - 1);
        horizon = wide_max(horizon, (Wide)last->start - last->ahead);
    }
    job->horizon = saturate(horizon);
    return SQLITE_OK;
}

/* A rewind may have left windows beyond it. The changes then make the right placeholder again. */
int fill_from_clock(Job *job) {
    Windows *windows = job->windows;
    TRY(job_clock(job, &job->horizon));
    Wide next = grid_start_after(&job->question->grid, job->horizon);
    while (windows->list.count) {
        const Window *last = window_at(windows, windows->list.count - 1);
        if (last->start < next + last->ahead)
            break;
        TRY(windows_remove(windows, windows->list.count - 1));
    }
    return SQLITE_OK;
}

int fill_to_present(Job *job, size_t *room) {
    Stamp now = job->members->now;
    if (!find_placeholder(job->windows))
        return SQLITE_OK;
    TRY(job_clock(job, &now.clock));
    return fill_through(job, now, now.sealed, room);
}

int grid_compute_listed(Job *job, Interval interval) {
    TRY(windows_compute_listed(job, interval));
    return job->pass->fill_room ? fill_to_present(job, job->pass->fill_room) : SQLITE_OK;
}

/* ---- What new entries change in a grid ------------------------------------------------------- */

static int mark_owed(Job *job, Wide from, Position to) {
    return intervals_add(&job->engine->stale, (Interval){position_at(from), to});
}

/* A placeholder that the entries themselves have reached becomes a stale window like any other. */
static int move_horizon(Job *job) {
    const Sortables *sorted = &job->engine->sorted;
    for (size_t i = 0; i < sorted->count && !job->question->source; i++) {
        const Row *entry = sorted_row(&sorted->items[i]);
        int64_t clock = entry->at.time > entry->stamp.clock ? entry->at.time : entry->stamp.clock;
        job->horizon = clock > job->horizon ? clock : job->horizon;
    }
    Window *window = find_placeholder(job->windows);
    if (!window || window->start > job->horizon)
        return SQLITE_OK;
    window->ahead = window->unflushed = false;
    window->touched = job->strip->as_of;
    window->changed = true;
    return mark_owed(job, window->start, position_at(window->start + job->question->fill));
}

/* An entry decides only the windows before the next row, since that is owed the later ones. */
static int fill_mark(Job *job) {
    const Sortables *sorted = &job->engine->sorted;
    TRY(move_horizon(job));
    for (size_t i = 0; i < sorted->count; i++) {
        Wide time = sorted_row(&sorted->items[i])->at.time;
        Position end;
        if (i + 1 < sorted->count &&
            sorted_row(&sorted->items[i + 1])->at.time - time <= job->question->life.after + 1)
            continue;
        TRY(step_rows(job, position_at(time + 1), 1, position_at(time + job->question->fill + 1),
                      &end));
        TRY(mark_owed(job, time + 1, end));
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

static int closed_by_flush(Job *job, const Row *row, bool *out) {
    const Windows *windows = job->windows;
    int64_t earliest = saturate(row->at.time - job->question->life.after);
    for (size_t i = windows_find(windows, earliest); i < windows->list.count && !*out; i++) {
        const Window *window = window_at(windows, i);
        Interval held = interval_of(job, window);
        if (held.from.time > row->at.time)
            break;
        if (row->at.time <= held.to.time)
            TRY(window_is_flushed(job, window, row->stamp.flushed, out));
    }
    return SQLITE_OK;
}

/* It also counts the rows and corrections that came after one of their windows had closed. */
int grid_mark(Job *job, const Sortable *entries, size_t count, Wide frozen) {
    if (job->question->fill)
        TRY(fill_mark(job));
    bool may_be_late = !is_unbounded(job->question->life.cutoff) ||
                       (count && sorted_row(&entries[count - 1])->stamp.flushed);
    for (size_t i = 0; may_be_late && i < count; i++) {
        const Row *row = sorted_row(&entries[i]);
        i += is_update(entries, i, count);
        bool late = closed_by_clock(job->question, row);
        if (row->stamp.flushed)
            TRY(closed_by_flush(job, row, &late));
        if (late) {
            job->windows->too_late += row->at.id > job->windows->counted && !row_removes(row);
            if (job_counts(job, row))
                job->pass->late->count++;
        }
        TRY(job_worked(job, 1));
    }
    return mark_by_time(job, &(RangeDef){.after = job->question->life.after},
                        (Interval){position_at(frozen + 1), TOP});
}
