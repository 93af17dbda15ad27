"""Everything that can be read from a trial's database, compared with the oracle."""

from collections import Counter
from math import inf
from operator import itemgetter

from . import generate, oracle
from .outputs import OF_RANGE, Outputs
from .trial import literal

REASONS = ["invalid", "null_key", "null_value", "duplicate", "late", "expired"]


def quoted(options):
    return "'" + generate.spell(options).replace("'", "''") + "'"


def clock_value(clock):
    return None if clock == -inf else clock


def check_stats(trial, name, want):
    names = ", ".join(map(literal, want))
    trial.expect(f"SELECT name, value FROM range_stats('{name}') WHERE name IN ({names}) "
                 "ORDER BY name", sorted(want.items()))


def check_stream(trial):
    stream = trial.stream
    retained = stream.retained()
    trial.expect(f"SELECT rowid, k, t, v, id, _time FROM {trial.name} ORDER BY rowid",
                 [(row.rowid, row.key, row.time, row.value, row.uid, row.time) for row in retained])
    trial.expect(
        "SELECT anchor, reason, clock, row ->> 'k', row ->> 'v' "
        f"FROM range_dropped('{trial.name}')",
        [(row.rowid, reason, clock_value(clock), row.key, row.value)
         for row, reason, clock in stream.dropped])
    counted = ["accepted"] + ["dropped_" + reason for reason in REASONS]
    check_stats(trial, trial.name, {name: stream.counts[name] for name in counted}
                | {"clock": clock_value(stream.clock), "retained": len(retained)})


def check_view_rows(trial, name):
    """A scan, then each kind of look-up. Returns the oracle's results."""
    watched = trial.state.views[name]
    results = watched.view.results(trial.stream)
    query = f"SELECT rowid, k, t, _status, {watched.outputs.names} FROM {name}"
    want = [(anchor.rowid, anchor.key, anchor.time, status, *watched.outputs.of(anchor, rows))
            for anchor, status, rows in results if status in oracle.SHOWN]
    for anchor, _, _ in trial.rng.sample(results, min(2, len(results))):
        trial.expect(f"{query} WHERE rowid = {anchor.rowid}",
                     [row for row in want if row[0] == anchor.rowid])
        trial.expect(f"{query} WHERE k = '{anchor.key}' AND t >= {anchor.time} ORDER BY rowid",
                     [row for row in want if row[1] == anchor.key and row[2] >= anchor.time])
        if "unique" in trial.stream.options and anchor.uid:
            rowids = {row.rowid for row in trial.stream.rows if row.uid == anchor.uid}
            trial.expect(f"{query} WHERE id = '{anchor.uid}' ORDER BY rowid",
                         [row for row in want if row[0] in rowids])
    trial.expect(query + " ORDER BY rowid", want)
    return results


def check_views(trial):
    for name, watched in trial.state.views.items():
        counts = Counter(result.status for result in check_view_rows(trial, name))
        counts["past_cutoff"] += watched.untraceable
        statuses = ["pending", "open", "final", "past_cutoff", "error"]
        check_stats(trial, name, {status: counts[status] for status in statuses})


def range_over_rows(results, outputs):
    return [(anchor.rowid, anchor.key, anchor.time, status,
             *(outputs.of(anchor, rows) if status in oracle.SHOWN else outputs.nulls))
            for anchor, status, rows in results if status != "removed"]


def check_range_over(trial):
    rng, stream = trial.rng, trial.stream
    options, outputs = generate.view_options(rng, stream), Outputs(rng)
    results = oracle.View(options, stream.line_if_rows_expired()).results(stream)
    want = range_over_rows(results, outputs)
    query = (f"SELECT anchor, key, time, status, {outputs.columns} "
             f"FROM range_over('{trial.name}', '{outputs.text}', {quoted(options)})")
    trial.expect(query, want)
    for rowid in rng.choices(range(stream.last_rowid + 2), k=4):
        trial.expect(f"{query} WHERE anchor = {rowid}", [row for row in want if row[0] == rowid])
    for anchor in rng.sample(stream.rows, min(1, len(stream.rows))):
        trial.expect(f"{query} WHERE key = '{anchor.key}'",
                     [row for row in want if row[1] == anchor.key])


def random_points(rng, stream):
    """Often in order of key or time, since a join then slides one window along them."""
    rows = rng.sample(stream.rows, min(rng.choice([5, 40]), len(stream.rows)))
    points = [(row.key, generate.clamp(row.time + rng.choice([0, 0, 1, -1, 20]))) for row in rows]
    order = rng.choice([None, itemgetter(1), itemgetter(0, 1)])
    if order:
        points.sort(key=order, reverse=rng.random() < 0.2)
    for odd in (None, 0), ("a", None), ("unseen", 0):
        points.insert(rng.randint(0, len(points)), odd)
    return points


def check_range_at(trial):
    rng, stream = trial.rng, trial.stream
    options, outputs = generate.bounds(rng), Outputs(rng, OF_RANGE)
    points = random_points(rng, stream)
    ranges = [oracle.range_at(stream, options, key, time) for key, time in points]
    values = ", ".join(f"({literal(key)}, {literal(time)})" for key, time in points)
    trial.expect(
        f"SELECT status, {outputs.columns} FROM (VALUES {values}), "
        f"range_at('{trial.name}', '{outputs.text}', {quoted(options)}, column1, column2)",
        [("expired", *outputs.nulls) if rows is None else ("ok", *outputs.of(None, rows))
         for rows in ranges])


CHECKS = [check_views, check_stream, check_range_over, check_range_at]


def check_everything(trial):
    for check in CHECKS:
        check(trial)
    for name in trial.name, *trial.state.views:
        trial.expect(f"SELECT range_check('{name}')", [("ok",)])
