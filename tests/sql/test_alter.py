"""range_alter on views and a stream's columns, and correcting results whose rows have expired."""

import sqlite3
from contextlib import closing

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE s USING range_stream"
EXPIRING = f"{STREAM}(t INTEGER, spare, x INTEGER, y, time = t, grace = 0, retention = 10);"


def view(name, arguments):
    return f"CREATE VIRTUAL TABLE {name} USING range_view({arguments});"


def rows(db, sql):
    return db.execute(sql).fetchall()


def alter(db, table, changes):
    assert db.execute("SELECT range_alter(?, ?)", (table, changes)).fetchall() == [(None,)]


def insert(db, *values):
    db.executemany("INSERT INTO s(t, x) VALUES (?, ?)", values)


def assert_sound(db):
    assert rows(db, "SELECT range_check('s')") == [("ok",)]


@pytest.mark.parametrize("table, changes, message", [
    ("v", "drop nothing", "v: no such output: nothing"),
    ("v", "drop a", "a cannot be dropped, as the output b uses it"),
    ("v", "drop x", "x cannot be dropped, as HAVING uses it"),
    ("v", "drop c", "c cannot be dropped, as the view above uses it"),
    ("v", "drop d", "d cannot be dropped, as the sink sent uses it"),
    ("v", "drop e", "e cannot be dropped, as the view keyed uses it"),
    ("above", "drop n, drop m, drop twice", "at least one output"),
    ("v", "add max(x) AS a", "duplicate column name: a"),
    ("v", "add max(absent) AS z", "no such column"),
    ("v", "add cutoff = 3", "an output reads like expression AS name"),
    ("v", "add WHERE x", "an output reads like expression AS name"),
    ("v", "add 1 AS m", "would change what a name means"),
    ("v", "add max(x) OVER (before = 50) AS z", "needs retention = 50"),
    ("v", "add lead(x) OVER (after = 1) AS z", "at most after = 0"),
    ("v", "before = 3", "only a view's outputs, keep_results and sink"),
    ("v", "keep_results = 5", "the view above needs keep_results = 100"),
    ("v", "sink = nowhere", "no such table"),
    ("v", "sink = s", "emit = once or final"),
    ("v", "rename a", "expected name = value, or add or drop and an output"),
    ("s", "drop x", "s: x cannot be dropped, as the view v uses it"),
    ("s", "drop y", "y cannot be dropped, as the view v uses it"),
    ("s", "drop t", "the option time names it"),
    ("s", "drop nothing", "no such column: nothing"),
    ("s", "drop spare, add spare", "in one call"),
])
def test_a_refusal_names_its_cause_and_changes_nothing(db, table, changes, message):
    outputs = "sum(x) AS a, a + 1 AS b, 1 AS c, 2 AS d, 3 AS e, max(x) AS x"
    db.executescript(f"""{EXPIRING} CREATE TABLE sent(op, d DEFAULT 0);
        {view("v", f"s, {outputs}, before = 2, HAVING x, WHERE y IS NULL, sink = sent")}
        {view("above", "v, sum(c) AS n, 1 AS m, m * 2 AS twice, before = 99")}
        {view("keyed", "v, key = e, count(*), every = 100")} BEGIN""")
    insert(db, (1, 5), (50, 6))
    before = rows(db, "SELECT * FROM v, above, s")
    with pytest.raises(sqlite3.OperationalError, match=message):
        alter(db, table, changes)
    assert rows(db, "SELECT * FROM v, above, s") == before
    insert(db, (51, 7))
    db.execute("COMMIT")
    assert_sound(db)


def test_a_name_that_only_looks_used_can_be_dropped(db):
    db.executescript(EXPIRING + view("v", "s, count(*) AS n, sum(x) AS x, every = 5, HAVING sum(x)")
                     + view("above", "v, count(*) AS n, every = 10, HAVING n > 0"))
    insert(db, (1, 5))
    alter(db, "v", "drop n, drop x, add max(x), add min(x) AS n")
    assert rows(db, "SELECT * FROM v") == [(0, 5, 5, 5)]
    alter(db, "v", "drop max(x)")
    assert rows(db, "SELECT * FROM v") == [(0, 5, 5)]


