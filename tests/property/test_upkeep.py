"""Redelivery, erasure, changed settings, RENAME and DROP, among inserts and transactions."""

from math import inf
from random import Random

from . import checks, generate, play
from .generate import seeds


def redeliver(trial):
    if trial.stream.rows:
        row = trial.rng.choice(trial.stream.rows[-40:])
        time = row.time + trial.rng.choice([0, 0, 30])
        trial.insert([(row.key, time, row.value, row.uid, row.group)])


def forget(trial):
    # Whether an erased row of an unfinished batch still moves the clock is not promised.
    keys = {row.key for row in trial.stream.rows} | {"unseen"}
    trial.forget(trial.rng.choice(sorted(keys - {row.key for row in trial.stream.batch})))


def alter_retention(trial):
    # The oracle keeps no neighbours past their expiry, so it cannot follow such a view there.
    if any(bounds.before == inf > bounds.rows_before
           for watched in trial.state.views.values() for bounds in watched.view.bounds):
        return
    needed = trial.retention_needed()
    choices = [inf, 500] if needed == inf else [inf, max(0, needed - 1), needed, needed + 40]
    retention = trial.rng.choice(choices)
    # With less than key_lag, a key's clock would expire with its rows.
    if not needed <= retention < trial.stream.options.get("key_lag", 0):
        trial.alter({"retention": retention})


def alter_keep_dropped(trial):
    trial.alter({"keep_dropped": trial.rng.choice([0, 2, 10, inf])})


def rename(trial):
    name = trial.rng.choice([None, *trial.state.views])
    if name:
        trial.rename_view(name)
    else:
        trial.rename_stream()


def drop_view(trial):
    if len(trial.state.views) > 1:
        trial.drop_view(trial.rng.choice(list(trial.state.views)))


def drop_stream_and_roll_back(trial):
    trial.save()
    trial.run(f"DROP TABLE {trial.name}")
    if len(trial.saved) > 1:
        trial.roll_back_to(len(trial.saved) - 1)
    else:
        trial.roll_back()


UPKEEP = play.EVERYDAY | {
    redeliver: 3, forget: 2, alter_retention: 2, alter_keep_dropped: 0.5, rename: 2,
    drop_view: 1, play.create_view: 1.5, drop_stream_and_roll_back: 0.5,
}


def drop_everything(trial):
    """Views outlive their stream, and the last DROP leaves only the sinks."""
    names = [trial.name, *trial.state.views]
    trial.rng.shuffle(names)
    for name in names:
        trial.run(f"DROP TABLE {name}")
        trial.state.views.pop(name, None)
        play.change_connection(trial)
        for view in trial.state.views:
            checks.check_view_rows(trial, view)
    trial.expect("SELECT name FROM sqlite_schema WHERE name NOT LIKE 'sink%'", [])
    assert not list(trial.path.parent.glob("*-rangeover*"))


def run_for_months(rng, folder, count, sizes):
    with play.start(rng, folder, generate.some_of(rng, unique=["id", "id", None])) as trial:
        rows = generate.rows(rng, count, rng.choice(["sorted", "late", "very late", "tied"]))
        play.play(trial, rows, sizes, UPKEEP)
        drop_everything(trial)


@seeds(60)
def test_short_stream(seed, tmp_path):
    run_for_months(Random(seed), tmp_path, 70, [1, 1, 2, 6])


@seeds(10)
def test_long_stream(seed, tmp_path):
    run_for_months(Random(seed), tmp_path, 700, [1, 4, 25, 80])
