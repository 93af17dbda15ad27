"""Reads the storage format as docs/internals/format*.md describe it, without the extension."""

import ctypes
import ctypes.util
import datetime
import itertools
import struct

MIN, MAX = -2**63, 2**63 - 1
FIRST_WINDOW_BLOCK, FIRST_PARKED = 2**57, 2**62
REASONS = ["invalid", "null_key", "null_value", "duplicate", "late", "expired", "rewound"]
ROW, DELETE, RETRACT, REVISE = range(4)
DEFERRED, WINDOW, RETIRED, REOPENED = 64, 128, 1024, 32768
HEAD_FIELDS = """last_id sealed flushed applied revision erasures accepted kept_drops
    clock line least greatest ceiling""".split()


def library(name):
    return ctypes.CDLL(ctypes.util.find_library(name) or f"lib{name}.so.0")


XXH3 = library("xxhash").XXH3_64bits_withSeed
XXH3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
XXH3.restype = ctypes.c_uint64


def xxh3(data, seed=0):
    return XXH3(data, len(data), seed)


def unzigzag(n):
    return -(n + 1) // 2 if n % 2 else n // 2


def wrapped(time):
    return (time - MIN) % 2**64 + MIN


def bits_of(number):
    return int.from_bytes(struct.pack("<d", number), "little")


def real(bits):
    return struct.unpack("<d", (bits % 2**64).to_bytes(8, "little"))[0]


def spelled(pattern, time, offset, order, scale):
    if not isinstance(pattern, str) or not 10 <= len(pattern.encode()) <= 48:
        return pattern
    second, fraction = divmod(time, 1000**scale)
    local = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=second + offset)
    date = ("{0.year:04}0{0:%m0%d}", "{0:%d0%m}0{0.year:04}", "{0:%m0%d}0{0.year:04}")[order]
    digits = (date.format(local) + f"0{local:%H0%M0%S}0{fraction:0{3 * scale}}").ljust(48, "0")
    return bytes(byte ^ int(digit) * (byte >> 4 == 3)
                 for byte, digit in zip(pattern.encode(), digits)).decode()


def as_record(values, count, time, place):
    """`place` is that of an INTEGER time column, which is not stored."""
    values = values + [None] * (count - (place is not None) - len(values))
    return values if place is None else values[:place] + [time] + values[place:]


