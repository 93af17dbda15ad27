/* What the files of source/ share with each other, and with no other folder. */
#pragma once

#include "source/source.h"

/* ---- Source columns -------------------------------------------------------------------------- */

/* Fails unless the table has every column, and the stream's unique value as its primary key. */
int source_check_columns(sqlite3 *db, const CatalogEntry *table, const StreamDef *def,
                         bool *has_generated, char **error);

/* ---- Source compare -------------------------------------------------------------------------- */

/*
** Applies the differences as corrections, in order of time, and counts them. With `keeps_rows`, a
** row that the stream has and would have to drop is a failure.
*/
int source_reconcile(Stream *stream, bool keeps_rows, int64_t *count, char **error);
