"""The files of a release, where there is no compiler and no LMDB. `make` has built them."""

import json
import platform
import re
import shutil
import struct
import sys
import tarfile
import zipfile

import pytest
from package.commands import CACHE, attempt, new_environment, run
from package.jobs import VERSION, check_kept_database, each_job
from package.node_apps import RUN_STATEMENTS as RUN_IN_NODE
from package.node_apps import new_app, node
from package.test_libraries import PUBLIC
from package.test_python import PRELUDE, RUN_STATEMENTS
from support import LIBRARY

from .ports import OUT, PORTS, library, ports_like, wheel

NATIVE = {"x86_64": "linux-x64", "aarch64": "linux-arm64"}[platform.machine()]
TARBALL = OUT / f"sqlite-rangeover-{VERSION}.tgz"


def in_npm_package(name):
    with tarfile.open(TARBALL) as package:
        return package.extractfile(f"package/{name}").read()


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Settings under which only Node can be found, and any attempt to load LMDB fails."""
    folder = tmp_path_factory.mktemp("bare")
    for name in "node", "npm":
        (folder / name).symlink_to(shutil.which(name))
    (folder / "liblmdb.so.0").touch()
    env = {"PATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    load = f"import ctypes; ctypes.CDLL('{LIBRARY}.so')"
    assert "liblmdb" in attempt(sys.executable, "-c", load, env=env).stderr
    return env


@pytest.fixture(scope="module")
def python(bare, tmp_path_factory):
    """Runs this machine's Python, with the wheel installed, on these arguments."""
    folder = tmp_path_factory.mktemp("wheel")
    run(*new_environment(folder), "--no-index", wheel(NATIVE), env=bare)
    return lambda *arguments, **options: run(folder / "bin/python", *arguments, env=bare, **options)


@pytest.fixture(scope="module")
def app(bare, tmp_path_factory):
    return new_app(tmp_path_factory.mktemp("node"), "--ignore-scripts", TARBALL, env=bare)


@pytest.mark.parametrize("job", each_job)
def test_the_wheel_does_the_job(python, tmp_path, job):
    job(lambda sql: python("-c", PRELUDE + RUN_STATEMENTS, cwd=tmp_path, stdin=sql))


def test_the_wheel_extends_the_kept_database(python, tmp_path):
    code = PRELUDE + """
db = sqlite3.connect(sys.argv[1])
rangeover.load(db)
db.executescript(sys.argv[2])
"""
    check_kept_database(lambda path, sql: python("-c", code, path, sql, cwd=tmp_path), tmp_path)


@pytest.mark.parametrize("job", each_job)
def test_the_npm_package_does_the_job(app, bare, job):
    job(lambda sql: node(app, RUN_IN_NODE, sql, env=bare))


def test_the_npm_package_has_no_script_and_no_source():
    manifest = json.loads(in_npm_package("package.json"))
    assert "scripts" not in manifest
    assert "os" not in manifest
    with tarfile.open(TARBALL) as package:
        assert not [name for name in package.getnames() if name.endswith((".c", "Makefile"))]


@pytest.mark.parametrize("port", [*PORTS, "linux-riscv64"])
def test_node_chooses_by_system_and_processor(app, port):
    system, processor = port.split("-")
    maps = "/lib/ld-musl-x86_64.so.1" if system == "linuxmusl" else "/lib/libc.so.6"
    code = f"""
import {{ createRequire }} from "node:module";
const require = createRequire(import.meta.url), read = fs.readFileSync;
Object.defineProperty(process, "platform", {{ value: "{system.removesuffix("musl")}" }});
Object.defineProperty(process, "arch", {{ value: "{processor}" }});
fs.readFileSync = (name, ...rest) => name === "/proc/self/maps" ? "{maps}" : read(name, ...rest);
delete require.cache[require.resolve("sqlite-rangeover")];
try {{ console.log(require("sqlite-rangeover").getLoadablePath()); }}
catch (error) {{ console.log(error.message); }}
"""
    expected = f"prebuilt/{port}/{library(port).name}" if port in PORTS else f"no build for {port}"
    assert expected in node(app, code)


@pytest.fixture(scope="module")
def esbuild():
    folder = CACHE / "esbuild"
    if not (folder / "complete").exists():
        run("npm", "install", "--ignore-scripts", "--prefix", folder, "esbuild@0.25")
        (folder / "complete").touch()
    return folder / "node_modules/.bin/esbuild"


