/*
** The scalar SQL functions, and the one aggregate.
**
** Each scalar is a row of a table, and is run by invoke(), which opens the stream that it
** names and reports its failure. Those that write run their work as a Command inside an INSERT on
** the stream, so that SQLite makes it atomic.
*/
#include "history/history.h"
#include "inspect/inspect.h"
#include "source/source.h"
#include "vtab/vtab.h"

/* One call of a function. What it holds is let go when the function returns. */
typedef struct {
    sqlite3_context *context;
    Connection *connection;
    int argc;
    sqlite3_value **argv;
    Arena arena;
    CatalogEntry entry; /* of the table that it names */
    Stream *stream;
} Invocation;

/* Makes a failure the function's result, and frees the message. */
static void report(sqlite3_context *context, int rc, char *error) {
    if (rc == SQLITE_NOMEM) {
        sqlite3_result_error_nomem(context);
    } else if (rc != SQLITE_OK) {
        sqlite3_result_error(context, error ? error : sqlite3_errstr(rc), -1);
        sqlite3_result_error_code(context, rc);
    }
    sqlite3_free(error);
}

/* ---- range_time ------------------------------------------------------------------------------ */

enum { STREAM_ARGUMENT = 1 };

static void release_definition(void *def) {
    stream_def_release(def);
}

/* Only the definition is read, so this costs the same whatever the stream holds. */
static int read_definition(Invocation *call, const StreamDef **out, char **error) {
    sqlite3 *db = call->connection->host.db;
    CatalogEntry *entry = &call->entry;
    TRY(name_find(db, call->argv[STREAM_ARGUMENT], &call->arena, entry, error));
    if (entry->kind != TABLE_STREAM)
        return fail(error, SQLITE_ERROR, "%s is not a stream", entry->name);
    Shadow shadow = catalog_shadow(db, entry);
    TRY(config_get_id(&shadow, &entry->id, error));
    TRY(catalog_load_definition(db, entry, &call->arena, error));
    TRY(catalog_share_definition(&call->connection->definitions, &shadow, entry->id,
                                 text_of(entry->arguments), out, error));
    return config_load_zone(&shadow, (*out)->zone, error);
}

static int give_time(const Invocation *call, const TimeScale *scale, char **error) {
    Value given;
    int64_t time = 0;
    TRY(value_from_sqlite(call->argv[0], &given));
    if (!value_present(&given))
        return SQLITE_OK;
    int rc = time_scale_read_given(scale, &given, &time, error);
    sqlite3_result_int64(call->context, time);
    return rc == SQLITE_CONSTRAINT ? SQLITE_ERROR : rc;
}

/* SQLite keeps the definition for the statement's other rows, if the name is a constant. */
static int range_time(Invocation *call, char **error) {
    if (call->argc == 1)
        return give_time(call, &(TimeScale){.kind = SCALE_CALENDAR}, error);
    const StreamDef *def = sqlite3_get_auxdata(call->context, STREAM_ARGUMENT);
    if (def)
        return give_time(call, &def->scale, error);
    int rc = read_definition(call, &def, error);
    if (rc == SQLITE_OK)
        rc = give_time(call, &def->scale, error);
    if (rc == SQLITE_OK)
        sqlite3_set_auxdata(call->context, STREAM_ARGUMENT, (void *)def, release_definition);
    else
        stream_def_release(def);
    return rc;
}

/* ---- Functions that write -------------------------------------------------------------------- */

/* Runs a command on the stream, and answers with a number that the command has set. */
static int give_command(Invocation *call, Command command, const int64_t *answer, char **error) {
    TRY(transaction_command(call->stream, command, error));
    sqlite3_result_int64(call->context, *answer);
    return SQLITE_OK;
}

static int range_advance(Invocation *call, char **error) {
    return give_command(call, (Command){command_advance, call->argv[1]}, &call->stream->head.clock,
                        error);
}

static int range_flush(Invocation *call, char **error) {
    return transaction_command(call->stream, (Command){command_flush, NULL}, error);
}

static int range_resync(Invocation *call, char **error) {
    int64_t count = 0;
    return give_command(call, (Command){source_resync, &count}, &count, error);
}

static int range_catch_up(Invocation *call, char **error) {
    int64_t count = 0;
    return give_command(call, (Command){source_catch_up, &count}, &count, error);
}

static int range_rewind(Invocation *call, char **error) {
    Rewind request = {.time = call->argv[1]};
    return give_command(call, (Command){stream_rewind, &request}, &request.moved, error);
}

static int range_refresh(Invocation *call, char **error) {
    Refresh request = call->argc > 1 ? (Refresh){call->argv[1], call->argv[2], 0} : (Refresh){0};
    return give_command(call, (Command){stream_refresh, &request}, &request.changed, error);
}

