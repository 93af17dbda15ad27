"""What the shell cannot show: result codes, and the bytes and files on disk."""

import sqlite3
from contextlib import closing

import pytest
from support import connect


@pytest.mark.parametrize("row", [
    "'a', NULL, 1", "'a', 'noon', 1", "'a', '9000-01-01', 1", "'a', '2024-03-05', 'many'",
    "'a', '2024-03-05', NULL", "NULL, '2024-03-05', 1"])
def test_a_bad_row_is_a_constraint_error_that_leaves_the_transaction_open(row, db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(k, at TEXT, x REAL NOT NULL,
            key = k, time = at, on_drop = error);
        BEGIN;
        INSERT INTO s VALUES ('a', '2024-03-05', 1)""")
    with pytest.raises(sqlite3.IntegrityError):
        db.execute(f"INSERT INTO s VALUES ({row})")
    assert db.in_transaction
    db.execute("INSERT INTO s VALUES ('a', '2024-03-05', 2)")
    db.execute("COMMIT")
    assert db.execute("SELECT rowid, x FROM s").fetchall() == [(1, 1.0), (2, 2.0)]


def files_holding(folder, text):
    return [file.name for file in folder.iterdir() if text in file.read_bytes()]


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
@pytest.mark.parametrize("count", [30, 12_000])
def test_a_forgotten_key_leaves_no_bytes(journal_mode, count, tmp_path):
    with closing(connect(tmp_path / "test.db")) as db:
        db.executescript(f"""
            PRAGMA journal_mode = {journal_mode};
            PRAGMA secure_delete = on;
            PRAGMA synchronous = off;
            CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, id TEXT, note TEXT,
                key = k, time = t, unique = id, key_lag = 50, grace = 20, retention = 9000);
            CREATE VIRTUAL TABLE v USING range_view(s, last(note) AS latest, before = 30);
            CREATE VIRTUAL TABLE failing USING range_view(s, sum(note), before = 0)""")
        for start in range(0, count, count // 10):
            db.execute("BEGIN")
            for i in range(start, start + count // 10):
                who = ["staying", "other", "PRIVATE"][i % 3]
                late = 100 * (i % 7 == 6)
                db.execute("INSERT INTO s VALUES (?, ?, ?, ?)",
                           (f"{who} key", i - late, f"{who} {i}", f"{who} note {i}"))
            db.execute("COMMIT")
        others = db.execute("SELECT rowid, * FROM v WHERE k <> 'PRIVATE key'").fetchall()
        db.execute("SELECT range_forget('s', 'PRIVATE key')").fetchall()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        assert files_holding(tmp_path, b"staying note")
        assert files_holding(tmp_path, b"PRIVATE") == []
        assert db.execute("SELECT rowid, * FROM v").fetchall() == others
        assert db.execute("SELECT range_check('s'), range_check('v')").fetchone() == ("ok", "ok")


def test_the_buffer_file_goes_with_the_last_stream(tmp_path):
    with closing(connect(tmp_path / "test.db")) as db:
        db.execute("PRAGMA synchronous = off")
        for name in "a", "b":
            db.executescript(f"""
                CREATE VIRTUAL TABLE {name} USING range_stream(t INTEGER, time = t);
                WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
                INSERT INTO {name} SELECT i FROM n""")
        db.execute("DROP TABLE a")
        assert (tmp_path / "test.db-rangeover").exists()
        db.execute("DROP TABLE b")
        assert [file.name for file in tmp_path.iterdir()] == ["test.db"]


def test_a_text_that_only_a_digest_holds_is_stored_whole_among_numbers(tmp_path):
    text = "x" * 9000
    with closing(connect(tmp_path / "test.db")) as db:
        db.executescript("""
            CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x, time = t);
            CREATE VIRTUAL TABLE v USING range_view(s, max(x) AS top, count(*) AS n, before = 6000);
            BEGIN""")
        db.executemany("INSERT INTO s VALUES (?, ?)",
                       [(t, text if t == 2500 else t) for t in range(1, 6001)])
        db.execute("COMMIT")
    with closing(connect(tmp_path / "test.db")) as db:
        db.execute("INSERT INTO s VALUES (6001, 1), (6002, 2)")
        found = db.execute("SELECT top, n FROM v WHERE rowid > 6000").fetchall()
        assert found == [(text, 6001), (text, 6001)]
