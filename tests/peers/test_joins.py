"""Pathway's temporal joins, against the definitions and the differences in docs/coming-from.md.

Results are compared as pairs of ids. An anchor with no match is paired with None.
"""

import random
from dataclasses import dataclass

import pytest

from .engines import (forgetting_clocks, pathway_table, pw, random_batches, run_pathway,
                      run_rangeover, stream)

each_seed = pytest.mark.parametrize("seed", range(8))
PAIRS = "SELECT n, value FROM v LEFT JOIN json_each(matches)"


@dataclass
class Interval:
    lower: int
    upper: int

    def view(self):
        return f"json_group_array(n) AS matches, before = {-self.lower}, after = {self.upper}"

    def join(self, left, right, behavior):
        return left.interval_join_left(
            right, left.t, right.t, pw.temporal.interval(self.lower, self.upper),
            left.k == right.k, behavior=behavior)


class AsOf:
    def view(self):
        return "last(n) AS matches, rows_before = 1"

    def join(self, left, right, behavior):
        return left.asof_join(right, left.t, right.t, left.k == right.k, how=pw.JoinMode.LEFT,
                              behavior=behavior)


def random_interval(rng):
    lower = rng.randint(-12, 3)
    return Interval(lower, lower + rng.randrange(8))


def without_ties(batches):
    """Of rows with equal times, the two as-of joins may pick different ones, so keep one."""
    first = {}
    kept = [[row for row in batch if first.setdefault(row[1:], row) == row] for batch in batches]
    return [batch or [(1000 + i, "other", 100)] for i, batch in enumerate(kept)]


def random_case(seed, kind):
    rng = random.Random(seed)
    left, right = random_batches(rng), random_batches(rng)
    if kind == "as_of":
        return rng, AsOf(), left, without_ties(right)
    return rng, random_interval(rng), left, right


def in_pathway(kind, left, right, *behavior):
    left_table, right_table = pathway_table(left), pathway_table(right)
    joined = kind.join(left_table, right_table, pw.temporal.common_behavior(*behavior))
    return run_pathway(joined.select(anchor=left_table.n, match=right_table.n), len(left))


def view(kind, options=""):
    return f"CREATE VIRTUAL TABLE v USING range_view(l, from = r, {kind.view()}, {options});"


def here(kind, left, right, stream_options="", view_options=""):
    schema = stream("l", stream_options) + stream("r", stream_options) + view(kind, view_options)
    return run_rangeover(schema, PAIRS, {"l": left, "r": right})


def delayed(name, delay, options):
    """A stream that gets the rows of <name>_in after a delay."""
    return stream(name, options) + stream(f"{name}_in") + f"""
        CREATE VIRTUAL TABLE {name}_held USING range_view({name}_in,
          count(*), before = 0, delay = {delay}, emit = once, sink = {name});"""


def lives(batches, cutoff):
    """For each row, the batch in which it arrives, and the one in which Pathway forgets it."""
    forgetting = forgetting_clocks(batches, lambda t, clock: clock < t + cutoff)
    return {n: (arrival, sum(clock < t + cutoff for clock in forgetting))
            for arrival, batch in enumerate(batches) for n, _, t in batch}


def with_cutoff(seed, kind, keep_results=True):
    """The lives of the rows on each side, and our pairs beside Pathway's after each batch."""
    rng, kind, left, right = random_case(seed, kind)
    cutoff = rng.randint(1, 20)
    ours = here(kind, left, right, f"grace = {cutoff - 1}")
    theirs = in_pathway(kind, left, right, None, cutoff, keep_results)
    return lives(left, cutoff), lives(right, cutoff), list(zip(ours, theirs))


def overlap(a, b):
    return max(a[0], b[0]) <= min(a[1], b[1])


def anchors(state):
    return {anchor for anchor, _ in state}


def matched(state):
    return {pair for pair in state if pair[1] is not None}


@each_seed
@pytest.mark.parametrize("kind", ["interval", "as_of"])
def test_a_delay_on_the_view_holds_back_the_same_anchors(seed, kind):
    rng, kind, left, right = random_case(seed, kind)
    delay = rng.randrange(10)
    ours = here(kind, left, right, view_options=f"delay = {delay}")
    theirs = in_pathway(kind, left, right, delay)
    assert list(map(anchors, ours)) == list(map(anchors, theirs))
    assert ours[-1] == theirs[-1]


@each_seed
@pytest.mark.parametrize("kind", ["interval", "as_of"])
def test_a_delay_before_each_stream_is_the_same_after_every_batch(seed, kind):
    rng, kind, left, right = random_case(seed, kind)
    delay = rng.randrange(10)
    schema = delayed("l", delay, "") + delayed("r", delay, "") + view(kind)
    ours = run_rangeover(schema, PAIRS, {"l_in": left, "r_in": right})
    assert ours == in_pathway(kind, left, right, delay)


@each_seed
@pytest.mark.parametrize("kind", ["interval", "as_of"])
def test_with_a_delay_the_cutoff_goes_by_the_rows_released(seed, kind):
    rng, kind, left, right = random_case(seed, kind)
    delay, cutoff = rng.randrange(10), rng.randint(1, 15)
    grace = f"grace = {cutoff - 1}"
    schema = delayed("l", delay, grace) + delayed("r", delay, grace) + view(kind)
    ours = run_rangeover(schema, PAIRS, {"l_in": left, "r_in": right})
    theirs = in_pathway(kind, left, right, delay, cutoff)
    assert list(map(anchors, ours)) == list(map(anchors, theirs))


@each_seed
def test_an_interval_joins_cutoff_is_grace_but_forgotten_rows_do_not_match(seed):
    on_left, on_right, states = with_cutoff(seed, "interval")
    for our, their in states:
        assert anchors(our) == anchors(their)
        assert {(a, b) for a, b in matched(our)
                if overlap(on_left[a], on_right[b])} == matched(their)


@each_seed
def test_an_as_of_joins_cutoff_is_grace_but_forgotten_rows_do_not_match(seed):
    on_left, on_right, states = with_cutoff(seed, "as_of")
    for our, their in states:
        assert anchors(our) == anchors(their)
        assert {(a, b) for a, b in our if b is None or overlap(on_left[a], on_right[b])} <= their


@each_seed
def test_without_keep_results_pathway_removes_a_pair_when_it_forgets_either_row(seed):
    on_left, on_right, states = with_cutoff(seed, "interval", keep_results=False)
    for batch, (our, their) in enumerate(states[:-1]):
        assert {(a, b) for a, b in matched(our)
                if batch < min(on_left[a][1], on_right[b][1])} == matched(their)


def test_of_equal_times_an_as_of_join_takes_the_last_to_arrive_only_here():
    left = [[(key, str(key), 5) for key in range(10)], [], []]
    right = [[(100 * batch + key, str(key), 5) for key in range(10)] for batch in range(3)]
    ours, theirs = here(AsOf(), left, right)[-1], in_pathway(AsOf(), left, right)[-1]
    assert ours == {(key, 200 + key) for key in range(10)} != theirs
    assert {(key, match % 100) for key, match in theirs} == {(key, key) for key in range(10)}
