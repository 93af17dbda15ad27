"""The figures that a worker gives: its log, and the file of --metrics."""

import re
from datetime import datetime, timedelta, timezone

from .broker import PATIENCE, wait_for

JOB = {
    "schema": """CREATE VIRTUAL TABLE "pay""ments" USING range_stream(
      id TEXT, at TEXT, time = at, unique = id, grace = 1 minute, retention = 1 hour);
      CREATE VIRTUAL TABLE ticks USING range_stream(t INTEGER, time = t);
      SELECT range_advance('ticks', 7);""",
    "statement": 'INSERT INTO "pay""ments" VALUES (:key, :value)', "outputs": {}}
MESSAGES = [(0, "old", "2024-03-01 09:00"), (0, "a", "2024-03-01 12:00"),
            (0, "b", "2024-03-01 11:58"), (0, "c", "2024-03-01 11:57"),
            (0, "a", "2024-03-01 12:00"), (0, "d", "noon"), (1, "e", "2024-03-01 12:30")]
NOON = int(datetime(2024, 3, 1, 12, tzinfo=timezone.utc).timestamp())
SAMPLE = r'(\w+)\{((?:\w+="(?:[^"\\\n]|\\[\\"n])*",?)+)\} (-?\d+)'


def read_metrics(job, file):
    """Checks Prometheus' format, and gives each value by its name and its other labels."""
    values, declared = {}, []
    for line in file.read_text().splitlines():
        if kind := re.fullmatch(r"# TYPE (\w+) (counter|gauge)", line):
            assert kind[1] not in declared and kind[1].endswith("_total") == (kind[2] == "counter")
            declared.append(kind[1])
        elif not line.startswith("# HELP "):
            name, labels, value = re.fullmatch(SAMPLE, line).groups()
            labels = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels))
            assert name == declared[-1]
            assert (labels.pop("group"), labels.pop("topic")) == (job.group, job.topic)
            values[(name.removeprefix("rangeover_"), *labels.values())] = int(value)
    return values


def test_metrics_for_each_partition(new_job):
    job = new_job(partitions=2, **JOB)
    file, stream = job.folder / "worker.prom", 'pay\\"ments'
    job.send(MESSAGES)
    worker = job.start("a", "--metrics", file)
    job.settle(worker)
    worker.wait_to_report()
    values = read_metrics(job, file)
    assert {key: value for key, value in values.items() if value} == {
        ("dead_letters_total", "0"): 1,
        ("clock", "0", stream): NOON * 10**6, ("clock", "1", stream): (NOON + 1800) * 10**6,
        ("clock_seconds", "0", stream): NOON, ("clock_seconds", "1", stream): NOON + 1800,
        ("clock", "0", "ticks"): 7, ("clock", "1", "ticks"): 7,
        ("rows_total", "0", stream): 2, ("rows_total", "1", stream): 1,
        ("rows_retained", "0", stream): 1, ("rows_retained", "1", stream): 1,
        ("dropped_total", "0", stream, "late"): 2, ("dropped_total", "0", stream, "duplicate"): 1}
    assert values["lag", "0"] == values["lag", "1"] == values["replaying", "0"] == 0
    worker.stop()
    assert read_metrics(job, file) == {}
    assert "--metrics: cannot write" in job.start("a", "--metrics", file / "x").failure()


def test_lag_counts_messages_behind_an_open_transaction(broker, new_job):
    job = new_job(**JOB)
    file = job.folder / "worker.prom"
    producer = broker.producer({"transactional.id": f"{job.group}-input"})
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    for _, key, value in MESSAGES:
        producer.produce(job.topic, value, key)
    producer.flush(PATIENCE)
    job.start("a", "--metrics", file).wait_to_say(f" lag={len(MESSAGES)} ")
    assert read_metrics(job, file)["lag", "0"] == len(MESSAGES)
    producer.commit_transaction(PATIENCE)
    wait_for(lambda: read_metrics(job, file)["lag", "0"] == 0, "the lag to fall")


def test_lines_have_times_and_a_replay_counts_no_loss_twice(new_job):
    job = new_job(partitions=2, **JOB)
    job.send(MESSAGES)
    started = datetime.now(timezone.utc) - timedelta(seconds=1)
    worker = job.start("a")
    worker.wait_to_say("/s read=7 published=0 failed=1 late=2 dropped=3")
    worker.stop()
    assert "stopped: read=7 published=0 failed=1 late=2 dropped=3" in worker.log
    for line in worker.log.splitlines():
        time = re.match(r"(\S+\.\d{3})Z rangeover-kafka: ", line)[1]
        assert started <= datetime.fromisoformat(f"{time}+00:00") <= datetime.now(timezone.utc)
    job.send([(0, "f", "2024-03-01 11:56")])
    assert "stopped: read=8 published=0 failed=0 late=1 dropped=1" in job.run("b")
