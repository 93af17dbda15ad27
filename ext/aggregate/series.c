/*
** The monoids that depend on the order and the times of the rows: time_avg, increase, rate, ewma
** and ema.
**
** Their weights can differ by hundreds of orders of magnitude, so the weighted sums are kept in two
** doubles each, and scaled down if they might overflow.
*/
#include "aggregate/internal.h"

/* ---- Weighted sums --------------------------------------------------------------------------- */

static Precise precise_product(Precise a, Precise b) {
    double high = a.high * b.high;
    return (Precise){high, fma(a.high, b.high, -high) + (a.high * b.low + a.low * b.high)};
}

static Precise precise_quotient(Precise a, Precise b) {
    double high = a.high / b.high;
    return (Precise){high, (fma(-high, b.high, a.high) + a.low - high * b.low) / b.high};
}

/* Divides by 2 to the power of `bits`, which is exact until it underflows. */
static Precise precise_halved(Precise number, uint64_t bits) {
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

static Weighted weighted_of(double value, double weight) {
    bool huge = fabs(value) > HUGE_ADDEND;
    double factor = huge ? value * SCALE_DOWN : value, high = factor * weight;
    return (Weighted){{high, fma(factor, weight, -high)}, huge};
}

static void weighted_add(Weighted *total, Weighted other) {
    if (total->scaled != other.scaled) {
        Precise *unscaled = total->scaled ? &other.sum : &total->sum;
        *unscaled = (Precise){unscaled->high * SCALE_DOWN, unscaled->low * SCALE_DOWN};
        total->scaled = true;
    }
    precise_add(&total->sum, other.sum);
}

/* `weight` is the sum of the weights. The mean of equal values is exactly that value. */
static double weighted_mean(Weighted total, Precise weight) {
    if (!isfinite(total.sum.high))
        return total.sum.high;
    Precise mean = precise_quotient(total.sum, weight);
    return (mean.high + mean.low) / (total.scaled ? SCALE_DOWN : 1);
}

/* ---- time_avg, increase and rate ------------------------------------------------------------- */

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

static bool ends_have_rows(const Ends *ends) {
    return value_is_number(&ends->first);
}

static void extend_ends(Ends *ends, const Ends *later) {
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
    if (!ends_have_rows(&other->ends))
        return;
    if (!ends_have_rows(&hold->ends)) {
        *hold = *other;
        return;
    }
    double held = elapsed(hold->ends.end, other->ends.start);
    if (held > 0) /* even an infinity has no effect if it holds for no time */
        weighted_add(&hold->area, weighted_of(value_double(&hold->ends.last), held));
    weighted_add(&hold->area, other->area);
    extend_ends(&hold->ends, &other->ends);
}

static void hold_add(const Term *term, void *state, const Value *row) {
    hold_merge(term, state, &(Hold){.ends = ends_of(term, row)});
}

DEFINE_MONOID_WITH_VALUES(HOLD_MONOID, sizeof(Hold), 2, hold_add, hold_merge);

Value finish_time_avg(void *state, double parameter) {
    (void)parameter;
    const Hold *hold = state;
    if (!ends_have_rows(&hold->ends))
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
    if (!ends_have_rows(&other->ends))
        return;
    if (!ends_have_rows(&counter->ends)) {
        *counter = *other;
        return;
    }
    add_step(&counter->growth, &counter->ends.last, &other->ends.first);
    sum_join(&counter->growth, &other->growth);
    extend_ends(&counter->ends, &other->ends);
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

/* ---- ewma and ema ---------------------------------------------------------------------------- */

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
