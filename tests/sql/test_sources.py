"""Streams with a source or added columns, among transactions, connections, copies and settings."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import ROOT, connect, run_shell

TABLE = """CREATE TABLE {0}.p(id INTEGER PRIMARY KEY, k, t INTEGER, x INTEGER);
    INSERT INTO {0}.p VALUES (1, 'a', 2, 10), (2, 'a', 1, 1);"""
STREAM = """CREATE VIRTUAL TABLE {0}.s USING range_stream(source = p, key = k, time = t);"""
VIEW = """CREATE VIRTUAL TABLE {0}.v USING range_view(s, sum(x) AS total, before = 100);"""
SCHEMA = TABLE + STREAM + VIEW
WRITES = """INSERT INTO {0}.p(id, k, t, x) VALUES (3, 'a', 3, 100);
    UPDATE {0}.p SET x = 20 WHERE id = 1; DELETE FROM {0}.p WHERE id = 2;"""
WRITTEN = [(1, 20), (3, 120)]


def totals(db, schema="main"):
    assert db.execute("SELECT range_check(?)", [f"{schema}.s"]).fetchone() == ("ok",)
    return db.execute(f"SELECT id, total FROM {schema}.v ORDER BY id").fetchall()


def run(db, script, schema="main"):
    """Unlike executescript(), this leaves a transaction open."""
    for statement in script.format(schema).split(";"):
        db.execute(statement).fetchall()


@pytest.mark.parametrize("schema", ["temp", "other"])
def test_a_stream_follows_the_table_of_its_own_database(db, schema, tmp_path):
    db.execute("ATTACH ? AS other", [str(tmp_path / "other.db")])
    run(db, SCHEMA)
    run(db, SCHEMA + WRITES, schema)
    run(db, "ALTER TABLE {0}.p ADD y DEFAULT 7; SELECT range_alter('{0}.s', 'add y')", schema)
    run(db, "DROP TRIGGER {0}.s_range_update; SELECT range_resync('{0}.s')", schema)
    assert db.execute(f"SELECT y FROM {schema}.s").fetchall() == [(7,), (7,)]
    assert totals(db, schema) == WRITTEN
    assert totals(db) == [(1, 11), (2, 1)]


@pytest.mark.parametrize("way", ["dump", "vacuum into", "vacuum", "backup"])
def test_a_copy_goes_on_following(way, tmp_path):
    original, copy = tmp_path / "a.db", tmp_path / "b.db"
    with closing(connect(original)) as db:
        run(db, SCHEMA + "ALTER TABLE p ADD y; SELECT range_alter('s', 'add y')")
    if way == "dump":
        dump = run_shell(original, ".dump").stdout
        assert run_shell(copy, script=dump).returncode == 0
    else:
        command = {"vacuum into": f"VACUUM INTO '{copy}'", "backup": f".backup '{copy}'"}
        assert run_shell(original, command.get(way, "VACUUM")).stdout == ""
    with closing(connect(original if way == "vacuum" else copy)) as db:
        run(db, WRITES + "UPDATE p SET y = id")
        assert totals(db) == WRITTEN
        assert db.execute("SELECT y FROM s").fetchall() == [(1,), (3,)]


@pytest.mark.parametrize("setting", [
    ".dbconfig defensive on", "PRAGMA trusted_schema = OFF;", "PRAGMA legacy_alter_table = ON;",
    "PRAGMA recursive_triggers = ON;"])
def test_the_connections_settings_change_nothing(setting, tmp_path):
    script = SCHEMA + """ALTER TABLE p ADD y; SELECT range_alter('s', 'add y'), range_resync('s');
        ALTER TABLE s RENAME TO r;""" + WRITES + """
        SELECT group_concat(total), range_check('r') FROM v; DROP TABLE r; DELETE FROM p;"""
    shell = run_shell("-bail", tmp_path / "a.db", script=f"{setting}\n{script.format('main')}")
    assert (shell.returncode, shell.stdout.splitlines()[-1]) == (0, "20,120|ok")


@pytest.mark.parametrize("has_read", ["v", "p", None])
def test_other_connections_see_a_new_column_and_a_migration(has_read, tmp_path):
    with closing(connect(tmp_path / "a.db")) as db, closing(connect(tmp_path / "a.db")) as other:
        run(db, SCHEMA + "ALTER TABLE p ADD y DEFAULT 7")
        if has_read:
            run(other, f"SELECT * FROM {has_read}")
        run(db, "SELECT range_alter('s', 'add y')")
        assert other.execute("SELECT y FROM s").fetchall() == [(7,), (7,)]
        run(other, WRITES)
        assert totals(db) == totals(other) == WRITTEN
        run(db, "DROP TRIGGER s_range_delete; DELETE FROM p WHERE id = 1")
        with pytest.raises(sqlite3.OperationalError, match="range_resync"):
            other.execute("SELECT id, total FROM main.v ORDER BY id")
        run(db, "SELECT range_resync('s')")
        assert totals(other) == [(3, 100)]


@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO a; COMMIT"])
@pytest.mark.parametrize("change", [
    "ALTER TABLE p ADD y DEFAULT 1; SELECT range_alter('s', 'add y'); UPDATE p SET x = 0",
    "ALTER TABLE s RENAME TO r; UPDATE p SET x = 0",
    "ALTER TABLE p RENAME TO q; UPDATE q SET x = 0",
    "DROP TRIGGER s_range_in_use; ALTER TABLE p DROP x; UPDATE p SET t = 9",
    "ALTER TABLE p RENAME x TO y; UPDATE p SET y = 9",
    "DROP TRIGGER s_range_update; UPDATE p SET x = 0; SELECT range_resync('s')",
    "UPDATE p SET x = 0; DROP TABLE s; UPDATE p SET x = 1",
    "CREATE VIRTUAL TABLE r USING range_stream(source = p, time = t)",
    "CREATE VIRTUAL TABLE r USING range_stream(source = p, time = t); UPDATE p SET x = 0"])
def test_a_change_of_schema_can_be_rolled_back(db, change, undo):
    run(db, f"{SCHEMA} BEGIN; SAVEPOINT a; {change}; {undo}; {WRITES}")
    assert totals(db) == WRITTEN


@pytest.mark.parametrize("then", ["", WRITES])
def test_the_first_stream_of_a_transaction_can_be_rolled_back_to_a_savepoint(db, then):
    run(db, f"{TABLE} BEGIN; SAVEPOINT a; {STREAM} {then} ROLLBACK TO a; COMMIT; {STREAM} {VIEW}")
    assert totals(db) == [(1, 11), (2, 1)]


@pytest.mark.parametrize("again", [False, True])
def test_rows_go_with_a_new_stream_that_is_rolled_back_to_a_savepoint(db, again):
    create = "CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);"
    run(db, f"""BEGIN; SAVEPOINT a; {create} INSERT INTO s VALUES (1); ROLLBACK TO a;
                {create + "COMMIT" if again else "COMMIT;" + create}; INSERT INTO s VALUES (2)""")
    assert db.execute("SELECT t, range_check('s') FROM s").fetchall() == [(2, "ok")]


def test_a_transaction_outlives_a_load_or_an_addition_that_fails(db):
    run(db, SCHEMA + "BEGIN; ALTER TABLE p ADD y DEFAULT 'text'; UPDATE p SET x = 20 WHERE id = 1")
    for failing in ("CREATE VIRTUAL TABLE r USING range_stream(t, y REAL, source = p, time = t, "
                    "on_drop = error)", "SELECT range_alter('s', 'add y REAL')"):
        with pytest.raises(sqlite3.IntegrityError, match="'text' is not a number"):
            db.execute(failing)
    run(db, WRITES + "COMMIT")
    assert totals(db) == WRITTEN
    assert len(db.execute("SELECT * FROM s").description) == 4


@pytest.mark.parametrize("damage", ["UPDATE s_config SET value = x'00'", "DELETE FROM s_config"])
def test_a_stream_whose_definition_is_damaged_can_be_dropped(damage, tmp_path):
    with closing(connect(tmp_path / "a.db")) as db:
        run(db, f"{TABLE} {STREAM} {damage} WHERE name = 'definition'")
    with closing(connect(tmp_path / "a.db")) as db:
        with pytest.raises(sqlite3.DatabaseError, match="s is corrupt: its definition record"):
            db.execute("SELECT * FROM s")
        run(db, "DROP TABLE s;" + WRITES)
        assert db.execute("SELECT name FROM sqlite_schema").fetchall() == [("p",)]


def test_a_stream_that_0_2_made_keeps_its_triggers_until_a_resync(tmp_path):
    kept = ROOT / "tests/docs/format-2-full/streams.db"
    with closing(connect(shutil.copy(kept, tmp_path))) as db:
        def state():
            return db.execute("""SELECT count(*), (SELECT sum(total) FROM months),
                range_check('sales') FROM sqlite_schema
                WHERE name GLOB 'sales_range_*'""").fetchone()

        run(db, "ALTER TABLE orders RENAME amount TO cents; UPDATE orders SET cents = 10 * id")
        assert state() == (3, 90, "ok")
        run(db, "BEGIN; ALTER TABLE orders DROP cents")
        with pytest.raises(sqlite3.OperationalError, match="lacks the column cents"):
            state()
        run(db, """ROLLBACK; SELECT range_resync('sales'); CREATE UNIQUE INDEX one ON orders(cents);
                   UPDATE OR REPLACE orders SET cents = 20 WHERE id = 3""")
        assert state() == (7, 60, "ok")


def test_a_change_that_a_read_took_in_outlasts_a_rollback_to_a_later_savepoint(db):
    db.executescript(SCHEMA.format("main") + """
        CREATE TRIGGER stop AFTER UPDATE ON p BEGIN SELECT RAISE(IGNORE); END;
        BEGIN; UPDATE p SET x = 20 WHERE id = 1;
        SAVEPOINT a; SELECT * FROM v; ROLLBACK TO a; COMMIT""")
    assert totals(db) == [(1, 21), (2, 1)]


def test_a_stream_of_format_1_gains_a_column(tmp_path):
    kept, = (ROOT / "tests/docs/format-1").glob("*.db")
    with closing(connect(shutil.copy(kept, tmp_path))) as db:
        names = "SELECT name FROM sqlite_schema WHERE sql LIKE '%USING range_' || ? || '%'"
        streams = [name for name, in db.execute(names, ["stream"])]
        views = [name for name, in db.execute(names, ["view"])]

        def read(tables):
            return [db.execute(f'SELECT * FROM "{name}"').fetchall() for name in tables]

        rows, results = read(streams), read(views)
        assert any(rows) and any(results)
        for name in streams:
            db.execute("SELECT range_alter(?, 'add extra TEXT')", [name])
            assert db.execute("SELECT range_check(?)", [name]).fetchone() == ("ok",)
            format_of = f"""SELECT value FROM "{name}_config" WHERE name = 'format'"""
            assert db.execute(format_of).fetchone() == (3,)
        assert read(streams) == [[(*row, None) for row in table] for table in rows]
        assert read(views) == results


def test_a_bad_row_is_listed_although_an_earlier_one_was_erased(db):
    db.executescript("""CREATE TABLE p(id INTEGER PRIMARY KEY, k, t INTEGER);
        CREATE VIRTUAL TABLE s USING range_stream(source = p, key = k, time = t);
        INSERT INTO p VALUES (1, NULL, 1); UPDATE p SET k = 'a'; DELETE FROM p;
        DROP TABLE p; CREATE TABLE p(id INTEGER PRIMARY KEY, k, t INTEGER);
        INSERT INTO p VALUES (2, NULL, 2); SELECT range_resync('s')""")
    listed = db.execute("SELECT row ->> 'id', reason FROM range_dropped('s')")
    assert listed.fetchall() == [(2, "null_key")]


@pytest.mark.parametrize("follow", ["", ", follow = deferred"])
@pytest.mark.parametrize("column, index", [
    ("g UNIQUE AS (x % 100)", ""), ("g AS (x % 100)", "CREATE UNIQUE INDEX i ON p(-g DESC)")])
def test_a_row_that_is_replaced_through_a_generated_column_goes(db, column, index, follow):
    run(db, f"""CREATE TABLE p(id INTEGER PRIMARY KEY, k, t INTEGER, x INTEGER, {column}); {index};
        CREATE VIRTUAL TABLE s USING range_stream(k, t, x, source = p, key = k, time = t{follow});
        {VIEW} INSERT INTO p VALUES (1, 'a', 1, 1), (2, 'a', 2, 2); SELECT range_catch_up('s');
        REPLACE INTO p VALUES (3, 'a', 3, 101); SELECT range_catch_up('s')""")
    assert totals(db) == [(2, 2), (3, 103)]


def test_a_trigger_that_runs_before_the_streams_own_reads_its_write_in_a_view(db):
    run(db, SCHEMA + "CREATE TABLE seen(total)")
    db.executescript("""CREATE TRIGGER look AFTER UPDATE ON p BEGIN
            INSERT INTO seen SELECT total FROM v WHERE id = 1; END;
        UPDATE p SET x = 2 * x""")
    assert db.execute("SELECT total FROM seen").fetchall() == [(21,), (22,)]
    assert totals(db) == [(1, 22), (2, 2)]
