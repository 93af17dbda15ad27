/*
** Named queries: the tables that CREATE VIRTUAL TABLE makes of range_over and range_at.
**
** Such a table stores nothing but its definition. Each use opens a Query from that, as the function
** does from its arguments, so over.c and at.c serve both forms. This file has what differs: the
** columns, which are a view's, and the constraints on them that can save work.
**
** A plan's string has three characters for each argument of xFilter: its role, its operator as in
** plan_narrow(), and a space.
*/
#include "lookup/lookup.h"
#include "vtab/internal.h"

/* ---- Columns --------------------------------------------------------------------------------- */

/* A table with no rows yet may get times of any kind. NUMERIC suits them all. */
static bool is_time_unsettled(const Query *query) {
    return query->shape.rows && query->question.rows->scale.hint == HINT_NO_TIMES;
}

static bool is_time_column(const Question *question, int column) {
    const StreamDef *def = question->anchors;
    return !def->split_time &&
           (column == def->time ||
            (def->has_bounds && strcmp(def->columns[column].name, "window_end") == 0));
}

static void declare_anchor_column(const Named *named, const Query *query, int index,
                                  sqlite3_str *sql) {
    Column column = query->question.anchors->columns[index];
    bool is_time = is_time_column(&query->question, index);
    if (is_time && is_time_unsettled(query))
        column.type = "NUMERIC";
    column_declare(sql, column.name, &column);
    if (is_time && named->collation)
        sqlite3_str_appendf(sql, " COLLATE %s", named->collation->name);
    sqlite3_str_appendall(sql, ", ");
}

static int count_anchor_columns(const Named *named, const Question *question) {
    return named->is_point ? 0 : question->anchors->shown_count - 2 * question->anchors->has_bounds;
}

/* A hash of what the declaration rests on, apart from the definition itself. */
static uint64_t hash_declared(const Named *named, const Query *query, bool with_time) {
    const StreamDef *def = query->question.anchors;
    uint64_t hash = with_time ? query->question.rows->scale.kind == SCALE_CALENDAR : 0;
    for (int i = 0; i < count_anchor_columns(named, &query->question); i++) {
        const Column *column = &def->columns[i];
        hash = hash_bytes((Slice){(const uint8_t *)column->name, strlen(column->name)}, hash);
        if (i < def->key_count)
            hash = hash_integer(column->affinity, hash_integer(column->collation, hash));
    }
    return hash;
}

static int describe_columns(Named *named, Host *host, const Query *query) {
    const Question *question = &query->question;
    const StreamDef *def = question->anchors;
    named->anchor_columns = count_anchor_columns(named, question);
    named->key_count = def->key_count;
    named->time = def->split_time ? NO_COLUMN : def->time;
    named->has_windows = question_has_windows(question);
    named->has_bounds = def->has_bounds;
    named->has_rowids = !named->has_windows && (!query->shape.rows || query->shape.rowid);
    named->time_is_settled = !named->is_point && !is_time_unsettled(query);
    named->columns_hash = hash_declared(named, query, named->time_is_settled);
    named->key_collations = arena_object(&named->arena, sizeof(Collation) * (size_t)def->key_count);
    if (!named->key_collations)
        return SQLITE_NOMEM;
    for (int i = 0; i < def->key_count; i++)
        named->key_collations[i] = def->columns[i].collation;
    return time_collation_open(&host->collations, host->db, &question->rows->scale,
                               named->has_bounds, &named->collation);
}

/*
** `query` is NULL if the source cannot be read. The table then has its outputs, to give the
** cause.
*/
static int declare_named(Named *named, sqlite3 *db, const Query *query, const Outputs *outputs,
                         char **error) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendall(sql, "CREATE TABLE x(");
    for (int i = 0; query && i < named->anchor_columns; i++)
        declare_anchor_column(named, query, i, sql);
    named->output_count = outputs->count;
    for (int i = 0; i < outputs->count; i++)
        sqlite3_str_appendf(sql, "\"%w\", ", outputs->items[i].name);
    if (!query && !named->is_point)
        sqlite3_str_appendall(sql, "unreadable, ");
    sqlite3_str_appendall(
        sql, named->is_point ? "_key HIDDEN, _at HIDDEN, _status TEXT HIDDEN)"
                             : "_time INTEGER HIDDEN, _status TEXT HIDDEN, _local TEXT HIDDEN");
    if (!named->is_point)
        sqlite3_str_appendall(sql, named->has_bounds ? ", _end INTEGER HIDDEN)" : ")");
    return table_declare(db, sql, error);
}

/* ---- Connecting ------------------------------------------------------------------------------ */

