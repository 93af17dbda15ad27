/*
** The plans of range_over and of named queries: which of a statement's conditions can save work,
** and what their values select once xFilter has them. over.c computes that selection.
*/
#include "vtab/vtab.h"

/*
** idxStr has three characters for each value of xFilter that follows the function's arguments: what
** the value bounds, its operator as in plan_narrow(), and a space.
*/
enum { ON_ANCHOR = 'r', ON_KEY = 'k', ON_STEPS = 's', ON_TIME = 't' };

/* What a key may equal, other than an expression. */
enum { EQUALS_LIST = ',', EQUALS_LITERAL = '#' };

typedef struct {
    const Named *named;
    sqlite3_index_info *info;
    sqlite3_str *roles;
    int values; /* how many xFilter gets so far */
} OverPlanner;

static int hidden_column(const Named *named, int which) {
    return named->anchor_columns + named->output_count + which;
}

static void pass_to_filter(OverPlanner *planner, int index, char role, char op) {
    planner->info->aConstraintUsage[index].argvIndex = ++planner->values;
    sqlite3_str_appendf(planner->roles, "%c%c ", role, op);
}

/* The index of a usable equality on a column that has this collation, or -1. */
static int find_equal_to(sqlite3_index_info *info, int column, Collation own, bool takes_list) {
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        Collation collation;
        if (constraint->usable && constraint->iColumn == column &&
            constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            collation_find(text_of(sqlite3_vtab_collation(info, i)), &collation) &&
            (column < 0 || collation == COLLATE_BINARY || collation == own) &&
            (takes_list || !sqlite3_vtab_in(info, i, -1)))
            return i;
    }
    return -1;
}

static bool use_anchor(OverPlanner *planner, int column) {
    int index = find_equal_to(planner->info, column, COLLATE_BINARY, true);
    if (index >= 0)
        pass_to_filter(planner, index, ON_ANCHOR, '=');
    return index >= 0;
}

/* The key's columns start at `first`. Only a key of one column takes a list. */
static bool use_key(OverPlanner *planner, int first, int count, const Collation *collations) {
    sqlite3_index_info *info = planner->info;
    for (int part = 0; part < count; part++)
        if (find_equal_to(info, first + part, collations[part], count == 1) < 0)
            return false;
    for (int part = 0; part < count; part++) {
        int i = find_equal_to(info, first + part, collations[part], count == 1);
        bool is_literal = sqlite3_vtab_rhs_value(info, i, &(sqlite3_value *){0}) == SQLITE_OK;
        pass_to_filter(planner, i, ON_KEY,
                       sqlite3_vtab_in(info, i, 1) ? EQUALS_LIST
                       : is_literal                ? EQUALS_LITERAL
                                                   : '=');
    }
    return count > 0;
}

static bool is_on_time_column(const Named *named, sqlite3_index_info *info, int index) {
    int column = info->aConstraint[index].iColumn;
    if (!named)
        return column == OVER_TIME;
    return named->time >= named->key_count && column == named->time &&
           (!named->collation ||
            time_collation_agrees(named->collation, sqlite3_vtab_collation(info, index)));
}

/* Returns how many bounds there are. */
static int use_times(OverPlanner *planner) {
    sqlite3_index_info *info = planner->info;
    const Named *named = planner->named;
    int before = planner->values;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        char op = plan_operator(constraint->op);
        bool on_steps = named && constraint->iColumn == hidden_column(named, VIEW_TIME);
        if (constraint->usable && op && (on_steps || is_on_time_column(named, info, i)) &&
            !sqlite3_vtab_in(info, i, -1))
            pass_to_filter(planner, i, on_steps ? ON_STEPS : ON_TIME, op);
    }
    return planner->values - before;
}

static bool reads_anchors(const Named *named, sqlite3_uint64 used) {
    for (int column = 0; column <= hidden_column(named, VIEW_END); column++) {
        bool of_anchor =
            column < named->anchor_columns ||
            (column >= hidden_column(named, 0) && column != hidden_column(named, VIEW_STATUS));
        if (of_anchor && used >> (column < 63 ? column : 63) & 1)
            return true;
    }
    return false;
}

