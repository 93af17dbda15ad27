"""A database of version 0.1 takes the new features in place, and that version never misreads it."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import ROOT, connect

from .test_fixture import contents, problems

FIRST_RELEASE = "056256c"
CORRECTIONS = """
    UPDATE payments SET amount = amount + 100 WHERE id IN ('p30', 'p50', 'p51');
    DELETE FROM payments WHERE id IN ('p31', 'p49');
    REPLACE INTO payments SELECT 7, id, at, shop, card FROM payments WHERE id = 'p47';
    UPDATE payments SET shop = 5 WHERE id = 'p48';
    UPDATE readings SET x = 50 WHERE ms > 4000;
    DELETE FROM ticks WHERE t = 3.5;"""
OLD_SCHEMA = """
    CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x INTEGER, time = t);
    CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS total, before = 9);
    CREATE VIRTUAL TABLE apart USING range_stream(t INTEGER, x INTEGER, time = t);
    INSERT INTO s VALUES (1, 1), (2, 2);"""
NEW_STREAM = "CREATE VIRTUAL TABLE n USING range_stream(t INTEGER, x INTEGER, time = t);"
NEW_VIEW = "CREATE VIRTUAL TABLE w USING range_view"
WRITE = "INSERT INTO s VALUES (3, 3)"
ANY_USE = [WRITE, "SELECT * FROM s", "SELECT * FROM v", "SELECT range_flush('s')",
           "SELECT * FROM range_over('s', 'sum(x)', 'before = 9')",
           "SELECT * FROM range_at('s', 'sum(x)', 'before = 9', NULL, 2)"]
# Each change, and what version 0.1 would then misread or leave out of date.
CHANGES = {
    "update": ("UPDATE s SET x = 5 WHERE t = 1", ANY_USE),
    "delete": ("DELETE FROM s WHERE t = 1", ANY_USE),
    "added column": ("SELECT range_alter('s', 'add y REAL')", ANY_USE[:2]),
    "rewind": ("SELECT range_rewind('s', 1)", [*ANY_USE, "SELECT * FROM range_dropped('s')"]),
    "deferred view": (f"{NEW_VIEW}(s, sum(x), before = 9, delay = 1)", [WRITE, "SELECT * FROM w"]),
    "windows": (f"{NEW_VIEW}(s, sum(x), every = 5)", [WRITE, "SELECT * FROM w"]),
    "other side of a join": (f"{NEW_STREAM} {NEW_VIEW}(n, from = s, sum(x), before = 9)", [WRITE]),
    "sink": (f"{NEW_STREAM} {NEW_VIEW}(n, sum(x) AS x, before = 9, emit = once, sink = s)",
             [WRITE, "INSERT INTO n VALUES (1, 1)"]),
}


class Rate:
    def step(self, x):
        pass

    def finalize(self):
        return "mine"


def format_of(db, name):
    return db.execute(f"SELECT value FROM {name}_config WHERE name = 'format'").fetchone()[0]


def test_corrections_are_made_in_place(old, kept, db):
    more = CORRECTIONS + (kept / "extend.sql").read_text()
    db.executescript((kept / "make.sql").read_text() + more)
    with closing(connect(old)) as upgraded:
        upgraded.executescript(more)
    with closing(connect(old)) as upgraded:
        assert contents(upgraded) == contents(db)
        assert not problems(upgraded)
        assert [format_of(upgraded, name) for name in ("payments", "spend")] == [3, 3]


@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO a; COMMIT"])
def test_a_correction_that_is_undone_leaves_the_format(old, undo):
    with closing(connect(old)) as db:
        before = contents(db)
        db.executescript(f"BEGIN; SAVEPOINT a; {CORRECTIONS} {undo}")
        assert (contents(db), format_of(db, "payments")) == (before, 1)
        db.executescript(CORRECTIONS)
        assert format_of(db, "payments") == 3 and not problems(db)


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """Opens connections that have the library of version 0.1, built from the project's history."""
    folder = tmp_path_factory.mktemp("first-release")
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", FIRST_RELEASE, "ext", "include", "tools", "Makefile"], cwd=ROOT,
        capture_output=True).stdout
    if not archive:
        pytest.skip("the first release is not in this copy's git history")
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    subprocess.run(["env", "MAKEFLAGS=", "make", "-s", "LTO=", "CFLAGS=-O0", "extension"],
                   cwd=folder, check=True)

    def connect_old(path):
        db = sqlite3.connect(path, isolation_level=None)
        db.enable_load_extension(True)
        db.load_extension(str(folder / "build" / "rangeover"))
        return closing(db)

    return connect_old


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_the_first_release_is_refused_what_it_would_misread(first_release, tmp_path, change):
    path, (script, refused) = tmp_path / "old.db", CHANGES[change]
    with first_release(path) as connected:
        connected.executescript(OLD_SCHEMA + "BEGIN")
        for statement in ANY_USE:
            connected.execute(statement).fetchall()
        connected.execute("COMMIT")
        with closing(connect(path)) as db:
            db.executescript(script)
        before = path.read_bytes()
        with first_release(path) as fresh:
            for db in connected, fresh:
                for statement in refused * 2:
                    with pytest.raises(sqlite3.DatabaseError, match="format 2|unknown option"):
                        db.execute(statement).fetchall()
        assert path.read_bytes() == before
        connected.execute("INSERT INTO apart VALUES (1, 1)")


