"""No plain copy of the rows lies beside a database that may be encrypted, unless one is asked for.

`make test-faults` installs the module `apsw` from apsw-sqlite3mc, a SQLite that really encrypts.
"""

from contextlib import closing

import pytest

from buffer_files import data_file, lock_file
from children import shell
from support import LIBRARY
from workload import one, opened

ROWS = 5000  # enough for a run on any build
RESERVE_BYTES = ".filectrl reserve_bytes 32\nCREATE TABLE other(a); VACUUM;"


def fill(db, stream, options=""):
    """The stream's name is its only key."""
    db.execute(f"CREATE VIRTUAL TABLE {stream} USING range_stream("
               f"k TEXT, t INTEGER, name TEXT, key = k, time = t{options})")
    db.execute(f"""
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
        INSERT INTO {stream} SELECT '{stream}', i, 'of the {stream} stream' FROM n""")
    read(db, stream)


def read(db, stream):
    assert one(db, f"SELECT count(*) FROM {stream} WHERE k = '{stream}'") == ROWS


def files_holding(folder, stream):
    return {file for file in folder.iterdir() if f"of the {stream}".encode() in file.read_bytes()}


def encrypting(path, *pragmas):
    apsw = pytest.importorskip("apsw", reason="run by `make test-faults`")
    db = apsw.Connection(str(path))
    for pragma in pragmas:
        db.execute(f"PRAGMA {pragma}").fetchall()
    assert db.execute("SELECT sqlite3mc_version()").fetchall()
    db.enable_load_extension(True)
    db.load_extension(LIBRARY)
    return closing(db)


# The second cipher reserves no bytes, so only its VFS gives it away.
@pytest.mark.parametrize("cipher", ["chacha20", "aes256cbc", "sqlcipher"])
def test_an_encrypted_database_has_no_plain_copy(path, folder, cipher):
    pragmas = f"cipher = {cipher}", "key = 'sesame'", "journal_mode = wal"
    with encrypting(path, *pragmas) as db:
        fill(db, "secret")
        assert files_holding(folder, "secret") == set()
    with encrypting(path, *pragmas) as db:
        read(db, "secret")
    assert list(folder.iterdir()) == [path]


def test_an_attached_encrypted_database_has_no_plain_copy(path, folder):
    with encrypting(":memory:") as db:
        db.execute("ATTACH ? AS vault KEY 'sesame'", (str(path),))
        db.execute("CREATE VIRTUAL TABLE vault.s USING range_stream(t INTEGER, x TEXT, time = t)")
        with db:
            db.executemany("INSERT INTO s VALUES (?, 'of the secret')", zip(range(ROWS)))
    assert (list(folder.iterdir()), files_holding(folder, "secret")) == ([path], set())


def test_the_plain_copy_goes_when_a_database_has_been_encrypted(path, folder):
    with opened(path) as db:
        fill(db, "secret")
    with encrypting(path, "rekey = 'sesame'"):
        assert files_holding(folder, "secret") == {data_file(path)}
    with encrypting(path, "key = 'sesame'") as db:
        read(db, "secret")
    assert (list(folder.iterdir()), files_holding(folder, "secret")) == ([path], set())


@pytest.mark.parametrize("leftover", ["its own", "a dropped stream's", "damaged"])
def test_the_plain_copy_goes_when_pages_have_reserved_bytes(path, folder, leftover):
    with opened(path) as db:
        fill(db, "secret", ", buffer = memory" if leftover == "a dropped stream's" else "")
        fill(db, "dropped")
        db.execute("DROP TABLE dropped")
    if leftover == "damaged":
        data_file(path).write_bytes(data_file(path).read_bytes()[100:])
    shell(path, RESERVE_BYTES)
    assert data_file(path).exists() and lock_file(path).exists()
    with opened(path) as db:
        read(db, "secret")
        db.execute("INSERT INTO secret SELECT 'more', t, name FROM secret")
    assert list(folder.iterdir()) == [path]


def test_a_connection_that_reserves_bytes_stops_using_its_file(path, folder):
    with opened(path) as db:
        fill(db, "secret")
    more = "INSERT INTO secret SELECT 'more', t, name FROM secret;"
    shell(path, f"{more}\n{RESERVE_BYTES}\n{more}")
    assert list(folder.iterdir()) == [path]


def test_a_stream_that_asks_for_the_file_keeps_it_to_itself(path, folder):
    with opened(path) as db:
        fill(db, "secret")
        fill(db, "public", ", buffer = file")
    shell(path, RESERVE_BYTES)
    with opened(path) as db:
        read(db, "secret")
        read(db, "public")
    assert files_holding(folder, "secret") == {path}
    assert files_holding(folder, "public") == {path, data_file(path)}
    with opened(path) as db:
        read(db, "secret")
    assert files_holding(folder, "public") == {path, data_file(path)}


@pytest.mark.parametrize("vfs", ["unix-excl", "unix-dotfile", "unix-none"])
def test_sqlites_own_vfs_still_has_a_buffer_file(path, vfs):
    with opened(f"file:{path}?vfs={vfs}", uri=True) as db:
        fill(db, "public")
    assert data_file(path).exists()
