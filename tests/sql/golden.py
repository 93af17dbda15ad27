"""Runs a script in the real shell and splits what it prints by statement.

In a script, the lines that start with `-->` are all that the statements above them print, back to
the previous such lines. `...` stands for any text, for the few messages that are SQLite's own.
"""

import re
from dataclasses import dataclass, field

from support import run_shell

MARK = "-->"
SEPARATOR = "<<next>>"


@dataclass
class Step:
    line: int
    sql: list = field(default_factory=list)
    expected: list = field(default_factory=list)


def parse(script):
    steps = [Step(1)]
    for number, line in enumerate(script.splitlines(), 1):
        if line.startswith(MARK):
            steps[-1].expected.append(line[len(MARK) + 1:])
            continue
        if steps[-1].expected:
            steps.append(Step(number))
        steps[-1].sql.append(line)
    return steps


def normalise(output):
    """Shells differ in how they introduce an error, and in what they add to it."""
    output = re.sub(r"(?m)^  .*\n +(\^--- error here|error here ---\^)\n", "", output)
    return re.sub(r"(?m)^(?:Parse error|Runtime error|Error) near line \d+: (.*?)( \(\d+\))?$",
                  r"Error: \1", output)


def run(steps, *arguments, folder):
    """The lines that each step printed."""
    script = "".join("\n".join([*step.sql, f".print {SEPARATOR}\n"]) for step in steps)
    shell = run_shell(*arguments, script=script, folder=folder)
    *outputs, rest = normalise(shell.stdout).split(SEPARATOR + "\n")
    assert shell.returncode in (0, 1) and not rest and len(outputs) == len(steps), shell.stdout
    return [output.splitlines() for output in outputs]


def matches(expected, printed):
    pattern = ".*".join(map(re.escape, "\n".join(expected).split("...")))
    return re.fullmatch(pattern, "\n".join(printed)) is not None
