"""With secure_delete on, range_forget, DELETE and range_refresh leave their bytes in no file."""

import sqlite3
from contextlib import closing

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
    query = "SELECT rowid, * FROM {} WHERE k LIKE 'kept%' ORDER BY rowid".format
    others = {name: loaded.execute(query(name)).fetchall() for name in ("s", "v")}
    forget(loaded)
    assert_erased(loaded, folder)
    for name, rows in others.items():
        assert_rows(loaded, f"SELECT rowid, * FROM {name}", rows)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_block_that_a_dropped_view_had_parked_goes_too(empty, path, folder, damaged):
    empty.executescript(f"""{DEFINITION}
        CREATE VIRTUAL TABLE w USING range_view(s, last(note), before = 20);
        INSERT INTO s VALUES ('{SECRET} key', 1, '{SECRET}', NULL)""")
    assert one(empty, "SELECT typeof(data) FROM w_results") == "integer"
    if damaged:
        with closing(sqlite3.connect(path, isolation_level=None)) as plain:
            plain.execute("DELETE FROM w_results")
    empty.execute("DROP TABLE w")
    forget(empty)
    assert_erased(empty, folder)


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


MIXED = """
    PRAGMA secure_delete = on;
    CREATE VIRTUAL TABLE s USING range_stream(
        k TEXT, t INTEGER, note TEXT, shop INTEGER, key = k, time = t);
    CREATE VIRTUAL TABLE o USING range_stream(t INTEGER, shop INTEGER, key = shop, time = t);
    CREATE VIRTUAL TABLE visits USING range_stream(n INTEGER, t INTEGER, key = n, time = t);
    CREATE TABLE out(op, seen);
    CREATE TRIGGER discard BEFORE INSERT ON out BEGIN SELECT RAISE(IGNORE); END;"""
MIXING_VIEWS = {
    "another key": "s, key = shop, before = 20, emit = once",
    "no key": "s, key = (), before = 5, cutoff = 0, sink = out",
    "a longer key": "s, key = (shop, k), before = 20",
    "own windows": "s, every = 50, cutoff = 0, sink = out",
    "windows": "s, key = shop, every = 20, size = 50, cutoff = 0, sink = out",
    "filled windows": "s, every = 2, fill = 10, sink = out",
    "sessions": "s, key = shop, gap = 3, sink = out",
}


def load_and_correct(db, rng):
    """The secret is in earlier versions too, and in changes that no sink has had yet."""
    owners = rng.choices([SECRET, "kept1", "kept2", "kept3"], k=600)
    db.execute("BEGIN")
    db.executemany("INSERT INTO s VALUES (?, ?, ?, ?)",
                   [(f"{owner} key", t, f"{owner} note", t % 3) for t, owner in enumerate(owners)])
    db.execute("COMMIT")
    db.execute("UPDATE s SET note = 'revised', shop = shop + 1 WHERE t % 7 = 0")
    db.execute("BEGIN")
    db.execute("DELETE FROM s WHERE t % 11 = 0")
    db.execute("UPDATE s SET note = 'revised' WHERE t % 13 = 0")


@pytest.mark.parametrize("options", MIXING_VIEWS.values(), ids=MIXING_VIEWS)
def test_nothing_stays_in_corrections_or_in_other_results(options, empty, folder, rng):
    empty.executescript(MIXED)
    empty.execute(f"CREATE VIRTUAL TABLE v USING range_view({options}, group_concat(note) AS seen)")
    load_and_correct(empty, rng)
    assert one(empty, "SELECT count(*) FROM v WHERE seen LIKE ?", f"%{SECRET}%") > 0
    forget(empty)
    empty.execute("COMMIT")
    assert_erased(empty, folder)
    assert one(empty, "SELECT count(*) FROM v WHERE seen LIKE '%kept%'") > 0


@pytest.mark.parametrize("retention", ["unbounded", "200"])
def test_a_join_loses_what_it_had_from_the_other_stream(retention, empty, folder):
    """It can tell the results of a key even when their ranges have expired."""
    empty.executescript(f"""{MIXED}
        CREATE VIRTUAL TABLE notes USING range_stream(
            n INTEGER, t INTEGER, note TEXT, key = n, time = t, grace = 0, retention = {retention});
        CREATE VIRTUAL TABLE v USING range_view(
            visits, from = notes, last(note) AS seen, before = 9, sink = out);
        BEGIN;""")
    for t in range(400):
        empty.execute("INSERT INTO notes VALUES (?, ?, ?)", (t % 2, t, [SECRET, "kept"][t % 2]))
        empty.execute("INSERT INTO visits VALUES (?, ?)", (t % 2, t))
    empty.execute("COMMIT")
    assert one(empty, "SELECT count(*) FROM v WHERE seen = ?", SECRET) > 0
    kept = empty.execute("SELECT * FROM v WHERE n = 1").fetchall()
    assert one(empty, "SELECT range_forget('notes', 0)") > 0
    assert_erased(empty, folder)
    assert_rows(empty, "SELECT * FROM v WHERE n = 1", kept)


def test_a_join_loses_the_results_of_its_own_stream_under_any_key(empty, folder, rng):
    empty.executescript(f"""{MIXED}
        CREATE VIRTUAL TABLE v USING range_view(
            s, from = o, key = shop, note || count(*) AS seen, before = 9, sink = out);""")
    load_and_correct(empty, rng)
    forget(empty)
    empty.execute("COMMIT")
    assert_erased(empty, folder)
    assert one(empty, "SELECT count(*) FROM v") == one(empty, "SELECT count(*) FROM s") > 0


