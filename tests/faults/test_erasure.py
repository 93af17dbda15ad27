"""With secure_delete on, range_forget leaves a key's bytes in no file."""

import pytest

from buffer_files import data_file
from workload import assert_rows, one, opened

SECRET = "Forgotten"
DEFINITION = """
    PRAGMA secure_delete = on;
    CREATE VIRTUAL TABLE s USING range_stream(
        k TEXT, t INTEGER, note TEXT, id TEXT, key = k, time = t, unique = id, grace = 50);
    CREATE VIRTUAL TABLE v USING range_view(
        s, count(*) AS n, first(note) AS oldest, before = 20, after = 5);"""


def row(number, rng):
    """Every part of a secret row names the secret; some are late, so dropped, and some are long."""
    owner = SECRET if rng.random() < 0.1 else f"kept{rng.randrange(9)}"
    late = 500 if rng.random() < 0.05 else rng.randrange(10)
    note = f"{owner} note" * rng.choices([1, 3, 700], [60, 39, 1])[0]
    return f"{owner} key", number - late, note, f"{owner} id {number}"


def load(db, rng, first, last):
    while first < last:
        size = rng.choice([1, 1, 7, 300])
        db.execute("BEGIN")
        db.executemany("INSERT INTO s VALUES (?, ?, ?, ?)",
                       [row(number, rng) for number in range(first, first + size)])
        db.execute("COMMIT")
        first += size


def files_with_the_secret(folder):
    return sorted(file.name for file in folder.iterdir() if SECRET.encode() in file.read_bytes())


def forget(db):
    assert one(db, "SELECT range_forget('s', ?)", f"{SECRET} key") > 0


@pytest.fixture(params=["delete", "wal"])
def loaded(request, empty, path, folder, rng):
    empty.execute(f"PRAGMA journal_mode = {request.param}")
    empty.executescript(DEFINITION)
    load(empty, rng, 0, 6000)
    empty.execute("PRAGMA wal_checkpoint(truncate)")
    assert files_with_the_secret(folder) == [path.name, data_file(path).name]
    return empty


def assert_erased(db, folder):
    db.execute("PRAGMA wal_checkpoint(truncate)")
    assert files_with_the_secret(folder) == []
    assert one(db, "SELECT range_check('s') || range_check('v')") == "okok"


def test_the_bytes_are_in_neither_file_and_other_keys_are_unchanged(loaded, folder):
    others = {name: loaded.execute(f"SELECT rowid, * FROM {name} WHERE k LIKE 'kept%'").fetchall()
              for name in ("s", "v")}
    forget(loaded)
    assert_erased(loaded, folder)
    for name, rows in others.items():
        assert_rows(loaded, f"SELECT rowid, * FROM {name}", rows)


def test_rows_of_the_same_transaction_go_too(loaded, folder):
    loaded.execute("BEGIN")
    loaded.executemany("INSERT INTO s VALUES (?, ?, ?, NULL)",
                       [(f"{SECRET} key", 7000 + t, SECRET) for t in range(300)])
    forget(loaded)
    loaded.execute("COMMIT")
    assert_erased(loaded, folder)


def test_a_key_whose_rows_have_expired_is_erased_too(loaded, folder):
    """Its results are still there, and its rows may linger in blocks and free pages."""
    loaded.execute("SELECT range_alter('s', 'retention = 100')")
    loaded.execute("INSERT INTO s VALUES ('kept key', 9000, NULL, NULL)")
    assert one(loaded, "SELECT range_forget('s', ?)", f"{SECRET} key") == 0
    assert_erased(loaded, folder)


def test_a_connection_that_remembers_the_rows_does_not_write_them_back(loaded, path, folder):
    with opened(path) as other:
        other.execute("PRAGMA secure_delete = on")
        other.execute("INSERT INTO s VALUES (?, 7000, ?, NULL)", (f"{SECRET} key", SECRET))
        forget(loaded)
        other.execute("BEGIN")
        other.executemany("INSERT INTO s VALUES ('kept key', ?, NULL, NULL)",
                          zip(range(7000, 13000)))
        other.execute("COMMIT")
        assert_erased(other, folder)


def test_an_old_snapshot_does_not_rebuild_the_rows_into_the_buffer(empty, path, folder, rng):
    empty.execute("PRAGMA journal_mode = wal")
    empty.executescript(DEFINITION)
    load(empty, rng, 0, 6000)
    with opened(path) as reader:
        reader.execute("BEGIN")
        rows = one(reader, "SELECT count(*) FROM s WHERE +k = ?", f"{SECRET} key")
        forget(empty)
        assert one(reader, "SELECT count(*) FROM s WHERE k = ?", f"{SECRET} key") == rows > 0
        reader.execute("COMMIT")
    assert_erased(empty, folder)


def test_a_rollback_brings_the_key_back(loaded):
    queries = ["SELECT rowid, * FROM v", "SELECT * FROM range_dropped('s')",
               f"SELECT rowid, * FROM s WHERE k = '{SECRET} key' ORDER BY _time"]
    before = [loaded.execute(query).fetchall() for query in queries]
    loaded.execute("BEGIN")
    forget(loaded)
    loaded.execute("ROLLBACK")
    for query, rows in zip(queries, before):
        assert_rows(loaded, query, rows)
