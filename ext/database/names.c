/*
** Finds the table that a function's argument names. SQL that is stored in an attached file must
** stay within that file, so this depends on whose SQL made the call.
**
** SQLite does not say. A table function has one instance, which belongs to the main database, and
** neither it nor a scalar is told which view or trigger a call came from. SQLITE_VTAB_DIRECTONLY
** would shut out every file's views alike, and the authorizer is the host's. But the text of each
** running statement is known, and so is each stored definition. So we follow the names in the
** statements through the views and triggers, and collect every call that could have passed this
** name. The true caller is always among those found.
*/
#include "database/database.h"

/* ---- What a text of SQL names and calls ------------------------------------------------------ */

/* This is judged by tokens alone, and any doubt counts as a yes. */

/* Goes through the words and the quoted texts, as each of them may be the name of a table. */
typedef struct {
    Text rest;
    Text name;      /* as written */
    Text qualifier; /* the name before its dot, or empty */
} References;

static References references_of(const char *sql) {
    return (References){.rest = text_of(sql)};
}

enum {
    CALLS_TABLE_FUNCTION = 1, /* one of ours, which may be given the name */
    CALLS_SCALAR = 2,         /* likewise */
    CALLS_WITH_OUTPUTS = 4,   /* range_over or range_at, whose outputs may call any scalar */
    CALLS_ANYTHING = 7,
};

/* Each function that takes the name of a table, and which of its arguments that is. */
static const struct {
    const char *name;
    int argument, calls;
} NAMING_FUNCTIONS[] = {
    {"range_over", 0, CALLS_TABLE_FUNCTION | CALLS_WITH_OUTPUTS},
    {"range_at", 0, CALLS_TABLE_FUNCTION | CALLS_WITH_OUTPUTS},
    {"range_dropped", 0, CALLS_TABLE_FUNCTION},
    {"range_stats", 0, CALLS_TABLE_FUNCTION},
    {"range_check", 0, CALLS_SCALAR},
    {"range_time", 1, CALLS_SCALAR},
    {"range_advance", 0, CALLS_SCALAR},
    {"range_flush", 0, CALLS_SCALAR},
    {"range_alter", 0, CALLS_SCALAR},
    {"range_resync", 0, CALLS_SCALAR},
    {"range_catch_up", 0, CALLS_SCALAR},
    {"range_forget", 0, CALLS_SCALAR},
    {"range_rewind", 0, CALLS_SCALAR},
    {"range_refresh", 0, CALLS_SCALAR},
    {"range_backfill", 0, CALLS_SCALAR},
    {"range_backfill", 1, CALLS_SCALAR},
};

/* The next token, which is empty at the end. */
static Text take_token(Text *rest) {
    TokenKind kind;
    Text token;
    token_scan(rest, &kind, &token);
    return token;
}

static bool references_next(References *references) {
    Text previous = references->name, token;
    references->qualifier = (Text){0};
    for (TokenKind kind; token_scan(&references->rest, &kind, &token); previous = (Text){0}) {
        if (kind <= TOKEN_STRING) {
            references->name = token;
            return true;
        }
        references->qualifier = text_is(token, ".") ? previous : (Text){0};
    }
    return false;
}

/* Says whether a token, quoted or not, spells this name. */
static bool reference_is(Text token, const char *name) {
    if (token.size == 0)
        return false;
    char quote = token.data[0];
    if (quote != '\'' && quote != '"' && quote != '`' && quote != '[')
        return lower(quote) == lower(name[0]) && text_is(token, name);
    for (size_t i = 1; i + 1 < token.size; i += 1 + (quote != '[' && token.data[i] == quote))
        if (lower(token.data[i]) != lower(*name++))
            return false;
    return *name == '\0';
}

/* Says whether a table's definition has a foreign key on this parent. */
static bool has_foreign_key_on(const char *sql, const char *parent) {
    Text rest = text_of(sql);
    for (Text token; (token = take_token(&rest)).size;)
        if (text_is(token, "REFERENCES") && reference_is(take_token(&rest), parent))
            return true;
    return false;
}

