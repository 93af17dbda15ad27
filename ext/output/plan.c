/*
** Completes a plan once its cells and calls are known, and frees it.
**
** Two things follow from the calls. A cell that raises must spoil just the results whose ranges
** hold its row, so each range gets one more monoid, which finds the first error among the cells
** that it reads. And the ranges that need nothing but built-in monoids can be answered from partial
** aggregates. The layout of those is named by a hash of all that they depend on, so that stored
** ones are used only by a program that would have made the same.
*/
#include "output/internal.h"

/* ---- Terms and errors ------------------------------------------------------------------------ */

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

bool terms_equal(const Term *a, const Term *b) {
    return a->monoid == b->monoid && a->bag == b->bag && a->context == b->context &&
           a->filter == b->filter && a->collation == b->collation && a->parameter == b->parameter &&
           a->arg_count == b->arg_count && memcmp(a->args, b->args, sizeof a->args) == 0;
}

int layout_share(Layout *layout, const Term *term, size_t size, const Term **out) {
    size_t index = 0;
    while (index < layout->count && !terms_equal(&layout->items[index], term))
        index++;
    if (index == layout->count)
        TRY(layout_add(layout, *term, size));
    *out = &layout->items[index];
    return SQLITE_OK;
}

/* The other kinds of call evaluate their arguments themselves, and so meet any error directly. */
static bool call_reads(const Call *call, int cell) {
    if (call->kind != CALL_MONOID && call->kind != CALL_BAG)
        return false;
    bool reads = call->term.filter == cell;
    for (int i = 0; i < call->term.arg_count; i++)
        reads |= call->term.args[i] == cell;
    return reads;
}

static bool range_reads(const Plan *plan, int range, int cell) {
    for (size_t i = 0; i < plan->calls.count; i++)
        if (plan->calls.items[i].range == range && call_reads(&plan->calls.items[i], cell))
            return true;
    return false;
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

static int add_to_partial(Plan *plan, Layout *layout) {
    for (size_t i = 0; i < layout->count; i++) {
        Term *term = &layout->items[i];
        const Term *shared;
        TRY(layout_share(&plan->partial, term, term->size, &shared));
        term->partial_offset = shared->offset;
    }
    return SQLITE_OK;
}

static uint64_t hash_optional_text(const char *text, uint64_t seed) {
    return text ? hash_bytes((Slice){(const uint8_t *)text, strlen(text)}, seed)
                : hash_integer(0, seed);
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

int plan_complete(Plan *plan, const Question *question) {
    for (int i = 0; i < plan->range_count; i++) {
        RangePlan *range = &plan->ranges[i];
        TRY(plan_faults(plan, i));
        range->uses_partials = can_use_partials(plan, i);
        if (!range->uses_partials)
            continue;
        TRY(add_to_partial(plan, &range->monoids));
        TRY(add_to_partial(plan, &range->faults));
    }
    for (size_t i = 0; i < plan->holds.count; i++) { /* so that a search can pass over many rows */
        Hold *hold = &plan->holds.items[i];
        hold->term.size = LATEST_MONOID.size;
        if (plan->ranges[hold->range].uses_partials)
            TRY(add_to_partial(plan, &(Layout){.items = &hold->term, .count = 1}));
    }
    plan->partial_name = hash_columns(plan->members.def, PARTIAL_VERSION);
    if (question_filters_members(question))
        plan->partial_name = hash_sql(plan->where->sql, plan->partial_name);
    for (size_t i = 0; i < plan->partial.count; i++) {
        Term *term = &plan->partial.items[i];
        term->partial_offset = term->offset;
        plan->partial_name = hash_term(plan, term, plan->partial_name);
    }
    return SQLITE_OK;
}

/* Harmless on a plan that is all zero, or half compiled. */
static void plan_free(Plan *plan) {
    for (size_t i = 0; i < plan->calls.count; i++) {
        sqlite3_finalize(plan->calls.items[i].rows);
        sqlite3_finalize(plan->calls.items[i].anchor);
    }
    for (size_t i = 0; i < plan->members.count; i++)
        sqlite3_finalize(plan->members.items[i].alone);
    for (int i = 0; i < plan->range_count; i++) {
        array_free(&plan->ranges[i].monoids);
        array_free(&plan->ranges[i].fallible);
        array_free(&plan->ranges[i].faults);
    }
    for (Expression *alone = plan->expressions; alone; alone = alone->next) {
        sqlite3_finalize(alone->statement);
        array_free(&alone->feed.columns);
    }
    sqlite3_finalize(plan->inputs);
    sqlite3_finalize(plan->outer);
    array_free(&plan->members);
    array_free(&plan->anchors);
    array_free(&plan->tested);
    array_free(&plan->calls);
    array_free(&plan->bags);
    array_free(&plan->holds);
    array_free(&plan->partial);
    arena_free(&plan->arena);
    *plan = (Plan){0};
}

/* ---- Letting go ------------------------------------------------------------------------------ */

void program_pause(Program *program) {
    sqlite3_reset(program->plan.inputs);
    sqlite3_reset(program->plan.outer);
    for (const Expression *alone = program->plan.expressions; alone; alone = alone->next)
        sqlite3_reset(alone->statement);
}

void program_free(Program *program) {
    sqlite3_finalize(program->poll);
    plan_free(&program->plan);
    array_free(&program->feed.columns);
    array_free(&program->outer_feed.columns);
    array_free(&program->anchor_record);
    array_free(&program->partial_text);
    arena_free(&program->scratch);
    *program = (Program){0};
}
