"""The manual's examples print what it shows, its links lead somewhere, and it omits no name."""

import os
import re
import subprocess
import sys

import pytest
from support import LIBRARY, ROOT

from .pages import PAGES, examples, run_sql, words

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# The package tests install the real module.
STAND_IN = f"""
def load(db):
    db.enable_load_extension(True)
    db.load_extension({LIBRARY!r})
"""


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


@each_page
def test_sql_prints_what_is_shown(page, tmp_path):
    blocks = examples(page.read_text(), "sql")
    for block, printed in zip(blocks, run_sql(blocks, tmp_path)):
        assert words(printed) == words(block["output"]), block["code"]


@each_page
def test_python_prints_what_is_shown(page, tmp_path):
    (tmp_path / "rangeover.py").write_text(STAND_IN)
    for block in examples(page.read_text(), "python"):
        done = subprocess.run([sys.executable, "-c", block["code"]], cwd=tmp_path, text=True,
                              env={**os.environ, "PYTHONPATH": str(tmp_path)}, capture_output=True)
        assert (done.stdout, done.stderr) == (block["output"] or "", "")


@each_page
def test_relative_links_lead_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_every_recipe_is_listed():
    recipes = {f"../sql/{recipe.name}" for recipe in ROOT.glob("sql/*.sql")}
    assert recipes <= set(links(ROOT / "docs/recipes.md"))


@pytest.mark.parametrize("source, pattern", [
    ("ext/define/option.c", r'\[OPTION_\w+\] = \{"(\w+)"'),
    ("ext/vtab/functions.c", r'\{"(range_\w+)"'),
    ("ext/rangeover.c", r'\{"(range_\w+)"'),
])
def test_the_reference_has_every_name(source, pattern):
    names = re.findall(pattern, (ROOT / source).read_text())
    documented = re.findall(r"`(\w+)", prose(ROOT / "docs/reference.md"))
    assert names and not set(names) - set(documented)


def test_the_reference_has_every_count(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE other USING range_stream(t INTEGER, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, from = other, count(*), before = 1);""")
    names = db.execute("SELECT name FROM range_stats('s') UNION SELECT name FROM range_stats('v')")
    section = prose(ROOT / "docs/reference.md").split("\n## range_stats")[1].split("\n## ")[0]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|.*?\|(.*?)\|", section, re.M)))
    assert {name for name, in names} == set(documented)


def test_the_table_of_aggregates_has_every_one():
    code = "".join(file.read_text() for file in (ROOT / "ext/aggregate").glob("*.c"))
    names = re.findall(r'(?:\{|HOLDING\()"(\w+)", ', code)
    cells = re.findall(r"^\| (`.*?) \|", prose(ROOT / "docs/aggregates.md"), re.M)
    assert set(names) == set(re.findall(r"`(\w+)\(", " ".join(cells)))


def test_every_spelling_in_the_table_means_what_it_says(db):
    rows = re.findall(r"^\| (`.*`) \| (\d{4}-\d\d-\d\d [\d:.]+) \|$",
                      prose(ROOT / "docs/spellings.md"), re.M)
    assert rows
    for spellings, meaning in rows:
        for spelling in re.findall("`(.*?)`", spellings):
            difference = db.execute("SELECT range_time(?) - range_time(?)", (spelling, meaning))
            assert difference.fetchone() == (0,), spelling
