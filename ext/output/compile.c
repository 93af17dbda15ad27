/*
** Puts a program together from a question.
**
** Each output is translated, which collects the plan's cells and calls. Then the statements are
** prepared: one that computes the cells of a row, one for each call that scans its range, and one
** for whatever stands around the calls. WHERE, HAVING and each output that uses earlier ones
** get a statement of their own. Last, the program gets the room to run a batch of anchors.
*/
#include "output/internal.h"

/* ---- Outputs --------------------------------------------------------------------------------- */

/* Sets *call if the expression is nothing but an aggregate call, which needs no statement. */
static int find_whole_call(Compiler *compiler, Tokens expression, int *call) {
    *call = -1;
    if (!call_starts_at(expression, 0))
        return SQLITE_OK;
    CallSyntax syntax;
    bool aggregate = false;
    TRY(call_parse(expression, 0, &syntax, compiler->error));
    if (syntax.whole.count == expression.count)
        TRY(call_check(compiler, &syntax, &aggregate));
    return aggregate ? call_add(compiler, &syntax, call) : SQLITE_OK;
}

/* Plans each aggregate call, and writes the SQL around them. */
static int translate_output(Compiler *compiler, Tokens tokens, sqlite3_str *sql, bool *inexact) {
    for (int index = 0, call;;) {
        CallSyntax syntax;
        bool found;
        TRY(translate_to_aggregate(compiler, tokens, &index, SCOPE_OUTPUT, sql, &syntax, &found));
        if (!found)
            return SQLITE_OK;
        TRY(call_add(compiler, &syntax, &call));
        TRY(translate_answer(compiler, call, sql));
        *inexact |= call_is_inexact(&compiler->plan->calls.items[call]);
        index += syntax.whole.count;
    }
}

static bool may_cancel(const Call *call) {
    return call->kind == CALL_MONOID && call->builtin && (call->builtin->flags & CANCELS);
}

/* True if a name in the output may mean an earlier one, as no column has it. */
static bool uses_earlier_output(const Compiler *compiler, int index) {
    const Question *question = compiler->program->question;
    Tokens tokens = question->outputs.items[index].expression;
    for (int i = 0; i < tokens.count; i++)
        if (output_named(question, index, &tokens.items[i]) >= 0 && !call_starts_at(tokens, i) &&
            cells_column(compiler->outer.cells, &tokens.items[i]) == NO_COLUMN)
            return true;
    return false;
}

static int compile_alone(Compiler *compiler, Tokens tokens, FeedBuilder names, OutputPlan *out);

static int translate_outputs(Compiler *compiler, const Outputs *outputs, sqlite3_str *sql) {
    for (int i = 0; i < outputs->count; i++) {
        OutputPlan *output = &compiler->plan->outputs[i];
        Tokens expression = outputs->items[i].expression;
        compiler->varies = false;
        TRY(find_whole_call(compiler, expression, &output->call));
        if (output->call >= 0) {
            output->unstable =
                compiler->varies || may_cancel(&compiler->plan->calls.items[output->call]);
            continue;
        }
        if (uses_earlier_output(compiler, i)) {
            FeedBuilder names = {.cells = compiler->outer.cells, .output_count = i};
            TRY(compile_alone(compiler, expression, names, output));
            continue;
        }
        sqlite3_str_appendall(sql, sqlite3_str_length(sql) ? ", (" : "(");
        TRY(translate_output(compiler, expression, sql, &output->unstable));
        sqlite3_str_appendchar(sql, 1, ')');
        output->unstable |= compiler->varies;
    }
    return SQLITE_OK;
}

/* ---- Statements ------------------------------------------------------------------------------ */

/*
** SQLite reports a missing column in preference to the unknown function whose argument it is. So
** this prepares the statement again with the other side's columns in reach, and fails with whatever
** else is wrong.
*/
static int find_other_cause(Compiler *compiler, const char *select, const StreamDef *other) {
    sqlite3 *db = compiler->program->host->db;
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendf(sql, "SELECT EXISTS (%s) FROM (SELECT NULL", select);
    for (int i = 0; i < other->column_count; i++)
        sqlite3_str_appendf(sql, ", NULL AS \"%w\"", other->columns[i].name);
    sqlite3_str_appendchar(sql, 1, ')');
    sqlite3_stmt *statement = NULL;
    int rc = sql_prepare_built(db, &statement, sql, compiler->error);
    sqlite3_finalize(statement);
    return rc;
}

