/* output/translate: call, translate. */
#include "output/internal.h"

enum { ANY_ARGS = -1 };

static void compiler_uses(Compiler *compiler, const Function *function, bool varies);
static bool tokens_equal(Tokens a, Tokens b);

/* ---- Call ------------------------------------------------------------------------------------ */

/* Reads aggregate calls, and chooses the cheapest way to answer each. */

static const Hook *hook_for(const Compiler *compiler, const CallSyntax *syntax) {
    return hook_find(compiler->program->host->hooks, syntax->name, syntax->arg_count);
}

/* SQLite calls its date functions deterministic, though some calls read the clock or the zone. */
static bool reads_clock_or_zone(const CallSyntax *syntax) {
    static const char *const NAMES[] = {"date",      "time",      "datetime",
                                        "julianday", "unixepoch", "strftime"};
    bool is_date = false, reads = text_is(syntax->name, "strftime") && syntax->arg_count == 1;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        is_date |= text_is(syntax->name, NAMES[i]);
    for (int i = 0; is_date && i < syntax->args.count; i++)
        reads |= token_is(syntax->args, i, "'localtime'") || token_is(syntax->args, i, "'utc'");
    return reads;
}

/*
** SQLite has no function for the call, so say why a built-in or a hook of that name does not fit.
*/
static int check_near_miss(Compiler *compiler, const CallSyntax *syntax) {
    bool builtin =
        builtin_named(syntax->name) && !meaning_is_own(&compiler->meanings, syntax->name);
    if (builtin && (syntax->distinct || syntax->ordered))
        return fail(compiler->error, SQLITE_ERROR, "%s() does not take %s", syntax->name.data,
                    syntax->distinct ? "DISTINCT" : "ORDER BY");
    if (builtin || hook_find(compiler->program->host->hooks, syntax->name, ANY_ARGS))
        return fail(compiler->error, SQLITE_ERROR, "wrong number of arguments to function %s()",
                    syntax->name.data);
    if (syntax->has_over)
        return fail(compiler->error, SQLITE_ERROR, "no such aggregate function: %s",
                    syntax->name.data);
    return SQLITE_OK;
}

static int check_function(Compiler *compiler, const CallSyntax *syntax, bool *aggregate) {
    const Function *function;
    TRY(functions_check(&compiler->functions, syntax->name, syntax->arg_count, &function,
                        compiler->error));
    *aggregate = function && function->aggregate;
    if (!function)
        return check_near_miss(compiler, syntax);
    if (*aggregate)
        return SQLITE_OK;
    if (syntax->has_over)
        return fail(compiler->error, SQLITE_ERROR,
                    "%.*s is no aggregate; put OVER right after the aggregate call that it is for",
                    TEXT_ARGS(call_text(syntax)));
    compiler_uses(compiler, function, !syntax->arg_count || reads_clock_or_zone(syntax));
    return SQLITE_OK;
}

static bool reads_neighbour(const Compiler *compiler, const CallSyntax *syntax) {
    const Question *question = compiler->program->question;
    return question && question_reads_neighbour(question, syntax);
}

/* lag and lead have a range of one row, whose value last() gives. */
static const Builtin *builtin_for(const Compiler *compiler, const CallSyntax *syntax) {
    if (reads_neighbour(compiler, syntax))
        return builtin_find(text_of("last"), 1, false);
    if (syntax->ordered || meaning_is_own(&compiler->meanings, syntax->name))
        return NULL;
    return builtin_find(syntax->name, syntax->arg_count, syntax->distinct);
}

int call_check(Compiler *compiler, const CallSyntax *syntax, bool *aggregate) {
    const Hook *hook = hook_for(compiler, syntax);
    *aggregate = true;
    if (builtin_for(compiler, syntax))
        return SQLITE_OK;
    if (!hook && syntax->distinct && syntax->arg_count > 1 && text_is(syntax->name, "count"))
        return fail(
            compiler->error, SQLITE_ERROR,
            "count(DISTINCT ...) takes one argument; write count(DISTINCT json_array(%.*s))",
            TEXT_ARGS(tokens_text(syntax->args)));
    if (!hook)
        return check_function(compiler, syntax, aggregate);
    if (syntax->distinct || syntax->ordered || syntax->arg_count > MAX_ARGS)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() takes at most %d arguments, and neither DISTINCT nor ORDER BY",
                    hook->name, MAX_ARGS);
    return function_check_flags(compiler->program->host->db, hook->name, hook->flags,
                                compiler->error);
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
        cell.column = cells_column(&compiler->plan->members, &expression.items[0]);
    if (cell.column == NO_COLUMN) {
        cell.expression = expression;
        cell.filter = filter;
        sqlite3_str *sql = sqlite3_str_new(compiler->program->host->db);
        compiler->foreign = false;
        TRY(compiler_keep(compiler, sql, translate_cell(compiler, &cell, sql), &cell.sql));
        cell.foreign = compiler->foreign;
    }
    return cells_share(&compiler->plan->members, cell, index);
}

