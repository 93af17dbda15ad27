/*
** Turns a plan, and the arguments of xFilter, into a Request and the hashes to look up.
**
** Every bound on a time becomes a bound on _time. That takes in a text column, whose collation
** orders it as _time is ordered, and a window's end, which is never far from its start.
*/
#include "lookup/internal.h"

#include <math.h>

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
    /* A grid's window starts before its end, unless that was cut off by 64 bits. */
    bool is_before = question->shape == SHAPE_GRID && ends.last < INT64_MAX;
    return (Bounds){saturate(ends.first - longest), saturate((Wide)ends.last - is_before)};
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

/* A literal or a parameter has no affinity. An equality may be part of a row value's IN. */
static int read_first_bound(Lookup *lookup, char role, char op, sqlite3_value *source,
                            char **error) {
    const StreamDef *def = lookup->table->def;
    int column = column_listed(def, lookup->request.access, 0);
    bool is_constant = role != lower(role) || sqlite3_value_frombind(source), in_row_value = false;
    Value value;
    if (op == '=' && !is_constant) {
        TRY(note_sought_number(lookup, column, source));
        TRY(sql_has_row_in(lookup->table, &in_row_value, error));
    }
    TRY(def->columns[column].affinity >= AFFINITY_NUMERIC ? read_numeric(source, &value)
                                                          : value_from_sqlite(source, &value));
    return in_row_value ? SQLITE_OK
                        : order_bound(lookup, op, lower(role) == ROLE_CASELESS, is_constant, value);
}

static int start_hashes(Lookup *lookup) {
    lookup->hashes.count = 0;
    return array_push(&lookup->hashes, (Sortable){0});
}

int plan_read(int number, const char *plan, sqlite3_value **argv, Lookup *out, char **error) {
    Request *request = &out->request;
    *request = (Request){.access = (Access)(number & PLAN_ACCESS),
                         .backward = number & PLAN_BACKWARD,
                         .lists = number & PLAN_LISTS,
                         .is_ordered = number & PLAN_ORDERED,
                         .first_id = 1,
                         .last_id = INT64_MAX,
                         .least = INT64_MIN,
                         .greatest = INT64_MAX};
    bool exact = true;
    out->numbers.count = 0;
    TRY(start_hashes(out));
    if (request->lists)
        order_reset(out, request->access == BY_UNIQUE, number & PLAN_DESCENDING);
    const char *roles = strchr(plan, '[');
    roles = roles ? roles + 1 : "]";
    for (int keys = 0; *roles != ']'; roles += 2, argv++) {
        if (roles[0] == ROLE_ROWID)
            TRY(plan_narrow(roles[1], *argv, &request->first_id, &request->last_id));
        else if (roles[0] == ROLE_KEY)
            TRY(hash_column(out, keys++, roles[1], *argv, &exact, error));
        else if (roles[0] == ROLE_UNIQUE)
            TRY(hash_column(out, out->table->def->unique[keys++], roles[1], *argv, &exact, error));
        else if (lower(roles[0]) == ROLE_FIRST || lower(roles[0]) == ROLE_CASELESS)
            TRY(read_first_bound(out, roles[0], roles[1], *argv, error));
        else
            TRY(read_time_bound(out, roles[0], roles[1], *argv, error));
    }
    if (exact)
        return request->lists ? order_start(out, error) : SQLITE_OK;
    request->access = BY_TIME; /* which finds everything, in the order that was promised */
    return start_hashes(out);
}
