/*
** Queries compute results and store nothing: range_over, range_at, and the fresh results that
** range_check compares with a view's.
**
** The rows come from a stream, which is Pinned as the query first saw it, or from an ordinary
** table, which is read once into TableRows. A Replay computes a stream's results a page at a time,
** and table_replay() all of a table's at once; both leave them in Findings. Points computes one
** result at a time, for either.
**
** A stream's rows are read with no SQL, so ask the authorizer before showing them.
*/
#pragma once

#include "lookup/lookup.h"

/* ---- Findings -------------------------------------------------------------------------------- */

/* The rowids of some rows. Consecutive ones, as is usual, take no room. All zero is empty. */
typedef struct {
    int64_t first;
    size_t count;
    ARRAY(int64_t) list; /* begun at the first rowid that is not the next */
} Rowids;

static inline int64_t rowids_get(const Rowids *rowids, size_t index) {
    return rowids->list.count ? rowids->list.items[index] : rowids->first + (int64_t)index;
}

typedef struct __attribute__((packed)) {
    int8_t type;      /* a ValueType, or FOUND_JSON */
    uint8_t inner[8]; /* the number; or the address of a size in four bytes, and then the bytes */
} FoundValue;

/* As a finding's `drop`: WHERE is not true of the row, which is therefore not listed. */
#define DROP_BY_WHERE DROP_COUNT

/* One anchor's result. The address of its anchor comes last, unless the findings are bare. */
typedef struct __attribute__((packed)) {
    bool made;
    uint8_t status; /* a Status, where `drop` is DROP_NONE */
    int8_t drop;
    uint16_t flags; /* as in a ResultBatch; RESULT_DEFERRED if it was not computed */
    uint8_t count;
    FoundValue values[]; /* the outputs; or with RESULT_ERROR, the message */
} Finding;

static inline bool finding_is_listed(const Finding *finding) {
    return finding->status != STATUS_REMOVED && finding->status != STATUS_HIDDEN &&
           finding->drop != DROP_BY_WHERE;
}

/* The results of some anchors, by index; results.c describes them. All zero is empty. */
typedef struct {
    ARRAY(Bytes) shelves; /* several, as SQLite limits the size of an allocation */
    int shelf_bits;       /* a full shelf holds 2 to this power */
    size_t count, size;   /* how many findings there are, and the bytes of each */
    Rowids rowids;
    Arena arena; /* of texts, blobs and anchors */
    int output_count;
    bool bare; /* no anchor is kept, as the query will not ask for a key or a time */
} Findings;

/* Call it before adding any, once `bare` is set. */
void findings_clear(Findings *findings, int output_count);

/* Adds one anchor, whose finding has not been made. */
int findings_add(Findings *findings, int64_t rowid);

/* The finding of the anchor with this index. It may move when one is added. */
static inline Finding *findings_at(const Findings *findings, size_t index) {
    size_t shelf = index >> findings->shelf_bits, place = index - (shelf << findings->shelf_bits);
    return (Finding *)(findings->shelves.items[shelf].items + place * findings->size);
}

/*
** Makes or replaces an anchor's finding, from one result of the batch. `anchor` is read only the
** first time; its body is the part of its record that shows. The status is the one that the clocks
** give it.
*/
int findings_put(Findings *findings, size_t index, Entry anchor, Status status,
                 const ResultBatch *batch, size_t result);

/* The anchor that was given with the first finding, under its rowid. Not for bare findings. */
Entry findings_anchor(const Findings *findings, size_t index);

/* The index of the first finding with at least this rowid, where they are in that order. */
size_t findings_find(const Findings *findings, int64_t rowid);

/* NULL past the last. */
Value finding_value(const Finding *finding, int index);

void findings_free(Findings *findings);

/* ---- The authorizer -------------------------------------------------------------------------- */

/* Fails with SQLITE_AUTH if the host's authorizer denies or ignores one of a table's columns. */
int columns_check_access(sqlite3 *db, const char *schema, const char *table,
                         const char *const *columns, int count, char **error);

/* The same for one column, with an answer in place of the failure. A stream's goes by its index. */
int column_is_readable(sqlite3 *db, const char *schema, const char *table, const char *column,
                       bool *out, char **error);
int stream_column_is_readable(const Stream *stream, int column, bool *out, char **error);

/* True if the outputs, WHERE or HAVING read this column of the question's rows or members. */
bool program_reads(const Program *program, const StreamDef *def, int column);

/*
** Checks access to every column that a compiled question reads from its streams: the key, the time,
** those in its outputs, and for a view the unique columns that it shows. `own` is NULL if the rows
** are a table's, which are read by SQL, and `other` is NULL except in a join.
*/
int program_check_access(const Program *program, const Stream *own, const Stream *other,
                         bool for_view, char **error);

/* The same for a question of a view. */
int program_check_source(const Program *program, const View *source, bool for_view, char **error);

/* ---- Reading an ordinary table or an SQL view ------------------------------------------------ */

/* True if an output may read the column, as far as its tokens tell before it is compiled. */
bool outputs_read(const Outputs *outputs, Text column);

