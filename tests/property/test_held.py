"""Held values against brute force, and views under expiry against the same ones without it."""

from contextlib import closing
from math import inf
from random import Random

import pytest
from support import connect

from . import exact
from .compare import same_rows
from .exact_series import HOLDING, Frame, range_frame
from .generate import seeds

COLUMNS = "id INTEGER, k TEXT, g TEXT, t INTEGER, x, key = k, time = t, unique = id"
VALUES = "value, value2, value3, value4, value5"
FILTERS = {"": lambda row: True,
           " FILTER (WHERE id % 7 = 0)": lambda row: row["id"] % 7 == 0,
           " FILTER (WHERE id % 2 AND anchor._time IS NOT NULL)": lambda row: row["id"] % 2}


def history(rng, count, nulls=0.2):
    """Statements on the stream `{s}`, each with the rows that there then are, and the clock."""
    rows, now, clock = {}, 0, -inf
    for number in range(1, count):
        x = None if rng.random() < nulls else rng.choice([rng.randrange(85, 110), rng.random()])
        recent = [id for id, row in rows.items() if row["t"] >= clock - 12]
        choice = rng.random()
        if choice < 0.15 and recent:
            id = rng.choice(recent)
            rows[id] = rows[id] | {"x": x}
            yield "UPDATE {s} SET x = ? WHERE id = ?", (x, id), rows, clock
        elif choice < 0.22 and recent:
            id = rng.choice(recent)
            del rows[id]
            yield "DELETE FROM {s} WHERE id = ?", (id,), rows, clock
        elif choice < 0.27:
            clock = now = max(now, clock) + rng.choice([3, 40])
            yield "SELECT range_advance('{s}', ?)", (now,), rows, clock
        else:
            now += rng.choice([0, 1, 1, 2, 5, 30])
            rows[number] = row = {
                "id": number, "k": rng.choice("aaaaaabbbc"), "g": rng.choice("pq"),
                "t": now - rng.choice([0, 0, 0, 3, 12]), "x": x}
            clock = max(clock, row["t"])
            yield "INSERT INTO {s} VALUES (?, ?, ?, ?, ?)", tuple(row.values()), rows, clock


class Calls:
    def __init__(self, rng, windows=False):
        filters = ["", "", *(text for text in FILTERS if not (windows and "anchor" in text))]
        self.chosen = [(name, rng.choice([inf, inf, 1, 6, 25]), rng.choice(filters))
                       for name in HOLDING]
        self.text = ", ".join(f"{name}(x{f', {limit}' * (limit < inf)}){condition} AS o{i}"
                              for i, (name, limit, condition) in enumerate(self.chosen))
        self.names = ", ".join(f"o{i}" for i in range(len(self.chosen)))

    def wanted(self, rows, key, part):
        """`part` picks the members from all of the key's points, and gives their frame."""
        rows = sorted((row for row in rows.values() if row["k"] == key), key=lambda row: row["t"])
        points = {text: [exact.Point(row["x"] if takes(row) else None, None, row["t"])
                         for row in rows] for text, takes in FILTERS.items()}
        return [HOLDING[name](*part(points[condition]), limit)
                for name, limit, condition in self.chosen]

    def check(self, got, wanted):
        assert got.keys() == wanted.keys()
        for anchor, values in got.items():
            for call, value, want in zip(self.chosen, values, wanted[anchor], strict=True):
                assert exact.accepts(want, value), f"{call} at {anchor} is {value}, not {want}"


def range_part(time, before, after, bounds):
    def part(points):
        first, last = time - before + (bounds[0] == "("), time + after - (bounds[1] == ")")
        return ([point for point in points if first <= point.time <= last],
                range_frame(points, time, before, after, bounds[0] == "("))
    return part


def window_part(start, end, clock):
    def part(points):
        held = [point for point in points if point.time < start and point.x is not None]
        return ([point for point in points if start <= point.time < end],
                Frame(held[-1] if held else None, start, end if clock >= end else inf, True))
    return part


def reopened(path):
    db = connect(path)
    db.execute("PRAGMA synchronous = off")
    return db


def play(rng, path, schema, count):
    """Runs a history on the stream `s`, now and then on a connection with nothing cached."""
    db = reopened(path)
    db.executescript(schema)
    for sql, values, rows, clock in history(rng, count, rng.choice([0.1, 0.1, 0.9])):
        if rng.random() < 0.1:
            db.close()
            db = reopened(path)
        db.execute(sql.format(s="s"), values).fetchall()
        yield db, rows, clock
    db.close()


