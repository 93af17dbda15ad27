/*
** rangeover: range aggregates over streams, as a SQLite extension.
**
** This header is the whole C API: the entry point, and two ways to add an aggregate that outputs
** can call. Everything else is done in SQL.
**
** Caveats
**
**  - A hook belongs to one connection. Register it on every connection that inserts into a stream
**    whose views call it; a connection without it has its inserts refused. Reading needs no hook.
**  - Results are stored. A hook should give the same answer for the same rows, every time, and may
**    be asked for it any number of times.
**  - Hooks run on the thread that is using the connection, inside an INSERT, a COMMIT or a query.
**    One that writes to its own stream gets an error, as does one that reads the stream or its
**    views while they are being brought up to date.
**  - Callbacks must return normally: no longjmp() and no C++ exception may cross them.
**  - Unless a comment says otherwise, a pointer passed to a callback is valid until the callback
**    returns, and a pointer passed to a function is not used after that function returns.
**
** Link with librangeover.a, -llmdb, -lsqlite3 and -lm; or load the shared object as an extension
** and take these functions from it.
*/
#ifndef RANGEOVER_H
#define RANGEOVER_H

#include <sqlite3.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RANGEOVER_VERSION "0.3.0"

/* Put this in the `version` field of the structs below. Later releases accept every earlier one. */
#define RANGEOVER_STRUCT_VERSION 1

/* The most arguments that a hook can take. */
#define RANGEOVER_MAX_ARGS 16

#ifndef RANGEOVER_API
#if defined(__GNUC__) && !defined(_WIN32)
#define RANGEOVER_API __attribute__((visibility("default")))
#else
#define RANGEOVER_API
#endif
#endif

/*
** Adds rangeover to a connection. sqlite3_load_extension() finds it by name, it can be given to
** sqlite3_auto_extension(), and a program that links the static library may call it with a NULL
** `api`. Calling it again on the same connection does nothing.
**
** On failure, *error (if `error` is not NULL) may hold a message to free with sqlite3_free().
*/
RANGEOVER_API int sqlite3_rangeover_init(sqlite3 *db, char **error,
                                         const sqlite3_api_routines *api);

/* ---- Values and results --------------------------------------------------------------------- */

/* An SQL value. Only the fields that go with `type` are set. */
typedef struct rangeover_value {
    int type;              /* SQLITE_NULL, _INTEGER, _FLOAT, _TEXT or _BLOB */
    int size;              /* TEXT and BLOB: the length in bytes */
    sqlite3_int64 integer; /* INTEGER */
    double real;           /* FLOAT, and for convenience INTEGER too */
    const void *bytes;     /* TEXT (UTF-8, not terminated) and BLOB */
} rangeover_value;

/* Where a callback puts its answer. It is NULL until set, and the last value set counts. */
typedef struct rangeover_result rangeover_result;

RANGEOVER_API void rangeover_result_int64(rangeover_result *result, sqlite3_int64 value);
RANGEOVER_API void rangeover_result_double(rangeover_result *result, double value);

/* Sets a value of any type. Its bytes are copied. */
RANGEOVER_API void rangeover_result_value(rangeover_result *result, const rangeover_value *value);

/*
** Raises, whatever is set before or after. In a view the anchor gets NULL outputs and the status
** `error`; range_over() and range_at() fail with the message, which is copied.
*/
RANGEOVER_API void rangeover_result_error(rangeover_result *result, const char *message);

/* Fails the whole statement with SQLITE_NOMEM. */
RANGEOVER_API void rangeover_result_nomem(rangeover_result *result);

/* ---- Range aggregates: any computation, at a cost that grows with the range ----------------- */

/* One row, as a call such as time_weighted(price) sees it. */
typedef struct rangeover_row {
    sqlite3_int64 rowid;         /* 0 for the anchor of range_at(), which is no row */
    sqlite3_int64 time;          /* the _time column */
    int arg_count;               /* how many arguments the call has */
    const rangeover_value *args; /* the arguments, evaluated on this row */
} rangeover_row;

