"""The sections that time rangeover under loads of different shapes, and in its hard cases."""

import statistics

from .cold import after_a_rollback, median_seconds, on_a_new_connection
from .ingest import ingest
from .schemas import IndexedTable, Rangeover
from .tables import duration, figure, heap_cell, table
from .unordered import sessions_seconds
from .workload import Z_SCORE


def load_shapes(run):
    """Each workload, with its label."""
    many = run.scaled(100_000)
    return [
        ("Bulk, 100 keys", run.workload()),
        ("Bulk, 1 key", run.workload(keys=1)),
        (f"Bulk, {many:,} keys, range of 5", run.workload(keys=many, width=5)),
        ("Bulk, a tenth late", run.workload(order="late")),
        ("Bulk, shuffled", run.workload(order="shuffled")),
        ("Bulk, with a sink", run.workload(has_sink=True)),
        ("Bulk, with `unique` ids", run.workload(rows=500_000, has_ids=True)),
        ("Commits of 100 rows", run.workload(rows=200_000, per_commit=100)),
        ("Commits of 1 row, range of 100", run.workload(30_000, width=100, per_commit=1)),
    ]


def ratio_line(label, seconds, baseline):
    return [label, duration(seconds), duration(baseline), figure(seconds / baseline)]


def shapes(run):
    rows = []
    for label, work in load_shapes(run):
        ours, plain = run.typical(ingest, [(Rangeover(), work), (IndexedTable(), work)])
        rows.append(ratio_line(label, ours.seconds_per_row, plain.seconds_per_row))
    return [table(["Load", Rangeover.name, IndexedTable.name, "Ratio"], rows)]


def output_lines(run, widths):
    for output in Z_SCORE, "rms(v)", "median(v)":
        works = [run.workload(500_000, 1, width, outputs=(output,)) for width in widths]
        wide, narrow = run.typical(ingest, [(Rangeover(), work) for work in works])
        yield ratio_line(f"A row in bulk, for `{output}`", wide.seconds_per_row,
                         narrow.seconds_per_row)


def cold_lines(run, widths):
    history = 8 * widths[0]
    for label, insert in (("An insert on a new connection", on_a_new_connection),
                          ("An insert, rolled back and repeated", after_a_rollback),
                          ("`range_at` at scattered times", None)):
        works = [run.exact_workload(history + 40, 4, width, history=history) for width in widths]
        yield ratio_line(label, *(median_seconds(insert, work) for work in works))


def fleet_line(run):
    """An hour of readings from each device, one a second."""
    width, timed, seconds = run.scaled(3600), 100 * run.scaled(200), []
    for devices in 1000, 50:
        work = run.exact_workload(width * devices + timed, devices, width,
                                  history=width * devices, per_commit=100)
        seconds.append(statistics.fmean(ingest(Rangeover(), work).commit_seconds))
    return ratio_line("A commit of 100 rows, from 1,000 devices or 50", *seconds)


def order_line(run):
    seconds = [statistics.median(sessions_seconds(run.scaled(1_000_000), direction)
                                 for _ in range(run.repeats)) for direction in (-1, 1)]
    return ratio_line("A table's row in sessions, newest first or oldest first", *seconds)


def cliffs(run):
    widest = run.widths[-1]
    lines = [*output_lines(run, (widest, run.widths[0])),
             *cold_lines(run, (widest, min(1000, widest // 2))), fleet_line(run), order_line(run)]
    return [table(["Job", "Hard case", "Easy case", "Ratio"], lines)]


def memory(run):
    distinct = run.scaled(5_000_000)
    rows = []
    for work in run.workload(rows=10_000_000), run.workload(rows=5_000_000, keys=distinct, width=1):
        heap = ingest(Rangeover(), work).heap_bytes
        rows.append([f"{work.rows:,} rows on {work.keys:,} keys", heap_cell(heap).text])
    return [table(["One transaction of", "Peak heap"], rows)]
