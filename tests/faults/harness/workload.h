/*
** A stream, two views and a sink, with a brute-force check of them that is quick enough to run
** after each of many thousands of faults.
**
** Rows are copied from the table `source` into the table `truth`, whose trigger inserts them into
** the stream. Whatever becomes of a statement, SQLite itself then says which rows count.
*/
#pragma once

#include <sqlite3.h>

#define SUMS_OUTPUTS "count(*) AS n, sum(v) AS total, max(v) AS high"
#define SUMS_RANGE "before = 20, after = 3"

#define NEXT_ROWS(count) "FROM source WHERE id > (SELECT count(*) FROM truth) LIMIT " #count

/* SQL that adds rows. Those meant to be undone get other values, so that a leftover shows. */
#define APPEND(count) "INSERT INTO truth SELECT id, k, t, v, 1, 0 " NEXT_ROWS(count) ";"
#define APPEND_OTHER(count) "INSERT INTO truth SELECT id, k, t, v + 1, 1, 0 " NEXT_ROWS(count) ";"

/* Creates the tables, with `source_rows` rows ready to be added. */
void workload_create(sqlite3 *db, int source_rows);

/* Checks one snapshot, outside any transaction, and returns how many rows it holds. */
int workload_verify(sqlite3 *db);
