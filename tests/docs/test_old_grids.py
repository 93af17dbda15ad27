"""A view that was stored before short windows followed the local clock keeps its grid."""

from pathlib import Path

import pytest

from .kept import opened


@pytest.fixture
def kept():
    return Path(__file__).with_name("format-2-full")


def test_only_a_new_view_follows_the_clock(old):
    last = "SELECT window_start, n FROM {} ORDER BY _time DESC LIMIT 1"
    with opened(old) as db:
        db.execute("CREATE VIRTUAL TABLE new USING range_view(meter, count(*) AS n, every = PT6H)")
        db.execute("INSERT INTO meter VALUES ('m', '2024-04-01 06:30', 1)")
    with opened(old) as db:
        db.execute("INSERT INTO meter VALUES ('m', '2024-04-01 06:40', 1)")
        assert db.execute(last.format("quarters")).fetchall() == [("2024-04-01 01:00:00+02:00", 2)]
        assert db.execute(last.format("new")).fetchall() == [("2024-04-01 06:00:00+02:00", 2)]
        assert db.execute("SELECT range_check('meter')").fetchall() == [("ok",)]
