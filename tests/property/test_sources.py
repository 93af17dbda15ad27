"""A stream with a source, against GROUP BY over the table, through random writes and migrations."""

import json
import re
import sqlite3
from contextlib import closing
from random import Random

import pytest
from support import connect

from .generate import seeds

# Each kind of primary key: the declaration of `id`, the key's columns, and the table's options.
KEYS = [("INTEGER", "id", []), ("INTEGER", "id", []), ("TEXT NOT NULL", "id", []),
        ("INTEGER", "id", ["WITHOUT ROWID"]), ("INTEGER NOT NULL", "part, id", []),
        ("TEXT", "id, part", ["WITHOUT ROWID"])]
CLAUSES = ["", "", "OR IGNORE", "OR REPLACE", "OR REPLACE", "OR FAIL", "OR ABORT", "OR ROLLBACK"]
CONSTRAINTS = ["", "", "UNIQUE", "UNIQUE ON CONFLICT REPLACE", "UNIQUE ON CONFLICT IGNORE",
               "NOT NULL ON CONFLICT REPLACE DEFAULT 3 UNIQUE"]
INDEXES = ["({ref})", "({ref} DESC, part)", "({k} COLLATE NOCASE, {t})", "({ref}) WHERE part = 1",
           "(abs({ref} - 9) DESC, upper({k}))", "({ref} / 2) WHERE {k} <> 'a'", "(twice, part)"]
TRIGGERS = [
    "AFTER INSERT ON p BEGIN UPDATE p SET {x} = {x} + 1 WHERE id = new.id AND {x} < 5; END",
    "AFTER UPDATE OF {t} ON p WHEN new.{x} = 3 BEGIN DELETE FROM p WHERE id = new.id; END",
    "BEFORE UPDATE OF {k} ON p WHEN new.{x} = 4 BEGIN SELECT RAISE(IGNORE); END",
    """AFTER DELETE ON p WHEN old.{x} = 2 BEGIN
       INSERT INTO p(id, part, {k}, {t}, {x}) SELECT old.id, old.part, old.{k}, old.{t}, 7
       WHERE NOT EXISTS (SELECT 1 FROM p WHERE id = old.id); END""",
    "BEFORE INSERT ON p WHEN new.{x} = 1 BEGIN UPDATE p SET {ref} = new.{ref} WHERE {x} = 6; END",
    "BEFORE INSERT ON p WHEN new.{x} > 6 BEGIN "
    "DELETE FROM p WHERE id = (SELECT max(id) FROM p); END",
    "AFTER DELETE ON child BEGIN SELECT RAISE(FAIL, 'stopped') WHERE old.n = 1; END",
    *(f"AFTER {event} ON p WHEN {row}.{{x}} % 3 = {rest} BEGIN SELECT RAISE({action}); END"
      for event, row in [("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")]
      for rest, action in enumerate(["IGNORE", "FAIL, 'stopped'"])),
]
# These fail unless the stream has the change already.
READERS = [f"""AFTER {event} ON p BEGIN SELECT RAISE(ABORT, 'unseen') WHERE
               (SELECT total(x) FROM s) <> (SELECT total({{x}}) FROM p
               WHERE {{k}} NOT NULL AND typeof({{t}}) = 'integer'); END"""
           for event in ("INSERT", "UPDATE", "DELETE")]
WINDOWS = """SELECT {k}, {t} / 10 * 10, count(*),
                    iif(max(typeof({x}) = 'text'), 'error', sum({x}) || ' ' || max({x}))
             FROM p WHERE {k} NOT NULL AND typeof({t}) = 'integer' GROUP BY 1, 2"""


