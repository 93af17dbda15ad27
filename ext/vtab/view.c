/*
** The range_view module: a view's stored results as a virtual table.
**
** A cursor's first use brings the view up to date and copies its streams' clocks. It then reads
** results through a Lookup, works out each one's status from those clocks, and passes over the ones
** that do not show. A view whose stream has been dropped has no clocks, and shows what was stored.
*/
#include "history/history.h"
#include "schema/schema.h"
#include "source/source.h"
#include "vtab/vtab.h"

typedef struct {
    Table table;
    View view;
    LookupTable lookups;
    int failure; /* why it cannot be read. It connects all the same, so that it can be dropped. */
    char *message;
    struct ViewCursor *spare; /* the last to be closed, as a subquery opens one for each row */
} ViewTable;

/* ---- Reading --------------------------------------------------------------------------------- */

typedef struct ViewCursor {
    sqlite3_vtab_cursor base;
    View *view;
    Lookup lookup;
    Stream *stream, *other; /* held, as the table may let go of them */

    bool pinned; /* it sees the view as it was when first used */
    Head head, other_head;
    Present present;

    Result result;
    ValueRoom room;
} ViewCursor;

/* The plan's number also says which parts of a result are read, above the planner's own bits. */
enum { PLAN_PARTS_SHIFT = 31 - PART_MASK_BITS };

static int view_best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    ViewTable *table = (ViewTable *)base;
    if (table->failure)
        return SQLITE_OK;
    TRY(plan_choose(&table->lookups, info));
    ASSERT(info->idxNum >> PLAN_PARTS_SHIFT == 0);
    info->idxNum |= (int)(view_parts_used(&table->view, info->colUsed) << PLAN_PARTS_SHIFT);
    return SQLITE_OK;
}

/* The count tells a writer that results are being read. */
static Stream *hold_for_cursor(Stream *stream) {
    if (!stream)
        return NULL;
    member_of(stream)->view_cursors++;
    return stream_hold(stream);
}

static void release_for_cursor(Stream *stream) {
    if (stream)
        member_of(stream)->view_cursors--;
    stream_release(stream);
}

static void view_cursor_free(ViewCursor *cursor) {
    if (cursor)
        lookup_free(&cursor->lookup);
    sqlite3_free(cursor);
}

static int view_cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    ViewTable *table = (ViewTable *)base;
    View *view = &table->view;
    if (table->failure)
        return fail(table_error(table), table->failure, "%s", table->message);
    TRY(view_attach(view, table->table.connection, table_error(table)));
    TRY(source_require_sound(view->stream, table_error(table)));
    TRY(source_require_sound(view->other, table_error(table)));
    ViewCursor *cursor = table->spare ? table->spare : allocate_zeroed(sizeof *cursor);
    if (!cursor)
        return SQLITE_NOMEM;
    if (!table->spare) {
        cursor->view = view;
        cursor->lookup = (Lookup){.table = &table->lookups,
                                  .blocks = block_cursor(&view->results),
                                  .results = result_cursor(view)};
        cursor->lookup.results.lazy = cursor->lookup.blocks.lazy = true;
    }
    table->spare = NULL;
    cursor->stream = cursor->lookup.stream = hold_for_cursor(view->stream);
    cursor->other = hold_for_cursor(view->other);
    cursor->pinned = false;
    cursor->head = (Head){0};
    *out = &cursor->base;
    return SQLITE_OK;
}

static int view_cursor_close(sqlite3_vtab_cursor *base) {
    ViewCursor *cursor = (ViewCursor *)base;
    ViewTable *table = (ViewTable *)base->pVtab;
    lookup_shrink(&cursor->lookup);
    release_for_cursor(cursor->stream);
    release_for_cursor(cursor->other);
    view_cursor_free(table->spare);
    table->spare = cursor;
    return SQLITE_OK;
}

static int read_status(ViewCursor *cursor, bool exact, Status *out) {
    return view_status(cursor->view, cursor->stream ? &cursor->present : NULL, &cursor->result,
                       exact, out, cursor_error(cursor));
}

static int view_cursor_next(sqlite3_vtab_cursor *base) {
    ViewCursor *cursor = (ViewCursor *)base;
    char **error = cursor_error(cursor);
    Status status;
    cursor->room.decoded = false;
    do {
        TRY(lookup_next_result(&cursor->lookup, &cursor->result, error));
        if (cursor->result.at.id == 0)
            return SQLITE_OK;
        TRY(read_status(cursor, false, &status));
    } while (!status_shows(status));
    return SQLITE_OK;
}

