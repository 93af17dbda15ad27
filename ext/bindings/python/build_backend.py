"""Builds the Python package for pip (PEP 517), from the project's root.

The package is one module and a library that make builds, so this takes the place of setuptools:
an install downloads nothing, and the wheel suits every Python 3 on its platform.
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

PACKAGE = Path("ext/bindings/python/rangeover")
NAME = "sqlite-rangeover"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    _make("extension")
    tag = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    info = f"{_stem()}.dist-info"
    suffix = "dylib" if sys.platform == "darwin" else "so"
    files = {
        "rangeover/__init__.py": (PACKAGE / "__init__.py").read_bytes(),
        "rangeover/py.typed": b"",
        f"rangeover/rangeover.{suffix}": Path("build/rangeover.so").read_bytes(),
        f"{info}/METADATA": _metadata(),
        f"{info}/WHEEL": _headers(
            {"Wheel-Version": "1.0", "Generator": NAME, "Root-Is-Purelib": "false", "Tag": tag}
        ),
    }
    record = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    name = f"{_stem()}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The tarball of `make dist`, under the name and with the PKG-INFO that Python's tools want."""
    _make("dist")
    folder = f"{NAME}-{_version()}"
    name = f"{_stem()}.tar.gz"
    with tarfile.open(f"build/{folder}.tar.gz") as source:
        with tarfile.open(Path(sdist_directory, name), "w:gz") as sdist:
            for member in source:
                member.name = member.name.replace(folder, _stem(), 1)
                member.pax_headers = {}
                sdist.addfile(member, source.extractfile(member))
            info = tarfile.TarInfo(f"{_stem()}/PKG-INFO")
            info.size = len(_metadata())
            sdist.addfile(info, io.BytesIO(_metadata()))
    return name


def _make(target: str) -> None:
    try:
        status = subprocess.call(["make", f"-j{os.cpu_count() or 1}", target])
    except FileNotFoundError:
        sys.exit("rangeover is built with make and a C compiler: install them and try again")
    if status != 0:
        sys.exit("rangeover could not be built; the lines above say why")


def _version() -> str:
    header = Path("include/rangeover.h").read_text(encoding="utf-8")
    return str(re.findall(r'#define RANGEOVER_VERSION "(.*)"', header)[0])


def _stem() -> str:
    return f"{NAME.replace('-', '_')}-{_version()}"


def _headers(fields: dict[str, str]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in fields.items()).encode()


def _metadata() -> bytes:
    return _headers(
        {
            "Metadata-Version": "2.2",
            "Name": NAME,
            "Version": _version(),
            "Summary": "Range aggregates over streams, as a SQLite extension",
            "Requires-Python": ">=3.8",
        }
    )


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