/* True if the text has a parameter such as $a('), which SQLite tokenizes differently from us. */
static bool is_obscured(const char *sql) {
    Text rest = text_of(sql);
    for (Text token; (token = take_token(&rest)).size;)
        if (strchr("$@:#", token.data[0]) && rest.data[strcspn(rest.data, "( \t\n\r")] == '(')
            return true;
    return false;
}

/* Moves past this many arguments. False if the call has no more than those. */
static bool skip_arguments(Text *rest, int count) {
    for (int depth = 0; count > 0;) {
        Text token = take_token(rest);
        depth += text_is(token, "(") - text_is(token, ")");
        if (token.size == 0 || depth < 0)
            return false;
        count -= depth == 0 && text_is(token, ",");
    }
    return true;
}

/* Beyond ASCII, a change of encoding may alter a literal on its way to the function. */
static bool is_ascii(Text text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] & 0x80)
            return false;
    return true;
}

/* `rest` follows the name of a function. Only a lone literal can rule out the name. */
static bool may_pass(Text rest, int argument, const char *name) {
    if (!text_is(take_token(&rest), "(") || !skip_arguments(&rest, argument))
        return false;
    Text first = take_token(&rest), second = take_token(&rest);
    bool is_literal = first.size && first.data[0] == '\'' && is_ascii(first) &&
                      (text_is(second, ",") || text_is(second, ")"));
    return !is_literal || reference_is(first, name);
}

/*
** A table function also takes its argument from a condition on a hidden column, and a virtual
** table that is defined with its module is the function under another name.
*/
static bool may_pass_indirectly(const char *sql) {
    for (References all = references_of(sql); references_next(&all);)
        if (reference_is(all.name, "_source") || reference_is(all.name, "_stream") ||
            reference_is(all.name, "_table") || text_is(all.name, "VIRTUAL"))
            return true;
    return false;
}

/* The ways in which the text may pass `name` to one of our functions. */
static int calls_in(const char *sql, const char *name) {
    int calls = 0;
    for (References all = references_of(sql); references_next(&all);) {
        for (size_t i = 0; i < COUNT_OF(NAMING_FUNCTIONS); i++) {
            if (!reference_is(all.name, NAMING_FUNCTIONS[i].name))
                continue;
            bool passes =
                may_pass(all.rest, NAMING_FUNCTIONS[i].argument, name) ||
                (NAMING_FUNCTIONS[i].calls & CALLS_TABLE_FUNCTION && may_pass_indirectly(sql));
            calls |=
                passes ? NAMING_FUNCTIONS[i].calls : NAMING_FUNCTIONS[i].calls & CALLS_WITH_OUTPUTS;
        }
    }
    return calls;
}

/* ---- Who may have made the call -------------------------------------------------------------- */

typedef struct {
    bool host;         /* a statement of the program's, or SQL stored in main or TEMP */
    const char *file;  /* an attached database, or NULL */
    const char *other; /* a second one, or NULL */
} Callers;

/* SQLite's numbers for its databases. */
enum { NO_SCHEMA = -1, MAIN_SCHEMA, TEMP_SCHEMA, FIRST_ATTACHED };

typedef enum { STORED_TABLE, STORED_VIEW, STORED_TRIGGER, STORED_INDEX } StoredKind;

/* A row of sqlite_schema. */
typedef struct {
    int schema;
    StoredKind kind;
    const char *table; /* its name, or that of the table that it is on */
    const char *sql;
    int calls;     /* CALLS_ flags */
    bool obscured; /* its tokens cannot be trusted */
    bool reached;  /* a running statement may run it */
    bool followed; /* what it names has been marked as reached in turn */
} StoredSql;

typedef struct {
    sqlite3 *db;
    const char *name;
    Arena arena;
    ARRAY(StoredSql) stored;
    bool writing; /* a running statement writes, so triggers may fire */
} CallerSearch;

