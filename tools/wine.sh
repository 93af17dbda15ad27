#!/bin/sh
# wine.sh PROGRAM ARGUMENT...: runs a Windows program, with no input, and leaves nothing running.
#
# python.exe, sqlite3.exe and the time zones are those that tools/ports.mk fetches.
set -eu
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rangeover
export WINEPREFIX="$cache/wine" WINEPATH="Z:$cache/windows;Z:$cache/windows/Library/bin"
export WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
export LC_ALL=C.UTF-8 PYTHONUTF8=1 TZDIR="Z:$cache/windows/Lib/site-packages/tzdata/zoneinfo"
unset DISPLAY WAYLAND_DISPLAY

# One at a time, as each ends by stopping the server that they would share.
exec 9>"$cache/wine.lock"
flock 9

status=$(mktemp)
trap 'wineserver -k || true; wineserver -w; rm -f "$status"' EXIT
trap 'exit 130' INT TERM

# Wine's first start prints notes, which would mix with the program's output.
if [ ! -d "$WINEPREFIX" ]; then
    wine wineboot --init >/dev/null 2>&1 9>&-
    wineserver -w
fi

# Python under wine starts only if its streams are pipes. Wine's services inherit those, and hold
# them open until they are stopped.
true | {
    code=0
    timeout --foreground 3000 wine "$@" || code=$?
    echo $code >"$status"
    wineserver -k || true
} 2>&1 9>&- | cat
exit "$(cat "$status")"
