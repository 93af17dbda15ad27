"""The Node package, installed by npm into an application that uses better-sqlite3."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT

from .commands import QUICK_BUILD, attempt, hide_lmdb, linux_only, optional_program, run
from .jobs import VERSION, each_job

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rangeover"
TOOLS = ["better-sqlite3@12", "@types/better-sqlite3@7", "@types/node@20", "typescript@5"]
PRELUDE = """
import fs from "node:fs";
import Database from "better-sqlite3";
import { getLoadablePath, load } from "sqlite-rangeover";
const db = new Database("");
"""
RUN_STATEMENTS = """
load(db);
const rows = JSON.parse(fs.readFileSync(0, "utf8")).flatMap((sql) => {
  const statement = db.prepare(sql);
  return statement.reader ? statement.raw().all() : (statement.run(), []);
});
console.log(JSON.stringify(rows));
"""


def compile_better_sqlite3(folder):
    """Unoptimised, which takes a quarter of the time, and with Node's own headers if it has any."""
    env = {"CFLAGS": "-O0", "CXXFLAGS": "-O0", "JOBS": "max"}
    home = Path(run("node", "-p", "process.execPath").strip()).parent.parent
    if (home / "include/node/node.h").exists():
        env["npm_config_nodedir"] = str(home)
    run("npm", "run", "build-release", cwd=folder / "node_modules/better-sqlite3", env=env)


@pytest.fixture(scope="module")
def tools():
    """The driver and TypeScript. They come from the registry once, and are kept between runs."""
    optional_program("npm")
    optional_program("c++")
    major = int(run(optional_program("node"), "-p", "parseInt(process.versions.node)"))
    if major < 20:
        pytest.skip("better-sqlite3 12 needs Node 20")
    folder = CACHE / f"node-{major}"
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "package.json").write_text("{}")
        run("npm", "install", "--ignore-scripts", *TOOLS, cwd=folder)
        compile_better_sqlite3(folder)
        (folder / "complete").touch()
    return folder / "node_modules"


@pytest.fixture(scope="module")
def new_app(tools, tmp_path_factory):
    def install(*arguments):
        # Node also looks in the folders above, so the tools are found there and npm leaves them be.
        parent = tmp_path_factory.mktemp("node")
        (parent / "node_modules").symlink_to(tools)
        app = parent / "app"
        app.mkdir()
        (app / "package.json").write_text('{"type": "module"}')
        run("npm", "install", "--offline", *arguments, cwd=app, env=QUICK_BUILD)
        return app

    return install


@pytest.fixture(scope="module")
def packed(tools):
    run("make", "npm", cwd=ROOT)
    return ROOT / f"build/sqlite-rangeover-{VERSION}.tgz"


@pytest.fixture(scope="module")
def from_pack(new_app, packed):
    return new_app(packed)


@pytest.fixture(scope="module")
def from_git(new_app, git_url):
    return new_app(git_url)


def node(app, code, stdin="", runner=run):
    (app / "main.js").write_text(PRELUDE + code)
    return runner("node", "main.js", cwd=app, stdin=stdin)


def test_the_manifest_repeats_the_headers_version():
    """npm reads a git URL's version before it runs anything, so this one copy has to exist."""
    assert json.loads((ROOT / "package.json").read_text())["version"] == VERSION


@pytest.mark.parametrize("job", each_job)
@pytest.mark.parametrize("install", ["from_pack", "from_git"])
def test_an_install_does_the_job(request, install, job):
    app = request.getfixturevalue(install)
    job(lambda statements: node(app, RUN_STATEMENTS, statements))


def test_require_gives_a_path_that_loads(from_pack):
    code = """
const db = new (require("better-sqlite3"))("app.db");
db.loadExtension(require("sqlite-rangeover").getLoadablePath());
console.log(db.prepare("SELECT range_version()").pluck().get());
"""
    assert run("node", "--input-type=commonjs", cwd=from_pack, stdin=code) == f"{VERSION}\n"


def test_the_types_fit_better_sqlite3(from_pack, tools):
    code = """
load(db);
const file: string = getLoadablePath();
// @ts-expect-error: a path is not a connection
load(file);
"""
    (from_pack / "main.ts").write_text(PRELUDE + code)
    options = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext"]
    assert run(tools / ".bin/tsc", *options, "main.ts", cwd=from_pack) == ""


@linux_only
def test_a_missing_lmdb_is_named(from_pack):
    app = shutil.copytree(from_pack, from_pack.with_name("without-lmdb"))
    hide_lmdb(app / "node_modules/sqlite-rangeover/build/rangeover.so")
    assert "Error: rangeover needs the LMDB" in node(app, "load(db);", runner=attempt).stderr


def test_an_install_without_scripts_is_told_how_to_finish(new_app, packed):
    app = new_app("--ignore-scripts", packed)
    advice = node(app, "try { load(db); } catch (error) { console.log(error.message); }")
    run(*shlex.split(advice.split("Run: ")[1]), env=QUICK_BUILD)
    assert node(app, RUN_STATEMENTS, '["SELECT range_version()"]') == f'[["{VERSION}"]]\n'
