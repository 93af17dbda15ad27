/*
** The glue to SQLite: every virtual table and SQL function, for rangeover.c to register.
**
** Nothing is computed here. Each method checks what SQLite gave it, calls the folders below, and
** puts any message where SQLite looks for it.
**
**   range_stream                 stream.c
**   range_view                   view.c
**   range_over, range_at         over.c and at.c, which open their queries with query.c;
**                                over_plan.c has the plans of the first
**   range_dropped, range_stats   table_function.c, with what all four functions share
**   the scalar functions         functions.c
**   transactions, the keeper     module.c
*/
#pragma once

#include "database/database.h"
#include "query/query.h"

/* ---- What is registered ---------------------------------------------------------------------- */

/* SQLite 3.44 added xIntegrity. It is declared here so that older headers can build it in too. */
typedef int (*IntegrityMethod)(sqlite3_vtab *, const char *, const char *, int, char **);
typedef struct {
    sqlite3_module methods;
#if SQLITE_VERSION_NUMBER < 3044000
    IntegrityMethod xIntegrity;
#endif
} CheckedModule;

#if SQLITE_VERSION_NUMBER < 3044000
#define INTEGRITY_METHOD .xIntegrity
#else
#define INTEGRITY_METHOD .methods.xIntegrity
#endif

/* Each takes the Connection as its client data. */
extern const CheckedModule STREAM_MODULE, VIEW_MODULE;
extern const sqlite3_module OVER_MODULE, AT_MODULE, DROPPED_MODULE, STATS_MODULE, KEEPER_MODULE;

/* The table of KEEPER_MODULE, which is internal. */
#define KEEPER_NAME "range_internal_keeper"

/* Each function holds a reference to the connection for as long as it is registered. */
int functions_register(Connection *connection);
void functions_unregister(sqlite3 *db);

/* ---- Every table ----------------------------------------------------------------------------- */

/* The start of each of our tables. */
typedef struct {
    sqlite3_vtab base;
    Connection *connection;
    ARRAY(Database *) databases; /* it holds these, and passes its transaction's events to them */
} Table;

/* Where a method puts its message. */
static inline char **table_error(void *table) {
    return &((sqlite3_vtab *)table)->zErrMsg;
}

static inline char **cursor_error(void *cursor) {
    return table_error(((sqlite3_vtab_cursor *)cursor)->pVtab);
}

/* Allocates a struct that starts with a Table, and makes it xConnect's result. It may be NULL. */
void *table_new(Connection *connection, size_t size, sqlite3_vtab **out);
int table_free(sqlite3_vtab *table);

/* The schema, name and arguments that SQLite gives to xCreate and xConnect. */
int table_entry(TableKind kind, int argc, const char *const *argv, Arena *arena, CatalogEntry *out);

/* Opens the collation of the table's times, if they have one. `def` must be set. */
int table_open_collation(LookupTable *table, Host *host, const TimeScale *scale);

/* Declares the columns and frees the text. Triggers and views may use the table. */
int table_declare(sqlite3 *db, sqlite3_str *sql, char **error);

/* Writes the visible columns of a view: its anchors', unless `table` is NULL, and its outputs. */
void declare_results(const LookupTable *table, const Outputs *outputs, sqlite3_str *sql);

/* The hidden ones that follow. The second is only for anchors that have a window's bounds. */
#define HIDDEN_OF_RESULTS "_time INTEGER HIDDEN, _status TEXT HIDDEN, _local TEXT HIDDEN"
#define HIDDEN_OF_WINDOWS ", _end INTEGER HIDDEN"

/* xIntegrity, for streams and views. */
int table_integrity(sqlite3_vtab *base, const char *schema, const char *name, int flags,
                    char **problem);

/* The methods of a transaction. */
int table_sync(sqlite3_vtab *base);
int table_commit(sqlite3_vtab *base);
int table_rollback(sqlite3_vtab *base);
int table_savepoint(sqlite3_vtab *base, int level);
int table_release(sqlite3_vtab *base, int level);
int table_rollback_to(sqlite3_vtab *base, int level);

