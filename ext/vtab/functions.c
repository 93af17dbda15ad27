/*
** The scalar SQL functions.
**
** Those that write name a stream, and run their work as a Command inside an INSERT on it, so that
** SQLite makes it atomic. Each function's user data is the Connection.
*/
#include "history/history.h"
#include "inspect/inspect.h"
#include "query/query.h"
#include "source/source.h"
#include "vtab/vtab.h"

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

static int share_entry(Connection *connection, CatalogEntry *entry, Arena *arena,
                       const StreamDef **out, char **error) {
    Shadow shadow = catalog_shadow(connection->host.db, entry);
    if (entry->kind != TABLE_STREAM)
        return fail(error, SQLITE_ERROR, "%s is not a stream", entry->name);
    TRY(config_get_id(&shadow, &entry->id, error));
    TRY(catalog_load_definition(shadow.db, entry, arena, error));
    TRY(catalog_share_definition(&connection->definitions, &shadow, entry->id,
                                 text_of(entry->arguments), out, error));
    return config_load_zone(&shadow, (*out)->zone, error);
}

/* Only the definition is read, so this costs the same whatever the stream holds. */
static int read_definition(Connection *connection, sqlite3_value *name, const StreamDef **out,
                           char **error) {
    Arena arena = {0};
    CatalogEntry entry;
    int rc = name_find(connection->host.db, name, &arena, &entry, error);
    if (rc == SQLITE_OK)
        rc = share_entry(connection, &entry, &arena, out, error);
    arena_free(&arena);
    return rc;
}

static int give_time(sqlite3_context *context, const TimeScale *scale, sqlite3_value *argument,
                     char **error) {
    Value given;
    int64_t time = 0;
    TRY(value_from_sqlite(argument, &given));
    if (!value_present(&given))
        return SQLITE_OK;
    TRY(time_scale_read_given(scale, &given, &time, error));
    sqlite3_result_int64(context, time);
    return SQLITE_OK;
}

/* SQLite keeps the definition for the statement's other rows, if the name is a constant. */
static int give_stream_time(sqlite3_context *context, sqlite3_value **argv, char **error) {
    const StreamDef *def = sqlite3_get_auxdata(context, STREAM_ARGUMENT);
    if (def)
        return give_time(context, &def->scale, argv[0], error);
    int rc = read_definition(sqlite3_user_data(context), argv[STREAM_ARGUMENT], &def, error);
    if (rc == SQLITE_OK)
        rc = give_time(context, &def->scale, argv[0], error);
    if (rc == SQLITE_OK)
        sqlite3_set_auxdata(context, STREAM_ARGUMENT, (void *)def, release_definition);
    else
        stream_def_release(def);
    return rc;
}

static void range_time(sqlite3_context *context, int argc, sqlite3_value **argv) {
    char *error = NULL;
    int rc = argc > STREAM_ARGUMENT
                 ? give_stream_time(context, argv, &error)
                 : give_time(context, &(TimeScale){.kind = SCALE_CALENDAR}, argv[0], &error);
    report(context, rc == SQLITE_CONSTRAINT ? SQLITE_ERROR : rc, error);
}

/* ---- Functions that write to a stream -------------------------------------------------------- */

typedef int (*Action)(sqlite3_context *context, Stream *stream, sqlite3_value **argv, char **error);

/* Runs an action on the stream that the first argument names. */
static void on_stream(sqlite3_context *context, sqlite3_value **argv, Action action) {
    char *error = NULL;
    Stream *stream;
    int rc = name_open_stream(sqlite3_user_data(context), argv[0], &stream, &error);
    if (rc == SQLITE_OK)
        rc = action(context, stream, argv, &error);
    stream_release(stream);
    report(context, rc, error);
}

static int advance_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                          char **error) {
    TRY(transaction_command(stream, (Command){command_advance, argv[1]}, error));
    sqlite3_result_int64(context, stream->head.clock);
    return SQLITE_OK;
}

static int flush_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                        char **error) {
    (void)context, (void)argv;
    return transaction_command(stream, (Command){command_flush, NULL}, error);
}

