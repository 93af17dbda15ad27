"""A view counts each UPDATE or DELETE of a row that lies in a frozen result."""

import random
from math import inf

import pytest

STREAM = "CREATE VIRTUAL TABLE {} USING range_stream(k TEXT, t INTEGER, x, key = k, time = t);"
LATE = "SELECT value FROM range_stats('v') WHERE name = 'late_corrections'"


def late(db):
    return db.execute(LATE).fetchone()[0]


@pytest.fixture
def stream(db):
    db.executescript(STREAM.format("s") + STREAM.format("a") + """
        INSERT INTO a VALUES ('a', 3, 0), ('a', 41, 0);
        INSERT INTO s VALUES ('a', 1, 0), ('a', 2, 0), ('b', 4, 0), ('a', 12, 0), ('a', 40, 0)""")
    return db


@pytest.mark.parametrize("definition, counts", [
    ("s, sum(x), before = 5", [0, 0, 0, 0, 0, 1]),
    ("s, sum(x), before = 5, cutoff = 30", [1, 1, 2, 2, 2, 3]),
    ("s, sum(x), after = 10, cutoff = 20", [1, 2, 3, 3, 4, 5]),
    ("s, sum(x), rows_before = 1, emit = once", [1, 2, 3, 4, 5, 6]),
    ("s, sum(x), before = 5, cutoff = 30, key = ()", [1, 1, 2, 2, 3, 4]),
    ("s, sum(x), every = 10, cutoff = 25", [1, 1, 2, 2, 3, 4]),
    ("s, sum(x), every = 10, size = 20, cutoff = 20", [1, 2, 3, 3, 4, 5]),
    ("s, sum(x), every = 10, cutoff = 25, keep_results = false", [1, 1, 2, 2, 3, 4]),
    ("s, sum(x), gap = 5, cutoff = 25", [1, 1, 2, 2, 3, 4]),
    ("a, sum(x), from = s, before = 5, cutoff = 0", [1, 1, 1, 1, 2, 2]),
    ("a, last(x), from = s, rows_before = 1, cutoff = 0", [0, 0, 0, 0, 1, 1]),
])
def test_each_shape(stream, definition, counts):
    stream.execute(f"CREATE VIRTUAL TABLE v USING range_view({definition})")
    seen = []
    for step in ["UPDATE s SET x = 1 WHERE t = 1", "UPDATE s SET x = 1 WHERE t = 12",
                 "UPDATE s SET x = 1 WHERE t = 4", "UPDATE s SET x = 1 WHERE t = 40",
                 "DELETE FROM s WHERE t = 2",
                 "SELECT range_flush('s'); UPDATE s SET x = 2 WHERE t = 40"]:
        stream.executescript(step)
        seen.append(late(stream))
    assert seen == counts
    stream.executescript("BEGIN; UPDATE s SET x = 9")
    assert late(stream) > counts[-1]
    stream.rollback()
    stream.executescript("SELECT range_forget('s', 'b'); DROP TABLE s")
    assert late(stream) == counts[-1]


@pytest.mark.parametrize("seed", range(40))
def test_time_ranges_against_brute_force(db, seed):
    rng = random.Random(seed)
    before, after, cutoff = rng.choice([0, 4, 30]), rng.choice([0, 3]), rng.choice([0, 6, inf])
    options = f"before = {before}, after = {after}" + f", cutoff = {cutoff}" * (cutoff < inf)
    view = f"CREATE VIRTUAL TABLE v USING range_view(s, sum(x), {options})"
    db.executescript(STREAM.format("s") + view + "; BEGIN")
    rows, clock, flushed, corrections = {}, 0, 0, []
    for step in range(1, 120):
        choice = rng.random()
        if choice < 0.55 or not rows:
            key, time = rng.choice("ab"), clock + rng.randrange(-3, 4)
            rowid = db.execute("INSERT INTO s VALUES (?, ?, 0)", (key, time)).lastrowid
            clock = max(clock, time) if step > 1 else time
            rows[rowid] = key, time
        elif choice < 0.57:
            db.execute("SELECT range_flush('s')").fetchall()
            flushed = max(rows)
        elif choice < 0.62:
            db.commit()
            db.execute("BEGIN")
        else:
            rowid, deletes = rng.choice(list(rows)[-12:]), rng.random() < 0.4
            key, time = rows.pop(rowid) if deletes else rows[rowid]
            db.execute(("DELETE FROM s" if deletes else f"UPDATE s SET x = {step}") +
                       " WHERE rowid = ?", (rowid,))
            corrections.append((rowid, {
                anchor for anchor, (k, t) in rows.items()
                if k == key and t - before <= time <= t + after and
                (anchor <= flushed or clock > t + after + cutoff)}))
    assert late(db) == sum(bool(frozen) for _, frozen in corrections)
    # A new view knows nothing of the rows that were erased.
    db.executescript("DROP TABLE v;" + view)
    assert late(db) == sum(rowid in rows and not frozen.isdisjoint(rows)
                           for rowid, frozen in corrections)
