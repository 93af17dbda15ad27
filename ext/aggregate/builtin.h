/* The built-in aggregates, by name. */
#pragma once

#include "aggregate/aggregate.h"

enum {
    TAKES_NUMBERS = 1, /* text that reads as a number is converted, and anything else raises */
    COMPARES = 2,      /* by the collation of the last argument */
    IS_DISTINCT = 4,   /* written with DISTINCT */
    TAKES_PERCENT = 8, /* the last argument is the same for the whole range */
};

typedef struct {
    const char *name;
    int arg_count;
    int flags;
    const Monoid *monoid;
    const BagType *bag;
    Finish finish;
} Builtin;

const Builtin *builtin_find(Text name, int arg_count, bool distinct);

/* Any built-in with this name, or NULL. */
const Builtin *builtin_named(Text name);