/* Where anchors and members differ, a column that was not found may be one of the other side's. */
static int explain_missing_column(Compiler *compiler, const FeedBuilder *builder,
                                  const char *select, int rc) {
    static const char MISSING[] = "no such column: ";
    const char *message = *compiler->error;
    if (rc != SQLITE_ERROR || !message || strncmp(message, MISSING, sizeof MISSING - 1) != 0)
        return rc;
    const char *name = message + sizeof MISSING - 1;
    bool outside = builder == &compiler->outer;
    const StreamDef *other = (outside ? &compiler->inner : &compiler->outer)->cells->def;
    if (columns_find(other->columns, other->column_count, text_of(name)) == NO_COLUMN)
        return rc;
    TRY(find_other_cause(compiler, select, other));
    if (builder->clause == CLAUSE_WHERE)
        return fail(compiler->error, rc,
                    "%s; with from it picks the anchors, so filter the other stream's rows with "
                    "FILTER (WHERE ...) on a call",
                    message);
    bool windows = question_has_windows(compiler->program->question);
    if (outside)
        return fail(compiler->error, rc, "%s; outside an aggregate, %s; write last(%s) or the like",
                    message,
                    windows ? "a window has only its key, window_start and window_end"
                            : "a column is the anchor's",
                    name);
    if (windows)
        return fail(compiler->error, rc, "%s; it can be used only outside an aggregate", message);
    return fail(compiler->error, rc,
                "%s; inside an aggregate, a column is the other stream's; write anchor.%s", message,
                name);
}

/* Prepares nothing if there is nothing to select. */
static int prepare_over_feed(Compiler *compiler, FeedBuilder *builder, const char *select,
                             const char *where, sqlite3_stmt **out) {
    Host *host = compiler->program->host;
    Feed *feed = builder->feed;
    if (!select || !*select)
        return SQLITE_OK;
    if (!feed->table[0]) {
        TRY(sqlite3_str_errcode(builder->columns));
        const char *columns = sqlite3_str_value(builder->columns);
        TRY(feed_register(feed, host, columns ? columns : ""));
    }
    char *sql = sqlite3_mprintf("SELECT %s FROM main.%s(?1)%s%s", select, feed->table,
                                where ? " WHERE " : "", where ? where : "");
    int rc = sql ? sql_prepare(host->db, out, compiler->error, "%s", sql) : SQLITE_NOMEM;
    rc = rc == SQLITE_OK ? feed_bind(feed, *out)
                         : explain_missing_column(compiler, builder, sql, rc);
    sqlite3_free(sql);
    return rc;
}

/* With one range and no held value, a cell that raises spoils the same results whichever it is. */
static int prepare_cells(Compiler *compiler) {
    Plan *plan = compiler->plan;
    sqlite3_str *sql = sqlite3_str_new(compiler->program->host->db);
    int computed = 0;
    for (size_t i = 0; i < plan->members.count; i++)
        if (plan->members.items[i].sql)
            sqlite3_str_appendf(sql, "%s%s", computed++ ? ", " : "", plan->members.items[i].sql);
    const char *inputs;
    TRY(compiler_keep(compiler, sql, SQLITE_OK, &inputs));
    TRY(prepare_over_feed(compiler, &compiler->inner, inputs, NULL, &plan->inputs));
    bool matters = computed > 1 && (plan->range_count > 1 || plan->holds.count);
    for (size_t i = 0; matters && i < plan->members.count; i++) {
        Cell *cell = &plan->members.items[i];
        TRY(prepare_over_feed(compiler, &compiler->inner, cell->sql, NULL, &cell->alone));
    }
    return SQLITE_OK;
}

/* A range aggregate also gets its arguments on the anchor, so they need the anchor's columns. */
static int match_anchor_cells(Compiler *compiler) {
    Plan *plan = compiler->plan;
    if (plan->anchor_cells || compiler->outer.cells == &plan->members)
        return SQLITE_OK;
    plan->anchor_cells = arena_object(&plan->arena, sizeof(int) * plan->members.count);
    if (!plan->anchor_cells)
        return SQLITE_NOMEM;
    const StreamDef *anchors = plan->anchors.def;
    for (size_t i = 0; i < plan->members.count; i++) {
        int column = plan->members.items[i].column;
        if (column >= 0)
            column = columns_find(anchors->columns, anchors->column_count,
                                  text_of(plan->members.def->columns[column].name));
        plan->anchor_cells[i] = NO_CELL;
        if (column != NO_COLUMN)
            TRY(cells_share(&plan->anchors, (Cell){.column = column}, &plan->anchor_cells[i]));
    }
    return SQLITE_OK;
}

