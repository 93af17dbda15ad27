/*
** Rewrites an expression's tokens as SQL over a feed, and plans the aggregate calls in it.
**
** Only tokens that were checked ever reach SQLite. Each name that is a column becomes a cell of the
** plan and a column of the feed, and so does the answer of each aggregate call.
**
** A call is answered in the cheapest way (see CallKind). If that is incremental, its arguments are
** made into cells, which are computed once for each row. Any other call gets the SQL that reads
** them from every row of every range. Calls share cells, states and trackers where those are equal.
*/
#include "output/internal.h"

#include <math.h>
#include <stdarg.h>

/* ---- Cells ----------------------------------------------------------------------------------- */

/* True if they differ at most in the case of their words. */
static bool tokens_equal(Tokens a, Tokens b) {
    for (int i = 0; i < a.count && a.count == b.count; i++) {
        Text x = a.items[i].text, y = b.items[i].text;
        if (!text_same(x, y) ||
            (a.items[i].kind == TOKEN_STRING && memcmp(x.data, y.data, x.size) != 0))
            return false;
    }
    return a.count == b.count;
}

/* The column that this token names in the records of these cells, or NO_COLUMN. */
static int cells_column(const CellList *cells, const Token *token) {
    const StreamDef *def = cells->def;
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_QUOTED)
        return NO_COLUMN;
    int column = columns_find(def->columns, def->column_count, token->value);
    if (column != NO_COLUMN)
        return column;
    if (text_is(token->value, "_time"))
        return COLUMN_TIME;
    if (text_is(token->value, "_local"))
        return COLUMN_LOCAL;
    return word_among(token->value, "rowid oid _rowid_") ? COLUMN_ROWID : NO_COLUMN;
}

/* The column of the ranges' rows that is the whole expression, or NO_COLUMN. */
static int lone_column(const Compiler *compiler, Tokens expression) {
    return expression.count == 1 ? cells_column(compiler->inner.cells, expression.items)
                                 : NO_COLUMN;
}

/*
** The output, among the first `count`, that this token names; or -1. An output that is just a
** column, under that column's name, is left to mean the column.
*/
static int output_named(const Question *question, int count, const Token *token) {
    if ((token->kind != TOKEN_WORD && token->kind != TOKEN_QUOTED) || token->value.data[0] == '_')
        return -1;
    for (int i = 0; i < count; i++) {
        const Output *output = &question->outputs.items[i];
        if (text_is(token->value, output->name) &&
            !tokens_equal(output->expression, (Tokens){token, 1}))
            return i;
    }
    return -1;
}

bool uses_earlier_output(const Compiler *compiler, int index) {
    Tokens tokens = compiler->question->outputs.items[index].expression;
    for (int i = 0; i < tokens.count; i++)
        if (output_named(compiler->question, index, &tokens.items[i]) >= 0 &&
            !call_starts_at(tokens, i) &&
            cells_column(compiler->outer.cells, &tokens.items[i]) == NO_COLUMN)
            return true;
    return false;
}

int cells_share(CellList *cells, Cell cell, int *index) {
    for (*index = 0; (size_t)*index < cells->count; ++*index) {
        Cell *other = &cells->items[*index];
        if (other->column == cell.column && !other->numeric_for == !cell.numeric_for &&
            tokens_equal(other->expression, cell.expression) &&
            tokens_equal(other->filter, cell.filter)) {
            other->kept |= cell.kept;
            return SQLITE_OK;
        }
    }
    if (cell.column >= 0 && (cells->columns_read == 0 || cell.column < cells->first_read))
        cells->first_read = cell.column;
    if (cell.column >= cells->columns_read)
        cells->columns_read = cell.column + 1;
    cells->mixed |= cell.column < 0 || cell.column != cells->first_read + (int)cells->count ||
                    cells->columns_read - cells->first_read != (int)cells->count + 1;
    return array_push(cells, cell);
}

int compiler_format(Compiler *compiler, const char **out, const char *format, ...) {
    sqlite3_str *text = sqlite3_str_new(compiler->host->db);
    va_list args;
    va_start(args, format);
    sqlite3_str_vappendf(text, format, args);
    va_end(args);
    return arena_finish_text(&compiler->plan->arena, text, out);
}

