"""Results that need rows which are not in memory, so that the engine reads them back."""

import random
from contextlib import closing

from support import connect


def test_a_held_value_may_depend_on_the_anchor(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, side TEXT, x INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s,
            latest(x) FILTER (WHERE side <> anchor.side) AS other, before = 2);
        INSERT INTO s VALUES (10, 'a', 1), (20, 'b', 2), (30, 'b', 3), (40, 'a', 4)""")
    others = "SELECT other FROM v ORDER BY t"
    assert db.execute(others).fetchall() == [(None,), (1,), (1,), (3,)]
    db.execute("INSERT INTO s VALUES (15, 'a', 5)")
    assert db.execute(others).fetchall() == [(None,), (None,), (5,), (5,), (3,)]


def test_an_applications_function_filters_the_rows_that_are_read_back(tmp_path):
    def run(script):
        with closing(connect(tmp_path / "odd.db")) as db:
            db.create_function("odd", 1, lambda x: x % 2, deterministic=True)
            db.executescript(script)
            return db.execute("SELECT t, total FROM v ORDER BY t").fetchall()

    run("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, WHERE odd(t), sum(t) AS total, rows_before = 2);
        INSERT INTO s VALUES (1), (2), (3), (4), (6), (7), (8), (9), (11)""")
    assert run("INSERT INTO s VALUES (5)") == [(1, 1), (3, 4), (5, 9), (7, 15), (9, 21), (11, 27)]


def test_a_layer_makes_a_dropped_session_again_when_a_refresh_adds_to_it(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE ticks USING range_view(s, count(*) AS n, every = 1, cutoff = 0);
        CREATE VIRTUAL TABLE bursts USING range_view(ticks, sum(n) AS total, gap = 5,
            HAVING total > 4);
        INSERT INTO s VALUES (10), (14), (18), (22);
        INSERT INTO s VALUES (100);
        INSERT INTO s VALUES (16)""")
    bursts = "SELECT window_start, window_end, total FROM bursts"
    assert db.execute(bursts).fetchall() == []
    db.execute("SELECT range_refresh('s')")
    assert db.execute(bursts).fetchall() == [(10, 22, 5)]


def test_points_may_be_asked_for_in_any_order(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE recent USING range_at(s, sum(t) AS total, before = 2);
        CREATE TABLE points(at INTEGER);
        WITH RECURSIVE n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
        INSERT INTO s SELECT i FROM n""")
    points = random.Random(1).sample(range(2, 20000), 300)
    db.executemany("INSERT INTO points VALUES (?)", [(at,) for at in points])
    found = db.execute("SELECT total FROM points, recent(NULL, points.at) ORDER BY points.rowid")
    assert found.fetchall() == [(3 * at - 3,) for at in points]
