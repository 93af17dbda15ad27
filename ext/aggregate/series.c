/* aggregate/series: series, decay, pick. */
#include "aggregate/internal.h"

#include <math.h>

static inline Precise precise_product(Precise a, Precise b) {
    double high = a.high * b.high;
    return (Precise){high, fma(a.high, b.high, -high) + (a.high * b.low + a.low * b.high)};
}

static inline Precise precise_quotient(Precise a, Precise b) {
    double high = a.high / b.high;
    return (Precise){high, (fma(-high, b.high, a.high) + a.low - high * b.low) / b.high};
}

/* Divides by 2 to the power of `bits`, which is exact until it underflows. */
static inline Precise precise_halved(Precise number, uint64_t bits) {
    enum { BIAS = 1023, FRACTION_BITS = 52, ALL_GONE = 2200 };
    if (bits >= ALL_GONE)
        return isfinite(number.high) ? (Precise){0, 0} : number;
    if (bits >= BIAS)
        return (Precise){ldexp(number.high, -(int)bits), ldexp(number.low, -(int)bits)};
    uint64_t pattern = (BIAS - bits) << FRACTION_BITS;
    double factor;
    memcpy(&factor, &pattern, sizeof factor);
    return (Precise){number.high * factor, number.low * factor};
}

/* A sum of values times weights, which add up to at most 2^64. All zero is 0. */
typedef struct {
    Precise sum;
    bool scaled;
} Weighted;

static inline Weighted weighted_of(double value, double weight) {
    bool huge = fabs(value) > HUGE_ADDEND;
    double factor = huge ? value * SCALE_DOWN : value, high = factor * weight;
    return (Weighted){{high, fma(factor, weight, -high)}, huge};
}

static inline void weighted_add(Weighted *total, Weighted other) {
    if (total->scaled != other.scaled) {
        Precise *unscaled = total->scaled ? &other.sum : &total->sum;
        *unscaled = (Precise){unscaled->high * SCALE_DOWN, unscaled->low * SCALE_DOWN};
        total->scaled = true;
    }
    precise_add(&total->sum, other.sum);
}

/* `weight` is the sum of the weights. The mean of equal values is exactly that value. */
static inline double weighted_mean(Weighted total, Precise weight) {
    if (!isfinite(total.sum.high))
        return total.sum.high;
    Precise mean = precise_quotient(total.sum, weight);
    return (mean.high + mean.low) / (total.scaled ? SCALE_DOWN : 1);
}

/* ---- Series ---------------------------------------------------------------------------------- */

/* A state has its first and last readings, so a merge can add the one step between two states. */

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

static void series_extend(Ends *ends, const Ends *later) {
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
    series_extend(&hold->ends, &other->ends);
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
    series_extend(&counter->ends, &other->ends);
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

/* ---- Decay ----------------------------------------------------------------------------------- */

/* The means in which older rows count for less: ewma by their age, and ema by their place. */

/*
** Only the ratios of the weights matter, so a row at time t weighs 2^(t / half-life). The whole
** part of that exponent is the row's era. A state is scaled to the era of its newest row, which
** therefore weighs from 1 to 2 however large the times or long the silence. Moving to a later era
** is a division by a power of two, so a weight is rounded once, not once for each row after it.
*/
typedef struct {
    Weighted values;
    Precise weight; /* 0 if there are no rows */
    int64_t era;
} Ewma;

static void ewma_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Ewma *ewma = state;
    const Ewma *other = later;
    if (other->weight.high == 0)
        return;
    if (ewma->era != other->era) {
        uint64_t eras = (uint64_t)other->era - (uint64_t)ewma->era;
        ewma->values.sum = precise_halved(ewma->values.sum, eras);
        ewma->weight = precise_halved(ewma->weight, eras);
        ewma->era = other->era;
    }
    weighted_add(&ewma->values, other->values);
    precise_add(&ewma->weight, other->weight);
}

