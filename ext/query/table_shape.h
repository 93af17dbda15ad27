/* Works out how to read an ordinary table or view as a stream: which columns, and of what types. */
#pragma once

#include "define/view_def.h"
#include "store/catalog.h"

typedef struct {
    StreamDef def;      /* of the columns that are used */
    sqlite3_stmt *rows; /* in the order to take them */
    int *sources;       /* for each column as declared, its place in `rows`, or SOURCE_ANCHOR */
    const char *schema, *name;
    const char *rowid; /* its name, if it has one; `rows` then has the columns, and the rowid */
    bool
        guesses; /* only some cells were looked at, so if a row is refused, find it again in full */
} TableShape;

/* A column that holds the row's rowid, or its position if it has none. */
enum { SOURCE_ANCHOR = -1 };

#define TAKE_FUNCTION "range_internal_take"

/* Read the rows with table_read(). Call table_shape_free() even if this fails. */
int table_shape_find(TableShape *shape, sqlite3 *db, const CatalogEntry *table,
                     const Definition *options, const Outputs *outputs, bool in_full, char **error);

void table_shape_free(TableShape *shape);
