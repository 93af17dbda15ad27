/* Anchors that are windows: what all kinds share, and those that lie on a grid. */
#pragma once

#include "engine/engine.h"

static inline Life life_of_window(const Question *question, const Window *window) {
    return window_life(question, (Position){window->start, window->touched}, window->end);
}

/* Writes the anchor's record: the key, then window_start, window_end, _time and _end. */
int window_record(const Question *question, Slice key, int64_t start, int64_t end, Bytes *out);

/* The end in such a record. False if it is damaged. */
bool window_record_end(const Question *question, Slice record, int64_t *out);

/*
** While windows come and go, the list's spare room stays where the last one did, and those after it
** are parked at the far end. Otherwise each row that is out of order would move all later windows.
*/
static inline Window *window_at(const Windows *windows, size_t index) {
    size_t spare = windows->list.capacity - windows->list.count;
    return &windows->list
                .items[index + windows->parked < windows->list.count ? index : index + spare];
}

/* Makes the list a plain array again. */
void windows_unpark(Windows *windows);

/* The index of the first window that starts at this time or later. */
size_t windows_find(const Windows *windows, int64_t start);

int windows_insert(Windows *windows, size_t index, Window window);
int windows_remove(Windows *windows, size_t index);

/* Gives a stale window its answer, unless that can be deferred. */
int window_compute(Job *job, Window *window);

/* Brings the grid's windows that start in the interval up to date, making and removing them. */
int grid_compute(Job *job, Interval interval);

/* The greatest start of a window that this clock has closed. */
Wide grid_closed_through(const Question *question, int64_t clock);

/* Counts the rows among the entries that came after one of their windows had closed. */
int grid_count_late(Job *job, const Sortable *entries, size_t count);

void windows_free(Windows *windows);
