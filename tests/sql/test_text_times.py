"""A text time compares as a time, and a look-up by it finds what a scan finds."""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone
from random import Random

import pytest
from support import connect

from .test_work_done import run_counting_steps

STREAM = "CREATE VIRTUAL TABLE s USING range_stream"
PARIS = "time_zone = 'Europe/Paris'"


def column(db, query, *values):
    return [row[0] for row in db.execute(query, values)]


def fill(db, definition, times):
    db.execute(f"{STREAM}({definition})")
    db.executemany("INSERT INTO s(at) VALUES (?)", [(time,) for time in times])


@pytest.mark.parametrize("condition, rowids", [
    ("at >= '2024-03-01 09:30' AND at < '2024-03-02'", [2, 3]),
    ("at = 'March 1, 2024 at 9 AM'", [1]),
    ("at IN ('2024-03-01T10:00Z', '2024-03-05')", [2, 4]),
    ("at >= '2024-03' AND at < '2024-04'", [1, 2, 3, 4]),
    ("at >= 2024 AND at < '2025'", [1, 2, 3, 4, 5]),
    ("at <= '2024-04-31'", [1, 2, 3, 4, 5]),
    ("at > '2024-02-30' AND at > '2024-04-00'", [5]),
    ("at = '2024-04-31' OR at >= '2024-04-31'", []),
    ("at > '' AND at > '0' AND at < 'z' AND at < '1x'", [1, 2, 3, 4, 5]),
    ("at < '2024-03-02' COLLATE BINARY", [1, 2]),
    ("at LIKE '2024-03-02%'", [3]),
    ("at > NULL", []),
])
@pytest.mark.parametrize("barrier", ["", "LIMIT 9"], ids=["look-up", "scan"])
def test_spellings_on_either_side(db, condition, rowids, barrier):
    fill(db, "at TEXT, time = at", ["2024-03-01T09:00:00Z", "2024-03-01 10:00",
                                    "2024-03-02T00:30+02:00", "5 Mar 2024",
                                    "2024-04-30 23:59:59.999999"])
    rows = f"(SELECT rowid AS id, at FROM s {barrier})"
    assert sorted(column(db, f"SELECT id FROM {rows} WHERE {condition}")) == rowids


def test_local_times_at_clock_changes(db):
    fill(db, f"at TEXT, time = at, {PARIS}, repeated_hour = later",
         ["2024-03-31 03:00", "2024-10-27 02:30", "2024-10-27 02:45+02:00"])
    assert column(db, "SELECT rowid FROM s WHERE at = '2024-03-31 02:15:00.5'") == [1]
    assert column(db, "SELECT rowid FROM s WHERE at = '2024-10-27T00:30Z'") == [2]
    assert column(db, "SELECT rowid FROM s ORDER BY at") == [1, 2, 3]
    assert column(db, "SELECT rowid FROM s ORDER BY _time") == [1, 3, 2]


def test_a_format_and_its_windows(db):
    fill(db, "at TEXT, time = at, time_format = '%Y-%d-%m %H:%M:%S'",
         ["2024-02-03 00:00:00", "2024-03-02 00:00:00"])
    db.execute("CREATE VIRTUAL TABLE v USING range_view(s, count(*), every = 1 day)")
    assert column(db, "SELECT rowid FROM s ORDER BY +at") == [2, 1]
    assert column(db, "SELECT rowid FROM s WHERE at > '20 Feb 2024'") == [1]
    assert column(db, "SELECT window_start FROM v WHERE window_end < '2024-03'") == [
        "2024-02-03 00:00:00"]


def spell(rng, moment, kind):
    if kind == "%d/%m/%Y %H:%M%z":
        return moment.astimezone(timezone(timedelta(hours=rng.randrange(-3, 4)))).strftime(kind)
    if kind == "numbers" and rng.random() < 0.5:
        return int(moment.timestamp())
    if rng.random() < 0.5:
        return moment.strftime("%Y-%m-%d %H:%M")
    return moment.astimezone(timezone(timedelta(hours=rng.randrange(-3, 4)))).isoformat()


@pytest.mark.parametrize("column_type, options, kind", [
    ("TEXT", "", "usual"),
    ("DATETIME", f", {PARIS}, repeated_hour = earlier", "usual"),
    ("TEXT", f", {PARIS}, repeated_hour = later", "usual"),
    ("", ", time_format = '%d/%m/%Y %H:%M%z'", "%d/%m/%Y %H:%M%z"),
    ("TEXT", ", unit = s", "numbers"),
    ("DATETIME", ", unit = s", "numbers"),
])
def test_look_ups_agree_with_scans(db, column_type, options, kind):
    rng = Random(options + column_type)

    def time():
        start = datetime(2024, 10, 26, 20, tzinfo=timezone.utc)
        return spell(rng, start + timedelta(minutes=15 * rng.randrange(40)), kind)

    db.executescript(f"""{STREAM}(k, at {column_type}, key = k, time = at{options});
        CREATE VIRTUAL TABLE v USING range_view(s, count(*), before = 1 hour);
        CREATE VIRTUAL TABLE w USING range_view(s, count(*), every = 1 hour, size = 2 hours);
        CREATE VIRTUAL TABLE g USING range_view(s, count(*), gap = 20 minutes)""")
    db.executemany("INSERT INTO s VALUES (?, ?)", [(i % 3, time()) for i in range(60)])
    for table, name in [("s", "at"), ("v", "at"), ("w", "window_start"), ("w", "window_end"),
                        ("g", "window_start"), ("g", "window_end")]:
        for _ in range(25):
            where = rng.choice(["", "k = 1 AND "]) + " AND ".join(
                f"{{0}} {rng.choice(['<', '<=', '=', '>=', '>'])} "
                + repr(rng.choice([time(), time(), str(time()), "2024-10", "2024", "x"]))
                for _ in range(rng.choice([1, 2])))
            direction = rng.choice(["", "DESC"])
            # The subquery keeps the column's affinity and collation, and hides the constraints.
            found, scanned = (db.execute(
                f"SELECT id, {name} = lag({name}) OVER () FROM (SELECT id, {name} FROM "
                f"(SELECT rowid AS id, * FROM {table} {barrier}) WHERE {where.format(name)} "
                f"ORDER BY {name} {direction}, id {direction} LIMIT 999)").fetchall()
                for barrier in ("", "LIMIT 999"))
            assert found == scanned, (table, name, where)


