"""Keeps the benchmark working, at a size where its times mean nothing."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support import ROOT

from .ingest import ingest
from .reference import WrongResult
from .schemas import Trigger
from .tables import Cell, comparison
from .windows import by_upsert, keep_windows
from .workload import Workload

REGION = re.compile(r"<!-- begin (\w+) -->(.*?)<!-- end \1 -->", re.DOTALL)


def test_a_run_fills_every_region_of_the_page_and_keeps_the_prose(tmp_path):
    def emptied(text):
        return REGION.sub(r"<!-- begin \1 --><!-- end \1 -->", text)

    page = tmp_path / "performance.md"
    prose = emptied((ROOT / "docs/performance.md").read_text(encoding="utf-8"))
    page.write_text(prose, encoding="utf-8")

    subprocess.run(["make", "-s", "build/bench/rms.so"], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "bench", "--scale=0.001", "--repeats=1", "--page", page],
                   cwd=ROOT / "tests", check=True)

    written = page.read_text(encoding="utf-8")
    assert emptied(written) == prose
    assert all(body for _, body in REGION.findall(written))
    assert "scale 0.001" in written
    assert ElementTree.parse(page.with_suffix(".svg")).findall(".//{*}polyline")


def test_a_wrong_result_is_caught(tmp_path):
    # The trigger never revises a result, so it is wrong for shuffled rows.
    with pytest.raises(WrongResult, match="anchor"):
        ingest(Trigger(), Workload(tmp_path, rows=500, keys=2, width=10, order="shuffled"))


def test_a_wrong_window_is_caught(tmp_path):
    # The trigger has no cutoff, so it counts rows that came too late.
    work = Workload(tmp_path, rows=20_000, keys=2, width=10, order="shuffled", per_commit=5000)
    with pytest.raises(WrongResult, match="by_upsert"):
        keep_windows(by_upsert, work)


def test_the_best_of_each_row_is_marked():
    rows = {"narrow": [Cell(2, "2"), Cell(1, "1")], "wide": [Cell(3, "3"), Cell(4, "4")]}
    written = comparison("Range", ["ours", "theirs"], rows)
    assert re.findall(r"\*\*(\d)\*\*", written) == ["1", "3"]
