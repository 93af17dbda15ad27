"""Times rangeover beside its alternatives. It fails on a wrong result, never on a slow one."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from support import ROOT

from . import loads, peers
from .chart import chart
from .machine import machine, scale_warning
from .page import rewrite
from .reference import WrongResult
from .run import Run
from .stored import stored

SECTIONS = {section.__name__: section for section in (
    peers.inserts, peers.latency, peers.space, loads.shapes, loads.cliffs, loads.memory,
    peers.windows, peers.queries, stored)}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--scale", type=float, default=1, help="below 1 for a quick try")
    parser.add_argument("--repeats", type=int, default=3, help="trials to take the median of")
    parser.add_argument("--page", type=Path, help="rewrite this page's figures and its chart")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section is called {unknown[0]}; choose from {', '.join(SECTIONS)}")
    if not arguments.scale >= 0.001 or arguments.repeats < 1:
        parser.error("--scale must be at least 0.001, and --repeats at least 1")
    if arguments.page and arguments.sections:
        parser.error("--page takes no sections: all the figures of a page come from one run")
    if arguments.page and not arguments.page.is_file():
        parser.error(f"there is no page at {arguments.page}")
    return arguments


def print_section(section, run):
    start = time.monotonic()
    body = "\n\n".join(section(run))
    print(f"## {section.__name__} (took {time.monotonic() - start:.0f} s)\n\n{body}\n", flush=True)
    return body


def main():
    arguments = parse_arguments()
    sections = [machine, *(SECTIONS[name] for name in arguments.sections or SECTIONS)]
    # Not the system's temporary folder, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as folder:
        run = Run(Path(folder), arguments.scale, arguments.repeats)
        regions = {section.__name__: print_section(section, run) for section in sections}
    if arguments.page:
        rewrite(arguments.page, regions, chart(run.widths, run.curves, scale_warning(run)))


if __name__ == "__main__":
    try:
        main()
    except WrongResult as error:
        sys.exit(f"wrong result: {error}")
