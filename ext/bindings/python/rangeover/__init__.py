"""Range aggregates over streams, as a SQLite extension.

    db = sqlite3.connect("app.db")
    rangeover.load(db)
"""

import importlib.util
import os
import sqlite3
import sys
from pathlib import Path

from .tables import own_tables

__all__ = ["load", "loadable_path", "own_tables"]

_NO_EXTENSIONS = (
    "this Python's sqlite3 module was built without extension loading. Use a Python that has it, "
    "such as Debian's, Ubuntu's, Fedora's, Homebrew's or conda-forge's; or with pyenv, reinstall "
    "under PYTHON_CONFIGURE_OPTS=--enable-loadable-sqlite-extensions"
)
_NO_LMDB = (
    "rangeover needs the LMDB library. Install it: apt install liblmdb0, dnf install lmdb-libs, "
    "apk add lmdb or brew install lmdb"
)


def _use_tzdata() -> None:
    """Windows has no zone database, so the extension is pointed to that of the tzdata package."""
    package = importlib.util.find_spec("tzdata")
    if package and package.origin and not os.environ.get("TZDIR"):
        os.environ["TZDIR"] = str(Path(package.origin).with_name("zoneinfo"))


if sys.platform == "win32":
    _use_tzdata()


def loadable_path() -> str:
    """The extension's file, for the shell's .load or for another SQLite driver."""
    name = "rangeover" + {"darwin": ".dylib", "win32": ".dll"}.get(sys.platform, ".so")
    package = Path(__file__).resolve().parent
    # An editable install runs from the checkout, and uses whatever make built last.
    if package.match("ext/bindings/python/rangeover"):
        return str(package.parents[3] / "build" / name)
    return str(package / name)


def load(conn: sqlite3.Connection) -> None:
    """Adds rangeover to a connection. If extension loading was off, it is off afterwards."""
    if not hasattr(conn, "enable_load_extension"):
        raise sqlite3.NotSupportedError(_NO_EXTENSIONS)
    try:
        _load_library(conn)
        return
    except sqlite3.OperationalError as error:
        if str(error) != "not authorized":
            raise
    conn.enable_load_extension(True)
    try:
        _load_library(conn)
    finally:
        conn.enable_load_extension(False)


def _load_library(conn: sqlite3.Connection) -> None:
    # SQLite tries the name, then the name with a suffix, and reports only the second failure.
    try:
        conn.load_extension(str(Path(loadable_path()).with_suffix("")))
    except sqlite3.OperationalError as error:
        if "liblmdb" in str(error):
            raise sqlite3.OperationalError(f"{_NO_LMDB} ({error})") from None
        raise
