"""Figures as Markdown, which also reads well in a terminal."""

import math
import textwrap
from dataclasses import dataclass

MIB = 2**20


@dataclass
class Cell:
    value: float  # lower is better; None if there is nothing to compare
    text: str


NO_FIGURE = Cell(None, "n/a")


def figure(number):
    """Three digits, or all the whole ones, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(number))) if number else 0
    return f"{number:,.{decimals}f}"


def duration(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds / 1e-9)} ns"


def time_cell(seconds, baseline):
    return Cell(seconds, f"{figure(seconds / baseline)} ({duration(seconds)})")


def time_cells(seconds, baseline):
    """None is a contender that did not run."""
    return [time_cell(each, baseline) if each else NO_FIGURE for each in seconds]


def heap_cell(size):
    return Cell(size, f"{figure(size / MIB)} MiB") if size else NO_FIGURE


def paragraph(text):
    return textwrap.fill(text, 100, break_on_hyphens=False)


def table(header, rows):
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    rule = ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]]
    return "\n".join(table_line(row, widths) for row in (header, rule, *rows))


def table_line(row, widths):
    cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
    return f"| {' | '.join(cells)} |"


def comparison(corner, names, rows):
    """`rows` maps a label to a cell for each name. The best of each row is in bold."""
    return table([corner, *names], [[label, *best_in_bold(cells)] for label, cells in rows.items()])


def best_in_bold(cells):
    best = min((cell.value for cell in cells if cell.value is not None), default=math.nan)
    return [f"**{cell.text}**" if cell.value == best else cell.text for cell in cells]
