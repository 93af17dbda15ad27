"""A progress handler can stop a settle without ending its transaction, which then settles again."""

import random
import sqlite3

import pytest

from workload import opened

STREAMS = """
    CREATE TABLE changes(op, anchor, total);
    CREATE VIRTUAL TABLE s USING range_stream(id INTEGER, k INTEGER, t INTEGER, shop INTEGER,
        v INTEGER, key = k, time = t, unique = id, grace = 12 {0});
    CREATE VIRTUAL TABLE other USING range_stream(id INTEGER, k INTEGER, t INTEGER, shop INTEGER,
        v INTEGER, key = k, time = t, unique = id, grace = 12 {0});
    CREATE VIRTUAL TABLE next USING range_stream(k INTEGER, window_start INTEGER, total INTEGER,
        key = k, time = window_start);"""
VIEWS = {
    "rows": "before = 9, after = 2, cutoff = 3, sink = changes",
    "once": "before = 9, delay = 2, emit = once, sink = changes",
    "another key": "key = shop, rows_before = 3, before = 9, cutoff = 3, sink = changes",
    "deferred": "before = 9, after = 2, delay = 5, cutoff = 4, sink = changes",
    "removed": "before = 9, after = 2, cutoff = 3, keep_results = false",
    "windows": "every = 4, size = 8, cutoff = 2, sink = changes",
    "windows on another key": "key = shop, every = 5, delay = 3, cutoff = 2, sink = changes",
    "filled windows": "every = 2, fill = 8, cutoff = 2, sink = changes",
    "sessions": "gap = 2, cutoff = 3, sink = changes",
    "deferred sessions": "gap = 2, size = 9, cutoff = 3, emit = final, sink = changes",
    "chain": "every = 5, cutoff = 2, emit = final, sink = next",
    "join": "from = other, before = 9, after = 2, cutoff = 3, sink = changes",
    "deferred join": "from = other, key = shop, before = 9, cutoff = 3, emit = final,"
                     " sink = changes",
}
CASES = [(name, "") for name in VIEWS] + [
    (name, ", key_lag = 4") for name, options in VIEWS.items() if "key" not in options]
EVERYTHING = [
    "SELECT *, _status FROM v",
    "SELECT * FROM range_stats('v') WHERE name NOT LIKE 'cache%'",
    "SELECT op, total FROM changes",
    "SELECT * FROM next",
    "SELECT range_check('s')",
]


def write(db, first, last):
    """Rows and corrections, many of them too late for the view."""
    for id in range(first, last):
        rng = random.Random(id)
        table = rng.choice(["s", "s", "other"])
        db.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?)",
                   (id, rng.randrange(3), id - rng.choice([0, 0, 2, 9]), rng.randrange(3), id))
        target = id - rng.randrange(12)
        if id % 3 == 0:
            db.execute(f"UPDATE {table} SET v = v + 1000, shop = ? WHERE id = ?",
                       (rng.choice([0, 1, None]), target))
        if id % 7 == 0:
            db.execute(f"DELETE FROM {table} WHERE id = ?", (target,))


def read_view(db, stop_at):
    """Returns how often the handler was called."""
    calls = []
    db.set_progress_handler(lambda: calls.append(1) or len(calls) == stop_at, 1)
    try:
        db.execute("SELECT 1 FROM v LIMIT 1").fetchall()
    except sqlite3.OperationalError as error:
        assert str(error).endswith("interrupted")
    db.set_progress_handler(None, 0)
    return len(calls)


def go_on(db, more):
    """False if the interrupt came between two writes, so that the transaction cannot commit."""
    try:
        write(db, 72, 72 + more)
        db.execute("COMMIT")
    except sqlite3.OperationalError as error:
        assert error.sqlite_errorcode == sqlite3.SQLITE_ABORT_ROLLBACK
        db.rollback()
        return False
    return True


def show(db):
    return [sorted(db.execute(query), key=repr) for query in EVERYTHING]


def outcome(image, stop_at, more):
    """All that shows after the commit, or None if the interrupt cost the transaction."""
    with opened(":memory:") as db:
        db.deserialize(image)
        write(db, 40, 42)
        before = show(db)
        db.execute("BEGIN")
        write(db, 42, 72)
        calls = read_view(db, stop_at)
        if not db.in_transaction or not go_on(db, more):
            assert show(db) == before
            return None, calls
        return show(db), calls


def image_of(kind, stream_options):
    with opened(":memory:") as db:
        db.executescript(STREAMS.format(stream_options))
        db.execute(f"CREATE VIRTUAL TABLE v USING range_view(s, sum(v) AS total, {VIEWS[kind]})")
        db.execute("CREATE VIRTUAL TABLE later USING range_view(s, count(*), before = 3)")
        write(db, 0, 40)
        return db.serialize()


@pytest.mark.slow
def test_deferred_windows_that_are_ahead_of_their_stream_ripen_with_all_their_rows():
    image = image_of("deferred sessions", ", key_lag = 4")
    right, calls = outcome(image, None, 6)
    for stop_at in range(calls // 2, calls, 11):
        assert outcome(image, stop_at, 6)[0] in (None, right), f"stopped at {stop_at}"


@pytest.mark.parametrize("kind, stream_options", CASES)
def test_an_interrupted_settle_is_repeated(kind, stream_options, rng, scale, counts):
    image = image_of(kind, stream_options)
    repeated = 0
    for more in 0, 6:
        right, calls = outcome(image, None, more)
        assert right[-1] == [("ok",)]
        stride = calls // scale(12, 400) + 1
        for stop_at in range(1 + rng.randrange(stride), calls, stride):
            found, _ = outcome(image, stop_at, more)
            assert found is None or found == right, f"stopped at {stop_at}, with {more} rows after"
            repeated += found is not None
    assert repeated
    counts["settles interrupted and repeated"] += repeated