/* True for CREATE VIRTUAL TABLE with this name, in any quotes, before its USING. */
static bool creates_table(const char *sql, const char *name) {
    Text rest = text_of(sql), token, last = {0};
    TokenKind kind;
    if (!token_scan(&rest, &kind, &token) || !text_is(token, "CREATE") ||
        !token_scan(&rest, &kind, &token) || !text_is(token, "VIRTUAL"))
        return false;
    while (token_scan(&rest, &kind, &token) && !text_is(token, "USING"))
        last =
            kind == TOKEN_WORD || token.size < 2 ? token : (Text){token.data + 1, token.size - 2};
    return text_is(last, name) || strpbrk(name, "\"'`");
}

/*
** A module can serve as a function only if its xCreate is its xConnect, so this tells them
** apart.
*/
static bool is_being_created(sqlite3 *db, const char *name) {
    for (sqlite3_stmt *statement = NULL; (statement = sqlite3_next_stmt(db, statement));) {
        const char *sql = sqlite3_stmt_busy(statement) ? sqlite3_sql(statement) : NULL;
        if (sql && creates_table(sql, name))
            return true;
    }
    return false;
}

static int check_output_names(const Named *named, const Query *query, char **error) {
    const Outputs *outputs = &query->outputs;
    for (int i = 0; i < outputs->count; i++) {
        const char *name = outputs->items[i].name;
        if (name[0] == '_')
            return column_check_name(name, error);
        if (columns_find(query->question.anchors->columns, named->anchor_columns, text_of(name)) !=
            NO_COLUMN)
            return fail(error, SQLITE_ERROR, "duplicate column name: %s; rename the output with AS",
                        name);
    }
    return SQLITE_OK;
}

/* A table whose source has gone still connects, so that it can be dropped. */
static int outline_named(FunctionTable *table, Query *query, char **error) {
    Named *named = table->named;
    Host *host = &table->table.connection->host;
    int rc = query_open(query, table, NULL, named->is_point ? IN_AT : IN_OVER_STREAM,
                        named->is_point ? IN_AT_TABLE : IN_OVER_TABLE, error);
    if (rc == SQLITE_OK) {
        TRY(describe_columns(named, host, query));
        TRY(check_output_names(named, query, error));
        return declare_named(named, host->db, query, &query->outputs, error);
    }
    if ((rc != SQLITE_ERROR && rc != SQLITE_CORRUPT_VTAB) ||
        is_being_created(host->db, named->entry.name))
        return rc;
    error_clear(error);
    named->unreadable = true;
    rc = query_parse_named(query, named, named->is_point ? IN_AT_TABLE : IN_OVER_TABLE, error);
    TRY(rc == SQLITE_NOMEM ? rc : SQLITE_OK);
    error_clear(error);
    return declare_named(named, host->db, NULL, rc == SQLITE_OK ? &query->outputs : &(Outputs){0},
                         error);
}

static int open_named(FunctionTable *table, bool is_point, int argc, const char *const *argv,
                      char **error) {
    Named *named = table->named = allocate_zeroed(sizeof *named);
    Query *query = allocate_zeroed(sizeof *query);
    int rc = named && query ? table_entry(TABLE_QUERY, argc, argv, &named->arena, &named->entry)
                            : SQLITE_NOMEM;
    if (rc == SQLITE_OK) {
        named->is_point = is_point;
        query->in_outline = true;
        rc = error_prefix(error, outline_named(table, query, error), named->entry.name);
        named->signature = (Signature){is_point ? "range_at(key, time)" : "range_over", NULL,
                                       named->output_count, is_point ? POINT_ARGUMENTS : 0};
        table->signature = &named->signature;
    }
    if (query)
        query_free(query);
    sqlite3_free(query);
    return rc;
}

int named_or_function_connect(sqlite3 *db, void *connection, const Signature *function,
                              bool is_point, int argc, const char *const *argv, sqlite3_vtab **out,
                              char **error) {
    enum { MODULE, SCHEMA, NAME, FIRST_ARGUMENT };
    if (argc == FIRST_ARGUMENT && sqlite3_stricmp(argv[MODULE], argv[NAME]) == 0)
        return function_connect(db, connection, function, out, error);
    FunctionTable *table = allocate_zeroed(sizeof *table);
    if (!table)
        return SQLITE_NOMEM;
    table->table.connection = connection;
    table->signature = function;
    int rc = open_named(table, is_point, argc, argv, error);
    if (rc == SQLITE_OK)
        *out = &table->table.base;
    else
        function_disconnect(&table->table.base);
    return rc;
}

int named_check(const Named *named, const Query *query, char **error) {
    if (!named || (!named->unreadable &&
                   named->columns_hash == hash_declared(named, query, named->time_is_settled)))
        return SQLITE_OK;
    return fail(error, SQLITE_ERROR,
                "the source of %s has changed since this connection first used it; open a new "
                "connection, or drop %s and make it again",
                named->entry.name, named->entry.name);
}

/* ---- Plans ----------------------------------------------------------------------------------- */

enum { NAMED_ROWID = 'r', NAMED_KEY = 'k', NAMED_STEPS = 's', NAMED_TIME = 't' };

/* What a key may equal, other than an expression. */
enum { NAMED_LIST = ',', NAMED_LITERAL = '#' };