class Bytes:
    def __init__(self, data):
        self.rest = data

    def take(self, size):
        assert size <= len(self.rest)
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def byte(self):
        return self.take(1)[0]

    def fixed(self, signed=False):
        return int.from_bytes(self.take(8), "little", signed=signed)

    def varint(self):
        byte = self.byte()
        return byte if byte < 128 else byte - 128 + (self.varint() << 7)

    def signed(self):
        return unzigzag(self.varint())

    def number(self, size):
        return unzigzag(int.from_bytes(self.take(size), "little"))

    def flagged_size(self):
        size, has_flags = divmod(self.varint(), 2)
        return size, self.varint() if has_flags else 0

    def sized(self):
        return Bytes(self.take(self.varint()))

    def value(self):
        tag = self.byte()
        if tag >= 128:
            return self.take(tag - 128).decode()
        if tag >= 64:
            return tag - 64
        if tag >= 32:
            return self.number(tag % 8 + 1) / 100**((tag - 32) // 8)
        if tag >= 24:
            return self.number(tag % 8 + 1)
        return {
            0: lambda: None,
            1: lambda: real(self.fixed()),
            2: lambda: self.sized().rest.decode(),
            3: lambda: self.sized().rest,
            4: lambda: self.sized().rest.decode(),
        }[tag]()

    def output(self, earlier):
        if 8 <= self.rest[0] < 24:
            dividend, divisor = divmod(self.byte() - 8, 4)
            return float(earlier[-1 - dividend]) / float(earlier[-1 - divisor])
        if self.rest[0] < 160:
            return self.value()
        is_real, tag = divmod(self.byte() - 160, 48)
        number = 16 * int.from_bytes(self.take(tag // 16 + 1), "little") + tag % 16
        return number / 100 if is_real else number

    def values(self, count, are_outputs=False):
        values = [None] * count
        for i in range(count):
            if self.rest:
                values[i] = self.output(values[:i]) if are_outputs else self.value()
        assert not self.rest
        return values

    def record(self, count, time, place):
        return as_record(self.values(count - (place is not None)), count, time, place)

    def entries(self):
        rowid = time = 0
        while self.rest:
            size, jumps = divmod(self.varint(), 2)
            rowid += self.signed() if jumps else 1
            time = wrapped(time + self.signed())
            yield rowid, time, Bytes(self.take(size))

    def integers(self, count):
        column, items, base = self.sized(), [], 0
        while len(items) < count:
            width, flags = divmod(column.varint(), 8)
            by_steps, base = flags & 1, base + column.signed()
            least = column.signed() if by_steps else base
            factor = column.varint() if flags & 2 else 1
            exceptions = column.byte() if flags & 4 else 0
            apart = dict((column.byte(), column.signed()) for _ in range(exceptions))
            is_endless = not (items or width or apart or column.rest)
            size = (count if is_endless else min(128, count - len(items))) - by_steps
            bits = int.from_bytes(column.take((size * width + 7) // 8), "little")
            frame = [least + apart.get(i, factor * (bits >> i * width & 2**width - 1))
                     for i in range(size)]
            items += itertools.accumulate([base, *frame]) if by_steps else frame
        assert not column.rest
        return [wrapped(item) for item in items]

    def column(self, count, times=None):
        """A packed column of values, without its size."""
        form = self.byte()
        if form == 0:
            return [None] * count
        if form <= 2:
            return [real(n) if form == 2 else n for n in self.integers(count)]
        if form <= 5:
            prefix, ends = self.sized().rest, self.integers(count)
            strings = [prefix + self.rest[start:end] for start, end in zip([0, *ends], ends)]
            return strings if form == 4 else [string.decode() for string in strings]
        if form <= 7:
            scale, digits, errors = self.byte(), self.integers(count), self.integers(count)
            divisors = self.integers(count) if form == 7 else [1] * count
            return [real(bits_of(n / 10.0**scale / max(divisor, 1)) + error)
                    for n, error, divisor in zip(digits, errors, divisors)]
        if form == 8:
            distinct, codes = self.varint(), self.integers(count)
            words = self.column(distinct)
            return [words[code] for code in codes]
        if form == 9:
            forms, columns = self.integers(count), {0: itertools.repeat(None)}
            for form, column in [(form, self.sized()) for form in range(1, 6)]:
                columns[form] = iter(column.column(forms.count(form)) if column.rest else [])
            return [next(columns[form]) for form in forms]
        assert form == 10
        order, scale, offsets = self.byte(), self.byte(), self.integers(count)
        return [spelled(*row, order, scale)
                for row in zip(self.sized().column(count), times, offsets)]

    def packed_rows(self):
        """As entries(), but each body is already what row() makes of one."""
        count, width, flags, first_shape = (self.varint() for _ in range(4))
        fields = [self.integers(count) if flags >> i & 1 else [0] * count for i in range(7)]
        times = fields[1]
        columns = [self.sized().column(count, times) for _ in range(width)]
        assert not self.rest
        for i, (rowid, time, clock, batch, flushed, target, shape) in enumerate(zip(*fields)):
            origin = (time, times[max(i - 1, 0)], 0)[flags >> 7]
            distance, kind = divmod(target, 4)
            values = [column[i] for column in columns[:(shape ^ first_shape) // 1024]]
            stamp = wrapped(origin - clock), batch, flushed
            yield rowid, time, (stamp, values, kind, rowid - distance if kind else None)

    def all_values(self):
        return [self.value(), *self.all_values()] if self.rest else []

    def packed_results(self):
        """As entries(), but a body is its flags, its end, the values it shows, and its outputs."""
        count, width, extras = self.varint(), self.varint(), self.byte()
        assert extras < 8  # what a sink last had is kept only until the commit
        fields = [self.integers(count) for _ in range(5)]
        columns = [self.sized().column(count, fields[1]) if is_stored else [None] * count
                   for is_stored in [1, extras & 1, extras & 2, extras & 4] + [1] * width]
        for (rowid, time, flags, length, _), (key, first, second, rest, *outputs) in zip(
                zip(*fields), zip(*columns)):
            shown = (Bytes(key).all_values() + [v for v in (first, second) if v is not None]
                     + Bytes(rest).all_values())
            yield rowid, time, (flags, wrapped(time + length), shown, outputs)

    def spot(self):
        hashed, time, rowid = struct.unpack(">QQQ", self.take(24))
        return hashed, time + MIN, rowid + MIN


def checked(blob, seed):
    assert Bytes(blob[-8:]).fixed() == xxh3(blob[:-8], seed)
    return Bytes(blob[:-8])


def config(db, table, name):
    row = db.execute(f"SELECT value FROM {table}_config WHERE name = ?", [name]).fetchone()
    return row and checked(row[0], xxh3(name.encode()))


def settings(db, stream):
    data = config(db, stream, "settings")
    retention, max_future = (data.varint() + (data.varint() << 64) for _ in range(2))
    return retention, max_future, data.byte(), data.varint()


def manifest(db, stream):
    """The last rowid sealed, and each run's name, first and last rowid, rows and span of time."""
    data, runs = config(db, stream, "runs"), []
    sealed, _ = data.varint(), data.varint()
    while data.rest:
        name, first, last, count = data.fixed(), data.varint(), data.varint(), data.varint()
        if first == 0:  # a leftover
            data.signed()
            continue
        if count == 0:
            _, count = data.varint(), data.varint()
        runs.append((name, first, last, count, data.signed(), data.signed()))
    return sealed, runs


def head(db, stream):
    [blob] = db.execute(f"SELECT data FROM {stream}_log WHERE id = ?", [MAX]).fetchone()
    data = checked(blob, MAX)
    is_present = data.rest[0] > 1
    if is_present:
        assert data.take(9) == b"\x03" + b"\xff" * 8
    fields = {"has_clock": data.byte()}
    fields.update({name: data.fixed(signed=True) for name in HEAD_FIELDS})
    fields.update({f"dropped_{reason}": data.varint() for reason in REASONS[:6]})
    more = (data.varint(), data.varint(), data.fixed()) if data.rest else (0, 0, 0)
    fields.update(zip(["dropped_rewound", "corrections", "history"], more))
    if is_present and fields["flushed"]:
        fields.update(flush_clock=data.fixed(signed=True))
    if is_present:
        fields.update(restamped=data.varint())
        fields.update(deleted_from=data.varint(), erased_clock=data.varint() + MIN)
        fields.update(erased_drops=data.varint())
        fields.update(sqlite=data.varint(), same_sqlite_from=data.varint())
    assert not data.rest
    return fields


def format_of(db, table):
    return db.execute(f"SELECT value FROM {table}_config WHERE name = 'format'").fetchone()[0]


def results_table(db, view):
    moved = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [f"{view}_rangeresults"])
    return f"{view}_rangeresults" if moved.fetchone() else f"{view}_results"


def corrections(db, stream):
    """The index of corrections: each one's target, its own rowid, and the time.

    Tombstones are left out.
    """
    stored = db.execute(f"SELECT * FROM {stream}_rangefix ORDER BY id, entry").fetchall()
    if format_of(db, stream) == 2:
        return stored
    index, previous = [], (0, 0)
    for target, entry, blob in stored:
        link = checked(blob, (target * 0x9E3779B97F4A7C15 + entry) % 2**64)
        assert (link.varint(), link.varint()) == previous
        last = (*previous, 0)
        while link.rest:
            step, is_tombstone = divmod(link.varint(), 2)
            last = last[0] + step, last[1] + link.signed(), wrapped(last[2] + link.signed())
            assert previous < last[:2] <= (target, entry)
            if is_tombstone:
                link.signed(), link.fixed(), link.varint()
            else:
                index.append(last)
        previous = target, entry
    assert previous == (MAX, 0)
    return index


def parked(db, view, place):
    """The block that a view has parked in the log of its stream, which is known by its id."""
    modules = db.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%USING range_stream%'")
    [stream] = [name for name, in modules
                if config(db, name, "id").rest == config(db, view, "id").rest]
    [blob] = db.execute(f"SELECT data FROM {stream}_log WHERE id = ?", [place]).fetchone()
    assert FIRST_PARKED <= place < MAX
    return checked(blob, place)


def entries(db, table):
    last = 0
    for block, data in db.execute(f"SELECT id, data FROM {table} WHERE id < ? ORDER BY id",
                                  [FIRST_PARKED]):
        assert block > last
        packed = (parked(db, table.rpartition("_")[0], data) if isinstance(data, int)
                  else checked(data, block))
        is_packed = not table.endswith("_dropped") and packed.rest[0] == 0 and packed.take(1)
        by_column = packed.packed_rows if table.endswith("_log") else packed.packed_results
        for rowid, time, body in by_column() if is_packed else packed.entries():
            assert rowid >= block and rowid > last
            last = rowid
            yield rowid, time, body


def row(time, body, columns, place=None):
    """The stamp's clock, batch and flushed; the record; the kind; and the target, if any."""
    if isinstance(body, tuple):
        return body[0], as_record(body[1], columns, time, place), *body[2:]
    _, flags = body.flagged_size()
    kind = flags & 0x0f
    clock = wrapped(time - body.signed())
    batch = body.varint() if flags & 0x10 else 0
    flushed = body.varint() if flags & 0x20 else 0
    target = body.fixed() if kind != ROW else None
    return (clock, batch, flushed), body.record(columns, time, place), kind, target


def rows(db, stream, columns, place=None):
    """The retained rows as their corrections have left them, and the index that those must have."""
    line, live, index = head(db, stream)["line"], {}, []
    for rowid, time, body in entries(db, f"{stream}_log"):
        _, record, kind, target = row(time, body, columns, place)
        if time < line:
            continue
        if kind in (DELETE, RETRACT):
            assert live.pop(target) == (time, *record)
        else:
            live[target or rowid] = (time, *record)
        if kind in (DELETE, REVISE):
            index.append((target, rowid, time))
    return [(rowid, *live[rowid]) for rowid in sorted(live)], sorted(index)


def dropped(clock, body, columns):
    return REASONS[body.byte()], clock if body.byte() else None, body.values(columns)


def result(time, body, shown, place, outputs, version=3):
    if isinstance(body, tuple):
        flags, end, values, stored = body
        values = values + [time, end] if flags & WINDOW else as_record(values, shown, time, place)
        return flags, values + as_record(stored, outputs, time, None)
    size, flags = body.flagged_size()
    values = Bytes(body.take(size)).record(shown, time, place)
    assert not flags & (8 | 256 | 512)
    if flags & (WINDOW | REOPENED):
        body.varint()
    if flags & WINDOW:
        assert values[-2] == time
        del values[-4:-2]
    return flags, values + body.values(outputs, are_outputs=version > 1)


def runs(db, view):
    """The windows of each run, as packed_results() gives them."""
    table = results_table(db, view)
    for first, least, greatest, blob in db.execute(
            f"SELECT id, least, greatest, data FROM {table} WHERE id < ?", [FIRST_WINDOW_BLOCK]):
        directory, windows = checked(blob, first), []
        last, _, _ = directory.varint(), directory.varint(), directory.byte()
        while directory.rest:
            _, start, rowid = directory.fixed(), directory.signed(), directory.varint()
            block = FIRST_WINDOW_BLOCK + directory.varint()
            [data] = db.execute(f"SELECT data FROM {table} WHERE id = ?", [block]).fetchone()
            packed = checked(data, block)
            assert packed.byte() == 0
            found = list(packed.packed_results())
            assert found[0][:2] == (rowid, start)
            windows += found
        assert all(first <= each[0] <= last and least <= each[1] <= greatest for each in windows)
        yield windows


def results(db, view, shown, place, outputs):
    """By rowid, each result's flags and values. A window's bounds are given as integers."""
    table, version = results_table(db, view), format_of(db, view)
    in_runs = db.execute("SELECT 1 FROM pragma_table_info(?) WHERE name = 'greatest'", [table])
    found = itertools.chain(*runs(db, view)) if in_runs.fetchone() else entries(db, table)
    return {rowid: result(time, body, shown, place, outputs, version)
            for rowid, time, body in found}


def buffer_items(path):
    """Every key and value in an LMDB file."""
    lmdb, no_subdir, read_only, no_lock, next_item = library("lmdb"), 0x4000, 0x20000, 0x400000, 8
    env, txn, cursor, dbi = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint()
    pair = [(ctypes.c_size_t * 2)() for _ in range(2)]
    assert lmdb.mdb_env_create(ctypes.byref(env)) == 0
    assert lmdb.mdb_env_open(env, bytes(path), no_subdir | read_only | no_lock, 0) == 0
    assert lmdb.mdb_txn_begin(env, None, read_only, ctypes.byref(txn)) == 0
    assert lmdb.mdb_dbi_open(txn, None, 0, ctypes.byref(dbi)) == 0
    assert lmdb.mdb_cursor_open(txn, dbi, ctypes.byref(cursor)) == 0
    items = []
    while lmdb.mdb_cursor_get(cursor, *pair, next_item) == 0:
        items.append([ctypes.string_at(address, size) for size, address in pair])
    lmdb.mdb_cursor_close(cursor)
    lmdb.mdb_txn_abort(txn)
    lmdb.mdb_env_close(env)
    return items


def run_section(items, stream_id, name, section):
    """Each entry's spot and body, from blocks that must cover every spot between them."""
    prefix = struct.pack(">QQIB", stream_id, name, 0, section)
    uncovered = (0, MIN, MIN)
    for key, blob in (item for item in items if item[0].startswith(prefix)):
        data = checked(blob, xxh3(key))
        first, last = data.spot(), Bytes(key[21:]).spot()
        assert first == uncovered
        uncovered = (*last[:2], last[2] + 1)
        while data.rest:
            hashed = data.fixed()
            size, is_packed = divmod(data.varint(), 2)
            end = is_packed and (data.signed(), data.varint())
            group = Bytes(data.take(size))
            for rowid, time, body in group.packed_rows() if is_packed else group.entries():
                assert first <= (hashed, time, rowid) <= last
                yield (hashed, time, rowid), body
            assert not is_packed or end == (time, rowid)
    assert uncovered == (2**64 - 1, MAX, MAX + 1)
