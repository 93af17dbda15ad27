/* range_view: reading its results. */
#include "database/source_follow.h"
#include "vtab/plan.h"
#include "vtab/view_table.h"

typedef struct ViewCursor {
    sqlite3_vtab_cursor base;
    View *view;
    Lookup lookup;
    Stream *stream, *other; /* held, as the table may let go of them */

    bool pinned; /* it sees the view as it was when first used */
    Head head, other_head;
    Present present;

    Result result;
    Value values[];
} ViewCursor;

int view_best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    const ViewTable *table = (ViewTable *)base;
    const View *view = &table->view;
    if (table->failure)
        return SQLITE_OK;
    Numbering numbering = {view_question(view)->anchors, view, view_hidden_column(view, VIEW_TIME)};
    return plan_choose(&numbering, info);
}

static Stream *watch(Stream *stream) {
    if (!stream)
        return NULL;
    member_of(stream)->view_cursors++;
    return stream_hold(stream);
}

static void unwatch(Stream *stream) {
    if (stream)
        member_of(stream)->view_cursors--;
    stream_release(stream);
}

static ViewCursor *new_cursor(View *view) {
    ViewCursor *cursor =
        allocate_zeroed(sizeof *cursor + sizeof(Value) * (size_t)view_column_count(view));
    if (!cursor)
        return NULL;
    cursor->view = view;
    cursor->lookup = (Lookup){
        .def = view_question(view)->anchors, .blocks = block_cursor(&view->results), .view = view};
    return cursor;
}

void view_cursor_free(ViewCursor *cursor) {
    if (cursor)
        lookup_free(&cursor->lookup);
    sqlite3_free(cursor);
}

int view_cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    ViewTable *table = (ViewTable *)base;
    View *view = &table->view;
    if (table->failure)
        return fail(table_error(table), table->failure, "%s", table->message);
    TRY(view_attach(view, table->table.connection, table_error(table)));
    TRY(source_require_sound(view->stream, table_error(table)));
    TRY(source_require_sound(view->other, table_error(table)));
    ViewCursor *cursor = table->spare ? table->spare : new_cursor(view);
    if (!cursor)
        return SQLITE_NOMEM;
    table->spare = NULL;
    cursor->stream = cursor->lookup.stream = watch(view->stream);
    cursor->other = watch(view->other);
    cursor->pinned = false;
    cursor->head = (Head){0};
    *out = &cursor->base;
    return SQLITE_OK;
}

int view_cursor_close(sqlite3_vtab_cursor *base) {
    ViewCursor *cursor = (ViewCursor *)base;
    ViewTable *table = (ViewTable *)base->pVtab;
    lookup_shrink(&cursor->lookup);
    unwatch(cursor->stream);
    unwatch(cursor->other);
    view_cursor_free(table->spare);
    table->spare = cursor;
    return SQLITE_OK;
}

static int read_status(ViewCursor *cursor, bool exact, Status *out) {
    return view_status(cursor->view, cursor->stream ? &cursor->present : NULL, &cursor->result,
                       exact, out, cursor_error(cursor));
}

int view_cursor_next(sqlite3_vtab_cursor *base) {
    ViewCursor *cursor = (ViewCursor *)base;
    const View *view = cursor->view;
    char **error = cursor_error(cursor);
    Status status;
    do {
        Entry entry;
        cursor->result.at.id = 0;
        TRY(lookup_next(&cursor->lookup, &entry, error));
        if (entry.at.id == 0)
            return SQLITE_OK;
        TRY(view_result(view, &entry, &cursor->result, error));
        TRY(read_status(cursor, false, &status));
    } while (!status_shows(status));
    return view_values(view, &cursor->result, status, view->def.outputs.count, cursor->values)
               ? SQLITE_OK
               : blocks_damaged(&view->results, cursor->result.at.id, error);
}

static int pin(View *view, void *context, char **error) {
    (void)error;
    ViewCursor *cursor = context;
    cursor->head = cursor->stream->head;
    cursor->present =
        (Present){view_question(view), .own = clocks_of(cursor->stream, &cursor->head)};
    if (cursor->other) {
        cursor->other_head = cursor->other->head;
        cursor->present.other = clocks_of(cursor->other, &cursor->other_head);
    }
    cursor->pinned = true;
    return SQLITE_OK;
}

int view_cursor_filter(sqlite3_vtab_cursor *base, int number, const char *roles, int argc,
                       sqlite3_value **argv) {
    (void)argc;
    ViewCursor *cursor = (ViewCursor *)base;
    if (cursor->stream && !cursor->pinned)
        TRY(view_read(cursor->view, pin, cursor, cursor_error(cursor)));
    TRY(plan_read(number, roles, argv, &cursor->lookup));
    lookup_start(&cursor->lookup, cursor->pinned ? cursor->head.settled : INT64_MAX,
                 head_least_time(&cursor->head));
    return view_cursor_next(base);
}

int view_cursor_eof(sqlite3_vtab_cursor *cursor) {
    return ((ViewCursor *)cursor)->result.at.id == 0;
}

/* Whether a result is open or final may take a look at its key's clock, so it waits to be asked. */
int view_cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    ViewCursor *cursor = (ViewCursor *)base;
    Status status;
    if (column != view_hidden_column(cursor->view, VIEW_STATUS)) {
        value_result(context, &cursor->values[column]);
        return SQLITE_OK;
    }
    TRY(read_status(cursor, true, &status));
    sqlite3_result_text(context, status_name(status), -1, SQLITE_STATIC);
    return SQLITE_OK;
}

int view_cursor_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    *out = ((ViewCursor *)cursor)->result.at.id;
    return SQLITE_OK;
}
