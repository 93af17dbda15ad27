"""What every Python test needs: the build under test, and connections that have loaded it."""

import os
import sqlite3
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARY = str(ROOT / os.environ.get("RANGEOVER_LIB", "build/rangeover"))
# True for the builds whose blocks, runs and caches are tiny.
SMALL = Path(LIBRARY).parent.name in ("small", "asan", "coverage")
SHELL = os.environ.get("RANGEOVER_SHELL", "sqlite3")


def connect(path=":memory:", **options):
    db = sqlite3.connect(path, **{"isolation_level": None, "timeout": 30, **options})
    db.enable_load_extension(True)
    db.load_extension(LIBRARY)
    return db


def run_shell(*arguments, script="", folder=ROOT):
    """Runs the shell with the extension loaded. Its errors are in `stdout`, in their place."""
    return subprocess.run(
        [SHELL, "-batch", "-init", os.devnull, "-cmd", f".load '{LIBRARY}'", *map(str, arguments)],
        input=script, cwd=folder, encoding="utf-8", stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT)
