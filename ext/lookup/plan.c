/*
** The plan's string has two characters for each argument: what it constrains, and how. No
** constraint is omitted, so SQLite has the last word on affinity, collation and NULL.
*/
#include "lookup/lookup.h"

#include <math.h>

enum { ROWID = 'r', LOOKUP_TIME = 't', LOOKUP_KEY = 'k', UNIQUE = 'u', LIST = ',' };
enum { ACCESS_MASK = 3, BACKWARD = 4, ROWID_COLUMN = -1, NONE = -1 };

typedef struct {
    const Numbering *numbering;
    sqlite3_index_info *info;
    sqlite3_str *roles;
    int arguments;
    bool lists;
} LookupPlanner;

static int number_of(const Numbering *numbering, int column) {
    return numbering->view ? column : numbering->def->columns[column].position;
}

static bool is_time(const Numbering *numbering, int column) {
    const StreamDef *def = numbering->def;
    return column == numbering->time_column ||
           (def->scale.kind == SCALE_INTEGER && column == number_of(numbering, def->time));
}

static char operator_of(int op) {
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

static void use(LookupPlanner *planner, int constraint, char role) {
    sqlite3_index_info *info = planner->info;
    bool list = (role == LOOKUP_KEY || role == UNIQUE) && sqlite3_vtab_in(info, constraint, 1);
    info->aConstraintUsage[constraint].argvIndex = ++planner->arguments;
    planner->lists |= list;
    sqlite3_str_appendf(planner->roles, "%c%c", role,
                        list ? LIST : operator_of(info->aConstraint[constraint].op));
}

/* The hash follows the column's collation, and so also serves a comparison by BINARY. */
static int find_equality(const LookupPlanner *planner, int column) {
    sqlite3_index_info *info = planner->info;
    const StreamDef *def = planner->numbering->def;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        bool equality = constraint->op == SQLITE_INDEX_CONSTRAINT_EQ ||
                        (constraint->op == SQLITE_INDEX_CONSTRAINT_IS && column < def->key_count);
        Collation collation;
        if (constraint->usable && equality &&
            constraint->iColumn == number_of(planner->numbering, column) &&
            collation_find(text_of(sqlite3_vtab_collation(info, i)), &collation) &&
            (collation == COLLATE_BINARY || collation == def->columns[column].collation))
            return i;
    }
    return NONE;
}

/* True if the constraint is a usable bound on the rowid, or on the time. */
static bool is_bound(const LookupPlanner *planner, int index, char role) {
    const struct sqlite3_index_constraint *constraint = &planner->info->aConstraint[index];
    return constraint->usable && operator_of(constraint->op) &&
           (role == ROWID ? constraint->iColumn == ROWID_COLUMN
                          : is_time(planner->numbering, constraint->iColumn));
}

/* Uses the bounds on the rowid or on the time. Returns how many, with = counting for three. */
static int use_bounds(LookupPlanner *planner, char role) {
    sqlite3_index_info *info = planner->info;
    int tightness = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        if (!is_bound(planner, i, role) || info->aConstraintUsage[i].argvIndex)
            continue;
        use(planner, i, role);
        tightness += operator_of(info->aConstraint[i].op) == '=' ? 3 : 1;
    }
    return tightness;
}

static bool has_rowid_equality(const sqlite3_index_info *info) {
    for (int i = 0; i < info->nConstraint; i++)
        if (info->aConstraint[i].usable && info->aConstraint[i].iColumn == ROWID_COLUMN &&
            operator_of(info->aConstraint[i].op) == '=')
            return true;
    return false;
}

/* True if ORDER BY asks for the order of this access, or for its reverse. */
static bool gives_order(const LookupPlanner *planner, Access access) {
    const sqlite3_index_info *info = planner->info;
    const struct sqlite3_index_orderby *order = info->aOrderBy;
    if (info->nOrderBy == 0)
        return false;
    if (access == BY_ROWID)
        return order[0].iColumn == ROWID_COLUMN;
    return is_time(planner->numbering, order[0].iColumn) &&
           (info->nOrderBy == 1 ||
            (order[1].iColumn == ROWID_COLUMN && order[1].desc == order[0].desc));
}

