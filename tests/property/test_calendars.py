"""Windows of days, weeks, months and hours in a time zone, against Python's own calendar."""

from collections import defaultdict
from datetime import datetime, timedelta, timezone
from random import Random
from zoneinfo import ZoneInfo

from .compare import same_rows
from .generate import seeds

# Among them are a change of half an hour, changes at midnight, and a day that never came.
ZONES = [None, "Europe/Paris", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu",
         "America/Sao_Paulo", "America/Havana", "Pacific/Apia"]
STARTS = ["1969-12-20", "1966-03-20", "2011-12-24", "2017-10-10", "2018-02-10", "2024-02-25",
          "2024-10-20", "2050-03-08"]
UNITS = {"hour": ("hours", 1), "day": ("days", 1), "week": ("days", 7), "month": ("months", 1),
         "quarter": ("months", 3), "year": ("months", 12)}


def later(origin, amount, kind, zone):
    """A local time that never came is the moment of the change; a repeated one is the first."""
    if kind == "hours":
        return origin.replace(tzinfo=zone).astimezone(timezone.utc) + timedelta(hours=amount)
    years, month = divmod(origin.month - 1 + amount, 12)
    local = (origin + timedelta(days=amount) if kind == "days" else
             origin.replace(year=origin.year + years, month=month + 1))
    return local.replace(tzinfo=zone).astimezone(timezone.utc)


class Grid:
    def __init__(self, rng):
        unit = rng.choice(["day", "day", *UNITS])
        self.kind, length = UNITS[unit]
        every = rng.choice([1, 1, 2, 5]) * (18 if unit == "hour" else 1)
        size = rng.choice([every, every, every + 1, 1])
        self.every, self.size = every * length, size * length
        self.options = f"every = {every} {unit}s, size = {size} {unit}s"
        self.origin = datetime(2000, 1, 1 if self.kind == "months" else 3)
        if rng.random() < 0.4:
            self.origin = datetime(rng.choice([1990, 2031]), 4, rng.choice([1, 6]), 9, 30)
            self.options += f", origin = '{self.origin}'"

    def windows(self, time, zone):
        hours = (time.replace(tzinfo=None) - self.origin) / timedelta(hours=1)
        near = int(hours / {"hours": 1, "days": 24, "months": 730.485}[self.kind]) // self.every
        for index in range(near - 5, near + 4):
            start, end = (later(self.origin, index * self.every + more, self.kind, zone)
                          for more in (0, self.size))
            if start <= time < end:
                yield start, end


def random_times(rng, count):
    now = datetime.fromisoformat(rng.choice(STARTS)).replace(tzinfo=timezone.utc)
    steps = rng.choice([[1, 2, 8, 30], [1, 2, 200, 3000]])
    for _ in range(count):
        now += timedelta(minutes=15 * rng.choice(steps))
        yield now - timedelta(microseconds=rng.choice([0, 0, 1]))


@seeds(60)
def test_windows(seed, db):
    rng = Random(seed)
    name, grid, times = rng.choice(ZONES), Grid(rng), list(random_times(rng, 120))
    zone = ZoneInfo(name or "UTC")
    stream = f"time = at, time_zone = '{name}'" if name else "time = at"
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING range_stream(at TEXT, x, max_future = unbounded, {stream});
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, sum(x) AS total, {grid.options});
        CREATE TABLE plain(at TEXT, x)""")
    members = defaultdict(list)
    for x, time in rng.sample(list(enumerate(times)), len(times)):
        for table in "s", "plain":
            db.execute(f"INSERT INTO {table} VALUES (?, ?)", (time.isoformat(), x))
        for window in grid.windows(time, zone):
            members[window].append(x)

    def written(time):
        return str(time.astimezone(zone) if name else time.replace(tzinfo=None))

    want = [(written(start), written(end), len(found), sum(found))
            for (start, end), found in sorted(members.items())]
    query = "SELECT window_start, window_end, n, total FROM v ORDER BY _time, _end"
    same_rows(db.execute(query).fetchall(), want, f"{grid.options} in {name}")
    query = ("SELECT time, value, value2 FROM range_over('plain', 'count(*), sum(x)', ?) "
             "ORDER BY _end, range_time(time)")
    same_rows(db.execute(query, [f"{stream}, {grid.options}"]).fetchall(),
              [(start, *values) for start, _, *values in want], f"{grid.options} on a table")
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]
