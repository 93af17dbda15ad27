/*
** Creates, alters, renames and drops streams.
**
** A Stream has one definition for life. So adding a column saves the one in hand and opens its
** successor, which takes over its part in the transaction. A rollback undoes the stored definition,
** and that alone decides which of the two is the stream.
*/
#include "schema/internal.h"
#include "source/source.h"

/* ---- Creating -------------------------------------------------------------------------------- */

/* A DEFAULT is evaluated once here, so that one that can never work is refused at once. */
static int check_default(Connection *connection, const char *name, const StreamDef *def,
                         char **error) {
    const Column *column = &def->columns[def->time];
    sqlite3_stmt *statement = NULL;
    bool row = false;
    if (column->fallback.count == 0)
        return SQLITE_OK;
    int rc = constant_prepare(&connection->host, column->fallback, &statement, error);
    if (rc == SQLITE_OK)
        rc = sql_step(statement, &row, error);
    if (row && sqlite3_column_type(statement, 0) != SQLITE_NULL)
        rc = admit_time(def, name, sqlite3_column_value(statement, 0), &(Value){0}, &(int64_t){0},
                        error);
    sqlite3_finalize(statement);
    return error_prefix(error, rc == SQLITE_CONSTRAINT ? SQLITE_ERROR : rc, "DEFAULT");
}

int schema_create_stream(Connection *connection, const char *schema, const char *name, uint64_t id,
                         const StreamDef *def, char **error) {
    TRY(views_check_name(connection->host.db, schema, name, error));
    if (def->zone)
        TRY(stored_zone_take_system(def->zone, INT64_MIN, error));
    TRY(check_default(connection, name, def, error));
    Log log;
    int rc = log_init(&log, connection->host.db, schema, name, def);
    if (rc == SQLITE_OK)
        rc = log_create(&log, id, error);
    if (rc == SQLITE_OK && def->source)
        rc = catalog_store_definition(&log.shadow, stream_def_text(def).data, error);
    log_free(&log);
    return rc;
}

static int load_from_source(Stream *stream, void *unused, char **error) {
    (void)unused;
    TRY(source_attach(stream, false, &(int64_t){0}, error));
    return stream_save(stream, error);
}

/* If this fails, SQLite forgets the table, and so never tells it how the transaction ended. */
int schema_start_stream(Stream *stream, char **error) {
    TRY(transaction_join(stream, error));
    int rc = stream->def->source ? stream_with(stream, USE_WRITE, load_from_source, NULL, error)
                                 : SQLITE_OK;
    if (rc == SQLITE_OK)
        stream_mark_created(stream);
    else
        stream_rollback(stream);
    return rc;
}

/* ---- range_alter ----------------------------------------------------------------------------- */

/* True for an item of range_alter such as `add country TEXT`. */
static bool is_addition(Tokens item) {
    return item.count > 1 && token_is(item, 0, "ADD");
}

static int append_column(Stream *stream, Tokens item, Arena *arena, sqlite3_str *text,
                         char **error) {
    Column column;
    item = tokens_slice(item, 1 + (item.count > 2 && token_is(item, 1, "COLUMN")), item.count);
    TRY(column_parse(item, arena, &column, error));
    sqlite3_str_appendall(text, ", ");
    if (stream->def->source)
        return source_declare_column(stream_db(stream), &member_of(stream)->source.entry, item,
                                     text, error);
    if (column.not_null)
        return fail(error, SQLITE_ERROR, "%s cannot be NOT NULL, as older rows have NULL there",
                    column.name);
    sqlite3_str_appendf(text, "%.*s", TEXT_ARGS(tokens_text(item)));
    return SQLITE_OK;
}

static int extend_definition(Stream *stream, const Tokens *items, int count, Arena *arena,
                             const char **out, char **error) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    int rc = SQLITE_OK;
    sqlite3_str_appendall(text, stream_def_text(stream->def).data);
    for (int i = 0; i < count && rc == SQLITE_OK; i++)
        rc = append_column(stream, items[i], arena, text, error);
    int finished = arena_finish_text(arena, text, out);
    TRY(rc == SQLITE_OK ? finished : rc);
    const StreamDef *trial;
    rc = catalog_share_definition(&database_of(stream)->connection->definitions,
                                  &stream->log.shadow, stream->id, text_of(*out), &trial, error);
    stream_def_release(trial);
    return rc;
}

static int take_over(Stream *successor, void *unused, char **error) {
    (void)unused;
    stream_touch(successor);
    return successor->def->source ? source_attach(successor, true, &(int64_t){0}, error)
                                  : SQLITE_OK;
}

static int hand_over(Stream *stream, const char *definition, char **error) {
    Connection *connection = database_of(stream)->connection;
    const Shadow *shadow = &stream->log.shadow;
    Stream *successor;
    TRY(schema_close_views(connection, shadow, error));
    TRY(stream_save(stream, error));
    TRY(catalog_store_definition(shadow, definition, error));
    TRY(shadow_force_reconnect(shadow, error));
    CatalogEntry entry = {TABLE_STREAM, shadow->schema, shadow->name, definition, .id = stream->id};
    TRY(stream_open(connection, &entry, &successor, error));
    int rc = stream_mark_finished(stream, error);
    if (rc == SQLITE_OK)
        rc = transaction_join(successor, error);
    if (rc == SQLITE_OK)
        rc = stream_with(successor, USE_WRITE, take_over, NULL, error);
    stream_release(successor);
    return rc;
}

