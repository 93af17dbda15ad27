"""One file holds everything: every way that SQLite copies or opens a database loses nothing."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import workload
from buffer_files import commit_until_sealed, create_sealed, data_file
from children import shell
from workload import commit, opened, verify, verify_and_extend, verify_file


@pytest.fixture(params=[(), (workload.EXPIRING,)], ids=["kept", "expiring"])
def rows(request, path):
    with opened(path) as db:
        commit(workload.create(db, *request.param), 37, times=12)
        return workload.count(db)


def dump_and_reload(path, copy):
    # A dump writes virtual tables straight into the schema, which defensive mode forbids.
    shell(copy, ".dbconfig defensive off\n" + shell(path, ".dump").stdout)


def vacuum_without_the_extension(path, copy):
    shutil.copy(path, copy)
    with closing(sqlite3.connect(copy)) as db:
        db.executescript("PRAGMA page_size = 1024; VACUUM")


COPIES = {
    "plain copy": shutil.copy,
    ".backup": lambda path, copy: shell(path, f".backup '{copy}'"),
    ".restore": lambda path, copy: shell(copy, f".restore '{path}'"),
    "VACUUM INTO": lambda path, copy: shell(path, f"VACUUM INTO '{copy}';"),
    ".dump": dump_and_reload,
    "VACUUM without the extension": vacuum_without_the_extension,
}


@pytest.mark.parametrize("method", COPIES)
def test_a_copy_holds_everything_and_goes_its_own_way(path, folder, rows, method):
    copy = folder / "copy.db"
    COPIES[method](path, copy)
    with opened(path) as db:
        commit(db, 50, salt=1)
    assert verify_file(copy) == rows
    assert verify_file(path) == rows + 50


def test_vacuum_under_live_connections(path, rows):
    with opened(path) as db, opened(path) as other:
        verify_and_extend(other)
        verify_and_extend(db)
        db.execute("VACUUM")
        assert verify_and_extend(db) == rows + 90
        assert verify_and_extend(other) == rows + 135


@pytest.mark.parametrize("through", ["itself", "another"])
def test_a_restore_under_a_live_connection(path, folder, rows, through):
    """The restored rows have the same count and times as those that the connection remembers."""
    shutil.copy(path, folder / "copy.db")
    with opened(path) as db, opened(path) as other, opened(folder / "copy.db") as copy:
        commit(db, 30, times=3, salt=1)
        commit(copy, 30, times=3, salt=2)
        verify(db)
        copy.backup(db if through == "itself" else other)
        assert workload.Expected(db).all == workload.Expected(copy).all
        assert verify_and_extend(db) == rows + 90


def test_a_restore_of_an_unrelated_database_under_a_live_connection(db):
    with opened(":memory:") as unrelated:
        commit(workload.create(unrelated, workload.EXPIRING), 25, times=12, salt=3)
        verify(db)
        unrelated.backup(db)
    assert verify_and_extend(db) == 300


def test_a_copy_of_the_database_and_its_wal_taken_in_a_transaction(path, folder):
    rows = create_sealed(path)
    with opened(path) as db:
        commit(db, 40, times=3)
        db.execute("PRAGMA cache_size = 2")
        db.execute("BEGIN")
        workload.insert(db, 500)
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", folder / f"copy.db{suffix}")
    assert verify_file(folder / "copy.db") == rows + 120


def test_a_serialized_database(path, rows):
    with opened(":memory:") as db:
        db.deserialize(path.read_bytes())
        assert verify_and_extend(db) == rows


@pytest.mark.slow
@pytest.mark.parametrize("name, schema", [(":memory:", "main"), ("", "main"), ("test.db", "temp"),
                                          ("file:shared?mode=memory&cache=shared", "main"),
                                          ("file:/named?vfs=memdb", "main")])
def test_a_database_without_a_file_gets_no_buffer_file(folder, monkeypatch, name, schema):
    monkeypatch.chdir(folder)
    with opened(name, uri=True) as db:
        commit(workload.create(db, schema=schema), 2500, times=3, schema=schema)
        assert verify(db, schema) == 7500
        assert not list(folder.glob("*rangeover*"))


def test_connections_that_share_a_cache(path, rows):
    name = f"file:{path}?cache=shared"
    with opened(name, uri=True) as first, opened(name, uri=True) as second:
        for turn, db in enumerate([first, second, first]):
            assert verify_and_extend(db) == rows + 45 * turn


def test_an_attached_database_keeps_its_buffer_beside_itself(empty, path, folder):
    other = folder / "other.db"
    empty.execute("ATTACH ? AS other", (str(other),))
    workload.create(empty, schema="other")
    commit_until_sealed(empty, other, schema="other")
    rows = verify(empty, "other")
    empty.execute("DETACH other")
    assert not data_file(path).exists()
    assert verify_file(other) == rows


def test_one_name_attached_to_one_file_and_then_another(empty, folder):
    for salt in range(2):
        with opened(folder / f"{salt}.db") as db:
            commit(workload.create(db), 50, times=4, salt=salt)
    for turn in range(4):
        empty.execute("ATTACH ? AS other", (str(folder / f"{turn % 2}.db"),))
        assert verify_and_extend(empty, "other") == 200 + 45 * (turn // 2)
        empty.execute("DETACH other")


def test_a_database_and_its_own_copy_in_one_transaction(db, path, folder):
    """Both streams have the same name and the same stored identity."""
    copy = folder / "copy.db"
    shutil.copy(path, copy)
    db.execute("ATTACH ? AS copy", (str(copy),))
    for ending in ("COMMIT", "ROLLBACK", "COMMIT"):
        db.execute("BEGIN")
        for salt, schema in enumerate(["main", "copy", "main", "copy"]):
            workload.insert(db, 20, salt=salt, schema=schema)
        db.execute(ending)
    assert verify(db) == 180
    assert verify_file(copy) == 180


@pytest.mark.parametrize("encoding", ["UTF-16le", "UTF-16be"])
def test_a_database_in_another_text_encoding(path, encoding):
    with opened(path) as db:
        db.execute(f"PRAGMA encoding = '{encoding}'")
        commit(workload.create(db), 50, times=4)
    assert verify_file(path) == 200
