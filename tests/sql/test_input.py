"""Numbers and times as exports have them: marks, day numbers, zone names and repeated hours."""

import random
import sqlite3
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE s USING range_stream({})"


def column(db, sql, *parameters):
    return [row[0] for row in db.execute(sql, parameters)]


def over(db, rows, output, options, columns="t, x"):
    """Asks about a table of text, as the shell's .import makes."""
    db.execute("DROP TABLE IF EXISTS f")
    db.execute(f"CREATE TABLE f({', '.join(name + ' TEXT' for name in columns.split(', '))})")
    db.executemany(f"INSERT INTO f VALUES ({', '.join('?' * len(rows[0]))})", rows)
    return column(db, "SELECT value FROM range_over('f', ?, ?)", output, options)


def cells(db, values, output="x", options=""):
    return over(db, list(enumerate(values)), output + " AS y", "time = t, before = 999" + options)


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize("values, want", [
    (["1", "2"], [1, 2]),
    (["100", "100.5"], [100.0, 100.5]),
    (["1.234", "2.500"], [1.234, 2.5]),
    (["1,5", "-0,75", "NA"], [1.5, -0.75, None]),
    (["1.234", "1,5"], [1234.0, 1.5]),
    (["1,234", "2,500.5"], [1234.0, 2500.5]),
    (["1,234", "1,234,567"], [1234, 1234567]),
    (["0,234", "1,234"], [0.234, 1.234]),
    (["1 234,5", "1\u00a0000", "1,5E-3"], [1234.5, 1000.0, 0.0015]),
    (["192.168.100.200", "7"], ["192.168.100.200", "7"]),
    (["007", "12"], ["007", "12"]),
])
def test_a_column_is_read_in_the_one_way_that_suits_it(db, values, want):
    assert typed(cells(db, values)) == typed(want)


@pytest.mark.parametrize("early, late, want", [
    ("3", "0.5", [3.0, 0.5]), ("3", "0,5", [3.0, 0.5]), ("1.500", "0,5", [1500.0, 0.5]),
    ("1,500", "0,5", [1.5, 0.5]), ("1,500", "0.5", [1500.0, 0.5]),
    ("1.5", "1" * 30, ["1.5", "1" * 30])])
def test_a_cell_far_down_decides_for_the_whole_column(db, early, late, want):
    got = cells(db, [early] * 150 + [late])
    assert typed([got[0], got[-1]]) == typed(want)


@pytest.mark.parametrize("values", [["1,234", "2,500"], ["1,5", "2.5"], ["1,5"] * 150 + ["2.5"],
                                    ["3"] * 150 + ["1,234"]])
def test_commas_with_two_readings_or_none_are_refused(db, values):
    with pytest.raises(sqlite3.Error, match=r"f\.x: .*decimal"):
        cells(db, values)


def test_the_option_settles_the_marks(db):
    assert cells(db, ["1,234", "2.500"], options=", decimal = ','") == [1.234, 2500]
    assert cells(db, ["1,234", "2.500"], options=", decimal = '.'") == [1234, 2.5]
    assert cells(db, ["1 234", "5"], options=", decimal = ','") == [1234, 5]
    assert cells(db, ["1.000", "1", "-9,5", "-200,0"],
                 options=", decimal = ',', nulls = (1, '-9,5', -200)") == [1000, None, None, None]


@pytest.mark.parametrize("text", ["1.5", "1.2345", "1234.567", "0.123", "1,2,3", "1,234.5"])
@pytest.mark.parametrize("kind", ["REAL", "INTEGER"])
def test_a_point_out_of_place_is_a_bad_row(db, text, kind):
    db.execute(STREAM.format(f"t INTEGER, x {kind}, time = t, decimal = ','"))
    with pytest.raises(sqlite3.IntegrityError, match=r"s\.x: .* is not a number like 1\.234,5"):
        db.execute("INSERT INTO s VALUES (1, ?)", [text])


@pytest.mark.parametrize("output", [
    "max(x)", "arg_min(t, x)", "max(last(x), 1)", "count(*) FILTER (WHERE x > 100)", "100 <= x",
    "x NOT BETWEEN 1 AND 9", "x IN (9, 10)", "x IS NOT 9", "x = t", "last(x) > 5", "x > lag(x)",
    "sum(CASE WHEN t > 0 AND (x) >= t THEN 1 END)", "CASE x WHEN 9 THEN 1 END"])
def test_numbers_among_text_are_not_ordered_or_compared_as_text(db, output):
    values = ["9", "--", "--", "--", "212"]
    with pytest.raises(sqlite3.Error, match=r"f\.x has numbers .* because '--' .* nulls"):
        cells(db, values, output)
    assert len(cells(db, values, output, ", nulls = ('--')")) == 5
    assert len(cells(db, values, output, ", x TEXT")) == 5


