/* What the files of vtab/ share with each other, and with no other folder. */
#pragma once

#include "database/database.h"
#include "query/query.h"
#include "vtab/vtab.h"

/* ---- Every table ----------------------------------------------------------------------------- */

#if SQLITE_VERSION_NUMBER < 3044000
#define INTEGRITY_METHOD .xIntegrity
#else
#define INTEGRITY_METHOD .methods.xIntegrity
#endif

/* The start of each of our tables. */
typedef struct {
    sqlite3_vtab base;
    Connection *connection;
    Database *database; /* set by the time that it joins a transaction, and held by the table */
} Table;

/* Where a method puts its message. */
static inline char **table_error(void *table) {
    return &((sqlite3_vtab *)table)->zErrMsg;
}

static inline char **cursor_error(void *cursor) {
    return table_error(((sqlite3_vtab_cursor *)cursor)->pVtab);
}

/* Declares the columns and frees the text. Triggers and views may use the table. */
int table_declare(sqlite3 *db, sqlite3_str *declaration, char **error);

/* The schema, name and arguments that SQLite gives to xCreate and xConnect. */
int table_entry(TableKind kind, int argc, const char *const *argv, Arena *arena, CatalogEntry *out);

/* xIntegrity, for streams and views. */
int table_integrity(sqlite3_vtab *base, const char *schema, const char *name, int flags,
                    char **problem);

/* The methods of a transaction, for a table that has its `database`. */
int table_sync(sqlite3_vtab *table);
int table_commit(sqlite3_vtab *table);
int table_rollback(sqlite3_vtab *table);
int table_savepoint(sqlite3_vtab *table, int level);
int table_release(sqlite3_vtab *table, int level);
int table_rollback_to(sqlite3_vtab *table, int level);

/* Call before dropping a stream, so that its database still hears how the transaction ends. */
int keeper_adopt(Stream *stream, char **error);

/* ---- Table-valued functions ------------------------------------------------------------------ */

enum { MAX_ARGUMENTS = 5 };

/*
** Flags in idxNum. PLAN_BARE says that the query reads no key or time, so none need be kept. Each
** function may use the higher bits for its own plans.
*/
enum { LACKS_ARGUMENTS = 1, PLAN_BARE = 2 };

/* A function's columns are those that show, then its arguments, then any other hidden ones. */
typedef struct {
    const char *usage;
    const char *declaration;
    int first_argument, arguments;
} Signature;

/* What a named query's table has in the place of a function's arguments and fixed columns. */
typedef struct {
    Arena arena;
    CatalogEntry entry;
    bool is_point;   /* it is a range_at */
    bool unreadable; /* its source could not be read when it connected */
    Signature signature;

    int anchor_columns, output_count; /* its columns, which the hidden ones follow */
    int key_count, time;
    Collation *key_collations;
    const TimeCollation *collation; /* NULL if its times are numbers */
    bool has_windows;
    bool has_bounds;       /* window_start and window_end, its own or its source's */
    bool has_rowids;       /* its results have their source's */
    bool time_is_settled;  /* the time column had cells to tell its type by */
    uint64_t columns_hash; /* tells whether the source is still as it was then */
} Named;

typedef struct {
    Table table;
    const Signature *signature;
    Named *named;   /* NULL for a function */
    Stream *stream; /* the last one used, so that its caches serve the next statement too */
    struct FunctionCursor *newest; /* the cursor last opened, until it is used or closed */
} FunctionTable;

/* The start of each function's cursor. */
typedef struct FunctionCursor {
    sqlite3_vtab_cursor base;
    sqlite3_value *arguments[MAX_ARGUMENTS];

    /* The function's own state, such as a compiled query, kept from one xFilter to the next. */
    void *work;
    void (*free_work)(void *work);

    uintptr_t callers;   /* callers_mark() when it was opened */
    uint64_t first_call; /* the hash of the arguments behind its first rowid, or 0 */
    uint64_t this_call;  /* that of the present arguments, or 0 until it is needed */
} FunctionCursor;

static inline FunctionTable *function_table(const void *cursor) {
    return (FunctionTable *)((const sqlite3_vtab_cursor *)cursor)->pVtab;
}

/* xConnect. */
int function_connect(sqlite3 *db, void *connection, const Signature *signature, sqlite3_vtab **out,
                     char **error);
int function_disconnect(sqlite3_vtab *table);

/* Claims the arguments, which come first in xFilter's list. */
int function_best_index(sqlite3_vtab *table, sqlite3_index_info *info);

/* `size` is that of a struct that starts with a FunctionCursor. */
int function_open(sqlite3_vtab *table, size_t size, sqlite3_vtab_cursor **out);

