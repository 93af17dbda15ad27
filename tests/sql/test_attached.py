"""SQL that is stored in an attached file gets that file's answer or an error, never the host's."""

import sqlite3
from contextlib import closing

import pytest
from support import connect

OVER = "SELECT value FROM range_over({}, 'sum(x)', 'before = 5')".format
# What each call gives in the file whose number is n.
CALLS = {
    OVER("'s'"): lambda n: 100 * n,
    OVER("'' || 's'"): lambda n: 100 * n,
    "SELECT value FROM range_over('plain', 'sum(x)', 'time = t, before = 5')": lambda n: 10 * n,
    "SELECT value FROM range_at('s', 'sum(x)', 'before = 5', NULL, 9)": lambda n: 100 * n,
    "SELECT value FROM range_stats('s') WHERE name = 'clock'": lambda n: 5 + n,
    "SELECT clock FROM range_dropped('s')": lambda n: 5 + n,
    "SELECT value FROM range_stats WHERE _table = 's' AND name = 'clock'": lambda n: 5 + n,
}
each_call = pytest.mark.parametrize("call", CALLS)


def fill(db, n, more=""):
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x INTEGER, time = t, grace = 1);
        INSERT INTO s VALUES (5 + {n}, {n}00), (0, 0);
        CREATE TABLE plain(t INTEGER, x INTEGER);
        INSERT INTO plain VALUES (1, {n}0);
        CREATE TABLE copied(x);
        {more}""")


@pytest.fixture
def attach(db, tmp_path):
    """Attaches file 2 as b, or another, to a host that is file 1 and has tables of its own."""
    fill(db, 1, """CREATE TABLE own(t INTEGER, x); INSERT INTO own VALUES (1, 42);
        CREATE VIRTUAL TABLE own_stream USING range_stream(t INTEGER, time = t)""")

    def attach_file(sql, name="b", n=2, forged=None):
        with closing(connect(tmp_path / name)) as other:
            fill(other, n, sql)
            if forged:
                other.execute("PRAGMA writable_schema = on")
                other.execute("INSERT INTO sqlite_master VALUES (?, ?, ?, 0, ?)", forged)
        db.execute(f"ATTACH ? AS {name}", [str(tmp_path / name)])

    return attach_file


def values(db, sql, *parameters):
    return [value for value, in db.execute(sql, parameters)]


def refused(db, sql, message="outside it"):
    with pytest.raises(sqlite3.OperationalError, match=message):
        db.execute(sql).fetchall()


@each_call
@pytest.mark.parametrize("trusted", ["on", "off"])
def test_each_view_answers_from_its_own_file(db, attach, call, trusted):
    views = f"CREATE VIEW v AS {call}; CREATE VIEW [o ut] AS SELECT * FROM 'v'"
    db.executescript(f"PRAGMA trusted_schema = {trusted}; {views}")
    attach(f'{views}; CREATE VIEW "only""b" AS SELECT * FROM v')
    attach(views, "c", 3)
    db.execute("CREATE TEMP VIEW through AS SELECT * FROM c.v")
    for source, n in [("v", 1), ("main.v", 1), (f"({call})", 1), ("b.v", 2), ('"only""b"', 2),
                      ('"B" /* */ . `O UT`', 2), ("c.v", 3), ("through", 3)]:
        assert values(db, f"SELECT * FROM {source}") == [CALLS[call](n)], source


@each_call
def test_each_trigger_answers_from_its_own_file(db, attach, call):
    schema = f"""
        CREATE TABLE parent(id INTEGER PRIMARY KEY);
        CREATE TABLE child(id REFERENCES parent ON DELETE CASCADE);
        INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1);
        CREATE TRIGGER gone AFTER DELETE ON child BEGIN INSERT INTO copied {call}; END;
        CREATE TABLE sunk(anchor);
        CREATE TRIGGER came AFTER INSERT ON sunk BEGIN INSERT INTO copied {call}; END;
        CREATE VIRTUAL TABLE feed USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE fed USING range_view(feed, count(*) AS n, before = 1, sink = sunk)"""
    db.executescript(f"PRAGMA foreign_keys = on; {schema}")
    attach(schema)
    for name, n in ("main", 1), ("b", 2):
        db.executescript(f"DELETE FROM {name}.parent; INSERT INTO {name}.feed VALUES (1)")
        assert values(db, f"SELECT * FROM {name}.copied") == [CALLS[call](n)] * 2


@pytest.mark.parametrize("call, message", [
    (OVER("'main.s'"), "outside it"),
    (OVER("'temp.scratch'"), "outside it"),
    (OVER("'c.s'"), "outside it"),
    (OVER("char(109) || 'ain.s'"), "outside it"),
    (OVER("'own_stream'"), "no such table"),
    ("SELECT * FROM 'RANGE_OVER' /* ( */ ('own', 'last(x)', 'time = t, before = 1')", "no such"),
    (OVER("'s'") + " WHERE _source = 'main.s'", "outside it"),
    ("SELECT * FROM range_at('main.s', 'sum(x)', 'before = 5', NULL, 9)", "outside it"),
    ("SELECT * FROM range_stats('main.s')", "outside it"),
    ("SELECT * FROM range_dropped('main.s')", "outside it"),
    ("SELECT range_check('main.s')", "outside it"),
    ("SELECT range_time(max(1, 2), 'main.s')", "outside it"),
    ("SELECT range_check('own_stream')", "no such table"),
    ("SELECT * FROM range_over('s', 'max(range_' || 'check(''main.s''))', 'before = 1')",
     "outside it"),
])
def test_a_view_cannot_read_outside_its_file(db, attach, call, message):
    db.execute("CREATE TEMP TABLE scratch(t, x)")
    attach(f"CREATE VIEW v AS {call}")
    attach("", "c", 3)
    refused(db, "SELECT * FROM b.v", message)


def test_a_views_outputs_cannot_read_outside_its_file(db, attach):
    attach("""CREATE VIRTUAL TABLE feed USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(feed, max(range_check('main.s')) AS y, before = 1)
        """)
    db.execute("INSERT INTO b.feed VALUES (1)")
    assert db.execute("SELECT y, _status FROM b.v").fetchall() == [(None, "error")]


def test_a_time_is_read_as_the_files_own_stream_would(db, attach):
    schema = """CREATE VIRTUAL TABLE u USING range_stream(t INTEGER, time = t, unit = {});
        CREATE VIEW v AS SELECT range_time('1970-01-01 00:00:01', 'u')""".format
    db.executescript(schema("s"))
    attach(schema("ms"))
    assert (values(db, "SELECT * FROM v"), values(db, "SELECT * FROM b.v")) == ([1], [1000])


def test_a_constraint_cannot_read_outside_its_file(db, attach):
    attach("CREATE TABLE checked(x CHECK (range_check('main.s') = 'ok'))")
    refused(db, "INSERT INTO b.checked VALUES (1)")


@pytest.mark.parametrize("module, read", [("range_over", "b.x"), ("range_at", "b.x(NULL, 1)")])
def test_a_named_query_cannot_read_outside_its_file(db, attach, module, read):
    definition = f"CREATE VIRTUAL TABLE x USING {module}(main.s, sum(x), before = 5)"
    attach("", forged=["table", "x", "x", definition])
    refused(db, f"SELECT * FROM {read}", "stored in b cannot read main.s")


def test_a_parameter_with_a_quote_hides_no_call(db, attach):
    body = "SELECT $a('); INSERT INTO copied " + OVER("'main.s'") + "; SELECT $a(');"
    attach("", forged=["trigger", "t", "plain",
                       f"CREATE TRIGGER t AFTER INSERT ON plain BEGIN {body} END"])
    refused(db, "INSERT INTO b.plain VALUES (2, 2)")


def test_the_host_reads_every_file(db, attach):
    attach("CREATE VIEW v AS " + OVER("'s'") + "; CREATE VIEW timed AS SELECT 1 AS t, * FROM v")
    db.execute("CREATE VIEW across AS " + OVER("'b.s'"))
    assert values(db, OVER("?"), "s") == [100]
    assert values(db, OVER("?"), "b.s") == [200]
    assert values(db, "SELECT * FROM across") == [200]
    assert values(db, OVER("'main.s'") + " UNION ALL SELECT * FROM b.v") == [100, 200]
    assert values(db, "SELECT value FROM range_over('b.timed', 'sum(value)', "
                      "'time = t, before = 1')") == [200]
    db.execute("INSERT INTO b.copied " + OVER("'s'"))
    assert values(db, "SELECT * FROM b.copied") == [100]
    assert values(db, "SELECT range_advance('s', 7)") == [7]


def test_a_name_that_two_callers_read_differently_is_refused(db, attach):
    for name, n in ("b", 2), ("c", 3):
        attach("CREATE VIEW v AS " + OVER("'s'"), name, n)
    refused(db, OVER("'s'") + " UNION ALL SELECT * FROM b.v", "write 'main.s' in your own call")
    refused(db, "SELECT * FROM b.v, c.v", "separate statements")


def test_a_waiting_view_does_not_inherit_the_work_of_the_hosts_call(db, attach):
    attach("CREATE VIEW v AS SELECT value FROM (SELECT 1 AS i UNION ALL SELECT 2 UNION ALL "
           "SELECT 3) LEFT JOIN range_over('s', 'sum(x)') "
           "ON _options IN (SELECT 'before = 5' WHERE i = 3)")
    db.execute("INSERT INTO s VALUES (6, 0)")
    host = db.execute(OVER("'s'"))
    view = db.execute("SELECT * FROM b.v")
    host.fetchall()
    assert view.fetchall() == [(None,), (None,), (200,)]
