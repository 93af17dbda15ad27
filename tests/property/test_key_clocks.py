"""Streams with a key_lag, whose clocks a rollback moves back."""

from math import inf
from random import Random

from support import connect

from . import checks, definitions, generate, play
from .corrections import CORRECTIONS
from .generate import seeds

KINDS = [definitions.plain, definitions.grid, definitions.sessions]


def look_ahead(trial):
    """Reads the keys' clocks under a later clock of the stream, which is then taken back."""
    if trial.stream.clock == -inf:
        return
    if not trial.saved:
        play.change_connection(trial)  # so that it has to look the clocks up
    trial.save()
    trial.advance(trial.stream.clock + trial.rng.choice([5, 30, 100]))
    checks.check_views(trial)
    if len(trial.saved) > 1:
        trial.roll_back_to(len(trial.saved) - 1)
    else:
        trial.roll_back()
    if trial.rng.random() < 0.5:
        checks.check_views(trial)


@seeds(25)
def test_rollbacks(seed, tmp_path):
    rng = Random(seed)
    operations = play.EVERYDAY | CORRECTIONS | {look_ahead: 8}
    with play.start(rng, tmp_path, {"key_lag": rng.choice([7, 25, 40])}, KINDS) as trial:
        play.play(trial, generate.rows(rng, 50), [1, 2, 7], operations)


def test_an_advance_that_is_rolled_back_leaves_a_key_its_own_clock(tmp_path):
    db = connect(tmp_path / "keys.db")
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, key = k, time = t,
            grace = 20, retention = 94, key_lag = 25);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n,
            before = 40, after = 9, delay = 7);
        INSERT INTO s VALUES ('a', 149), ('b', 164), ('a', 169), ('a', 171), ('a', 171), ('a', 152);
        BEGIN; INSERT INTO s VALUES ('a', 192); ROLLBACK;
        BEGIN; SELECT range_advance('s', 232); SELECT * FROM v; ROLLBACK""")
    assert db.execute("SELECT t, n FROM v").fetchall() == [(149, 2), (152, 2)]


def test_a_scan_keeps_the_clocks_that_it_began_with(tmp_path):
    db = connect(tmp_path / "keys.db")
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(k INTEGER, t INTEGER, key = k, time = t,
            key_lag = 25);
        CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 9, delay = 7);
        WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 399)
        INSERT INTO s SELECT i / 2, 100 + i % 2 * 10 FROM n""")
    db = connect(tmp_path / "keys.db")
    scan = db.execute("SELECT k, t FROM v")
    db.execute("SELECT range_advance('s', 500)").fetchall()
    assert [row for row in scan if row[1] == 100] == [(k, 100) for k in range(200)]
