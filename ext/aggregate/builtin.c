/*
** The table of built-in aggregates. Each names the monoid or bag that holds its state, and the
** function that gives its answer. Calls with the same monoid and arguments, such as sum(x) and
** avg(x), share one state.
**
** A new built-in is listed here and in docs/aggregates.md, and has its exact answer in
** tests/property/exact.py.
*/
#include "aggregate/internal.h"

/* The commonest answers have a loop each, into which the compiler puts their function. */
FLATTEN static void finish_sums(const Finishing *batch) {
    finish_each(finish_sum, *batch);
}

FLATTEN static void finish_avgs(const Finishing *batch) {
    finish_each(finish_avg, *batch);
}

FLATTEN static void finish_extremes(const Finishing *batch) {
    finish_each(finish_extreme, *batch);
}

/*
** One whose values hold, without a limit on how long and with one. define/question.c names them
** too.
*/
#define HOLDING(name, flags, states, finisher)                                                     \
    {name, 1, (flags) | READS_TIME, .monoid = &(states), .finish_held = (finisher)}, {             \
        name, 2, (flags) | READS_TIME | SHAPES_STATES, PARAMETER_HOLD, .monoid = &(states),        \
                                                                       .finish_held = (finisher)   \
    }

static const Builtin BUILTINS[] = {
    {"count", 1, 0, .monoid = &COUNT_MONOID, .finish = finish_count},
    {"count", 0, 0, .monoid = &COUNT_MONOID, .finish = finish_count},
    {"count", 1, COMPARES | IS_DISTINCT, .bag = &DISTINCT_BAG, .finish = finish_distinct},
    {"sum", 1, TAKES_NUMBERS, .monoid = &SUM_MONOID, .finish = finish_sum,
     .finish_all = finish_sums},
    {"total", 1, TAKES_NUMBERS, .monoid = &SUM_MONOID, .finish = finish_total},
    {"avg", 1, TAKES_NUMBERS, .monoid = &SUM_MONOID, .finish = finish_avg,
     .finish_all = finish_avgs},
    {"min", 1, COMPARES, .monoid = &MIN_MONOID, .finish = finish_extreme,
     .finish_all = finish_extremes},
    {"max", 1, COMPARES, .monoid = &MAX_MONOID, .finish = finish_extreme,
     .finish_all = finish_extremes},
    {"arg_min", 2, COMPARES, .monoid = &ARG_MIN_MONOID, .finish = finish_arg_extreme},
    {"arg_max", 2, COMPARES, .monoid = &ARG_MAX_MONOID, .finish = finish_arg_extreme},
    {"first", 1, 0, .monoid = &FIRST_MONOID, .finish = finish_end},
    {"last", 1, 0, .monoid = &LAST_MONOID, .finish = finish_end},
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
    {"ewma", 2, TAKES_NUMBERS | READS_TIME | SHAPES_STATES, PARAMETER_HALF_LIFE,
     .monoid = &EWMA_MONOID, .finish = finish_ewma},
    {"ema", 2, TAKES_NUMBERS | SHAPES_STATES, PARAMETER_SPAN, .monoid = &EMA_MONOID,
     .finish = finish_ema},
    HOLDING("latest", 0, LATEST_MONOID, finish_latest),
    HOLDING("integral", TAKES_NUMBERS, AREA_MONOID, finish_integral),
    HOLDING("time_avg", TAKES_NUMBERS, AREA_MONOID, finish_time_avg),
    HOLDING("increase", TAKES_NUMBERS, COUNTER_MONOID, finish_increase),
    HOLDING("rate", TAKES_NUMBERS, COUNTER_MONOID, finish_rate),
    {"mode", 1, COMPARES, .bag = &RANKED_BAG, .write = write_mode},
    {"top_k", 2, COMPARES, PARAMETER_K, .bag = &RANKED_BAG, .write = write_top_k},
    {"median", 1, TAKES_NUMBERS, .bag = &SORTED_BAG, .finish = finish_median},
    {"percentile", 2, TAKES_NUMBERS, PARAMETER_PERCENT, .bag = &SORTED_BAG,
     .finish = finish_percentile},
    {"distinct_sketch", 1, COMPARES, .bag = &DISTINCT_SKETCH_BAG, .write = write_sketch},
    {"quantile_sketch", 1, TAKES_NUMBERS, .bag = &QUANTILE_SKETCH_BAG, .write = write_sketch},
    {"range_merge", 1, 0, .bag = &MERGED_SKETCH_BAG, .write = write_sketch},
};

const Builtin *builtin_find(Text name, int arg_count, bool distinct) {
    for (const Builtin *builtin = BUILTINS; builtin < BUILTINS + COUNT_OF(BUILTINS); builtin++)
        if (text_is(name, builtin->name) && builtin->arg_count == arg_count &&
            distinct == !!(builtin->flags & IS_DISTINCT))
            return builtin;
    return NULL;
}

const Builtin *builtin_named(Text name) {
    for (const Builtin *builtin = BUILTINS; builtin < BUILTINS + COUNT_OF(BUILTINS); builtin++)
        if (text_is(name, builtin->name))
            return builtin;
    return NULL;
}
