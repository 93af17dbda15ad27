"""A query reads a table's rows whole and in rowid order, however the host has set SQLite up."""

import sqlite3

import pytest

QUERY = """SELECT anchor, value, value2
           FROM range_over('t', 'last(x), count(*)', 'key = k, time = at, before = 5')"""
ANSWER = [(2, 30, 1), (3, 20, 1), (7, 10, 2)]


@pytest.fixture
def table(db):
    db.executescript("""
        CREATE TABLE t(k TEXT, at INTEGER, x INTEGER, unused TEXT);
        CREATE INDEX covering ON t(x, k, at);
        INSERT INTO t(rowid, k, at, x) VALUES (2, 'a', 1, 30), (3, 'b', 2, 20), (5, '', NULL, NULL),
                                              (7, 'a', 3, 10)""")
    return db


@pytest.mark.parametrize("reverse", ["off", "on"])
def test_no_index_or_pragma_changes_the_order(table, reverse):
    table.executescript(f"ANALYZE; PRAGMA reverse_unordered_selects = {reverse}")
    assert table.execute(QUERY).fetchall() == ANSWER


@pytest.mark.parametrize("verdict", [sqlite3.SQLITE_DENY, sqlite3.SQLITE_IGNORE])
def test_an_authorizer_may_forbid_functions_that_it_does_not_know(table, verdict):
    asked = []

    def authorize(action, _, name, *__):
        if action == sqlite3.SQLITE_FUNCTION and name.startswith("range_"):
            asked.append(name)
            return verdict
        return sqlite3.SQLITE_OK

    table.set_authorizer(authorize)
    assert table.execute(QUERY).fetchall() == ANSWER
    assert asked == ["range_internal_take"]


def test_more_columns_than_a_function_may_take(table):
    table.setlimit(sqlite3.SQLITE_LIMIT_FUNCTION_ARG, 4)
    assert table.execute(QUERY).fetchall() == ANSWER


def test_the_internal_function_does_nothing_for_an_application(db):
    calls = "range_internal_take(), range_internal_take(1), range_internal_take(x'00', 2)"
    assert db.execute(f"SELECT {calls}").fetchone() == (1, 1, 1)


def test_one_statement_may_read_a_call_with_its_keys_and_without(table):
    call = "range_over('t', 'count(*)', 'key = k, time = at, before = 5') WHERE anchor = t.rowid"
    assert table.execute(f"""
        SELECT (SELECT value FROM {call}), (SELECT key || time FROM {call}),
               (SELECT value FROM {call}) FROM t WHERE k = 'a' ORDER BY rowid
        """).fetchall() == [(1, "a1", 1), (2, "a3", 2)]


@pytest.mark.parametrize("earlier", ["5", "n/a, as the meter was off"])
@pytest.mark.parametrize("call", ["range_over('ids', {}) WHERE anchor = 300",
                                  "range_at('ids', {}, NULL, 300)"])
def test_a_long_id_in_any_row_keeps_its_column_text(db, earlier, call):
    cells = {200: earlier, 299: "1234567890123456789012", 300: "1234567890123456789013"}
    db.execute("CREATE TABLE ids(at TEXT, id TEXT)")
    db.executemany("INSERT INTO ids VALUES (?, ?)", [(i, cells.get(i, "5")) for i in range(1, 301)])
    source = call.format("'count(DISTINCT id), first(id)', 'time = at, before = 2'")
    assert db.execute(f"SELECT value, value2 FROM {source}").fetchall() == [(3, "5")]
