"""The connection's own functions in outputs, and what a stored definition may not call."""

import sqlite3
from contextlib import closing

import pytest
from support import connect, run_shell

STREAM = "CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x, time = t);"
# Python registers no function as innocuous, so an untrusted schema may call none of them.
UNTRUSTED = ["sum(twice(x))", "twice(sum(x))", "count(*) FILTER (WHERE twice(x))", "product(x)",
             'sum("twice"(x))', "sum(TWICE /* hidden */ (anchor.x))", "x REGEXP 'a'"]


class Product:
    value = 1

    def step(self, x):
        self.value *= x

    def finalize(self):
        return self.value


def view(output):
    return f"CREATE VIRTUAL TABLE v USING range_view(s, {output} AS result, before = 10);"


def with_functions(path, trusted=True):
    """A connection, and the list of calls to its scalar functions."""
    db, calls = connect(path), []
    db.create_function("twice", 1, lambda x: calls.append(x) or 2 * x)
    db.create_function("regexp", 2, lambda pattern, x: calls.append(x) or 1)
    db.create_aggregate("product", 1, Product)
    db.execute(f"PRAGMA trusted_schema = {int(trusted)}")
    return closing(db), calls


def refused_by_name():
    return pytest.raises(sqlite3.Error, match="(?i)twice|product|regexp")