def test_nothing_is_altered_under_a_cursor(db):
    db.executescript(EXPIRING + view("v", "s, 1 AS a, 2 AS b, before = 1"))
    insert(db, (1, 5), (2, 6))
    for sql in "range_alter('v', 'drop a') FROM v", "range_alter('s', 'drop spare') FROM s":
        with pytest.raises(sqlite3.OperationalError, match="in use"):
            rows(db, f"SELECT {sql}")


def test_a_new_output_never_takes_a_result_away(db):
    db.executescript(EXPIRING + view("v", "s, sum(x) AS total, before = 1"))
    insert(db, (1, 5), (100, 6))
    alter(db, "s", "retention = 200, add z")
    alter(db, "v", "add sum(x) OVER (before = 100) AS long, add lag(x, 2) AS old, add z AS new")
    db.execute("INSERT INTO s(t, x, z) VALUES (101, 7, 'z'), (200, 8, 'z')")
    assert rows(db, "SELECT * FROM v") == [
        (1, 5, None, None, None), (100, 6, None, None, None), (101, 13, None, None, None),
        (200, 8, 21, 6, "z")]
    assert_sound(db)


def test_an_output_that_raises(db):
    db.executescript(EXPIRING + view("v", "s, sum(x) AS total, before = 0")
                     + view("above", "v, sum(total) AS total, every = 100"))
    db.execute("INSERT INTO s(t, x, y) VALUES (1, 5, 'text')")
    alter(db, "v", "add sum(y) AS bad")
    alter(db, "v", "add max(x) AS top")
    db.execute("INSERT INTO s(t, x, y) VALUES (2, 6, 'text')")
    assert rows(db, "SELECT total, bad, _status FROM v") == [
        (5, None, "final"), (None, None, "error")]
    assert_sound(db)
    alter(db, "v", "drop bad")
    assert rows(db, "SELECT v.*, above.total FROM v, above") == [(1, 5, 5, 11), (2, 6, 6, 11)]
    assert_sound(db)


def test_an_output_whose_function_is_missing_can_be_dropped(tmp_path):
    with closing(connect(tmp_path / "a.db")) as db:
        db.create_function("mine", 1, abs)
        db.executescript(EXPIRING + view("v", "s, mine(x) AS a, x AS b, before = 1, delay = 1"))
        insert(db, (1, 5))
    with closing(connect(tmp_path / "a.db")) as db:
        alter(db, "v", "drop a")
        insert(db, (5, 6))
        assert rows(db, "SELECT * FROM v") == [(1, 5)]


def test_results_close_as_before_when_the_output_that_looked_ahead_goes(db):
    db.executescript(f"{STREAM}(t INTEGER, x, time = t);" + view(
        "v", "s, sum(x) AS a, max(x) OVER (after = 10) AS b, before = 5, cutoff = 0"))
    insert(db, (5, 1), (12, 1), (4, 1))
    alter(db, "v", "drop b")
    assert rows(db, "SELECT t, a, _status FROM v WHERE t = 5") == [(5, 2, "open")]
    assert_sound(db)


@pytest.mark.parametrize("shape", ["before = 0", "every = 5"])
def test_keep_results_can_shrink_and_grow(db, shape):
    db.executescript(f"{STREAM}(t INTEGER, x, time = t, grace = 0); CREATE TABLE sent(op, n);"
                     + view("v", f"s, sum(x) AS n, {shape}")
                     + view("above", "v, sum(n) AS n, every = 20"))
    insert(db, (0, 1), (10, 2), (40, 3))
    alter(db, "v", "sink = sent")
    alter(db, "v", "keep_results = 35")
    assert rows(db, "SELECT * FROM sent") == [("delete", 1)]
    alter(db, "v", "keep_results = true")
    insert(db, (100, 4))
    assert rows(db, "SELECT n FROM v") == [(2,), (3,), (4,)]
    assert rows(db, "SELECT n FROM above") == [(3,), (3,), (4,)]
    assert_sound(db)