static sqlite3_stmt *next_running(sqlite3 *db, sqlite3_stmt *statement) {
    do
        statement = sqlite3_next_stmt(db, statement);
    while (statement && !(sqlite3_stmt_busy(statement) && sqlite3_sql(statement)));
    return statement;
}

static int copy_column(CallerSearch *search, sqlite3_stmt *row, int column, const char **out) {
    TRY(sql_text(row, column, out));
    *out = arena_text(&search->arena, *out, strlen(*out));
    return *out ? SQLITE_OK : SQLITE_NOMEM;
}

static int add_stored(CallerSearch *search, int schema, sqlite3_stmt *row) {
    StoredSql stored = {.schema = schema, .kind = (StoredKind)sqlite3_column_int(row, 0)};
    TRY(copy_column(search, row, 1, &stored.table));
    TRY(copy_column(search, row, 2, &stored.sql));
    stored.obscured = schema >= FIRST_ATTACHED && is_obscured(stored.sql);
    stored.calls = stored.obscured ? CALLS_ANYTHING : calls_in(stored.sql, search->name);
    return array_push(&search->stored, stored);
}

/* These columns can be trusted: SQLite checks them against the SQL when it opens a file. */
static int read_schema(CallerSearch *search, int schema, char **error) {
    const char *name = sqlite3_db_name(search->db, schema);
    if (sqlite3_db_readonly(search->db, name) < 0)
        return SQLITE_OK; /* TEMP is not open yet */
    sqlite3_stmt *listing = NULL;
    bool row;
    int rc = sql_prepare(search->db, &listing, error,
                         "SELECT CASE CAST(type AS TEXT) COLLATE NOCASE WHEN 'view' THEN %d "
                         "WHEN 'trigger' THEN %d WHEN 'index' THEN %d ELSE %d END, tbl_name, sql "
                         "FROM \"%w\".sqlite_master",
                         STORED_VIEW, STORED_TRIGGER, STORED_INDEX, STORED_TABLE, name);
    while (rc == SQLITE_OK && (rc = sql_step(listing, &row, error)) == SQLITE_OK && row)
        rc = add_stored(search, schema, listing);
    sqlite3_finalize(listing);
    return rc;
}

/* The database in which a statement, or SQL stored in TEMP, would find this name. */
static int schema_of(const CallerSearch *search, const References *reference) {
    if (reference->qualifier.size) {
        for (int i = TEMP_SCHEMA; sqlite3_db_name(search->db, i); i++)
            if (reference_is(reference->qualifier, sqlite3_db_name(search->db, i)))
                return i;
        return MAIN_SCHEMA;
    }
    int found = NO_SCHEMA;
    for (size_t i = 0; i < search->stored.count; i++) {
        const StoredSql *stored = &search->stored.items[i];
        bool sooner = found == NO_SCHEMA || stored->schema == TEMP_SCHEMA ||
                      (found != TEMP_SCHEMA && stored->schema < found);
        if (sooner && stored->kind <= STORED_VIEW && reference_is(reference->name, stored->table))
            found = stored->schema;
    }
    return found;
}

/* A TEMP trigger may be on a table of any database. */
static bool may_run(const CallerSearch *search, const StoredSql *stored, int schema) {
    if (stored->kind != STORED_TRIGGER)
        return stored->schema == schema;
    return search->writing && (stored->schema == schema || stored->schema == TEMP_SCHEMA);
}

/* SQL that is stored in a file names only that file's tables. */
static void reach_referenced(CallerSearch *search, const char *sql, int home) {
    for (References reference = references_of(sql); references_next(&reference);) {
        int schema = home == TEMP_SCHEMA ? schema_of(search, &reference) : home;
        for (size_t i = 0; i < search->stored.count; i++) {
            StoredSql *stored = &search->stored.items[i];
            stored->reached |=
                may_run(search, stored, schema) && reference_is(reference.name, stored->table);
        }
    }
}

