"""The built-in aggregates that depend on the order of the rows, in exact arithmetic."""

from decimal import Context
from fractions import Fraction
from functools import cache, partial
from itertools import pairwise
from math import inf, isinf
from typing import NamedTuple

from .exact import SUM_ERROR, Near, Point, float_sum

FADED = 2400  # halvings after which the greatest REAL is less than the least
LEAST = Fraction(1, 10**300)  # a weighted value that is smaller may underflow


def readings(points):
    return [point for point in points if point.x is not None]


def weighted_mean(values, weights, whole=None):
    infinite = [x for x in values if isinf(x)]
    if infinite:
        return float_sum(infinite)
    terms = [Fraction(x) * weight for x, weight in zip(values, weights, strict=True)]
    whole = whole or sum(weights)
    return Near(sum(terms) / whole, SUM_ERROR * sum(map(abs, terms)) / whole + LEAST)


@cache
def weight_at(age, half_life):
    """To 40 digits."""
    halvings, rest = divmod(age, half_life)
    digits = Context(prec=40)
    part = Fraction(digits.power(2, digits.divide(-rest, half_life)))
    return part / 2**halvings if halvings < FADED else 0


def ewma(half_life, points):
    known = readings(points)
    weights = [weight_at(known[-1].time - point.time, half_life) for point in known]
    return weighted_mean([point.x for point in known], weights) if known else None


def ema(span, points):
    values = [point.x for point in readings(points)][-1 if span == 1 else 0:]
    if not values or any(map(isinf, values)):
        return weighted_mean(values, None) if values else None
    alpha = 2 / (Fraction(span) + 1)

    def smooth(mean, *later):
        for x in later:
            mean += alpha * (x - mean)
        return mean

    exact = list(map(Fraction, values))
    return Near(smooth(*exact), SUM_ERROR * smooth(*map(abs, exact)) + LEAST)


class Frame(NamedTuple):
    """What lies around a range. With no end, its span ends at its last row."""
    held: Point | None = None
    start: float = -inf
    end: float = inf
    is_window: bool = False


def range_frame(points, time, before, after, open_start=False):
    """For a time range, given all of a key's points."""
    earlier = [point for point in readings(points) if point.time < time - before + open_start]
    return Frame(earlier[-1] if earlier else None, time - before, time + after)


def values_used(points, frame, limit):
    known = readings(points)
    starts_with_value = known and known[0].time == frame.start and not frame.is_window
    holds = frame.held and frame.start - frame.held.time <= limit and not starts_with_value
    return [frame.held] * bool(holds) + known


def latest(points, frame=Frame(), limit=inf):
    known = values_used(points, frame, limit)
    return known[-1].x if known else None


def stretches(points, frame, limit):
    """Each value that holds for some time within the span, and for how long."""
    known = values_used(points, frame, limit)
    end = frame.end if frame.end < inf else points[-1].time if points else frame.start
    ends = [point.time for point in known[1:]] + [end]
    lengths = [min(until, point.time + limit) - max(point.time, frame.start)
               for point, until in zip(known, ends)]
    return [(point.x, length) for point, length in zip(known, lengths) if length > 0]


def integral(points, frame=Frame(), limit=inf):
    if latest(points, frame, limit) is None:
        return None
    held = stretches(points, frame, limit)
    return weighted_mean(*zip(*held), whole=1) if held else 0.0


def time_avg(points, frame=Frame(), limit=inf):
    last = latest(points, frame, limit)
    if last is None:
        return None
    held = stretches(points, frame, limit)
    return weighted_mean(*zip(*held)) if held else float(last)


def rises(known, limit):
    def rise(a, b):
        if isinf(a) or isinf(b):
            return b if b < a else b - a
        return b if b < a and 10 * Fraction(b) < 9 * Fraction(a) else Fraction(b) - Fraction(a)

    return [rise(a.x, b.x) for a, b in pairwise(known) if b.time - a.time <= limit]


def growth(steps, divisor=1):
    return None if any(step != step for step in steps) else float_sum(steps, divisor)


def increase(points, frame=Frame(), limit=inf):
    known = values_used(points, frame, limit)
    steps = rises(known, limit)
    if not known:
        return None
    if all(isinstance(point.x, int) for point in known) and -2**63 <= sum(steps) < 2**63:
        return int(sum(steps))
    return growth(steps)


def rate(points, frame=Frame(), limit=inf):
    known = values_used(points, frame, limit)
    elapsed = known[-1].time - known[0].time if known else 0
    return growth(rises(known, limit), elapsed) if elapsed else None


HOLDING = {call.__name__: call for call in (latest, integral, time_avg, increase, rate)}
SERIES = {
    "ewma(x, 1)": partial(ewma, 1),
    "ewma(x, 7)": partial(ewma, 7),
    "ewma(x, 1000000007)": partial(ewma, 1000000007),
    "ema(x, 1)": partial(ema, 1),
    "ema(x, 1.5)": partial(ema, 1.5),
    "ema(x, 20)": partial(ema, 20),
    **{f"{name}(x)": call for name, call in HOLDING.items()},
}
