"""The corners where SQLite calls a virtual table in an order that its manual does not suggest."""

import sqlite3

import pytest

import workload
from buffer_files import create_sealed
from children import in_child, shell
from workload import commit, insert, one, opened, play, verify, verify_and_extend

BAD_ROWS = {
    "no time": ("k1", None, 1, "bad"),
    "fractional time": ("k1", 5000.5, 1, "bad"),
    "not a number": ("k1", 5000, "many", "bad"),
    "too large": ("k1", 5000, 1, "x" * (17 << 20)),
}


@pytest.mark.parametrize("bad", BAD_ROWS)
def test_a_single_row_that_fails_has_no_savepoint_to_undo_it(db, bad):
    db.execute("BEGIN")
    insert(db, 5)
    with pytest.raises(sqlite3.DatabaseError):
        db.execute("INSERT INTO events VALUES (?, ?, ?, ?)", BAD_ROWS[bad])
    insert(db, 5)
    db.execute("COMMIT")
    assert verify(db) == 110


@pytest.mark.parametrize("conflict, rows", [("ABORT", 110), ("ROLLBACK", 105)])
@pytest.mark.parametrize("good_rows", [1, 300])
def test_a_statement_that_fails_at_its_last_row(db, conflict, rows, good_rows):
    db.execute("BEGIN")
    insert(db, 5)
    with pytest.raises(sqlite3.IntegrityError):
        db.execute(f"""
            WITH RECURSIVE series(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM series WHERE n < ?1)
            INSERT OR {conflict} INTO events
            SELECT 'k1', iif(n < ?1, 200 + n, NULL), n, 'tag' || (106 + n) FROM series""",
                   (good_rows,))
    assert db.in_transaction == (conflict == "ABORT")
    insert(db, 5)
    db.commit()
    assert verify(db) == rows


@pytest.mark.parametrize("script, added", [
    ("SAVEPOINT a; 30; ROLLBACK TO a; 7; RELEASE a", 7),
    ("SAVEPOINT a; 30; CHECK; ROLLBACK TO a; RELEASE a", 0),
    ("BEGIN; SAVEPOINT a; SAVEPOINT b; SAVEPOINT c; 30; ROLLBACK TO a; 7; COMMIT", 7),
    ("BEGIN; SAVEPOINT a; SAVEPOINT b; 30; ROLLBACK TO b; 9; ROLLBACK TO a; 7; COMMIT", 7),
    ("BEGIN; 5; SAVEPOINT a; 30; ROLLBACK TO a; 40; ROLLBACK TO a; COMMIT", 5),
    ("BEGIN; 5; SAVEPOINT a; CHECK; ROLLBACK TO a; COMMIT", 5),
    ("BEGIN; 5; CHECK; SAVEPOINT a; 90; CHECK; ROLLBACK TO a; CHECK; COMMIT", 5),
    ("BEGIN; 5; SAVEPOINT a; 6; SAVEPOINT b; 7; RELEASE b; ROLLBACK TO a; 8; COMMIT", 13),
    ("BEGIN; 5; SAVEPOINT a; 6; RELEASE a; SAVEPOINT b; 7; ROLLBACK TO b; COMMIT", 11),
    ("BEGIN; SAVEPOINT a; 5; RELEASE a; CHECK; ROLLBACK", 0),
    ("BEGIN; 5; SAVEPOINT a; SELECT range_flush('events'); ROLLBACK TO a; 30; COMMIT", 35),
    ("BEGIN; 5; SAVEPOINT a; SELECT range_advance('events', 9999); ROLLBACK TO a; 30; COMMIT", 35),
    ("BEGIN; 5; SAVEPOINT a; SELECT range_forget('events', 'k1'); ROLLBACK TO a; 30; COMMIT", 35),
    ("BEGIN; SELECT range_alter('events', 'retention = 65'); 90; ROLLBACK; BEGIN; 9; COMMIT", 9),
])
def test_savepoints(db, path, script, added):
    play(db, script)
    assert verify_and_extend(db) == 100 + added
    assert workload.verify_file(path) == 145 + added


