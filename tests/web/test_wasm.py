"""The WebAssembly build gives the native build's answers, and each reads the other's databases."""

import json
import os
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from docs.kept import problems
from docs.pages import examples
from package.commands import run
from sql import golden
from support import ROOT, connect

from . import workload

HERE = Path(__file__).parent
BUILD = ROOT / os.environ.get("RANGEOVER_WASM", "build/wasm")
SCRIPTS = sorted(ROOT.glob("tests/sql/scripts/*.sql"))


def in_node(*sessions, **job):
    def decode(value):
        return bytes.fromhex(value["blob"]) if "blob" in value else int(value["integer"])

    printed = run("node", HERE / "driver.mjs", BUILD,
                  stdin=json.dumps({"sessions": sessions, **job}, default=str))
    return json.loads(printed, object_hook=decode)


def node_answers(db, path, *first):
    """What workload.answers(db) would be, for the database at `path` after these scripts."""
    [outputs] = in_node([*first, *workload.queries(db)], open=path)
    assert not any(outputs[:len(first)])
    return [list(map(tuple, rows)) for rows in outputs[len(first):]]


def steps_of(path):
    """There is no file to attach, and generate_series belongs to the shell."""
    script = path.read_text(encoding="utf-8").replace("'other.db'", "':memory:'")
    series = (r"(WITH series(value) AS (SELECT \1 UNION ALL"
              r" SELECT value + 1 FROM series WHERE value < \2) SELECT value FROM series)")
    return golden.parse(re.sub(r"generate_series\((\d+), (\d+)\)", series, script))


@pytest.fixture(scope="module")
def printed():
    sessions = [["\n".join(step.sql) for step in steps_of(path)] for path in SCRIPTS]
    return dict(zip(SCRIPTS, in_node(*sessions, text=True)))


def as_in_the_shell(value):
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return "NULL" if value is None else text.partition("\0")[0]


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_script(printed, path):
    for step, rows in zip(steps_of(path), printed[path], strict=True):
        lines = ["|".join(map(as_in_the_shell, row)) for row in rows]
        assert golden.matches(step.expected, lines), (step.line, step.expected, lines)


def test_a_database_goes_from_node_to_native_and_back(tmp_path, db):
    path = tmp_path / "app.db"
    db.executescript(workload.SCHEMA + workload.rows(0))
    assert in_node([workload.SCHEMA, workload.rows(0)], save=path) == [[[], []]]
    with closing(connect(path)) as native:
        assert not problems(native)
        assert workload.answers(native) == workload.answers(db)
        native.executescript("PRAGMA journal_mode = WAL;" + workload.rows(1))
    db.executescript(workload.rows(1) + workload.rows(2))
    assert not problems(db)
    assert node_answers(db, path, workload.rows(2)) == workload.answers(db)


def test_every_feature_of_the_format_crosses_both_ways(tmp_path):
    script = (ROOT / "tests/docs/format-3/make.sql").read_text()
    in_node([script], save=tmp_path / "node.db")
    with closing(connect(tmp_path / "native.db")) as native:
        native.executescript(script)
        assert node_answers(native, tmp_path / "native.db") == workload.answers(native)
        with closing(connect(tmp_path / "node.db")) as written:
            assert not problems(written)
            assert workload.answers(written) == workload.answers(native)


def test_the_first_format_opens(tmp_path):
    path = shutil.copy(ROOT / "tests/docs/format-1/streams.db", tmp_path)
    with closing(connect(path)) as native:
        assert node_answers(native, path) == workload.answers(native)


def test_the_javascript_interface():
    run("node", HERE / "interface.mjs", BUILD, env={"TZ": "Asia/Kolkata"})


def test_the_manuals_example():
    [example] = examples((ROOT / "docs/single-file.md").read_text(), "js")
    code = 'import fs from "node:fs";\n' + example["code"].replace("fetch(", "fs.readFileSync(")
    assert run("node", "--input-type=module", stdin=code, cwd=BUILD) == example["output"]
