"""A stream leaves the application's own counts, tables and locks alone, and says what is wrong."""

import sqlite3

import pytest

from workload import assert_rows, one, opened

STREAM = "CREATE VIRTUAL TABLE s USING range_stream"
VIEW = "CREATE VIRTUAL TABLE v USING range_view"
BAD_ROWS = {
    "big key": ("x" * 70_000, 1, None),
    "big row": ("a", 1, bytes(17 << 20)),
    "big row with a bad time": ("a", "soon", bytes(17 << 20)),
    "bad time": ("a", "soon", None),
    "no time": ("a", None, None),
}


@pytest.mark.parametrize("options", ["", ", on_drop = error", ", unique = x"])
@pytest.mark.parametrize("bad", BAD_ROWS)
def test_or_ignore_passes_over_a_bad_row_and_does_not_count_it(empty, bad, options):
    empty.execute(f"{STREAM}(k TEXT, t INTEGER, x, key = k, time = t{options})")
    assert empty.execute("INSERT OR IGNORE INTO s VALUES (?, ?, ?)", BAD_ROWS[bad]).rowcount == 0
    assert empty.execute("INSERT OR IGNORE INTO s VALUES ('a', 1, 1), (?, ?, ?), ('a', 2, 2)",
                         BAD_ROWS[bad]).rowcount == 2
    assert_rows(empty, "SELECT reason FROM range_dropped('s')", [("invalid",)] * 2)
    assert_rows(empty, "SELECT t, range_check('s') FROM s", [(1, "ok"), (2, "ok")])


@pytest.mark.parametrize("write, count", [
    ("INSERT INTO s VALUES (4, 0), (5, 0)", 2), ("UPDATE s SET x = 1", 3),
    ("DELETE FROM s WHERE t > 1", 2), ("REPLACE INTO s VALUES (1, 9)", 1)])
def test_changes_counts_only_the_statements_own_rows(empty, write, count):
    empty.executescript(f"""CREATE TABLE sink(anchor);
        {STREAM}(t INTEGER, x, time = t, unique = t); {VIEW}(s, sum(x), every = 2, sink = sink);
        INSERT INTO s VALUES (1, 0), (2, 0), (3, 0)""")
    empty.execute(write)
    assert one(empty, "SELECT changes()") == count
    empty.execute("SELECT * FROM v").fetchall()
    assert one(empty, "SELECT changes()") == count


@pytest.mark.parametrize("schema", ["main", "temp", "other"])
@pytest.mark.parametrize("owner", ["main", "temp"])
def test_a_drop_writes_to_no_table_of_the_applications(empty, schema, owner):
    empty.executescript(f"""ATTACH ':memory:' AS other; CREATE TABLE {owner}.range_keeper(a);
        CREATE VIRTUAL TABLE {schema}.s USING range_stream(t INTEGER, time = t);
        BEGIN; INSERT INTO s VALUES (1); DROP TABLE s; COMMIT""")
    assert one(empty, "SELECT count(*) FROM range_keeper") == 0


@pytest.mark.parametrize("schema", ["temp", "other"])
@pytest.mark.parametrize("main", ["locked", "read-only"])
def test_a_drop_elsewhere_does_not_write_to_main(empty, path, main, schema):
    empty.executescript("CREATE TABLE x(a)" + "; BEGIN IMMEDIATE" * (main == "locked"))
    mode = "rw" if main == "locked" else "ro"
    with opened(f"file:{path}?mode={mode}", uri=True, timeout=0) as db:
        db.executescript(f"""ATTACH 'file:other?mode=memory' AS other;
            CREATE VIRTUAL TABLE {schema}.s USING range_stream(t INTEGER, time = t);
            CREATE VIRTUAL TABLE {schema}.v USING range_view(s, count(*) AS n, before = 5);
            BEGIN; INSERT INTO s VALUES (1), (2); DROP TABLE s; COMMIT""")
        assert_rows(db, "SELECT n FROM v", [(1,), (2,)])


@pytest.mark.parametrize("statement, words", [
    (f"{VIEW}(s, max(a) top, before = 1)", "AS top"),
    (f"{VIEW}(s, count(DISTINCT a, b), before = 1)", "one argument"),
    (f"{VIEW}(s, last(a), rows_before = unbounded)", "before ="),
    ("SELECT * FROM range_over('s', 'max(a) top', 'before = 1')", "AS top"),
    ("CREATE VIRTUAL TABLE pay USING range_stream(t INTEGER, time = t)", "pay_log is reserved"),
    ("CREATE VIRTUAL TABLE w USING range_view(s, max(a), before = 1)", "w_results is reserved"),
    ("ALTER TABLE s RENAME TO pay", "pay_log"),
    ("INSERT INTO s VALUES (1, 1, 1)", "sink"),
])
def test_a_message_names_the_cause(empty, statement, words):
    empty.executescript(f"""{STREAM}(t INTEGER, a, b, time = t, grace = 1, retention = 50);
        CREATE TABLE pay_log(x); CREATE TABLE w_results(x); CREATE TABLE out(anchor);
        CREATE VIRTUAL TABLE next USING range_stream(t INTEGER, time = t);
        CREATE TRIGGER pass AFTER INSERT ON out BEGIN INSERT INTO next VALUES (1); END;
        CREATE VIRTUAL TABLE sent USING range_view(s, count(*), before = 1, sink = out)""")
    with pytest.raises(sqlite3.DatabaseError, match=words):
        empty.execute(statement).fetchall()