@pytest.mark.parametrize("ending, rows", [("COMMIT", 160), ("ROLLBACK", 100)])
def test_a_commit_that_meets_a_reader_is_tried_again(db, path, ending, rows):
    db.execute("PRAGMA busy_timeout = 0")
    with opened(path) as reader:
        reader.execute("BEGIN")
        assert verify(reader) == 100
        db.execute("BEGIN")
        for more in (10, 0, 40):
            insert(db, more)
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                db.execute("COMMIT")
        play(db, "SAVEPOINT a; 20; ROLLBACK TO a; 10")
        assert verify(reader) == 100
        reader.execute("COMMIT")
        db.execute(ending)
        assert verify(reader) == rows
    assert verify_and_extend(db) == rows


def test_a_rollback_to_before_a_failed_commit_delivers_again(db, path):
    db.execute("PRAGMA busy_timeout = 0")
    with opened(path) as reader:
        play(reader, "BEGIN; CHECK")
        play(db, "BEGIN; 10; SAVEPOINT a; 10")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            db.execute("COMMIT")
    play(db, "ROLLBACK TO a; COMMIT")
    assert verify(db) == 110


def test_a_lone_insert_that_meets_a_reader_leaves_nothing(db, path):
    db.execute("PRAGMA busy_timeout = 0")
    with opened(path) as reader:
        play(reader, "BEGIN; CHECK")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            db.execute("INSERT INTO events VALUES ('k1', 5000, 1, 'tag101')")
    assert verify_and_extend(db) == 100


@pytest.mark.parametrize("action", [
    "SELECT raise(ROLLBACK, 'refused')", "SELECT raise(ABORT, 'refused')",
    "SELECT raise(FAIL, 'refused')", "INSERT INTO events VALUES ('k1', 130, 1, 'echo')",
    "INSERT INTO other VALUES (1)",
])
def test_a_sink_trigger_that_fails_takes_the_transaction_with_it(db, action):
    db.execute("CREATE VIRTUAL TABLE other USING range_stream(t INTEGER, time = t)")
    db.execute(f"CREATE TRIGGER alarm AFTER INSERT ON changes WHEN new.anchor = 120 "
               f"BEGIN {action}; END")
    play(db, "BEGIN; 30")
    with pytest.raises(sqlite3.DatabaseError, match="refused" if "raise" in action else None):
        db.execute("COMMIT")
    assert not db.in_transaction
    assert one(db, "SELECT count(*) FROM other") == 0
    db.execute("DROP TRIGGER alarm")
    assert verify_and_extend(db) == 100


def test_writes_at_commit_leave_the_last_rowid_and_the_change_count(db):
    for rowid in range(101, 140):
        db.execute("INSERT INTO events VALUES ('k1', ?, 1, NULL)", (rowid,))
        assert db.execute("SELECT last_insert_rowid(), changes()").fetchone() == (rowid, 1)
    db.execute("BEGIN")
    db.execute("INSERT INTO events VALUES ('k1', 140, 1, NULL)")
    db.execute("INSERT INTO truth(id) VALUES (777)")
    db.execute("SELECT count(*) FROM sums").fetchall()
    assert one(db, "SELECT last_insert_rowid()") == 777
    db.execute("COMMIT")
    assert one(db, "SELECT last_insert_rowid()") == 777


def test_a_connection_that_never_names_a_view_keeps_it_current(db, path):
    with opened(path) as writer:
        commit(writer, 10)
        db.execute(f"CREATE VIRTUAL TABLE later USING range_view(events, {workload.SUMS}, "
                   f"{workload.SUMS_RANGE})")
        commit(writer, 10)
    assert verify(db) == 120
    workload.assert_rows(db, "SELECT * FROM later", db.execute("SELECT * FROM sums").fetchall())


def test_a_connection_closes_after_a_sink_trigger_read_a_virtual_table(path):
    """The shell complains if sqlite3_close() finds a statement, and only a close ends the WAL."""
    create_sealed(path)
    done = shell(path, """
        CREATE VIRTUAL TABLE limits USING range_stream(t INTEGER, time = t);
        CREATE TABLE seen(n);
        CREATE TRIGGER look AFTER INSERT ON changes BEGIN
            INSERT INTO seen SELECT count(*) FROM limits;
            INSERT INTO seen SELECT n FROM sums WHERE rowid = new.anchor;
        END;
        INSERT INTO events VALUES ('k1', 1000000, 1, NULL);
        SELECT group_concat(n) FROM seen;""")
    assert done.stdout == "0,1\n"
    assert not path.with_name(f"{path.name}-wal").exists()


