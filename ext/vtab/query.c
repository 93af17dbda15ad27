/*
** Opens the Query behind range_over and range_at, and gives its results to SQLite.
**
** Either may be a function, or a *named query*: a table made by CREATE VIRTUAL TABLE, which stores
** nothing but its definition. Each use opens a Query from that, as the function does from its
** arguments, so over.c and at.c serve both forms. A named query has the columns of a view.
*/
#include "schema/schema.h"
#include "source/source.h"
#include "vtab/vtab.h"

/* ---- Reading the definition ------------------------------------------------------------------ */

static Place query_place(const Signature *signature, bool on_table) {
    if (signature->is_point)
        return on_table ? IN_AT_TABLE : IN_AT;
    return on_table ? IN_OVER_TABLE : IN_OVER_STREAM;
}

static bool is_on_table(const Query *query) {
    return query->place == IN_OVER_TABLE || query->place == IN_AT_TABLE;
}

static int parse_argument(sqlite3_value *argument, const char *what, Place place, Arena *arena,
                          Definition *out, char **error) {
    Value value;
    TRY(value_from_sqlite(argument, &value));
    if (value.type != VALUE_TEXT)
        return fail(error, SQLITE_ERROR, "the %s must be text, not %s", what,
                    value_quote(&value).text);
    return definition_parse(value_text(&value), place, arena, out, error);
}

/* A named query has no arguments. Its whole definition is read as the options. */
static int parse_named_options(Query *query, char **error) {
    return definition_parse(text_of(query->named->entry.arguments), query->place, &query->arena,
                            &query->options, error);
}

static int parse_query_options(Query *query, sqlite3_value **arguments, char **error) {
    return parse_argument(arguments[ARGUMENT_OPTIONS], "options", query->place, &query->arena,
                          &query->options, error);
}

static int parse_query(Query *query, sqlite3_value **arguments, char **error) {
    Arena *arena = &query->arena;
    Definition outputs;
    TRY(parse_argument(arguments[ARGUMENT_OUTPUTS], "outputs", IN_OUTPUTS, arena, &outputs, error));
    TRY(parse_query_options(query, arguments, error));
    TRY(outputs_parse(outputs.items, outputs.item_count, &query->options, arena, &query->outputs,
                      error));
    if (!is_on_table(query) && query->options.item_count)
        return fail(error, SQLITE_ERROR, "%.*s is not an option; expected name = value",
                    TEXT_ARGS(tokens_text(query->options.items[0])));
    return SQLITE_OK;
}

/* True for `fare REAL`, as against an output such as `fare IS NULL` or `CASE fare ... END`. */
static bool is_column_type(Tokens item) {
    static const char OPERATORS[] =
        "AND OR NOT IS IN LIKE GLOB MATCH REGEXP BETWEEN ISNULL NOTNULL COLLATE CASE";
    if (token_among(item, 0, OPERATORS) || token_among(item, 1, OPERATORS))
        return false;
    return token_is_name(item, 0) && item.count > 1 && item.items[1].kind == TOKEN_WORD &&
           tokens_find(item, "AS") == item.count;
}

/* After its source, a named query has its outputs and its columns' types in any order. */
static int parse_named(Query *query, char **error) {
    Definition *options = &query->options;
    TRY(parse_named_options(query, error));
    Tokens *outputs = arena_object(&query->arena, sizeof(Tokens) * (size_t)options->item_count);
    if (!outputs)
        return SQLITE_NOMEM;
    int output_count = 0, type_count = 0;
    for (int i = 1; i < options->item_count; i++) {
        if (is_on_table(query) && is_column_type(options->items[i]))
            options->items[type_count++] = options->items[i];
        else
            outputs[output_count++] = options->items[i];
    }
    options->item_count = type_count;
    return outputs_parse(outputs, output_count, options, &query->arena, &query->outputs, error);
}

