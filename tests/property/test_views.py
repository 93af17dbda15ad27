"""Many ranges, other keys, windows, sessions and joins, with and without corrections."""

from random import Random

import pytest

from . import checks, definitions, generate, play
from .corrections import CORRECTIONS
from .generate import INT64_MAX, INT64_MIN, seeds
from .test_upkeep import alter_retention, drop_view, forget, rename
from .trial import Trial

KINDS = {
    "plain": [definitions.plain],
    "ranges": [definitions.many_ranges],
    "windows": [definitions.grid],
    "sessions": [definitions.sessions],
    "joins": [definitions.join],
    "mixed": [definitions.many_ranges, definitions.grid, definitions.sessions, definitions.join],
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def start(rng, folder, kind, **more):
    return play.start(rng, folder, generate.some_of(rng, unique=["id", None]), KINDS[kind], **more)


@seeds(6)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "plain"])
def test_inserts(seed, kind, tmp_path):
    rng = Random(f"{kind} {seed}")
    with start(rng, tmp_path, kind) as trial:
        rows = generate.rows(rng, rng.choice([15, 50, 90]), start=rng.choice([0, -70, 10**12]))
        play.play(trial, rows, [1, 1, 1, 2, 7], play.EVERYDAY)


@seeds(14)
@every_kind
def test_corrections(seed, kind, tmp_path):
    rng = Random(f"corrected {kind} {seed}")
    with start(rng, tmp_path, kind) as trial:
        rows = generate.rows(rng, rng.choice([15, 50, 90]), start=rng.choice([0, -70, 10**12]))
        play.play(trial, rows, [1, 1, 1, 2, 7], play.EVERYDAY | CORRECTIONS)


@seeds(3)
@every_kind
def test_long_stream(seed, kind, tmp_path):
    rng = Random(f"long {kind} {seed}")
    with start(rng, tmp_path, kind) as trial:
        play.play(trial, generate.rows(rng, 500), [1, 3, 20, 60, 150], play.EVERYDAY | CORRECTIONS)


@seeds(10)
@every_kind
def test_expiry_and_new_views(seed, kind, tmp_path):
    rng = Random(f"expiring {kind} {seed}")
    upkeep = {play.create_view: 4, drop_view: 2, alter_retention: 1, rename: 1}
    with start(rng, tmp_path, kind, expiring=0.9) as trial:
        rows = generate.rows(rng, 120, rng.choice(["sorted", "late", "very late"]))
        play.play(trial, rows, [1, 2, 7, 15], play.EVERYDAY | CORRECTIONS | upkeep)


@seeds(4)
@pytest.mark.parametrize("kind", ["ranges", "sessions", "joins"])
def test_times_at_the_ends_of_64_bits(seed, kind, tmp_path):
    rng = Random(f"ends {kind} {seed}")
    low, high = (generate.rows(rng, 25, start=start) for start in (INT64_MIN + 1, INT64_MAX - 50))
    with start(rng, tmp_path, kind) as trial:
        rows = rng.choice([low, high, low[:15] + high + low[15:]])
        play.play(trial, rows, [1, 2, 7], play.EVERYDAY)


@seeds(1)
def test_stream_longer_than_a_run(seed, tmp_path):
    """Long enough that the ordinary build, too, reads corrected rows from the buffer."""
    rng = Random(seed)
    with Trial(rng, tmp_path, {}) as trial:
        trial.create_stream("q", {})
        for options in ({"key": ("g",), "before": 9, "after": -2, "cutoff": 50},
                        {"every": 3000, "size": 7000}, {"gap": 10, "cutoff": 50, "key": ()},
                        {"from": "q", "rows_before": 3, "cutoff": 50}):
            trial.create_view(options)
        for part in range(2):
            for trial.role in "s", "q":
                trial.insert(generate.rows(rng, 2200, "very late", start=6000 * part))
                for correct in rng.choices(list(CORRECTIONS), k=6):
                    correct(trial)
                play.change_connection(trial)
        checks.check_views(trial)
        trial.expect("SELECT range_check('s')", [("ok",)])


def erase(trial):
    """With secure_delete a sink is told at once, so a longer transaction would tell it twice."""
    # The oracle cannot tell which frozen results are computed again, and so lose deleted rows.
    if any(stream.deleted for stream in trial.state.streams.values()):
        if trial.saved:
            return
        for name, watched in list(trial.state.views.items()):
            trial.drop_view(name)
            trial.create_view({option: value for option, value in watched.view.options.items()
                               if not option.startswith("sink")}, bool(watched.sink))
    secure = not trial.saved and trial.rng.random() < 0.5
    trial.run(f"PRAGMA secure_delete = {secure}")
    forget(trial)


@seeds(8)
@every_kind
def test_erasure(seed, kind, tmp_path):
    """Views on other keys, and joins, are recomputed without the rows, so none may have expired."""
    rng = Random(f"erased {kind} {seed}")
    with start(rng, tmp_path, kind, expiring=0) as trial:
        operations = play.EVERYDAY | CORRECTIONS | {erase: 3}
        play.play(trial, generate.rows(rng, 60), [1, 2, 7], operations)
