"""One worker against a consumer that discards the same messages. Run by `make bench-kafka`."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support import ROOT

from .broker import Broker, wait_for
from .jobs import Job

MESSAGES, PARTITIONS, CARDS, RUNS = 2_000_000, 6, 6000, 3
TARGET_RATE, TARGET_SHARE = 100_000, 1 / 3

SCHEMA = """
CREATE VIRTUAL TABLE payments USING range_stream(
  card TEXT, at INTEGER, amount REAL, key = card, time = at, unit = ms, grace = 1 minute);
CREATE TABLE results(card, at, n, total);
CREATE VIRTUAL TABLE velocity USING range_view(payments,
  count(*) AS n, sum(amount) AS total, before = 10 minutes, emit = once{sink});
"""
STATEMENT = "INSERT INTO payments VALUES (:key, :value ->> 'at', :value ->> 'amount')"
WORKLOADS = {"worker, storing results": "", "worker, also publishing each": ", sink = results"}


def fill(job):
    for number in range(MESSAGES):
        card = number * 7919 % CARDS
        value = f'{{"at":{1_700_000_000_000 + number * 10},"amount":{number * 31 % 9973 / 100}}}'
        job.producer.produce(job.topic, value, f"card{card}", card % PARTITIONS)
        if number % 50_000 == 0:
            job.producer.flush()
    job.producer.flush()


def cpu_seconds(process):
    """Waits for it to end."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, process.args
    return usage.ru_utime + usage.ru_stime


def time_discarding(job, group):
    started = time.monotonic()
    cpu = cpu_seconds(subprocess.Popen(
        [ROOT / "build/kafka/discard", job.broker.address, group, job.topic, str(MESSAGES)]))
    return time.monotonic() - started, cpu


def time_worker(job, group, sink):
    """From its start until the group has committed the last message, with default settings."""
    job.schema.write_text(SCHEMA.format(sink=sink))
    job.observer.close()
    job.group, job.observer = group, job.broker.consumer(group)
    started = time.monotonic()
    worker = subprocess.Popen([*job.command(group), "--first-start"], stderr=subprocess.PIPE,
                              text=True)
    try:
        wait_for(lambda: worker.poll() or sum(job.committed() or []) == MESSAGES, "the worker")
        wall = time.monotonic() - started
    finally:
        worker.terminate()
    log = worker.stderr.read()
    assert f"read={MESSAGES} published={MESSAGES if sink else 0} failed=0" in log, log
    return wall, cpu_seconds(worker)


def measure(job):
    """The runs take turns, so that a change in the machine's load reaches them all."""
    runs = {name: [] for name in ["consumer that discards", *WORKLOADS]}
    for run in range(RUNS):
        runs["consumer that discards"].append(time_discarding(job, f"discard{run}"))
        for number, (name, sink) in enumerate(WORKLOADS.items()):
            runs[name].append(time_worker(job, f"worker{run}-{number}", sink))
    return {name: [statistics.median(each) for each in zip(*times)] for name, times in runs.items()}


def main():
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        job = Job(broker, Path(folder), PARTITIONS, "", STATEMENT, {"results": "card"})
        fill(job)
        medians = measure(job)
        job.close()
    yardstick = MESSAGES / medians["consumer that discards"][0]
    target = min(TARGET_RATE, yardstick * TARGET_SHARE)
    print(f"{MESSAGES:,} messages, median of {RUNS} runs; load average {os.getloadavg()[0]:.1f}")
    print(f"{'':30}{'messages/s':>12}{'ratio':>8}{'wall s':>8}{'CPU s':>8}{'per CPU s':>12}")
    for name, (wall, cpu) in medians.items():
        print(f"{name:30}{MESSAGES / wall:12,.0f}{MESSAGES / wall / yardstick:8.2f}"
              f"{wall:8.1f}{cpu:8.1f}{MESSAGES / cpu:12,.0f}")
    print(f"The target, the lower of {TARGET_RATE:,} and a third of the first, is {target:,.0f}.")


if __name__ == "__main__":
    main()
