"""The reader that follows docs/internals/format*.md also finds what format 2 adds."""

import json
from pathlib import Path

import pytest

from . import reader

# Each stream's columns in stored order, and the place of an INTEGER time among them.
STREAMS = {
    "trades": ("symbol t venue seq price desk note".split(), 1),
    "quotes": ("symbol t bid".split(), 1),
    "sales": ("at id amount".split(), None),
    "pings": (["t"], 0),
}
# How many values each view stores of its anchor, the place of an INTEGER time, and its outputs.
VIEWS = {
    "by_desk": (4, 1, 3), "delayed": (4, 1, 2), "slippage": (4, 1, 1), "orphan": (1, 0, 1),
    "hops": (5, None, 2), "bursts": (5, None, 1), "highs": (4, None, 1), "days": (4, None, 1),
    "spells": (4, None, 1), "sizes": (4, 1, 3),
}


@pytest.fixture
def kept():
    return Path(__file__).with_name("format-2")


def test_corrections_and_their_index(plain, loaded):
    for stream, (columns, place) in STREAMS.items():
        rows, index = reader.rows(plain, stream, len(columns), place)
        assert rows == loaded.execute(
            f"SELECT rowid, _time, {', '.join(columns)} FROM {stream}").fetchall()
        line = reader.head(plain, stream)["line"]
        assert index == [each for each in reader.corrections(plain, stream) if each[2] >= line]
        is_erased = reader.format_of(plain, stream) == 3 and stream == "sales"  # only deletes
        assert bool(index) == (stream != "pings" and not is_erased)
    assert reader.head(plain, "quotes")["corrections"] == 2
    for _, first, last, count, _, _ in reader.manifest(plain, "trades")[1]:
        assert count == sum(first <= entry[0] <= last
                            for entry in reader.entries(plain, "trades_log"))


def test_history(plain, loaded):
    loaded.execute("INSERT INTO pings VALUES (13)")
    before = reader.head(plain, "pings")["history"]
    loaded.execute("INSERT INTO pings VALUES (14)")
    *_, (rowid, time, body) = reader.entries(plain, "pings_log")
    step = reader.xxh3(body.rest, (time * 0x9E3779B97F4A7C15 + rowid) % 2**64)
    assert reader.head(plain, "pings")["history"] == (before + step) % 2**64


def test_a_rewind(plain, loaded):
    head = reader.head(plain, "pings")
    assert [head[name] for name in ("dropped_rewound", "erasures", "accepted", "clock")] == [
        1, 1, 2, 13]
    [(rowid, clock, body)] = reader.entries(plain, "pings_dropped")
    assert (rowid, *reader.dropped(clock, body, 1)) == (3, "rewound", 13, [5000])
    [row] = loaded.execute("SELECT row FROM range_dropped('pings')").fetchone()
    assert json.loads(row) == {"t": 5000}


def test_results(plain, loaded):
    seen = 0
    for view, (shown, place, outputs) in VIEWS.items():
        stored = reader.results(plain, view, shown, place, outputs)
        for flags, _ in stored.values():
            seen |= flags
        names = [name for name, in loaded.execute("SELECT name FROM pragma_table_info(?)", [view])]
        columns = ", ".join({"window_start": "_time", "window_end": "_end"}.get(name, f'"{name}"')
                            for name in names)
        for rowid, *values in loaded.execute(f"SELECT rowid, {columns} FROM {view}"):
            assert stored.pop(rowid)[1] == values
        assert all(flags & (reader.DEFERRED | reader.RETIRED) for flags, _ in stored.values()), view
    assert seen & reader.DEFERRED and seen & reader.RETIRED and seen & reader.WINDOW


def test_a_parked_block(plain, loaded):
    [(place,)] = plain.execute("SELECT data FROM means_results WHERE typeof(data) = 'integer'")
    *_, (rowid, time, body) = reader.parked(plain, "means", place).entries()
    assert (rowid, *reader.result(time, body, 4, 1, 3)[1]) == loaded.execute(
        "SELECT rowid, * FROM means ORDER BY rowid DESC").fetchone()


def test_the_columns_beside_a_block(plain, loaded):
    hashes = {rowid: (reader.xxh3(symbol.encode()), start, rowid) for rowid, start, symbol
              in loaded.execute("SELECT rowid, _time, symbol FROM hops ORDER BY rowid")}
    if reader.format_of(plain, "hops") == 2:
        assert plain.execute("SELECT hash, least, id FROM hops_results ORDER BY id").fetchall() == [
            (reader.wrapped(hashed), *rest) for hashed, *rest in hashes.values()]
    else:
        for run in reader.runs(plain, "hops"):
            places = [hashes[rowid] for rowid, *_ in run]
            assert places == sorted(places)
    deferred = [values[1] for flags, values in reader.results(
        plain, "delayed", *VIEWS["delayed"]).values() if flags & reader.DEFERRED]
    assert plain.execute("SELECT min(ripe) FROM delayed_results").fetchone() == (min(deferred) + 5,)


def test_records(plain):
    version = reader.format_of(plain, "hops")
    if version == 3:
        assert reader.config(plain, "delayed", "builtins").rest == b"mode top_k "
    assert reader.config(plain, "trades", "definition").rest.endswith(b", note TEXT")
    assert reader.config(plain, "quotes", "definition") is None
    assert reader.config(plain, "sales", "source").rest == b"0orders"
    traits = reader.config(plain, "slippage", "traits")
    assert (traits.signed(), traits.signed() % 2**64, traits.signed()) == (
        {2: 0, 3: 3}[version], reader.config(plain, "quotes", "id").fixed(), reader.MIN)
    assert b"bid REAL" in traits.rest
    assert reader.config(plain, "hops", "progress").signed() == max(
        reader.results(plain, "hops", *VIEWS["hops"]))
    progress = reader.config(plain, "slippage", "progress")
    assert [progress.signed() for _ in range(3)][2] > reader.MIN


@pytest.mark.parametrize("view", sorted(set(VIEWS) - {"orphan"}))
def test_a_view_can_be_altered(loaded, view):
    before = loaded.execute(f"SELECT rowid, * FROM {view}").fetchall()
    loaded.executescript(f"""CREATE TABLE heard(op);
        SELECT range_alter('{view}', 'add 7 AS seven, sink = heard');
        SELECT range_alter('trades', 'drop note')""")
    after = loaded.execute(f"SELECT rowid, * FROM {view}").fetchall()
    assert [row[:-1] for row in after] == before and {row[-1] for row in after} <= {7, None}
    checked = loaded.execute(f"SELECT range_check('{view}'), count(*) FROM heard").fetchall()
    assert checked == [("ok", 0)]
    assert reader.config(loaded, view, "definition").rest.count(b", 7 AS seven, ") == 1
