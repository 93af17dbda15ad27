"""EXPLAIN QUERY PLAN says how a stream or a view is read."""

from contextlib import closing

import pytest
from support import connect

SCHEMA = """
    CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, id INTEGER,
        key = k, time = t, unique = id);
    CREATE VIRTUAL TABLE v USING range_view(s, count(*), before = 10);
    CREATE VIRTUAL TABLE w USING range_view(s, count(*), every = 10)"""


@pytest.mark.parametrize("query, words", [
    ("s", "scan"),
    ("s WHERE rowid = 3", "by rowid"),
    ("v WHERE t > 3", "scan, within times"),
    ("s WHERE k = 'a' AND t > 3 ORDER BY t DESC", "by key, backward, within times"),
    ("v WHERE id = 3", "by unique value"),
    ("w ORDER BY window_start", "by time"),
    ("s ORDER BY k, t", "keys in order"),
    ("w GROUP BY k", "keys in order"),
    ("v WHERE k GLOB 'ab*'", "keys in order, within bounds"),
    ("s WHERE k LIKE 'ab%'", "keys in order, within bounds"),
    ("s WHERE id < 9 ORDER BY id DESC", "unique values in order, backward, within bounds"),
])
def test_a_plan_is_in_words_and_needs_no_sort(query, words):
    with closing(connect()) as db:
        db.executescript(SCHEMA)
        [(*_, plan)] = db.execute(f"EXPLAIN QUERY PLAN SELECT * FROM {query}")
        assert plan.split(":")[1].split(" [")[0] == words


def test_keys_sort_as_the_databases_encoding_does():
    with closing(connect()) as db:
        db.executescript("PRAGMA encoding = 'UTF-16le';" + SCHEMA)
        db.execute("INSERT INTO s VALUES ('z', 1, 1), ('Ā', 2, 2)")
        assert db.execute("SELECT k FROM s ORDER BY k").fetchall() == [("Ā",), ("z",)]
        assert db.execute("SELECT k FROM s WHERE k < 'z'").fetchall() == [("Ā",)]
