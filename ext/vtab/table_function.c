/*
** What the table-valued functions share.
**
** The first half serves all four: it claims their arguments from the planner, and keeps a cursor's
** work for as long as the arguments that define it stay the same. The second half opens the Query
** behind range_over and range_at, and gives its results to SQLite.
*/
#include "schema/schema.h"
#include "source/source.h"
#include "vtab/internal.h"

/* ---- Arguments and cursors ------------------------------------------------------------------- */

int function_connect(sqlite3 *db, void *connection, const Signature *signature, sqlite3_vtab **out,
                     char **error) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendf(sql, "CREATE TABLE x(%s)", signature->declaration);
    TRY(table_declare(db, sql, error));
    FunctionTable *table = allocate_zeroed(sizeof *table);
    if (!table)
        return SQLITE_NOMEM;
    table->table.connection = connection;
    table->signature = signature;
    *out = &table->table.base;
    return SQLITE_OK;
}

int function_disconnect(sqlite3_vtab *table) {
    Named *named = ((FunctionTable *)table)->named;
    if (named)
        arena_free(&named->arena);
    sqlite3_free(named);
    stream_release(((FunctionTable *)table)->stream);
    sqlite3_free(table->zErrMsg);
    sqlite3_free(table);
    return SQLITE_OK;
}

/* SQLITE_CONSTRAINT tells the planner to try an order of tables that can supply the argument. */
static int claim_argument(sqlite3_index_info *info, int column, int argument) {
    int rc = SQLITE_NOTFOUND;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->iColumn != column || constraint->op != SQLITE_INDEX_CONSTRAINT_EQ)
            continue;
        rc = SQLITE_CONSTRAINT;
        if (constraint->usable) {
            info->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){argument + 1, 1};
            return SQLITE_OK;
        }
    }
    return rc;
}

int function_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    const Signature *signature = ((FunctionTable *)table)->signature;
    for (int i = 0; i < signature->arguments; i++) {
        int rc = claim_argument(info, signature->first_argument + i, i);
        if (rc == SQLITE_CONSTRAINT)
            return rc;
        /* The planner also asks about single terms of an OR, so this cannot be an error yet. */
        info->idxNum |= rc == SQLITE_NOTFOUND ? LACKS_ARGUMENTS : 0;
    }
    if (info->idxNum & LACKS_ARGUMENTS)
        memset(info->aConstraintUsage, 0,
               sizeof *info->aConstraintUsage * (size_t)info->nConstraint);
    info->estimatedCost = info->idxNum & LACKS_ARGUMENTS ? 1e99 : 100;
    return SQLITE_OK;
}

int function_open(sqlite3_vtab *table, size_t size, sqlite3_vtab_cursor **out) {
    FunctionCursor *cursor = allocate_zeroed(size);
    if (!cursor)
        return SQLITE_NOMEM;
    cursor->callers = callers_mark(((Table *)table)->connection->host.db);
    ((FunctionTable *)table)->newest = cursor;
    *out = &cursor->base;
    return SQLITE_OK;
}

void function_drop_work(FunctionCursor *cursor) {
    if (cursor->work)
        cursor->free_work(cursor->work);
    cursor->work = NULL;
}

/*
** A query reads an SQL view more than once, first to tell the types of its columns. If that view
** has a query in it, each level of nesting would double the cost. So the cursors that close
** meanwhile are kept as spares, and the next reading takes over their work.
*/
typedef struct Spares {
    FunctionCursor *items[8];
    size_t count;
    int changes; /* they are of use only while the connection has written nothing more */
} Spares;

static Spares *usable_spares(const Connection *connection) {
    Spares *spares = connection->spares;
    return spares && spares->changes == sqlite3_total_changes(connection->host.db) ? spares : NULL;
}

static void free_function_cursor(FunctionCursor *cursor) {
    function_drop_work(cursor);
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        sqlite3_value_free(cursor->arguments[i]);
    sqlite3_free(cursor);
}

/* The heir has neither arguments nor work yet. The other cursor is freed. */
static void hand_over_work(FunctionCursor *cursor, FunctionCursor *heir) {
    memcpy(heir->arguments, cursor->arguments, sizeof cursor->arguments);
    heir->work = cursor->work;
    heir->free_work = cursor->free_work;
    sqlite3_free(cursor);
}

