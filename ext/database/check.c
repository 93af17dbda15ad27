#include "database/check.h"

#include "database/check_view.h"
#include "database/open_view.h"
#include "database/source_compare.h"
#include "database/source_follow.h"
#include "stream/check.h"
#include "stream/use.h"

static int check_views(Stream *stream, char **error) {
    CatalogEntries views = {0};
    Arena arena = {0};
    int rc = catalog_list(stream_db(stream), stream->log.shadow.schema, TABLE_VIEW, &arena, &views,
                          error);
    for (size_t i = 0; i < views.count && rc == SQLITE_OK; i++)
        if (views.items[i].id == stream->id)
            rc = check_table(database_of(stream)->connection, &views.items[i], false, error);
    array_free(&views);
    arena_free(&arena);
    return rc;
}

static int check_source(Stream *stream, char **error) {
    Use outer;
    if (!stream->def->source)
        return SQLITE_OK;
    int rc = source_require_sound(stream, error);
    TRY(rc == SQLITE_ERROR ? SQLITE_CORRUPT_VTAB : rc);
    TRY(stream_enter_saved(stream, &outer, error));
    return stream_leave(stream, outer, source_check_rows(stream, error), error);
}

static int open_and_check_stream(Connection *connection, const CatalogEntry *entry, bool views,
                                 char **error) {
    Stream *stream;
    TRY(stream_open(connection, entry, &stream, error));
    int rc = stream_read(stream, check_stream, NULL, error);
    if (rc == SQLITE_OK && views)
        rc = check_views(stream, error);
    if (rc == SQLITE_OK && views)
        rc = check_source(stream, error);
    stream_release(stream);
    return rc;
}

int check_table(Connection *connection, const CatalogEntry *entry, bool views, char **error) {
    sqlite3_stmt *snapshot = NULL; /* while it has a row, the check sees one state of the file */
    bool row;
    TRY(connection_descend(connection, error));
    int rc = sql_prepare(connection->host.db, &snapshot, error,
                         "SELECT 1 FROM \"%w\".sqlite_master", entry->schema);
    if (rc == SQLITE_OK)
        rc = sql_step(snapshot, &row, error);
    if (rc == SQLITE_OK)
        rc = entry->kind == TABLE_VIEW
                 ? view_open_and_read(connection, entry, check_view, NULL, error)
                 : open_and_check_stream(connection, entry, views, error);
    sqlite3_finalize(snapshot);
    connection_ascend(connection);
    return rc;
}
