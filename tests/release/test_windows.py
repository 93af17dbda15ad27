"""What differs on Windows: sharing, removing and naming files, and time zones.

`make test-windows` runs this in Windows' own Python, under wine.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from package.jobs import check_main_job
from package.test_python import PRELUDE, RUN_STATEMENTS
from support import LIBRARY, ROOT, SHELL, connect

from .ports import wheel

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="runs on Windows")

NOT_ASCII = "données 数据 🙂"
SECRET = "Forgotten"
ROWS = 2500
DEFINITION = """
    CREATE TABLE ledger AS SELECT 0 AS rows;
    CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, note, key = k, time = t);
    CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, max(note) AS top, every = 1000);"""
COMMIT = f"""
    BEGIN IMMEDIATE;
    WITH RECURSIVE n(i) AS (SELECT rows FROM ledger UNION ALL SELECT i + 1 FROM n LIMIT {ROWS})
    INSERT INTO s SELECT k, i, k || ' ' || i FROM (
        SELECT i, iif(i % 10, 'kept ' || (i % 10), '{SECRET}') AS k FROM n);
    UPDATE ledger SET rows = rows + {ROWS};
    COMMIT;"""
WRITER = f"""
import sys, support
db = support.connect(sys.argv[1], timeout=300)
for _ in range(int(sys.argv[2])):
    db.executescript({COMMIT!r})
    rows, found = db.execute("SELECT rows, (SELECT count(*) FROM s WHERE k = 'kept 1') FROM ledger"
                             ).fetchone()
    assert found * 10 == rows
    print(rows, flush=True)
"""
IN_PARIS = """
CREATE VIRTUAL TABLE s USING range_stream(at TEXT, time = at, time_zone = 'europe/paris');
INSERT INTO s VALUES ('2024-07-01 02:00:00');
SELECT _time FROM s;"""
MIDNIGHT_UTC = "1719792000000000"


def buffer_of(path):
    return Path(f"{path}-rangeover")


@pytest.fixture(params=["wal", "delete"])
def path(request, tmp_path):
    """A database with a buffer file, where neither its folder nor its name is ASCII."""
    (tmp_path / NOT_ASCII).mkdir()
    path = tmp_path / NOT_ASCII / f"{NOT_ASCII}.db"
    with closing(connect(path)) as db:
        db.executescript(f"PRAGMA secure_delete = on; PRAGMA journal_mode = {request.param};"
                         + DEFINITION + COMMIT * 2)
    assert SECRET.encode() in buffer_of(path).read_bytes()
    return path


def start_writer(path, commits):
    return subprocess.Popen([sys.executable, "-c", WRITER, path, str(commits)], cwd=ROOT / "tests",
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def checked_rows(db):
    """Reading one key goes through the buffer."""
    rows, of_one_key, in_view, checks = db.execute("""
        SELECT rows, (SELECT count(*) FROM s WHERE k = 'kept 1'),
            (SELECT sum(n) FROM v WHERE k = 'kept 2'), range_check('s') || range_check('v')
        FROM ledger""").fetchone()
    assert (of_one_key * 10, in_view * 10, checks) == (rows, rows, "okok")
    return rows


def test_several_processes_write_and_read_one_database(path):
    writers = [start_writer(path, 2) for _ in range(3)]
    with closing(connect(path, timeout=300)) as db:
        for writer in writers:
            assert int(writer.stdout.readline()) <= checked_rows(db)
        for writer in writers:
            writer.communicate(timeout=300)
            assert writer.returncode == 0
        assert checked_rows(db) == 8 * ROWS


def test_a_killed_writer_loses_nothing(path):
    with closing(connect(path)) as db:
        for pause in 0, 0.02, 0.07:
            writer = start_writer(path, 10**6)
            promised = int(writer.stdout.readline())
            time.sleep(pause)
            writer.kill()
            printed, _ = writer.communicate()
            assert checked_rows(db) >= max([promised, *map(int, printed.split())])
        db.executescript(COMMIT)
        checked_rows(db)


def test_a_buffer_that_a_killed_writer_left_as_long_as_its_map_is_trimmed(path):
    os.truncate(buffer_of(path), 32 << 20)
    with closing(connect(path)) as db:
        db.executescript(COMMIT * 2)
        assert checked_rows(db) == 4 * ROWS
    assert 0 < buffer_of(path).stat().st_size < 1 << 20


@pytest.mark.parametrize("erasure", [
    f"SELECT range_forget('s', '{SECRET}')", "DROP TABLE v; DROP TABLE s"])
def test_erased_bytes_are_in_no_file_though_another_connection_is_open(path, erasure):
    with closing(connect(path)) as db, closing(connect(path)) as other:
        checked_rows(other)
        db.executescript(f"PRAGMA secure_delete = on; {erasure}; PRAGMA wal_checkpoint(truncate)")
        # Windows lets no one read the bytes of this file that SQLite locks. It holds no rows.
        files = [file for file in path.parent.iterdir() if not file.name.endswith("-shm")]
        assert not [file.name for file in files if SECRET.encode() in file.read_bytes()]
        if "forget" in erasure:
            assert checked_rows(other) == 2 * ROWS


@pytest.mark.parametrize("harm", [
    os.remove, lambda file: file.write_bytes(b"\xff" * file.stat().st_size)
], ids=["removed", "damaged"])
def test_a_buffer_is_rebuilt_under_an_open_connection(path, harm):
    with closing(connect(path)) as db:
        checked_rows(db)
        harm(buffer_of(path))
        assert checked_rows(db) == 2 * ROWS
        db.executescript(COMMIT * 2)
        assert checked_rows(db) == 4 * ROWS
    assert SECRET.encode() in buffer_of(path).read_bytes()


def output_of(*command, stdin="", cwd=None, **settings):
    """Runs where TZDIR is not set, as on a new machine."""
    env = {name: value for name, value in os.environ.items() if name != "TZDIR"}
    done = subprocess.run(command, env={**env, **settings}, input=stdin, cwd=cwd, encoding="utf-8",
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300)
    return done.stdout.strip()


def test_zones_come_from_the_folder_that_the_error_names(tmp_path):
    folder = tmp_path / NOT_ASCII
    folder.mkdir()
    shutil.copy(f"{LIBRARY}.dll", folder)

    def ask(**settings):
        script = f".load '{folder / 'rangeover'}'\n{IN_PARIS}"
        return output_of(SHELL, "-batch", "-bail", stdin=script, **settings)

    assert f"there is no {folder / 'zoneinfo'}; pip install tzdata" in ask()
    shutil.copytree(Path(os.environ["TZDIR"], "Europe"), folder / "zoneinfo/Europe")
    assert ask() == MIDNIGHT_UTC
    assert ask(TZDIR=str((folder / "zoneinfo").rename(folder / "été"))) == MIDNIGHT_UTC


def test_pip_installs_the_wheel_and_zones_come_from_tzdata(tmp_path):
    prefix = tmp_path / NOT_ASCII
    assert "Requirement already satisfied: tzdata" in output_of(
        sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--prefix", prefix,
        wheel("win32-x64"))

    def python(code, stdin=""):
        (tmp_path / "app.db").unlink(missing_ok=True)
        return output_of(sys.executable, "-c", PRELUDE + code, stdin=stdin, cwd=tmp_path,
                         PYTHONPATH=str(prefix / "Lib/site-packages"))

    check_main_job(lambda sql: python(RUN_STATEMENTS, sql))
    assert python(f"""rangeover.load(db); db.executescript({IN_PARIS!r})
print(*db.execute("SELECT _time FROM s").fetchone())""") == MIDNIGHT_UTC
