"""The ports that `make` has built, and the commands that run a program on each."""

import os

from package.commands import CACHE
from support import ROOT

OUT = ROOT / os.environ.get("RANGEOVER_RELEASE", "build")
PLATFORMS = {
    "linux-x64": "manylinux_2_17_x86_64",
    "linux-arm64": "manylinux_2_17_aarch64",
    "linux-arm": "manylinux_2_17_armv7l",
    "linuxmusl-x64": "musllinux_1_2_x86_64",
    "linuxmusl-arm64": "musllinux_1_2_aarch64",
    "darwin-x64": "macosx_11_0_x86_64",
    "darwin-arm64": "macosx_11_0_arm64",
    "win32-x64": "win_amd64",
}
PORTS = os.environ.get("RANGEOVER_PORTS", "").split() or list(PLATFORMS)


def ports_like(*prefixes):
    return [port for port in PORTS if port.startswith(prefixes)]


def library(port):
    [path] = (OUT / "ports" / port).glob("rangeover.*")
    return path


def wheel(port):
    """The newest, as those of earlier versions may still be there."""
    return max(OUT.glob(f"sqlite_rangeover-*-py3-none-{PLATFORMS[port]}.whl"), key=os.path.getmtime)


def command(port, program):
    """The program is sqlite3, or on all but musl and Windows also python3."""
    old, arm64, arm = (CACHE / name for name in ("glibc-2.17", "debian-arm64", "debian-armhf"))
    glibc = old / "x86_64-conda-linux-gnu/sysroot/lib64"
    musl = [CACHE / f"shell-{port}" / name for name in ("libc.so", program)]
    return {
        "linux-x64": ["env", f"LD_LIBRARY_PATH={glibc}", old / "bin" / program],
        "linux-arm64": ["qemu-aarch64", "-L", arm64, arm64 / "usr/bin" / program],
        "linux-arm": ["qemu-arm", "-cpu", "cortex-a7", "-L", arm,
                      "-E", f"LD_LIBRARY_PATH={arm}/lib/arm-linux-gnueabihf:"
                            f"{arm}/usr/lib/arm-linux-gnueabihf", arm / "usr/bin" / program],
        "linuxmusl-x64": musl,
        "linuxmusl-arm64": ["qemu-aarch64", *musl],
        "win32-x64": ["sh", ROOT / "tools/wine.sh", f"{program}.exe"],
    }[port]
