"""Random definitions and rows, and the seeds that tests run with."""

import os
from math import inf

import pytest

from . import oracle

INT64_MIN, INT64_MAX = -2**63, 2**63 - 1
ORDERS = ["sorted", "late", "very late", "shuffled", "reversed", "tied"]


def seeds(count):
    """Runs a test with `count` seeds, times RANGEOVER_SEEDS."""
    scale = float(os.environ.get("RANGEOVER_SEEDS", 1))
    return pytest.mark.parametrize("seed", range(max(1, round(count * scale))))


def spell(options):
    def word(value):
        if isinstance(value, str):
            return f"'{value}'"
        return "unbounded" if value == inf else str(value).lower()

    return ", ".join(f"{name} = {word(value)}" for name, value in options.items())


def some_of(rng, **choices):
    """One choice for each option, where None leaves the option out."""
    chosen = {name: rng.choice(values) for name, values in choices.items()}
    return {name: value for name, value in chosen.items() if value is not None}


def stream_options(rng):
    return some_of(
        rng, grace=[None, None, 0, 4, 30], key_lag=[None, None, None, 7, 40, inf],
        batch=[None, None, "transaction"], require=[None, None, "v"],
        keep_dropped=[None, None, 0, 3, inf])


def bounds(rng):
    if rng.random() < 0.55:
        options = some_of(rng, before=[None, 0, 1, 6, 25, 150, inf],
                          after=[None, None, None, 0, 3, 14, inf]) or {"before": 2}
        return options | some_of(rng, bounds=[None, None, "[]", "(]", "[)", "()"])
    options = some_of(rng, rows_before=[None, 0, 1, 2, 9, 40, inf],
                      rows_after=[None, None, 0, 1, 4, inf]) or {"rows_before": 3}
    for side in "before", "after":
        if options.get("rows_" + side):
            options |= some_of(rng, **{side: [None, 0, 5, 30, 30]})
    return options


def view_options(rng, stream):
    options = bounds(rng) | some_of(
        rng, exclude_anchor=[None] * 4 + [True], oldest_rows=[None] * 6 + [1, 5],
        delay=[None, None, None, 1, 6, 35], emit=[None, None, "once"])
    if oracle.Bounds(options).after == inf:
        return options
    options |= some_of(rng, cutoff=[None, None, 0, 2, 15])
    if oracle.View(options).cutoff(stream) < inf:
        options |= some_of(rng, emit=[None, None, None, "final"],
                           keep_results=[None] * 4 + [False, 3, 45])
    return options


def view_within(rng, stream, retention):
    """Options that need no more than this retention, or None if none turn up."""
    for _ in range(200):
        options = view_options(rng, stream)
        if oracle.View(options).retention_needed(stream) <= retention:
            return options
    return None


def clamp(time):
    return min(INT64_MAX, max(INT64_MIN, time))


def times(rng, count, order, start=0):
    """Event times in arrival order, held within 64 bits."""
    steps = [0] * 12 + [1, 9] if order == "tied" else [0, 1, 1, 1, 2, 3, 11]
    lags = {"late": [0] * 6 + [1, 2, 5, 18], "very late": [0] * 5 + [3, 40, 90, 400],
            "tied": [0] * 8 + [1]}.get(order, [0])
    now, result = start, []
    for _ in range(count):
        now += rng.choice(steps)
        result.append(clamp(now - rng.choice(lags)))
    if order == "shuffled":
        rng.shuffle(result)
    return result[::-1] if order == "reversed" else result


def rows(rng, count, order=None, start=0):
    """(key, time, value, id) rows, with busy and quiet keys, NULLs and repeated ids."""
    keys = rng.choice([["a"], ["a"] * 6 + ["b"] * 3 + ["c"], [f"k{i}" for i in range(30)]])
    spread = rng.choice([4, 2**40])

    def rarely_null(value):
        return None if rng.random() < 0.04 else value

    return [(rarely_null(rng.choice(keys)), time, rarely_null(rng.randrange(-spread, spread)),
             rarely_null(f"id{i - rng.choice([0] * 12 + [1, 7, 60])}"))
            for i, time in enumerate(times(rng, count, order or rng.choice(ORDERS), start))]