static int pin_view_cursor(View *view, void *context, char **error) {
    (void)error;
    ViewCursor *cursor = context;
    cursor->head = cursor->stream->head;
    cursor->present =
        (Present){view_question(view), .own = clocks_of(cursor->stream, &cursor->head),
                  .source = view->source};
    if (cursor->other) {
        cursor->other_head = cursor->other->head;
        cursor->present.other = clocks_of(cursor->other, &cursor->other_head);
    }
    cursor->pinned = true;
    return SQLITE_OK;
}

static int view_cursor_filter(sqlite3_vtab_cursor *base, int number, const char *roles, int argc,
                              sqlite3_value **argv) {
    (void)argc;
    ViewCursor *cursor = (ViewCursor *)base;
    if (cursor->stream && !cursor->pinned)
        TRY(view_read(cursor->view, pin_view_cursor, cursor, cursor_error(cursor)));
    cursor->lookup.results.wanted = (PartMask)number >> PLAN_PARTS_SHIFT;
    number &= (1 << PLAN_PARTS_SHIFT) - 1;
    TRY(plan_read(number, roles, argv, &cursor->lookup, cursor_error(cursor)));
    lookup_start(&cursor->lookup, cursor->pinned ? cursor->head.applied : INT64_MAX,
                 head_least_time(&cursor->head));
    return view_cursor_next(base);
}

static int view_cursor_eof(sqlite3_vtab_cursor *cursor) {
    return ((ViewCursor *)cursor)->result.at.id == 0;
}

/* Whether a result is open or final may take a look at its key's clock, so it waits to be asked. */
static int view_cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    ViewCursor *cursor = (ViewCursor *)base;
    Status status;
    Value value;
    if (column != view_hidden_column(cursor->view, VIEW_STATUS))
        return view_value(cursor->view, &cursor->result, column, &cursor->room, &value)
                   ? lookup_give(&cursor->lookup, column, &value, context, cursor_error(cursor))
                   : blocks_damaged(&cursor->view->results, cursor->result.at.id,
                                    cursor_error(cursor));
    TRY(read_status(cursor, true, &status));
    sqlite3_result_text(context, status_name(status), -1, SQLITE_STATIC);
    return SQLITE_OK;
}

static int view_cursor_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    *out = ((ViewCursor *)cursor)->result.at.id;
    return SQLITE_OK;
}

/* ---- Correcting ------------------------------------------------------------------------------ */

/* The work is a command on the stream, whose table then takes part in the transaction for both. */
static int view_write(sqlite3_vtab *base, int argc, sqlite3_value **argv, sqlite3_int64 *rowid) {
    (void)rowid;
    ViewTable *table = (ViewTable *)base;
    View *view = &table->view;
    char **error = table_error(table);
    if (table->failure)
        return fail(error, table->failure, "%s", table->message);
    if (sqlite3_value_type(argv[0]) == SQLITE_NULL)
        return fail(error, SQLITE_ERROR,
                    "table %s may not be modified by INSERT; write to its stream",
                    view->shadow.name);
    int64_t id = sqlite3_value_int64(argv[0]);
    if (argc > 1 &&
        (sqlite3_value_type(argv[1]) != SQLITE_INTEGER || sqlite3_value_int64(argv[1]) != id))
        return fail(error, SQLITE_ERROR, "%s: the rowid is no output, and cannot be set",
                    view->shadow.name);
    TRY(view_attach(view, table->table.connection, error));
    return view_amend(view, id, argc > 1 ? argv + 2 : NULL, error);
}

/* ---- Creating, connecting and dropping ------------------------------------------------------- */

static int view_disconnect(sqlite3_vtab *base) {
    ViewTable *table = (ViewTable *)base;
    view_cursor_free(table->spare);
    view_close(&table->view);
    sqlite3_free(table->message);
    return table_free(base);
}

static int declare_view(ViewTable *table, char **error) {
    Host *host = &table->table.connection->host;
    const View *view = &table->view;
    const Question *question = view_question(view);
    table->view.results.cache = &table->table.connection->blocks;
    table->lookups = (LookupTable){.shadow = &view->shadow, .def = question->anchors, .view = view};
    TRY(table_open_collation(&table->lookups, host, &question->rows->scale));
    sqlite3_str *sql = sqlite3_str_new(host->db);
    sqlite3_str_appendall(sql, "CREATE TABLE x(");
    declare_results(&table->lookups, &view->def.outputs, sql);
    sqlite3_str_appendf(sql, HIDDEN_OF_RESULTS "%s)",
                        question->anchors->has_bounds ? HIDDEN_OF_WINDOWS : "");
    return table_declare(host->db, sql, error);
}

