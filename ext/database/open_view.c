#include "database/open_view.h"

#include "database/upkeep.h"
#include "stream/use.h"

int view_open(View *view, Connection *connection, const CatalogEntry *entry, char **error) {
    return view_load(view, connection->host.db, entry, &connection->definitions, error);
}

static void detach(View *view) {
    stream_release(view->stream);
    stream_release(view->other);
    view_set_streams(view, NULL, NULL);
}

/* A stream that is not trusted may have been dropped. */
static bool is_attached(const View *view) {
    return view->stream && view->stream->freshness.trust != TRUST_NONE &&
           (!view->other || view->other->freshness.trust != TRUST_NONE);
}

static int find_streams(View *view, Connection *connection, Stream **own, Stream **other,
                        char **error) {
    const char *schema = view->shadow.schema;
    bool orphaned;
    TRY(view_is_orphaned(&view->shadow, &orphaned, error));
    if (orphaned)
        return SQLITE_OK;
    TRY(stream_open_id(connection, schema, view->origin.stream.id, own, error));
    if (view->other_def)
        TRY(stream_open_id(connection, schema, view->origin.other.id, other, error));
    if (!*own || (view->other_def && !*other))
        return shadow_damaged(&view->shadow, "its stream is missing or damaged", error);
    return SQLITE_OK;
}

int view_attach(View *view, Connection *connection, char **error) {
    if (is_attached(view))
        return SQLITE_OK;
    Stream *own = NULL, *other = NULL;
    int rc = find_streams(view, connection, &own, &other, error);
    detach(view);
    view_set_streams(view, own, other);
    if (rc != SQLITE_OK)
        detach(view);
    return rc;
}

void view_close(View *view) {
    detach(view);
    view_free(view);
}

static int read_with_other(View *view, int (*read)(View *, void *, char **), void *argument,
                           char **error) {
    Use outer;
    if (!view->other)
        return read(view, argument, error);
    TRY(stream_enter_saved(view->other, &outer, error));
    return stream_leave(view->other, outer, read(view, argument, error), error);
}

int view_read(View *view, int (*read)(View *, void *, char **), void *argument, char **error) {
    Use outer;
    if (!view->stream)
        return read(view, argument, error);
    if (view->other)
        TRY(upkeep_catch_up(view->other, error));
    TRY(upkeep_catch_up(view->stream, error));
    TRY(stream_enter_saved(view->stream, &outer, error));
    return stream_leave(view->stream, outer, read_with_other(view, read, argument, error), error);
}

int view_open_and_read(Connection *connection, const CatalogEntry *entry,
                       int (*read)(View *, void *, char **), void *argument, char **error) {
    View view;
    int rc = view_open(&view, connection, entry, error);
    if (rc == SQLITE_OK)
        rc = view_attach(&view, connection, error);
    if (rc == SQLITE_OK)
        rc = view_read(&view, read, argument, error);
    view_close(&view);
    return rc;
}
