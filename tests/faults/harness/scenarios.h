/* The pieces of work that faults are injected into, and that the power is cut under. */
#pragma once

#include <sqlite3.h>

typedef enum Start {
    START_WARM,     /* the connection has been writing and reading */
    START_COLD,     /* it is new, and the buffer is whole */
    START_NO_BUFFER /* it is opened under the fault, and the buffer is gone */
} Start;

typedef struct Scenario {
    const char *name;
    Start start;
    const char *script;   /* stops at its first error */
    const char *recovery; /* run without faults if that leaves a transaction open */
} Scenario;

enum { MORE_ROWS = 12 };

/* A database, and the scenarios that start from it. */
typedef struct Suite {
    void (*create)(sqlite3 *db);
    const char *warm_up;        /* SQL that fills the caches and the buffer */
    const char *more;           /* SQL that adds MORE_ROWS */
    int (*verify)(sqlite3 *db); /* returns how many rows have been added */
    const Scenario *scenarios;  /* they end with one that has no name */
    long most_runs; /* for each scenario, if it is too slow to verify after every fault; or 0 */
} Suite;

enum { SUITE_COUNT = 2 };
extern const Suite SUITES[SUITE_COUNT];
