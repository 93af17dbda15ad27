"""Views on views, of every shape, against brute force over what each one's source shows."""

import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from random import Random
from typing import NamedTuple

from support import connect

from .generate import seeds

OUTPUTS = "count(*) AS n, sum(x) AS x, max(x) AS top, last(x) AS z, count(*) % 2 AS odd"


class Shape(NamedTuple):
    every: int = 0
    size: int = 0
    gap: int = 0
    before: int = 0
    after: int = 0
    counts: bool = False
    fill: int = 0

    def __str__(self):
        if self.every:
            return f"every = {self.every}, size = {self.size}, fill = {self.fill}"
        if self.gap:
            return f"gap = {self.gap}"
        rows = "rows_" * self.counts
        return f"{rows}before = {self.before}, {rows}after = {self.after}"

    def groups(self, rows, clock):
        """The time, the rowid if it is a row's, and the members of each of one key's results."""
        if self.every:
            starts = {start for t, _, _ in rows
                      for start in range(t + self.fill - (t + self.fill) % self.every,
                                         t - self.size, -self.every) if start <= clock}
            return [(s, None, [r for r in rows if s <= r[0] < s + self.size]) for s in starts]
        if self.gap:
            firsts = [i for i, r in enumerate(rows) if not i or r[0] - rows[i - 1][0] > self.gap]
            return [(rows[i][0], None, rows[i:j]) for i, j in zip(firsts, firsts[1:] + [None])]
        if self.counts:
            return [(*r[:2], rows[max(0, i - self.before):i + self.after + 1])
                    for i, r in enumerate(rows)]
        return [(t, rowid, [r for r in rows if -self.before <= r[0] - t <= self.after])
                for t, rowid, _ in rows]


class View(NamedTuple):
    name: str
    source: str
    shape: Shape
    key: str  # a column, or "()"
    options: tuple = ()

    def words(self):
        return ", ".join([str(self.shape), f"key = {self.key}", *self.options])

    def create(self, name=None, *more):
        return (f"CREATE VIRTUAL TABLE {name or self.name} USING "
                f"range_view({', '.join([self.source, self.outputs(), self.words(), *more])})")

    def outputs(self):
        return OUTPUTS.replace("AS odd", "AS other") if self.key == "odd" else OUTPUTS

    def select(self, name=None, status=True):
        rowid = "NULL" if self.shape.every or self.shape.gap else "rowid"
        return (f"SELECT {self.key_column()}, _time, {rowid}, n, x, top, z{', _status' * status} "
                f"FROM {name or self.name}")

    def key_column(self):
        return "NULL" if self.key == "()" else self.key

    def expected(self, db):
        by_key = defaultdict(list)
        where = "WHERE x % 3 <> 0" * ("WHERE x % 3 <> 0" in self.options)
        for key, *row in db.execute(f"SELECT {self.key_column()}, _time, rowid, x "
                                    f"FROM {self.source} {where} ORDER BY +_time, +rowid"):
            by_key[key].append(tuple(row))
        (clock,), = db.execute("SELECT value FROM range_stats('s') WHERE name = 'clock'")
        for key, rows in by_key.items():
            for time, rowid, members in self.shape.groups(rows, clock):
                xs = [x for _, _, x in members if x is not None]
                if "HAVING n % 3 <> 2" not in self.options or len(members) % 3 != 2:
                    yield (key, time, rowid, len(members), sum(xs) if xs else None,
                           max(xs, default=None), members[-1][2] if members else None)


def random_shape(rng, unit, bounded):
    choice = rng.random()
    if choice < 0.45:
        every = unit * rng.choice([1, 2, 3])
        return Shape(every, every * rng.choice([1, 1, 1, 2]), fill=rng.choice([0, 0, 5, 30]))
    if choice < 0.6 and not bounded:
        return Shape(gap=unit * rng.choice([1, 2]))
    if choice < 0.8 or bounded:
        return Shape(before=rng.choice([0, 6, 30]), after=rng.choice([0, 0, 4]))
    return Shape(before=rng.choice([1, 3]), after=rng.choice([0, 0, 1]), counts=True)


