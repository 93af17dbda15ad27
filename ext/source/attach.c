/*
** Ties a stream to its source: when it is made, at range_resync, and when the stream is renamed.
**
** It also keeps sources and sinks apart. A sink is written during the commit, when SQLite lets no
** trigger write to a stream. So neither a source nor the stream that follows it can be a sink.
*/
#include "source/internal.h"

static int refuse_sink(const Stream *stream, const CatalogEntry *table, const char *sink,
                       char **error) {
    if (sqlite3_stricmp(sink, stream_name(stream)) == 0)
        return fail(error, SQLITE_ERROR, "%s has a source, so it cannot be a sink", sink);
    if (table->kind != TABLE_NONE && sqlite3_stricmp(sink, table->name) == 0)
        return fail(error, SQLITE_ERROR,
                    "%s cannot be both a sink and the source of %s; to feed a stream, name the "
                    "stream as the sink",
                    sink, stream_name(stream));
    return SQLITE_OK;
}

/* A view that cannot be read, or whose stream is gone, sends nothing. */
static int check_sink_of_view(const Stream *stream, const CatalogEntry *table,
                              const CatalogEntry *view, char **error) {
    Shadow shadow = catalog_shadow(stream_db(stream), view);
    ViewDef def;
    bool orphaned = true;
    int rc = view_def_parse(text_of(view->arguments), &def, error);
    if (rc == SQLITE_OK && def.sink.name)
        rc = view_is_orphaned(&shadow, &orphaned, error);
    if (rc == SQLITE_ERROR) {
        error_clear(error);
        rc = SQLITE_OK;
    } else if (rc == SQLITE_OK && !orphaned) {
        rc = refuse_sink(stream, table, def.sink.name, error);
    }
    view_def_free(&def);
    return rc;
}

static int check_sinks_of_views(const Stream *stream, const CatalogEntry *table, Arena *arena,
                                char **error) {
    CatalogEntries views = {0};
    int rc = catalog_list(stream_db(stream), table->schema, TABLE_VIEW, arena, &views, error);
    for (size_t i = 0; i < views.count && rc == SQLITE_OK; i++)
        rc = check_sink_of_view(stream, table, &views.items[i], error);
    array_free(&views);
    return rc;
}

/* A stream that cannot be opened is left to fail when it is used. */
static int check_sink_against(Connection *connection, const CatalogEntry *entry, const char *sink,
                              Arena *arena, char **error) {
    Stream *stream;
    CatalogEntry table;
    int rc = stream_open(connection, entry, &stream, error);
    if (rc == SQLITE_ERROR || rc == SQLITE_CORRUPT_VTAB) {
        error_clear(error);
        return SQLITE_OK;
    }
    if (rc == SQLITE_OK && stream->def->source &&
        (rc = source_locate(stream, arena, &table, error)) == SQLITE_OK)
        rc = refuse_sink(stream, &table, sink, error);
    stream_release(stream);
    return rc;
}

int source_check_sink(Stream *stream, const char *sink, char **error) {
    Database *database = database_of(stream);
    CatalogEntries streams = {0};
    Arena arena = {0};
    int rc =
        catalog_list(stream_db(stream), database->schema, TABLE_STREAM, &arena, &streams, error);
    for (size_t i = 0; i < streams.count && rc == SQLITE_OK; i++)
        if (catalog_has_source(&streams.items[i]))
            rc = check_sink_against(database->connection, &streams.items[i], sink, &arena, error);
    array_free(&streams);
    arena_free(&arena);
    return rc;
}

static int put_triggers(const Stream *stream, const CatalogEntry *table, char **error) {
    bool has_generated = false;
    TRY(source_check_columns(stream_db(stream), table, stream->def, &has_generated, error));
    return triggers_create(&stream->log.shadow, stream->def, table, has_generated, error);
}

static int tie_to_table(const Stream *stream, Arena *arena, char **error) {
    CatalogEntry table;
    TRY(source_locate(stream, arena, &table, error));
    if (table.kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "source: no such table: %s", stream->def->source);
    TRY(check_sinks_of_views(stream, &table, arena, error));
    TRY(put_triggers(stream, &table, error));
    return source_mark(stream, &table, false, error);
}

int source_attach(Stream *stream, bool keeps_rows, int64_t *count, char **error) {
    Arena arena = {0};
    int rc = tie_to_table(stream, &arena, error);
    arena_free(&arena);
    TRY(error_prefix(error, rc, stream_name(stream)));
    TRY(source_require_sound(stream, error));
    return source_reconcile(stream, keeps_rows, count, error);
}

int source_resync(Stream *stream, void *count, char **error) {
    if (!stream->def->source)
        return fail(error, SQLITE_ERROR, "%s has no source to resync with", stream_name(stream));
    return source_attach(stream, false, count, error);
}

/* By now SQLite has put the new name in the triggers, unless legacy_alter_table is on. */
static int rename_with_triggers(Stream *stream, const char *name, Arena *arena, char **error) {
    Shadow *shadow = &stream->log.shadow;
    CatalogEntry table;
    bool whole = false;
    TRY(triggers_find_table(shadow, arena, &table, error));
    if (table.kind != TABLE_NONE)
        TRY(triggers_are_whole(shadow, name, stream->def, &table, &whole, error));
    if (table.kind != TABLE_NONE && !whole)
        TRY(triggers_are_whole(shadow, shadow->name, stream->def, &table, &whole, error));
    TRY(triggers_drop(shadow, error));
    TRY(shadow_rename(shadow, SHADOW_STREAM, name, error));
    return whole ? put_triggers(stream, &table, error) : SQLITE_OK;
}

int source_rename_stream(Stream *stream, const char *name, char **error) {
    Arena arena = {0};
    int rc = rename_with_triggers(stream, name, &arena, error);
    arena_free(&arena);
    return rc;
}
