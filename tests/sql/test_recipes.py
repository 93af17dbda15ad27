"""The demo and the recipes in sql/ print what their `-->` lines say."""

import json
import re
import subprocess
import sys
from subprocess import PIPE

import pytest
from support import LIBRARY, ROOT, SHELL, run_shell

from . import golden

LIVE_FEED = ROOT / "sql" / "live_feed.sql"
RECIPES = sorted(set(LIVE_FEED.parent.glob("*.sql")) - {LIVE_FEED})

needs_sed = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sed")


def words(lines):
    """Newer shells align the cells of a table differently."""
    return [line.split() for line in lines]


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_recipe(path):
    expected = [line for step in golden.parse(path.read_text()) for line in step.expected]
    shell = run_shell(":memory:", f".read sql/{path.name}")
    assert expected
    assert words(shell.stdout.splitlines()) == words(expected)
    assert shell.returncode == 0


def statements_for(*requests):
    """The requests as JSON lines, through the sed command in the recipe's comment."""
    program = re.search(r'sed -u "(.*)" \|', LIVE_FEED.read_text())[1]
    lines = "".join(json.dumps(dict(zip(["host", "at", "status"], request))) + "\n"
                    for request in requests)
    return subprocess.check_output(["sed", program], input=lines, text=True)


@needs_sed
def test_live_feed_survives_a_bad_line_and_a_restart(tmp_path):
    def feed(*requests):
        shell = run_shell("-cmd", ".read sql/live_feed.sql", tmp_path / "requests.db",
                          script=statements_for(*requests))
        return golden.normalise(shell.stdout).splitlines()

    error, = feed(("it's", "2024-03-01T12:00:00Z", 500), ("it's", "noon", 500),
                  ("it's", "2024-03-01T12:00:10Z", 503), ("web2", "2024-03-01T12:00:15Z", 500))
    assert error.startswith("Error: requests.at") and "noon" in error
    assert feed(("it's", "2024-03-01T12:00:20Z", 500), ("it's", "2024-03-01T12:01:15Z", 200)) == [
        "2024-03-01T12:00:20Z it's: 3 errors in a minute"]


@needs_sed
def test_live_feed_alerts_before_its_input_ends():
    command = [SHELL, "-batch", "-bail", "-cmd", f".load '{LIBRARY}'",
               "-cmd", f".read '{LIVE_FEED}'"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as shell:
        shell.stdin.write(statements_for(*[("web1", "2024-03-01T12:00:00Z", 500)] * 3))
        shell.stdin.write("SELECT 'still reading';\n")  # so that a missing alert cannot hang this
        shell.stdin.flush()
        assert shell.stdout.readline() == "2024-03-01T12:00:00Z web1: 3 errors in a minute\n"
