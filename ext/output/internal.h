/*
** What the files of output/ share.
**
** To compile, compile.c has translate.c rewrite each expression, and that asks names.c what each
** call means. To run, slot.c reduces the rows and evaluate.c answers for the anchors, and both
** have scan.c run the statements.
*/
#pragma once

#include "output/output.h"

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

static inline bool hook_has_failed(const rangeover_result *result) {
    return result->rc != SQLITE_OK || result->value.type == VALUE_ERROR;
}

/* Converts values for a callback. */
void hook_export(const Value *values, int count, rangeover_value *out);

/* ---- Feeds ----------------------------------------------------------------------------------- */

/* Makes sure that there is a table with the feed's columns, and names it in `feed->table`. */
int feed_register(Feed *feed, Host *host);

/* A statement reads the table as `FROM table(?1)`, with the feed bound as a pointer of this type.
 */
#define FEED_POINTER_TYPE "rangeover-feed"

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

/* A percentage is the one parameter that may depend on the anchor. */
static inline bool call_takes_percent(const Call *call) {
    return call->builtin && call->builtin->parameter == PARAMETER_PERCENT;
}

#define PERCENT_RULE "percentile(): the percentage must be a number from 0 to 100"

static inline bool is_percent(double percent) {
    return percent >= 0 && percent <= 100;
}

/* Gives the term the place of an equal one in the layout, or adds it with a state of this size. */
int layout_share(Layout *layout, Term *term, size_t size);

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

/* Steps a statement over one row of its feed. Unless it raised, its columns can then be read. */
int run_single(Program *program, Feed *feed, sqlite3_stmt *statement, const Value *row,
               Value *raised, char **error);

/* The same for an expression, on the cells of the row or the anchor that it is about. */
int run_expression(Program *program, Expression *expression, const Value *cells, Value *raised,
                   char **error);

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

/* The arguments that one of such a call's statements takes from one row. They are in the scratch.
 */
int scan_row(Program *program, const Call *call, sqlite3_stmt *statement, const Value *row,
             Value *args, Value *raised, char **error);

/* ---- Compiling ------------------------------------------------------------------------------- */

/* The connection's SQL functions. They are listed when first needed. */
typedef struct {
    Host *host;
    char **error;
    ARRAY(struct Function) list;
    Arena names;
} Functions;

void functions_free(Functions *functions);

typedef enum { CLAUSE_OUTPUT, CLAUSE_WHERE, CLAUSE_HAVING } Clause;

/* What the bare names in an expression mean, and the feed that gets a column for each. */
typedef struct {
    Feed *feed;
    CellList *cells;
    Clause clause;
    int output_count; /* names may also mean so many of the first outputs */
} NameScope;

typedef struct {
    Host *host;
    const Question *question; /* NULL for a constant */
    Plan *plan;
    Functions functions;
    NameScope inner, outer; /* inside aggregate calls, and outside them */
    int64_t floor;          /* of the output that is being translated, or INT64_MIN */
    char **error;

    /* These are set as an expression is translated. Clear one first, to learn it of that one. */
    bool foreign;  /* it uses something other than SQLite's own deterministic functions */
    bool unstable; /* see program_output_is_unstable() */
} Compiler;

/* Where an expression stands. */
typedef enum {
    SCOPE_OUTPUT,   /* outside any aggregate: columns are the anchor's */
    SCOPE_CELL,     /* computed once for each row */
    SCOPE_RANGE,    /* computed for each row of each range */
    SCOPE_CONSTANT, /* no columns */
} Scope;

/* What answers a call. With neither a built-in nor a hook, it is a function of SQLite's. */
typedef struct {
    CallSyntax syntax;
    bool aggregate;
    const Builtin *builtin;
    const Hook *hook;
} Callee;

/* Reads the call that starts at the index, and checks that it is allowed. */
int callee_find(Compiler *compiler, Tokens tokens, int index, Callee *out);

/* Checks a call of one of SQLite's functions, and says whether that is an aggregate. */
int call_check_function(Compiler *compiler, const CallSyntax *syntax, bool *aggregate);

/* Checks a token of an expression. Some operators and keywords call the function of their name. */
int token_check(Compiler *compiler, Tokens tokens, int index);

/* Gives an expression as SQL in parentheses, and adds its cells and calls to the plan. */
int translate(Compiler *compiler, Tokens tokens, Scope scope, const char **out);

/* Plans an expression that is nothing but an aggregate call. For any other, *call is -1. */
int translate_whole_call(Compiler *compiler, Tokens expression, int *call);

/* Formats text in the plan's arena. */
int compiler_format(Compiler *compiler, const char **out, const char *format, ...);

/* Prepares the SELECT of an expression that uses no row. */
int compiler_constant(Compiler *compiler, Tokens expression, sqlite3_stmt **out);

/* True if a name in the output may mean an earlier one, as no column has it. */
bool uses_earlier_output(const Compiler *compiler, int index);

/* Finds or adds a cell like this one. */
int cells_share(CellList *cells, Cell cell, int *index);