@pytest.mark.slow
def test_both_releases_can_write_a_stream_that_uses_nothing_new(first_release, tmp_path):
    with first_release(tmp_path / "old.db") as old, closing(connect(tmp_path / "old.db")) as new:
        old.executescript(OLD_SCHEMA)
        for t in range(3, 60):
            (old if t % 5 < 2 else new).execute("INSERT INTO s VALUES (?, ?)", (t, t))
        for db in old, new:
            assert db.execute("SELECT total FROM v").fetchall() == [
                (sum(range(max(0, t - 9), t + 1)),) for t in range(1, 60)]
            assert not problems(db)


@pytest.mark.slow
def test_the_first_release_reads_an_average_that_this_one_stored(first_release, tmp_path):
    with first_release(tmp_path / "old.db") as old, closing(connect(tmp_path / "old.db")) as new:
        old.executescript(OLD_SCHEMA + """CREATE VIRTUAL TABLE means USING range_view(s,
            count(*), sum(x), avg(x) AS mean, before = 9)""")
        new.execute("INSERT INTO s VALUES (3, 7)")
        assert old.execute("SELECT mean FROM means WHERE rowid = 3").fetchall() == [(10 / 3,)]


@pytest.mark.slow
def test_a_new_view_parks_nothing_in_a_log_that_the_first_release_reads(first_release, tmp_path):
    with first_release(tmp_path / "old.db") as old, closing(connect(tmp_path / "old.db")) as new:
        old.executescript(OLD_SCHEMA)
        new.executescript(f"{NEW_VIEW}(s, sum(x), before = 9); {WRITE}")
        assert old.execute("SELECT x FROM s").fetchall() == [(1,), (2,), (3,)]
        assert format_of(new, "s") == 1


@pytest.mark.slow
def test_an_old_views_own_function_keeps_its_meaning(first_release, tmp_path):
    with first_release(tmp_path / "old.db") as db:
        db.create_aggregate("rate", 1, Rate)
        db.executescript(f"{OLD_SCHEMA} {NEW_VIEW}(s, rate(x) AS r, before = 9)")
    with closing(connect(tmp_path / "old.db")) as db:
        with pytest.raises(sqlite3.OperationalError, match="rate"):
            db.execute(WRITE)
        db.create_aggregate("rate", 1, Rate)
        db.executescript(f"{WRITE}; UPDATE s SET x = 5 WHERE t = 1")
        assert db.execute("SELECT r FROM w").fetchall() == [("mine",)] * 3
        assert not problems(db)
