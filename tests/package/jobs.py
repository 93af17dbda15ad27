"""The work that every kind of install must be able to do."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

from docs.kept import contents, problems
from support import ROOT, connect

VERSION = re.search(r'RANGEOVER_VERSION "(.*)"', (ROOT / "include/rangeover.h").read_text())[1]

MAIN_JOB = """
CREATE VIRTUAL TABLE payments USING range_stream(
  card TEXT, at TEXT, amount INTEGER, key = card, time = at);
CREATE VIRTUAL TABLE velocity USING range_view(payments,
  count(*) AS n, sum(amount) AS total, before = 10 minutes);
INSERT INTO payments VALUES
  ('A', '2024-03-01 12:00:00', 20), ('B', '2024-03-01 12:01:00', 5),
  ('A', '2024-03-01 12:12:00', 40), ('A', '2024-03-01 12:05:00', 30);
SELECT card, n, total FROM velocity ORDER BY rowid;
SELECT range_version();
"""
MAIN_JOB_ROWS = [["A", 1, 20], ["B", 1, 5], ["A", 2, 70], ["A", 2, 50], [VERSION]]


def statements(script):
    found, pending = [], ""
    for piece in script.split(";")[:-1]:
        pending += piece + ";"
        if sqlite3.complete_statement(pending):
            found.append(pending.strip())
            pending = ""
    return found


def readme_example():
    """The README's first block of SQL, without the lines that are for the shell."""
    block = re.search(r"^```sql\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[1]
    return re.sub(r"^\..*", "", block, flags=re.M)


def check_main_job(execute):
    """`execute` takes statements as JSON, runs them on a new database, and gives rows as JSON."""
    assert json.loads(execute(json.dumps(statements(MAIN_JOB)))) == MAIN_JOB_ROWS


def check_readme_example(execute):
    example = statements(readme_example())
    with closing(connect()) as db:
        expected = [list(row) for statement in example for row in db.execute(statement)]
    assert expected
    assert json.loads(execute(json.dumps(example))) == expected


def check_kept_database(extend, folder):
    """`extend` runs a script on a file, which must then hold what the tested build would store."""
    kept = ROOT / "tests/docs/format-1"
    script = (kept / "extend.sql").read_text()
    ours, theirs = (shutil.copyfile(kept / "streams.db", folder / name) for name in "ab")
    extend(theirs, script)
    with closing(connect(ours)) as expected, closing(connect(theirs)) as db:
        expected.executescript(script)
        assert contents(db) == contents(expected)
        assert not problems(db)


each_job = [check_main_job, check_readme_example]
