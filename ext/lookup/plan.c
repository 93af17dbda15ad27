/*
** Turns a query's constraints and order into a plan. request.c gives it its values.
**
** The plan's number has the access and the direction. Its string, which EXPLAIN QUERY PLAN shows,
** says the same in words. It ends with two characters in brackets for each argument of xFilter: its
** role, and its operator, in which ( is <= and ) is >=.
*/
#include "lookup/internal.h"

#include <math.h>

enum { ROWID_COLUMN = -1, NO_CONSTRAINT = -1 };

/* ---- Columns --------------------------------------------------------------------------------- */

/* SQLite's number for one of the definition's columns. */
static int number_of(const LookupTable *table, int column) {
    return table->view ? column : table->def->columns[column].position;
}

static bool is_window_end(const LookupTable *table, int column) {
    return table_has_windows(table) && column == table->def->key_count + WINDOW_END;
}

static bool is_text_time(const LookupTable *table, int column) {
    const StreamDef *def = table->def;
    return table->collation &&
           (column == def->time ||
            (def->has_bounds && text_is(text_of(def->columns[column].name), "window_end")));
}

void plan_declare(const LookupTable *table, int column, sqlite3_str *sql) {
    column_declare(sql, table->def->columns[column].name, &table->def->columns[column]);
    if (is_text_time(table, column))
        sqlite3_str_appendf(sql, " COLLATE %s", table->collation->name);
}

/* The role of a bound on the column that SQLite gives this number. */
static char role_of(const LookupTable *table, int number) {
    const View *view = table->view;
    char shown = (char)(table->collation                          ? ROLE_TEXT
                        : table->def->scale.kind == SCALE_INTEGER ? ROLE_INTEGER
                                                                  : ROLE_NONE);
    if (number == ROWID_COLUMN)
        return ROLE_ROWID;
    if (number == (view ? view_hidden_column(view, VIEW_TIME) : table->def->column_count))
        return ROLE_STEPS;
    if (table_has_windows(table) && number == view_hidden_column(view, VIEW_END))
        return ROLE_STEPS + ROLE_END;
    if (shown && is_window_end(table, number))
        return (char)(shown + ROLE_END);
    return (char)(number == number_of(table, table->def->time) ? shown : ROLE_NONE);
}

/* Numbers sort before all text, whatever their time. */
static bool mixes_numbers_and_text(const LookupTable *table) {
    const StreamDef *def = table->def;
    return def->columns[def->time].affinity != AFFINITY_TEXT &&
           time_scale_takes_numbers(&def->scale);
}

/* True if the column sorts as _time does. Equal ends may have different starts. */
static bool sorts_as_time(const LookupTable *table, char role) {
    if (role != lower(role) && view_question(table->view)->shape != SHAPE_GRID)
        return false;
    if (lower(role) == ROLE_TEXT)
        return !mixes_numbers_and_text(table) && time_collation_slack(table->collation) == 0;
    return role != ROLE_NONE && role != ROLE_ROWID;
}

/* ---- Choosing a plan ------------------------------------------------------------------------- */

typedef struct {
    LookupTable *table;
    sqlite3_index_info *info;
    sqlite3_str *roles;
    int arguments;
    bool lists;    /* an argument is an IN list */
    bool in_order; /* the keys or the unique values are listed */
    int narrowing; /* how tightly those are bounded, as tightness() counts */
    int rc;
} LookupPlanner;

char plan_operator(int op) {
    switch (op) {
    case SQLITE_INDEX_CONSTRAINT_EQ:
    case SQLITE_INDEX_CONSTRAINT_IS:
        return '=';
    case SQLITE_INDEX_CONSTRAINT_LT:
        return '<';
    case SQLITE_INDEX_CONSTRAINT_LE:
        return '(';
    case SQLITE_INDEX_CONSTRAINT_GT:
        return '>';
    case SQLITE_INDEX_CONSTRAINT_GE:
        return ')';
    default:
        return '\0';
    }
}

static bool is_literal(sqlite3_index_info *info, int constraint) {
    return sqlite3_vtab_rhs_value(info, constraint, &(sqlite3_value *){0}) == SQLITE_OK;
}

static void use_constraint(LookupPlanner *planner, int constraint, char role) {
    sqlite3_index_info *info = planner->info;
    bool hashed = role == ROLE_KEY || role == ROLE_UNIQUE;
    char op = plan_operator(info->aConstraint[constraint].op);
    if (hashed && sqlite3_vtab_in(info, constraint, 1))
        op = OPERATOR_LIST;
    else if (hashed && is_literal(info, constraint))
        op = OPERATOR_LITERAL;
    else if ((role == ROLE_FIRST || role == ROLE_CASELESS) && is_literal(info, constraint))
        role = (char)(role + ROLE_LITERAL);
    info->aConstraintUsage[constraint].argvIndex = ++planner->arguments;
    planner->lists |= op == OPERATOR_LIST;
    sqlite3_str_appendf(planner->roles, "%c%c", role, op);
}

