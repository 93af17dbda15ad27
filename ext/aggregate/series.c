/* A state has its first and last readings, so a merge can add the one step between two states. */
#include "aggregate/series.h"

#include "aggregate/sum.h"

/* The values are NULL if there are no rows. */
typedef struct {
    Value first, last;
    int64_t start, end;
} Ends;

static Ends ends_of(const Term *term, const Value *row) {
    const Value *x = term_arg(term, row, 0);
    int64_t time = term_arg(term, row, 1)->integer;
    return (Ends){*x, *x, time, time};
}

static bool has_rows(const Ends *ends) {
    return value_is_number(&ends->first);
}

static void extend(Ends *ends, const Ends *later) {
    ends->last = later->last;
    ends->end = later->end;
}

static double elapsed(int64_t start, int64_t end) {
    return (double)((uint64_t)end - (uint64_t)start);
}

typedef struct {
    Ends ends;
    Weighted area;
} Hold;

static void hold_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Hold *hold = state;
    const Hold *other = later;
    if (!has_rows(&other->ends))
        return;
    if (!has_rows(&hold->ends)) {
        *hold = *other;
        return;
    }
    double held = elapsed(hold->ends.end, other->ends.start);
    if (held > 0) /* even an infinity has no effect if it holds for no time */
        weighted_add(&hold->area, weighted_of(value_double(&hold->ends.last), held));
    weighted_add(&hold->area, other->area);
    extend(&hold->ends, &other->ends);
}

static void hold_add(const Term *term, void *state, const Value *row) {
    hold_merge(term, state, &(Hold){.ends = ends_of(term, row)});
}

DEFINE_MONOID_WITH_VALUES(HOLD_MONOID, sizeof(Hold), 2, hold_add, hold_merge);

Value finish_time_avg(void *state, double parameter) {
    (void)parameter;
    const Hold *hold = state;
    if (!has_rows(&hold->ends))
        return (Value){0};
    double span = elapsed(hold->ends.start, hold->ends.end);
    return value_real(span > 0 ? weighted_mean(hold->area, (Precise){span, 0})
                               : value_double(&hold->ends.last));
}

typedef struct {
    Ends ends;
    Sum growth;
} Counter;

static void add_step(Sum *growth, const Value *from, const Value *to) {
    if (value_compare(to, from, COLLATE_BINARY) < 0) {
        sum_add_value(growth, to);
    } else if (from->type == VALUE_INTEGER && to->type == VALUE_INTEGER) {
        growth->integers += (Wide)to->integer - from->integer;
    } else {
        Precise a = precise_of(from), b = precise_of(to);
        Value rise = {.type = VALUE_REAL, .real = (b.high - a.high) + (b.low - a.low)};
        sum_add_value(growth, &rise);
    }
}

static void counter_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Counter *counter = state;
    const Counter *other = later;
    if (!has_rows(&other->ends))
        return;
    if (!has_rows(&counter->ends)) {
        *counter = *other;
        return;
    }
    add_step(&counter->growth, &counter->ends.last, &other->ends.first);
    sum_join(&counter->growth, &other->growth);
    extend(&counter->ends, &other->ends);
}

/* One value has grown by a zero of its own type. */
static void counter_add(const Term *term, void *state, const Value *row) {
    Ends ends = ends_of(term, row);
    Sum zero = {.count = 1, .has_real = ends.first.type == VALUE_REAL};
    counter_merge(term, state, &(Counter){ends, zero});
}

DEFINE_MONOID_WITH_VALUES(COUNTER_MONOID, sizeof(Counter), 2, counter_add, counter_merge);

Value finish_increase(void *state, double parameter) {
    return finish_sum(&((Counter *)state)->growth, parameter);
}

Value finish_rate(void *state, double steps_per_second) {
    const Counter *counter = state;
    double seconds = elapsed(counter->ends.start, counter->ends.end) / steps_per_second;
    return seconds > 0 ? value_real(sum_divided(&counter->growth, seconds)) : (Value){0};
}
