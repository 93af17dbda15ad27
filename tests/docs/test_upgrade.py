"""The first write raises an old stream and its views to format 3, whatever becomes of it."""

import os
import re
import shutil
import sqlite3
from itertools import count
from pathlib import Path

import pytest

from .kept import EARLIER, contents, extension, opened, problems, tables
from .reader import format_of

CORRECTIONS = """
    UPDATE payments SET amount = amount + 100 WHERE id IN ('p30', 'p50', 'p51');
    DELETE FROM payments WHERE id IN ('p31', 'p49');
    REPLACE INTO payments SELECT 7, id, at, shop, card FROM payments WHERE id = 'p47';
    UPDATE payments SET shop = 5 WHERE id = 'p48';
    UPDATE readings SET x = 50 WHERE ms > 4000;
    DELETE FROM ticks WHERE t = 3.5;"""
each_kept = pytest.mark.parametrize("kept", EARLIER, indirect=True)


@pytest.fixture
def kept(request):
    return Path(__file__).with_name(getattr(request, "param", "format-1"))


@pytest.fixture
def writes(kept):
    """Statements that write to most of the kept database's streams, and that a trigger may have."""
    return "".join(re.findall(r"^(?:INSERT|UPDATE|DELETE|REPLACE)[^;]*;", extension(kept), re.M))


@pytest.fixture
def expected(old, writes):
    """What the database holds after those, in one transaction."""
    with opened(shutil.copyfile(old, old.with_name("expected.db"))) as db:
        db.executescript(f"BEGIN; {writes} COMMIT")
        return contents(db)


def formats(db):
    return {name: format_of(db, name) for name in tables(db)}


def assert_goes_on(db, writes, expected):
    db.executescript(f"BEGIN; {writes} COMMIT")
    assert contents(db) == expected and not problems(db)


@pytest.mark.parametrize("kept, write, raised", [
    ("format-1", "DELETE FROM readings WHERE ms = 0", "readings sums neighbours"),
    ("format-1", "SELECT range_flush('readings')", "readings sums neighbours"),
    ("format-1", "DROP TABLE readings", "sums neighbours"),
    ("format-1", "UPDATE readings SET x = 1 WHERE 0", ""),
    ("format-1", "ALTER TABLE sums RENAME TO totals", ""),
    ("format-2", "DELETE FROM orders WHERE id = 2", "sales days months"),
    ("format-2", "INSERT INTO bars VALUES (90, 1)", "bars rollup"),
    ("format-2", "INSERT INTO quotes VALUES ('a', 60, 1)",
     "quotes trades by_desk means sizes delayed hops bursts highs slippage"),
], indirect=["kept"])
def test_a_write_raises_only_what_it_reaches(old, write, raised):
    with opened(old) as db:
        db.execute(write).fetchall()
        assert {name for name, number in formats(db).items() if number == 3} == set(raised.split())
        assert not problems(db)


def test_the_views_of_a_dropped_stream_keep_their_results(old):
    with opened(old) as db:
        before = db.execute("SELECT _status, * FROM neighbours").fetchall()
        db.execute("DROP TABLE readings")
        assert db.execute("SELECT _status, * FROM neighbours").fetchall() == before


@each_kept
def test_a_trigger_may_make_the_first_write(old, writes, expected):
    """The statement goes on to use its STRICT table, while cursors are open on every view."""
    with opened(old) as db:
        db.executescript(f"""
            CREATE TABLE start(i INTEGER) STRICT;
            CREATE TRIGGER go AFTER INSERT ON start WHEN new.i = 2 BEGIN {writes} END""")
        cursors = [db.execute(f"SELECT rowid FROM {view}") for view in tables(db, "view")]
        db.execute("INSERT INTO start SELECT i FROM n")
        for cursor in cursors:
            rowids = cursor.fetchall()
            assert len(rowids) == len(set(rowids))
        assert contents(db) == expected and not problems(db)


