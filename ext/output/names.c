/*
** Decides what the name in a call means: a built-in, a hook, or one of the connection's SQL
** functions; and whether a stored definition may call it.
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

static int load_functions(Functions *functions, char **error) {
    if (functions->loaded)
        return SQLITE_OK;
    sqlite3_stmt *statement = NULL;
    bool row = true;
    int rc = sql_prepare(functions->db, &statement, error, "PRAGMA function_list");
    while (rc == SQLITE_OK && (rc = sql_step(statement, &row, error)) == SQLITE_OK && row)
        rc = add_function(functions, statement);
    sqlite3_finalize(statement);
    TRY(rc);
    if (functions->list.count == 0)
        return fail(error, SQLITE_ERROR, "calls cannot be checked without PRAGMA function_list");
    functions->loaded = true;
    return SQLITE_OK;
}

/* Fails unless an ordinary view could call a function with these flags. */
static int function_check_flags(sqlite3 *db, const char *name, int flags, char **error) {
    int trusted = 0;
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, -1, &trusted);
    if (flags & SQLITE_DIRECTONLY)
        return fail(error, SQLITE_ERROR, "unsafe use of %s(): it is direct-only", name);
    if (!trusted && !(flags & SQLITE_INNOCUOUS))
        return fail(error, SQLITE_ERROR,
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
** Fails unless an ordinary view could make this call. *out is NULL if there is no such function,
** which SQLite will say itself when the call is prepared.
*/
static int functions_check(Functions *functions, Text name, int arg_count, const Function **out,
                           char **error) {
    TRY(load_functions(functions, error));
    int best = 0;
    *out = NULL;
    for (size_t i = 0; i < functions->list.count; i++) {
        const Function *function = &functions->list.items[i];
        int rank = function_rank(function, name, arg_count);
        /* A setting can reverse the preference, so every candidate has to pass. */
        if (rank > 0)
            TRY(function_check_flags(functions->db, function->name, function->flags, error));
        if (rank > best) {
            best = rank;
            *out = function;
        }
    }
    return SQLITE_OK;
}

/* Says whether the application has registered a function that could take this call. */
static int functions_has_own(Functions *functions, Text name, int arg_count, bool *out,
                             char **error) {
    TRY(load_functions(functions, error));
    *out = false;
    for (size_t i = 0; i < functions->list.count; i++) {
        const Function *function = &functions->list.items[i];
        *out |= !function->builtin && function_rank(function, name, arg_count) > 0;
    }
    return SQLITE_OK;
}

void functions_free(Functions *functions) {
    array_free(&functions->list);
    arena_free(&functions->names);
    functions->loaded = false;
}

/* ---- One call -------------------------------------------------------------------------------- */

/*
** Notes that a scalar function is used, and whether it may answer otherwise another time. WHERE is
** asked of a row whenever that is read, so it must always give the same answer.
*/
static int note_function(Compiler *compiler, const Function *function, bool varies) {
    if (!function)
        return SQLITE_OK;
    varies |= !(function->flags & SQLITE_DETERMINISTIC);
    if (varies && compiler->outer.clause == CLAUSE_WHERE && !compiler->program->question->stored)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() is not deterministic here, so it could pick other rows another time",
                    function->name);
    compiler->varies |= varies;
    compiler->plan->varies |= varies;
    compiler->foreign |= varies || !function->builtin;
    return SQLITE_OK;
}

const Hook *call_hook(const Compiler *compiler, const CallSyntax *syntax) {
    return hook_find(compiler->program->host->hooks, syntax->name, syntax->arg_count);
}

/* SQLite calls its date functions deterministic, though some calls read the clock or the zone. */
static bool reads_clock_or_zone(const CallSyntax *syntax) {
    static const char *const DATE_FUNCTIONS[] = {"date",      "time",     "datetime", "julianday",
                                                 "unixepoch", "strftime", "timediff"};
    bool is_date = false, reads = text_is(syntax->name, "strftime") && syntax->arg_count == 1;
    for (size_t i = 0; i < COUNT_OF(DATE_FUNCTIONS); i++)
        is_date |= text_is(syntax->name, DATE_FUNCTIONS[i]);
    for (int i = 0; is_date && i < syntax->args.count; i++)
        reads |= token_is(syntax->args, i, "'localtime'") || token_is(syntax->args, i, "'utc'") ||
                 token_is(syntax->args, i, "'now'");
    return reads;
}

/* SQLite has no function for the call. Says why a built-in or a hook of that name does not fit. */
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

int call_check_function(Compiler *compiler, const CallSyntax *syntax, bool *aggregate) {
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
    bool takes_nothing = !syntax->arg_count && !text_is(syntax->name, "pi");
    return note_function(compiler, function, takes_nothing || reads_clock_or_zone(syntax));
}