/* As for a function, a definition that is stored in an attached file stays within that file. */
static int find_named_source(Query *query, CatalogEntry *out, char **error) {
    sqlite3 *db = query->connection->host.db;
    const char *home = query->named->entry.schema;
    bool is_free = sqlite3_stricmp(home, "temp") == 0 || sqlite3_stricmp(home, "main") == 0;
    Tokens tokens;
    TableName name;
    TRY(tokenize(text_of(query->named->entry.arguments), &query->arena, &tokens, error));
    if (!tokens.count || !table_name_parse(tokens_take_item(&tokens), &name))
        return fail(error, SQLITE_ERROR,
                    "the first argument must name a table, a stream or a view");
    if (name.schema && !is_free && sqlite3_stricmp(name.schema, home) != 0)
        return fail(error, SQLITE_ERROR, "a query that is stored in %s cannot read %s.%s", home,
                    name.schema, name.name);
    TRY(catalog_find(db, name.schema ? name.schema : home, name.name, &query->arena, out, error));
    if (out->kind == TABLE_NONE && !name.schema && is_free)
        TRY(catalog_find(db, NULL, name.name, &query->arena, out, error));
    return out->kind == TABLE_NONE ? fail(error, SQLITE_ERROR, "no such table: %s", name.name)
                                   : SQLITE_OK;
}

/* ---- Opening the source ---------------------------------------------------------------------- */

/* The other stream is looked for beside the source, so stored SQL cannot reach out of its file. */
static int open_other(Query *query, const CatalogEntry *source, char **error) {
    TableName name = {0};
    TRY(option_table(&query->options, OPTION_FROM, &name, error));
    if (!name.name)
        return SQLITE_OK;
    TRY(stream_open_named(query->connection, source->schema, name, "from: ", &query->other, error));
    if (query->other == query->stream)
        return option_fail(&query->options, OPTION_FROM, "must name another stream", error);
    return SQLITE_OK;
}

static int compile_query(Query *query, const StreamDef *def, char **error) {
    Host *host = &query->connection->host;
    Meanings meanings;
    TRY(meanings_find(host, &query->outputs, &query->arena, &meanings, error));
    TRY(question_parse(&query->options, query->place, query->outputs, def,
                       query->other ? query->other->def : NULL, &meanings, &query->arena,
                       &query->question, error));
    TRY(program_compile(&query->program, host, &query->question, error));
    query->engine = engine_of(&query->program);
    if (query->in_outline)
        return SQLITE_OK;
    bool shows_unique = query->named && query->question.shape != SHAPE_POINT; /* as in a view */
    if (query->view.stream)
        return program_check_source(&query->program, &query->view, shows_unique, error);
    TRY(source_check_outputs(query->stream, &query->question, error));
    TRY(source_check_outputs(query->other, &query->question, error));
    return program_check_access(&query->program, query->stream, query->other, shows_unique, error);
}

/*
** A statement that asks for one key after another is better served by reading the table once, as is
** one whose table turns out to have no index.
*/
enum { MOST_NARROWINGS = 16 };

static int read_table(Query *query, const CatalogEntry *entry, InferenceDepth depth, char **error) {
    TableShape *shape = &query->shape;
    TRY(table_shape_find(shape, query->connection->host.db, entry, &query->options, &query->outputs,
                         depth, error));
    TRY(compile_query(query, &shape->def, error));
    if (query->in_outline)
        return SQLITE_OK;
    if (query->named && query->narrowings < MOST_NARROWINGS)
        TRY(table_shape_narrow(shape, &query->question, query->wanted, &query->narrowed, error));
    TRY(table_rows_load(&query->table, shape, &query->program, error));
    bool scanned = sqlite3_stmt_status(shape->rows, SQLITE_STMTSTATUS_FULLSCAN_STEP, false) > 0;
    query->narrowings = scanned ? MOST_NARROWINGS : query->narrowings + 1;
    return SQLITE_OK;
}

static void free_compiled(Query *query) {
    table_rows_free(&query->table);
    engine_free(&query->engine);
    program_free(&query->program);
    table_shape_free(&query->shape);
}

