/* Reads aggregate calls, and chooses the cheapest way to answer each. */
#include "base/sql.h"
#include "output/compiler.h"

int call_parse(Tokens tokens, int index, CallSyntax *out, char **error) {
    Tokens args = tokens_inside(tokens, index + 1);
    int end = index + 2 + tokens.items[index + 1].span;
    *out =
        (CallSyntax){.name = tokens.items[index].value, .distinct = token_is(args, 0, "DISTINCT")};
    if (out->distinct || token_is(args, 0, "ALL") || (args.count == 1 && token_is(args, 0, "*")))
        args = tokens_slice(args, 1, args.count);
    out->ordered = tokens_find(args, "ORDER") < args.count;
    out->args = tokens_slice(args, 0, tokens_find(args, "ORDER"));
    for (Tokens list = out->args; list.count; tokens_take_item(&list))
        out->arg_count++;
    out->arg_count += token_is(out->args, out->args.count - 1, ",");
    if (token_is(tokens, end, "FILTER") && token_is(tokens, end + 1, "(")) {
        Tokens inside = tokens_inside(tokens, end + 1);
        if (!token_is(inside, 0, "WHERE") || inside.count == 1)
            return fail(error, SQLITE_ERROR, "a filter reads like FILTER (WHERE condition)");
        out->filter = tokens_slice(inside, 1, inside.count);
        end += 2 + tokens.items[end + 1].span;
    }
    out->whole = tokens_slice(tokens, index, end);
    return SQLITE_OK;
}

static const Hook *hook_for(const Compiler *compiler, const CallSyntax *syntax) {
    return hook_find(compiler->program->host->hooks, syntax->name, syntax->arg_count);
}

static int check_function(Compiler *compiler, const CallSyntax *syntax, bool *aggregate) {
    const Function *function;
    TRY(functions_check(&compiler->functions, syntax->name, syntax->arg_count, &function,
                        compiler->error));
    *aggregate = function && function->aggregate;
    if (function && !*aggregate)
        compiler->program->varies |=
            !(function->flags & SQLITE_DETERMINISTIC) || !syntax->arg_count;
    if (function)
        return SQLITE_OK;
    if (builtin_named(syntax->name) && (syntax->distinct || syntax->ordered))
        return fail(compiler->error, SQLITE_ERROR, "%s() does not take %s", syntax->name.data,
                    syntax->distinct ? "DISTINCT" : "ORDER BY");
    if (builtin_named(syntax->name) ||
        hook_find(compiler->program->host->hooks, syntax->name, ANY_ARGS))
        return fail(compiler->error, SQLITE_ERROR, "wrong number of arguments to function %s()",
                    syntax->name.data);
    return SQLITE_OK;
}

static const Builtin *builtin_for(const CallSyntax *syntax) {
    return syntax->ordered ? NULL : builtin_find(syntax->name, syntax->arg_count, syntax->distinct);
}

int call_check(Compiler *compiler, const CallSyntax *syntax, bool *aggregate) {
    const Hook *hook = hook_for(compiler, syntax);
    *aggregate = true;
    if (builtin_for(syntax))
        return SQLITE_OK;
    if (!hook)
        return check_function(compiler, syntax, aggregate);
    if (syntax->distinct || syntax->ordered || syntax->arg_count > MAX_ARGS)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() takes at most %d arguments, and neither DISTINCT nor ORDER BY",
                    hook->name, MAX_ARGS);
    return function_check_flags(compiler->program->host->db, hook->name, hook->flags,
                                compiler->error);
}

static Tokens argument(const CallSyntax *syntax, int index) {
    Tokens list = syntax->args, item = tokens_take_item(&list);
    while (index-- > 0)
        item = tokens_take_item(&list);
    return item;
}

static bool mentions_anchor(Tokens tokens) {
    for (int i = 0; i < tokens.count; i++)
        if (is_anchor_prefix(tokens, i))
            return true;
    return false;
}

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
    int column = core.count == name + 1 ? compiler_column(compiler, &core.items[name]) : NO_COLUMN;
    if (!found && column >= 0)
        *out = compiler->program->stream->columns[column].collation;
    return true;
}

