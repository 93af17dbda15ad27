/*
** Ties a stream to its source: when it is made, renamed or dropped, when its views change, and at
** range_resync and range_catch_up.
**
** It also keeps sources and sinks apart. A sink is written during the commit, when SQLite lets no
** trigger write to a stream. So neither a source nor the stream that follows it can be a sink.
*/
#include "source/internal.h"

/* ---- Sinks ----------------------------------------------------------------------------------- */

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
static int check_sink_of_view(const Stream *stream, const CatalogEntry *table, CatalogEntry *view,
                              Arena *arena, char **error) {
    Shadow shadow = catalog_shadow(stream_db(stream), view);
    ViewDef def;
    bool orphaned = true;
    TRY(ignore_damage(catalog_load_definition(shadow.db, view, arena, error), error));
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
        rc = check_sink_of_view(stream, table, &views.items[i], arena, error);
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

/* ---- Attaching and catching up --------------------------------------------------------------- */

static int tie_to_table(Stream *stream, Arena *arena, char **error) {
    CatalogEntry table;
    const char **names;
    TRY(source_locate(stream, arena, &table, error));
    if (table.kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "source: no such table: %s", stream->def->source);
    TRY(check_sinks_of_views(stream, &table, arena, error));
    TRY(source_find_names(stream, &table, arena, &names, error));
    return source_make_triggers(stream, &table, names, error);
}

int source_attach(Stream *stream, bool keeps_rows, int64_t *count, char **error) {
    Arena arena = {0};
    int rc = tie_to_table(stream, &arena, error);
    int flags = COMPARE_RETRIES | COMPARE_STRICT | (keeps_rows ? COMPARE_KEEPS : 0);
    arena_free(&arena);
    TRY(error_prefix(error, rc, stream_name(stream)));
    TRY(source_require_sound(stream, error));
    if (!stream->def->deferred)
        return source_reconcile(stream, flags, count, error);
    TRY(source_reconcile(stream, flags | COMPARE_QUEUED, count, error));
    TRY(source_schema_changed(stream, true, &(bool){0}, error));
    return source_reconcile(stream, flags, count, error);
}

int source_resync(Stream *stream, void *count, char **error) {
    if (!stream->def->source)
        return fail(error, SQLITE_ERROR, "%s has no source to resync with", stream_name(stream));
    return source_attach(stream, false, count, error);
}

/*
** Nothing of ours sees what another program does to the schema. It may have replaced rows through
** an index that the triggers do not know, and dropped that again. So after any change of schema the
** whole table is compared.
*/
int source_catch_up(Stream *stream, void *count, char **error) {
    SourceTable *source = source_table(stream);
    bool changed;
    if (!stream->def->source)
        return fail(error, SQLITE_ERROR, "%s has no source to catch up with", stream_name(stream));
    TRY(source_require_sound(stream, error));
    if (!stream->def->deferred)
        return SQLITE_OK;
    TRY(source_reconcile(stream, COMPARE_QUEUED | COMPARE_STRICT, count, error));
    TRY(source_schema_changed(stream, false, &changed, error));
    if (!changed)
        return SQLITE_OK;
    TRY(source_reconcile(stream, COMPARE_STRICT, count, error));
    TRY(source->new_indexes ? source_make_triggers(stream, &source->entry, source->names, error)
                            : source_mark(stream, false, error));
    return source_schema_changed(stream, true, &changed, error);
}

/* Says whether it is sound, with no message if it is not. */
static int find_if_sound(Stream *stream, bool *out, char **error) {
    *out = false;
    if (!stream || !stream->def->source)
        return SQLITE_OK;
    TRY(source_follow_notes(stream, error));
    TRY(source_refresh(stream, error));
    error_clear(error);
    *out = source_table(stream)->sound;
    return SQLITE_OK;
}

int source_look_over(const View *view, char **error) {
    bool sound;
    TRY(find_if_sound(view->stream, &sound, error));
    return find_if_sound(view->other, &sound, error);
}

static int guard_columns_of(Stream *stream, char **error) {
    bool used[MAX_COLUMNS], sound;
    TRY(find_if_sound(stream, &sound, error));
    if (!sound || !source_table(stream)->has_before)
        return SQLITE_OK;
    TRY(source_find_used(stream, used, error));
    return triggers_guard(stream, &source_table(stream)->entry, source_table(stream)->names, used,
                          error);
}

int source_guard_columns(const View *view, char **error) {
    TRY(guard_columns_of(view->stream, error));
    return guard_columns_of(view->other, error);
}

int source_detach(const Shadow *stream, char **error) {
    TRY(triggers_drop(stream, error));
    return sql_exec(stream->db, error, "DROP TABLE IF EXISTS " QUEUE, stream->schema, stream->name);
}

/* The triggers are named after the stream, so they are made again, if it was sound. */
int source_rename_stream(Stream *stream, const char *name, char **error) {
    const SourceTable *source = source_table(stream);
    bool sound;
    TRY(find_if_sound(stream, &sound, error));
    TRY(triggers_drop(&stream->log.shadow, error));
    if (stream->def->deferred) {
        TRY(triggers_make_queue(stream, error));
        TRY(sql_exec(stream_db(stream), error,
                     "ALTER TABLE " QUEUE " RENAME TO \"%w" QUEUE_SUFFIX "\"", QUEUE_OF(stream),
                     name));
    }
    TRY(shadow_rename(&stream->log.shadow, SHADOW_STREAM, name, error));
    return sound ? source_make_triggers(stream, &source->entry, source->names, error) : SQLITE_OK;
}
