"""Tells rangeover's own tables from an application's, for tools that compare or list schemas."""

from __future__ import annotations

import re
import sqlite3
import string
from contextlib import closing
from typing import Literal

Kind = Literal["stream", "view", "shadow"]

_MODULES: dict[str, Kind] = {"range_stream": "stream", "range_view": "view"}
_SUFFIXES = {"stream": ["config", "log", "dropped", "rangefix", "range_waiting"],
             "view": ["config", "results", "rangeresults"]}

# Comments are matched, but not captured, so that nothing inside one is taken for a token.
_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|("[^"]*"|'[^']*'|`[^`]*`|\[[^]]*]|[\w$\x80-\U0010ffff]+)""", re.DOTALL)
# SQLite ignores the case of ASCII letters only.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def own_tables(conn: sqlite3.Connection, schema: str = "main") -> dict[str, Kind]:
    """The streams, range views and shadow tables of a database, each with its kind.

    The extension need not be loaded. A sink or a source table belongs to the application.
    """
    quoted = schema.replace('"', '""')
    with closing(conn.cursor()) as cursor:
        cursor.row_factory = None
        cursor.execute(f"""SELECT name, rootpage = 0, sql FROM "{quoted}".sqlite_master
                           WHERE type = 'table'""")
        tables = cursor.fetchall()
    own = {name: kind for name, virtual, sql in tables if virtual and (kind := _kind(sql))}
    shadows = {f"{name}_{suffix}".translate(_LOWER)
               for name, kind in own.items() for suffix in _SUFFIXES[kind]}
    for name, virtual, _ in tables:
        if not virtual and name.translate(_LOWER) in shadows:
            own[name] = "shadow"
    return own


def _kind(sql: str) -> Kind | None:
    tokens = [token.lower() for token in _TOKEN.findall(sql) if token]
    return _MODULES.get(tokens[tokens.index("using") + 1].strip("\"'`[]"))
