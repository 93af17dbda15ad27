"""After a refresh or a backfill, results are those of the same rows had they come in order.

That holds for each result that lies well inside the span. One well outside it does not change, a
sink that is played back equals its view, and a replay agrees with what is stored.
"""

import random
from contextlib import ExitStack, closing
from math import inf

from support import connect

from .generate import seeds
from .test_rewrites import OUTPUTS, Trial, View

REACH = 12  # no range or window below is longer, unless it looks back by rows or holds a value


class HoldingView(View):
    @property
    def columns(self):
        return super().columns + ", held"


def unbounded_view(rng, name, lagged):
    shape, extent = rng.choice([("rows", "rows_before = 2"), ("rows", "before = unbounded"),
                                ("grid", "every = 5, fill = 11"), ("grid", "every = 5"),
                                ("join", "from = q, rows_before = 1"), ("rows", "before = 3")])
    key = "k" if lagged or shape == "join" else rng.choice(["k", "g"])
    where = ", WHERE v > 15" * (rng.random() < 0.3)
    options = f"{extent}, latest(v) AS held, cutoff = {rng.choice([0, 3])}, key = {key}{where}"
    return HoldingView(name, shape, key, options)


class Refreshing(Trial):
    def choose_views(self):
        far = [unbounded_view(self.rng, "far", self.lag)] * (self.retention == inf)
        return super().choose_views()[:3] + far

    def create(self, db, retention, sinks):
        super().create(db, retention, sinks)
        if self.views[0].options.count("keep_results = true"):
            db.execute("CREATE VIRTUAL TABLE above USING range_view(v0, sum(total), every = 120)")

    def shown(self, name, db=None):
        """By what tells a result from the others: its time, and its outputs."""
        view = next((view for view in self.views if view.name == name), None)
        columns = view.columns if view else "*"
        outputs = 1 if not view else 4 if name == "far" else 3
        rows = (db or self.db).execute(f"SELECT _time, {columns} FROM {name}")
        return {row[:-outputs]: row[-outputs:] for row in rows}

    def in_order(self, db):
        """Another database, which gets the rows as they now are, in order of time."""
        lag, grace, self.lag, self.grace = self.lag, self.grace, 0, "unbounded"
        self.create(db, inf, sinks=False)
        self.lag, self.grace = lag, grace
        for stream in "qs":
            rows = self.db.execute(f"SELECT * FROM {stream} ORDER BY t, rowid").fetchall()
            db.execute("BEGIN")
            db.executemany(f"INSERT INTO {stream} VALUES (?, ?, ?, ?, ?)", rows)
            db.execute("COMMIT")
            db.execute("SELECT range_flush(?)", [stream])

    def check_inside(self, stream, first, end):
        with closing(connect()) as fresh:
            self.in_order(fresh)
            for view in self.views:
                whole = (first, end) == (-inf, inf) and self.retention == inf
                if ((view.shape == "join") != (stream == "q") or "once" in view.options
                        or ((view.shape == "sessions" or view.name == "far") and not whole)
                        or (view.shape == "sessions" and "size" in view.options)):
                    continue
                least = max(first, self.line("s"), self.line("q")) + REACH
                got, wanted = self.shown(view.name), self.shown(view.name, fresh)
                if "keep_results" in view.options and "true" not in view.options:
                    wanted = None
                for anchor, outputs in got.items() if wanted is not None else []:
                    if least <= anchor[0] < end - REACH and (anchor in wanted or outputs[0]):
                        assert outputs == wanted.get(anchor), (view, anchor)
                if wanted and "delay = 0" in view.options and "emit = final" not in view.options:
                    assert {anchor for anchor in wanted if least <= anchor[0] < end - REACH} <= set(
                        got), view

    def refresh(self):
        rng, stream = self.rng, self.rng.choice("ssq")
        self.db.execute("SELECT range_advance('s', -99), range_advance('q', -99)")
        first = rng.choice([-inf, self.now - rng.randrange(70)])
        end = rng.choice([inf, max(first, self.now - 70) + rng.choice([1, 8, 40])])
        names = [name for name, in self.db.execute(
            "SELECT name FROM sqlite_schema WHERE sql LIKE '%range_view%'")]
        before = [self.shown(name) for name in names]
        bounds = [None if abs(time) == inf else time for time in (first, end)]
        [[changed]] = self.db.execute("SELECT range_refresh(?, ?, ?)", [stream, *bounds])
        differences = {
            name: [anchor for anchor in {*old, *new} if old.get(anchor) != new.get(anchor)]
            for name, old, new in zip(names, before, map(self.shown, names))}
        # A result that moves to another key, or ends elsewhere, is two differences and one change.
        assert changed <= sum(map(len, differences.values())) <= 2 * changed
        for view in self.views:
            for anchor in differences[view.name] if view.shape != "sessions" else []:
                assert first - REACH <= anchor[0] < (inf if view.name == "far" else end + REACH)
        assert self.db.execute("SELECT range_refresh(?, ?, ?)", [stream, *bounds]).fetchall() == [
            (0,)]
        self.check_inside(stream, first, end)

    def backfill(self):
        rng, stream = self.rng, self.rng.choice("ssq")
        start = self.now - rng.choice([20, 60, 200])
        times = [start + rng.randrange(45) for _ in range(rng.choice([1, 25]))]
        self.db.execute("CREATE TEMP TABLE old(v, t, g, k, id)")
        for time in times:
            self.last_id += 1
            self.db.execute("INSERT INTO old VALUES (?, ?, ?, ?, ?)", [
                rng.randrange(100), time, rng.choice("xy"), rng.choice("abcd"), self.last_id])
        kept = [time for time in times if time >= self.line(stream)]
        assert self.db.execute("SELECT range_backfill(?, 'old')", [stream]).fetchall() == [
            (len(kept),)]
        self.db.execute("DROP TABLE old")
        if kept:
            self.db.execute("SELECT range_advance('s', -999), range_advance('q', -999)")
            self.check_inside(stream, min(kept), max(kept) + 1)

    def transaction(self):
        rng, lines = self.rng, self.lines
        self.db = rng.choice(self.connections)
        self.db.execute("BEGIN")
        self.history.append([])
        for _ in range(rng.choice([3, 25])):
            self.write()
        rng.choice([self.refresh, self.refresh, self.backfill, self.write])()
        if rng.random() < 0.15:
            self.db.execute("ROLLBACK")
            self.lines = lines
        else:
            self.db.execute("COMMIT")

    def check(self):
        self.db = self.rng.choice(self.connections)
        for view in self.views:
            self.check_sink(view)
        self.db.execute("BEGIN")
        view = self.rng.choice(self.views)
        self.db.execute(
            f"CREATE VIRTUAL TABLE later USING range_view(s, {OUTPUTS}, {view.options})")
        assert self.db.execute("SELECT range_check('s'), range_check('q')").fetchall() == [
            ("ok", "ok")], (view, self.views)
        self.db.execute("ROLLBACK")


@seeds(16)
def test_results_are_those_of_the_rows_in_order(seed, tmp_path):
    with ExitStack() as stack:
        trial = Refreshing(seed, tmp_path / "test.db", stack)
        trial.rng = random.Random(f"refresh {seed}")
        for _ in range(12):
            trial.transaction()
            trial.check()
