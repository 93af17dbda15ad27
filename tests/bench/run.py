"""The size of one run of the benchmark, and what its sections share."""

from dataclasses import dataclass, field
from pathlib import Path

from .workload import Workload

WIDEST = 100_000


@dataclass
class Run:
    folder: Path
    scale: float
    repeats: int
    curves: dict = field(default_factory=dict)  # panel -> name -> seconds per row at each width

    def scaled(self, count):
        return max(20, round(count * self.scale))

    @property
    def widths(self):
        """The widest shrinks with the rows, so that ranges are as full as their labels say."""
        widest = self.scaled(WIDEST)
        return [width for width in (10, 1000) if width < widest] + [widest]

    def workload(self, rows=1_000_000, keys=100, width=1000, **options):
        return self.exact_workload(self.scaled(rows), keys, width, **options)

    def exact_workload(self, rows, keys, width, **options):
        return Workload(self.folder, rows, keys, width, **options)

    def typical(self, measure, cases):
        """Each case's median trial. The cases take turns, so a slow spell falls on all of them."""
        rounds = [[measure(*case) for case in cases] for _ in range(self.repeats)]
        return [sorted(trials, key=lambda trial: trial.seconds_per_row)[self.repeats // 2]
                for trials in zip(*rounds)]
