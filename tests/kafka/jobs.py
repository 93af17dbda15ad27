"""A consumer group with its topics and its workers."""

import itertools
import json
import os
import re
import signal
import subprocess
from contextlib import closing

import pytest
from confluent_kafka import KafkaException, TopicPartition
from support import ROOT, connect

from . import payments
from .broker import PATIENCE, wait_for

PROGRAM = ROOT / os.environ.get("RANGEOVER_KAFKA", "build/rangeover-kafka")
OUTPUT_PARTITIONS = 2

# Short enough that a dead worker is soon noticed. Under the newer protocol the broker sets those.
SESSION = """
session.timeout.ms=3000
heartbeat.interval.ms=200
"""
QUICK = """
transaction.timeout.ms=5000
reconnect.backoff.max.ms=300
fetch.wait.max.ms=50
"""
numbers = itertools.count(1)


class Worker:
    def __init__(self, command, log, interrupt=None, library=None):
        """`interrupt` is as described in interrupt.c, and `library` is another librdkafka."""
        self.log_path = log
        preloads = [interrupt and ROOT / "build/kafka/interrupt.so", library]
        more = {"LD_PRELOAD": " ".join(str(each) for each in preloads if each),
                "INTERRUPT": interrupt or ""}
        with open(log, "w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file,
                                            env={**os.environ, **more})

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_to_say(self, pattern):
        def said():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log)
            assert found or not ended, self.log
            return found
        return wait_for(said, pattern)

    def held(self):
        """How many partitions its last report shows."""
        assert self.process.poll() is None, self.log
        return int(([0] + re.findall(r"partitions=(\d+)", self.log))[-1])

    def wait_to_report(self):
        """Waits for a whole round of the worker's loop that starts after this call."""
        count = self.log.count(" lag=") + 2
        wait_for(lambda: self.held() >= 0 and self.log.count(" lag=") >= count, "a report")

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.terminate()
        assert self.wait() == 0, self.log

    def kill(self):
        self.process.kill()
        self.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def release(self):
        self.process.send_signal(signal.SIGUSR1)

    def failure(self):
        """Waits for it to stop with an error, and gives that."""
        assert self.wait() == 1, self.log
        return re.search(r"^\S+ rangeover-kafka: error: (.*)", self.log, re.M)[1]


class Job:
    def __init__(self, broker, folder, partitions=1, schema=payments.SCHEMA,
                 statement=payments.STATEMENT, outputs=payments.OUTPUTS, config=(),
                 output_config=()):
        """`outputs` maps each published table to its key column, and `config` is the input's."""
        self.broker, self.folder, self.partitions = broker, folder, partitions
        self.statement, self.outputs = statement, outputs
        self.topic = self.group = f"job{next(numbers)}"
        self.schema = folder / "schema.sql"
        self.schema.write_text(schema)
        self.properties, self.library = folder / "quick.properties", None
        self.properties.write_text(SESSION + QUICK)
        broker.create_topics({self.topic: partitions}, config)
        if outputs:
            broker.create_topics({self.output(table): OUTPUT_PARTITIONS for table in outputs},
                                 output_config)
        self.producer, self.observer = broker.producer(), broker.consumer(self.group)
        self.sent, self.workers = [], []

    def close(self):
        for worker in self.workers:
            worker.kill()
        self.observer.close()

    def use_consumer_protocol(self):
        """It needs librdkafka 2.12. RANGEOVER_LIBRDKAFKA names one, if the system's is older."""
        self.library = os.environ.get("RANGEOVER_LIBRDKAFKA", "")
        version = subprocess.check_output([PROGRAM, "--version"], text=True,
                                          env={**os.environ, "LD_PRELOAD": self.library})
        if tuple(map(int, re.search(r"librdkafka (\d+)\.(\d+)", version).groups())) < (2, 12):
            pytest.skip("this librdkafka lacks the consumer protocol")
        self.properties.write_text(f"{QUICK}group.protocol=consumer")

    def output(self, table):
        return f"{self.topic}-{table}"

    def command(self, state):
        publish = [f"--publish={table}={self.output(table)}{':' + key if key else ''}"
                   for table, key in self.outputs.items()]
        return [PROGRAM, "--brokers", self.broker.address, "--group", self.group,
                "--topic", self.topic, "--state", self.folder / state, "--schema", self.schema,
                "--statement", self.statement, *publish]

    def start(self, state="a", *more, interrupt=None):
        quick = ["-F", self.properties, "--commit-ms=50", "--report-ms=200"]
        log = self.folder / f"{len(self.workers)}-{state}.log"
        command = [*self.command(state), *quick, *more]
        self.workers.append(Worker(command, log, interrupt, self.library))
        return self.workers[-1]

    def run(self, state="a", *more):
        """Runs a worker until it has caught up, and gives its log."""
        worker = self.start(state, *more)
        self.settle(worker)
        worker.stop()
        return worker.log

    def send(self, messages):
        failures = []
        for partition, key, value in messages:
            self.producer.produce(self.topic, value, key, partition,
                                  on_delivery=lambda error, _: error and failures.append(error))
        assert self.producer.flush(PATIENCE) == 0 and not failures
        self.sent += messages

    def committed(self):
        wanted = [TopicPartition(self.topic, each) for each in range(self.partitions)]
        try:
            return [max(each.offset, 0) for each in self.observer.committed(wanted, timeout=2)]
        except KafkaException:
            return None

    def settle(self, *workers):
        """Waits until these workers share the partitions, and the group has read everything."""
        def settled():
            held = [worker.held() for worker in workers]
            ends = self.broker.ends(self.observer, self.topic, self.partitions)
            return all(held) and sum(held) == self.partitions and ends and self.committed() == ends
        wait_for(settled, "the group to catch up")

    def set_offset(self, offset, partition=0, metadata=""):
        self.broker.commit_offset(self.group, self.topic, partition, offset, metadata)

    def rename_group(self):
        self.group += "-new"
        self.observer.close()
        self.observer = self.broker.consumer(self.group)

    def replay_from(self, state="a"):
        """The offset at which the database says that a short replay can start."""
        [(text,)] = self.query("SELECT state FROM kafka_progress", state)
        return int(text.split()[4])

    def feed_past_checkpoint(self, worker, messages, offset, step=100):
        """Sends the next of these messages until a replay need not start before `offset`."""
        self.settle(worker)
        while self.replay_from() < offset:
            assert len(self.sent) < len(messages), "the checkpoint does not move"
            self.send(messages[len(self.sent):][:step])
            self.settle(worker)
            worker.wait_to_report()

    def messages(self, table, **options):
        return self.broker.read(self.output(table), OUTPUT_PARTITIONS, **options)

    def published(self, table):
        return [json.loads(message.value()) for message in self.messages(table)]

    def in_one_transaction(self):
        """Each published table's rows, had one database taken all that was sent, with no worker."""
        with closing(connect(":memory:")) as db:
            db.executescript(f"{self.schema.read_text()}; BEGIN")
            db.executemany(self.statement,
                           [{"key": key, "value": value} for _, key, value in self.sent])
            db.execute("COMMIT")
            return {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in self.outputs}

    def database(self, state="a", partition=0):
        return self.folder / state / f"{self.topic}-{partition}.db"

    def query(self, sql, state="a"):
        with closing(connect(self.database(state))) as db:
            return db.execute(sql).fetchall()