/* ---- Names ----------------------------------------------------------------------------------- */

static const Column INTEGER_COLUMN = {.type = "INTEGER"}, TEXT_COLUMN = {.type = "TEXT"},
                    PLAIN_COLUMN = {.type = ""};

static const Column *column_at(const CellList *cells, int column) {
    if (column == COLUMN_LOCAL)
        return &TEXT_COLUMN;
    return column < 0 ? &INTEGER_COLUMN : &cells->def->columns[column];
}

static const NameScope *names_in(const Compiler *compiler, Scope scope) {
    return scope == SCOPE_OUTPUT ? &compiler->outer : &compiler->inner;
}

/* Gives the scope's feed a column of this name, unless it has one. The name must last. */
static int offer_column(Compiler *compiler, Scope scope, FeedSource from, int index,
                        const char *name, const Column *like) {
    const NameScope *names = names_in(compiler, scope);
    Feed *feed = names->feed;
    for (size_t i = 0; i < feed->columns.count; i++)
        if (sqlite3_stricmp(feed->columns.items[i].name, name) == 0)
            return SQLITE_OK;
    FeedColumn column = {from, index, name, like, NULL};

    /* In WHERE and HAVING a text time compares as a time, as it does in a query on the table. */
    const StreamDef *def = names->cells->def, *rows = compiler->question->rows;
    bool of_windows = def != rows;
    bool is_time = like == &def->columns[def->time] ||
                   (of_windows && like == &def->columns[def->key_count + WINDOW_END]);
    if (is_time && names->clause != CLAUSE_OUTPUT)
        TRY(time_collation_open(&compiler->host->collations, compiler->host->db, &rows->scale,
                                of_windows, &column.collation));
    return array_push(&feed->columns, column);
}

static int translate_anchor(Compiler *compiler, Tokens tokens, int index, Scope scope,
                            sqlite3_str *sql) {
    CellList *cells = compiler->outer.cells;
    if (compiler->outer.clause == CLAUSE_WHERE && compiler->question->shape != SHAPE_JOIN)
        return fail(compiler->error, SQLITE_ERROR,
                    "there is no anchor here; to compare rows with it, use "
                    "FILTER (WHERE ...) on a call");
    bool named = token_is_name(tokens, index + 2);
    int cell, column = named ? cells_column(cells, &tokens.items[index + 2]) : NO_COLUMN;
    if (column == NO_COLUMN)
        return fail(compiler->error, SQLITE_ERROR, "no such column: anchor.%s",
                    named ? tokens.items[index + 2].value.data : "");
    TRY(cells_share(cells, (Cell){.column = column, .kept = true}, &cell));
    const char *name;
    TRY(compiler_format(compiler, &name, "_anchor_%d", cell));
    sqlite3_str_appendf(sql, " %s", name);
    return offer_column(compiler, scope, FROM_ANCHOR, cell, name, column_at(cells, column));
}

/* Only a slider merges partial states, and so adds up the same numbers in more than one order. */
static bool call_is_inexact(const Compiler *compiler, int index) {
    const Call *call = &compiler->plan->calls.items[index];
    return call->kind == CALL_MONOID && (call->hook || call->numeric_for);
}

/* The name stays as written: only SQLite can tell the column `end` from the keyword. */
static int offer_name(Compiler *compiler, const Token *token, Scope scope) {
    const NameScope *names = names_in(compiler, scope);
    CellList *cells = names->cells;
    const char *name = token->value.data;
    int cell, column = scope == SCOPE_CONSTANT ? NO_COLUMN : cells_column(cells, token);
    int output = output_named(compiler->question, names->output_count, token);
    if (output >= 0 && (column == NO_COLUMN || names->clause == CLAUSE_HAVING)) {
        const OutputPlan *used = &compiler->plan->outputs[output];
        compiler->unstable |=
            used->unstable || (used->call >= 0 && call_is_inexact(compiler, used->call));
        return offer_column(compiler, scope, FROM_OUTPUT, output, name, &PLAIN_COLUMN);
    }
    if (column == COLUMN_ROWID && cells == &compiler->plan->anchors &&
        question_has_windows(compiler->question))
        return fail(compiler->error, SQLITE_ERROR,
                    "no such column: %s; a window is no row, so write first(%s) or the like", name,
                    name);
    /* The columns that only the feed has start with an underscore, and must stay out of reach. */
    if (column == NO_COLUMN && name[0] == '_')
        return fail(compiler->error, SQLITE_ERROR, "no such column: %s", name);
    if (column == NO_COLUMN)
        return SQLITE_OK;
    TRY(cells_share(cells, (Cell){.column = column, .kept = scope != SCOPE_CELL}, &cell));
    return offer_column(compiler, scope, FROM_ROW, cell, name, column_at(cells, column));
}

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

