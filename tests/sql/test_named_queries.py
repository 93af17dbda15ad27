"""Named queries: tables that are made of range_over and range_at, and store nothing."""

import random
import sqlite3
from contextlib import closing

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE s USING range_stream({});"
OVER = "CREATE VIRTUAL TABLE {} USING range_over({});"
AT = "CREATE VIRTUAL TABLE {} USING range_at({});"


def rows(db, sql, *parameters):
    return db.execute(sql, parameters).fetchall()


def refused(db, sql, message):
    with pytest.raises(sqlite3.Error, match=message):
        rows(db, sql)


@pytest.fixture
def trips(db):
    db.executescript("""CREATE TABLE trips(cab TEXT COLLATE NOCASE, at TEXT, fare TEXT);
        INSERT INTO trips VALUES ('a', '2024-03-01T08:00Z', '9.5'),
            ('A', '2024-03-01 08:20', '104'), ('7', '1 Mar 2024 09:10', '7'),
            (NULL, '2024-03-01 09:20', '1')""")
    return db


def test_columns_have_their_names_and_compare_as_the_sources_do(trips):
    trips.execute(OVER.format(
        "q", "trips, key = cab, max(fare) AS best, time = at, before = 1 hour"))
    assert [column[0] for column in trips.execute("SELECT * FROM q").description] == [
        "cab", "at", "best"]
    assert rows(trips, "SELECT rowid, best, _status FROM q WHERE cab = 'A'") == [
        (1, 9.5, "open"), (2, 104.0, "open")]
    assert rows(trips, "SELECT _local FROM q WHERE cab = 7") == [("2024-03-01 09:10:00",)]
    assert rows(trips, "SELECT rowid FROM q WHERE at > '2024-03-01 08:00' ORDER BY at DESC") == [
        (3,), (2,)]
    refused(trips, "SELECT * FROM q WHERE _time < '2024-03-01'", "range_time")
    assert rows(trips, "SELECT name FROM sqlite_schema ORDER BY name") == [("q",), ("trips",)]


def test_a_columns_type_stands_among_the_outputs(trips):
    trips.execute(OVER.format("q", """trips, fare TEXT, max(fare) AS a, fare IS NULL AS b,
        CASE fare WHEN '7' THEN 1 END, key = cab, time = at, before = 1 hour, WHERE cab <> 'b'"""))
    assert [row[2:] for row in rows(trips, "SELECT * FROM q")] == [
        ("9.5", 0, None), ("9.5", 0, None), ("7", 0, 1)]


@pytest.mark.parametrize("times, start", [(("5", "25"), 20), (("2024-03-01", "2024-03-02"), None)])
def test_it_can_be_made_before_the_import(db, times, start):
    every = "every = 10" if start else "every = 1 day"
    db.execute("CREATE TABLE f(t TEXT)")
    db.execute(OVER.format("q", f"f, count(*), time = t, {every}"))
    assert rows(db, "SELECT * FROM q") == []
    db.executemany("INSERT INTO f VALUES (?)", [[time] for time in times])
    assert len(rows(db, "SELECT * FROM q WHERE window_start >= ?", start or "2 Mar 2024")) == 1


@pytest.mark.parametrize("definition, message", [
    ("", "first argument"), ("nowhere, count(*), time = at", "no such table: nowhere"),
    ("trips, time = at, before = 1 hour", "at least one output"),
    ("trips, sum(tip), time = at, before = 1 hour", "tip"),
    ("trips, count(*) AS at, time = at, before = 1 hour", "duplicate column name: at"),
    ("trips, count(*) AS _time, time = at, before = 1 hour", "must not start with _"),
    ("trips, count(*), time = at, before = 1 hour, sink = x", "sink is not an option"),
    ("trips, load_extension('x'), time = at, before = 1 hour", "load_extension")])
def test_a_bad_definition_is_refused_when_it_is_made(trips, definition, message):
    refused(trips, OVER.format("q", definition), message)
    assert rows(trips, "SELECT name FROM sqlite_schema") == [("trips",)]


def test_it_outlives_its_connection_and_its_source(tmp_path):
    path = tmp_path / "n.db"
    with closing(connect(path)) as db:
        db.executescript(STREAM.format("k, t INTEGER, key = k, time = t") +
                         OVER.format("q", "s, count(*) AS n, every = 5") +
                         AT.format("p", "s, count(*) AS n, before = 5") +
                         "INSERT INTO s VALUES ('a', 1), ('a', 2); ALTER TABLE q RENAME TO r")
    with closing(connect(path)) as db:
        assert rows(db, "SELECT * FROM r") == [("a", 0, 5, 2)]
        db.executescript("DROP TABLE s;" + STREAM.format("t INTEGER, time = t"))
        refused(db, "SELECT * FROM r", "source of r has changed")
        db.execute("DROP TABLE s")
    with closing(connect(path)) as db:
        refused(db, "SELECT n FROM r", "no such table: s")
        refused(db, "SELECT n FROM p('a', 1)", "no such table: s")
        db.executescript("DROP TABLE r; DROP TABLE p")


