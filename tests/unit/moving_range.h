/* One key's rows and a range that wanders over them, as the engine would drive them. */
#pragma once

#include "unit.h"

#include "aggregate/aggregate.h"

enum { MOST_ROWS = 400, VALUE_CELL = 0, FILTER_CELL = 1 };

typedef struct {
    Value rows[MOST_ROWS][2];
    int count, low, high;
    int variety; /* how many different values there are */
    uint64_t seed;
} MovingRange;

/* What changed among the rows in one step. */
typedef struct {
    int inserted; /* an index, or -1 */
    int shifted;
} Change;

static inline Cells moving_cells(const MovingRange *m) {
    return (Cells){m->rows[0], 2};
}

static inline int clamp(int value, int least, int most) {
    return value < least ? least : value > most ? most : value;
}

static inline Value random_cell(MovingRange *m) {
    return random_below(&m->seed, 8) ? value_integer(random_below(&m->seed, m->variety))
                                     : (Value){0};
}

static inline void insert_row(MovingRange *m, int index) {
    memmove(m->rows + index + 1, m->rows + index, (size_t)(m->count++ - index) * sizeof *m->rows);
    m->rows[index][VALUE_CELL] = random_cell(m);
    m->rows[index][FILTER_CELL] = random_cell(m);
}

static inline Change change_rows(MovingRange *m) {
    int choice = random_below(&m->seed, 100);
    if (choice == 0 || m->count > MOST_ROWS - 10) {
        int dropped = random_below(&m->seed, m->count / 2 + 1);
        m->count -= dropped;
        memmove(m->rows, m->rows + dropped, (size_t)m->count * sizeof *m->rows);
        return (Change){-1, -dropped};
    }
    if (choice < 3) {
        for (int i = 0; i < 5; i++)
            insert_row(m, 0);
        return (Change){-1, 5};
    }
    int index = choice < 30 ? random_below(&m->seed, m->count + 1) : m->count;
    insert_row(m, index);
    return (Change){index, 0};
}

/* The range mostly creeps forward, sometimes steps back, and now and then jumps. */
static inline Change moving_step(MovingRange *m) {
    Change change = change_rows(m);
    if (random_below(&m->seed, 30) == 0) {
        m->low = random_below(&m->seed, m->count + 1);
        m->high = m->low + random_below(&m->seed, 200);
    }
    m->low = clamp(m->low + change.shifted + random_below(&m->seed, 7) - 2, 0, m->count);
    m->high = clamp(m->high + change.shifted + random_below(&m->seed, 7) - 2, m->low, m->count);
    return change;
}
