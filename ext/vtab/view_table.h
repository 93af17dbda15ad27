/* range_view: what its two halves, view_table.c and view_cursor.c, share. */
#pragma once

#include "database/open_view.h"
#include "vtab/vtab.h"

typedef struct {
    Table table;
    View view;
    int failure; /* why it cannot be read. It connects all the same, so that it can be dropped. */
    char *message;
    struct ViewCursor *spare; /* the last to be closed, as a subquery opens one for each row */
} ViewTable;

int view_best_index(sqlite3_vtab *base, sqlite3_index_info *info);
int view_cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out);
int view_cursor_close(sqlite3_vtab_cursor *base);
void view_cursor_free(struct ViewCursor *cursor);
int view_cursor_next(sqlite3_vtab_cursor *base);
int view_cursor_filter(sqlite3_vtab_cursor *base, int number, const char *roles, int argc,
                       sqlite3_value **argv);
int view_cursor_eof(sqlite3_vtab_cursor *cursor);
int view_cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column);
int view_cursor_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out);
