/*
** A feed shows cells to SQLite as the rows of a virtual table, so that expressions see each
** column's affinity and collation, and any aggregate can run over a range.
**
** A table's columns are fixed by its module, so one module is registered for each shape needed.
*/
#pragma once

#include "output/host.h"

/* Where one of the table's columns comes from. */
typedef struct {
    enum { FROM_ROW, FROM_ANCHOR, FROM_CALL } from;
    int index;
} FeedColumn;

typedef struct {
    ARRAY(FeedColumn) columns;
    char table[32];

    /* What a statement reads. Set them before stepping it. */
    const Value *anchor, *calls;
    Cells cells;
    Span span;

    /*
    ** With `single` set, the table has that one row, and then whichever row is set before the next
    ** step. So a statement can be stepped once for each row, which is much cheaper than a rerun.
    */
    const Value *single;
    bool ready;

    int64_t at; /* the index of the row last shown from the span */
} Feed;

/* Makes sure that there is a table with these column definitions, and names it in `feed->table`. */
int feed_register(Feed *feed, Host *host, const char *columns);

/* A statement reads the table as `FROM table(?1)`, and has the feed bound to that parameter. */
int feed_bind(Feed *feed, sqlite3_stmt *statement);
