"""Short windows on the local clock, and ranges by the calendar, against Python's zoneinfo."""

from bisect import bisect_right
from calendar import monthrange
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from random import Random
from zoneinfo import ZoneInfo

from .compare import same_rows
from .generate import seeds

# Days on which the clocks change: by an hour, by half of one, at midnight or a minute after it, by
# two hours, to another standard time, and by a whole day.
CHANGES = [("America/Chicago", "2024-03-10"), ("America/Chicago", "2024-11-03"),
           ("Europe/Paris", "2050-10-30"), ("Australia/Lord_Howe", "2024-04-07"),
           ("Australia/Lord_Howe", "2024-10-06"), ("America/Sao_Paulo", "2018-02-18"),
           ("America/Sao_Paulo", "2018-11-04"), ("America/Havana", "2023-11-05"),
           ("America/St_Johns", "2006-10-29"), ("Antarctica/Troll", "2024-10-27"),
           ("Asia/Kathmandu", "1986-01-01"), ("America/Caracas", "2007-12-09"),
           ("Asia/Pyongyang", "2018-05-05"), ("Pacific/Apia", "2011-12-30")]
MINUTE, DAY = 60, 86400


def seconds(local):
    return int(local.replace(tzinfo=timezone.utc).timestamp())


def shown(time, zone):
    """What the clocks show, as seconds."""
    return seconds(datetime.fromtimestamp(time, zone))


def clock_starts(first, last, zone, every, origin):
    """Watches the clock for a minute at a time."""
    before = shown(first - MINUTE, zone)
    for time in range(first, last, MINUTE):
        now = shown(time, zone)
        if now - (now - origin) % every >= min(now, before + MINUTE):
            yield time
        before = now


