"""A database written in each format can still be read, checked and extended."""

import hashlib
from contextlib import closing
from pathlib import Path

import pytest
from support import connect

# No later version can write these files again, so a failure is never theirs to absorb.
PINNED = {
    "format-1/streams.db": "50d94d41cf67e45cf55c841f94dc7da14e844a45d5fc52125f84c45b63856a7b",
    "format-1/contents.txt": "a7aca7d7f5fbc40404a2317bf259513208f997e34a11eb1d0843c59f4e674e48",
    "format-2/streams.db": "4b37fb804f54f0c430787402e269113d919f3fa077effb442b54622eca08e946",
    "format-2/contents.txt": "69ac9ff40a3e2955d24847ed13802cda0a3cbecdcf3e09e238be64a5e0ad153c",
}
STATS = """'clock', 'accepted', 'retained', 'dropped_invalid', 'dropped_null_key',
    'dropped_null_value', 'dropped_duplicate', 'dropped_late', 'dropped_expired',
    'pending', 'open', 'final', 'past_cutoff', 'error'"""


@pytest.fixture(params=["format-1", "format-2"])
def kept(request):
    return Path(__file__).with_name(request.param)


def tables(db, module=""):
    listing = "SELECT name FROM sqlite_schema WHERE sql LIKE ? ORDER BY name"
    return [name for name, in db.execute(listing, [f"%USING range_{module}%"])]


def results_of(db, view):
    """The rowids of windows depend on how many rows the build takes in at once."""
    columns = [name for name, in db.execute("SELECT name FROM pragma_table_xinfo(?)", [view])]
    return (f"SELECT _time, _end, _status, * FROM {view} ORDER BY 1, 4" if "_end" in columns
            else f"SELECT rowid, _status, * FROM {view}")


def contents(db):
    """All that SQL can see of the streams, views and sink, as text."""
    streams = tables(db, "stream")
    queries = [f"SELECT rowid, _time, * FROM {name}" for name in streams]
    queries += [f"SELECT anchor, reason, clock, row FROM range_dropped('{s}')" for s in streams]
    queries += [results_of(db, name) for name in tables(db, "view")]
    queries += ["SELECT * FROM changes"]
    lines = [line for query in queries for line in [query, *map(ascii, db.execute(query))]]
    for name in tables(db):
        stats = db.execute(f"SELECT * FROM range_stats('{name}') WHERE name IN ({STATS})")
        lines.append(f"{name}: " + ", ".join(f"{stat} {value}" for stat, value in sorted(stats)))
    return lines


def problems(db):
    checks = [db.execute("SELECT range_check(?)", [name]).fetchone()[0] for name in tables(db)]
    return set(checks) - {"ok"}


@pytest.mark.parametrize("name", PINNED)
def test_it_is_the_file_that_its_release_wrote(name):
    assert hashlib.sha256((Path(__file__).parent / name).read_bytes()).hexdigest() == PINNED[name]


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_it_reads_as_it_did_when_written(old, kept, mode):
    with closing(connect(f"{old.as_uri()}?mode={mode}", uri=True)) as db:
        assert contents(db) == (kept / "contents.txt").read_text().splitlines()
        assert not problems(db)


@pytest.mark.parametrize("kept", ["format-1"], indirect=True)
def test_look_ups_rebuild_its_runs(old):
    with closing(connect(old)) as db:
        for rowid, card, shop, name in db.execute("SELECT rowid, card, shop, id FROM payments"):
            by_key = db.execute("SELECT rowid FROM payments WHERE card = ? AND shop = ?",
                                [card.upper(), shop])
            assert (rowid,) in by_key.fetchall()
            by_id = db.execute("SELECT rowid FROM payments WHERE id = ?", [name])
            assert by_id.fetchall() == [(rowid,)]


@pytest.mark.parametrize("kept", ["format-2"], indirect=True)
def test_look_ups_rebuild_its_runs_with_their_corrections(old):
    with closing(connect(old)) as db:
        for table, column in [("trades", "symbol"), ("by_desk", "desk"), ("hops", "symbol")]:
            for value, in db.execute(f"SELECT DISTINCT {column} FROM {table}").fetchall():
                select = f"SELECT rowid, * FROM {table} WHERE %s{column} = ? ORDER BY _time, rowid"
                found = db.execute(select % "", [value]).fetchall()
                assert found and found == db.execute(select % "+", [value]).fetchall()


def test_it_goes_on_as_a_new_database_would(old, kept, db):
    more = (kept / "extend.sql").read_text()
    db.executescript((kept / "make.sql").read_text() + more)
    with closing(connect(old)) as extended:
        extended.executescript(more)
    with closing(connect(old)) as extended:
        assert contents(extended) == contents(db)
        assert not problems(extended)
