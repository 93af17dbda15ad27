"""Writes the generated parts of the WebAssembly build.

usage: web.py zones FOLDER       the time zone database in that folder, as C
       web.py playground WASM    the playground, as one page with that module in it
"""

import base64
import gzip
import hashlib
import json
import re
import sys
from pathlib import Path

PLAYGROUND = Path("examples/playground")
# What stands for the folder, in paths and so in error messages.
ZONE_FOLDER = "the built-in zones"
# These depend on the machine, or are copies of the other zones.
NO_ZONES = {"localtime", "posixrules", "posix", "right"}
# The first is the one that the page opens with.
FIRST_RECIPES = ["first_look", "demo"]
# It only waits for a pipe.
LEFT_OUT = {"live_feed"}


def zone_files(folder: Path) -> dict[str, bytes | None]:
    """The contents by path, with None for a folder. Of tzdata.zi, only the version is read."""
    files: dict[str, bytes | None] = {ZONE_FOLDER: None}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if NO_ZONES & set(name.parts):
            continue
        data = None if path.is_dir() else path.read_bytes()
        if data is None or data.startswith(b"TZif"):
            files[f"{ZONE_FOLDER}/{name}"] = data
        elif path.name in ("tzdata.zi", "+VERSION"):
            files[f"{ZONE_FOLDER}/{name}"] = data[:32]
    if f"{ZONE_FOLDER}/Europe/Paris" not in files:
        sys.exit(f"rangeover: there are no time zones in {folder}; install tzdata, or set TZDIR")
    return files


def zones(folder: Path) -> str:
    files = zone_files(folder)
    names = {data: f"ZONE_{i}" for i, data in enumerate(files.values()) if data}
    lines = [f"static const char {name}[] = \"" + "".join(f"\\{byte:o}" for byte in data) + '";'
             for data, name in names.items()]
    paths = ", ".join(map(json.dumps, files))
    contents = ", ".join(names[data] if data else "0" for data in files.values())
    sizes = ", ".join(str(len(data or b"")) for data in files.values())
    return "\n".join([*lines, f"const char *const ZONE_PATHS[] = {{{paths}, 0}};",
                      f"const char *const ZONE_BYTES[] = {{{contents}}};",
                      f"const unsigned ZONE_SIZES[] = {{{sizes}}};"])


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def recipes() -> dict[str, str]:
    """Without their expected output, and what they say to a user of the shell."""
    names = sorted({path.stem for path in Path("sql").glob("*.sql")} - LEFT_OUT)
    for_the_shell = (r"^-->.*\n|^\.mode .*\n| Run it from the project's root\."
                     r"| From the project's root:(?:\n--.*)*")
    return {name: re.sub(for_the_shell, "", read(Path(f"sql/{name}.sql")), flags=re.MULTILINE)
            for name in dict.fromkeys(FIRST_RECIPES + names)}


def allowed(text: str) -> str:
    """How the page's content security policy names a script or a style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def playground(wasm: Path) -> str:
    # A page that is opened from a file cannot start a worker that is a module.
    driver = re.sub(r"(?m)^export ", "", read(Path("ext/bindings/wasm/rangeover.mjs")))
    data = {"wasm": base64.b64encode(gzip.compress(wasm.read_bytes(), mtime=0)).decode(),
            "worker": driver + read(PLAYGROUND / "worker.js"),
            "recipes": recipes(),
            "files": {path.as_posix(): read(path) for path in sorted(Path("sql").glob("*.csv"))},
            "notices": read(wasm.with_name("NOTICES"))}
    script = "".join(read(PLAYGROUND / name) for name in ("draw.js", "page.js"))
    style = read(PLAYGROUND / "page.css")
    parts = {"data": json.dumps(data).replace("<", "\\u003c"), "script": script, "style": style,
             "script_hash": allowed(script), "style_hash": allowed(style)}
    return re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], read(PLAYGROUND / "page.html"))


if __name__ == "__main__":
    command = {"zones": zones, "playground": playground}[sys.argv[1]]
    sys.stdout.buffer.write(command(Path(sys.argv[2])).encode())
