"""Catching up a database that is missing, old or unlike the group's."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing

import pytest
from support import connect

from . import payments
from .broker import PATIENCE, wait_for

MESSAGES = payments.messages(20000, 1)

COUNTING = """
CREATE VIRTUAL TABLE events USING range_stream(
  at INTEGER, time = at, unit = ms, grace = 0, max_future = 2 seconds);
CREATE TABLE counts(at, n);
CREATE VIRTUAL TABLE counting USING range_view(events,
  count(*) AS n, before = 1 hour, emit = once, sink = counts);
"""
COUNTING_JOB = {"schema": COUNTING, "statement": "INSERT INTO events VALUES (:value)",
                "outputs": {"counts": None}}
HOUR, TWO_HOURS_LATER = 3_600_000, "later 7200"


def now_ms():
    return int(time.time() * 1000)


def test_a_missing_and_then_a_stale_database(job):
    job.send(MESSAGES[:500])
    job.run("a")
    job.send(MESSAGES[500:1000])
    assert "replaying from offset 0 to 500" in job.run("b")
    job.send(MESSAGES[1000:1500])
    assert "replaying from offset 500 to 1000" in job.run("a")
    payments.check(job)
    assert job.query("SELECT range_check('payments'), count(*) FROM decided") == [("ok", 0)]


def test_a_copy_from_litestream_shortens_the_replay(broker, job):
    litestream = shutil.which(os.environ.get("RANGEOVER_LITESTREAM", "litestream"))
    if not litestream:
        pytest.skip("litestream is not installed")
    replica, copy = (job.folder / "replica").as_uri(), job.database("b")

    def restored():
        shutil.rmtree(copy.parent, ignore_errors=True)
        done = subprocess.run([litestream, "restore", "-o", copy, replica], capture_output=True)
        return done.returncode == 0 and job.query(
            "SELECT 1 FROM kafka_progress WHERE next_offset = 500", "b")

    worker = job.start("a")
    worker.wait_to_say("reading from offset 0")
    with subprocess.Popen([litestream, "replicate", job.database("a"), replica]) as replicating:
        try:
            job.send(MESSAGES[:500])
            wait_for(restored, "the replica")
        finally:
            replicating.terminate()
    job.send(MESSAGES[500:1000])
    job.settle(worker)
    worker.stop()
    broker.delete_records(job.topic, 0, 500)
    job.send(MESSAGES[1000:1500])
    assert "replaying from offset 500 to 1000" in job.run("b")
    payments.check(job)


def test_a_topic_that_does_not_reach_back_stops_the_worker(broker, job):
    job.send(MESSAGES[:500])
    job.run("a")
    broker.delete_records(job.topic, 0, 1)
    job.send(MESSAGES[500:1000])
    error = job.start("b", "-Xsession.timeout.ms=1000").failure()
    assert "does not reach back far enough" in error
    assert "starts at offset 1, but a replay must start at 0" in error
    assert job.committed() == [500] and not job.database("b").exists()
    job.run("a")
    payments.check(job)


def test_a_compacted_topic_is_warned_of_and_stops_a_replay(broker, new_job):
    job = new_job(config={"cleanup.policy": "compact", "segment.ms": "100",
                          "min.cleanable.dirty.ratio": "0"})
    worker = job.start("a")
    job.send(MESSAGES[:200])
    job.settle(worker)
    time.sleep(0.2)
    job.send(MESSAGES[200:201])
    job.settle(worker)
    worker.stop()
    assert f"warning: {job.topic} is compacted" in worker.log
    wait_for(lambda: len(broker.read(job.topic, 1)) < 200, "compaction")
    assert "compacted or replaced" in job.start("b").failure()
    # The half-made database is no better at the next start.
    assert "compacted or replaced" in job.start("b").failure()
    job.run("a")
    job.send(MESSAGES[201:300])
    job.set_offset(201)
    assert "is compacted and has gaps before offset 201" in job.start("c").failure()
    job.run("a")
    payments.check(job)


def test_an_operator_rewinds_the_group(job):
    job.send(MESSAGES[:900])
    job.run()
    once = job.published("decided")
    job.set_offset(600)
    with closing(connect(job.database())) as reader:
        reader.execute("CREATE TABLE _litestream_lock(id)")
        assert "rebuilding, as the database is ahead of the group" in job.run()
        assert reader.execute("SELECT range_check('payments'), count(*) FROM _litestream_lock"
                              ).fetchone() == ("ok", 0)
    early = len(payments.expected(MESSAGES[:600])["decided"])
    assert job.published("decided") == once + once[early:]


def test_a_state_folder_and_a_group_of_version_0_2_go_on(job):
    """That version's progress has eight fields, and its checkpoints have two more columns."""
    job.send(MESSAGES[:500])
    job.run("a")
    [(state,)] = job.query("SELECT state FROM kafka_progress")
    old = " ".join(["rangeover", "1", *state.split()[2:10]])
    job.query(f"UPDATE kafka_progress SET state = '{old}'")
    for column in "next_offset", "messages":
        job.query(f"ALTER TABLE kafka_marks ADD {column} INTEGER")
    (job.folder / "a/worker.lock").write_bytes(b"")
    for folder, says in ("a", "reading from offset 500"), ("b", "replaying from offset 0 to 500"):
        job.set_offset(500, metadata=old)
        assert says in job.run(folder)
    job.send(MESSAGES[500:1000])
    assert "rebuilding" not in job.run("a")
    payments.check(job)


