"""Between them, the kept databases use every option that can be stored."""

import re

from support import ROOT


def test_every_option_of_streams_and_views_is_in_a_kept_database(kept):
    options = re.findall(r'\[OPTION_\w+\] = \{"(\w+)"', (ROOT / "ext/define/option.c").read_text())
    histories = [file.read_text() for file in kept.parent.glob("format-*/make.sql")]
    used = re.findall(r"(\w+(?= = )|WHERE|HAVING)", "".join(histories))
    assert set(options) - set(used) == {"flush"}, "a new option needs a kept database of its own"
