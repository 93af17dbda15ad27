"""A database file is not code: its definitions get no more rights than an ordinary view's."""

import sqlite3
from contextlib import suppress

import pytest

import workload
from children import shell
from workload import one, opened, verify_and_extend

STREAM = "CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x REAL, time = t)"


def view(outputs):
    return f"CREATE VIRTUAL TABLE v USING range_view(s, {outputs}, before = 5)"


def rewrite(path, name, old, new):
    """Edits a stored definition, as the author of a database file could."""
    with opened(path) as db:
        db.execute("PRAGMA writable_schema = on")
        db.execute("UPDATE sqlite_master SET sql = replace(sql, ?, ?) WHERE name = ?",
                   (old, new, name))


class Recorder:
    calls = []

    def step(self, value):
        self.calls.append(value)

    def finalize(self):
        return 0


def distrustful(db):
    """Registers two functions that are not marked innocuous, and returns the list of calls."""
    Recorder.calls.clear()
    db.create_function("noted", 1, Recorder.calls.append)
    db.create_aggregate("all_noted", 1, Recorder)
    db.execute("PRAGMA trusted_schema = off")
    return Recorder.calls


UNTRUSTED = ["noted(t) + count(*)", "sum(noted(x))", "count(*) FILTER (WHERE noted(x))",
             "all_noted(x)", 'sum("NOTED"(x))', "group_concat(noted(anchor.x))"]


@pytest.mark.parametrize("output", ["range_flush('s')", "sum(range_forget('s', t))"])
def test_a_direct_only_function_is_refused_by_name(empty, output):
    empty.execute(STREAM)
    with pytest.raises(sqlite3.OperationalError, match="range_f"):
        empty.execute(view(f"{output} AS y"))


@pytest.mark.parametrize("output", UNTRUSTED)
def test_an_untrusted_function_is_refused_by_name(empty, output):
    calls = distrustful(empty)
    empty.executescript(f"{STREAM}; INSERT INTO s VALUES (1, 1)")
    with pytest.raises(sqlite3.OperationalError, match="(?i)noted"):
        empty.execute(view(f"{output} AS y"))
    assert calls == []


@pytest.mark.parametrize("output", UNTRUSTED + ["range_flush('s')"])
def test_a_function_written_into_the_file_is_refused_when_loaded(path, output):
    with opened(path) as db:
        db.executescript(f"{STREAM}; {view('count(*) AS y')}; INSERT INTO s VALUES (1, 1)")
    rewrite(path, "v", "count(*)", output)
    with opened(path) as db:
        calls = distrustful(db)
        with pytest.raises(sqlite3.DatabaseError, match="(?i)noted|range_flush"):
            db.execute("INSERT INTO s VALUES (2, 2)")
        with suppress(sqlite3.DatabaseError):
            db.execute("SELECT range_check('v'), * FROM v").fetchall()
        assert calls == []


def test_trust_withdrawn_from_a_live_connection_counts(empty):
    calls = distrustful(empty)
    empty.executescript(f"PRAGMA trusted_schema = on; {STREAM}; {view('sum(noted(x)) AS y')};"
                        "INSERT INTO s VALUES (1, 1); PRAGMA trusted_schema = off")
    assert calls
    calls.clear()
    with pytest.raises(sqlite3.DatabaseError, match="noted"):
        empty.execute("INSERT INTO s VALUES (2, 2)")
    assert calls == []


def test_a_default_cannot_call_an_untrusted_function(path):
    with opened(path) as db:
        db.execute("CREATE VIRTUAL TABLE s USING range_stream("
                   "t INTEGER DEFAULT (abs(7)), x REAL, time = t)")
    rewrite(path, "s", "abs", "noted")
    with opened(path) as db:
        calls = distrustful(db)
        with pytest.raises(sqlite3.DatabaseError, match="noted"):
            db.execute("INSERT INTO s(x) VALUES (1)")
        assert calls == []


@pytest.mark.parametrize("call", ["range_over('s', 'sum(noted(x))', 'before = 1')",
                                  "range_at('s', 'sum(noted(x))', 'before = 1', NULL, 1)"])