/* A write goes on to the tables whose foreign keys refer to this one, and fires their triggers. */
static void reach_children(CallerSearch *search, const StoredSql *parent) {
    for (size_t i = 0; i < search->stored.count; i++) {
        const StoredSql *child = &search->stored.items[i];
        if (child->schema != parent->schema || child->kind != STORED_TABLE ||
            !(child->obscured || has_foreign_key_on(child->sql, parent->table)))
            continue;
        for (size_t j = 0; j < search->stored.count; j++) {
            StoredSql *stored = &search->stored.items[j];
            stored->reached |= may_run(search, stored, child->schema) &&
                               sqlite3_stricmp(stored->table, child->table) == 0;
        }
    }
}

/* Follows what has been reached since the last time. False if there was nothing. */
static bool follow_reached(CallerSearch *search) {
    bool any = false;
    for (size_t i = 0; i < search->stored.count; i++) {
        StoredSql *stored = &search->stored.items[i];
        if (!stored->reached || stored->followed)
            continue;
        any = stored->followed = true;
        if (stored->kind == STORED_VIEW || stored->kind == STORED_TRIGGER)
            reach_referenced(search, stored->sql, stored->schema);
        else if (stored->kind == STORED_TABLE && search->writing)
            reach_children(search, stored);
    }
    return any;
}

static void add_caller(sqlite3 *db, int schema, Callers *callers) {
    const char *name = sqlite3_db_name(db, schema);
    if (schema < FIRST_ATTACHED)
        callers->host = true;
    else if (!callers->file)
        callers->file = name;
    else if (callers->file != name)
        callers->other = name;
}

/*
** Outputs and defaults are evaluated by statements of ours, which look like the host's. So when a
** statement calls a scalar, its text may have come from the definition of any stream or view, or
** from the outputs of any range_over or range_at that has been reached.
*/
static bool is_caller(const StoredSql *stored, bool scalar_is_running) {
    if (!stored->reached)
        return scalar_is_running && stored->kind == STORED_TABLE && stored->calls & CALLS_SCALAR;
    return stored->calls & (scalar_is_running ? CALLS_ANYTHING : ~CALLS_WITH_OUTPUTS);
}

static void collect_callers(CallerSearch *search, Callers *out) {
    sqlite3 *db = search->db;
    int calls = 0;
    for (sqlite3_stmt *running = NULL; (running = next_running(db, running));)
        search->writing |= !sqlite3_stmt_readonly(running);
    for (sqlite3_stmt *running = NULL; (running = next_running(db, running));) {
        calls |= calls_in(sqlite3_sql(running), search->name);
        reach_referenced(search, sqlite3_sql(running), TEMP_SCHEMA);
    }
    while (follow_reached(search))
        continue;
    out->host = calls & ~CALLS_WITH_OUTPUTS;
    for (size_t i = 0; i < search->stored.count; i++)
        if (is_caller(&search->stored.items[i], calls & CALLS_SCALAR))
            add_caller(db, search->stored.items[i].schema, out);
}

static int search_for_callers(CallerSearch *search, Callers *out, char **error) {
    for (int i = FIRST_ATTACHED; sqlite3_db_name(search->db, i); i++)
        TRY(read_schema(search, i, error));
    out->host = true;
    for (size_t i = 0; i < search->stored.count; i++)
        out->host &= search->stored.items[i].calls == 0;
    if (out->host)
        return SQLITE_OK;
    TRY(read_schema(search, MAIN_SCHEMA, error));
    TRY(read_schema(search, TEMP_SCHEMA, error));
    collect_callers(search, out);
    return SQLITE_OK;
}

uintptr_t callers_mark(sqlite3 *db) {
    uintptr_t mark = 0;
    if (sqlite3_db_name(db, FIRST_ATTACHED))
        for (sqlite3_stmt *running = NULL; (running = next_running(db, running));)
            mark = mark * 31 + (uintptr_t)running;
    return mark;
}