def reaching(local, zone):
    """The first moment at which the clocks show a time, or jump past it."""
    early, late = sorted(int(local.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    if shown(early, zone) == seconds(local):
        return early
    return early + bisect_right(range(early, late), seconds(local), key=lambda t: shown(t, zone))


@seeds(50)
def test_short_windows(seed, db):
    rng = Random(seed)
    name, day = CHANGES[seed % len(CHANGES)]
    middle = seconds(datetime.fromisoformat(day))
    every, many = rng.choice([10, 30, 45, 60, 60, 120, 360, 720]), rng.choice([1, 1, 2, 3])
    origin, shift = rng.choice([0, 0, 1, 30, 150]), rng.choice([0, 0, 1])
    options = (f"every = {every} minutes, size = {every * many} minutes, origin = '2001-06-01 "
               f"{origin // 60:02}:{origin % 60:02}', bounds = '{['[)', '(]'][shift]}'")
    stream = f"time = t, unit = s, time_zone = '{name}'"
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, max_future = unbounded, {stream});
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, {options});
        CREATE TABLE plain(t INTEGER)""")
    starts = list(clock_starts(middle - 3 * DAY, middle + 3 * DAY, ZoneInfo(name), every * MINUTE,
                               origin * MINUTE))
    times = [time - rng.choice([0, 0, 1]) for time in range(middle - DAY, middle + DAY, 600)]
    counts = defaultdict(int)
    for time in rng.sample(times, 200):
        for table in "s", "plain":
            db.execute(f"INSERT INTO {table} VALUES (?)", [time])
        last = bisect_right(starts, time - shift)
        for index in range(last - many, last):
            counts[starts[index], starts[index + many]] += 1
    want = [(*edges, count) for edges, count in sorted(counts.items())]
    same_rows(db.execute("SELECT * FROM v ORDER BY _time").fetchall(), want, f"{options} in {name}")
    query = "SELECT time, _end, value FROM range_over('plain', 'count(*)', ?) ORDER BY time"
    same_rows(db.execute(query, [f"{stream}, {options}"]).fetchall(), want, "on a table")
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]


def months_before(time, zone, months):
    local = datetime.fromtimestamp(time, zone).replace(tzinfo=None)
    year, month = divmod(local.year * 12 + local.month - 1 - months, 12)
    day = min(local.day, monthrange(year, month + 1)[1])
    return reaching(local.replace(year=year, month=month + 1, day=day), zone)


def start_of(time, zone, unit):
    if unit == "hour":
        minute = time - time % MINUTE
        return max(clock_starts(minute - 120 * MINUTE, minute + 1, zone, 60 * MINUTE, 0))
    today = datetime.fromtimestamp(time, zone).replace(hour=0, minute=0, second=0, tzinfo=None)
    # Clocks that go back across midnight show yesterday's date, though today has begun.
    starts = [reaching({"day": day, "week": day - timedelta(day.weekday()),
                        "month": day.replace(day=1), "year": day.replace(month=1, day=1),
                        "quarter": day.replace(month=(day.month - 1) // 3 * 3 + 1, day=1)}[unit],
                       zone) for day in (today, today + timedelta(1))]
    return max(start for start in starts if start <= time)


def random_lookback(rng, zone):
    if rng.random() < 0.5:
        text, months = rng.choice([("1 month", 1)] * 3 + [("1 quarter", 3), ("P1Y", 12)])
        return text, lambda time: months_before(time, zone, months)
    unit = rng.choice(["hour", "day", "week", "month", "quarter", "year"])
    return f"'start of {unit}'", lambda time: start_of(time, zone, unit)


def crowded_times(rng, day, count):
    """They crowd around the change and the same day of other months, and at the ends of months."""
    change = datetime.fromisoformat(day)
    days = [change + timedelta(days) for days in (-31, -30, 0, 0, 30, 31, 92, 365)]
    days += [datetime(change.year, month, 1) - timedelta(2) for month in (3, 3, 4, 4, 6)]
    return [seconds(rng.choice(days)) + 1800 * rng.randrange(-48, 96) - rng.choice([0, 0, 1])
            for _ in range(count)]


@seeds(40)
def test_calendar_ranges(seed, db):
    rng = Random(seed)
    name, day = rng.choice(CHANGES)
    (before, start), (other, other_start) = (random_lookback(rng, ZoneInfo(name)) for _ in "ab")
    shift = rng.choice([0, 0, 1])
    options = f"before = {before}, bounds = '{'[('[shift]}]'"
    outputs = f"sum(x) AS a, min(x) AS b, median(x) AS c, count(*) OVER (before = {other}) AS d"
    columns = f"t INTEGER, x INTEGER, time = t, unit = s, time_zone = '{name}'"
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream({columns}, max_future = unbounded);
        CREATE VIRTUAL TABLE q USING range_stream({columns}, max_future = unbounded);
        CREATE VIRTUAL TABLE v USING range_view(s, {outputs}, {options});
        CREATE VIRTUAL TABLE joined USING range_view(q, {outputs}, {options}, from = s)""")
    rows = [(time, rng.randrange(1000)) for time in crowded_times(rng, day, 200)]
    rows[:120] = sorted(rows[:120])
    for first, last in (0, 120), *((index, index + 4) for index in range(120, 200, 4)):
        values = ", ".join(map(str, rows[first:last]))
        db.executescript(f"INSERT INTO q VALUES {values}; INSERT INTO s VALUES {values}")

    def result(time):
        low, other_low = start(time) + shift, other_start(time)
        xs = sorted(x for t, x in rows if low <= t <= time)
        middle = xs and (xs[len(xs) // 2] + xs[~(len(xs) // 2)]) / 2
        return (*((sum(xs), xs[0], middle) if xs else [None] * 3),
                sum(other_low <= t <= time for t, _ in rows))

    want = [result(time) for time, _ in rows]
    values = "value, value2, value3, value4"
    for query, arguments in [
            ("SELECT a, b, c, d FROM v ORDER BY rowid", []),
            ("SELECT a, b, c, d FROM joined ORDER BY rowid", []),
            (f"SELECT {values} FROM range_over('s', ?, ?)", [outputs, options]),
            (f"SELECT {values} FROM s, range_at('s', ?, ?, NULL, s.t)", [outputs, options])]:
        same_rows(db.execute(query, arguments).fetchall(), want, f"{before} in {name}: {query}")
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]