def test_an_error_that_quotes_the_key_goes(empty, folder):
    empty.executescript(f"""{MIXED}
        CREATE VIRTUAL TABLE v USING range_view(
            s, key = shop, json_extract('1', first(note)) AS seen, before = 9);
        INSERT INTO s VALUES ('{SECRET} key', 1, '{SECRET}', 1), ('kept', 2, '$', 1);""")
    assert SECRET in one(empty, "SELECT value FROM range_stats('v') WHERE name = 'last_error'")
    forget(empty)
    assert_erased(empty, folder)
    assert_rows(empty, "SELECT seen, _status FROM v", [(1, "open")])


# DELETE, whose bytes leave the buffer when the connection closes

def assert_erased_after_close(db, path, folder):
    db.close()
    assert files_with_the_secret(folder) == []
    with opened(path) as again:
        assert one(again, "SELECT range_check('s')") == "ok"


@pytest.mark.parametrize("one_by_one", [False, True])
def test_deleted_rows_leave_every_index_and_free_page(one_by_one, empty, path, folder, rng):
    empty.executescript(f"""{DEFINITION.replace(", grace = 50", "")}
        CREATE VIRTUAL TABLE w USING range_view(s, key = note, max(id), before = 5000);
        CREATE VIRTUAL TABLE x USING range_view(s, min(note), every = 100);""")
    load(empty, rng, 0, 4500)
    secrets = empty.execute("SELECT id FROM s WHERE +k = ?", [f"{SECRET} key"]).fetchall()
    empty.execute("UPDATE s SET note = 'revised' WHERE t % 5 = 0")
    empty.execute("INSERT INTO s SELECT * FROM s WHERE t % 50 = 0")  # duplicates, which are dropped
    for column in "k", "id":
        empty.execute(f"SELECT {column} FROM s ORDER BY 1 LIMIT 1").fetchall()
    assert data_file(path).name in files_with_the_secret(folder)
    empty.execute("DELETE FROM s WHERE k = ? AND t < ?", [f"{SECRET} key", 4300 + 999 * (
        not one_by_one)])
    for secret in secrets[-60:] * one_by_one:
        empty.execute("DELETE FROM s WHERE id = ?", secret)
    assert one(empty, "SELECT count(*) FROM range_dropped('s')") > 0
    assert_erased_after_close(empty, path, folder)


def test_an_old_snapshot_and_a_rollback_still_have_a_deleted_row(empty, path, folder):
    empty.execute("PRAGMA journal_mode = wal")
    empty.executescript(f"""{DEFINITION} INSERT INTO s VALUES ('a', 0, '{SECRET}', '{SECRET}');
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 4200)
        INSERT INTO s SELECT i % 7, i / 1000 + 30, NULL, i FROM n;""")
    found = "SELECT count(*) FROM s WHERE k = 'a'"
    empty.executescript("BEGIN; DELETE FROM s WHERE k = 'a'; SELECT range_refresh('s', 0, 1)")
    assert one(empty, found) == 0
    empty.execute("ROLLBACK")
    with opened(path) as reader:
        reader.execute("BEGIN")
        assert one(reader, found) == 1
        with opened(path) as writer:
            writer.executescript("PRAGMA secure_delete = on; DELETE FROM s WHERE k = 'a'")
        assert (one(empty, found), one(reader, found)) == (0, 1)
    assert_erased_after_close(empty, path, folder)


def test_a_followed_table_and_an_error_lose_the_row_too(empty, path, folder):
    empty.executescript(f"""PRAGMA secure_delete = on;
        CREATE TABLE p(id INTEGER PRIMARY KEY, t INTEGER, note);
        CREATE VIRTUAL TABLE s USING range_stream(source = p, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, json_extract('1', last(note)), before = 9);
        INSERT INTO p VALUES (1, 1, '{SECRET}'), (2, 2, '$')""")
    assert SECRET in one(empty, "SELECT value FROM range_stats('v') WHERE name = 'last_error'")
    empty.execute("DELETE FROM p WHERE id = 1")
    assert_erased_after_close(empty, path, folder)


def test_a_refresh_erases_earlier_versions_and_what_had_frozen(empty, path, folder):
    empty.executescript(f"""{DEFINITION}
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 4200)
        INSERT INTO s SELECT i % 7, i, iif(i IN (10, 20), '{SECRET}' || i, i), i FROM n;
        UPDATE s SET note = NULL WHERE t = 10; DELETE FROM s WHERE t = 20""")
    assert one(empty, "SELECT count(*) FROM v WHERE oldest LIKE ?", f"{SECRET}%") > 1
    assert one(empty, "SELECT range_refresh('s', 0, 30)") > 1
    assert_erased_after_close(empty, path, folder)


def test_a_refresh_after_a_delete_rewrites_the_tables_once(empty, path, folder):
    empty.executescript(f"""{DEFINITION}
        INSERT INTO s VALUES ('a', 1, '{SECRET}', 1), ('a', 2, 'kept', 2)""")
    statements = []
    empty.set_trace_callback(statements.append)
    empty.executescript("BEGIN; DELETE FROM s WHERE t = 1; SELECT range_refresh('s'); COMMIT")
    empty.set_trace_callback(None)
    assert sum(sql.endswith('DELETE FROM "main"."v_results"') for sql in statements) == 1
    assert_erased_after_close(empty, path, folder)
