"""One Apache Kafka broker, in KRaft mode on loopback."""

import socket
import struct
import subprocess
import time
from contextlib import ExitStack

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic
from support import ROOT

JAVA = ["nice", "java", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{ROOT}/build/kafka/broker/*"]
PATIENCE = 120
USER, PASSWORD = "worker", "only for tests"
ONE, NO_ERROR = struct.pack(">i", 1), struct.pack(">h", 0)  # in Kafka's protocol

SETTINGS = """
process.roles=broker,controller
node.id=1
log.dirs={folder}/data
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
listeners=PLAIN://127.0.0.1:{plain},SECURE://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
advertised.listeners=PLAIN://127.0.0.1:{plain},SECURE://127.0.0.1:{secure}
listener.security.protocol.map=PLAIN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.secure.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
ssl.keystore.type=PKCS12
ssl.keystore.location={folder}/keys.p12
ssl.keystore.password={password}
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=3000
group.consumer.session.timeout.ms=3000
group.consumer.min.heartbeat.interval.ms=200
group.consumer.heartbeat.interval.ms=200
broker.heartbeat.interval.ms=500
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=2000000
log.index.size.max.bytes=1000000
"""


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def reserve_port(stack):
    """Bound but not listening, which keeps other programs off it while the broker is down."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def string(text):
    return struct.pack(">h", len(text)) + text.encode()


class Broker:
    def __init__(self, folder):
        self.folder = folder
        self.held = ExitStack()
        self.ports = {name: reserve_port(self.held) for name in ("plain", "secure", "controller")}
        self.address = f"127.0.0.1:{self.ports['plain']}"
        self.secure_address = f"127.0.0.1:{self.ports['secure']}"
        self.certificate = folder / "certificate.pem"
        self.settings = folder / "server.properties"
        self.process = None

    def __enter__(self):
        self.make_certificate()
        self.settings.write_text(
            SETTINGS.format(folder=self.folder, user=USER, password=PASSWORD, **self.ports))
        subprocess.run([*JAVA, "kafka.tools.StorageTool", "format", "--config", self.settings,
                        "--cluster-id", "rangeoverrangeoverrang"], check=True, capture_output=True)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.held.close()

    def make_certificate(self):
        store = ["-keystore", self.folder / "keys.p12", "-storepass", PASSWORD, "-alias", "broker"]
        for command in (
            ["-genkeypair", "-keyalg", "EC", "-dname", "CN=127.0.0.1", "-ext", "san=ip:127.0.0.1"],
            ["-exportcert", "-rfc", "-file", self.certificate],
        ):
            subprocess.run(["keytool", *command, *store], check=True, capture_output=True)

    def start(self):
        with open(self.folder / "broker.log", "a") as log:
            self.process = subprocess.Popen([*JAVA, "kafka.Kafka", self.settings], cwd=self.folder,
                                            stdout=log, stderr=log)
        self.admin = AdminClient(self.properties())
        wait_for(self.answers, "the broker to start")

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def answers(self):
        assert self.process.poll() is None, (self.folder / "broker.log").read_text()
        try:
            return self.admin.list_topics(timeout=1).brokers
        except KafkaException:
            return False

    def properties(self, more=()):
        return {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 300,
                **dict(more)}

    def producer(self, more=()):
        return Producer(self.properties({"enable.idempotence": True, **dict(more)}))

    def consumer(self, group, more=()):
        return Consumer(self.properties({
            "group.id": group, "enable.auto.commit": False, "isolation.level": "read_committed",
            "enable.partition.eof": True, "fetch.wait.max.ms": 50, **dict(more)}))

    def create_topics(self, partitions, config=()):
        """`partitions` maps each name to its count. Returns once every partition is served."""
        topics = [NewTopic(name, count, 1, config=dict(config))
                  for name, count in partitions.items()]
        for created in self.admin.create_topics(topics).values():
            created.result(PATIENCE)
        self.await_leaders(partitions)

    def await_leaders(self, partitions):
        consumer = self.consumer("nobody")
        for name, count in partitions.items():
            wait_for(lambda: self.is_listed(name), f"the topic {name}")
            wait_for(lambda: self.ends(consumer, name, count), f"leaders for {name}")
        consumer.close()

    def add_partitions(self, topic, count):
        self.admin.create_partitions([NewPartitions(topic, count)])[topic].result(PATIENCE)
        self.await_leaders({topic: count})

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result(PATIENCE)
        wait_for(lambda: not self.is_listed(topic), f"{topic} to go")

    def set_size_limit(self, topic, size):
        def is_set():
            [settings] = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
            return settings.result(PATIENCE)["max.message.bytes"].value == str(size)
        change = ConfigResource("topic", topic, {"max.message.bytes": str(size)})
        self.admin.alter_configs([change])[change].result(PATIENCE)
        wait_for(is_set, "the new limit")

    def is_listed(self, topic):
        return topic in self.admin.list_topics(timeout=PATIENCE).topics

    @staticmethod
    def ends(consumer, topic, count):
        """Each partition's end offset, or None if the broker cannot say yet."""
        try:
            return [consumer.get_watermark_offsets(TopicPartition(topic, each), timeout=5)[1]
                    for each in range(count)]
        except (KafkaException, TypeError):
            return None

    def read(self, topic, count, isolation="read_committed"):
        """Every message up to the present end, which waits for transactions that are still open."""
        everything = self.consumer("nobody", {"isolation.level": "read_uncommitted"})
        ends = dict(enumerate(wait_for(lambda: self.ends(everything, topic, count), "the ends")))
        everything.close()
        consumer = self.consumer("nobody", {"isolation.level": isolation})
        consumer.assign([TopicPartition(topic, each, -2) for each in range(count)])
        messages, deadline = [], time.monotonic() + PATIENCE
        while ends:
            assert time.monotonic() < deadline, f"{topic} has a transaction that does not end"
            if (message := consumer.poll(0.1)) is None:
                continue
            if not message.error():
                messages.append(message)
            elif message.offset() >= ends.get(message.partition(), 2**63):
                del ends[message.partition()]
        consumer.close()
        return messages

    def request(self, key, version, body):
        """For requests that older Python clients lack. Gives the reply."""
        request = struct.pack(">hhih", key, version, 1, -1) + body
        with socket.create_connection(("127.0.0.1", self.ports["plain"])) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            with connection.makefile("rb") as reply:
                return reply.read(*struct.unpack(">i", reply.read(4)))

    def delete_records(self, topic, partition, before):
        """As retention would."""
        reply = self.request(21, 0, ONE + string(topic) + ONE
                             + struct.pack(">iqi", partition, before, PATIENCE * 1000))
        assert struct.unpack(">qh", reply[-10:]) == (before, 0)

    def delete_group(self, group):
        """As offsets.retention.minutes would, once the group has no members."""
        wait_for(lambda: self.request(42, 0, ONE + string(group))[-2:] == NO_ERROR, "no members")

    def commit_offset(self, group, topic, partition, offset, metadata):
        """As an operator's tool would, once the group has no members."""
        body = (string(group) + struct.pack(">i", -1) + string("") + struct.pack(">q", -1) + ONE
                + string(topic) + ONE + struct.pack(">iq", partition, offset) + string(metadata))
        wait_for(lambda: self.request(8, 2, body)[-2:] == NO_ERROR, "no members")
