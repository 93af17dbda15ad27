#include "scenarios.h"

#include "kinds.h"
#include "must.h"
#include "workload.h"

/*
** Wherever it can, a scenario commits after a failure: an application is free to, and it is the
** half-done statement that would then show.
*/
#define COMMIT "COMMIT"
#define ROLLBACK "ROLLBACK"

#define ONE_DIRECT_ROW                                                                             \
    "INSERT INTO truth SELECT id, k, t, v, 0, 0 " NEXT_ROWS(                                       \
        1) ";"                                                                                     \
           "INSERT INTO events VALUES ((SELECT k FROM truth ORDER BY id DESC),"                    \
           "  (SELECT t FROM truth ORDER BY id DESC), (SELECT v FROM truth ORDER BY id DESC),"     \
           "  (SELECT 'tag' || max(id) FROM truth));"

#define FORGET_IN_TRUTH                                                                            \
    "UPDATE truth SET forgotten = 1 WHERE k = 1"                                                   \
    "  AND NOT EXISTS (SELECT 1 FROM events WHERE +k = '1');"

#define FOLLOWED_TABLE                                                                             \
    "BEGIN; CREATE TABLE p(id TEXT PRIMARY KEY, t INTEGER, x REAL, note);"                         \
    "INSERT INTO p VALUES ('a', 2, 1, 'n'), ('b', 1, 2, NULL), (NULL, 3, 3, NULL);"                \
    "CREATE VIRTUAL TABLE s USING range_stream(t, x, source = p, time = t);"

