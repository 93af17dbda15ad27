/* Puts a program together from its outputs, and prepares its statements. */
#include "base/sql.h"
#include "base/tuning.h"
#include "output/compiler.h"

/* The fault monoid keeps the first cell that raised. */
static void fault_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (((Value *)state)->type != VALUE_ERROR && ((const Value *)later)->type == VALUE_ERROR)
        *(Value *)state = *(const Value *)later;
}

static void fault_add(const Term *term, void *state, const Value *row) {
    const Program *program = term->context;
    for (size_t i = 0; i < program->cells.count; i++)
        fault_merge(term, state, &row[i]);
}

DEFINE_MONOID(FAULT_MONOID, sizeof(Value), fault_add, fault_merge);

/* Sets *call if the expression is nothing but an aggregate call, which needs no statement. */
static int find_whole_call(Compiler *compiler, Tokens expression, int *call) {
    *call = -1;
    if (!token_is_name(expression, 0) || expression.items[0].kind == TOKEN_STRING ||
        !token_is(expression, 1, "("))
        return SQLITE_OK;
    CallSyntax syntax;
    bool aggregate = false;
    TRY(call_parse(expression, 0, &syntax, compiler->error));
    if (syntax.whole.count == expression.count)
        TRY(call_check(compiler, &syntax, &aggregate));
    return aggregate ? call_add(compiler, &syntax, call) : SQLITE_OK;
}

static int translate_outputs(Compiler *compiler, const Outputs *outputs, sqlite3_str *sql) {
    int *calls = compiler->program->output_calls;
    for (int i = 0; i < outputs->count; i++) {
        Tokens expression = outputs->items[i].expression;
        TRY(find_whole_call(compiler, expression, &calls[i]));
        if (calls[i] >= 0)
            continue;
        sqlite3_str_appendall(sql, sqlite3_str_length(sql) ? ", (" : "(");
        TRY(translate(compiler, expression, SCOPE_OUTPUT, sql));
        sqlite3_str_appendchar(sql, 1, ')');
    }
    return SQLITE_OK;
}

/* Prepares nothing if there is nothing to select. */
static int prepare(Compiler *compiler, const char *select, const char *where, sqlite3_stmt **out) {
    Program *program = compiler->program;
    if (!select || !*select)
        return SQLITE_OK;
    if (!program->feed.table[0]) {
        TRY(sqlite3_str_errcode(compiler->feed_columns));
        const char *columns = sqlite3_str_value(compiler->feed_columns);
        TRY(feed_register(&program->feed, program->host, columns ? columns : ""));
    }
    TRY(sql_prepare(program->host->db, out, compiler->error, "SELECT %s FROM main.%s(?1)%s%s",
                    select, program->feed.table, where ? " WHERE " : "", where ? where : ""));
    return feed_bind(&program->feed, *out);
}

static int prepare_statements(Compiler *compiler, const char *outer) {
    Program *program = compiler->program;
    sqlite3_str *sql = sqlite3_str_new(program->host->db);
    for (size_t i = 0; i < program->cells.count; i++)
        if (program->cells.items[i].sql)
            sqlite3_str_appendf(sql, "%s%s", sqlite3_str_length(sql) ? ", " : "",
                                program->cells.items[i].sql);
    const char *inputs;
    TRY(compiler_keep(compiler, sql, SQLITE_OK, &inputs));
    TRY(prepare(compiler, inputs, NULL, &program->inputs));
    for (size_t i = 0; i < program->calls.count; i++) {
        Call *call = &program->calls.items[i];
        TRY(prepare(compiler, call->select, call->where, &call->rows));
        if (call->kind == CALL_RANGE)
            TRY(prepare(compiler, call->select, NULL, &call->anchor));
    }
    return prepare(compiler, outer, NULL, &program->outer);
}

static bool is_direct(const Program *program) {
    bool direct = program->calls.count == (size_t)program->output_count;
    for (int i = 0; direct && i < program->output_count; i++)
        direct = program->output_calls[i] == i && call_is_batched(&program->calls.items[i]);
    return direct;
}

static int make_room(Program *program) {
    Arena *arena = &program->arena;
    size_t state_size = program->monoids.size + sizeof(Value);
    size_t answers_size = sizeof(Value) * program->calls.count;
    size_t fit = 1 + BATCH_BYTES / (state_size + answers_size);
    program->batch_size = fit < BATCH_RANGES ? fit : BATCH_RANGES;
    program->states = arena_object(arena, state_size * program->batch_size);
    program->answers = arena_object(arena, answers_size * program->batch_size);
    program->record = arena_object(arena, sizeof(Value) * (size_t)program->columns_read);
    program->values = arena_object(arena, sizeof(Value) * (size_t)program->output_count);
    program->spare = arena_object(arena, state_size);
    if (!program->states || !program->answers || !program->record || !program->values ||
        !program->spare)
        return SQLITE_NOMEM;
    Term faults = {.monoid = &FAULT_MONOID, .context = program, .filter = NO_CELL};
    return layout_add(&program->faults, faults, FAULT_MONOID.size);
}

static int compile(Compiler *compiler, const Outputs *outputs) {
    Program *program = compiler->program;
    program->output_calls = arena_object(&program->arena, sizeof(int) * (size_t)outputs->count);
    if (!program->output_calls)
        return SQLITE_NOMEM;
    sqlite3_str *sql = sqlite3_str_new(program->host->db);
    const char *outer;
    TRY(compiler_keep(compiler, sql, translate_outputs(compiler, outputs, sql), &outer));
    TRY(prepare_statements(compiler, outer));
    program->direct = is_direct(program);
    return make_room(program);
}

static Compiler compiler_of(Program *program, char **error) {
    sqlite3 *db = program->host->db;
    return (Compiler){.program = program,
                      .functions = {.db = db},
                      .feed_columns = sqlite3_str_new(db),
                      .error = error};
}

static void compiler_free(Compiler *compiler) {
    functions_free(&compiler->functions);
    sqlite3_free(sqlite3_str_finish(compiler->feed_columns));
    array_free(&compiler->feed_names);
}

int program_compile(Program *program, Host *host, const StreamDef *stream, const Outputs *outputs,
                    char **error) {
    *program = (Program){.host = host, .stream = stream, .output_count = outputs->count};
    Compiler compiler = compiler_of(program, error);
    int rc = compile(&compiler, outputs);
    compiler_free(&compiler);
    return rc;
}

int constant_prepare(Host *host, Tokens expression, sqlite3_stmt **out, char **error) {
    Program program = {.host = host};
    Compiler compiler = compiler_of(&program, error);
    int rc = compiler_constant(&compiler, expression, out);
    compiler_free(&compiler);
    program_free(&program);
    return rc;
}

void program_free(Program *program) {
    for (size_t i = 0; i < program->calls.count; i++) {
        sqlite3_finalize(program->calls.items[i].rows);
        sqlite3_finalize(program->calls.items[i].anchor);
    }
    sqlite3_finalize(program->inputs);
    sqlite3_finalize(program->outer);
    array_free(&program->cells);
    array_free(&program->calls);
    array_free(&program->monoids);
    array_free(&program->bags);
    array_free(&program->faults);
    array_free(&program->feed.columns);
    arena_free(&program->scratch);
    arena_free(&program->arena);
    *program = (Program){0};
}
