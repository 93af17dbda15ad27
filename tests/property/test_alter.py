"""Views that are altered as they live, against twins that had every output from the start."""

import re
import sqlite3
from contextlib import closing
from random import Random

from support import connect

from .generate import seeds

ANYWHERE = ["count(*)", "min(y)", "median(x)", "group_concat(y)", "sum(x) + max(y)",
            "latest(y)", "latest(x) FILTER (WHERE x % 3 = 0)", "integral(x)"]
FOR_ROWS = ["lag(y)", "sum(y) OVER (rows_before = 3)", "max(y) OVER (before = 20)"]
RANGES = ["before = 6", "before = 4, after = 3", "rows_before = 2", "before = 5, emit = once",
          "before = 5, delay = 4", "before = 5, after = 1, emit = final"]
JOINS = ["from = other, before = 6", "from = other, rows_before = 1"]
WINDOWS = ["every = 6", "every = 4, size = 8", "every = 4, fill = 11", "every = 6, emit = final"]


class Twins:
    def __init__(self, seed, path):
        rng = self.rng = Random(seed)
        self.connections, self.twin = [connect(path), connect(path)], connect()
        self.db = self.connections[0]
        self.db.execute("PRAGMA synchronous = OFF")
        self.connections[1].execute("PRAGMA synchronous = OFF")
        self.clock, self.corrects = 0, rng.random() < 0.4
        self.source = rng.choice(["s", "s", "base"])
        on_stream, lag = self.source == "s", rng.choice([0, 0, 0, 7])
        shapes = RANGES[:3] + RANGES[5:] + WINDOWS + ["gap = 3" + ", size = 9" * on_stream]
        shapes += (RANGES[3:5] + JOINS) * on_stream
        shape = rng.choice(shapes)
        self.options = shape + rng.choice(["", "", ", HAVING total % 4", ", WHERE x % 5"])
        may_merge = not lag and "from" not in shape and (on_stream or "before" not in shape)
        self.options += ", key = ()" * (may_merge and rng.random() < 0.2)
        self.options += ", cutoff = 1" * (on_stream and rng.random() < 0.2)
        calls = ANYWHERE + FOR_ROWS * ("before" in shape)
        self.calls = {f"o{i}": call for i, call in enumerate(calls)
                      if "from" not in shape or "lag" not in call}
        self.outputs = rng.sample(sorted(self.calls), 2)
        self.whole = set(self.outputs)  # those that must equal the twin's
        self.expires = rng.random() < 0.7
        print(self.create("v", self.outputs), self.expires, lag)
        # The twin's rows never expire.
        for db, outputs in (self.db, self.outputs), (self.twin, self.calls):
            for name in "s", "other":
                db.execute(f"""CREATE VIRTUAL TABLE {name} USING range_stream(
                    k, spare, t INTEGER, x INTEGER, y INTEGER, key = k, time = t, grace = 4,
                    key_lag = {lag} {', retention = 40' * (self.expires and db is self.db)})""")
            keeps = self.expires and db is self.db and "gap" not in shape
            db.executescript(f"""
                CREATE TABLE sent(op, anchor, _time, total);
                CREATE VIRTUAL TABLE base USING range_view(s, sum(x) AS x, max(y) AS y, every = 2
                    {', keep_results = 50' * keeps});
                {self.create('v', outputs, 'sink = sent')};
                CREATE VIRTUAL TABLE above USING range_view(v, sum(total) AS total,
                    latest(total) AS last, every = 120)""")

    def create(self, name, outputs, *more):
        items = [f"{self.calls[output]} AS {output}" for output in outputs]
        return (f"CREATE VIRTUAL TABLE {name} USING range_view("
                f"{', '.join([self.source, *items, 'sum(x) AS total', self.options, *more])})")

    def close(self):
        for db in *self.connections, self.twin:
            db.close()

    def both(self, sql):
        print(sql + ";")
        for db in self.db, self.twin:
            db.execute(sql).fetchall()

    def alter(self, table, changes):
        print(f"SELECT range_alter('{table}', '{changes}');")
        self.db.execute("SELECT range_alter(?, ?)", (table, changes)).fetchall()

    def results(self, db, columns, name="v"):
        anchor = "rowid" if "before" in self.options and self.source == "s" else "_time"
        key = "0" if "key = ()" in self.options else "k"
        rows = db.execute(f"SELECT {key}, {anchor}, {', '.join(columns)} FROM {name}")
        return {row[:2]: row[2:] for row in rows}

    def write(self):
        rng = self.rng
        for _ in range(rng.randrange(1, 9)):
            self.clock += rng.choice([0, 1, 1, 2, 5])
            key = rng.choice([1, 1, 1, 2, 2, 3 + self.clock // 60])
            self.both(f"INSERT INTO {rng.choice(['s', 's', 'other'])}(k, t, x, y) VALUES ({key}, "
                      f"{self.clock - rng.choice([0, 0, 2, 4])}, {rng.randrange(50)}, "
                      f"{rng.choice(['NULL', rng.randrange(50)])})")
        if self.corrects:
            change = rng.choice(["DELETE FROM s", "UPDATE s SET x = x + 1, y = 7"])
            self.both(f"{change} WHERE t = {self.clock - rng.randrange(12)}")

    def add(self):
        missing = sorted(set(self.calls) - set(self.outputs))
        if not missing:
            return
        name = self.rng.choice(missing)
        self.alter("v", f"add {self.calls[name]} AS {name}")
        self.outputs.append(name)
        self.db.execute(self.create("new", self.outputs))
        new = self.results(self.db, [name], "new")
        self.db.execute("DROP TABLE new")
        for anchor, value in self.results(self.db, [name]).items():
            assert value == new.get(anchor, (None,)) or (anchor not in new and self.corrects)

    def drop(self):
        if self.outputs:
            name = self.outputs.pop(self.rng.randrange(len(self.outputs)))
            self.whole.discard(name)
            self.alter("v", f"drop {name}")

    def change_columns(self):
        name = self.rng.choice(["s", "other"])
        has = "spare" in [row[1] for row in self.db.execute(f"PRAGMA table_info({name})")]
        self.alter(name, "drop spare" if has else "add spare")

    def undo(self):
        """None of it may leave a trace."""
        outputs, whole = list(self.outputs), set(self.whole)
        self.db.execute("SAVEPOINT undone")
        for step in self.rng.sample([self.add, self.drop, self.change_columns], 2):
            step()
        self.alter("v", "sink = none")
        oldest = self.db.execute("SELECT rowid FROM v ORDER BY _time LIMIT 1").fetchall()
        try:
            self.db.executemany("DELETE FROM v WHERE rowid = ?", oldest)
        except sqlite3.OperationalError as error:
            assert "expired" in str(error)
        self.db.execute("ROLLBACK TO undone")
        self.db.execute("RELEASE undone")
        self.outputs, self.whole = outputs, whole

    def check(self):
        columns = ["total", *sorted(self.whole)]
        found, twin = (self.results(db, columns) for db in (self.db, self.twin))
        assert found == twin
        for name in set(self.outputs) - self.whole if not self.corrects else ():
            found, twin = (self.results(db, [name]) for db in (self.db, self.twin))
            # These go by the rows that remain, as they do in a new view.
            partial = self.calls[name].startswith("integral") or (
                self.source == "base" and "rows_" in self.options + self.calls[name])
            for anchor, value in found.items():
                assert value == twin[anchor] or (self.expires and (partial or value == (None,)))
        sent = """SELECT _time, total FROM (SELECT *, max(rowid) FROM sent GROUP BY anchor)
                  WHERE op <> 'delete' ORDER BY 1, 2"""
        for sql in "SELECT * FROM above ORDER BY 1, 2, 3", sent:
            assert self.db.execute(sql).fetchall() == self.twin.execute(sql).fetchall()
        assert self.db.execute("SELECT range_check('s')").fetchall() == [("ok",)]

    def play(self):
        rng = self.rng
        for _ in range(9):
            self.db = rng.choice(self.connections)
            self.both("BEGIN")
            for _ in range(rng.randrange(1, 5)):
                rng.choice([self.write] * 6 + [self.add, self.add, self.drop, self.change_columns,
                                               self.undo])()
            self.both("COMMIT")
            self.db = rng.choice(self.connections)
            self.check()


@seeds(12)
def test_an_altered_view_keeps_up_with_its_twin(seed, tmp_path):
    with closing(Twins(seed, tmp_path / "altered.db")) as twins:
        twins.play()


class Upkeep(Twins):
    """Adds the changes that no twin can follow. range_check judges, and the sink must keep up."""

    def attempt(self, sql, refusal):
        print(sql + ";")
        try:
            self.db.execute(sql).fetchall()
        except sqlite3.OperationalError as error:
            assert re.search(refusal, str(error))

    def write(self):
        super().write()
        rng = self.rng
        old = f"_time BETWEEN {self.clock - 60} AND {self.clock - rng.randrange(38, 58)}"
        keep = rng.choice(["true", "true", 140, 200])
        self.attempt(*rng.choice([
            (f"UPDATE v SET total = total + 4 WHERE {old}", "expired"),
            (f"DELETE FROM v WHERE {old} AND total % 3 = 0", "expired"),
            (f"SELECT range_alter('v', 'keep_results = {keep}')", "needs keep_results"),
            (f"SELECT range_alter('base', 'keep_results = {rng.choice([keep, 30])}')", "keep_"),
            (f"SELECT range_alter('s', 'retention = {rng.choice([40, 60])}')", "^$"),
            (f"SELECT range_forget('s', {rng.randrange(2, 5)})", "^$"),
            (f"SELECT range_advance('s', {self.clock})", "^$")]))
        self.clock += rng.choice([0, 0, 20])

    def add(self):
        missing = sorted(set(self.calls) - set(self.outputs))
        for name in missing[:1]:
            self.attempt(f"SELECT range_alter('v', 'add {self.calls[name]} AS {name}')", "keep_")
            self.outputs = [row[1] for row in self.db.execute("PRAGMA table_info(v)")
                            if row[1] in self.calls]

    def check(self):
        assert self.db.execute("SELECT range_check('s')").fetchall() == [("ok",)]
        unsent = """SELECT rowid, total FROM v EXCEPT SELECT anchor, total
                    FROM (SELECT *, max(rowid) FROM sent GROUP BY anchor) WHERE op <> 'delete'"""
        assert self.db.execute(unsent).fetchall() == []


@seeds(8)
def test_altering_amid_other_upkeep(seed, tmp_path):
    with closing(Upkeep(seed, tmp_path / "altered.db")) as upkeep:
        upkeep.play()
