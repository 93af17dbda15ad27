"""Each port gives Linux's answers on its own system, and takes over the files of every other."""

import shlex
import shutil
import sys

import pytest
import support
from package.commands import run
from package.jobs import each_job
from package.test_python import PRELUDE, RUN_STATEMENTS
from sql import test_golden

from .ports import PLATFORMS, command, library, ports_like, wheel

RUNNABLE = ports_like("linux", "win32")

# Beside every kind of view, a stream that is long enough to have a buffer file and packed blocks.
READINGS = """
CREATE VIRTUAL TABLE readings USING range_stream(k TEXT, at TEXT, v REAL, key = k, time = at,
  time_zone = 'Europe/Paris');
CREATE VIRTUAL TABLE days USING range_view(readings, avg(v) AS mean, stddev(v) AS spread,
  median(v) AS middle, ewma(v, 1 hour) AS smooth, time_avg(v) AS level,
  distinct_sketch(v) AS kinds, quantile_sketch(v) AS sizes, every = 1 day);
"""
MORE = """
INSERT INTO step SELECT 1 FROM numbers LIMIT 40;
INSERT INTO readings SELECT 'clé ' || (i % 7), datetime(1711000000 + i * 97, 'unixepoch') || 'Z',
  i * i % 1009 / 8.0 - 40
FROM (SELECT a.n * 100 + b.n + (SELECT steps * 150 FROM ledger) AS i FROM numbers a, numbers b
      WHERE a.n <= 50 AND b.n <= 100 ORDER BY 1);
"""
REPORT = """
SELECT DISTINCT range_check(name) FROM sqlite_schema WHERE sql LIKE 'CREATE VIRTUAL%';
SELECT k, window_start, round(mean, 6), round(spread, 6), middle, round(smooth, 6), round(level, 6),
  range_estimate(kinds), range_estimate(sizes, 90) FROM days ORDER BY 1, 2;
SELECT * FROM by_shop ORDER BY id;
SELECT count(*), sum(v) FROM readings WHERE k = 'clé 3';
"""


def run_on(port, folder, script_by_database):
    """One run of the shell for them all, as wine is slow to start."""
    load = f".load '{library(port).with_suffix('')}'"
    (folder / "script.sql").write_text("".join(
        f".open {name}\n{load}\nPRAGMA synchronous = off;\n{script}\n.print ----\n"
        for name, script in script_by_database.items()), encoding="utf-8")
    output = run(*command(port, "sqlite3"), "-batch", "-bail", ":memory:", ".read script.sql",
                 cwd=folder)
    return dict(zip(script_by_database, output.split("----\n")[:-1], strict=True))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder with a database from each port, and the files beside it."""
    folder = tmp_path_factory.mktemp("written")
    kinds = (support.ROOT / "tests/faults/kinds.sql").read_text()
    for port in RUNNABLE:
        run_on(port, folder, {port: kinds + READINGS + MORE})
        assert (folder / f"{port}-rangeover").exists()
    return folder


@pytest.fixture(scope="module")
def expected():
    kinds = (support.ROOT / "tests/faults/kinds.sql").read_text()
    done = support.run_shell(script=kinds + READINGS + MORE + MORE + REPORT)
    assert done.returncode == 0 and done.stdout.count("ok\n") == 1, done.stdout
    return done.stdout


@pytest.mark.parametrize("port", RUNNABLE)
def test_a_port_checks_and_extends_the_database_of_every_port(written, expected, tmp_path, port):
    folder = shutil.copytree(written, tmp_path / "copies")
    check = REPORT.splitlines()[1]
    outputs = run_on(port, folder, dict.fromkeys(RUNNABLE, check + MORE + REPORT))
    for writer, output in outputs.items():
        assert output == "ok\n" + expected, f"written on {writer}"


@pytest.mark.skipif(not {"linux-x64", "win32-x64"} <= set(RUNNABLE), reason="needs both ports")
def test_the_buffer_is_no_bigger_on_windows(tmp_path):
    script = """CREATE VIRTUAL TABLE s USING range_stream(k, t INTEGER, v, key = k, time = t);
    """ + 40 * """
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000)
    INSERT INTO s SELECT i % 50, last_insert_rowid() + i, i * i FROM n;"""
    for port in "linux-x64", "win32-x64":
        run_on(port, tmp_path, {port: script})
    linux, windows = ((tmp_path / f"{port}-rangeover").stat().st_size
                      for port in ("linux-x64", "win32-x64"))
    assert 500_000 < windows <= linux


@pytest.mark.parametrize("script", test_golden.SCRIPTS, ids=lambda path: path.stem)
@pytest.mark.parametrize("port", ports_like("linux"))
def test_a_script_prints_the_same(monkeypatch, tmp_path, port, script):
    shell = tmp_path / "shell"
    shell.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command(port, "sqlite3")))} "$@"\n')
    shell.chmod(0o755)
    monkeypatch.setattr(support, "SHELL", str(shell))
    monkeypatch.setattr(support, "LIBRARY", str(library(port)))
    test_golden.test_script(script, tmp_path)


@pytest.mark.parametrize("port", ports_like("linux-"))
def test_the_wheel_does_the_jobs(tmp_path_factory, port):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--only-binary=:all:",
        "--platform", PLATFORMS[port], "--target", folder, wheel(port))
    code = PRELUDE + RUN_STATEMENTS
    if port == "linux-x64":
        code += "assert os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.17'"
    for job in each_job:
        job(lambda sql: run(*command(port, "python3"), "-c", code, env={"PYTHONPATH": str(folder)},
                            cwd=tmp_path_factory.mktemp("job"), stdin=sql))