static int alter_table(Connection *connection, const CatalogEntry *entry, sqlite3_value *argument,
                       char **error) {
    Value changes;
    Stream *stream = NULL;
    View view = {0};
    TRY(value_from_sqlite(argument, &changes));
    if (changes.type != VALUE_TEXT)
        return fail(error, SQLITE_ERROR, "the options must be text, not %s",
                    value_quote(&changes).text);
    int rc = entry->kind == TABLE_STREAM ? stream_open(connection, entry, &stream, error)
                                         : view_open(&view, connection, entry, error);
    if (rc == SQLITE_OK && !stream)
        rc = view_attach(&view, connection, error);
    if (rc == SQLITE_OK)
        rc = stream ? alter_stream(stream, value_text(&changes), error)
                    : alter_view(&view, value_text(&changes), error);
    stream_release(stream);
    view_close(&view);
    return rc;
}

static int resync_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                         char **error) {
    (void)argv;
    int64_t count = 0;
    TRY(transaction_command(stream, (Command){source_resync, &count}, error));
    sqlite3_result_int64(context, count);
    return SQLITE_OK;
}

static int catch_up_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                           char **error) {
    (void)argv;
    int64_t count = 0;
    TRY(transaction_command(stream, (Command){source_catch_up, &count}, error));
    sqlite3_result_int64(context, count);
    return SQLITE_OK;
}

static int forget_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                         char **error) {
    if (stream->def->key_count == 0)
        return fail(error, SQLITE_ERROR, "%s has no key to forget rows by", stream_name(stream));
    GivenKey key = given_key(stream_db(stream), stream->def);
    Forget request = {0};
    bool possible = false;
    int rc = given_key_read(&key, argv[1], &possible, error);
    if (rc == SQLITE_OK && possible)
        rc = given_key_encode(&key, &request.key, error);
    if (rc == SQLITE_OK && possible)
        rc = transaction_command(stream, (Command){stream_forget, &request}, error);
    given_key_free(&key);
    sqlite3_result_int64(context, request.removed);
    return rc;
}

static int rewind_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                         char **error) {
    Rewind request = {.time = argv[1]};
    TRY(transaction_command(stream, (Command){stream_rewind, &request}, error));
    sqlite3_result_int64(context, request.moved);
    return SQLITE_OK;
}

static int refresh_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                          char **error) {
    Refresh request = {argv[1], argv[2], 0};
    TRY(transaction_command(stream, (Command){stream_refresh, &request}, error));
    sqlite3_result_int64(context, request.changed);
    return SQLITE_OK;
}

static int backfill_action(sqlite3_context *context, Stream *stream, sqlite3_value **argv,
                           char **error) {
    Arena arena = {0};
    CatalogEntry table;
    int64_t accepted = 0;
    int rc = name_find(stream_db(stream), argv[1], &arena, &table, error);
    if (rc == SQLITE_OK)
        rc = stream_backfill(stream, &table, &accepted, error);
    arena_free(&arena);
    sqlite3_result_int64(context, accepted);
    return rc;
}

static void range_refresh(sqlite3_context *context, int argc, sqlite3_value **argv) {
    sqlite3_value *whole[3] = {argv[0]};
    on_stream(context, argc > 1 ? argv : whole, refresh_action);
}

static void range_backfill(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    on_stream(context, argv, backfill_action);
}

static void range_advance(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    on_stream(context, argv, advance_action);
}

static void range_flush(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    on_stream(context, argv, flush_action);
}

static void range_alter(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    Connection *connection = sqlite3_user_data(context);
    char *error = NULL;
    Arena arena = {0};
    CatalogEntry entry;
    int rc = name_find_ours(connection->host.db, argv[0], &arena, &entry, &error);
    if (rc == SQLITE_OK)
        rc = alter_table(connection, &entry, argv[1], &error);
    arena_free(&arena);
    report(context, rc, error);
}

static void range_resync(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    on_stream(context, argv, resync_action);
}

static void range_catch_up(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    on_stream(context, argv, catch_up_action);
}

static void range_forget(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    on_stream(context, argv, forget_action);
}

static void range_rewind(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    on_stream(context, argv, rewind_action);
}

/* ---- The other functions --------------------------------------------------------------------- */

/* Damage is the function's answer, and any other failure is an error. */
static void range_check(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    Connection *connection = sqlite3_user_data(context);
    char *error = NULL;
    Arena arena = {0};
    CatalogEntry entry;
    int rc = name_find_ours(connection->host.db, argv[0], &arena, &entry, &error);
    if (rc == SQLITE_OK)
        rc = check_table(connection, &entry, true, &error);
    arena_free(&arena);
    if (rc == SQLITE_OK || ((rc & 0xff) == SQLITE_CORRUPT && error)) {
        sqlite3_result_text(context, rc == SQLITE_OK ? "ok" : error, -1, SQLITE_TRANSIENT);
        rc = SQLITE_OK;
    }
    report(context, rc, error);
}

