/*
** Outputs compiled for one connection. Nothing here changes once it is compiled.
**
** Each row is reduced once to its cells: the columns and the argument expressions that the outputs
** need. Each aggregate call is answered from the cells of the rows in its range. Whatever stands
** around the calls is left to SQLite.
*/
#pragma once

#include "aggregate/builtin.h"
#include "aggregate/slider.h"
#include "define/stream_def.h"
#include "output/hook.h"

/* The columns that every stream has, beside those of its definition. */
enum { COLUMN_ROWID = -2, COLUMN_TIME = -3 };

typedef struct {
    int column;                /* NO_COLUMN if it is computed */
    Tokens expression, filter; /* what is computed, and for which rows */
    const char *sql;           /* the same for SQLite */
    const char *numeric_for;   /* a call that needs a number here, or NULL */
    bool kept;                 /* false if it is only needed to compute others */
    bool foreign;              /* another connection, or another day, might compute it otherwise */
    sqlite3_stmt *alone;       /* computes just this cell, to tell which of several raised */
} Cell;

/* The cells that one kind of record is reduced to. */
typedef struct {
    Cell *items;
    size_t count, capacity;
    const StreamDef *def;
    int first_read, columns_read; /* they need a record from the one column up to the other */
    bool mixed;                   /* they are not just those columns, in order */
} CellList;

typedef enum {
    CALL_ROWS,   /* count(*), which the range's span answers */
    CALL_MONOID, /* from a slider */
    CALL_BAG,    /* from a tracker */
    CALL_SCAN,   /* either of those two with arguments that depend on the anchor */
    CALL_RANGE,  /* a range aggregate */
    CALL_SQL,    /* any other aggregate, which SQLite runs */
} CallKind;

typedef struct {
    CallKind kind;
    int range;
    Tokens tokens;
    const char *numeric_for; /* its text, if it takes only numbers */
    const Builtin *builtin;
    const Hook *hook; /* NULL for a built-in */
    Term term;
    size_t tracker;             /* for CALL_BAG */
    double parameter;           /* of a built-in */
    const char *select, *where; /* for the last three kinds, the parts of `rows` */
    sqlite3_stmt *rows;
    sqlite3_stmt *anchor; /* the arguments of a range aggregate, on the anchor */
} Call;

static inline size_t call_state_size(const Call *call) {
    if (call->hook)
        return call->hook->mergeable.state_size;
    return call->term.bag ? call->term.bag->size : call->term.monoid->size;
}

/* True for the calls that cannot raise, which are answered for a batch of anchors at once. */
static inline bool call_is_batched(const Call *call) {
    return call->kind == CALL_ROWS || (call->kind == CALL_MONOID && call->builtin);
}

/* A percentage is the one parameter that may depend on the anchor. */
static inline bool call_takes_percent(const Call *call) {
    return call->builtin && call->builtin->parameter == PARAMETER_PERCENT;
}

#define PERCENT_RULE "percentile(): the percentage must be a number from 0 to 100"

static inline bool is_percent(double percent) {
    return percent >= 0 && percent <= 100;
}

/* The indexes of some cells, in ascending order. */
typedef ARRAY(int) CellSet;

/* What the calls on one range have in common. */
typedef struct {
    Layout monoids;
    CellSet fallible; /* the cells that they read, and that may raise */
    Layout faults;    /* one term that finds the first of those that did; or none */
    size_t slider;    /* its place among a key's sliders; a range without its anchor has two */
    bool folds;       /* every call can be answered from folds */
} RangePlan;

typedef struct {
    Term term;
    int range;
} BagPlan;

typedef struct {
    int call;      /* the call that is the whole output, or -1 */
    bool unstable; /* see program_output_is_unstable() */
} OutputPlan;

typedef struct {
    Arena arena;

    CellList members;  /* of the rows in ranges; there is at least one cell */
    CellList anchors;  /* of the anchors, unless those are members themselves */
    int *anchor_cells; /* for range aggregates: each member cell's namesake there, or NO_CELL */

    ARRAY(Call) calls;
    RangePlan *ranges;
    int range_count;
    size_t slider_count;
    ARRAY(BagPlan) bags;

    Layout fold; /* the terms of all the ranges that fold */
    uint64_t fold_name;

    OutputPlan *outputs;
    bool direct; /* the outputs are the calls, in order, and each is answered in a batch */
    bool varies; /* the same rows may not give the same outputs again */

    sqlite3_stmt *inputs; /* the computed cells */
    sqlite3_stmt *outer;  /* the outputs that are more than a call */
} Plan;

/* True if the terms always have the same state, wherever it lies. */
bool terms_equal(const Term *a, const Term *b);

/* Finds a term like this one in the layout, or adds it with a state of this size. */
int layout_share(Layout *layout, const Term *term, size_t size, const Term **out);

/* Works out what follows from the cells and the calls: the ranges' faults, and the folds. */
int plan_complete(Plan *plan);

/* Harmless on a plan that is all zero, or half compiled. */
void plan_free(Plan *plan);
