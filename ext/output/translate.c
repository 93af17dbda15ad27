/*
** Rewrites an expression's tokens as SQL over a feed.
**
** Only tokens that were checked here ever reach SQLite. Each name that is a column becomes a cell
** of the plan and a column of the feed. Translation stops at an aggregate call, which is for call.c
** to plan.
*/
#include "output/internal.h"

/* ---- Cells ----------------------------------------------------------------------------------- */

bool tokens_equal(Tokens a, Tokens b) {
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
    if (text_is(token->value, "_local"))
        return COLUMN_LOCAL;
    return is_rowid_name(token->value) ? COLUMN_ROWID : NO_COLUMN;
}

/* An output that is just a column, under that column's name, is left to mean the column. */
int output_named(const Question *question, int count, const Token *token) {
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

/* ---- Tokens ---------------------------------------------------------------------------------- */

static const Column INTEGER_COLUMN = {.type = "INTEGER"}, TEXT_COLUMN = {.type = "TEXT"},
                    PLAIN_COLUMN = {.type = ""};

static FeedBuilder *builder_for(Compiler *compiler, Scope scope) {
    return scope == SCOPE_OUTPUT ? &compiler->outer : &compiler->inner;
}

/* In WHERE and HAVING a text time compares as a time, as it does in a query on the table. */
static int declare_as_time(Compiler *compiler, const FeedBuilder *builder, const Column *column) {
    const Question *question = compiler->program->question;
    const StreamDef *def = builder->cells->def;
    Host *host = compiler->program->host;
    bool of_windows = def != question->rows;
    if (column != &def->columns[def->time] &&
        !(of_windows && column == &def->columns[def->key_count + WINDOW_END]))
        return SQLITE_OK;
    const TimeCollation *collation;
    TRY(time_collation_open(&host->collations, host->db, &question->rows->scale, of_windows,
                            &collation));
    if (collation)
        sqlite3_str_appendf(builder->columns, " COLLATE %s", collation->name);
    return SQLITE_OK;
}

/* Gives the scope's feed a column of this name, unless it has one. */
static int offer_column(Compiler *compiler, Scope scope, const char *name, const Column *like,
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
    if (builder->clause != CLAUSE_OUTPUT)
        TRY(declare_as_time(compiler, builder, like));
    TRY(array_push(&builder->names, copy));
    return array_push(&builder->feed->columns, source);
}

static const Column *column_at(const CellList *cells, int column) {
    if (column == COLUMN_LOCAL)
        return &TEXT_COLUMN;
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
    if (compiler->outer.clause == CLAUSE_WHERE && compiler->program->question->shape != SHAPE_JOIN)
        return fail(
            compiler->error, SQLITE_ERROR,
            "there is no anchor here; to compare rows with it, use FILTER (WHERE ...) on a call");
    bool named = token_is_name(tokens, index + 2);
    int cell, column = named ? cells_column(cells, &tokens.items[index + 2]) : NO_COLUMN;
    if (column == NO_COLUMN)
        return fail(compiler->error, SQLITE_ERROR, "no such column: anchor.%s",
                    named ? tokens.items[index + 2].value.data : "");
    TRY(cells_share(cells, (Cell){.column = column, .kept = true}, &cell));
    char name[32];
    sqlite3_snprintf(sizeof name, name, "_anchor_%d", cell);
    sqlite3_str_appendf(sql, " %s", name);
    return offer_column(compiler, scope, name, column_at(cells, column),
                        (FeedColumn){FROM_ANCHOR, cell});
}

static int offer_output(Compiler *compiler, const Token *token, int index) {
    const Plan *plan = compiler->plan;
    const OutputPlan *output = &plan->outputs[index];
    compiler->varies |= output->unstable ||
                        (output->call >= 0 && call_is_inexact(&plan->calls.items[output->call]));
    return offer_column(compiler, SCOPE_OUTPUT, token->value.data, &PLAIN_COLUMN,
                        (FeedColumn){FROM_OUTPUT, index});
}

/* The name stays as written: only SQLite can tell the column `end` from the keyword. */
static int offer_name(Compiler *compiler, const Token *token, Scope scope) {
    const FeedBuilder *builder = builder_for(compiler, scope);
    CellList *cells = builder->cells;
    int cell, column = scope == SCOPE_CONSTANT ? NO_COLUMN : cells_column(cells, token);
    int output = output_named(compiler->program->question, builder->output_count, token);
    if (output >= 0 && (column == NO_COLUMN || builder->clause == CLAUSE_HAVING))
        return offer_output(compiler, token, output);
    if (column == COLUMN_ROWID && cells == &compiler->plan->anchors &&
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
    return offer_column(compiler, scope, token->value.data, column_at(cells, column),
                        (FeedColumn){FROM_ROW, cell});
}

/* SQLite would end a token such as 0x1like early, and so see an operator that we did not. */
static bool is_number_token(Text text) {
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
    if (token->kind == TOKEN_NUMBER && !is_number_token(token->value))
        return fail(compiler->error, SQLITE_ERROR, "unrecognized token: %s", token->value.data);
    return operator_check(compiler, tokens, index);
}

int translate_to_aggregate(Compiler *compiler, Tokens tokens, int *index, Scope scope,
                           sqlite3_str *sql, CallSyntax *syntax, bool *found) {
    *found = false;
    for (; *index < tokens.count; ++*index) {
        const Token *token = &tokens.items[*index];
        if (scope != SCOPE_CONSTANT && is_anchor_prefix(tokens, *index)) {
            TRY(translate_anchor(compiler, tokens, *index, scope, sql));
            *index += 2;
            continue;
        }
        TRY(check_token(compiler, tokens, *index));
        if (call_starts_at(tokens, *index)) {
            TRY(call_parse(tokens, *index, syntax, compiler->error));
            TRY(call_check(compiler, syntax, found));
        } else if (token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED) {
            TRY(offer_name(compiler, token, scope));
        }
        if (*found)
            break;
        append_token(sql, token);
    }
    return SQLITE_OK;
}

int translate(Compiler *compiler, Tokens tokens, Scope scope, sqlite3_str *sql) {
    CallSyntax syntax;
    bool found;
    TRY(translate_to_aggregate(compiler, tokens, &(int){0}, scope, sql, &syntax, &found));
    if (!found)
        return SQLITE_OK;
    return fail(compiler->error, SQLITE_ERROR, "misuse of aggregate %s(): %s", syntax.name.data,
                scope == SCOPE_CONSTANT ? "there is no range here"
                : scope == SCOPE_OUTPUT ? "this is about one row; test a result with HAVING"
                                        : "aggregates do not nest");
}

int translate_answer(Compiler *compiler, int call, sqlite3_str *sql) {
    char name[32];
    sqlite3_snprintf(sizeof name, name, "_call_%d", call);
    /* Inside a function it has no affinity and no collation, as an aggregate's result has none. */
    sqlite3_str_appendf(sql, " coalesce(%s, NULL)", name);
    return offer_column(compiler, SCOPE_OUTPUT, name, &PLAIN_COLUMN, (FeedColumn){FROM_CALL, call});
}

int compiler_constant(Compiler *compiler, Tokens expression, sqlite3_stmt **out) {
    sqlite3 *db = compiler->program->host->db;
    sqlite3_str *sql = sqlite3_str_new(db);
    const char *text;
    TRY(compiler_keep(compiler, sql, translate(compiler, expression, SCOPE_CONSTANT, sql), &text));
    return sql_prepare(db, out, compiler->error, "SELECT (%s)", text);
}
