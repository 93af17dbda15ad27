"""What a sink is protected from: lost rows, misread times and broken foreign keys."""

import sqlite3

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE {} USING range_stream({})"
LEVEL = "window_start INTEGER, n INTEGER, time = window_start, grace = 0"


def rows(db, sql):
    return db.execute(sql).fetchall()


def chain(batch="row"):
    """a feeds b, which feeds c. A table hears of a's results too."""
    db = connect()
    db.executescript(f"""
        {STREAM.format("a", f"t INTEGER, time = t, grace = 0, batch = {batch}")};
        {STREAM.format("b", LEVEL)}; {STREAM.format("c", LEVEL)};
        CREATE TABLE heard(op, n);
        CREATE VIRTUAL TABLE tens USING range_view(a, count(*) AS n, every = 10,
            emit = final, sink = b);
        CREATE VIRTUAL TABLE told USING range_view(a, count(*) AS n, every = 100, sink = heard);
        CREATE VIRTUAL TABLE hundreds USING range_view(b, sum(n) AS n, every = 100,
            emit = final, sink = c);
        CREATE VIRTUAL TABLE total USING range_view(c, sum(n) AS n, every = 1000, emit = final);
        INSERT INTO a VALUES (1), (11)""")
    return db


@pytest.mark.parametrize("batch", ["row", "transaction"])
@pytest.mark.parametrize("finish", ["range_flush('{}')", "range_advance('{}', 5000)"])
def test_finishing_a_chain_inside_a_transaction(finish, batch):
    db = chain(batch)
    db.executescript("BEGIN; INSERT INTO a VALUES (21)")
    for name in "abc":
        rows(db, f"SELECT {finish.format(name)}")
    assert rows(db, "SELECT n FROM total") == [(3,)]
    assert rows(db, "SELECT * FROM heard") == [("insert", 2)]
    db.execute("COMMIT")
    assert rows(db, "SELECT n FROM total") == [(3,)]
    assert rows(db, "SELECT * FROM heard") == [("insert", 2), ("update", 3)]
    assert rows(db, "SELECT count(*) FROM b") == [(3,)]


@pytest.mark.parametrize("batch", ["row", "transaction"])
def test_delivery_passes_through_a_stream_that_has_not_changed(batch):
    db = chain(batch)
    db.executescript("""BEGIN; INSERT INTO a VALUES (21), (101), (111);
        SELECT range_advance('c', 5000); COMMIT""")
    assert rows(db, "SELECT n FROM total") == [(3,)]


def test_a_delivery_that_is_undone_is_made_again_by_the_commit():
    db = chain()
    db.executescript("""BEGIN; INSERT INTO a VALUES (21);
        SAVEPOINT p; SELECT range_flush('b'); ROLLBACK TO p""")
    with pytest.raises(sqlite3.Error, match="soon"):
        rows(db, "SELECT range_advance('b', 'soon')")
    assert rows(db, "SELECT window_start FROM b") == [(0,)]
    db.execute("COMMIT")
    assert rows(db, "SELECT window_start FROM b") == [(0,), (10,)]


def link(source, view, sink):
    db = connect()
    db.execute(STREAM.format("s", f"{source}, time = t, grace = 0"))
    db.execute(STREAM.format("sink", sink))
    db.execute(f"CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, {view}, "
               "emit = final, sink = sink)")
    return db


MS, TEXT, BERLIN = "t INTEGER, unit = ms", "t TEXT", "t TEXT, time_zone = 'Europe/Berlin'"
DAY_FIRST = "t TEXT, time_format = '%d/%m/%Y %H:%M'"
WINDOWS, ROWS = "window_start AS start, every = 1 hour", "before = 1 hour"


