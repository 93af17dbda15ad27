"""WHERE, HAVING, outputs that use earlier ones, and _local."""

import sqlite3

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE s USING range_stream"
VIEW = "CREATE VIRTUAL TABLE v USING range_view"


def rows(db, sql, *parameters):
    return db.execute(sql, parameters).fetchall()


def column(db, sql, *parameters):
    return [row[0] for row in rows(db, sql, *parameters)]


def fill(db, count, columns):
    db.execute(f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count}) "
               f"INSERT INTO s SELECT {columns} FROM n")


@pytest.fixture(params=["s", "plain"])
def source(db, request):
    """The first argument of a function, and the options that a table needs to match the stream."""
    options = "time = t, key = k"
    db.executescript(f"""{STREAM}(k, t INTEGER, x INTEGER, {options});
        INSERT INTO s VALUES ('a', 1, 5), ('a', 2, NULL), ('b', 3, 1), ('a', 4, 7), ('a', 9, 2);
        CREATE TABLE plain AS SELECT * FROM s""")
    return request.param, f"{options}, " * (request.param == "plain")


@pytest.mark.parametrize("outputs, options, expected", [
    ("sum(x)", "before = 9, WHERE x > 1", [(1, 5), (4, 12), (9, 14)]),
    ("lag(x)", "WHERE rowid <> 2 AND k = 'a'", [(1, None), (4, 5), (9, 7)]),
    ("count(*)", "gap = 2, WHERE x > 1", [(1, 1), (4, 1), (9, 1)]),
    ("count(*)", "every = 5, WHERE rowid < 0", []),
    ("sum(x) AS x", "before = 9, HAVING x > 5", [(4, 12), (9, 14)]),
    ("sum(x) AS x", "before = 9, HAVING anchor.x > 5", [(4, 12)]),
    ("count(*)", "every = 5, HAVING max(x) > 1 AND window_start = 0", [(0, 3)]),
    ("count(*)", "before = 0, HAVING lead(x) = 2", [(4, 1)])])
def test_range_over(db, source, outputs, options, expected):
    assert rows(db, "SELECT time, value FROM range_over(?, ?, ?)",
                source[0], outputs, source[1] + options) == expected


@pytest.mark.parametrize("options, key, expected", [
    ("WHERE x > 2", "a", [12]), ("WHERE x > 2", "b", [None]),
    ("HAVING total > 1", "a", [14]), ("HAVING total > 1", "b", [])])
def test_range_at(db, source, options, key, expected):
    assert column(db, "SELECT value FROM range_at(?, 'sum(x) AS total', ?, ?, 9)",
                  source[0], f"{source[1]}before = 9, {options}", key) == expected


def test_an_output_uses_the_value_that_an_earlier_one_had(db, source):
    outputs = ("random() AS r, r = r AS same, r AS copy, sum(x) AS x, x AS own, "
               "count(*) AS n, n + 1 AS m, m * m AS square")
    for r, same, copy, own, square in rows(
            db, "SELECT value, value2, value3, value5, value8 FROM range_over(?, ?, ?) "
            "WHERE time = 4", source[0], outputs, source[1] + "before = 9"):
        assert (same, copy, own, square) == (1, r, 7, 16)


@pytest.mark.parametrize("definition, message", [
    ("b + 1 AS a, count(*) AS b", "no such column: b"),
    ("count(*) AS a, sum(a)", "no such column: a"),
    ("count(*) AS a, WHERE a", "WHERE: no such column: a"),
    ("count(*), WHERE sum(x) > 1", "test a result with HAVING"),
    ("count(*), WHERE x > anchor.x", "use FILTER"),
    ("count(*), WHERE x, WHERE x", "WHERE is repeated"),
    ("count(*), HAVING", "HAVING has no value"),
    ("count(*), WHERE random() > 0", r"WHERE: random\(\) is not deterministic"),
    ("count(*), WHERE t > unixepoch('now')", r"unixepoch\(\) is not deterministic"),
    ("count(*), WHERE t > current_date", r"current_date\(\) is not deterministic"),
    ("count(*), WHERE x IN (SELECT 1)", "WHERE: .* subquery"),
    ("count(*), HAVING EXISTS (SELECT 1)", "HAVING: .* subquery"),
    ("count(*), WHERE range_flush('s')", "direct-only"),
    ("count(*), HAVING range_flush('s')", "direct-only"),
    ("count(*), from = q, WHERE y > 0", "picks the anchors")])
