/* range_view. */
#include "stream/open_view.h"
#include "stream/schema.h"
#include "stream/settle.h"
#include "vtab/plan.h"
#include "vtab/vtab.h"

typedef struct {
    Table table;
    OpenView open;
    int failure; /* why it cannot be read. It connects all the same, so that it can be dropped. */
    char *message;
} ViewTable;

typedef struct {
    sqlite3_vtab_cursor base;
    OpenView *open;
    Lookup lookup;
    bool pinned; /* it sees the view as it was when first used */
    Head head;
    Entry entry;
    Value values[];
} ViewCursor;

static int view_disconnect(sqlite3_vtab *base) {
    ViewTable *table = (ViewTable *)base;
    open_view_free(&table->open);
    sqlite3_free(table->message);
    sqlite3_free(base->zErrMsg);
    sqlite3_free(table);
    return SQLITE_OK;
}

static int declare(const OpenView *open, char **error) {
    const Outputs *outputs = &open->view.def.outputs;
    sqlite3_str *sql = sqlite3_str_new(open->view.shadow.db);
    sqlite3_str_appendall(sql, "CREATE TABLE x(");
    for (int i = 0; i < open->def.shown_count; i++) {
        column_declare(sql, open->def.columns[i].name, &open->def.columns[i]);
        sqlite3_str_appendall(sql, ", ");
    }
    for (int i = 0; i < outputs->count; i++)
        sqlite3_str_appendf(sql, "\"%w\", ", outputs->items[i].name);
    sqlite3_str_appendall(sql, "_time INTEGER HIDDEN, _status TEXT HIDDEN)");
    return table_declare(open->view.shadow.db, sql, error);
}

static int refuse_source(sqlite3 *db, TableName source, Arena *arena, char **error) {
    CatalogEntry found;
    TRY(catalog_find(db, source.schema, source.name, arena, &found, error));
    if (found.kind == TABLE_NONE)
        return fail(error, SQLITE_ERROR, "no such stream: %s", source.name);
    if (found.kind != TABLE_STREAM)
        return fail(error, SQLITE_ERROR, "%s is not a stream; range_over() can read it",
                    source.name);
    return fail(error, SQLITE_ERROR, "a view must be in the same database as its stream, %s.%s",
                found.schema, found.name);
}

/* Takes the stream's definition from the stream that the arguments name. */
static int define_by_name(OpenView *open, sqlite3 *db, const CatalogEntry *entry, Arena *arena,
                          CatalogEntry *stream, char **error) {
    View *view = &open->view;
    TRY(view_init(view, db, entry->schema, entry->name, entry->arguments, error));
    TableName source = view->def.stream;
    TRY(catalog_find(db, entry->schema, source.name, arena, stream, error));
    if (stream->kind != TABLE_STREAM ||
        (source.schema && sqlite3_stricmp(source.schema, entry->schema) != 0))
        return refuse_source(db, source, arena, error);
    TRY(stream_def_parse(text_of(stream->arguments), &open->def, error));
    return view_def_resolve(&view->def, &open->def, error);
}

static int create(ViewTable *table, const CatalogEntry *entry, Arena *arena, char **error) {
    Connection *connection = table->table.connection;
    OpenView *open = &table->open;
    CatalogEntry stream;
    int rc = define_by_name(open, connection->host.db, entry, arena, &stream, error);
    TRY(error_prefix(error, rc, entry->name));
    TRY(declare(open, error));
    TRY(stream_open(connection, &stream, &open->stream, error));
    return schema_create_view(open->stream, &open->view, error);
}

static int connect(ViewTable *table, const CatalogEntry *entry, Arena *arena, char **error) {
    sqlite3 *db = table->table.connection->host.db;
    OpenView *open = &table->open;
    int rc = open_view_init(open, db, entry, error);
    if (rc != SQLITE_CORRUPT_VTAB)
        return rc == SQLITE_OK ? declare(open, error) : rc;
    table->failure = rc;
    table->message = *error;
    *error = NULL;
    open_view_free(open);
    rc = define_by_name(open, db, entry, arena, &(CatalogEntry){0}, error);
    if (error_is_fatal(rc))
        return rc;
    error_clear(error);
    if (rc != SQLITE_OK)
        open->def.shown_count = open->view.def.outputs.count = 0;
    return declare(open, error);
}

static int construct(void *connection, int argc, const char *const *argv, sqlite3_vtab **out,
                     int (*how)(ViewTable *, const CatalogEntry *, Arena *, char **),
                     char **error) {
    ViewTable *table = allocate_zeroed(sizeof *table);
    if (!table)
        return SQLITE_NOMEM;
    table->table.connection = connection;
    *out = &table->table.base;
    Arena arena = {0};
    CatalogEntry entry;
    int rc = table_entry(TABLE_VIEW, argc, argv, &arena, &entry);
    if (rc == SQLITE_OK)
        rc = how(table, &entry, &arena, error);
    arena_free(&arena);
    if (rc != SQLITE_OK)
        view_disconnect(*out);
    return rc;
}

static int view_create(sqlite3 *db, void *connection, int argc, const char *const *argv,
                       sqlite3_vtab **out, char **error) {
    (void)db;
    return construct(connection, argc, argv, out, create, error);
}

static int view_connect(sqlite3 *db, void *connection, int argc, const char *const *argv,
                        sqlite3_vtab **out, char **error) {
    (void)db;
    return construct(connection, argc, argv, out, connect, error);
}