def test_one_that_is_stored_in_an_attached_file_stays_in_it(tmp_path):
    secret = "CREATE TABLE secret(t INTEGER, x); INSERT INTO secret VALUES (1, {});"
    outputs = "secret, max(x) AS x, time = t, before = 1"
    with closing(connect(tmp_path / "other.db")) as db:
        db.executescript(secret.format(1) + OVER.format("own", outputs) +
                         OVER.format("reaching", "main." + outputs))
    with closing(connect()) as db:
        db.executescript(secret.format(2) + f"ATTACH '{tmp_path}/other.db' AS other")
        assert rows(db, "SELECT x FROM own") == [(1,)]
        refused(db, "SELECT x FROM reaching", "stored in other cannot read main.secret")
        db.executescript("DROP TABLE other.secret;" + OVER.format("temp.mine", outputs))
        refused(db, "SELECT x FROM own", "no such table: secret")
        assert rows(db, "SELECT x FROM mine") == [(2,)]


def test_the_authorizer_is_obeyed(db):
    db.executescript(STREAM.format("t INTEGER, id, x, time = t, unique = id") +
                     OVER.format("q", "s, max(x) AS top, before = 1") +
                     "INSERT INTO s VALUES (1, 2, 3)")
    assert rows(db, "SELECT * FROM q") == [(1, 2, 3)]
    for denied in ("s", "x"), ("s", "id"):
        db.set_authorizer(lambda op, a, b, *_: sqlite3.SQLITE_DENY
                          if op == sqlite3.SQLITE_READ and (a, b) == denied else sqlite3.SQLITE_OK)
        refused(db, "SELECT * FROM q", "prohibited")


def test_queries_stand_on_each_other_but_not_on_themselves(trips):
    trips.execute(OVER.format("hours", "trips, sum(fare) AS fare, time = at, every = 1 hour"))
    trips.execute(OVER.format("days", "hours, max(fare), time = window_start, every = 1 day"))
    assert [row[2] for row in rows(trips, "SELECT * FROM days")] == [113.5]
    trips.executescript("""DROP TABLE trips;
        CREATE VIEW trips AS SELECT window_start AS at, fare FROM hours""")
    refused(trips, "SELECT * FROM hours", "deep")


def test_a_view_as_the_source(db):
    db.executescript(STREAM.format("k, at TEXT, x, key = k, time = at") + """
        CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS x, every = 1 hour);
        INSERT INTO s VALUES ('a', '2024-03-01 08:10', 1), ('a', '2024-03-01 09:10', 2);""" +
                     OVER.format("q", "v, sum(x) AS total, rows_before = 1") +
                     AT.format("p", "v, sum(x) AS total, before = 1 day"))
    assert rows(db, "SELECT * FROM q WHERE window_end > '1 Mar 2024 09:00' AND k = 'a'") == [
        ("a", "2024-03-01 09:00:00", "2024-03-01 10:00:00", 3)]
    assert rows(db, "SELECT * FROM p('a', '2024-03-01 08:30')") == [(1,)]


def test_range_at_takes_a_key_and_a_time(trips):
    trips.execute(AT.format("p", "trips, count(*) AS n, key = cab, time = at, before = 30 minutes"))
    assert rows(trips, "SELECT *, _status FROM p('a', '2024-03-01 08:25')") == [(2, "ok")]
    assert rows(trips, "SELECT n FROM trips, p(cab, at)") == [(1,), (2,), (1,), (0,)]
    refused(trips, "SELECT * FROM p('a')", "too few arguments")


SOURCES = {
    "stream": "CREATE VIRTUAL TABLE f USING range_stream(k TEXT, g INT, t INTEGER, x REAL, "
              "key = {}, time = t)",
    "indexed": "CREATE TABLE f(k TEXT, g INT, t INTEGER, x REAL); CREATE INDEX i ON f(k, t)",
    "untyped": "CREATE TABLE f(k, g, t, x); CREATE INDEX i ON f(k)",
    "no rowid": "CREATE TABLE f(k TEXT, g INT, t INTEGER, x REAL, PRIMARY KEY (k, t, x, g)) "
                "WITHOUT ROWID"}
