"""Writes the library as one C file, in which everything but the public API is static.

usage: amalgamate.py XXHASH_HEADER SOURCE...
"""

import re
import sys
from pathlib import Path

PUBLIC_HEADER = Path("include/rangeover.h")
INCLUDE = re.compile(r'^#include (?:"(.+)"|<rangeover\.h>)\n', re.MULTILINE)
# These rely on the layout that clang-format keeps: only a declaration starts in the first column.
PROTOTYPE = re.compile(r"^(?!static|extern|.*typedef)\w[^;{=#/]*\([^;{]*\);", re.MULTILINE)
CONSTANT = re.compile(r"^(?:extern )?(?=const [\w *]+(?:\[\w*\])?(?:[,;]| =))", re.MULTILINE)
CONSTANT_IN_MACRO = re.compile(r"^    (?=const \w+ name = )", re.MULTILINE)
MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)

PREAMBLE = """\
/*
** rangeover as one file, written by `make amalgamation`. Make changes in ext/, not here.
**
** Define SQLITE_CORE to link it into a program. Otherwise it is a loadable extension:
**
**     cc -O3 -shared -fPIC rangeover.c -llmdb -lm -o rangeover.so
**
** With RANGEOVER_OMIT_LMDB it needs no LMDB, and keeps every buffer in memory.
*/
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#ifndef _DARWIN_C_SOURCE
#define _DARWIN_C_SOURCE
#endif

/* Results are stored, so every processor must round them alike. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif

/* Every private function is static here, and some are called only under certain macros. */
#pragma GCC diagnostic ignored "-Wunused-function"
"""


def make_private(file: Path, text: str) -> str:
    """A function that was declared static stays so. A source file's macros end with it."""
    text = CONSTANT_IN_MACRO.sub("    static ", CONSTANT.sub("static ", text))
    if file.suffix == ".h":
        return PROTOTYPE.sub(r"static \g<0>", text)
    return text + "".join(f"#undef {name}\n" for name in dict.fromkeys(MACRO.findall(text)))


def expand(file: Path, seen: set[Path]) -> str:
    """The file, with each of the library's headers in the place of its first include."""
    if file in seen:
        return ""
    seen.add(file)
    text = file.read_text(encoding="utf-8").replace("#pragma once\n", "")
    if file != PUBLIC_HEADER:
        text = make_private(file, text)
    text = INCLUDE.sub(
        lambda found: expand(Path("ext", found[1]) if found[1] else PUBLIC_HEADER, seen), text)
    return f"\n/* {f' {file} ':=^94} */\n\n{text}"


if __name__ == "__main__":
    included: set[Path] = set()
    # <windows.h> takes many plain words for its macros, so the file that includes it comes last.
    names = sorted(sys.argv[2:], key=lambda name: name.endswith("os_windows.c"))
    library = "".join(expand(Path(name), included) for name in names)
    # A phone's SDK has no xxHash, which is all in its header.
    xxhash = Path(sys.argv[1]).read_text(encoding="utf-8")
    print(PREAMBLE + library.replace("#include <xxhash.h>\n", xxhash), end="")