/* A single pass over one range, in (time, rowid) order, without the rows that FILTER rejects. */
typedef struct rangeover_cursor rangeover_cursor;

/*
** Moves to the next row. Returns SQLITE_ROW and points *row at it, or SQLITE_DONE at the end. The
** row and its values are valid until the next call, or until the callback returns.
**
** Any other code means that the result has failed already, and the callback should return. That
** includes SQLITE_MISUSE for a call after SQLITE_DONE: there is no second pass.
*/
RANGEOVER_API int rangeover_next(rangeover_cursor *cursor, const rangeover_row **row);

typedef struct rangeover_range_aggregate {
    int version;      /* RANGEOVER_STRUCT_VERSION */
    const char *name; /* copied; letter case is ignored */
    int arg_count;    /* 0 to RANGEOVER_MAX_ARGS, or -1 for any */
    int flags;        /* 0, SQLITE_INNOCUOUS or SQLITE_DIRECTONLY, as for an SQL function */
    void *user_data;  /* passed to the callbacks; must stay valid until destroy() */

    /* Computes one result. It may stop early: the cursor is closed for it on every path. */
    void (*compute)(void *user_data, const rangeover_row *anchor, rangeover_cursor *cursor,
                    rangeover_result *result);

    /* Optional. Called once, when the connection closes, if registration succeeded. */
    void (*destroy)(void *user_data);
} rangeover_range_aggregate;

/*
** Registers a range aggregate on a connection that has rangeover. The struct is copied. Inside
** outputs the name wins over an SQL function and over an earlier hook; outside them it means
** nothing.
**
** Returns SQLITE_OK, SQLITE_NOMEM, or SQLITE_MISUSE if the connection lacks rangeover, the version
** is unknown, a field is missing or out of range, or the name is that of a built-in aggregate that
** does not give way to hooks (docs/aggregates.md lists those that do).
*/
RANGEOVER_API int rangeover_create_range_aggregate(sqlite3 *db,
                                                   const rangeover_range_aggregate *aggregate);

/* ---- Mergeable aggregates: the same cost at any width --------------------------------------- */

/*
** A state summarises some consecutive rows. It is `state_size` bytes, aligned for a double or an
** sqlite3_int64, and all zero for no rows. States are copied with memcpy() and dropped without
** notice, so they can own nothing and must not point at an argument's bytes.
*/
typedef struct rangeover_mergeable_aggregate {
    int version;       /* RANGEOVER_STRUCT_VERSION */
    const char *name;  /* copied; letter case is ignored */
    int arg_count;     /* 0 to RANGEOVER_MAX_ARGS, or -1 for any */
    int flags;         /* 0, SQLITE_INNOCUOUS or SQLITE_DIRECTONLY, as for an SQL function */
    void *user_data;   /* passed to the callbacks; must stay valid until destroy() */
    size_t state_size; /* 1 to 65536 */

    /* Adds the row that follows those in `state`. To reject it, note that for result() to raise. */
    void (*add)(void *user_data, void *state, int arg_count, const rangeover_value *args);

    /* Adds the rows of `later`, which follow those in `state`. Either may be empty. It must be
    ** associative, and need not be commutative. */
    void (*merge)(void *user_data, void *state, const void *later);

    /* Gives the answer for the rows in `state`. */
    void (*result)(void *user_data, const void *state, rangeover_result *result);

    /* Optional. Called once, when the connection closes, if registration succeeded. */
    void (*destroy)(void *user_data);
} rangeover_mergeable_aggregate;

/* Registers a mergeable aggregate, under the rules of rangeover_create_range_aggregate(). */
RANGEOVER_API int
rangeover_create_mergeable_aggregate(sqlite3 *db, const rangeover_mergeable_aggregate *aggregate);

#ifdef __cplusplus
}
#endif

#endif
