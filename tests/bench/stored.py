"""A fleet's readings, and results made of them, in each engine's own storage: their bytes, the time
to read them, and the time to compute on them. Every question is answered by a count and a sum."""

import csv
import os
import random
import statistics
import tempfile
from collections import defaultdict
from contextlib import closing
from importlib.util import find_spec
from math import fsum
from pathlib import Path
from time import perf_counter

from support import connect

from .isolate import run_isolated
from .reference import SlidingRange, require_same
from .tables import NO_FIGURE, Cell, comparison, figure, time_cells

START, MINUTE, HOUR = 1_709_251_200_000, 60_000, 3_600_000
ROUNDS, EVERY, BEFORE = 1440, 10_000, 10 * MINUTE
SENSOR, SINCE, UNTIL = "sensor/building/0007", START + HOUR, START + 2 * HOUR - 1
FOUR = "count(*) AS n, avg(v) AS mean, min(v) AS low, max(v) AS high"
LEAST_TRIAL_SECONDS = 0.02

TABLES = {"readings": "A reading", "minutes": "A window of a minute", "rolling": "A row's result"}

# A table, the column that is summed, and whether only one sensor and only one hour are wanted.
READS = {
    "All readings": ("readings", "v", False, False),
    "An hour of readings": ("readings", "v", False, True),
    "One sensor's hour of readings": ("readings", "v", True, True),
    "All windows": ("minutes", "high", False, False),
    "One sensor's hour of windows": ("minutes", "high", True, True),
    "All rows' results": ("rolling", "high", False, False),
    "One sensor's hour of rows' results": ("rolling", "high", True, True),
}
COMPUTED = ("Hourly windows", "Ten minutes before each row", "One sensor's hour, by the minute")


def readings(sensors):
    """Each sensor has its own phase, up to 50 ms of jitter, and a value that walks in tenths."""
    draw, rows = random.Random(1), []
    for sensor in range(sensors):
        phase, tenths = draw.randrange(EVERY - 50), draw.randrange(150, 300)
        for start in range(START + phase, START + ROUNDS * EVERY, EVERY):
            tenths += draw.choice((-2, -1, 0, 0, 1, 2))
            rows.append((f"sensor/building/{sensor:04}", start + draw.randrange(50), tenths / 10))
    return sorted(rows, key=lambda row: row[1])


# The right answers. A result is its key, its time, and its four outputs.

def windows_of(rows, length):
    groups = defaultdict(list)
    for key, time, value in rows:
        groups[key, time - time % length].append(value)
    return [(*window, len(values), statistics.fmean(values), min(values), max(values))
            for window, values in groups.items()]


def rolling_of(rows):
    ranges = defaultdict(SlidingRange)
    for key, time, value in rows:
        ranges[key].add(time, value)
        ranges[key].drop_before(time - BEFORE)
        count, _, *others = ranges[key].outputs()
        yield key, time, count, *others


def chosen(rows, one_sensor, one_hour):
    return [row for row in rows
            if (row[0] == SENSOR or not one_sensor) and (SINCE <= row[1] <= UNTIL or not one_hour)]


def right_answers(rows):
    tables = {"readings": rows, "minutes": windows_of(rows, MINUTE),
              "rolling": list(rolling_of(rows))}
    found = {name: [row[-1] for row in chosen(tables[table], *wanted)]
             for name, (table, _, *wanted) in READS.items()}
    for name, results in zip(COMPUTED, (windows_of(rows, HOUR), tables["rolling"],
                                        chosen(tables["minutes"], True, True))):
        found[name] = [fsum(result[2:]) for result in results]
    return ({table: len(each) for table, each in tables.items()},
            {name: (len(values), fsum(values)) for name, values in found.items()})


# Each of these stores the three tables in turn. It returns the bytes that its folder had after
# each, and a function for each question.

def bytes_in(folder):
    return sum(512 * path.stat().st_blocks for path in folder.iterdir())


