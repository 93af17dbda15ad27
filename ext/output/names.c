/*
** Decides what the name in a call means: a built-in, a hook, or one of the connection's SQL
** functions; and whether a stored definition may have that call, and each of its other tokens.
**
** A view records which of its names meant a built-in when it was made (see Meanings), so neither a
** later release nor a function that is registered later changes its results.
**
** SQLite treats the statements that an extension prepares as the application's own, so it does not
** apply its rules for views to them. They are applied here instead, from PRAGMA function_list.
*/
#include "output/internal.h"

enum { ANY_ARGS = -1 };

/* ---- The connection's functions -------------------------------------------------------------- */

/* The columns of PRAGMA function_list. */
enum { LISTED_NAME, LISTED_BUILTIN, LISTED_TYPE, LISTED_ENCODING, LISTED_ARGS, LISTED_FLAGS };

typedef struct Function {
    const char *name;
    int arg_count; /* negative for any */
    int flags;
    bool aggregate, builtin;
} Function;

static int add_function(Functions *functions, sqlite3_stmt *row) {
    const char *name, *type;
    TRY(sql_text(row, LISTED_NAME, &name));
    TRY(sql_text(row, LISTED_TYPE, &type));
    Function function = {.name = arena_text(&functions->names, name, strlen(name)),
                         .arg_count = sqlite3_column_int(row, LISTED_ARGS),
                         .flags = sqlite3_column_int(row, LISTED_FLAGS),
                         .aggregate = type[0] != 's',
                         .builtin = sqlite3_column_int(row, LISTED_BUILTIN)};
    return function.name ? array_push(&functions->list, function) : SQLITE_NOMEM;
}

static int load_functions(Functions *functions) {
    if (functions->list.count)
        return SQLITE_OK;
    sqlite3_stmt *statement = NULL;
    char **error = functions->error;
    bool row = true;
    int rc = sql_prepare(functions->host->db, &statement, error, "PRAGMA function_list");
    while (rc == SQLITE_OK && (rc = sql_step(statement, &row, error)) == SQLITE_OK && row)
        rc = add_function(functions, statement);
    sqlite3_finalize(statement);
    if (rc == SQLITE_OK && functions->list.count == 0)
        return fail(error, SQLITE_ERROR, "calls cannot be checked without PRAGMA function_list");
    return rc;
}

/* Fails unless an ordinary view could call a function with these flags. */
static int function_check_flags(const Functions *functions, const char *name, int flags) {
    int trusted = 0;
    sqlite3_db_config(functions->host->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, -1, &trusted);
    if (flags & SQLITE_DIRECTONLY)
        return fail(functions->error, SQLITE_ERROR, "unsafe use of %s(): it is direct-only", name);
    if (!trusted && !(flags & SQLITE_INNOCUOUS))
        return fail(functions->error, SQLITE_ERROR,
                    "unsafe use of %s(): it is not innocuous, and trusted_schema is off", name);
    return SQLITE_OK;
}

/* SQLite prefers the application's functions to its own, then an exact number of arguments. */
static int function_rank(const Function *function, Text name, int arg_count) {
    bool exact = function->arg_count == arg_count;
    if (!text_is(name, function->name) || !(exact || function->arg_count < 0 || arg_count < 0))
        return 0;
    return 1 + exact + 2 * !function->builtin;
}

/*
** Finds the function that SQLite would call, or NULL. With `check`, it fails unless an ordinary
** view could make the call. A setting can reverse the preference, so every candidate has to pass.
*/
static int functions_find(Functions *functions, Text name, int arg_count, bool check,
                          const Function **out) {
    TRY(load_functions(functions));
    int best = 0;
    *out = NULL;
    for (size_t i = 0; i < functions->list.count; i++) {
        const Function *function = &functions->list.items[i];
        int rank = function_rank(function, name, arg_count);
        if (rank > 0 && check)
            TRY(function_check_flags(functions, function->name, function->flags));
        if (rank > best) {
            best = rank;
            *out = function;
        }
    }
    return SQLITE_OK;
}

void functions_free(Functions *functions) {
    array_free(&functions->list);
    arena_free(&functions->names);
}