def by_first(rows, width=1):
    return {row[:width] if width > 1 else row[0]: row[width:] for row in rows}


@seeds(10)
def test_ranges(seed, tmp_path):
    """A result that closes keeps the held value that it had then."""
    rng = Random(seed)
    calls, wanted, cutoff = Calls(rng), {}, rng.choice([0, 4, 1000])
    before, after = rng.choice([(0, 0), (4, 0), (30, 2), (-2, 9), (15, -4)])
    bounds = rng.choice(["[]", "[]", "(]", "[)"])
    shape = before, after, bounds
    options = f"before = {before}, after = {after}, bounds = '{bounds}', cutoff = {cutoff}"
    schema = f"""CREATE VIRTUAL TABLE s USING range_stream({COLUMNS});
        CREATE VIRTUAL TABLE v USING range_view(s, {calls.text}, {options})"""
    earlier = -inf
    for db, rows, clock in play(rng, tmp_path / "a.db", schema, 45):
        wanted = {id: values for id, values in wanted.items() if id in rows}
        for id, row in rows.items():
            if row["t"] + max(after, 0) + cutoff >= earlier:
                wanted[id] = calls.wanted(rows, row["k"], range_part(row["t"], *shape))
        earlier = clock
        if rng.random() < 0.3:
            calls.check(by_first(db.execute(f"SELECT id, {calls.names} FROM v")), wanted)
        if rng.random() < 0.15:
            assert db.execute("SELECT range_check('s')").fetchone() == ("ok",)
            key, time = rng.choice("abz"), clock - rng.randrange(40)
            point = db.execute(f"SELECT {VALUES} FROM range_at('s', ?, ?, ?, ?)",
                               (calls.text, options.rsplit(",", 1)[0], key, time)).fetchone()
            calls.check({time: point}, {time: calls.wanted(rows, key, range_part(time, *shape))})


