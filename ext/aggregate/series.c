/*
** The monoids that depend on the order and the times of the rows: latest, integral, time_avg,
** increase, rate, ewma and ema.
**
** A term's arguments are a value and, but for ema, the row's _time.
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
        *unscaled = precise_scaled_down(*unscaled);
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

/* ---- Values that hold until the next --------------------------------------------------------- */

static double elapsed(int64_t start, int64_t end) {
    return (double)((uint64_t)end - (uint64_t)start);
}

/* True if a value from the one time still holds at the other, which is no earlier. */
static bool still_holds(const Term *term, int64_t since, int64_t time) {
    return term->parameter == 0 || elapsed(since, time) <= term->parameter;
}

static bool frame_holds(const Term *term, const Frame *frame) {
    return frame->held.value.type != VALUE_NULL &&
           still_holds(term, frame->held.time, frame->start);
}

static Held held_of(const Term *term, const Value *row) {
    return (Held){*term_arg(term, row, 0), term_arg(term, row, 1)->integer};
}

static void latest_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (((const Held *)later)->value.type != VALUE_NULL)
        *(Held *)state = *(const Held *)later;
}

static void latest_add(const Term *term, void *state, const Value *row) {
    Held held = held_of(term, row);
    latest_merge(term, state, &held);
}

DEFINE_MONOID_WITH_VALUES(LATEST_MONOID, sizeof(Held), 1, latest_add, latest_merge);

static Value finish_latest(const Term *term, void *state, const Frame *frame, double second) {
    (void)second;
    Value last = ((const Held *)state)->value;
    return last.type == VALUE_NULL && frame_holds(term, frame) ? frame->held.value : last;
}

/*
** The other states have their first and last numbers, so a merge can add the one step between two
** states. Both are NULL if there is no number.
*/
typedef struct {
    Value first, last;
    int64_t start, end;
} Ends;

static Ends ends_of(Held held) {
    return (Ends){held.value, held.value, held.time, held.time};
}

static bool ends_have_values(const Ends *ends) {
    return value_is_number(&ends->first);
}

static void extend_ends(Ends *ends, const Ends *later) {
    if (!ends_have_values(ends))
        *ends = *later;
    ends->last = later->last;
    ends->end = later->end;
}

static bool starts_with_value(const Ends *ends, const Frame *frame) {
    return ends_have_values(ends) && ends->start == frame->start;
}

/* ---- integral and time_avg ------------------------------------------------------------------- */

typedef struct {
    Ends ends;
    Weighted area;    /* from the first value to the last */
    double length;    /* how much of that time has a value */
    int64_t last_row; /* its time, whether or not it has a value */
    bool has_rows;
} Area;

/* Adds what a value from the time `since` contributes between two later times. */
static void add_area(const Term *term, Area *area, const Value *value, int64_t since, int64_t from,
                     int64_t to) {
    double length = to > from ? elapsed(from, to) : 0;
    if (term->parameter != 0)
        length = fmin(length, term->parameter - elapsed(since, from));
    if (length <= 0) /* even an infinity has no effect if it holds for no time */
        return;
    weighted_add(&area->area, weighted_of(value_double(value), length));
    area->length += length;
}

static void extend_area(const Term *term, Area *area, const Ends *later) {
    Ends *ends = &area->ends;
    if (ends_have_values(ends))
        add_area(term, area, &ends->last, ends->end, ends->end, later->start);
    extend_ends(ends, later);
}

static void area_merge(const Term *term, void *state, const void *later) {
    Area *area = state;
    const Area *other = later;
    area->last_row = other->has_rows ? other->last_row : area->last_row;
    area->has_rows |= other->has_rows;
    if (!ends_have_values(&other->ends))
        return;
    extend_area(term, area, &other->ends);
    weighted_add(&area->area, other->area);
    area->length += other->length;
}

static void area_add(const Term *term, void *state, const Value *row) {
    Area *area = state;
    Ends ends = ends_of(held_of(term, row));
    area->last_row = ends.end;
    area->has_rows = true;
    if (ends_have_values(&ends))
        extend_area(term, area, &ends);
}

DEFINE_MONOID_WITH_VALUES(AREA_MONOID, sizeof(Area), 2, area_add, area_merge);

/* Widens a state to the whole span. Its last value is then no number if it has no answer. */
static Area area_of_span(const Term *term, const Area *rows, const Frame *frame) {
    Area area = *rows;
    const Ends *ends = &rows->ends;
    const Held *held = &frame->held;
    int64_t end = frame->has_end ? frame->end : rows->has_rows ? rows->last_row : frame->start;
    if (ends_have_values(ends))
        add_area(term, &area, &ends->last, ends->end, ends->end, end);
    if (!frame_holds(term, frame) || starts_with_value(ends, frame))
        return area;
    if (!ends_have_values(ends) || held->value.type == VALUE_ERROR)
        area.ends.last = held->value;
    if (held->value.type != VALUE_ERROR)
        add_area(term, &area, &held->value, held->time, frame->start,
                 ends_have_values(ends) ? ends->start : end);
    return area;
}

static Value finish_integral(const Term *term, void *state, const Frame *frame, double second) {
    Area area = area_of_span(term, state, frame);
    if (!value_is_number(&area.ends.last))
        return area.ends.last;
    return value_real(weighted_mean(area.area, (Precise){second, 0}));
}

