"""A database with every feature of the present format reads the same in a new connection."""

from pathlib import Path

from .kept import opened, problems, results_of, tables


def results(db):
    return {view: db.execute(results_of(db, view)).fetchall() for view in tables(db, "view")}


def test_it_is_whole_when_opened_again(tmp_path):
    path = tmp_path / "streams.db"
    with opened(path) as db:
        db.executescript((Path(__file__).with_name("format-3") / "make.sql").read_text())
        written = results(db)
    with opened(f"{path.as_uri()}?mode=ro", uri=True) as db:
        assert results(db) == written and all(written.values())
        assert not problems(db)
