/*
** Turns a query's constraints and order into a plan, and a plan and its values into a Request.
**
** The plan's number has the access and the direction. Its string has two characters for each
** argument of xFilter: its role, and its operator, in which ( is <= and ) is >=.
**
** Every bound on a time becomes a bound on _time. That takes in a text column, whose collation
** orders it as _time is ordered, and a window's end, which is never far from its start.
*/
#include "lookup/internal.h"

#include <math.h>

/* What an argument constrains. The role of a window's end is that of its start in upper case. */
enum {
    ROLE_NONE = 0,
    ROLE_ROWID = 'r',
    ROLE_KEY = 'k',
    ROLE_UNIQUE = 'u',
    ROLE_STEPS = 's',   /* the hidden _time */
    ROLE_INTEGER = 'i', /* an INTEGER time column */
    ROLE_TEXT = 't',    /* a text time column */
    ROLE_END = 'A' - 'a',
};

/* What a key or a unique column may equal, other than an expression. */
enum { OPERATOR_LIST = ',', OPERATOR_LITERAL = '#' };

enum { PLAN_ACCESS = 3, PLAN_BACKWARD = 4 };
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
    return table->collation && (column == table->def->time || is_window_end(table, column));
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
    const LookupTable *table;
    sqlite3_index_info *info;
    sqlite3_str *roles;
    int arguments;
    bool lists;
} LookupPlanner;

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

