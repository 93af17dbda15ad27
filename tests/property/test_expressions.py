"""Outputs as SQL expressions, against SQLite itself running them over each range."""

import json
import re
from random import Random

from . import history
from .compare import same_rows
from .generate import seeds

COLUMNS = "n INTEGER, x REAL, word TEXT, name TEXT COLLATE NOCASE, anything"
# {column} is the anchor's, written bare. The values are quarters, so that sums are exact.
OUTPUTS = [
    "sum(n * 2 + 1)",
    "sum(x) / count(x) - {x}",
    "{n} - min(n)",
    "max({n}, 0) IS NULL OR max(n) > 0",
    "sum(max(n, 0))",
    "sum(abs(n - anchor.n))",
    "count(*) FILTER (WHERE word <> anchor.word)",
    "count(*) FILTER (WHERE name = anchor.name)",
    "count(*) FILTER (WHERE name = 'AB')",
    "count(*) FILTER (WHERE word = 'AB' COLLATE NOCASE)",
    "count(*) FILTER (WHERE n = '2')",
    "count(*) FILTER (WHERE word = 7)",
    "count(*) FILTER (WHERE anything = 7)",
    "count(*) FILTER (WHERE anchor.n > '0')",
    "count(*) FILTER (WHERE x)",
    "count(*) FILTER (WHERE word)",
    "count(*) FILTER (WHERE n IN (1, 2) OR word LIKE 'a%')",
    "count(*) FILTER (WHERE rowid < anchor.rowid AND _time = anchor._time)",
    "total(x) FILTER (WHERE n BETWEEN -1 AND 2)",
    "CASE WHEN count(n) > 2 THEN 'many' ELSE {word} END",
    "sum(CASE word WHEN 'ab' THEN 1 WHEN 'AB' THEN 2 END)",
    "coalesce(max(x), -1) * count(*) + count(*)",
    "{name} = 'AB'",
    "{n} = '2'",
    "{_time} - min(_time)",
    "{rowid} * 1000 + anchor.rowid",
    "min(word) || max(word)",
    "lower(min(name)) || lower(max(name))",
    "lower(max(word COLLATE NOCASE))",
    "min(anything)",
    "max(anything)",
    "count(DISTINCT word)",
    "count(DISTINCT name)",
    "count(DISTINCT word COLLATE NOCASE)",
    "count(DISTINCT anything)",
    "count(DISTINCT n % 2)",
    "sum(DISTINCT n)",
    "sum(CAST(x AS INTEGER))",
    "sum(CAST(n AS TEXT))",
    "group_concat(word)",
    "group_concat(n, ', ') FILTER (WHERE n <> anchor.n)",
    "group_concat(DISTINCT n)",
    "length(group_concat(word, ''))",
    "json_group_array(n)",
    "trail(rowid, word)",
    "trail(n, anchor.n) FILTER (WHERE x > 0)",
    "twice(sum(twice(n)))",
]


class Trail:
    def __init__(self):
        self.steps = []

    def step(self, *arguments):
        self.steps.append(arguments)

    def finalize(self):
        return json.dumps(self.steps)


def bare(output):
    return re.sub(r"{(\w+)}", r"\1", output)


def reference_query(outputs):
    """Over `member`, which holds one range in order. count(*) makes it yield exactly one row."""
    def of_anchor(match):
        column = match[1] or match[2]
        collation = " COLLATE NOCASE" if column == "name" else ""
        return f"(SELECT {column} FROM centre){collation}"

    texts = [re.sub(r"{(\w+)}|anchor\.(\w+)", of_anchor, output) for output in outputs]
    return f"SELECT {', '.join(texts)}, count(*) FROM member"


def reference(db, query, anchor, rows):
    for table, members in ("centre", [anchor]), ("member", rows):
        db.execute(f"DELETE FROM {table}")
        db.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?)",
                       [(row.rowid, row.time, *row.value) for row in members])
    return db.execute(query).fetchone()[:-1]


def random_values(rng, count):
    words = ["ab", "AB", "Ab", "b", "C", "7", "", None]
    return [(rng.choice([*range(-3, 4), None]), rng.choice([0.0, 0.25, -1.5, 8.0, None]),
             rng.choice(words), rng.choice(words), rng.choice([7, 7.5, "7", b"7", "x", None]))
            for _ in range(count)]


@seeds(40)
def test_expressions(seed, db):
    rng = Random(seed)
    db.create_aggregate("trail", 2, Trail)
    db.create_function("twice", 1, lambda n: n and 2 * n, deterministic=True)
    db.execute("PRAGMA trusted_schema = on")
    for table in "centre", "member":
        db.execute(f"CREATE TABLE {table}(rowid INTEGER, _time INTEGER, {COLUMNS})")
    outputs = rng.sample(OUTPUTS, rng.choice([1, 3, 8])) if seed else OUTPUTS
    named = [f"{bare(output)} AS o{i}" for i, output in enumerate(outputs)]
    ranges = history.feed(rng, db, COLUMNS, random_values(rng, 50), named, history.random_view(rng))
    query = reference_query(outputs)
    want = [reference(db, query, anchor, rows) for anchor, rows in ranges]
    for i, output in enumerate(outputs):
        got = db.execute(f"SELECT o{i} FROM v ORDER BY rowid").fetchall()
        same_rows(got, [row[i:i + 1] for row in want], output)
    assert db.execute("SELECT range_check('v')").fetchone() == ("ok",)


class Picky:
    def step(self, value):
        if value == "bad":
            raise ValueError(value)

    def finalize(self):
        return 1


def holds_bad_row(anchor, rows):
    return any(row.value[0] == "bad" for row in rows)


RAISES_WHEN = {
    "sum(x)": holds_bad_row,
    "avg(x)": holds_bad_row,
    "picky(x)": holds_bad_row,
    "count(json(x))": holds_bad_row,
    "count(*) FILTER (WHERE json(x))": holds_bad_row,
    "count(DISTINCT json(x))": holds_bad_row,
    "sum(x) FILTER (WHERE x <> 'bad')": lambda anchor, rows: False,
    "count(json(x)) FILTER (WHERE x <> 'bad')": lambda anchor, rows: False,
    "json(x)": lambda anchor, rows: anchor.value[0] == "bad",
    "json(last(x))": lambda anchor, rows: holds_bad_row(anchor, rows[-1:]),
}


@seeds(3 * len(RAISES_WHEN))
def test_an_output_that_raises_spoils_only_its_own_results(seed, db):
    rng = Random(seed)
    db.create_aggregate("picky", 1, Picky)
    db.execute("PRAGMA trusted_schema = on")
    output, raises = list(RAISES_WHEN.items())[seed % len(RAISES_WHEN)]
    values = [("bad" if rng.random() < 0.04 else rng.randrange(9),) for _ in range(120)]
    ranges = history.feed(rng, db, "x", values, [f"{output} AS risky", "count(*) AS n"],
                          history.random_view(rng))
    want = [(anchor.rowid, *(("error", None) if raises(anchor, rows) else ("final", len(rows))))
            for anchor, rows in ranges]
    same_rows(db.execute("SELECT rowid, _status, n FROM v ORDER BY rowid").fetchall(), want, output)
    errors = sum(status == "error" for _, status, _ in want)
    assert dict(db.execute("SELECT name, value FROM range_stats('v')"))["error"] == errors
    assert db.execute("SELECT range_check('v')").fetchone() == ("ok",)
