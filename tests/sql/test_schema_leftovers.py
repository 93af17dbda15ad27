"""What is dropped, damaged or stale in a schema harms nothing beside it."""

import sqlite3
from contextlib import closing

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE {} USING range_stream(t INTEGER, time = t);"
VIEW = "CREATE VIRTUAL TABLE {} USING range_view({});"


def assert_reserved(db, name):
    with pytest.raises(sqlite3.OperationalError, match="v is a view of .* drop or rename the view"):
        db.execute(STREAM.format(name))


@pytest.fixture
def viewed(db):
    db.executescript(STREAM.format("s") + VIEW.format("v", "s, count(*) AS n, every = 9") +
                     "INSERT INTO s VALUES (1)")
    return db


@pytest.mark.parametrize("release", ["DROP TABLE v", "ALTER TABLE v RENAME TO archive",
                                     "ALTER TABLE v RENAME TO w; ALTER TABLE w RENAME TO v"])
def test_an_orphan_reserves_its_streams_name(viewed, release):
    viewed.executescript(f"DROP TABLE s; BEGIN; {release}; ROLLBACK")
    assert_reserved(viewed, "S")
    viewed.executescript(STREAM.format("other") + STREAM.format("temp.s") + release)
    viewed.execute(STREAM.format("main.s"))


def test_a_stream_cannot_be_renamed_into_a_reserved_name(viewed):
    viewed.executescript(STREAM.format("successor") + "DROP TABLE s")
    with pytest.raises(sqlite3.OperationalError, match="v is a view of .* drop or rename the view"):
        viewed.execute("ALTER TABLE successor RENAME TO s")
    viewed.executescript("DROP TABLE v; ALTER TABLE successor RENAME TO s")
    viewed.execute("INSERT INTO s VALUES (2)")
    assert viewed.execute("SELECT t FROM s").fetchall() == [(2,)]


def test_the_names_that_count_are_those_at_the_drop(viewed):
    viewed.executescript("""ALTER TABLE s RENAME TO last; ALTER TABLE v RENAME TO w;
                            ALTER TABLE w RENAME TO v; DROP TABLE last""")
    assert_reserved(viewed, "last")
    viewed.execute(STREAM.format("s"))


def test_a_join_reserves_each_stream_as_it_is_dropped(db):
    db.executescript(STREAM.format("a") + STREAM.format("b") +
                     VIEW.format("v", "a, count(*), from = b, before = 1") + "DROP TABLE b")
    assert_reserved(db, "b")
    db.execute("DROP TABLE a")
    assert_reserved(db, "a")
    assert_reserved(db, "b")


def test_an_orphan_of_an_earlier_release_reserves_the_name_in_its_definition(viewed):
    viewed.executescript("DROP TABLE s; DELETE FROM v_config WHERE name = 'reserved'")
    assert_reserved(viewed, "s")
    viewed.executescript("ALTER TABLE v RENAME TO archive;" + STREAM.format("s"))
    assert viewed.execute("SELECT n FROM archive").fetchall() == [(1,)]


@pytest.mark.parametrize("damage, pending", [
    ("UPDATE w_results SET data = x'00'", False), ("UPDATE w_results SET data = x'00'", True),
    ("UPDATE w_config SET value = x'00' WHERE name = 'stream'", False),
    ("DROP TABLE w_results", False)])
@pytest.mark.parametrize("shape", ["before = 9", "every = 9", "from = o, before = 9"])
def test_dropping_a_stream_keeps_the_views_beside_a_damaged_one(tmp_path, shape, damage, pending):
    with closing(connect(tmp_path / "d.db")) as db:
        db.executescript(STREAM.format("s") + STREAM.format("o") +
                         "INSERT INTO s VALUES (1), (2);" +
                         VIEW.format("v", "s, count(*) AS n, before = 9") +
                         VIEW.format("w", f"s, count(*) AS n, {shape}") +
                         VIEW.format("u", "s, count(*) AS n, every = 9"))
    with closing(sqlite3.connect(tmp_path / "d.db", isolation_level=None)) as plain:
        plain.execute(damage)
    with closing(connect(tmp_path / "d.db")) as db:
        db.executescript("BEGIN; INSERT INTO s VALUES (3); DROP TABLE s; COMMIT"
                         if pending else "DROP TABLE s")
        assert db.execute("SELECT n FROM v").fetchall() == [(1,), (2,)] + [(3,)] * pending
        assert db.execute("SELECT n FROM u").fetchall() == [(2 + pending,)]
        with pytest.raises(sqlite3.DatabaseError, match="w is corrupt"):
            db.execute("SELECT * FROM w").fetchall()
        db.execute("DROP TABLE w")


@pytest.mark.parametrize("legacy", [0, 1])
@pytest.mark.parametrize("stale", [
    "VIEW stale AS SELECT * FROM gone", "TEMP VIEW stale AS SELECT * FROM gone",
    "TRIGGER stale AFTER INSERT ON kept BEGIN DELETE FROM gone; END"])
def test_a_stale_view_or_trigger_does_not_block_a_new_column(viewed, stale, legacy):
    viewed.executescript(f"""CREATE TABLE gone(a); CREATE TABLE kept(a); CREATE {stale};
                             DROP TABLE gone; PRAGMA legacy_alter_table = {legacy}""")
    viewed.execute("SELECT range_alter('s', 'add x INTEGER')").fetchall()
    viewed.execute("INSERT INTO s VALUES (2, 7)")
    assert viewed.execute("SELECT x FROM s").fetchall() == [(None,), (7,)]
    assert viewed.execute("PRAGMA legacy_alter_table").fetchall() == [(legacy,)]
