"""What every kind of view has: a key, and results that are released, closed and removed."""

from collections import defaultdict
from math import inf
from typing import NamedTuple

from .ranges import all_bounds, key_of

SHOWN = ("open", "final")


class Window(NamedTuple):
    time: int
    end: int


class Result(NamedTuple):
    anchor: object  # a version of a row, or a Window
    key: tuple
    status: str  # `removed` if keep_results took it
    ranges: list = None  # the rows of each


def is_revision(row, ends):
    """True if an UPDATE made this version from one of those that ended at these rowids."""
    return row.since != row.rowid and row.since - 1 in ends


def unless_expired(status, ranges):
    return status if ranges or status == "removed" else "expired"


class View:
    has_windows = False

    def __init__(self, options, stream, other):
        self.options = options
        self.line = stream.now.lost_line  # the rows behind it had gone when the view was made
        self.unseen = {rowid for rowid, by in stream.deleted.items()
                       if by <= stream.now.last_rowid}  # and so had these
        self.bounds = all_bounds(options)
        self.before = max([0, *(bounds.before for bounds in self.bounds)])
        self.after = max([0, *(bounds.after for bounds in self.bounds)])
        self.delay = options.get("delay", 0)
        self.emit = options.get("emit", "updates")
        self.cutoff = min(options.get("cutoff", inf), (other or stream).grace)
        self.key_columns = options.get("key", ("k",))
        self.key_lag = stream.options.get("key_lag", 0)

    def key_of(self, row):
        return key_of(self.options, row)

    def versions(self, stream):
        return [row for row in stream.versions.values()
                if row.time >= self.line and row.rowid not in self.unseen]

    def by_key(self, rows):
        """Each key's rows, in range order."""
        groups = defaultdict(list)
        for row in sorted(rows):
            groups[self.key_of(row)].append(row)
        return groups

    @staticmethod
    def clock(stream, key, moment):
        """Only a view with the stream's own key can meet a clock for each key."""
        return stream.key_clock(key[0] if key else None, moment)

    def status(self, time, clock, flushed, closed):
        if not (flushed or clock >= time + self.delay) or (self.emit == "final" and not closed):
            return "pending"
        if not closed:
            return "final" if self.emit == "once" else "open"
        keep = self.options.get("keep_results", True)
        if isinstance(keep, bool):
            return "final" if keep else "removed"
        return "removed" if time < clock - keep else "final"

    def past_cutoff(self, stream, results):
        return sum(result.status == "past_cutoff" for result in results)

    def other_retention_needed(self):
        return 0
