"""The Python package, installed by pip and used from another directory."""

import shutil
import sys
import tarfile

import pytest
from support import ROOT

from .commands import QUICK_BUILD, attempt, hide_lmdb, linux_only, run
from .jobs import VERSION, each_job

PIP = [sys.executable, "-m", "pip", "--no-cache-dir"]
PRELUDE = "import json, os, sqlite3, sys, rangeover\ndb = sqlite3.connect('app.db')\n"
RUN_STATEMENTS = """
rangeover.load(db)
print(json.dumps([row for sql in json.load(sys.stdin) for row in db.execute(sql)]))
"""


def pip_install(source, folder):
    run(*PIP, "install", "--no-index", "--target", folder, source, env=QUICK_BUILD)
    return folder


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    run("make", "wheel", f"PYTHON={sys.executable}", cwd=ROOT)
    [wheel] = ROOT.glob(f"build/sqlite_rangeover-{VERSION}-py3-none-*.whl")
    return pip_install(wheel, tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def from_git(git_url, tmp_path_factory):
    return pip_install(git_url, tmp_path_factory.mktemp("site"))


@pytest.fixture
def python(tmp_path):
    def run_code(site, code, stdin="", runner=run):
        env = {"PYTHONPATH": str(site)}
        return runner(sys.executable, "-c", PRELUDE + code, cwd=tmp_path, env=env, stdin=stdin)

    return run_code


@pytest.mark.parametrize("job", each_job)
@pytest.mark.parametrize("install", ["from_wheel", "from_git"])
def test_an_install_does_the_job(request, python, install, job):
    site = request.getfixturevalue(install)
    job(lambda statements: python(site, RUN_STATEMENTS, statements))


def test_loadable_path_is_a_file_that_loads(python, from_wheel):
    code = """
assert os.path.isfile(rangeover.loadable_path())
db.enable_load_extension(True)
db.load_extension(rangeover.loadable_path())
print(*db.execute('SELECT range_version()').fetchone())
"""
    assert python(from_wheel, code) == f"{VERSION}\n"


@pytest.mark.parametrize("enabled", [False, True])
def test_load_leaves_extension_loading_as_it_was(python, from_wheel, enabled):
    code = f"""
db.enable_load_extension({enabled})
rangeover.load(db)
db.load_extension(rangeover.loadable_path())
"""
    done = python(from_wheel, code, runner=attempt)
    assert (done.returncode == 0) == enabled
    assert ("not authorized" in done.stderr) != enabled


def test_a_python_without_extension_loading_is_told_what_to_do(python, from_wheel):
    # Such a Python's connections simply lack the methods.
    done = python(from_wheel, "rangeover.load(object())", runner=attempt)
    assert "NotSupportedError" in done.stderr
    assert "--enable-loadable-sqlite-extensions" in done.stderr


@linux_only
def test_a_missing_lmdb_is_named(python, from_wheel, tmp_path):
    site = shutil.copytree(from_wheel, tmp_path / "site")
    hide_lmdb(site / "rangeover/rangeover.so")
    done = python(site, "rangeover.load(db)", runner=attempt)
    assert "apt install liblmdb0" in done.stderr.splitlines()[-1]


def test_a_build_without_lmdb_names_the_package(tarball, tmp_path):
    (tmp_path / "lmdb.h").write_text("#error not installed\n")
    env = {"CPPFLAGS": f"-I{tmp_path}"}
    done = attempt(*PIP, "wheel", "--no-index", tarball, cwd=tmp_path, env=env)
    assert done.returncode != 0
    assert "rangeover: missing packages:" in done.stdout + done.stderr


def test_the_sdist_is_the_tarball_with_metadata(unpack, tarball, tmp_path):
    code = "import sys, build_backend; print(build_backend.build_sdist(sys.argv[1]))"
    env = {"PYTHONPATH": "ext/bindings/python"}
    name = run(sys.executable, "-c", code, tmp_path, cwd=unpack(), env=env).splitlines()[-1]
    top = f"sqlite_rangeover-{VERSION}"
    assert name == f"{top}.tar.gz"
    with tarfile.open(tmp_path / name) as sdist, tarfile.open(tarball) as source:
        assert len(sdist.getnames()) == len(source.getnames()) + 1
        assert f"Version: {VERSION}\n".encode() in sdist.extractfile(f"{top}/PKG-INFO").read()
        assert sdist.extractfile(f"{top}/Makefile").read() == (ROOT / "Makefile").read_bytes()
