"""A stream of format 2 stores its zone's rules at its first write."""

import sqlite3
from pathlib import Path

import pytest

from .kept import opened

DAYS = "SELECT window_start, total FROM days ORDER BY window_start"


@pytest.fixture
def kept():
    return Path(__file__).with_name("format-2")


def test_the_first_write_stores_the_rules(old, monkeypatch, tmp_path):
    with opened(old) as db:
        db.execute("BEGIN")
        db.execute("INSERT INTO orders VALUES (8, '2025-07-01', 1)")
        db.execute("ROLLBACK")
        db.execute("INSERT INTO orders VALUES (8, '2025-07-01', 1)")
    monkeypatch.setenv("TZDIR", str(tmp_path / "none"))
    with opened(old) as db:
        db.execute("INSERT INTO orders VALUES (9, '2025-07-01 23:59', 2)")
        assert db.execute(DAYS).fetchall()[-1] == ("2025-07-01 00:00:00+02:00", 3)
        assert db.execute("SELECT range_check('sales')").fetchall() == [("ok",)]


def test_dropping_the_stream_leaves_its_views_the_rules(old, monkeypatch, tmp_path):
    with opened(old) as db:
        days = db.execute(DAYS).fetchall()
        db.execute("DROP TABLE sales")
    monkeypatch.setenv("TZDIR", str(tmp_path / "none"))
    with opened(old) as db:
        assert db.execute(DAYS).fetchall() == days


@pytest.mark.parametrize("names", [("sales", "days", "months"), ("months", "days", "sales")])
def test_without_the_zones_file_it_can_only_be_dropped(old, monkeypatch, tmp_path, names):
    monkeypatch.setenv("TZDIR", str(tmp_path / "none"))
    with opened(old) as db:
        for sql in DAYS, "SELECT * FROM sales", "INSERT INTO orders VALUES (8, '2025-07-01', 1)":
            with pytest.raises(sqlite3.Error, match="Europe/Paris.*install tzdata"):
                db.execute(sql).fetchall()
        for name in names:
            db.execute(f"DROP TABLE {name}")
        assert not db.execute("SELECT name FROM sqlite_schema WHERE name GLOB 'sales*' "
                              "OR name GLOB 'days*' OR name GLOB 'months*'").fetchall()
