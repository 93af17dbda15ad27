"""Windows with `fill` and `bounds`, against a model that keeps every window from the start."""

from collections import Counter
from math import inf
from random import Random

import pytest

from .compare import same_rows
from .generate import seeds


def spell(**options):
    return ", ".join(f"{name} = {'unbounded' if value == inf else value}"
                     for name, value in options.items())


class Model:
    def __init__(self, rng):
        self.every, self.fill = rng.choice([3, 10]), rng.choice([1, 12, 40, 200])
        self.size, self.shift = rng.choice([self.every, self.every, 2, 25]), rng.choice([0, 0, 1])
        self.lag, self.delay = rng.choice([0, 0, 15, inf]), rng.choice([0, 0, 7])
        self.cutoff = rng.choice([inf, 0, 12])
        self.final = self.cutoff < inf and rng.random() < 0.3
        self.rows, self.closed, self.flushed = {}, {}, set()
        self.now, self.key_clocks = -inf, {}
        self.options = spell(every=self.every, size=self.size, fill=self.fill, delay=self.delay,
                             cutoff=self.cutoff, emit="final" if self.final else "updates",
                             bounds=["'[)'", "'(]'"][self.shift])

    def clock(self, key):
        return max(self.now - self.lag, self.key_clocks.get(key, -inf))

    def is_past(self, key, start):
        return self.clock(key) >= start + self.size + self.shift + self.cutoff

    def open_windows(self):
        found = {}
        for key, t, x in self.rows.values():
            first = t - self.shift - self.size + 1
            for start in range(first + -first % self.every, t + self.fill + 1, self.every):
                found.setdefault((key, start), []).extend([x] * (start + self.shift <= t))
        return {name: (len(xs), sum(xs) if xs else None) for name, xs in found.items()
                if name not in self.closed and not self.is_past(*name)}

    def end_batch(self, times=(), now=-inf):
        windows = self.open_windows()
        for key, t in times:
            self.key_clocks[key] = max(t, self.key_clocks.get(key, t))
        self.now = max(self.now, now, *(t for _, t in times))
        self.closed.update({name: out for name, out in windows.items() if self.is_past(*name)})

    def flush(self):
        for (key, start), outputs in self.open_windows().items():
            if start <= self.clock(key):
                self.closed[key, start] = outputs
        self.flushed.update(self.closed)

    def shown(self):
        windows = [(*name, *outputs, "final") for name, outputs in self.closed.items()]
        windows += [(*name, *outputs, "open") for name, outputs in self.open_windows().items()
                    if not self.final]
        return sorted(w for w in windows
                      if w[:2] in self.flushed or self.clock(w[0]) >= w[1] + self.delay)


def write(db, rng, model, now, next_id):
    choice = rng.random()
    if choice < 0.15:
        db.execute("SELECT range_advance('s', ?)", [now])
        model.end_batch(now=now)
    elif choice < 0.27:
        db.execute("SELECT range_flush('s')")
        model.flush()
    elif choice < 0.4 and model.rows:
        id = rng.choice(list(model.rows)[-4:])
        # A replay leaves a deleted row out altogether, so only results that never freeze agree.
        if model.cutoff == inf and model.deletes:
            db.execute("DELETE FROM s WHERE id = ?", [id])
            del model.rows[id]
        else:
            db.execute("UPDATE s SET x = x + 1 WHERE id = ?", [id])
            model.rows[id] = (*model.rows[id][:2], model.rows[id][2] + 1)
    else:
        row = rng.choice("aaabbc"), now - rng.choice([0, 0, 0, 4, 30]), rng.randrange(100)
        db.execute("INSERT INTO s VALUES (?, ?, ?, ?)", [next_id, *row])
        model.rows[next_id] = row
        model.end_batch([row[:2]])


def read(db, view):
    return db.execute(f"SELECT k, _time, n, total, _status FROM {view} ORDER BY 1, 2").fetchall()


def mirror(db):
    """What a sink's changes add up to."""
    latest = {anchor: (op, *rest) for op, anchor, *rest in db.execute("SELECT * FROM changes")}
    return sorted(row[1:] for row in latest.values() if row[0] != "delete")


OUTPUTS = "count(*) AS n, sum(x) AS total"