static int prepare_calls(Compiler *compiler) {
    Plan *plan = compiler->plan;
    for (size_t i = 0; i < plan->calls.count; i++) {
        Call *call = &plan->calls.items[i];
        TRY(prepare_over_feed(compiler, &compiler->inner, call->select, call->where, &call->rows));
        if (call->kind != CALL_RANGE)
            continue;
        TRY(prepare_over_feed(compiler, &compiler->inner, call->select, NULL, &call->anchor));
        TRY(match_anchor_cells(compiler));
    }
    return SQLITE_OK;
}

/* ---- Expressions that have their own statements ---------------------------------------------- */

static void builder_free(FeedBuilder *builder) {
    sqlite3_free(sqlite3_str_finish(builder->columns));
    array_free(&builder->names);
}

static int translate_clause(Compiler *compiler, Tokens tokens, sqlite3_str *sql, bool *inexact) {
    Clause clause = compiler->outer.clause;
    sqlite3_str_appendall(sql, clause == CLAUSE_OUTPUT ? "(" : "CASE WHEN (");
    TRY(clause == CLAUSE_WHERE ? translate(compiler, tokens, SCOPE_OUTPUT, sql)
                               : translate_output(compiler, tokens, sql, inexact));
    sqlite3_str_appendall(sql, clause == CLAUSE_OUTPUT ? ")" : ") THEN 1 ELSE 0 END");
    return SQLITE_OK;
}

/* `names` says what the names outside its aggregates mean, and stands in for the outer builder. */
static int compile_alone(Compiler *compiler, Tokens tokens, FeedBuilder names, OutputPlan *out) {
    sqlite3 *db = compiler->program->host->db;
    Plan *plan = compiler->plan;
    Expression *alone = arena_object(&plan->arena, sizeof *alone);
    if (!alone)
        return SQLITE_NOMEM;
    alone->next = plan->expressions;
    plan->expressions = out->alone = alone;
    FeedBuilder shared = compiler->outer;
    names.feed = &alone->feed;
    names.columns = sqlite3_str_new(db);
    compiler->outer = names;
    compiler->varies = compiler->foreign = false;
    sqlite3_str *sql = sqlite3_str_new(db);
    int rc = translate_clause(compiler, tokens, sql, &out->unstable);
    rc = compiler_keep(compiler, sql, rc, &alone->sql);
    if (rc == SQLITE_OK)
        rc = prepare_over_feed(compiler, &compiler->outer, alone->sql, NULL, &alone->statement);
    out->unstable |= compiler->varies;
    builder_free(&compiler->outer);
    compiler->outer = shared;
    return rc;
}

/* A question whose outputs have been taken away asks only which results exist, so has no HAVING. */
static int compile_conditions(Compiler *compiler, const Outputs *outputs) {
    Plan *plan = compiler->plan;
    OutputPlan where = {0};
    FeedBuilder of_row = {.cells = &plan->tested, .clause = CLAUSE_WHERE};
    FeedBuilder of_result = {
        .cells = compiler->outer.cells, .clause = CLAUSE_HAVING, .output_count = outputs->count};
    int rc =
        outputs->where.count ? compile_alone(compiler, outputs->where, of_row, &where) : SQLITE_OK;
    TRY(error_prefix(compiler->error, rc, "WHERE"));
    plan->where = where.alone;
    plan->where_is_foreign = where.alone && compiler->foreign;
    if (outputs->having.count && outputs->count)
        rc = compile_alone(compiler, outputs->having, of_result, &plan->having);
    return error_prefix(compiler->error, rc, "HAVING");
}

/* ---- The program ----------------------------------------------------------------------------- */

static bool is_direct(const Plan *plan, int output_count) {
    bool direct = plan->calls.count == (size_t)output_count && !plan->having.alone;
    for (int i = 0; direct && i < output_count; i++)
        direct = plan->outputs[i].call == i && call_is_batched(&plan->calls.items[i]);
    return direct;
}

static int start_plan(Plan *plan, const Question *question) {
    plan->members.def = question->members;
    plan->anchors.def = question->anchors;
    plan->tested.def = question->rows;
    plan->outputs =
        arena_object(&plan->arena, sizeof(OutputPlan) * (size_t)question->outputs.count);
    plan->ranges = arena_object(&plan->arena, sizeof(RangePlan) * (size_t)question->range_count);
    if (!plan->outputs || !plan->ranges)
        return SQLITE_NOMEM;
    for (; plan->range_count < question->range_count; plan->range_count++) {
        plan->ranges[plan->range_count].slider = plan->slider_count;
        plan->slider_count += 1 + question->ranges[plan->range_count].exclude_anchor;
    }
    return SQLITE_OK;
}

