/*
** Adds an aggregate call to the plan, and chooses the cheapest way to answer it (see CallKind).
**
** A call that can be answered incrementally has its arguments made into cells, which are computed
** once for each row. Any other gets the SQL that reads them from every row of every range. Calls
** share cells, states and trackers wherever those would be equal.
*/
#include "output/internal.h"

#include <math.h>

/* ---- Parameters ------------------------------------------------------------------------------ */

/* A parameter is an argument that is the same for a whole range, such as a half-life. */

static bool mentions_member(const Compiler *compiler, Tokens expression) {
    for (int i = 0; i < expression.count; i++) {
        if (is_anchor_prefix(expression, i))
            i += 2;
        else if (cells_column(&compiler->plan->members, &expression.items[i]) != NO_COLUMN)
            return true;
    }
    return false;
}

static bool is_constant(const Compiler *compiler, Tokens expression) {
    return !mentions_member(compiler, expression) && !mentions_anchor(expression);
}

/* Text that reads as a number becomes that number. The bytes of other text go in the plan. */
static int evaluate_constant(Compiler *compiler, Tokens expression, Value *out) {
    sqlite3_stmt *statement = NULL;
    bool row = false;
    *out = (Value){0};
    int rc = compiler_constant(compiler, expression, &statement);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, compiler->error);
    if (rc == SQLITE_OK && row)
        rc = value_from_sqlite(sqlite3_column_value(statement, 0), out);
    if (rc == SQLITE_OK &&
        !(out->type == VALUE_TEXT && number_parse(text_trim(value_text(out)), out)))
        rc = value_keep(out, &compiler->plan->arena);
    sqlite3_finalize(statement);
    return rc;
}

/* NaN if the expression is not a constant number, so that it fails every test. */
static int read_number(Compiler *compiler, Tokens expression, double *out) {
    Value value = {0};
    if (is_constant(compiler, expression))
        TRY(evaluate_constant(compiler, expression, &value));
    *out = value_is_number(&value) ? value_double(&value) : NAN;
    return SQLITE_OK;
}

static int require(Compiler *compiler, bool holds, const char *rule, Tokens expression) {
    return holds ? SQLITE_OK
                 : fail(compiler->error, SQLITE_ERROR, "%s, not %.*s", rule,
                        TEXT_ARGS(tokens_text(expression)));
}

/* A percentage that depends on the anchor is checked for each result. */
static int read_percent(Compiler *compiler, Tokens expression, double *out) {
    if (mentions_member(compiler, expression))
        return fail(compiler->error, SQLITE_ERROR,
                    "percentile(): the percentage cannot depend on the range's rows");
    if (mentions_anchor(expression))
        return SQLITE_OK;
    TRY(read_number(compiler, expression, out));
    return require(compiler, is_percent(*out), PERCENT_RULE, expression);
}

static int read_span(Compiler *compiler, Tokens expression, double *out) {
    TRY(read_number(compiler, expression, out));
    return require(compiler, *out >= 1 && *out <= LONGEST_SPAN,
                   "ema(): the span must be a constant from 1 to 1e15, as in ema(x, 20)",
                   expression);
}

static int read_k(Compiler *compiler, Tokens expression, double *out) {
    TRY(read_number(compiler, expression, out));
    return require(compiler, *out >= 1 && *out == trunc(*out),
                   "top_k(): k must be a constant whole number from 1, as in top_k(x, 3)",
                   expression);
}

/* A duration such as 5 minutes is no SQL expression, but may stand unquoted as in an option. */
static bool is_written_out(Tokens expression) {
    if (expression.count == 1)
        return expression.items[0].kind == TOKEN_NUMBER || token_is(expression, 0, "unbounded");
    return expression.items[0].kind == TOKEN_NUMBER && expression.items[1].kind == TOKEN_WORD;
}

