/*
** The windows of a grid. One exists while it holds a row, or with `fill` while a row lies shortly
** before it. It is marked stale by its start, and is made or removed when it is computed.
**
** A key may be owed 100,000 empty windows after its last row, so they are made only up to its
** *horizon*, the latest time that its clock is known to have reached. If more are owed, the next
** one is kept as a placeholder: it is `ahead`, has no outputs, and is due at its start. Whoever
** then finds that the clock has reached it goes on from there. That is the key's next entry, or
** else the end of the update.
*/
#include "engine/internal.h"

/* ---- Making and removing windows ------------------------------------------------------------- */

static Interval interval_of(const Job *job, const Window *window) {
    return window_interval(job->engine->question, window->start, window->end);
}

/* The position of the interval's first row, or TOP. */
static int next_row(Job *job, Position from, Position to, Position *out) {
    Position after;
    TRY(step_rows(job, from, 1, to, &after));
    *out = position_less(after, to) ? (Position){after.time, after.id - 1} : TOP;
    return SQLITE_OK;
}

/* Says whether a window should exist. *row is the last row found, which may spare a search. */
static int is_owed(Job *job, const Window *window, Position *row, bool *out) {
    Wide fill = job->engine->question->fill;
    Interval held = interval_of(job, window);
    Position from = fill ? position_at(window->start - fill) : held.from;
    if (position_less(*row, from) || !position_less(*row, held.to))
        TRY(next_row(job, held.from, held.to, row));
    if (fill && !position_less(*row, held.to)) {
        TRY(step_rows(job, held.from, -1, from, row));
        *row = position_less(from, *row) ? *row : TOP;
    }
    *out = position_less(*row, held.to);
    return SQLITE_OK;
}

static Window grid_window(const Job *job, Wide start) {
    return (Window){.start = saturate(start),
                    .end = saturate(grid_end(&job->engine->question->grid, start)),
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
static int grid_put(Job *job, Window fresh, Position *row, bool *owed) {
    size_t index;
    Window *window = find_window(job->windows, fresh.start, &index);
    TRY(is_owed(job, &fresh, row, owed));
    if (!*owed)
        return window ? windows_remove(job->windows, index) : SQLITE_OK;
    fresh.flags = fresh.ahead ? RESULT_DEFERRED : 0;
    if (!window) {
        TRY(windows_insert(job->windows, index, fresh));
    } else if (window->unflushed && !fresh.ahead) {
        fresh.id = window->id;
        *window = fresh;
    }
    return fresh.ahead ? SQLITE_OK : window_compute(job, window_at(job->windows, index));
}

static int update_window(Job *job, Window fresh, Position *row) {
    const Question *question = job->engine->question;
    const Window *old = find_window(job->windows, fresh.start, &(size_t){0});
    bool flushed;
    TRY(window_is_flushed(job, old ? old : &fresh, job->done.flushed, &flushed));
    if (flushed || job->done.clock >= life_of_window(question, old ? old : &fresh).closes)
        return SQLITE_OK;
    return grid_put(job, fresh, row, &(bool){false});
}

int grid_compute(Job *job, Interval interval) {
    const Grid *grid = &job->engine->question->grid;
    Wide horizon = job->engine->question->fill ? job->horizon : NEVER;
    Wide last = (Wide)interval.to.time - (interval.to.id == 0);
    Wide start = interval.from.time == INT64_MIN ? grid_first_ending_after(grid, INT64_MIN)
                                                 : grid_start_after(grid, interval.from.time - 1);
    Position row = TOP;
    for (Wide next; start <= last; start = next) {
        next = grid_start_after(grid, start);
        Window fresh = grid_window(job, start);
        fresh.ahead = fresh.unflushed = start > horizon;
        if (next > INT64_MIN) /* of those that start before all time, the last stands for all */
            TRY(update_window(job, fresh, &row));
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
    const Grid *grid = &job->engine->question->grid;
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
        TRY(grid_put(job, fresh, &row, &owed));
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
    Wide next = grid_start_after(&job->engine->question->grid, job->horizon);
    while (windows->list.count) {
        const Window *last = window_at(windows, windows->list.count - 1);
        if (last->start < next + last->ahead)
            break;
        TRY(windows_remove(windows, windows->list.count - 1));
    }
    return SQLITE_OK;
}

int fill_to_present(Job *job, size_t *room) {
    Stamp now = job->pass->members->now;
    if (!find_placeholder(job->windows))
        return SQLITE_OK;
    TRY(job_clock(job, &now.clock));
    return fill_through(job, now, now.sealed, room);
}

int grid_compute_listed(Job *job, Interval interval) {
    TRY(windows_compute_listed(job, interval));
    return job->pass->fill_room ? fill_to_present(job, job->pass->fill_room) : SQLITE_OK;
}

/* ---- What new entries change ----------------------------------------------------------------- */

static int mark_owed(Job *job, Wide from, Position to) {
    return intervals_add(&job->engine->stale, (Interval){position_at(from), to});
}

/* A placeholder that the entries themselves have reached becomes a stale window like any other. */
static int move_horizon(Job *job) {
    const Sortables *sorted = &job->engine->sorted;
    for (size_t i = 0; i < sorted->count && !job->engine->question->source; i++) {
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
    return mark_owed(job, window->start, position_at(window->start + job->engine->question->fill));
}

/* An entry decides only the windows before the next row, since that is owed the later ones. */
static int fill_mark(Job *job) {
    const Question *question = job->engine->question;
    const Sortables *sorted = &job->engine->sorted;
    TRY(move_horizon(job));
    for (size_t i = 0; i < sorted->count; i++) {
        Wide time = sorted_row(&sorted->items[i])->at.time;
        Position end;
        if (i + 1 < sorted->count &&
            sorted_row(&sorted->items[i + 1])->at.time - time <= question->life.after + 1)
            continue;
        TRY(step_rows(job, position_at(time + 1), 1, position_at(time + question->fill + 1), &end));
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
    int64_t earliest = saturate(row->at.time - job->engine->question->life.after);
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
    if (job->engine->question->fill)
        TRY(fill_mark(job));
    bool may_be_late = !is_unbounded(job->engine->question->life.cutoff) ||
                       (count && sorted_row(&entries[count - 1])->stamp.flushed);
    for (size_t i = 0; may_be_late && i < count; i++) {
        const Row *row = sorted_row(&entries[i]);
        i += is_update(entries, i, count);
        bool late = closed_by_clock(job->engine->question, row);
        if (row->stamp.flushed)
            TRY(closed_by_flush(job, row, &late));
        if (late) {
            job->windows->too_late += row->at.id > job->windows->counted && !row_removes(row);
            if (job_counts(job, row))
                job->pass->late->count++;
        }
        TRY(job_worked(job, 1));
    }
    return mark_starts(job, job->engine->question->life.after, frozen);
}