static Value finish_time_avg(const Term *term, void *state, const Frame *frame, double second) {
    (void)second;
    Area area = area_of_span(term, state, frame);
    if (!value_is_number(&area.ends.last))
        return area.ends.last;
    return value_real(area.length > 0 ? weighted_mean(area.area, (Precise){area.length, 0})
                                      : value_double(&area.ends.last));
}

/* ---- increase and rate ----------------------------------------------------------------------- */

typedef struct {
    Ends ends;
    Sum growth;
} Counter;

/* A meter's reading may wobble, so only a fall to below 90% counts as a restart from 0. */
static bool restarts(const Value *from, const Value *to) {
    if (from->type == VALUE_INTEGER && to->type == VALUE_INTEGER)
        return to->integer < from->integer && 10 * (Wide)to->integer < 9 * (Wide)from->integer;
    double before = value_double(from), after = value_double(to);
    return after < before && after / 16 * 10 < before / 16 * 9; /* so that neither overflows */
}

static void add_step(Sum *growth, const Value *from, const Value *to) {
    if (restarts(from, to)) {
        sum_add_value(growth, to);
    } else if (from->type == VALUE_INTEGER && to->type == VALUE_INTEGER) {
        growth->integers += (Wide)to->integer - from->integer;
    } else {
        Precise a = precise_of(from), b = precise_of(to);
        Value rise = {.type = VALUE_REAL, .real = (b.high - a.high) + (b.low - a.low)};
        sum_add_value(growth, &rise);
    }
}

static void extend_counter(const Term *term, Counter *counter, const Ends *later) {
    Ends *ends = &counter->ends;
    if (ends_have_values(ends) && still_holds(term, ends->end, later->start))
        add_step(&counter->growth, &ends->last, &later->first);
    extend_ends(ends, later);
}

static void counter_merge(const Term *term, void *state, const void *later) {
    Counter *counter = state;
    const Counter *other = later;
    if (!ends_have_values(&other->ends))
        return;
    extend_counter(term, counter, &other->ends);
    sum_join(&counter->growth, &other->growth);
}

/* One value has grown by a zero of its own type. */
static void count_value(const Term *term, Counter *counter, Held held) {
    Ends ends = ends_of(held);
    if (!ends_have_values(&ends))
        return;
    extend_counter(term, counter, &ends);
    counter->growth.count++;
    counter->growth.has_real |= held.value.type == VALUE_REAL;
}

static void counter_add(const Term *term, void *state, const Value *row) {
    count_value(term, state, held_of(term, row));
}

DEFINE_MONOID_WITH_VALUES(COUNTER_MONOID, sizeof(Counter), 2, counter_add, counter_merge);

/* Puts the held value before a state. False if that is an error. */
static bool count_from_held(const Term *term, const Counter *rows, const Frame *frame,
                            Counter *out) {
    *out = *rows;
    if (!frame_holds(term, frame) || (!frame->is_window && starts_with_value(&rows->ends, frame)))
        return true;
    *out = (Counter){0};
    count_value(term, out, frame->held);
    counter_merge(term, out, rows);
    return frame->held.value.type != VALUE_ERROR;
}

static Value finish_increase(const Term *term, void *state, const Frame *frame, double second) {
    (void)second;
    Counter counter;
    return count_from_held(term, state, frame, &counter) ? finish_sum(&counter.growth, 0)
                                                         : frame->held.value;
}

static Value finish_rate(const Term *term, void *state, const Frame *frame, double second) {
    Counter counter;
    if (!count_from_held(term, state, frame, &counter))
        return frame->held.value;
    double seconds = elapsed(counter.ends.start, counter.ends.end) / second;
    return seconds > 0 ? value_real(sum_divided(&counter.growth, seconds)) : (Value){0};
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

static Value finish_ewma(void *state, double half_life) {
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

static Value finish_ema(void *state, double span) {
    const Ema *ema = state;
    if (!ema->found)
        return (Value){0};
    double weight = (span + 1) / 2; /* 1 / alpha */
    Weighted values = faded(weighted_of(ema->first, weight), ema->fade);
    weighted_add(&values, ema->values);
    return value_real(weighted_mean(values, (Precise){weight, 0}));
}

/* One whose values hold, without a limit and with one. define/range.c names them too. */
#define HOLDING(name, flags, states, finisher)                                                     \
    {name, 1, (flags) | READS_TIME, .monoid = &(states), .finish_held = (finisher)}, {             \
        name, 2, (flags) | READS_TIME | SHAPES_STATES, PARAMETER_HOLD, .monoid = &(states),        \
                                                                       .finish_held = (finisher)   \
    }

const Builtin SERIES_BUILTINS[] = {
    {"ewma", 2, TAKES_NUMBERS | READS_TIME | SHAPES_STATES, PARAMETER_HALF_LIFE,
     .monoid = &EWMA_MONOID, .finish = finish_ewma},
    {"ema", 2, TAKES_NUMBERS | SHAPES_STATES, PARAMETER_SPAN, .monoid = &EMA_MONOID,
     .finish = finish_ema},
    HOLDING("latest", 0, LATEST_MONOID, finish_latest),
    HOLDING("integral", TAKES_NUMBERS, AREA_MONOID, finish_integral),
    HOLDING("time_avg", TAKES_NUMBERS, AREA_MONOID, finish_time_avg),
    HOLDING("increase", TAKES_NUMBERS, COUNTER_MONOID, finish_increase),
    HOLDING("rate", TAKES_NUMBERS, COUNTER_MONOID, finish_rate),
    {0},
};
