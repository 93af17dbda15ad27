"""The right answers, computed without any of the programs that are timed."""

import math
import random
import sqlite3
import statistics
from collections import defaultdict, deque
from contextlib import closing
from functools import cache

from .workload import FIVE, Z_SCORE

SAMPLED_ANCHORS = 10


class WrongResult(Exception):
    pass


def z_score(values, own):
    if len(values) < 2:
        return None
    mean = statistics.fmean(values)
    variance = math.fsum((v - mean) ** 2 for v in values) / (len(values) - 1)
    return (own - mean) / math.sqrt(variance) if variance else None


# Each takes the values of a range and the anchor's own.
OUTPUTS = {
    "count(*)": lambda values, own: len(values),
    "sum(v)": lambda values, own: math.fsum(values),
    "avg(v)": lambda values, own: statistics.fmean(values),
    "min(v)": lambda values, own: min(values),
    "max(v)": lambda values, own: max(values),
    "median(v)": lambda values, own: statistics.median(values),
    "rms(v)": lambda values, own: math.sqrt(statistics.fmean(v * v for v in values)),
    Z_SCORE: z_score,
}


def is_same(got, want):
    if got is None or want is None:
        return got is want
    return math.isclose(got, want, rel_tol=1e-9, abs_tol=1e-9)


def require_same(what, got, want):
    if got is None or len(got) != len(want) or not all(map(is_same, got, want)):
        raise WrongResult(f"{what}: got {got}, want {want}")


def brute_force(db, work, anchor):
    key, time, own = db.execute("SELECT k, t, v FROM source WHERE rowid = ?", (anchor,)).fetchone()
    start = time - work.before
    values = [v for v, in db.execute(
        "SELECT v FROM source WHERE k = ? AND t BETWEEN ? AND ? AND rowid BETWEEN ? AND ?",
        (key, start, time, start - work.disorder, time + work.disorder))]
    return [OUTPUTS[output](values, own) for output in work.outputs]


@cache
def sampled_results(work, first, last):
    """The outputs of the first anchor, the last, and some between, by rowid."""
    anchors = {first, last, *random.Random(0).choices(range(first, last + 1), k=SAMPLED_ANCHORS)}
    with closing(sqlite3.connect(work.source)) as db:
        return {anchor: brute_force(db, work, anchor) for anchor in anchors}


class SlidingRange:
    """The five outputs for one key's rows in order. Sums are in hundredths, and so exact."""

    def __init__(self):
        self.rows, self.rising, self.falling = deque(), deque(), deque()
        self.hundredths = 0

    def add(self, time, value):
        while self.rising and self.rising[-1][1] >= value:
            self.rising.pop()
        while self.falling and self.falling[-1][1] <= value:
            self.falling.pop()
        for queue in self.rows, self.rising, self.falling:
            queue.append((time, value))
        self.hundredths += round(value * 100)

    def drop_before(self, start):
        while self.rows[0][0] < start:
            self.hundredths -= round(self.rows.popleft()[1] * 100)
        for queue in self.rising, self.falling:
            while queue[0][0] < start:
                queue.popleft()

    def outputs(self):
        count, total = len(self.rows), self.hundredths / 100
        return count, total, total / count, self.rising[0][1], self.falling[0][1]


@cache
def totals(work):
    """Each output summed over every anchor. Brute force is too slow for that, so it vouches for
    a sliding computation on the sampled anchors."""
    assert work.order == "ordered" and work.outputs == FIVE
    sample = sampled_results(work, 1, work.rows)
    ranges, results = defaultdict(SlidingRange), []
    with closing(sqlite3.connect(work.source)) as db:
        for key, time, value in db.execute("SELECT k, t, v FROM source ORDER BY rowid"):
            sliding = ranges[key]
            sliding.add(time, value)
            sliding.drop_before(time - work.before)
            results.append(sliding.outputs())
    for anchor, want in sample.items():
        require_same(f"the reference at anchor {anchor}", results[anchor - 1], want)
    return [math.fsum(result[i] for result in results) for i in range(len(FIVE))]
