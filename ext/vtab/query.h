/* What range_over and range_at share: their outputs and options, and the columns of a result. */
#pragma once

#include "query/table_replay.h"
#include "vtab/table_function.h"

/* The hidden columns that follow the arguments. */
#define MORE_VALUES                                                                                \
    "value2 HIDDEN, value3 HIDDEN, value4 HIDDEN, value5 HIDDEN, value6 HIDDEN, value7 HIDDEN, "   \
    "value8 HIDDEN, value9 HIDDEN, value10 HIDDEN, value11 HIDDEN, value12 HIDDEN, "               \
    "value13 HIDDEN, value14 HIDDEN, value15 HIDDEN, value16 HIDDEN"

enum { MORE_VALUE_COUNT = 15 };

enum { ARGUMENT_SOURCE, ARGUMENT_OUTPUTS, ARGUMENT_OPTIONS, DEFINING_ARGUMENTS };

/* All zero is empty. It must not move. */
typedef struct {
    Arena arena;
    Outputs outputs;
    Definition options;
    Stream *stream, *other; /* held: the source, if it is one, and the other stream of a join */
    TableShape shape;       /* of a source that is a table, */
    TableRows table;        /* and its rows */
    Question question;
    Program program;
    Engine engine;
    Findings findings;
} Query;

/*
** Finds the source, compiles the question, and reads a table's rows. The places are those of the
** function on a stream and on a table. Call query_free() even if this fails.
*/
int query_open(Query *query, FunctionTable *table, sqlite3_value **arguments, Place on_stream,
               Place on_table, char **error);

/* These give one output of a finding, or all of them as JSON; or NULL unless it shows them. */
void query_result(const Finding *finding, sqlite3_context *context, int index);
int query_result_json(const Query *query, const Finding *finding, sqlite3_context *context);

void query_free(Query *query);
