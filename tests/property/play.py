"""Feeds rows to a trial, mixed at random with other operations."""

from math import inf

from . import checks, generate, oracle
from .trial import Trial


def start(rng, folder, extra_options={}):
    """A stream with up to three views, and often the least retention that they allow."""
    options = generate.stream_options(rng) | extra_options
    expires = options.get("key_lag") != inf and rng.random() < 0.45
    stream = oracle.Stream(options)
    views = [generate.view_within(rng, stream, 400 if expires else inf)
             for _ in range(rng.randint(1, 3))]
    if expires:
        needed = max(oracle.View(view).retention_needed(stream) for view in views)
        options["retention"] = needed + rng.choice([0, 0, 25])
    trial = Trial(rng, folder, options)
    for i, view in enumerate(views):
        trial.create_view(view, with_sink=i == 0 and rng.random() < 0.5)
    return trial


def play(trial, rows, sizes, operations):
    """Inserts the rows in statements of these sizes. `operations` gives each one's weight."""
    rng, done = trial.rng, 0
    while done < len(rows):
        statement = rows[done:done + rng.choice(sizes)]
        done += len(statement)
        if rng.random() < 0.05:
            trial.fail_to_insert(statement)
        trial.insert(statement)
        while rng.random() < 0.55:
            rng.choices(list(operations), operations.values())[0](trial)
    if trial.saved:
        trial.commit()
    checks.check_everything(trial)


def save(trial):
    trial.save()


def end_savepoint(trial):
    if len(trial.saved) > 1:
        end = trial.rng.choice([trial.roll_back_to, trial.roll_back_to, trial.release])
        end(trial.rng.randrange(1, len(trial.saved)))


def end_transaction(trial):
    if trial.saved:
        trial.rng.choice([trial.commit] * 4 + [trial.roll_back])()


def change_connection(trial):
    if not trial.saved:
        trial.rng.choice([trial.switch, trial.switch, trial.reopen])()


def read_from_other_connection(trial):
    """It must see the state at BEGIN. Only in WAL mode can it read whatever the writer holds."""
    if trial.saved and trial.db.execute("PRAGMA journal_mode").fetchone() == ("wal",):
        uncommitted, trial.state = trial.state, trial.saved[0]
        trial.switch()
        check(trial)
        trial.switch()
        trial.state = uncommitted


def advance(trial):
    if trial.stream.clock > -inf:
        trial.advance(generate.clamp(trial.stream.clock + trial.rng.choice([-3, 0, 1, 4, 20])))


def flush(trial):
    trial.flush()


def ignore_bad_row(trial):
    trial.insert([("a", None, 1, None)], "INSERT OR IGNORE")


def create_view(trial):
    retention = trial.stream.options.get("retention", inf)
    options = generate.view_within(trial.rng, trial.stream, retention)
    if options and len(trial.state.views) < 4:
        trial.create_view(options, with_sink=trial.rng.random() < 0.3)


def check(trial):
    trial.rng.choice(checks.CHECKS)(trial)


EVERYDAY = {
    save: 5, end_savepoint: 4, end_transaction: 5, change_connection: 4, check: 5,
    read_from_other_connection: 1, advance: 1.5, flush: 0.5, ignore_bad_row: 0.5, create_view: 0.7,
}