static void use_constraint(LookupPlanner *planner, int constraint, char role) {
    sqlite3_index_info *info = planner->info;
    bool hashed = role == ROLE_KEY || role == ROLE_UNIQUE;
    char op = operator_of(info->aConstraint[constraint].op);
    if (hashed && sqlite3_vtab_in(info, constraint, 1))
        op = OPERATOR_LIST;
    else if (hashed && sqlite3_vtab_rhs_value(info, constraint, &(sqlite3_value *){0}) == SQLITE_OK)
        op = OPERATOR_LITERAL;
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
    char op = operator_of(constraint->op), role = role_of(planner->table, constraint->iColumn);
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
            sum += operator_of(info->aConstraint[i].op) != '=' ? 1
                   : lower(role) == ROLE_TEXT                  ? 6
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
    char role = role_of(planner->table, order[0].iColumn);
    if (access == BY_ROWID)
        return role == ROLE_ROWID;
    return sorts_as_time(planner->table, role) &&
           (info->nOrderBy == 1 || (role == lower(role) && order[1].iColumn == ROWID_COLUMN &&
                                    order[1].desc == order[0].desc));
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
** windows have rowids that say nothing of their time.
*/
static bool wants_time(const LookupPlanner *planner) {
    if (table_has_windows(planner->table))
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

static Access choose_access(LookupPlanner *planner) {
    const StreamDef *def = planner->table->def;
    if (has_rowid_equality(planner->info))
        return BY_ROWID;
    if (wants_unique(planner)) {
        for (int i = 0; i < def->unique_count; i++)
            use_constraint(planner, find_equality(planner, def->unique[i]), ROLE_UNIQUE);
        return BY_UNIQUE;
    }
    if (!wants_key(planner))
        return wants_time(planner) ? BY_TIME : BY_ROWID;
    for (int column = 0; column < def->key_count; column++)
        use_constraint(planner, find_equality(planner, column), ROLE_KEY);
    return BY_KEY;
}

int plan_choose(LookupTable *table, sqlite3_index_info *info) {
    LookupPlanner planner = {table, info, sqlite3_str_new(NULL), 0, false};
    table->sql_hash = 0; /* the same text may now reach other views or triggers */
    Access access = choose_access(&planner);
    int by_rowid = tightness(&planner, true), by_time = tightness(&planner, false);
    use_bounds(&planner, true);
    use_bounds(&planner, false);
    double rows = access == BY_KEY && table->def->key_count ? 1e3 : 1e6;
    rows /= pow(8, access == BY_ROWID && by_rowid > by_time ? by_rowid : by_time);
    if (access == BY_UNIQUE || has_rowid_equality(info))
        rows = 1;
    info->estimatedRows = (sqlite3_int64)ceil(rows);
    info->estimatedCost = rows + (access == BY_ROWID ? 2 : 10);
    info->orderByConsumed = !planner.lists && gives_order(&planner, access);
    /* Unasked, a unique value is looked for among the retained rows first. */
    bool backward = info->orderByConsumed ? info->aOrderBy[0].desc : access == BY_UNIQUE;
    info->idxNum = (int)access | (backward ? PLAN_BACKWARD : 0);
    int rc = sqlite3_str_errcode(planner.roles);
    info->idxStr = sqlite3_str_finish(planner.roles);
    info->needToFreeIdxStr = true;
    return rc == SQLITE_OK && planner.arguments && !info->idxStr ? SQLITE_NOMEM : rc;
}

/* ---- Reading bounds -------------------------------------------------------------------------- */

/* The value as a numeric column sees it. Its bytes are not kept. */
static int read_numeric(sqlite3_value *source, Value *out) {
    TRY(value_from_sqlite(source, out));
    Value number;
    if (out->type == VALUE_TEXT && number_parse(text_trim(value_text(out)), &number))
        *out = number.type == VALUE_REAL ? value_real(sqlite3_value_double(source)) : number;
    return SQLITE_OK;
}

/* `below` and `above` are the nearest integers to the value, on either side. */
static void narrow_bounds(char op, Wide below, Wide above, int64_t *least, int64_t *greatest) {
    Wide low = op == '>' ? below + 1 : op == '=' || op == ')' ? above : *least;
    Wide high = op == '<' ? above - 1 : op == '=' || op == '(' ? below : *greatest;
    low = wide_max(low, *least);
    high = wide_min(high, *greatest);
    *least = low > high ? 1 : (int64_t)low;
    *greatest = low > high ? 0 : (int64_t)high;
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
    narrow_bounds((char)(value.type == VALUE_NULL ? '=' : op), below, above, least, greatest);
    return SQLITE_OK;
}

/*
** What a number means beside text depends on an affinity that is not known, so it bounds nothing.
*/
static int narrow_text_time(const LookupTable *table, char op, sqlite3_value *source,
                            Bounds *times) {
    Value value;
    Wide below, above;
    bool converts = table->def->columns[table->def->time].affinity >= AFFINITY_NUMERIC;
    TRY(converts ? read_numeric(source, &value) : value_from_sqlite(source, &value));
    if (value.type == VALUE_NULL)
        *times = (Bounds){1, 0};
    if (value.type != VALUE_TEXT ||
        !time_collation_place(table->collation, value_text(&value), &below, &above))
        return SQLITE_OK;
    narrow_bounds(op, below, above, &times->first, &times->last);
    if (times->first <= times->last)
        times->last = saturate(times->last + time_collation_slack(table->collation));
    return SQLITE_OK;
}

/* SQL sorts text after every number, so _time < '2020-01-01' would hold for every row. */
static int refuse_text_as_steps(const LookupTable *table, const char *column, sqlite3_value *source,
                                char **error) {
    Value value;
    TRY(read_numeric(source, &value));
    if (value.type != VALUE_TEXT)
        return SQLITE_OK;
    const Stream *stream = table->view ? table->view->stream : NULL;
    Quoted given = value_quote(&value);
    return fail(error, SQLITE_ERROR,
                "%s.%s is a number, and cannot be compared with %s; write range_time(%s, %Q)",
                table->shadow->name, column, given.text, given.text,
                stream ? stream_name(stream) : table->shadow->name);
}

/* A window starts by its end and, unless it is a session, no more than a known length before. */
static Bounds starts_of_windows(const Question *question, Bounds ends) {
    Wide longest = question->shape == SHAPE_GRID ? grid_longest(&question->grid) : UNBOUNDED;
    if (ends.first > ends.last)
        return ends;
    return (Bounds){saturate(ends.first - longest), ends.last};
}

static int read_time_bound(Lookup *lookup, char role, char op, sqlite3_value *source,
                           char **error) {
    const LookupTable *table = lookup->table;
    bool on_end = role != lower(role);
    Bounds times = {INT64_MIN, INT64_MAX};
    if (lower(role) == ROLE_STEPS)
        TRY(refuse_text_as_steps(table, on_end ? "_end" : "_time", source, error));
    TRY(lower(role) == ROLE_TEXT ? narrow_text_time(table, op, source, &times)
                                 : plan_narrow(op, source, &times.first, &times.last));
    if (on_end)
        times = starts_of_windows(view_question(table->view), times);
    narrow_bounds('=', times.last, times.first, &lookup->request.least, &lookup->request.greatest);
    return SQLITE_OK;
}

/* ---- Reading keys ---------------------------------------------------------------------------- */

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
    int column;
    size_t seeds;
    bool exact;    /* the hashes cover all the values that could match */
    bool has_text; /* which a collation could match with other text */
} KeyHasher;

static int hash_given(void *context, sqlite3_value *source) {
    KeyHasher *hasher = context;
    const Column *column = &hasher->lookup->table->def->columns[hasher->column];
    Sortables *hashes = &hasher->lookup->hashes;
    Value value;
    TRY(column->affinity >= AFFINITY_NUMERIC ? read_numeric(source, &value)
                                             : value_from_sqlite(source, &value));
    hasher->exact &= plan_can_hash(column, &value);
    hasher->has_text |= value.type == VALUE_TEXT;
    for (size_t i = 0; value_present(&value) && i < hasher->seeds; i++) {
        uint64_t hash = column_hash(column, &value, hashes->items[i].key);
        TRY(array_push(hashes, (Sortable){hash, NULL}));
    }
    return SQLITE_OK;
}

/* Tells lookup_give() of a number that may have come from a row value's subquery. */
static int note_sought_number(Lookup *lookup, int column, sqlite3_value *source) {
    int type = sqlite3_value_type(source);
    if ((type != SQLITE_INTEGER && type != SQLITE_FLOAT) || sqlite3_value_frombind(source) ||
        lookup->table->def->columns[column].affinity != AFFINITY_TEXT)
        return SQLITE_OK;
    SoughtNumber sought = {.column = column};
    TRY(value_from_sqlite(source, &sought.number));
    return array_push(&lookup->numbers, sought);
}

static int hash_column(Lookup *lookup, int column, char op, sqlite3_value *source, bool *exact,
                       char **error) {
    Sortables *hashes = &lookup->hashes;
    KeyHasher hasher = {lookup, column, hashes->count, .exact = true};
    bool own_collation = false;
    TRY(plan_each(source, op == OPERATOR_LIST, hash_given, &hasher));
    if (op == '=')
        TRY(note_sought_number(lookup, column, source));
    else if (op == OPERATOR_LIST && hasher.has_text)
        TRY(sql_names_own_collation(lookup->table, &own_collation, error));
    *exact &= hasher.exact && !own_collation;
    hashes->count -= hasher.seeds;
    memmove(hashes->items, hashes->items + hasher.seeds, hashes->count * sizeof *hashes->items);
    return sort_distinct(hashes);
}

static int start_hashes(Lookup *lookup) {
    lookup->hashes.count = 0;
    return array_push(&lookup->hashes, (Sortable){0});
}

int plan_read(int number, const char *roles, sqlite3_value **argv, Lookup *out, char **error) {
    Request *request = &out->request;
    *request = (Request){.access = (Access)(number & PLAN_ACCESS),
                         .backward = number & PLAN_BACKWARD,
                         .first_id = 1,
                         .last_id = INT64_MAX,
                         .least = INT64_MIN,
                         .greatest = INT64_MAX};
    bool exact = true;
    out->numbers.count = 0;
    TRY(start_hashes(out));
    for (int keys = 0; roles && *roles; roles += 2, argv++) {
        if (roles[0] == ROLE_ROWID)
            TRY(plan_narrow(roles[1], *argv, &request->first_id, &request->last_id));
        else if (roles[0] == ROLE_KEY)
            TRY(hash_column(out, keys++, roles[1], *argv, &exact, error));
        else if (roles[0] == ROLE_UNIQUE)
            TRY(hash_column(out, out->table->def->unique[keys++], roles[1], *argv, &exact, error));
        else
            TRY(read_time_bound(out, roles[0], roles[1], *argv, error));
    }
    if (exact)
        return SQLITE_OK;
    request->access = BY_TIME; /* which finds everything, in the order that was promised */
    return start_hashes(out);
}
