/*
** Reads the stored rows of a stream, or results of a view, that a query asks for.
**
** plan_choose() turns a query's constraints and order into a plan, and plan_read() gives the plan
** its values, which makes a Request. A Lookup then finds the entries: by rowid in the table's own
** blocks, by key, unique value or time through the buffer, or for windows in their runs.
**
** Caveats:
**   - A look-up may find more than was asked for, and never less. No constraint is omitted, so
**     SQLite has the last word on affinity, collation and NULL.
**   - No lock or cursor is held between calls, so SQL may run there, even SQL that writes.
**   - An entry that a call gives lasts until the next call.
*/
#pragma once

#include "view/view.h"

/* ---- Plans ----------------------------------------------------------------------------------- */

/* A stream's or a view's virtual table, as the planner sees it. */
typedef struct {
    const Shadow *shadow; /* with no schema for a function, which any database can name */
    const StreamDef *def;
    const View *view;               /* NULL for a stream */
    const TimeCollation *collation; /* NULL if its times are numbers */

    /* What the SQL with this hash was found to do; see comparisons.c. */
    uint64_t sql_hash;
    int comparisons;
    enum { TEXT_UNKNOWN, TEXT_IN_UTF_8, TEXT_IN_UTF_16 } encoding; /* of the database */
} LookupTable;

/* Writes one of the definition's columns for sqlite3_declare_vtab(). */
void plan_declare(const LookupTable *table, int column, sqlite3_str *sql);

/* The body of xBestIndex. */
int plan_choose(LookupTable *table, sqlite3_index_info *info);

/* These also serve range_over, which has plans of its own. */

/*
** Calls `visit` with the value, or with each in an IN list. A list is taken whole, because SQLite
** checks the rows of one taken value by value without the affinity of the subquery behind it.
*/
int plan_each(sqlite3_value *value, bool is_list, int (*visit)(void *, sqlite3_value *),
              void *context);

/* One of = < > ( ) for an SQLITE_INDEX_CONSTRAINT_, where ( is <= and ) is >=; or else 0. */
char plan_operator(int op);

/* Narrows inclusive bounds on an integer column by `column op value`, for op among = < > ( ). */
int plan_narrow(char op, sqlite3_value *source, int64_t *least, int64_t *greatest);

/* False if no one hash covers all that SQL's = could match with this value in this column. */
bool plan_can_hash(const Column *column, const Value *given);

/* Says whether the running SQL may compare by a collation that the application defined. */
int sql_names_own_collation(LookupTable *table, bool *out, char **error);

/* ---- Look-ups -------------------------------------------------------------------------------- */

typedef enum { BY_ROWID, BY_KEY, BY_UNIQUE, BY_TIME } Access;

/* What a query wants. All bounds are inclusive. */
typedef struct {
    Access access;
    bool backward;   /* by rowid if BY_ROWID, and else by time and rowid */
    bool lists;      /* it goes through the keys or unique values in order, not through `hashes` */
    bool is_ordered; /* SQLite relies on the order */
    int64_t first_id, last_id;
    int64_t least, greatest; /* times */
} Request;

/* The rows or results that have one hash, in order of time, a batch at a time. */
typedef struct {
    uint64_t hash; /* of the key or the unique value; 0 if BY_TIME */
    Position resume;
    bool exhausted;
    size_t batch_size;

    /* A batch is whole rows where the buffer has those, and otherwise positions. */
    Rows rows;
    Positions positions;
    size_t next;
} Matches;

/* A number that is being looked for in a TEXT column. */
typedef struct {
    int column;
    Value number;
    bool unread; /* SQLite has not yet asked for this column of the current entry */
} SoughtNumber;

typedef struct {
    /* The cursor sets these once. */
    LookupTable *table;
    Stream *stream; /* NULL for a view whose stream is gone */
    BlockCursor blocks;
    Versions versions;    /* for a stream */
    ResultCursor results; /* for a view */

    /* plan_read() sets these. */
    Request request;
    Sortables hashes; /* each is looked up in turn */
    ARRAY(SoughtNumber) numbers;
    Listing listing;
    Arena bounds; /* has the bytes of the listing's ranges */
    size_t next_listed;
    Slice key; /* the listed one that is being looked up */

    int64_t as_of; /* later entries of the log are not seen */
    bool narrows;  /* the request's times are to be turned into rowids */
    bool started;  /* the search for the current hash, or in the current interval of rowids */
    size_t done;   /* how many of the hashes or intervals */
    BoundsList rowids;
    Matches matches;
    Bounds unread;    /* of the current interval of rowids */
    const Row *whole; /* the last match, if the buffer gave all of it */
} Lookup;

/* Takes the arguments of xFilter. Follow with lookup_start(). */
int plan_read(int number, const char *plan, sqlite3_value **argv, Lookup *out, char **error);

/* The look-up sees the rows up to `last_id`, and `line` is the stream's expiry line. */
void lookup_start(Lookup *lookup, int64_t last_id, int64_t line);

/* Gives a view's next result, or a stream's next row as it now is. The rowid is 0 at the end. */
int lookup_next_result(Lookup *lookup, Result *out, char **error);
int lookup_next_row(Lookup *lookup, Row *out, char **error);

/*
** A row from a packed block has no body, as only the columns that are asked for are decoded. This
** gives one of the definition's columns of such a row.
*/
int lookup_packed_value(Lookup *lookup, int column, Value *out, char **error);

/* For a ViewInput on this view. NULL if memory ran out. */
ResultFinder *result_finder_new(View *view);

/* Answers xColumn with the current entry's value in one of the definition's columns. */
int lookup_give(Lookup *lookup, int column, const Value *value, sqlite3_context *context,
                char **error);

/* Gives back all but the little room that the next look-up will need again. */
void lookup_shrink(Lookup *lookup);

void lookup_free(Lookup *lookup);