/* ---- One call -------------------------------------------------------------------------------- */

/*
** Notes that a scalar function is used, and whether it may answer otherwise another time. WHERE is
** asked of a row whenever that is read, so it must always give the same answer.
*/
static int note_function(Compiler *compiler, const Function *function, bool varies) {
    varies |= !(function->flags & SQLITE_DETERMINISTIC);
    if (varies && compiler->outer.clause == CLAUSE_WHERE && !compiler->question->stored)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() is not deterministic here, so it could pick other rows another time",
                    function->name);
    compiler->unstable |= varies;
    compiler->foreign |= varies || !function->builtin;
    return SQLITE_OK;
}

/* SQLite calls its date functions deterministic, though some calls read the clock or the zone. */
static bool reads_clock_or_zone(const CallSyntax *syntax) {
    if (!word_among(syntax->name, "date time datetime julianday unixepoch strftime timediff"))
        return false;
    for (int i = 0; i < syntax->args.count; i++)
        if (token_among(syntax->args, i, "'localtime' 'utc' 'now'"))
            return true;
    return text_is(syntax->name, "strftime") && syntax->arg_count == 1;
}

/* No aggregate can stand in a constant, so every name there that can be is the application's. */
static bool is_left_to_application(const Compiler *compiler, Text name) {
    return meaning_is_own(compiler->question ? &compiler->question->meanings : &(Meanings){""},
                          name);
}

/* SQLite has no function for the call. Says why a built-in or a hook of that name does not fit. */
static int check_near_miss(Compiler *compiler, const CallSyntax *syntax) {
    bool builtin = builtin_named(syntax->name) && !is_left_to_application(compiler, syntax->name);
    if (builtin && (syntax->distinct || syntax->ordered))
        return fail(compiler->error, SQLITE_ERROR, "%s() does not take %s", syntax->name.data,
                    syntax->distinct ? "DISTINCT" : "ORDER BY");
    if (builtin || hook_find(compiler->host->hooks, syntax->name, ANY_ARGS))
        return fail(compiler->error, SQLITE_ERROR, "wrong number of arguments to function %s()",
                    syntax->name.data);
    if (syntax->has_over)
        return fail(compiler->error, SQLITE_ERROR, "no such aggregate function: %s",
                    syntax->name.data);
    return SQLITE_OK;
}

int call_check_function(Compiler *compiler, const CallSyntax *syntax, bool *aggregate) {
    const Function *function;
    TRY(functions_find(&compiler->functions, syntax->name, syntax->arg_count, true, &function));
    *aggregate = function && function->aggregate;
    if (!function)
        return check_near_miss(compiler, syntax);
    if (*aggregate)
        return SQLITE_OK;
    if (syntax->has_over)
        return fail(compiler->error, SQLITE_ERROR,
                    "%.*s is no aggregate; put OVER right after the aggregate call that it is for",
                    TEXT_ARGS(call_text(syntax)));
    bool takes_nothing = !syntax->arg_count && !text_is(syntax->name, "pi");
    return note_function(compiler, function, takes_nothing || reads_clock_or_zone(syntax));
}

/* A built-in goes before a hook, and a hook before a function. */
int callee_find(Compiler *compiler, Tokens tokens, int index, Callee *out) {
    CallSyntax *syntax = &out->syntax;
    *out = (Callee){.aggregate = true};
    TRY(call_parse(tokens, index, syntax, compiler->error));
    if (compiler->question && question_reads_neighbour(compiler->question, syntax)) {
        /* The number of rows is part of its range, which is one row. */
        out->builtin = builtin_find(text_of("last"), 1, false);
        syntax->arg_count = 1;
    } else if (!syntax->ordered && !is_left_to_application(compiler, syntax->name)) {
        out->builtin = builtin_find(syntax->name, syntax->arg_count, syntax->distinct);
    }
    if (out->builtin)
        return SQLITE_OK;
    out->hook = hook_find(compiler->host->hooks, syntax->name, syntax->arg_count);
    if (!out->hook && syntax->distinct && syntax->arg_count > 1 && text_is(syntax->name, "count"))
        return fail(compiler->error, SQLITE_ERROR,
                    "count(DISTINCT ...) takes one argument; "
                    "write count(DISTINCT json_array(%.*s))",
                    TEXT_ARGS(tokens_text(syntax->args)));
    if (!out->hook)
        return call_check_function(compiler, syntax, &out->aggregate);
    if (syntax->distinct || syntax->ordered || syntax->arg_count > MAX_ARGS)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() takes at most %d arguments, and neither DISTINCT nor ORDER BY",
                    out->hook->name, MAX_ARGS);
    return function_check_flags(&compiler->functions, out->hook->name, out->hook->flags);
}

