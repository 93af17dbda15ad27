/* Aggregates that the host registered through the C API, and the calls into them. */
#pragma once

#include "aggregate/aggregate.h"

#include <rangeover.h>

typedef struct Hook {
    struct Hook *next;
    char *name;
    int arg_count, flags;
    void *user_data;
    void (*destroy)(void *user_data);
    /* One or the other has its callbacks set. */
    rangeover_range_aggregate range;
    rangeover_mergeable_aggregate mergeable;
} Hook;

/* The latest hook in the list that takes this many arguments (any, if negative), or NULL. */
const Hook *hook_find(const Hook *hooks, Text name, int arg_count);

/* For a term whose context is a mergeable hook. */
extern const Monoid HOOK_MONOID;

struct rangeover_result {
    Value value; /* VALUE_ERROR once the hook has raised */
    Arena *arena;
    int rc; /* a failure that ends the statement */
};

struct rangeover_cursor {
    /* Fills in the next row's time, rowid and values; or raises, or says that there is none. */
    bool (*step)(rangeover_cursor *cursor, Value *args);
    rangeover_result *result;
    bool done;
    rangeover_row row;
    rangeover_value args[RANGEOVER_MAX_ARGS];
};

/* Converts values for a callback. */
void hook_export(const Value *values, int count, rangeover_value *out);
