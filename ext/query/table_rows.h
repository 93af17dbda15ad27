/*
** A table's rows, numbered from 1 and judged as if they were inserted into a new stream. Each key's
** are packed together as they are read, so they need no sorting by key, and are small in memory.
*/
#pragma once

#include "query/key_rows.h"
#include "query/rowids.h"
#include "query/table_shape.h"
#include "stream/key_clock.h"

/* All zero is empty. */
typedef struct {
    const TableShape *shape;
    Head head;
    KeyClocks clocks;
    ARRAY(KeyRows *) keys;
    KeyRows dropped[DROP_COUNT]; /* of all keys, by the reason */
    Rows waiting;                /* to be dealt out to their keys */
    Map by_key;
    Arena arena;
    Rowids rowids; /* the table's own for each row, or else its position */
} TableRows;

/* Call table_rows_free() even if this fails. */
int table_rows_load(TableRows *table, const TableShape *shape, char **error);

void table_rows_free(TableRows *table);

/* NULL if no row has the key. */
KeyRows *table_rows_find(const TableRows *table, Key key);
