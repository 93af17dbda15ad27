/* The interface of lookup/. */
#pragma once

#include "view/view.h"

/* ---- Request --------------------------------------------------------------------------------- */

/* What a query wants of a stream or a view. */

typedef enum { BY_ROWID, BY_KEY, BY_UNIQUE, BY_TIME } Access;

/* All bounds are inclusive. */
typedef struct {
    Access access;
    bool backward; /* by rowid if BY_ROWID, and else by time and rowid */
    int64_t first_id, last_id;
    int64_t least, greatest; /* times */
} Request;

/* ---- Matches --------------------------------------------------------------------------------- */

/*
** Lists the rows or results that have one hash, in order of time. They come a batch at a time, and
** no lock or cursor is held between batches.
*/

typedef struct {
    Stream *stream; /* NULL for a view whose stream is gone */
    const StreamDef *def;
    const View *view; /* NULL for a stream */
    BlockTable *table;
    const Request *request;
    int64_t as_of; /* later entries of the log are not seen */
} Searched;

typedef struct {
    Searched in;
    uint64_t hash; /* of the key or the unique value; 0 if BY_TIME */
    Position resume;
    bool exhausted;
    size_t batch_size;

    /* A batch is whole rows where the buffer has those, and otherwise positions. */
    Rows rows;
    Positions positions;
    size_t next;
} Matches;

/* ---- Lookup ---------------------------------------------------------------------------------- */

/*
** Finds the entries of a stream or a view that a query may want: by rowid in the table's own
** blocks, or through the buffer. It may find more than was asked for, so SQLite checks each row.
*/

typedef struct {
    /* Set these once. */
    Stream *stream; /* NULL for a view whose stream is gone */
    const StreamDef *def;
    BlockCursor blocks;
    const View *view;  /* whose results outlive their rows, and so the buffer; NULL for a stream */
    Versions versions; /* for a stream */

    /* Set these for each start. */
    Request request;
    Sortables hashes; /* each is looked up in turn */

    Searched searched;
    bool narrows; /* the request's times are to be turned into rowids */
    bool started; /* the search for the current hash, or in the current interval */
    size_t done;  /* how many of the hashes or intervals */
    BoundsList rowids;
    Matches matches;
    Position resume;  /* among windows, or backward by rowid */
    const Row *whole; /* the last match, if the buffer gave all of it */
} Lookup;

/* It sees the rows up to `last_id`, and `line` is the stream's expiry line. */
void lookup_start(Lookup *lookup, int64_t last_id, int64_t line);

/* For a view. The entry lasts until the next call. Its rowid is 0 at the end. */
int lookup_next(Lookup *lookup, Entry *out, char **error);

/* The same for a stream, whose row it gives as it now is. */
int lookup_next_row(Lookup *lookup, Row *out, char **error);

/* Gives back all but the little room that the next look-up will need again. */
void lookup_shrink(Lookup *lookup);

void lookup_free(Lookup *lookup);

/* ---- Plan ------------------------------------------------------------------------------------ */

/* Turns a query's constraints and order on a stream or a view into a Request. */

/* How a table numbers its columns. */
typedef struct {
    const StreamDef *def;
    const View *view; /* whose columns are in the order of a record; NULL for a stream */
    int time_column;  /* the hidden _time */
} Numbering;

/* The body of xBestIndex. */
int plan_choose(const Numbering *numbering, sqlite3_index_info *info);

/* Sets the look-up's request and hashes from the arguments of xFilter. */
int plan_read(int number, const char *roles, sqlite3_value **argv, Lookup *out);

/*
** Calls `visit` with the value, or with each in an IN list. A list is taken whole, because SQLite
** checks the rows of one taken value by value without the affinity of the subquery behind it.
*/
int plan_each(sqlite3_value *value, bool is_list, int (*visit)(void *, sqlite3_value *),
              void *context);

/* Narrows inclusive bounds on an integer column by `column op value`, for op among = < > ( ). */
int plan_narrow(char op, sqlite3_value *source, int64_t *least, int64_t *greatest);

/* False if no one hash covers all that SQL's = could match with this value in this column. */
bool plan_can_hash(const Column *column, const Value *given);