static int hidden_column(const Named *named, int which) {
    return named->anchor_columns + named->output_count + which;
}

static void use_named(sqlite3_index_info *info, int index, char role, char op, sqlite3_str *plan) {
    info->aConstraintUsage[index].argvIndex = sqlite3_str_length(plan) / 3 + 1;
    sqlite3_str_appendf(plan, "%c%c ", role, op);
}

/* Only a key of one column takes a list. */
static int find_named_equality(const Named *named, sqlite3_index_info *info, int column) {
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        Collation collation;
        if (constraint->usable && constraint->iColumn == column &&
            constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            collation_find(text_of(sqlite3_vtab_collation(info, i)), &collation) &&
            (column < 0 || collation == COLLATE_BINARY ||
             collation == named->key_collations[column]) &&
            (column < 0 || named->key_count == 1 || !sqlite3_vtab_in(info, i, -1)))
            return i;
    }
    return -1;
}

static bool use_named_key(const Named *named, sqlite3_index_info *info, sqlite3_str *plan) {
    for (int column = 0; column < named->key_count; column++)
        if (find_named_equality(named, info, column) < 0)
            return false;
    for (int column = 0; column < named->key_count; column++) {
        int i = find_named_equality(named, info, column);
        bool is_literal = sqlite3_vtab_rhs_value(info, i, &(sqlite3_value *){0}) == SQLITE_OK;
        use_named(info, i, NAMED_KEY,
                  sqlite3_vtab_in(info, i, 1) ? NAMED_LIST
                  : is_literal                ? NAMED_LITERAL
                                              : '=',
                  plan);
    }
    return named->key_count > 0;
}

static int use_named_times(const Named *named, sqlite3_index_info *info, sqlite3_str *plan) {
    int count = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        char op = plan_operator(constraint->op);
        bool on_steps = constraint->iColumn == hidden_column(named, VIEW_TIME);
        bool on_time = named->time >= named->key_count && constraint->iColumn == named->time &&
                       (!named->collation ||
                        time_collation_agrees(named->collation, sqlite3_vtab_collation(info, i)));
        if (!constraint->usable || !op || !(on_steps || on_time) || sqlite3_vtab_in(info, i, -1))
            continue;
        use_named(info, i, on_steps ? NAMED_STEPS : NAMED_TIME, op, plan);
        count++;
    }
    return count;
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

int named_best_index(const Named *named, sqlite3_index_info *info) {
    sqlite3_str *plan = sqlite3_str_new(NULL);
    int by_rowid = named->has_rowids ? find_named_equality(named, info, -1) : -1;
    sqlite3_int64 rows = 1;
    if (by_rowid >= 0) {
        use_named(info, by_rowid, NAMED_ROWID, '=', plan);
    } else if (!named->unreadable) {
        rows = use_named_key(named, info, plan) ? 1000 : 1000000;
        rows /= 1 + 2 * use_named_times(named, info, plan);
    }
    info->estimatedRows = rows;
    info->estimatedCost = 1000 + 2 * (double)rows;
    info->idxNum = named->has_rowids && !reads_anchors(named, info->colUsed) ? PLAN_BARE : 0;
    int rc = sqlite3_str_errcode(plan);
    info->idxStr = sqlite3_str_finish(plan);
    info->needToFreeIdxStr = true;
    return rc;
}

static int narrow_named_time(const Named *named, char role, char op, sqlite3_value *source,
                             Selection *out, char **error) {
    Value value;
    Wide below, above;
    TRY(value_from_sqlite(source, &value));
    bool is_text =
        value.type == VALUE_TEXT && !number_parse(text_trim(value_text(&value)), &(Value){0});
    if (role == NAMED_STEPS && is_text)
        return fail(error, SQLITE_ERROR,
                    "%s._time is a number, and cannot be compared with %s; write range_time(%s)",
                    named->entry.name, value_quote(&value).text, value_quote(&value).text);
    if (role == NAMED_STEPS)
        return plan_narrow(op, source, &out->times.first, &out->times.last);
    if (!named->collation)
        return plan_narrow(op, source, &out->numbers.first, &out->numbers.last);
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

int named_read_plan(const Named *named, const char *plan, sqlite3_value **argv, Selection *out,
                    char **error) {
    *out = SELECT_ALL;
    out->is_constant = true;
    for (; plan && *plan; plan += 3, argv++) {
        ASSERT(argv);
        if (plan[0] == NAMED_ROWID) {
            out->anchor = *argv;
        } else if (plan[0] == NAMED_KEY) {
            out->key = out->key ? out->key : argv;
            out->is_list = plan[1] == NAMED_LIST;
            out->is_constant &= plan[1] == NAMED_LITERAL || sqlite3_value_frombind(*argv);
        } else {
            TRY(narrow_named_time(named, plan[0], plan[1], *argv, out, error));
        }
    }
    return SQLITE_OK;
}
