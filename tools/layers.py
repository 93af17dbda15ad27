"""Checks the structure of ext/.

- A file includes headers of its own folder, and the public header of folders below it.
- Only base/os.c and base/os_windows.c reach the operating system. Other files of the library keep
  to the headers of ISO C that have no use for one, and to those of the libraries that it needs.
- No source files use each other's functions in a circle.
- No two files of one program give the same name to different things, so that the library also
  compiles as one unit.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# From the bottom up. The files directly in ext/ come last.
FOLDERS = ["base", "row", "time", "define", "pack", "store", "kv", "buffer", "aggregate", "output",
           "engine", "stream", "view", "lookup", "query", "database", "source", "schema",
           "history", "inspect", "vtab", "."]
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
SYSTEM_INCLUDE = re.compile(r"^\s*#\s*include\s*<([^>]+)\.h>", re.MULTILINE)
PURE_HEADERS = {"float", "inttypes", "limits", "math", "setjmp", "stdalign", "stdarg", "stdatomic",
                "stdbool", "stddef", "stdint", "stdlib", "string"}
LIBRARY_HEADERS = {"lmdb", "rangeover", "sqlite3", "sqlite3ext", "xxhash"}
# What <stdlib.h> has that is not pure.
IMPURE_CALL = re.compile(r"(?<![\w.>])(getenv|system|abort|exit|atexit)\(")
NOT_CODE = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
                      r"|__attribute__\(\(.*?\)\) ?", re.DOTALL)
# These rely on the layout that clang-format keeps: only a definition starts in the first column.
FUNCTION = re.compile(r"^(?=\w)[\w *]*?(\w+)\([^;{}]*\) \{$", re.MULTILINE)
OTHER_DEFINITION = re.compile(
    r"^(?:\} |typedef [^;{(]*(?:\{[^}\n]*\})? \*?)(\w+)(?:\[\w*\])?(?:;| =)"
    r"|^typedef [^;{(]*\(\*(\w+)\)|^(?:static |const )[\w *]*?(\w+)(?:\[[^=;]*\])? ="
    r"|^#define (\w+)", re.MULTILINE)
ENUM = re.compile(r"^(?:typedef )?enum \w* ?\{(.*?)\}", re.MULTILINE | re.DOTALL)
# A call, or a function's address in a table. Members of structs are left out.
USE = re.compile(r"(?<![\w.>])(\w+)\(|(?<=[=,({] )(\w+_\w+)(?=[,;)}])")


def code_of(file: Path) -> str:
    return NOT_CODE.sub("", file.read_text(encoding="utf-8"))


def include_problems(root: Path, source: Path) -> Iterator[str]:
    folder = str(source.parent.relative_to(root))
    if folder not in FOLDERS:
        yield f"{source.parent} has no place in the order of folders"
        return
    for name in INCLUDE.findall(source.read_text(encoding="utf-8")):
        found = next((path for path in (source.parent / name, root / name) if path.exists()), None)
        header = found and found.resolve().relative_to(root.resolve())
        if not header or (other := str(header.parent)) == folder or other not in FOLDERS:
            continue
        if FOLDERS.index(other) > FOLDERS.index(folder):
            yield f"{source} includes {header}, which is in a folder above its own"
        elif header.stem != other:
            yield f"{source} includes {header}, which is not the public header of its folder"


def system_problems(root: Path, source: Path) -> Iterator[str]:
    if source in (root / "base/os.c", root / "base/os_windows.c"):
        return
    for name in SYSTEM_INCLUDE.findall(source.read_text(encoding="utf-8")):
        if name not in PURE_HEADERS | LIBRARY_HEADERS:
            yield f"{source} includes <{name}.h>; only base/os.c may use the operating system"
    for name in IMPURE_CALL.findall(code_of(source)):
        yield f"{source} calls {name}(); only base/os.c may use the operating system"


def circles(code: dict[Path, str]) -> Iterator[str]:
    """Looks in one folder. Circles between folders would need an include that points up."""
    home = {found[1]: file for file, text in code.items() for found in FUNCTION.finditer(text)
            if not found[0].startswith("static")}
    graph: dict[Path, dict[Path, str]] = {}
    for file, text in code.items():
        used = {call or address for call, address in USE.findall(text)}
        graph[file] = {home[name]: name for name in sorted(used) if home.get(name, file) != file}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        ring = error.args[1][::-1]
        steps = [f"{file.name} uses {graph[file][used]}()" for file, used in zip(ring, ring[1:])]
        yield f"{ring[0].parent} has a circle of files: {', '.join(steps)}"


def defined_names(text: str) -> set[str]:
    constants = [item.split("=")[0].strip() for body in ENUM.findall(text)
                 for item in re.sub(r"\(.*\)", "", body).split(",")]
    others = ["".join(groups) for groups in OTHER_DEFINITION.findall(text)]
    return {*FUNCTION.findall(text), *others, *constants} - {""}


def clashes(code: dict[Path, str]) -> Iterator[str]:
    places = defaultdict(list)
    for file, text in code.items():
        for name in defined_names(text):
            places[name].append(str(file))
    for name, files in sorted(places.items()):
        if len(files) > 1:
            yield f"{name} is defined in {' and '.join(files)}"


def program_problems(files: list[Path]) -> Iterator[str]:
    code = {file: code_of(file) for file in files}
    for folder in sorted({file.parent for file in files}):
        yield from circles({file: text for file, text in code.items()
                            if file.parent == folder and file.suffix == ".c"})
    yield from clashes(code)


def problems(root: Path) -> Iterator[str]:
    library = sorted([*root.glob("*.[ch]"), *root.glob("*/*.[ch]")])
    for source in library:
        yield from include_problems(root, source)
        yield from system_problems(root, source)
    # A build has only one of these two.
    for left_out in "os.c", "os_windows.c":
        yield from program_problems([file for file in library if file.name != left_out])
    for connector in sorted(root.glob("connectors/*/")):
        yield from program_problems(sorted(connector.glob("*.[ch]")))


if __name__ == "__main__":
    sys.exit("\n".join(dict.fromkeys(problems(Path(sys.argv[1])))) or None)
