"""A lost database is rebuilt from the retained rows on, where that gives the same results."""

import json
import re

import pytest

from . import payments

MESSAGES = payments.messages(20000, 1)
RETAINING = payments.SCHEMA.replace("grace =", "retention = 500, grace =")

STREAM = """
CREATE VIRTUAL TABLE s USING range_stream(
  id INTEGER, k TEXT, at INTEGER, x INTEGER, key = k, time = at, grace = 5, retention = 60{});
CREATE TABLE out(k, y);
"""
STATEMENT = "INSERT INTO s VALUES (:value ->> 'id', :key, :value ->> 'at', :value ->> 'x')"


def row(key, at, number=None):
    return 0, key, json.dumps({"id": at if number is None else number, "at": at, "x": at * at})


def view(definition, source="s"):
    return (f"CREATE VIRTUAL TABLE v USING range_view({source}, {definition},"
            "  emit = final, sink = out);")


def lose_the_database(new_job, schema, messages):
    """Gives the job, after a worker has read some of the messages and let the first ones expire."""
    job = new_job(schema=schema, statement=STATEMENT, outputs={"out": None})
    worker = job.start("a")
    job.feed_past_checkpoint(worker, messages, 1)
    worker.stop()
    return job


def replay_starts(job, more):
    """Has a new worker read more, checks all that is published, and gives its replays' starts."""
    job.send(more)
    log = job.run("b")
    wanted = job.in_one_transaction()["out"]
    published = [tuple(each.values()) for each in job.published("out")]
    assert sorted(published, key=repr) == sorted(wanted, key=repr) != []
    return [int(offset) for offset in re.findall(r"replaying from offset (\d+)", log)]


def test_a_replay_starts_where_the_retained_rows_do(broker, new_job):
    job = new_job(schema=RETAINING)
    worker = job.start("a")
    job.feed_past_checkpoint(worker, MESSAGES, 1000, step=400)
    worker.stop()
    for state, truncate in ("b", False), ("c", True):
        start, read = job.replay_from("b" if truncate else "a"), len(job.sent)
        if truncate:
            broker.delete_records(job.topic, 0, start)
        job.send(MESSAGES[read:read + 1000])
        log = job.run(state)
        assert re.findall("replaying from.*", log) == [f"replaying from offset {start} to {read}"]
        assert "warning: partition 0: the replay" not in log
        payments.check(job)
    broker.delete_records(job.topic, 0, job.replay_from("c") + 1)
    assert "does not reach back far enough" in job.start("d").failure()


# One key is heard of at the start, and again only after the database is lost.
BUSY = [row("rare", 0)] + [row("busy", at) for at in range(1, 20000)]


def then_the_rare_key(job):
    at = len(job.sent)
    return [row("rare", at), *BUSY[at + 1:at + 100]]


@pytest.mark.parametrize("definition", [
    "sum(x) AS y, every = 10, size = 30",
    "x - lag(x) OVER (before = 20) AS y",
    "WHERE x % 3, sum(x) AS y, every = 10, HAVING y % 2",
])
def test_views_of_retained_rows_replay_from_the_checkpoint(new_job, definition):
    job = lose_the_database(new_job, STREAM.format("") + view(definition), BUSY)
    assert replay_starts(job, then_the_rare_key(job)) == [job.replay_from("a")]


def test_results_that_are_only_stored_are_rebuilt_in_full(new_job):
    stored = "CREATE VIRTUAL TABLE stored USING range_view(s, count(*), before = 20);"
    job = lose_the_database(new_job, STREAM.format("") + view("sum(x) AS y, before = 9") + stored,
                            BUSY)
    assert replay_starts(job, then_the_rare_key(job)) == [0]
    assert job.query("SELECT count(*) FROM stored", "b") == [(len(job.sent),)]


@pytest.mark.parametrize("views", [
    view("increase(x) AS y, every = 10"),
    view("x - lag(x) AS y"),
    view("count(*) AS y, every = 10, fill = 450"),
    "CREATE VIRTUAL TABLE tens USING range_view(s, count(*) AS n, every = 10);"
    + view("sum(n) AS y, every = 450", source="tens"),
], ids=["held value", "neighbour", "fill", "view on a view"])
def test_what_outlives_expiry_replays_from_the_start(broker, new_job, views):
    job = new_job(schema=STREAM.format("") + views, statement=STATEMENT, outputs={"out": None})
    worker = job.start("a")
    for _ in range(4):  # which is time for a checkpoint to expire, were one made
        job.send(BUSY[len(job.sent):][:100])
        job.settle(worker)
        worker.wait_to_report()
    worker.stop()
    assert replay_starts(job, then_the_rare_key(job)) == [0]
    broker.delete_records(job.topic, 0, 1)
    assert "must start at 0, since v " in job.start("c").failure()


def test_a_duplicate_of_an_expired_row_makes_the_replay_start_over(broker, new_job):
    """Ids below 45 come every 45, so every other one is dropped, and it matters which came first.

    They begin in two waves, so that any checkpoint falls between some row and its duplicate.
    """
    messages = []
    for at in range(10000):
        recurs = at >= 45 or at % 2
        messages += [row("k", at, 100 + at), row("k", at, at % 45 if recurs else -1 - at)]
    schema = STREAM.format(", unique = id") + view("sum(x) AS y, before = 50")
    job = lose_the_database(new_job, schema, messages)
    start = job.replay_from("a")
    assert replay_starts(job, messages[len(job.sent):][:10]) == [start, 0]
    broker.delete_records(job.topic, 0, 1)
    assert "was dropped because of one before it" in job.start("c").failure()