/* This and the next return how many rows to expect. */
static sqlite3_int64 plan_named(OverPlanner *planner) {
    const Named *named = planner->named;
    if (named->has_rowids && !reads_anchors(named, planner->info->colUsed))
        planner->info->idxNum |= PLAN_BARE;
    if (named->unreadable || (named->has_rowids && use_anchor(planner, -1)))
        return 1;
    sqlite3_int64 rows =
        use_key(planner, 0, named->key_count, named->key_collations) ? 1000 : 1000000;
    return rows / (1 + 2 * use_times(planner));
}

static sqlite3_int64 plan_function(OverPlanner *planner) {
    sqlite3_index_info *info = planner->info;
    bool by_anchor = use_anchor(planner, OVER_ANCHOR);
    bool by_key = !by_anchor && use_key(planner, OVER_KEY, 1, &(Collation){COLLATE_BINARY});
    if (by_key)
        use_times(planner);
    else if (!(info->colUsed & (1 << OVER_KEY | 1 << OVER_TIME | 1 << OVER_END)))
        info->idxNum |= PLAN_BARE;
    if (info->colUsed & 1 << OVER_ANCHOR)
        info->idxNum |= PLAN_NUMBERED;
    info->orderByConsumed =
        info->nOrderBy == 1 && info->aOrderBy[0].iColumn == OVER_ANCHOR && !info->aOrderBy[0].desc;
    return by_anchor ? 1 : by_key ? 1000 : 1000000;
}

int over_best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    const FunctionTable *table = (FunctionTable *)base;
    TRY(function_best_index(base, info));
    if (info->idxNum & LACKS_ARGUMENTS)
        return SQLITE_OK;
    OverPlanner planner = {table->named, info, sqlite3_str_new(NULL), table->signature.arguments};
    info->estimatedRows = table->named ? plan_named(&planner) : plan_function(&planner);
    info->estimatedCost = 1000 + 2 * (double)info->estimatedRows;
    int rc = sqlite3_str_errcode(planner.roles);
    info->idxStr = sqlite3_str_finish(planner.roles);
    info->needToFreeIdxStr = true;
    return rc;
}

/* ---- Reading a plan -------------------------------------------------------------------------- */

static int narrow_selection(const Named *named, char role, char op, sqlite3_value *source,
                            Selection *out, char **error) {
    Value value;
    Wide below, above;
    TRY(value_from_sqlite(source, &value));
    if (!named &&
        !value_is_number(&value)) /* its column has no affinity, so only numbers bound it */
        return SQLITE_OK;
    if (!named || (role == ON_TIME && !named->collation))
        return plan_narrow(op, source, &out->numbers.first, &out->numbers.last);
    bool is_text =
        value.type == VALUE_TEXT && !number_parse(text_trim(value_text(&value)), &(Value){0});
    if (role == ON_STEPS && is_text)
        return fail(error, SQLITE_ERROR,
                    "%s._time is a number, and cannot be compared with %s; write range_time(%s)",
                    named->entry.name, value_quote(&value).text, value_quote(&value).text);
    if (role == ON_STEPS)
        return plan_narrow(op, source, &out->times.first, &out->times.last);
    if (!is_text || !named->time_is_settled ||
        !time_collation_place(named->collation, value_text(&value), &below, &above))
        return SQLITE_OK;
    above += time_collation_slack(named->collation);
    if (op != '<' && op != '(')
        out->times.first = saturate(wide_max(out->times.first, below));
    if (op != '>' && op != ')')
        out->times.last = saturate(wide_min(out->times.last, above));
    return SQLITE_OK;
}

int over_read_selection(const FunctionTable *table, const char *plan, sqlite3_value **argv,
                        Selection *out, char **error) {
    *out = (Selection){
        .is_constant = true, .times = {INT64_MIN, INT64_MAX}, .numbers = {INT64_MIN, INT64_MAX}};
    int key_parts = 0; /* they come one after another */
    for (int i = table->signature.arguments; plan && *plan; plan += 3, i++) {
        if (plan[0] == ON_ANCHOR) {
            out->anchor = argv[i];
        } else if (plan[0] == ON_KEY) {
            out->key = &argv[i - key_parts++];
            out->is_list = plan[1] == EQUALS_LIST;
            out->is_constant &= plan[1] == EQUALS_LITERAL || sqlite3_value_frombind(argv[i]);
        } else {
            TRY(narrow_selection(table->named, plan[0], plan[1], argv[i], out, error));
        }
    }
    return SQLITE_OK;
}
