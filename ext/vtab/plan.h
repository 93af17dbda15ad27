/* Turns a query's constraints and order on a stream or a view into a Probe. */
#pragma once

#include "stream/lookup.h"

/* How a table numbers its columns. */
typedef struct {
    const StreamDef *def;
    bool is_view;    /* in the order of a record, rather than as declared */
    int time_column; /* the hidden _time */
} Numbering;

/* The body of xBestIndex. */
int plan_choose(const Numbering *numbering, sqlite3_index_info *info);

/* Reads the arguments of xFilter. */
int plan_read(const StreamDef *def, int number, const char *roles, sqlite3_value **argv,
              Probe *out);

/* Narrows inclusive bounds on an integer column by `column op value`, for op among = < > ( ). */
int plan_narrow(char op, sqlite3_value *value, int64_t *least, int64_t *greatest);

/* False if no one hash covers all that SQL's = could match with this value in this column. */
bool plan_can_hash(const Column *column, const Value *given);