/* Types are first inferred from a sample. If a row belies them, the whole table is looked at. */
static int open_on_table(Query *query, const CatalogEntry *entry, char **error) {
    Connection *connection = query->connection;
    Spares spares = {.changes = sqlite3_total_changes(connection->host.db)};
    Spares *outer = connection->spares;
    connection->spares = &spares;
    int rc =
        read_table(query, entry, query->in_outline ? INFER_TIME_ONLY : INFER_FROM_SAMPLE, error);
    if (rc == SQLITE_CONSTRAINT && query->shape.guesses) {
        error_clear(error);
        free_compiled(query);
        rc = read_table(query, entry, INFER_IN_FULL, error);
    }
    spares_free(&spares);
    connection->spares = outer;
    return rc;
}

/* Checks the streams that the query reads. The table keeps its own, unless that is NULL. */
static int use_streams(const Query *query, FunctionTable *table, Stream *own, Stream *other,
                       char **error) {
    if (own) {
        stream_release(table->stream);
        table->stream = stream_hold(own);
    }
    if (query->in_outline)
        return SQLITE_OK;
    TRY(source_require_sound(own, error));
    return source_require_sound(other, error);
}

static int open_on_view(Query *query, FunctionTable *table, const CatalogEntry *entry,
                        char **error) {
    View *view = &query->view;
    const StreamDef *def;
    TRY(view_open(view, query->connection, entry, error));
    TRY(view_attach(view, query->connection, error));
    view_count_reader(view, 1);
    if (!view->stream)
        return fail(error, SQLITE_ERROR,
                    "%s is orphaned, so it has no clock; set time = column to read it as a table",
                    entry->name);
    TRY(use_streams(query, table, view->stream, view->other, error));
    TRY(results_define(view_question(view), &query->arena, &def, error));
    return compile_query(query, def, error);
}

/* Call query_free() even if this fails. */
static int query_open(Query *query, FunctionTable *table, sqlite3_value **arguments, char **error) {
    const Signature *signature = &table->signature;
    query->connection = table->table.connection;
    query->named = table->named;
    CatalogEntry entry;
    TRY(query->named ? find_named_source(query, &entry, error)
                     : name_find(query->connection->host.db, arguments[ARGUMENT_SOURCE],
                                 &query->arena, &entry, error));
    /* Our statements are not bound by a module's SQLITE_VTAB_DIRECTONLY, but a view's are. */
    if (entry.kind == TABLE_FOREIGN)
        return fail(error, SQLITE_ERROR, "%s is a virtual table; give %s a view of it", entry.name,
                    signature->is_point ? "range_at" : "range_over");
    query->place = query_place(signature, entry.kind != TABLE_STREAM);
    if (entry.kind == TABLE_VIEW) { /* with a time of its own, a view is read as any table is */
        TRY(query->named ? parse_named_options(query, error)
                         : parse_query_options(query, arguments, error));
        query->place = query_place(signature, option_given(&query->options, OPTION_TIME));
    }
    TRY(query->named ? parse_named(query, error) : parse_query(query, arguments, error));
    if (entry.kind == TABLE_VIEW && !is_on_table(query))
        return open_on_view(query, table, &entry, error);
    if (entry.kind == TABLE_STREAM)
        TRY(stream_open(query->connection, &entry, &query->stream, error));
    TRY(open_other(query, &entry, error));
    TRY(use_streams(query, table, query->stream, query->other, error));
    return query->stream ? compile_query(query, query->stream->def, error)
                         : open_on_table(query, &entry, error);
}

static int count_anchor_columns(const Question *question) {
    return question->shape == SHAPE_POINT ? 0 : visible_columns(question->anchors);
}

/* A hash of what a named query's columns rest on, apart from the definition itself. */
static uint64_t hash_declared(const Question *question, bool with_time) {
    const StreamDef *def = question->anchors;
    uint64_t hash = with_time ? question->rows->scale.kind == SCALE_CALENDAR : 0;
    for (int i = 0; i < count_anchor_columns(question); i++) {
        const Column *column = &def->columns[i];
        hash = hash_string(column->name, hash);
        if (i < def->key_count)
            hash = hash_integer(column->affinity, hash_integer(column->collation, hash));
    }
    return hash;
}