bool call_reads_neighbour(const Compiler *compiler, const CallSyntax *syntax) {
    const Question *question = compiler->program->question;
    return question && question_reads_neighbour(question, syntax);
}

/* lag and lead have a range of one row, whose value last() gives. */
const Builtin *call_builtin(const Compiler *compiler, const CallSyntax *syntax) {
    if (call_reads_neighbour(compiler, syntax))
        return builtin_find(text_of("last"), 1, false);
    if (syntax->ordered || meaning_is_own(&compiler->meanings, syntax->name))
        return NULL;
    return builtin_find(syntax->name, syntax->arg_count, syntax->distinct);
}

int call_check(Compiler *compiler, const CallSyntax *syntax, bool *aggregate) {
    const Hook *hook = call_hook(compiler, syntax);
    *aggregate = true;
    if (call_builtin(compiler, syntax))
        return SQLITE_OK;
    if (!hook && syntax->distinct && syntax->arg_count > 1 && text_is(syntax->name, "count"))
        return fail(
            compiler->error, SQLITE_ERROR,
            "count(DISTINCT ...) takes one argument; write count(DISTINCT json_array(%.*s))",
            TEXT_ARGS(tokens_text(syntax->args)));
    if (!hook)
        return call_check_function(compiler, syntax, aggregate);
    if (syntax->distinct || syntax->ordered || syntax->arg_count > MAX_ARGS)
        return fail(compiler->error, SQLITE_ERROR,
                    "%s() takes at most %d arguments, and neither DISTINCT nor ORDER BY",
                    hook->name, MAX_ARGS);
    return function_check_flags(compiler->program->host->db, hook->name, hook->flags,
                                compiler->error);
}

int operator_check(Compiler *compiler, Tokens tokens, int index) {
    static const char *const CALLERS[] = {"like",         "glob",         "regexp",
                                          "match",        "->",           "->>",
                                          "current_date", "current_time", "current_timestamp"};
    for (size_t i = 0; i < COUNT_OF(CALLERS); i++) {
        if (!token_is(tokens, index, CALLERS[i]))
            continue;
        const Function *function;
        TRY(functions_check(&compiler->functions, text_of(CALLERS[i]), ANY_ARGS, &function,
                            compiler->error));
        TRY(note_function(compiler, function, false));
    }
    Collation collation;
    if (token_is(tokens, index - 1, "COLLATE"))
        compiler->foreign |= !collation_find(tokens.items[index].value, &collation);
    return SQLITE_OK;
}

/* ---- The names that a new definition records ------------------------------------------------- */

/* The application takes a name if it has a function or a hook that fits any call by that name. */
static int is_taken(Host *host, Functions *functions, const Outputs *outputs, Text name, bool *out,
                    char **error) {
    *out = false;
    for (int i = 0; i < outputs->expression_count; i++) {
        Tokens tokens = outputs->items[i].expression;
        for (int at = 0; at < tokens.count && !*out; at++) {
            CallSyntax call;
            if (!call_starts_at(tokens, at) || !text_is(tokens.items[at].value, name.data))
                continue;
            TRY(call_parse(tokens, at, &call, error));
            *out = hook_find(host->hooks, name, call.arg_count) != NULL;
            if (!*out && !(host->has_merge && text_is(name, MERGE_FUNCTION)))
                TRY(functions_has_own(functions, name, call.arg_count, out, error));
        }
    }
    return SQLITE_OK;
}

static int list_builtins(Host *host, Functions *functions, const Outputs *outputs, Tokens tokens,
                         Bytes *list, char **error) {
    for (int at = 0; at < tokens.count; at++) {
        Text name = tokens.items[at].value;
        bool taken;
        if (!call_starts_at(tokens, at) || name_is_reserved(name) ||
            !(builtin_named(name) || call_is_neighbour(&(CallSyntax){.name = name})))
            continue;
        TRY(is_taken(host, functions, outputs, name, &taken, error));
        if (!taken)
            TRY(builtin_list_add(list, name));
    }
    return SQLITE_OK;
}

int meanings_find(Host *host, const Outputs *outputs, Arena *arena, Meanings *out, char **error) {
    Functions functions = {.db = host->db};
    Bytes list = {0};
    int rc = SQLITE_OK;
    for (int i = 0; rc == SQLITE_OK && i < outputs->expression_count; i++)
        rc = list_builtins(host, &functions, outputs, outputs->items[i].expression, &list, error);
    out->builtins = arena_text(arena, list.count ? (const char *)list.items : "", list.count);
    array_free(&list);
    functions_free(&functions);
    return rc == SQLITE_OK && !out->builtins ? SQLITE_NOMEM : rc;
}