@pytest.mark.parametrize("kind, suffix", [("cjs", "cjs"), ("esm", "mjs")])
def test_a_bundle_finds_the_package_or_says_how_to_keep_it(app, esbuild, tmp_path, kind, suffix):
    assert node(app, RUN_IN_NODE, '["SELECT 1"]') == "[[1]]\n"
    bundle = app / f"dist/deeper/main.{suffix}"
    run(esbuild, "main.js", "--bundle", "--platform=node", f"--format={kind}",
        "--external:better-sqlite3", f"--outfile={bundle}", cwd=app)
    assert "getLoadablePath" in bundle.read_text() and "prebuilt" in bundle.read_text()
    query = '["SELECT range_version()"]'
    assert run("node", bundle, cwd=tmp_path, stdin=query) == f'[["{VERSION}"]]\n'
    # The folder above the application has the driver, but not this package.
    moved = shutil.copy(bundle, app.parent)
    assert "--external:sqlite-rangeover" in attempt("node", moved, stdin=query).stderr


@pytest.mark.parametrize("port", PORTS)
def test_every_package_carries_the_same_library_and_the_notices(port):
    name, built = library(port).name, library(port).read_bytes()
    notices = in_npm_package("NOTICES")
    assert b"The OpenLDAP Public License" in notices and b"Yann Collet" in notices
    assert in_npm_package(f"prebuilt/{port}/{name}") == built
    with zipfile.ZipFile(wheel(port)) as package:
        assert package.read(f"rangeover/{name}") == built
        assert [package.read(n) for n in package.namelist() if n.endswith("NOTICES")] == [notices]
    with tarfile.open(OUT / f"sqlite-rangeover-{VERSION}-{port}.tar.gz") as package:
        assert [package.extractfile(n).read() for n in (name, "NOTICES")] == [built, notices]


@pytest.mark.parametrize("port", ports_like("linux"))
def test_a_linux_library_is_stripped_and_needs_only_an_old_c_library(port):
    elf = run("readelf", "--wide", "--sections", "--dynamic", "--dyn-syms", library(port))
    assert ".symtab" not in elf and ".debug_" not in elf and "mdb_" not in elf
    assert set(re.findall(r"\(NEEDED\).*\[([a-z]+)", elf)) <= {"ld", "libc", "libm", "libpthread"}
    assert set(re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +\d+ (\w+)", elf)) == PUBLIC
    assert {"memcmp", "exp2"} <= set(re.findall(r"UND (\w+)", elf)), "Zig's own are slower"
    versions = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", elf)]
    assert not versions if "musl" in port else max(versions) <= 17


@pytest.mark.parametrize("port", ports_like("win32"))
def test_the_windows_library_needs_only_what_windows_has(port):
    headers = run("x86_64-w64-mingw32-objdump", "--private-headers", library(port))
    needed = {name.lower() for name in re.findall(r"DLL Name: (\S+)", headers)}
    assert needed == {"advapi32.dll", "kernel32.dll", "msvcrt.dll"}
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", headers, re.M)) == PUBLIC


def load_commands(image):
    """The commands of a 64-bit Mach-O file, as their number and their bytes."""
    at = 32
    for _ in range(struct.unpack_from("<I", image, 16)[0]):
        kind, size = struct.unpack_from("<II", image, at)
        yield kind, image[at + 8:at + size]
        at += size


@pytest.mark.parametrize("port", ports_like("darwin"))
def test_a_macos_library_is_for_macos_11_and_needs_only_its_system(port):
    """This is all that is known of them, as they cannot run here."""
    load_library, signature, build_version = 0x0C, 0x1D, 0x32
    image = library(port).read_bytes()
    processor = {"darwin-x64": 0x01000007, "darwin-arm64": 0x0100000C}[port]
    assert struct.unpack_from("<II", image) == (0xFEEDFACF, processor)
    commands = list(load_commands(image))
    assert [body[16:].rstrip(b"\0") for kind, body in commands if kind == load_library] == [
        b"/usr/lib/libSystem.B.dylib"]
    assert struct.unpack_from("<II", dict(commands)[build_version]) == (1, 11 << 16)
    assert signature in dict(commands) or port == "darwin-x64"