static void range_cache_size(sqlite3_context *context, int argc, sqlite3_value **argv) {
    StripCache *cache = &((Connection *)sqlite3_user_data(context))->cache;
    if (argc > 0 && (sqlite3_value_numeric_type(argv[0]) != SQLITE_INTEGER ||
                     sqlite3_value_int64(argv[0]) < 0)) {
        sqlite3_result_error(context, "range_cache_size() takes a whole number of bytes, from 0",
                             -1);
        return;
    }
    if (argc > 0) {
        cache->budget = (size_t)sqlite3_value_int64(argv[0]);
        strip_cache_shrink(cache);
    }
    sqlite3_result_int64(context, (sqlite3_int64)cache->budget);
}

static void range_version(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc, (void)argv;
    sqlite3_result_text(context, RANGEOVER_VERSION, -1, SQLITE_STATIC);
}

/* ---- Sketches -------------------------------------------------------------------------------- */

static int give_estimate(sqlite3_context *context, int argc, sqlite3_value **argv, char **error) {
    Value sketch, estimate, given = value_integer(0);
    TRY(value_from_sqlite(argv[0], &sketch));
    if (argc > 1)
        TRY(value_from_sqlite(argv[1], &given));
    if (!value_present(&sketch) || !value_present(&given))
        return SQLITE_OK;
    if (given.type == VALUE_TEXT)
        number_parse(text_trim(value_text(&given)), &given);
    double percent = value_is_number(&given) ? value_double(&given) : -1;
    if (percent < 0 || percent > 100)
        return fail(error, SQLITE_ERROR,
                    "range_estimate(): the percentage must be a number from 0 to 100, not %s",
                    value_quote(&given).text);
    const char *problem = sketch_estimate(&sketch, argc > 1 ? &percent : NULL, &estimate);
    if (problem)
        return fail(error, SQLITE_ERROR, "range_estimate(): %s", problem);
    value_result(context, &estimate);
    return SQLITE_OK;
}

static void range_estimate(sqlite3_context *context, int argc, sqlite3_value **argv) {
    char *error = NULL;
    int rc = give_estimate(context, argc, argv, &error);
    report(context, rc, error);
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

enum { PURE_FUNCTION = SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS };

int merge_function_register(Connection *connection) {
    connection->references++;
    connection->host.has_merge = true;
    return sqlite3_create_function_v2(connection->host.db, MERGE_FUNCTION, 1,
                                      SQLITE_UTF8 | PURE_FUNCTION, connection, NULL, merge_step,
                                      merge_final, merge_release);
}

/* One that takes a table's name must also be listed in database/names.c. */
const SqlFunction SQL_FUNCTIONS[] = {
    {"range_advance", 2, SQLITE_DIRECTONLY, range_advance},
    {"range_flush", 1, SQLITE_DIRECTONLY, range_flush},
    {"range_alter", 2, SQLITE_DIRECTONLY, range_alter},
    {"range_resync", 1, SQLITE_DIRECTONLY, range_resync},
    {"range_catch_up", 1, SQLITE_DIRECTONLY, range_catch_up},
    {"range_forget", 2, SQLITE_DIRECTONLY, range_forget},
    {"range_rewind", 2, SQLITE_DIRECTONLY, range_rewind},
    {"range_refresh", 1, SQLITE_DIRECTONLY, range_refresh},
    {"range_refresh", 3, SQLITE_DIRECTONLY, range_refresh},
    {"range_backfill", 2, SQLITE_DIRECTONLY, range_backfill},
    {"range_cache_size", 0, SQLITE_DIRECTONLY, range_cache_size},
    {"range_cache_size", 1, SQLITE_DIRECTONLY, range_cache_size},
    {"range_check", 1, 0, range_check},
    {"range_time", 1, PURE_FUNCTION, range_time},
    {"range_time", 2, 0, range_time},
    {"range_estimate", 1, PURE_FUNCTION, range_estimate},
    {"range_estimate", 2, PURE_FUNCTION, range_estimate},
    {"range_version", 0, PURE_FUNCTION, range_version},
    {TAKE_FUNCTION, -1, SQLITE_DIRECTONLY, table_take},
    {0},
};
