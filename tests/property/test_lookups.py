"""A constraint or order that a virtual table takes over gives what a plain copy of it gives."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from random import Random

import pytest
from support import connect

from . import generate
from .compare import same_rows
from .generate import seeds

VALUES = [
    "1", "2", "1.0", "2.5", "-1", "'1'", "'01'", "'1.0'", "' 2'", "'2.5'", "9007199254740993",
    "9007199254740992.0", "9223372036854775807", "9223372036854775808.0", "0", "-0.0",
]
WORDS = ["'a'", "'A'", "'a '", "'b'", "'é'", "'É'", "''", "x'61'", "'a' || char(0) || 'b'"]
TYPES = ["TEXT", "TEXT COLLATE NOCASE", "INTEGER", "REAL", "NUMERIC", "BLOB", ""]
EXTREMES = ["NULL", "'a'", "''", "x'31'", "1e999", "-1e999", "1e19", "-1e19",
            "9223372036854775807", "-9223372036854775808", "9223372036854775808.0"]
OPERATORS = ["=", "=", "=", "IS", "<", "<=", ">", ">=", "<>"]
PROBES = ["number", "real", "text", "folded", "anything"]


def storable(column_type):
    return VALUES if column_type in ("INTEGER", "REAL") else VALUES + WORDS


def time_value(time_type, time):
    if time_type == "TEXT":
        return f"strftime('%Y-%m-%d %H:%M:%f', {time} / 1000.0, 'unixepoch')"
    return str(time) if time_type == "INTEGER" else f"{time} / 1000.0"


class Tables:
    """A stream `s` with some views, and what a query on them may ask for."""

    def __init__(self, rng, db):
        self.rng, self.db = rng, db
        self.types = {name: rng.choice(TYPES) for name in ("k", "k2", "id")}
        self.types["t"] = rng.choice(["INTEGER", "INTEGER", "REAL", "TEXT"])
        self.step = 1 if self.types["t"] == "INTEGER" else 1000  # of _time, in a row's time
        self.key = rng.choice(["k", "k", "(k, k2)", "(k, k2)", None])
        self.key_option = f"key = {self.key}, " if self.key else ""
        self._create()
        self._fill()

    def _create(self):
        columns = ", ".join(f"{name} {kind}" for name, kind in self.types.items())
        width = {"INTEGER": "{}", "REAL": "0.{:03}", "TEXT": "{} ms"}[self.types["t"]].format
        retention = self.rng.choice(["unbounded", width(120)])
        self.bounds = f"before = {width(20)}, delay = {width(5)}, cutoff = {width(10)}"
        self.db.executescript(f"""
            CREATE VIRTUAL TABLE s USING range_stream({columns}, {self.key_option}time = t,
                unique = id, retention = {retention});
            CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, {self.bounds});
            CREATE VIRTUAL TABLE by_k2 USING range_view(s, count(*) AS n, key = k2, {self.bounds});
            CREATE VIRTUAL TABLE windows USING range_view(s, count(*) AS n, every = {width(10)},
                size = {width(25)}, cutoff = {width(10)});
            CREATE VIRTUAL TABLE sessions USING range_view(s, count(*) AS n, key = k2,
                gap = {width(3)}, size = {width(25)}, cutoff = {width(10)});
            CREATE TABLE probe(number INTEGER, real REAL, text TEXT, folded TEXT COLLATE NOCASE,
                anything)""")
        for value in self.rng.sample(VALUES + WORDS + EXTREMES, 8):
            self.db.execute(f"INSERT INTO probe VALUES ({', '.join([value] * len(PROBES))})")

    def _fill(self):
        rng, rows = self.rng, []
        keys = rng.sample(storable(self.types["k"]), 9), rng.sample(storable(self.types["k2"]), 2)
        for i, time in enumerate(generate.times(rng, 130, "late", start=-40)):
            uid = rng.choice([str(i), str(i), "NULL", rng.choice(storable(self.types["id"]))])
            rows.append(f"({rng.choice(keys[0])}, {rng.choice(keys[1])}, {uid}, "
                        f"{time_value(self.types['t'], time)})")
        for start in range(0, len(rows), 50):
            self.db.execute(f"INSERT INTO s VALUES {', '.join(rows[start:start + 50])}")

    def correct(self):
        rng = self.rng
        for _ in range(25):
            rows = f"rowid BETWEEN {(first := rng.randrange(135))} AND {first + rng.randrange(3)}"
            column = rng.choice(["k", "k2", "id"])
            change = f"{column} = {rng.choice(storable(self.types[column]))}"
            self.db.execute(rng.choice([f"UPDATE OR IGNORE s SET {change} WHERE {rows}"] * 2
                                       + [f"DELETE FROM s WHERE {rows}"]))

    def copy(self, source, columns):
        """Scans the source into the ordinary table `plain`. Columns map to their types."""
        declared = ", ".join(f"{name} {kind}" for name, kind in columns.items())
        self.db.execute(f"CREATE TABLE plain({declared})")
        self.db.execute(f"INSERT INTO plain SELECT {', '.join(columns)} FROM {source}")

    def operand(self, column):
        rng = self.rng
        if column in ("k", "k2", "id", "key"):
            value = rng.choice(VALUES + WORDS + ["NULL", str(rng.randrange(130))])
            return rng.choice([value] * 6 + [f"CAST({value} AS TEXT)", f"CAST({value} AS NUMERIC)"])
        number = rng.randrange(-45, 300) if column in ("t", "_time", "time") else rng.randrange(135)
        if column in ("t", "time") and self.types["t"] != "INTEGER":
            return time_value(self.types["t"], number)
        number *= self.step if column == "_time" else 1
        return rng.choice([f"{number}"] * 4 + [f"{number}.0", f"{number}.5", f"'{number}'",
                                               f"'{number}.5'", rng.choice(EXTREMES)])

    def term(self, column, operators=OPERATORS):
        rng, name = self.rng, "a." + column
        collate = rng.choice([""] * 7 + [" COLLATE NOCASE", " COLLATE BINARY", " COLLATE RTRIM"])
        first, second, third = (self.operand(column) for _ in range(3))
        return rng.choice([
            *[f"{name} {rng.choice(operators)} {first}{collate}"] * 6,
            f"{first}{collate} {rng.choice(operators)} {name}",
            f"{name}{collate} IN ({first}, {second}, {third}, {first})",
            f"{name} IN (SELECT {rng.choice(PROBES)}{collate} FROM probe)",
            f"({name}, 1) {rng.choice(operators)} ({first}{collate}, 1)",
            f"({name}, 1) IN (VALUES ({first}, 1), ({second}, 2), ({third}, 1))",
            f"{name} BETWEEN {first} AND {second}",
            f"({name} = {first} OR {name} > {second})",
        ])

    def condition(self, columns):
        rng = self.rng
        terms = [self.term(column) for column in rng.choices(columns, k=rng.choice([0, 1, 1, 2]))]
        if not terms or rng.random() < 0.5:
            terms += [self.term(key, ["="]) for key in ("k", "k2", "key") if key in columns]
        return " AND ".join(terms) or "true"

    def compare(self, source, query):
        try:
            got, want = (self.db.execute(query.format(name)).fetchall()
                         for name in (source, "plain"))
        except sqlite3.OperationalError as error:
            assert "a._time" in query and re.search("_time is a number.* with '[^0-9]", str(error))
            return
        same_rows(got, want, f"{query.format(source)} with {self.types}, key = {self.key}")


def check_conditions(tables, source, columns):
    identity = columns[0]
    for _ in range(60):
        where = tables.condition(columns)
        tables.compare(source, f"SELECT a.{identity} FROM {{}} AS a WHERE {where} "
                               f"ORDER BY a.{identity}{tables.rng.choice(['', ' DESC', ' + 0'])}")


def check_joins(tables, source, columns):
    identity = columns[0]
    for _ in range(15):
        sides = [f"a.{tables.rng.choice(columns)}", f"probe.{tables.rng.choice(PROBES)}"]
        tables.rng.shuffle(sides)
        join = tables.rng.choice(["CROSS JOIN", "LEFT JOIN", "JOIN"])
        tables.compare(source, f"SELECT probe.rowid, a.{identity} FROM probe {join} {{}} AS a "
                               f"ON {' = '.join(sides)} ORDER BY 1, 2")


def check_orders(tables, source, columns):
    rng = tables.rng
    for _ in range(30):
        where, time = tables.condition(columns), rng.choice(["_time", "t"][:1 + ("t" in columns)])
        order = f"{time} {rng.choice(['ASC', 'DESC'])}"
        limit = rng.choice(["", "LIMIT 1", "LIMIT 3 OFFSET 2"])
        # Rows with one time come in any order, so either ask for only the time or break the tie.
        tables.compare(source, f"SELECT {time} FROM {{}} AS a WHERE {where} "
                               f"ORDER BY {order} {limit}")
        tables.compare(source, f"SELECT rowid FROM {{}} AS a WHERE {where} "
                               f"ORDER BY {order}, rowid {rng.choice(['ASC', 'DESC'])} {limit}")
        tables.compare(source, f"SELECT {time}, count(*) FROM {{}} AS a WHERE {where} "
                               f"GROUP BY {time} ORDER BY {order}")
        tables.compare(source, f"SELECT DISTINCT {time} FROM {{}} AS a WHERE {where} "
                               f"ORDER BY {order}")
        tables.compare(source, f"SELECT max({time}) FROM {{}} AS a WHERE {where}")


def check_value_orders(tables, source, columns):
    rng = tables.rng
    for _ in range(30):
        names = rng.choice([["k"], ["k", "k2"], ["k2"], ["id"]])
        if not set(names) <= set(columns):
            continue
        pattern = rng.choice(["LIKE 'a%'", "GLOB 'a*'", "GLOB '1*'", "LIKE 'É%'", "LIKE '-%'"])
        bounds = tables.term(names[0], ["<", "<=", ">", ">="])
        where = rng.choice(["true", bounds, bounds, f"{names[0]} {pattern}"])
        where += rng.choice(["", "", f" AND {tables.term('_time')}"])
        tables.compare(source, f"SELECT rowid FROM {{}} AS a WHERE {where} ORDER BY +rowid")
        # Values that compare equal may look different, so each is given as its rank.
        rank = " || ' ' || ".join(f"(SELECT count(*) FROM plain WHERE {name} < a.{name})"
                                  for name in names)
        way, time_way = rng.choices(["ASC", "DESC"], k=2)
        order = ", ".join(f"{name} {way}" for name in names)
        tables.compare(source, f"SELECT {rank} FROM {{}} AS a WHERE {where} ORDER BY {order}")
        tables.compare(source, f"SELECT rowid FROM {{}} AS a WHERE {where} "
                               f"ORDER BY {order}, _time {time_way}, rowid {time_way}")
        tables.compare(source, f"SELECT min(rowid), count(*) FROM {{}} AS a WHERE {where} "
                               f"GROUP BY {', '.join(names)} ORDER BY {order}")


@seeds(16)
@pytest.mark.parametrize("source", ["s", "v", "by_k2", "windows", "sessions"])
def test_stream_and_view(seed, source, db):
    tables = Tables(Random(f"{source} {seed}"), db)
    if seed % 2:
        tables.correct()
    types = {"rowid": "INTEGER", "_time": "INTEGER"} | tables.types
    shown = [row[1] for row in db.execute(f"PRAGMA table_info({source})")]
    types = {name: kind for name, kind in types.items() if name in ("rowid", "_time", *shown)}
    tables.copy(source, types)
    for check in check_conditions, check_joins, check_orders, check_value_orders:
        check(tables, source, list(types))


@seeds(20)
@pytest.mark.parametrize("on_table", [False, True], ids=["stream", "table"])
def test_range_over(seed, on_table, db):
    tables = Tables(Random(seed), db)
    source = f"range_over('s', 'count(*)', '{tables.bounds}')"
    if on_table:
        db.execute("CREATE TABLE rows AS SELECT * FROM s")
        source = f"range_over('rows', 'count(*)', '{tables.bounds}, {tables.key_option}time = t')"
    declared = {row[1]: row[2] for row in db.execute("PRAGMA table_info(range_over)")}
    columns = ["anchor", "key", "time"]
    tables.copy(source, {name: declared[name] for name in columns})
    for check in check_conditions, check_joins:
        check(tables, source, columns)


@seeds(20)
@pytest.mark.parametrize("windows", ["every = 10, size = 25", "every = 7, WHERE x > 2",
                                     "every = 3, fill = 9", "gap = 3"])
def test_range_over_gives_some_keys_windows_as_it_gives_all(seed, windows, db):
    rng = Random(seed)
    db.execute("CREATE VIRTUAL TABLE s USING range_stream(k, t INTEGER, x, key = k, time = t, "
               f"retention = {rng.choice(['unbounded', 120])})")
    for time in generate.times(rng, 130, "late", start=-40):
        db.execute("INSERT INTO s VALUES (?, ?, ?)", [rng.choice("aAb"), time, rng.randrange(9)])
        changes = [f"{verb} WHERE t = {time - 3}"
                   for verb in ("UPDATE s SET x = 5", "DELETE FROM s")]
        db.execute(rng.choice(["SELECT 1"] * 40 + ["SELECT range_flush('s')", *changes]))
    source = f"""range_over('s', 'sum(x), increase(x)', '{windows}, cutoff = {rng.randrange(9)}')"""
    for _ in range(12):
        keys, start = rng.choice(["= 'a'", "IN ('A', 'b', 'c')"]), rng.randrange(-50, 250)
        times = rng.choice(["IS NOT NULL", f">= {start}", f"< {start}.5", f"< '{start}'",
                            f"BETWEEN {start} AND {start + 30}"])
        query = (f"SELECT {rng.choice(['rowid', '0', '0'])}, key, time, value, value2, status "
                 f"FROM {source} WHERE {{0}}key {keys} AND {{0}}time {times} ORDER BY key, time")
        same_rows(*(db.execute(query.format(sign)).fetchall() for sign in ("", "+")), query)


@seeds(25)
def test_keys_and_ids_compare_as_sql_equals_does(seed, db):
    rng = Random(seed)
    kind = TYPES[seed % len(TYPES)]
    db.executescript(f"""
        CREATE VIRTUAL TABLE keyed USING range_stream(k {kind}, t INTEGER, key = k, time = t);
        CREATE VIRTUAL TABLE once USING range_stream(k {kind}, t INTEGER, unique = k, time = t);
        CREATE VIRTUAL TABLE v USING range_view(keyed, count(*) AS n, before = unbounded);
        CREATE TABLE plain(k {kind}, t INTEGER)""")
    rows = ", ".join(f"({value}, {i})" for i, value in enumerate(rng.choices(storable(kind), k=60)))
    value = "quote(k) || typeof(k)"  # as text, since a table keeps no sign on a REAL zero
    for table in "keyed", "once", "plain":
        db.execute(f"INSERT INTO {table} VALUES {rows}")
    want = db.execute(f"SELECT {value}, (SELECT count(*) FROM plain WHERE k = a.k AND t <= a.t) "
                      "FROM plain AS a").fetchall()
    same_rows(db.execute(f"SELECT {value}, n FROM v").fetchall(), want, kind)
    firsts = [row for row in want if row[1] == 1]
    same_rows(db.execute(f"SELECT {value}, 1 FROM once").fetchall(), firsts, kind)
    reasons = Counter(reason for reason, in db.execute("SELECT reason FROM range_dropped('once')"))
    assert reasons == {"duplicate": sum(n > 1 for _, n in want)}


@pytest.mark.parametrize("source, column", [
    ("s", "k"), ("s", "id"), ("v", "k"), ("v", "id"),
    ("range_over('s', 'count(*)', 'before = 9')", "key")])
@pytest.mark.parametrize("collation, matches", [("BINARY", 1), ("NOCASE", 2), ("RTRIM", 2)])
@pytest.mark.parametrize("stem", ["", "Long" * 20])
def test_in_follows_the_collation_of_its_subquery(source, column, collation, matches, stem):
    with closing(connect()) as db:
        db.executescript("""
            CREATE VIRTUAL TABLE s USING range_stream(k TEXT, id TEXT, t INTEGER, key = k, time = t,
                unique = id);
            CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 9)""")
        db.executemany("INSERT INTO s VALUES (?1, ?1, 1)",
                       [[stem + end] for end in ("ab", "Ab", "ab  ", "AB ", "b", "c", "d")])
        query = f"SELECT count(*) FROM {source} WHERE {column} IN (SELECT ? COLLATE {collation})"
        assert db.execute(query, [stem + "ab"]).fetchall() == [(matches,)]
        assert db.execute("SELECT count(*), max(n) FROM v").fetchall() == [(7, 1)]
