"""range_check passes every healthy view, and finds damage that no checksum shows."""

import sqlite3
from contextlib import closing

import pytest

import kinds
from docs import reader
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
    "UPDATE events_rangefix SET entry = entry - 1", "UPDATE events_rangefix SET link = 7",
    "UPDATE events_rangefix SET id = id + 1000 WHERE entry > 0",
    "INSERT INTO events_rangefix SELECT id, entry + 1000, link FROM events_rangefix",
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


@pytest.mark.parametrize("damage", [
    "DELETE FROM s_rangefix WHERE entry = {}", "DELETE FROM s_rangefix WHERE entry >= {}",
    "UPDATE s_rangefix SET id = id + 1 WHERE entry = {} AND entry > 0",
    "UPDATE s_rangefix SET id = id - 1 WHERE entry = {}",
    "UPDATE s_rangefix SET entry = entry + 1000 WHERE entry = {}",
    "UPDATE s_rangefix SET link = zeroblob(length(link)) WHERE entry = {}",
    "UPDATE s_rangefix SET link = 5 WHERE entry = {}",
])
def test_damage_to_the_index_never_shows_an_earlier_version(path, damage):
    queries = [f"SELECT * FROM s {end}" for end in (
        "", "ORDER BY rowid DESC", *(f"WHERE rowid = {rowid}" for rowid in range(1, 13)))]
    with opened(path) as db:
        create(db, "sum(x)", "before = 3")
        fill(db, 12)
        db.executescript("""UPDATE s SET n = 2 WHERE t % 4 = 0; UPDATE s SET n = 3 WHERE t = 4;
                            DELETE FROM s WHERE t IN (5, 11)""")
        answers = [db.execute(query).fetchall() for query in queries]
        entries = db.execute("SELECT entry FROM s_rangefix").fetchall()
        for entry, in entries:
            db.executescript(f"BEGIN; {damage.format(entry)}")
            for query, answer in zip(queries, answers):
                try:
                    assert db.execute(query).fetchall() == answer
                except sqlite3.DatabaseError as error:
                    assert "index of corrections" in str(error)
            db.execute("ROLLBACK")


def test_a_stray_parked_block_is_found(path):
    with opened(path) as db:
        create(db, "sum(x)", "before = 3")
        fill(db, 2)
        db.execute("INSERT INTO s_log SELECT id + 1, data FROM s_log "
                   "WHERE id = (SELECT data FROM v_results)")
        assert_corrupt(db, "s")


@pytest.mark.parametrize("damage", ["DROP TABLE v_results", "DELETE FROM v_results",
                                    "DELETE FROM v_config"])
def test_a_damaged_view_that_is_dropped_leaves_no_stray(path, damage):
    with opened(path) as db:
        create(db, "sum(x)", "before = 3")
        db.execute("CREATE VIRTUAL TABLE w USING range_view(s, count(*), before = 3)")
        fill(db, 2)
        db.execute(damage)
    with opened(path) as db:
        db.execute("DROP TABLE v")
        assert one(db, "SELECT count(*) FROM s_log WHERE id >= ?", reader.FIRST_PARKED) == 2
        assert_healthy(db, "s")


def test_dropping_a_view_leaves_the_log_of_a_newer_format_alone(path):
    with opened(path) as db:
        create(db, "sum(x)", "before = 3")
        db.executescript(f"""INSERT INTO other_log VALUES ({reader.FIRST_PARKED}, 'unknown');
                             UPDATE other_config SET value = 4 WHERE name = 'format';
                             DROP TABLE v""")
        assert one(db, "SELECT data FROM other_log WHERE id = ?", reader.FIRST_PARKED) == "unknown"


@pytest.mark.parametrize("output", ["sum(x)", "avg(x * n)", "ewma(x, 1000000)", "ema(x, 1000)",
                                    "increase(x)", "rate(x)", "time_avg(x)"])
