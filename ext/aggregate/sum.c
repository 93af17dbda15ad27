/* count, sum, total and avg. */
#include "aggregate/internal.h"

static void count_add(const Term *term, void *state, const Value *row) {
    *(int64_t *)state += term->arg_count == 0 || value_present(term_arg(term, row, 0));
}

static void count_merge(const Term *term, void *state, const void *later) {
    (void)term;
    *(int64_t *)state += *(const int64_t *)later;
}

DEFINE_MONOID(COUNT_MONOID, sizeof(int64_t), count_add, count_merge);

Value finish_count(void *state, double parameter) {
    (void)parameter;
    return value_integer(*(const int64_t *)state);
}

static void scale_down(Sum *sum) {
    sum->reals.high *= SCALE_DOWN;
    sum->reals.low *= SCALE_DOWN;
    sum->scaled = true;
}

void sum_add_value(Sum *sum, const Value *value) {
    if (value->type == VALUE_REAL) {
        double real = value->real;
        if (RARELY(sum->scaled || fabs(real) > HUGE_ADDEND)) {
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
    if (RARELY(sum->scaled != other->scaled)) {
        if (other->scaled)
            scale_down(sum);
        else
            reals = (Precise){reals.high * SCALE_DOWN, reals.low * SCALE_DOWN};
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
    if (RARELY(!isfinite(sum->reals.high)))
        return sum->reals.high;
    Precise total = sum->integers ? add_integers(sum) : sum->reals;
    double quotient = (total.high + total.low) / divisor;
    return sum->scaled ? quotient / SCALE_DOWN : quotient;
}

Value finish_total(void *state, double parameter) {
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

Value finish_avg(void *state, double parameter) {
    (void)parameter;
    const Sum *sum = state;
    return sum->count ? value_real(sum_divided(sum, sum->count)) : (Value){0};
}