/* A duration such as 5 minutes is no SQL expression, but may stand unquoted as in an option. */
static bool is_written_out(Tokens expression) {
    if (expression.count == 1)
        return expression.items[0].kind == TOKEN_NUMBER || token_is(expression, 0, "unbounded");
    return expression.items[0].kind == TOKEN_NUMBER && expression.items[1].kind == TOKEN_WORD;
}

static int read_duration_argument(Compiler *compiler, Tokens expression, Call *call) {
    const char *what = call->builtin->parameter == PARAMETER_HOLD ? "limit" : "half-life";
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
        if (!problem && !compiler->question->stored)
            problem = duration_check_new(text);
    }
    if (problem)
        return fail(compiler->error, SQLITE_ERROR, "%s(): the %s %.*s: %s", name, what,
                    TEXT_ARGS(tokens_text(expression)), problem);
    call->parameter = fmin((double)steps, MOST_STEPS);
    if (steps > 0 && !is_unbounded(steps))
        return SQLITE_OK;
    return fail(compiler->error, SQLITE_ERROR,
                "%s(): the %s must be a constant, finite duration above 0, as in %s(x, %s), "
                "not %.*s",
                name, what, name, scale->kind == SCALE_CALENDAR ? "'5 minutes'" : "300",
                TEXT_ARGS(tokens_text(expression)));
}

/* What a number must be to serve as this parameter, or NULL if it is. NaN fails every test. */
static const char *broken_rule(Parameter parameter, double number) {
    if (parameter == PARAMETER_PERCENT && !is_percent(number))
        return PERCENT_RULE;
    if (parameter == PARAMETER_SPAN && !(number >= 1 && number <= LONGEST_SPAN))
        return "ema(): the span must be a constant from 1 to 1e15, as in ema(x, 20)";
    if (parameter == PARAMETER_K && !(number >= 1 && number == trunc(number)))
        return "top_k(): k must be a constant whole number from 1, as in top_k(x, 3)";
    return NULL;
}

