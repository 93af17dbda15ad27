"""No function gives out the values of a column that the host's authorizer denies or ignores."""

import sqlite3

import pytest

PROHIBITED = "access to .*secret is prohibited"


@pytest.fixture(params=[sqlite3.SQLITE_DENY, sqlite3.SQLITE_IGNORE], ids=["deny", "ignore"])
def verdict(request):
    return request.param


@pytest.fixture
def withhold(db, verdict):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(id TEXT, k TEXT, t INTEGER, x INTEGER, secret,
                                                  key = k, time = t, unique = id, grace = 5);
        CREATE VIRTUAL TABLE o USING range_stream(k TEXT, t INTEGER, key = k, time = t);
        CREATE TABLE p(id INTEGER PRIMARY KEY, k TEXT, t INTEGER, x INTEGER, secret);
        CREATE TABLE w(t INTEGER PRIMARY KEY, secret, x) WITHOUT ROWID;
        INSERT INTO s VALUES ('i', 'a', 10, 1, 777), ('j', 'a', 1, 2, 778);
        INSERT INTO o VALUES ('a', 10);
        INSERT INTO p VALUES (1, 'a', 10, 1, 777);
        CREATE TABLE csv(t TEXT, secret TEXT, x TEXT);
        INSERT INTO csv VALUES ('10', '777', '1'), ('', '', '');
        INSERT INTO w VALUES (10, 777, 1)""")

    def set_authorizer(column="secret", table=None):
        db.set_authorizer(lambda action, first, second, *_: verdict if (
            action == sqlite3.SQLITE_READ and second == column and table in (None, first))
            else sqlite3.SQLITE_OK)
    return set_authorizer


@pytest.mark.parametrize("call", [
    "range_over('s', 'max(secret)', 'before = 1')",
    "range_over('s', 'max(\"SECRET\")', 'every = 5')",
    "range_over('s', 'total(secret + 1)', 'gap = 5')",
    "range_over('s', 'count(*) FILTER (WHERE secret = 777)', 'before = 1')",
    "range_over('s', 'count(*) + anchor.secret', 'before = 1')",
    "range_over('s', 'lag(secret)', '')",
    "range_over('s', 'count(*)', 'key = secret, before = 1')",
    "range_over('o', 'max(secret)', 'from = s, before = 1')",
    "range_over('s', 'count(*) + anchor.secret', 'from = o, before = 1')",
    "range_over('w', 'max(secret)', 'from = s, key = x, time = t, x TEXT, before = 1')",
    "range_at('s', 'max(secret)', 'before = 1', 'a', 10)",
    "range_at('s', 'count(*)', 'key = secret, before = 1', 777, 10)",
])
def test_a_query_on_a_streams_column_is_refused_even_if_it_was_cached(db, withhold, call):
    db.execute(f"SELECT * FROM {call}").fetchall()
    withhold(table="s")
    with pytest.raises(sqlite3.DatabaseError, match=PROHIBITED):
        db.execute(f"SELECT * FROM {call}").fetchall()


@pytest.mark.parametrize("column", ["k", "t"])
def test_every_query_reads_the_key_and_the_time(db, withhold, column):
    withhold(column, "s")
    for call in "'s', 'count(*)', 'every = 5'", "'o', 'count(*)', 'from = s, before = 1'":
        with pytest.raises(sqlite3.DatabaseError, match=f"s.{column} is prohibited"):
            db.execute(f"SELECT * FROM range_over({call})").fetchall()


@pytest.mark.parametrize("names", ["short_column_names = on", "short_column_names = off",
                                   "full_column_names = on"])
def test_the_other_columns_can_be_queried(db, withhold, names):
    db.execute(f"PRAGMA {names}")
    withhold()
    for source in "s", "p", "w", "csv":
        options = "before = 1" if source == "s" else "time = t, before = 1"
        assert db.execute("SELECT value FROM range_over(?, 'sum(x)', ?)",
                          (source, options)).fetchall() == [(1,)]
    with pytest.raises(sqlite3.DatabaseError, match=PROHIBITED):
        db.execute("SELECT * FROM range_over('s', 'max(secret)', 'before = 1')").fetchall()


@pytest.mark.parametrize("table", ["p", "w", "csv"])
def test_a_tables_column_is_refused_or_null_as_in_a_select(db, withhold, verdict, table):
    query = f"SELECT value FROM range_over('{table}', 'max(secret)', 'time = t, before = 1')"
    assert db.execute(query).fetchall() == [(777,)]
    withhold()
    if verdict == sqlite3.SQLITE_IGNORE:
        assert db.execute(query).fetchall() == [(None,)]
    else:
        with pytest.raises(sqlite3.DatabaseError, match=PROHIBITED):
            db.execute(query).fetchall()


@pytest.mark.parametrize("column, definition", [
    ("secret", "s, max(secret) AS m, every = 5"), ("secret", "s, count(*), key = secret, gap = 5"),
    ("secret", "o, max(secret) AS m, from = s, before = 1"), ("id", "s, count(*), before = 1")])
def test_a_view_cannot_be_made_to_show_it(db, withhold, column, definition):
    withhold(column, "s")
    with pytest.raises(sqlite3.DatabaseError, match=f"s.{column} is prohibited"):
        db.execute(f"CREATE VIRTUAL TABLE v USING range_view({definition})")
    db.execute("CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS n, every = 5)")
    assert db.execute("SELECT n FROM v").fetchall() == [(1,)]


def test_a_view_that_exists_is_kept_right(db, withhold):
    db.execute("CREATE VIRTUAL TABLE v USING range_view(s, sum(secret) AS n, every = 5)")
    withhold()
    db.execute("INSERT INTO s VALUES ('k', 'a', 11, 1, 3)")
    assert db.execute("SELECT n, range_check('s') FROM v").fetchall() == [(780, "ok")]


def test_reports_show_null_in_its_place(db, withhold):
    db.executescript("""CREATE VIRTUAL TABLE v USING range_view(s, sum(secret) AS n, every = 5);
                        INSERT INTO s VALUES ('k', 'a', 10, 1, 'hush')""")
    query = """SELECT clock, row, (SELECT value FROM range_stats('s') WHERE name = 'clock'),
                      (SELECT value LIKE '%hush%' FROM range_stats('v') WHERE name = 'last_error')
               FROM range_dropped('s')"""
    row = '{"id":"j","k":"a","t":%s,"x":2,"secret":%s}'
    assert db.execute(query).fetchall() == [(10, row % (1, 778), 10, 1)]
    withhold()
    assert db.execute(query).fetchall() == [(10, row % (1, "null"), 10, None)]
    withhold("t")
    assert db.execute(query).fetchall() == [(None, row % ("null", 778), None, None)]


def test_a_stream_never_copies_null_from_its_source(db, withhold):
    follow = "CREATE VIRTUAL TABLE {} USING range_stream(source = p, time = t)"
    db.execute(follow.format("f"))
    db.execute("UPDATE p SET x = 2 WHERE id = 1")
    withhold(table="p")
    for sql in "UPDATE p SET x = 3 WHERE id = 1", "SELECT range_resync('f')", follow.format("g"):
        with pytest.raises(sqlite3.DatabaseError, match=PROHIBITED):
            db.execute(sql).fetchall()
    assert db.execute("SELECT x, secret FROM f").fetchall() == [(2, 777)]
    db.execute("CREATE VIRTUAL TABLE g USING range_stream(t, x, source = p, time = t)")
    assert db.execute("SELECT x FROM g").fetchall() == [(2,)]