/* Sets the type, the affinity and the collation. The name is the table's own for the column. */
int table_column_describe(sqlite3 *db, const CatalogEntry *table, const char *name, Column *out,
                          char **error);

/* How much of a table is looked at to tell the types of its columns. */
typedef enum {
    INFER_TIME_ONLY, /* for a query that is compiled, and not run */
    INFER_FROM_SAMPLE,
    INFER_IN_FULL,
} InferenceDepth;

/* How to read a table as a stream: which columns, of what types, and with what statement. */
typedef struct {
    StreamDef def;      /* of the columns that are used */
    sqlite3_stmt *rows; /* in the order to take them */
    int *sources;       /* for each column as declared, its place in `rows`, or SOURCE_ANCHOR */
    const char *schema, *name;
    const char *star;  /* SQL for all the columns: `*`, or a list with NULL for the denied ones */
    const char *rowid; /* its name, if it has one; `rows` then has the columns, and the rowid */
    bool guesses;      /* the types come from a sample, so if a row is refused, try INFER_IN_FULL */
    bool takes;        /* `rows` calls TAKE_FUNCTION, and its parameter is for the reader */
    const char *cells; /* the SQL for what `rows` selects */
    const char **searchable; /* each declared column's name, if SQL compares it as we do */
} TableShape;

#define TAKE_FUNCTION "range_internal_take"

/* Call table_shape_free() even if this fails. */
int table_shape_find(TableShape *shape, sqlite3 *db, const CatalogEntry *table,
                     const Definition *options, const Outputs *outputs, InferenceDepth depth,
                     char **error);

/* The only results that a query wants. */
typedef struct {
    sqlite3_value **key; /* a value for each of the key's columns, or NULL for any key */
    bool is_constant;    /* those have no affinity, as a column's would */
    Bounds times;
} Narrowing;

/*
** Has `rows` give only the rows that those results need, so that SQLite can use an index. Other
** results may then be wrong. It does nothing, and says so, if they depend on the whole table.
*/
int table_shape_narrow(TableShape *shape, const Question *question, const Narrowing *wanted,
                       bool *narrowed, char **error);

void table_shape_free(TableShape *shape);

/*
** The SQL function TAKE_FUNCTION(reader, cell, ..., rowid), which a shape's statement has in its
** WHERE clause. It hands the row to the reader and leaves it out, which is far cheaper than
** returning it. With no reader it is true, and the statement returns its rows as usual.
*/
void table_take(sqlite3_context *context, int argc, sqlite3_value **argv);

/* The rows that a table has for one key, packed in the order in which they came. */
typedef struct {
    MapNode node;
    struct Pack *first, *last;
    struct Unpacked *unpacked;
    uint8_t *next, *end; /* the room that is left in the last pack */
    Position latest;     /* of the last row */
    int64_t last_time;   /* the same, of those too that WHERE left out; for the owner to set */
    size_t count;
    int64_t went_back; /* for repeated_hour = infer, and for the owner to set */
    size_t behind;     /* how many have an earlier time than the row before them */
    Slice key;         /* as its first row has it; for the owner to set */
} KeyRows;

/* A table's rows, judged as a new stream would judge them. All zero is empty. */
typedef struct {
    const TableShape *shape;
    Program *program; /* whose WHERE picks the rows */
    Head head;
    KeyClocks clocks;
    ARRAY(KeyRows *) keys;
    KeyRows dropped[DROP_BY_WHERE + 1]; /* of all keys, by the reason */
    Map by_key;
    Arena arena;
    Rowids rowids; /* the table's own for each row, or else its position */
} TableRows;

/* A bad row fails, with its anchor in the message. Call table_rows_free() even then. */
int table_rows_load(TableRows *table, const TableShape *shape, Program *program, char **error);

void table_rows_free(TableRows *table);

/* ---- Computing results ----------------------------------------------------------------------- */

/* A stream as a query first saw it. The query goes on seeing that, even if it feeds the stream. */
typedef struct {
    Stream *stream; /* or NULL for none */
    Head head;
} Pinned;

int pinned_open(Pinned *pinned, Stream *stream, char **error);

/* Computes all of a table's results, and uses up its rows. `other` is a join's other stream. */
int table_replay(TableRows *table, Engine *engine, const Pinned *other, Findings *out,
                 char **error);

/* Computes all the results of a question of a view. Call it within view_read(). */
int view_replay(View *source, Engine *engine, StripCache *cache, Findings *out, char **error);

/* Results around a key and a time, over a stream's rows, a view's results or a table's rows. */
typedef struct {
    Engine *engine;
    Target target;
    Pinned pinned;
    ViewInput *view; /* its streams are entered for each point */
    const TableRows *table;
    Strips strips; /* for the owner to clear; a key's slides along while its points come in order */
} Points;

/*
** Gives the result to the target. The anchor's record has only a key and a time. Its range
** is empty unless `possible` is set.
*/
int points_compute(Points *points, const Row *anchor, bool has_time, bool possible, char **error);

