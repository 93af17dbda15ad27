/* Computes results for a whole table, as if its rows were inserted into a new stream. */
#pragma once

#include "query/pinned.h"
#include "query/table_findings.h"
#include "query/table_rows.h"

/* Both of these use up the table's rows. `other` is the other stream of a join. */
int table_replay(TableRows *table, Engine *engine, const Pinned *other, TableFindings *out,
                 char **error);
int table_replay_windows(TableRows *table, Engine *engine, Page *out, char **error);
