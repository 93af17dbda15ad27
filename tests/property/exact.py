"""The built-in aggregates in exact arithmetic.

Each takes a range's (x, y) pairs in range order, and returns the value wanted or a `Near`.
"""

import sys
from fractions import Fraction
from functools import partial
from math import inf, isinf, isnan, isqrt

LARGEST = Fraction(sys.float_info.max)
SUM_ERROR = Fraction(1, 10**13)
SPREAD_ERROR = Fraction(1, 10**9)  # for variances and what is made of them


class Near:
    """A REAL within `error` of `value`, and within the limits."""

    def __init__(self, value, error, limits=(-inf, inf)):
        self.value, self.error, self.limits = value, error, limits

    def accepts(self, got):
        return (isinstance(got, float) and not isinf(got)
                and self.limits[0] <= got <= self.limits[1]
                and abs(Fraction(got) - self.value) <= self.error)

    def __repr__(self):
        return f"{float(min(self.value, LARGEST))!r} ± {float(min(self.error, LARGEST)):.3g}"


def accepts(want, got):
    return want.accepts(got) if isinstance(want, Near) else repr(want) == repr(got)


def xs(pairs):
    return [x for x, _ in pairs if x is not None]


def root(value):
    """To 30 digits."""
    return Fraction(isqrt(value.numerator * value.denominator * 10**60), value.denominator * 10**30)


def float_sum(values, divisor=1):
    infinite = [x for x in values if isinf(x)]
    if infinite:
        return None if isnan(sum(infinite)) else infinite[0]
    exact = list(map(Fraction, values))
    return Near(Fraction(sum(exact), divisor), SUM_ERROR * sum(map(abs, exact)) / divisor)


def sum_(pairs):
    values = xs(pairs)
    if not values:
        return None
    if all(isinstance(x, int) for x in values) and -2**63 <= sum(values) < 2**63:
        return sum(values)
    return float_sum(values)


def avg(pairs):
    return float_sum(xs(pairs), len(xs(pairs))) if xs(pairs) else None


def arg(best, pairs):
    known = [pair for pair in pairs if pair[0] is not None]
    return best(known, key=lambda pair: pair[0])[1] if known else None


def centred(values):
    mean = sum(map(Fraction, values)) / len(values)
    return [Fraction(x) - mean for x in values]


def products(left, right):
    return sum(x * y for x, y in zip(left, right))


def variance(lost, take_root, pairs):
    values = xs(pairs)
    if len(values) <= lost or any(map(isinf, values)):
        return None
    deviations = centred(values)
    value = products(deviations, deviations) / (len(values) - lost)
    value = root(value) if take_root else value
    return inf if value > LARGEST else Near(value, value * SPREAD_ERROR)


def regression(as_correlation, pairs):
    known = [pair for pair in pairs if None not in pair]
    if not known or any(isinf(value) for pair in known for value in pair):
        return None
    dx, dy = map(centred, zip(*known))
    sxx, syy, sxy = products(dx, dx), products(dy, dy), products(dx, dy)
    if not sxx or (as_correlation and not syy):
        return None
    if as_correlation:
        return Near(sxy / root(sxx * syy), SPREAD_ERROR, (-1, 1))
    return Near(sxy / sxx, SPREAD_ERROR * root(syy / sxx))


def percentile(percent, pairs):
    values = sorted(xs(pairs))
    if not values:
        return None
    index, part = divmod(Fraction(percent) * (len(values) - 1) / 100, 1)
    low, high = values[index], values[index + (part > 0)]
    if isinf(low) or isinf(high):
        return float_sum([low, high])
    low, high = Fraction(low), Fraction(high)
    return Near(low + (high - low) * part, SUM_ERROR * max(abs(low), abs(high)))


BUILT_INS = {
    "count(*)": len,
    "count(x)": lambda pairs: len(xs(pairs)),
    "count(DISTINCT x)": lambda pairs: len(set(xs(pairs))),
    "sum(x)": sum_,
    "total(x)": lambda pairs: float_sum(xs(pairs)),
    "avg(x)": avg,
    "min(x)": lambda pairs: min(xs(pairs), default=None),
    "max(x)": lambda pairs: max(xs(pairs), default=None),
    "first(x)": lambda pairs: pairs[0][0] if pairs else None,
    "last(x)": lambda pairs: pairs[-1][0] if pairs else None,
    "arg_min(y, x)": partial(arg, min),
    "arg_max(y, x)": partial(arg, max),
    "var_samp(x)": partial(variance, 1, False),
    "variance(x)": partial(variance, 1, False),
    "var_pop(x)": partial(variance, 0, False),
    "stddev_samp(x)": partial(variance, 1, True),
    "stddev(x)": partial(variance, 1, True),
    "stddev_pop(x)": partial(variance, 0, True),
    "corr(y, x)": partial(regression, True),
    "regr_slope(y, x)": partial(regression, False),
    "median(x)": partial(percentile, 50),
    "percentile(x, 0)": partial(percentile, 0),
    "percentile(x, 12.5)": partial(percentile, 12.5),
    "percentile(x, 90)": partial(percentile, 90),
    "percentile(x, 100)": partial(percentile, 100),
}
