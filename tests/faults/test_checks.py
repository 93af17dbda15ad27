"""range_check passes every healthy view, and finds damage that no checksum shows."""

import sqlite3
from contextlib import closing

import pytest

import kinds
from workload import one, opened

UNSTEADY_OUTPUTS = [
    "round(avg(x), 1)", "avg(x) > 0.5", "CAST(sum(x) AS INTEGER)", "json_object('sd', stddev(x))",
    "printf('%.17g', variance(x))", "CASE WHEN sum(x) = 5 THEN 'five' END", "sum(x) || ''",
    "ewma(x, 4) >= 0.5", "count(*) + random()", "sum(random() % 9)",
    "count(*) FILTER (WHERE random() > 0)", "count(*) || strftime('%f', 'now')",
    "datetime(max(t), 'unixepoch', 'localtime')", "count(*) + total_changes()",
]
SHAPES = ["rows_before = 9", "every = 10, size = 20", "from = other, before = 9"]


def assert_healthy(db, name):
    assert one(db, "SELECT range_check(?)", name) == "ok"
    assert one(db, "PRAGMA integrity_check") == "ok"


def assert_corrupt(db, name):
    checks = [f"SELECT range_check('{name}')"]
    checks += ["PRAGMA integrity_check"] * (sqlite3.sqlite_version_info >= (3, 44))
    for check in checks:
        try:
            assert "corrupt" in db.execute(check).fetchall()[0][0]
        except sqlite3.DatabaseError as error:
            assert error.sqlite_errorcode & 0xff == sqlite3.SQLITE_CORRUPT


def create(db, outputs, shape):
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x REAL, n INTEGER, time = t);
        CREATE VIRTUAL TABLE other USING range_stream(t INTEGER, x REAL, n INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, {outputs}, {shape})""")


def fill(db, rows):
    for t in range(rows):
        for stream in "other", "s":
            db.execute(f"INSERT INTO {stream} VALUES (?, ?, 1)", (t, t**3 % 1009 % 11 / 10))


def keep_stale(path, change):
    """Makes a change, and then puts the results back as they were. All their checksums hold."""
    with closing(sqlite3.connect(path, isolation_level=None)) as plain:
        plain.executescript("""
            CREATE TEMP TABLE old AS SELECT * FROM v_results;
            CREATE TEMP TABLE parked AS SELECT * FROM s_log WHERE id IN (SELECT data FROM old)""")
        with opened(path) as db:
            db.executescript(change)
            assert_healthy(db, "s")
        plain.executescript("""
            DELETE FROM v_results; INSERT INTO v_results SELECT * FROM old;
            REPLACE INTO s_log SELECT * FROM parked""")


@pytest.mark.parametrize("output", UNSTEADY_OUTPUTS)
def test_an_output_that_may_come_out_otherwise_is_no_damage(output):
    for shape in SHAPES:
        with opened(":memory:") as db:
            create(db, output, shape)
            fill(db, 150)
            assert_healthy(db, "s")


@pytest.mark.parametrize("output", ["round(avg(x), 1)", "count(*) + random()"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_outputs_beside_it_are_still_compared(path, shape, output):
    with opened(path) as db:
        create(db, f"{output}, sum(n)", shape)
        fill(db, 30)
    keep_stale(path, "UPDATE s SET n = 2 WHERE t = 20; UPDATE other SET n = 2")
    with opened(path) as db:
        assert_corrupt(db, "v")


@pytest.mark.parametrize("change", [
    "INSERT INTO s VALUES (100, 1, 1)", "DELETE FROM s WHERE t = 200",
    "UPDATE s SET x = 9 WHERE t = 5; UPDATE other SET x = 9 WHERE t = 5",
], ids=["missing", "left over", "outdated"])
@pytest.mark.parametrize("shape", ["before = 3", "key = n, before = 3", "before = 3, delay = 1",
                                   "every = 10", "gap = 5", "from = other, before = 9"])
def test_results_that_missed_a_change(path, shape, change):
    with opened(path) as db:
        create(db, "sum(x)", shape)
        fill(db, 30)
        db.execute("INSERT INTO s VALUES (200, 1, 1)")
    keep_stale(path, change)
    with opened(path) as db:
        assert_corrupt(db, "v")


@pytest.mark.parametrize("damage", [
    "DELETE FROM events_rangefix WHERE entry = (SELECT max(entry) FROM events_rangefix)",
    "UPDATE events_rangefix SET entry = entry - 1", "UPDATE events_rangefix SET time = time + 1",
    "UPDATE events_rangefix SET id = id + 1000",
    "INSERT INTO events_rangefix SELECT id, entry + 1000, time FROM events_rangefix",
    "DROP TABLE events_rangefix",
])
def test_the_index_of_corrections_is_compared_with_the_log(path, damage):
    with opened(path) as db:
        kinds.commit(kinds.create(db), 20, times=4)
        for view in "by_shop", "deferred", "hops", "visits", "closed", "joined":
            db.execute(f"DROP TABLE {view}")
        assert_healthy(db, "events")
    with closing(sqlite3.connect(path, isolation_level=None)) as plain:
        plain.execute(damage)
    with opened(path) as db:
        assert_corrupt(db, "events")
        db.execute("DROP TABLE events")