def test_refusals(db, definition, message):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t);
        CREATE VIRTUAL TABLE q USING range_stream(t INTEGER, y, time = t)""")
    with pytest.raises(sqlite3.OperationalError, match=message):
        db.execute(f"{VIEW}(s, {definition}, before = 1)")


def test_a_result_that_raises_is_shown(db):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t);
        {VIEW}(s, sum(x), before = 0, HAVING json(x) = 'null', WHERE x <> 'now');
        INSERT INTO s VALUES (1, 1), (2, 'text'), (3, 'now')""")
    assert rows(db, "SELECT t, _status FROM v") == [(2, "error")]


@pytest.mark.parametrize("source", ["s", "plain"])
@pytest.mark.parametrize("options, expected", [
    ("every = 1 year, WHERE at >= '2024-03-01'", [2]),
    ("every = 1 year, WHERE strftime('%H', _local) = '00'", [1]),
    ("before = 1 year, HAVING at < '2024-02-29T23:30Z'", [1, 2]),
    ("every = 1 month, HAVING window_start = '2024-03' AND window_end = '2024-04-01'", [2])])
def test_a_text_time_compares_as_a_time(db, source, options, expected):
    reading = "time = at, time_format = '%d/%m/%Y %H:%M', time_zone = 'Europe/Berlin'"
    db.executescript(f"""{STREAM}(at TEXT, {reading});
        INSERT INTO s VALUES ('29/02/2024 23:59'), ('01/03/2024 00:00'), ('02/03/2024 08:00');
        CREATE TABLE plain AS SELECT * FROM s""")
    for _ in range(2):  # the collation outlasts the first query, and the zone that it read
        assert column(db, "SELECT value FROM range_over(?, 'count(*)', ?)",
                      source, f"{reading}, " * (source == "plain") + options) == expected


@pytest.mark.parametrize("time, value, local", [
    ("TEXT, time_zone = 'Europe/Berlin'", "2024-02-29T23:00:00Z", "2024-03-01 00:00:00"),
    ("TEXT", "2024-03-01 00:00:00.25+01:00", "2024-02-29 23:00:00.25"),
    ("INTEGER, unit = ms, time_zone = 'Asia/Tokyo'", 0, "1970-01-01 09:00:00"),
    ("INTEGER", 5, None)])
def test_local(db, time, value, local):
    db.executescript(f"""{STREAM}(at {time}, time = at); CREATE TABLE sent(op, _local);
        {VIEW}(s, _local AS own, max(_local) AS top, rows_before = 1, sink = sent)""")
    db.execute("INSERT INTO s VALUES (?)", [value])
    assert rows(db, "SELECT s._local, v._local, own, top, sent._local FROM s, v, sent") == [
        (local,) * 5]
    for write in "INSERT INTO s(at, _local) SELECT at, 'x' FROM s", "UPDATE s SET _local = 'x'":
        with pytest.raises(sqlite3.OperationalError, match="_local follows from the time column"):
            db.execute(write)


def test_local_of_a_window_is_its_start(db):
    db.executescript(f"""{STREAM}(at TEXT, time = at, time_zone = 'Europe/Berlin');
        {VIEW}(s, date(_local) AS day, count(*), every = 1 day);
        INSERT INTO s VALUES ('2024-02-29T23:30Z')""")
    assert rows(db, "SELECT _local, day FROM v") == [("2024-03-01 00:00:00", "2024-03-01")]


@pytest.mark.parametrize("options", ["before = 5", "before = 5, emit = once", "every = 2",
                                     "gap = 0", "from = q, before = 5"])
def test_hidden_results_that_are_frozen_take_no_space(db, options):
    db.executescript(f"""{STREAM}(t INTEGER, time = t, grace = 0);
        CREATE VIRTUAL TABLE q USING range_stream(t INTEGER, time = t, grace = 0);
        {VIEW}(s, count(*), {options}, HAVING _time = 1000)""")
    fill(db, 3000, "i")
    rows(db, "SELECT range_advance('q', 3000)")
    assert column(db, "SELECT _time FROM v") == [1000]
    assert len(repr(rows(db, "SELECT * FROM v_results"))) < 1000
    assert column(db, "SELECT range_check('s')") == ["ok"]


