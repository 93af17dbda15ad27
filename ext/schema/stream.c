/* Creates, renames and drops streams. */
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