def bytes_in_use(db):
    return db.execute("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
                      "pragma_freelist_count, pragma_page_size").fetchall()[0][0]


def sql_questions(db, window_time, computed):
    def read(table, column, one_sensor, one_hour):
        time = window_time if table == "minutes" else "t"
        terms = [f"k = '{SENSOR}'"] * one_sensor
        terms += [f"{time} BETWEEN {SINCE} AND {UNTIL}"] * one_hour
        return f"SELECT count(*), sum({column}) FROM {table} WHERE {' AND '.join(terms) or 'true'}"

    queries = {name: read(*parts) for name, parts in READS.items()} | dict(zip(COMPUTED, computed))
    return {name: lambda sql=sql: db.execute(sql).fetchall()[0] for name, sql in queries.items()}


def in_rangeover(folder, source, sensors):
    def open_database():
        db = connect(folder / "fleet.db")
        db.executescript("PRAGMA journal_mode = wal; PRAGMA synchronous = normal")
        return db

    with closing(open_database()) as db, open(source, newline="") as file:
        db.execute("CREATE VIRTUAL TABLE readings USING range_stream(k TEXT, t INTEGER, v REAL, "
                   "key = k, time = t, unit = ms)")
        rows = [(key, int(time), float(value)) for key, time, value in list(csv.reader(file))[1:]]
        for start in range(0, len(rows), sensors):
            db.execute("BEGIN")
            db.executemany("INSERT INTO readings VALUES (?, ?, ?)", rows[start:start + sensors])
            db.execute("COMMIT")
    sizes = [bytes_in(folder)]
    for name, shape in ("minutes", "every = 1 minute"), ("rolling", "before = 10 minutes"):
        with closing(open_database()) as db:
            before = bytes_in_use(db)  # not the file's size, as the view fills free pages first
            db.execute(f"CREATE VIRTUAL TABLE {name} USING range_view(readings, {FOUR}, {shape})")
            sizes.append(sizes[-1] + bytes_in_use(db) - before)
    over = ("SELECT count(*), sum(value + value2 + value3 + value4) "
            f"FROM range_over('readings', '{FOUR}', '{{}}')")
    return sizes, sql_questions(open_database(), "window_start", [
        over.format("every = 1 hour"), over.format("before = 10 minutes"),
        over.format("every = 1 minute")
        + f" WHERE key = '{SENSOR}' AND time BETWEEN {SINCE} AND {UNTIL}"])


def in_duckdb(folder, source, _):
    import duckdb

    def open_database():
        db = duckdb.connect(str(folder / "fleet.duckdb"), config={"threads": 1})
        db.execute("SET enable_progress_bar = false")
        return db

    def windows(length, where="true"):
        return (f"SELECT k, t - t % {length} AS start, {FOUR} FROM readings WHERE {where} "
                "GROUP BY k, start")

    rolling = (f"SELECT k, t, {FOUR.replace(' AS', ' OVER w AS')} FROM readings WINDOW w AS "
               f"(PARTITION BY k ORDER BY t RANGE BETWEEN {BEFORE} PRECEDING AND CURRENT ROW)")
    sizes = []
    for name, query in zip(TABLES, (f"SELECT * FROM read_csv('{source}')",
                                    windows(MINUTE) + " ORDER BY k, start",
                                    rolling + " ORDER BY k, t")):
        with closing(open_database()) as db:
            db.execute(f"CREATE TABLE {name} AS {query}")
        sizes.append(bytes_in(folder))
    return sizes, sql_questions(open_database(), "start", [
        f"SELECT count(*), sum(n + mean + low + high) FROM ({query})" for query in (
            windows(HOUR), rolling,
            windows(MINUTE, f"k = '{SENSOR}' AND t BETWEEN {SINCE} AND {UNTIL}"))])