def results(db):
    return [value for value, in db.execute("SELECT result FROM v")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.db"


def store(path, output):
    with with_functions(path)[0] as db:
        db.executescript(STREAM + view(output) + "INSERT INTO s VALUES (1, 3)")
        return results(db)


def test_loading_replaces_no_function():
    query = "SELECT name, builtin, narg FROM pragma_function_list WHERE name NOT GLOB 'range*'"
    with closing(sqlite3.connect(":memory:")) as bare, closing(connect()) as loaded:
        assert set(loaded.execute(query)) == set(bare.execute(query))


def test_a_built_in_wins_inside_outputs_only(db):
    db.create_aggregate("median", 1, Product)
    db.executescript(STREAM + view("median(x)") + "INSERT INTO s VALUES (1, 3), (2, 5)")
    assert results(db) == [3.0, 4.0]
    assert db.execute("SELECT median(x) FROM s").fetchone() == (15,)


def test_equal_calls_are_computed_once(path):
    connection, calls = with_functions(path)
    with connection as db:
        db.executescript(STREAM + "INSERT INTO s VALUES (1, 3)")
        outputs = "sum(twice(x)), SUM( twice(x) ) + 1"
        query = f"SELECT value, value2 FROM range_over('s', '{outputs}', 'before = 1')"
        assert db.execute(query).fetchall() == [(6, 7)]
    assert calls == [3]


@pytest.mark.parametrize("beside", ["", "+ length(group_concat(x))"], ids=["alone", "beside"])
def test_a_built_in_reads_each_row_once_at_any_width(beside, path):
    connection, calls = with_functions(path)
    with connection as db:
        db.executescript(STREAM + "CREATE VIRTUAL TABLE v USING range_view(s, "
                         f"x - avg(twice(x)) {beside} AS result, before = 100); BEGIN")
        db.executemany("INSERT INTO s VALUES (?1, ?1)", [(i,) for i in range(300)])
        assert len(results(db)) == 300
    assert set(calls) == set(range(300))
    assert len(calls) <= 3 * 300


@pytest.mark.parametrize("output", UNTRUSTED)
def test_a_missing_function_refuses_the_insert(output, path):
    stored = store(path, output)
    with closing(connect(path)) as db:
        db.execute("BEGIN")
        with refused_by_name():
            db.execute("INSERT INTO s VALUES (2, 4)")
        db.execute("COMMIT")
        assert db.execute("SELECT count(*) FROM s").fetchone() == (1,)
        assert results(db) == stored
        db.executescript("DROP TABLE v; INSERT INTO s VALUES (2, 4)")


def test_a_function_registered_after_a_refusal_is_found(path):
    store(path, "product(x)")
    with closing(connect(path)) as db:
        db.execute("PRAGMA trusted_schema = on")
        with refused_by_name():
            db.execute("INSERT INTO s VALUES (2, 4)")
        db.create_aggregate("product", 1, Product)
        db.execute("INSERT INTO s VALUES (2, 4)")
        assert results(db) == [3, 12]


@pytest.mark.parametrize("output", UNTRUSTED)
def test_an_untrusted_schema_refuses_to_create_or_query(output, path):
    connection, calls = with_functions(path, trusted=False)
    with connection as db:
        db.executescript(STREAM + "INSERT INTO s VALUES (1, 3)")
        with refused_by_name():
            db.execute(view(output))
        for call in "range_over('s', ?, 'before = 1')", "range_at('s', ?, 'before = 1', 0, 1)":
            with refused_by_name():
                db.execute("SELECT * FROM " + call, (output,)).fetchall()
    assert calls == []


@pytest.mark.parametrize("output", UNTRUSTED)
def test_an_untrusted_schema_is_checked_when_loaded(output, path):
    store(path, output)
    connection, calls = with_functions(path, trusted=False)
    with connection as db, refused_by_name():
        db.execute("INSERT INTO s VALUES (2, 4)")
    assert calls == []


def test_trust_withdrawn_while_the_view_is_in_use(path):
    connection, calls = with_functions(path)
    with connection as db:
        db.executescript(STREAM + view("sum(twice(x))") + "INSERT INTO s VALUES (1, 3)")
        db.execute("PRAGMA trusted_schema = off")
        with refused_by_name():
            db.execute("INSERT INTO s VALUES (2, 4)")
    assert 4 not in calls


def test_a_default_obeys_the_same_rule(path):
    stream = "CREATE VIRTUAL TABLE {} USING range_stream(t INTEGER DEFAULT (twice(4)), time = t)"
    with with_functions(path)[0] as db:
        db.execute(stream.format("s"))
    connection, calls = with_functions(path, trusted=False)
    with connection as db:
        for statement in stream.format("another"), "INSERT INTO s VALUES (NULL)":
            with refused_by_name():
                db.execute(statement)
    assert calls == []


@pytest.mark.parametrize("call", ["load_extension('none')", "range_flush('s')",
                                  "range_forget('s', 1)", "writefile('made', 'x')"])
def test_direct_only_functions_are_refused_even_when_trusted(call, tmp_path):
    quoted = call.replace("'", "''")
    shell = run_shell(folder=tmp_path, script=f"""
        PRAGMA trusted_schema = on; {STREAM} INSERT INTO s VALUES (1, 1);
        {view(f'max({call})')}
        SELECT * FROM range_over('s', '{quoted}', 'before = 1');
        CREATE VIRTUAL TABLE d USING range_stream(t INTEGER DEFAULT ({call}), time = t);
        """)
    errors = [line for line in shell.stdout.splitlines() if " near line " in line]
    assert [call.split("(")[0] in error for error in errors] == [True] * 3, shell.stdout
    assert not list(tmp_path.iterdir())


def test_a_stored_call_to_a_direct_only_function_is_refused(path):
    """The file is made where writefile is a harmless function, then opened in the shell."""
    with closing(connect(path)) as db:
        db.create_function("writefile", 2, lambda name, data: 0)
        db.executescript("PRAGMA trusted_schema = on;" + STREAM + view("writefile('made', x)"))
    shell = run_shell(path, folder=path.parent, script="""
        PRAGMA trusted_schema = on;
        INSERT INTO s VALUES (1, 1);
        SELECT count(*) FROM s;
        """)
    error, count = shell.stdout.splitlines()
    assert "writefile" in error and count == "0"
    assert not (path.parent / "made").exists()


@pytest.mark.parametrize("statement", ["INSERT INTO s VALUES (9, 9)", "SELECT range_flush('s')",
                                       "DROP TABLE s"])
def test_a_function_that_writes_its_own_stream_gets_an_error(statement, db):
    outcomes = []

    def meddle(x):
        with pytest.raises(sqlite3.Error) as error:
            db.execute(statement).fetchall()
        outcomes.append(error.value)
        return x

    db.create_function("meddle", 1, meddle)
    db.executescript("PRAGMA trusted_schema = on;" + STREAM + view("sum(meddle(x))"))
    db.execute("INSERT INTO s VALUES (1, 3), (2, 4)")
    assert outcomes
    assert db.execute("SELECT result, _status FROM v").fetchall() == [(3, "open"), (7, "open")]


def test_out_of_memory_in_an_output_fails_the_statement(db):
    def hungry(x):
        raise MemoryError

    db.create_function("hungry", 1, hungry)
    db.executescript("PRAGMA trusted_schema = on;" + STREAM + view("sum(hungry(x))"))
    with pytest.raises(MemoryError):
        db.execute("INSERT INTO s VALUES (1, 3)")
    assert db.execute("SELECT count(*) FROM s").fetchone() == (0,)


def test_the_cache_size_is_set_only_to_a_whole_number(db):
    assert db.execute("SELECT range_cache_size(1000000)").fetchone() == (1000000,)
    for size in -1, 1.5, "big":
        with pytest.raises(sqlite3.Error, match="takes a whole number of bytes"):
            db.execute("SELECT range_cache_size(?)", [size])
    assert db.execute("SELECT range_cache_size()").fetchone() == (1000000,)
