"""A database goes between the WebAssembly build and each port that can run here."""

import pytest
import support
from release.test_ports import MORE, READINGS, REPORT, RUNNABLE, run_on

from .test_wasm import as_in_the_shell, in_node

FIRST = (support.ROOT / "tests/faults/kinds.sql").read_text() + READINGS + MORE
SECOND = REPORT.splitlines()[1] + MORE + REPORT


def run_in_node(script, **job):
    [[rows]] = in_node([script], text=True, **job)
    return "".join("|".join(map(as_in_the_shell, row)) + "\n" for row in rows)


@pytest.fixture(scope="module")
def expected():
    done = support.run_shell(script=".nullvalue NULL\n" + FIRST + SECOND)
    assert done.returncode == 0 and done.stdout.count("ok\n") == 2, done.stdout
    return done.stdout


@pytest.mark.parametrize("port", RUNNABLE)
def test_each_checks_and_extends_the_database_of_the_other(expected, tmp_path, port):
    from_node = run_in_node(FIRST, save=tmp_path / "node.db")
    on_port = run_on(port, tmp_path, {"node.db": ".nullvalue NULL\n" + SECOND, "port.db": FIRST})
    assert from_node + on_port["node.db"] == expected
    assert on_port["port.db"] + run_in_node(SECOND, open=tmp_path / "port.db") == expected
