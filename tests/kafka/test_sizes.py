"""No result is so large, and no batch so long, that it stops the worker."""

import random

import pytest

LIMIT = 10000
SMALL_TOPICS = {"max.message.bytes": str(LIMIT)}
ECHO = {"schema": "CREATE TABLE echo(k, x)", "statement": "INSERT INTO echo VALUES (:key, :value)"}
WITH_LETTERS = {"kafka_dead_letters": None, "echo": "k"}


def noise(size):
    """Text that compresses to no less than half."""
    return random.Random(size).randbytes(size // 2).hex()


def send_mixture(job):
    """Many small results in two partitions, with a large one among them. Gives the small ones."""
    small = [(number % 2, f"k{number % 2}", f"{number:026}") for number in range(2000)]
    job.send([*small[:1000], (0, "big", noise(3 * LIMIT)), *small[1000:]])
    return sorted(value for _, _, value in small)


def check_mixture(job, small):
    published = [row["x"] for row in job.published("echo")]
    assert sorted(published) == small
    assert [x for x in published if int(x) % 2 == 0] == small[::2]
    [letter] = job.published("kafka_dead_letters")
    assert (letter["partition"], letter["offset"], letter["key"]) == (0, -1, f"x'{b'big'.hex()}'")
    assert bytes.fromhex(letter["value"][2:-1]).startswith(b'{"k":"big","x":"')
    assert letter["error"] == (f"a row of echo, of {3 * LIMIT + 21} bytes, is too large for the "
                               f"topic {job.output('echo')}")


def test_batches_fit_the_topic_and_a_result_that_cannot_is_a_dead_letter(new_job):
    job = new_job(partitions=2, outputs=WITH_LETTERS, output_config=SMALL_TOPICS, **ECHO)
    small = send_mixture(job)
    log = job.run()
    assert "could not" not in log and "published=2001 failed=1 " in log
    check_mixture(job, small)


def test_a_limit_that_changes_under_the_worker(broker, new_job):
    job = new_job(partitions=2, outputs=WITH_LETTERS, **ECHO)
    worker = job.start()
    job.settle(worker)
    for table in job.outputs:
        broker.set_size_limit(job.output(table), LIMIT)
    small = send_mixture(job)
    job.settle(worker)
    check_mixture(job, small)
    broker.set_size_limit(job.output("echo"), 10 * LIMIT)
    job.send([(0, "big", noise(3 * LIMIT))])
    job.settle(worker)
    assert len(job.published("echo")) == len(small) + 1


def test_with_compression_the_broker_decides_what_fits(new_job):
    job = new_job(partitions=2, outputs=WITH_LETTERS, output_config=SMALL_TOPICS, **ECHO)
    small = send_mixture(job)
    worker = job.start("a", "-Xcompression.type=gzip")
    job.settle(worker)
    check_mixture(job, small)
    job.send([(0, "plain", "0" * 5 * LIMIT)])
    job.settle(worker)
    assert {"k": "plain", "x": "0" * 5 * LIMIT} in job.published("echo")


def test_every_size_near_the_limit_is_published_or_set_aside(new_job):
    job = new_job(outputs=WITH_LETTERS, output_config=SMALL_TOPICS, **ECHO)
    sizes = range(LIMIT - 300, LIMIT, 3)
    job.send([(0, None, "x" * size) for size in sizes])
    assert "could not" not in job.run()
    published = [len(row["x"]) for row in job.published("echo")]
    assert published == list(sizes[:len(published)]) != []
    assert len(job.published("kafka_dead_letters")) == len(sizes) - len(published)


@pytest.mark.parametrize("table", ["(k, x)", "(k, x, PRIMARY KEY(x, k)) WITHOUT ROWID"])
def test_a_result_is_set_aside_whole_and_once_despite_a_crash(new_job, table):
    job = new_job(outputs={"echo": None}, **{**ECHO, "schema": f"CREATE TABLE echo{table}"})
    job.send([(0, "a", "small"), (0, "it's", "x" * 2000)])
    job.start("a", "-Xmessage.max.bytes=1000", interrupt="kill before-commit").wait()
    job.run("a", "-Xmessage.max.bytes=1000")
    assert job.published("echo") == [{"k": "a", "x": "small"}]
    [(whole,)] = job.query("SELECT CAST(value AS TEXT) ->> 'x' FROM kafka_dead_letters")
    assert whole == "x" * 2000


def test_a_failed_message_is_cut_to_fit_the_dead_letters_topic(new_job):
    job = new_job(output_config=SMALL_TOPICS)
    job.send([(0, "k" * LIMIT, "{" * LIMIT), (0, "k", "{")])
    job.run()
    cut, whole = job.published("kafka_dead_letters")
    assert cut["value"].startswith("x'7b7b") and cut["error"] == "malformed JSON"
    assert whole["value"] == "x'7b'"
