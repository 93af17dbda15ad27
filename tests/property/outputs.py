"""Outputs over a column `v` of integers and a column `g` of text, with their meanings in Python.

They are exact, so results compare with no tolerance. Between them they take each way that an
output can be computed: merged, kept sorted, or run over every row of the range.
"""

from collections import Counter
from statistics import median

from . import frames, oracle


def values(rows):
    return [row.value for row in rows if row.value is not None]


def unless_empty(function):
    return lambda anchor, rows: function(values(rows)) if values(rows) else None


def rowid_of_max(anchor, rows):
    known = [row for row in rows if row.value is not None]
    return max(known, key=lambda row: row.value).rowid if known else None


def groups(rows):
    return [row.group for row in rows if row.group is not None]


def commonest(found):
    return sorted(Counter(found).items(), key=lambda pair: (-pair[1], pair[0]))


def top_two(anchor, rows):
    return f"[{','.join(f'[{value},{count}]' for value, count in commonest(values(rows))[:2])}]"


def above_anchor(anchor, rows):
    return 0 if anchor.value is None else sum(v > anchor.value for v in values(rows))


OF_RANGE = {
    "count(*)": lambda anchor, rows: len(rows),
    "sum(v)": unless_empty(sum),
    "min(v)": unless_empty(min),
    "max(v)": unless_empty(max),
    "first(rowid)": lambda anchor, rows: rows[0].rowid if rows else None,
    "last(v)": lambda anchor, rows: rows[-1].value if rows else None,
    "first(_time)": lambda anchor, rows: rows[0].time if rows else None,
    "arg_max(rowid, v)": rowid_of_max,
    "median(v)": unless_empty(lambda found: float(median(found))),
    "count(DISTINCT v)": lambda anchor, rows: len(set(values(rows))),
    "count(*) FILTER (WHERE v > 0)": lambda anchor, rows: sum(v > 0 for v in values(rows)),
    "group_concat(rowid)": lambda anchor, rows: ",".join(str(row.rowid) for row in rows) or None,
    "max(g)": lambda anchor, rows: max(groups(rows), default=None),
    "first(id)": lambda anchor, rows: rows[0].uid if rows else None,
    "min(k || id)": lambda anchor, rows: min(
        (row.key + row.uid for row in rows if row.uid), default=None),
    "mode(g)": lambda anchor, rows: commonest(groups(rows))[0][0] if groups(rows) else None,
    "top_k(v, 2)": top_two,
}
OF_ANCHOR = {
    "count(*) FILTER (WHERE v > anchor.v)": above_anchor,
    "rowid + count(v)": lambda anchor, rows: anchor.rowid + len(values(rows)),
    "v - max(v)": lambda anchor, rows: (
        anchor.value - max(values(rows)) if values(rows) and anchor.value is not None else None),
}
OF_WINDOW = {
    "window_end - max(t)": lambda window, rows: window.end - rows[-1].time,
    "(_time & 255) + count(v)": lambda window, rows: window.time % 256 + len(values(rows)),
}
MEANINGS = OF_RANGE | OF_ANCHOR | OF_WINDOW
# One of these keeps the rows of its range in memory, where partial aggregates would otherwise do.
NEED_ROWS = ("median", "DISTINCT", "group_concat", "mode", "top_k", "anchor.")


class Outputs:
    """Some calls for a view with these options, at least one on each of its ranges."""

    def __init__(self, rng, options, among=None):
        windows = options.keys() & {"every", "gap"}
        among = list(among or OF_RANGE | (OF_WINDOW if windows else OF_ANCHOR))
        if rng.random() < 0.5:
            among = [call for call in among if not any(word in call for word in NEED_ROWS)]
        count = len(oracle.all_bounds(options)) or 1
        places = [*range(count), *rng.choices(range(count), k=rng.randint(0, 3))]
        overs = [None] * (count - len(options.get("over", []))) + options.get("over", [])
        rng.shuffle(places)
        self.meanings, texts = [], []
        for place in places:
            call, text = self._choose(rng, among, overs[place], options.get("key", ("k",)))
            self.meanings.append((MEANINGS[call], place))
            texts.append(f"{text} AS o{len(texts)}")
        self.text = ", ".join(texts)
        self.names = ", ".join(f"o{i}" for i in range(len(texts)))
        self.columns = ", ".join(f"value{i + 1 if i else ''}" for i in range(len(texts)))
        self.nulls = (None,) * len(texts)

    @staticmethod
    def _choose(rng, among, over, key):
        """A key of MEANINGS, and how it is written."""
        call = rng.choice(among)
        if not over:
            return call, call
        neighbour = frames.lag_or_lead(rng, over, "v")
        if neighbour and rng.random() < 0.7:
            return "last(v)", neighbour
        return call, f"{call} {frames.over(rng, over, key)}"

    def of(self, anchor, ranges):
        return tuple(meaning(anchor, ranges[place]) for meaning, place in self.meanings)
