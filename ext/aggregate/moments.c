/*
** The monoids of sums and central moments: sum, total and avg, variances, covariances, correlation,
** the least-squares line, skewness and kurtosis.
**
** A sum keeps its integers exactly in 128 bits, and its reals with compensation for rounding, so it
** does not drift however long the range is.
**
** Moments are merged by pairwise formulas, which never subtract one large sum from another. The
** mean is kept as a distance from the first value, so values that are large but close together keep
** their digits.
*/
#include "aggregate/internal.h"

/* ---- Sums ------------------------------------------------------------------------------------ */

static void scale_down(Sum *sum) {
    sum->reals = precise_scaled_down(sum->reals);
    sum->scaled = true;
}

void sum_add_value(Sum *sum, const Value *value) {
    if (value->type == VALUE_REAL) {
        double real = value->real;
        if (sum->scaled || fabs(real) > HUGE_ADDEND) {
            if (!sum->scaled)
                scale_down(sum);
            real *= SCALE_DOWN;
        }
        precise_add_real(&sum->reals, real);
        sum->has_real = true;
        sum->count++;
    } else if (value->type == VALUE_INTEGER) {
        sum->integers += value->integer;
        sum->count++;
    }
}

void sum_join(Sum *sum, const Sum *other) {
    Precise reals = other->reals;
    if (sum->scaled != other->scaled) {
        if (other->scaled)
            scale_down(sum);
        else
            reals = precise_scaled_down(reals);
    }
    precise_add(&sum->reals, reals);
    sum->integers += other->integers;
    sum->count += other->count;
    sum->has_real |= other->has_real;
}

static void sum_add(const Term *term, void *state, const Value *row) {
    sum_add_value(state, term_arg(term, row, 0));
}

static void sum_merge(const Term *term, void *state, const void *later) {
    (void)term;
    sum_join(state, later);
}

DEFINE_MONOID(SUM_MONOID, sizeof(Sum), sum_add, sum_merge);

OUT_OF_LINE static Precise add_integers(const Sum *sum) {
    Precise total = sum->reals;
    double factor = sum->scaled ? SCALE_DOWN : 1, rounded = (double)sum->integers;
    precise_add_real(&total, rounded * factor);
    total.low += (double)(sum->integers - (Wide)rounded) * factor;
    return total;
}

double sum_divided(const Sum *sum, double divisor) {
    if (!isfinite(sum->reals.high))
        return sum->reals.high;
    Precise total = sum->integers ? add_integers(sum) : sum->reals;
    double quotient = (total.high + total.low) / divisor;
    return sum->scaled ? quotient / SCALE_DOWN : quotient;
}

static Value finish_total(void *state, double parameter) {
    (void)parameter;
    return value_real(sum_divided(state, 1));
}

Value finish_sum(void *state, double parameter) {
    const Sum *sum = state;
    if (sum->count == 0)
        return (Value){0};
    if (!sum->has_real && sum->integers == saturate(sum->integers))
        return value_integer((int64_t)sum->integers);
    return finish_total(state, parameter);
}

static Value finish_avg(void *state, double parameter) {
    (void)parameter;
    const Sum *sum = state;
    return sum->count ? value_real(sum_divided(sum, sum->count)) : (Value){0};
}

/* These are common enough to have a loop each, into which the compiler puts their function. */
FLATTEN static void finish_sums(const Finishing *batch) {
    finish_each(finish_sum, *batch);
}

FLATTEN static void finish_avgs(const Finishing *batch) {
    finish_each(finish_avg, *batch);
}

/* ---- Second moments -------------------------------------------------------------------------- */

/* These follow Chan, Golub and LeVeque. */

/* An axis that holds a huge value is kept scaled down, so that its squares cannot overflow. */
#define HUGE_TERM 0x1p480
enum { AXIS_SCALE_BITS = 560 };

typedef struct {
    double origin, offset; /* the mean is their sum */
    double squares;        /* of the distances from the mean; NaN once there is an infinity */
    int shift;             /* 0 or AXIS_SCALE_BITS */
} Axis;

typedef struct {
    double count;
    Axis x;
} Spread;

typedef struct {
    double count;
    Axis x, y;
    double products;
} Pairs;