/* `what` is the name of the argument in messages. */
static int read_duration_argument(Compiler *compiler, const Call *call, const char *what,
                                  Tokens expression, double *out) {
    const TimeScale *scale = &compiler->plan->members.def->scale;
    const char *name = call->builtin->name, *problem = NULL;
    Value value = value_string(VALUE_TEXT, tokens_text(expression));
    Wide steps = 0;
    if (is_written_out(expression) || is_constant(compiler, expression)) {
        if (!is_written_out(expression))
            TRY(evaluate_constant(compiler, expression, &value));
        Quoted digits = value_quote(&value);
        Text text = value.type == VALUE_TEXT ? value_text(&value) : text_of(digits.text);
        problem = time_scale_duration(scale, text, &steps);
        if (!problem && !compiler->program->question->stored)
            problem = duration_check_new(text);
    }
    if (problem)
        return fail(compiler->error, SQLITE_ERROR, "%s(): the %s %.*s: %s", name, what,
                    TEXT_ARGS(tokens_text(expression)), problem);
    *out = fmin((double)steps, MOST_STEPS);
    if (steps > 0 && !is_unbounded(steps))
        return SQLITE_OK;
    return fail(
        compiler->error, SQLITE_ERROR,
        "%s(): the %s must be a constant, finite duration above 0, as in %s(x, %s), not %.*s", name,
        what, name, scale->kind == SCALE_CALENDAR ? "'5 minutes'" : "300",
        TEXT_ARGS(tokens_text(expression)));
}

/* For numbers with no unit, the steps in 1. */
static double steps_per_second(const TimeScale *scale) {
    int64_t nanoseconds = time_scale_step(scale);
    return nanoseconds ? 1e9 / (double)nanoseconds : (double)time_scale_steps_per_number(scale);
}

/* Sets the parameter of a call of a built-in, or says what to write instead. */
static int read_parameter(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Tokens last = call_argument(syntax, syntax->arg_count - 1);
    switch (call->builtin->parameter) {
    case PARAMETER_PERCENT:
        return read_percent(compiler, last, &call->parameter);
    case PARAMETER_K:
        return read_k(compiler, last, &call->parameter);
    case PARAMETER_SPAN:
        return read_span(compiler, last, &call->parameter);
    case PARAMETER_HALF_LIFE:
        return read_duration_argument(compiler, call, "half-life", last, &call->parameter);
    case PARAMETER_HOLD:
        return read_duration_argument(compiler, call, "limit", last, &call->parameter);
    default:
        return SQLITE_OK;
    }
}

/* ---- Calls ----------------------------------------------------------------------------------- */

/* Takes off what SQLite looks through to find a column's collation: (), + and CAST. */
static Tokens unwrapped(Tokens tokens) {
    for (;;) {
        int open = token_is(tokens, 0, "CAST");
        if (token_is(tokens, 0, "+")) {
            tokens = tokens_slice(tokens, 1, tokens.count);
        } else if (token_is(tokens, open, "(") &&
                   open + tokens.items[open].span == tokens.count - 1) {
            tokens = tokens_inside(tokens, open);
            tokens.count = tokens_find(tokens, "AS");
        } else {
            return tokens;
        }
    }
}

/* False if it is the application's own, or if only SQLite can tell which of several applies. */
static bool find_collation(const Compiler *compiler, Tokens tokens, Collation *out) {
    int found = 0;
    for (int i = 0; i + 1 < tokens.count; i++)
        if (token_is(tokens, i, "COLLATE") &&
            (found++ || !collation_find(tokens.items[i + 1].value, out)))
            return false;
    Tokens core = unwrapped(tokens);
    int name = is_anchor_prefix(core, 0) ? 2 : 0;
    const CellList *cells = name ? compiler->outer.cells : compiler->inner.cells;
    int column = core.count == name + 1 ? cells_column(cells, &core.items[name]) : NO_COLUMN;
    if (!found && column >= 0)
        *out = cells->def->columns[column].collation;
    return true;
}

static int translate_enclosed(Compiler *compiler, Tokens tokens, Scope scope, sqlite3_str *sql) {
    sqlite3_str_appendchar(sql, 1, '(');
    TRY(translate(compiler, tokens, scope, sql));
    sqlite3_str_appendchar(sql, 1, ')');
    return SQLITE_OK;
}