def test_an_ordinary_view_cannot_reach_a_function_through_a_string(empty, call):
    calls = distrustful(empty)
    empty.executescript(f"{STREAM}; INSERT INTO s VALUES (1, 1);"
                        f"CREATE VIEW stored AS SELECT value FROM {call}")
    with pytest.raises(sqlite3.OperationalError, match="noted|unsafe"):
        empty.execute("SELECT * FROM stored").fetchall()
    assert calls == []


@pytest.mark.parametrize("output", [
    "sum(x); DROP TABLE kept", "sum(x + ?1)", "sum(x + :name)", "sum(x) + (SELECT 1 FROM kept)",
    "sum(x IN kept)", "sum(x) FROM kept", "sum(x) UNION SELECT 1", "sum(x) OVER ()",
])
def test_an_output_is_one_expression_and_no_more(empty, output):
    empty.executescript(f"{STREAM}; CREATE TABLE kept(x); INSERT INTO s VALUES (1, 1)")
    with pytest.raises(sqlite3.OperationalError):
        empty.execute(view(f"{output} AS y"))
    with pytest.raises(sqlite3.OperationalError):
        empty.execute("SELECT * FROM range_over('s', ?, 'before = 1')", (output,)).fetchall()
    assert one(empty, "SELECT count(*) FROM kept") == 0


def test_a_comment_in_an_output_hides_nothing_after_it(empty):
    empty.execute(STREAM)
    empty.execute(view("sum(x -- ), it's\n + 1) /* , */ + 1 -- ;\n AS y"))
    empty.execute("INSERT INTO s VALUES (1, 1), (2, 2)")
    workload.assert_rows(empty, "SELECT y FROM v", [(3,), (6,)])


def test_triggers_and_views_work_on_a_locked_down_connection(path):
    done = shell(path, f""".dbconfig defensive on
        PRAGMA trusted_schema = off;
        {STREAM};
        CREATE TABLE source(t, x);
        CREATE TABLE sink(anchor, y);
        {view('sum(abs(x)) AS y, sink = sink')};
        CREATE TRIGGER mirror AFTER INSERT ON source BEGIN INSERT INTO s VALUES (new.t, new.x); END;
        CREATE VIEW totals AS SELECT sum(y), (SELECT count(*) FROM s) FROM v;
        INSERT INTO source VALUES (1, -1), (2, -2);
        SELECT *, (SELECT sum(y) FROM sink) FROM totals;
        ALTER TABLE v RENAME TO w;
        DROP TABLE w;""")
    assert done.stdout.splitlines()[-1] == "4.0|2|4.0"


def test_defensive_mode_guards_every_shadow_table(db, path):
    names = [name for name, in db.execute(
        "SELECT name FROM sqlite_master WHERE name GLOB '*_*' AND type = 'table'")]
    assert len(names) > 3
    for name in names:
        done = shell(path, f".dbconfig defensive on\nDELETE FROM {name};", check=False)
        assert "may not be modified" in done.stderr


def test_the_hosts_authorizer_and_trace_stay_in_place(db):
    def authorize(action, table, *_):
        denied = action == sqlite3.SQLITE_READ and table == "private"
        return sqlite3.SQLITE_DENY if denied else sqlite3.SQLITE_OK

    traced = []
    db.execute("CREATE TABLE private(x)")
    db.set_authorizer(authorize)
    db.set_trace_callback(traced.append)
    db.execute("CREATE VIRTUAL TABLE later USING range_view(events, max(abs(v)), before = 1)")
    verify_and_extend(db)
    with pytest.raises(sqlite3.DatabaseError, match="prohibited"):
        db.execute("SELECT x FROM private")
    with pytest.raises(sqlite3.DatabaseError, match="prohibited"):
        db.execute("SELECT * FROM range_over('private', 'count(*)', 'time = x, before = 1')")
    db.execute("SELECT 'last'")
    assert traced[-1] == "SELECT 'last'"
