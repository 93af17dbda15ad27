#!/bin/sh
# Prints a Python that can run the tests, or else the nearest thing to one. The first python3 on
# PATH often cannot: pyenv's and Apple's are built without SQLite's extension loading.

loads='import sqlite3; sqlite3.Connection.load_extension'
tests="$loads; from importlib.util import find_spec as has; assert has('pytest') and has('hypothesis')"

for ability in "$tests" "$loads"; do
    for python in "$PWD/.venv/bin/python3" python3 /usr/bin/python3 /opt/homebrew/bin/python3 \
        /usr/local/bin/python3; do
        if "$python" -c "$ability" 2>/dev/null; then
            command -v "$python"
            exit
        fi
    done
done
echo python3
