"""A worker is interrupted at each point of a commit."""

import shutil
import signal
import sys

import pytest
from confluent_kafka import TopicPartition

from . import payments
from .broker import PATIENCE, wait_for

MESSAGES = payments.messages(900, 1)

# The next worker takes a static member's place at once, without waiting for its session to end.
SAME_MEMBER = "-Xgroup.instance.id=only"
DOOMED = [SAME_MEMBER, "-Xtransaction.timeout.ms=2000"]


def crash(job, state, point, *more):
    worker = job.start(state, *DOOMED, *more, interrupt=f"kill {point}")
    assert worker.wait() == -signal.SIGKILL


@pytest.mark.parametrize("point", ["before-commit", "after-commit"])
def test_a_restart_after_a_crash_needs_no_rebuild(job, point):
    job.send(MESSAGES[:600])
    crash(job, "a", point)
    assert job.query("SELECT count(*) > 0 FROM decided") == [(1,)]
    job.send(MESSAGES[600:])
    assert "rebuilding" not in job.run("a", SAME_MEMBER)
    payments.check(job)


# Longer than any test waits, so a test that passes has waited for neither.
PATIENT = [f"-X{name}.ms={PATIENCE * 2000}" for name in ("session.timeout", "transaction.timeout")]


def test_a_killed_worker_restarts_in_its_own_place(new_job):
    job = new_job(partitions=2)
    messages = payments.messages(1200, 2)
    other = job.start("a", *PATIENT)
    doomed = job.start("b", *PATIENT, interrupt="kill before-commit")
    job.settle(other, doomed)
    earlier = len(other.log)
    job.send(messages[:600])
    assert doomed.wait() == -signal.SIGKILL
    reborn = job.start("b", *PATIENT)
    job.send(messages[600:])
    job.settle(other, reborn)
    assert "partition " not in other.log[earlier:].replace("warning: partition", "")
    assert "rebuilding" not in reborn.log
    payments.check(job)


def test_a_stopped_worker_leaves_at_once_and_a_copy_of_its_folder_is_another_worker(new_job):
    job = new_job(partitions=2)
    job.send(payments.messages(600, 2))
    job.run("a", *PATIENT)
    shutil.copytree(job.folder / "a", job.folder / "b")
    first, second = job.start("a", *PATIENT), job.start("b", *PATIENT)
    job.settle(first, second)
    first.stop()
    job.settle(second)
    payments.check(job)


def test_a_worker_that_is_fenced_once_takes_its_place_again(job):
    job.send(MESSAGES[:300])
    worker = job.start("a")
    job.settle(worker)
    identity = worker.wait_to_say(r"joining the group as (\w+)")[1]
    assert "fenced" in job.start("b", f"-Xgroup.instance.id={identity}").failure()
    job.send(MESSAGES[300:])
    job.settle(worker)
    worker.stop()
    payments.check(job)


def test_of_two_workers_with_cloned_disks_one_says_so(job):
    job.run("a")
    shutil.copytree(job.folder / "a", job.folder / "b")
    # An identity is the lock file's number and its inode, which a clone would share.
    lock, clone = job.folder / "a/worker.lock", job.folder / "b/worker.lock"
    number = int.from_bytes(lock.read_bytes(), sys.byteorder)
    number ^= lock.stat().st_ino ^ clone.stat().st_ino
    clone.write_bytes(number.to_bytes(8, sys.byteorder))
    job.send(MESSAGES)
    twins = [job.start("a"), job.start("b")]
    loser = wait_for(lambda: [each for each in twins if each.process.poll()], "one to stop")[0]
    assert "its disk is a clone; delete" in loser.failure()
    (job.folder / "ab"[twins.index(loser)] / "worker.lock").unlink()
    job.start("ab"[twins.index(loser)])
    wait_for(lambda: job.committed() == [len(MESSAGES)], "the group to catch up")
    payments.check(job)


