"""Comparisons whose affinity or collation SQLite does not tell a virtual table of."""

import sqlite3

import pytest


def column(db, query):
    return sorted(row[0] for row in db.execute(query))


def compare_by(key):
    return lambda a, b: (key(a) > key(b)) - (key(a) < key(b))


@pytest.fixture
def keyed(db):
    db.create_collation("initial", compare_by(lambda text: text[:1]))
    db.executescript("""
        CREATE TABLE plain(k TEXT, id TEXT, t INTEGER);
        INSERT INTO plain VALUES ('01', '07', 1), ('1', '7.', 1), ('1.0', '8.0', 2), (1, 7, 1),
            ('ab', 'xy', 4), ('ac', 'xz', 5), ('b', 'y', 6);
        CREATE VIRTUAL TABLE s USING range_stream(k TEXT, id TEXT, t INTEGER,
            key = k, time = t, unique = id);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*), before = 1);
        INSERT INTO s SELECT * FROM plain;
        CREATE TABLE wanted(a INTEGER, b INTEGER);
        INSERT INTO wanted VALUES (1, 1), (1, 2), (7, 1), (8, 2)""")
    return db


@pytest.mark.parametrize("condition", [
    "(k, t) IN (SELECT a, b FROM wanted)",
    "(t, x.k) IN (SELECT b, a FROM wanted)",
    "(id, t) IN wanted",
    "(k, id) IN (SELECT a, b + 6 FROM wanted)",
    "(k, t) IN (SELECT a + 0, b FROM wanted)",
    "(k, t) IN (VALUES (1, 1), ('01', 1))",
    "k = 1",
    "k = 1 AND EXISTS (SELECT 1 FROM plain WHERE (k, t) IN wanted)",
    "k = (SELECT min(a) + 0 FROM wanted)",
    "k IN (SELECT 'a' COLLATE initial)",
    "id IN (SELECT 'x' COLLATE \"initial\" UNION SELECT 'y')",
])
@pytest.mark.parametrize("table", ["s", "v"])
def test_the_rows_of_an_ordinary_table(keyed, table, condition):
    query = f"SELECT quote(k) || id FROM {{}} AS x WHERE {condition}"
    want = column(keyed, query.format("plain"))
    assert want and column(keyed, query.format(table)) == want
    keyed.executescript(f"""CREATE VIEW inner_view AS {query.format(table)};
        CREATE TEMP VIEW outer_view AS SELECT * FROM inner_view;
        CREATE TABLE copy(x);
        CREATE TRIGGER copying AFTER UPDATE ON wanted WHEN new.a = 7
            BEGIN INSERT INTO copy {query.format(table)}; END;
        UPDATE wanted SET a = a""")
    assert column(keyed, "SELECT * FROM outer_view") == column(keyed, "SELECT * FROM copy") == want


def test_a_view_that_is_not_used_changes_nothing(keyed):
    keyed.execute("CREATE VIEW unused AS SELECT * FROM s WHERE (k, t) IN wanted")
    query = "SELECT id || '' FROM {} WHERE k = 1"
    assert column(keyed, query.format("s")) == column(keyed, query.format("plain"))


def test_the_keys_of_range_over(keyed):
    assert column(keyed, "SELECT time FROM range_over('s', 'count(*)', 'before = 1') "
                         "WHERE key IN (SELECT 'a' COLLATE initial)") == [4, 5]


@pytest.mark.parametrize("source", ["p", "sql_view"])
def test_a_tables_own_collation_is_never_ignored(db, source):
    def over(outputs, options):
        return column(db, f"SELECT value FROM range_over('{source}', '{outputs}', "
                          f"'time = t, before = 9, {options}')")

    db.create_collation("folded", compare_by(str.casefold))
    db.create_collation("backward", lambda a, b: (a < b) - (a > b))
    db.executescript("""CREATE TABLE p(k TEXT COLLATE folded, x TEXT COLLATE backward, t INTEGER);
        CREATE VIEW sql_view AS SELECT * FROM p;
        INSERT INTO p VALUES ('a', 'm', 1), ('A', 'n', 2), ('é', 'n', 3)""")
    assert over("count(*)", "key = k") == over("count(*)", "key = x") == [1, 1, 2]
    assert over("last(x)", "key = k") == ["m", "n", "n"]
    with pytest.raises(sqlite3.Error, match="x has the collation backward.*'m'"):
        over("max(x)", "key = k")
    db.execute("INSERT INTO p VALUES ('É', 'n', 4)")
    with pytest.raises(sqlite3.Error, match="k has the collation folded.*'É'"):
        over("count(*)", "key = k")
    assert over("count(*)", "key = k, k TEXT COLLATE BINARY") == [1, 1, 1, 1]