class Tower:
    """A stream with a view and some layers on that. If it is `bounded`, it can keep little."""

    def __init__(self, rng, bounded):
        self.rng, self.now, self.mirror = rng, 0, {}
        self.flushed = self.forgot = False
        lag = rng.choice([0, 0, 0, 9, "unbounded"])
        grace = rng.choice([0, 5, 20] + ["unbounded"] * (not bounded))
        self.stream = (f"k TEXT, t INTEGER, x INTEGER, key = k, time = t, grace = {grace}, "
                       f"key_lag = {lag}, batch = {rng.choice(['row', 'row', 'transaction'])}")
        self.other = self.stream.replace("key_lag = 0", f"key_lag = {rng.choice([0, 9])}")
        self.joins = not bounded and rng.random() < 0.2
        shape = Shape(before=8, after=rng.choice([0, 3])) if self.joins else \
            random_shape(rng, 4, bounded)
        self.closes = grace != "unbounded" and not (shape.counts and shape.after)
        options = [f"delay = {rng.choice([0, 0, 3, 40])}"] + ["from = q"] * self.joins
        if self.closes and rng.random() < 0.3:
            options.append(rng.choice(["emit = final", "cutoff = 1"]))
        self.views = [View("v0", "s", shape, "k", tuple(options))]
        for level in range(1, rng.choice([2, 3, 4])):
            self.views.append(self.random_layer(level, bool(lag), bounded))

    def random_layer(self, level, lags, bounded):
        rng, source = self.rng, self.views[-1]
        shape = random_shape(rng, source.shape.every or 4, bounded)
        if lags:  # a key's own clock cannot be read, so brute force could not tell where fill ends
            shape = shape._replace(fill=0)
        self.closes &= not (shape.counts and shape.after)
        keys = [source.key] * 3 + ([] if lags else ["()", "odd"])
        options = ["emit = final"] * (self.closes and rng.random() < 0.25)
        options += ["WHERE x % 3 <> 0"] * (rng.random() < 0.2)
        options += ["HAVING n % 3 <> 2"] * (rng.random() < 0.25)
        return View(f"v{level}", source.name, shape, rng.choice(keys), tuple(options))

    def create(self, db, keeps=()):
        db.execute(f"CREATE VIRTUAL TABLE s USING range_stream({self.stream})")
        db.execute(f"CREATE VIRTUAL TABLE q USING range_stream({self.other})")
        db.execute("CREATE TABLE sent(op, anchor, _time, n, x)")
        for view, keep in zip(self.views[:-1], keeps or ["true"] * 9):
            db.execute(view.create(None, f"keep_results = {keep}"))
        db.execute(self.views[-1].create(None, "sink = sent"))

    def random_insert(self, stream="s"):
        rows = []
        for _ in range(self.rng.choice([1, 1, 2, 12])):
            self.now += self.rng.choice([0, 1, 1, 2, 5, 14, 14, 90])
            rows.append((self.rng.choice("aaabbc"), self.now - self.rng.choice([0] * 6 + [3, 25]),
                         self.rng.randrange(1000)))
        return f"INSERT INTO {stream} VALUES {', '.join(map(repr, rows))}"

    def random_write(self):
        rng = self.rng
        stream = rng.choice("sq") if self.joins else "s"
        row = f"(SELECT max(rowid) - {rng.choice([0, 1, 5, 20])} FROM {stream})"
        return rng.choice([self.random_insert(stream)] * 14 + [
            f"UPDATE {stream} SET x = x + 1 WHERE rowid = {row}",
            f"UPDATE {stream} SET x = NULL WHERE rowid = {row}",
            f"DELETE FROM {stream} WHERE rowid = {row}",
            f"DELETE FROM {stream} WHERE rowid = {row}",
            f"SELECT range_advance('{stream}', {self.now + 20})",
            rng.choice([f"SELECT range_flush('{stream}')", f"SELECT range_forget('{stream}', 'b')",
                        f"SELECT range_rewind('{stream}', {self.now - 30})"])])

    def check(self, db):
        for view in self.views[1:]:
            shown, want = rows_of(db, view.select(status=False)), Counter(view.expected(db))
            assert shown <= want if "emit = final" in view.options else shown == want, view
            since = self.now - self.rng.choice([10, 100])
            key = {"k": "k = 'a' AND", "odd": "odd = 1 AND", "()": ""}[view.key]
            for test in f"_time >= {since}", f"{key} _time < {since}":
                assert rows_of(db, f"{view.select()} WHERE {test}") == rows_of(
                    db, f"{view.select()} WHERE ({test}) IS TRUE"), view
            for order in "_time DESC, rowid DESC", f"{view.key_column()}, _time, rowid":
                by_scan = re.sub(r"(^| )(?!DESC)", r"\1+", order)
                assert db.execute(f"{view.select()} ORDER BY {order}").fetchall() == db.execute(
                    f"{view.select()} ORDER BY {by_scan}").fetchall(), view

    def check_statuses(self, db):
        """The functions, and a view made now, agree with it. Without a flush, statuses do too."""
        for view in self.views[1:]:
            status = not self.flushed
            if self.flushed and "emit = final" in view.options:
                continue
            db.execute(view.create("later"))
            shown = rows_of(db, view.select(status=status))
            assert rows_of(db, view.select("later", status)) == shown, view
            db.execute("DROP TABLE later")
            assert rows_of(db, f"SELECT key, value, value2{', status' * status} FROM range_over("
                               f"'{view.source}', '{view.outputs()}', '{view.words()}') "
                               "WHERE status <> 'pending'") == Counter(
                (row[0], *row[3:5], *row[7:]) for row in shown.elements()), view

    def check_sink(self, db):
        for op, anchor, *row in db.execute("SELECT * FROM sent ORDER BY rowid").fetchall():
            old = self.mirror.pop(anchor, None)
            assert (old is None) == (op == "insert") and (op != "delete" or old == row)
            if op != "delete":
                self.mirror[anchor] = row
        db.execute("DELETE FROM sent")
        shown = {rowid: row for rowid, *row in db.execute(
            f"SELECT rowid, _time, n, x FROM {self.views[-1].name}")}
        # A sink is not told that a key's own results were forgotten.
        assert shown.items() <= self.mirror.items() if self.forgot else shown == self.mirror