def test_unsent_results_that_another_worker_sent_in_part(job):
    # The one malformed message comes last, so the log shows when all have been read.
    good = [each for each in payments.messages(5000, 1) if each[2] not in payments.MALFORMED]
    job.send(good[:4000] + [(0, "c1", b"")])
    eager = job.start("a", *DOOMED, "--commit-ms=600000", interrupt="kill before-offsets")
    eager.wait_to_say("went to kafka_dead_letters")
    eager.process.terminate()
    assert eager.wait() == -signal.SIGKILL
    assert job.query("SELECT next_offset FROM kafka_progress") == [(4001,)]
    crash(job, "b", "after-commit", "--commit-ms=1")
    assert 0 < wait_for(job.committed, "the offset")[0] < 4001
    job.send(good[4000:])
    assert "rebuilding, as the database is ahead of the group" in job.run("a", SAME_MEMBER)
    payments.check(job)


@pytest.mark.parametrize("point", ["before-commit", "after-commit"])
def test_a_transaction_whose_outcome_is_unknown(job, point):
    job.send(MESSAGES)
    worker = job.start(interrupt=f"fail {point}")
    worker.wait_to_say("could not commit a transaction")
    job.settle(worker)
    worker.stop()
    payments.check(job)


def test_a_zombie_is_fenced_by_the_group(job):
    """Its transaction outlasts its session, so only the group's generation can stop it."""
    job.send(MESSAGES[:600])
    zombie = job.start("a", "-Xtransaction.timeout.ms=200000", interrupt="pause before-offsets")
    zombie.wait_to_say("interrupted")
    heir = job.start("b")
    job.settle(heir)
    zombie.resume()
    zombie.wait_to_say("could not commit the offsets")
    zombie.wait_to_say("partition 0: lost")
    heir.stop()
    job.send(MESSAGES[600:])
    job.settle(zombie)
    zombie.stop()
    payments.check(job)
    assert len(job.messages("decided", isolation="read_uncommitted")) > len(job.messages("decided"))


def test_the_heir_waits_for_a_zombies_pending_offsets(job):
    job.send(MESSAGES[:600])
    zombie = job.start("a", "-Xtransaction.timeout.ms=200000", interrupt="pause before-commit")
    zombie.wait_to_say("interrupted")
    heir = job.start("b")
    heir.wait_to_say("could not read the group's offsets")
    assert "partition 0" not in heir.log
    zombie.resume()
    heir.wait_to_say("partition 0: replaying")
    zombie.stop()
    job.send(MESSAGES[600:])
    job.settle(heir)
    payments.check(job)


def test_a_partition_that_the_group_has_given_to_another_is_not_published(new_job):
    """Under the consumer protocol, workers that join together can be handed the same partition."""
    job = new_job(partitions=2)
    job.use_consumer_protocol()
    owner = job.start("a", PATIENT[1], interrupt="hold before-offsets")
    job.settle(owner)
    mistaken = job.start("b", interrupt="stale 2")
    wait_for(lambda: (owner.held(), mistaken.held()) == (1, 2), "both to hold one partition")
    job.send(payments.messages(600, 2))
    owner.wait_to_say("interrupted")
    mistaken.wait_to_say("read=600 ")
    mistaken.wait_to_report()
    owner.release()
    wait_for(lambda: sum(job.committed() or []) == 600, "the group to catch up")
    payments.check(job)


def test_an_offset_moved_under_a_live_worker_is_followed(broker, job):
    job.send(MESSAGES[:300])
    worker = job.start()
    job.settle(worker)
    intruder = broker.producer({"transactional.id": f"{job.group}-intruder"})
    intruder.init_transactions(PATIENCE)
    intruder.begin_transaction()
    intruder.send_offsets_to_transaction([TopicPartition(job.topic, 0, 600)],
                                         job.observer.consumer_group_metadata(), PATIENCE)
    intruder.commit_transaction(PATIENCE)
    job.send(MESSAGES[300:])
    worker.wait_to_say("another worker has moved the group's offset")
    job.settle(worker)
    decided = [payments.expected(MESSAGES[:count])["decided"] for count in (300, 600, 900)]
    wanted = sorted({*decided[2]} - {*decided[1]} | {*decided[0]})
    assert sorted(tuple(row.values()) for row in job.published("decided")) == wanted
