"""Results in packed blocks, and windows in runs. The sizes cross the limits of either build."""

import random
import sqlite3
from contextlib import closing

import pytest
from support import SMALL, connect

ROWS = 150 if SMALL else 14000  # enough that some results of rows are packed
KEYS, ROUNDS = (5, 40) if SMALL else (300, 24)  # enough that runs of windows are merged twice
FIRST_BLOCK = "(SELECT min(id) FROM v_results WHERE id > 1 << 57)"


@pytest.fixture
def db():
    with closing(connect()) as db:
        yield db


def create(db, view):
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, x, key = k, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, {view})""")


def rows_of(db, sql, *values):
    return db.execute(sql, values).fetchall()


def insert(db, rows, at_once):
    for start in range(0, len(rows), at_once):
        db.execute("BEGIN")
        db.executemany(f"INSERT INTO s VALUES ({', '.join('?' * len(rows[0]))})",
                       rows[start:start + at_once])
        db.execute("COMMIT")


def rounds(first, end):
    return [(f"key{k}", 10 * i + k % 3, i + k) for i in range(first, end) for k in range(KEYS)]


def packed_share(db):
    return rows_of(db, "SELECT avg(substr(data, 1, 1) = x'00') FROM v_results")[0][0]


def assert_sound(db):
    assert rows_of(db, "SELECT range_check('s')") == [("ok",)]


@pytest.mark.parametrize("shape", ["every = 10", "gap = 4"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_windows_are_found_in_every_order(db, shape, shuffled):
    create(db, f"sum(x), {shape}")
    rng, rows = random.Random(1), rounds(0, ROUNDS)
    insert(db, rng.sample(rows, len(rows)) if shuffled else rows, KEYS)
    [(runs,)] = rows_of(db, "SELECT count(*) FROM v_results WHERE id < 1 << 57")
    assert runs < ROUNDS / 2 and (shuffled or runs > 1)
    db.execute("CREATE TABLE plain AS SELECT rowid AS id, k, _time, \"sum(x)\" FROM v")
    assert rows_of(db, "SELECT k, _time / 10, \"sum(x)\" FROM plain ORDER BY 1, 2") == sorted(
        (k, t // 10, x) for k, t, x in rows)
    for where in ["1", "k = 'key2'", "_time BETWEEN 35 AND 171", "k = 'key1' AND _time > 100",
                  f"{{id}} BETWEEN 7 AND {len(rows) // 2}", "{id} = 31", "{id} > 9 AND _time < 90"]:
        for order in ["{id}", "{id} DESC", "_time, {id}", "_time DESC, {id} DESC"]:
            query = f"SELECT {{id}}, k, \"sum(x)\" FROM {{table}} WHERE {where} ORDER BY {order}"
            assert rows_of(db, query.format(id="rowid", table="v")) == rows_of(
                db, query.format(id="id", table="plain")), query
    assert_sound(db)


@pytest.mark.parametrize("order", ["rowid", "_time"])
def test_a_cursor_meets_each_window_once_while_runs_are_merged(db, order):
    create(db, "sum(x), every = 10")
    insert(db, rounds(0, 3), KEYS)
    before = rows_of(db, f"SELECT rowid FROM v ORDER BY {order}")
    cursor = db.execute(f"SELECT rowid FROM v ORDER BY {order}")
    seen = cursor.fetchmany(2)
    insert(db, rounds(3, ROUNDS), KEYS)
    seen += cursor.fetchall()
    assert seen[:len(before)] == before and len(set(seen)) == len(seen)


def test_a_row_is_too_late_behind_a_closed_session_of_its_own_key_however_far(db):
    """The two keys have one hash."""
    create(db, "count(*), gap = 4")
    db.executescript("""
        INSERT INTO s VALUES ('a', 900, 0); SELECT range_flush('s');
        INSERT INTO s VALUES ('A', 500, 0), ('A', 600, 0);
        INSERT INTO s VALUES ('a', 100, 0), ('A', 100, 0)""")
    assert rows_of(db, "SELECT k, _time FROM v ORDER BY _time") == [
        ("A", 100), ("A", 500), ("A", 600), ("a", 900)]


@pytest.mark.parametrize("damage", [
    f"DELETE FROM v_results WHERE id = {FIRST_BLOCK}",
    f"UPDATE v_results SET data = substr(data, 2) WHERE id = {FIRST_BLOCK}",
    "UPDATE v_results SET data = substr(data, 2) WHERE id = 1"])
def test_damage_to_an_old_run_is_an_error_and_does_not_stop_new_windows(db, damage):
    create(db, "sum(x), every = 10")
    insert(db, rounds(0, 3), KEYS)
    db.execute(damage)
    insert(db, rounds(3, 9), KEYS)
    assert rows_of(db, "SELECT count(*) FROM v WHERE _time >= 30") == [(6 * KEYS,)]
    with pytest.raises(sqlite3.DatabaseError, match="v is corrupt: block"):
        rows_of(db, "SELECT count(*) FROM v")


@pytest.mark.parametrize("damage", ["DELETE FROM v_results WHERE id = 1",
                                    "UPDATE v_results SET least = least + 1 WHERE id = 1",
                                    "UPDATE v_results SET greatest = greatest - 1 WHERE id = 1"])
def test_the_check_finds_a_directory_that_hides_windows(db, damage):
    create(db, "sum(x), every = 10")
    insert(db, rounds(0, 3), KEYS)
    db.execute(damage)
    assert rows_of(db, "SELECT range_check('v')")[0][0].startswith("v is corrupt")


@pytest.mark.parametrize("at_once", [ROWS, ROWS // 50], ids=["in bulk", "in small commits"])
def test_packed_results_of_rows_come_back_exactly(db, at_once):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(k, t TEXT, a, b, c, x, key = k, time = t,
                                                  unique = (a, b, c));
        CREATE VIRTUAL TABLE v USING range_view(s, count(*), last(x) AS x, rows_before = 0)""")
    odd = [None, -0.0, 0.1 + 0.2, 2**63 - 1, 1e308, 7.0, 7, "", "é" * 40, b"", b"\0"]
    times = [f"2024-03-01{'T '[i % 50 == 0]}{i // 3600:02}:{i // 60 % 60:02}:{i % 60:02}"
             for i in range(ROWS)]
    rows = [([1, 2.5, "k"][i % 3], time, i, odd[i % 5], odd[i % 7 + 4],
             odd[i % 11] if i % 4 else i / 10) for i, time in enumerate(times)]
    insert(db, rows, at_once)
    assert rows_of(db, "SELECT substr(data, 1, 1) FROM v_results WHERE id = 1") == [(b"\0",)]
    assert repr(rows_of(db, "SELECT k, t, a, b, c, x FROM v")) == repr(rows)
    assert repr(rows_of(db, "SELECT x FROM v ORDER BY rowid DESC")) == repr(
        [row[5:] for row in rows[::-1]])
    for i in range(0, ROWS, ROWS // 30):
        assert repr(rows_of(db, "SELECT c, t FROM v WHERE rowid = ?", i + 1)) == repr(
            [(rows[i][4], rows[i][1])])
    assert_sound(db)


def test_a_block_that_a_late_row_revised_is_packed_again(db):
    create(db, "sum(x) AS total, before = 1")
    insert(db, [("k", 2 * i, 1) for i in range(ROWS)], ROWS)
    revised = f"""SELECT substr(data, 1, 1) = x'00' FROM v_results WHERE id <= {ROWS - 20}
                  ORDER BY id DESC LIMIT 1"""
    assert rows_of(db, revised) == [(1,)]
    db.execute("INSERT INTO s VALUES ('k', ?, 5)", [2 * (ROWS - 21) - 1])
    assert rows_of(db, revised) == [(0,)]
    insert(db, [("k", 2 * i, 1) for i in range(ROWS, 2 * ROWS)], ROWS // 50)
    assert rows_of(db, revised) == [(1,)]
    assert rows_of(db, "SELECT rowid, total FROM v WHERE total > 1") == [
        (ROWS - 20, 6), (ROWS + 1, 6)]


def test_results_that_every_commit_revises_are_packed_once_it_no_longer_does(db):
    step, reach, end = (2, 8, 80) if SMALL else (2000, 5000, 150000)
    create(db, f"count(*), after = {reach}")
    for start in range(0, end, step):
        db.execute("""WITH RECURSIVE n(i) AS (SELECT ?1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)
                      INSERT INTO s SELECT 'k', i, 1 FROM n""", (start, start + step - 1))
    assert rows_of(db, "SELECT substr(data, 1, 1) FROM v_results WHERE id = 1") == [(b"\0",)]


def test_results_stay_packed_when_a_key_is_forgotten(db):
    create(db, "sum(x), before = 9")
    insert(db, [("stays" if i % 5 else "erased", i, 1) for i in range(ROWS)], ROWS)
    db.execute("SELECT range_forget('s', 'erased')")
    assert packed_share(db) > 0.8
    assert not any(b"erased" in data for data, in rows_of(db, "SELECT data FROM v_results"))
    assert rows_of(db, "SELECT k, count(*) FROM v GROUP BY k") == [("stays", ROWS * 4 // 5)]


@pytest.mark.skipif(SMALL, reason="the blocks of that build are too small to gain much")
@pytest.mark.parametrize("shape, most", [("every = 60", 10), ("before = 600", 12)])
def test_the_bytes_of_a_result(db, shape, most):
    create(db, f"count(*), avg(x), min(x), max(x), {shape}")
    rng = random.Random(1)
    insert(db, [(f"sensor/{k}", 10 * i, (200 + rng.randrange(20)) / 10)
                for i in range(600) for k in range(100)], 500)
    [(size,)] = rows_of(db, "SELECT sum(length(data)) FROM v_results")
    assert size < most * rows_of(db, "SELECT count(*) FROM v")[0][0]
