"""Look-ups need no scan, and expired rows free their space. Work is counted, never timed."""

import re
from contextlib import closing

import pytest
from support import connect

ROWS = 40_000


def fill(db, first, last):
    db.execute(f"""
        WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last})
        INSERT INTO s SELECT 'id' || i, 'k' || (i % 4), i, i FROM n""")


def create(db, stream_options="", view_options=""):
    db.executescript(f"""
        PRAGMA synchronous = off;
        CREATE VIRTUAL TABLE s USING range_stream(id TEXT, k TEXT, t INTEGER, x INTEGER,
            key = k, time = t, unique = id {stream_options});
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 8 {view_options})""")


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    with closing(connect(tmp_path_factory.mktemp("big") / "test.db")) as db:
        create(db)
        fill(db, 1, ROWS)
        db.execute("PRAGMA trusted_schema = on")
        yield db


def has_progress_handler(db):
    return ("OMIT_PROGRESS_CALLBACK",) not in db.execute("PRAGMA compile_options").fetchall()


def run_counting_steps(db, query):
    """Its rows, and the steps of SQLite's machine, with those that read the shadow tables."""
    steps = []
    db.set_progress_handler(lambda: steps.append(1), 1)
    try:
        return db.execute(query).fetchall(), len(steps)
    finally:
        db.set_progress_handler(None, 0)


@pytest.mark.parametrize("table", ["s", "v"])
@pytest.mark.parametrize("clause, times", [
    ("rowid = 20001", [20001]),
    ("id = 'id20001'", [20001]),
    ("id IN ('id5', 'id30000') ORDER BY t", [5, 30000]),
    ("k = 'k1' AND _time BETWEEN 20000 AND 20008 ORDER BY t", [20001, 20005]),
    ("k = 'k1' AND t > 20001 AND t <= 20005", [20005]),
    ("k = 'k1' ORDER BY _time DESC LIMIT 1", [ROWS - 3]),
    ("k = 'k1' ORDER BY t LIMIT 2", [1, 5]),
    ("k = 'k1' AND t < 20000 ORDER BY t DESC LIMIT 1", [19997]),
])
def test_look_up(table, clause, times, big):
    rows, steps = run_counting_steps(big, f"SELECT t FROM {table} WHERE {clause}")
    assert rows == [(time,) for time in times]
    assert steps < ROWS / 20
    assert steps > 0 or not has_progress_handler(big)