/*
** The hash follows the column's collation, and so also serves a comparison by BINARY. It is of no
** use on a text time, which has many spellings.
*/
static int find_equality(const LookupPlanner *planner, int column) {
    sqlite3_index_info *info = planner->info;
    const StreamDef *def = planner->table->def;
    for (int i = 0; i < info->nConstraint && !is_text_time(planner->table, column); i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        bool equality = constraint->op == SQLITE_INDEX_CONSTRAINT_EQ ||
                        (constraint->op == SQLITE_INDEX_CONSTRAINT_IS && column < def->key_count);
        Collation collation;
        if (constraint->usable && equality &&
            constraint->iColumn == number_of(planner->table, column) &&
            collation_find(text_of(sqlite3_vtab_collation(info, i)), &collation) &&
            (collation == COLLATE_BINARY || collation == def->columns[column].collation))
            return i;
    }
    return NO_CONSTRAINT;
}

/* Texts that are equal under one of SQLite's own collations are the same time. */
static bool bounds_text_time(const LookupPlanner *planner, int index, char op) {
    const char *collation = sqlite3_vtab_collation(planner->info, index);
    if ((op == '<' || op == '(') && mixes_numbers_and_text(planner->table))
        return false;
    return time_collation_agrees(planner->table->collation, collation) ||
           (op == '=' && collation_find(text_of(collation), &(Collation){0}));
}

/* The role of a constraint that is a usable bound on the rowid, or else on a time. */
static char bound_role(const LookupPlanner *planner, int index, bool on_rowid) {
    const struct sqlite3_index_constraint *constraint = &planner->info->aConstraint[index];
    char op = plan_operator(constraint->op), role = role_of(planner->table, constraint->iColumn);
    bool usable = constraint->usable && op && (role == ROLE_ROWID) == on_rowid &&
                  (lower(role) != ROLE_TEXT || bounds_text_time(planner, index, op));
    return (char)(usable ? role : ROLE_NONE);
}

/*
** How tightly the rowid or the time is bounded: each point stands for an eighth of the rows.
** Equality on a text time must be cheaper than an automatic index on the other table of a join,
** since under a collation the Bloom filter that SQLite 3.40 puts before that misses texts of
** another length.
*/
static int tightness(const LookupPlanner *planner, bool on_rowid) {
    const sqlite3_index_info *info = planner->info;
    int sum = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        char role = bound_role(planner, i, on_rowid);
        if (role && !info->aConstraintUsage[i].argvIndex)
            sum += plan_operator(info->aConstraint[i].op) != '=' ? 1
                   : lower(role) == ROLE_TEXT                    ? 6
                                                                 : 3;
    }
    return sum;
}

static void use_bounds(LookupPlanner *planner, bool on_rowid) {
    for (int i = 0; i < planner->info->nConstraint; i++) {
        char role = bound_role(planner, i, on_rowid);
        if (role && !planner->info->aConstraintUsage[i].argvIndex)
            use_constraint(planner, i, role);
    }
}

static bool has_rowid_equality(const sqlite3_index_info *info) {
    for (int i = 0; i < info->nConstraint; i++)
        if (info->aConstraint[i].usable && info->aConstraint[i].iColumn == ROWID_COLUMN &&
            plan_operator(info->aConstraint[i].op) == '=')
            return true;
    return false;
}

/* True if ORDER BY, from this term on, asks for the order of this access, or for its reverse. */
static bool gives_order_from(const LookupPlanner *planner, Access access, int first) {
    const sqlite3_index_info *info = planner->info;
    if (info->nOrderBy <= first)
        return false;
    const struct sqlite3_index_orderby *order = info->aOrderBy + first;
    char role = role_of(planner->table, order[0].iColumn);
    if (access == BY_ROWID)
        return role == ROLE_ROWID;
    return sorts_as_time(planner->table, role) &&
           (info->nOrderBy == first + 1 ||
            (role == lower(role) && order[1].iColumn == ROWID_COLUMN &&
             order[1].desc == order[0].desc));
}

static bool gives_order(const LookupPlanner *planner, Access access) {
    return gives_order_from(planner, access, 0);
}

static bool is_timed(const LookupPlanner *planner) {
    return gives_order(planner, BY_TIME) || tightness(planner, false) > 0;
}

