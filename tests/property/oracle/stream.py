"""A stream: admission, corrections, clocks and expiry."""

import copy
import itertools
from bisect import bisect_left
from collections import Counter
from math import inf
from typing import NamedTuple

TICKS = itertools.count(1)  # orders what happens in different streams


class Row(NamedTuple):
    """One version of a row. Like an insert, a correction uses up rowids, which date it."""

    time: int
    rowid: int
    since: int  # the rowid that was used to make this version
    key: object
    value: object
    uid: object
    group: object
    moment: int  # the index of the moment under which it came
    tick: int
    until: float = inf  # the rowid that was used to delete or replace it

    @property
    def fields(self):
        return self.key, self.time, self.value, self.uid, self.group

    def stood_at(self, rowid):
        return self.since <= rowid < self.until


class Moment(NamedTuple):
    last_rowid: int = 0
    flushed_rowid: int = 0
    clock: float = -inf
    newest: dict = {}  # each key's greatest time; never changed in place
    lost_line: float = -inf  # the expiry line, once a row has fallen behind it
    tick: int = 0


class Dropped(NamedTuple):
    row: Row
    reason: str
    clock: float


class Stream:
    def __init__(self, options):
        self.options = dict(options)
        self.versions = {}  # by `since`
        self.latest = {}  # by rowid, for the rows that have not been deleted
        self.by_uid = {}  # rowids
        self.batch, self.dropped = [], []
        self.deleted = {}  # by rowid, the rowid that was used to delete it
        self.unerased = []  # the rowids of those whose transaction has not committed
        self.moments, self.flushes = [Moment()], []  # the second has indexes of the first
        self.counts = Counter()
        self.last_rowid = 0
        self.expiry_line, self.least_time = -inf, inf

    def copy(self):
        twin = copy.copy(self)
        vars(twin).update((name, copy.copy(value)) for name, value in vars(self).items())
        return twin

    @property
    def now(self):
        return self.moments[-1]

    @property
    def clock(self):
        return self.now.clock

    @property
    def grace(self):
        return self.options.get("grace", inf)

    @property
    def rows(self):
        return list(self.latest.values())

    def retained(self):
        return [row for row in self.rows if row.time >= self.expiry_line]

    def key_clock(self, key, moment):
        return max(moment.newest.get(key, -inf), moment.clock - self.options.get("key_lag", 0))

    def first_moment(self, holds, start=0):
        """The index from which something holds for good, or else the number of moments."""
        return bisect_left(self.moments, True, lo=start, key=holds)

    def moment_at(self, tick):
        return self.moments[self.first_moment(lambda moment: moment.tick > tick) - 1]

    def holder_of(self, uid):
        """The retained row that has this unique value, if there is one."""
        row = self.latest.get(self.by_uid.get(uid))
        return row if row and row.time >= self.expiry_line else None

    def insert(self, key, time, value, uid=None, group=None):
        """Returns what last_insert_rowid() must then be."""
        self.last_rowid += 1
        row = self._new_version(self.last_rowid, (key, time, value, uid, group))
        reason = self._reason_to_drop(row)
        if reason:
            self._drop(row, reason)
        else:
            self.counts["accepted"] += 1
            self._accept(row)
        return self.by_uid[uid] if reason == "duplicate" else row.rowid

    def delete(self, row):
        self._retire(row)
        del self.latest[row.rowid]
        self.deleted[row.rowid] = self.last_rowid
        self.unerased.append(row.rowid)
        self.by_uid.pop(row.uid, None)
        self._add_to_batch(row)

    def moves(self, row, fields):
        key, time, _, uid, _ = fields
        return (key, time) != (row.key, row.time) or ("unique" in self.options and uid != row.uid)

    def reason_to_refuse(self, row, fields):
        """Why the row cannot be updated to have these fields, or None."""
        reason = self._reason_to_drop(self._new_version(row.rowid, fields))
        return reason if self.moves(row, fields) or reason == "null_value" else None

    def update(self, row, fields):
        if self.moves(row, fields):
            self.delete(row)
            self.insert(*fields)
        elif fields != row.fields:
            self._retire(row)
            self.last_rowid += 1
            self._accept(self._new_version(row.rowid, fields))

    def end_batch(self):
        if not self.batch:
            return
        newest = dict(self.now.newest)
        for row in self.batch:
            newest[row.key] = max(row.time, newest.get(row.key, -inf))
        clock = max(self.clock, *(row.time for row in self.batch))
        self.batch = []
        self._next_moment(last_rowid=self.last_rowid, clock=clock, newest=newest)

    def commit(self):
        """Erasing a row takes with it the copies of it that had been dropped."""
        self.end_batch()
        for row in self.versions.values() if self.unerased else []:
            if row.rowid in self.unerased:
                self.dropped = [entry for entry in self.dropped
                                if entry.row.rowid > self.deleted[row.rowid]
                                or not self._is_copy(entry.row, row)]
        self.unerased = []

    def _is_copy(self, dropped, row):
        by_uid = "unique" in self.options and row.uid is not None
        return dropped.uid == row.uid if by_uid else dropped.fields == row.fields

    def advance(self, time):
        self.end_batch()
        self._next_moment(clock=max(self.clock, time))

    def flush(self):
        self.end_batch()
        self.flushes.append(len(self.moments))
        self._next_moment(flushed_rowid=self.last_rowid)

    def alter(self, options):
        self.options.update(options)
        self._trim_dropped()
        self._next_moment()

    def forget(self, key):
        """Returns the number of retained rows that went."""
        removed = sum(row.key == key for row in self.retained())
        self.versions = {since: row for since, row in self.versions.items() if row.key != key}
        self.latest = {rowid: row for rowid, row in self.latest.items() if row.key != key}
        self.by_uid = {uid: rowid for uid, rowid in self.by_uid.items() if rowid in self.latest}
        self.dropped = [entry for entry in self.dropped if entry.row.key != key]
        self._next_moment(newest={k: t for k, t in self.now.newest.items() if k != key})
        return removed

    def _new_version(self, rowid, fields):
        key, time, *others = fields
        return Row(time, rowid, self.last_rowid, key, *others, len(self.moments) - 1, next(TICKS))

    def _retire(self, row):
        self.last_rowid += 1
        self.versions[row.since] = row._replace(until=self.last_rowid)

    def _next_moment(self, **changes):
        moment = self.now._replace(**changes)
        self.expiry_line = max(self.expiry_line, moment.clock - self.options.get("retention", inf))
        lost_line = self.expiry_line if self.least_time < self.expiry_line else -inf
        self.moments.append(moment._replace(lost_line=lost_line, tick=next(TICKS)))

    def _reason_to_drop(self, row):
        original = self.holder_of(row.uid)
        tests = {
            "invalid": row.time is None,
            "null_key": row.key is None,
            "null_value": row.value is None and "require" in self.options,
            "duplicate": original and original.rowid != row.rowid,
        }
        if row.time is not None:
            tests["late"] = row.time < self.key_clock(row.key, self.now) - self.grace
            tests["expired"] = row.time < self.expiry_line
        return next((reason for reason, holds in tests.items() if holds), None)

    def _accept(self, row):
        self.least_time = min(self.least_time, row.time)
        self.versions[row.since] = self.latest[row.rowid] = row
        if "unique" in self.options and row.uid is not None:
            self.by_uid[row.uid] = row.rowid
        self._add_to_batch(row)

    def _add_to_batch(self, row):
        self.batch.append(row)
        if self.options.get("batch", "row") == "row":
            self.end_batch()

    def _drop(self, row, reason):
        self.counts["dropped_" + reason] += 1
        clock = self.key_clock(row.key, self.now) if reason == "late" else self.clock
        self.dropped.append(Dropped(row, reason, clock))
        self._trim_dropped()

    def _trim_dropped(self):
        del self.dropped[:max(0, len(self.dropped) - self.options.get("keep_dropped", 10000))]