int query_start(FunctionCursor *cursor, const Narrowing *wanted, char **error) {
    const Named *named = function_table(cursor)->named;
    int narrowings = cursor->work ? ((Query *)cursor->work)->narrowings : 0;
    TRY(function_renew_work(cursor));
    Query *query = cursor->work;
    query->wanted = wanted;
    query->narrowings = narrowings;
    TRY(query_open(query, function_table(cursor), cursor->arguments, error));
    query->key = given_key(query->connection->host.db, query->question.anchors);
    if (named && (named->unreadable ||
                  named->columns_hash != hash_declared(&query->question, named->time_is_settled)))
        return fail(error, SQLITE_ERROR,
                    "the source of %s has changed since this connection first used it; open a new "
                    "connection, or drop %s and make it again",
                    named->entry.name, named->entry.name);
    return SQLITE_OK;
}

void query_free(Query *query) {
    findings_free(&query->findings);
    given_key_free(&query->key);
    free_compiled(query);
    stream_release(query->stream);
    stream_release(query->other);
    view_count_reader(&query->view, -1);
    view_close(&query->view);
    arena_free(&query->arena);
}

/* ---- Giving results -------------------------------------------------------------------------- */

static bool shows_values(const Finding *finding) {
    return finding->status == STATUS_OPEN || finding->status == STATUS_FINAL;
}

OUT_OF_LINE static void result_any(const Finding *finding, sqlite3_context *context, int index) {
    Value value = finding_value(finding, index);
    value_result(context, &value);
}

/* Most outputs are numbers, which are given here with nothing to save on the stack. */
FLATTEN void query_result(const Finding *finding, sqlite3_context *context, int index) {
    if (!shows_values(finding) || index >= finding->count)
        return;
    if (finding->values[index].type == VALUE_REAL)
        sqlite3_result_double(context, finding_value(finding, index).real);
    else if (finding->values[index].type == VALUE_INTEGER)
        sqlite3_result_int64(context, finding_value(finding, index).integer);
    else
        result_any(finding, context, index);
}

OUT_OF_LINE int query_result_json(const Query *query, const Finding *finding,
                                  sqlite3_context *context) {
    if (!shows_values(finding))
        return SQLITE_OK;
    sqlite3_str *json = sqlite3_str_new(query->program.host->db);
    sqlite3_str_appendchar(json, 1, '{');
    for (int i = 0; i < query->outputs.count; i++) {
        Value value = finding_value(finding, i);
        json_append_member(json, (size_t)i, query->outputs.items[i].name, &value);
    }
    sqlite3_str_appendchar(json, 1, '}');
    return json_result(context, json);
}

/* ---- Connecting a named query ---------------------------------------------------------------- */

/* A table with no rows yet may get times of any kind. NUMERIC suits them all. */
static void loosen_time_columns(const StreamDef *def) {
    for (int i = 0; !def->split_time && i < def->shown_count; i++)
        if (i == def->time || (def->has_bounds && strcmp(def->columns[i].name, "window_end") == 0))
            def->columns[i].type = "NUMERIC";
}

