"""DELETE, range_refresh and range_backfill, on cases with known answers."""

import sqlite3

import pytest

STREAM = "CREATE VIRTUAL TABLE s USING range_stream"
VIEW = "CREATE VIRTUAL TABLE v USING range_view"
COUNT = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {})".format


def column(db, sql):
    return [row[0] for row in db.execute(sql)]


def test_a_deleted_row_is_not_replayed_before_the_commit_or_after(db):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t, grace = 2); {VIEW}(s, max(x), every = 5);
        INSERT INTO s VALUES (1, 20), (2, 850), (10, 20); BEGIN; DELETE FROM s WHERE x = 850""")
    for _ in range(2):
        assert column(db, "SELECT value FROM range_over('s', 'max(x)', 'every = 5')") == [20, 20]
        assert column(db, "SELECT value FROM range_over('s', 'max(x)', 'after = 2')") == [20, 20]
        assert column(db, 'SELECT "max(x)" FROM v ORDER BY _time') == [850, 20]
        assert column(db, "SELECT range_check('s')") == ["ok"]
        db.commit()


def test_an_erased_row_leaves_its_key_its_clock_and_no_other_key(db):
    db.executescript(f"""{STREAM}(k TEXT, t INTEGER, key = k, time = t, key_lag = 99, grace = 0);
        INSERT INTO s VALUES ('a', 1), ('A', 1), ('a', 50); DELETE FROM s WHERE t = 50;
        SELECT range_forget('s', 'empties the cache'); INSERT INTO s VALUES ('a', 9), ('A', 9)""")
    assert column(db, "SELECT k FROM s WHERE t = 9") == ["A"]


def test_a_scan_goes_on_while_its_rows_are_deleted(db):
    db.executescript(f"""{STREAM}(k, t INTEGER, key = k, time = t); {COUNT(60)}
        INSERT INTO s SELECT i % 2, i FROM n""")
    for query in "SELECT t FROM s WHERE k = 0 ORDER BY _time", "SELECT t FROM s":
        for time, in db.execute(query):
            db.execute("DELETE FROM s WHERE t = ?", [time])
    assert column(db, "SELECT count(*) || range_check('s') FROM s") == ["0ok"]


def test_a_refresh_reaches_as_far_as_a_held_value_and_no_further(db):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t, grace = 0);
        {VIEW}(s, latest(x) AS held, max(x) AS top, every = 10, fill = 30);
        INSERT INTO s VALUES (1, 1), (2, 850), (31, 3), (41, 4), (42, 900), (60, 5);
        DELETE FROM s WHERE x > 800""")
    assert column(db, "SELECT range_refresh('s', 2, 3)") == [3]
    assert column(db, "SELECT held FROM v ORDER BY _time") == [1, 1, 1, 3, 900, 900, 5]


def test_what_was_released_once_stays_and_is_accepted(db):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t);
        {VIEW}(s, sum(x) AS total, before = 9, emit = once);
        INSERT INTO s VALUES (1, 100), (5, 1), (3, 10); UPDATE s SET x = 0 WHERE t = 1""")
    assert column(db, "SELECT range_refresh('s') || range_check('s')") == ["0ok"]
    assert column(db, "SELECT total FROM v") == [100, 101, 110]


def test_a_result_whose_range_has_partly_expired_stays(db):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t, grace = 0, retention = 15);
        {VIEW}(s, sum(x) AS total, every = 10);
        INSERT INTO s VALUES (1, 1), (8, 2), (12, 3), (20, 4); UPDATE s SET x = 0 WHERE t < 20""")
    assert column(db, "SELECT range_refresh('s')") == [1]
    assert column(db, "SELECT total FROM v ORDER BY _time") == [3, 0, 4]