@pytest.mark.parametrize("query, rows", [
    ("SELECT rowid FROM s WHERE at BETWEEN '2024-01-02 01:00' AND '2024-01-02T00:01Z'",
     [1440, 1441]),
    ("SELECT rowid FROM s ORDER BY at DESC LIMIT 1", [6000]),
    ("SELECT max(at) FROM s", ["2024-01-05 04:00:00Z"]),
    ("SELECT max(at) FROM v WHERE at < '2024-01-02'", ["2024-01-01 22:59:00Z"]),
    ("SELECT max(window_start) FROM w", ["2024-01-05 05:00:00+01:00"]),
    ("SELECT max(window_end) FROM w", ["2024-01-05 05:02:00+01:00"]),
    ("SELECT n FROM w WHERE window_end = '2024-01-03'", [2]),
    ("SELECT n FROM w WHERE _end = range_time('2024-01-03', 's')", [2]),
    ("SELECT s.rowid FROM other CROSS JOIN s ON other.at = s.at", [1440]),
])
def test_no_scan_is_needed(query, rows, long_stream):
    assert column(long_stream, query) == rows  # which may build an index
    assert run_counting_steps(long_stream, query)[1] < 600


@pytest.fixture(scope="module")
def long_stream():
    with closing(connect()) as db:
        db.executescript(f"""{STREAM}(at TEXT, time = at, {PARIS});
            CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 1 minute);
            CREATE VIRTUAL TABLE w USING range_view(s, count(*) AS n, every = 2 minutes);
            CREATE VIRTUAL TABLE other USING range_stream(at TEXT, time = at, {PARIS});
            INSERT INTO other VALUES ('2024-01-02 01:00');
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 6000)
            INSERT INTO s SELECT datetime('2024-01-01', i || ' minutes') || 'Z' FROM n""")
        yield db


def test_a_join_uses_the_collation_on_its_left(db):
    fill(db, f"at TEXT, time = at, {PARIS}", ["2024-01-01 12:00", "2024-01-01T12:00Z"])
    db.executescript("""CREATE VIRTUAL TABLE utc USING range_stream(at TEXT, time = at);
        INSERT INTO utc VALUES ('2024-01-01 12:00');
        CREATE TABLE plain AS SELECT * FROM utc""")
    for condition, rowids in [("s.at = o.at", [1]), ("o.at = s.at", [1, 2])]:
        for tables in "s CROSS JOIN utc o", "utc o CROSS JOIN s":
            assert column(db, f"SELECT s.rowid FROM {tables} ON {condition} ORDER BY 1") == rowids
    db.execute("INSERT INTO plain VALUES ('1 Jan 2024 13:00')")
    for condition, rowids in [("s.at = o.at", [1, 2]), ("o.at = s.at", [1])]:
        for tables in "plain o CROSS JOIN s", "s JOIN plain o":
            assert sorted(column(db, f"SELECT s.rowid FROM {tables} ON {condition}")) == rowids


def test_the_file_needs_no_collation(tmp_path):
    with closing(connect(tmp_path / "db")) as db:
        fill(db, f"at TEXT, time = at, {PARIS}", ["5 Mar 2024", "2024-03-06"])
        db.executescript("CREATE TABLE copy AS SELECT * FROM s; CREATE INDEX i ON copy(at)")
    with closing(sqlite3.connect(tmp_path / "db")) as plain:
        assert column(plain, "SELECT at FROM copy ORDER BY at") == ["2024-03-06", "5 Mar 2024"]
        plain.execute("VACUUM")
        assert column(plain, "PRAGMA integrity_check") == ["ok"]


def test_a_time_among_the_unique_columns(db):
    db.executescript(f"""{STREAM}(k, at TEXT, time = at, unique = (k, at));
        INSERT INTO s VALUES (1, '2024-03-01'), (2, '2024-03-01')""")
    assert column(db, "SELECT rowid FROM s WHERE (k, at) IN (SELECT 2, '1 Mar 2024')") == [2]


@pytest.mark.parametrize("query", ["s WHERE _time < '2020-01-01'", "w WHERE _end >= ''",
                                   "w WHERE _time IN (1, 'now')"])
def test_steps_are_not_compared_with_text(db, query):
    fill(db, "at TEXT, time = at", ["2024-03-01"])
    db.execute("CREATE VIRTUAL TABLE w USING range_view(s, count(*), every = 1 day)")
    with pytest.raises(sqlite3.Error, match=r"is a number.*write range_time\('.*', 's'\)"):
        db.execute(f"SELECT * FROM {query}").fetchall()
    assert column(db, "SELECT count(*) FROM s WHERE _time > '0'") == [1]
