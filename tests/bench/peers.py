"""The sections that put rangeover beside its alternatives, at each width of range."""

import math

from .ingest import ingest
from .queries import ENGINES, RANGE_OVER, installed_engines, query
from .reference import WrongResult
from .schemas import CappedTrigger, IndexedTable, Rangeover, Trigger
from .tables import NO_FIGURE, Cell, comparison, figure, heap_cell, paragraph, time_cell

# Few, so that each key has rows enough to fill the widest range and then slide it.
KEYS = 4
QUERY_KEYS = 2
NAMES = [Rangeover.name, Trigger.name, IndexedTable.name]


def label(work):
    return f"{work.width:,} rows"


def at_each_width(run, rows=700_000, keys=KEYS, **options):
    return [run.workload(rows, keys, width, **options) for width in run.widths]


def with_full_ranges(run, **options):
    return at_each_width(run, history=KEYS * run.widths[-1], **options)


def insert_cases(works):
    """The indexed table comes first and once, as the width means nothing to it."""
    return [(IndexedTable(), works[0]),
            *((schema, work) for work in works for schema in (Rangeover(), CappedTrigger()))]


def by_width(trials):
    """The trials of insert_cases(), as a row in the order of NAMES for each width."""
    plain, *others = trials
    return [(ours, trigger, plain) for ours, trigger in zip(others[::2], others[1::2])]


def curves(names, rows):
    return {name: [trial.seconds_per_row for trial in column]
            for name, column in zip(names, zip(*rows))}


def listed(counts):
    *others, last = (f"{count:,}" for count in counts)
    return f"{', '.join(others)} and {last}"


def inserts(run):
    works = with_full_ranges(run)
    rows = by_width(run.typical(ingest, insert_cases(works)))
    run.curves["Kept current on insert"] = curves(NAMES, rows)
    cells = {label(work): [time_cell(t.seconds_per_row, row[-1].seconds_per_row) for t in row]
             for work, row in zip(works, rows)}
    return [
        paragraph(f"Time per row, as a ratio to the indexed table. {works[0].timed_rows:,} rows on "
                  f"{KEYS} keys, after a history of {works[0].history:,}. Down the table, the "
                  f"trigger is timed on {listed(row[1].rows for row in rows)} of them."),
        comparison("Range", NAMES, cells)]


def percentile(trial, percent):
    """By nearest rank; None where so few commits were made that it would be the worst."""
    ordered = sorted(trial.commit_seconds)
    rank = math.ceil(len(ordered) * percent / 100)
    return ordered[rank - 1] if percent == 100 or rank < len(ordered) else None


def latency_cells(row, percent):
    seconds = [percentile(trial, percent) for trial in row]
    return [time_cell(s, seconds[-1]) if s and seconds[-1] else NO_FIGURE for s in seconds]


def latency_table(run, per_commit, commits):
    works = with_full_ranges(run, per_commit=per_commit, most_commits=run.scaled(commits))
    rows = by_width([ingest(*case) for case in insert_cases(works)])
    cells = {f"{label(work)}, {name}": latency_cells(row, percent)
             for work, row in zip(works, rows)
             for name, percent in (("median", 50), ("99th percentile", 99), ("worst", 100))}
    capped = listed(len(row[1].commit_seconds) for row in rows)
    return [
        paragraph(f"Time per {per_commit}-row commit, as a ratio to the indexed table, over "
                  f"{len(rows[0][0].commit_seconds):,} commits. The trigger makes {capped}."),
        comparison("Range", NAMES, cells)]


def latency(run):
    return latency_table(run, 1, 20_000) + latency_table(run, 100, 2000)


def space_cells(trial):
    if not trial:
        return NO_FIGURE, NO_FIGURE
    database, buffer = trial.database_bytes / trial.rows, trial.buffer_bytes / trial.rows
    parts = f" ({figure(database)} + {figure(buffer)})" if buffer else ""
    return Cell(database + buffer, figure(database + buffer) + parts), heap_cell(trial.heap_bytes)


def space(run):
    works = at_each_width(run)
    plain = ingest(IndexedTable(), works[0])
    disk, heap = {}, {}
    for work in works:
        trigger = ingest(Trigger(), work) if work is works[0] else None
        row = map(space_cells, (ingest(Rangeover(), work), trigger, plain))
        disk[label(work)], heap[label(work)] = zip(*row)
    return [f"Bytes per row on disk (database + buffer), after {plain.rows:,} rows.",
            comparison("Range", NAMES, disk),
            "Peak heap of those loads.", comparison("Range", NAMES, heap)]


def checked_query(engine, work):
    """A peer's wrong answer is reported beside its time. Ours stops the benchmark."""
    trial = query(engine, work)
    if engine == RANGE_OVER and trial.wrong_outputs:
        raise WrongResult(f"range_over at {label(work)}: {', '.join(trial.wrong_outputs)}")
    return trial


def query_notes(engines, works, rows):
    for work, row in zip(works, rows):
        for engine, trial in zip(engines, row):
            if trial.wrong_outputs:
                calls = ", ".join(f"`{call}`" for call in trial.wrong_outputs)
                yield f"{engine} gave a wrong total for {calls} at {label(work)}."
    yield from (f"{engine} was not installed." for engine in ENGINES if engine not in engines)


def queries(run):
    works, engines = at_each_width(run, 300_000, QUERY_KEYS), installed_engines()
    works[0].source_csv  # written now, so that no peer's heap is charged for it
    rows = [run.typical(checked_query, [(engine, work) for engine in engines]) for work in works]
    run.curves["Computed once by a query"] = curves(engines, rows)
    times = {label(work): [time_cell(t.seconds_per_row, row[0].seconds_per_row) for t in row]
             for work, row in zip(works, rows)}
    heaps = {label(work): [heap_cell(t.heap_bytes) for t in row] for work, row in zip(works, rows)}
    return [
        paragraph(" ".join([f"Time per row, as a ratio to `range_over`. {works[0].rows:,} rows on "
                            f"{QUERY_KEYS} keys.", *query_notes(engines, works, rows)])),
        comparison("Range", engines, times),
        "Peak heap, with the input and the library.", comparison("Range", engines, heaps)]
