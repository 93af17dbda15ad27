"""Draws cost against range width as SVG: panels side by side, on the same logarithmic axes."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

PANEL_WIDTH, HEIGHT = 440, 380
PLOT_LEFT, PLOT_WIDTH, PLOT_TOP, PLOT_BOTTOM = 64, 245, 44, 304
LINE_HEIGHT = 16

# There is no background, so every colour is a mid-tone that shows on both white and black.
GREY = "#767d87"
OURS = "#2f81f7"
COLOURS = {"rangeover": OURS, "range_over": OURS, "Trigger": "#d9601a", "Indexed table": GREY,
           "SQLite window": "#d9601a", "DuckDB": "#1f9a6b", "Polars": "#b55fd0"}


@dataclass
class Axes:
    widths: list
    decades: range  # of seconds

    def x(self, width):
        share = math.log(width / self.widths[0]) / math.log(self.widths[-1] / self.widths[0])
        return PLOT_LEFT + share * PLOT_WIDTH

    def y(self, seconds):
        share = (math.log10(seconds) - self.decades[0]) / (len(self.decades) - 1)
        return PLOT_BOTTOM - share * (PLOT_BOTTOM - PLOT_TOP)


def text(x, y, words, anchor="start", colour=GREY, weight="normal"):
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}" '
            f'font-weight="{weight}">{escape(words)}</text>')


def decade_label(power):
    thousands = min(power // 3, 0)
    return f"{10 ** (power - 3 * thousands)} {('s', 'ms', 'µs', 'ns')[-thousands]}"


def grid(axes):
    for power in axes.decades:
        y = axes.y(10.0 ** power)
        yield f'<path d="M{PLOT_LEFT} {y:.1f}h{PLOT_WIDTH}" stroke="{GREY}" opacity="0.3"/>'
        yield text(PLOT_LEFT - 10, y + 4, decade_label(power), "end")
    for width in axes.widths:
        yield text(axes.x(width), PLOT_BOTTOM + 22, f"{width:,}", "middle")
    yield text(PLOT_LEFT + PLOT_WIDTH / 2, PLOT_BOTTOM + 42, "Rows in a range", "middle")


def line(axes, name, costs):
    colour = COLOURS[name]
    points = [(axes.x(width), axes.y(cost)) for width, cost in zip(axes.widths, costs)]
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    style = {OURS: 'stroke-width="3"', GREY: 'stroke-width="2" stroke-dasharray="5 4"'}
    yield (f'<polyline points="{path}" fill="none" stroke="{colour}" '
           + style.get(colour, 'stroke-width="2"') + "/>")
    for x, y in points:
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>'


def line_labels(axes, curves):
    """Each at the end of its line, moved up where it would overlap the one below."""
    y = math.inf
    for name in sorted(curves, key=lambda name: curves[name][-1]):
        y = min(axes.y(curves[name][-1]) + 4, y - LINE_HEIGHT)
        yield text(PLOT_LEFT + PLOT_WIDTH + 10, y, name, colour=COLOURS[name], weight="bold")


def panel(axes, title, curves):
    yield text(PLOT_LEFT, 22, title, weight="bold")
    yield from grid(axes)
    for name in reversed(curves):  # ours is first, and goes on top
        yield from line(axes, name, curves[name])
    yield from line_labels(axes, curves)


def chart(widths, panels, note):
    """`panels` maps a title to its curves, which map a name to seconds per row at each width."""
    powers = [math.log10(cost) for curves in panels.values()
              for costs in curves.values() for cost in costs]
    axes = Axes(widths, range(math.floor(min(powers)), math.floor(max(powers)) + 2))
    width = PANEL_WIDTH * len(panels)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" '
             f'viewBox="0 0 {width} {HEIGHT}" font-family="sans-serif" font-size="13">',
             "<title>Time per row against the width of the range</title>"]
    for i, (title, curves) in enumerate(panels.items()):
        parts += [f'<g transform="translate({i * PANEL_WIDTH})">', *panel(axes, title, curves),
                  "</g>"]
    caption = f"Time per row; lower is better. Both axes are logarithmic. {note}".strip()
    return "\n".join([*parts, text(PLOT_LEFT, HEIGHT - 8, caption), "</svg>\n"])
