"""What a stream and its views must hold, by brute force, on integer times.

A stream is its accepted rows and the list of moments at which a batch ended. A view keeps no
state: for each anchor it looks for the moment when the result froze, and takes the range among
the rows that had arrived by then. Options are dictionaries, spelled as in a definition.
"""

import copy
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from itertools import islice
from math import inf
from typing import NamedTuple

SHOWN = ("open", "final")


class Row(NamedTuple):
    time: int
    rowid: int
    key: object
    value: object
    uid: object = None
    moment: int = 0  # the index of the moment under which it arrived


class Moment(NamedTuple):
    last_rowid: int = 0
    flushed_rowid: int = 0
    clock: float = -inf
    newest: dict = {}  # each key's greatest time; never changed in place


class Dropped(NamedTuple):
    row: Row
    reason: str
    clock: float


class Result(NamedTuple):
    anchor: Row
    status: str
    rows: list  # None where no range was taken


class Stream:
    def __init__(self, options):
        self.options = dict(options)
        self.rows, self.batch, self.dropped = [], [], []
        self.moments = [Moment()]
        self.by_uid = {}
        self.counts = Counter()
        self.last_rowid = 0
        self.expiry_line, self.least_time = -inf, inf

    def copy(self):
        twin = copy.copy(self)
        vars(twin).update((name, copy.copy(value)) for name, value in vars(self).items())
        return twin

    @property
    def clock(self):
        return self.moments[-1].clock

    @property
    def grace(self):
        return self.options.get("grace", inf)

    def key_clock(self, key, moment):
        return max(moment.newest.get(key, -inf), moment.clock - self.options.get("key_lag", 0))

    def retained(self):
        return [row for row in self.rows if row.time >= self.expiry_line]

    def line_if_rows_expired(self):
        return self.expiry_line if self.least_time < self.expiry_line else -inf

    def insert(self, key, time, value, uid=None):
        """Returns what last_insert_rowid() must then be."""
        self.last_rowid += 1
        row = Row(time, self.last_rowid, key, value, uid, len(self.moments) - 1)
        reason = self._reason_to_drop(row)
        if reason:
            self._drop(row, reason)
        else:
            self._accept(row)
        return self.by_uid[uid].rowid if reason == "duplicate" else row.rowid

    def end_batch(self):
        if not self.batch:
            return
        newest = dict(self.moments[-1].newest)
        for row in self.batch:
            newest[row.key] = max(row.time, newest.get(row.key, -inf))
        clock = max(self.clock, *(row.time for row in self.batch))
        self.batch = []
        self._next_moment(last_rowid=self.last_rowid, clock=clock, newest=newest)

    def advance(self, time):
        self.end_batch()
        self._next_moment(clock=max(self.clock, time))

    def flush(self):
        self.end_batch()
        self._next_moment(flushed_rowid=self.last_rowid)

    def alter(self, options):
        self.options.update(options)
        self._trim_dropped()
        self._next_moment()

    def forget(self, key):
        """Returns the number of retained rows that went."""
        removed = sum(row.key == key for row in self.retained())
        self.rows = [row for row in self.rows if row.key != key]
        self.dropped = [entry for entry in self.dropped if entry.row.key != key]
        self.by_uid = {uid: row for uid, row in self.by_uid.items() if row.key != key}
        self._next_moment(newest={k: t for k, t in self.moments[-1].newest.items() if k != key})
        return removed

    def _next_moment(self, **changes):
        self.moments.append(self.moments[-1]._replace(**changes))
        self.expiry_line = max(self.expiry_line, self.clock - self.options.get("retention", inf))

    def _reason_to_drop(self, row):
        original = self.by_uid.get(row.uid)
        tests = {
            "invalid": row.time is None,
            "null_key": row.key is None,
            "null_value": row.value is None and "require" in self.options,
            "duplicate": original and original.time >= self.expiry_line,
        }
        if row.time is not None:
            tests["late"] = row.time < self.key_clock(row.key, self.moments[-1]) - self.grace
            tests["expired"] = row.time < self.expiry_line
        return next((reason for reason, holds in tests.items() if holds), None)

    def _accept(self, row):
        self.counts["accepted"] += 1
        self.least_time = min(self.least_time, row.time)
        self.rows.append(row)
        self.batch.append(row)
        if "unique" in self.options and row.uid is not None:
            self.by_uid[row.uid] = row
        if self.options.get("batch", "row") == "row":
            self.end_batch()

    def _drop(self, row, reason):
        self.counts["dropped_" + reason] += 1
        clock = self.key_clock(row.key, self.moments[-1]) if reason == "late" else self.clock
        self.dropped.append(Dropped(row, reason, clock))
        self._trim_dropped()

    def _trim_dropped(self):
        del self.dropped[:max(0, len(self.dropped) - self.options.get("keep_dropped", 10000))]


def by_key(rows):
    """Each key's rows, in range order."""
    groups = defaultdict(list)
    for row in sorted(rows):
        groups[row.key].append(row)
    return groups