static Axis axis_of(const Value *number) {
    double real = value_double(number);
    if (number->type == VALUE_INTEGER)
        return (Axis){real, precise_of(number).low, 0, 0};
    if (fabs(real) <= HUGE_TERM)
        return (Axis){real, 0, 0, 0};
    return (Axis){ldexp(real, -AXIS_SCALE_BITS), 0, isinf(real) ? NAN : 0, AXIS_SCALE_BITS};
}

/* Returns by how many bits the axis was scaled down. */
static int match_scale(Axis *axis, const Axis *other) {
    if (axis->shift >= other->shift)
        return 0;
    *axis = (Axis){ldexp(axis->origin, -AXIS_SCALE_BITS), ldexp(axis->offset, -AXIS_SCALE_BITS),
                   ldexp(axis->squares, -2 * AXIS_SCALE_BITS), AXIS_SCALE_BITS};
    return AXIS_SCALE_BITS;
}

/* `share` is the later part's fraction of the rows. Returns the distance between the means. */
static double join_axis(Axis *axis, const Axis *later, double count, double share) {
    double gap = (later->origin - axis->origin) + (later->offset - axis->offset);
    axis->offset += gap * share;
    axis->squares += later->squares + gap * gap * (count * share);
    return gap;
}

static void spread_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Spread *spread = state, other = *(const Spread *)later;
    if (spread->count == 0) {
        *spread = other;
    } else if (other.count > 0) {
        match_scale(&spread->x, &other.x);
        match_scale(&other.x, &spread->x);
        join_axis(&spread->x, &other.x, spread->count, other.count / (spread->count + other.count));
        spread->count += other.count;
    }
}

static void spread_add(const Term *term, void *state, const Value *row) {
    const Value *x = term_arg(term, row, 0);
    if (value_is_number(x))
        spread_merge(term, state, &(Spread){1, axis_of(x)});
}

DEFINE_MONOID(SPREAD_MONOID, sizeof(Spread), spread_add, spread_merge);

static void match_scales(Pairs *pairs, const Pairs *other) {
    int bits = match_scale(&pairs->x, &other->x) + match_scale(&pairs->y, &other->y);
    if (bits)
        pairs->products = ldexp(pairs->products, -bits);
}

static void pairs_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Pairs *pairs = state, other = *(const Pairs *)later;
    if (pairs->count == 0) {
        *pairs = other;
    } else if (other.count > 0) {
        match_scales(pairs, &other);
        match_scales(&other, pairs);
        double share = other.count / (pairs->count + other.count);
        double x_gap = join_axis(&pairs->x, &other.x, pairs->count, share);
        double y_gap = join_axis(&pairs->y, &other.y, pairs->count, share);
        pairs->products += other.products + x_gap * y_gap * (pairs->count * share);
        pairs->count += other.count;
    }
}

static void pairs_add(const Term *term, void *state, const Value *row) {
    const Value *y = term_arg(term, row, 0), *x = term_arg(term, row, 1);
    if (value_is_number(x) && value_is_number(y))
        pairs_merge(term, state, &(Pairs){1, axis_of(x), axis_of(y), 0});
}

DEFINE_MONOID(PAIRS_MONOID, sizeof(Pairs), pairs_add, pairs_merge);

/* `lost` is 1 for a sample and 0 for a population. */
static Value dispersion(const Spread *spread, int lost, bool root) {
    if (spread->count <= lost)
        return (Value){0};
    double variance = spread->x.squares / (spread->count - lost);
    double result = root ? sqrt(variance) : variance;
    return value_real(spread->x.shift ? ldexp(result, root ? AXIS_SCALE_BITS : 2 * AXIS_SCALE_BITS)
                                      : result);
}

static Value finish_var_samp(void *state, double parameter) {
    (void)parameter;
    return dispersion(state, 1, false);
}

static Value finish_var_pop(void *state, double parameter) {
    (void)parameter;
    return dispersion(state, 0, false);
}

static Value finish_stddev_samp(void *state, double parameter) {
    (void)parameter;
    return dispersion(state, 1, true);
}

static Value finish_stddev_pop(void *state, double parameter) {
    (void)parameter;
    return dispersion(state, 0, true);
}