def in_polars(folder, source, _, in_memory=False):
    os.environ["POLARS_MAX_THREADS"] = "1"  # read on import
    import polars as pl

    k, t, v = map(pl.col, "ktv")
    four = {"n": pl.len(), "mean": v.mean(), "low": v.min(), "high": v.max()}

    def windows(rows, length):
        return rows.group_by(k, t - t % length).agg(**four)

    def rolling(rows):
        return rows.rolling("t", period=f"{BEFORE}i", closed="both", group_by="k").agg(**four)

    def narrowed(rows, one_sensor, one_hour):
        rows = rows.filter(k == SENSOR) if one_sensor else rows
        return rows.filter(t.is_between(SINCE, UNTIL)) if one_hour else rows

    rows, tables, sizes = pl.read_csv(source).lazy(), {}, []
    for name, query in zip(TABLES, (rows, windows(rows, MINUTE).sort(k, t),
                                    rolling(rows).sort(k, t))):
        frame, path = query.collect().rechunk(), folder / f"{name}.parquet"
        frame.write_parquet(path)
        tables[name] = frame.lazy() if in_memory else pl.scan_parquet(path)
        sizes.append(bytes_in(folder))
    rows = tables["readings"]
    queries = {name: narrowed(tables[table], *wanted).select(pl.len(), pl.col(column).sum())
               for name, (table, column, *wanted) in READS.items()}
    for name, query in zip(COMPUTED, (windows(rows, HOUR), rolling(rows),
                                      windows(narrowed(rows, True, True), MINUTE))):
        queries[name] = query.select(pl.len(), pl.sum_horizontal(*four).sum())
    return (None if in_memory else sizes,
            {name: lambda query=query: query.collect().row(0) for name, query in queries.items()})


def in_polars_memory(*arguments):
    return in_polars(*arguments, in_memory=True)


ENGINES = {"rangeover": ("sqlite3", in_rangeover), "DuckDB": ("duckdb", in_duckdb),
           "Polars, Parquet": ("polars", in_polars),
           "Polars, in memory": ("polars", in_polars_memory)}


def seconds_for(ask):
    start, count = perf_counter(), 0
    while count == 0 or perf_counter() - start < LEAST_TRIAL_SECONDS:
        ask()
        count += 1
    return (perf_counter() - start) / count


def measure(engine, run, source, sensors, answers):
    """The bytes of each table, and the seconds for each question once it has been asked before."""
    with tempfile.TemporaryDirectory(dir=run.folder) as folder:
        sizes, questions = ENGINES[engine][1](Path(folder), source, sensors)
        seconds = {}
        for name, ask in questions.items():
            require_same(f"{engine}, {name}", ask(), answers[name])
            seconds[name] = statistics.median(seconds_for(ask) for _ in range(run.repeats))
    return sizes and [after - before for before, after in zip([0, *sizes], sizes)], seconds


def size_cell(size):
    return Cell(size, f"{figure(size)} B")


def stored(run):
    sensors, source = run.scaled(500), run.folder / "readings.csv"
    rows = readings(sensors)
    counts, answers = right_answers(rows)
    with open(source, "w", newline="") as file:
        csv.writer(file).writerows([("k", "t", "v"), *rows])
    sizes, seconds = zip(*(
        run_isolated(measure, engine, run, source, sensors, answers)[0] if find_spec(module)
        else (None, {}) for engine, (module, _) in ENGINES.items()))

    def times(corner, names):
        return comparison(corner, ENGINES, {
            name: time_cells([each.get(name) for each in seconds], seconds[0][name])
            for name in names})

    disk = {label: [size_cell(each[i] / counts[table]) if each else NO_FIGURE
                    for each in sizes[:-1]]
            for i, (table, label) in enumerate(TABLES.items())}
    return [comparison("Bytes on disk", list(ENGINES)[:-1], disk), times("Reading", READS),
            times("Computing from the readings", COMPUTED)]
