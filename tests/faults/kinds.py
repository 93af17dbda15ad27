"""The workload of kinds.sql, behind the same functions as workload.py."""

from collections import Counter
from pathlib import Path

from workload import one, opened, snapshot


def create(db):
    db.executescript(f"BEGIN; {Path(__file__).with_name('kinds.sql').read_text()} COMMIT;")
    return db


def count(db):
    return one(db, "SELECT steps FROM ledger")


def insert(db, steps, salt=0):
    """Adds rows, and corrects some, inside the caller's transaction."""
    assert steps <= one(db, "SELECT count(*) FROM numbers")
    db.execute("INSERT INTO step SELECT ? FROM numbers LIMIT ?", (salt, steps))


def commit(db, steps, times=1, salt=0):
    for _ in range(times):
        db.execute("BEGIN IMMEDIATE")
        insert(db, steps, salt)
        db.execute("COMMIT")


def alter(db):
    """Changes definitions and the past in ways that the checks allow for."""
    names = [row[1] for row in db.execute("PRAGMA table_info(quotes)")]
    one(db, "SELECT range_alter('archive', 'drop low, add min(v) AS low')")
    one(db, "SELECT range_alter('quotes', ?)", "drop spare" if "spare" in names else "add spare")
    one(db, "SELECT range_backfill('quotes', 'history') + range_refresh('events')")


def settle(db):
    """Reading a view makes it take in the transaction's rows."""
    db.execute("SELECT max(n) FROM joined").fetchall()


def verify(db):
    """Checks everything in one snapshot and returns how many steps that holds."""
    delivered = not db.in_transaction
    with snapshot(db):
        checks = db.execute("SELECT found, expected FROM checks WHERE needs_commit <= ?",
                            (delivered,))
        for query, oracle in checks.fetchall():
            found, expected = Counter(db.execute(query)), Counter(db.execute(oracle))
            assert (found - expected, expected - found) == ({}, {}), query
        return count(db)


def verify_and_extend(db):
    steps = verify(db)
    commit(db, 15, times=3)
    assert verify(db) == steps + 45
    return steps


def verify_file(path):
    with opened(path) as db:
        return verify_and_extend(db)
