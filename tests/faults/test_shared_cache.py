"""Two connections that share a cache, of which one may read what the other has not committed."""

import sqlite3

import pytest
from support import connect


@pytest.fixture(params=["", "&mode=memory"], ids=["file", "memory"])
def pair(request, tmp_path):
    name = f"file:{tmp_path}/shared.db?cache=shared{request.param}"
    writer, reader = connect(name, uri=True), connect(name, uri=True)
    writer.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE other USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 5);
        WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50)
        INSERT INTO s SELECT i FROM n""")
    yield writer, reader
    writer.close()
    reader.close()


READS = ["SELECT count(*) FROM s", "SELECT count(*) FROM v", "SELECT count(*) FROM s WHERE t > 0",
         "SELECT count(*) FROM range_over('s', 'count(*)', 'before = 5')",
         "SELECT value FROM range_at('s', 'count(*)', 'before = 99', NULL, 60)"]


@pytest.mark.parametrize("end, rows", [("ROLLBACK", 50), ("COMMIT", 54)])
@pytest.mark.parametrize("read", READS)
def test_a_reader_of_uncommitted_pages_is_locked_out(pair, read, end, rows):
    writer, reader = pair
    reader.execute("PRAGMA read_uncommitted = on")
    assert reader.execute(read).fetchall() == [(50,)]
    writer.executescript(
        "BEGIN; INSERT INTO s VALUES (51), (51); INSERT INTO s VALUES (52), (52)")
    with pytest.raises(sqlite3.OperationalError, match="table is locked"):
        reader.execute(read).fetchall()
    assert reader.execute("SELECT count(*) FROM other").fetchall() == [(0,)]
    writer.execute(end)
    assert reader.execute(read).fetchall() == [(rows,)]
    reader.execute("INSERT INTO s VALUES (54)")
    assert writer.execute("SELECT count(*), range_check('s') FROM v").fetchall() == [
        (rows + 1, "ok")]


def test_any_other_reader_is_left_to_sqlites_own_locks(pair):
    writer, reader = pair
    writer.executescript("BEGIN; INSERT INTO s VALUES (51)")
    assert reader.execute("SELECT count(*) FROM s").fetchall() == [(50,)]
    writer.execute("COMMIT")
    assert reader.execute("SELECT count(*) FROM s").fetchall() == [(51,)]


def test_the_pragma_changes_nothing_without_a_shared_cache(tmp_path):
    writer, reader = connect(tmp_path / "own.db"), connect(tmp_path / "own.db")
    writer.executescript("""CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        INSERT INTO s VALUES (1); BEGIN; INSERT INTO s VALUES (2), (3)""")
    reader.execute("PRAGMA read_uncommitted = on")
    assert reader.execute("SELECT t FROM s").fetchall() == [(1,)]