static int view_destroy(sqlite3_vtab *base) {
    ViewTable *table = (ViewTable *)base;
    View *view = &table->open.view;
    TRY(schema_detach_view(table->table.connection, view, table_error(table)));
    TRY(shadow_drop(&view->shadow, SHADOW_VIEW, table_error(table)));
    return view_disconnect(base);
}

static int view_rename(sqlite3_vtab *base, const char *name) {
    ViewTable *table = (ViewTable *)base;
    View *view = &table->open.view;
    TRY(schema_detach_view(table->table.connection, view, table_error(table)));
    blocks_close(&view->results);
    return shadow_rename(&view->shadow, SHADOW_VIEW, name, table_error(table));
}

static int view_best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    const ViewTable *table = (ViewTable *)base;
    const OpenView *open = &table->open;
    if (table->failure)
        return SQLITE_OK;
    int time = open->def.shown_count + open->view.def.outputs.count + VIEW_TIME;
    return plan_choose(&(Numbering){&open->def, true, time}, info);
}

static int view_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    ViewTable *table = (ViewTable *)base;
    OpenView *open = &table->open;
    if (table->failure)
        return fail(table_error(table), table->failure, "%s", table->message);
    TRY(open_view_attach(open, table->table.connection, table_error(table)));
    size_t columns = (size_t)view_column_count(&open->view, &open->def);
    ViewCursor *cursor = allocate_zeroed(sizeof *cursor + sizeof(Value) * columns);
    if (!cursor)
        return SQLITE_NOMEM;
    cursor->open = open;
    cursor->lookup = (Lookup){.stream = open->stream,
                              .def = &open->def,
                              .blocks = block_cursor(&open->view.results),
                              .is_view = true};
    if (open->stream)
        open->stream->view_cursors++;
    *out = &cursor->base;
    return SQLITE_OK;
}

static int view_close(sqlite3_vtab_cursor *base) {
    ViewCursor *cursor = (ViewCursor *)base;
    if (cursor->open->stream)
        cursor->open->stream->view_cursors--;
    lookup_free(&cursor->lookup);
    sqlite3_free(cursor);
    return SQLITE_OK;
}

/* Only a key's own clock needs the stream. */
static int read_status(ViewCursor *cursor, const Result *result, Status *out, char **error) {
    Stream *stream = cursor->open->stream;
    Use outer;
    if (!stream || !stream->def.key_lag)
        return open_view_status(cursor->open, &cursor->head, result, out, error);
    TRY(stream_enter(stream, USE_READ, &outer, error));
    int rc = open_view_status(cursor->open, &cursor->head, result, out, error);
    return stream_leave(stream, outer, rc, error);
}

static int view_next(sqlite3_vtab_cursor *base) {
    ViewCursor *cursor = (ViewCursor *)base;
    const OpenView *open = cursor->open;
    char **error = cursor_error(cursor);
    for (;;) {
        Result result;
        Status status;
        TRY(lookup_next(&cursor->lookup, &cursor->entry, error));
        if (cursor->entry.at.id == 0)
            return SQLITE_OK;
        if (!result_decode(&cursor->entry, &result))
            break;
        TRY(read_status(cursor, &result, &status, error));
        if (!status_shows(status))
            continue;
        if (view_values(&open->view, &open->def, &result, status, cursor->values))
            return SQLITE_OK;
        break;
    }
    return blocks_damaged(&open->view.results, cursor->entry.at.id, error);
}

static int pin(ViewCursor *cursor) {
    Stream *stream = cursor->open->stream;
    Use outer;
    TRY(stream_enter_reading(stream, true, &outer, cursor_error(cursor)));
    cursor->head = stream->head;
    cursor->pinned = true;
    return stream_leave(stream, outer, SQLITE_OK, cursor_error(cursor));
}

static int view_filter(sqlite3_vtab_cursor *base, int number, const char *roles, int argc,
                       sqlite3_value **argv) {
    (void)argc;
    ViewCursor *cursor = (ViewCursor *)base;
    if (cursor->open->stream && !cursor->pinned)
        TRY(pin(cursor));
    TRY(plan_read(number, roles, argv, &cursor->lookup));
    lookup_start(&cursor->lookup, cursor->pinned ? cursor->head.settled : INT64_MAX,
                 head_least_time(&cursor->head));
    return view_next(base);
}

static int view_eof(sqlite3_vtab_cursor *cursor) {
    return ((ViewCursor *)cursor)->entry.at.id == 0;
}

static int view_column(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int column) {
    value_result(context, &((ViewCursor *)cursor)->values[column]);
    return SQLITE_OK;
}

static int view_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out) {
    *out = ((ViewCursor *)cursor)->entry.at.id;
    return SQLITE_OK;
}

static int is_shadow_name(const char *suffix) {
    return shadow_has_suffix(SHADOW_VIEW, suffix);
}

const CheckedModule VIEW_MODULE = {
    .methods.iVersion = 4,
    .methods.xCreate = view_create,
    .methods.xConnect = view_connect,
    .methods.xBestIndex = view_best_index,
    .methods.xDisconnect = view_disconnect,
    .methods.xDestroy = view_destroy,
    .methods.xOpen = view_open,
    .methods.xClose = view_close,
    .methods.xFilter = view_filter,
    .methods.xNext = view_next,
    .methods.xEof = view_eof,
    .methods.xColumn = view_column,
    .methods.xRowid = view_rowid,
    .methods.xRename = view_rename,
    .methods.xShadowName = is_shadow_name,
    INTEGRITY_METHOD = table_integrity,
};
