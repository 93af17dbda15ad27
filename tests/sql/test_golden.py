"""Each script in scripts/ prints what its `-->` lines say."""

from pathlib import Path

import pytest

from . import golden

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.sql"))


def report(path, step, printed):
    lines = [f"{path}:{step.line}", *step.sql, "expected:", *step.expected, "printed:", *printed]
    return "\n".join(lines)


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_script(path, tmp_path):
    steps = golden.parse(path.read_text(encoding="utf-8"))
    assert any(step.expected for step in steps)
    outputs = golden.run(steps, "-nullvalue", "NULL", "test.db", folder=tmp_path)
    failures = [report(path, step, printed) for step, printed in zip(steps, outputs)
                if not golden.matches(step.expected, printed)]
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
