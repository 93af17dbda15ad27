/*
** Outputs compiled for one connection.
**
** Each row is reduced once to its cells: the columns and the argument expressions that the outputs
** need. Each aggregate call is answered from the cells of a range. Whatever stands around the calls
** is left to SQLite.
*/
#pragma once

#include "aggregate/builtin.h"
#include "aggregate/slider.h"
#include "base/entry.h"
#include "define/view_def.h"
#include "output/feed.h"

/* The columns that every stream has, beside those of its definition. */
enum { COLUMN_ROWID = -2, COLUMN_TIME = -3 };

typedef struct {
    int column;                /* NO_COLUMN if it is computed */
    Tokens expression, filter; /* what is computed, and for which rows */
    const char *sql;           /* the same for SQLite */
    const char *numeric_for;   /* a call that needs a number here, or NULL */
    bool kept;                 /* false if it is only needed to compute others */
} Cell;

/* A row as a program reads it. */
typedef struct {
    Position at;
    Value cells[];
} Slot;

static inline const Slot *slot_of(const Value *cells) {
    return (const Slot *)((const char *)cells - offsetof(Slot, cells));
}

typedef enum {
    CALL_ROWS,   /* count(*), which the range's bounds answer */
    CALL_MONOID, /* from a slider */
    CALL_BAG,    /* from a tracker */
    CALL_SCAN,   /* either of those two with arguments that depend on the anchor */
    CALL_RANGE,  /* a range aggregate */
    CALL_SQL,    /* any other aggregate, which SQLite runs */
} CallKind;

typedef struct {
    CallKind kind;
    Tokens tokens;
    const char *numeric_for; /* its text, if it takes only numbers */
    const Builtin *builtin;
    const Hook *hook;
    Term term;
    size_t tracker; /* for CALL_BAG */
    double percent;
    const char *select, *where; /* for the last three kinds, the parts of `rows` */
    sqlite3_stmt *rows;
    sqlite3_stmt *anchor; /* the arguments of a range aggregate, on the anchor */
} Call;

static inline size_t call_state_size(const Call *call) {
    if (call->hook)
        return call->hook->mergeable.state_size;
    return call->term.bag ? call->term.bag->size : call->term.monoid->size;
}

/* True for the calls that cannot raise, which are answered for a batch of ranges at once. */
static inline bool call_is_batched(const Call *call) {
    return call->kind == CALL_ROWS || (call->kind == CALL_MONOID && call->builtin);
}

#define PERCENT_RULE "percentile(): the percentage must be a number from 0 to 100"

static inline bool is_percent(double percent) {
    return percent >= 0 && percent <= 100;
}

typedef struct {
    Host *host;
    const StreamDef *stream;
    Arena arena;

    ARRAY(Cell) cells;
    int columns_read; /* how much of a record the cells need */
    ARRAY(Call) calls;
    Layout monoids;
    ARRAY(Term) bags;
    Layout faults; /* finds a cell that raised */

    int output_count;
    int *output_calls; /* the call that is the whole of each output, or -1 */
    bool direct;       /* the outputs are the calls, in order, and each is answered in a batch */
    bool varies;       /* the same rows may not give the same outputs again */

    Feed feed;
    sqlite3_stmt *inputs; /* the computed cells */
    sqlite3_stmt *outer;  /* the outputs that are more than a call */

    /* The ranges being evaluated. Each has a state for the monoids and a value for each call. */
    size_t batch_size; /* the most at once */
    const Span *spans;
    uint8_t *states;
    Value *answers;

    /* Room to work in. */
    Value *record, *values;
    uint8_t *spare;
    Arena scratch;
} Program;

/* Checks and compiles. The definitions must outlive the program, which must not move. */
int program_compile(Program *program, Host *host, const StreamDef *stream, const Outputs *outputs,
                    char **error);

/* Also after a failure to compile, and harmless on a program that is all zero. */
void program_free(Program *program);

/* Checks an expression that uses no row, as it would in an output, and prepares its SELECT. */
int constant_prepare(Host *host, Tokens expression, sqlite3_stmt **out, char **error);
