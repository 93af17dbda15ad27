"""Sessions over a table whose rows are not in order of time."""

from contextlib import closing
from time import perf_counter

from support import connect

from .isolate import run_isolated
from .reference import WrongResult

SESSION_ROWS = 4


def timed_sessions(rows, direction):
    with closing(connect()) as db:
        db.execute(f"""CREATE TABLE events AS
            WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {rows - 1})
            SELECT {direction} * (i + i / {SESSION_ROWS}) AS t FROM n""")
        start = perf_counter()
        answer = db.execute("SELECT count(*), sum(value) "
                            "FROM range_over('events', 'count(*)', 'time = t, gap = 1')").fetchone()
        return perf_counter() - start, answer


def sessions_seconds(rows, direction):
    """Per row. The direction is 1 if the oldest row is first, and -1 if the newest is."""
    (seconds, answer), _ = run_isolated(timed_sessions, rows, direction)
    if answer != (want := (-(-rows // SESSION_ROWS), rows)):
        raise WrongResult(f"sessions and their rows: {answer}, not {want}")
    return seconds / rows
