/* range_over: the rows of its source that a query wants, with their answers. */
#pragma once

#include "query/replay.h"
#include "stream/given_key.h"
#include "vtab/query.h"

typedef struct {
    Query query;
    const StreamDef *def;
    GivenKey key;
    Sortables hashes; /* of the keys asked for */
    Value *record;    /* the key and time of the current row */
    Connection *connection;

    /* The findings in hand are a page of a stream's rows, or else all that there are. */
    bool paged;
    Replay replay;
    Sortables by_hash; /* unless it is paged, the rows' indexes, once a key is asked for */

    /* What is left to give: of the rows in hand, or of `by_hash`. */
    size_t next, end;
    bool listed;
    bool more_pages;
} OverSource;

/* Call over_source_free() even if this fails. */
int over_source_open(OverSource *source, FunctionTable *table, sqlite3_value **arguments,
                     char **error);
void over_source_free(void *pointer);

/* Each of these starts again. They may give more rows than match. */
void over_source_all(OverSource *source);
int over_source_anchor(OverSource *source, sqlite3_value *value, char **error);
int over_source_key(OverSource *source, sqlite3_value *value, bool is_list, char **error);

/* Sets the index of the next row, or SIZE_MAX at the end. */
int over_source_next(OverSource *source, size_t *index, char **error);

/* Reads the row's key and time into `record`. */
void over_source_show(OverSource *source, size_t index);
