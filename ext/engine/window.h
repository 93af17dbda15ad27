/*
** A window is some of one key's rows in range order, with their summaries. It holds every row from
** its floor on; below that it may for a while hold the surroundings of late rows, with gaps.
*/
#pragma once

#include "base/row.h"
#include "output/evaluate.h"

typedef struct {
    Program *program;
    Bytes slots;
    size_t slot_size;
    int64_t count;
    Position floor;
    Summaries summaries;
    int64_t low, high; /* where the last range was, to start the next search from */
    int64_t probed;    /* the time of the last point, in a window that serves points */
} Window;

static inline Window window_of(Program *program) {
    return (Window){
        .program = program, .slot_size = slot_size(program), .floor = end_of(INT64_MAX)};
}

static inline Slot *window_slot(const Window *window, int64_t index) {
    return (Slot *)(window->slots.items + (size_t)index * window->slot_size);
}

static inline Position window_at(const Window *window, int64_t index) {
    return window_slot(window, index)->at;
}

int64_t window_search(const Window *window, Position at, int64_t hint);

/* The index of the first row at or after the position. It costs the log of the hint's error. */
static inline int64_t window_find(const Window *window, Position at, int64_t hint) {
    for (int64_t i = hint; i <= hint + 1 && i <= window->count; i++)
        if (i == window->count || !position_less(window_at(window, i), at))
            return i == 0 || position_less(window_at(window, i - 1), at)
                       ? i
                       : window_search(window, at, hint);
    return window_search(window, at, hint);
}

/* After a failure of either, the window can only be freed. */

/* Adds rows, given in range order. */
int window_insert(Window *window, const Sortable *rows, size_t count, char **error);

/* Adds rows that lie before all that it holds, given latest first. */
int window_prepend(Window *window, const Row *rows, size_t count, char **error);

/* Drops the rows before the position, which becomes the floor. */
void window_trim(Window *window, Position floor);

/* The rows within a range's bounds in time, around this time. */
Span window_span(Window *window, const RangeDef *range, int64_t time);

/* The ranges of the anchors from this index on. */
void window_ranges(Window *window, const RangeDef *range, int64_t first, size_t count, Span *out);

/* program_start() on its rows. */
int window_start(Window *window, const Span *spans, size_t count);

size_t window_bytes(const Window *window);

/* Leaves it empty and ready for use, with or without its room for slots. */
void window_clear(Window *window);
void window_free(Window *window);
