/* The built-in aggregates, by name. */
#pragma once

#include "aggregate/aggregate.h"

enum {
    TAKES_NUMBERS = 1,  /* text that reads as a number is converted, and anything else raises */
    COMPARES = 2,       /* by the collation of the last argument that is read from rows */
    IS_DISTINCT = 4,    /* written with DISTINCT */
    READS_TIME = 8,     /* its term has the row's _time as one more argument */
    SHAPES_STATES = 16, /* its states depend on the parameter, and not just its answer */
    CANCELS = 32,       /* an answer near 0 carries the rounding of far greater terms */
};

/* A number that is the same for the whole range. Those from PARAMETER_PERCENT on are written as the
 * last argument. */
typedef enum {
    NO_PARAMETER,
    PARAMETER_SECOND, /* how many _time steps make one */
    PARAMETER_PERCENT,
    PARAMETER_K,
    PARAMETER_SPAN,
    PARAMETER_HALF_LIFE, /* in _time steps */
} Parameter;

typedef struct {
    const char *name;
    int arg_count;
    int flags;
    Parameter parameter;
    const Monoid *monoid;
    const BagType *bag;
    Finish finish;
    void (*finish_all)(const Finishing *); /* the same for a batch; only the commonest have it */
    Write write;                           /* for a bag, in place of `finish` */
} Builtin;

/* How many of its arguments are read from each row. */
static inline int builtin_row_args(const Builtin *builtin) {
    return builtin->arg_count - (builtin->parameter >= PARAMETER_PERCENT);
}

const Builtin *builtin_find(Text name, int arg_count, bool distinct);

/* Any built-in with this name, or NULL. */
const Builtin *builtin_named(Text name);
