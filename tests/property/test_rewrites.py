"""After a rewind or a forget, every view equals one that was given only the remaining history.

In that history a row that has gone only advances the clock, and no further than the time rewound
to. A frozen result that had a deleted row may have lost it. Each sink, played back, must equal
its view.
"""

import random
from contextlib import ExitStack, closing
from math import inf
from typing import NamedTuple

from support import connect

from .generate import seeds

KEYS, GROUPS = "abcd", ["x", "y", "z", None]
OUTPUTS = "count(*) AS n, sum(v) AS total, group_concat(id) AS members"


class Event(NamedTuple):
    stream: str
    verb: str  # insert, update, delete, advance or flush
    id: int = None
    k: str = None
    t: int = None
    g: str = None
    v: int = None


STATEMENTS = {
    "insert": "INSERT INTO {} VALUES (:id, :k, :g, :t, :v)",
    "update": "UPDATE {} SET g = :g, v = :v WHERE id = :id",
    "delete": "DELETE FROM {} WHERE id = :id",
    "advance": "SELECT range_advance('{}', :t)",
    "flush": "SELECT range_flush('{}')",
}


class View(NamedTuple):
    name: str
    shape: str
    key: str
    options: str

    @property
    def has_windows(self):
        return self.shape in ("grid", "sessions")

    @property
    def columns(self):
        key = "" if self.key == "()" else f"{self.key}, "
        bounds = "window_start, window_end" if self.has_windows else "t, id"
        return f"{key.replace('(', '').replace(')', '')}{bounds}, n, total, members"


def choose_view(rng, name, lagged, bounded):
    shape = rng.choice(["rows", "rows", "grid", "sessions", "join"])
    keys = ["k", "g"] if shape == "join" else ["k", "g", "g", "()", "(g, k)"]
    key = "k" if lagged else rng.choice(keys)
    extents = {
        "rows": ["before = 8", "before = 5, after = 4", "before = 9, after = -2",
                 "rows_before = 2, before = 9, rows_after = 1, after = 4"],
        "grid": ["every = 6", "every = 4, size = 10"],
        "sessions": ["gap = 2, size = 9", "gap = 1, size = 6"] + ["gap = 2"] * (not bounded),
        "join": ["from = q, before = 8", "from = q, before = 4, after = 3"]}
    emits = ["updates", "updates", "final"] + ["once"] * (shape == "rows")
    options = [rng.choice(extents[shape]), f"delay = {rng.choice([0, 0, 3, 9])}",
               f"cutoff = {rng.choice([0, 2, 6] + ['unbounded'] * (not bounded))}",
               f"emit = {rng.choice(emits)}",
               f"keep_results = {rng.choice(['true', 'true', 'true', 'false', 20])}"]
    if "unbounded" in options[2]:
        options[3:] = []
        options[0] = options[0].split(", size")[0] if shape == "sessions" else options[0]
    return View(name, shape, key, ", ".join(options + [f"key = {key}"] * (key != "k")))


