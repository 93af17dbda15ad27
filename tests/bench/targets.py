"""The sections that hold rangeover to the project's own targets."""

from .ingest import ingest
from .schemas import IndexedTable, Rangeover
from .tables import MIB, duration, figure, heap_cell, paragraph, table, verdict
from .workload import Z_SCORE

HEAP_TARGET_MIB = 128


def load_shapes(run):
    """A label, a workload, and the most that it should cost against the indexed table."""
    many = run.scaled(100_000)
    return [
        ("Bulk, 100 keys", run.workload(), 0.75),
        ("Bulk, 1 key", run.workload(keys=1), 1.25),
        (f"Bulk, {many:,} keys", run.workload(keys=many, width=5), 1),
        ("Commits of 100 rows", run.workload(rows=200_000, per_commit=100), 0.3),
        ("Commits of 1 row", run.workload(rows=30_000, width=100, per_commit=1), 1.25),
        ("Bulk, a tenth late", run.workload(order="late"), 1),
        ("Bulk, shuffled", run.workload(order="shuffled"), 1.5),
        ("Bulk, with a sink", run.workload(has_sink=True), 1.5),
    ]


def against_indexed_table(run, cases):
    rows, lost = [], []
    for label, work, target in cases:
        trials = run.typical(ingest, [(Rangeover(), work), (IndexedTable(), work)])
        ours, plain = (trial.seconds_per_row for trial in trials)
        rows.append([label, f"{work.rows:,}", f"{work.width:,}", duration(ours), duration(plain),
                     figure(ours / plain), verdict(ours / plain, target)])
        if plain < ours:
            lost.append(label)
    header = ["Load", "Rows", "Range", Rangeover.name, IndexedTable.name, "Ratio", "Target"]
    outcome = (f"The **indexed table** is faster for: {'; '.join(lost)}." if lost
               else "The indexed table is slower in every row.")
    return [table(header, rows), paragraph(outcome)]


def shapes(run):
    return against_indexed_table(run, load_shapes(run))


def unique(run):
    work = run.workload(rows=500_000, has_ids=True)
    return against_indexed_table(run, [("Bulk, unique ids", work, 1)])


def outputs(run):
    widths = run.widths[0], run.widths[-1]
    rows = []
    for output, target in (Z_SCORE, 1.5), ("rms(v)", 1.5), ("median(v)", 3):
        works = [run.workload(rows=500_000, keys=1, width=width, outputs=(output,))
                 for width in widths]
        trials = run.typical(ingest, [(Rangeover(), work) for work in works])
        narrow, wide = (trial.seconds_per_row for trial in trials)
        rows.append([f"`{output}`", duration(narrow), duration(wide), figure(wide / narrow),
                     verdict(wide / narrow, target)])
    header = ["Output", *(f"Range of {width:,}" for width in widths), "Ratio", "Target"]
    return [f"Time per row, for {works[0].rows:,} rows on one key.", table(header, rows)]


def memory(run):
    distinct = run.scaled(5_000_000)
    rows = []
    for work in run.workload(rows=10_000_000), run.workload(rows=5_000_000, keys=distinct, width=1):
        heap = ingest(Rangeover(), work).heap_bytes
        rows.append([f"{work.rows:,} rows on {work.keys:,} keys", heap_cell(heap).text,
                     verdict(heap / MIB, HEAP_TARGET_MIB, " MiB") if heap else "n/a"])
    return [table(["One transaction of", "Peak heap", "Target"], rows)]
