/*
** Runs each scenario again and again, failing its first operation of some kind, then its second,
** and so on. Each run must give the right answer or the error that goes with the fault, leave the
** database equal to the brute-force answer, and leak nothing.
**
**     sweep FOLDER KIND RUNS SEED [SCENARIO [OPERATION]]
**
** RUNS spreads that many runs over each scenario's operations. With 0, every one of them fails
** once, unless the suite sets a limit and no scenario is named, and MOST_LASTING of them start a
** lasting fault.
*/
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fault.h"
#include "image.h"
#include "must.h"

enum { MOST_LASTING = 150 };

static const struct {
    const char *name;
    int error; /* what a statement may fail with */
} KINDS[FAULT_KINDS] = {
    [FAULT_MALLOC] = {"malloc", SQLITE_NOMEM}, [FAULT_WRITE] = {"write", SQLITE_IOERR},
    [FAULT_FULL] = {"full", SQLITE_FULL},      [FAULT_READ] = {"read", SQLITE_IOERR},
    [FAULT_BUFFER] = {"buffer", SQLITE_OK},    [FAULT_INTERRUPT] = {"interrupt", SQLITE_INTERRUPT},
    [FAULT_CRASH] = {"crash", SQLITE_OK},
};

typedef struct Run {
    const Image *image;
    const Scenario *scenario;
    FaultKind kind;
    bool wal, lasting;
    int seed; /* of SQLite's randomness */
    long operation;
} Run;

typedef struct Outcome {
    int error, rows;
    uint64_t digest; /* of everything that the script's queries returned */
    long operations;
} Outcome;

/* Random names and ids differ in length, and so change how many pages a scenario writes. */
static void fix_randomness(int seed) {
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, seed, NULL);
    sqlite3_randomness(0, NULL);
}

/* Returns the connection that the scenario starts with, if any. */
static sqlite3 *set_up(const Run *run) {
    fix_randomness(run->seed);
    restore_image(run->image, run->wal);
    if (run->scenario->start == START_NO_BUFFER)
        return NULL;
    sqlite3 *db = must_open(DATABASE);
    must_run(db, run->image->suite->warm_up);
    if (run->scenario->start == START_COLD) {
        must_close(db);
        db = must_open(DATABASE);
    }
    /* With so few pages in memory, reads and writes also happen in the middle of statements. */
    must_run(db, "PRAGMA cache_size = 5");
    return db;
}

static int add_to_digest(void *context, int count, char **values, char **names) {
    uint64_t *digest = context;
    (void)names;
    for (int i = 0; i < count; i++)
        for (const char *text = values[i] ? values[i] : "NULL"; *text; text++)
            *digest = *digest * 1000003 + (unsigned char)*text + (unsigned)i;
    return 0;
}

static int interrupt_on_demand(void *db) {
    if (fault_strikes(FAULT_INTERRUPT))
        sqlite3_interrupt(db);
    return 0;
}

/*
** ALTER TABLE and sqlite3_declare_vtab() give the cause in words only. sqlite3_exec() notes a
** failed allocation of its own in the connection, and returns SQLITE_ROW if a virtual table then
** finalizes a statement, which clears the note. SQLite reads the schema through that function too.
*/
static bool goes_with(FaultKind kind, int error, sqlite3 *db) {
    if (error == SQLITE_ERROR)
        return strstr(sqlite3_errmsg(db), sqlite3_errstr(KINDS[kind].error)) != NULL;
    return error == KINDS[kind].error || (error == SQLITE_ROW && kind == FAULT_MALLOC);
}

static Outcome run_script(const Run *run, sqlite3 **db) {
    Outcome outcome = {0};
    fault_arm(run->kind, run->operation, run->lasting);
    bool opens = *db == NULL;
    if (opens)
        outcome.error = try_open(DATABASE, db);
    if (outcome.error == SQLITE_OK) {
        opens = false;
        sqlite3_progress_handler(*db, 1, interrupt_on_demand, *db);
        outcome.error =
            sqlite3_exec(*db, run->scenario->script, add_to_digest, &outcome.digest, NULL);
    }
    outcome.operations = fault_disarm();
    if (outcome.error != SQLITE_OK && !goes_with(run->kind, outcome.error, *db))
        die("error %d, %s", outcome.error, sqlite3_errmsg(*db));
    if (opens) {
        must_close(*db);
        *db = must_open(DATABASE);
    }
    return outcome;
}

/* A stream that was interrupted between two of its writes refuses all but a rollback. */
static void recover(const Run *run, sqlite3 *db) {
    if (sqlite3_exec(db, run->scenario->recovery, NULL, NULL, NULL) == SQLITE_OK)
        return;
    if (run->kind != FAULT_INTERRUPT || !strstr(sqlite3_errmsg(db), "roll the transaction back"))
        die("%s, in %s", sqlite3_errmsg(db), run->scenario->recovery);
    if (!sqlite3_get_autocommit(db))
        must_run(db, "ROLLBACK");
}

