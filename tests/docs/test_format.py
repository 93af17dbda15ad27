"""A reader that knows only the format pages finds in a database what the extension does."""

import json
import sqlite3
import struct
from contextlib import closing

import pytest
from support import connect

from . import reader

# Each stream's columns in stored order, and the place of an INTEGER time among them.
STREAMS = {
    "payments": ("card shop at id amount".split(), None),
    "readings": ("device ms x".split(), 1),
    "ticks": (["t"], None),
}
# Each view's stream, how many of its columns are the stream's, and the place of an INTEGER time.
VIEWS = {
    "spend": ("payments", 4, None),
    "decisions": ("payments", 4, None),
    "latecomer": ("payments", 4, None),
    "sums": ("readings", 2, 1),
    "neighbours": ("readings", 2, 1),
    "orphan": (None, 1, 0),
}
MINUTE, DAY = 60 * 10**6, 86400 * 10**6


def stats(db, name):
    return dict(db.execute("SELECT name, value FROM range_stats(?)", [name]))


def test_the_kept_database_has_several_blocks_and_runs(old):
    with closing(sqlite3.connect(old)) as db:
        assert len(reader.manifest(db, "payments")[1]) > 1
        for table in "payments_log", "readings_log", "spend_results":
            assert db.execute(f"SELECT count(*) > 3 FROM {table}").fetchone() == (1,)


@pytest.mark.parametrize("stream", STREAMS)
def test_rows(plain, loaded, stream):
    columns, place = STREAMS[stream]
    rows, _ = reader.rows(plain, stream, len(columns), place)
    selected = loaded.execute(f"SELECT rowid, _time, {', '.join(columns)} FROM {stream}")
    assert rows and repr(rows) == repr(selected.fetchall())


def test_stamps(plain):
    stamps = {rowid: reader.row(time, body, 3, 1)[0]
              for rowid, time, body in reader.entries(plain, "readings_log")}
    assert [stamps[rowid] for rowid in (1, 8, 9, 13)] == [
        (reader.MIN, 0, 0), (reader.MIN, 7, 0), (1200, 0, 8), (1500, 1, 8)]


@pytest.mark.parametrize("stream", STREAMS)
def test_the_head(plain, loaded, stream):
    head, figures = reader.head(plain, stream), stats(loaded, stream)
    for name in "clock", "accepted", *(f"dropped_{reason}" for reason in reader.REASONS):
        assert head[name] == figures[name]
    used = head["accepted"] + sum(head[f"dropped_{reason}"] for reason in reader.REASONS)
    assert head["last_id"] == head["sealed"] == head["applied"] == used
    assert head["flushed"] == (8 if stream == "readings" else 0)
    if "sqlite" in head:
        major, minor, patch = sqlite3.sqlite_version_info
        assert head["sqlite"] == major * 10**6 + minor * 1000 + patch
        assert head["same_sqlite_from"] == 0
    assert head["erasures"] == (stream == "payments")
    assert head["kept_drops"] == len(list(reader.entries(plain, f"{stream}_dropped")))
    assert (head["greatest"],) == loaded.execute(f"SELECT max(_time) FROM {stream}").fetchone()


