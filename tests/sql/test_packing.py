"""Packed rows come back exactly, from the log and from the runs, and take little room."""

from contextlib import closing
from random import Random

import pytest
from support import LIBRARY, SMALL, connect

USUAL_SIZES = LIBRARY.endswith("build/rangeover")
ROWS = 900 if SMALL else 9000  # more than two tails
KINDS = [None, 0, -2**63, 2**63 - 1, 21.5, -0.0, 1e308, 0.1 + 0.2, "", "é", "a\0b", b"", b"\xff"]


def load(db, columns, rows):
    db.execute("PRAGMA synchronous = off")
    db.execute(f"CREATE VIRTUAL TABLE s USING range_stream({columns}, key = k, time = t)")
    db.execute("BEGIN")
    db.executemany("INSERT INTO s VALUES (?, ?, ?)", rows)
    db.execute("COMMIT")


def test_every_value_and_spelling_comes_back(tmp_path):
    rng = Random(1)
    spellings = ["2024-03-01T00:{:02}:{:02}.250Z", "2024-03-01 01:{:02}:{:02}.25+01:00"]
    rows = [(f"key {rng.randrange(3)}", spellings[i % 500 > 400].format(*divmod(i // 3, 60)),
             rng.choice(KINDS)) for i in range(ROWS)]
    with closing(connect(tmp_path / "test.db")) as db:
        load(db, "k, t TEXT, x", rows)
        assert db.execute("SELECT 1 FROM s_log WHERE substr(data, 1, 1) = x'00'").fetchall()
        assert list(map(repr, db.execute("SELECT * FROM s"))) == list(map(repr, rows))
        by_key = db.execute("SELECT * FROM s ORDER BY k, _time, rowid").fetchall()
        assert list(map(repr, by_key)) == list(map(repr, sorted(rows, key=lambda row: row[0])))
        for rowid in rng.sample(range(1, len(rows) + 1), 50):
            found = db.execute("SELECT * FROM s WHERE rowid = ?", [rowid]).fetchone()
            assert repr(found) == repr(rows[rowid - 1])
        assert db.execute("SELECT range_check('s')").fetchone() == ("ok",)


@pytest.mark.skipif(not USUAL_SIZES, reason="other builds may have tiny blocks")
@pytest.mark.parametrize("value, most", [
    (lambda rng: rng.randrange(200, 300) / 10, 3),
    (lambda rng: rng.random(), 10),
    (lambda rng: rng.randbytes(200), 200 + 26),  # as it was, row by row
], ids=["decimals", "doubles", "blobs"])
def test_the_bytes_of_a_row(value, most, db):
    rng = Random(2)
    load(db, "k TEXT, t INTEGER, x",
         [(f"sensor/{rng.randrange(20):04}", 10 * i + rng.randrange(9), value(rng))
          for i in range(ROWS)])
    assert db.execute("SELECT sum(length(data)) FROM s_log").fetchone()[0] <= most * ROWS


@pytest.mark.parametrize("twist", ["none", "hot key", "update", "lost buffer"])
def test_windows_are_the_same_from_the_runs_as_from_the_log(tmp_path, twist):
    rng, count = Random(2), 4 * ROWS
    rows = [("hot" if twist == "hot key" and i > count / 2 else f"key {rng.randrange(40)}",
             i - rng.choice([0, 0, 0, 50]), rng.randrange(-9, 99) / 4) for i in range(count)]
    with closing(connect(tmp_path / "test.db")) as db:
        load(db, "k TEXT, t INTEGER, x REAL", rows)
        db.execute("INSERT INTO s VALUES ('key 1', 7, 1.5), ('new', 8, 2.5)")
        if twist == "update":
            db.execute("UPDATE s SET x = x + 1 WHERE rowid % 3 = 0")
    if twist == "lost buffer":
        (tmp_path / "test.db-rangeover").unlink()
    with closing(connect(tmp_path / "test.db")) as db:
        got = db.execute("SELECT time, key, value, value2 FROM range_over('s', 'count(*), sum(x)', "
                         "'every = 200, WHERE x > 0')").fetchall()
        assert sorted(got) == db.execute(
            "SELECT (t + 200) / 200 * 200 - 200, k, count(*), sum(x) FROM s WHERE x > 0 "
            "GROUP BY 1, 2 ORDER BY 1, 2").fetchall()