def rows_of(db, query):
    return Counter(db.execute(query).fetchall())


def write(tower, db):
    statement = tower.random_write()
    tower.flushed |= "range_flush" in statement
    tower.forgot |= "range_forget" in statement
    db.execute(statement).fetchall()
    if "range_flush('s')" in statement:
        for view in tower.views[1:]:
            assert set(rows_of(db, f"SELECT _status FROM {view.name}")) <= {("final",)}, view


def transaction(tower, db):
    db.execute("SAVEPOINT outermost")
    for _ in range(tower.rng.randrange(1, 5)):
        db.execute("SAVEPOINT step")
        write(tower, db)
        if tower.rng.random() < 0.5:
            tower.check(db)
        if tower.rng.random() < 0.3:
            db.execute("ROLLBACK TO step")
    db.execute(tower.rng.choice(["COMMIT"] * 4 + ["ROLLBACK"]))


@seeds(20)
def test_each_level_equals_its_question_of_the_one_below(seed, tmp_path):
    tower = Tower(Random(seed), bounded=False)
    with closing(connect(tmp_path / "t.db")) as db, closing(connect(tmp_path / "t.db")) as other:
        for connection in db, other:
            connection.execute("PRAGMA synchronous = off")
        tower.create(db)
        for _ in range(25):
            writer = db if tower.rng.random() < 0.85 else other
            (transaction if tower.rng.random() < 0.25 else write)(tower, writer)
            tower.check(db)
            tower.check_sink(db)
        tower.check_statuses(db)
        assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]


@seeds(12)
def test_a_final_result_never_changes_for_a_new_row(seed, db):
    tower = Tower(Random(seed), bounded=False)
    tower.create(db)
    finals = [Counter() for _ in tower.views]
    for _ in range(30):
        db.execute(tower.random_insert(tower.rng.choice("sq") if tower.joins else "s"))
        for level, view in enumerate(tower.views):
            now = rows_of(db, f"{view.select()} WHERE _status = 'final'")
            assert finals[level] <= now, view
            finals[level] = now
    for stream in "s", "q":
        db.execute(f"SELECT range_advance('{stream}', {tower.now + 5000})").fetchall()
    for view in tower.views[1:] if tower.closes and "lag = unbounded" not in tower.stream else []:
        assert rows_of(db, view.select()) == Counter((*r, "final") for r in view.expected(db))


def least_keeps(tower):
    """What the refusals say that each level needs."""
    keeps = [2] * (len(tower.views) - 1)
    while True:
        with closing(connect()) as db:
            try:
                tower.create(db, keeps)
                return keeps
            except sqlite3.OperationalError as error:
                needed, level = re.search(r"keep_results = (\d+) on v(\d)", str(error)).groups()
                keeps[int(level)] = int(needed)


@seeds(12)
def test_removing_results_changes_nothing_above(seed, db):
    tower = Tower(Random(seed), bounded=True)
    top = tower.views[-1]
    with closing(connect()) as whole:
        tower.create(db, least_keeps(tower))
        tower.create(whole)
        for _ in range(30):
            statement = tower.random_insert()
            for connection in db, whole:
                connection.execute(statement)
            # Rowids may differ, and with them the order of one time's rows.
            query = f"SELECT {top.key_column()}, _time, n, x, top, _status FROM {top.name}"
            assert rows_of(db, query) == rows_of(whole, query)
    tower.check_sink(db)
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]


@seeds(12)
def test_removal_leaves_every_level_sound_under_corrections(seed, db):
    tower = Tower(Random(seed), bounded=True)
    tower.create(db, least_keeps(tower))
    for _ in range(30):
        write(tower, db)
        tower.check_sink(db)
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]
