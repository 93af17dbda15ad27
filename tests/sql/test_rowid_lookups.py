"""A look-up by rowid guesses its block from the last one's length, and must not depend on that."""

import random
import sqlite3
from contextlib import closing

import pytest
from support import connect

ROWS = 6000


def create(db):
    db.executescript("""
        PRAGMA synchronous = off;
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x TEXT, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, max(x) AS x, before = 0)""")


def insert(db, texts):
    db.execute("BEGIN")
    db.executemany("INSERT INTO s VALUES (?, ?)", texts.items())
    db.execute("COMMIT")


def look_up(db, table, rowid):
    return [x for x, in db.execute(f"SELECT x FROM {table} WHERE rowid = ?", (rowid,))]


@pytest.mark.parametrize("table", ["s", "v"])
def test_blocks_of_every_length_with_rows_missing(table, db):
    rng, texts = random.Random(1), {}
    create(db)
    while len(texts) < ROWS:
        count, width = rng.choice([(1, 5), (3, 5000), (900, 5), (900, 30), (100, 400)])
        more = {len(texts) + 1 + i: f"{len(texts) + i:0{width}}" for i in range(count)}
        insert(db, more)
        texts.update(more)
    last = len(texts)
    db.execute("DELETE FROM s WHERE t % 7 = 0 OR t BETWEEN 1000 AND 1700")
    for rowid in rng.sample(range(-2, last + 3), last + 5) + [2**63 - 1, -2**63]:
        kept = rowid in texts and rowid % 7 and not 1000 <= rowid <= 1700
        assert look_up(db, table, rowid) == ([texts[rowid]] if kept else []), rowid


def test_a_damaged_block_fails_only_the_look_ups_of_its_own_rows(tmp_path):
    texts = {i: f"{i:0{5 + i // 1000 * 9}}" for i in range(1, ROWS + 1)}
    with closing(connect(tmp_path / "test.db")) as db:
        create(db)
        insert(db, texts)
        first, end = [i for i, in db.execute("SELECT id FROM v_results WHERE id > 3000 LIMIT 2")]
        db.execute("UPDATE v_results SET data = zeroblob(length(data)) WHERE id = ?", (first,))
        for rowid in range(first - 100, end + 100):
            for elsewhere in (500, 5500):
                assert look_up(db, "v", elsewhere) == [texts[elsewhere]]
                if first <= rowid < end:
                    with pytest.raises(sqlite3.DatabaseError, match=f"block {first} of v_results"):
                        look_up(db, "v", rowid)
                else:
                    assert look_up(db, "v", rowid) == [texts[rowid]]


def test_a_look_up_is_not_affected_by_the_ones_before_it(db):
    create(db)
    insert(db, {1: "a", 2: "b"})
    assert look_up(db, "v", 2) == ["b"]
    db.executescript("BEGIN; UPDATE s SET x = 'c' WHERE t = 2; INSERT INTO s VALUES (3, 'd')")
    assert look_up(db, "v", 2) == ["c"]
    assert db.execute("SELECT x FROM v ORDER BY t DESC LIMIT 1").fetchall() == [("d",)]
    db.execute("ROLLBACK")
    assert db.execute("SELECT x FROM v ORDER BY t DESC LIMIT 1").fetchall() == [("b",)]
    previous = "SELECT x, (SELECT x FROM v WHERE rowid = outside.rowid - 1) FROM v AS outside"
    assert db.execute(previous).fetchall() == [("a", None), ("b", "a")]
    db.execute("DROP TABLE s")
    assert db.execute(previous).fetchall() == [("a", None), ("b", "a")]
    assert db.execute("SELECT x FROM v WHERE t >= 2").fetchall() == [("b",)]
