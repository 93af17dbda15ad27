#!/bin/sh
# The system packages that each group of make targets needs.
#
#   packages.sh check GROUP...     names those that are missing, and fails if there are any
#   packages.sh install GROUP...   installs them, with apt, dnf, apk or brew
set -eu

# A - stands where brew has no package: Apple's command line tools bring the compilers, and the
# Python modules go into .venv. Debian's plain cargo is too old for rusqlite.
table() {
    cat <<END
group probe    for          apt                dnf                apk               brew
build compiler stdio.h      gcc,libc6-dev      gcc                gcc,musl-dev      -
build header   sqlite3.h    libsqlite3-dev     sqlite-devel       sqlite-dev        sqlite
build header   lmdb.h       liblmdb-dev        lmdb-devel         lmdb-dev          lmdb
build header   xxhash.h     libxxhash-dev      xxhash-devel       xxhash-dev        xxhash
shell shell    -            sqlite3            sqlite             sqlite            sqlite
test  header   cmocka.h     libcmocka-dev      libcmocka-devel    cmocka-dev        cmocka
test  asan     -            gcc                libasan,libubsan   gcc               -
test  file     /usr/share/zoneinfo/Europe/Paris tzdata tzdata      tzdata            -
test  program  git          git                git                git               git
test  program  pkg-config   pkg-config         pkgconf-pkg-config pkgconf           pkgconf
test  python   -            python3            python3            python3           python
test  module   pytest       python3-pytest     python3-pytest     py3-pytest        -
test  module   hypothesis   python3-hypothesis python3-hypothesis py3-hypothesis    -
test  module   pip          python3-pip        python3-pip        py3-pip           -
lint  program  clang-format clang-format       clang-tools-extra  clang-extra-tools clang-format
lint  program  clang-tidy   clang-tidy         clang-tools-extra  clang-extra-tools llvm
lint  program  flake8       flake8             python3-flake8     py3-flake8        flake8
lint  program  mypy         mypy               python3-mypy       py3-mypy          mypy
lint  program  shellcheck   shellcheck         ShellCheck         shellcheck        shellcheck
coverage program gcovr      gcovr              gcovr              gcovr             gcovr
clang program  clang        clang              clang              clang             -
clang fuzzer   -            libclang-rt-dev    compiler-rt        compiler-rt       llvm
kafka header   librdkafka/rdkafka.h librdkafka-dev librdkafka-devel librdkafka-dev  librdkafka
broker program java         default-jre-headless java-latest-openjdk-headless openjdk21-jre-headless openjdk
broker program mvn          maven              maven              maven             maven
broker module  confluent_kafka python3-confluent-kafka python3-confluent-kafka py3-confluent-kafka -
release program  npm        npm                nodejs-npm         npm               node
release module   ensurepip  python3-venv       python3            python3           -
release module   pip        python3-pip        python3-pip        py3-pip           -
mingw program x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32 mingw64-gcc mingw-w64-gcc mingw-w64
wine  program  wine         wine,wine64        wine               wine              -
ports program  qemu-arm     qemu-user          qemu-user          qemu-arm          -
ports program  tclsh        tcl                tcl                tcl               -
wasm  program  npm          npm                nodejs-npm         npm               node
wasm  wasi     -            clang,lld,wasi-libc,libclang-rt-dev-wasm32 - - -
browser program chromium    chromium           chromium           chromium          -
languages program npm       npm                nodejs-npm         npm               node
languages program cargo     cargo-web          cargo              cargo             rust
languages program go        golang-go          golang             go                go
languages program javac     default-jdk-headless java-latest-openjdk-devel openjdk21-jdk openjdk
languages program mvn       maven              maven              maven             maven
END
}

has() {
    command -v "$1" >/dev/null
}

find_manager() {
    for name in apt-get dnf apk brew; do
        if has "$name"; then
            echo "$name"
            return
        fi
    done
}

find_python() {
    echo "${PYTHON:-$(sh "$(dirname "$0")/find-python.sh")}"
}

# Builds an empty program that includes header $1, with the other arguments as flags.
compiles() {
    header=$1
    shift
    program=$(mktemp)
    status=0
    # shellcheck disable=SC2086 # each of these variables may hold several words
    printf '#include <%s>\n' setjmp.h stdarg.h stddef.h stdint.h "$header" |
        { cat && echo 'int main(void) { return 0; }'; } |
        ${CC:-cc} ${CPPFLAGS:-} "$@" -x c - ${LDFLAGS:-} -o "$program" || status=1
    rm -f "$program"
    return $status
}

is_present() {
    case $1 in
    compiler | header) compiles "$2" ;;
    asan) compiles stdio.h -fsanitize=address,undefined ;;
    fuzzer) (CC=clang && compiles stdio.h -fsanitize=fuzzer-no-link,address) ;;
    wasi) echo 'int main(void) { return 0; }' | clang --target=wasm32-wasi --sysroot=/usr -x c - -o - ;;
    shell) "${RANGEOVER_SHELL:-sqlite3}" :memory: .help </dev/null | grep '^\.load' ;;
    program) has "$2" ;;
    file) test -f "$2" ;;
    python) "$(find_python)" -c 'import sqlite3; sqlite3.Connection.load_extension' ;;
    module) "$(find_python)" -c "import importlib.util as u; assert u.find_spec('$2')" ;;
    esac >/dev/null 2>&1
}

# Prints the packages that the given groups lack, by this system's names or else Debian's.
missing() {
    table | while read -r group probe subject apt dnf apk brew; do
        case " $* " in
        *" $group "*) is_present "$probe" "$subject" && continue ;;
        *) continue ;;
        esac
        case $manager in
        dnf) echo "$dnf" ;;
        apk) echo "$apk" ;;
        brew) echo "$brew" ;;
        *) echo "$apt" ;;
        esac
    done | tr , '\n' | grep -vx -- - | sort -u | xargs
}

install_command() {
    case $manager in
    dnf) echo dnf install -y ;;
    apk) echo apk add ;;
    brew) echo brew install ;;
    *) echo apt-get install -y --no-install-recommends ;;
    esac
}

as_root() {
    if [ "$manager" = brew ] || [ "$(id -u)" = 0 ]; then
        "$@"
    elif has sudo; then
        sudo "$@"
    elif has doas; then
        doas "$@"
    else
        echo "rangeover: this needs root, and there is no sudo: $*" >&2
        return 1
    fi
}

check() {
    packages=$(missing "$@")
    [ -n "$packages" ] || return 0
    echo "rangeover: missing packages: $packages" >&2
    echo "Run \`make setup\`, or: $(install_command) $packages" >&2
    return 1
}

install() {
    packages=$(missing "$@")
    if [ -n "$packages" ] && [ -z "$manager" ]; then
        echo "rangeover: found no apt, dnf, apk or brew. Install the likes of: $packages" >&2
        return 1
    fi
    if [ -n "$packages" ]; then
        # One unreachable source fails the update, though the others may have all that is needed.
        [ "$manager" != apt-get ] || as_root apt-get update || true
        # shellcheck disable=SC2046,SC2086 # lists of words
        as_root env DEBIAN_FRONTEND=noninteractive $(install_command) $packages
    fi
    case "$manager $* " in
    "brew "*"test "*) install_python_modules ;;
    esac
}

install_python_modules() {
    is_present module pytest && is_present module hypothesis && return
    "$(find_python)" -m venv .venv
    .venv/bin/pip install pytest hypothesis
}

manager=$(find_manager)
case ${1:-} in
check | install) "$@" ;;
*) echo "usage: $0 check|install GROUP..." >&2 && exit 2 ;;
esac
