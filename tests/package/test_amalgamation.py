"""The library as one file links into a program, and adds only its public names to it."""

import pytest
from support import ROOT

from .commands import run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("amalgamation")
    sources = sorted(str(path.relative_to(ROOT)) for pattern in ("ext/*.c", "ext/*/*.c")
                     for path in ROOT.glob(pattern))
    headers = run("cc", "-M", "-include", "xxhash.h", "-x", "c", "/dev/null").split()
    [xxhash] = {name for name in headers if name.endswith("/xxhash.h")}
    text = run("python3", "tools/amalgamate.py", xxhash, *sources, cwd=ROOT)
    (folder / "rangeover.c").write_text(text)
    run("cc", "-c", "-DSQLITE_CORE", "-Wall", "-Wextra", "-Werror", "rangeover.c", cwd=folder)
    return folder / "rangeover.o"


def test_it_defines_only_the_names_in_the_public_header(compiled):
    names = [line.split()[-1].lstrip("_") for line in
             run("nm", "-g", "--defined-only", compiled).splitlines()]
    header = (ROOT / "include/rangeover.h").read_text()
    assert "sqlite3_rangeover_init" in names
    assert [name for name in names if f"{name}(" not in header] == []


def test_without_lmdb_it_includes_no_library_but_sqlite(compiled):
    headers = run("cc", "-M", "-DRANGEOVER_OMIT_LMDB", compiled.with_suffix(".c"))
    assert "sqlite3.h" in headers
    assert "lmdb.h" not in headers and "xxhash.h" not in headers


def test_the_example_runs_on_it(compiled, tmp_path):
    run("cc", f"-I{ROOT}/include", ROOT / "examples/embed.c", compiled, "-lsqlite3", "-llmdb",
        "-lm", "-o", "embed", cwd=tmp_path)
    assert run("./embed", cwd=tmp_path) == (ROOT / "tests/embed/example.out").read_text()