def test_rounding_is_no_change_and_late_rows_stop_counting_as_late(db):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t);
        {VIEW}(s, stddev(x), avg(x), before = 70, cutoff = 0); {COUNT(200)}
        INSERT INTO s SELECT i, i * 7919 % 1000 / 7.0 FROM n; INSERT INTO s VALUES (-100, 1)""")
    late = "SELECT value FROM range_stats('v') WHERE name = 'past_cutoff'"
    assert column(db, "SELECT range_refresh('s', 90, NULL)") + column(db, late) == [0, 1]
    assert column(db, "SELECT range_refresh('s', NULL, 0)") + column(db, late) == [1, 0]


def test_a_small_span_calls_no_output_for_the_rest_of_the_stream(db):
    calls = []
    db.create_function("seen", 1, lambda time: calls.append(time) or 1, deterministic=True)
    db.executescript(f"""{STREAM}(t INTEGER, time = t, grace = 0);
        {VIEW}(s, seen(window_start) + count(*), every = 100)""")
    for start in range(0, 15000, 5000):
        db.execute(f"{COUNT(5000)} INSERT INTO s SELECT {start} + i FROM n")
    calls.clear()
    db.execute("SELECT range_refresh('s', 7000, 7100)")
    assert 7000 in calls and 5000 - 400 <= min(calls) and max(calls) <= 7300


def test_a_backfill_sorts_by_time_matches_names_and_may_read_the_dropped_rows(db):
    db.executescript(f"""{STREAM}(at TEXT, x, note, time = at, time_format = '%d/%m/%Y',
            grace = 1 day); {VIEW}(s, count(*) AS n, every = 1 year);
        INSERT INTO s VALUES ('01/01/2024', 1, 1), ('01/03/2020', 2, 2), ('02/02/2020', 3, 3);
        CREATE VIEW late AS SELECT row ->> 'x' AS X, 0 AS other, row ->> 'at' AS at
        FROM range_dropped('s')""")
    assert column(db, "SELECT range_backfill('s', 'late')") == [2]
    assert db.execute("SELECT x, note FROM s").fetchall() == [(1, 1), (3, None), (2, None)]
    assert column(db, "SELECT n FROM v ORDER BY _time") == [2, 1]


@pytest.mark.parametrize("call, message", [
    ("range_refresh('s', 5, 1)", "earlier"), ("range_refresh('s', 'soon', 1)", "soon"),
    ("range_refresh('v')", "not a stream"), ("range_backfill('s', 'none')", "none"),
    ("range_backfill('s', 'keyless')", "no column k"), ("range_backfill('s', 'bad')", "s.x"),
    ("range_backfill('f', 'bad')", "has a source")])
def test_a_refusal_changes_nothing(db, call, message):
    db.executescript(f"""{STREAM}(k, t INTEGER, x INTEGER, key = k, time = t);
        {VIEW}(s, count(*), before = 1); CREATE TABLE keyless(t INTEGER PRIMARY KEY);
        CREATE VIRTUAL TABLE f USING range_stream(source = keyless, time = t);
        CREATE VIEW bad(k, t, x) AS VALUES (1, 1, 1), (1, 2, 'two'); BEGIN""")
    with pytest.raises(sqlite3.Error, match=message):
        db.execute(f"SELECT {call}")
    db.commit()
    assert column(db, "SELECT count(*) FROM s UNION ALL SELECT count(*) FROM v") == [0, 0]


@pytest.mark.parametrize("end", ["", "COMMIT"])
@pytest.mark.parametrize("key, areas", [("a", [12.0, 20.0, 0.0]), ("A", [0.0])])
def test_a_deleted_row_had_still_moved_its_own_keys_clock_at_a_flush(db, key, areas, end):
    view = "USING range_view(s, integral(x) AS area, every = 10, fill = 30)"
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, x, key = k, time = t,
                                                  key_lag = 100);
        CREATE VIRTUAL TABLE v {view};
        BEGIN; INSERT INTO s VALUES ('a', 4, 2), ('{key}', 27, 9);
        DELETE FROM s WHERE t = 27; SELECT range_flush('s'); {end};
        CREATE VIRTUAL TABLE later {view}""")
    for name in "v", "later":
        found = db.execute(f"SELECT area FROM {name} WHERE _status = 'final' ORDER BY _time")
        assert [area for area, in found] == areas
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]
