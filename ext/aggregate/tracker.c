#include "aggregate/tracker.h"

#include "base/tuning.h"

#include <stdlib.h>

static bool counts(const Term *term, const Value *row) {
    return term_takes(term, row) && value_present(term_arg(term, row, 0));
}

int tracker_add(Tracker *tracker, const Term *term, const Value *row) {
    return counts(term, row) ? term->bag->add(term, tracker->bag, term_arg(term, row, 0))
                             : SQLITE_OK;
}

void tracker_remove(Tracker *tracker, const Term *term, const Value *row) {
    if (counts(term, row))
        term->bag->remove(term, tracker->bag, term_arg(term, row, 0));
}

static void restart(Tracker *tracker, const Term *term, int64_t index) {
    if (tracker->bag)
        term->bag->clear(tracker->bag);
    tracker->low = tracker->high = index;
}

static int64_t step_towards(int64_t from, int64_t to) {
    return llabs(to - from) <= TRACKER_STEP ? to
                                            : from + (to > from ? TRACKER_STEP : -TRACKER_STEP);
}

int tracker_move(Tracker *tracker, const Term *term, Cells cells, int64_t low, int64_t high) {
    if (!tracker->bag)
        tracker->bag = allocate_zeroed(term->bag->size);
    if (!tracker->bag)
        return SQLITE_NOMEM;
    if (llabs(low - tracker->low) + llabs(high - tracker->high) > high - low + 2)
        restart(tracker, term, low);
    low = step_towards(tracker->low, low);
    high = step_towards(tracker->high, high);
    while (tracker->high < high)
        TRY(tracker_add(tracker, term, cells_row(cells, tracker->high++)));
    while (tracker->low > low)
        TRY(tracker_add(tracker, term, cells_row(cells, --tracker->low)));
    while (tracker->high > high)
        tracker_remove(tracker, term, cells_row(cells, --tracker->high));
    while (tracker->low < low)
        tracker_remove(tracker, term, cells_row(cells, tracker->low++));
    return SQLITE_OK;
}

static void prefetch_row(const Tracker *tracker, const Term *term, const Value *row) {
    if (counts(term, row))
        term->bag->prefetch(term, tracker->bag, term_arg(term, row, 0));
}

void tracker_prefetch(const Tracker *tracker, const Term *term, Cells cells, const Span *span) {
    if (!term->bag->prefetch)
        return;
    if (span->high > tracker->high)
        prefetch_row(tracker, term, cells_row(cells, span->high - 1));
    if (span->low > tracker->low)
        prefetch_row(tracker, term, cells_row(cells, span->low - 1));
}

int tracker_inserted(Tracker *tracker, const Term *term, Cells cells, int64_t index) {
    if (index >= tracker->high)
        return SQLITE_OK;
    tracker->high++;
    if (index > tracker->low)
        return tracker_add(tracker, term, cells_row(cells, index));
    tracker->low++;
    return SQLITE_OK;
}

void tracker_removing(Tracker *tracker, const Term *term, Cells cells, int64_t index) {
    if (index >= tracker->high)
        return;
    tracker->high--;
    if (index >= tracker->low)
        tracker_remove(tracker, term, cells_row(cells, index));
    else
        tracker->low--;
}

void tracker_spliced(Tracker *tracker, const Term *term, int64_t index, int64_t removed,
                     int64_t added) {
    if (index >= tracker->high)
        return;
    if (index + removed > tracker->low) {
        restart(tracker, term, index);
        return;
    }
    tracker->low += added - removed;
    tracker->high += added - removed;
}

size_t tracker_bytes(const Tracker *tracker) {
    return tracker->bag ? 1024 + 48 * (size_t)(tracker->high - tracker->low) : 0;
}

void tracker_free(Tracker *tracker, const Term *term) {
    restart(tracker, term, 0);
    sqlite3_free(tracker->bag);
    tracker->bag = NULL;
}
