"""The sections that put rangeover beside its alternatives, at each width of range."""

import math
from importlib.util import find_spec

from . import as_of
from .ingest import ingest
from .queries import ENGINES, RANGE_OVER, installed_engines, query
from .reference import WrongResult
from .schemas import CappedTrigger, IndexedTable, Rangeover, Trigger
from .tables import (NO_FIGURE, Cell, best_in_bold, comparison, figure, heap_cell, paragraph,
                     table, time_cells)
from .windows import by_upsert, in_pathway, in_rangeover, keep_windows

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


def per_row(trials):
    return [trial and trial.seconds_per_row for trial in trials]


def inserts(run):
    works = with_full_ranges(run)
    rows = by_width(run.typical(ingest, insert_cases(works)))
    run.curves["Kept current on insert"] = curves(NAMES, rows)
    return [comparison("Range", NAMES, {
        label(work): time_cells(per_row(row), row[-1].seconds_per_row)
        for work, row in zip(works, rows)})]


def percentile(trial, percent):
    """By nearest rank, in microseconds. None where there were too few commits to tell it."""
    ordered = sorted(trial.commit_seconds)
    rank = math.ceil(len(ordered) * percent / 100)
    micros = ordered[rank - 1] * 1e6
    return Cell(micros, figure(micros)) if percent == 100 or rank < len(ordered) else NO_FIGURE


def side_by_side(*measures):
    """Each measure has a cell for each contender. This gives each contender's in one."""
    return [" / ".join(texts) for texts in zip(*map(best_in_bold, measures))]


def latency(run):
    lines = []
    for per_commit, commits in (1, 20_000), (100, 2000):
        works = with_full_ranges(run, per_commit=per_commit, most_commits=run.scaled(commits))
        for work, row in zip(works, by_width([ingest(*case) for case in insert_cases(works)])):
            measures = ([percentile(trial, percent) for trial in row] for percent in (50, 99, 100))
            lines.append([f"{per_commit}, {work.width:,}", *side_by_side(*measures)])
    return [table(["Rows in a commit, in a range", *NAMES], lines)]


def disk_cell(trial):
    size = (trial.database_bytes + trial.buffer_bytes) / trial.rows
    return Cell(size, f"{figure(size)} B")


def space(run):
    works = at_each_width(run)
    plain, lines = ingest(IndexedTable(), works[0]), []
    for work in works:
        trigger = ingest(Trigger(), work) if work is works[0] else None
        row = ingest(Rangeover(), work), trigger, plain
        lines.append([label(work), *side_by_side(
            [disk_cell(trial) if trial else NO_FIGURE for trial in row],
            [heap_cell(trial and trial.heap_bytes) for trial in row])])
    return [table(["Range", *NAMES], lines)]


def windows(run):
    keepers = {Rangeover.name: in_rangeover, "Upsert trigger": by_upsert, "Pathway": in_pathway}
    jobs = {"Bars, in one transaction": (run.workload(500_000), by_upsert),
            "With `delay` and `cutoff`": (run.workload(200_000, order="late", per_commit=1000),
                                          in_pathway if find_spec("pathway") else None)}
    rows = {}
    for name, (work, peer) in jobs.items():
        rivals = [keeper for keeper in (in_rangeover, peer) if keeper]
        trials = dict(zip(rivals, run.typical(keep_windows, [(each, work) for each in rivals])))
        seconds = per_row(map(trials.get, keepers.values()))
        rows[name] = time_cells(seconds, seconds[0])
    return [comparison("Job", keepers, rows)]


def query_line(run, name, ask, engines, work, notes):
    """A peer's wrong answer is reported in `notes`. Ours stops the benchmark."""
    work.source_csv  # written now, so that no peer's heap is charged for it

    def checked(engine):
        trial = ask(engine, work)
        calls = ", ".join(f"`{call}`" for call in trial.wrong_outputs)
        if calls and engine == RANGE_OVER:
            raise WrongResult(f"range_over at {name}: {calls}")
        if calls:
            notes.add(f"{engine} gave a wrong total for {calls} at: {name}.")
        return trial

    trials = dict(zip(engines, run.typical(checked, [(engine,) for engine in engines])))
    row = [trials.get(engine) for engine in ENGINES]
    cells = side_by_side(time_cells(per_row(row), row[0].seconds_per_row),
                         [heap_cell(trial and trial.heap_bytes) for trial in row])
    return [name, *(cell if trial else NO_FIGURE.text for cell, trial in zip(cells, row))], trials


def queries(run):
    engines, notes, lines, even = installed_engines(), set(), [], []
    for work in at_each_width(run, 300_000, QUERY_KEYS):
        line, trials = query_line(run, label(work), query, engines, work, notes)
        lines.append(line)
        even.append(trials.values())
    run.curves["Computed once by a query"] = curves(engines, even)
    for work in at_each_width(run, 300_000, run.scaled(10_000), skewed=True):
        lines.append(query_line(run, f"Skewed, {label(work)}", query, engines, work, notes)[0])
    joiners = [engine for engine in engines if engine in as_of.ENGINES]
    lines.append(query_line(run, "As-of join", as_of.join, joiners, run.workload(), notes)[0])
    return [table(["Range", *ENGINES], lines), *map(paragraph, sorted(notes))]