@pytest.mark.parametrize("source, view, sink", [
    (MS, WINDOWS, "window_start INTEGER, time = window_start, unit = s"),
    (MS, WINDOWS, "start REAL, time = start, unit = s"),
    (MS, WINDOWS, "start TEXT, time = start"),
    (MS, ROWS, "t INTEGER, time = t, unit = us"),
    (MS, "max(t) AS last, every = 1 hour", "last INTEGER, time = last, unit = s"),
    (TEXT, WINDOWS, "start TEXT, time = start, time_zone = 'Europe/London'"),
    (TEXT, WINDOWS, "start INTEGER, time = start, unit = s"),
    (TEXT, WINDOWS, "start TEXT, time = start, time_format = '%d/%m/%Y'"),
    (TEXT, "_time AS us, " + ROWS, "us INTEGER, time = us, unit = ms"),
    (BERLIN, ROWS, "t TEXT, time = t"),
    (BERLIN, ROWS, "t TEXT, time = t, time_zone = 'Africa/Lagos'"),
    (BERLIN + ", repeated_hour = later", ROWS, BERLIN + ", time = t"),
    (DAY_FIRST, ROWS, "t TEXT, time = t"),
    (DAY_FIRST, ROWS, "t TEXT, time = t, time_format = '%m/%d/%Y %H:%M'"),
])
def test_a_stream_that_would_misread_the_time_is_refused(source, view, sink):
    with pytest.raises(sqlite3.Error, match="would misread the times of s"):
        link(source, view, sink)


@pytest.mark.parametrize("source, view, sink, given", [
    (MS, WINDOWS, "start INTEGER, time = start, unit = ms", 1721041200000),
    (MS, "window_start / 1000 AS second, every = 1 hour",
     "second INTEGER, time = second, unit = s", 1721041200000),
    (TEXT, "_time AS us, " + ROWS, "us INTEGER, time = us, unit = us", "2024-07-15 11:00"),
    (BERLIN, WINDOWS, "start TEXT, time = start", "2024-07-15 13:00"),
    (BERLIN, ROWS, BERLIN + ", time = t", "2024-07-15 13:00"),
    (DAY_FIRST, ROWS, DAY_FIRST + ", time = t", "15/07/2024 11:00"),
    (DAY_FIRST, WINDOWS, "start TEXT, time = start", "15/07/2024 11:00"),
])
def test_a_stream_that_reads_the_same_instant_is_accepted(source, view, sink, given):
    db = link(source, view, sink)
    db.execute("INSERT INTO s VALUES (?)", [given])
    rows(db, "SELECT range_flush('s')")
    assert rows(db, "SELECT _time FROM sink") == rows(
        db, "SELECT range_time('2024-07-15T11:00Z', 'sink')")


@pytest.mark.parametrize("sink, unmatched", [
    ("start TEXT, m INTEGER, time = start", "m"),
    ("start TEXT, k TEXT, key = k, time = start", "k"),
    ("at TEXT DEFAULT CURRENT_TIMESTAMP, n INTEGER, time = at", "at"),
])
def test_a_stream_with_a_column_that_nothing_fills_is_refused(sink, unmatched):
    with pytest.raises(sqlite3.Error, match=f"sink.{unmatched} matches no column"):
        link(TEXT, WINDOWS, sink)


@pytest.mark.parametrize("deferral, begin, commit", [
    ("DEFERRABLE INITIALLY DEFERRED", "", ""),
    ("DEFERRABLE INITIALLY DEFERRED", "BEGIN;", "COMMIT"),
    ("DEFERRABLE INITIALLY DEFERRED", "SAVEPOINT p;", "RELEASE p"),
    ("", "BEGIN; PRAGMA defer_foreign_keys = on;", "COMMIT"),
])
def test_a_deferred_foreign_key_is_checked(deferral, begin, commit):
    db = connect()
    db.executescript(f"""PRAGMA foreign_keys = on;
        CREATE TABLE cards(k PRIMARY KEY); CREATE TABLE sent(k REFERENCES cards {deferral}, n);
        {STREAM.format("s", "k TEXT, t INTEGER, key = k, time = t")};
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 9,
            emit = once, sink = sent)""")
    write = f"{begin} INSERT INTO s VALUES ('a', 1); {commit}"
    with pytest.raises(sqlite3.IntegrityError, match="FOREIGN KEY"):
        db.executescript(write)
    assert rows(db, "SELECT k FROM s UNION ALL SELECT k FROM sent") == []
    db.commit()  # a RELEASE that fails leaves an empty transaction open
    db.executescript(f"INSERT INTO cards VALUES ('a'); {write}")
    assert rows(db, "SELECT * FROM sent") == [("a", 1)]