static int describe_named(Named *named, const Query *query, LookupTable *anchors) {
    const Question *question = &query->question;
    const StreamDef *def = anchors->def = question->anchors;
    bool has_no_times = query->shape.rows && question->rows->scale.hint == HINT_NO_TIMES;
    if (has_no_times)
        loosen_time_columns(def);
    named->anchor_columns = count_anchor_columns(question);
    named->key_count = def->key_count;
    named->time = def->split_time ? NO_COLUMN : def->time;
    named->has_windows = question_has_windows(question);
    named->has_rowids = !named->has_windows && (!query->shape.rows || query->shape.rowid);
    named->time_is_settled = question->shape != SHAPE_POINT && !has_no_times;
    named->columns_hash = hash_declared(question, named->time_is_settled);
    named->key_collations = arena_object(&named->arena, sizeof(Collation) * (size_t)def->key_count);
    if (!named->key_collations)
        return SQLITE_NOMEM;
    for (int i = 0; i < def->key_count; i++)
        named->key_collations[i] = def->columns[i].collation;
    TRY(table_open_collation(anchors, &query->connection->host, &question->rows->scale));
    named->collation = anchors->collation;
    return SQLITE_OK;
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

/* With no `anchors`, the source cannot be read. The table still exists, to give the cause. */
static int declare_named(FunctionTable *table, const LookupTable *anchors, const Outputs *outputs,
                         char **error) {
    Signature *signature = &table->signature;
    sqlite3 *db = table->table.connection->host.db;
    signature->usage = signature->is_point ? "range_at(key, time)" : "range_over";
    signature->first_argument = table->named->output_count = outputs->count;
    signature->arguments -= signature->defining;
    signature->defining = 0;

    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendall(sql, "CREATE TABLE x(");
    declare_results(signature->is_point ? NULL : anchors, outputs, sql);
    if (signature->is_point)
        sqlite3_str_appendall(sql, "_key HIDDEN, _at HIDDEN, _status TEXT HIDDEN)");
    else
        sqlite3_str_appendf(sql, "%s" HIDDEN_OF_RESULTS "%s)", anchors ? "" : "unreadable, ",
                            anchors && anchors->def->has_bounds ? HIDDEN_OF_WINDOWS : "");
    return table_declare(db, sql, error);
}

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

/* To serve as a function, a module must have one xCreate and xConnect. This tells them apart. */
static bool is_being_created(sqlite3 *db, const char *name) {
    for (sqlite3_stmt *statement = NULL; (statement = sqlite3_next_stmt(db, statement));) {
        const char *sql = sqlite3_stmt_busy(statement) ? sqlite3_sql(statement) : NULL;
        if (sql && creates_table(sql, name))
            return true;
    }
    return false;
}

/* A table whose source has gone still connects, so that it can be dropped. */
static int outline_named(FunctionTable *table, Query *query, char **error) {
    Named *named = table->named;
    query->in_outline = true;
    sqlite3_value *no_arguments[DEFINING_ARGUMENTS] = {0};
    int rc = query_open(query, table, no_arguments, error);
    if (rc == SQLITE_OK) {
        LookupTable anchors = {0};
        TRY(describe_named(named, query, &anchors));
        TRY(check_output_names(named, query, error));
        return declare_named(table, &anchors, &query->outputs, error);
    }
    if ((rc != SQLITE_ERROR && rc != SQLITE_CORRUPT_VTAB) ||
        is_being_created(query->connection->host.db, named->entry.name))
        return rc;
    error_clear(error);
    named->unreadable = true;
    query->place = query_place(&table->signature, true);
    rc = parse_named(query, error);
    if (rc == SQLITE_NOMEM)
        return rc;
    error_clear(error);
    return declare_named(table, NULL, rc == SQLITE_OK ? &query->outputs : &(Outputs){0}, error);
}

int query_connect(sqlite3 *db, void *connection, const Signature *function, int argc,
                  const char *const *argv, sqlite3_vtab **out, char **error) {
    enum { MODULE, SCHEMA, NAME, FIRST_ARGUMENT };
    if (argc == FIRST_ARGUMENT && sqlite3_stricmp(argv[MODULE], argv[NAME]) == 0)
        return function_connect(db, connection, function, out, error);
    FunctionTable *table = table_new(connection, sizeof *table, out);
    if (!table)
        return SQLITE_NOMEM;
    table->signature = *function;
    Named *named = table->named = allocate_zeroed(sizeof *named);
    Query *query = allocate_zeroed(sizeof *query);
    int rc = named && query ? table_entry(TABLE_QUERY, argc, argv, &named->arena, &named->entry)
                            : SQLITE_NOMEM;
    if (rc == SQLITE_OK)
        rc = error_prefix(error, outline_named(table, query, error), named->entry.name);
    if (query)
        query_free(query);
    sqlite3_free(query);
    if (rc != SQLITE_OK)
        function_disconnect(*out);
    return rc;
}
