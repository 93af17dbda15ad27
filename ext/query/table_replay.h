/* Computes results for a whole table, as if its rows were inserted into a new stream. */
#pragma once

#include "query/findings.h"
#include "query/pinned.h"
#include "query/table_rows.h"

/* It uses up the table's rows. `other` is the other stream of a join. */
int table_replay(TableRows *table, Engine *engine, const Pinned *other, Findings *out,
                 char **error);