class Trial:
    def __init__(self, seed, path, stack):
        self.rng = rng = random.Random(seed)
        self.lag, self.batched = rng.choice([0, 0, 5]), rng.random() < 0.3
        self.retention = rng.choice([inf, inf, 30])
        self.deletes = rng.choice([0, 3])
        self.grace = rng.choice(["unbounded", "unbounded", 7])
        self.views = self.choose_views()
        self.connections = [stack.enter_context(closing(connect(path))) for _ in range(2)]
        for db in self.connections:
            db.execute("PRAGMA synchronous = off")
            db.execute(f"PRAGMA secure_delete = {rng.choice([0, 1])}")
        self.db = self.connections[0]
        self.create(self.db, self.retention, sinks=True)
        self.history = []  # a list of events for each transaction
        self.now, self.last_id, self.forgotten = 0, 0, set()
        self.lines = {"s": -inf, "q": -inf}

    def choose_views(self):
        return [choose_view(self.rng, f"v{i}", self.lag, self.retention < inf) for i in range(4)]

    def create(self, db, retention, sinks):
        for stream in "sq":
            db.execute(f"""CREATE VIRTUAL TABLE {stream} USING range_stream(
                id INTEGER, k TEXT, g TEXT, t INTEGER, v INTEGER, key = k, time = t, unique = id,
                key_lag = {self.lag}, grace = {self.grace},
                retention = {'unbounded' if retention == inf else retention},
                batch = {'transaction' if self.batched else 'row'})""")
        for view in self.views:
            db.execute(f"CREATE TABLE {view.name}_out(op, anchor, {view.columns})")
            sink = f", sink = {view.name}_out" * sinks
            db.execute(f"CREATE VIRTUAL TABLE {view.name} USING "
                       f"range_view(s, {OUTPUTS}, {view.options}{sink})")

    def stat(self, name, stat, db=None):
        query = "SELECT value FROM range_stats(?) WHERE name = ?"
        return (db or self.db).execute(query, (name, stat)).fetchone()[0]

    def line(self, stream):
        """The expiry line, which follows the clock and never moves back."""
        clock = self.stat(stream, "clock")
        if clock is not None:
            self.lines = {**self.lines, stream: max(self.lines[stream], clock - self.retention)}
        return self.lines[stream]

    def choose_event(self):
        rng = self.rng
        stream = rng.choice("ssq")
        verb = rng.choices(list(STATEMENTS), [30, 5, self.deletes, 1, 0.4])[0]
        self.now += rng.choice([0, 0, 1, 1, 2])
        event = Event(stream, verb, g=rng.choice(GROUPS), v=rng.randrange(100))
        if verb in ("update", "delete"):
            rows = self.db.execute(f"SELECT id, k, t FROM {stream}").fetchall()[-12:]
            if rows:
                id, k, t = rng.choice(rows)
                return event._replace(id=id, k=k, t=t)
        if verb in ("advance", "flush"):
            return event._replace(t=self.now)
        self.last_id += 1
        t = self.now + rng.choices([0, -2, -9, 18], [20, 6, 3, 0.6])[0]
        return event._replace(verb="insert", id=self.last_id, k=rng.choice(KEYS), t=t)

    def write(self):
        event = self.choose_event()
        self.db.execute(STATEMENTS[event.verb].format(event.stream), event._asdict())
        found = self.db.execute(f"SELECT 1 FROM {event.stream} WHERE id = ?", (event.id,))
        if found.fetchall() or event.verb != "insert":
            self.history[-1].append(event)

    def replace_events(self, stream, goes, latest):
        def replaced(event):
            if event.stream != stream or event.verb == "flush":
                return [event]
            if event.verb == "advance":
                return [event._replace(t=min(event.t, latest))]
            if not goes(event):
                return [event]
            return [Event(stream, "passed", t=min(event.t, latest))] * (
                event.verb in ("insert", "passed"))

        self.history = [[new for event in events for new in replaced(event)]
                        for events in self.history]

    def rewind(self):
        stream = self.rng.choice("ssq")
        time = max(self.now - self.rng.choice([0, 1, 4, 15, 28]), self.line(stream))
        later = self.db.execute(f"SELECT count(*) FROM {stream} WHERE t > ?", (time,)).fetchall()
        assert self.db.execute("SELECT range_rewind(?, ?)", (stream, time)).fetchall() == later
        self.replace_events(stream, lambda event: event.t > time, time)
        self.now = time

    def forget(self):
        stream, key = self.rng.choice("ssq"), self.rng.choice(KEYS)
        if stream == "s":
            for view in self.views:
                self.db.execute(f"INSERT INTO {view.name}_out(op, members) VALUES ('forget', ?)",
                                (key,))
        self.db.execute("SELECT range_forget(?, ?)", (stream, key)).fetchall()
        gone = {event.id for events in self.history for event in events
                if (event.stream, event.k) == (stream, key)}
        self.forgotten = self.forgotten | gone
        self.replace_events(stream, lambda event: event.id in gone, inf)

    def transaction(self):
        rng = self.rng
        before = list(self.history), self.forgotten, self.lines
        self.db = rng.choice(self.connections)
        self.db.execute("BEGIN")
        self.history.append([])
        actions = rng.choices([self.write, self.rewind, self.forget], [30, 1.2, 0.7],
                              k=rng.choice([1, 3, 12]))
        for action in actions:
            action()
        if rng.random() < 0.12:
            self.db.execute("ROLLBACK")
            self.history, self.forgotten, self.lines = before
        else:
            self.db.execute("COMMIT")
        return any(action != self.write for action in actions)

    def replay(self, db):
        """In a batch, a row that has gone moves the clock only once the batch ends."""
        for events in self.history:
            db.execute("BEGIN")
            waiting = []
            for event in [*events, None]:
                ending = [passed for passed in waiting if not (self.batched and event) or (
                    event.stream == passed.stream and event.verb in ("advance", "flush"))]
                waiting = [passed for passed in waiting if passed not in ending]
                for passed in ending:
                    db.execute(STATEMENTS["advance"].format(passed.stream), passed._asdict())
                if event and event.verb == "passed":
                    waiting.append(event)
                elif event:
                    db.execute(STATEMENTS[event.verb].format(event.stream), event._asdict())
            db.execute("COMMIT")

    def check_sink(self, view):
        """A sink is not told that a forgotten key's own results have gone."""
        held, unsaid = {}, set()
        for op, anchor, *row in self.db.execute(f"SELECT * FROM {view.name}_out ORDER BY rowid"):
            if op == "forget" and view.has_windows and "k" in view.key:
                unsaid |= {anchor for anchor, old in held.items() if row[-1] in old[:2]}
            elif op != "forget":
                assert (anchor in held) == (op != "insert"), (view, op, anchor)
                assert (held.pop(anchor, None) == row) == (op == "delete"), (view, op, anchor)
                if op != "delete":
                    held[anchor] = row
        shown = {rowid: row for rowid, *row
                 in self.db.execute(f"SELECT rowid, {view.columns} FROM {view.name}")}
        if not view.has_windows:
            untraceable = {anchor for anchor, row in shown.items()
                           if "k" not in view.key and row[-5] < self.line("s")}
            unsaid = {anchor for anchor, row in held.items()
                      if row[-4] in self.forgotten} - untraceable
        assert {anchor: row for anchor, row in held.items() if anchor not in unsaid} == shown, view

    def check_view(self, view, fresh):
        """Under retention, the results to compare are those whose ranges are whole."""
        line = max(self.line("s"), self.line("q"))
        if (line > -inf or self.deletes) and view.shape == "sessions":
            return
        deleted = {str(event.id) for events in self.history for event in events
                   if event.verb == "delete"}
        query = f"SELECT {view.columns}, _status FROM {view.name} WHERE _time >= ?"
        got, wanted = (sorted(db.execute(query, (line + 10,)), key=repr) for db in (self.db, fresh))
        doubted = {row[:-4] for row in wanted if deleted & set((row[-2] or "").split(","))}
        assert ([row for row in got if row[:-4] not in doubted]
                == [row for row in wanted if row[:-4] not in doubted]), view
        if line == -inf and not (self.deletes and view.has_windows):
            assert self.stat(view.name, "past_cutoff") == self.stat(view.name, "past_cutoff", fresh)

    def check(self):
        self.db = self.rng.choice(self.connections)
        assert self.db.execute("SELECT range_check('s'), range_check('q')").fetchall() == [
            ("ok", "ok")], self.views
        with closing(connect()) as fresh:
            self.create(fresh, inf, sinks=False)
            self.replay(fresh)
            for view in self.views:
                self.check_view(view, fresh)
                self.check_sink(view)


@seeds(40)
def test_views_equal_those_of_the_remaining_history(seed, tmp_path):
    with ExitStack() as stack:
        trial = Trial(seed, tmp_path / "test.db", stack)
        for _ in range(35):
            if trial.transaction():
                trial.check()
        trial.check()
