"""Tables whose keys have more rows than are computed at once."""

import math
from random import Random

import pytest

from .compare import same_rows

ROWS = 5000
OUTPUTS = "count(*), sum(v), min(v), last(v)"
TIMES = {
    "in order": lambda rng, i: i,
    "with ties": lambda rng, i: i // 150,
    "a little late": lambda rng, i: i - rng.choice([0] * 9 + [rng.randrange(40)]),
    "very late": lambda rng, i: i - rng.choice([0] * 19 + [rng.randrange(i + 1)]),
    "shuffled": lambda rng, i: rng.randrange(ROWS),
    "newest first": lambda rng, i: ROWS - i,
}


def fill(db, order):
    rng = Random(order)
    rows = [(rng.choice("aab"), TIMES[order](rng, i), rng.randrange(-50, 50)) for i in range(ROWS)]
    db.execute("CREATE TABLE source(k TEXT, t INTEGER, v INTEGER)")
    db.executemany("INSERT INTO source VALUES (?, ?, ?)", rows)
    return rng, rows


@pytest.mark.parametrize("order", [
    pytest.param(order, marks=[] if order == "very late" else pytest.mark.slow) for order in TIMES])
@pytest.mark.parametrize("options", [
    "before = 300", "before = unbounded", "before = 20, after = 2500, delay = 30",
    "rows_before = 5, rows_after = 2", "before = 100, after = 10, cutoff = 25, keep_results = 900"])
def test_range_over_gives_what_a_view_would_hold(order, options, db):
    fill(db, order)
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, v INTEGER, key = k, time = t);
        CREATE VIRTUAL TABLE kept USING range_view(s, {OUTPUTS}, {options});
        INSERT INTO s SELECT * FROM source""")
    query = f"""SELECT anchor, status, key, time, value, value2, value3, value4
        FROM range_over('source', '{OUTPUTS}', 'key = k, time = t, {options}')
        WHERE status IN ('open', 'final')"""
    want = db.execute("SELECT rowid, _status, * FROM kept ORDER BY rowid").fetchall()
    assert want
    same_rows(db.execute(query).fetchall(), want, query)


def windows_of(rows, starts_anew, start_of):
    windows, last = [], None
    for k, t, v in sorted(rows):
        if not last or last[0] != k or starts_anew(last[1], t):
            windows.append([k, start_of(t), 0, 0])
        windows[-1][2:] = windows[-1][2] + 1, windows[-1][3] + v
        last = k, t
    return list(map(tuple, windows))


@pytest.mark.parametrize("order", ["very late", "shuffled", "newest first"])
@pytest.mark.parametrize("options, starts_anew, start_of", [
    ("gap = 2", lambda last, t: t - last > 2, lambda t: t),
    ("every = 3", lambda last, t: t // 3 > last // 3, lambda t: t // 3 * 3)], ids=["gap", "every"])
def test_windows_that_never_close_do_not_depend_on_order(order, options, starts_anew, start_of, db):
    _, rows = fill(db, order)
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, v INTEGER, key = k, time = t);
        CREATE VIRTUAL TABLE kept USING range_view(s, count(*) AS n, sum(v) AS total, {options});
        INSERT INTO s SELECT * FROM source WHERE rowid <= {ROWS // 2};
        INSERT INTO s SELECT * FROM source WHERE rowid > {ROWS // 2}""")
    want = windows_of(rows, starts_anew, start_of)
    query = "SELECT key, time, value, value2 FROM range_over(?, 'count(*), sum(v)', ?)"
    assert sorted(db.execute("SELECT k, window_start, n, total FROM kept")) == want
    assert sorted(db.execute(query, ("s", options))) == want
    assert sorted(db.execute(query, ("source", f"key = k, time = t, {options}"))) == want


@pytest.mark.parametrize("order", ["in order", "shuffled"])
@pytest.mark.parametrize("before, most", [(4000, None), (None, 2500), (2100, 700)])
def test_range_at_scattered_points_of_wide_ranges(order, before, most, db):
    rng, rows = fill(db, order)
    members = sorted((t, i, v) for i, (k, t, v) in enumerate(rows) if k == "a")
    points = [rng.randrange(100, ROWS + 100) for _ in range(40)]
    want = []
    for point in points:
        values = [v for t, _, v in members if point - (before or math.inf) <= t <= point]
        values = values[-(most or ROWS):]
        want.append((len(values), sum(values), min(values), values[-1]))
    bounds = [f"{name} = {n}" for name, n in [("before", before), ("rows_before", most)] if n]
    query = f"""SELECT a.value, value2, value3, value4 FROM json_each('{points}') AS p,
        range_at('source', '{OUTPUTS}', 'key = k, time = t, {", ".join(bounds)}', 'a', p.value) a"""
    same_rows(db.execute(query).fetchall(), want, query)
