"""The examples in other languages run from outside the checkout, and write sound databases."""

import os
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from docs.kept import problems
from package.commands import CACHE, run
from support import LIBRARY, ROOT, connect

EXAMPLES = ROOT / "examples"
PRINTED = "2024-03-01 09:00 1\n2024-03-01 09:02 2\n2024-03-01 09:06 2\n"
# What the drivers bundle compiles sooner without optimisation.
QUICK = {"CGO_CFLAGS": "-O0", "CFLAGS": "-O0 -g0", "CARGO_PROFILE_DEV_DEBUG": "false",
         "CARGO_TARGET_DIR": str(CACHE / "cargo")}


def copy_of(name, tmp_path):
    return shutil.copytree(EXAMPLES / name, tmp_path / name,
                           ignore=shutil.ignore_patterns("target", "Cargo.lock"))


def check(folder, *command):
    path = f"{CACHE}/runtimes/node_modules/.bin{os.pathsep}{os.environ['PATH']}"
    env = {**QUICK, "PATH": path, "DENO_NO_UPDATE_CHECK": "1", "DO_NOT_TRACK": "1"}
    assert run(*command, "app.db", cwd=folder, env=env) == PRINTED
    with closing(connect(folder / "app.db")) as db:
        assert db.execute("SELECT n FROM recent").fetchall() == [(1,), (2,), (2,)]
        assert not problems(db)


def test_bun(tmp_path):
    check(tmp_path, "bun", EXAMPLES / "bun.mjs", LIBRARY)


def test_deno():
    """Not in TMPDIR, which may be under /dev, where these permissions do not reach."""
    with TemporaryDirectory(dir=CACHE) as folder:
        check(Path(folder), "deno", "run", "--allow-read", "--allow-write", "--allow-ffi",
              EXAMPLES / "deno.mjs", LIBRARY)


def test_java(tmp_path):
    folder = copy_of("java", tmp_path)
    run("mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", cwd=folder)
    check(folder, "java", "-cp", "target/dependency/*", "Example.java", LIBRARY)


def test_go(tmp_path):
    check(copy_of("go", tmp_path), "go", "run", ".", LIBRARY)


@pytest.mark.parametrize("with_lmdb", [True, False], ids=["lmdb", "memory"])
def test_rust(tmp_path, with_lmdb):
    """From the crate as Cargo packs it, so that nothing can come from the checkout."""
    [packed] = (ROOT / "build").glob("sqlite-rangeover-*.crate")
    shutil.unpack_archive(packed, tmp_path, "gztar")
    folder = copy_of("rust", tmp_path)
    manifest = folder / "Cargo.toml"
    source = f'"../{packed.stem}"' + ("" if with_lmdb else ", default-features = false")
    manifest.write_text(manifest.read_text().replace('"../../build/crate"', source))
    check(folder, "cargo", "run", "--quiet", "--")
    assert (b"mdb_env_open" in (CACHE / "cargo/debug/example").read_bytes()) == with_lmdb
