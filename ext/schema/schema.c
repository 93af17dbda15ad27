/* Creates, renames and drops streams, and drops views. SQLite has changed sqlite_schema already. */
#include "schema/schema.h"
#include "source/source.h"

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

int schema_create_stream(Connection *connection, const char *schema, const char *name,
                         const StreamDef *def, char **error) {
    TRY(check_default(connection, name, def, error));
    uint64_t id;
    sqlite3_randomness(sizeof id, &id);
    Log log;
    int rc = log_init(&log, connection->host.db, schema, name, def);
    if (rc == SQLITE_OK)
        rc = log_create(&log, id, error);
    if (rc == SQLITE_OK && def->source)
        rc = catalog_store_definition(&log.shadow, stream_def_text(def).data, error);
    log_free(&log);
    return rc;
}

static int schema_load(Stream *stream, void *unused, char **error) {
    (void)unused;
    TRY(source_attach(stream, false, &(int64_t){0}, error));
    return stream_save(stream, error);
}

/* If this fails, SQLite forgets the table, and so never tells it how the transaction ended. */
int schema_start_stream(Stream *stream, char **error) {
    TRY(transaction_join(stream, error));
    int rc =
        stream->def->source ? stream_with(stream, USE_WRITE, schema_load, NULL, error) : SQLITE_OK;
    stream->part.unheard = true;
    if (rc != SQLITE_OK)
        stream_rollback(stream);
    return rc;
}

static int refuse_in_use(const char *name, char **error) {
    return fail(error, SQLITE_LOCKED, "%s is in use", name);
}

int schema_close_views(Connection *connection, const Shadow *changing, char **error) {
    Database *database = database_find(connection, changing->schema);
    if (database && database->busy)
        return refuse_in_use(changing->name, error);
    if (database)
        database_close_views(database);
    return SQLITE_OK;
}

static int close_views(Stream *stream, char **error) {
    if (stream->use != USE_NONE)
        return refuse_in_use(stream_name(stream), error);
    return schema_close_views(database_of(stream)->connection, &stream->log.shadow, error);
}

int schema_rename_stream(Stream *stream, const char *name, char **error) {
    TRY(close_views(stream, error));
    if (stream_is_joined(stream) && stream->freshness.trust == TRUST_LOADED)
        TRY(stream_save(stream, error));
    log_close(&stream->log);
    stream->freshness.generation = -1;
    stream->freshness.version = -1;
    if (stream->def->source)
        return source_rename_stream(stream, name, error);
    return shadow_rename(&stream->log.shadow, SHADOW_STREAM, name, error);
}

static int orphan(ViewWriter *writer, char **error) {
    return sweep(writer, SWEEP_ORPHAN, error);
}

static int settle_partners(Stream *stream, void *unused, char **error) {
    (void)unused;
    const ViewWriters *writers = &member_of(stream)->writers;
    for (size_t i = 0; i < writers->count; i++)
        if (view_writer_partner(writers->items[i], stream))
            TRY(upkeep_catch_up(view_writer_partner(writers->items[i], stream), error));
    return SQLITE_OK;
}

static int orphan_views(Stream *stream, void *unused, char **error) {
    (void)unused;
    const ViewWriters *writers = &member_of(stream)->writers;
    if (stream->head.outdated)
        TRY(upgrade_views(stream, error));
    TRY(commit_stream(stream, error));
    for (size_t i = 0; i < writers->count; i++)
        TRY(upkeep_with_partner(writers->items[i], stream, orphan, error));
    return SQLITE_OK;
}

static int finish_views(Stream *stream, void *unused, char **error) {
    TRY(settle_partners(stream, unused, error));
    return stream_with(stream, USE_WRITE, orphan_views, NULL, error);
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

/* The views get what a commit would have given them. Damage must not stop the DROP. */
static int wind_up(Stream *stream, char **error) {
    TRY(close_views(stream, error));
    int rc = view_writers_with(stream, finish_views, NULL, error);
    stream->freshness.trust = TRUST_NONE;
    database_close_views(database_of(stream));
    if (rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    return SQLITE_OK;
}

int schema_drop_stream(const Shadow *shadow, Stream *stream, char **error) {
    size_t others;
    if (stream)
        TRY(wind_up(stream, error));
    TRY(shadow_drop(shadow, SHADOW_STREAM, error));
    TRY(count_streams(shadow, &others, error));
    if (others == 0)
        buffer_remove_files(shadow);
    return stream ? buffer_remove_runs(&stream->buffer, error) : SQLITE_OK;
}

/* This opens neither of them, as a view must be dropped even if it or its stream is damaged. */
static int erase_parked(const Shadow *view, Arena *arena, char **error) {
    uint64_t id;
    CatalogEntry stream;
    TRY(config_get_id(view, &id, error));
    TRY(catalog_find_stream(view->db, view->schema, id, arena, &stream, error));
    if (stream.kind != TABLE_STREAM)
        return SQLITE_OK;
    Shadow shadow = catalog_shadow(view->db, &stream);
    return log_erase_parked(&shadow, view, error);
}

int schema_drop_view(Connection *connection, const Shadow *view, char **error) {
    Arena arena = {0};
    TRY(schema_close_views(connection, view, error));
    int rc = erase_parked(view, &arena, error);
    arena_free(&arena);
    if (rc != SQLITE_CORRUPT_VTAB)
        TRY(rc);
    error_clear(error);
    return shadow_drop(view, SHADOW_VIEW, error);
}
