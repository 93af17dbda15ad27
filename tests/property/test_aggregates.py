"""Every built-in, with and without FILTER, against exact arithmetic."""

from math import inf
from random import Random

import pytest

from . import exact, history
from .generate import INT64_MAX, INT64_MIN, seeds


def rarely(rng, rare):
    return rng.choice(rare) if rng.random() < 0.06 else rng.uniform(-1, 1)


VALUES = {
    "tied integers": lambda rng: rng.randrange(-2, 3),
    "reals of any size": lambda rng: rng.uniform(-1, 1) * 10.0 ** rng.randrange(-8, 12),
    "integers and reals": lambda rng: rng.choice([1, 1.0, 2, 2.0, 0.1, -3, 2**53 + 1, 2.0**53]),
    "equal": lambda rng: 1e9 + 0.1,
    "near 1e9": lambda rng: 1e9 + rng.uniform(-2, 2),
    "infinities": lambda rng: rarely(rng, [inf, inf, -inf]),
    "spikes": lambda rng: rarely(rng, [1e300, -1e300, 1e100]),
    "near 2^63": lambda rng: rng.choice(
        [INT64_MAX - rng.randrange(3), INT64_MIN + rng.randrange(3), rng.randrange(-2, 3)]),
}
CALLS = [(call, filtered) for call in exact.BUILT_INS for filtered in (False, True)]
OUTPUTS = [call + " FILTER (WHERE chosen)" * filtered for call, filtered in CALLS]


def random_values(rng, kind, count):
    def value():
        return None if rng.random() < 0.1 else VALUES[kind](rng)

    return [(value(), value(), rng.choice([1, 1, 1, 0, None])) for _ in range(count)]


def check_result(got, rows):
    everything = [row.value[:2] for row in rows]
    chosen = [row.value[:2] for row in rows if row.value[2]]
    for (call, filtered), value in zip(CALLS, got, strict=True):
        pairs = chosen if filtered else everything
        want = exact.BUILT_INS[call](pairs)
        assert exact.accepts(want, value), f"{call} over (x, y) = {pairs} is {value}, not {want}"


@seeds(3)
@pytest.mark.parametrize("kind", VALUES)
def test_view(seed, kind, db):
    rng = Random(f"{kind} {seed}")
    options = history.random_view(rng) if seed else {"rows_before": 6}
    ranges = history.feed(rng, db, "x, y, chosen", random_values(rng, kind, 60), OUTPUTS, options)
    results = db.execute("SELECT rowid, _status, * FROM v ORDER BY rowid").fetchall()
    assert [row[:2] for row in results] == [(anchor.rowid, "final") for anchor, _ in ranges]
    for result, (_, rows) in zip(results, ranges):
        check_result(result[3:], rows)
    assert db.execute("SELECT range_check('v')").fetchone() == ("ok",)


@seeds(1)
@pytest.mark.parametrize("kind", VALUES)
def test_wide_range(seed, kind, db):
    rng = Random(f"{kind} {seed}")
    values = random_values(rng, kind, 900)
    ranges = history.feed(rng, db, "x, y, chosen", values, OUTPUTS, {"rows_before": 300})
    for anchor, rows in rng.sample(ranges, 3):
        result = db.execute("SELECT * FROM v WHERE rowid = ?", (anchor.rowid,)).fetchone()
        check_result(result[1:], rows)


def test_a_long_float_sum_does_not_drift(db):
    """Adding 0.1 a hundred thousand times, one by one, is off by 2e-12 of the sum."""
    count = 100_000
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x REAL, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS total, before = unbounded);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO s SELECT i, 0.1 FROM n""")
    want = exact.float_sum([0.1] * count)
    for query in (f"SELECT total FROM v WHERE rowid = {count}",
                  f"SELECT value FROM range_at('s', 'sum(x)', 'before = unbounded', 0, {count})"):
        got, = db.execute(query).fetchone()
        assert want.accepts(got), f"{query} is {got}, not {want}"
