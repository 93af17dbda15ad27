"""Says where, with what and at which size the figures were taken."""

import ctypes
import os
import platform
import re
import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from support import LIBRARY, connect

from .tables import paragraph


def processor():
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or "unknown processor"


def lmdb_version():
    """Asked through the extension, to get the copy that it is linked with."""
    parts = [ctypes.c_int() for _ in range(3)]
    ctypes.CDLL(str(Path(LIBRARY).with_suffix(".so"))).mdb_version(*map(ctypes.byref, parts))
    return ".".join(str(part.value) for part in parts)


def versions():
    with closing(connect()) as db:
        yield "rangeover " + db.execute("SELECT range_version()").fetchone()[0]
    yield f"SQLite {sqlite3.sqlite_version}"
    yield f"LMDB {lmdb_version()}"
    yield f"Python {platform.python_version()}"
    for name in "DuckDB", "Polars", "Pathway":
        if find_spec(name.lower()):
            yield f"{name} {version(name.lower())}"


def scale_warning(run):
    return "" if run.scale == 1 else f"Trial run at scale {run.scale:g}, not the full benchmark."


def machine(run):
    warning = scale_warning(run)
    trials = f"the median of {run.repeats} trials" if run.repeats > 1 else "from one trial"
    return [*([f"**{warning}**"] if warning else []), paragraph(
        f"Measured on {processor()} ({platform.machine()}, {os.cpu_count()} cores) under "
        f"{platform.system()}, with {', '.join(versions())}. Times per row are {trials}.")]
