"""A database and the oracle, given the same operations.

Every statement that writes is printed, so a failing test's captured output is a script that
repeats the failure in the shell.
"""

import copy
import sqlite3
from dataclasses import dataclass, field
from math import inf

import pytest
from support import connect

from . import oracle
from .compare import same_rows
from .generate import spell
from .outputs import Outputs


def literal(value):
    return "NULL" if value is None else repr(value)


@dataclass
class Watched:
    view: oracle.View
    outputs: Outputs
    sink: str = None
    sent: dict = field(default_factory=dict)  # by anchor; None once deleted. Replaced, not changed.
    untraceable: int = 0  # past_cutoff anchors that had expired, so only a count was left to forget


@dataclass
class State:
    """Everything that a rollback restores."""

    name: str
    stream: oracle.Stream
    views: dict

    def copy(self):
        views = {name: copy.copy(watched) for name, watched in self.views.items()}
        return State(self.name, self.stream.copy(), views)


class Trial:
    def __init__(self, rng, folder, options):
        self.rng, self.path = rng, folder / "trial.db"
        self.state = State("s", oracle.Stream(options), {})
        self.saved = []  # the state at BEGIN, then at each open savepoint
        self.names_used = 0
        self._open()
        self.run(f"PRAGMA journal_mode = {rng.choice(['wal', 'truncate'])}")
        columns = "k TEXT, t INTEGER, v INTEGER, id TEXT"
        words = spell({"key": "k", "time": "t"} | options)
        self.run(f"CREATE VIRTUAL TABLE s USING range_stream({columns}, {words})")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._close()

    @property
    def stream(self):
        return self.state.stream

    @property
    def name(self):
        return self.state.name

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
        if self.saved:
            return
        self.stream.end_batch()
        for watched in self.state.views.values():
            if watched.sink:
                self._check_sink(watched)

    def _check_sink(self, watched):
        changes = self._changes(watched)
        self.expect(f"SELECT * FROM {watched.sink} ORDER BY rowid", changes)
        if changes:
            self.run(f"DELETE FROM {watched.sink}")

    def _changes(self, watched):
        """What the sink has not been told yet, which then counts as sent."""
        changes, sent = [], dict(watched.sent)
        for anchor, status, rows in watched.view.results(self.stream):
            if rows is None or status == "pending" or sent.get(anchor.rowid, ()) is None:
                continue
            values = watched.outputs.of(anchor, rows)
            row = (anchor.rowid, anchor.key, anchor.time, *values)
            if sent.get(anchor.rowid) != values:
                changes.append(("update" if anchor.rowid in sent else "insert", *row))
            if status == "removed":
                changes.append(("delete", *row))
            sent[anchor.rowid] = None if status == "removed" else values
        watched.sent = sent
        return changes

    # Writes

    def _insert_sql(self, rows, verb="INSERT"):
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        return f"{verb} INTO {self.name} VALUES {values}"

    def insert(self, rows, verb="INSERT"):
        self.run(self._insert_sql(rows, verb))
        rowids = [self.stream.insert(*row) for row in rows]
        self.expect("SELECT last_insert_rowid()", [(rowids[-1],)])
        self._wrote()

    def fail_to_insert(self, rows):
        self.refuse(self._insert_sql([*rows, ("a", "noon", 1, None)]), "noon")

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
        for watched in self.state.views.values():
            watched.untraceable += sum(
                anchor.key == key and anchor.time < self.stream.expiry_line
                for anchor, status, _ in watched.view.results(self.stream)
                if status == "past_cutoff")
        removed = self.run(f"SELECT range_forget('{self.name}', {literal(key)})")
        assert removed == [(self.stream.forget(key),)]
        self._wrote()

    def retention_needed(self):
        views = self.state.views.values()
        return max((watched.view.retention_needed(self.stream) for watched in views), default=0)

    def alter(self, options):
        sql = f"SELECT range_alter('{self.name}', '{spell(options)}')"
        if options.get("retention", inf) < self.retention_needed():
            self.refuse(sql, "retention")
            return
        self.run(sql)
        self.stream.alter(options)
        self._wrote()

    # Schema changes

    def create_view(self, options, with_sink=False):
        name, outputs = self.new_name("view"), Outputs(self.rng)
        watched = Watched(oracle.View(options, self.stream.line_if_rows_expired()), outputs)
        if with_sink:
            watched.sink = self.new_name("sink")
            self.run(f"CREATE TABLE {watched.sink}(op, anchor, k, t, {outputs.names})")
            self._changes(watched)  # results that exist already are not sent
            options = options | {"sink": watched.sink}
        self.run(f"CREATE VIRTUAL TABLE {name} USING "
                 f"range_view({self.name}, {outputs.text}, {spell(options)})")
        self.state.views[name] = watched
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
        self.state.name = new
