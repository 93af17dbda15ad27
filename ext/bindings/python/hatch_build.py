"""Hatchling's build hook, which compiles the extension and puts it in the wheel.

`make wheel` has compiled it already, and names it in RANGEOVER_PREBUILT and RANGEOVER_PLATFORM.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ExtensionHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if prebuilt := os.environ.get("RANGEOVER_PREBUILT"):
            library = Path(prebuilt)
            name, platform = library.name, os.environ["RANGEOVER_PLATFORM"]
        else:
            library = compile_extension(Path(self.root))
            name = "rangeover.dylib" if sys.platform == "darwin" else library.name
            platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
        if version == "editable":
            return
        build_data["force_include"][str(library)] = f"rangeover/{name}"
        # SQLite loads the library and Python does not, so one wheel suits every Python 3.
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")


def compile_extension(root: Path) -> Path:
    if sys.platform == "win32":
        sys.exit("on Windows, install the win_amd64 wheel, which `make wheel` builds on Linux")
    try:
        status = subprocess.call(["make", f"-j{os.cpu_count() or 1}", "extension"], cwd=root)
    except FileNotFoundError:
        sys.exit("rangeover is built with make and a C compiler: install them and try again")
    if status != 0:
        sys.exit("rangeover could not be built; the lines above say why")
    return root / "build/rangeover.so"
