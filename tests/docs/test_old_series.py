"""Results that were stored before values were held stay as they are until they are revised."""

from pathlib import Path

import pytest

from .kept import opened


@pytest.fixture
def kept():
    return Path(__file__).with_name("format-2-full")


def test_only_a_revised_result_uses_its_held_value(old):
    query = "SELECT used, pace, mean FROM usage ORDER BY _time"
    with opened(old) as db:
        stored = db.execute(query).fetchall()
        assert db.execute("SELECT range_check('meter')").fetchall() == [("ok",)]
        db.execute("INSERT INTO meter VALUES ('m', '2024-03-31 21:00', 34)")
        db.execute("INSERT INTO meter VALUES ('m', '2024-04-01 06:00', 40)")
    with opened(old) as db:
        revised = db.execute(query).fetchall()
        fresh = db.execute("SELECT value, value2, value3 FROM range_over('meter', 'increase(kwh), "
                           "rate(kwh), time_avg(kwh)', 'every = 1 day') ORDER BY time").fetchall()
        assert revised[:-2] == stored[:-1]
        assert revised[-2:] == fresh[-2:] and revised[-1][0] == 40 - 34
        assert db.execute("SELECT range_check('meter')").fetchall() == [("ok",)]