static const Scenario ROW_SCENARIOS[] = {
    {"insert", START_COLD, APPEND(2), COMMIT},
    {"seal, merge and expire", START_WARM, APPEND(30), COMMIT},
    {"rebuild", START_NO_BUFFER, "SELECT * FROM events WHERE k = '1' ORDER BY _time;" APPEND(1),
     COMMIT},
    {"single rows", START_WARM, "BEGIN;" ONE_DIRECT_ROW ONE_DIRECT_ROW COMMIT,
     "DELETE FROM truth WHERE NOT mirrored AND id > (SELECT max(rowid) FROM events);" COMMIT},
    {"read in a transaction", START_WARM,
     "BEGIN;" APPEND(6) "SELECT * FROM sums WHERE k = '2';" APPEND(3) COMMIT, COMMIT},
    {"savepoints", START_WARM,
     "BEGIN;" APPEND(2) "SAVEPOINT a;" APPEND_OTHER(9) "ROLLBACK TO a;" APPEND(2) COMMIT, COMMIT},
    {"look-ups", START_COLD,
     "SELECT * FROM events WHERE tag = 'tag60';"
     "SELECT *, _status FROM mixed WHERE k = '0' ORDER BY _time DESC LIMIT 3;"
     "SELECT * FROM sums WHERE rowid = 5;"
     "SELECT * FROM range_dropped('events');"
     "SELECT * FROM range_stats('sums');",
     COMMIT},
    {"range_over on a stream", START_COLD,
     "SELECT * FROM range_over('events', 'median(v), first(tag), arg_max(tag, v), stddev(v) > 9',"
     "  'rows_before = 2, before = 5, emit = once') WHERE key = '2';"
     "SELECT * FROM range_at('events', 'json_group_array(v)', 'before = 9', '1', 60);",
     COMMIT},
    {"range_over on a table", START_COLD,
     "CREATE TEMP VIEW few AS SELECT k, date(t + 2460000) AS day, v || '' AS v FROM truth LIMIT 14;"
     "SELECT * FROM range_over('few', 'sum(v) AS s, min(day)',"
     "  'key = (k, v), time = day, before = 5 days, flush = true');",
     COMMIT},
    {"an imported table", START_COLD,
     "CREATE TEMP TABLE file(day TEXT, clock TEXT, x TEXT, note TEXT);"
     "INSERT INTO file VALUES ('2024-10-27', '02:30', '9.5', 'a'), ('', '', '', ''),"
     "  ('2024-10-27', '04:00', 'off', 'b');"
     "SELECT * FROM range_over('file', 'max(x), min(note)', 'time = (day, clock), before = 1h,"
     "  time_zone = europe/paris, repeated_hour = later, nulls = (off, -1)');"
     "SELECT range_time('7', 'events');",
     COMMIT},
    {"range_check", START_COLD, "SELECT range_check('events'), range_check('sums');", COMMIT},
    {"a new stream", START_COLD,
     "BEGIN; CREATE TABLE alerts(op, anchor);"
     "CREATE VIRTUAL TABLE s USING range_stream(a TEXT COLLATE NOCASE, b, at DEFAULT '2024-01-01',"
     "  key = (a, b), time = at, key_lag = '1h', batch = transaction, keep_dropped = 1);"
     "CREATE VIRTUAL TABLE v USING range_view(s, last(at), before = '1h', delay = '1m',"
     "  cutoff = '1m', keep_results = false, sink = alerts);"
     "INSERT OR IGNORE INTO s VALUES ('a', 1, NULL), ('A', 1, '5 Mar 2024'), ('a', 1, '?');"
     "SELECT range_advance('s', '2024-03-05 00:01'), range_flush('s');"
     "COMMIT; SELECT * FROM alerts;",
     COMMIT},
    {"a new view", START_WARM,
     "BEGIN;" APPEND(1) "CREATE VIRTUAL TABLE later USING range_view(events, " SUMS_OUTPUTS
                        ", " SUMS_RANGE "); COMMIT; SELECT * FROM later;",
     COMMIT},
    {"rename", START_WARM, "BEGIN;" APPEND(2) "ALTER TABLE events RENAME TO e;" ROLLBACK, ROLLBACK},
    {"drop", START_WARM, "BEGIN;" APPEND(2) "DROP TABLE mixed; DROP TABLE events;" ROLLBACK,
     ROLLBACK},
    {"forget", START_WARM, "BEGIN; SELECT range_forget('events', '1');" FORGET_IN_TRUTH COMMIT,
     FORGET_IN_TRUTH COMMIT},
    {"alter", START_WARM,
     "BEGIN;" APPEND(1) "SELECT range_alter('events', 'keep_dropped = 500');" COMMIT, COMMIT},
    {"a source", START_COLD,
     FOLLOWED_TABLE "CREATE VIRTUAL TABLE v USING range_view(s, sum(x), before = 5);"
                    "REPLACE INTO p VALUES ('a', 2, 5, 'm'), ('c', 4, 1, NULL);"
                    "UPDATE p SET id = 'd', x = 'bad' WHERE id = 'b';"
                    "SELECT range_alter('s', 'add note');"
                    "COMMIT; SELECT * FROM s JOIN v USING (id); SELECT range_check('s');",
     COMMIT},
    {"a source with notes", START_COLD,
     FOLLOWED_TABLE "CREATE UNIQUE INDEX one ON p(lower(note)) WHERE t > 0;"
                    "CREATE TRIGGER stop AFTER INSERT ON p BEGIN SELECT RAISE(IGNORE); END;"
                    "REPLACE INTO p VALUES ('c', 4, 1, 'N'), (NULL, 5, 1, NULL);"
                    "SELECT * FROM s;" COMMIT,
     ROLLBACK},
    {"a deferred source", START_COLD,
     "BEGIN; CREATE TABLE p(id INTEGER PRIMARY KEY, t INTEGER, ref UNIQUE);"
     "CREATE VIRTUAL TABLE s USING range_stream(source = p, time = t, follow = deferred);"
     "REPLACE INTO p(t, ref) VALUES (2, 1), (1, 2), (3, 1);"
     "SELECT range_check('s'), range_catch_up('s');" COMMIT,
     ROLLBACK},
    {"a migrated source", START_COLD,
     FOLLOWED_TABLE "DROP TRIGGER s_range_delete; DELETE FROM p WHERE id = 'b'; UPDATE p SET x = 9;"
                    "SELECT range_resync('s');"
                    "ALTER TABLE s RENAME TO r; SELECT * FROM r; DROP TABLE r;" ROLLBACK,
     ROLLBACK},
    {"add a column", START_WARM,
     "BEGIN;" APPEND(2) "SAVEPOINT a; SELECT range_alter('events', 'add extra TEXT');"
                        "SELECT count(extra) FROM events; ROLLBACK TO a;" APPEND(1) COMMIT,
     ROLLBACK},
    {0},
};

/* These go straight to the stream. `truth` then takes whatever of them has stayed. */
#define NEWEST_UNQUOTED "(SELECT max(rowid) FROM events WHERE id % 2 = 0)"
#define DIRECT_CORRECTIONS                                                                         \
    "UPDATE events SET v = 5000, shop = 7 WHERE rowid = " NEWEST_UNQUOTED ";"                      \
    "DELETE FROM events WHERE rowid = " NEWEST_UNQUOTED ";"                                        \
    "REPLACE INTO events SELECT id, k, t, 0, 6000 FROM events WHERE rowid = " NEWEST_UNQUOTED ";"
#define FOLLOW_THE_STREAM                                                                          \
    "DELETE FROM truth WHERE id > 50 AND id NOT IN (SELECT id FROM events);"                       \
    "UPDATE truth SET (shop, v) = (SELECT shop, v FROM events WHERE id = truth.id) WHERE id > 50;"