/* With no key columns, the buffer is only of use for the time. */
static bool wants_key(const LookupPlanner *planner) {
    int keys = planner->table->def->key_count;
    for (int column = 0; column < keys; column++)
        if (find_equality(planner, column) == NO_CONSTRAINT)
            return false;
    return keys > 0 || is_timed(planner);
}

/*
** Bounds alone are turned into rowids, which is quicker and keeps the order of a plain scan. Only
** windows and layers have rowids that say nothing of their time.
*/
static bool wants_time(const LookupPlanner *planner) {
    if (table_has_windows(planner->table) || table_is_layer(planner->table))
        return is_timed(planner);
    return gives_order(planner, BY_TIME) && tightness(planner, true) == 0;
}

static bool wants_unique(const LookupPlanner *planner) {
    const StreamDef *def = planner->table->def;
    for (int i = 0; i < def->unique_count; i++)
        if (find_equality(planner, def->unique[i]) == NO_CONSTRAINT)
            return false;
    return def->unique_count > 0;
}

/* ---- Plans that list the keys or the unique values ------------------------------------------- */

/* The role of a constraint that is a usable bound on the first column listed. */
static char first_role(const LookupPlanner *planner, Access access, int index) {
    sqlite3_index_info *info = planner->info;
    const struct sqlite3_index_constraint *constraint = &info->aConstraint[index];
    int column = column_listed(planner->table->def, access, 0);
    Collation collation;
    if (!constraint->usable || !plan_operator(constraint->op) ||
        constraint->iColumn != number_of(planner->table, column) ||
        sqlite3_vtab_in(info, index, -1) ||
        !collation_find(text_of(sqlite3_vtab_collation(info, index)), &collation))
        return ROLE_NONE;
    if (collation == planner->table->def->columns[column].collation)
        return ROLE_FIRST;
    return access == BY_KEY && collation == COLLATE_NOCASE ? ROLE_CASELESS : ROLE_NONE;
}

/* The listing gives a key's rows by time. SQLite groups the rows of a scan sooner than that. */
static bool gives_listed_order(const LookupPlanner *planner, Access access) {
    sqlite3_index_info *info = planner->info;
    const LookupTable *table = planner->table;
    int columns = count_listed(table->def, access);
    if (info->nOrderBy == 0 || (sqlite3_vtab_distinct(info) && !table_has_windows(table)))
        return false;
    for (int i = 0; i < columns && i < info->nOrderBy; i++)
        if (info->aOrderBy[i].iColumn != number_of(table, column_listed(table->def, access, i)) ||
            info->aOrderBy[i].desc != info->aOrderBy[0].desc)
            return false;
    return info->nOrderBy <= columns ||
           (access == BY_KEY && gives_order_from(planner, BY_TIME, columns));
}

/* Values are listed in the order of their UTF-8, which is not how SQLite sorts UTF-16. */
static bool sorts_text_as_stored(LookupPlanner *planner) {
    LookupTable *table = planner->table;
    if (table->encoding == TEXT_UNKNOWN) {
        char *error = NULL;
        int64_t is_one_byte = 0;
        int rc = sql_integer(table->shadow->db, &is_one_byte, &error,
                             "SELECT CAST('a' AS BLOB) = x'61'");
        error_clear(&error);
        if (rc == SQLITE_OK)
            table->encoding = is_one_byte ? TEXT_IN_UTF_8 : TEXT_IN_UTF_16;
        else if (error_is_fatal(rc))
            planner->rc = rc;
    }
    return table->encoding == TEXT_IN_UTF_8;
}

/* Takes the bounds, if listing serves the order, or is bounded and no other order is served. */
static bool try_listing(LookupPlanner *planner, Access access) {
    sqlite3_index_info *info = planner->info;
    const StreamDef *def = planner->table->def;
    int columns = count_listed(def, access), narrowing = 0;
    for (int i = 0; i < columns; i++)
        if (is_text_time(planner->table, column_listed(def, access, i)))
            return false;
    if (columns == 0 || column_listed(def, access, 0) == def->time || tightness(planner, true) > 0)
        return false;
    for (int i = 0; i < info->nConstraint; i++)
        if (first_role(planner, access, i))
            narrowing += plan_operator(info->aConstraint[i].op) == '=' ? 2 : 1;
    bool is_better = narrowing > 0 && tightness(planner, false) < 3 &&
                     !gives_order(planner, BY_ROWID) && !gives_order(planner, BY_TIME);
    if (!(is_better || gives_listed_order(planner, access)) || !sorts_text_as_stored(planner))
        return false;
    for (int i = 0; i < info->nConstraint; i++)
        if (first_role(planner, access, i))
            use_constraint(planner, i, first_role(planner, access, i));
    planner->narrowing = narrowing;
    return planner->in_order = true;
}

