"""A database written in each format can still be read, checked and extended."""

import hashlib
from contextlib import closing
from pathlib import Path

import pytest
from support import connect

from .kept import FOLDERS, contents, extension, opened, problems, script

# No later version can write these files again, so a failure is never theirs to absorb.
PINNED = {
    "format-1/streams.db": "50d94d41cf67e45cf55c841f94dc7da14e844a45d5fc52125f84c45b63856a7b",
    "format-1/contents.txt": "a7aca7d7f5fbc40404a2317bf259513208f997e34a11eb1d0843c59f4e674e48",
    "format-2/streams.db": "4b37fb804f54f0c430787402e269113d919f3fa077effb442b54622eca08e946",
    "format-2/contents.txt": "69ac9ff40a3e2955d24847ed13802cda0a3cbecdcf3e09e238be64a5e0ad153c",
    "format-2-full/streams.db":
        "7918f2af04f18635d73d8d63dee65b98cd58e48c566a905bd0a6ef8c0ac6a79a",
    "format-2-full/contents.txt":
        "fc6bdd9bd2926cc9464c3848d87c940f388a9be9bad632d1a8e37d1616984f5c",
    "format-3/streams.db": "9b21723e7d36b868cea9fa6ce4a406eaf86cc66d60512d41a17f24d4decfac7d",
    "format-3/contents.txt": "cc85efbff934e535d24a8b4cf824a26c1a953a0069448f64460319597e745440",
}


@pytest.fixture(params=FOLDERS)
def kept(request):
    return Path(__file__).with_name(request.param)


@pytest.mark.parametrize("name", PINNED)
def test_it_is_the_file_that_its_release_wrote(name):
    assert hashlib.sha256((Path(__file__).parent / name).read_bytes()).hexdigest() == PINNED[name]


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_it_reads_as_it_did_when_written(old, kept, mode):
    with opened(f"{old.as_uri()}?mode={mode}", uri=True) as db:
        assert contents(db) == (kept / "contents.txt").read_text().splitlines()
        assert not problems(db)
    assert old.read_bytes() == (kept / "streams.db").read_bytes()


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


def without_growth(lines):
    """The last output of `hops` is an increase(), which was stored with no held value."""
    query = ""
    for line in lines:
        query = query if line.startswith("(") else line
        yield line.rsplit(",", 1)[0] if "FROM hops" in query else line


@pytest.mark.parametrize("kept", ["format-1", "format-2", "format-3"], indirect=True)
def test_it_goes_on_as_a_new_database_would(old, kept, db):
    more = extension(kept)
    db.executescript(script(kept, "make.sql") + more)
    with closing(connect(old)) as extended:
        extended.executescript(more)
    with closing(connect(old)) as extended:
        assert [*without_growth(contents(extended))] == [*without_growth(contents(db))]
        assert not problems(extended)


@pytest.mark.parametrize("kept", ["format-2-full"], indirect=True)
def test_its_definitions_keep_their_meaning(old, kept):
    frozen = "SELECT * FROM usage WHERE _status = 'final' LIMIT 2"
    with opened(old) as db:
        before = db.execute(frozen).fetchall()
        db.executescript(extension(kept))
    with opened(old) as db:
        def last(count, columns, view):
            select = f"SELECT {columns} FROM {view} ORDER BY _time"
            return db.execute(select).fetchall()[-count:]

        # Six hours of elapsed time, which no longer start at midnight once the clocks have changed.
        assert last(2, "substr(window_start, 12, 5), n", "quarters") == [("19:00", 5), ("01:00", 1)]
        assert last(6, "n", "recent") == [(1,), (1,), (2,), (2,), (1,), (1,)]
        assert last(1, "mine", "own") == [("mine",)]
        assert len(before) == 2 and db.execute(frozen).fetchall() == before
        assert not problems(db)