static const Scenario KIND_SCENARIOS[] = {
    {"every kind, warm", START_WARM, STEPS(14), COMMIT},
    {"every kind, rebuilt", START_NO_BUFFER, STEPS(4), COMMIT},
    {"single corrections", START_COLD, "BEGIN;" DIRECT_CORRECTIONS FOLLOW_THE_STREAM COMMIT,
     FOLLOW_THE_STREAM COMMIT},
    {"every kind, settled and undone", START_WARM,
     "BEGIN;" STEPS(4) "SELECT * FROM joined; SAVEPOINT a;" OTHER_STEPS(
         6) "SELECT * FROM visits; ROLLBACK TO a;" STEPS(2) COMMIT,
     COMMIT},
    {"reading every kind", START_COLD,
     "SELECT * FROM by_shop WHERE shop = 1 ORDER BY _time;"
     "SELECT *, _status FROM hops WHERE shop = 0 AND _time > 30;"
     "SELECT * FROM range_stats('joined');"
     "SELECT * FROM range_over('events', 'max(v)', 'gap = 2, size = 20');"
     "SELECT * FROM range_over('events', 'last(v)', 'from = quotes, before = 5');"
     "SELECT * FROM range_at('events', 'sum(v) OVER (before = 9)', 'key = shop', 1, 60);"
     "SELECT range_check('visits');",
     COMMIT},
    {"new views of every kind", START_WARM,
     "BEGIN;" STEPS(
         1) "CREATE VIRTUAL TABLE a USING range_view(events, mode(k), gap = 1, size = 9);"
            "CREATE VIRTUAL TABLE b USING range_view(quotes, from = events, count(*),"
            "  before = 3, emit = final, keep_results = 5);"
            "COMMIT; SELECT * FROM a; SELECT * FROM b;",
     COMMIT},
    {"views on views", START_COLD,
     "BEGIN; CREATE VIRTUAL TABLE a USING range_view(twenties, max(total) AS x, rows_before = 1);"
     "CREATE VIRTUAL TABLE b USING range_view(a, sum(x), gap = 20);"
     "SELECT * FROM range_over('tens', 'sum(total)', 'key = (), every = 20');"
     "SELECT * FROM range_at('a', 'sum(x)', 'before = 20', NULL, 60);" STEPS(
         2) "DROP TABLE a; COMMIT; SELECT * FROM b;",
     COMMIT},
    {"rewinding and forgetting every kind", START_WARM,
     "BEGIN;" STEPS(1) "SELECT range_rewind('events', 66), range_forget('quotes', 1);"
                       "SELECT * FROM visits; SELECT * FROM joined;" ROLLBACK,
     ROLLBACK},
    {"erasing", START_COLD,
     "PRAGMA secure_delete = on; BEGIN;" STEPS(
         1) "DELETE FROM truth WHERE t > (SELECT clock - 9 FROM ledger) AND id % 2;"
            "SELECT * FROM range_over('events', 'sum(v)', 'every = 9');" COMMIT,
     COMMIT},
    {"refreshing every kind", START_WARM,
     "BEGIN;" STEPS(1) "SELECT range_refresh('events', 50, 70);" COMMIT, COMMIT},
    {"backfilling", START_WARM,
     "BEGIN; SELECT range_backfill('quotes', 'history');" STEPS(1) COMMIT, COMMIT},
    {"altering views", START_WARM,
     "BEGIN;" STEPS(
         1) "SELECT range_alter('archive', 'drop low, add min(v) AS low');"
            "SELECT range_alter('trend', 'add lag(total) AS previous, keep_results = 500');"
            "CREATE TABLE heard(op); SELECT range_alter('carried', 'drop previous, sink = "
            "heard');" STEPS(1) COMMIT,
     COMMIT},
    {"dropping a column", START_COLD,
     "BEGIN;" STEPS(1) "SELECT range_alter('quotes', 'drop spare');" STEPS(1) COMMIT, COMMIT},
    {"correcting old results", START_WARM,
     "BEGIN; REPLACE INTO amends SELECT _time, iif(_time % 2, NULL, 7) FROM archive WHERE _time < "
     "20;" COMMIT,
     COMMIT},
    {"dropping one side of a join", START_WARM, "BEGIN;" STEPS(2) "DROP TABLE quotes;" ROLLBACK,
     ROLLBACK},
    {0},
};

static void create_rows(sqlite3 *db) {
    workload_create(db, 160);
    must_run(db, APPEND(25) APPEND(20) APPEND(10) APPEND(7));
}

static void create_kinds(sqlite3 *db) {
    kinds_create(db);
    must_run(db, STEPS(25) STEPS(20) STEPS(10) STEPS(7));
}

const Suite SUITES[SUITE_COUNT] = {
    {create_rows, APPEND(4) "SELECT count(*) FROM events WHERE k = '0'", APPEND(12),
     workload_verify, ROW_SCENARIOS, 0},
    {create_kinds, STEPS(4) "SELECT count(*) FROM events WHERE k = 0", STEPS(12), kinds_verify,
     KIND_SCENARIOS, 1500},
};