@seeds(120)
def test_fill(seed, db):
    rng = Random(seed)
    model = Model(rng)
    model.deletes = rng.random() < 0.5
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(id, k, t INTEGER, x, key = k, time = t,
          {spell(key_lag=model.lag)});
        CREATE TABLE changes(op, anchor, k, window_start, n, total);
        CREATE VIRTUAL TABLE v USING range_view(s, {OUTPUTS}, {model.options}, sink = changes)""")
    now = rng.choice([0, -50])
    for step in range(15):
        db.execute("BEGIN")
        for index in range(rng.choice([1, 1, 8])):
            now += rng.choice([0, 1, 3, 9, 35])
            write(db, rng, model, now, 8 * step + index)
        db.execute("COMMIT")
        same_rows(read(db, "v"), model.shown(), model.options)
        same_rows(mirror(db), [row[:4] for row in model.shown()], "the sink")
    if model.deletes and model.cutoff == inf and model.flushed:
        return
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]
    db.execute(f"CREATE VIRTUAL TABLE later USING range_view(s, {OUTPUTS}, {model.options})")
    same_rows(read(db, "later"), model.shown(), "a view made later")
    query = ("SELECT key, time, value, value2, status FROM range_over('s', ?, ?) "
             "WHERE status <> 'pending' ORDER BY 1, 2")
    same_rows(db.execute(query, [OUTPUTS, model.options]).fetchall(), model.shown(), "range_over")

    # A rebuilt view goes on as one that is made afterwards does.
    if seed % 2:
        db.executescript("SELECT range_forget('s', 'b'); DELETE FROM changes WHERE k = 'b'")
    else:
        db.execute("SELECT range_rewind('s', ?)", [now - rng.choice([5, 60])])
    db.execute(f"CREATE VIRTUAL TABLE last USING range_view(s, {OUTPUTS}, {model.options})")
    for statement in ["SELECT 0", f"INSERT INTO s VALUES (0, 'a', {now - 20}, 1)",
                      f"SELECT range_advance('s', {now + 90})"]:
        db.execute(statement)
        same_rows(read(db, "v"), read(db, "last"), statement)
        same_rows(mirror(db), [row[:4] for row in read(db, "v")], "the sink")
        assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]


@pytest.mark.parametrize("flush", ["true", "false"])
@pytest.mark.parametrize("lag, starts", [(0, [0, 10, 20, 30]), (15, [0, 10, 20]), (inf, [0])])
def test_a_table_is_filled_up_to_each_keys_clock(db, flush, lag, starts):
    db.executescript("CREATE TABLE plain(k, t); INSERT INTO plain VALUES ('a', 1), ('b', 35)")
    options = spell(key="k", time="t", every=10, fill=100, key_lag=lag, flush=flush)
    status = "final" if flush == "true" else "open"
    assert db.execute("SELECT key, time, status FROM range_over('plain', 'count(*)', ?) "
                      "ORDER BY 1, 2", [options]).fetchall() == [
        *(("a", start, status) for start in starts), ("b", 30, status)]


def test_a_long_fill_outlasts_its_rows_and_stores_nothing_ahead(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(k, t INTEGER, key = k, time = t, grace = 0,
          retention = 20);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, every = 10, fill = 1000000);
        INSERT INTO s VALUES ('a', 0), ('b', 0)""")
    assert db.execute("SELECT sum(length(data)) FROM v_results").fetchone()[0] < 1000
    for t in range(100, 1000, 100):
        db.execute("INSERT INTO s VALUES ('b', ?)", [t])
    db.execute("SELECT range_forget('s', 'b')")
    db.execute("INSERT INTO s VALUES ('a', 2005)")
    assert Counter(db.execute("SELECT k, n FROM v")) == {("a", 0): 199, ("a", 1): 2}
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]


@seeds(40)
def test_a_view_of_a_view(seed, db):
    rng = Random(seed)
    model = Model(rng)
    model.deletes = True
    below = rng.choice([model.options, spell(before=5, delay=model.delay, cutoff=model.cutoff)])
    fill = rng.choice([30, 100])
    options = f"every = 30, fill = {fill}"
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(id, k, t INTEGER, x, key = k, time = t,
          {spell(key_lag=model.lag)});
        CREATE VIRTUAL TABLE v USING range_view(s, {OUTPUTS}, {below});
        CREATE VIRTUAL TABLE above USING range_view(v, count(*) AS n, {options})""")
    now = 0
    for step in range(15):
        db.execute("BEGIN")
        for index in range(rng.choice([1, 1, 5])):
            now += rng.choice([0, 1, 3, 9, 70])
            write(db, rng, model, now, 8 * step + index)
        db.execute("COMMIT")
        counts = Counter()
        for key, t in db.execute("SELECT k, _time FROM v"):
            for start in range(t - t % 30, int(max(t, min(t + fill, model.clock(key)))) + 1, 30):
                counts[key, start] += start <= t
        want = sorted((*name, count) for name, count in counts.items())
        same_rows(db.execute("SELECT k, _time, n FROM above ORDER BY 1, 2").fetchall(), want, below)
    db.execute(f"CREATE VIRTUAL TABLE later USING range_view(v, count(*) AS n, {options})")
    for query in ["SELECT k, _time, n FROM later",
                  f"SELECT key, time, value FROM range_over('v', 'count(*)', '{options}')"]:
        same_rows(db.execute(f"{query} ORDER BY 1, 2").fetchall(), want, f"{query} on {below}")


def test_damage_to_the_record_of_a_flush_is_found(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        INSERT INTO s VALUES (1);
        SELECT range_flush('s'), range_advance('s', 5), range_flush('s');
        INSERT INTO s VALUES (2);
        SELECT range_flush('s'), range_advance('s', 9), range_flush('s')""")
    names = db.execute("SELECT name FROM s_config WHERE name GLOB 'flush *'").fetchall()
    assert len(names) == 3
    for name in names:
        db.execute("BEGIN")
        db.execute("UPDATE s_config SET value = zeroblob(8) WHERE name = ?", name)
        assert name[0] in db.execute("SELECT range_check('s')").fetchone()[0]
        db.execute("ROLLBACK")