@seeds(10)
def test_windows(seed, tmp_path):
    rng = Random(seed)
    calls, wanted, cutoff = Calls(rng, windows=True), {}, rng.choice([0, 4, 1000])
    every, size = rng.choice([(3, 3), (10, 10), (5, 15), (10, 4)])
    options = f"every = {every}, size = {size}, cutoff = {cutoff}"
    schema = f"""CREATE VIRTUAL TABLE s USING range_stream({COLUMNS});
        CREATE VIRTUAL TABLE v USING range_view(s, {calls.text}, {options})"""
    earlier = -inf
    for db, rows, clock in play(rng, tmp_path / "a.db", schema, 45):
        wanted = {window: values for window, values in wanted.items()
                  if window[1] + size + cutoff <= earlier}
        for key, start in {(row["k"], start) for row in rows.values()
                           for start in range(row["t"] // every * every, row["t"] - size, -every)
                           if start + size + cutoff > earlier}:
            wanted[key, start] = calls.wanted(rows, key, window_part(start, start + size, clock))
        earlier = clock
        if rng.random() < 0.3:
            calls.check(by_first(db.execute(f"SELECT k, _time, {calls.names} FROM v"), 2), wanted)
        if rng.random() < 0.1:
            assert db.execute("SELECT range_check('s')").fetchone() == ("ok",)


@seeds(4)
def test_joins_and_tables(seed, tmp_path):
    rng = Random(seed)
    calls = Calls(rng, windows=seed % 2)
    anchors = [(rng.choice("abc"), rng.randrange(250)) for _ in range(12)]
    schema = f"""CREATE VIRTUAL TABLE s USING range_stream({COLUMNS});
        CREATE VIRTUAL TABLE asks USING range_stream(k TEXT, t INTEGER, key = k, time = t);
        CREATE VIRTUAL TABLE v USING range_view(asks, from = s, {calls.text}, before = 8);
        CREATE VIEW plain AS SELECT * FROM s;
        INSERT INTO asks VALUES {str(anchors)[1:-1]}"""
    for db, rows, clock in play(rng, tmp_path / "a.db", schema, 50):
        calls.check(by_first(db.execute(f"SELECT k, t, {calls.names} FROM v"), 2),
                    {(key, time): calls.wanted(rows, key, range_part(time, 8, 0, "[]"))
                     for key, time in anchors})
        if seed % 2 and rng.random() < 0.1 and rows:
            last = max(row["t"] for row in rows.values())
            got = db.execute(f"SELECT key, time, {VALUES} FROM range_over("
                             "'plain', ?, 'key = k, time = t, x BLOB, every = 10')", [calls.text])
            calls.check(by_first(got, 2), {
                (key, start): calls.wanted(rows, key, window_part(start, start + 10, last))
                for key, start in {(row["k"], row["t"] // 10 * 10) for row in rows.values()}})


WHOLE = "latest(x), latest(g) FILTER (WHERE id % 9 = 0), increase(id % 50), integral(id, 40)"
UNDER_EXPIRY = [
    f"{WHOLE}, every = 10", f"{WHOLE}, every = 5, size = 10, fill = 100, key = g",
    f"{WHOLE}, every = 10, fill = 300, WHERE id % 3, emit = final",
    f"{WHOLE}, before = 6, after = 2",
    f"{WHOLE}, before = 9, emit = once, key = ()",
    "lag(x), lag(id, 3), sum(id) OVER (rows_before = 5)",
    "lag(k), key = g, delay = 4, WHERE x IS NOT NULL",
    "group_concat(id), rows_before = 4, rows_after = -2",
]
JOIN = "last(id) OVER (rows_before = 2), latest(x), before = 3"


@seeds(1)
@pytest.mark.parametrize("view", [*UNDER_EXPIRY, JOIN])
def test_expiry_changes_nothing(seed, view, tmp_path):
    rng = Random(f"{view} {seed}")
    joins = view == JOIN
    db = reopened(tmp_path / "a.db")
    db.execute("CREATE VIRTUAL TABLE asks USING range_stream(k TEXT, t INTEGER, key = k, time = t)")
    for name, retention in ("brief", 40), ("long", "unbounded"):
        db.executescript(f"""
            CREATE VIRTUAL TABLE {name} USING range_stream({COLUMNS}, grace = 12,
                                                           retention = {retention});
            CREATE VIRTUAL TABLE {name}_view
            USING range_view({"asks, from = " * joins}{name}, {view})""")
    for sql, values, _, clock in history(rng, 160, rng.choice([0.1, 0.9])):
        undone, choice = rng.random() < 0.1 and sql.startswith("INSERT"), rng.random()
        for end in ["ROLLBACK"] * undone + ["COMMIT"]:
            db.execute("BEGIN")
            for name in "brief", "long":
                db.execute(sql.format(s=name), values).fetchall()
            db.execute("INSERT INTO asks VALUES (?, ?)",
                       (rng.choice("abc"), clock - rng.randrange(9)))
            db.execute(end)
        if choice < 0.1:
            db.close()
            db = reopened(tmp_path / "a.db")
        elif choice < 0.12 and "key" not in view and not joins:
            db.execute("SELECT range_forget('brief', 'c'), range_forget('long', 'c')").fetchall()
    with closing(db):
        query = "SELECT *, _status FROM {}_view ORDER BY 1, 2, 3, 4"
        same_rows(*(db.execute(query.format(name)).fetchall() for name in ("brief", "long")), view)
        checks = db.execute("SELECT range_check('brief'), range_check('brief_view')")
        assert checks.fetchone() == ("ok", "ok")


ON_RESULTS = ["latest(top), increase(n), integral(n, 60), every = 20, fill = 200",
              "latest(top) FILTER (WHERE n > 1), integral(n), before = 10, key = ()",
              "lag(top), sum(n) OVER (rows_before = 4), WHERE n < 3"]


@seeds(1)
@pytest.mark.parametrize("view", ON_RESULTS)
def test_removal_changes_nothing_above(seed, view, tmp_path):
    """Both are also compared with a view that is made at the end."""
    rng = Random(f"{view} {seed}")
    db = reopened(tmp_path / "a.db")
    db.execute(f"CREATE VIRTUAL TABLE s USING range_stream({COLUMNS}, grace = 12)")
    for name, keep in ("brief", 40), ("long", "true"):
        db.executescript(f"""
            CREATE VIRTUAL TABLE {name} USING range_view(s, count(*) AS n, max(x) AS top, every = 5,
                                                         keep_results = {keep});
            CREATE VIRTUAL TABLE on_{name} USING range_view({name}, {view})""")
    for sql, values, _, _ in history(rng, 160, rng.choice([0.1, 0.9])):
        db.execute(sql.format(s="s"), values).fetchall()
        if rng.random() < 0.1:
            db.close()
            db = reopened(tmp_path / "a.db")
    with closing(db):
        db.execute(f"CREATE VIRTUAL TABLE on_later USING range_view(long, {view})")
        brief, long, later = (sorted(map(repr, db.execute(f"SELECT *, _status FROM on_{name}")))
                              for name in ("brief", "long", "later"))
        same_rows(brief, long, view)
        same_rows(later, long, view)
        assert db.execute("SELECT range_check('s')").fetchone() == ("ok",)
