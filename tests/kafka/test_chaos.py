"""Whatever happens to the workers and the broker, the output is what brute force gives."""

import shutil
import threading
import time
from contextlib import contextmanager

import pytest

from . import payments

PARTITIONS, ROUNDS = 6, 8


@pytest.mark.parametrize("protocol, count", [("classic", 100_000), ("consumer", 20_000)])
def test_nothing_is_lost_or_doubled(broker, new_job, protocol, count):
    job = new_job(partitions=PARTITIONS)
    if protocol == "consumer":
        job.use_consumer_protocol()
    everything = payments.messages(count, PARTITIONS)
    workers = {}

    def trickle(share):
        step = len(share) // 50
        for start in range(0, len(share), step):
            job.send(share[start:start + step])
            time.sleep(0.02)

    @contextmanager
    def traffic():
        """The block runs while messages arrive, and then the group has to catch up."""
        already = len(job.sent)
        share = everything[already:already + count // ROUNDS]
        sender = threading.Thread(target=trickle, args=[share])
        sender.start()
        time.sleep(0.4)
        try:
            yield
        finally:
            sender.join()
        job.settle(*workers.values())

    with traffic():
        workers.update({name: job.start(name) for name in "abc"})
    with traffic():
        workers.pop("a").kill()
    with traffic():
        workers.update({name: job.start(name) for name in "ad"})
    with traffic():
        workers["b"].kill()
        workers["c"].kill()
        shutil.rmtree(job.folder / "b")
        workers.update({name: job.start(name) for name in "bc"})
    assert "rebuilding, as there is no database" in workers["b"].log
    with traffic():
        sleeper = workers.pop("d")
        sleeper.pause()
    with traffic():
        sleeper.resume()
        sleeper.wait_to_say(r"partition \d: lost")
        workers["d"] = sleeper
    with traffic():
        broker.stop()
        broker.start()
    with traffic():
        workers.pop("c").stop()

    for worker in workers.values():
        worker.stop()
    assert job.sent == everything
    payments.check(job)