/* ---- Finding the table ----------------------------------------------------------------------- */

/* Looks in one database, or if that is NULL, in each. The kind may be TABLE_NONE. */
static int find_within(sqlite3 *db, const char *within, const Value *name, Arena *arena,
                       CatalogEntry *out, char **error) {
    TRY(catalog_find(db, within, (const char *)name->bytes, arena, out, error));
    if (out->kind != TABLE_NONE)
        return SQLITE_OK;
    Tokens tokens;
    TableName parts;
    int rc = tokenize(value_text(name), arena, &tokens, error);
    if (rc == SQLITE_NOMEM)
        return rc;
    error_clear(error);
    if (rc != SQLITE_OK || !table_name_parse(tokens, &parts))
        return SQLITE_OK;
    if (within && parts.schema && sqlite3_stricmp(within, parts.schema) != 0)
        return fail(error, SQLITE_ERROR,
                    "SQL stored in the attached database %s cannot use %.200s, which is outside it",
                    within, name->bytes);
    return catalog_find(db, within ? within : parts.schema, parts.name, arena, out, error);
}

/* When there could be several callers, the name must mean the same table to each. */
static int find_for(sqlite3 *db, const Callers *callers, const Value *name, Arena *arena,
                    CatalogEntry *out, char **error) {
    const char *file = callers->file;
    if (!callers->host && !file)
        return fail(error, SQLITE_ERROR, "cannot tell which database's SQL asks for %.200s",
                    name->bytes);
    if (callers->other)
        return fail(error, SQLITE_ERROR,
                    "cannot tell whether SQL stored in %s or in %s asks for %.200s; "
                    "use them in separate statements",
                    file, callers->other, name->bytes);
    TRY(find_within(db, callers->host ? NULL : file, name, arena, out, error));
    if (out->kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "no such table: %.200s", name->bytes);
    if (file && sqlite3_stricmp(file, out->schema) != 0)
        return fail(error, SQLITE_ERROR,
                    "cannot tell whether SQL stored in %s asks for %.200s, which is outside it; "
                    "write '%s.%s' in your own call, or use separate statements",
                    file, name->bytes, out->schema, out->name);
    return SQLITE_OK;
}

int name_find(sqlite3 *db, sqlite3_value *name, Arena *arena, CatalogEntry *out, char **error) {
    Value value;
    Callers callers = {0};
    TRY(value_from_sqlite(name, &value));
    if (value.type != VALUE_TEXT)
        return fail(error, SQLITE_ERROR, "expected the name of a table, not %s",
                    value_quote(&value).text);
    CallerSearch search = {db, .name = (const char *)value.bytes};
    int rc = search_for_callers(&search, &callers, error);
    array_free(&search.stored);
    arena_free(&search.arena);
    return rc == SQLITE_OK ? find_for(db, &callers, &value, arena, out, error) : rc;
}

int name_find_ours(sqlite3 *db, sqlite3_value *name, Arena *arena, CatalogEntry *out,
                   char **error) {
    TRY(name_find(db, name, arena, out, error));
    if (out->kind == TABLE_STREAM || out->kind == TABLE_VIEW)
        return SQLITE_OK;
    return fail(error, SQLITE_ERROR, "%s is not a stream or a range view", out->name);
}

int name_open_stream(Connection *connection, sqlite3_value *name, Stream **out, char **error) {
    Arena arena = {0};
    CatalogEntry entry;
    *out = NULL;
    int rc = name_find(connection->host.db, name, &arena, &entry, error);
    if (rc == SQLITE_OK && entry.kind != TABLE_STREAM)
        rc = fail(error, SQLITE_ERROR, "%s is not a stream", entry.name);
    if (rc == SQLITE_OK)
        rc = stream_open(connection, &entry, out, error);
    arena_free(&arena);
    return rc;
}