static int create_stored_view(ViewTable *table, const CatalogEntry *entry, char **error) {
    Connection *connection = table->table.connection;
    TRY(error_prefix(error, view_define(&table->view, connection, entry, error), entry->name));
    TRY(declare_view(table, error));
    return view_create(&table->view, error);
}

/* A damaged view keeps its columns if it can, so that reading it names the damage. */
static int outline_damaged_view(View *view, Connection *connection, const CatalogEntry *entry,
                                char **error) {
    view_close(view);
    connection->definitions.recalling = true;
    int rc = view_open(view, connection, entry, error);
    connection->definitions.recalling = false;
    if (rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    view_close(view);
    return view_define(view, connection, entry, error);
}

static int connect_stored_view(ViewTable *table, const CatalogEntry *entry, char **error) {
    Connection *connection = table->table.connection;
    View *view = &table->view;
    int rc = view_open(view, connection, entry, error);
    if (rc != SQLITE_CORRUPT_VTAB)
        return rc == SQLITE_OK ? declare_view(table, error) : rc;
    table->failure = rc;
    table->message = *error;
    *error = NULL;
    rc = outline_damaged_view(view, connection, entry, error);
    if (error_is_fatal(rc) && rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    if (rc == SQLITE_OK)
        return declare_view(table, error);
    /* A view that is too damaged to have a question still needs some columns, to be dropped. */
    sqlite3_str *sql = sqlite3_str_new(connection->host.db);
    sqlite3_str_appendall(sql, "CREATE TABLE x(damaged, " HIDDEN_OF_RESULTS ")");
    return table_declare(connection->host.db, sql, error);
}

static int construct_view(void *connection, int argc, const char *const *argv, bool is_new,
                          sqlite3_vtab **out, char **error) {
    ViewTable *table = table_new(connection, sizeof *table, out);
    if (!table)
        return SQLITE_NOMEM;
    Arena arena = {0};
    CatalogEntry entry;
    int rc = table_entry(TABLE_VIEW, argc, argv, &arena, &entry);
    if (rc == SQLITE_OK)
        rc = (is_new ? create_stored_view : connect_stored_view)(table, &entry, error);
    arena_free(&arena);
    if (rc != SQLITE_OK)
        view_disconnect(*out);
    return rc;
}

static int view_table_create(sqlite3 *db, void *connection, int argc, const char *const *argv,
                             sqlite3_vtab **out, char **error) {
    (void)db;
    return construct_view(connection, argc, argv, true, out, error);
}

static int view_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                        sqlite3_vtab **out, char **error) {
    (void)db;
    return construct_view(connection, argc, argv, false, out, error);
}

static int view_destroy(sqlite3_vtab *base) {
    ViewTable *table = (ViewTable *)base;
    TRY(schema_drop_view(table->table.connection, &table->view, !table->failure,
                         table_error(table)));
    return view_disconnect(base);
}

static int view_rename(sqlite3_vtab *base, const char *name) {
    ViewTable *table = (ViewTable *)base;
    return schema_rename_view(table->table.connection, &table->view, name, table_error(table));
}

static int view_is_shadow_name(const char *suffix) {
    return shadow_has_suffix(SHADOW_VIEW, suffix);
}

const CheckedModule VIEW_MODULE = {
    .methods.iVersion = 4,
    .methods.xCreate = view_table_create,
    .methods.xConnect = view_connect,
    .methods.xBestIndex = view_best_index,
    .methods.xDisconnect = view_disconnect,
    .methods.xDestroy = view_destroy,
    .methods.xOpen = view_cursor_open,
    .methods.xClose = view_cursor_close,
    .methods.xFilter = view_cursor_filter,
    .methods.xNext = view_cursor_next,
    .methods.xEof = view_cursor_eof,
    .methods.xColumn = view_cursor_column,
    .methods.xRowid = view_cursor_rowid,
    .methods.xUpdate = view_write,
    .methods.xRename = view_rename,
    .methods.xShadowName = view_is_shadow_name,
    INTEGRITY_METHOD = table_integrity,
};