def test_a_sink_can_be_given_replaced_and_removed(db):
    db.executescript(EXPIRING + "CREATE TABLE a(n); CREATE TABLE none(n);"
                     + view("v", "s, sum(x) AS n, before = 0, emit = final"))
    insert(db, (1, 1), (2, 2))
    for t, changes in enumerate(["sink = a", 'sink = "none"', "sink = none", "sink = a"], 3):
        alter(db, "v", changes)
        insert(db, (t, t))
    assert rows(db, "SELECT n FROM a") == [(2,), (5,)] and rows(db, "SELECT n FROM none") == [(3,)]
    plan = rows(db, "EXPLAIN QUERY PLAN SELECT id FROM v_results WHERE due <= 1")
    assert "INDEX" in plan[0][3]
    db.execute("ALTER TABLE v RENAME TO w")
    db.execute(view("v", "s, sum(x) AS n, before = 0, emit = once"))
    alter(db, "v", "sink = a")
    assert_sound(db)


def test_orphans_outlive_altered_sources_but_are_not_altered(db):
    db.executescript(EXPIRING + view("v", "s, count(*) AS n, every = 5")
                     + view("above", "v, sum(n) AS n, every = 10"))
    insert(db, (1, 5))
    alter(db, "v", "add max(x) AS top")
    alter(db, "above", "add max(top) AS top")
    db.execute("DROP TABLE v")
    assert rows(db, "SELECT * FROM above") == [(0, 10, 1, 5)]
    for sql in "SELECT range_alter('above', 'drop n')", "DELETE FROM above":
        with pytest.raises(sqlite3.OperationalError, match="orphaned"):
            rows(db, sql)


@pytest.mark.parametrize("buffer", ["file", "memory"])
def test_a_dropped_column_leaves_for_good(tmp_path, buffer):
    path = tmp_path / "a.db"
    with closing(connect(path)) as db, closing(connect(path)) as other:
        db.executescript(f"""PRAGMA secure_delete = ON; {STREAM}(note, k, t INTEGER, gone, g, x,
            key = k, time = t, grace = 0, retention = 100, buffer = {buffer});"""
                         + view("v", "s, key = g, lag(x) AS previous, before = 0") + """
            WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300)
            INSERT INTO s SELECT 'SECRET' || i, i % 3, i, i, i = 1, i * 2 FROM n;
            UPDATE s SET note = 'SECRET' WHERE t = 299;
            INSERT INTO s VALUES ('SECRET', 1, 2, 3, 4, 5)""")
        assert rows(other, "SELECT count(*) FROM s WHERE k = 1") == [(33,)]
        alter(db, "s", "drop note, drop column gone")
        alter(db, "s", "add note")
        other.execute("INSERT INTO s(k, t, g, x, note) VALUES (1, 301, 1, 7, 'new')")
        assert rows(other, "SELECT * FROM s WHERE k = 2 AND t > 298") == [(2, 299, 0, 598, None)]
        assert rows(db, "SELECT count(note) FROM s") == [(1,)]
        assert rows(db, "SELECT previous FROM v WHERE t = 301") == [(2,)]
        assert rows(db, "SELECT row FROM range_dropped('s')") == [
            ('{"k":1,"t":2,"g":4,"x":5,"note":null}',)]
        assert_sound(db)
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("follow", ["immediate", "deferred"])
def test_a_followed_table(db, follow):
    db.executescript(f"""CREATE TABLE p(id INTEGER PRIMARY KEY, note, t INTEGER, x, y);
        INSERT INTO p VALUES (1, 'a', 1, 2, 3); {STREAM}(source = p, time = t, follow = {follow});
        {view('v', 's, sum(x) AS a, before = 5')} ALTER TABLE p RENAME y TO z""")
    alter(db, "s", "drop note")
    alter(db, "v", "drop a, add sum(y) AS b")
    db.executescript("""ALTER TABLE p DROP note; ALTER TABLE p DROP x;
        INSERT INTO p VALUES (2, 2, 4); SELECT range_catch_up('s')""")
    assert rows(db, "SELECT b FROM v") == [(3,), (7,)]
    with pytest.raises(sqlite3.OperationalError):
        db.execute("ALTER TABLE p DROP z")
    assert_sound(db)


