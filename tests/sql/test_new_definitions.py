"""Refusals and defaults that hold for new definitions, while stored ones keep their meaning."""

import sqlite3
from contextlib import closing

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE s USING range_stream"
VIEW_ITEMS = ["count(*), before = '2M'", "count(*), before = 1 hour, after = '-1h2M'",
              "count(*), gap = '2M'", "count(*), before = 0, delay = '500MS'",
              "count(*) OVER (before = '2M')", "count(*) OVER (RANGE '2M' PRECEDING)",
              "lag(x) OVER (before = '2M')", "ewma(x, '2M'), before = 1 hour"]


@pytest.mark.parametrize("items", VIEW_ITEMS)
def test_an_upper_case_m_in_a_view(db, items):
    db.execute(f"{STREAM}(at TEXT, x, time = at)")
    with pytest.raises(sqlite3.Error, match="ambiguous; write months, minutes"):
        db.execute(f"CREATE VIRTUAL TABLE v USING range_view(s, {items})")


@pytest.mark.parametrize("sql", [
    "CREATE VIRTUAL TABLE other USING range_stream(at TEXT, time = at, grace = '6M')",
    "SELECT range_alter('s', 'retention = 6M')",
    "SELECT * FROM range_over('s', 'count(*)', 'before = 6M')",
    "SELECT * FROM range_at('s', 'ewma(x, ''6M'')', 'before = PT6M', NULL, '2024-01-01')",
])
def test_an_upper_case_m_elsewhere(db, sql):
    db.execute(f"{STREAM}(at TEXT, x, time = at)")
    with pytest.raises(sqlite3.Error, match="6M.*ambiguous"):
        db.execute(sql).fetchall()


def test_a_stored_upper_case_m_is_minutes(tmp_path):
    with closing(connect(tmp_path / "db")) as db:
        db.executescript(f"""{STREAM}(at TEXT, x, time = at, grace = '9m');
            CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, ewma(x, '2m') AS e,
                count(*) OVER (RANGE '1m' PRECEDING) AS r, count(*) OVER (before = '3m') AS o,
                before = '2m');
            PRAGMA writable_schema = on;
            UPDATE sqlite_schema SET sql = replace(sql, 'm''', 'M''') WHERE rootpage = 0""")
    with closing(connect(tmp_path / "db")) as db:
        db.executescript("""SELECT range_alter('s', 'add y');
            INSERT INTO s(at, x) VALUES ('2024-01-01 00:10', 1), ('2024-01-01 00:00', 1),
                ('2024-01-01 00:13', 1), ('2024-01-01 00:15', 1)""")
        assert db.execute("SELECT n, e, r, o FROM v").fetchall() == [
            (1, 1.0, 1, 1), (1, 1.0, 1, 2), (2, 1.0, 1, 2)]


@pytest.mark.parametrize("options, time, limit", [
    ("grace = 1 minute", "datetime('now', '+5 minutes') || 'Z'", None),
    ("grace = 1 minute", "datetime('now', '+9 hours') || 'Z'", "10 minutes"),
    ("grace = 1 minute, unit = s", "unixepoch() + 900", "10 minutes"),
    ("grace = 1 minute, time_zone = UTC", "datetime('now', '+9 hours')", "10 minutes"),
    ("grace = 1 minute", "datetime('now', '+9 hours')", None),
    ("grace = 1 minute, time_format = '%Y%m%d%H'", "strftime('%Y%m%d%H', 'now', '+9 hours')", None),
    ("grace = 1 minute", "datetime('now', '+25 hours')", "1 day"),
    ("grace = 1 minute, max_future = 10 minutes", "datetime('now', '+9 hours')", "10 minutes"),
    ("grace = 1 minute, max_future = 1 day", "datetime('now', '+9 hours') || 'Z'", None),
    ("grace = unbounded", "datetime('now', '+9 hours') || 'Z'", None),
])
def test_how_far_ahead_a_row_may_be(db, options, time, limit):
    db.executescript(f"""{STREAM}(at DATETIME, time = at, {options});
        SELECT range_alter('s', 'keep_dropped = 5')""")
    if limit:
        with pytest.raises(sqlite3.Error, match=f"max_future = {limit}"):
            db.execute(f"INSERT INTO s VALUES ({time})")
    else:
        db.execute(f"INSERT INTO s VALUES ({time})")
    assert db.execute("SELECT count(*) FROM s").fetchall() == [(0 if limit else 1,)]