int function_close(sqlite3_vtab_cursor *base) {
    FunctionCursor *cursor = (FunctionCursor *)base;
    FunctionTable *table = function_table(cursor);
    FunctionCursor *heir = table->newest == cursor ? NULL : table->newest;
    Spares *spares = usable_spares(table->table.connection);
    table->newest = NULL;
    if (heir)
        heir->first_call = cursor->first_call;
    if (heir && heir->callers == cursor->callers)
        hand_over_work(cursor, heir);
    else if (spares && cursor->work && spares->count < COUNT_OF(spares->items))
        spares->items[spares->count++] = cursor;
    else
        free_function_cursor(cursor);
    return SQLITE_OK;
}

static int compare_argument(sqlite3_value *old, sqlite3_value *given, bool *same) {
    Value a = {0}, b;
    if (old)
        TRY(value_from_sqlite(old, &a));
    TRY(value_from_sqlite(given, &b));
    *same = old && a.type == b.type && value_compare(&a, &b, COLLATE_BINARY) == 0;
    return SQLITE_OK;
}

static int take_spare_work(FunctionCursor *cursor, sqlite3_value **argv, int defining) {
    Spares *spares = usable_spares(function_table(cursor)->table.connection);
    for (size_t i = 0; spares && i < spares->count; i++) {
        FunctionCursor *spare = spares->items[i];
        bool same = spare->base.pVtab == cursor->base.pVtab && spare->callers == cursor->callers;
        for (int j = 0; same && j < defining; j++)
            TRY(compare_argument(spare->arguments[j], argv[j], &same));
        if (same) {
            spares->items[i] = spares->items[--spares->count];
            hand_over_work(spare, cursor);
            break;
        }
    }
    return SQLITE_OK;
}

int function_filter(FunctionCursor *cursor, int plan, sqlite3_value **argv, int defining) {
    FunctionTable *table = function_table(cursor);
    if (table->newest == cursor)
        table->newest = NULL;
    if (plan & LACKS_ARGUMENTS)
        return fail(cursor_error(cursor), SQLITE_ERROR, "too few arguments: expected %s",
                    table->signature->usage);
    if (!cursor->work && !cursor->arguments[0])
        TRY(take_spare_work(cursor, argv, defining));
    for (int i = 0; i < table->signature->arguments; i++) {
        bool same;
        TRY(compare_argument(cursor->arguments[i], argv[i], &same));
        if (same)
            continue;
        if (i < defining)
            function_drop_work(cursor);
        cursor->this_call = 0;
        sqlite3_value_free(cursor->arguments[i]);
        cursor->arguments[i] = sqlite3_value_dup(argv[i]);
        if (!cursor->arguments[i])
            return SQLITE_NOMEM;
    }
    return SQLITE_OK;
}

bool function_argument(const FunctionCursor *cursor, sqlite3_context *context, int column) {
    const Signature *signature = function_table(cursor)->signature;
    int index = column - signature->first_argument;
    if (index < 0 || index >= signature->arguments)
        return false;
    sqlite3_result_value(context, cursor->arguments[index]);
    return true;
}

static int hash_call(FunctionCursor *cursor) {
    uint64_t hash = 0;
    for (int i = 0; i < function_table(cursor)->signature->arguments; i++) {
        Value value;
        TRY(value_from_sqlite(cursor->arguments[i], &value));
        hash = hash_integer(value_hash(&value, COLLATE_BINARY, hash), hash);
    }
    cursor->this_call = hash | 1;
    if (!cursor->first_call)
        cursor->first_call = cursor->this_call;
    return SQLITE_OK;
}

int function_rowid(sqlite3_vtab_cursor *base, int64_t number, sqlite3_int64 *out) {
    FunctionCursor *cursor = (FunctionCursor *)base;
    if (!cursor->this_call)
        TRY(hash_call(cursor));
    *out = (sqlite3_int64)((uint64_t)number + cursor->this_call - cursor->first_call);
    return SQLITE_OK;
}

/* ---- Queries --------------------------------------------------------------------------------- */

static int parse_argument(sqlite3_value *argument, const char *what, Place place, Arena *arena,
                          Definition *out, char **error) {
    Value value;
    TRY(value_from_sqlite(argument, &value));
    if (value.type != VALUE_TEXT)
        return fail(error, SQLITE_ERROR, "the %s must be text, not %s", what,
                    value_quote(&value).text);
    return definition_parse(value_text(&value), place, arena, out, error);
}