def test_a_cursor_goes_on_where_the_results_have_moved(old):
    with opened(old) as db:
        before = db.execute("SELECT * FROM decisions").fetchall()
        cursor = db.execute("SELECT * FROM decisions")
        first = cursor.fetchmany(2)
        db.execute("SELECT range_alter('payments', 'keep_dropped = 30')").fetchall()
        assert first + cursor.fetchall() == before and format_of(db, "decisions") == 3


@pytest.mark.parametrize("kept", ["format-2"], indirect=True)
@pytest.mark.parametrize("order", ["rowid", "rowid DESC", "_time, rowid", "_time DESC, rowid DESC"])
def test_windows_keep_their_rowids_as_they_move_under_a_cursor(old, order):
    with opened(old) as db:
        query = f"SELECT rowid, _status, * FROM hops ORDER BY {order}"
        before, cursor = db.execute(query).fetchall(), db.execute(query)
        first = cursor.fetchmany(3)
        db.execute("SELECT range_alter('trades', 'keep_dropped = 30')").fetchall()
        assert first + cursor.fetchall() == before and format_of(db, "hops") == 3
        assert db.execute(query).fetchall() == before and len(before) > 6


@pytest.mark.parametrize("kept", ["format-2"], indirect=True)
def test_a_damaged_window_takes_no_other_with_it(old):
    with opened(old) as db:
        before = db.execute("SELECT rowid, * FROM hops").fetchall()
        damaged = before[2][0]
        db.executescript(f"""UPDATE hops_results SET data = x'00' WHERE id = {damaged};
                             SELECT range_alter('trades', 'keep_dropped = 30')""")
        for window in before[:2] + before[3:]:
            assert db.execute("SELECT rowid, * FROM hops WHERE rowid = ?",
                              window[:1]).fetchall() == [window]
        with pytest.raises(sqlite3.DatabaseError, match=f"block {damaged} .* damaged"):
            db.execute("SELECT * FROM hops").fetchall()


@each_kept
@pytest.mark.parametrize("script", [
    "BEGIN; {writes} ROLLBACK", "BEGIN; SAVEPOINT a; {writes} ROLLBACK TO a; COMMIT",
    "INSERT INTO start VALUES (1)", "BEGIN; INSERT INTO start VALUES (1)",
], ids=["rollback", "savepoint", "failed statement", "failed statement in a transaction"])
def test_a_first_write_that_is_undone_raises_nothing(old, writes, expected, script):
    with opened(old) as db:
        db.executescript(f"""CREATE TABLE start(i); CREATE TRIGGER go AFTER INSERT ON start
                             BEGIN {writes} SELECT raise(ABORT, 'undone'); END""")
        before = contents(db), formats(db)
        try:
            db.executescript(script.format(writes=writes))
        except sqlite3.IntegrityError as error:
            assert str(error) == "undone"
        db.commit()
        assert (contents(db), formats(db)) == before
        assert_goes_on(db, writes, expected)


@each_kept
def test_a_write_after_one_that_was_undone_raises_it_again(old, writes, expected):
    with opened(old) as db:
        db.executescript(f"BEGIN; SAVEPOINT a; {writes} ROLLBACK TO a; {writes} COMMIT")
        assert contents(db) == expected and not problems(db)


@each_kept
def test_another_open_connection_follows(old, writes, expected):
    with opened(old) as db, opened(old) as other:
        contents(other)
        other.executescript(f"BEGIN; {writes} ROLLBACK")
        assert_goes_on(db, writes, expected)
        assert contents(other) == expected and not problems(other)


def run_until(db, step, stop, writes):
    steps = count()
    db.set_progress_handler(lambda: next(steps) == step and stop(), 1)
    db.executescript(f"BEGIN; {writes} COMMIT")
    db.set_progress_handler(None, 0)
    return next(steps)


