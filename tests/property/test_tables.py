"""range_over on an ordinary table or view, which is read as if inserted into a new stream."""

from random import Random

from . import generate, oracle
from .checks import quoted, range_over_rows
from .compare import same_rows
from .generate import seeds
from .outputs import Outputs


def wanted_rows(rows, rowids, stream_options, view_options, flush, outputs):
    stream = oracle.Stream(stream_options | {"keep_dropped": len(rows)})
    for rowid, row in zip(rowids, rows):
        stream.last_rowid = rowid - 1
        stream.insert(*row)
    if flush:
        stream.flush()
    dropped = [oracle.Result(row, reason, None) for row, reason, _ in stream.dropped]
    results = oracle.View(view_options).results(stream) + dropped
    return sorted(range_over_rows(results, outputs), key=lambda row: row[0])


def random_query(rng, source, rows, rowids, outputs):
    """A query on the source, and its rows."""
    stream = generate.some_of(rng, grace=[None, None, 0, 4, 30], key_lag=[None, None, 7, 40],
                              require=[None, None, "v"])
    view, flush = generate.view_options(rng, oracle.Stream(stream)), rng.random() < 0.3
    options = quoted({"time": "t", "key": "k", "flush": flush} | stream | view)
    return (f"range_over('{source}', '{outputs.text}', {options})",
            wanted_rows(rows, rowids, stream, view, flush, outputs))


@seeds(80)
def test_table_with_gaps_in_its_rowids(seed, db):
    rng = Random(seed)
    rows, outputs = generate.rows(rng, rng.choice([0, 1, 40, 40, 300])), Outputs(rng)
    rowids = sorted(rng.sample(range(1, 5000), len(rows)))
    # The index covers the table, and must not change the order in which it is read.
    db.executescript("CREATE TABLE source(k TEXT, t INTEGER, v INTEGER, id TEXT);"
                     "CREATE INDEX by_value ON source(v, t, k, id)")
    db.executemany("INSERT INTO source(rowid, k, t, v, id) VALUES (?, ?, ?, ?, ?)",
                   [(rowid, *row) for rowid, row in zip(rowids, rows)])
    call, want = random_query(rng, "source", rows, rowids, outputs)
    columns = f"anchor, key, time, status, {outputs.columns}"
    for tables in (call, f"source CROSS JOIN {call} ON anchor = source.rowid",
                   f"{call} CROSS JOIN source ON anchor = source.rowid"):
        query = f"SELECT {columns} FROM {tables} ORDER BY anchor"
        same_rows(db.execute(query).fetchall(), want, query)


@seeds(30)
def test_view_counts_positions(seed, db):
    rng = Random(seed)
    rows, outputs = generate.rows(rng, 60), Outputs(rng)
    db.executescript("CREATE TABLE stored(k TEXT, t INTEGER, v INTEGER, id TEXT);"
                     "CREATE VIEW source AS SELECT * FROM stored ORDER BY rowid DESC")
    db.executemany("INSERT INTO stored VALUES (?, ?, ?, ?)", rows[::-1])
    call, want = random_query(rng, "source", rows, range(1, 61), outputs)
    query = f"SELECT anchor, key, time, status, {outputs.columns} FROM {call}"
    same_rows(db.execute(query).fetchall(), want, query)


@seeds(30)
def test_numbers_stored_as_text(seed, db):
    rng = Random(seed)
    rows, outputs = generate.rows(rng, 150, start=2**60), Outputs(rng)
    db.execute("CREATE TABLE source(k TEXT, t TEXT, v TEXT, id TEXT)")
    db.executemany("INSERT INTO source VALUES (?, ?, coalesce(?, ''), ?)", rows)
    call, want = random_query(rng, "source", rows, range(1, 151), outputs)
    query = f"SELECT anchor, key, CAST(time AS INTEGER), status, {outputs.columns} FROM {call}"
    same_rows(db.execute(query).fetchall(), want, query)