@pytest.mark.parametrize("shape", ["every = 5", "before = 2", "gap = 1, size = 5"])
def test_old_results_can_be_corrected(db, shape):
    db.executescript(EXPIRING + "CREATE TABLE sent(op, top);"
                     + view("v", f"s, max(x) AS top, {shape}, sink = sent")
                     + view("above", "v, sum(top) AS total, every = 1000"))
    insert(db, (0, 850), (10, 3), (20, 4), (100, 9))
    db.executescript("DELETE FROM sent; BEGIN; UPDATE v SET top = 20 WHERE _time = 0")
    for sql, message in [("UPDATE v SET top = 0", "expired"), ("DELETE FROM v", "expired"),
                         ("UPDATE v SET _time = 1 WHERE _time = 0", "_time is no output"),
                         ("UPDATE v SET rowid = 9 WHERE _time = 0", "rowid is no output"),
                         ("DELETE FROM above", "correct v instead"),
                         ("INSERT INTO v(top) VALUES (1)", "may not be modified")]:
        with pytest.raises(sqlite3.OperationalError, match=message):
            db.execute(sql)
    assert db.execute("DELETE FROM v WHERE top = 3").rowcount == 1
    assert rows(db, "SELECT total FROM above") == [(33,)]
    db.execute("COMMIT")
    assert rows(db, "SELECT * FROM sent") == [("update", 20), ("delete", 3)]
    assert rows(db, "SELECT top FROM v ORDER BY _time") == [(20,), (4,), (9,)]
    assert_sound(db)


def test_a_window_across_the_line_counts_by_its_rows(db):
    db.executescript(f"{STREAM}(k, t INTEGER, key = k, time = t, grace = 0, retention = 10);"
                     + view("v", "s, count(*) AS n, every = 10")
                     + "INSERT INTO s VALUES (1, 1), (2, 1), (2, 8), (1, 15)")
    assert db.execute("DELETE FROM v WHERE k = 1 AND _time = 0").rowcount == 1
    with pytest.raises(sqlite3.OperationalError, match="expired"):
        db.execute("DELETE FROM v WHERE k = 2")
    assert_sound(db)


def test_a_view_on_a_view_is_corrected_once_its_source_has_let_go(db):
    db.executescript(EXPIRING + view("v", "s, sum(x) AS n, every = 5, keep_results = 30")
                     + view("above", "v, sum(n) AS n, every = 20")
                     + view("top", "above, sum(n) AS n, every = 1000"))
    insert(db, (1, 5), (7, 6), (100, 1))
    db.execute("UPDATE above SET n = 2 WHERE window_start = 0")
    assert rows(db, "SELECT n FROM top") == [(3,)]
    assert_sound(db)


@pytest.mark.parametrize("sink", [
    "TABLE once(window_start, n)",
    "VIRTUAL TABLE once USING range_stream(window_start INTEGER, n, time = window_start)"])
@pytest.mark.parametrize("change", [
    "UPDATE v SET n = 0 WHERE _time = 0", "SELECT range_rewind('s', 96)"])
def test_a_final_result_is_sent_once_to_a_sink_that_cannot_tell(db, sink, change):
    db.executescript(f"{EXPIRING} CREATE {sink};"
                     + view("v", "s, sum(x) AS n, every = 5, emit = final, sink = once"))
    insert(db, (1, 5), (95, 6), (100, 7))
    db.executescript(f"{change}; SELECT range_advance('s', 101)")
    assert rows(db, "SELECT * FROM once") == [(0, 5), (95, 6)]
    assert_sound(db)