static int parse_query(Query *query, sqlite3_value **arguments, Place place, char **error) {
    Arena *arena = &query->arena;
    Definition outputs;
    TRY(parse_argument(arguments[ARGUMENT_OUTPUTS], "outputs", IN_OUTPUTS, arena, &outputs, error));
    TRY(parse_argument(arguments[ARGUMENT_OPTIONS], "options", place, arena, &query->options,
                       error));
    TRY(outputs_parse(outputs.items, outputs.item_count, &query->options, arena, &query->outputs,
                      error));
    if (place != IN_OVER_TABLE && place != IN_AT_TABLE && query->options.item_count)
        return fail(error, SQLITE_ERROR, "%.*s is not an option; expected name = value",
                    TEXT_ARGS(tokens_text(query->options.items[0])));
    return SQLITE_OK;
}

/* True for `fare REAL`, as against an output such as `fare IS NULL` or `CASE fare ... END`. */
static bool is_column_type(Tokens item) {
    static const char *const OPERATORS[] = {"AND",    "OR",      "NOT",     "IS",     "IN",
                                            "LIKE",   "GLOB",    "MATCH",   "REGEXP", "BETWEEN",
                                            "ISNULL", "NOTNULL", "COLLATE", "CASE"};
    for (size_t i = 0; i < COUNT_OF(OPERATORS); i++)
        if (token_is(item, 0, OPERATORS[i]) || token_is(item, 1, OPERATORS[i]))
            return false;
    return token_is_name(item, 0) && item.count > 1 && item.items[1].kind == TOKEN_WORD &&
           tokens_find(item, "AS") == item.count;
}

/* After its source, a named query has its outputs and its columns' types in any order. */
int query_parse_named(Query *query, const Named *named, Place place, char **error) {
    Definition *options = &query->options;
    TRY(definition_parse(text_of(named->entry.arguments), place, &query->arena, options, error));
    Tokens *outputs = arena_object(&query->arena, sizeof(Tokens) * (size_t)options->item_count);
    if (!outputs)
        return SQLITE_NOMEM;
    int output_count = 0, type_count = 0;
    for (int i = 1; i < options->item_count; i++) {
        if ((place == IN_OVER_TABLE || place == IN_AT_TABLE) && is_column_type(options->items[i]))
            options->items[type_count++] = options->items[i];
        else
            outputs[output_count++] = options->items[i];
    }
    options->item_count = type_count;
    return outputs_parse(outputs, output_count, options, &query->arena, &query->outputs, error);
}