/* Some of a stream's rows, as the anchors of a query. All zero is empty. */
typedef struct {
    Rows rows;          /* in rowid order */
    Findings *findings; /* has a place for each, */
    size_t base;        /* after this many, for earlier rows whose results may yet be revised */
    size_t revised;     /* how many of those were */
    const Question *question;
    Moment now;
    const StreamDef *def;
    Sortables by_key;
} Page;

/* The results of a stream's retained rows, a page at a time by rowid. All zero is empty. */
typedef struct {
    Engine *engine;
    StripCache *cache;
    Pinned own, other;

    int64_t after, last;     /* the rowids that are left */
    const Sortables *hashes; /* of the only keys wanted, or NULL */
    Bounds times;            /* with `hashes`, those of the only anchors wanted */
    bool whole;              /* it goes through the whole stream, from the first row */
    size_t entries_read;     /* for all windows that were computed with `hashes` */
    bool gave_up;            /* on such windows, as a key had too many rows; so they are wrong */
    size_t page_rows;
    Rows logged; /* the next entries, under the stream's own key */
    Page page;

    /* With `hashes`, the rowids of the next rows. */
    Sortables found;
    size_t next_found;
} Replay;

/* `other` is the other stream of a join, or NULL. */
int replay_open(Replay *replay, Engine *engine, Stream *stream, Stream *other, StripCache *cache,
                char **error);

/*
** Starts at this rowid, with a page of this many rows. Later pages grow. Windows make one page, and
** with `hashes` are numbered among those that are wanted.
*/
void replay_start(Replay *replay, int64_t first_id, size_t page_rows);

/* Replaces the findings by those of the next page. There are none at the end. */
int replay_next(Replay *replay, Findings *out, char **error);

void replay_free(Replay *replay);

/* ---- What only the files of this folder share ------------------------------------------------ */

static inline int rowids_add(Rowids *rowids, int64_t rowid) {
    if (rowids->count == 0)
        rowids->first = rowid;
    if (rowids->list.count || (uint64_t)rowid - (uint64_t)rowids->first != rowids->count) {
        TRY(array_reserve(&rowids->list, rowids->count + 1));
        for (size_t i = rowids->list.count; i < rowids->count; i++)
            rowids->list.items[i] = rowids->first + (int64_t)i;
        rowids->list.items[rowids->count] = rowid;
        rowids->list.count = rowids->count + 1;
    }
    rowids->count++;
    return SQLITE_OK;
}

/* Adds findings that have not been made, up to this count, for rowids that have been added. */
int findings_extend(Findings *findings, size_t count);

/* As findings_put(), for an anchor that was not computed. */
int findings_put_none(Findings *findings, size_t index, Entry anchor, Status status, Drop drop);

/* Every key's windows, until a query has seen all rows. Only the first three need to be set. */
typedef struct {
    const StreamDef *def;
    const ViewInput *source; /* for a question of a view */
    const Bounds *starts;    /* of the only windows to be kept, or NULL */
    Map by_key;
    Sortables keys; /* each is a KeyWindows, under its hash */
    Arena arena;    /* of the keys and the outputs */
} WindowList;

/* As a Target's `load`, with the list as its context. */
int window_list_lend(void *context, Key key, const Sortable *entries, size_t count, Windows **out);

/* Has a pass with that target make every key's empty windows, once it has had all the entries. */
int window_list_fill(const WindowList *list, Pass *pass);

/* Adds them to the findings, which are empty, in order of start and numbered from 1. */
int window_list_finish(const WindowList *list, Engine *engine, const Present *present,
                       Findings *out, char **error);

void window_list_free(WindowList *list);

/* NULL if no row has the key. */
KeyRows *table_rows_find(const TableRows *table, Key key);

/* Adds a row that is a batch by itself, with the position, clock and key size in `fields`. */
int key_rows_add(KeyRows *key, const Row *fields, Slice record);

/* A column that holds the row's rowid, or its position if it has none. */
enum { SOURCE_ANCHOR = -1 };

/* True if the outputs may give the column to min, max or their kin. */
bool outputs_order(const Outputs *outputs, Text column);

typedef struct {
    const CatalogEntry *table;
    const Outputs *outputs;
    bool in_full; /* every cell is looked at */
    sqlite3_stmt *rows;
    const Column *columns; /* all those that the query uses */
    int column_count;
    const Nulls *nulls;
    char decimal;
    ARRAY(struct Sample) samples;
} Inference;

/* Has a column looked at, given its place in the rows. A numeric one only gets a time's hint. */
int inference_add(Inference *inference, Column *column, int source, bool is_time);

/*
** Gives the columns that hold numbers a numeric affinity. Fails if one with numbers in it would be
** ordered or compared as text. Sets *guesses if only `in_full` would make sure. The rows are left
** reset.
*/
int inference_run(Inference *inference, bool *guesses, char **error);

/* Empty if there is no stream. */
static inline Clocks pinned_clocks(const Pinned *pinned) {
    return pinned->stream ? clocks_of(pinned->stream, &pinned->head) : (Clocks){0};
}

/*
** Computes anchors, which are sorted by the hash of their key, over the rows of this stream. It
** enters the stream.
*/
int pinned_replay(const Pinned *members, Engine *engine, const Sortables *anchors, Target target,
                  char **error);
