"""Names with quotes, spaces, format directives and non-ASCII letters work everywhere."""

import json

import pytest

import workload
from buffer_files import create_sealed, data_file
from children import shell
from workload import assert_rows, one, opened, verify_file

NAMES = ["two words", 'dou"ble', "it's", "back`tick", "[square]", "größe 温度 🌡", "select",
         "a,b = (c", "x; -- y /*", "%s %n %w", "dotted.name", "7", "new\nline", "events_log"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def create(db, name, schema):
    """Names everything after `name`. Returns the names of the stream and the view."""
    key, time, value, unique, total, sink, view = (
        quoted(f"{name} {part}") for part in ("k", "t", "x", "id", "sum", "sink", "view"))
    db.executescript(f"""
        CREATE TABLE {schema}.{sink}(anchor, {key}, {total});
        CREATE VIRTUAL TABLE {schema}.{quoted(name)} USING range_stream(
            {key} TEXT, {time} INTEGER, {value} REAL, {unique},
            key = {key}, time = {time}, unique = {unique}, require = ({value}));
        CREATE VIRTUAL TABLE {schema}.{view} USING range_view({quoted(name)},
            sum({value}) AS {total}, count(*) FILTER (WHERE {value} < anchor.{value}) AS smaller,
            before = 5, sink = {sink});
        INSERT INTO {schema}.{quoted(name)}
        VALUES ('a', 1, 1, 'p'), ('a', 2, 2, 'q'), ('a', 3, NULL, 'r');""")


def check_tables(db, name):
    assert_rows(db, f"SELECT * FROM {quoted(name + ' view')}",
                [("a", 1, "p", 1.0, 0), ("a", 2, "q", 3.0, 1)])
    assert_rows(db, f"SELECT * FROM {quoted(name + ' sink')}", [(1, "a", 1.0), (2, "a", 3.0)])
    columns = db.execute(f"SELECT * FROM {quoted(name + ' view')}").description
    assert [column[0] for column in columns][:4] == [
        f"{name} {part}" for part in ("k", "t", "id", "sum")]


def check_functions(db, name):
    output = f"max({quoted(name + ' x')} + 0) AS {quoted(name)}"
    over = one(db, "SELECT json FROM range_over(?, ?, 'before = 5') WHERE anchor = 2", name, output)
    at = one(db, "SELECT json FROM range_at(?, ?, 'before = 5', 'a', 2)", name, output)
    assert json.loads(over) == json.loads(at) == {name: 2.0}
    assert json.loads(one(db, "SELECT row FROM range_dropped(?)", name))[f"{name} id"] == "r"
    assert one(db, "SELECT value FROM range_stats(?) WHERE name = 'accepted'", name) == 2
    assert one(db, "SELECT range_check(?) || range_check(?)", name, f"{name} view") == "okok"
    db.execute("SELECT range_advance(?1, 9), range_flush(?1), range_alter(?1, 'keep_dropped = 5')",
               (name,)).fetchall()
    assert one(db, "SELECT range_forget(?, 'a')", name) == 2


@pytest.mark.parametrize("name", NAMES)
def test_streams_views_sinks_and_columns(path, folder, name):
    with opened(path) as db:
        create(db, name, "main")
    shell(folder / "copy.db", ".dbconfig defensive off\n" + shell(path, ".dump").stdout)
    for file in (path, folder / "copy.db"):
        with opened(file) as db:
            check_tables(db, name)
            check_functions(db, name)


@pytest.mark.parametrize("name", NAMES)
def test_schemas_renames_and_drops(empty, folder, name):
    schema, renamed = quoted(name), quoted(f"{name} again")
    empty.execute(f"ATTACH ? AS {schema}", (str(folder / "other.db"),))
    create(empty, name, schema)
    check_tables(empty, name)
    empty.executescript(f"""
        ALTER TABLE {quoted(name)} RENAME TO {renamed};
        ALTER TABLE {quoted(name + ' view')} RENAME TO {quoted(name)};
        INSERT INTO {renamed} VALUES ('a', 4, 4, 's');""")
    assert one(empty, f"SELECT {quoted(name + ' sum')} FROM {quoted(name)} WHERE rowid = 4") == 7
    empty.executescript(f"DROP TABLE {renamed}; DROP TABLE {quoted(name)}")
    assert_rows(empty, f"SELECT name FROM {schema}.sqlite_master", [(f"{name} sink",)])


@pytest.mark.parametrize("name", NAMES)
def test_an_ordinary_table_as_a_source(empty, name):
    column = quoted(name)
    empty.executescript(f"CREATE TABLE {column}({column}); INSERT INTO {column} VALUES (1), (2)")
    assert_rows(empty, "SELECT value FROM range_over(?, ?, ?)", [(1,), (3,)],
                name, f"sum({column})", f"time = {column}, before = 5")


@pytest.mark.parametrize("name", ["two words.db", "it's \"größe\" %s?#.db", "-x"])
def test_file_names(folder, name):
    rows = create_sealed(folder / name)
    assert data_file(folder / name).exists()
    assert verify_file(folder / name) == rows


@pytest.mark.slow
def test_a_file_name_with_no_room_for_the_buffers_suffix(folder):
    path = folder / ("n" * 246)
    with opened(path) as db:
        workload.commit(workload.create(db), 2500, times=2)
    assert verify_file(path) == 5000