static int translate_enclosed(Compiler *compiler, Tokens tokens, Scope scope, sqlite3_str *sql) {
    sqlite3_str_appendchar(sql, 1, '(');
    TRY(translate(compiler, tokens, scope, sql));
    sqlite3_str_appendchar(sql, 1, ')');
    return SQLITE_OK;
}

/* An argument is not evaluated on a row that the filter rejects, as there it may raise. */
static int translate_cell(Compiler *compiler, const Cell *cell, sqlite3_str *sql) {
    if (cell->filter.count == 0)
        return translate_enclosed(compiler, cell->expression, SCOPE_CELL, sql);
    sqlite3_str_appendall(sql, "CASE WHEN ");
    TRY(translate_enclosed(compiler, cell->filter, SCOPE_CELL, sql));
    sqlite3_str_appendall(sql, " THEN ");
    if (cell->expression.count)
        TRY(translate_enclosed(compiler, cell->expression, SCOPE_CELL, sql));
    sqlite3_str_appendall(sql, cell->expression.count ? " END" : "1 END");
    return SQLITE_OK;
}

/* With no expression, the cell says whether the filter takes the row. */
static int add_cell(Compiler *compiler, Tokens expression, Tokens filter, const char *numeric_for,
                    int *index) {
    Cell cell = {.column = NO_COLUMN, .numeric_for = numeric_for, .kept = true};
    if (expression.count == 1 && filter.count == 0)
        cell.column = compiler_column(compiler, &expression.items[0]);
    if (cell.column == NO_COLUMN) {
        cell.expression = expression;
        cell.filter = filter;
        sqlite3_str *sql = sqlite3_str_new(compiler->program->host->db);
        TRY(compiler_keep(compiler, sql, translate_cell(compiler, &cell, sql), &cell.sql));
    }
    return compiler_cell(compiler, cell, index);
}

/* A numeric column's values need no conversion, so min(v) can read the cell of sum(v). */
static const char *shared_number(const Compiler *compiler, Tokens expression) {
    const Program *program = compiler->program;
    int column = expression.count == 1 ? compiler_column(compiler, &expression.items[0]) : -1;
    if (column < 0 || program->stream->columns[column].affinity < AFFINITY_INTEGER)
        return NULL;
    for (size_t i = 0; i < program->cells.count; i++)
        if (program->cells.items[i].column == column && program->cells.items[i].numeric_for)
            return program->cells.items[i].numeric_for;
    return NULL;
}

static int add_cells(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Term *term = &call->term;
    if (syntax->filter.count)
        TRY(add_cell(compiler, (Tokens){0}, syntax->filter, NULL, &term->filter));
    for (int i = 0; i < term->arg_count; i++) {
        Tokens arg = argument(syntax, i);
        const char *numeric_for = call->numeric_for || syntax->filter.count
                                      ? call->numeric_for
                                      : shared_number(compiler, arg);
        TRY(add_cell(compiler, arg, syntax->filter, numeric_for, &term->args[i]));
    }
    return SQLITE_OK;
}

static size_t find_term(const Term *terms, size_t count, const Term *term) {
    size_t i = 0;
    while (i < count &&
           !(terms[i].monoid == term->monoid && terms[i].bag == term->bag &&
             terms[i].context == term->context && terms[i].filter == term->filter &&
             terms[i].collation == term->collation && terms[i].arg_count == term->arg_count &&
             memcmp(terms[i].args, term->args, sizeof term->args) == 0))
        i++;
    return i;
}

static int plan_incremental(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Program *program = compiler->program;
    TRY(add_cells(compiler, syntax, call));
    if (call->term.bag) {
        call->kind = CALL_BAG;
        call->tracker = find_term(program->bags.items, program->bags.count, &call->term);
        return call->tracker < program->bags.count ? SQLITE_OK
                                                   : array_push(&program->bags, call->term);
    }
    call->kind = CALL_MONOID;
    size_t index = find_term(program->monoids.items, program->monoids.count, &call->term);
    if (index == program->monoids.count)
        TRY(layout_add(&program->monoids, call->term, call_state_size(call)));
    call->term = program->monoids.items[index];
    return SQLITE_OK;
}

