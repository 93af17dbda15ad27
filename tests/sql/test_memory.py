"""Long work stays near the budget of range_cache_size, by SQLite's own count of its heap."""

import _sqlite3
import ctypes
import sys
from contextlib import closing

import pytest
from support import connect

MIB = 1 << 20
# Windows does not look for a function in the libraries that a module depends on.
SQLITE = "sqlite3.dll" if sys.platform == "win32" else getattr(_sqlite3, "__file__", None)


def stream(name="s", options=""):
    return f"""CREATE VIRTUAL TABLE {name} USING range_stream(k INTEGER, t INTEGER, x,
        key = k, time = t {options});"""


def view(definition, name="v", source="s"):
    return f"CREATE VIRTUAL TABLE {name} USING range_view({source}, count(*) AS n, {definition});"


def insert(rows, values="i % 100, i, 1", name="s"):
    return f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
        INSERT INTO {name} SELECT {values} FROM n;"""


@pytest.fixture
def run(tmp_path, db):
    """Runs a script on a new connection with a budget of 2 MiB. Gives its peak, and an answer."""
    peak = ctypes.CDLL(SQLITE).sqlite3_memory_highwater
    peak.restype = ctypes.c_int64
    if db.execute("SELECT range_cache_size()").fetchone()[0] < MIB or not peak(0):
        pytest.skip("it needs the usual sizes, and a SQLite that counts its memory")

    def measure(script, query="SELECT 1"):
        with closing(connect(tmp_path / "test.db")) as own:
            own.executescript(f"PRAGMA synchronous = off; SELECT range_cache_size({2 * MIB})")
            peak(1)
            before = peak(0)
            own.executescript(script)
            return (peak(0) - before) / MIB, own.execute(query).fetchone()
    return measure


@pytest.mark.parametrize("values", ["i, 5, 1", "1, i * 1000, 1", "1, -i * 1000, 1"])
def test_hopping_windows(values, run):
    run(stream() + view("every = 1, size = 1000"))
    for rounds in 1, 2:
        peak, totals = run(insert(120, values), "SELECT count(*), sum(n) FROM v")
        assert totals == (120_000, rounds * 120_000)
        assert peak < 16


def test_empty_windows(run):
    run(stream() + view("every = 1, fill = 1000"))
    peak, totals = run(insert(200, "1, i * 1000, 1"), "SELECT count(*), sum(n) FROM v")
    assert totals == (199_001, 200)
    assert peak < 16


def test_an_update_of_every_row_and_a_view_made_after_it(run):
    sums = "sum(x) AS total, before = 99"
    run(stream() + insert(200_000) + view(sums))
    for script, name in ("UPDATE s SET x = 2", "v"), (view(sums, "later"), "later"):
        peak, total = run(script, f"SELECT sum(total) FROM {name}")
        assert total == (400_000,)
        assert peak < 24


def test_a_view_on_hopping_windows(run):
    run(stream() + view("every = 1, size = 1000") + view("before = 1", "above", "v"))
    peak, totals = run(insert(200, "i, 5, 1"), "SELECT count(*), sum(n) FROM above")
    assert totals == (200_000, 399_800)
    assert peak < 20


@pytest.mark.parametrize("rows, definition", [(200_000, "before = 99"), (100_000, "every = 100")])
def test_range_check(rows, definition, run):
    run(stream() + insert(rows) + view(definition))
    assert run("SELECT range_check('s')")[0] < 16


@pytest.mark.parametrize("begin, commit", [("", ""), ("BEGIN;", "COMMIT")])
def test_many_streams(begin, commit, run):
    names = [f"s{i}" for i in range(40)]
    run("".join(stream(name) + view("before = 1", f"v{name}", name) for name in names))
    inserts = "".join(insert(2000, "1, i, hex(zeroblob(200)) || i", name) for name in names)
    assert run(begin + inserts + commit)[0] < 20
    reads = " + ".join(f"(SELECT sum(n) FROM v{name} WHERE k = 1)" for name in names)
    peak, total = run(f"SELECT {reads}", f"SELECT {reads}")
    assert total == (40 * 3999,)
    assert peak < 20


def test_more_keys_than_have_room_for_their_clocks(run):
    """Each key's second row is late by its own clock, though not by the one that all share."""
    run(stream(options=", grace = 0, key_lag = 1000000"))
    rows = insert(40_000, "i, 10, 1") + insert(40_000, "i, 9 + i % 2, 1")
    peak, count = run(rows, "SELECT count(*) FROM s")
    assert count == (60_000,)
    assert peak < 16
