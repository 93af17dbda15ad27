/*
** What the files of output/ share.
**
** Compiling goes from names.c through translate.c and call.c to compile.c, which has plan.c
** complete the plan. Running goes from scan.c through slot.c to evaluate.c.
*/
#pragma once

#include "output/output.h"

#include <rangeover.h>

/* ---- Hooks ----------------------------------------------------------------------------------- */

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

/* ---- Feeds ----------------------------------------------------------------------------------- */

/* Makes sure that there is a table with these column definitions, and names it in `feed->table`. */
int feed_register(Feed *feed, Host *host, const char *columns);

/* A statement reads the table as `FROM table(?1)`, and has the feed bound to that parameter. */
int feed_bind(Feed *feed, sqlite3_stmt *statement);

/* ---- Plans ----------------------------------------------------------------------------------- */

/* The columns that every stream has, beside those of its definition. */
enum { COLUMN_ROWID = -2, COLUMN_TIME = -3, COLUMN_LOCAL = -4 };

static inline size_t call_state_size(const Call *call) {
    if (call->hook)
        return call->hook->mergeable.state_size;
    return call->term.bag ? call->term.bag->size : call->term.monoid->size;
}

/* True for the calls that cannot raise, which are answered for a batch of anchors at once. */
static inline bool call_is_batched(const Call *call) {
    return call->kind == CALL_ROWS || (call->kind == CALL_MONOID && call->builtin);
}

/* Only a slider merges partial states, and so adds up the same numbers in more than one order. */
static inline bool call_is_inexact(const Call *call) {
    return call->kind == CALL_MONOID && (call->hook || call->numeric_for);
}

/* A percentage is the one parameter that may depend on the anchor. */
static inline bool call_takes_percent(const Call *call) {
    return call->builtin && call->builtin->parameter == PARAMETER_PERCENT;
}

#define PERCENT_RULE "percentile(): the percentage must be a number from 0 to 100"

static inline bool is_percent(double percent) {
    return percent >= 0 && percent <= 100;
}

/* True if the terms always have the same state, wherever it lies. */
bool terms_equal(const Term *a, const Term *b);

/* Finds a term like this one in the layout, or adds it with a state of this size. */
int layout_share(Layout *layout, const Term *term, size_t size, const Term **out);

/* Works out what follows from the cells and the calls: the ranges' errors and partials. */
int plan_complete(Plan *plan, const Question *question);

/* ---- Slots ----------------------------------------------------------------------------------- */

static inline const Slot *slot_of(const Value *cells) {
    return (const Slot *)((const char *)cells - offsetof(Slot, cells));
}

static inline bool slot_is_gap(const Slot *slot) {
    return row_is_placeholder(slot->cells);
}

/* The partial that a placeholder was made with. */
const Partial *slot_partial(const Slot *placeholder);

/* ---- Running --------------------------------------------------------------------------------- */

/*
** When an expression raises, these still return SQLITE_OK, and pass on a VALUE_ERROR whose message
** is in the program's scratch arena.
*/

/* The spans of one range, for each anchor of the batch. */
static inline const Span *spans_of(const Program *program, int range) {
    return program->spans + (size_t)range * program->anchor_count;
}

/* Makes *out a VALUE_ERROR. */
int raise_value(Program *program, Value *out, const char *format, ...);

/* Steps a statement. If it gives no row it is reset, and *raised is set if it raised. */
int run_step(Program *program, sqlite3_stmt *statement, bool *row, Value *raised, char **error);

/* Steps a statement over one row of its feed. Unless it raised, its columns can then be read. */
int run_single(Program *program, Feed *feed, sqlite3_stmt *statement, const Value *row,
               Value *raised, char **error);

int run_column(sqlite3_stmt *statement, int column, Value *out);

/* Turns a value into a number, NULL or an error. */
int run_to_number(Program *program, const char *call, Value *value);

/* The answer of a call whose monoid or bag is in this state. */
int run_finish(Program *program, const Call *call, void *state, double parameter, Value *out);

/* The same for a call whose values hold, and the batch's anchor with this index. */
static inline Value run_finish_held(const Program *program, const Call *call, void *state,
                                    size_t index) {
    static const Frame NO_FRAME = {0};
    const Frame *frame =
        call->hold == NO_HOLD ? &NO_FRAME : &program_frames(program, call->hold)[index];
    return call->builtin->finish_held(&call->term, state, frame, program->plan.second);
}

