"""What goes into the statement, and what comes out as JSON."""

import json
import struct

from . import demo, payments
from .broker import PATIENCE, wait_for


def test_parameters_and_json(new_job):
    job = new_job(
        partitions=2, outputs={"echo": "k"},
        schema='CREATE TABLE echo(k, v, t, p, o, "a ""real""", big, two, bytes, nested JSON, none)',
        statement="""INSERT INTO echo VALUES (:key, :value, :timestamp, :partition, :offset,
                     0.1 + 0.2, -9e999, 2.0, x'00ff', json_array(1, 'two'), NULL); -- the end""")
    text = 'é "quoted" \\ \n\t\x01 😀'
    job.producer.produce(job.topic, text, "key", 1, timestamp=1700000000123)
    job.producer.produce(job.topic, None, None, 1, timestamp=1700000000456)
    job.producer.flush(PATIENCE)
    job.run()
    same = {"p": 1, 'a "real"': 0.1 + 0.2, "big": float("-inf"), "two": 2.0, "bytes": "x'00ff'",
            "nested": [1, "two"], "none": None}
    messages = {message.key(): message.value() for message in job.messages("echo")}
    assert {key: json.loads(value) for key, value in messages.items()} == {
        b"key": {"k": "key", "v": text, "t": 1700000000123, "o": 0, **same},
        None: {"k": None, "v": None, "t": 1700000000456, "o": 1, **same}}
    assert b'"two":2.0,' in messages[None]


def test_output_is_utf8_whatever_the_input(new_job):
    job = new_job(outputs={"echo": "k"}, schema="CREATE TABLE echo(k, nested JSON)",
                  statement="""INSERT INTO echo VALUES (:key, '["' || :value || '"]')""")
    valid = [struct.pack(">i", 100), b"", b"\x7f\x08\x0c\r\x1f", "\x80\u07ff\u0800".encode(),
             "\ud7ff\ue000\uffff\U00010000\U0010ffff".encode()]
    invalid = [struct.pack(">i", 200), b"caf\xe9", b"\x80", b"\xc0\xaf", b"\xe0\x9f\xbf",
               b"\xed\xa0\x80", b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80", b"\xf8\x88\x80\x80\x80",
               b"\xe2\x82", b"\xe2(\xac"]
    job.send([(0, key, "é") for key in valid] + [(0, key, b"\xe9") for key in invalid])
    job.run()
    rows = {each.key(): json.loads(each.value().decode()) for each in job.messages("echo")}
    assert rows == {**{key: {"k": key.decode(), "nested": ["é"]} for key in valid},
                    **{key: {"k": f"x'{key.hex()}'", "nested": "x'5b22e9225d'"} for key in invalid}}


def test_a_java_integer_is_a_key_like_any_other(job):
    rows = [json.dumps({"id": n, "at": n * 100, "x": 1}) for n in range(5)]
    job.send([(0, struct.pack(">i", 200 + n % 2), row) for n, row in enumerate(rows)])
    job.run()
    assert sorted(tuple(row.values()) for row in job.published("settled")) == [
        (n, f"x'000000c{8 + n % 2}'", n // 2 + 1, n // 2 + 1) for n in range(4)]


def test_a_message_of_many_rows_fails_whole(new_job):
    job = new_job(
        outputs={}, schema="CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t)",
        statement="INSERT INTO s SELECT value FROM json_each(:value)")
    job.send([(0, "k", value) for value in ("[1, 2]", '[3, "four", 5]', "[6", "[7]")])
    worker = job.start()
    job.settle(worker)
    # The worker is still running.
    assert job.query("SELECT t FROM s") == [(1,), (2,), (7,)]
    word, cut = job.query("SELECT offset, key, value, error FROM kafka_dead_letters")
    assert word[:3] == (1, b"k", b'[3, "four", 5]') and "'four'" in word[3]
    assert cut == (2, b"k", b"[6", "malformed JSON")
    worker.wait_to_say("offset 1 went to kafka_dead_letters")
    worker.wait_to_say(r"partitions=1 replaying=0 lag=0 rate=\d+/s read=4 published=0 failed=2")


def test_a_huge_message_that_fails_can_be_published_as_a_dead_letter(job):
    job.send([(0, "k", "{" * 900_000)])
    job.run()
    [letter] = job.published("kafka_dead_letters")
    assert (letter["value"], letter["error"]) == (f"x'{'7b' * 65536}'", "malformed JSON")


def test_sigterm_publishes_what_has_been_read(job):
    job.send(payments.messages(500, 1))
    worker = job.start("a", "--commit-ms=600000", "-Xpartition.assignment.strategy=range")
    worker.wait_to_say("went to kafka_dead_letters")
    assert wait_for(job.committed, "the offset") == [0]
    worker.stop()
    read = int(worker.wait_to_say(r"stopped: read=(\d+)")[1])
    assert job.committed() == [read]
    del job.sent[read:]
    assert len(job.published("decided")) == len(payments.expected(job.sent)["decided"])


def test_the_demo_of_the_manuals_example(broker, tmp_path):
    results = demo.show(broker, tmp_path)
    assert sorted((row["card"], row["n"], row["total"]) for row in results) == [
        ("A", 1, 20), ("A", 2, 50), ("A", 3, 450), ("B", 1, 5), ("B", 2, 12), ("B", 3, 21)]
    assert all(json.dumps(row, separators=",:") in demo.MANUAL
               for row in results if row["card"] == "A" and row["n"] < 3)
