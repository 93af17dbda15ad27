"""A database and the oracle, given the same operations.

Every statement that writes is printed, so a failing test's captured output is a script that
repeats the failure in the shell.
"""

import copy
import sqlite3
from dataclasses import dataclass
from math import inf

import pytest
from support import connect

from . import definitions, oracle, sinks
from .compare import same_rows
from .generate import some_of, spell
from .outputs import Outputs
from .watched import Watched

COLUMNS = "k TEXT, t INTEGER, v INTEGER, id TEXT, g TEXT"


def literal(value):
    return "NULL" if value is None else repr(value)


def literals(values):
    return f"({', '.join(map(literal, values))})"


@dataclass
class State:
    """Everything that a rollback restores. Streams go by the names that they were made with."""

    names: dict
    streams: dict
    views: dict

    def copy(self):
        return State(dict(self.names), {role: each.copy() for role, each in self.streams.items()},
                     {name: copy.copy(watched) for name, watched in self.views.items()})


class Trial:
    """Views are made on the stream `s`, and may take their ranges `from` the stream `q`."""

    def __init__(self, rng, folder, options, kinds=(definitions.plain,)):
        self.rng, self.path, self.kinds = rng, folder / "trial.db", kinds
        self.state = State({}, {}, {})
        self.role = "s"  # the stream that writes and checks go to
        self.saved = []  # the state at BEGIN, then at each open savepoint
        self.names_used = 0
        self._open()
        self.run(f"PRAGMA journal_mode = {rng.choice(['wal', 'truncate'])}")
        self.create_stream("s", options)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._close()

    @property
    def stream(self):
        return self.state.streams[self.role]

    @property
    def name(self):
        return self.state.names[self.role]

    @property
    def sources(self):
        return self.state.streams["s"], self.state.streams.get("q")

    def writable_roles(self):
        """Once rows expire, a join depends on the order of commits, so each writes one stream."""
        expires = any("retention" in stream.options for stream in self.state.streams.values())
        return [self.role] if self.saved and expires else list(self.state.streams)

    def results(self, watched):
        return watched.view.results(*self.sources)

    def spell_view(self, options):
        return spell(options | ({"from": self.state.names["q"]} if "from" in options else {}))

    def run(self, sql):
        print(sql + ";")
        return self.db.execute(sql).fetchall()

    def expect(self, sql, want):
        same_rows(self.db.execute(sql).fetchall(), want, sql)

    def refuse(self, sql, mentioning):
        with pytest.raises(sqlite3.Error, match=mentioning):
            self.run(sql)

    def new_name(self, prefix):
        self.names_used += 1
        return f"{prefix}{self.names_used}"

    # Connections

    def _open(self):
        self.db, self.other = connect(self.path), connect(self.path)
        for db in self.db, self.other:
            db.execute("PRAGMA synchronous = off")

    def _close(self):
        self.db.close()
        self.other.close()

    def switch(self):
        print("-- the other connection")
        self.db, self.other = self.other, self.db

    def reopen(self):
        self._close()
        print("-- reopened")
        if self.rng.random() < 0.4:
            print("-- without the buffer")
            for file in self.path.parent.glob("*-rangeover*"):
                file.unlink()
        self._open()

    # Transactions

    def save(self):
        self.run(f"SAVEPOINT p{len(self.saved)}" if self.saved else
                 self.rng.choice(["BEGIN", "BEGIN IMMEDIATE", "SAVEPOINT p0"]))
        self.saved.append(self.state.copy())

    def roll_back_to(self, level):
        self.run(f"ROLLBACK TO p{level}")
        del self.saved[level + 1:]
        self.state = self.saved[level].copy()

    def release(self, level):
        self.run(f"RELEASE p{level}")
        del self.saved[level:]

    def roll_back(self):
        self.run("ROLLBACK")
        self.state, self.saved = self.saved[0], []

    def commit(self):
        self.run("COMMIT")
        self.saved = []
        self._wrote()

    def _wrote(self):
        if not self.saved:
            self.committed()

    def committed(self):
        for stream in self.state.streams.values():
            stream.commit()
        for name, watched in self.state.views.items():
            if watched.sink:
                sinks.check_sink(self, name)

    # Writes

    def _insert_sql(self, rows, verb="INSERT"):
        return f"{verb} INTO {self.name} VALUES {', '.join(map(literals, rows))}"

    def insert(self, rows, verb="INSERT"):
        self.run(self._insert_sql(rows, verb))
        rowids = [self.stream.insert(*row) for row in rows]
        self.expect("SELECT last_insert_rowid()", [(rowids[-1],)])
        self._wrote()

    def fail_to_insert(self, rows):
        self.refuse(self._insert_sql([*rows, ("a", "noon", 1, None, None)]), "noon")

    def correct(self, sql, change):
        """`change` does the same to the oracle's stream, or returns why the statement must fail."""
        changed = self.stream.copy()
        reason = change(changed)
        if reason:
            self.refuse(sql, self.name)
            return
        # Whether a closed join has a deleted row depends on which of the two it was given first.
        in_order = self.role == "q" and self.saved and changed.deleted != self.stream.deleted
        if in_order and any(each.options.get("batch") == "transaction" for each in self.sources):
            return
        self._read_views(in_order)
        self.run(sql)
        self._read_views(in_order)
        self.state.streams[self.role] = changed
        self._wrote()

    def _read_views(self, wanted):
        for name in self.state.views if wanted else []:
            self.run(f"SELECT count(*) FROM {name}")

    def advance(self, time):
        clock = self.run(f"SELECT range_advance('{self.name}', {time})")
        self.stream.advance(time)
        assert clock == [(self.stream.clock,)]
        self._wrote()

    def flush(self):
        self.run(f"SELECT range_flush('{self.name}')")
        self.stream.flush()
        self._wrote()

    def forget(self, key):
        for name in self.state.views if self.role == "s" else []:
            self._forget_results(name, key)
        removed = self.run(f"SELECT range_forget('{self.name}', {literal(key)})")
        assert removed == [(self.stream.forget(key),)]
        self._wrote()

    def _forget_results(self, name, key):
        watched = self.state.views[name]
        results = self.results(watched)
        watched.untraceable += sum(
            result.anchor.key == key and result.anchor.time < self.stream.expiry_line
            for result in results if result.status == "past_cutoff")
        if watched.sink:
            watched.sink = sinks.after_erasure(self, name, results, key)

    def retention_needed(self):
        views = [watched.view for watched in self.state.views.values()]
        return max((view.retention_needed() if self.role == "s" else view.other_retention_needed()
                    for view in views), default=0)

    def alter(self, options):
        sql = f"SELECT range_alter('{self.name}', '{spell(options)}')"
        if options.get("retention", inf) < self.retention_needed():
            self.refuse(sql, "retention")
            return
        self.run(sql)
        self.stream.alter(options)
        self._wrote()

    # Schema changes

    def create_stream(self, name, options):
        self.state.names[name], self.state.streams[name] = name, oracle.Stream(options)
        words = spell({"key": "k", "time": "t"} | options)
        self.run(f"CREATE VIRTUAL TABLE {name} USING range_stream({COLUMNS}, {words})")

    def create_view(self, options, with_sink=False):
        name, sink = self.new_name("view"), self.new_name("sink")
        if with_sink:
            options = options | {"sink": sink} | some_of(self.rng, sink_order=[None, "time"])
        watched = Watched(oracle.view(options, *self.sources), Outputs(self.rng, options))
        if with_sink:
            self.run(f"CREATE TABLE {sink}(op, anchor, {watched.columns})")
        items = [self.state.names["s"], watched.outputs.text, self.spell_view(options)]
        self.run(f"CREATE VIRTUAL TABLE {name} USING range_view({', '.join(filter(None, items))})")
        self.state.views[name] = watched
        watched.sink = sinks.open_sink(self, sink, name) if with_sink else None
        self._wrote()

    def drop_view(self, name):
        self.run(f"DROP TABLE {name}")
        del self.state.views[name]

    def rename_view(self, name):
        new = self.new_name("view")
        self.run(f"ALTER TABLE {name} RENAME TO {new}")
        self.state.views[new] = self.state.views.pop(name)

    def rename_stream(self):
        new = self.new_name("stream")
        self.run(f"ALTER TABLE {self.name} RENAME TO {new}")
        self.state.names[self.role] = new