/* ---- Other tokens ---------------------------------------------------------------------------- */

static int check_operator(Compiler *compiler, Tokens tokens, int index) {
    Text name = tokens.items[index].value;
    const Function *function = NULL;
    if (token_among(tokens, index,
                    "like glob regexp match -> ->> current_date current_time current_timestamp"))
        TRY(functions_find(&compiler->functions, name, ANY_ARGS, true, &function));
    if (token_is(tokens, index - 1, "COLLATE"))
        compiler->foreign |= !collation_find(name, &(Collation){0});
    return function ? note_function(compiler, function, false) : SQLITE_OK;
}

/* SQLite would end a token such as 0x1like early, and so see an operator that we did not. */
static bool is_number_token(Text text) {
    Value number;
    if (text.size < 3 || lower(text.data[1]) != 'x')
        return number_parse(text, &number);
    return strspn(text.data + 2, "0123456789abcdefABCDEF") == text.size - 2;
}

int token_check(Compiler *compiler, Tokens tokens, int index) {
    const Token *token = &tokens.items[index];
    const char *refused = NULL;
    if (token_among(tokens, index, "SELECT VALUES") ||
        (token_is(tokens, index, "IN") && !token_is(tokens, index + 1, "(")))
        refused = "a subquery";
    else if (token_is(tokens, index, "OVER") && token_is(tokens, index - 1, ")"))
        refused = "OVER, other than after an aggregate call";
    else if (token_among(tokens, index, "? : @ $ #"))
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
    return check_operator(compiler, tokens, index);
}

/* ---- The names that a new definition records ------------------------------------------------- */

/* The application takes a name if it has a function or a hook that fits any call by that name. */
static int is_taken(Functions *functions, const Outputs *outputs, Text name, bool *out) {
    const Host *host = functions->host;
    *out = false;
    for (int i = 0; i < outputs->expression_count; i++) {
        Tokens tokens = outputs->items[i].expression;
        for (int at = 0; at < tokens.count && !*out; at++) {
            CallSyntax call;
            const Function *function = NULL;
            if (!call_starts_at(tokens, at) || !text_same(tokens.items[at].value, name))
                continue;
            TRY(call_parse(tokens, at, &call, functions->error));
            *out = hook_find(host->hooks, name, call.arg_count) != NULL;
            if (!*out && !(host->has_merge && text_is(name, MERGE_FUNCTION)))
                TRY(functions_find(functions, name, call.arg_count, false, &function));
            *out |= function && !function->builtin;
        }
    }
    return SQLITE_OK;
}

static int list_builtins(Functions *functions, const Outputs *outputs, Bytes *list) {
    for (int i = 0; i < outputs->expression_count; i++) {
        Tokens tokens = outputs->items[i].expression;
        for (int at = 0; at < tokens.count; at++) {
            Text name = tokens.items[at].value;
            bool taken;
            if (!call_starts_at(tokens, at) || name_is_reserved(name) ||
                !(builtin_named(name) || name_is_neighbour(name)))
                continue;
            TRY(is_taken(functions, outputs, name, &taken));
            if (!taken)
                TRY(builtin_list_add(list, name));
        }
    }
    return SQLITE_OK;
}

int meanings_find(Host *host, const Outputs *outputs, Arena *arena, Meanings *out, char **error) {
    Functions functions = {.host = host, .error = error};
    Bytes list = {0};
    int rc = list_builtins(&functions, outputs, &list);
    out->builtins = arena_text(arena, (const char *)list.items, list.count);
    array_free(&list);
    functions_free(&functions);
    return rc == SQLITE_OK && !out->builtins ? SQLITE_NOMEM : rc;
}