/* The items are all additions. The stream is entered for writing. */
static int add_columns(Stream *stream, const Tokens *items, int count, char **error) {
    Arena arena = {0};
    const char *definition;
    TRY(source_require_sound(stream, error));
    int rc = extend_definition(stream, items, count, &arena, &definition, error);
    rc = rc == SQLITE_OK ? hand_over(stream, definition, error)
                         : error_prefix(error, rc, stream_name(stream));
    arena_free(&arena);
    return rc;
}

static int change_settings(Stream *stream, void *argument, char **error) {
    const Settings *settings = argument;
    const ViewWriters *writers = &member_of(stream)->writers;
    for (size_t i = 0; i < writers->count; i++)
        TRY(retention_check(stream, &writers->items[i]->view, settings->retention, error));
    stream->settings = *settings;
    stream_move_line(stream);
    TRY(stream_trim_dropped(stream, error));
    TRY(stream_revise(stream, error));
    return log_write_settings(&stream->log, settings, error);
}

static int renew_zone(Stream *stream, const Definition *changes, char **error) {
    Tokens value = changes->options[OPTION_TIME_ZONE];
    const StoredZone *zone = stream->def->zone;
    Text name = text_trim(value.count == 1 ? value.items[0].value : tokens_text(value));
    if (!zone || !text_is(name, zone->name))
        return option_fail(
            changes, OPTION_TIME_ZONE,
            "a stream's zone cannot be changed; name its own, to take the system's rules for it",
            error);
    return zone_update(stream, error);
}

static int apply_changes(Stream *stream, void *argument, char **error) {
    const Definition *changes = argument;
    Settings settings = stream->settings;
    TRY(settings_parse(changes, &stream->def->scale, &settings, error));
    if (option_given(changes, OPTION_TIME_ZONE))
        TRY(renew_zone(stream, changes, error));
    TRY(view_writers_with(stream, change_settings, &settings, error));
    return changes->item_count ? add_columns(stream, changes->items, changes->item_count, error)
                               : SQLITE_OK;
}

static int parse_changes(Text text, Arena *arena, Definition *out, char **error) {
    TRY(definition_parse(text, IN_ALTER, arena, out, error));
    for (int i = 0; i < out->item_count; i++)
        if (!is_addition(out->items[i]))
            return fail(error, SQLITE_ERROR,
                        "%.*s cannot be changed; expected name = value, or add and a column",
                        TEXT_ARGS(tokens_text(out->items[i])));
    return SQLITE_OK;
}

int alter_stream(Stream *stream, Text changes, char **error) {
    Definition definition;
    Arena arena = {0};
    int rc = parse_changes(changes, &arena, &definition, error);
    if (rc == SQLITE_OK)
        rc = transaction_command(stream, (Command){apply_changes, &definition}, error);
    /* It has a successor now, so whatever still holds it must find that out. */
    if (rc == SQLITE_OK && definition.item_count)
        stream_invalidate(stream);
    arena_free(&arena);
    return rc;
}

/* ---- Renaming and dropping ------------------------------------------------------------------- */

static int close_views_of(Stream *stream, char **error) {
    if (stream->use != USE_NONE)
        return refuse_in_use(stream_name(stream), error);
    return schema_close_views(database_of(stream)->connection, &stream->log.shadow, error);
}

int schema_rename_stream(Stream *stream, const char *name, char **error) {
    TRY(views_check_name(stream_db(stream), stream->log.shadow.schema, name, error));
    TRY(close_views_of(stream, error));
    TRY(stream_save(stream, error));
    stream_close_log(stream);
    if (stream->def->source)
        return source_rename_stream(stream, name, error);
    return shadow_rename(&stream->log.shadow, SHADOW_STREAM, name, error);
}

static int count_streams(const Shadow *shadow, size_t *count, char **error) {
    CatalogEntries streams = {0};
    Arena arena = {0};
    int rc = catalog_list(shadow->db, shadow->schema, TABLE_STREAM, &arena, &streams, error);
    *count = streams.count;
    array_free(&streams);
    arena_free(&arena);
    return rc;
}

int schema_drop_stream(const Shadow *shadow, Stream *stream, char **error) {
    size_t others;
    if (stream) {
        TRY(close_views_of(stream, error));
        TRY(views_orphan(stream, error));
    }
    TRY(views_reserve_name(shadow, error));
    TRY(shadow_drop(shadow, SHADOW_STREAM, error));
    TRY(count_streams(shadow, &others, error));
    if (others == 0)
        buffer_remove_files(shadow);
    return stream ? buffer_remove_runs(&stream->buffer, error) : SQLITE_OK;
}