def test_a_changed_schema_rebuilds_the_database(job):
    job.send(MESSAGES[:500])
    job.run()
    job.schema.write_text(f"-- Only a comment is new.\r\n{payments.SCHEMA}")
    assert "rebuilding" not in job.run()
    job.schema.write_text(payments.SCHEMA + """
        CREATE VIRTUAL TABLE extra USING range_view(payments, count(*), before = 1);""")
    job.send(MESSAGES[500:1000])
    log = job.run()
    assert "made from another schema" in log and "a replay may differ" in log
    assert job.query("SELECT count(*) FROM extra") == job.query("SELECT count(*) FROM payments")
    payments.check(job)


def test_idle_releases_results_and_a_replay_does_not_repeat_them(job):
    idle = ["--idle", "SELECT range_advance('payments', :now)", "--idle-ms=100"]
    job.send(MESSAGES[:500])
    settled = len(payments.expected(job.sent, clock=10**12)["settled"])
    assert settled > len(payments.expected(job.sent)["settled"])
    worker = job.start("a", *idle)
    wait_for(lambda: len(job.messages("settled")) == settled, "the last results")
    worker.stop()
    assert "has no --idle" in job.start("b", "-Xsession.timeout.ms=1000").failure()
    heir = job.start("b", *idle)
    heir.wait_to_say(r"caught up at offset 500\n(.*\n)*(.* lag=0 .*\n){3}")
    heir.stop()
    payments.check(job, clock=10**12)


def test_a_partition_behind_an_open_transaction_is_not_idle(broker, new_job):
    schema = COUNTING.replace("grace = 0", "grace = 1 second")
    job = new_job(**{**COUNTING_JOB, "schema": schema})
    worker = job.start("a", "--idle=SELECT range_advance('events', :now - 1000)", "--idle-ms=100")
    slow = broker.producer({"transactional.id": f"{job.group}-slow",
                            "transaction.timeout.ms": PATIENCE * 2000})
    slow.init_transactions(PATIENCE)
    slow.begin_transaction()
    # It holds back what follows. Being no row, it cannot be late however slowly it is sent.
    slow.produce(job.topic, "not a time")
    slow.flush(PATIENCE)
    worker.wait_to_say("reading from offset 0")
    times = [now_ms() + each for each in range(12)]
    job.send([(0, None, str(at)) for at in times])
    wait_for(lambda: now_ms() > times[-1] + 2500, "the rows to be older than any grace")
    worker.wait_to_report()
    slow.commit_transaction(PATIENCE)
    job.settle(worker)
    assert job.published("counts") == [{"at": at, "n": n + 1} for n, at in enumerate(times)]
    clock = "SELECT value FROM range_stats('events') WHERE name = 'clock'"
    wait_for(lambda: job.query(clock)[0][0] > times[-1], "--idle to run again")


def refuse_future_rows(job, pattern):
    """Sends a row from the future for each "f" in the pattern, and an old one for each ".".

    Then it sends one more old row, which is left unread, and returns the times of all of those.
    """
    start = now_ms() - 100_000
    times = [start + HOUR if kind == "f" else start + n for n, kind in enumerate(pattern)]
    job.send([(0, None, str(at)) for at in times])
    assert "max_future" in job.run("a")
    job.send([(0, None, str(start + len(times)))])
    return [at for at in times if at < start + HOUR] + [start + len(times)]


@pytest.mark.parametrize("pattern, outputs", [
    (".f" * 500 + "f" * 3000 + ".", {}),
    (".f" * 3000, {"kafka_dead_letters": None}),
], ids=["from the group's offset", "from the dead letters"])
def test_rows_from_the_future_are_refused_again_by_a_later_replay(new_job, pattern, outputs):
    job = new_job(**{**COUNTING_JOB, "outputs": {**outputs, "counts": None}})
    accepted = refuse_future_rows(job, pattern)
    worker = job.start("b", interrupt=TWO_HOURS_LATER)
    job.settle(worker)
    assert job.published("counts") == [{"at": at, "n": n + 1} for n, at in enumerate(accepted)]


def test_a_replay_stops_if_it_cannot_know_which_rows_were_from_the_future(new_job):
    job = new_job(**COUNTING_JOB)
    accepted = refuse_future_rows(job, ".f" * 3000)
    error = job.start("b", "--commit-ms=1", interrupt=TWO_HOURS_LATER).failure()
    assert "messages past max_future, but the group found 3000" in error
    assert len(job.published("counts")) == 3000
    # While their time has not come, they are refused with no help.
    assert "rebuilding, as the database has not read what the group did" in job.run("b")
    assert job.published("counts") == [{"at": at, "n": n + 1} for n, at in enumerate(accepted)]


def test_aborted_input_is_not_read_and_markers_leave_no_lag(broker, job):
    producer = broker.producer({"transactional.id": f"{job.group}-input"})
    producer.init_transactions(PATIENCE)
    for state, share in ("a", MESSAGES[:500]), ("b", MESSAGES[500:1000]):
        ghost = [(0, "c1", json.dumps({"id": -1, "at": 10**6, "x": 1}))]
        for rows, end in (share, producer.commit_transaction), (ghost, producer.abort_transaction):
            producer.begin_transaction()
            for partition, key, value in rows:
                producer.produce(job.topic, value, key, partition)
            producer.flush(PATIENCE)
            end(PATIENCE)
        job.run(state)
    published = sorted(tuple(row.values()) for row in job.published("settled"))
    assert published == payments.expected(MESSAGES[:1000])["settled"]
