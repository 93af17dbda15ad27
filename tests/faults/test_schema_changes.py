"""CREATE, RENAME and DROP among pending rows, and undone: SQLite then reconnects every table."""

import sqlite3

import pytest

import workload
from workload import SUMS, SUMS_RANGE, assert_rows, commit, insert, one, play, verify_and_extend

LATER = f"CREATE VIRTUAL TABLE later USING range_view(events, {SUMS}, {SUMS_RANGE})"
OTHER = "CREATE VIRTUAL TABLE other USING range_stream(t INTEGER, time = t)"
CHANGES = [
    "CREATE TABLE plain(x)",
    "ALTER TABLE truth ADD COLUMN extra",
    "DROP TABLE events",
    "DROP TABLE sums",
    "DROP TABLE recent; 20",
    "DROP TABLE sums; DROP TABLE recent; DROP TABLE events",
    "DROP TABLE events; DROP TABLE sums; DROP TABLE recent",
    "DROP TABLE changes",
    "ALTER TABLE events RENAME TO renamed",
    "ALTER TABLE events RENAME TO renamed; INSERT INTO renamed VALUES ('k1', 900, 1, 'gone')",
    "ALTER TABLE sums RENAME TO renamed; 20",
    "ALTER TABLE sums RENAME TO x; ALTER TABLE recent RENAME TO sums; 20",
    "DROP TABLE events; ALTER TABLE sums RENAME TO x; ALTER TABLE recent RENAME TO y;"
    "CREATE VIRTUAL TABLE events USING range_stream(t INTEGER, time = t);"
    "INSERT INTO events VALUES (900)",
    f"{LATER}; 20; SELECT * FROM later",
    f"{OTHER}; INSERT INTO other VALUES (1)",
]


def schema(db):
    return db.execute("SELECT name, sql FROM sqlite_master ORDER BY name").fetchall()


@pytest.mark.parametrize("frame, added", [
    ("BEGIN; 7; SAVEPOINT a; {}; ROLLBACK TO a; COMMIT", 7),
    ("BEGIN; 7; CHECK; 2; SAVEPOINT a; 30; {}; ROLLBACK TO a; 4; COMMIT", 13),
    ("SAVEPOINT a; {}; ROLLBACK TO a; 4; RELEASE a", 4),
    ("BEGIN; 7; {}; ROLLBACK", 0),
], ids=["then commit", "then insert", "outermost", "rollback"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_is_undone(db, change, frame, added):
    before = schema(db)
    play(db, frame.format(change))
    assert schema(db) == before
    assert verify_and_extend(db) == 100 + added


@pytest.mark.parametrize("change", [
    "CREATE TABLE plain(x); ALTER TABLE plain RENAME TO renamed",
    "ALTER TABLE changes ADD COLUMN extra DEFAULT 0; ALTER TABLE changes DROP COLUMN extra",
    "ALTER TABLE events RENAME TO renamed; ALTER TABLE renamed RENAME TO events",
    "ALTER TABLE sums RENAME TO renamed; 9; ALTER TABLE renamed RENAME TO sums",
    f"{LATER}; 9; DROP TABLE later",
    f"{OTHER}; INSERT INTO other VALUES (1); DROP TABLE other",
    "ANALYZE",
    "PRAGMA writable_schema = reset",
])
@pytest.mark.parametrize("after", ["COMMIT", "6; COMMIT", "CHECK; 6; COMMIT"])
def test_a_change_among_pending_rows(db, path, change, after):
    play(db, f"BEGIN; 7; {change}; {after}")
    assert verify_and_extend(db) + 45 == workload.verify_file(path) >= 152


def test_rows_pending_under_the_old_name_are_settled_and_delivered(db):
    play(db, "BEGIN; 7; ALTER TABLE events RENAME TO renamed; COMMIT")
    commit(db, 5, stream="renamed")
    expected = workload.Expected(db, stream="renamed")
    workload.verify_views(db, expected, "main")
    workload.verify_sink(db, expected, "main")


def test_views_hold_the_last_rows_of_a_stream_dropped_in_their_transaction(db):
    play(db, "BEGIN; 7")
    expected = workload.Expected(db)
    play(db, "DROP TABLE events; COMMIT")
    workload.verify_views(db, expected, "main")


def test_a_stream_is_written_in_the_transaction_that_makes_it(empty):
    """Such a table gets no xBegin."""
    play(empty, f"BEGIN; {OTHER}; INSERT INTO other VALUES (1), (2);"
         "CREATE VIRTUAL TABLE counts USING range_view(other, count(*) AS n, before = 5);"
         "SAVEPOINT a; INSERT INTO other VALUES (0); ROLLBACK TO a;"
         "INSERT INTO other VALUES (3); COMMIT")
    assert_rows(empty, "SELECT rowid, t, n FROM counts", [(1, 1, 1), (2, 2, 2), (3, 3, 3)])


@pytest.mark.parametrize("again", [False, True])
def test_a_stream_that_was_undone_still_gets_its_commit(empty, again):
    play(empty, f"BEGIN; SAVEPOINT a; {OTHER}; INSERT INTO other VALUES (1), (2); ROLLBACK TO a")
    if again:
        play(empty, f"{OTHER}; INSERT INTO other VALUES (9); COMMIT")
        assert_rows(empty, "SELECT rowid, t FROM other", [(1, 9)])
    else:
        empty.execute("COMMIT")
        assert schema(empty) == []


def test_a_view_made_among_pending_rows_holds_them_once(db):
    play(db, f"BEGIN; 7; {LATER}; 7; COMMIT")
    assert verify_and_extend(db) == 114
    assert_rows(db, "SELECT * FROM later", db.execute("SELECT * FROM sums").fetchall())


def test_a_refused_view_leaves_the_transaction_whole(db):
    before = schema(db)
    play(db, "BEGIN; 7")
    with pytest.raises(sqlite3.OperationalError, match="missing"):
        db.execute("CREATE VIRTUAL TABLE v USING range_view(events, sum(missing), before = 1)")
    db.execute("COMMIT")
    assert schema(db) == before
    assert verify_and_extend(db) == 107


def test_another_connection_replaces_the_stream_under_the_same_name(db, path):
    workload.verify(db)
    with workload.opened(path) as other:
        for name in ("events", "sums", "recent", "truth", "changes"):
            other.execute(f"DROP TABLE {name}")
        assert one(other, "SELECT count(*) FROM sqlite_master") == 0
        commit(workload.create(other), 25, times=4, salt=1)
    assert verify_and_extend(db) == 100


def test_a_stream_is_not_dropped_under_its_own_cursor(db):
    db.execute("BEGIN")
    insert(db, 7)
    cursor = db.execute("SELECT * FROM range_over('events', 'count(*)', 'before = 5')")
    cursor.fetchone()
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        db.execute("DROP TABLE events")
    cursor.close()
    db.execute("COMMIT")
    assert verify_and_extend(db) == 107
