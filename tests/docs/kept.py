"""The databases that the releases wrote, and what SQL can see of one."""

from contextlib import closing
from pathlib import Path

from support import connect

EARLIER = ["format-1", "format-2", "format-2-full"]
FOLDERS = [*EARLIER, "format-3"]
STATS = """'clock', 'accepted', 'retained', 'dropped_invalid', 'dropped_null_key',
    'dropped_null_value', 'dropped_duplicate', 'dropped_late', 'dropped_expired',
    'pending', 'open', 'final', 'past_cutoff', 'error'"""


class Mine:
    """An aggregate of the application's own."""

    def step(self, x):
        pass

    def finalize(self):
        return "mine"


def opened(path, **options):
    db = connect(path, **options)
    db.create_aggregate("latest", 1, Mine)
    db.execute("PRAGMA synchronous = off")
    return closing(db)


def script(kept, name):
    """The later databases begin with all that the one of format 2 has."""
    folders = [Path(__file__).with_name("format-2")] * (kept.name > "format-2") + [kept]
    return "".join((folder / name).read_text() for folder in folders)


def extension(kept):
    """The script that goes on from where a kept database stopped."""
    return script(kept, "extend.sql")


def tables(db, *modules):
    listing = "SELECT name FROM sqlite_schema WHERE sql LIKE ?"
    patterns = [f"%USING range_{name}%" for name in modules or ["stream", "view"]]
    return sorted(name for pattern in patterns for name, in db.execute(listing, [pattern]))


def results_of(db, view):
    """The rowids of windows depend on how many rows the build takes in at once."""
    columns = [name for name, in db.execute("SELECT name FROM pragma_table_xinfo(?)", [view])]
    return (f"SELECT _time, _end, _status, * FROM {view} ORDER BY 1, 4" if "_end" in columns
            else f"SELECT rowid, _status, * FROM {view}")


def contents(db):
    """All that SQL can see of the streams, views and sink, as text."""
    streams = tables(db, "stream")
    queries = [f"SELECT rowid, _time, * FROM {name}" for name in streams]
    queries += [f"SELECT anchor, reason, clock, row FROM range_dropped('{s}')" for s in streams]
    queries += [results_of(db, name) for name in tables(db, "view")]
    queries += ["SELECT * FROM changes"]
    lines = [line for query in queries for line in [query, *map(ascii, db.execute(query))]]
    for name in tables(db):
        stats = db.execute(f"SELECT * FROM range_stats('{name}') WHERE name IN ({STATS})")
        lines.append(f"{name}: " + ", ".join(f"{stat} {value}" for stat, value in sorted(stats)))
    return lines


def problems(db):
    checks = [db.execute("SELECT range_check(?)", [name]).fetchone()[0] for name in tables(db)]
    return set(checks) - {"ok"}
