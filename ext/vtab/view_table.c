/* range_view: its life. */
#include "vtab/view_table.h"

#include "database/create_view.h"
#include "database/schema.h"

static int view_disconnect(sqlite3_vtab *base) {
    ViewTable *table = (ViewTable *)base;
    view_cursor_free(table->spare);
    view_close(&table->view);
    sqlite3_free(table->message);
    sqlite3_free(base->zErrMsg);
    sqlite3_free(table);
    return SQLITE_OK;
}

/* A view that is too damaged to have a question still needs some columns, to be dropped. */
static int declare(sqlite3 *db, const View *view, char **error) {
    sqlite3_str *sql = sqlite3_str_new(db);
    sqlite3_str_appendall(sql, "CREATE TABLE x(");
    for (int i = 0; view && i < view_hidden_column(view, 0); i++) {
        if (i < view_anchor_columns(view))
            column_declare(sql, view_column_name(view, i),
                           &view_question(view)->anchors->columns[i]);
        else
            sqlite3_str_appendf(sql, "\"%w\"", view_column_name(view, i));
        sqlite3_str_appendall(sql, ", ");
    }
    sqlite3_str_appendf(sql, "_time INTEGER HIDDEN, _status TEXT HIDDEN%s)",
                        view && question_has_windows(view_question(view)) ? ", _end INTEGER HIDDEN"
                                                                          : "");
    return table_declare(db, sql, error);
}

static int create(ViewTable *table, const CatalogEntry *entry, char **error) {
    Connection *connection = table->table.connection;
    TRY(error_prefix(error, view_define(&table->view, connection, entry, error), entry->name));
    TRY(declare(connection->host.db, &table->view, error));
    return view_create(&table->view, error);
}

static int connect(ViewTable *table, const CatalogEntry *entry, char **error) {
    Connection *connection = table->table.connection;
    View *view = &table->view;
    int rc = view_open(view, connection, entry, error);
    if (rc != SQLITE_CORRUPT_VTAB)
        return rc == SQLITE_OK ? declare(connection->host.db, view, error) : rc;
    table->failure = rc;
    table->message = *error;
    *error = NULL;
    view_close(view);
    rc = view_define(view, connection, entry, error);
    if (error_is_fatal(rc) && rc != SQLITE_CORRUPT_VTAB)
        return rc;
    error_clear(error);
    return declare(connection->host.db, rc == SQLITE_OK ? view : NULL, error);
}

static int construct(void *connection, int argc, const char *const *argv, sqlite3_vtab **out,
                     int (*how)(ViewTable *, const CatalogEntry *, char **), char **error) {
    ViewTable *table = allocate_zeroed(sizeof *table);
    if (!table)
        return SQLITE_NOMEM;
    table->table.connection = connection;
    *out = &table->table.base;
    Arena arena = {0};
    CatalogEntry entry;
    int rc = table_entry(TABLE_VIEW, argc, argv, &arena, &entry);
    if (rc == SQLITE_OK)
        rc = how(table, &entry, error);
    arena_free(&arena);
    if (rc != SQLITE_OK)
        view_disconnect(*out);
    return rc;
}

static int view_table_create(sqlite3 *db, void *connection, int argc, const char *const *argv,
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
    TRY(schema_drop_view(table->table.connection, &table->view.shadow, table_error(table)));
    return view_disconnect(base);
}

static int view_rename(sqlite3_vtab *base, const char *name) {
    ViewTable *table = (ViewTable *)base;
    View *view = &table->view;
    TRY(schema_close_views(table->table.connection, &view->shadow, table_error(table)));
    blocks_close(&view->results);
    return shadow_rename(&view->shadow, SHADOW_VIEW, name, table_error(table));
}

static int is_shadow_name(const char *suffix) {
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
    .methods.xRename = view_rename,
    .methods.xShadowName = is_shadow_name,
    INTEGRITY_METHOD = table_integrity,
};
