"""The check of the source's structure that `make lint` runs."""

import sys

import pytest
from support import ROOT

from .commands import attempt


def function(name, calls="abs", prefix=""):
    return f"{prefix}int {name}(int x) {{\n    return {calls}(x);\n}}\n"


def include(header):
    return f'#include "{header}"\n'


SOUND = {"base/base.h": "", "base/internal.h": include("base/base.h"),
         "base/a.c": include("base/internal.h") + include("rangeover.h") + function("a_one"),
         "base/b.c": function("b_one", calls="a_one") + "/* c_one() calls this. */\n",
         "base/c.c": function("c_one", calls="b_one"),
         "view/view.h": include("base/base.h") + "enum { FIRST, SECOND = 2 };\n",
         "top.c": include("view/view.h"),
         "connectors/kafka/d.c": function("a_one"),
         "connectors/kafka/e.c": function("e_one", calls="a_one")}


@pytest.mark.parametrize("changes, message", [
    ({}, ""),
    ({"base/d.c": include("view/view.h")},
     "ext/base/d.c includes view/view.h, which is in a folder above"),
    ({"base/d.c": include("../view/view.h")},
     "ext/base/d.c includes view/view.h, which is in a folder above"),
    ({"view/d.c": include("base/internal.h")},
     "ext/view/d.c includes base/internal.h, which is not the public header"),
    ({"base/a.c": function("a_one", calls="c_one")}, "ext/base has a circle of files: "),
    ({"base/a.c": function("a_one") + "Table TABLE = {1, b_one};\n"},
     "ext/base has a circle of files: "),
    ({"connectors/kafka/d.c": function("a_one", calls="e_one")},
     "ext/connectors/kafka has a circle of files: "),
    ({"view/d.c": function("a_one", prefix="static ")}, "a_one is defined in ext/base/a.c and"),
    ({"view/d.c": "#define SECOND 1\n"}, "SECOND is defined in ext/view/d.c and"),
    ({"view/d.c": "typedef struct {\n    int x;\n} FIRST;\n"}, "FIRST is defined in"),
    ({"base/os.c": "#include <unistd.h>\n" + function("os_one", calls="getenv")}, ""),
    ({"view/d.c": "#include <time.h>\n"}, "ext/view/d.c includes <time.h>; only base/os.c"),
    ({"view/d.c": function("d_one", calls="getenv")}, "ext/view/d.c calls getenv(); only"),
    ({"new/e.c": include("base/base.h")}, "ext/new has no place"),
])
def test_a_fault_is_named(tmp_path, changes, message):
    for name, text in {**SOUND, **changes}.items():
        file = tmp_path / "ext" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    done = attempt(sys.executable, ROOT / "tools/layers.py", "ext", cwd=tmp_path)
    assert done.stderr.startswith(message)
    assert done.returncode == len(done.stderr.splitlines()) == bool(message)