static int translate_select(Compiler *compiler, const CallSyntax *syntax, CallKind kind,
                            sqlite3_str *sql) {
    if (kind == CALL_SQL) {
        sqlite3_str_appendf(sql, "\"%w\"", syntax->name.data);
        return translate_enclosed(compiler, tokens_inside(syntax->whole, 1), SCOPE_RANGE, sql);
    }
    for (int i = 0; i < syntax->arg_count; i++) {
        TRY(translate_enclosed(compiler, argument(syntax, i), SCOPE_RANGE, sql));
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
    TRY(compiler_keep(compiler, sql, translate_select(compiler, syntax, kind, sql), &call->select));
    if (syntax->filter.count == 0)
        return SQLITE_OK;
    sql = sqlite3_str_new(db);
    int rc = translate_enclosed(compiler, syntax->filter, SCOPE_RANGE, sql);
    return compiler_keep(compiler, sql, rc, &call->where);
}

static int read_percent(Compiler *compiler, Tokens expression, Call *call) {
    for (int i = 0; i < expression.count; i++) {
        if (is_anchor_prefix(expression, i))
            i += 2;
        else if (compiler_column(compiler, &expression.items[i]) != NO_COLUMN)
            return fail(compiler->error, SQLITE_ERROR,
                        "percentile(): the percentage cannot depend on the range's rows");
    }
    if (mentions_anchor(expression))
        return SQLITE_OK;
    sqlite3_stmt *statement = NULL;
    bool row = false;
    int rc = compiler_constant(compiler, expression, &statement);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, compiler->error);
    int type = row ? sqlite3_value_numeric_type(sqlite3_column_value(statement, 0)) : SQLITE_NULL;
    call->percent = type <= SQLITE_FLOAT ? sqlite3_column_double(statement, 0) : -1;
    sqlite3_finalize(statement);
    if (rc == SQLITE_OK && !is_percent(call->percent))
        return fail(compiler->error, SQLITE_ERROR, "%s, not %.*s", PERCENT_RULE,
                    TEXT_ARGS(tokens_text(expression)));
    return rc;
}

/* Only SQLite can compare by another collation, so its aggregate of the same name is used. */
static int plan_collated(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    if (syntax->arg_count > 1)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() takes one collation, of BINARY, NOCASE and RTRIM", syntax->name.data);
    bool aggregate;
    TRY(check_function(compiler, syntax, &aggregate));
    return plan_query(compiler, syntax, CALL_SQL, call);
}

static int plan_builtin(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    const Builtin *builtin = call->builtin;
    Tokens last = argument(syntax, syntax->arg_count - 1);
    call->term.monoid = builtin->monoid;
    call->term.bag = builtin->bag;
    call->term.arg_count = syntax->arg_count - !!(builtin->flags & TAKES_PERCENT);
    if ((builtin->flags & COMPARES) && !find_collation(compiler, last, &call->term.collation))
        return plan_collated(compiler, syntax, call);
    if (builtin->flags & TAKES_NUMBERS) {
        Text text = tokens_text(tokens_slice(syntax->whole, 0, syntax->whole.items[1].span + 2));
        call->numeric_for = arena_text(&compiler->program->arena, text.data, text.size);
        if (!call->numeric_for)
            return SQLITE_NOMEM;
    }
    if (builtin->flags & TAKES_PERCENT)
        TRY(read_percent(compiler, last, call));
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

int call_add(Compiler *compiler, const CallSyntax *syntax, int *index) {
    Program *program = compiler->program;
    for (*index = 0; (size_t)*index < program->calls.count; ++*index)
        if (tokens_equal(program->calls.items[*index].tokens, syntax->whole))
            return SQLITE_OK;
    for (int i = 0; i < syntax->arg_count && i < MAX_ARGS; i++)
        if (argument(syntax, i).count == 0)
            return fail(compiler->error, SQLITE_ERROR, "%s() lacks an argument", syntax->name.data);
    Call call = {.tokens = syntax->whole,
                 .builtin = builtin_for(syntax),
                 .hook = hook_for(compiler, syntax),
                 .term = {.filter = NO_CELL}};
    if (call.builtin)
        TRY(plan_builtin(compiler, syntax, &call));
    else if (call.hook)
        TRY(plan_hook(compiler, syntax, &call));
    else
        TRY(plan_query(compiler, syntax, CALL_SQL, &call));
    return array_push(&program->calls, call);
}