static bool has_bound(const LookupPlanner *planner, char role) {
    const sqlite3_index_info *info = planner->info;
    for (int i = 0; i < info->nConstraint; i++)
        if (is_bound(planner, i, role))
            return true;
    return false;
}

static bool is_timed(const LookupPlanner *planner) {
    return gives_order(planner, BY_TIME) || has_bound(planner, LOOKUP_TIME);
}

/* With no key columns, the buffer is only of use for the time. */
static bool wants_key(const LookupPlanner *planner) {
    int keys = planner->numbering->def->key_count;
    for (int column = 0; column < keys; column++)
        if (find_equality(planner, column) == NONE)
            return false;
    return keys > 0 || is_timed(planner);
}

/*
** Bounds alone are turned into rowids, which is quicker and keeps the order of a plain scan. Only
** windows have rowids that say nothing of their time.
*/
static bool wants_time(const LookupPlanner *planner) {
    const View *view = planner->numbering->view;
    if (view && question_has_windows(view_question(view)))
        return is_timed(planner);
    return gives_order(planner, BY_TIME) && !has_bound(planner, ROWID);
}

static bool wants_unique(const LookupPlanner *planner) {
    const StreamDef *def = planner->numbering->def;
    for (int i = 0; i < def->unique_count; i++)
        if (find_equality(planner, def->unique[i]) == NONE)
            return false;
    return def->unique_count > 0;
}

static Access choose_access(LookupPlanner *planner) {
    const StreamDef *def = planner->numbering->def;
    if (has_rowid_equality(planner->info))
        return BY_ROWID;
    if (wants_unique(planner)) {
        for (int i = 0; i < def->unique_count; i++)
            use(planner, find_equality(planner, def->unique[i]), UNIQUE);
        return BY_UNIQUE;
    }
    if (!wants_key(planner))
        return wants_time(planner) ? BY_TIME : BY_ROWID;
    for (int column = 0; column < def->key_count; column++)
        use(planner, find_equality(planner, column), LOOKUP_KEY);
    return BY_KEY;
}

int plan_choose(const Numbering *numbering, sqlite3_index_info *info) {
    LookupPlanner planner = {numbering, info, sqlite3_str_new(NULL), 0, false};
    Access access = choose_access(&planner);
    int by_rowid = use_bounds(&planner, ROWID), by_time = use_bounds(&planner, LOOKUP_TIME);
    double rows = access == BY_KEY && numbering->def->key_count ? 1e3 : 1e6;
    rows /= pow(8, access == BY_ROWID && by_rowid > by_time ? by_rowid : by_time);
    if (access == BY_UNIQUE || has_rowid_equality(info))
        rows = 1;
    info->estimatedRows = (sqlite3_int64)ceil(rows);
    info->estimatedCost = rows + (access == BY_ROWID ? 2 : 10);
    info->orderByConsumed = !planner.lists && gives_order(&planner, access);
    /* Unasked, a unique value is looked for among the retained rows first. */
    bool backward = info->orderByConsumed ? info->aOrderBy[0].desc : access == BY_UNIQUE;
    info->idxNum = (int)access | (backward ? BACKWARD : 0);
    int rc = sqlite3_str_errcode(planner.roles);
    info->idxStr = sqlite3_str_finish(planner.roles);
    info->needToFreeIdxStr = true;
    return rc == SQLITE_OK && planner.arguments && !info->idxStr ? SQLITE_NOMEM : rc;
}

/* The value as a numeric column sees it. Its bytes are not kept. */
static int read_numeric(sqlite3_value *source, Value *out) {
    TRY(value_from_sqlite(source, out));
    Value number;
    if (out->type == VALUE_TEXT && number_parse(text_trim(value_text(out)), &number))
        *out = number.type == VALUE_REAL ? value_real(sqlite3_value_double(source)) : number;
    return SQLITE_OK;
}