@pytest.mark.parametrize("values, output", [
    (["9", "--"], "x = '--'"), (["9", "--"], "x IS NOT NULL AND t > 0"), (["9", "--"], "x + 0 > 5"),
    (["9", "--"], "x = substr(x, 1, 2)"), (["9", "--"], "length(x) > 1"), (["9", "a"], "x < 'b'"),
    (["007", "120"], "max(x)"), (["007", "120"], "x = 120"), (["a", "b"], "x > 5")])
def test_text_may_be_used_as_text(db, values, output):
    assert len(cells(db, values, output)) == 2


def instants(db, rows, options, where):
    """The seconds since 1970 that rows of a key and a time get."""
    options = f"key = k, time = t, {options}"
    if where == "table":
        return over(db, rows, "_time / 1000000", options + ", before = 1s", "k, t")
    db.execute(STREAM.format(f"k, t TEXT, {options}"))
    db.executemany("INSERT INTO s VALUES (?, ?)", rows)
    return column(db, "SELECT _time / 1000000 FROM s ORDER BY rowid")


both_places = pytest.mark.parametrize("where", ["table", "stream"])
FALLS = [("Europe/Paris", datetime(2024, 10, 27, 1)), ("America/Chicago", datetime(2023, 11, 5, 7)),
         ("Australia/Lord_Howe", datetime(2024, 4, 6, 15)),
         ("America/Havana", datetime(2023, 11, 5, 5))]


def around(change, minutes):
    change = change.replace(tzinfo=timezone.utc)
    return [change + timedelta(minutes=step) for step in range(-120, 121, minutes)]


@both_places
@pytest.mark.parametrize("zone, change", FALLS)
def test_the_repeated_hour_is_inferred_for_each_key(db, zone, change, where):
    keys = {key: around(change, minutes) for key, minutes in [("a", 30), ("b", 10), ("c", 5)]}
    order = [key for key in keys for _ in keys[key]]
    random.Random(1).shuffle(order)
    moments = [(key, keys[key].pop(0)) for key in order]
    rows = [(key, f"{moment.astimezone(ZoneInfo(zone)):%F %T}") for key, moment in moments]
    assert instants(db, rows, f"time_zone = '{zone}', repeated_hour = infer", where) == [
        moment.timestamp() for _, moment in moments]


@both_places
@pytest.mark.parametrize("clocks, minutes", [
    ("02:00 02:00 02:00", [0, 60, 60]), ("02:30 02:30", [30, 30]),
    ("02:30 02:10 01:00 02:40", [30, 70, -60, 100]), ("05:00 01:30 02:00 02:00", [240, -30, 0, 60]),
    ("02:30 01:00 02:15", [30, -60, 15]), ("02:40+02:00 02:20 02:50+02:00", [40, 80, 50])])
def test_inference_goes_by_the_previous_row(db, clocks, minutes, where):
    rows = [("k", f"2024-10-27 {clock}") for clock in clocks.split()]
    start = datetime(2024, 10, 27, tzinfo=timezone.utc).timestamp()
    assert instants(db, rows, "time_zone = Europe/Paris, repeated_hour = infer", where) == [
        start + 60 * minute for minute in minutes]


def test_an_inferred_time_outlasts_updates_and_connections(tmp_path):
    insert = "INSERT INTO s VALUES ('2024-10-27 02:00', 0)"
    db = connect(tmp_path / "r.db")
    db.execute(STREAM.format("t, x, time = t, time_zone = Europe/Paris, repeated_hour = infer"))
    db.executescript(f"BEGIN; {insert}; ROLLBACK; {insert}")
    connect(tmp_path / "r.db").execute(insert)
    db.execute("UPDATE s SET x = 1")
    assert db.execute("SELECT rowid, _time / 3600000000 % 24, range_check('s') FROM s").fetchall() \
        == [(1, 0, "ok"), (2, 1, "ok")]


@both_places
@pytest.mark.parametrize("spelling, options", [
    ("%F %T %Z", ""), ("%F %T (%Z)", ""),
    ("%d.%m.%Y %H:%M %Z", ", time_format = '%d.%m.%Y %H:%M %Z'")])
@pytest.mark.parametrize("zone, change", FALLS[:2])
def test_a_zones_own_abbreviations(db, zone, change, spelling, options, where):
    moments = around(change, 30)[::-1]
    rows = [("k", moment.astimezone(ZoneInfo(zone)).strftime(spelling)) for moment in moments]
    assert instants(db, rows, f"time_zone = '{zone}'{options}", where) == [
        moment.timestamp() for moment in moments]
    if where == "stream":
        assert column(db, "SELECT rowid FROM s WHERE +t > ?", rows[3][1]) == [1, 2, 3]


@pytest.mark.parametrize("time", ["2024-07-01 12:00 CET", "2024-01-01 12:00 EST"])
def test_an_abbreviation_that_the_zone_was_not_using_is_refused(db, time):
    with pytest.raises(sqlite3.Error, match="does not name the offset that Europe/Paris had then"):
        instants(db, [("k", time)], "time_zone = Europe/Paris", "stream")