def test_settings(plain, request):
    [format] = plain.execute("SELECT value FROM ticks_config WHERE name = 'format'").fetchone()
    assert format == {"as kept": 1, "made now": 3}[request.node.callspec.params["path"]]
    assert reader.settings(plain, "payments") == (30 * MINUTE, 2 * DAY, 0, 20)
    assert reader.settings(plain, "readings") == (2**100, DAY // 1000, 1, 2**60)


@pytest.mark.parametrize("stream", ["payments", "ticks"])
def test_dropped_rows(plain, loaded, stream):
    columns = STREAMS[stream][0]
    rows = [(rowid, *reader.dropped(clock, body, len(columns)))
            for rowid, clock, body in reader.entries(plain, f"{stream}_dropped")]
    listed = loaded.execute("SELECT anchor, reason, clock, row FROM range_dropped(?)", [stream])
    assert rows and rows == [(*fields, [json.loads(row)[name] for name in columns])
                             for *fields, row in listed]


@pytest.mark.parametrize("view", VIEWS)
def test_results(plain, loaded, view):
    stream, shown, place = VIEWS[view]
    selected = loaded.execute(f"SELECT rowid, _status, * FROM {view}")
    outputs = len(selected.description) - 2 - shown
    stored, version = {}, reader.format_of(plain, view)
    for rowid, time, body in reader.entries(plain, f"{view}_results"):
        flags, values = reader.result(time, body, shown, place, outputs, version)
        if not flags & 2:
            stored[rowid] = flags, values
    for rowid, status, *values in selected:
        flags, decoded = stored.pop(rowid)
        assert repr(decoded) == repr(values)
        left = 0 if stream else {"open": 16, "final": 32}[status]
        assert flags == (status == "error") + left
    assert len(stored) == stats(loaded, view)["pending"]
    assert all(flags & 4 == 4 * (view == "spend") for flags, _ in stored.values())


@pytest.mark.parametrize("value", ["x" * 31, "x" * 32, "x" * 127, 4000, 12.34])
def test_new_outputs_take_the_present_forms(plain, loaded, value):
    loaded.execute("INSERT INTO readings VALUES (900000, 77, ?)", [value])
    loaded.execute("SELECT range_flush('readings')")
    assert loaded.execute("SELECT previous FROM neighbours WHERE device = 77").fetchall() == [
        (value,)]
    *_, (_, time, body) = reader.entries(plain, reader.results_table(plain, "neighbours"))
    stored = reader.result(time, body, 2, 1, 2)
    assert stored == (0, [77, 900000, value, "[1,77]"])


@pytest.mark.parametrize("view", VIEWS)
def test_a_views_records(plain, loaded, view):
    stream, figures = VIEWS[view][0], stats(loaded, view)
    origin, tally = reader.config(plain, view, "stream"), reader.config(plain, view, "tally")
    stream_id = reader.config(plain, stream or view, "id").fixed()
    assert origin.signed() % 2**64 == reader.config(plain, view, "id").fixed() == stream_id
    line = reader.head(plain, stream)["line"] if view == "latecomer" else reader.MIN
    assert origin.signed() == line
    assert b"time = " in origin.rest
    assert tally.signed() == figures["past_cutoff"]
    tally.signed()
    assert tally.rest.decode() == (figures["last_error"] or "")
    assert (reader.config(plain, view, "orphaned") is None) == bool(stream)


def test_the_buffer(old):
    with closing(connect(old)) as db:
        db.execute("SELECT count(*) FROM payments WHERE card = 'a' AND shop = 0").fetchall()
        db.execute("SELECT count(*) FROM payments WHERE id = 'none'").fetchall()
        stream_id = reader.config(db, "payments", "id").fixed()
        runs = reader.manifest(db, "payments")[1]
        log = [(rowid, time, reader.row(time, body, 5))
               for rowid, time, body in reader.entries(db, "payments_log")]
    file = old.with_name(old.name + "-rangeover")
    items = reader.buffer_items(file)
    assert items[0] == [struct.pack(">Q", stream_id), struct.pack("<Q", 1)]

    for name, first, last, count, least, greatest in runs:
        by_key, by_id = [], []
        for rowid, time, body in (entry for entry in log if first <= entry[0] <= last):
            card, shop, _, unique, _ = body[1]
            key_hash = reader.xxh3(struct.pack("<q", shop), reader.xxh3(card.lower().encode()))
            by_key.append(((key_hash, time, rowid), body))
            by_id.append(((reader.xxh3(unique.encode()), time, rowid), b""))
        times = [spot[1] for spot, _ in by_key]
        assert (count, least, greatest) == (len(times), min(times), max(times))
        rows, uniques = (reader.run_section(items, stream_id, name, section) for section in (0, 1))
        assert [(spot, reader.row(spot[1], body, 5)) for spot, body in rows] == sorted(by_key)
        assert [(spot, body.rest) for spot, body in uniques] == sorted(by_id)

    assert file.with_name(file.name + "-lock").read_bytes() == b""
