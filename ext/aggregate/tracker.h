/* Keeps a bag filled with an interval of a key's rows, by adding and removing at the ends. */
#pragma once

#include "aggregate/aggregate.h"

/* All zero is empty. After a failure the tracker can only be freed. */
typedef struct {
    void *bag;
    int64_t low, high;
} Tracker;

/* Moves each end by at most TRACKER_STEP rows. Call it until the tracker is at the interval. */
int tracker_move(Tracker *tracker, const Term *term, Cells cells, int64_t low, int64_t high);

static inline bool tracker_is_at(const Tracker *tracker, int64_t low, int64_t high) {
    return tracker->low == low && tracker->high == high;
}

/* Call a few moves before the one to this span, which is taken to move each end on by a row. */
void tracker_prefetch(const Tracker *tracker, const Term *term, Cells cells, const Span *span);

/* Puts in, or takes out, one row's value. The interval does not change. */
int tracker_add(Tracker *tracker, const Term *term, const Value *row);
void tracker_remove(Tracker *tracker, const Term *term, const Value *row);

/* A row now stands at this index, and the rows from there on have moved up by one. */
int tracker_inserted(Tracker *tracker, const Term *term, Cells cells, int64_t index);

/* The row at this index is about to go, and the rows after it to move down by one. */
void tracker_removing(Tracker *tracker, const Term *term, Cells cells, int64_t index);

/* As for a slider. If the place lies within the interval, the bag is emptied. */
void tracker_spliced(Tracker *tracker, const Term *term, int64_t index, int64_t removed,
                     int64_t added);

/* An estimate. */
size_t tracker_bytes(const Tracker *tracker);

void tracker_free(Tracker *tracker, const Term *term);
