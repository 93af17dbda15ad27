"""Every built-in, with and without FILTER, against exact arithmetic."""

from contextlib import closing
from decimal import Decimal, localcontext
from math import inf
from random import Random

import pytest
from support import connect

from . import exact, history
from .exact_series import HOLDING, SERIES, Frame, range_frame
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
    "a counter": lambda rng: rng.choice([2**62, 2**62, 0]) + rng.randrange(9),
    "near 2^63": lambda rng: rng.choice(
        [INT64_MAX - rng.randrange(3), INT64_MIN + rng.randrange(3), rng.randrange(-2, 3)]),
}
BUILT_INS = exact.BUILT_INS | SERIES
CALLS = [(call, filtered) for call in BUILT_INS for filtered in (False, True)]
OUTPUTS = [call + " FILTER (WHERE chosen)" * filtered for call, filtered in CALLS]


def random_values(rng, kind, count):
    def value():
        return None if rng.random() < 0.1 else VALUES[kind](rng)

    return [(value(), value(), rng.choice([1, 1, 1, 0, None])) for _ in range(count)]


def wanted(call, points, frame=Frame()):
    return BUILT_INS[call](points, *[frame] * (BUILT_INS[call] in HOLDING.values()))


def check_result(got, rows):
    """The range holds no value in. A row that FILTER rejects may still end its span."""
    everything = [exact.Point(*row.value[:2], row.time) for row in rows]
    chosen = [point for point, row in zip(everything, rows) if row.value[2]]
    blanked = [point if row.value[2] else point._replace(x=None)
               for point, row in zip(everything, rows)]
    for (call, filtered), value in zip(CALLS, got, strict=True):
        points = everything if not filtered else blanked if call in SERIES else chosen
        want = wanted(call, points)
        assert exact.accepts(want, value), f"{call} over {points} is {value}, not {want}"


@seeds(3)
@pytest.mark.parametrize("kind", VALUES)
def test_view(seed, kind, db):
    rng = Random(f"{kind} {seed}")
    options = history.random_view(rng) if seed else {"rows_before": 6}
    options.setdefault("oldest_rows", 1000)  # so it holds no value in; test_held.py has that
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


MERGED = [call for call in BUILT_INS
          if not call.startswith(("count(DISTINCT", "median", "percentile", "mode", "top_k"))]


@seeds(1)
@pytest.mark.parametrize("kind", VALUES)
def test_wide_range_on_new_connections(seed, kind, tmp_path):
    """With nothing cached, the middle of a range comes from stored partial aggregates."""
    rng = Random(f"{kind} {seed}")
    points = [exact.Point(x, y, 2 * i) for i, (x, y, _) in enumerate(random_values(rng, kind, 260))]
    outputs = ", ".join(MERGED)
    with closing(connect(tmp_path / "a.db")) as db:
        db.executescript(f"""
            CREATE VIRTUAL TABLE s USING range_stream(x, y, t INTEGER, time = t);
            CREATE VIRTUAL TABLE v USING range_view(s, {outputs}, before = 400); BEGIN""")
        db.executemany("INSERT INTO s VALUES (?, ?, ?)", points)
        db.commit()
    for time in 521, 475, 523:
        points.append(exact.Point(VALUES[kind](rng), VALUES[kind](rng), time))
        with closing(connect(tmp_path / "a.db")) as db:
            db.execute("INSERT INTO s VALUES (?, ?, ?)", points[-1])
            got = db.execute("SELECT * FROM v WHERE t = ?", [time]).fetchone()[1:]
        points.sort(key=lambda point: point.time)
        members = [point for point in points if time - 400 <= point.time <= time]
        for call, value in zip(MERGED, got, strict=True):
            want = wanted(call, members, range_frame(points, time, 400, 0))
            assert exact.accepts(want, value), f"{call} at {time} is {value}, not {want}"


TIMES = {
    "nanoseconds since 1970": lambda time: 1_700_000_000_123_456_789 + time * 3,
    "before 1970": lambda time: time * 999_999_937 - 10**11,
    "long silences": lambda time: time + time // 25 * 1000 + time // 60 * 10**15,
    "all of 64 bits": lambda time: time + (INT64_MIN + 500 if time < 40 else INT64_MAX - 2000),
}


@seeds(1)
@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("kind", ["reals of any size", "spikes", "infinities"])
def test_any_times(seed, kind, times, db):
    rng = Random(f"{kind} {times} {seed}")
    ranges = history.feed(rng, db, "x, y, chosen", random_values(rng, kind, 50), SERIES,
                          {"rows_before": rng.choice([3, 20])}, TIMES[times])
    for result, (_, rows) in zip(db.execute("SELECT * FROM v"), ranges, strict=True):
        points = [exact.Point(*row.value[:2], row.time) for row in rows]
        for (call, meaning), value in zip(SERIES.items(), result[1:], strict=True):
            assert exact.accepts(meaning(points), value), f"{call} over {points} is {value}"


@seeds(2)
@pytest.mark.parametrize("kind", VALUES)
def test_calls_that_mention_the_anchor(seed, kind, db):
    """These read each range afresh, so they take another route to the same answers."""
    rng = Random(f"{kind} {seed}")
    outputs = [f"{call} FILTER (WHERE {'chosen' if filtered else 'true'} AND anchor.rowid)"
               for call, filtered in CALLS]
    ranges = history.feed(rng, db, "x, y, chosen", random_values(rng, kind, 12), outputs,
                          {"rows_before": 7})
    for result, (_, rows) in zip(db.execute("SELECT * FROM v"), ranges, strict=True):
        check_result(result[1:], rows)


def test_long_decays_do_not_drift(db):
    """A factor that was rounded and then applied at each row would be off by about 1e-11."""
    count = 100_000
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x REAL, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, 25000), ema(x, 99999), before = {count});
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO s SELECT i, i = 1 FROM n""")
    with localcontext(prec=50):
        fade = Decimal(2) ** (Decimal(-1) / 25000)
        wanted = [fade ** (count - 1) * (1 - fade) / (1 - fade ** count),
                  (1 - Decimal(2) / 100_000) ** (count - 1)]
    got = db.execute(f"SELECT * FROM v WHERE rowid = {count}").fetchone()[1:]
    assert got == pytest.approx([float(value) for value in wanted], rel=1e-14, abs=0)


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