static int compile_outputs(Compiler *compiler, const Question *question) {
    Plan *plan = compiler->plan;
    TRY(start_plan(plan, question));
    sqlite3_str *sql = sqlite3_str_new(compiler->program->host->db);
    const char *outer;
    TRY(compiler_keep(compiler, sql, translate_outputs(compiler, &question->outputs, sql), &outer));
    TRY(compile_conditions(compiler, &question->outputs));
    /* The first cell is what tells a row from a placeholder, so there has to be one. */
    if (plan->members.count == 0)
        TRY(cells_share(&plan->members, (Cell){.column = NO_COLUMN}, &(int){0}));
    TRY(prepare_cells(compiler));
    TRY(prepare_calls(compiler));
    TRY(prepare_over_feed(compiler, &compiler->outer, outer, NULL, &plan->outer));
    plan->direct = is_direct(plan, question->outputs.count);
    return plan_complete(plan, question);
}

static int make_batch_room(Program *program) {
    Plan *plan = &program->plan;
    size_t states_size = sizeof(Value), answers_size = sizeof(Value) * plan->calls.count;
    for (int i = 0; i < plan->range_count; i++)
        states_size += plan->ranges[i].monoids.size;
    size_t fit = 1 + BATCH_BYTES / (states_size + answers_size);
    program->batch_size = fit < BATCH_RANGES ? fit : BATCH_RANGES;
    program->answers = arena_object(&plan->arena, answers_size * program->batch_size);
    program->spare = arena_object(&plan->arena, states_size + plan->partial.size);
    program->states = arena_object(&plan->arena, sizeof(uint8_t *) * (size_t)plan->range_count);
    uint8_t *states = arena_object(&plan->arena, states_size * program->batch_size);
    program->frames =
        arena_object(&plan->arena, sizeof(Frame) * plan->holds.count * program->batch_size);
    if (!program->frames || !program->answers || !program->spare || !program->states || !states)
        return SQLITE_NOMEM;
    for (int i = 0; i < plan->range_count; i++) {
        program->states[i] = states;
        states += plan->ranges[i].monoids.size * program->batch_size;
    }
    return SQLITE_OK;
}

static int make_program_room(Program *program) {
    Plan *plan = &program->plan;
    Arena *arena = &plan->arena;
    size_t columns = (size_t)plan->members.columns_read + (size_t)plan->anchors.columns_read +
                     (size_t)plan->tested.columns_read;
    program->record = arena_object(arena, sizeof(Value) * columns);
    program->values = arena_object(arena, sizeof(Value) * ((size_t)program->output_count + 1));
    program->member = arena_object(arena, sizeof(Slot) + sizeof(Value) * plan->members.count);
    program->anchor = arena_object(arena, sizeof(Slot) + sizeof(Value) * plan->anchors.count);
    program->tested = arena_object(arena, sizeof(Slot) + sizeof(Value) * plan->tested.count);
    if (!program->record || !program->values || !program->member || !program->anchor ||
        !program->tested)
        return SQLITE_NOMEM;
    program->direct = plan->direct;
    return make_batch_room(program);
}

/* A constant has no question. No aggregate can stand in it, so every name is the application's. */
static Compiler compiler_of(Program *program, char **error) {
    sqlite3 *db = program->host->db;
    const Question *question = program->question;
    Plan *plan = &program->plan;
    bool anchors_apart = question && question->shape != SHAPE_ROWS;
    return (Compiler){.program = program,
                      .plan = plan,
                      .meanings = question ? question->meanings : (Meanings){""},
                      .functions = {.db = db},
                      .inner = {&program->feed, &plan->members, .columns = sqlite3_str_new(db)},
                      .outer = {&program->outer_feed,
                                anchors_apart ? &plan->anchors : &plan->members,
                                .columns = sqlite3_str_new(db)},
                      .error = error};
}

static void compiler_free(Compiler *compiler) {
    functions_free(&compiler->functions);
    builder_free(&compiler->inner);
    builder_free(&compiler->outer);
}

int program_compile(Program *program, Host *host, const Question *question, char **error) {
    *program =
        (Program){.host = host, .question = question, .output_count = question->outputs.count};
    Compiler compiler = compiler_of(program, error);
    int rc = compile_outputs(&compiler, question);
    compiler_free(&compiler);
    return rc == SQLITE_OK ? make_program_room(program) : rc;
}

int constant_prepare(Host *host, Tokens expression, sqlite3_stmt **out, char **error) {
    Program program = {.host = host};
    Compiler compiler = compiler_of(&program, error);
    int rc = compiler_constant(&compiler, expression, out);
    compiler_free(&compiler);
    program_free(&program);
    return rc;
}
