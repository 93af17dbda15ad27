/*
** Cuts the power under the scenarios, or damages the buffer that they leave. What remains must
** equal the brute-force answer, and go on working.
**
**     power FOLDER cuts|rot RUNS SEED
**
** Each session plays one scenario under one journal mode and one level of `synchronous`, and is
** recorded by disk.c. It is then cut, or damaged, a few times. A cut counts only if SQLite survives
** it: the file is sound, and its tables are as they were after some commit.
**
** To have a feature tested here, add it to kinds.sql, or add a scenario to scenarios.c.
*/
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "disk.h"
#include "image.h"
#include "must.h"

static const char *const JOURNALS[] = {"wal", "delete", "truncate", "persist", "memory", "off"};
enum { JOURNAL_WAL, JOURNAL_MEMORY = 4, JOURNAL_OFF, JOURNAL_COUNT };
enum { SYNC_OFF, SYNC_NORMAL, SYNC_FULL, SYNC_EXTRA, SYNC_COUNT };
enum { MOST_COMMITS = 200, PAGE = 4096 };

typedef struct {
    const Image *image;
    const Scenario *scenario;
    int journal, sync;
    uint64_t commits[MOST_COMMITS]; /* the hash of the tables after each */
    int commit_count;
    long events;
} Session;

/* ---- Whether SQLite survived ----------------------------------------------------------------- */

static bool hash_rows(sqlite3 *db, const char *table, uint64_t *hash) {
    sqlite3_stmt *rows = NULL;
    char *sql = sqlite3_mprintf("SELECT * FROM main.\"%w\"", table);
    int rc = sqlite3_prepare_v2(db, sql, -1, &rows, NULL);
    while (rc == SQLITE_OK && sqlite3_step(rows) == SQLITE_ROW)
        for (int column = 0; column < sqlite3_column_count(rows); column++) {
            const unsigned char *bytes = sqlite3_column_blob(rows, column);
            for (int i = 0, size = sqlite3_column_bytes(rows, column); i <= size; i++)
                *hash = *hash * 1000003 + (i < size ? bytes[i] : 256);
        }
    sqlite3_free(sql);
    return sqlite3_finalize(rows) == SQLITE_OK && rc == SQLITE_OK;
}

/* Hashes the schema and the ordinary tables, which include the shadow tables. */
static bool hash_tables(sqlite3 *db, uint64_t *hash) {
    sqlite3_stmt *tables = NULL;
    *hash = 0;
    bool read =
        hash_rows(db, "sqlite_master", hash) &&
        sqlite3_prepare_v2(db, "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage",
                           -1, &tables, NULL) == SQLITE_OK;
    while (read && sqlite3_step(tables) == SQLITE_ROW)
        read = hash_rows(db, (const char *)sqlite3_column_text(tables, 0), hash);
    return sqlite3_finalize(tables) == SQLITE_OK && read;
}

static int stop_unless_ok(void *context, int count, char **values, char **names) {
    (void)context, (void)count, (void)names;
    return strcmp(values[0], "ok");
}

/* SQLite alone recovers the file and judges it, so that no fault of ours can excuse a cut. */
static bool sqlite_survived(const Session *session) {
    sqlite3 *db;
    uint64_t hash = 0;
    sqlite3_reset_auto_extension();
    bool sound =
        sqlite3_open(DATABASE, &db) == SQLITE_OK &&
        sqlite3_exec(db, "PRAGMA integrity_check", stop_unless_ok, NULL, NULL) == SQLITE_OK &&
        hash_tables(db, &hash);
    must_close(db);
    for (int i = 0; sound && i < session->commit_count; i++)
        if (session->commits[i] == hash)
            return true;
    return false;
}

static bool sqlite_promises_to_survive(const Session *session) {
    return session->journal < JOURNAL_MEMORY &&
           session->sync >= (session->journal == JOURNAL_WAL ? SYNC_NORMAL : SYNC_FULL);
}

/* ---- Recording a session --------------------------------------------------------------------- */

static void note_commit(Session *session, sqlite3 *db) {
    if (session->commit_count == MOST_COMMITS ||
        !hash_tables(db, &session->commits[session->commit_count++]))
        die("cannot note a commit");
}

static void play_script(Session *session, sqlite3 *db, const char *script) {
    for (sqlite3_stmt *statement; *script; sqlite3_finalize(statement)) {
        if (sqlite3_prepare_v2(db, script, -1, &statement, &script) != SQLITE_OK)
            die("%s", sqlite3_errmsg(db));
        while (statement && must_step(statement))
            continue;
        if (sqlite3_get_autocommit(db))
            note_commit(session, db);
    }
}

static void record_session(Session *session) {
    char settings[200];
    snprintf(settings, sizeof settings,
             "PRAGMA journal_mode = %s; PRAGMA synchronous = %d; PRAGMA cache_size = 20;"
             "PRAGMA wal_autocheckpoint = 40",
             JOURNALS[session->journal], session->sync);
    restore_image(session->image, session->journal == JOURNAL_WAL);
    disk_start();
    sqlite3 *db = must_open(DATABASE);
    must_run(db, settings);
    note_commit(session, db);
    play_script(session, db, session->image->suite->warm_up);
    play_script(session, db, session->scenario->script);
    if (!sqlite3_get_autocommit(db))
        play_script(session, db, session->scenario->recovery);
    play_script(session, db, session->image->suite->more);
    must_close(db);
    session->events = disk_stop();
}

