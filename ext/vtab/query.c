#include "vtab/query.h"

#include "base/json.h"
#include "database/create_view.h"
#include "database/names.h"
#include "database/source_follow.h"

static int parse_argument(sqlite3_value *argument, const char *what, Place place, Arena *arena,
                          Definition *out, char **error) {
    Value value;
    TRY(value_from_sqlite(argument, &value));
    if (value.type != VALUE_TEXT)
        return fail(error, SQLITE_ERROR, "the %s must be text, not %s", what,
                    value_quote(&value).text);
    return definition_parse(value_text(&value), place, arena, out, error);
}

static int parse(Query *query, sqlite3_value **arguments, Place place, char **error) {
    Arena *arena = &query->arena;
    Definition outputs;
    TRY(parse_argument(arguments[ARGUMENT_OUTPUTS], "outputs", IN_OUTPUTS, arena, &outputs, error));
    TRY(outputs_parse(outputs.items, outputs.item_count, arena, &query->outputs, error));
    TRY(parse_argument(arguments[ARGUMENT_OPTIONS], "options", place, arena, &query->options,
                       error));
    if (place != IN_OVER_TABLE && place != IN_AT_TABLE && query->options.item_count)
        return fail(error, SQLITE_ERROR, "%.*s is not an option; expected name = value",
                    TEXT_ARGS(tokens_text(query->options.items[0])));
    return SQLITE_OK;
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

static int compile(Query *query, Host *host, const StreamDef *def, Place place, char **error) {
    Meanings meanings;
    TRY(meanings_find(host, &query->outputs, &meanings, error));
    TRY(question_parse(&query->options, place, query->outputs, def,
                       query->other ? query->other->def : NULL, &meanings, &query->arena,
                       &query->question, error));
    TRY(program_compile(&query->program, host, &query->question, error));
    query->engine = engine_of(&query->program);
    return SQLITE_OK;
}

static int read_table(Query *query, Host *host, const CatalogEntry *entry, Place place,
                      bool in_full, char **error) {
    TRY(table_shape_find(&query->shape, host->db, entry, &query->options, &query->outputs, in_full,
                         error));
    TRY(compile(query, host, &query->shape.def, place, error));
    return table_rows_load(&query->table, &query->shape, error);
}

static void free_compiled(Query *query) {
    table_rows_free(&query->table);
    engine_free(&query->engine);
    program_free(&query->program);
    table_shape_free(&query->shape);
}

static int open_table(Query *query, Host *host, const CatalogEntry *entry, Place place,
                      char **error) {
    int rc = read_table(query, host, entry, place, false, error);
    if (rc != SQLITE_CONSTRAINT || !query->shape.guesses)
        return rc;
    error_clear(error);
    free_compiled(query);
    return read_table(query, host, entry, place, true, error);
}

int query_open(Query *query, FunctionTable *table, sqlite3_value **arguments, Place on_stream,
               Place on_table, char **error) {
    Connection *connection = table->table.connection;
    Host *host = &connection->host;
    CatalogEntry entry;
    TRY(name_find(host->db, arguments[ARGUMENT_SOURCE], &query->arena, &entry, error));
    /* Our statements are not bound by a module's SQLITE_VTAB_DIRECTONLY, but a view's are. */
    if (entry.kind == TABLE_FOREIGN)
        return fail(error, SQLITE_ERROR, "%s is a virtual table; give %.*s a view of it",
                    entry.name, (int)strcspn(table->signature->usage, "("),
                    table->signature->usage);
    Place place = entry.kind == TABLE_STREAM ? on_stream : on_table;
    TRY(parse(query, arguments, place, error));
    if (entry.kind == TABLE_STREAM) {
        TRY(stream_open(connection, &entry, &query->stream, error));
        function_remember(table, query->stream);
    }
    TRY(open_other(query, connection, &entry, error));
    TRY(source_require_sound(query->stream, error));
    TRY(source_require_sound(query->other, error));
    return query->stream ? compile(query, host, query->stream->def, place, error)
                         : open_table(query, host, &entry, place, error);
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
    arena_free(&query->arena);
}