class Application:
    def __init__(self, rng, connections, deferred):
        self.rng, self.connections, self.db = rng, connections, connections[0]
        self.deferred = deferred
        self.id_type, self.key, self.options = rng.choice(KEYS)
        self.strict = rng.random() < 0.25
        self.constraint = rng.choice(CONSTRAINTS)
        self.grace = rng.choice(["unbounded"] * 3 + [10])
        self.names = {name: name for name in ("k", "t", "x", "ref", "spare")}
        self.now, self.made = 20, 0
        self.run("CREATE TABLE owner(id INTEGER PRIMARY KEY)")
        self.run("INSERT INTO owner VALUES (0), (1), (2)")
        self.create_table("p")
        self.run(f"""CREATE TABLE child(id, part, n, FOREIGN KEY({self.key}) REFERENCES p
                     ON DELETE CASCADE ON UPDATE CASCADE)""")
        for step in rng.choices([self.insert, self.add_index, self.add_trigger], [4, 1, 1], k=4):
            self.attempt(step)
        self.run(f"""CREATE VIRTUAL TABLE s USING range_stream(id, part, k, t, x, spare, twice,
            source = p, key = k, time = t, grace = {self.grace},
            follow = {"deferred" if deferred else "immediate"})""")
        self.run("""CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, sum(x) AS total,
                    max(x) AS top, every = 10, cutoff = unbounded)""")
        self.run("CREATE VIRTUAL TABLE r USING range_view(s, count(x) AS n, before = 8)")

    def run(self, sql, *values):
        return self.db.execute(sql.format(**self.names), values).fetchall()

    def fresh(self, prefix):
        self.made += 1
        return f"{prefix}{self.made}"

    def create_table(self, name):
        self.run(f"""CREATE TABLE {name}(id {self.id_type}, part INTEGER NOT NULL, {{k}} TEXT,
            {{t}} INTEGER, {{x}} INTEGER, {{ref}} INTEGER {self.constraint},
            {"{spare} INTEGER," * ("spare" in self.names)} twice INTEGER AS ({{ref}} * 2),
            owner INTEGER REFERENCES owner ON DELETE CASCADE, PRIMARY KEY({self.key}))
            {", ".join(self.options + ["STRICT"] * self.strict)}""")

    def value(self, column):
        rng = self.rng
        self.now += rng.random() < 0.1
        if column in ("k", "t", "x", "ref", "spare") and rng.random() < 0.06:
            return rng.choice([None, None if self.strict else "bad"])
        if column == "k":
            return rng.choice("abcA")
        if column == "t":
            return self.now - rng.randrange(14)
        limits = {"id": 16, "rowid": 16, "part": 2, "owner": 3, "ref": 20}
        return rng.randrange(limits.get(column, 9))

    def some_rows(self):
        return self.rng.choice([f"id = {self.value('id')}"] * 2 + ["{k} = 'a'", "{x} < 3", "part"])

    def insert(self):
        rng = self.rng
        columns = ["id", "part", "k", "t", "x", "ref", "owner"]
        if (self.id_type, self.options) == ("INTEGER", []):
            columns = columns[rng.random() < 0.5:]
        elif not self.options and rng.random() < 0.2:
            columns.append("rowid")
        count = rng.choice([1, 1, 4])
        upsert = rng.choice(["", "", "", "ON CONFLICT DO UPDATE SET {x} = excluded.{x}",
                             "ON CONFLICT DO NOTHING"])
        self.run(f"""INSERT {rng.choice(CLAUSES)}
                     INTO p({", ".join(self.names.get(name, name) for name in columns)})
                     VALUES {", ".join([f"({', '.join('?' * len(columns))})"] * count)} {upsert}""",
                 *map(self.value, columns * count))

    def update(self):
        column = self.rng.choice(["id", "part", "owner", *self.names])
        self.run(f"UPDATE {self.rng.choice(CLAUSES)} p SET {self.names.get(column, column)} = ? "
                 f"WHERE {self.some_rows()}", self.value(column))

    def delete(self):
        self.run(f"DELETE FROM p WHERE {self.some_rows()}")

    def cascade(self):
        self.run("INSERT INTO child SELECT id, part, {x} % 4 FROM p WHERE {x} > 4")
        self.run("REPLACE INTO owner VALUES (?)", self.value("owner"))

    def add_trigger(self):
        exact = self.made and not self.deferred and self.grace == "unbounded"
        self.run(f"CREATE TRIGGER {self.fresh('own')} "
                 + self.rng.choice(TRIGGERS + READERS * bool(exact and self.has("s"))))

    def has(self, name):
        return self.run("SELECT 1 FROM sqlite_schema WHERE name = ?", name)

    def add_index(self):
        self.run(f"CREATE UNIQUE INDEX {self.fresh('one')} ON p{self.rng.choice(INDEXES)}")

    def drop_own(self, kind, prefix):
        for name, in self.run("SELECT name FROM sqlite_schema WHERE name GLOB ? AND type = ?",
                              prefix + "*", kind):
            self.run(f"DROP {kind} {name}")

    def alter(self):
        column = self.rng.choice(list(self.names))
        if column == "spare" and self.rng.random() < 0.5:
            self.run("ALTER TABLE p DROP {spare}")
            del self.names["spare"]
        elif self.rng.random() < 0.6:
            name = self.fresh(column)
            self.run(f"ALTER TABLE p RENAME {self.names[column]} TO {name}")
            self.names[column] = name
        elif self.rng.random() < 0.5:
            self.drop_own("index", "one")
        else:
            self.run(f"ALTER TABLE p ADD {self.fresh('more')} INTEGER")
            with pytest.raises(sqlite3.OperationalError, match="after drop column"):
                self.run("ALTER TABLE p DROP {x}")

    def migrate(self):
        self.use(self.connections[0])
        if self.db is not self.connections[0]:
            return
        self.run("SELECT range_resync('s')")
        self.drop_own("trigger", "own")
        self.create_table("rebuilt")
        columns = ", ".join(["id, part, owner", *self.names.values()])
        self.run(f"INSERT INTO rebuilt({columns}) SELECT {columns} FROM p")
        self.run("DROP TABLE p")
        self.run("ALTER TABLE rebuilt RENAME TO p")
        with pytest.raises(sqlite3.OperationalError, match="range_resync"):
            self.run("SELECT * FROM v")
        for write in self.insert, self.update, self.delete:
            self.attempt(write)
        self.run("SELECT range_resync('s')")

    def use(self, db):
        """With foreign keys, SQLite cannot connect to a stream under a schema that is stale."""
        if not self.db.in_transaction:
            self.db = db
            self.run("SELECT 1 FROM sqlite_schema LIMIT 1")

    def control(self):
        if not self.db.in_transaction:
            self.run("BEGIN")
            self.run("SAVEPOINT a")
        else:
            self.run(self.rng.choice(["COMMIT", "ROLLBACK", "ROLLBACK TO a", "SAVEPOINT a"]))

    def attempt(self, step):
        """Only the application's own constraints and triggers may refuse a write."""
        try:
            step()
        except sqlite3.IntegrityError as error:
            assert re.match(r"stopped|FOREIGN KEY|.*constraint failed($|: p\.|: index 'one)",
                            str(error))
        # A rollback may have undone an ALTER TABLE.
        columns = [row[1] for row in self.db.execute("PRAGMA table_info(p)")]
        self.names = {name.rstrip("0123456789"): name for name in columns
                      if name.startswith(("k", "t", "x", "ref", "spare"))}

    def check(self, whole):
        self.use(self.connections[0])
        if self.deferred and self.db is not self.connections[0]:
            return
        if self.deferred:
            if whole:
                assert self.run("SELECT range_check('s')") == [("ok",)]
            self.run("SELECT range_catch_up('s')")
        spare = self.names.get("spare", "NULL")
        table = set(self.run(f"SELECT id, part, {{k}}, {{t}}, {{x}}, {spare}, twice FROM p"))
        stream = self.run("SELECT * FROM s")
        assert len(set(stream)) == len(stream) and set(stream) <= table
        if self.grace == "unbounded":
            assert set(self.run("""SELECT k, window_start, n, iif(_status = 'error', 'error',
                total || ' ' || top) FROM v""")) == {
                (k, start, None if shown == "error" else n, shown)
                for k, start, n, shown in self.run(WINDOWS)}
        if not whole:
            return
        dropped = {(row["id"], row["part"] if "part" in self.key else 0) for row in (
            json.loads(text) for text, in self.run("SELECT row FROM range_dropped('s')"))}
        for id, part, *_ in table - set(stream):
            assert (id, part if "part" in self.key else 0) in dropped
        assert self.run("SELECT range_check('s')") == [("ok",)]


@seeds(60)
@pytest.mark.parametrize("deferred", [False, True])
def test_a_stream_has_its_tables_rows(seed, deferred, tmp_path):
    """With follow = deferred, the second connection lacks the extension."""
    rng = Random(seed)
    path = tmp_path / "a.db"
    with closing(connect(path)) as one, closing(
            sqlite3.connect(path, isolation_level=None) if deferred else connect(path)) as two:
        for db in one, two:
            db.executescript(f"""PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;
                PRAGMA foreign_keys = ON; PRAGMA recursive_triggers = {rng.random() < 0.3}""")
        app = Application(rng, [one, two], deferred)
        steps = {app.insert: 35, app.update: 30, app.delete: 6, app.cascade: 2, app.control: 14,
                 app.add_trigger: 5, app.add_index: 3, app.alter: 3, app.migrate: 1}
        # A read makes the stream follow its notes, so some runs have few.
        checked = rng.choice([1, 1, 0.2])
        for step in rng.choices(list(steps), list(steps.values()), k=50):
            app.use(rng.choice([one, two]))
            app.attempt(step)
            if rng.random() < checked:
                app.check(rng.random() < 0.05)
        app.db.commit()
        app.check(True)