QUESTIONS = ["before = 7", "before = 9, after = -2", "after = 5", "rows_before = 2, before = 30",
             "lag(x) AS p, before = 3", "every = 10", "every = 5, size = 15", "gap = 4",
             "every = 10, bounds = '(]'", "every = 5, fill = 10", "before = 5, delay = 20",
             "time_avg(x) AS m, every = 10", "increase(x) AS m, before = 4",
             "every = 10, cutoff = 15, emit = final"]
CONDITIONS = ["k = '2' AND g = 1", "k = 2", "k = '1' AND _time BETWEEN 20 AND 41", "_time > 80",
              "{t} = 30", "k IN ('1', 3) AND {t} < 25.5", "k IN (SELECT g FROM f)",
              "k = '1' AND {t} < 50 OR k = '1' AND {t} > 30 OR k = '3' AND {t} = 10",
              "k = (SELECT max(g) FROM f) AND {t} >= '60'", "k = NULL"]


@pytest.mark.parametrize("key", ["k", "(k, g)"])
@pytest.mark.parametrize("source", SOURCES)
def test_constraints_find_what_a_scan_finds(db, source, key):
    rng = random.Random(7)
    db.executescript(SOURCES[source].format(key))
    db.executemany("INSERT INTO f VALUES (?, ?, ?, ?)", [
        (rng.choice(["1", "01", "2", "3"]), rng.randrange(2), i // 2 - rng.randrange(9), i + 0.5)
        for i in range(220)])
    options = "" if source == "stream" else f", key = {key}, time = t"
    for question in QUESTIONS:
        db.executescript("DROP TABLE IF EXISTS q; DROP TABLE IF EXISTS copy;" +
                         OVER.format("q", f"f, count(*) AS n, last(x) AS x, {question}{options}") +
                         "CREATE TABLE copy AS SELECT *, _time, _status FROM q")
        time = "window_start" if "every" in question or "gap" in question else "t"
        for condition in CONDITIONS[key == "k":]:
            where = f"WHERE {condition.format(t=time)}"
            assert sorted(rows(db, f"SELECT *, _time, _status FROM q {where}"), key=repr) == sorted(
                rows(db, f"SELECT * FROM copy {where}"), key=repr), (question, condition)


@pytest.mark.parametrize("question",
                         ["before = 7", "rows_before = 2", "increase(x) AS m, before = 4"])
def test_points_on_an_indexed_table_are_those_of_the_function(db, question):
    db.executescript(SOURCES["indexed"])
    db.executemany("INSERT INTO f VALUES (?, 0, ?, ?)",
                   [(i % 3, i * 7 % 200, i) for i in range(200)])
    outputs, _, bounds = f"sum(x) AS n, {question}".rpartition(", ")
    db.execute(AT.format("p", f"f, {outputs}, {bounds}, key = k, time = t"))
    width = len(rows(db, "SELECT * FROM p(0, 0)")[0])
    values = ", ".join(["value", "value2"][:width])
    assert rows(db, "SELECT p.* FROM f, p(k, t + 1)") == rows(
        db, f"SELECT {values} FROM f, range_at('f', ?, ?, k, t + 1)", outputs,
        bounds + ", key = k, time = t")


def steps(db, sql):
    """How many instructions SQLite runs for a query, with those of the statements inside it."""
    count = []
    db.set_progress_handler(lambda: count.append(1), 100)
    assert rows(db, sql)
    db.set_progress_handler(None, 0)
    return len(count)


@pytest.mark.parametrize("sql", ["SELECT * FROM q WHERE k = '7'", "SELECT * FROM p('7', 5000)",
                                 "SELECT * FROM q WHERE window_start = 5000"])
def test_an_index_spares_the_scan(db, sql):
    if rows(db, "SELECT sqlite_compileoption_used('OMIT_PROGRESS_CALLBACK')") == [(1,)]:
        pytest.skip("this SQLite cannot count its instructions")
    db.executescript(SOURCES["indexed"] + """; CREATE INDEX j ON f(t);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
        INSERT INTO f SELECT i % 100, 0, i, i FROM n;""" +
                     OVER.format("q", "f, sum(x), key = k, time = t, every = 100") +
                     AT.format("p", "f, sum(x), key = k, time = t, before = 500"))
    assert steps(db, sql) * 20 < steps(db, "SELECT count(*) FROM q")


@pytest.mark.parametrize("condition, counts", [
    ("rowid = 2", [2]),
    ("at <= '2024-03-01 08:20'", [1, 2]),
    ("at < '2024-03-01 08:20'", [1]),
])
def test_a_rowid_or_a_latest_time_picks_results(trips, condition, counts):
    trips.execute(OVER.format("q", "trips, count(*) AS n, key = cab, time = at, before = 1 hour"))
    assert [n for n, in rows(trips, f"SELECT n FROM q WHERE {condition} ORDER BY rowid")] == counts