/* An argument is not evaluated on a row that the filter rejects, as there it may raise. */
static int translate_cell(Compiler *compiler, const Cell *cell, Scope scope, sqlite3_str *sql) {
    if (cell->filter.count == 0)
        return translate_enclosed(compiler, cell->expression, scope, sql);
    sqlite3_str_appendall(sql, "CASE WHEN ");
    TRY(translate_enclosed(compiler, cell->filter, scope, sql));
    sqlite3_str_appendall(sql, " THEN ");
    if (cell->expression.count)
        TRY(translate_enclosed(compiler, cell->expression, scope, sql));
    sqlite3_str_appendall(sql, cell->expression.count ? " END" : "1 END");
    return SQLITE_OK;
}

/* With no expression, the cell says whether the filter takes the row. */
static int add_cell(Compiler *compiler, Tokens expression, Tokens filter, const char *numeric_for,
                    int *index) {
    Cell cell = {.column = NO_COLUMN, .numeric_for = numeric_for, .kept = true};
    if (expression.count == 1 && filter.count == 0)
        cell.column = cells_column(&compiler->plan->members, &expression.items[0]);
    if (cell.column == NO_COLUMN) {
        cell.expression = expression;
        cell.filter = filter;
        sqlite3_str *sql = sqlite3_str_new(compiler->program->host->db);
        compiler->foreign = false;
        TRY(compiler_keep(compiler, sql, translate_cell(compiler, &cell, SCOPE_CELL, sql),
                          &cell.sql));
        cell.foreign = compiler->foreign;
    }
    return cells_share(&compiler->plan->members, cell, index);
}

/*
** A numeric column's values need no conversion, unless they are a table's, so first(v) can read
** the cell of sum(v).
*/
static const char *shared_number(const Compiler *compiler, Tokens expression) {
    const CellList *cells = &compiler->plan->members;
    int column = expression.count == 1 ? cells_column(cells, &expression.items[0]) : -1;
    if (column < 0 || cells->def->columns[column].affinity < AFFINITY_INTEGER || cells->def->source)
        return NULL;
    for (size_t i = 0; i < cells->count; i++)
        if (cells->items[i].column == column && cells->items[i].numeric_for)
            return cells->items[i].numeric_for;
    return NULL;
}

static bool is_time_argument(const Call *call, int index) {
    return call->builtin && (call->builtin->flags & READS_TIME) &&
           index == call->term.arg_count - 1;
}

/* The expression for one of a term's arguments. */
static Tokens term_argument(const CallSyntax *syntax, const Call *call, int index) {
    static const Token TIME = {TOKEN_WORD, 0, {"_time", 5}, {"_time", 5}};
    return is_time_argument(call, index) ? (Tokens){&TIME, 1} : call_argument(syntax, index);
}

/* Where values hold, a row that the filter rejects is one with no value, as it may end the span. */
static bool filters_rows(const CallSyntax *syntax, const Call *call) {
    return syntax->filter.count && !call_holds_values(call);
}

static int add_cells(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Term *term = &call->term;
    if (filters_rows(syntax, call))
        TRY(add_cell(compiler, (Tokens){0}, syntax->filter, NULL, &term->filter));
    for (int i = 0; i < term->arg_count; i++) {
        Tokens arg = term_argument(syntax, call, i);
        const char *numeric_for = call_numeric_for(call, i);
        if (!numeric_for && !syntax->filter.count)
            numeric_for = shared_number(compiler, arg);
        TRY(is_time_argument(call, i)
                ? add_cell(compiler, arg, (Tokens){0}, NULL, &term->args[i])
                : add_cell(compiler, arg, syntax->filter, numeric_for, &term->args[i]));
    }
    return SQLITE_OK;
}

static int share_tracker(Plan *plan, Call *call) {
    for (call->tracker = 0; call->tracker < plan->bags.count; call->tracker++) {
        const BagPlan *bag = &plan->bags.items[call->tracker];
        if (bag->range == call->range && terms_equal(&bag->term, &call->term))
            return SQLITE_OK;
    }
    return array_push(&plan->bags, (BagPlan){call->term, call->range});
}