int plan_narrow(char op, sqlite3_value *source, int64_t *least, int64_t *greatest) {
    Value value;
    TRY(read_numeric(source, &value));
    Wide below = UNBOUNDED, above = UNBOUNDED; /* text and blobs sort after all numbers */
    if (value.type == VALUE_INTEGER) {
        below = above = value.integer;
    } else if (value.type == VALUE_REAL) {
        double real = fmax(-0x1p64, fmin(0x1p64, value.real));
        below = (Wide)floor(real);
        above = (Wide)ceil(real);
    }
    Wide low = op == '>' ? below + 1 : op == '=' || op == ')' ? above : *least;
    Wide high = op == '<' ? above - 1 : op == '=' || op == '(' ? below : *greatest;
    low = wide_max(low, *least);
    high = wide_min(high, *greatest);
    bool empty = value.type == VALUE_NULL || low > high;
    *least = empty ? 1 : (int64_t)low;
    *greatest = empty ? 0 : (int64_t)high;
    return SQLITE_OK;
}

/* A REAL can match text that hashes otherwise: '1.50' as a number, or '0.3' as its own text. */
bool plan_can_hash(const Column *column, const Value *given) {
    return column->affinity >= AFFINITY_NUMERIC || given->type != VALUE_REAL ||
           (fabs(given->real) < 1e15 && given->real == trunc(given->real));
}

int plan_each(sqlite3_value *value, bool is_list, int (*visit)(void *, sqlite3_value *),
              void *context) {
    if (!is_list)
        return visit(context, value);
    sqlite3_value *item;
    int rc = sqlite3_vtab_in_first(value, &item);
    for (; rc == SQLITE_OK && item; rc = sqlite3_vtab_in_next(value, &item))
        TRY(visit(context, item));
    return rc == SQLITE_DONE ? SQLITE_OK : rc;
}

/* The hashes so far, one for each choice of the earlier columns' values, seed the next column's. */
typedef struct {
    Lookup *lookup;
    const Column *column;
    size_t seeds;
    bool *exact; /* cleared if the hashes do not cover all the values that could match */
} Hashing;

static int hash_value(void *context, sqlite3_value *source) {
    const Hashing *hashing = context;
    const Column *column = hashing->column;
    Sortables *hashes = &hashing->lookup->hashes;
    Value value;
    TRY(column->affinity >= AFFINITY_NUMERIC ? read_numeric(source, &value)
                                             : value_from_sqlite(source, &value));
    *hashing->exact &= plan_can_hash(column, &value);
    for (size_t i = 0; value_present(&value) && i < hashing->seeds; i++) {
        uint64_t hash = column_hash(column, &value, hashes->items[i].key);
        TRY(array_push(hashes, (Sortable){hash, NULL}));
    }
    return SQLITE_OK;
}

static int hash_column(Lookup *lookup, int column, sqlite3_value *source, bool is_list,
                       bool *exact) {
    Sortables *hashes = &lookup->hashes;
    Hashing hashing = {lookup, &lookup->def->columns[column], hashes->count, exact};
    TRY(plan_each(source, is_list, hash_value, &hashing));
    hashes->count -= hashing.seeds;
    memmove(hashes->items, hashes->items + hashing.seeds, hashes->count * sizeof *hashes->items);
    return sort_distinct(hashes);
}

static int start_hashes(Lookup *lookup) {
    lookup->hashes.count = 0;
    return array_push(&lookup->hashes, (Sortable){0});
}

int plan_read(int number, const char *roles, sqlite3_value **argv, Lookup *out) {
    Request *request = &out->request;
    *request = (Request){.access = (Access)(number & ACCESS_MASK),
                         .backward = number & BACKWARD,
                         .first_id = 1,
                         .last_id = INT64_MAX,
                         .least = INT64_MIN,
                         .greatest = INT64_MAX};
    bool exact = true;
    TRY(start_hashes(out));
    for (int keys = 0; roles && *roles; roles += 2, argv++) {
        if (roles[0] == ROWID)
            TRY(plan_narrow(roles[1], *argv, &request->first_id, &request->last_id));
        else if (roles[0] == LOOKUP_TIME)
            TRY(plan_narrow(roles[1], *argv, &request->least, &request->greatest));
        else
            TRY(hash_column(out, roles[0] == LOOKUP_KEY ? keys++ : out->def->unique[keys++], *argv,
                            roles[1] == LIST, &exact));
    }
    if (exact)
        return SQLITE_OK;
    request->access = BY_TIME;
    return start_hashes(out);
}