@pytest.mark.parametrize("kept", ["format-1", "format-2"], indirect=True)
@pytest.mark.parametrize("how", ["killed", "interrupted"])
def test_a_first_write_that_is_cut_short_loses_nothing(old, kept, writes, expected, how):
    with opened(shutil.copyfile(old, old.with_name("timed.db"))) as db:
        before = contents(db), formats(db)
        total = run_until(db, -1, None, writes)
    for step in (total // part for part in (40, 16, 8, 5, 3)):
        path = shutil.copyfile(kept / "streams.db", old.with_name(f"{step}.db"))
        if how == "killed" and (child := os.fork()) == 0:
            try:
                with opened(path) as db:
                    db.executescript("PRAGMA cache_size = 2; PRAGMA cache_spill = 2")
                    contents(db)
                    run_until(db, step, lambda: os._exit(9), writes)
            finally:
                os._exit(0)
        if how == "killed":
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
        with opened(path) as db:
            if how == "interrupted":
                contents(db)
                with pytest.raises(sqlite3.OperationalError, match="interrupt"):
                    run_until(db, step, lambda: True, writes)
                db.rollback()
            assert (contents(db), formats(db)) == before
            assert_goes_on(db, writes, expected)


def test_corrections_are_made_in_place(old, kept, db):
    more = CORRECTIONS + extension(kept)
    db.executescript((kept / "make.sql").read_text() + more)
    with opened(old) as upgraded:
        upgraded.executescript(more)
    with opened(old) as upgraded:
        assert contents(upgraded) == contents(db) and not problems(upgraded)


def test_a_raised_view_can_be_renamed_scrubbed_and_dropped(old):
    with opened(old) as db:
        db.executescript(f"""{CORRECTIONS} ALTER TABLE sums RENAME TO totals;
            PRAGMA secure_delete = on; SELECT range_forget('readings', 1)""")
        assert db.execute("SELECT DISTINCT device FROM totals").fetchall() == [(2,)]
        db.execute("DROP TABLE totals")
        left = "SELECT name FROM sqlite_schema WHERE name LIKE 'totals%' OR name LIKE 'sums%'"
        assert db.execute(left).fetchall() == [] and not problems(db)


def test_a_damaged_block_stays_damaged_and_stops_no_write(old):
    with opened(old) as db:
        db.executescript("""UPDATE sums_results SET data = x'00' WHERE id = 1;
                            INSERT INTO readings VALUES (9000, 5, 9)""")
        assert db.execute("SELECT total FROM sums WHERE device = 5").fetchall() == [(9,)]
        with pytest.raises(sqlite3.DatabaseError, match="block 1 .* damaged"):
            db.execute("SELECT * FROM sums").fetchall()


@pytest.mark.parametrize("kept", ["format-2"], indirect=True)
def test_the_index_of_corrections_is_made_again_from_the_log(old, writes, expected):
    with opened(old) as db:
        db.executescript("DELETE FROM trades_rangefix; SELECT range_advance('trades', 0)")
        assert_goes_on(db, writes, expected)


def test_a_rewind_keeps_old_views_and_their_sinks_right(old):
    with opened(old) as db:
        def ids(query):
            return {id for id, in db.execute(query)}

        sent = db.execute("SELECT max(rowid) FROM changes").fetchone()[0]
        shown = ids("SELECT id FROM spend")
        db.execute("SELECT range_rewind('payments', '01/03/2024 00:47')").fetchall()
        hidden = shown - ids("SELECT id FROM spend")
        assert {"p47", "p48"} <= hidden
        assert ids(f"SELECT id FROM changes WHERE op = 'delete' AND rowid > {sent}") == hidden
        assert ids("SELECT range_check('payments')") == {"ok"}

        db.execute("SELECT range_advance('payments', '01/03/2024 00:50')").fetchall()
        assert "p47" in ids("SELECT id FROM spend")
        assert "p47" in ids(f"SELECT id FROM changes WHERE op = 'insert' AND rowid > {sent}")
        assert ids("SELECT range_check('payments')") == {"ok"}