/* Answers a call for one anchor of the batch, by reading every row of its span. */
int scan_call(Program *program, const Call *call, size_t index, Value *out, char **error);

/* The value that such a call takes from `program->member`. Reset `call->rows` after using it. */
int scan_held(Program *program, const Call *call, const Slot *anchor, Value *out, char **error);

/* ---- Compiling ------------------------------------------------------------------------------- */

/* One of the connection's SQL functions. */
typedef struct {
    const char *name;
    int arg_count; /* negative for any */
    int flags;
    bool aggregate, builtin;
} Function;

/* All zero, apart from `db`, is a list that will be read when first needed. */
typedef struct {
    sqlite3 *db;
    ARRAY(Function) list;
    Arena names;
    bool loaded;
} Functions;

void functions_free(Functions *functions);

typedef enum { CLAUSE_OUTPUT, CLAUSE_WHERE, CLAUSE_HAVING } Clause;

/* A feed's table while its columns are collected, and the cells that bare names there read. */
typedef struct {
    Feed *feed;
    CellList *cells;
    sqlite3_str *columns; /* their definitions */
    ARRAY(const char *) names;
    Clause clause;
    int output_count; /* names may also mean so many of the first outputs */
} FeedBuilder;

typedef struct {
    Program *program;
    Plan *plan;
    Meanings meanings;
    Functions functions;
    FeedBuilder inner, outer; /* for expressions inside aggregate calls, and outside them */
    char **error;

    /* These are set as an expression is translated. Clear one first, to learn it of that one. */
    bool foreign; /* it uses something other than SQLite's own deterministic functions */
    bool varies;  /* it may give another value for the same rows */
} Compiler;

/* Where an expression stands. */
typedef enum {
    SCOPE_OUTPUT,   /* outside any aggregate: columns are the anchor's */
    SCOPE_CELL,     /* computed once for each row */
    SCOPE_RANGE,    /* computed for each row of each range */
    SCOPE_CONSTANT, /* no columns */
} Scope;

/*
** Writes the tokens from *index on as SQL over a feed, refusing what an output may not do. If it
** finds an aggregate call, it stops with *index at that call.
*/
int translate_to_aggregate(Compiler *compiler, Tokens tokens, int *index, Scope scope,
                           sqlite3_str *sql, CallSyntax *syntax, bool *found);

/* Writes a whole expression, in which no aggregate may stand. */
int translate(Compiler *compiler, Tokens tokens, Scope scope, sqlite3_str *sql);

/* Writes what reads the answer of one of the plan's calls. */
int translate_answer(Compiler *compiler, int call, sqlite3_str *sql);

/* True if they differ at most in the case of their words. */
bool tokens_equal(Tokens a, Tokens b);

/* Moves the text into the plan's arena, and frees `sql`. Passes on a failure in `rc`. */
int compiler_keep(Compiler *compiler, sqlite3_str *sql, int rc, const char **out);

/* Prepares the SELECT of an expression that uses no row. */
int compiler_constant(Compiler *compiler, Tokens expression, sqlite3_stmt **out);

/* The column that this token names in the records of these cells, or NO_COLUMN. */
int cells_column(const CellList *cells, const Token *token);

/* The output, among the first `count`, that this token names; or -1. */
int output_named(const Question *question, int count, const Token *token);

/* Finds or adds a cell like this one. */
int cells_share(CellList *cells, Cell cell, int *index);

/* Checks that the call is allowed, and says whether it is of an aggregate. */
int call_check(Compiler *compiler, const CallSyntax *syntax, bool *aggregate);

/* The same for a call of one of SQLite's functions. */
int call_check_function(Compiler *compiler, const CallSyntax *syntax, bool *aggregate);

/* What answers a call, or NULL. A built-in goes before a hook, and a hook before a function. */
const Builtin *call_builtin(const Compiler *compiler, const CallSyntax *syntax);
const Hook *call_hook(const Compiler *compiler, const CallSyntax *syntax);

/* True for lag() and lead(). */
bool call_reads_neighbour(const Compiler *compiler, const CallSyntax *syntax);

/* Checks a token that is no call. Some operators and keywords call the function of their name. */
int operator_check(Compiler *compiler, Tokens tokens, int index);

/* Finds or adds an aggregate call. */
int call_add(Compiler *compiler, const CallSyntax *syntax, int *index);
