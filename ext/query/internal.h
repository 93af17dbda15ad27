/* What the files of query/ share with each other, and with no other folder. */
#pragma once

#include "query/query.h"
#include "view/view.h"

/* ---- Findings and windows -------------------------------------------------------------------- */

/* Adds findings that have not been made, up to this count, for rowids that have been added. */
int findings_extend(Findings *findings, size_t count);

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

Target window_list_target(WindowList *list);

/* Has a pass with that target make every key's empty windows, once it has had all the entries. */
int window_list_fill(const WindowList *list, Pass *pass);

/* Adds them to the findings, which are empty, in order of start and numbered from 1. */
int window_list_finish(const WindowList *list, Engine *engine, const Present *present,
                       Findings *out, char **error);

void window_list_free(WindowList *list);

/* ---- Key rows -------------------------------------------------------------------------------- */

/* Adds a row that is a batch by itself, with the position, clock and key size in `fields`. */
int key_rows_add(KeyRows *key, const Row *fields, Slice record);

/* Gives all of the rows in range order. They last as long as the key's. */
int key_rows_sort(KeyRows *key, Engine *engine, const Sortable **out, char **error);

void key_rows_free(KeyRows *key);

/* Reads the rows in the order in which they came. */
typedef struct {
    const struct Pack *next_pack;
    Reader rest;
    Position last;
    uint64_t hash;
    size_t left;
} KeyReader;

/* It starts as if at the zero byte that ends a pack. */
static inline KeyReader key_reader(const KeyRows *key) {
    return (KeyReader){.next_pack = key->first,
                       .rest = reader_of((Slice){(const uint8_t *)"", 1}),
                       .hash = key->node.hash,
                       .left = key->count};
}

/*
** Replaces `rows` by the next ones, at most so many, and lists them with their rowids for keys.
** Their bytes stay the key's.
*/
int key_read(KeyReader *reader, size_t most, Engine *engine, Rows *rows, Sortables *list,
             char **error);

/* A source of the rows, which sorts them only if it is used. */
typedef struct {
    Source source;
    KeyRows *key;
    Engine *engine;
    ArraySource sorted;
} KeySource;

KeySource key_source(KeyRows *key, Engine *engine);

/* ---- Reading an ordinary table or an SQL view ------------------------------------------------ */

/* True if the outputs may give the column to min, max or their kin. */
bool outputs_order(const Outputs *outputs, Text column);

/* True if they may compare it, which is one of these columns, in a way that suits only numbers. */
bool outputs_compare(const Outputs *outputs, const Column *columns, int count, Text column);

/* What a column's cells would be if its decimal mark were a point, or a comma. */
enum { READING_POINT, READING_COMMA, READING_COUNT };
typedef struct {
    Quoted misfit; /* the first that would be no number, or empty */
    bool has_fractions;
    TimeHint hint; /* the one that all its numbers share */
} MarkReading;

/* A column to look at, and what its cells were. */
typedef struct {
    Column *column;
    int source; /* its place in the rows */
    bool is_time;
    bool is_declared; /* a numeric time column, which is looked at only for its hint */

    int64_t values;
    bool has_text, has_groups;
    Quoted comma; /* the first number with a comma, or empty */
    MarkReading readings[READING_COUNT];
} Sample;

typedef struct {
    const CatalogEntry *table;
    const Outputs *outputs;
    bool in_full; /* every cell is looked at */
    sqlite3_stmt *rows;
    const Column *columns; /* all those that the query uses */
    int column_count;
    const Nulls *nulls;
    char decimal;
    ARRAY(Sample) samples;
} Inference;

/*
** Gives the columns that hold numbers a numeric affinity. Fails if one with numbers in it would be
** ordered or compared as text. Sets *guesses if only `in_full` would make sure. The rows are left
** reset.
*/
int inference_run(Inference *inference, bool *guesses, char **error);

/* A column that holds the row's rowid, or its position if it has none. */
enum { SOURCE_ANCHOR = -1 };

/* Takes a row, which is encoded. Its anchor is its rowid, or else its position from 1. */
typedef int (*RowTaker)(void *context, Candidate *row, int64_t anchor, char **error);

/* Passes over blank rows. A bad row fails, with its anchor in the message. */
int table_read(const TableShape *shape, RowTaker take, void *context, char **error);

/* ---- A pinned stream ------------------------------------------------------------------------- */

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
