/*
** Puts a program together from a question, and frees it.
**
** Each output is translated, which collects the plan's cells and calls. Then the statements are
** prepared: one that computes the cells of a row, one for each call that scans its range, and one
** for whatever stands around the calls. WHERE, HAVING and each output that uses earlier ones
** get a statement of their own. Last, the program gets the room to run a batch of anchors.
**
** Two things follow from the calls. A cell that raises must spoil just the results whose ranges
** hold its row, so each range gets one more monoid, which finds the first error among the cells
** that it reads. And the ranges that need nothing but built-in monoids can be answered from partial
** aggregates. The layout of those is named by a hash of all that they depend on, so that stored
** ones are used only by a program that would have made the same.
*/
#include "output/internal.h"

/* ---- Statements ------------------------------------------------------------------------------ */

/*
** SQLite reports a missing column in preference to the unknown function whose argument it is. So
** this prepares the statement again with the other side's columns in reach, and fails with whatever
** else is wrong.
*/
static int find_other_cause(Compiler *compiler, const char *select, const StreamDef *other) {
    sqlite3 *db = compiler->host->db;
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
static int explain_missing_column(Compiler *compiler, const NameScope *names, const char *select,
                                  int rc) {
    static const char MISSING[] = "no such column: ";
    const char *message = *compiler->error;
    if (rc != SQLITE_ERROR || !message || strncmp(message, MISSING, sizeof MISSING - 1) != 0)
        return rc;
    const char *name = message + sizeof MISSING - 1;
    bool outside = names != &compiler->inner;
    const StreamDef *other = (outside ? &compiler->inner : &compiler->outer)->cells->def;
    if (columns_find(other->columns, other->column_count, text_of(name)) == NO_COLUMN)
        return rc;
    TRY(find_other_cause(compiler, select, other));
    if (names->clause == CLAUSE_WHERE)
        return fail(compiler->error, rc,
                    "%s; with from it picks the anchors, so filter the other stream's rows with "
                    "FILTER (WHERE ...) on a call",
                    message);
    bool windows = question_has_windows(compiler->question);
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

/* Prepares nothing if there is nothing to select. The statement belongs to the plan. */
static int prepare_over_feed(Compiler *compiler, const NameScope *names, const char *select,
                             const char *where, sqlite3_stmt **out) {
    Plan *plan = compiler->plan;
    const char *sql;
    if (!select || !*select)
        return SQLITE_OK;
    if (!names->feed->table[0])
        TRY(feed_register(names->feed, compiler->host));
    TRY(compiler_format(compiler, &sql, "SELECT %s FROM main.%s(?1)%s%s", select,
                        names->feed->table, where ? " WHERE " : "", where ? where : ""));
    TRY(array_reserve(&plan->statements, plan->statements.count + 1));
    int rc = sql_prepare(compiler->host->db, out, compiler->error, "%s", sql);
    if (rc != SQLITE_OK)
        return explain_missing_column(compiler, names, sql, rc);
    plan->statements.items[plan->statements.count++] = *out;
    return sqlite3_bind_pointer(*out, 1, names->feed, FEED_POINTER_TYPE, NULL);
}

/* With one range and no held value, a cell that raises spoils the same results whichever it is. */
static int prepare_cells(Compiler *compiler) {
    Plan *plan = compiler->plan;
    sqlite3_str *sql = sqlite3_str_new(compiler->host->db);
    int computed = 0;
    for (size_t i = 0; i < plan->members.count; i++)
        if (plan->members.items[i].sql)
            sqlite3_str_appendf(sql, "%s%s", computed++ ? ", " : "", plan->members.items[i].sql);
    const char *inputs;
    TRY(arena_finish_text(&plan->arena, sql, &inputs));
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

/* ---- Outputs and conditions ------------------------------------------------------------------ */

/* Gives the names a new expression's feed, and makes them the ones outside aggregates. */
static int start_expression(Compiler *compiler, NameScope names, Expression **out) {
    Plan *plan = compiler->plan;
    *out = arena_object(&plan->arena, sizeof **out);
    if (!*out)
        return SQLITE_NOMEM;
    (*out)->next = plan->expressions;
    plan->expressions = *out;
    compiler->outer = names;
    compiler->outer.feed = &(*out)->feed;
    return SQLITE_OK;
}

/* For an expression whose names mean other things than those of the outputs that share a statement.
 */
static int compile_alone(Compiler *compiler, Tokens tokens, NameScope names, Expression **out) {
    NameScope shared = compiler->outer;
    TRY(start_expression(compiler, names, out));
    Expression *alone = *out;
    compiler->unstable = compiler->foreign = false;
    TRY(translate(compiler, tokens, SCOPE_OUTPUT, &alone->sql));
    if (names.clause != CLAUSE_OUTPUT)
        TRY(compiler_format(compiler, &alone->sql, "CASE WHEN %s THEN 1 ELSE 0 END", alone->sql));
    TRY(prepare_over_feed(compiler, &compiler->outer, alone->sql, NULL, &alone->statement));
    compiler->outer = shared;
    return SQLITE_OK;
}

/* An output that is neither a call nor alone is added to `shared`. */
static int compile_output(Compiler *compiler, int index, sqlite3_str *shared) {
    const Output *written = &compiler->question->outputs.items[index];
    OutputPlan *output = &compiler->plan->outputs[index];
    const char *sql;
    compiler->unstable = false;
    compiler->floor = written->added ? written->floor : INT64_MIN;
    TRY(translate_whole_call(compiler, written->expression, &output->call));
    if (output->call >= 0) {
        const Call *call = &compiler->plan->calls.items[output->call];
        compiler->unstable |=
            call->kind == CALL_MONOID && call->builtin && (call->builtin->flags & CANCELS);
    } else if (uses_earlier_output(compiler, index)) {
        NameScope names = {.cells = compiler->outer.cells, .output_count = index};
        TRY(compile_alone(compiler, written->expression, names, &output->alone));
    } else {
        TRY(translate(compiler, written->expression, SCOPE_OUTPUT, &sql));
        sqlite3_str_appendf(shared, "%s%s", sqlite3_str_length(shared) ? ", " : "", sql);
    }
    output->unstable = compiler->unstable;
    return SQLITE_OK;
}

static int compile_outputs(Compiler *compiler) {
    Plan *plan = compiler->plan;
    bool anchors_apart = compiler->question->shape != SHAPE_ROWS;
    NameScope names = {.cells = anchors_apart ? &plan->anchors : &plan->members};
    TRY(start_expression(compiler, names, &plan->outer));
    sqlite3_str *shared = sqlite3_str_new(compiler->host->db);
    int rc = SQLITE_OK;
    for (int i = 0; rc == SQLITE_OK && i < compiler->question->outputs.count; i++)
        rc = compile_output(compiler, i, shared);
    int kept = arena_finish_text(&plan->arena, shared, &plan->outer->sql);
    return rc == SQLITE_OK ? kept : rc;
}

/* A question whose outputs have been taken away asks only which results exist, so has no HAVING. */
static int compile_conditions(Compiler *compiler, const Outputs *outputs) {
    Plan *plan = compiler->plan;
    compiler->floor = INT64_MIN;
    if (outputs->where.count) {
        NameScope names = {.cells = &plan->tested, .clause = CLAUSE_WHERE};
        int rc = compile_alone(compiler, outputs->where, names, &plan->where);
        TRY(error_prefix(compiler->error, rc, "WHERE"));
        plan->where_is_foreign = compiler->foreign;
    }
    if (outputs->having.count && outputs->count) {
        NameScope names = {NULL, compiler->outer.cells, CLAUSE_HAVING, outputs->count};
        int rc = compile_alone(compiler, outputs->having, names, &plan->having.alone);
        TRY(error_prefix(compiler->error, rc, "HAVING"));
        plan->having.unstable = compiler->unstable;
    }
    return SQLITE_OK;
}

/* ---- Cells that raise ------------------------------------------------------------------------ */

/* The fault monoid keeps the first error among some cells. Its term's context is their CellSet. */
static void fault_merge(const Term *term, void *state, const void *later) {
    (void)term;
    if (((Value *)state)->type != VALUE_ERROR && ((const Value *)later)->type == VALUE_ERROR)
        *(Value *)state = *(const Value *)later;
}

static void fault_add(const Term *term, void *state, const Value *row) {
    const CellSet *cells = term->context;
    for (size_t i = 0; i < cells->count; i++)
        fault_merge(term, state, &row[cells->items[i]]);
}

DEFINE_MONOID_WITH_VALUES(FAULT_MONOID, sizeof(Value), 1, fault_add, fault_merge);

/* The other kinds of call evaluate their arguments themselves, and so meet any error directly. */
static bool range_reads(const Plan *plan, int range, int cell) {
    bool reads = false;
    for (size_t i = 0; i < plan->calls.count; i++) {
        const Call *call = &plan->calls.items[i];
        if (call->range != range || (call->kind != CALL_MONOID && call->kind != CALL_BAG))
            continue;
        reads |= call->term.filter == cell;
        for (int arg = 0; arg < call->term.arg_count; arg++)
            reads |= call->term.args[arg] == cell;
    }
    return reads;
}

static bool cell_sets_equal(const CellSet *a, const CellSet *b) {
    return a->count == b->count && memcmp(a->items, b->items, a->count * sizeof(int)) == 0;
}

static int plan_faults(Plan *plan, int index) {
    RangePlan *range = &plan->ranges[index];
    for (int i = 0; (size_t)i < plan->members.count; i++) {
        const Cell *cell = &plan->members.items[i];
        if ((cell->sql || cell->numeric_for) && range_reads(plan, index, i))
            TRY(array_push(&range->fallible, i));
    }
    if (range->fallible.count == 0)
        return SQLITE_OK;
    /* Ranges that read the same cells use one set, so that a partial has one term for all. */
    const RangePlan *first = plan->ranges;
    while (!cell_sets_equal(&first->fallible, &range->fallible))
        first++;
    Term term = {.monoid = &FAULT_MONOID, .context = &first->fallible, .filter = NO_CELL};
    return layout_add(&range->faults, term, FAULT_MONOID.size);
}

/* ---- Partial aggregates ---------------------------------------------------------------------- */

/* A cell that another connection might compute otherwise must not go into what is stored. */
static bool can_use_partials(const Plan *plan, int index) {
    const CellSet *fallible = &plan->ranges[index].fallible;
    for (size_t i = 0; i < plan->calls.count; i++)
        if (plan->calls.items[i].range == index && !call_is_batched(&plan->calls.items[i]))
            return false;
    for (size_t i = 0; i < fallible->count; i++)
        if (plan->members.items[fallible->items[i]].foreign)
            return false;
    return true;
}

static int add_to_partial(Plan *plan, Term *terms, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Term shared = terms[i];
        TRY(layout_share(&plan->partial, &shared, shared.size));
        terms[i].partial_offset = shared.offset;
    }
    return SQLITE_OK;
}

static uint64_t hash_optional_text(const char *text, uint64_t seed) {
    return text ? hash_string(text, seed) : hash_integer(0, seed);
}

static uint64_t hash_columns(const StreamDef *def, uint64_t hash) {
    for (const Column *column = def->columns; column < def->columns + def->column_count; column++) {
        hash = hash_optional_text(column->name, hash);
        hash = hash_integer(column->affinity, hash_integer(column->collation, hash));
    }
    hash = hash_integer((uint64_t)def->key_count, hash_integer((uint64_t)def->time, hash));
    return hash_integer(def->scale.kind, hash_integer((uint64_t)def->scale.unit, hash));
}

/* What SQLite computes may differ from one of its releases to the next. */
static uint64_t hash_sql(const char *sql, uint64_t hash) {
    return hash_optional_text(sql, hash_integer((uint64_t)sqlite3_libversion_number(), hash));
}

static uint64_t hash_cell(const Plan *plan, int index, uint64_t hash) {
    if (index == NO_CELL)
        return hash_integer(0, hash);
    const Cell *cell = &plan->members.items[index];
    if (cell->sql)
        hash = hash_sql(cell->sql, hash);
    return hash_optional_text(cell->numeric_for, hash_integer((uint64_t)cell->column, hash));
}

/* A monoid's address differs between processes, so it goes by the name of a call that uses it. */
static const char *monoid_name(const Plan *plan, const Monoid *monoid) {
    for (size_t i = 0; i < plan->calls.count; i++)
        if (plan->calls.items[i].builtin && plan->calls.items[i].term.monoid == monoid)
            return plan->calls.items[i].builtin->name;
    return NULL;
}

static uint64_t hash_term(const Plan *plan, const Term *term, uint64_t hash) {
    hash = hash_optional_text(monoid_name(plan, term->monoid), hash_integer(term->size, hash));
    hash = hash_integer(term->collation, hash_integer(real_bits(term->parameter), hash));
    hash = hash_cell(plan, term->filter, hash);
    for (int i = 0; i < term->arg_count; i++)
        hash = hash_cell(plan, term->args[i], hash);
    const CellSet *fallible = term->monoid == &FAULT_MONOID ? term->context : NULL;
    for (size_t i = 0; fallible && i < fallible->count; i++)
        hash = hash_cell(plan, fallible->items[i], hash);
    return hash;
}

static int plan_partials(Plan *plan, const Question *question) {
    for (int i = 0; i < plan->range_count; i++) {
        RangePlan *range = &plan->ranges[i];
        range->uses_partials = can_use_partials(plan, i);
        if (!range->uses_partials)
            continue;
        TRY(add_to_partial(plan, range->monoids.items, range->monoids.count));
        TRY(add_to_partial(plan, range->faults.items, range->faults.count));
    }
    for (size_t i = 0; i < plan->holds.count; i++) { /* so that a search can pass over many rows */
        Hold *hold = &plan->holds.items[i];
        hold->term.size = LATEST_MONOID.size;
        if (plan->ranges[hold->range].uses_partials)
            TRY(add_to_partial(plan, &hold->term, 1));
    }
    plan->partial_name = hash_columns(plan->members.def, PARTIAL_VERSION);
    if (question_filters_members(question))
        plan->partial_name = hash_sql(plan->where->sql, plan->partial_name);
    for (size_t i = 0; i < plan->partial.count; i++) {
        Term *term = &plan->partial.items[i];
        term->partial_offset = term->offset;
        plan->partial_name = hash_term(plan, term, plan->partial_name);
        for (size_t value = 0; value < (size_t)term->monoid->values; value++)
            TRY(array_push(&plan->kept, term->offset + value * sizeof(Value)));
    }
    return SQLITE_OK;
}

/* ---- The program ----------------------------------------------------------------------------- */

/* For numbers with no unit, the steps in 1. */
static double steps_per_second(const TimeScale *scale) {
    int64_t nanoseconds = time_scale_step(scale);
    return nanoseconds ? 1e9 / (double)nanoseconds : (double)time_scale_steps_per_number(scale);
}

static int start_plan(Plan *plan, const Question *question) {
    plan->members.def = question->members;
    plan->anchors.def = question->anchors;
    plan->tested.def = question->rows;
    plan->second = steps_per_second(&question->members->scale);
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

static int compile_plan(Compiler *compiler, Plan *plan, const Question *question) {
    TRY(start_plan(plan, question));
    TRY(compile_outputs(compiler));
    TRY(compile_conditions(compiler, &question->outputs));
    /* The first cell is what tells a row from a placeholder, so there has to be one. */
    if (plan->members.count == 0)
        TRY(cells_share(&plan->members, (Cell){.column = NO_COLUMN}, &(int){0}));
    TRY(prepare_cells(compiler));
    TRY(prepare_calls(compiler));
    TRY(prepare_over_feed(compiler, &compiler->outer, plan->outer->sql, NULL,
                          &plan->outer->statement));
    for (int i = 0; i < plan->range_count; i++)
        TRY(plan_faults(plan, i));
    return plan_partials(plan, question);
}

static bool is_direct(const Plan *plan, int output_count) {
    bool direct = plan->calls.count == (size_t)output_count && !plan->having.alone;
    for (int i = 0; direct && i < output_count; i++)
        direct = plan->outputs[i].call == i && call_is_batched(&plan->calls.items[i]);
    return direct;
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
    program->direct = is_direct(plan, program->output_count);
    return make_batch_room(program);
}

static Compiler compiler_of(Program *program, char **error) {
    return (Compiler){.host = program->host,
                      .question = program->question,
                      .plan = &program->plan,
                      .functions = {.host = program->host, .error = error},
                      .inner = {.feed = &program->feed, .cells = &program->plan.members},
                      .error = error};
}

int program_compile(Program *program, Host *host, const Question *question, char **error) {
    *program =
        (Program){.host = host, .question = question, .output_count = question->outputs.count};
    Compiler compiler = compiler_of(program, error);
    int rc = compile_plan(&compiler, &program->plan, question);
    functions_free(&compiler.functions);
    return rc == SQLITE_OK ? make_program_room(program) : rc;
}

int constant_prepare(Host *host, Tokens expression, sqlite3_stmt **out, char **error) {
    Program program = {.host = host};
    Compiler compiler = compiler_of(&program, error);
    int rc = compiler_constant(&compiler, expression, out);
    functions_free(&compiler.functions);
    program_free(&program);
    return rc;
}

void program_pause(Program *program) {
    sqlite3_reset(program->plan.inputs);
    for (const Expression *each = program->plan.expressions; each; each = each->next)
        sqlite3_reset(each->statement);
}

void program_free(Program *program) {
    Plan *plan = &program->plan;
    sqlite3_finalize(program->poll);
    for (size_t i = 0; i < plan->statements.count; i++)
        sqlite3_finalize(plan->statements.items[i]);
    for (int i = 0; i < plan->range_count; i++) {
        array_free(&plan->ranges[i].monoids);
        array_free(&plan->ranges[i].fallible);
        array_free(&plan->ranges[i].faults);
    }
    for (Expression *each = plan->expressions; each; each = each->next)
        array_free(&each->feed.columns);
    array_free(&plan->statements);
    array_free(&plan->members);
    array_free(&plan->anchors);
    array_free(&plan->tested);
    array_free(&plan->calls);
    array_free(&plan->bags);
    array_free(&plan->holds);
    array_free(&plan->partial);
    array_free(&plan->kept);
    arena_free(&plan->arena);
    array_free(&program->feed.columns);
    array_free(&program->anchor_record);
    array_free(&program->partial_text);
    arena_free(&program->scratch);
    *program = (Program){0};
}