@pytest.mark.parametrize("clause, count, most_read", [
    ("anchor = 20001", 1, 100), ("key = 'k1'", ROWS // 4, ROWS // 2)])
def test_range_over_reads_only_the_rows_it_needs(clause, count, most_read, big):
    read = []
    big.create_function("seen", 1, read.append)
    query = "SELECT count(value) FROM range_over('s', 'count(seen(x))', 'before = 8')"
    assert big.execute(f"{query} WHERE {clause}").fetchone() == (count,)
    assert 0 < len(read) <= most_read


@pytest.mark.parametrize("join", [
    "plain CROSS JOIN {}", "{} CROSS JOIN plain", "plain LEFT JOIN {}"])
def test_range_over_joined_to_its_table_computes_once(join, db):
    read = []
    db.create_function("seen", 1, read.append)
    db.executescript("PRAGMA trusted_schema = on; CREATE TABLE plain(t INTEGER)")
    db.executemany("INSERT INTO plain VALUES (?)", [(i,) for i in range(200)])
    tables = join.format("range_over('plain', 'count(seen(t))', 'time = t, before = 50')")
    query = f"SELECT count(value) FROM {tables} ON anchor = plain.rowid"
    assert db.execute(query).fetchone() == (200,)
    assert sorted(read) == list(range(200))


def test_expired_rows_and_removed_results_free_their_space(tmp_path):
    sizes = []
    with closing(connect(tmp_path / "test.db")) as db:
        create(db, ", retention = 5000", ", cutoff = 10, keep_results = 1000")
        for first in range(0, 120_000, 2000):
            fill(db, first, first + 1999)
            sizes.append(sum(file.stat().st_size for file in tmp_path.iterdir()))
    assert sizes[-1] < 1.5 * sizes[len(sizes) // 3]


@pytest.mark.parametrize("options", ["before = 8", "every = 8", "gap = 1"])
def test_a_coarse_progress_handler_is_called_while_a_table_is_computed(options, db):
    """Reading the table calls it too, so only the calls during a look for an interrupt count."""
    if not has_progress_handler(db):
        pytest.skip("this SQLite is built without progress handlers")
    db.execute(f"""CREATE TABLE source AS
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
        SELECT i AS t FROM n""")
    statements, calls = [""], []
    db.set_trace_callback(statements.append)
    db.set_progress_handler(lambda: calls.append(statements[-1]), 1000)
    db.execute(f"SELECT 1 FROM range_over('source', 'count(*)', 'time = t, {options}') LIMIT 1")
    assert sum(re.fullmatch(r"(-- )?SELECT 1(, 1)*", call) is not None for call in calls) >= 2


@pytest.mark.parametrize("table", ["s", "v"])
@pytest.mark.parametrize("clause, times", [
    ("WHERE id BETWEEN 'id20001' AND 'id20003' ORDER BY id", [20001, 20002, 20003]),
    ("WHERE id > 'id39998' ORDER BY id LIMIT 2", [39999, 4]),
    ("ORDER BY id DESC LIMIT 2", [9999, 9998]),
])
def test_bounds_and_order_on_a_unique_column(table, clause, times, big):
    query = f"SELECT t FROM {table} {clause}"
    big.execute(query).fetchall()  # which sorts the values of each run
    rows, steps = run_counting_steps(big, query)
    assert rows == [(time,) for time in times]
    assert steps < ROWS / 20


@pytest.mark.parametrize("first, level", [
    (1, "SELECT time AS t, value AS x FROM range_over('{}', 'sum(seen(x))', '{}')"),
    ("a", "SELECT time AS t, value AS x FROM range_over('{}', 'max(seen(x) || x)', '{}')"),
    (1, "SELECT 1 AS t, value AS x FROM range_at('{}', 'sum(seen(x))', '{}', NULL, 1)"),
])
def test_nested_queries_compute_each_level_once(first, level, db):
    read = []
    db.create_function("seen", 1, lambda x: read.append(x) or ("" if x == "a" else x))
    db.executescript("PRAGMA trusted_schema = on; CREATE TABLE n0(t INTEGER, x)")
    db.execute("INSERT INTO n0 VALUES (1, ?)", [first])
    for i in range(8):
        db.execute(f"CREATE VIEW n{i + 1} AS {level.format(f'n{i}', 'time = t, before = 1')}")
    assert db.execute("SELECT x FROM n8").fetchall() == [(first,)]
    assert len(read) <= 16


def test_a_nested_query_sees_what_was_written_since_the_last(db):
    def add_and_count():
        db.execute("INSERT INTO plain VALUES (1)")
        counts.append(db.execute(f"SELECT count(*) FROM {over.format('plain')}").fetchone()[0])
        return 1
    counts, over = [], "range_over('{}', 'count(*)', 'time = t, before = 1')"
    db.create_function("add_and_count", 0, add_and_count)
    db.executescript("""PRAGMA trusted_schema = on; CREATE TABLE plain(t INTEGER);
        CREATE VIEW writing AS SELECT add_and_count() + add_and_count() AS t""")
    db.execute(f"SELECT * FROM {over.format('writing')}").fetchall()
    assert len(counts) > 1 and counts == list(range(1, len(counts) + 1))


@pytest.mark.parametrize("bounds", ["[)", "(]"])
def test_a_rolling_distinct_count_does_not_go_through_its_windows(bounds, db):
    """Moving through many rows looks for an interrupt, so those looks stand for the work."""
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, count(DISTINCT x) AS n,
            every = 1500, size = 6000, bounds = '{bounds}')""")
    rows = [(t, t * t % 2003) for t in range(6010)] + [(6005, -1), (6002, 4), (6010, -1)]
    db.execute("BEGIN")
    db.executemany("INSERT INTO s VALUES (?, ?)", rows[:-6])
    db.execute("COMMIT")
    statements = []
    db.set_trace_callback(statements.append)
    for row in rows[-6:]:
        db.execute("INSERT INTO s VALUES (?, ?)", row)
    db.set_trace_callback(None)
    assert sum(re.fullmatch(r"(-- )?SELECT 1(, 1)*", sql) is not None for sql in statements) < 20
    for start, count in db.execute("SELECT window_start, n FROM v").fetchall():
        assert count == len({x for t, x in rows if 0 <= t - start - (bounds == "(]") < 6000})
