"""A view whose anchors are the rows of one stream, and whose ranges are those of another."""

from collections import defaultdict
from math import inf

from .life import Result, View, unless_expired
from .ranges import ranges_around
from .rows import histories
from .stream import TICKS


class JoinView(View):
    def __init__(self, options, stream, other):
        super().__init__(options, stream, other)
        self.made = next(TICKS)
        self.other_key_lag = other.options.get("key_lag", 0)

    def retention_needed(self):
        return self.key_lag + self.delay

    def other_retention_needed(self):
        return self.other_key_lag + self.before + self.after + self.cutoff

    def results(self, stream, other):
        groups = defaultdict(list)
        for row in sorted(other.versions.values()):
            groups[row.key, ].append(row)
        return [self._result(stream, other, history, groups)
                for history in histories(stream, self.versions(stream))]

    def anchors_expired(self, other, results):
        """How many results are final only because their own rows have expired."""
        return sum(result.status == "final" and not self._closed(other, result.anchor, other.now)
                   for result in results)

    def _result(self, stream, other, history, groups):
        ended = [row for row in history if row.since <= stream.now.last_rowid]
        anchor = self._last_computed(other, ended) if ended else history[0]
        key = self.key_of(anchor)
        if None in key or not ended:
            return Result(anchor, key, "null_key" if None in key else "pending")
        came = other.moment_at(max(anchor.tick, self.made))
        seen = self._last_moment_seen(stream, other, anchor).last_rowid
        rows = [row for row in groups[key]
                if other.deleted.get(row.rowid, inf) > came.last_rowid]
        ranges = ranges_around(self.bounds, anchor.time, None, rows, seen, came.lost_line)
        closed = anchor.time < stream.expiry_line or self._closed(other, anchor, other.now)
        status = self.status(anchor.time, stream.key_clock(anchor.key, stream.now),
                             anchor.rowid <= stream.now.flushed_rowid, closed)
        return Result(anchor, key, unless_expired(status, ranges), ranges)

    def _closed(self, other, anchor, moment):
        clock = self.clock(other, self.key_of(anchor), moment)
        return anchor.time + self.after < clock - self.cutoff

    def _last_computed(self, other, history):
        """An UPDATE leaves a result alone once its range has expired."""
        return next(row for row in reversed(history) if row is history[0] or row.tick < self.made
                    or row.time - self.before >= other.moment_at(row.tick).lost_line)

    def _last_moment_seen(self, stream, other, anchor):
        """Of the other stream: the one that closed the range, unless the anchor expired first."""
        closed = other.first_moment(lambda moment: self._closed(other, anchor, moment))
        last = other.moments[min(closed, len(other.moments) - 1)]
        if anchor.time >= stream.expiry_line:
            return last
        expired = stream.moments[stream.first_moment(lambda moment: anchor.time < moment.lost_line)]
        return other.moment_at(min(last.tick, expired.tick))
