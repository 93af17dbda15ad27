"""A build with RANGEOVER_OMIT_LMDB makes no buffer file, and shares databases with one that does.

RANGEOVER_LIB is the one with LMDB, and RANGEOVER_MEMORY_LIB the one without.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from docs.kept import problems
from support import ROOT, connect

from . import workload

WITHOUT = str(ROOT / os.environ.get("RANGEOVER_MEMORY_LIB", "build/single-memory/rangeover"))
SECRET = "a secret that is long enough to find"


def connect_without(path):
    db = sqlite3.connect(path, isolation_level=None)
    db.enable_load_extension(True)
    db.load_extension(WITHOUT)
    return db


def test_it_asks_for_nothing_of_lmdb():
    assert b"mdb_" not in Path(f"{WITHOUT}.so").read_bytes()


def test_both_builds_write_one_database_in_turn(tmp_path, db):
    path = tmp_path / "app.db"
    db.executescript(workload.SCHEMA + "".join(map(workload.rows, range(3))))
    with closing(connect_without(path)) as without, closing(connect(path)) as usual:
        without.executescript(workload.SCHEMA + workload.rows(0))
        assert os.listdir(tmp_path) == ["app.db"]
        usual.executescript(workload.rows(1))
        assert "app.db-rangeover" in os.listdir(tmp_path)
        without.executescript(workload.rows(2))
        assert workload.answers(without) == workload.answers(usual) == workload.answers(db)
        assert not problems(usual)


@pytest.mark.parametrize("erase", ["SELECT range_forget('s', ?)", "DELETE FROM s WHERE k = ?"])
def test_it_erases_from_a_buffer_file_that_it_cannot_read(tmp_path, erase):
    def holders():
        return {file.name for file in tmp_path.iterdir() if SECRET.encode() in file.read_bytes()}

    with closing(connect(tmp_path / "app.db")) as usual:
        usual.execute("PRAGMA secure_delete = on")
        usual.execute("CREATE VIRTUAL TABLE s USING range_stream(k, t INTEGER, key = k, time = t)")
        usual.execute("""WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9000)
                         INSERT INTO s SELECT iif(i = 7, ?, i % 5), i FROM n""", [SECRET])
    assert holders() == {"app.db", "app.db-rangeover"}
    with closing(connect_without(tmp_path / "app.db")) as without:
        without.execute("PRAGMA secure_delete = on")
        without.execute(erase, [SECRET]).fetchall()
    assert holders() == set()
    with closing(connect(tmp_path / "app.db")) as usual:
        assert usual.execute("SELECT count(*), range_check('s') FROM s").fetchone() == (8999, "ok")