static int range_forget(Invocation *call, char **error) {
    Stream *stream = call->stream;
    if (stream->def->key_count == 0)
        return fail(error, SQLITE_ERROR, "%s has no key to forget rows by", stream_name(stream));
    GivenKey key = given_key(stream_db(stream), stream->def);
    Forget request = {0};
    bool possible = false;
    int rc = given_key_read(&key, call->argv[1], &possible, error);
    if (rc == SQLITE_OK && possible)
        rc = given_key_encode(&key, &request.key, error);
    if (rc == SQLITE_OK && possible)
        rc = transaction_command(stream, (Command){stream_forget, &request}, error);
    given_key_free(&key);
    sqlite3_result_int64(call->context, request.removed);
    return rc;
}

static int range_backfill(Invocation *call, char **error) {
    int64_t accepted = 0;
    TRY(name_find(stream_db(call->stream), call->argv[1], &call->arena, &call->entry, error));
    TRY(stream_backfill(call->stream, &call->entry, &accepted, error));
    sqlite3_result_int64(call->context, accepted);
    return SQLITE_OK;
}

static int range_alter(Invocation *call, char **error) {
    Value changes;
    TRY(name_find_ours(call->connection->host.db, call->argv[0], &call->arena, &call->entry,
                       error));
    TRY(value_from_sqlite(call->argv[1], &changes));
    if (changes.type != VALUE_TEXT)
        return fail(error, SQLITE_ERROR, "the options must be text, not %s",
                    value_quote(&changes).text);
    if (call->entry.kind == TABLE_STREAM) {
        TRY(stream_open(call->connection, &call->entry, &call->stream, error));
        return alter_stream(call->stream, value_text(&changes), error);
    }
    View view = {0};
    int rc = view_open(&view, call->connection, &call->entry, error);
    if (rc == SQLITE_OK)
        rc = view_attach(&view, call->connection, error);
    if (rc == SQLITE_OK)
        rc = alter_view(&view, value_text(&changes), error);
    view_close(&view);
    return rc;
}

/* ---- The other functions --------------------------------------------------------------------- */

/* Damage is the function's answer, and any other failure is an error. */
static int range_check(Invocation *call, char **error) {
    int rc =
        name_find_ours(call->connection->host.db, call->argv[0], &call->arena, &call->entry, error);
    if (rc == SQLITE_OK)
        rc = check_table(call->connection, &call->entry, true, error);
    if (rc != SQLITE_OK && ((rc & 0xff) != SQLITE_CORRUPT || !*error))
        return rc;
    sqlite3_result_text(call->context, rc == SQLITE_OK ? "ok" : *error, -1, SQLITE_TRANSIENT);
    return SQLITE_OK;
}

static int range_cache_size(Invocation *call, char **error) {
    if (call->argc > 0) {
        sqlite3_value *size = call->argv[0];
        if (sqlite3_value_numeric_type(size) != SQLITE_INTEGER || sqlite3_value_int64(size) < 0)
            return fail(error, SQLITE_ERROR,
                        "range_cache_size() takes a whole number of bytes, from 0");
        connection_set_budget(call->connection, (size_t)sqlite3_value_int64(size));
    }
    sqlite3_result_int64(call->context, (sqlite3_int64)call->connection->cache.budget);
    return SQLITE_OK;
}

static int range_version(Invocation *call, char **error) {
    (void)error;
    sqlite3_result_text(call->context, RANGEOVER_VERSION, -1, SQLITE_STATIC);
    return SQLITE_OK;
}

/* ---- Sketches -------------------------------------------------------------------------------- */

static int range_estimate(Invocation *call, char **error) {
    Value sketch, estimate, given = value_integer(0);
    TRY(value_from_sqlite(call->argv[0], &sketch));
    if (call->argc > 1)
        TRY(value_from_sqlite(call->argv[1], &given));
    if (!value_present(&sketch) || !value_present(&given))
        return SQLITE_OK;
    if (given.type == VALUE_TEXT)
        number_parse(text_trim(value_text(&given)), &given);
    double percent = value_is_number(&given) ? value_double(&given) : -1;
    if (percent < 0 || percent > 100)
        return fail(error, SQLITE_ERROR,
                    "range_estimate(): the percentage must be a number from 0 to 100, not %s",
                    value_quote(&given).text);
    const char *problem = sketch_estimate(&sketch, call->argc > 1 ? &percent : NULL, &estimate);
    if (problem)
        return fail(error, SQLITE_ERROR, "range_estimate(): %s", problem);
    value_result(call->context, &estimate);
    return SQLITE_OK;
}

/* As an aggregate of SQL's, it keeps the bag that the built-in would. */
static void merge_step(sqlite3_context *context, int argc, sqlite3_value **argv) {
    const BagType *type = builtin_named(text_of(MERGE_FUNCTION))->bag;
    void *bag = sqlite3_aggregate_context(context, (int)type->size);
    Value sketch;
    int rc = bag ? value_from_sqlite(argv[argc - 1], &sketch) : SQLITE_NOMEM;
    if (rc == SQLITE_OK && value_present(&sketch))
        rc = type->add(NULL, bag, &sketch);
    report(context, rc, NULL);
}