/* Sets the parameter of a call of a built-in, or says what to write instead. */
static int read_parameter(Compiler *compiler, Tokens expression, Call *call) {
    Parameter parameter = call->builtin->parameter;
    if (parameter == PARAMETER_HALF_LIFE || parameter == PARAMETER_HOLD)
        return read_duration_argument(compiler, expression, call);
    if (parameter == PARAMETER_PERCENT && mentions_member(compiler, expression))
        return fail(compiler->error, SQLITE_ERROR,
                    "percentile(): the percentage cannot depend on the range's rows");
    if (parameter == PARAMETER_PERCENT && mentions_anchor(expression))
        return SQLITE_OK; /* it is checked for each result */
    Value value = {0};
    if (is_constant(compiler, expression))
        TRY(evaluate_constant(compiler, expression, &value));
    call->parameter = value_is_number(&value) ? value_double(&value) : NAN;
    const char *rule = broken_rule(parameter, call->parameter);
    if (rule)
        return fail(compiler->error, SQLITE_ERROR, "%s, not %.*s", rule,
                    TEXT_ARGS(tokens_text(expression)));
    return SQLITE_OK;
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

/*
** An argument is not evaluated on a row that the filter rejects, as there it may raise. With no
** expression, the SQL says whether the filter takes the row.
*/
static int translate_filtered(Compiler *compiler, Tokens expression, Tokens filter, Scope scope,
                              const char **out) {
    if (filter.count == 0)
        return translate(compiler, expression, scope, out);
    const char *condition, *value = "1";
    TRY(translate(compiler, filter, scope, &condition));
    if (expression.count)
        TRY(translate(compiler, expression, scope, &value));
    return compiler_format(compiler, out, "CASE WHEN %s THEN %s END", condition, value);
}

static int add_cell(Compiler *compiler, Tokens expression, Tokens filter, const char *numeric_for,
                    int *index) {
    Cell cell = {.column = filter.count ? NO_COLUMN : lone_column(compiler, expression),
                 .numeric_for = numeric_for,
                 .kept = true};
    if (cell.column == NO_COLUMN) {
        cell.expression = expression;
        cell.filter = filter;
        compiler->foreign = false;
        TRY(translate_filtered(compiler, expression, filter, SCOPE_CELL, &cell.sql));
        cell.foreign = compiler->foreign;
    }
    return cells_share(&compiler->plan->members, cell, index);
}

static bool is_numeric_column(const Compiler *compiler, int column) {
    return column >= 0 && compiler->question->members->columns[column].affinity >= AFFINITY_INTEGER;
}

/*
** A numeric column's values need no conversion, unless they are a table's, so first(v) can read
** the cell of sum(v).
*/
static const char *shared_number(const Compiler *compiler, int column) {
    const CellList *cells = &compiler->plan->members;
    if (!is_numeric_column(compiler, column) || cells->def->source)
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
            numeric_for = shared_number(compiler, lone_column(compiler, arg));
        TRY(is_time_argument(call, i)
                ? add_cell(compiler, arg, (Tokens){0}, NULL, &term->args[i])
                : add_cell(compiler, arg, syntax->filter, numeric_for, &term->args[i]));
    }
    return SQLITE_OK;
}

/* True if the terms always have the same state, wherever it lies. */
static bool terms_equal(const Term *a, const Term *b) {
    return a->monoid == b->monoid && a->bag == b->bag && a->context == b->context &&
           a->filter == b->filter && a->collation == b->collation && a->parameter == b->parameter &&
           a->arg_count == b->arg_count && memcmp(a->args, b->args, sizeof a->args) == 0;
}

int layout_share(Layout *layout, Term *term, size_t size) {
    size_t index = 0;
    while (index < layout->count && !terms_equal(&layout->items[index], term))
        index++;
    if (index == layout->count)
        TRY(layout_add(layout, *term, size));
    *term = layout->items[index];
    return SQLITE_OK;
}

/* For the calls that read every row of every range. They select their arguments, and then NULL. */
static int plan_query(Compiler *compiler, const CallSyntax *syntax, CallKind kind, Call *call) {
    const char *sql, *list = "";
    call->kind = kind;
    for (int i = 0; kind != CALL_SQL && i < call->term.arg_count + call_takes_percent(call); i++) {
        Tokens filter = i == 0 && call_holds_values(call) ? syntax->filter : (Tokens){0};
        TRY(translate_filtered(compiler, term_argument(syntax, call, i), filter, SCOPE_RANGE,
                               &sql));
        TRY(compiler_format(compiler, &list, "%s%s, ", list, sql));
        call->term.args[i] = i;
    }
    if (kind == CALL_SQL) {
        TRY(translate(compiler, tokens_inside(syntax->whole, 1), SCOPE_RANGE, &sql));
        TRY(compiler_format(compiler, &call->select, "\"%w\"%s", syntax->name.data, sql));
    } else {
        TRY(compiler_format(compiler, &call->select, "%sNULL", list));
    }
    return filters_rows(syntax, call)
               ? translate(compiler, syntax->filter, SCOPE_RANGE, &call->where)
               : SQLITE_OK;
}

