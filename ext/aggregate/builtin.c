/*
** Finds the built-in aggregates, and has the simplest: count, and those whose answer is one row's
** value.
**
** Each file ends with a table of its built-ins. An entry names the monoid or bag that holds the
** state, and the function that gives the answer. Calls with the same monoid and arguments, such as
** sum(x) and avg(x), share one state.
**
** A new built-in is also listed in docs/aggregates.md, and has its exact answer in
** tests/property/exact.py.
*/
#include "aggregate/internal.h"

/* ---- count ----------------------------------------------------------------------------------- */

static void count_add(const Term *term, void *state, const Value *row) {
    *(int64_t *)state += term->arg_count == 0 || value_present(term_arg(term, row, 0));
}

static void count_merge(const Term *term, void *state, const void *later) {
    (void)term;
    *(int64_t *)state += *(const int64_t *)later;
}

DEFINE_MONOID(COUNT_MONOID, sizeof(int64_t), count_add, count_merge);

static Value finish_count(void *state, double parameter) {
    (void)parameter;
    return value_integer(*(const int64_t *)state);
}

/* ---- min, max, arg_min, arg_max, first and last ---------------------------------------------- */

enum { SEEK_LEAST = -1, SEEK_GREATEST = 1 };

/* A tie goes to the earlier row, whose value is `best`. */
static inline bool beats(const Term *term, const Value *value, const Value *best, int direction) {
    if (value->type == VALUE_REAL && best->type == VALUE_REAL)
        return direction == SEEK_LEAST ? value->real < best->real : value->real > best->real;
    if (value->type == VALUE_INTEGER && best->type == VALUE_INTEGER)
        return direction == SEEK_LEAST ? value->integer < best->integer
                                       : value->integer > best->integer;
    if (!value_present(value))
        return false;
    if (!value_present(best))
        return true;
    int order = value_compare(value, best, term->collation);
    return direction == SEEK_LEAST ? order < 0 : order > 0;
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
    keep_best(term, state, later, SEEK_LEAST);
}

static void max_merge(const Term *term, void *state, const void *later) {
    keep_best(term, state, later, SEEK_GREATEST);
}

static void min_add(const Term *term, void *state, const Value *row) {
    min_merge(term, state, term_arg(term, row, 0));
}

static void max_add(const Term *term, void *state, const Value *row) {
    max_merge(term, state, term_arg(term, row, 0));
}

DEFINE_MONOID_WITH_VALUES(MIN_MONOID, sizeof(Value), 1, min_add, min_merge);
DEFINE_MONOID_WITH_VALUES(MAX_MONOID, sizeof(Value), 1, max_add, max_merge);

typedef struct {
    Value value, by;
} Ranked;

static void arg_min_merge(const Term *term, void *state, const void *later) {
    if (beats(term, &((const Ranked *)later)->by, &((Ranked *)state)->by, SEEK_LEAST))
        *(Ranked *)state = *(const Ranked *)later;
}

static void arg_max_merge(const Term *term, void *state, const void *later) {
    if (beats(term, &((const Ranked *)later)->by, &((Ranked *)state)->by, SEEK_GREATEST))
        *(Ranked *)state = *(const Ranked *)later;
}

static void arg_min_add(const Term *term, void *state, const Value *row) {
    arg_min_merge(term, state, &(Ranked){*term_arg(term, row, 0), *term_arg(term, row, 1)});
}

static void arg_max_add(const Term *term, void *state, const Value *row) {
    arg_max_merge(term, state, &(Ranked){*term_arg(term, row, 0), *term_arg(term, row, 1)});
}

DEFINE_MONOID_WITH_VALUES(ARG_MIN_MONOID, sizeof(Ranked), 2, arg_min_add, arg_min_merge);
DEFINE_MONOID_WITH_VALUES(ARG_MAX_MONOID, sizeof(Ranked), 2, arg_max_add, arg_max_merge);

/* One end of the rows. Its value may be NULL, so that cannot stand for "no rows". */
typedef struct {
    Value value;
    bool found;
} EndValue;

static void first_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (!((EndValue *)state)->found)
        *(EndValue *)state = *(const EndValue *)later;
}

static void last_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (((const EndValue *)later)->found)
        *(EndValue *)state = *(const EndValue *)later;
}

static void first_add(const Term *term, void *state, const Value *row) {
    first_merge(term, state, &(EndValue){*term_arg(term, row, 0), true});
}

static void last_add(const Term *term, void *state, const Value *row) {
    *(EndValue *)state = (EndValue){*term_arg(term, row, 0), true};
}

DEFINE_MONOID_WITH_VALUES(FIRST_MONOID, sizeof(EndValue), 1, first_add, first_merge);
DEFINE_MONOID_WITH_VALUES(LAST_MONOID, sizeof(EndValue), 1, last_add, last_merge);

/* Each of those states starts with its answer. */
static Value finish_chosen(void *state, double parameter) {
    (void)parameter;
    return *(const Value *)state;
}

FLATTEN static void finish_extremes(const Finishing *batch) {
    finish_each(finish_chosen, *batch);
}

/* ---- Finding a built-in ---------------------------------------------------------------------- */

static const Builtin SIMPLE_BUILTINS[] = {
    {"count", 1, 0, .monoid = &COUNT_MONOID, .finish = finish_count},
    {"count", 0, 0, .monoid = &COUNT_MONOID, .finish = finish_count},
    {"min", 1, COMPARES, .monoid = &MIN_MONOID, .finish = finish_chosen,
     .finish_all = finish_extremes},
    {"max", 1, COMPARES, .monoid = &MAX_MONOID, .finish = finish_chosen,
     .finish_all = finish_extremes},
    {"arg_min", 2, COMPARES, .monoid = &ARG_MIN_MONOID, .finish = finish_chosen},
    {"arg_max", 2, COMPARES, .monoid = &ARG_MAX_MONOID, .finish = finish_chosen},
    {"first", 1, 0, .monoid = &FIRST_MONOID, .finish = finish_chosen},
    {"last", 1, 0, .monoid = &LAST_MONOID, .finish = finish_chosen},
    {0},
};

static const Builtin *const BUILTIN_TABLES[] = {SIMPLE_BUILTINS, MOMENT_BUILTINS, SERIES_BUILTINS,
                                                BAG_BUILTINS, SKETCH_BUILTINS};

enum { ANY_ARGUMENTS = -1 };

const Builtin *builtin_find(Text name, int arg_count, bool distinct) {
    for (size_t i = 0; i < COUNT_OF(BUILTIN_TABLES); i++)
        for (const Builtin *builtin = BUILTIN_TABLES[i]; builtin->name; builtin++)
            if (text_is(name, builtin->name) &&
                (arg_count == ANY_ARGUMENTS ||
                 (builtin->arg_count == arg_count && distinct == !!(builtin->flags & IS_DISTINCT))))
                return builtin;
    return NULL;
}

const Builtin *builtin_named(Text name) {
    return builtin_find(name, ANY_ARGUMENTS, false);
}
