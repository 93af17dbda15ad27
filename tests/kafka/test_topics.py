"""The input grows or is made again, and Kafka forgets the group."""

import json

import pytest

from . import payments
from .broker import wait_for

LONG_SESSION = "-Xsession.timeout.ms=200000"
COUNTING = {
    "schema": """
        CREATE VIRTUAL TABLE s USING range_stream(k TEXT, at INTEGER, key = k, time = at);
        CREATE TABLE counts(k, at, n);
        CREATE VIRTUAL TABLE v USING range_view(s,
          count(*) AS n, before = 100, emit = once, sink = counts);""",
    "statement": "INSERT INTO s VALUES (:key, :value)", "outputs": {"counts": "k"}}


def rows(times, partitions, keys=40):
    return [(key % partitions, f"k{key}", str(at)) for at in times for key in range(keys)]


def counts(job, at):
    return sorted(row["n"] for row in job.published("counts") if row["at"] == at)


@pytest.mark.parametrize("running", [True, False], ids=["under a worker", "between workers"])
def test_added_partitions_stop_the_group_until_they_are_accepted(broker, new_job, running):
    job = new_job(partitions=2, **COUNTING)
    job.send(rows(range(5), 2))
    worker = job.start("a")
    job.settle(worker)
    if not running:
        worker.stop()
    broker.add_partitions(job.topic, 3)
    job.partitions, job.producer = 3, broker.producer()
    job.observer.list_topics(job.topic)
    job.send(rows([5], 3))
    error = (worker if running else job.start("b")).failure()
    assert "has grown from 2 to 3 partitions" in error and "--accept-partitions 3" in error
    assert "has grown" in job.start("a", "--accept-partitions=4").failure()
    assert len(job.published("counts")) == 200

    assert "starts its ranges afresh" in job.run("a", "--accept-partitions=3")
    stayed = sum(key % 2 == key % 3 for key in range(40))
    assert counts(job, 5) == [1] * (40 - stayed) + [6] * stayed
    job.send(rows([6], 3))
    assert "has grown" not in job.run("b")
    assert counts(job, 6) == [2] * (40 - stayed) + [7] * stayed


def test_partitions_may_be_added_before_the_first_message(broker, new_job):
    job = new_job(**COUNTING)
    worker = job.start("a", LONG_SESSION)
    job.settle(worker)
    worker.wait_to_report()
    worker.kill()
    broker.add_partitions(job.topic, 2)
    job.partitions = 2
    job.observer.list_topics(job.topic)
    job.producer = broker.producer()
    job.send(rows(range(2), 2))
    job.run("a", LONG_SESSION)
    assert counts(job, 1) == [2] * 40


def make_again(job, messages):
    job.broker.delete_topic(job.topic)
    job.broker.create_topics({job.topic: job.partitions})
    wait_for(lambda: job.committed() == [0], "the group's offset to go with the topic")
    job.producer = job.broker.producer()
    job.send(messages)


@pytest.mark.parametrize("length", [5, 30], ids=["shorter", "longer"])
@pytest.mark.parametrize("running", [True, False], ids=["under a worker", "between workers"])
def test_a_topic_that_was_made_again_is_not_trusted(new_job, running, length):
    job = new_job(**COUNTING)
    job.send(rows(range(10), 1, keys=1))
    worker = job.start("a", LONG_SESSION)
    job.settle(worker)
    worker.pause() if running else worker.stop()
    make_again(job, rows(range(20, 20 + length), 1, keys=1))
    worker.resume()
    error = (worker if running else job.start("a")).failure()
    assert "deleted and made again" in error and "set the group's offset" not in error

    job.rename_group()
    job.run("b", "--first-start")
    assert [(row["at"], row["n"]) for row in job.published("counts")] == [
        (start + n, n + 1) for start, count in ((0, 10), (20, length)) for n in range(count)]


def test_a_database_from_an_earlier_topic_is_not_mixed_with_the_new_one(new_job):
    job = new_job(**COUNTING)
    job.send(rows(range(10), 1, keys=1))
    job.run("a")
    make_again(job, rows(range(20, 40), 1, keys=1))
    job.set_offset(10)
    assert "rebuilding, as the database is from an earlier topic" in job.run("a")
    assert [row["n"] for row in job.published("counts") if row["at"] >= 20] == list(range(11, 21))


def receipts(job):
    """The greatest offset that the output's headers give each partition."""
    found = [dict(each.headers() or ())["rangeover"].decode().split()
             for table in job.outputs for each in job.messages(table) if each.headers()]
    assert {tuple(each[:2]) for each in found} == {(job.group, job.topic)}
    return dict(sorted((int(partition), int(offset)) for _, _, partition, offset in found))


def test_a_group_that_kafka_has_forgotten_does_not_start_again(broker, new_job):
    job = new_job(partitions=2)
    messages = payments.messages(1000, 2)
    job.send(messages[:500])
    job.run("a")
    offsets = dict(enumerate(job.committed()))
    broker.delete_group(job.group)
    job.send(messages[500:])
    assert f"has published up to offset {offsets[0]}. To go on" in job.start("a").failure()
    for flags in [], ["--first-start"]:
        assert "the output shows that it has published" in job.start("b", *flags).failure()

    assert receipts(job) == offsets
    job.set_offset(offsets[0], partition=0)
    assert "partition 1: the group" in job.start("b").failure()
    job.set_offset(offsets[1], partition=1)
    job.run("b")
    payments.check(job)


@pytest.mark.parametrize("past", ["expired", "another's"])
def test_an_output_with_an_unknown_past_needs_an_explicit_first_start(broker, new_job, past):
    job = new_job(**COUNTING)
    job.producer.produce(job.output("counts"), json.dumps({"at": None}), partition=0)
    job.send(rows(range(2), 1))
    if past == "expired":
        broker.delete_records(job.output("counts"), 0, 1)
    assert "If it is new, give --first-start" in job.start("a").failure()
    assert counts(job, 0) == []
    job.run("a", "--first-start")
    job.send(rows([2], 1))
    job.run("b")
    assert [counts(job, at) for at in range(3)] == [[n] * 40 for n in (1, 2, 3)]