/* For a monoid or a bag. Arguments that depend on the anchor cannot be computed once for a row. */
static int plan_term(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Plan *plan = compiler->plan;
    if (mentions_anchor(syntax->whole))
        return plan_query(compiler, syntax, CALL_SCAN, call);
    TRY(add_cells(compiler, syntax, call));
    call->kind = call->term.bag ? CALL_BAG : CALL_MONOID;
    if (!call->term.bag)
        return layout_share(&plan->ranges[call->range].monoids, &call->term, call_state_size(call));
    for (call->tracker = 0; call->tracker < plan->bags.count; call->tracker++) {
        const BagPlan *bag = &plan->bags.items[call->tracker];
        if (bag->range == call->range && terms_equal(&bag->term, &call->term))
            return SQLITE_OK;
    }
    return array_push(&plan->bags, (BagPlan){call->term, call->range});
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

static int plan_builtin(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    const Builtin *builtin = call->builtin;
    Tokens last = call_argument(syntax, builtin_row_args(builtin) - 1);
    call->term.monoid = builtin->monoid;
    call->term.bag = builtin->bag;
    call->term.arg_count = builtin_row_args(builtin) + !!(builtin->flags & READS_TIME);
    if ((builtin->flags & COMPARES) && !find_collation(compiler, last, &call->term.collation))
        return plan_collated(compiler, syntax, call);
    /* A numeric column of a followed table may hold text, which SQL would put after every number.
     */
    bool orders = (builtin->flags & COMPARES) && !builtin->bag &&
                  compiler->question->members->source &&
                  is_numeric_column(compiler, lone_column(compiler, last));
    if ((builtin->flags & TAKES_NUMBERS) || orders)
        TRY(compiler_format(compiler, orders ? &call->ordered_for : &call->numeric_for, "%.*s",
                            TEXT_ARGS(call_text(syntax))));
    if (builtin->parameter != NO_PARAMETER)
        TRY(read_parameter(compiler, call_argument(syntax, syntax->arg_count - 1), call));
    if (builtin->flags & SHAPES_STATES)
        call->term.parameter = call->parameter;
    if (syntax->arg_count || syntax->filter.count)
        return plan_term(compiler, syntax, call);
    call->kind = CALL_ROWS;
    return SQLITE_OK;
}

static int plan_call(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    if (call->builtin)
        return plan_builtin(compiler, syntax, call);
    if (!call->hook)
        return plan_query(compiler, syntax, CALL_SQL, call);
    call->term.monoid = &HOOK_MONOID;
    call->term.context = call->hook;
    call->term.arg_count = syntax->arg_count;
    return call->hook->range.compute ? plan_query(compiler, syntax, CALL_RANGE, call)
                                     : plan_term(compiler, syntax, call);
}

/* Gives the plan's next call a held value, if it has one. */
static int plan_hold(Compiler *compiler, Call *call) {
    Plan *plan = compiler->plan;
    const Question *question = compiler->question;
    call->hold = NO_HOLD;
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

static int find_or_add_call(Compiler *compiler, const Callee *callee, int *index) {
    const CallSyntax *syntax = &callee->syntax;
    Plan *plan = compiler->plan;
    int range = question_range_of(compiler->question, syntax);
    for (*index = 0; (size_t)*index < plan->calls.count; ++*index) {
        const Call *other = &plan->calls.items[*index];
        if (other->range == range && tokens_equal(other->tokens, syntax->whole))
            return SQLITE_OK;
    }
    for (int i = 0; i < syntax->arg_count && i < MAX_ARGS; i++)
        if (call_argument(syntax, i).count == 0)
            return fail(compiler->error, SQLITE_ERROR, "%s() lacks an argument", syntax->name.data);
    Call call = {.range = range,
                 .tokens = syntax->whole,
                 .builtin = callee->builtin,
                 .hook = callee->hook,
                 .term = {.filter = NO_CELL}};
    if (call.range == NO_RANGE)
        return fail(compiler->error, SQLITE_ERROR,
                    "%.*s has no range: give it OVER (...), or set before, after, rows_before or "
                    "rows_after for the calls that have none",
                    TEXT_ARGS(call_text(syntax)));
    compiler->unstable = false;
    TRY(plan_call(compiler, syntax, &call));
    call.varies = compiler->unstable;
    TRY(plan_hold(compiler, &call));
    return array_push(&plan->calls, call);
}

static int add_call(Compiler *compiler, const Callee *callee, int *index) {
    Plan *plan = compiler->plan;
    bool was_unstable = compiler->unstable;
    TRY(find_or_add_call(compiler, callee, index));
    compiler->unstable = was_unstable || plan->calls.items[*index].varies;
    int hold = plan->calls.items[*index].hold;
    if (hold != NO_HOLD && compiler->floor < plan->holds.items[hold].floor)
        plan->holds.items[hold].floor = compiler->floor;
    return SQLITE_OK;
}

/* ---- Expressions ----------------------------------------------------------------------------- */

/* In backticks, because SQLite reads a mistyped name in double quotes as a string. */
static void append_token(sqlite3_str *sql, const Token *token) {
    sqlite3_str_appendchar(sql, 1, ' ');
    if (token->kind != TOKEN_QUOTED) {
        sqlite3_str_append(sql, token->text.data, (int)token->text.size);
        return;
    }
    sqlite3_str_appendchar(sql, 1, '`');
    for (const char *c = token->value.data; *c; c++)
        sqlite3_str_appendchar(sql, 1 + (*c == '`'), *c);
    sqlite3_str_appendchar(sql, 1, '`');
}

static int translate_aggregate(Compiler *compiler, const Callee *callee, Scope scope,
                               sqlite3_str *sql) {
    if (scope != SCOPE_OUTPUT || compiler->outer.clause == CLAUSE_WHERE)
        return fail(compiler->error, SQLITE_ERROR, "misuse of aggregate %s(): %s",
                    callee->syntax.name.data,
                    scope == SCOPE_CONSTANT ? "there is no range here"
                    : scope == SCOPE_OUTPUT ? "this is about one row; test a result with HAVING"
                                            : "aggregates do not nest");
    int call;
    const char *name;
    TRY(add_call(compiler, callee, &call));
    TRY(compiler_format(compiler, &name, "_call_%d", call));
    compiler->unstable |= call_is_inexact(compiler, call);
    /* Inside a function it has no affinity and no collation, as an aggregate's result has none. */
    sqlite3_str_appendf(sql, " coalesce(%s, NULL)", name);
    return offer_column(compiler, scope, FROM_CALL, call, name, &PLAIN_COLUMN);
}

/* Writes what starts at *index, and moves past it. */
static int translate_next(Compiler *compiler, Tokens tokens, int *index, Scope scope,
                          sqlite3_str *sql) {
    int at = (*index)++;
    const Token *token = &tokens.items[at];
    Callee callee = {0};
    if (scope != SCOPE_CONSTANT && is_anchor_prefix(tokens, at)) {
        *index = at + 3;
        return translate_anchor(compiler, tokens, at, scope, sql);
    }
    TRY(token_check(compiler, tokens, at));
    if (call_starts_at(tokens, at))
        TRY(callee_find(compiler, tokens, at, &callee));
    else if (token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED)
        TRY(offer_name(compiler, token, scope));
    if (callee.aggregate) {
        *index = at + callee.syntax.whole.count;
        return translate_aggregate(compiler, &callee, scope, sql);
    }
    append_token(sql, token);
    return SQLITE_OK;
}

int translate(Compiler *compiler, Tokens tokens, Scope scope, const char **out) {
    sqlite3_str *sql = sqlite3_str_new(compiler->host->db);
    int rc = SQLITE_OK;
    sqlite3_str_appendchar(sql, 1, '(');
    for (int index = 0; rc == SQLITE_OK && index < tokens.count;)
        rc = translate_next(compiler, tokens, &index, scope, sql);
    sqlite3_str_appendchar(sql, 1, ')');
    int kept = arena_finish_text(&compiler->plan->arena, sql, out);
    return rc == SQLITE_OK ? kept : rc;
}

int translate_whole_call(Compiler *compiler, Tokens expression, int *call) {
    CallSyntax syntax = {0};
    Callee callee = {0};
    *call = -1;
    if (call_starts_at(expression, 0))
        TRY(call_parse(expression, 0, &syntax, compiler->error));
    if (syntax.whole.count == expression.count)
        TRY(callee_find(compiler, expression, 0, &callee));
    return callee.aggregate ? add_call(compiler, &callee, call) : SQLITE_OK;
}

int compiler_constant(Compiler *compiler, Tokens expression, sqlite3_stmt **out) {
    const char *sql;
    TRY(translate(compiler, expression, SCOPE_CONSTANT, &sql));
    return sql_prepare(compiler->host->db, out, compiler->error, "SELECT %s", sql);
}