static Value covariance(const Pairs *pairs, int lost) {
    if (pairs->count <= lost || isnan(pairs->x.squares) || isnan(pairs->y.squares))
        return (Value){0};
    double result = pairs->products / (pairs->count - lost);
    return value_real(ldexp(result, pairs->x.shift + pairs->y.shift));
}

static Value finish_covar_samp(void *state, double parameter) {
    (void)parameter;
    return covariance(state, 1);
}

static Value finish_covar_pop(void *state, double parameter) {
    (void)parameter;
    return covariance(state, 0);
}

static Value finish_corr(void *state, double parameter) {
    (void)parameter;
    const Pairs *pairs = state;
    if (!(pairs->x.squares > 0 && pairs->y.squares > 0))
        return (Value){0};
    /* One root rounds less than two, when the product is in range. */
    double both = pairs->x.squares * pairs->y.squares;
    double root = isnormal(both) ? sqrt(both) : sqrt(pairs->x.squares) * sqrt(pairs->y.squares);
    return value_real(fmax(-1, fmin(1, pairs->products / root)));
}

static bool has_line(const Pairs *pairs) {
    return pairs->x.squares > 0 && !isnan(pairs->y.squares);
}

/* How far the line rises over `run` times 2 to the power of `bits`, in the axes' own scales. */
static double line_rise(const Pairs *pairs, double run, int bits) {
    int above, below, along; /* set apart, so that only the last step can overflow */
    double ratio = frexp(pairs->products, &above) / frexp(pairs->x.squares, &below);
    ratio *= frexp(run, &along);
    return ldexp(ratio, above - below + along + bits);
}

static Value finish_regr_slope(void *state, double parameter) {
    (void)parameter;
    const Pairs *pairs = state;
    if (!has_line(pairs))
        return (Value){0};
    return value_real(line_rise(pairs, 1, pairs->y.shift - pairs->x.shift));
}

static Value finish_regr_intercept(void *state, double parameter) {
    (void)parameter;
    const Pairs *pairs = state;
    if (!has_line(pairs))
        return (Value){0};
    double risen = line_rise(pairs, pairs->x.origin + pairs->x.offset, 0);
    return value_real(ldexp(pairs->y.origin + pairs->y.offset - risen, pairs->y.shift));
}

/* ---- Skewness and kurtosis ------------------------------------------------------------------- */

/*
** These follow Pebay. Fourth powers would overflow or vanish for quite ordinary doubles, so
** distances are measured in a unit near the greatest of them. Both answers are ratios, in which the
** unit cancels.
*/

/* Values are shrunk by this, so that the distance between any two is finite. */
#define SHAPE_SHRINK 0.125

/* The unit changes only when a distance is this many times as long. */
#define UNIT_SLACK 0x1p64

typedef struct {
    double count;
    double origin, offset; /* the mean is their sum; NaN once there is an infinity */
    double unit;           /* a power of two, or 0 while the values are all equal */
    double m2, m3, m4;     /* the sums of those powers of the distances from the mean */
} Moments;

static void change_unit(Moments *moments, double unit) {
    double ratio = moments->unit / unit, square = ratio * ratio;
    moments->m2 *= square;
    moments->m3 *= square * ratio;
    moments->m4 *= square * square;
    moments->unit = unit;
}

/* Gives both a unit that suits them and the distance between their means, which it converts. */
static double match_units(Moments *a, Moments *b, double gap) {
    double unit = a->unit > b->unit ? a->unit : b->unit;
    if (fabs(gap) > unit * UNIT_SLACK)
        unit = ldexp(1, ilogb(gap));
    if (a->unit != unit)
        change_unit(a, unit);
    if (b->unit != unit)
        change_unit(b, unit);
    return unit > 0 ? gap / unit : 0;
}