static int plan_incremental(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Plan *plan = compiler->plan;
    TRY(add_cells(compiler, syntax, call));
    call->kind = call->term.bag ? CALL_BAG : CALL_MONOID;
    if (call->term.bag)
        return share_tracker(plan, call);
    const Term *shared;
    TRY(layout_share(&plan->ranges[call->range].monoids, &call->term, call_state_size(call),
                     &shared));
    call->term = *shared;
    return SQLITE_OK;
}

static int translate_select(Compiler *compiler, const CallSyntax *syntax, const Call *call,
                            sqlite3_str *sql) {
    if (call->kind == CALL_SQL) {
        sqlite3_str_appendf(sql, "\"%w\"", syntax->name.data);
        return translate_enclosed(compiler, tokens_inside(syntax->whole, 1), SCOPE_RANGE, sql);
    }
    for (int i = 0; i < call->term.arg_count + call_takes_percent(call); i++) {
        Cell cell = {.expression = term_argument(syntax, call, i)};
        if (i == 0 && call_holds_values(call))
            cell.filter = syntax->filter;
        TRY(translate_cell(compiler, &cell, SCOPE_RANGE, sql));
        sqlite3_str_appendall(sql, ", ");
    }
    sqlite3_str_appendall(sql, "NULL");
    return SQLITE_OK;
}

/* For the calls that read every row of every range. */
static int plan_query(Compiler *compiler, const CallSyntax *syntax, CallKind kind, Call *call) {
    sqlite3 *db = compiler->program->host->db;
    call->kind = kind;
    for (int i = 0; i < call->term.arg_count; i++)
        call->term.args[i] = i;
    sqlite3_str *sql = sqlite3_str_new(db);
    TRY(compiler_keep(compiler, sql, translate_select(compiler, syntax, call, sql), &call->select));
    if (!filters_rows(syntax, call))
        return SQLITE_OK;
    sql = sqlite3_str_new(db);
    int rc = translate_enclosed(compiler, syntax->filter, SCOPE_RANGE, sql);
    return compiler_keep(compiler, sql, rc, &call->where);
}

/* Only SQLite can compare by another collation, so its aggregate of the same name is used. */
static int plan_collated(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    if (syntax->arg_count > 1 || call->builtin->write)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() takes one collation, of BINARY, NOCASE and RTRIM", syntax->name.data);
    bool aggregate;
    TRY(call_check_function(compiler, syntax, &aggregate));
    return plan_query(compiler, syntax, CALL_SQL, call);
}

/* A numeric column of a followed table may hold text, which SQL would order after every number. */
static bool orders_followed_numbers(const Compiler *compiler, const Builtin *builtin, Tokens last) {
    const CellList *cells = &compiler->plan->members;
    if (!(builtin->flags & COMPARES) || builtin->bag || !cells->def->source || last.count != 1)
        return false;
    int column = cells_column(cells, &last.items[0]);
    return column >= 0 && cells->def->columns[column].affinity >= AFFINITY_INTEGER;
}

static int plan_builtin(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    const Builtin *builtin = call->builtin;
    Tokens last = call_argument(syntax, builtin_row_args(builtin) - 1);
    call->term.monoid = builtin->monoid;
    call->term.bag = builtin->bag;
    call->term.arg_count = builtin_row_args(builtin) + !!(builtin->flags & READS_TIME);
    if ((builtin->flags & COMPARES) && !find_collation(compiler, last, &call->term.collation))
        return plan_collated(compiler, syntax, call);
    bool orders = orders_followed_numbers(compiler, builtin, last);
    if ((builtin->flags & TAKES_NUMBERS) || orders) {
        Text text = call_text(syntax);
        const char **name = orders ? &call->ordered_for : &call->numeric_for;
        if (!(*name = arena_text(&compiler->plan->arena, text.data, text.size)))
            return SQLITE_NOMEM;
    }
    TRY(read_parameter(compiler, syntax, call));
    if (builtin->flags & SHAPES_STATES)
        call->term.parameter = call->parameter;
    if (mentions_anchor(syntax->whole))
        return plan_query(compiler, syntax, CALL_SCAN, call);
    if (syntax->arg_count || syntax->filter.count)
        return plan_incremental(compiler, syntax, call);
    call->kind = CALL_ROWS;
    return SQLITE_OK;
}

