"""Sketches against exact answers, their layout, and what they refuse."""

import math
import random
import sqlite3
import statistics

import pytest


def sketch(db, call, values, declared=""):
    db.executescript(f"DROP TABLE IF EXISTS t; CREATE TABLE t(n INTEGER, x {declared})")
    db.executemany("INSERT INTO t VALUES (0, ?)", [(value,) for value in values])
    return one(db, f"SELECT value FROM range_over('t', '{call}(x)', 'time = n, every = 1, x "
                   f"{declared or 'BLOB'}')")


def one(db, sql, *parameters):
    return db.execute(sql, parameters).fetchone()[0]


def merge(db, sketches):
    return one(db, "SELECT range_merge(column1) FROM (VALUES " + ", ".join(["(?)"] * len(sketches))
               + ")", *sketches)


@pytest.mark.parametrize("count", [1, 2, 127, 128])
def test_few_distinct_values_are_counted_exactly_in_few_bytes(db, count):
    blob = sketch(db, "distinct_sketch", [None] + [f"user{i}" for i in range(count)] * 2)
    assert one(db, "SELECT range_estimate(?)", blob) == count
    assert len(blob) <= 7 + 8 * count


@pytest.mark.parametrize("declared, values, count", [
    ("BLOB", [1, 1.0, "1", b"1", 1.5, 0, -0.0, "\0" * 8, bytes(8)], 7),
    ("TEXT COLLATE NOCASE", ["a", "A", "a ", "b"], 3)])
def test_values_are_distinct_as_in_sql(db, declared, values, count):
    blob = sketch(db, "distinct_sketch", values, declared)
    assert one(db, "SELECT range_estimate(?)", blob) == count
    assert one(db, "SELECT count(DISTINCT x) FROM t") == count


@pytest.mark.parametrize("count, windows", [(129, 40), (2000, 40), (40_000, 5)])
def test_the_standard_error_of_a_distinct_count_is_within_a_percent(db, count, windows):
    db.execute(f"""CREATE VIEW t AS WITH RECURSIVE n(i) AS (
        SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {count * windows}) SELECT i FROM n""")
    found = db.execute("SELECT range_estimate(value), value FROM "
                       f"range_over('t', 'distinct_sketch(i)', 'time = i, every = {count}')")
    estimates, blobs = zip(*found)
    assert math.sqrt(statistics.mean((n / count - 1) ** 2 for n in estimates)) <= 0.01
    whole = merge(db, blobs)
    assert one(db, "SELECT range_estimate(?)", whole) == pytest.approx(count * windows, rel=0.025)
    assert len(whole) <= 16384 and len(blobs[0]) <= 3 * count


@pytest.mark.parametrize("draw", [
    lambda rng: rng.lognormvariate(3, 2), lambda rng: rng.randrange(-200, 200),
    lambda rng: rng.choice([-1, 0, 1]) * 10 ** rng.uniform(-300, 308),
    lambda rng: rng.choice([math.inf, -math.inf, 1.7976931348623157e308, 2 ** 63 - 1])])
def test_every_percentile_is_within_a_percent(db, draw):
    rng = random.Random(1)
    numbers = sorted(draw(rng) for _ in range(3001))
    blob = sketch(db, "quantile_sketch", rng.sample(numbers, len(numbers)))
    for percent in range(101):
        assert one(db, "SELECT range_estimate(?, ?)", blob, percent) == pytest.approx(
            numbers[percent * 30], rel=0.0079, abs=0)


@pytest.mark.parametrize("call", ["distinct_sketch", "quantile_sketch"])
@pytest.mark.parametrize("count", [100, 129, 3000])
def test_a_union_in_any_order_is_the_sketch_of_all_the_values(db, call, count):
    rng = random.Random(count)
    values = rng.sample(range(-10 ** 6, 10 ** 6), count)
    cuts = [0, 1, 60, count - 5, count]
    parts = [sketch(db, call, values[low:high]) for low, high in zip(cuts, cuts[1:])] + [None]
    whole = sketch(db, call, values)
    for _ in range(5):
        rng.shuffle(parts)
        assert merge(db, [merge(db, parts[:2]), *parts[2:]]) == whole


@pytest.mark.parametrize("call", ["distinct_sketch", "quantile_sketch"])
def test_what_leaves_a_range_leaves_no_trace(db, call):
    """The ranges grow past the exact form, and shrink back to it."""
    rng = random.Random(2)
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, {call}(x) AS sketch, before = 200);
        CREATE VIRTUAL TABLE parts USING range_stream(t INTEGER, sketch, time = t);
        CREATE VIRTUAL TABLE unions USING range_view(parts, range_merge(sketch) AS whole,
          rows_before = 2)""")
    rows = [(t, rng.randrange(5000 if t // 300 % 2 else 40)) for t in range(1000)]
    db.executemany("INSERT INTO s VALUES (?, ?)", rows)
    db.execute("INSERT INTO parts SELECT t, sketch FROM v WHERE t % 50 = 0")
    for t in range(100, 1000, 50):
        found = dict(db.execute("SELECT t, sketch FROM parts WHERE t BETWEEN ?1 - 100 AND ?1", [t]))
        assert found[t] == sketch(db, call, [x for _, x in rows[max(0, t - 200):t + 1]])
        assert one(db, "SELECT whole FROM unions WHERE t = ?", t) == merge(db, list(found.values()))


def test_the_layout_is_fixed(db):
    assert sketch(db, "distinct_sketch", [1, "a"]).hex() == (
        "72736b0101022e79db643559bc2f20a7376f99d0f6d2")
    assert sketch(db, "quantile_sketch", [0, 1, 1]).hex() == "72736b010302c1ff0701c0ff0302"


def test_no_values_give_null(db):
    assert sketch(db, "distinct_sketch", [None]) is sketch(db, "quantile_sketch", [None]) is None
    assert db.execute("SELECT range_merge(NULL), range_estimate(NULL), range_estimate(NULL, 5)"
                      ).fetchone() == (None, None, None)


def test_anything_else_is_refused(db):
    distinct, quantile = (sketch(db, f"{kind}_sketch", range(200))
                          for kind in ("distinct", "quantile"))
    for sql, parameters, message in [
            ("range_estimate(?)", ["text"], "not a sketch"),
            ("range_estimate(?)", [distinct[:-1]], "not a sketch"),
            ("range_estimate(?, 5)", [quantile + b"\0"], "not a sketch"),
            ("range_estimate(?, 5)", [distinct], "no percentiles"),
            ("range_estimate(?)", [quantile], "give a percentage"),
            ("range_estimate(?, 101)", [quantile], "from 0 to 100, not 101"),
            ("range_merge(?)", [b""], "not a sketch"),
            ("range_merge(column1) FROM (VALUES (?), (?))", [distinct, quantile], "be merged")]:
        with pytest.raises(sqlite3.OperationalError, match=message):
            one(db, f"SELECT {sql}", *parameters)


def test_a_bad_sketch_spoils_only_the_ranges_that_hold_it(db):
    good = sketch(db, "distinct_sketch", [1])
    db.executescript("""CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, range_merge(x), before = 1)""")
    db.executemany("INSERT INTO s VALUES (?, ?)", enumerate([good, "bad", good, good]))
    assert one(db, "SELECT group_concat(_status) FROM v") == "open,error,error,open"


def test_the_applications_own_function_wins(db):
    class Count:
        def step(self, value):
            pass

        def finalize(self):
            return "own"

    for name in "range_merge", "distinct_sketch":
        db.create_aggregate(name, 1, Count)
        assert sketch(db, name, [1]) == "own"