/* Call before dropping a stream, so that its database still hears how the transaction ends. */
int keeper_adopt(Stream *stream, char **error);

/* ---- Table-valued functions ------------------------------------------------------------------ */

enum { MAX_ARGUMENTS = 5 };

/* A flag in idxNum. Each function may use the higher bits for its own plans. */
enum { LACKS_ARGUMENTS = 1 };

/* A function's columns are those that show, then its arguments, then any other hidden ones. */
typedef struct {
    const char *usage;
    const char *declaration;
    int first_argument, arguments;
    int defining; /* a cursor keeps its work while so many of the first arguments stay the same */
    size_t work_size;
    void (*free_work)(void *work); /* frees what the work holds */
    bool is_point;                 /* it is range_at */
} Signature;

/* What a named query's table has in the place of a function's arguments and fixed columns. */
typedef struct {
    Arena arena;
    CatalogEntry entry;
    bool unreadable; /* its source could not be read when it connected */

    int anchor_columns, output_count; /* its columns, which the hidden ones follow */
    int key_count, time;
    Collation *key_collations;
    const TimeCollation *collation; /* NULL if its times are numbers */
    bool has_windows;
    bool has_rowids;       /* its results have their source's */
    bool time_is_settled;  /* the time column had cells to tell its type by */
    uint64_t columns_hash; /* tells whether the source is still as it was then */
} Named;

typedef struct {
    Table table;
    Signature signature;
    Named *named;   /* NULL for a function */
    Stream *stream; /* the last one used, so that its caches serve the next statement too */
    struct FunctionCursor *newest; /* the cursor last opened, until it is used or closed */
} FunctionTable;

#define PAST_LAST_ROW SIZE_MAX

typedef struct FunctionCursor {
    sqlite3_vtab_cursor base;
    sqlite3_value *arguments[MAX_ARGUMENTS];

    /* The function's own state, such as a compiled query, kept from one xFilter to the next. */
    void *work;
    void (*free_work)(void *work);
    size_t index;           /* of the current row among those in hand, or PAST_LAST_ROW */
    const Finding *finding; /* that row, in a query */

    uintptr_t callers;   /* callers_mark() when it was opened */
    uint64_t first_call; /* the hash of the arguments behind its first rowid, or 0 */
    uint64_t this_call;  /* that of the present arguments, or 0 until it is needed */
} FunctionCursor;

static inline FunctionTable *function_table(const void *cursor) {
    return (FunctionTable *)((const sqlite3_vtab_cursor *)cursor)->pVtab;
}

static inline void *function_work(const void *cursor) {
    return ((const FunctionCursor *)cursor)->work;
}

/* xConnect. */
int function_connect(sqlite3 *db, void *connection, const Signature *signature, sqlite3_vtab **out,
                     char **error);

/* Claims the arguments, which come first in xFilter's list. */
int function_best_index(sqlite3_vtab *table, sqlite3_index_info *info);

/* The methods that are the same for every function. */
int function_disconnect(sqlite3_vtab *base);
int function_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out);
int function_close(sqlite3_vtab_cursor *base);
int function_eof(sqlite3_vtab_cursor *base);

#define FUNCTION_METHODS                                                                           \
    .xDisconnect = function_disconnect, .xOpen = function_open, .xClose = function_close,          \
    .xEof = function_eof

/* Keeps the arguments. The work is freed if one that defines it has changed. */
int function_filter(FunctionCursor *cursor, int plan, sqlite3_value **argv);

/* The first replaces the work by one that is all zero. */
int function_renew_work(FunctionCursor *cursor);
void function_drop_work(FunctionCursor *cursor);

/* If the column is an argument, gives its value and returns true. */
bool function_argument(const FunctionCursor *cursor, sqlite3_context *context, int column);

/*
** The rowid of the row that has this number within its call. For an OR, SQLite makes several calls
** and skips any rowid that it has seen. So only the first call's rowids are the numbers themselves,
** and each other call's are offset by a hash of its arguments.
*/
int function_rowid(sqlite3_vtab_cursor *base, int64_t number, sqlite3_int64 *out);