static int plan_hook(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    call->term.monoid = &HOOK_MONOID;
    call->term.context = call->hook;
    call->term.arg_count = syntax->arg_count;
    if (call->hook->range.compute)
        return plan_query(compiler, syntax, CALL_RANGE, call);
    if (mentions_anchor(syntax->whole))
        return plan_query(compiler, syntax, CALL_SCAN, call);
    return plan_incremental(compiler, syntax, call);
}

static int plan_call(Compiler *compiler, CallSyntax syntax, Call *call) {
    call->builtin = call_builtin(compiler, &syntax);
    if (call_reads_neighbour(compiler, &syntax))
        syntax.arg_count = 1; /* the number of rows is part of its range */
    if (call->builtin)
        return plan_builtin(compiler, &syntax, call);
    call->hook = call_hook(compiler, &syntax);
    return call->hook ? plan_hook(compiler, &syntax, call)
                      : plan_query(compiler, &syntax, CALL_SQL, call);
}

/* Gives the plan's next call a held value, if it has one. */
static int plan_hold(Compiler *compiler, Call *call) {
    Plan *plan = compiler->plan;
    const Question *question = compiler->program->question;
    call->hold = NO_HOLD;
    plan->second = steps_per_second(&plan->members.def->scale);
    if (!call_holds_values(call) || question->shape == SHAPE_SESSIONS ||
        !range_holds_values(&question->ranges[call->range]))
        return SQLITE_OK;
    ASSERT(question->holds);
    Hold hold = {call->term, call->range, call->kind == CALL_SCAN ? (int)plan->calls.count : -1,
                 call->parameter != 0 ? (Wide)call->parameter : UNBOUNDED, INT64_MAX};
    hold.term.monoid = &LATEST_MONOID;
    hold.term.parameter = 0;
    for (call->hold = 0; (size_t)call->hold < plan->holds.count; call->hold++) {
        Hold *other = &plan->holds.items[call->hold];
        if (other->range == hold.range && other->scan == hold.scan &&
            terms_equal(&other->term, &hold.term)) {
            other->limit = wide_max(other->limit, hold.limit);
            return SQLITE_OK;
        }
    }
    return array_push(&plan->holds, hold);
}

static int find_or_add_call(Compiler *compiler, const CallSyntax *syntax, int *index) {
    Plan *plan = compiler->plan;
    int range = question_range_of(compiler->program->question, syntax);
    for (*index = 0; (size_t)*index < plan->calls.count; ++*index) {
        const Call *other = &plan->calls.items[*index];
        if (other->range == range && tokens_equal(other->tokens, syntax->whole))
            return SQLITE_OK;
    }
    for (int i = 0; i < syntax->arg_count && i < MAX_ARGS; i++)
        if (call_argument(syntax, i).count == 0)
            return fail(compiler->error, SQLITE_ERROR, "%s() lacks an argument", syntax->name.data);
    Call call = {.range = range, .tokens = syntax->whole, .term = {.filter = NO_CELL}};
    if (call.range == NO_RANGE)
        return fail(compiler->error, SQLITE_ERROR,
                    "%.*s has no range: give it OVER (...), or set before, after, rows_before or "
                    "rows_after for the calls that have none",
                    TEXT_ARGS(call_text(syntax)));
    TRY(plan_call(compiler, *syntax, &call));
    TRY(plan_hold(compiler, &call));
    return array_push(&plan->calls, call);
}

int call_add(Compiler *compiler, const CallSyntax *syntax, int *index) {
    Plan *plan = compiler->plan;
    TRY(find_or_add_call(compiler, syntax, index));
    int hold = plan->calls.items[*index].hold;
    int64_t floor = question_floor_of(compiler->program->question, syntax);
    if (hold != NO_HOLD && floor < plan->holds.items[hold].floor)
        plan->holds.items[hold].floor = floor;
    return SQLITE_OK;
}
