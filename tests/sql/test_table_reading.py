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


def test_a_row_with_no_rowid_has_its_position_for_one(table):
    table.execute("CREATE VIEW v AS SELECT x FROM t WHERE x ORDER BY rowid")
    query = "SELECT time, value FROM range_over('v', 'sum(x)', 'time = rowid, before = 1')"
    assert table.execute(query).fetchall() == [(1, 30), (2, 50), (3, 30)]


@pytest.mark.parametrize("part", [1, 0.1, "text", b"blob"])
def test_a_key_of_two_columns_is_found_by_its_json(db, part):
    db.execute("CREATE TABLE t(a, b, at INTEGER)")
    db.executemany("INSERT INTO t VALUES ('k', ?, ?)", [("other", 1), (part, 2)])
    over = "range_over('t', 'count(*)', 'key = (a, b), time = at, before = 5')"
    key, = db.execute(f"SELECT key FROM {over} WHERE anchor = 2").fetchone()
    assert db.execute(f"SELECT anchor FROM {over} WHERE key = ?", [key]).fetchall() == [(2,)]


@pytest.mark.parametrize("call, message", [
    ("range_over('t', 1, 'time = at')", "the outputs must be text, not 1"),
    ("range_over('s', 'count(*)', 'before')", "before is not an option"),
    ("range_over('s', 'count(*)', 'from = s, before = 1')", "must name another stream"),
    ("range_over('words', 'count(*)', '')", "words is a virtual table; give range_over a view"),
    ("range_at('words', 'count(*)', '', 1, 1)", "words is a virtual table; give range_at a view"),
])
def test_a_query_refuses_what_it_cannot_read(table, call, message):
    table.executescript("""CREATE VIRTUAL TABLE s USING range_stream(at INTEGER, time = at);
                           CREATE VIRTUAL TABLE words USING fts5(word)""")
    with pytest.raises(sqlite3.Error, match=message):
        table.execute(f"SELECT * FROM {call}")