/*
** A query reads an SQL view more than once, first to tell the types of its columns. If that view
** has a query in it, each level of nesting would double the cost. So the cursors that close
** meanwhile are kept as spares, and the next reading takes over their work.
*/
typedef struct Spares {
    FunctionCursor *items[8];
    size_t count;
    int changes; /* they are of use only while the connection has written nothing more */
} Spares;

void spares_free(Spares *spares);

/* ---- range_over and range_at ----------------------------------------------------------------- */

/* The hidden columns that follow the arguments. */
#define MORE_VALUES                                                                                \
    "value2 HIDDEN, value3 HIDDEN, value4 HIDDEN, value5 HIDDEN, value6 HIDDEN, value7 HIDDEN, "   \
    "value8 HIDDEN, value9 HIDDEN, value10 HIDDEN, value11 HIDDEN, value12 HIDDEN, "               \
    "value13 HIDDEN, value14 HIDDEN, value15 HIDDEN, value16 HIDDEN"

enum { ARGUMENT_SOURCE, ARGUMENT_OUTPUTS, ARGUMENT_OPTIONS, DEFINING_ARGUMENTS };
enum { POINT_ARGUMENTS = 2 }; /* range_at's key and time */

/* The start of the work of either function. It must not move. */
typedef struct {
    Connection *connection;
    const Named *named;      /* NULL for a function */
    bool in_outline;         /* it is only compiled, to learn its columns */
    const Narrowing *wanted; /* while it is being opened, lets it read only a part of a table */
    int narrowings;          /* how many such reads the statement has had */
    bool narrowed;           /* it has the right results only for what was wanted */

    Arena arena;
    Place place;
    Outputs outputs;
    Definition options;
    Stream *stream, *other; /* held: the source, if it is one, and the other stream of a join */
    View view;              /* the source, if it is a view that has streams */
    TableShape shape;       /* of a source that is a table, */
    TableRows table;        /* and its rows */
    Question question;
    Program program;
    Engine engine;
    GivenKey key;
    Findings findings;
} Query;

/* xCreate and xConnect, for the function and for a named query. */
int query_connect(sqlite3 *db, void *connection, const Signature *function, int argc,
                  const char *const *argv, sqlite3_vtab **out, char **error);

/*
** Gives the cursor new work: finds the source, compiles the question, and reads a table's rows. A
** named query reads only those that `wanted` needs, if it can.
*/
int query_start(FunctionCursor *cursor, const Narrowing *wanted, char **error);

/* These give one output of a finding, or all of them as JSON; or NULL unless it shows them. */
void query_result(const Finding *finding, sqlite3_context *context, int index);
int query_result_json(const Query *query, const Finding *finding, sqlite3_context *context);

void query_free(Query *query);

/* ---- The plans of range_over ----------------------------------------------------------------- */

enum { MORE_VALUE_COUNT = 15 };

enum {
    OVER_ANCHOR,
    OVER_KEY,
    OVER_TIME,
    OVER_VALUE,
    OVER_STATUS,
    OVER_JSON,
    OVER_ARGUMENTS,
    OVER_VALUE2 = OVER_ARGUMENTS + DEFINING_ARGUMENTS
};
enum { OVER_END = OVER_VALUE2 + MORE_VALUE_COUNT };

/*
** In idxNum, PLAN_BARE says that the query reads no key or time, so none need be kept, and
** PLAN_NUMBERED that it reads the function's anchor.
*/
enum { PLAN_BARE = 2, PLAN_NUMBERED = 4 };

/* The results that are asked for. More may be given, as SQLite checks each again. */
typedef struct {
    sqlite3_value *anchor; /* or NULL */
    sqlite3_value **key;   /* a value for each of the key's columns, or NULL */
    bool is_list;          /* there is one, and it is an IN list */
    bool is_constant;      /* each is a literal or a parameter */
    Bounds times;
    Bounds numbers; /* on the time column, which bound the times too if it is an INTEGER */
} Selection;

int over_best_index(sqlite3_vtab *base, sqlite3_index_info *info);

/* Takes xFilter's idxStr and values. */
int over_read_selection(const FunctionTable *table, const char *plan, sqlite3_value **argv,
                        Selection *out, char **error);