/* A numeric column's values need no conversion, so min(v) can read the cell of sum(v). */
static const char *shared_number(const Compiler *compiler, Tokens expression) {
    const CellList *cells = &compiler->plan->members;
    int column = expression.count == 1 ? cells_column(cells, &expression.items[0]) : -1;
    if (column < 0 || cells->def->columns[column].affinity < AFFINITY_INTEGER)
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

static int add_cells(Compiler *compiler, const CallSyntax *syntax, Call *call) {
    Term *term = &call->term;
    if (syntax->filter.count)
        TRY(add_cell(compiler, (Tokens){0}, syntax->filter, NULL, &term->filter));
    for (int i = 0; i < term->arg_count; i++) {
        Tokens arg = term_argument(syntax, call, i);
        const char *numeric_for = call->numeric_for || syntax->filter.count
                                      ? call->numeric_for
                                      : shared_number(compiler, arg);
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
        TRY(translate_enclosed(compiler, term_argument(syntax, call, i), SCOPE_RANGE, sql));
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
    if (syntax->filter.count == 0)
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
    TRY(check_function(compiler, syntax, &aggregate));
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
    if (builtin->flags & TAKES_NUMBERS) {
        Text text = call_text(syntax);
        call->numeric_for = arena_text(&compiler->plan->arena, text.data, text.size);
        if (!call->numeric_for)
            return SQLITE_NOMEM;
    }
    TRY(parameter_read(compiler, syntax, call));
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
    call->builtin = builtin_for(compiler, &syntax);
    if (reads_neighbour(compiler, &syntax))
        syntax.arg_count = 1; /* the number of rows is part of its range */
    if (call->builtin)
        return plan_builtin(compiler, &syntax, call);
    call->hook = hook_for(compiler, &syntax);
    return call->hook ? plan_hook(compiler, &syntax, call)
                      : plan_query(compiler, &syntax, CALL_SQL, call);
}

int call_add(Compiler *compiler, const CallSyntax *syntax, int *index) {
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
    return array_push(&plan->calls, call);
}

/* ---- Translate ------------------------------------------------------------------------------- */

/* Rewrites an output's tokens as SQL. Only tokens that were checked here ever reach SQLite. */

static const Column INTEGER_COLUMN = {.type = "INTEGER"}, PLAIN_COLUMN = {.type = ""};

static bool tokens_equal(Tokens a, Tokens b) {
    for (int i = 0; i < a.count && a.count == b.count; i++) {
        Text x = a.items[i].text, y = b.items[i].text;
        if (!text_same(x, y) ||
            (a.items[i].kind == TOKEN_STRING && memcmp(x.data, y.data, x.size) != 0))
            return false;
    }
    return a.count == b.count;
}

int cells_column(const CellList *cells, const Token *token) {
    const StreamDef *def = cells->def;
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_QUOTED)
        return NO_COLUMN;
    int column = columns_find(def->columns, def->column_count, token->value);
    if (column != NO_COLUMN)
        return column;
    if (text_is(token->value, "_time"))
        return COLUMN_TIME;
    return is_rowid_name(token->value) ? COLUMN_ROWID : NO_COLUMN;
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

int compiler_keep(Compiler *compiler, sqlite3_str *sql, int rc, const char **out) {
    int kept = arena_finish_text(&compiler->plan->arena, sql, out);
    return rc == SQLITE_OK ? kept : rc;
}

/* Notes that a scalar function is used, and whether it may answer otherwise another time. */
static void compiler_uses(Compiler *compiler, const Function *function, bool varies) {
    varies |= function && !(function->flags & SQLITE_DETERMINISTIC);
    compiler->varies |= varies;
    compiler->plan->varies |= varies;
    compiler->foreign |= varies || (function && !function->builtin);
}

static FeedBuilder *builder_for(Compiler *compiler, Scope scope) {
    return scope == SCOPE_OUTPUT ? &compiler->outer : &compiler->inner;
}

/* Gives the scope's feed a column of this name, unless it has one. */
static int translate_offer(Compiler *compiler, Scope scope, const char *name, const Column *like,
                           FeedColumn source) {
    FeedBuilder *builder = builder_for(compiler, scope);
    for (size_t i = 0; i < builder->names.count; i++)
        if (sqlite3_stricmp(builder->names.items[i], name) == 0)
            return SQLITE_OK;
    const char *copy = arena_text(&compiler->plan->arena, name, strlen(name));
    if (!copy)
        return SQLITE_NOMEM;
    sqlite3_str_appendall(builder->columns, ", ");
    column_declare(builder->columns, name, like);
    TRY(array_push(&builder->names, copy));
    return array_push(&builder->feed->columns, source);
}

static const Column *column_at(const CellList *cells, int column) {
    return column < 0 ? &INTEGER_COLUMN : &cells->def->columns[column];
}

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

static int translate_anchor(Compiler *compiler, Tokens tokens, int index, Scope scope,
                            sqlite3_str *sql) {
    CellList *cells = compiler->outer.cells;
    bool named = token_is_name(tokens, index + 2);
    int cell, column = named ? cells_column(cells, &tokens.items[index + 2]) : NO_COLUMN;
    if (column == NO_COLUMN)
        return fail(compiler->error, SQLITE_ERROR, "no such column: anchor.%s",
                    named ? tokens.items[index + 2].value.data : "");
    TRY(cells_share(cells, (Cell){.column = column, .kept = true}, &cell));
    char name[32];
    sqlite3_snprintf(sizeof name, name, "_anchor_%d", cell);
    sqlite3_str_appendf(sql, " %s", name);
    return translate_offer(compiler, scope, name, column_at(cells, column),
                           (FeedColumn){FROM_ANCHOR, cell});
}

/* The name stays as written: only SQLite can tell the column `end` from the keyword. */
static int offer_name(Compiler *compiler, const Token *token, Scope scope) {
    CellList *cells = builder_for(compiler, scope)->cells;
    int cell, column = scope == SCOPE_CONSTANT ? NO_COLUMN : cells_column(cells, token);
    if (column == COLUMN_ROWID && scope == SCOPE_OUTPUT &&
        question_has_windows(compiler->program->question))
        return fail(compiler->error, SQLITE_ERROR,
                    "no such column: %s; a window is no row, so write first(%s) or the like",
                    token->value.data, token->value.data);
    /* The columns that only the feed has start with an underscore, and must stay out of reach. */
    if (column == NO_COLUMN && token->value.data[0] == '_')
        return fail(compiler->error, SQLITE_ERROR, "no such column: %s", token->value.data);
    if (column == NO_COLUMN)
        return SQLITE_OK;
    TRY(cells_share(cells, (Cell){.column = column, .kept = scope != SCOPE_CELL}, &cell));
    return translate_offer(compiler, scope, token->value.data, column_at(cells, column),
                           (FeedColumn){FROM_ROW, cell});
}

/* Only a slider joins partial states, and so adds up the same numbers in more than one order. */
static bool is_inexact(const Call *call) {
    return call->kind == CALL_MONOID && (call->hook || call->numeric_for);
}

static int translate_aggregate(Compiler *compiler, const CallSyntax *syntax, Scope scope,
                               sqlite3_str *sql) {
    if (scope != SCOPE_OUTPUT)
        return fail(compiler->error, SQLITE_ERROR, "misuse of aggregate %s(): %s",
                    syntax->name.data,
                    scope == SCOPE_CONSTANT ? "there is no range here" : "aggregates do not nest");
    int call;
    TRY(call_add(compiler, syntax, &call));
    compiler->inexact |= is_inexact(&compiler->plan->calls.items[call]);
    char name[32];
    sqlite3_snprintf(sizeof name, name, "_call_%d", call);
    /* Inside a function it has no affinity and no collation, as an aggregate's result has none. */
    sqlite3_str_appendf(sql, " coalesce(%s, NULL)", name);
    return translate_offer(compiler, scope, name, &PLAIN_COLUMN, (FeedColumn){FROM_CALL, call});
}

/* Some operators and keywords call the function of the same name. */
static int check_operator(Compiler *compiler, Tokens tokens, int index) {
    static const char *const CALLERS[] = {"like",         "glob",         "regexp",
                                          "match",        "->",           "->>",
                                          "current_date", "current_time", "current_timestamp"};
    for (size_t i = 0; i < COUNT_OF(CALLERS); i++) {
        if (!token_is(tokens, index, CALLERS[i]))
            continue;
        const Function *function;
        TRY(functions_check(&compiler->functions, text_of(CALLERS[i]), ANY_ARGS, &function,
                            compiler->error));
        compiler_uses(compiler, function, false);
    }
    compiler_uses(compiler, NULL, token_is(tokens, index, "'now'"));
    Collation collation;
    if (token_is(tokens, index - 1, "COLLATE"))
        compiler->foreign |= !collation_find(tokens.items[index].value, &collation);
    return SQLITE_OK;
}

/* SQLite would end a token such as 0x1like early, and so see an operator that we did not. */
static bool is_number(Text text) {
    Value number;
    if (text.size < 3 || lower(text.data[1]) != 'x')
        return number_parse(text, &number);
    return strspn(text.data + 2, "0123456789abcdefABCDEF") == text.size - 2;
}

static int check_token(Compiler *compiler, Tokens tokens, int index) {
    const Token *token = &tokens.items[index];
    const char *refused = NULL;
    if (token_is(tokens, index, "SELECT") || token_is(tokens, index, "VALUES") ||
        (token_is(tokens, index, "IN") && !token_is(tokens, index + 1, "(")))
        refused = "a subquery";
    else if (token_is(tokens, index, "OVER") && token_is(tokens, index - 1, ")"))
        refused = "OVER, other than after an aggregate call";
    else if (token->kind == TOKEN_SYMBOL && strchr("?:@$#", token->text.data[0]))
        refused = "a parameter";
    else if (token_is(tokens, index, ";"))
        refused = "a semicolon";
    if (refused)
        return fail(compiler->error, SQLITE_ERROR, "an expression here cannot have %s", refused);
    if (token_is(tokens, index + 1, "."))
        return fail(compiler->error, SQLITE_ERROR,
                    "no such column: %s.%s; only anchor. can qualify a name", token->value.data,
                    token_is_name(tokens, index + 2) ? tokens.items[index + 2].value.data : "");
    if (token->kind == TOKEN_NUMBER && !is_number(token->value))
        return fail(compiler->error, SQLITE_ERROR, "unrecognized token: %s", token->value.data);
    return check_operator(compiler, tokens, index);
}

/* Translates what starts at *index, and moves past it. */
static int translate_next(Compiler *compiler, Tokens tokens, int *index, Scope scope,
                          sqlite3_str *sql) {
    int at = (*index)++;
    const Token *token = &tokens.items[at];
    if (scope != SCOPE_CONSTANT && is_anchor_prefix(tokens, at)) {
        *index += 2;
        return translate_anchor(compiler, tokens, at, scope, sql);
    }
    TRY(check_token(compiler, tokens, at));
    if (call_starts_at(tokens, at)) {
        CallSyntax syntax;
        bool aggregate;
        TRY(call_parse(tokens, at, &syntax, compiler->error));
        TRY(call_check(compiler, &syntax, &aggregate));
        if (aggregate) {
            *index = at + syntax.whole.count;
            return translate_aggregate(compiler, &syntax, scope, sql);
        }
    } else if (token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED) {
        TRY(offer_name(compiler, token, scope));
    }
    append_token(sql, token);
    return SQLITE_OK;
}

int translate(Compiler *compiler, Tokens tokens, Scope scope, sqlite3_str *sql) {
    for (int index = 0; index < tokens.count;)
        TRY(translate_next(compiler, tokens, &index, scope, sql));
    return SQLITE_OK;
}

int compiler_constant(Compiler *compiler, Tokens expression, sqlite3_stmt **out) {
    sqlite3 *db = compiler->program->host->db;
    sqlite3_str *sql = sqlite3_str_new(db);
    const char *text;
    TRY(compiler_keep(compiler, sql, translate(compiler, expression, SCOPE_CONSTANT, sql), &text));
    return sql_prepare(db, out, compiler->error, "SELECT (%s)", text);
}