class Bounds:
    def __init__(self, options):
        self.by_count = "rows_before" in options or "rows_after" in options
        self.rows_before = options.get("rows_before", 0)
        self.rows_after = options.get("rows_after", 0)
        self.before = options.get("before", inf if self.rows_before else 0)
        self.after = options.get("after", inf if self.rows_after else 0)
        self.ends = options.get("bounds", "[]")

    def around(self, time, rows):
        """The indexes of the sorted rows that lie within the time bounds."""
        find_start = bisect_left if self.ends[0] == "[" else bisect_right
        find_stop = bisect_right if self.ends[1] == "]" else bisect_left
        return range(find_start(rows, time - self.before, key=lambda row: row.time),
                     find_stop(rows, time + self.after, key=lambda row: row.time))

    def sides(self, time, rowid, rows, last_rowid=inf):
        """The range's rows before and after (time, rowid), among those up to last_rowid."""
        inside = self.around(time, rows)
        split = bisect_left(rows, (time, rowid), key=lambda row: row[:2])

        def walk(indexes, limit):
            found = (rows[i] for i in indexes)
            seen = (row for row in found if row.rowid <= last_rowid and row.rowid != rowid)
            return list(islice(seen, limit if self.by_count and limit < inf else None))

        earlier = walk(reversed(range(inside.start, min(split, inside.stop))), self.rows_before)
        later = walk(range(max(split, inside.start), inside.stop), self.rows_after)
        return earlier[::-1], later

    def holds_own_time(self):
        return (self.before > 0 or self.ends[0] == "[") and (self.after > 0 or self.ends[1] == "]")

    def lost_rows(self, time, earlier, expiry_line):
        complete = self.by_count and len(earlier) == self.rows_before and time >= expiry_line
        return time - self.before < expiry_line and not complete


class View:
    """A view that was made when the rows behind expiry_line had gone."""

    def __init__(self, options, expiry_line=-inf):
        self.options, self.expiry_line = options, expiry_line
        self.bounds = Bounds(options)
        self.delay = options.get("delay", 0)
        self.emit = options.get("emit", "updates")

    def cutoff(self, stream):
        return min(self.options.get("cutoff", inf), stream.grace)

    def retention_needed(self, stream):
        lateness = self.bounds.after + self.cutoff(stream)
        if self.emit == "once":
            lateness = min(lateness, stream.grace)
        return stream.options.get("key_lag", 0) + self.bounds.before + max(self.delay, lateness)

    def results(self, stream):
        """One for each anchor. Those that keep_results took have the status `removed`."""
        anchors = [row for row in stream.rows if row.time >= self.expiry_line]
        groups = by_key(anchors)
        return [self._result(stream, anchor, groups[anchor.key]) for anchor in anchors]

    def _result(self, stream, anchor, rows):
        if self._passed(stream, anchor, stream.moments[anchor.moment]):
            return Result(anchor, "past_cutoff", None)
        if anchor.rowid > stream.moments[-1].last_rowid:
            return Result(anchor, "pending", None)
        last_rowid = self._last_rowid_seen(stream, anchor)
        earlier, later = self.bounds.sides(anchor.time, anchor.rowid, rows, last_rowid)
        status = self._status(stream, anchor)
        if self.bounds.lost_rows(anchor.time, earlier, self.expiry_line):
            return Result(anchor, status if status == "removed" else "expired", None)
        inside = self.bounds.holds_own_time() and not self.options.get("exclude_anchor")
        members = (earlier + [anchor] * inside + later)[:self.options.get("oldest_rows")]
        return Result(anchor, status, members)

    def _passed(self, stream, anchor, moment):
        line = stream.key_clock(anchor.key, moment) - self.cutoff(stream)
        return anchor.time + self.bounds.after < line

    def _closed(self, stream, anchor, moment):
        return anchor.rowid <= moment.flushed_rowid or self._passed(stream, anchor, moment)

    def _released(self, stream, anchor, moment):
        return (anchor.rowid <= moment.flushed_rowid
                or stream.key_clock(anchor.key, moment) >= anchor.time + self.delay)

    def _last_rowid_seen(self, stream, anchor):
        def frozen(moment):
            return anchor.rowid <= moment.last_rowid and (
                self._closed(stream, anchor, moment)
                or self.emit == "once" and self._released(stream, anchor, moment))

        last = len(stream.moments) - 1
        if frozen(stream.moments[last]):
            last = bisect_left(stream.moments, True, lo=anchor.moment, key=frozen)
        return stream.moments[last].last_rowid

    def _status(self, stream, anchor):
        now = stream.moments[-1]
        closed = self._closed(stream, anchor, now)
        if not self._released(stream, anchor, now) or (self.emit == "final" and not closed):
            return "pending"
        if not closed:
            return "final" if self.emit == "once" else "open"
        keep = self.options.get("keep_results", True)
        if isinstance(keep, bool):
            return "final" if keep else "removed"
        return "removed" if anchor.time < stream.key_clock(anchor.key, now) - keep else "final"


def range_at(stream, options, key, time):
    """The rows around a point, or None if some may have expired."""
    if key is None or time is None:
        return []
    bounds = Bounds(options)
    rows = sorted(row for row in stream.retained() if row.key == key)
    earlier, later = bounds.sides(time, inf, rows)
    return None if bounds.lost_rows(time, earlier, stream.line_if_rows_expired()) else (
        earlier + later)
