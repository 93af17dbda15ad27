#include "aggregate/builtin.h"

#include "aggregate/distinct.h"
#include "aggregate/moments.h"
#include "aggregate/pick.h"
#include "aggregate/quantile.h"
#include "aggregate/sum.h"

static const Builtin BUILTINS[] = {
    {"count", 1, 0, &COUNT_MONOID, NULL, finish_count},
    {"count", 0, 0, &COUNT_MONOID, NULL, finish_count},
    {"count", 1, COMPARES | IS_DISTINCT, NULL, &DISTINCT_BAG, finish_distinct},
    {"sum", 1, TAKES_NUMBERS, &SUM_MONOID, NULL, finish_sum},
    {"total", 1, TAKES_NUMBERS, &SUM_MONOID, NULL, finish_total},
    {"avg", 1, TAKES_NUMBERS, &SUM_MONOID, NULL, finish_avg},
    {"min", 1, COMPARES, &MIN_MONOID, NULL, finish_extreme},
    {"max", 1, COMPARES, &MAX_MONOID, NULL, finish_extreme},
    {"arg_min", 2, COMPARES, &ARG_MIN_MONOID, NULL, finish_arg_extreme},
    {"arg_max", 2, COMPARES, &ARG_MAX_MONOID, NULL, finish_arg_extreme},
    {"first", 1, 0, &FIRST_MONOID, NULL, finish_end},
    {"last", 1, 0, &LAST_MONOID, NULL, finish_end},
    {"var_samp", 1, TAKES_NUMBERS, &SPREAD_MONOID, NULL, finish_var_samp},
    {"variance", 1, TAKES_NUMBERS, &SPREAD_MONOID, NULL, finish_var_samp},
    {"var_pop", 1, TAKES_NUMBERS, &SPREAD_MONOID, NULL, finish_var_pop},
    {"stddev_samp", 1, TAKES_NUMBERS, &SPREAD_MONOID, NULL, finish_stddev_samp},
    {"stddev", 1, TAKES_NUMBERS, &SPREAD_MONOID, NULL, finish_stddev_samp},
    {"stddev_pop", 1, TAKES_NUMBERS, &SPREAD_MONOID, NULL, finish_stddev_pop},
    {"corr", 2, TAKES_NUMBERS, &PAIRS_MONOID, NULL, finish_corr},
    {"regr_slope", 2, TAKES_NUMBERS, &PAIRS_MONOID, NULL, finish_regr_slope},
    {"median", 1, TAKES_NUMBERS, NULL, &SORTED_BAG, finish_median},
    {"percentile", 2, TAKES_NUMBERS | TAKES_PERCENT, NULL, &SORTED_BAG, finish_percentile},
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
