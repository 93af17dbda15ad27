"""Limits are refused quickly, by name and figure, and memory stays bounded, all within 1 GiB."""

import os
import resource
import sqlite3
import time

import pytest

import workload
from buffer_files import create_sealed
from children import in_child
from workload import one, opened

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
STREAM = "CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, x, key = k, time = t)"


def capped(function, *arguments):
    def run():
        # AddressSanitizer reserves terabytes before the test starts.
        if "asan" not in os.environ.get("LD_PRELOAD", ""):
            resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))
        return function(*arguments)

    return in_child(run)


def columns(count):
    names = "".join(f"c{number}, " for number in range(count - 1))
    return f"CREATE VIRTUAL TABLE wide USING range_stream({names}t INTEGER, time = t)"


def view(outputs):
    return f"CREATE VIRTUAL TABLE v USING range_view(s, {outputs}, before = 5)"


def over(outputs, options="before = 5"):
    return "SELECT * FROM range_over('s', ?, ?)", outputs, options


def outputs(count):
    return ", ".join(f"sum(x + {number}) AS o{number}" for number in range(count))


def nested(levels):
    return f"sum({'(' * levels}x{')' * levels})"


NESTING = r"100 levels|parser stack overflow|too large|Recursion limit"
REFUSED = {
    "a row": (r"row.*16 MiB", "INSERT INTO s VALUES ('a', 1, zeroblob(?))", 16 * MIB + 1),
    "a huge row": (r"row.*16 MiB", "INSERT INTO s VALUES ('a', 1, zeroblob(?))", 900 * MIB),
    "a key": (r"key.*64 KiB", "INSERT INTO s VALUES (?, 1, 1)", "k" * (64 * KIB + 1)),
    "columns": (r"columns.*500", columns(501)),
    "many columns": (r"columns.*500", columns(1500)),
    "outputs": (r"outputs.*100", view(outputs(101))),
    "outputs of range_over": (r"outputs.*100", *over(outputs(2000))),
    "a view's definition": (r"definition.*64 KiB", view(f"max('{'x' * 64 * KIB}') AS y")),
    "a stream's definition": (r"definition.*64 KiB", columns(2).replace("c0", "c" * 64 * KIB)),
    "the outputs' length": (r"definition.*64 KiB", *over("count(*)" + " " * 8 * MIB)),
    "the options' length": (r"definition.*64 KiB", *over("count(*)", "before=1," * MIB)),
    "nesting in a view": (NESTING, view(nested(101))),
    "nesting": (NESTING, *over(nested(101))),
    "deep nesting": (NESTING, *over(nested(30000))),
    "nested calls": (NESTING, *over(f"{'abs(' * 10000}count(*){')' * 10000}")),
    "a long chain": (NESTING, *over(f"sum(x{' + x' * 10000})")),
    "many signs": (NESTING, *over(f"sum({'- ' * 20000}x)")),
}


def refuse(path, pattern, sql, *parameters):
    with opened(path) as db:
        db.executescript(f"{STREAM}; INSERT INTO s VALUES ('a', 0, 0)")
        # Processor time, since a busy machine says nothing about the code.
        started = time.process_time()
        with pytest.raises(sqlite3.DatabaseError, match=pattern):
            db.execute(sql, parameters).fetchall()
        assert time.process_time() - started < 1
        db.execute("INSERT INTO s VALUES ('a', 1, 1)")
        workload.assert_rows(db, "SELECT rowid, t FROM s", [(1, 0), (2, 1)])


@pytest.mark.parametrize("case", REFUSED)
def test_beyond_a_limit(path, case):
    capped(refuse, path, *REFUSED[case])


def test_the_largest_rows_and_keys(path):
    def run():
        key, blob = "k" * (64 * KIB), os.urandom(16 * MIB - 65 * KIB)
        with opened(path) as db:
            db.executescript(f"{STREAM}; {view('count(*) AS n, first(x) AS oldest')}")
            db.executemany("INSERT INTO s VALUES (?, ?, ?)", [(key, 2, b"small"), (key, 1, blob)])
        with opened(path) as db:
            found = db.execute("SELECT n, oldest = ? FROM v WHERE k = ? ORDER BY _time",
                               (blob, key))
            assert found.fetchall() == [(1, 1), (2, 1)]

    capped(run)


def test_the_most_columns_and_outputs(path):
    def run():
        with opened(path) as db:
            db.executescript(f"{STREAM}; {columns(500)}; {view(outputs(100))}")
            db.execute(f"INSERT INTO wide VALUES ({', '.join('?' * 500)})", range(500))
            db.execute("INSERT INTO s VALUES ('a', 1, 1), ('a', 2, 2)")
        with opened(path) as db:
            workload.assert_rows(db, "SELECT * FROM wide", [range(500)])
            workload.assert_rows(db, "SELECT * FROM v WHERE rowid = 2",
                                 [("a", 2, *range(3, 203, 2))])

    capped(run)


def test_nesting_that_every_sqlite_accepts(empty):
    empty.executescript(f"{STREAM}; {view(nested(30) + ' AS y')}; INSERT INTO s VALUES ('a', 1, 4)")
    assert one(empty, "SELECT y FROM v") == 4


def test_ordinary_work_on_many_databases_at_once(folder):
    """Each buffer is mapped into memory, so a generous map would soon use up the cap."""
    def run():
        paths = [folder / f"{number}.db" for number in range(12)]
        connections = [workload.connect(path) for path in paths if create_sealed(path)]
        for db in connections:
            workload.verify_and_extend(db)

    capped(run)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["n % 10", "n"], ids=["few keys", "a key for each row"])
def test_memory_does_not_grow_with_the_transaction(path, key):
    def run():
        with opened(path) as db:
            db.executescript(f"{STREAM}; {view('count(*) AS n')}")
            assert one(db, f"PRAGMA hard_heap_limit = {40 * MIB}") == 40 * MIB
            db.execute(f"""
                WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series LIMIT ?)
                INSERT INTO s SELECT {key}, n, zeroblob(5000) FROM series""", (rows,))
            return one(db, "SELECT sum(n) FROM v")

    rows = 16000
    assert capped(run) == rows


@pytest.mark.parametrize("text", ["2023-02-31", "2023-02-29 10:00", "now", "9" * MIB, "\0"],
                         ids=["February 31", "February 29", "now", "long", "NUL"])
def test_times_that_sqlites_own_parser_might_let_through(empty, text):
    empty.execute("CREATE VIRTUAL TABLE s USING range_stream(at TEXT, time = at)")
    with pytest.raises(sqlite3.IntegrityError, match="at") as raised:
        empty.execute("INSERT INTO s VALUES (?)", (text,))
    assert len(str(raised.value)) < KIB


def test_the_ends_of_time_and_of_the_floats(empty):
    """Bounds saturate, and a spike leaves no trace, which SQLite's own sliding sum gets wrong."""
    low, high = -2**63, 2**63 - 1
    empty.executescript(f"""{STREAM};
        CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS total, min(x) AS least,
                                                before = {high}, after = {high});""")
    empty.executemany("INSERT INTO s VALUES ('a', ?, ?)", [(low, -1e300), (0, 1.0), (high, 2.0)])
    workload.assert_rows(empty, "SELECT total, least FROM v",
                         [(-1e300, -1e300), (3.0, 1.0), (3.0, 1.0)])
