"""Outputs over a column `v` of small integers, each with its meaning in Python.

They are exact, so results compare with no tolerance. Between them they take each way that an
output can be computed: merged, kept sorted, or run over every row of the range.
"""

from statistics import median


def values(rows):
    return [row.value for row in rows if row.value is not None]


def unless_empty(function):
    return lambda anchor, rows: function(values(rows)) if values(rows) else None


def rowid_of_max(anchor, rows):
    known = [row for row in rows if row.value is not None]
    return max(known, key=lambda row: row.value).rowid if known else None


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
}
OF_ANCHOR = {
    "count(*) FILTER (WHERE v > anchor.v)": above_anchor,
    "rowid + count(v)": lambda anchor, rows: anchor.rowid + len(values(rows)),
}
MEANINGS = OF_RANGE | OF_ANCHOR


class Outputs:
    def __init__(self, rng, among=MEANINGS):
        self.calls = rng.sample(list(among), rng.randint(1, 4))
        self.names = ", ".join(f"o{i}" for i in range(len(self.calls)))
        self.text = ", ".join(f"{call} AS o{i}" for i, call in enumerate(self.calls))
        self.columns = ", ".join(["value", "value2", "value3", "value4"][:len(self.calls)])
        self.nulls = (None,) * len(self.calls)

    def of(self, anchor, rows):
        return tuple(MEANINGS[call](anchor, rows) for call in self.calls)
