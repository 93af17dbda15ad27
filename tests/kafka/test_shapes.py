"""Each kind of view publishes the same, wherever commits fall and whoever replays it."""

import json
import random

import pytest

COLUMNS = "id INTEGER, sym TEXT, at INTEGER, x INTEGER"
OPTIONS = "key = sym, time = at, grace = 20"
STREAMS = {
    "streams": f"""
        CREATE VIRTUAL TABLE trades USING range_stream({COLUMNS}, {OPTIONS}, key_lag = 10);
        CREATE VIRTUAL TABLE quotes USING range_stream({COLUMNS}, {OPTIONS}, unique = id);""",
    "source": f"""
        CREATE VIRTUAL TABLE trades USING range_stream({COLUMNS}, {OPTIONS});
        CREATE TABLE quotes({COLUMNS}, PRIMARY KEY(id));
        CREATE VIRTUAL TABLE followed USING range_stream(source = quotes, {OPTIONS});""",
}
VIEWS = """
CREATE VIEW input(kind, id, sym, at, x) AS SELECT 0, 0, 0, 0, 0 WHERE 0;
CREATE TRIGGER route INSTEAD OF INSERT ON input BEGIN
  INSERT INTO trades SELECT NEW.id, NEW.sym, NEW.at, NEW.x WHERE NEW.kind = 'trade';
  INSERT INTO quotes SELECT NEW.id, NEW.sym, NEW.at, NEW.x WHERE NEW.kind = 'quote';
  UPDATE quotes SET x = NEW.x WHERE id = NEW.id AND NEW.kind = 'amend';
  DELETE FROM quotes WHERE id = NEW.id AND NEW.kind = 'cancel';
END;

CREATE TABLE hops(sym, window_start, n, total);
CREATE VIRTUAL TABLE hopping USING range_view({quotes}, every = 20, size = 60, cutoff = 5,
  count(*) AS n, sum(x) AS total, emit = final, sink = hops);
CREATE TABLE bursts(sym, window_start, window_end, n);
CREATE VIRTUAL TABLE sessions USING range_view(trades, gap = 12,
  count(*) AS n, emit = final, sink = bursts);
CREATE TABLE spreads(sym, at, spread);
CREATE VIRTUAL TABLE joined USING range_view(trades, from = {quotes}, before = 50,
  x - last(x) AS spread, emit = final, sink = spreads);

CREATE VIRTUAL TABLE bars USING range_stream(
  sym TEXT, window_start INTEGER, high INTEGER, key = sym, time = window_start, grace = 0);
CREATE VIRTUAL TABLE short USING range_view({quotes}, every = 10,
  max(x) AS high, emit = final, sink = bars);
CREATE TABLE highs(sym, window_start, n, top);
CREATE VIRTUAL TABLE long USING range_view(bars, every = 100,
  count(*) AS n, max(high) AS top, emit = final, sink = highs);
"""
STATEMENT = """INSERT INTO input
  VALUES (:value ->> 'kind', :value ->> 'id', :key, :value ->> 'at', :value ->> 'x')"""
OUTPUTS = {"hops": "sym", "bursts": "sym", "spreads": "sym", "highs": "sym"}


def messages(count):
    """Some rows are late, and a few too late. A correction names a recent id."""
    rng = random.Random(1)
    for number in range(count):
        [kind] = rng.choices(["trade", "quote", "amend", "cancel"], [8, 8, 3, 1])
        back = rng.randrange(1, 40) if kind in ("amend", "cancel") else 0
        lateness = rng.randrange(40) if rng.random() < 0.2 else 0
        row = {"kind": kind, "id": number - back, "at": number - lateness, "x": rng.randrange(99)}
        yield 0, f"s{rng.randrange(4)}", json.dumps(row)


@pytest.mark.parametrize("streams, quotes", [("streams", "quotes"), ("source", "followed")])
def test_windows_joins_chains_and_corrections_replay_alike(new_job, streams, quotes):
    schema = STREAMS[streams] + VIEWS.format(quotes=quotes)
    job = new_job(schema=schema, statement=STATEMENT, outputs=OUTPUTS)
    sent = list(messages(1500))
    job.send(sent[:500])
    job.run("a", "--commit-ms=1")
    job.send(sent[500:1000])
    assert "replaying from offset 0 to 500" in job.run("b")
    job.send(sent[1000:])
    assert "replaying from offset 500 to 1000" in job.run("a", "--commit-ms=1")

    assert job.query("SELECT count(*) FROM kafka_dead_letters") == [(0,)]
    for table, rows in job.in_one_transaction().items():
        published = [tuple(row.values()) for row in job.published(table)]
        assert len(rows) > 40, table
        assert sorted(published, key=repr) == sorted(rows, key=repr), table