/*
** A correlated subquery opens a new cursor for each outer row, just before it closes the last one.
** The work is handed over then, so that it is done once for the statement. Older versions of SQLite
** do the same for each term of an OR.
*/
int function_close(sqlite3_vtab_cursor *base);

/* Keeps the arguments. The work is freed if any of the first `defining` of them has changed. */
int function_filter(FunctionCursor *cursor, int plan, sqlite3_value **argv, int defining);

void function_drop_work(FunctionCursor *cursor);

/* If the column is an argument, gives its value and returns true. */
bool function_argument(const FunctionCursor *cursor, sqlite3_context *context, int column);

/*
** The rowid of the row that has this number within its call. For an OR, SQLite makes several calls
** and skips any rowid that it has seen. So only the first call's rowids are the numbers themselves,
** and each other call's are offset by a hash of its arguments.
*/
int function_rowid(sqlite3_vtab_cursor *base, int64_t number, sqlite3_int64 *out);

/* ---- range_over and range_at ----------------------------------------------------------------- */

/* The hidden columns that follow the arguments. */
#define MORE_VALUES                                                                                \
    "value2 HIDDEN, value3 HIDDEN, value4 HIDDEN, value5 HIDDEN, value6 HIDDEN, value7 HIDDEN, "   \
    "value8 HIDDEN, value9 HIDDEN, value10 HIDDEN, value11 HIDDEN, value12 HIDDEN, "               \
    "value13 HIDDEN, value14 HIDDEN, value15 HIDDEN, value16 HIDDEN"

enum { ARGUMENT_SOURCE, ARGUMENT_OUTPUTS, ARGUMENT_OPTIONS, DEFINING_ARGUMENTS };
enum { POINT_ARGUMENTS = 2 }; /* range_at's key and time */

/* All zero is empty. It must not move. */
typedef struct {
    /* These may be set before it is opened. */
    bool in_outline;         /* it is only compiled, to learn its columns */
    const Narrowing *wanted; /* lets it read only a part of a table */
    int narrowings;          /* how many such reads the statement has had */

    bool shows_unique; /* as a view does, and so a named range_over */
    bool narrowed;     /* it has the right results only for what was wanted */
    Arena arena;
    Outputs outputs;
    Definition options;
    Stream *stream, *other; /* held: the source, if it is one, and the other stream of a join */
    View view;              /* the source, if it is a view that has streams */
    TableShape shape;       /* of a source that is a table, */
    TableRows table;        /* and its rows */
    Question question;
    Program program;
    Engine engine;
    Findings findings;
} Query;

/*
** Finds the source, compiles the question, and reads a table's rows. The places are those of the
** function on a stream and on a table. A named query takes no arguments. Call query_free() even if
** this fails.
*/
int query_open(Query *query, FunctionTable *table, sqlite3_value **arguments, Place on_stream,
               Place on_table, char **error);

/* The part of that which reads a named query's outputs and options. */
int query_parse_named(Query *query, const Named *named, Place place, char **error);

/* These give one output of a finding, or all of them as JSON; or NULL unless it shows them. */
void query_result(const Finding *finding, sqlite3_context *context, int index);
int query_result_json(const Query *query, const Finding *finding, sqlite3_context *context);

void query_free(Query *query);

/* ---- Named queries --------------------------------------------------------------------------- */

/* xCreate and xConnect, for range_over and range_at in both their forms. */
int named_or_function_connect(sqlite3 *db, void *connection, const Signature *function,
                              bool is_point, int argc, const char *const *argv, sqlite3_vtab **out,
                              char **error);

/* Fails if an open query no longer has the columns that were declared. `named` may be NULL. */
int named_check(const Named *named, const Query *query, char **error);

/* The results of range_over that are asked for. More may be given, as SQLite checks each again. */
typedef struct {
    sqlite3_value *anchor; /* or NULL */
    sqlite3_value **key;   /* a value for each of the key's columns, or NULL */
    bool is_list;          /* there is one, and it is an IN list */
    bool is_constant;      /* each is a literal or a parameter */
    Bounds times;
    Bounds numbers; /* on the time column, which bound the times too if it is an INTEGER */
} Selection;

#define SELECT_ALL ((Selection){.times = {INT64_MIN, INT64_MAX}, .numbers = {INT64_MIN, INT64_MAX}})

/* xBestIndex for a named range_over, and the reading of xFilter's arguments by its plan. */
int named_best_index(const Named *named, sqlite3_index_info *info);
int named_read_plan(const Named *named, const char *plan, sqlite3_value **argv, Selection *out,
                    char **error);