def test_a_rewind_opens_a_hidden_result_again(db):
    db.executescript(f"""{STREAM}(t INTEGER, time = t, grace = 5);
        {VIEW}(s, count(*) AS n, before = 3, HAVING n = 2);
        INSERT INTO s VALUES (10), (99); SELECT range_rewind('s', 10); INSERT INTO s VALUES (8)""")
    assert column(db, "SELECT t FROM v") == [10]


def test_a_late_update_brings_a_row_into_an_open_session(tmp_path):
    db = connect(tmp_path / "s.db")
    db.executescript(f"""{STREAM}(t INTEGER, ok, time = t);
        {VIEW}(s, count(*) AS n, gap = 2, cutoff = 0, WHERE ok)""")
    fill(db, 20, "i, i <> 3")
    db.execute("UPDATE s SET ok = 1 WHERE t = 3")
    assert column(db, "SELECT n FROM v") == [20]
    db.close()
    db = connect(tmp_path / "s.db")
    db.execute("INSERT INTO s VALUES (21, 1)")
    assert rows(db, "SELECT n, range_check('s') FROM v") == [(21, "ok")]
    db.close()


def test_conditions_share_no_partial_aggregates(tmp_path):
    db = connect(tmp_path / "s.db")
    db.execute(f"{STREAM}(t INTEGER, x INTEGER, time = t)")
    fill(db, 9000, "i, i % 3")
    query = "SELECT value, value2 FROM range_at('s', 'count(*), sum(x)', ?, NULL, 9000)"
    for options, expected in [("", (9000, 9000)), ("WHERE x = 1", (3000, 3000)),
                              ("WHERE x = 2", (3000, 6000)), ("", (9000, 9000))]:
        assert rows(db, query, f"before = unbounded, {options}") == [expected]
    assert rows(db, query, "rows_before = 2500, WHERE x = 2") == [(2500, 5000)]
    db.close()


@pytest.mark.parametrize("clause", ["WHERE secret", "HAVING secret", "HAVING max(secret)"])
@pytest.mark.parametrize("answer", [sqlite3.SQLITE_DENY, sqlite3.SQLITE_IGNORE])
def test_the_authorizer_is_asked(db, clause, answer):
    db.execute(f"{STREAM}(t INTEGER, secret, time = t)")
    db.set_authorizer(lambda action, table, name, *_: answer if (table, name) == ("s", "secret")
                      else sqlite3.SQLITE_OK)
    for sql in (f"{VIEW}(s, count(*), before = 1, {clause})",
                f"SELECT * FROM range_over('s', 'count(*)', 'before = 1, {clause}')"):
        with pytest.raises(sqlite3.DatabaseError, match="prohibited"):
            rows(db, sql)


def test_a_connection_without_the_function_reads_and_checks_but_does_not_write(tmp_path):
    db = connect(tmp_path / "s.db")
    db.create_function("odd", 1, lambda x: x % 2, deterministic=True)
    db.executescript(f"""{STREAM}(t INTEGER, time = t);
        {VIEW}(s, count(*), before = 9, WHERE odd(t))""")
    fill(db, 4, "i")
    db.close()
    db = connect(tmp_path / "s.db")
    assert rows(db, "SELECT t, range_check('s') FROM v") == [(1, "ok"), (3, "ok")]
    with pytest.raises(sqlite3.OperationalError, match="no such function: odd"):
        db.execute("INSERT INTO s VALUES (5)")
    db.close()


def test_a_rewind_does_not_bring_back_a_result_that_froze_hidden(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 5, cutoff = 0,
                                                emit = final, HAVING n = 1);
        INSERT INTO s VALUES (1), (2), (50);
        DELETE FROM s WHERE t = 1;
        INSERT INTO s VALUES (100);
        SELECT range_rewind('s', 90)""")
    assert db.execute("SELECT t, n FROM v").fetchall() == [(50, 1)]
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]


def test_a_hidden_window_that_was_flushed_keeps_out_a_row_at_its_included_end(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t, grace = 5);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, every = 10, bounds = '(]',
                                                HAVING n % 2);
        INSERT INTO s VALUES (1), (2);
        SELECT range_flush('s'), range_advance('s', 15);
        INSERT INTO s VALUES (10)""")
    assert db.execute("SELECT * FROM v").fetchall() == []
