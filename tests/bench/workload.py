"""The rows that a case loads and what it asks of them."""

import csv
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

FIVE = ("count(*)", "sum(v)", "avg(v)", "min(v)", "max(v)")
Z_SCORE = "(v - avg(v)) / stddev(v)"
MOST_LATE = 1000

# Lehmer's generator: unlike random(), it gives the same rows in every run, and never repeats.
MODULUS = 2**31 - 1
NUMBERS = f"""WITH RECURSIVE numbers(i, x) AS (
    SELECT 1, 20260301 UNION ALL SELECT i + 1, x * 48271 % {MODULUS} FROM numbers WHERE i < ?)"""
DRAWS = [f"(x * {factor} % {MODULUS})" for factor in (16807, 69621, 39373)]


@dataclass(frozen=True)
class Workload:
    """Rows of a key `k`, a time `t` and a value `v`, one to each step of time."""

    folder: Path
    rows: int
    keys: int  # as many as the rows gives each row its own
    width: int  # how many rows a full range holds, on average
    order: str = "ordered"
    skewed: bool = False  # the n-th key has 1 row in n(n + 1), and `width` is the first key's
    has_ids: bool = False
    outputs: tuple = FIVE
    history: int = 0  # rows that are loaded before the timing starts
    per_commit: int = 0  # 0 is one transaction
    most_commits: int = 0  # 0 is as many as the rows make
    has_sink: bool = False

    @property
    def timed_rows(self):
        return min(self.rows - self.history, self.per_commit * self.most_commits or self.rows)

    @property
    def before(self):
        return self.width * (2 if self.skewed else self.keys) - 1

    @property
    def disorder(self):
        """The furthest that a row's time can be from its rowid."""
        return {"ordered": 0, "late": MOST_LATE, "shuffled": self.rows}[self.order]

    @property
    def source(self):
        """The database whose table `source` holds the rows. It is made on first use."""
        path = self.folder / f"{self.rows}-{self.keys}-{self.order}-{self.skewed}-{self.has_ids}.db"
        if not path.exists():
            with closing(sqlite3.connect(path)) as db:
                columns = ", ".join(column_expressions(self))
                db.execute(f"CREATE TABLE source AS {NUMBERS} SELECT {columns} FROM numbers",
                           (self.rows,))
        return path

    @property
    def source_csv(self):
        """The same rows, in a form that every peer reads."""
        path = self.source.with_suffix(".csv")
        if not path.exists():
            with closing(sqlite3.connect(self.source)) as db, open(path, "w", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(["k", "t", "v"])
                writer.writerows(db.execute("SELECT k, t, v FROM source"))
        return path


def column_expressions(work):
    key = "x" if work.keys >= work.rows else f"(x % {work.keys})"
    if work.skewed:
        key = f"({work.keys} / (1 + {key}))"
    time = {
        "ordered": "i",
        "late": f"i - iif({DRAWS[1]} % 10 = 0, 1 + {DRAWS[2]} % {MOST_LATE}, 0)",
        "shuffled": f"1 + {DRAWS[1]} % {work.rows}",
    }[work.order]
    yield f"'k' || {key} AS k"
    yield f"{time} AS t"
    yield f"{DRAWS[0]} % 1000000 / 100.0 AS v"
    if work.has_ids:
        yield f"printf('%08x%08x%08x%08x', {', '.join(DRAWS)}, x) AS id"