static void merge_final(sqlite3_context *context) {
    const Builtin *merge = builtin_named(text_of(MERGE_FUNCTION));
    void *bag = sqlite3_aggregate_context(context, 0);
    Arena arena = {0};
    Value merged;
    if (!bag)
        return;
    if (merge->write(bag, 0, &arena, &merged) != SQLITE_OK)
        sqlite3_result_error_nomem(context);
    else if (merged.type == VALUE_ERROR)
        sqlite3_result_error(context, (const char *)merged.bytes, (int)merged.size);
    else
        value_result(context, &merged);
    merge->bag->clear(bag);
    arena_free(&arena);
}

/* SQLite also calls this when the application registers a function of its own by that name. */
static void merge_release(void *connection) {
    ((Connection *)connection)->host.has_merge = false;
    connection_release(connection);
}

/* ---- Registering and calling ----------------------------------------------------------------- */

enum { PURE_FUNCTION = SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS };

typedef struct {
    const char *name;
    int arg_count, flags;
    int (*run)(Invocation *call, char **error);
    bool on_stream; /* its first argument names a stream, which is opened for it */
} SqlFunction;

/* One that takes a table's name must also be listed in database/names.c. */
static const SqlFunction SQL_FUNCTIONS[] = {
    {"range_advance", 2, SQLITE_DIRECTONLY, range_advance, true},
    {"range_flush", 1, SQLITE_DIRECTONLY, range_flush, true},
    {"range_alter", 2, SQLITE_DIRECTONLY, range_alter, false},
    {"range_resync", 1, SQLITE_DIRECTONLY, range_resync, true},
    {"range_catch_up", 1, SQLITE_DIRECTONLY, range_catch_up, true},
    {"range_forget", 2, SQLITE_DIRECTONLY, range_forget, true},
    {"range_rewind", 2, SQLITE_DIRECTONLY, range_rewind, true},
    {"range_refresh", 1, SQLITE_DIRECTONLY, range_refresh, true},
    {"range_refresh", 3, SQLITE_DIRECTONLY, range_refresh, true},
    {"range_backfill", 2, SQLITE_DIRECTONLY, range_backfill, true},
    {"range_cache_size", 0, SQLITE_DIRECTONLY, range_cache_size, false},
    {"range_cache_size", 1, SQLITE_DIRECTONLY, range_cache_size, false},
    {"range_check", 1, 0, range_check, false},
    {"range_time", 1, PURE_FUNCTION, range_time, false},
    {"range_time", 2, 0, range_time, false},
    {"range_estimate", 1, PURE_FUNCTION, range_estimate, false},
    {"range_estimate", 2, PURE_FUNCTION, range_estimate, false},
    {"range_version", 0, PURE_FUNCTION, range_version, false},
};

/* A function's user data. */
typedef struct {
    const SqlFunction *function;
    Connection *connection;
} BoundFunction;

static void unbind_function(void *bound) {
    connection_release(((BoundFunction *)bound)->connection);
    sqlite3_free(bound);
}

static void invoke(sqlite3_context *context, int argc, sqlite3_value **argv) {
    const BoundFunction *bound = sqlite3_user_data(context);
    Invocation call = {context, bound->connection, argc, .argv = argv};
    char *error = NULL;
    int rc = SQLITE_OK;
    if (bound->function->on_stream)
        rc = name_open_stream(call.connection, argv[0], &call.stream, &error);
    if (rc == SQLITE_OK)
        rc = bound->function->run(&call, &error);
    stream_release(call.stream);
    arena_free(&call.arena);
    report(context, rc, error);
}

/* SQLite calls each destructor in the end, even when the registration fails. */
int functions_register(Connection *connection) {
    sqlite3 *db = connection->host.db;
    for (size_t i = 0; i < COUNT_OF(SQL_FUNCTIONS); i++) {
        const SqlFunction *function = &SQL_FUNCTIONS[i];
        BoundFunction *bound = sqlite3_malloc(sizeof *bound);
        if (!bound)
            return SQLITE_NOMEM;
        *bound = (BoundFunction){function, connection};
        connection->references++;
        TRY(sqlite3_create_function_v2(db, function->name, function->arg_count,
                                       SQLITE_UTF8 | function->flags, bound, invoke, NULL, NULL,
                                       unbind_function));
    }
    TRY(sqlite3_create_function(db, TAKE_FUNCTION, -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, NULL,
                                table_take, NULL, NULL));
    connection->references++;
    connection->host.has_merge = true;
    return sqlite3_create_function_v2(db, MERGE_FUNCTION, 1, SQLITE_UTF8 | PURE_FUNCTION,
                                      connection, NULL, merge_step, merge_final, merge_release);
}

void functions_unregister(sqlite3 *db) {
    for (size_t i = 0; i < COUNT_OF(SQL_FUNCTIONS); i++)
        sqlite3_create_function(db, SQL_FUNCTIONS[i].name, SQL_FUNCTIONS[i].arg_count, SQLITE_UTF8,
                                NULL, NULL, NULL, NULL);
    sqlite3_create_function(db, TAKE_FUNCTION, -1, SQLITE_UTF8, NULL, NULL, NULL, NULL);
    sqlite3_create_function(db, MERGE_FUNCTION, 1, SQLITE_UTF8, NULL, NULL, NULL, NULL);
}
