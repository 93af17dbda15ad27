/* Creates a view. SQLite has changed sqlite_schema already. */
#include "schema/internal.h"
#include "source/source.h"

static int refuse_name(sqlite3 *db, TableName name, const char *role, Arena *arena, char **error) {
    CatalogEntry found;
    TRY(catalog_find(db, name.schema, name.name, arena, &found, error));
    if (found.kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "%sno such stream: %s", role, name.name);
    if (found.kind != TABLE_STREAM)
        return fail(error, SQLITE_ERROR, "%s%s is not a stream%s", role, name.name,
                    *role ? "" : "; range_over() can read it");
    return fail(error, SQLITE_ERROR, "%sa view must be in the same database as its stream, %s.%s",
                role, found.schema, found.name);
}

int stream_open_named(Connection *connection, const char *schema, TableName name, const char *role,
                      Stream **out, char **error) {
    Arena arena = {0};
    CatalogEntry entry;
    int rc = catalog_find(connection->host.db, schema, name.name, &arena, &entry, error);
    bool elsewhere = name.schema && sqlite3_stricmp(name.schema, schema) != 0;
    if (rc == SQLITE_OK)
        rc = entry.kind == TABLE_STREAM && !elsewhere
                 ? stream_open(connection, &entry, out, error)
                 : refuse_name(connection->host.db, name, role, &arena, error);
    arena_free(&arena);
    return rc;
}

static int new_view_describe(const Stream *stream, Parent *parent) {
    Text text = stream_def_text(stream->def);
    parent->id = stream->id;
    return bytes_assign(&parent->definition, (Slice){(const uint8_t *)text.data, text.size});
}

int view_define(View *view, Connection *connection, const CatalogEntry *entry, char **error) {
    Meanings meanings;
    TRY(view_init(view, connection->host.db, entry, error));
    Stream *own;
    TRY(stream_open_named(connection, entry->schema, view->def.stream, "", &own, error));
    view_set_streams(view, own, NULL);
    TRY(new_view_describe(view->stream, &view->origin.stream));
    if (view->def.other.name) {
        TRY(stream_open_named(connection, entry->schema, view->def.other, "from: ", &view->other,
                              error));
        TRY(new_view_describe(view->other, &view->origin.other));
    }
    TRY(meanings_find(&connection->host, &view->def.outputs, &view->def.arena, &meanings, error));
    view->origin.format = view->origin.made_in = FORMAT_VERSION;
    TRY(bytes_assign(&view->origin.builtins,
                     (Slice){(const uint8_t *)meanings.builtins, strlen(meanings.builtins)}));
    return view_resolve(view, &connection->definitions, error);
}

static int adopt_sink(ViewWriter *writer, char **error) {
    const View *view = &writer->view;
    const char *schema = view->def.sink.schema;
    if (schema && sqlite3_stricmp(schema, view->shadow.schema) != 0)
        return fail(error, SQLITE_ERROR, "the sink must be in the same database as the view");
    TRY(error_prefix(error, source_check_sink(view->stream, view->def.sink.name, error), "sink"));
    if (writer->sink.stream) {
        chain_start(database_of(view->stream));
        TRY(error_prefix(error, chain_add(writer->sink.stream, error), "sink"));
    }
    int rc = sink_open(&writer->sink, view, error);
    sink_pause(&writer->sink);
    if (rc != SQLITE_OK || !writer->sink.stream)
        return rc;
    return transaction_join(writer->sink.stream, error);
}

static int new_view_fill(Stream *stream, void *name, char **error) {
    const ViewWriters *writers = &member_of(stream)->writers;
    for (size_t i = 0; i < writers->count; i++) {
        ViewWriter *writer = writers->items[i];
        if (sqlite3_stricmp(writer->view.shadow.name, name) != 0)
            continue;
        if (view_has_sink(&writer->view))
            TRY(adopt_sink(writer, error));
        TRY(view_writer_compile(writer, stream->host, error));
        return upkeep_with_partner(writer, stream, view_backfill, error);
    }
    return fail(error, SQLITE_ERROR, "the view %s cannot be found", (const char *)name);
}

/* The other views are settled first, while the new one has no shadow tables and is not listed. */
static int prepare_parent(Stream *stream, void *argument, char **error) {
    View *view = argument;
    Parent *parent = stream == view->other ? &view->origin.other : &view->origin.stream;
    TRY(retention_check(stream, view, stream->settings.retention, error));
    TRY(stream_save(stream, error));
    TRY(upkeep_apply(stream, error));
    parent->least_time = head_least_time(&stream->head);
    return SQLITE_OK;
}

/*
** It is not known whether the other stream has had entries later than the cutoff, if it can have.
*/
static Progress first_progress(const View *view) {
    const Stream *other = view->other;
    bool on_time = !other || (other->head.corrections == 0 &&
                              view_question(view)->life.cutoff >= other->def->grace);
    return (Progress){.late_clock = on_time ? NO_CLOCK : other->head.clock};
}

static int new_view_create(Stream *stream, void *argument, char **error) {
    View *view = argument;
    Connection *connection = database_of(stream)->connection;
    TRY(schema_close_views(connection, &view->shadow, error));
    TRY(prepare_parent(stream, view, error));
    if (view->other) {
        stream->use = USE_READ; /* a join between the two may need it, to settle the other */
        int rc = transaction_join(view->other, error);
        if (rc == SQLITE_OK)
            rc = stream_with(view->other, USE_WRITE, prepare_parent, view, error);
        stream->use = USE_WRITE;
        TRY(rc);
    }
    Progress progress = first_progress(view);
    TRY(shadow_create(&view->shadow, SHADOW_VIEW, view_indexes(view).text, error));
    TRY(origin_save(&view->origin, &view->shadow, error));
    TRY(tally_save(&(Tally){0}, &view->shadow, error));
    if (view_question(view)->shape != SHAPE_ROWS)
        TRY(progress_save(&progress, &view->shadow, error));
    TRY(schema_close_views(connection, &view->shadow, error));
    int rc = view_writers_with(stream, new_view_fill, view->shadow.name, error);
    if (rc != SQLITE_OK) /* the new view is about to be rolled back */
        database_close_views(database_of(stream));
    return rc;
}

int view_create(View *view, char **error) {
    return transaction_command(view->stream, (Command){new_view_create, view}, error);
}
