/* Reads a table's rows, in order, as a stream of its shape would take them. */
#pragma once

#include "query/table_shape.h"
#include "stream/admit.h"

/* Takes a row, which is encoded. Its anchor is its rowid, or else its position from 1. */
typedef int (*RowTaker)(void *context, const Candidate *row, int64_t anchor, char **error);

/* Passes over blank rows. A bad row fails, with its anchor in the message. */
int table_read(const TableShape *shape, RowTaker take, void *context, char **error);

/*
** The SQL function TAKE_FUNCTION(reader, cell, ..., rowid), which a shape's statement has in its
** WHERE clause. It hands the row to the reader and leaves it out, which is far cheaper than
** returning it. With no reader it is true, and the statement returns its rows as usual.
*/
void table_take(sqlite3_context *context, int argc, sqlite3_value **argv);