static void ewma_add(const Term *term, void *state, const Value *row) {
    const Value *x = term_arg(term, row, 0);
    if (!value_is_number(x))
        return;
    int64_t time = term_arg(term, row, 1)->integer, half_life = (int64_t)term->parameter;
    int64_t era = time / half_life, rest = time % half_life;
    if (rest < 0) {
        era--;
        rest += half_life;
    }
    double weight = exp2((double)rest / term->parameter);
    ewma_merge(term, state, &(Ewma){weighted_of(value_double(x), weight), {weight, 0}, era});
}

DEFINE_MONOID(EWMA_MONOID, sizeof(Ewma), ewma_add, ewma_merge);

Value finish_ewma(void *state, double half_life) {
    (void)half_life;
    const Ewma *ewma = state;
    if (ewma->weight.high == 0)
        return (Value){0};
    return value_real(weighted_mean(ewma->values, ewma->weight));
}

/*
** With b = 1 - alpha, the recurrence over n values comes to b^n times the first, plus alpha times
** the sum of each value times b^(how many follow it).
*/
typedef struct {
    Precise fraction;
    uint64_t halvings; /* kept apart, so that a huge old value fades as it should */
} Fade;

typedef struct {
    Weighted values;
    Fade fade; /* b^n */
    double first;
    bool found;
} Ema;

static Fade fade_product(Fade a, Fade b) {
    Precise product = precise_product(a.fraction, b.fraction);
    if (product.high >= 0x1p-64)
        return (Fade){product, a.halvings + b.halvings};
    return (Fade){{product.high * 0x1p64, product.low * 0x1p64}, a.halvings + b.halvings + 64};
}

/* An infinity never fades, unless the span is 1 and so only the last value counts. */
static Weighted faded(Weighted values, Fade fade) {
    if (fade.fraction.high == 0)
        return (Weighted){0};
    values.sum = precise_halved(precise_product(values.sum, fade.fraction), fade.halvings);
    return values;
}

static void ema_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Ema *ema = state;
    const Ema *other = later;
    if (!ema->found) {
        *ema = *other;
    } else if (other->found) {
        ema->values = faded(ema->values, other->fade);
        weighted_add(&ema->values, other->values);
        ema->fade = fade_product(ema->fade, other->fade);
    }
}

static void ema_add(const Term *term, void *state, const Value *row) {
    const Value *x = term_arg(term, row, 0);
    if (!value_is_number(x))
        return;
    double real = value_double(x), divisor = term->parameter + 1;
    Fade fade = {precise_quotient((Precise){divisor - 2, 0}, (Precise){divisor, 0}), 0};
    ema_merge(term, state, &(Ema){weighted_of(real, 1), fade, real, true});
}

DEFINE_MONOID(EMA_MONOID, sizeof(Ema), ema_add, ema_merge);

Value finish_ema(void *state, double span) {
    const Ema *ema = state;
    if (!ema->found)
        return (Value){0};
    double weight = (span + 1) / 2; /* 1 / alpha */
    Weighted values = faded(weighted_of(ema->first, weight), ema->fade);
    weighted_add(&values, ema->values);
    return value_real(weighted_mean(values, (Precise){weight, 0}));
}

/* ---- Pick ------------------------------------------------------------------------------------ */

/* The aggregates whose answer is one row's value: min, max, arg_min, arg_max, first and last. */

enum { SERIES_LEAST = -1, GREATEST = 1 };

/* A tie goes to the earlier row, whose value is `best`. */
static inline bool beats(const Term *term, const Value *value, const Value *best, int direction) {
    if (value->type == VALUE_REAL && best->type == VALUE_REAL)
        return direction == SERIES_LEAST ? value->real < best->real : value->real > best->real;
    if (value->type == VALUE_INTEGER && best->type == VALUE_INTEGER)
        return direction == SERIES_LEAST ? value->integer < best->integer
                                         : value->integer > best->integer;
    if (!value_present(value))
        return false;
    if (!value_present(best))
        return true;
    int order = value_compare(value, best, term->collation);
    return direction == SERIES_LEAST ? order < 0 : order > 0;
}