@pytest.mark.parametrize("kind", ["REAL", "TEXT", ""])
def test_julian_days(db, kind):
    times = ["2024-06-01 12:34:56.789", "1969-12-31 23:59:59.999", "1900-01-01 00:00:00.001"]
    db.execute(STREAM.format(f"day {kind}, time = day, unit = julian"))
    db.executemany("INSERT INTO s VALUES (printf('%.9f', julianday(?)))", [[t] for t in times])
    assert column(db, "SELECT _time FROM s") == [column(db, "SELECT range_time(?)", time)[0]
                                                 for time in times]


def test_a_spreadsheets_days_are_local(db):
    db.executescript(STREAM.format("day INTEGER, time = day, unit = excel, time_zone = Asia/Tokyo")
                     + """; CREATE VIRTUAL TABLE v USING range_view(s, count(*), every = 1 month);
                     INSERT INTO s VALUES (45444), (45445.5)""")
    assert column(db, "SELECT datetime(_time / 1000000, 'unixepoch') FROM s") == [
        "2024-05-31 15:00:00", "2024-06-02 03:00:00"]
    assert db.execute("SELECT * FROM v").fetchall() == [(45444.0, 45474.0, 2)]
    assert column(db, "SELECT value FROM range_over('s', 'count(*)', 'before = 1.5')") == [1, 2]
    with pytest.raises(sqlite3.IntegrityError, match="outside the years 0 to 9999; check unit"):
        db.execute("INSERT INTO s VALUES (1717200000)")


def test_a_stream_with_a_date_and_a_time_of_day(db):
    db.execute(STREAM.format("k, clock TEXT, day TEXT, g, key = k, time = (day, clock)"))
    db.executescript("""
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, key = g, before = 1 hour);
        INSERT INTO s VALUES (1, '23:30', '2024-03-01', 0), (2, ' 0:10', '2024-03-02', 0);
        UPDATE s SET clock = '00:40' WHERE k = 2""")
    assert db.execute("SELECT * FROM v WHERE day >= '2024-03-01'").fetchall() == [
        (0, "2024-03-01", "23:30", 1), (0, "2024-03-02", "00:40", 1)]
    assert column(db, "SELECT k FROM s WHERE day = '2024-03-02'") == [2]
    assert column(db, "SELECT k FROM v JOIN s ON s.rowid = v.rowid WHERE v.day <= '2024-03-01'") \
        == [1]
    assert column(db, "SELECT time FROM range_over('s', 'count(*)', 'before = 1s')") == [
        "2024-03-01 23:30", "2024-03-02 00:40"]
    with pytest.raises(sqlite3.IntegrityError, match="needs both day and clock"):
        db.execute("INSERT INTO s VALUES (1, '', '2024-03-02', 0)")


@pytest.mark.parametrize("conflict", ["", "OR IGNORE", "OR REPLACE"])
def test_a_blank_row_is_skipped_and_not_counted(db, conflict):
    db.execute(STREAM.format("t TEXT, x REAL NOT NULL, time = t, on_drop = error"))
    db.execute(f"INSERT {conflict} INTO s VALUES (' ', ''), (NULL, NULL), ('2024-03-01', 1)")
    assert column(db, "SELECT rowid FROM s") == [1]
    assert column(db, "SELECT count(*) FROM range_dropped('s')") == [0]


def test_a_default_time_makes_a_blank_row_a_row(db):
    db.execute(STREAM.format("t INTEGER DEFAULT 7, x, time = t"))
    db.execute("INSERT INTO s DEFAULT VALUES")
    assert column(db, "SELECT t FROM s") == [7]


@pytest.mark.parametrize("zone, clock, accepted", [
    ("Europe/Paris", "09:00-10:00", False), ("Europe/Paris", "00:00-01:00", False),
    ("Europe/Paris", "23:00-00:00", False), ("Pacific/Honolulu", "09:00-10:00", True),
    ("Europe/Paris", "09:00:00-10:00", True), ("Europe/Paris", "15:30-05:00", True)])
def test_a_span_of_hours_is_no_offset_in_a_zone_that_never_has_it(db, zone, clock, accepted):
    db.execute(STREAM.format(f"t TEXT, time = t, time_zone = '{zone}'"))
    db.execute("INSERT OR IGNORE INTO s VALUES (?)", [f"2024-03-05 {clock}"])
    assert column(db, "SELECT count(*) FROM s") == [accepted]


@pytest.mark.parametrize("clocks, refused", [
    ("09:00-10:00 10:00-11:00", True), ("06:00-10:00 08:00-12:00", True),
    ("09:00-10:00 08:00-10:00", False), ("00:00-06:00 01:00-05:00", False),
    ("00:00-05:00 00:00-08:00", False), ("09:00-10:00 10:00-11:00 12:00-05:00", False)])
def test_spans_of_hours_in_a_table(db, clocks, refused):
    rows = [("2024-03-05", clock) for clock in clocks.split()]
    try:
        assert over(db, rows, "count(*)", "time = (t, x), before = 1s") and not refused
    except sqlite3.Error as error:
        assert refused and "spans of hours" in str(error)
