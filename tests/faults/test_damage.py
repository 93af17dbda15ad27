"""A damaged shadow table gives SQLITE_CORRUPT or the right answer, and range_check finds it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import kinds
import workload
from buffer_files import remove_buffer
from children import in_child
from workload import one, opened

TABLES = {"events_log": "data", "events_dropped": "data", "events_config": "value",
          "sums_results": "data", "sums_config": "value"}
QUERIES = [
    "SELECT rowid, * FROM events",
    "SELECT rowid, * FROM events WHERE k = 'k2' ORDER BY _time",
    "SELECT rowid, * FROM events WHERE tag = 'tag50'",
    "SELECT rowid, *, _status FROM sums",
    "SELECT rowid, * FROM sums WHERE k = 'k2' ORDER BY _time",
    "SELECT * FROM range_over('events', 'sum(v)', 'before = 30')",
    "SELECT * FROM range_dropped('events')",
    "SELECT * FROM range_stats('sums') WHERE name NOT IN ('cache_hits', 'cache_misses')",
]
WRITES = [
    "INSERT INTO events VALUES ('k1', 290, 1, 'late'), (NULL, 300, 1, NULL), ('k2', 400, 1, NULL)",
    "SELECT range_flush('events')",
    "SELECT range_forget('events', 'k3')",
    "CREATE VIRTUAL TABLE later USING range_view(events, count(*), before = 5)",
]


def flip(data, rng):
    position = rng.randrange(len(data))
    return data[:position] + bytes([data[position] ^ 1 << rng.randrange(8)]) + data[position + 1:]


DAMAGES = {
    "one bit": flip,
    "cut": lambda data, rng: data[:rng.randrange(len(data))],
    "extended": lambda data, rng: data + b"\0",
    "emptied": lambda data, rng: b"",
    "zeroed": lambda data, rng: bytes(len(data)),
    "noise": lambda data, rng: rng.randbytes(len(data)),
    "a number": lambda data, rng: 7,
    "text": lambda data, rng: "text",
}


@pytest.fixture
def answers(path):
    with opened(path) as db:
        workload.commit(workload.create(db), 30, times=10)
        workload.verify(db)
        right = [db.execute(query).fetchall() for query in QUERIES]
    remove_buffer(path)
    return right


def tamper(path, sql, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(sql, parameters).fetchall()


def blocks(path, table):
    """Each block with the first column of its row, which is its key."""
    column = TABLES[table]
    key = tamper(path, "SELECT name FROM pragma_table_info(?)", table)[0][0]
    rows = tamper(path, f"SELECT {key}, {column} FROM {table} WHERE typeof({column}) = 'blob'")
    assert rows
    return key, rows


def attempt(db, sql):
    """The rows, or None if the statement reports corruption. Any other error is a failure."""
    try:
        return db.execute(sql).fetchall()
    except sqlite3.DatabaseError as error:
        assert error.sqlite_errorcode & 0xff == sqlite3.SQLITE_CORRUPT, f"{sql}: {error}"
        return None


def probe(path, table, answers):
    """With `answers` None, reads may be wrong: a missing block can look like one that expired."""
    with opened(path) as db:
        assert attempt(db, f"SELECT range_check('{table.split('_')[0]}')") != [("ok",)]
        if sqlite3.sqlite_version_info >= (3, 44):
            assert attempt(db, "PRAGMA integrity_check") != [("ok",)]
        for number, query in enumerate(QUERIES):
            found = attempt(db, query)
            assert found is None or answers is None or found == answers[number], query
        for statement in WRITES:
            attempt(db, statement)
        assert not db.in_transaction


def test_an_undamaged_database_passes_both_checks(path, answers):
    with opened(path) as db:
        assert one(db, "PRAGMA integrity_check") == one(db, "SELECT range_check('sums')") == "ok"


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("table", TABLES)
def test_a_damaged_block(path, folder, answers, table, damage, rng, scale, counts):
    key, rows = blocks(path, table)
    chosen = [rows[-1]] + rng.choices(rows, k=scale(1, 8))
    for number, (name, data) in enumerate(chosen):
        copy = shutil.copy(path, folder / f"{number}.db")
        tamper(copy, f"UPDATE {table} SET {TABLES[table]} = ? WHERE {key} = ?",
               DAMAGES[damage](data, rng), name)
        in_child(probe, copy, table, answers)
        counts["shadow blocks damaged"] += 1


@pytest.mark.parametrize("table", TABLES)
def test_a_missing_block(path, folder, answers, table):
    key, rows = blocks(path, table)
    for position in {0, len(rows) // 2, len(rows) - 1}:
        copy = shutil.copy(path, folder / f"{position}.db")
        tamper(copy, f"DELETE FROM {table} WHERE {key} = ?", rows[position][0])
        in_child(probe, copy, table, None)


@pytest.mark.parametrize("table", ["events_log", "events_dropped", "sums_results"])
def test_a_whole_block_in_the_wrong_place(path, answers, table):
    key, rows = blocks(path, table)
    tamper(path, f"UPDATE {table} SET {key} = {key} + 1000 WHERE {key} = ?", rows[0][0])
    in_child(probe, path, table, None)


@pytest.mark.parametrize("damage", [
    "DELETE FROM s_log WHERE id IN (SELECT data FROM v_results)",
    "UPDATE s_log SET data = substr(data, 2) WHERE id IN (SELECT data FROM v_results)",
    "UPDATE s_log SET data = id WHERE id IN (SELECT data FROM v_results)",
    "UPDATE v_results SET data = data + 1", "UPDATE v_results SET data = 1",
    "UPDATE v_results SET data = 0", f"UPDATE v_results SET data = {2**63 - 1}",
    "UPDATE v_results SET id = 0", "UPDATE v_results SET id = 2",
])
def test_a_damaged_parked_block_spoils_only_its_view(path, damage):
    with opened(path) as db:
        db.executescript("""
            CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
            CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 5);
            CREATE VIRTUAL TABLE w USING range_view(s, count(*) AS n, before = 1);
            INSERT INTO s VALUES (1); INSERT INTO s VALUES (3)""")
    assert tamper(path, "SELECT typeof(data) FROM v_results") == [("integer",)]
    tamper(path, damage)
    with opened(path) as db:
        assert attempt(db, "SELECT range_check('v')") != [("ok",)]
        assert attempt(db, "SELECT t, n FROM v") is None
        db.executescript("DROP TABLE v; INSERT INTO s VALUES (4)")
        workload.assert_rows(db, "SELECT t, n FROM w", [(1, 1), (3, 1), (4, 2)])
        assert one(db, "SELECT range_check('s')") == "ok"


@pytest.mark.parametrize("statement", ["DELETE FROM", "DROP TABLE"])
@pytest.mark.parametrize("table", TABLES)
def test_a_missing_table(path, answers, table, statement):
    tamper(path, f"{statement} {table}")
    in_child(probe, path, table, None)


@pytest.mark.parametrize("table", TABLES)
def test_a_damaged_stream_or_view_can_be_dropped(path, answers, table):
    column = TABLES[table]
    tamper(path, f"UPDATE {table} SET {column} = x'00' WHERE typeof({column}) = 'blob'")
    with opened(path) as db:
        db.executescript("DROP TABLE sums; DROP TABLE recent; DROP TABLE events")
        workload.assert_rows(db, "SELECT name FROM sqlite_master", [("truth",), ("changes",)])


def probe_every_kind(path, table, queries, answers):
    with opened(path) as db:
        assert attempt(db, f"SELECT range_check('{table.rsplit('_', 1)[0]}')") != [("ok",)]
        for query, answer in zip(queries, answers):
            assert attempt(db, query) in (None, answer), query
        attempt(db, "INSERT INTO step SELECT 0 FROM numbers LIMIT 12")
        for name in "joined", "events", "quotes", "visits":
            db.execute(f"DROP TABLE {name}")


@pytest.mark.parametrize("table", ["events_log", "quotes_log", "bars_log"] + [
    f"{view}_{part}" for view in ("by_shop", "deferred", "hops", "visits", "closed", "joined")
    for part in ("results", "config")])
def test_damage_under_every_kind_of_view(path, folder, table, rng, scale, counts):
    with opened(path) as db:
        kinds.commit(kinds.create(db), 20, times=4)
        queries = [query for query, in db.execute("SELECT found FROM checks")
                   if "range_check" not in query]
        answers = [db.execute(query).fetchall() for query in queries]
    remove_buffer(path)
    key, column = ("name", "value") if table.endswith("config") else ("id", "data")
    rows = tamper(path, f"SELECT {key}, {column} FROM {table} WHERE typeof({column}) = 'blob'")
    for number, (name, data) in enumerate(rng.choices(rows, k=scale(2, 30))):
        copy = shutil.copy(path, folder / f"{number}.db")
        tamper(copy, f"UPDATE {table} SET {column} = ? WHERE {key} = ?",
               rng.choice(list(DAMAGES.values()))(data, rng), name)
        in_child(probe_every_kind, copy, table, queries, answers)
        counts["shadow blocks damaged"] += 1


@pytest.mark.parametrize("name", ["events", "sums"])
def test_a_newer_format_is_refused_by_name(path, answers, name):
    tamper(path, f"UPDATE {name}_config SET value = 4 WHERE name = 'format'")
    before = path.read_bytes()
    with opened(path) as db:
        for statement in (f"SELECT * FROM {name}", WRITES[0]):
            with pytest.raises(sqlite3.DatabaseError, match="format"):
                db.execute(statement).fetchall()
    assert path.read_bytes() == before


def checked(path, name):
    with opened(path) as db:
        return attempt(db, f"SELECT range_check('{name}')")


@pytest.mark.parametrize("name", ["events", "quotes", "bars", "joined", "tens", "twenties"])
def test_damage_to_any_record_is_found_unless_it_is_a_hint(path, folder, name):
    with opened(path) as db:
        kinds.commit(kinds.create(db), 20, times=4)
    remove_buffer(path)
    for number, (record,) in enumerate(tamper(path, f"SELECT name FROM {name}_config")):
        copy = shutil.copy(path, folder / f"{number}.db")
        tamper(copy, f"UPDATE {name}_config SET value = zeroblob(12) WHERE name = ?", record)
        assert (checked(copy, name) == [("ok",)]) == (record in ("bands", "run_sizes")), record