@pytest.mark.parametrize("shape", ["key = n, before = 11", "every = 12, size = 24",
                                   "from = other, before = 11"])
def test_sums_that_cancel_are_no_damage(shape, output):
    terms = [1e300, 3e283, 7e266, 1.5, -1e300, 5e249, -3e283, -7e266, 2.25, -5e249, 1e200, -1e200]
    with opened(":memory:") as db:
        create(db, output, shape)
        for t in (t * 37 % 96 for t in range(96)):
            for stream in "other", "s":
                db.execute(f"INSERT INTO {stream} VALUES (?, ?, 1)", (t, terms[t % 12]))
        assert_healthy(db, "s")


@pytest.mark.parametrize("limit", ["EXPR_DEPTH", "VARIABLE_NUMBER", "FUNCTION_ARG", "COLUMN",
                                   "LIKE_PATTERN_LENGTH", "SQL_LENGTH", "COMPOUND_SELECT"])
def test_a_lowered_limit_is_no_damage(path, limit):
    with opened(path) as db:
        db.executescript("""
            CREATE TABLE p(id INTEGER PRIMARY KEY, t INTEGER, x TEXT);
            CREATE VIRTUAL TABLE s USING range_stream(source = p, time = t);
            CREATE VIRTUAL TABLE v USING range_view(s, sum(x LIKE 'abc%') + 1, before = 3);
            CREATE VIRTUAL TABLE w USING range_view(s, max(x), every = 5);
            INSERT INTO p VALUES (1, 1, 'abcd'), (2, 2, 'e'); UPDATE p SET x = 'f' WHERE id = 2""")
    for value in range(1, 12):
        with opened(path) as db:
            db.execute("SELECT * FROM p")  # SQLite calls a schema that passes a limit malformed
            db.setlimit(getattr(sqlite3, f"SQLITE_LIMIT_{limit}"),
                        value * (40 if limit == "SQL_LENGTH" else 1))
            try:
                assert one(db, "SELECT range_check('s')") == "ok"
            except sqlite3.DatabaseError as error:
                assert error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT_VTAB, error


def pretend_another_sqlite_wrote(path, stream):
    with closing(sqlite3.connect(path, isolation_level=None)) as plain:
        head = one(plain, f"SELECT data FROM {stream}_log WHERE id = ?", reader.MAX)[:-8]
        head = head[:-5] + bytes([head[-5] ^ 1]) + head[-4:]  # the version's lowest bit
        plain.execute(f"UPDATE {stream}_log SET data = ? WHERE id = ?",
                      (head + reader.xxh3(head, reader.MAX).to_bytes(8, "little"), reader.MAX))


@pytest.mark.parametrize("shape", SHAPES)
def test_what_another_sqlite_evaluated_may_differ(path, shape):
    def newer(db):
        db.create_function("round", 1, lambda x: -1, deterministic=True)
        return db

    with opened(path) as db:
        create(db, "max(round(x)), sum(n)", shape)
        fill(db, 30)
    with opened(path) as db:
        assert_corrupt(newer(db), "v")
    pretend_another_sqlite_wrote(path, "s")
    with opened(path) as db:
        assert_healthy(newer(db), "s")
        db.execute("INSERT INTO s VALUES (100, 1, 1)")
        assert_healthy(db, "s")
    if "from" not in shape:
        with opened(path) as db:
            assert_corrupt(db, "v")  # the new result is this SQLite's, and is compared


@pytest.mark.parametrize("shape", SHAPES)
def test_plain_aggregates_are_compared_whichever_sqlite_wrote(path, shape):
    with opened(path) as db:
        create(db, "max(round(x)), sum(n)", shape)
        fill(db, 30)
    keep_stale(path, "UPDATE s SET n = 2 WHERE t = 20; UPDATE other SET n = 2")
    pretend_another_sqlite_wrote(path, "s")
    with opened(path) as db:
        assert_corrupt(db, "v")