/* As for a function, a definition that is stored in an attached file stays within that file. */
static int find_named_source(Query *query, const Named *named, sqlite3 *db, CatalogEntry *out,
                             char **error) {
    const char *home = named->entry.schema;
    bool is_temp = sqlite3_stricmp(home, "temp") == 0;
    bool is_free = is_temp || sqlite3_stricmp(home, "main") == 0;
    Tokens tokens;
    TableName name;
    TRY(tokenize(text_of(named->entry.arguments), &query->arena, &tokens, error));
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

/* The other stream is looked for beside the source, so stored SQL cannot reach out of its file. */
static int open_other(Query *query, Connection *connection, const CatalogEntry *source,
                      char **error) {
    TableName name = {0};
    TRY(option_table(&query->options, OPTION_FROM, &name, error));
    if (!name.name)
        return SQLITE_OK;
    TRY(stream_open_named(connection, source->schema, name, "from: ", &query->other, error));
    if (query->other == query->stream)
        return option_fail(&query->options, OPTION_FROM, "must name another stream", error);
    return SQLITE_OK;
}

static int compile_query(Query *query, Host *host, const StreamDef *def, Place place,
                         char **error) {
    Meanings meanings;
    TRY(meanings_find(host, &query->outputs, &query->arena, &meanings, error));
    TRY(question_parse(&query->options, place, query->outputs, def,
                       query->other ? query->other->def : NULL, &meanings, &query->arena,
                       &query->question, error));
    TRY(program_compile(&query->program, host, &query->question, error));
    query->engine = engine_of(&query->program);
    if (query->in_outline)
        return SQLITE_OK;
    if (query->view.stream)
        return program_check_source(&query->program, &query->view, query->shows_unique, error);
    TRY(source_check_outputs(query->stream, &query->question, error));
    TRY(source_check_outputs(query->other, &query->question, error));
    return program_check_access(&query->program, query->stream, query->other, query->shows_unique,
                                error);
}

/*
** A statement that asks for one key after another is better served by reading the table once, as is
** one whose table turns out to have no index.
*/
enum { MOST_NARROWINGS = 16 };

static int read_table(Query *query, Host *host, const CatalogEntry *entry, Place place,
                      InferenceDepth depth, char **error) {
    TableShape *shape = &query->shape;
    TRY(table_shape_find(shape, host->db, entry, &query->options, &query->outputs, depth, error));
    TRY(compile_query(query, host, &shape->def, place, error));
    if (query->in_outline)
        return SQLITE_OK;
    if (query->wanted && query->narrowings < MOST_NARROWINGS)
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
static int open_on_table(Query *query, Connection *connection, const CatalogEntry *entry,
                         Place place, char **error) {
    Host *host = &connection->host;
    Spares spares = {.changes = sqlite3_total_changes(host->db)}, *outer = connection->spares;
    connection->spares = &spares;
    int rc = read_table(query, host, entry, place,
                        query->in_outline ? INFER_TIME_ONLY : INFER_FROM_SAMPLE, error);
    if (rc == SQLITE_CONSTRAINT && query->shape.guesses) {
        error_clear(error);
        free_compiled(query);
        rc = read_table(query, host, entry, place, INFER_IN_FULL, error);
    }
    while (spares.count)
        free_function_cursor(spares.items[--spares.count]);
    connection->spares = outer;
    return rc;
}

/* With a time of its own, a view is read as any table is. */
static int names_time(const Named *named, sqlite3_value **arguments, Place on_table, Arena *arena,
                      bool *out, char **error) {
    Definition definition;
    TRY(named
            ? definition_parse(text_of(named->entry.arguments), on_table, arena, &definition, error)
            : parse_argument(arguments[ARGUMENT_OPTIONS], "options", on_table, arena, &definition,
                             error));
    *out = option_given(&definition, OPTION_TIME);
    return SQLITE_OK;
}

static int require_sound(const Query *query, Stream *own, Stream *other, char **error) {
    if (query->in_outline)
        return SQLITE_OK;
    TRY(source_require_sound(own, error));
    return source_require_sound(other, error);
}

static int open_on_view(Query *query, FunctionTable *table, const CatalogEntry *entry, Place place,
                        char **error) {
    Connection *connection = table->table.connection;
    View *view = &query->view;
    const StreamDef *def;
    TRY(view_open(view, connection, entry, error));
    TRY(view_attach(view, connection, error));
    view_count_reader(view, 1);
    if (!view->stream)
        return fail(error, SQLITE_ERROR,
                    "%s is orphaned, so it has no clock; set time = column to read it as a table",
                    entry->name);
    stream_release(table->stream);
    table->stream = stream_hold(view->stream);
    TRY(require_sound(query, view->stream, view->other, error));
    TRY(results_define(view_question(view), &query->arena, &def, error));
    return compile_query(query, &connection->host, def, place, error);
}

int query_open(Query *query, FunctionTable *table, sqlite3_value **arguments, Place on_stream,
               Place on_table, char **error) {
    Connection *connection = table->table.connection;
    Host *host = &connection->host;
    CatalogEntry entry;
    TRY(table->named
            ? find_named_source(query, table->named, host->db, &entry, error)
            : name_find(host->db, arguments[ARGUMENT_SOURCE], &query->arena, &entry, error));
    /* Our statements are not bound by a module's SQLITE_VTAB_DIRECTONLY, but a view's are. */
    if (entry.kind == TABLE_FOREIGN)
        return fail(error, SQLITE_ERROR, "%s is a virtual table; give %.*s a view of it",
                    entry.name, (int)strcspn(table->signature->usage, "("),
                    table->signature->usage);
    query->shows_unique = table->named && !table->named->is_point;
    bool as_table = entry.kind != TABLE_STREAM;
    if (entry.kind == TABLE_VIEW)
        TRY(names_time(table->named, arguments, on_table, &query->arena, &as_table, error));
    Place place = as_table ? on_table : on_stream;
    TRY(table->named ? query_parse_named(query, table->named, place, error)
                     : parse_query(query, arguments, place, error));
    if (entry.kind == TABLE_VIEW && !as_table)
        return open_on_view(query, table, &entry, place, error);
    if (entry.kind == TABLE_STREAM) {
        TRY(stream_open(connection, &entry, &query->stream, error));
        stream_release(table->stream);
        table->stream = stream_hold(query->stream);
    }
    TRY(open_other(query, connection, &entry, error));
    TRY(require_sound(query, query->stream, query->other, error));
    return query->stream ? compile_query(query, host, query->stream->def, place, error)
                         : open_on_table(query, connection, &entry, place, error);
}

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

void query_free(Query *query) {
    findings_free(&query->findings);
    free_compiled(query);
    stream_release(query->stream);
    stream_release(query->other);
    view_count_reader(&query->view, -1);
    view_close(&query->view);
    arena_free(&query->arena);
}
