/*
** Eight threads at once, for ThreadSanitizer: on connections of their own to one file, then on
** one connection that is handed from thread to thread inside its transactions.
**
**     threads FOLDER ROUNDS
*/
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "must.h"
#include "workload.h"

#define DATABASE "threads.db"

enum { THREADS = 8, ROWS_PER_ROUND = 7 };

static int rounds;

static void *use_own_connection(void *unused) {
    sqlite3 *db = must_open(DATABASE);
    for (int round = 0; round < rounds; round++) {
        must_run(db, "BEGIN IMMEDIATE;" APPEND_OTHER(9) "ROLLBACK");
        must_run(db, "BEGIN IMMEDIATE;" APPEND(7) "COMMIT");
        if (round % 4 == 1)
            unlink(DATABASE "-rangeover");
        workload_verify(db);
        if (round % 3 == 2) {
            must_close(db);
            db = must_open(DATABASE);
        }
    }
    must_close(db);
    return unused;
}

/* Whichever thread comes next goes on with the transaction, or commits it. */
static void *use_shared_connection(void *db) {
    for (int round = 0; round < rounds; round++) {
        sqlite3_mutex_enter(sqlite3_db_mutex(db));
        must_run(db, sqlite3_get_autocommit(db) ? "BEGIN;" APPEND(7) : APPEND(7) "COMMIT");
        sqlite3_mutex_leave(sqlite3_db_mutex(db));
        must_run(db, "SELECT * FROM range_over('events', 'sum(v)', 'before = 5') WHERE key = '1'");
    }
    return NULL;
}

static void run_threads(void *(*work)(void *), void *argument) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, argument) != 0)
            die("cannot start a thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    if (argc != 3 || chdir(argv[1]) != 0)
        die("usage: threads FOLDER ROUNDS");
    rounds = (int)strtol(argv[2], NULL, 10);
    int rows = 2 * THREADS * rounds * ROWS_PER_ROUND;
    /* Counting memory takes one lock for all threads, which would order them and hide races. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3 *db = must_open(DATABASE);
    must_run(db, "PRAGMA journal_mode = wal");
    workload_create(db, rows + 20);
    run_threads(use_own_connection, NULL);
    run_threads(use_shared_connection, db);
    if (workload_verify(db) != rows)
        die("rows are missing");
    must_close(db);
    printf("%8d rounds by %d threads at once\n", 2 * THREADS * rounds, THREADS);
    return 0;
}
