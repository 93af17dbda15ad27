"""The manual's pages, and the examples in them.

A page's `sql` blocks run in order, in one shell. A `text` block straight after one is all that it
prints; with none, it must print nothing. To rewrite the `text` blocks from the build:

    PYTHONPATH=tests python3 tests/docs/pages.py
"""

import re
import tempfile

from support import LIBRARY, ROOT, run_shell

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SEPARATOR = "<<next>>\n"
SHELL_SETTINGS = ".mode column\n.nullvalue NULL\n"


def examples(text, language):
    """Matches whose groups are `code`, and `output` if any is shown."""
    pattern = rf"^```{language}\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?"
    return list(re.finditer(pattern, text, re.M | re.S))


def run_sql(blocks, folder):
    """What each block prints, with errors introduced the same way by every shell."""
    script = SHELL_SETTINGS + "".join(f"{block['code']}.print {SEPARATOR}" for block in blocks)
    script = script.replace(".load build/rangeover", f".load '{LIBRARY}'")
    printed = run_shell(script=script, folder=folder).stdout
    printed = re.sub(r"(?m)^(?:Parse |Runtime )?[Ee]rror near line \d+: (.*?)( \(\d+\))?$",
                     r"Error: \1", printed)
    *outputs, rest = re.sub(r"(?m) +$", "", printed).split(SEPARATOR)
    assert not rest and len(outputs) == len(blocks), printed
    return outputs


def words(output):
    """Shells differ in how they align columns and rule off a header."""
    return [line.split() for line in (output or "").splitlines() if line.strip("- ")]


def rewrite(page):
    text = page.read_text()
    blocks = examples(text, "sql")
    with tempfile.TemporaryDirectory() as folder:
        outputs = run_sql(blocks, folder)
    for block, output in reversed(list(zip(blocks, outputs))):
        if words(output) != words(block["output"]):
            shown = f"\n```text\n{output}```\n" if output else ""
            text = f"{text[:block.end('code')]}```\n{shown}{text[block.end():]}"
    if text != page.read_text():
        page.write_text(text)


if __name__ == "__main__":
    for each in PAGES:
        rewrite(each)