/* ---- The plan -------------------------------------------------------------------------------- */

static Access choose_access(LookupPlanner *planner) {
    const StreamDef *def = planner->table->def;
    if (has_rowid_equality(planner->info))
        return BY_ROWID;
    if (wants_unique(planner)) {
        for (int i = 0; i < def->unique_count; i++)
            use_constraint(planner, find_equality(planner, def->unique[i]), ROLE_UNIQUE);
        return BY_UNIQUE;
    }
    if (def->key_count == 0 && try_listing(planner, BY_UNIQUE))
        return BY_UNIQUE;
    if (wants_key(planner)) {
        for (int column = 0; column < def->key_count; column++)
            use_constraint(planner, find_equality(planner, column), ROLE_KEY);
        return BY_KEY;
    }
    if (try_listing(planner, BY_KEY))
        return BY_KEY;
    return try_listing(planner, BY_UNIQUE) ? BY_UNIQUE : wants_time(planner) ? BY_TIME : BY_ROWID;
}

static int plan_number(const LookupPlanner *planner, Access access) {
    const sqlite3_index_info *info = planner->info;
    int number = (int)access | (planner->in_order ? PLAN_LISTS : 0);
    /* Unasked, a unique value is looked for among the retained rows first. */
    if (!info->orderByConsumed)
        return number | (access == BY_UNIQUE && !planner->in_order ? PLAN_BACKWARD : 0);
    int time_term = planner->in_order ? count_listed(planner->table->def, access) : 0;
    if (time_term < info->nOrderBy && info->aOrderBy[time_term].desc)
        number |= PLAN_BACKWARD;
    return number | PLAN_ORDERED |
           (planner->in_order && info->aOrderBy[0].desc ? PLAN_DESCENDING : 0);
}

static const char *describe_access(const LookupPlanner *planner, Access access) {
    if (planner->in_order)
        return access == BY_KEY ? "keys in order" : "unique values in order";
    if (access == BY_UNIQUE)
        return "by unique value";
    if (access == BY_KEY && planner->table->def->key_count)
        return "by key";
    if (access != BY_ROWID)
        return "by time";
    return has_rowid_equality(planner->info) ? "by rowid" : "scan";
}

/* As in `by key, backward, within times [k#i)]`. It frees the roles. */
static int describe_plan(LookupPlanner *planner, Access access, bool by_rowid, bool by_time) {
    sqlite3_index_info *info = planner->info;
    int rc = sqlite3_str_errcode(planner->roles);
    char *roles = sqlite3_str_finish(planner->roles);
    bool backward = info->orderByConsumed && info->aOrderBy[0].desc;
    info->idxStr = sqlite3_mprintf(
        "%s%s%s%s%s%s%s%s", describe_access(planner, access), backward ? ", backward" : "",
        planner->narrowing ? ", within bounds" : "", by_rowid ? ", within rowids" : "",
        by_time ? ", within times" : "", roles ? " [" : "", roles ? roles : "", roles ? "]" : "");
    info->needToFreeIdxStr = true;
    if (rc == SQLITE_OK && (!info->idxStr || (planner->arguments && !roles)))
        rc = SQLITE_NOMEM;
    sqlite3_free(roles);
    return rc;
}

int plan_choose(LookupTable *table, sqlite3_index_info *info) {
    LookupPlanner planner = {.table = table, .info = info, .roles = sqlite3_str_new(NULL)};
    table->sql_hash = 0; /* the same text may now reach other views or triggers */
    Access access = choose_access(&planner);
    int by_rowid = tightness(&planner, true), by_time = tightness(&planner, false);
    use_bounds(&planner, true);
    use_bounds(&planner, false);
    bool is_one_value = !planner.in_order && count_listed(table->def, access) > 0;
    double rows = access == BY_KEY && is_one_value ? 1e3 : 1e6;
    rows /=
        pow(8, planner.narrowing + (access == BY_ROWID && by_rowid > by_time ? by_rowid : by_time));
    if ((access == BY_UNIQUE && is_one_value) || has_rowid_equality(info))
        rows = 1;
    info->estimatedRows = (sqlite3_int64)ceil(rows);
    info->estimatedCost = rows + (planner.in_order ? 1000 : access == BY_ROWID ? 2 : 10);
    info->orderByConsumed = planner.in_order ? gives_listed_order(&planner, access)
                                             : !planner.lists && gives_order(&planner, access);
    info->idxNum = plan_number(&planner, access);
    TRY(describe_plan(&planner, access, by_rowid > 0 && !has_rowid_equality(info), by_time > 0));
    return planner.rc;
}