static Outcome run_once(const Run *run) {
    sqlite3_int64 memory = sqlite3_memory_used();
    sqlite3 *db = set_up(run);
    Outcome outcome = run_script(run, &db);
    if (!sqlite3_get_autocommit(db))
        recover(run, db);
    outcome.rows = check_afterwards(run->image->suite, db);
    if (sqlite3_memory_used() != memory)
        die("%lld bytes leaked", sqlite3_memory_used() - memory);
    return outcome;
}

static void crash_once(const Run *run) {
    pid_t child = fork();
    if (child == 0) {
        sqlite3 *db = set_up(run);
        run_script(run, &db);
        _exit(0);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        die("cannot run a child");
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        die("the child was not killed: status %d", status);
    check_afterwards(run->image->suite, must_open(DATABASE));
}

static void inject(const Run *run, const Outcome *right) {
    snprintf(must_context, sizeof must_context, "%s, \"%s\", operation %ld, %s, %s",
             KINDS[run->kind].name, run->scenario->name, run->operation,
             run->wal ? "wal" : "journal", run->lasting ? "lasting" : "once");
    if (run->kind == FAULT_CRASH) {
        crash_once(run);
        return;
    }
    Outcome outcome = run_once(run);
    if (outcome.error == SQLITE_OK &&
        (outcome.digest != right->digest || outcome.rows != right->rows))
        die("success, but with another answer");
}

typedef struct Plan {
    long runs, seed;
    const char *scenario; /* the only one to run, or NULL */
    long operation;       /* the only one to fail, or 0 */
} Plan;

static Outcome run_without_fault(Run run) {
    snprintf(must_context, sizeof must_context, "\"%s\" with no fault", run.scenario->name);
    run.operation = LONG_MAX;
    return run_once(&run);
}

/* Returns how many faults were injected. */
static long sweep(Run run, Outcome right, const Plan *plan) {
    long most = run.lasting ? MOST_LASTING : plan->scenario ? 0 : run.image->suite->most_runs;
    long runs = plan->runs ? plan->runs : most;
    long stride = runs ? right.operations / runs + 1 : 1;
    long first = plan->operation ? plan->operation : 1 + plan->seed % stride;
    long last = plan->operation ? plan->operation : right.operations;
    long count = 0;
    for (run.operation = first; run.operation <= last; run.operation += stride, count++)
        inject(&run, &right);
    return count;
}

/* Journal modes matter only to faults in files, and a crash or an interrupt lasts by itself. */
static long sweep_all_ways(const Image *image, const Scenario *scenario, FaultKind kind,
                           Plan plan) {
    bool in_files = kind == FAULT_WRITE || kind == FAULT_FULL || kind == FAULT_CRASH;
    bool can_last = kind != FAULT_CRASH && kind != FAULT_INTERRUPT;
    long count = 0;
    int seed = (int)plan.seed * 2 + 2; /* not that of the image, lest new ids repeat its own */
    for (int wal = 0; wal <= in_files; wal++) {
        Outcome right = run_without_fault((Run){image, scenario, kind, wal, false, seed, 0});
        for (int lasting = 0; lasting <= can_last; lasting++) {
            plan.seed += 7919;
            count += sweep((Run){image, scenario, kind, wal, lasting, seed, 0}, right, &plan);
        }
    }
    return count;
}

static FaultKind kind_named(const char *name) {
    for (int kind = 0; kind < FAULT_KINDS; kind++)
        if (strcmp(name, KINDS[kind].name) == 0)
            return (FaultKind)kind;
    die("no such kind of fault: %s", name);
}

int main(int argc, char **argv) {
    if (argc < 5)
        die("usage: sweep FOLDER KIND RUNS SEED [SCENARIO [OPERATION]]");
    FaultKind kind = kind_named(argv[2]);
    Plan plan = {strtol(argv[3], NULL, 10), strtol(argv[4], NULL, 10), argc > 5 ? argv[5] : NULL,
                 argc > 6 ? strtol(argv[6], NULL, 10) : 0};
    failing_malloc_install();
    failing_vfs_install();
    failing_buffer_install(DATABASE "-rangeover", DATABASE "-rangeover-lock");
    fix_randomness((int)plan.seed * 2 + 1);
    Image images[SUITE_COUNT];
    for (int i = 0; i < SUITE_COUNT; i++)
        images[i] = make_image(&SUITES[i]);
    if (chdir(argv[1]) != 0)
        die("cannot enter %s", argv[1]);
    long count = 0;
    for (int i = 0; i < SUITE_COUNT; i++) {
        for (const Scenario *scenario = SUITES[i].scenarios; scenario->name; scenario++)
            if (!plan.scenario || strcmp(plan.scenario, scenario->name) == 0)
                count += sweep_all_ways(&images[i], scenario, kind, plan);
        sqlite3_free(images[i].bytes);
    }
    printf("%8ld faults survived: %s, in %s\n", count, KINDS[kind].name, argv[0]);
    return 0;
}
