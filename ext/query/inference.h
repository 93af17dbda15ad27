/* Tells from its cells whether a table's column of text holds numbers, as after a CSV import. */
#pragma once

#include "define/column.h"
#include "store/catalog.h"

/* A column to look at, and what its first cells were. */
typedef struct {
    Column *column;
    const char *source_name; /* the table's own */
    int source;              /* its place in the rows */
    bool is_time;
    bool is_declared; /* a numeric time column, which is looked at only for its hint */
    bool is_ordered;  /* an output takes the least or the greatest of its values */

    int numbers;
    bool has_text, has_fractions;
    TimeHint hint; /* the one that all its numbers share */
} Sample;

typedef struct {
    const CatalogEntry *table;
    bool in_full; /* every row is searched for a whole number that is too long to be one */
    sqlite3_stmt *rows;
    const Nulls *nulls;
    ARRAY(Sample) samples;
} Inference;

/*
** Gives the columns that hold numbers a numeric affinity. Fails if one that is ordered stays text
** though it is mostly numbers. The rows are left reset. It is a guess if a search was left out.
*/
int inference_run(Inference *inference, bool *guesses, char **error);
