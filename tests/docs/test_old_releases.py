"""The earlier releases, built from the project's history, beside this one on the same file."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import ROOT, connect

from .kept import Mine, problems

pytestmark = pytest.mark.slow

RELEASES = {"0.1": "056256c", "0.2": "c84900a"}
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
CHANGES = {
    "insert": WRITE,
    "update": "UPDATE s SET x = 5 WHERE t = 1",
    "advance": "SELECT range_advance('s', 9)",
    "new view": f"{NEW_VIEW}(s, sum(x), every = 5)",
    "other side of a join": f"{NEW_STREAM} {NEW_VIEW}(n, from = s, sum(x), before = 9)",
    "sink": f"{NEW_STREAM} {NEW_VIEW}(n, sum(x) AS x, before = 9, emit = once, sink = s)",
}


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """Opens connections that have the library of an earlier release."""
    folder = tmp_path_factory.mktemp("release")
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", RELEASES[request.param], "ext", "include", "tools", "Makefile"],
        cwd=ROOT, capture_output=True).stdout
    if not archive:
        pytest.skip("the release is not in this copy's git history")
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    subprocess.run(["env", "MAKEFLAGS=", "make", "-s", "LTO=", "CFLAGS=-O0", "extension"],
                   cwd=folder, check=True)

    def connect_old(path):
        db = sqlite3.connect(path, isolation_level=None)
        db.enable_load_extension(True)
        db.load_extension(str(folder / "build" / "rangeover"))
        return closing(db)

    return connect_old


@pytest.mark.parametrize("change", CHANGES)
def test_it_refuses_what_this_release_has_written(release, tmp_path, change):
    path = tmp_path / "old.db"
    with release(path) as connected:
        connected.executescript(OLD_SCHEMA + "BEGIN")
        for statement in ANY_USE:
            connected.execute(statement).fetchall()
        connected.execute("COMMIT")
        with closing(connect(path)) as db:
            db.executescript(CHANGES[change])
        before = path.read_bytes()
        with release(path) as fresh:
            for db in connected, fresh:
                for statement in ANY_USE * 2:
                    with pytest.raises(sqlite3.DatabaseError, match="format 3"):
                        db.execute(statement).fetchall()
        assert path.read_bytes() == before
        assert connected.execute("SELECT count(*) FROM apart").fetchall() == [(0,)]


def test_it_goes_on_writing_while_this_release_reads(release, tmp_path):
    with release(tmp_path / "old.db") as old, closing(connect(tmp_path / "old.db")) as new:
        old.executescript(OLD_SCHEMA)
        for t in range(3, 40):
            old.execute("INSERT INTO s VALUES (?, ?)", (t, t))
            for query in ("SELECT total FROM v",
                          "SELECT value FROM range_over('s', 'sum(x)', 'before = 9')"):
                assert new.execute(query).fetchall()[-1] == (sum(range(max(0, t - 9), t + 1)),)
        new.execute("INSERT INTO s VALUES (40, 0)")
        assert not problems(new)


@pytest.mark.parametrize("options", ["delay = 5", "delay = 9, cutoff = 2", "delay = 4, emit = once",
                                     "emit = final, after = 3", "delay = 4, keep_results = 20"])
def test_results_that_it_had_not_shown_go_on(release, tmp_path, options):
    schema = f"""CREATE TABLE sent(op, t, total); CREATE VIRTUAL TABLE s USING range_stream(
        k INTEGER, t INTEGER, x INTEGER, key = k, time = t, grace = 8, key_lag = 3);
        {NEW_VIEW}(s, sum(x) AS total, before = 9, sink = sent, {options});"""
    rows = [f"INSERT INTO s VALUES ({i % 3}, {i - i * i % 7}, {i});" for i in range(80)]
    with release(tmp_path / "old.db") as old:
        old.executescript("PRAGMA synchronous = off;" + schema + "".join(rows[:40]))
    with closing(connect(tmp_path / "old.db")) as db, closing(connect()) as new:
        db.executescript("PRAGMA synchronous = off;" + "".join(rows[40:]))
        new.executescript(schema + "".join(rows))
        for query in "SELECT _status, * FROM w", "SELECT * FROM sent ORDER BY 1, 2, 3":
            assert db.execute(query).fetchall() == new.execute(query).fetchall()
        assert not problems(db)


def test_a_views_own_function_keeps_its_meaning(release, tmp_path):
    with release(tmp_path / "old.db") as db:
        db.create_aggregate("rate", 1, Mine)
        db.executescript(f"{OLD_SCHEMA} {NEW_VIEW}(s, rate(x) AS r, before = 9)")
    with closing(connect(tmp_path / "old.db")) as db:
        with pytest.raises(sqlite3.OperationalError, match="rate"):
            db.execute(WRITE)
        db.create_aggregate("rate", 1, Mine)
        db.executescript(f"{WRITE}; UPDATE s SET x = 5 WHERE t = 1")
    with closing(connect(tmp_path / "old.db")) as db:
        db.create_aggregate("rate", 1, Mine)
        db.execute("INSERT INTO s VALUES (4, 4)")
        assert db.execute("SELECT r FROM w").fetchall() == [("mine",)] * 4
        assert not problems(db)
