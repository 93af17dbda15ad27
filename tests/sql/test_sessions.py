"""A session's rowid does not depend on the order in which one commit's rows came."""

from itertools import permutations

import pytest


@pytest.mark.parametrize("times", list(permutations([10, 15, 25])), ids=str)
def test_merged_sessions_keep_the_rowid_of_the_earliest_that_had_one(times, db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        CREATE TABLE changes(op, anchor, window_start, n);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, gap = 5, sink = changes);
        INSERT INTO s VALUES (20), (30);
        DELETE FROM changes""")
    [(first,), (second,)] = db.execute("SELECT rowid FROM v ORDER BY _time")
    db.execute("INSERT INTO s VALUES (?), (?), (?)", times)
    assert db.execute("SELECT rowid, * FROM v").fetchall() == [(first, 10, 30, 5)]
    assert sorted(db.execute("SELECT * FROM changes")) == [
        ("delete", second, 30, 1), ("update", first, 10, 5)]