/* Which of two numbers wins is random, so it is chosen with no branch. */
static inline void keep_best(const Term *term, Value *best, const Value *value, int direction) {
    if (value->type == VALUE_REAL && best->type == VALUE_REAL)
        best->real = beats(term, value, best, direction) ? value->real : best->real;
    else if (value->type == VALUE_INTEGER && best->type == VALUE_INTEGER)
        best->integer = beats(term, value, best, direction) ? value->integer : best->integer;
    else if (beats(term, value, best, direction))
        *best = *value;
}

static void min_merge(const Term *term, void *state, const void *later) {
    keep_best(term, state, later, SERIES_LEAST);
}

static void max_merge(const Term *term, void *state, const void *later) {
    keep_best(term, state, later, GREATEST);
}

static void min_add(const Term *term, void *state, const Value *row) {
    min_merge(term, state, term_arg(term, row, 0));
}

static void max_add(const Term *term, void *state, const Value *row) {
    max_merge(term, state, term_arg(term, row, 0));
}

DEFINE_MONOID_WITH_VALUES(MIN_MONOID, sizeof(Value), 1, min_add, min_merge);
DEFINE_MONOID_WITH_VALUES(MAX_MONOID, sizeof(Value), 1, max_add, max_merge);

Value finish_extreme(void *state, double parameter) {
    (void)parameter;
    return *(const Value *)state;
}

typedef struct {
    Value value, by;
} Ranked;

static Ranked ranked_of(const Term *term, const Value *row) {
    return (Ranked){*term_arg(term, row, 0), *term_arg(term, row, 1)};
}

static void series_offer(const Term *term, Ranked *best, Ranked other, int direction) {
    if (beats(term, &other.by, &best->by, direction))
        *best = other;
}

static void arg_min_add(const Term *term, void *state, const Value *row) {
    series_offer(term, state, ranked_of(term, row), SERIES_LEAST);
}

static void arg_max_add(const Term *term, void *state, const Value *row) {
    series_offer(term, state, ranked_of(term, row), GREATEST);
}

static void arg_min_merge(const Term *term, void *state, const void *later) {
    series_offer(term, state, *(const Ranked *)later, SERIES_LEAST);
}

static void arg_max_merge(const Term *term, void *state, const void *later) {
    series_offer(term, state, *(const Ranked *)later, GREATEST);
}

DEFINE_MONOID_WITH_VALUES(ARG_MIN_MONOID, sizeof(Ranked), 2, arg_min_add, arg_min_merge);
DEFINE_MONOID_WITH_VALUES(ARG_MAX_MONOID, sizeof(Ranked), 2, arg_max_add, arg_max_merge);

Value finish_arg_extreme(void *state, double parameter) {
    (void)parameter;
    return ((const Ranked *)state)->value;
}

/* One end of the rows. Its value may be NULL, so that cannot stand for "no rows". */
typedef struct {
    Value value;
    bool found;
} End;

static void first_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (!((End *)state)->found)
        *(End *)state = *(const End *)later;
}

static void last_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (((const End *)later)->found)
        *(End *)state = *(const End *)later;
}

static void first_add(const Term *term, void *state, const Value *row) {
    first_merge(term, state, &(End){*term_arg(term, row, 0), true});
}

static void last_add(const Term *term, void *state, const Value *row) {
    *(End *)state = (End){*term_arg(term, row, 0), true};
}

DEFINE_MONOID_WITH_VALUES(FIRST_MONOID, sizeof(End), 1, first_add, first_merge);
DEFINE_MONOID_WITH_VALUES(LAST_MONOID, sizeof(End), 1, last_add, last_merge);

Value finish_end(void *state, double parameter) {
    (void)parameter;
    return ((const End *)state)->value;
}