static void shape_merge(const Term *term, void *state, const void *later) {
    (void)term;
    Moments *a = state, b = *(const Moments *)later;
    if (a->count == 0) {
        *a = b;
    } else if (b.count > 0) {
        double count = a->count + b.count, p = a->count / count, q = b.count / count;
        double gap = (b.origin - a->origin) + (b.offset - a->offset);
        double d = match_units(a, &b, gap), between = d * d * (a->count * q);
        a->m4 += b.m4 + between * d * d * (p * p - p * q + q * q) +
                 6 * d * d * (p * p * b.m2 + q * q * a->m2) + 4 * d * (p * b.m3 - q * a->m3);
        a->m3 += b.m3 + between * d * (p - q) + 3 * d * (p * b.m2 - q * a->m2);
        a->m2 += b.m2 + between;
        a->offset += gap * q;
        a->count = count;
    }
}

static void shape_add(const Term *term, void *state, const Value *row) {
    const Value *x = term_arg(term, row, 0);
    if (!value_is_number(x))
        return;
    Precise number = precise_of(x);
    double offset = isinf(number.high) ? NAN : number.low * SHAPE_SHRINK;
    shape_merge(term, state,
                &(Moments){.count = 1, .origin = number.high * SHAPE_SHRINK, .offset = offset});
}

DEFINE_MONOID(SHAPE_MONOID, sizeof(Moments), shape_add, shape_merge);

static bool has_moments(const Moments *moments, int least_count) {
    return moments->count >= least_count && moments->m2 > 0 && !isnan(moments->offset);
}

static Value finish_skewness(void *state, double parameter) {
    (void)parameter;
    const Moments *moments = state;
    if (!has_moments(moments, 3))
        return (Value){0};
    double n = moments->count, m2 = moments->m2;
    return value_real(n * sqrt(n - 1) / (n - 2) * (moments->m3 / (m2 * sqrt(m2))));
}

static Value finish_kurtosis(void *state, double parameter) {
    (void)parameter;
    const Moments *moments = state;
    if (!has_moments(moments, 4))
        return (Value){0};
    double n = moments->count, ratio = n * moments->m4 / (moments->m2 * moments->m2);
    return value_real((n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * ratio - 3 * (n - 1)));
}

const Builtin MOMENT_BUILTINS[] = {
    {"sum", 1, TAKES_NUMBERS, .monoid = &SUM_MONOID, .finish = finish_sum,
     .finish_all = finish_sums},
    {"total", 1, TAKES_NUMBERS, .monoid = &SUM_MONOID, .finish = finish_total},
    {"avg", 1, TAKES_NUMBERS, .monoid = &SUM_MONOID, .finish = finish_avg,
     .finish_all = finish_avgs},
    {"var_samp", 1, TAKES_NUMBERS, .monoid = &SPREAD_MONOID, .finish = finish_var_samp},
    {"variance", 1, TAKES_NUMBERS, .monoid = &SPREAD_MONOID, .finish = finish_var_samp},
    {"var_pop", 1, TAKES_NUMBERS, .monoid = &SPREAD_MONOID, .finish = finish_var_pop},
    {"stddev_samp", 1, TAKES_NUMBERS, .monoid = &SPREAD_MONOID, .finish = finish_stddev_samp},
    {"stddev", 1, TAKES_NUMBERS, .monoid = &SPREAD_MONOID, .finish = finish_stddev_samp},
    {"stddev_pop", 1, TAKES_NUMBERS, .monoid = &SPREAD_MONOID, .finish = finish_stddev_pop},
    {"corr", 2, TAKES_NUMBERS, .monoid = &PAIRS_MONOID, .finish = finish_corr},
    {"regr_slope", 2, TAKES_NUMBERS | CANCELS, .monoid = &PAIRS_MONOID,
     .finish = finish_regr_slope},
    {"regr_intercept", 2, TAKES_NUMBERS | CANCELS, .monoid = &PAIRS_MONOID,
     .finish = finish_regr_intercept},
    {"covar_samp", 2, TAKES_NUMBERS | CANCELS, .monoid = &PAIRS_MONOID,
     .finish = finish_covar_samp},
    {"covar_pop", 2, TAKES_NUMBERS | CANCELS, .monoid = &PAIRS_MONOID, .finish = finish_covar_pop},
    {"skewness", 1, TAKES_NUMBERS, .monoid = &SHAPE_MONOID, .finish = finish_skewness},
    {"kurtosis", 1, TAKES_NUMBERS, .monoid = &SHAPE_MONOID, .finish = finish_kurtosis},
    {0},
};