def test_temp_tables_named_like_shadow_tables_or_the_sink_catch_nothing(db, path):
    names = [name for name, in db.execute(
        "SELECT name FROM sqlite_master WHERE name GLOB '*_*' AND type = 'table'")] + ["changes"]
    assert len(names) > 3
    with opened(path) as shadowed:
        for name in names:
            shadowed.execute(f"CREATE TEMP TABLE {name} AS SELECT * FROM main.{name} WHERE 0")
        verify_and_extend(shadowed)
        assert [one(shadowed, f"SELECT count(*) FROM temp.{name}") for name in names] == (
            [0] * len(names))
    assert verify(db) == 145


@pytest.mark.parametrize("source", ["SELECT k, t + 1, v, NULL FROM events",
                                    "SELECT k, t + 1, n, NULL FROM sums",
                                    "SELECT key, time + 1, value, NULL "
                                    "FROM range_over('events', 'count(*)', 'before = 5')"])
def test_a_stream_fed_from_itself_stops(db, source):
    accepted = one(db, "SELECT count(*) FROM events")
    db.execute(f"INSERT INTO events {source} LIMIT 100000")
    assert one(db, "SELECT last_insert_rowid()") == 100 + accepted


@pytest.mark.parametrize("query", ["SELECT rowid FROM events", "SELECT rowid FROM sums",
                                   "SELECT rowid FROM events WHERE k = 'k1' ORDER BY _time"])
def test_a_cursor_sees_no_row_committed_under_it(db, query):
    expected = db.execute(query).fetchall()
    found = []
    for row in db.execute(f"{query} LIMIT 1000"):
        found.append(row)
        commit(db, 5)
    assert found == expected
    verify(db)


@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO a"])
@pytest.mark.parametrize("query", ["SELECT rowid FROM events", "SELECT rowid FROM sums",
                                   "SELECT rowid FROM events WHERE k = 'k1' ORDER BY _time",
                                   "SELECT anchor FROM range_over('events', 'max(v)', 'after=5')"])
def test_a_rollback_under_an_open_cursor(db, query, undo):
    """What such a cursor yields is undefined in SQLite, but it can only be rows that it had."""
    play(db, "BEGIN; SAVEPOINT a; 200")
    possible = db.execute(query).fetchall()
    cursor = db.execute(query)
    found = cursor.fetchmany(3)
    db.execute(undo)
    try:
        found += cursor.fetchall()
    except sqlite3.OperationalError as error:
        assert "abort" in str(error).lower()
    assert set(found) <= set(possible)
    db.commit()
    assert verify_and_extend(db) == 100


def test_the_buffer_does_not_cost_sqlite_its_file_lock(path):
    """Closing any descriptor of a file drops every POSIX lock that the process has on it."""
    def other_writer():
        return shell(path, "BEGIN IMMEDIATE;", check=False).stderr

    rows = create_sealed(path, journal="delete")
    with opened(path) as db:
        play(db, f"BEGIN; {2 * rows}; CHECK")
        assert "locked" in in_child(other_writer)
        db.execute("COMMIT")
        assert in_child(other_writer) == ""


def test_affinity_default_and_not_null_are_applied_though_sqlite_does_not(empty):
    empty.execute("CREATE VIRTUAL TABLE s USING range_stream("
                  "t INTEGER DEFAULT 7, x REAL NOT NULL, note TEXT, time = t)")
    empty.execute("INSERT INTO s(x, note) VALUES ('2', 3)")
    with pytest.raises(sqlite3.IntegrityError, match=r"\bx\b"):
        empty.execute("INSERT INTO s(t) VALUES (8)")
    assert empty.execute("SELECT t, quote(x), note FROM s").fetchall() == [(7, "2.0", "3")]


def test_an_insert_with_returning_is_stored_once(db):
    db.execute("BEGIN")
    row = workload.make_row(101)
    db.execute("INSERT INTO truth VALUES (?, ?, ?, ?, ?)", row)
    returned = db.execute("INSERT INTO events VALUES (?, ?, ?, ?) RETURNING tag", row[1:])
    assert returned.fetchall() == [(row.tag,)]
    db.execute("COMMIT")
    assert verify(db) == 101