/* With no journal, SQLite cannot roll back. */
static const Scenario *pick_scenario(const Session *session, uint64_t *seed) {
    const Scenario *scenarios = session->image->suite->scenarios, *picked;
    long count = 1;
    while (scenarios[count].name)
        count++;
    do
        picked = &scenarios[random_below(seed, count)];
    while (session->journal == JOURNAL_OFF && strstr(picked->script, "ROLLBACK"));
    return picked;
}

/* ---- The two kinds of run -------------------------------------------------------------------- */

/* The first two events are the image's. Returns false if the cut does not count. */
static bool cut_power(const Session *session, uint64_t *seed) {
    disk_cut_power(2 + random_below(seed, session->events - 1), seed);
    if (sqlite_survived(session)) {
        check_afterwards(session->image->suite, must_open(DATABASE));
        return true;
    }
    if (sqlite_promises_to_survive(session))
        die("SQLite did not survive, so the simulated disk is wrong");
    return false;
}

/* Most of what LMDB goes by is at the start of a page, and the rest at the start of each node. */
static void damage_once(int file, uint64_t *seed) {
    long size = lseek(file, 0, SEEK_END), pages = size / PAGE + (size < PAGE);
    long page = random_below(seed, pages) * PAGE, how = random_below(seed, 20), length = 1;
    long at = page + random_below(seed, how % 2 ? PAGE : page < 2L * PAGE ? 152 : 40);
    unsigned char bytes[PAGE] = {0};
    bool done = true;
    if (how < 12) { /* one bit */
        done = pread(file, bytes, 1, at) >= 0;
        bytes[0] ^= 1 << random_below(seed, 8);
    } else if (how < 16) { /* noise */
        length = 1L << random_below(seed, 10);
        for (long i = 0; i < length; i++)
            bytes[i] = (unsigned char)random_below(seed, 256);
    } else if (how < 19) { /* a page of zeros, or another page's contents under its own number */
        done = how == 16 || pread(file, bytes, PAGE, random_below(seed, pages) * PAGE + 8) >= 0;
        at = page + 8;
        length = PAGE - 8;
    } else {
        done = ftruncate(file, random_below(seed, 2) ? page : at) == 0;
        length = 0;
    }
    if (!done || pwrite(file, bytes, (size_t)length, at) != length)
        die("cannot damage a file");
}

static void damage_file(const char *path, long times, uint64_t *seed) {
    int file = open(path, O_RDWR);
    if (file < 0)
        die("cannot open %s", path);
    while (times-- > 0)
        damage_once(file, seed);
    close(file);
}

/* The damage comes between connections or under one, and a read or a write is first to meet it. */
static bool damage_buffer(const Session *session, uint64_t *seed) {
    const Suite *suite = session->image->suite;
    disk_restore(session->events);
    sqlite3 *db = must_open(DATABASE);
    if (random_below(seed, 2))
        must_run(db, suite->warm_up);
    damage_file(DATABASE "-rangeover", 1L << random_below(seed, 6), seed);
    damage_file(DATABASE "-rangeover-lock", random_below(seed, 2), seed);
    if (random_below(seed, 2))
        must_run(db, suite->more);
    check_afterwards(suite, db);
    return true;
}

int main(int argc, char **argv) {
    if (argc != 5 || (strcmp(argv[2], "cuts") != 0 && strcmp(argv[2], "rot") != 0))
        die("usage: power FOLDER cuts|rot RUNS SEED");
    bool cuts = strcmp(argv[2], "cuts") == 0;
    long runs = strtol(argv[3], NULL, 10), done = 0, fatal = 0;
    uint64_t seed = strtoull(argv[4], NULL, 10);
    Image images[SUITE_COUNT];
    for (int i = 0; i < SUITE_COUNT; i++)
        images[i] = make_image(&SUITES[i]);
    if (chdir(argv[1]) != 0)
        die("cannot enter %s", argv[1]);
    /* Even a short run has every journal mode with every level of `synchronous`. */
    long share = runs / ((long)JOURNAL_COUNT * SYNC_COUNT);
    share = share < 1 ? 1 : share > 10 ? 10 : share;
    for (int number = 0; done < runs; number++) {
        Session session = {.image = &images[random_below(&seed, SUITE_COUNT)],
                           .journal = number % JOURNAL_COUNT,
                           .sync = number / JOURNAL_COUNT % SYNC_COUNT};
        session.scenario = pick_scenario(&session, &seed);
        snprintf(must_context, sizeof must_context, "%s, session %d, \"%s\", %s, synchronous = %d",
                 argv[2], number, session.scenario->name, JOURNALS[session.journal], session.sync);
        record_session(&session);
        for (long end = done + share; done < end && done < runs;) {
            bool counts = cuts ? cut_power(&session, &seed) : damage_buffer(&session, &seed);
            done += counts;
            fatal += !counts;
        }
    }
    for (int i = 0; i < SUITE_COUNT; i++)
        sqlite3_free(images[i].bytes);
    if (cuts)
        printf("%8ld power cuts survived, and %ld more that SQLite did not\n", done, fatal);
    else
        printf("%8ld damaged buffers survived\n", done);
    return 0;
}
