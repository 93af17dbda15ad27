"""WHERE and HAVING, against twins that have neither.

A row that WHERE leaves out is as one with NULL in the view's key, so the twin groups by a column
that is NULL in just those rows. HAVING is then an ordinary condition on the twin's results.
"""

import random

from support import connect

from .generate import seeds

SHAPES = ["before = 12", "before = 3, after = 4", "before = unbounded", "rows_before = 2",
          "rows_before = 40, rows_after = 1, after = 9", "every = 10", "every = 5, size = 20",
          "gap = 3", "from = q, before = 9", "from = q, rows_before = 2"]
# The second raises for the rows that it leaves out, and the third reads the stream.
CONDITIONS = ["x % 3 > 0", "json(iif(x % 3 > 0, '1', '{'))", "peeks(x)"]
OUTPUTS = "count(*) AS n, sum(x) AS total, total + n AS both"


class Twins:
    def __init__(self, rng, path):
        self.rng, self.path, self.now, self.sent = rng, path, 0, {}
        shape = rng.choice(SHAPES)
        self.joins, self.sessions = "from" in shape, "gap" in shape
        emit = rng.choice(["updates", "updates", "final", "once"][:3 + shape.startswith("before")])
        self.cutoff = rng.choice([0, 5, 30] + ["unbounded"] * (emit != "final"))
        delay = rng.choice([0, 4])
        self.options = f"{shape}, emit = {emit}, cutoff = {self.cutoff}, delay = {delay}"
        self.having = rng.choice(["1", "both % 2", "n > 2"])
        self.clauses = f"WHERE {rng.choice(CONDITIONS)}, HAVING {self.having}"
        self.columns = "k, _time, n, total, both"
        # A rebuild computes frozen results again without the rows that were erased since. Which
        # ones it reaches depends on the view's key, so twins get erasures or rebuilds, not both.
        self.erases = rng.random() < 0.5
        self.open()
        self.db.executescript(f"""
            CREATE VIRTUAL TABLE s USING range_stream(k, passed, t INTEGER, x, key = k, time = t);
            CREATE VIRTUAL TABLE q USING range_stream(k, t INTEGER, x, key = k, time = t);
            CREATE TABLE changes(op, anchor, {self.columns});
            CREATE VIRTUAL TABLE v USING range_view(s, {OUTPUTS}, {self.options}, {self.clauses},
              sink = changes);
            CREATE VIRTUAL TABLE twin USING range_view(s, {OUTPUTS}, {self.options},
              key = passed)""")

    def open(self):
        self.db = connect(self.path)
        self.db.execute("PRAGMA synchronous = off")
        self.peeking = False
        self.db.create_function("peeks", 1, self.peeks, deterministic=True)

    def peeks(self, x):
        if self.peeking:
            self.rows("SELECT max(t) FROM s WHERE k = 1")
        return x % 3

    def rows(self, sql):
        return sorted(self.db.execute(sql), key=repr)

    def write(self):
        rng, db = self.rng, self.db
        choice, k, x = rng.random(), rng.randrange(2), rng.randrange(100)
        some = f"rowid = (SELECT rowid FROM s ORDER BY 1 DESC LIMIT 1 OFFSET {rng.randrange(12)})"
        if choice < 0.15:
            # A late UPDATE that brings a row into an open session counts, unlike one of a key.
            same = self.sessions and self.cutoff != "unbounded"
            db.execute(f"UPDATE s SET x = x + 3 WHERE {some}" if same else
                       f"UPDATE s SET x = {x}, passed = iif({x} % 3, k, NULL) WHERE {some}")
        elif choice < 0.2 and self.erases:
            db.execute(f"DELETE FROM s WHERE {some}")
        elif 0.2 <= choice < 0.22:
            self.rows("SELECT range_flush('s')" if self.erases or rng.random() < 0.3 else
                      f"SELECT range_rewind('s', {self.now - 8})")
        else:
            for _ in range(rng.choice([1, 1, 12])):
                self.now, x = self.now + rng.choice([0, 1, 1, 2]), rng.randrange(100)
                t = self.now - rng.choice([0, 0, 0, 2, 9, 40])
                if self.joins and rng.random() < 0.5:
                    db.execute("INSERT INTO q VALUES (?, ?, ?)", (k, t, x))
                else:
                    db.execute("INSERT INTO s VALUES (?, ?, ?, ?)", (k, k if x % 3 else None, t, x))

    def forget(self):
        """A sink is not told of the erased key's own results."""
        self.rows("SELECT range_forget('s', 1)")
        self.sent = {anchor: row for anchor, row in self.sent.items() if row[0] != 1}

    def check_sink(self):
        for op, anchor, *row in self.db.execute("SELECT * FROM changes").fetchall():
            assert (self.sent.pop(anchor, None) is None) == (op == "insert")
            if op != "delete":
                self.sent[anchor] = tuple(row)
        self.db.execute("DELETE FROM changes")
        assert sorted(self.sent.values(), key=repr) == self.rows(f"SELECT {self.columns} FROM v")

    def check(self):
        assert self.rows(f"SELECT {self.columns}, _status FROM v") == self.rows(
            f"SELECT passed, _time, n, total, both, _status FROM twin WHERE {self.having}")

    def check_replays(self):
        assert self.rows("SELECT range_check('s')") == [("ok",)]
        counts = "SELECT value FROM range_stats('{}') WHERE name = 'past_cutoff'"
        assert self.rows(counts.format("v")) == self.rows(counts.format("twin"))
        over = ("SELECT key, time, value, value2, value3, status FROM range_over('s', ?, ?) "
                "WHERE status IN ('open', 'final')")
        twin = self.db.execute(
            f"WITH r(k, t, n, total, both, status) AS ({over}) SELECT * FROM r WHERE {self.having}",
            (OUTPUTS, f"{self.options}, key = passed")).fetchall()
        self.peeking = True
        found = self.db.execute(over, (OUTPUTS, f"{self.options}, {self.clauses}")).fetchall()
        assert sorted(found, key=repr) == sorted(twin, key=repr)


@seeds(24)
def test_a_view_equals_its_twin(seed, tmp_path):
    rng = random.Random(seed)
    twins = Twins(rng, tmp_path / "twins.db")
    for _ in range(30):
        twins.db.execute("BEGIN")
        for _ in range(rng.choice([1, 1, 6])):
            twins.write()
        twins.check()
        twins.db.execute("COMMIT" if rng.random() < 0.9 else "ROLLBACK")
        twins.check_sink()
        if rng.random() < 0.04 and not twins.erases:
            twins.forget()
        if rng.random() < 0.15:
            twins.db.close()
            twins.open()
    twins.check_replays()
    twins.db.close()
