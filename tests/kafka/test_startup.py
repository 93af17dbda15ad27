"""Mistakes are named before any work is done."""

import re
import socket
import subprocess

import pytest

from . import payments
from .broker import PASSWORD, PATIENCE, USER
from .jobs import PROGRAM

STREAM = "CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x, time = t{});\n"
PLAIN = STREAM.format("") + "CREATE TABLE out(t, x);\n"
INSERT = "INSERT INTO s VALUES (:timestamp, :value)"


def run(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture
def refusal(tmp_path):
    """Gives what a worker prints when its broker is a port of the test's, where nobody listens."""
    def start(*more, schema=PLAIN, statement=INSERT):
        file = tmp_path / "schema.sql"
        file.write_bytes(schema if isinstance(schema, bytes) else schema.encode())
        done = run("--brokers", start.address, "--group=g", "--topic=t", "--wait-ms=1",
                   "--state", tmp_path / "state", "--schema", file, "--statement", statement, *more)
        assert done.returncode == 1
        return done.stderr

    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        start.address = "%s:%d" % held.getsockname()
        yield start


def test_help_and_version():
    assert re.match(r"rangeover-kafka \d+\.\d+\.\d+ \(librdkafka ", run("--version").stdout)
    flags = set(re.findall(r"--[a-z-]+", run("--help").stdout))
    manual = (PROGRAM.parents[1] / "docs/kafka.md").read_text()
    assert len(flags) > 10 and not [flag for flag in flags if f"`{flag}" not in manual]
    assert "--brokers is required" in run().stderr


def test_a_wrong_broker(refusal):
    printed = refusal("--wait-ms=1000")
    assert f"error: no answer from a broker at {refusal.address}" in printed
    assert "Connection refused" in printed and "warning" not in printed


@pytest.mark.parametrize("flags, error", [
    (["--colour"], "unrecognized option '--colour'"),
    (["stray"], "unexpected argument 'stray'"),
    (["--topic=u"], "--topic can be given only once"),
    (["--commit-ms=1s"], "--commit-ms takes a whole number of milliseconds"),
    (["--accept-partitions=0"], "--accept-partitions takes a whole number of partitions"),
    (["--publish=out"], "--publish takes TABLE=TOPIC"),
    (["--publish=out=../x"], "'../x' is not a topic's name"),
    (["--publish=out=t"], "which is the topic being read"),
    (["--publish=s=u"], "no ordinary table named s"),
    (["--publish=kafka_progress=u"], "no ordinary table named kafka_progress"),
    (["--publish=out=u:card"], "out has no column named card"),
    (["--idle-ms=5"], "--idle-ms needs --idle"),
    (["--idle=SELECT range_advance('z', :now)"], "error: --idle: "),
    (["--idle=SELECT :value"], "--idle can use only the parameters :now and :partition"),
    (["-Xno.such=1"], 'No such configuration property: "no.such"'),
    (["-Xsecret"], "-X: write a property as NAME=VALUE"),
    (["-Xisolation.level=read_uncommitted"], "isolation.level cannot be changed"),
    (["-Xtransactional.id=mine"], "transactional.id cannot be changed"),
    (["-Xtopic.auto.offset.reset=latest"], "auto.offset.reset cannot be changed"),
    (["-Fmissing.properties"], "cannot read missing.properties: No such file"),
])
def test_a_wrong_option(refusal, flags, error):
    assert error in refusal(*flags)


@pytest.mark.parametrize("schema, error", [
    (PLAIN + "\n-- A view.\nCREATE VIRTUAL TABLE v USING range_view(s, sum(y), before = 1);",
     "schema.sql, line 5: "),
    (".load build/rangeover\n" + PLAIN, "line 1: the shell's dot commands are not SQL"),
    (PLAIN.encode("utf-16"), "save it as UTF-8"),
    ("BEGIN;" + PLAIN, "BEGIN has no COMMIT"),
    ("", "--statement: no such table: s"),
    (STREAM.format(", BATCH='transaction'"), "error: s: with batch = transaction"),
    (PLAIN + "CREATE TABLE u(x UNIQUE ON CONFLICT ROLLBACK)", "error: u: ROLLBACK would undo"),
])
def test_a_wrong_schema(refusal, schema, error):
    assert error in refusal(schema=schema)


@pytest.mark.parametrize("statement, error", [
    ("INSERT INTO s VALUES (1)", "--statement: table s has 2 columns"),
    ("INSERT INTO s VALUES (:time, 1)", "only the parameters :key, :value"),
    ("INSERT INTO s VALUES (?, ?)", "only the parameters :key, :value"),
    (f"{INSERT}; {INSERT}", "must be one SQL statement"),
    ("SELECT :value", "writes nothing"),
    (INSERT.replace("INTO", "OR ROLLBACK INTO"), "ROLLBACK would undo"),
])
def test_a_wrong_statement(refusal, statement, error):
    assert error in refusal(statement=statement)


@pytest.mark.parametrize("job, warning", [
    ({"statement": "INSERT INTO s VALUES (unixepoch( ), 1)"}, "--statement uses unixepoch()"),
    ({"statement": "INSERT INTO s VALUES (strftime('%s', 'NOW'), 1)"}, "--statement uses 'now'"),
    ({"schema": PLAIN + "CREATE TABLE u(x DEFAULT (random()))"}, "u uses random()"),
    ({"statement": INSERT.replace("INTO", "OR IGNORE INTO")}, "s drops rows past max_future"),
])
def test_what_makes_a_replay_differ_is_warned_of(refusal, job, warning):
    assert f"warning: {warning}" in refusal(**job)


def retaining(view, stream="", sink="t, y"):
    return (STREAM.format(f", grace = 1, retention = 100{stream}") + f"CREATE TABLE out({sink});"
            f"CREATE VIRTUAL TABLE v USING range_view(s, {view}, emit = final, sink = out);")


@pytest.mark.parametrize("job, reason", [
    ({"schema": retaining("increase(x) AS y, before = 5")}, "v calls increase()"),
    ({"schema": retaining('1 + "Rate"(x) AS y, every = 5', sink="y")}, "v calls Rate()"),
    ({"schema": retaining("time_avg(x) OVER (before = 5) AS y")}, "v calls time_avg()"),
    ({"schema": retaining("latest(x) AS y, before = 5")}, "v calls latest()"),
    ({"schema": retaining("integral(x) AS y, before = 5")}, "v calls integral()"),
    ({"schema": retaining("sum(x) AS y, rows_before = 2")}, "v counts rows back with no cap"),
    ({"schema": retaining("sum(x) OVER (ROWS 2 PRECEDING) AS y")}, "v counts rows back"),
    ({"schema": retaining("count(*) AS y, gap = 5, size = 9", sink="y")}, "v has the option gap"),
    ({"schema": retaining("max(rowid) AS y, before = 5")}, "v publishes rowids"),
    ({"schema": retaining("sum(x) AS y, before = 5", sink="anchor, y")}, "v publishes rowids"),
    ({"schema": retaining("sum(x) AS y, before = 5, keep_results = 50", sink="op, y")},
     "v publishes deletes"),
    ({"schema": retaining("sum(x) AS y, before = 5", "", "n INTEGER PRIMARY KEY AUTOINCREMENT, y")},
     "out has AUTOINCREMENT"),
    ({"schema": retaining("sum(x) AS y, before = 5"),
      "statement": "INSERT INTO s SELECT :value, max(value) FROM range_stats('s')"},
     "--statement does more than insert"),
    ({"schema": retaining("sum(x) AS y, before = 5"),
      "statement": "INSERT INTO s SELECT :value, max(y) FROM v"},
     "--statement does more than insert"),
])
def test_what_outlasts_retention_needs_the_whole_topic(refusal, job, reason):
    assert f"needs the whole topic, since {reason}" in refusal("--publish=out=u", **job)


@pytest.mark.parametrize("view", [
    "round(avg(x) FILTER (WHERE x IN (1, 2)), 1) AS y, x = 1 AS same, before = 5",
    "x - lag(x, 2) OVER (before = 5) AS y",
    "group_concat(x, '(') OVER (rows_before = 2, before = 5) AS y",
])
def test_what_reads_only_retained_rows_does_not(refusal, view):
    printed = refusal("--publish=out=u", schema=retaining(view, ", unique = x"))
    assert "no answer from a broker" in printed and "whole topic" not in printed


def test_a_schema_as_people_save_it_raises_no_alarm(refusal):
    schema = ("\ufeffPRAGMA journal_mode = WAL; BEGIN;\r\n"
              + STREAM.format(" /* batch = transaction */, max_future = unbounded")
              + "CREATE TABLE u(now DEFAULT 'random() or rollback'); COMMIT; -- the end")
    printed = refusal(schema=schema, statement=INSERT.replace("INTO", "OR IGNORE INTO"))
    assert "no answer from a broker" in printed and "warning" not in printed


def test_a_wrong_topic_is_not_created(broker, job):
    job.outputs = {"settled": None}
    assert "no topic named typo" in job.start("a", "--publish=decided=typo").failure()
    job.topic = "typo"
    assert "no topic named typo" in job.start().failure()
    assert not broker.is_listed("typo")


def test_a_folder_or_file_that_is_not_the_workers(job):
    worker = job.start("a")
    job.settle(worker)
    assert "another worker is using the state folder" in job.start("a").failure()
    worker.stop()
    assert "belongs to the group" in job.start("a", "--group", job.group + "-other").failure()
    job.query("DROP TABLE kafka_progress")
    assert "was not made by rangeover-kafka" in job.start("a").failure()
    assert job.query("SELECT count(*) FROM payments") == [(0,)]


def test_tls_and_sasl_from_a_file(broker, job):
    file = job.folder / "client.properties"
    lines = ["\ufeff# As saved on Windows.", f"bootstrap.servers = {broker.secure_address}", "",
             "security.protocol=SASL_SSL", f"ssl.ca.location={broker.certificate}",
             "ssl.endpoint.identification.algorithm=none",
             "sasl.mechanism=PLAIN", f"sasl.username={USER}", f"sasl.password={PASSWORD} "]
    file.write_bytes("\r\n".join(lines).encode())
    job.send(payments.messages(500, 1))
    job.run("a", "-F", file)
    payments.check(job)
    wrong = job.start("a", "-F", file, "-Xsasl.password=guess", "--wait-ms=3000")
    assert "authentication" in wrong.failure().lower()
    assert "guess" not in wrong.log
