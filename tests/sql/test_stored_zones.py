"""A stream keeps its zone's rules, and takes later ones only after its last row and window."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import connect

# Both are at +01:00 in winter, but only Paris has summer time.
PARIS, LAGOS = "Europe/Paris", "Africa/Lagos"


class Machine:
    """A database file, and a zone database with the one zone Test/Town."""

    def __init__(self, folder):
        self.zones, self.path = folder / "zones", folder / "db"

    def install(self, rules, version):
        (self.zones / "Test").mkdir(parents=True, exist_ok=True)
        shutil.copy(f"/usr/share/zoneinfo/{rules}", self.zones / "Test/Town")
        (self.zones / "tzdata.zi").write_text(f"# version {version}\n")

    def run(self, script, query="SELECT window_start, window_end, total FROM v"):
        with closing(connect(self.path)) as db:
            db.executescript(script)
            return db.execute(query).fetchall()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setenv("TZDIR", str(machine.zones))
    machine.install(PARIS, "2025b")
    machine.run("""
        CREATE VIRTUAL TABLE s USING range_stream(at TEXT, x INTEGER, time = at,
            time_zone = 'Test/Town');
        CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS total, every = 1 day);
        INSERT INTO s VALUES ('2024-07-01 12:00', 1)""")
    return machine


MORE = "INSERT INTO s VALUES ('2024-07-01 23:30', 2), ('2024-07-03 12:00', 4)"
FIRST_DAY = ("2024-07-01 00:00:00+02:00", "2024-07-02 00:00:00+02:00", 3)
OLD_RULES = [FIRST_DAY, ("2024-07-03 00:00:00+02:00", "2024-07-04 00:00:00+02:00", 4)]
NEW_RULES = [FIRST_DAY, ("2024-07-03 00:00:00+01:00", "2024-07-04 00:00:00+01:00", 4)]


@pytest.mark.parametrize("version, results", [("2024a", OLD_RULES), ("2025b", OLD_RULES),
                                              ("2025c", NEW_RULES), ("unknown", OLD_RULES)])
def test_only_a_later_version_is_taken(machine, version, results):
    machine.install(LAGOS, version)
    assert machine.run(MORE) == results
    shutil.rmtree(machine.zones)
    assert machine.run("") == results
    assert machine.run("", "SELECT range_check('s')") == [("ok",)]


def test_reading_takes_nothing(machine):
    machine.install(LAGOS, "2026a")
    assert machine.run("", "SELECT range_time('2024-08-01', 's') = range_time('2024-07-31T22:00Z')"
                       ) == [(1,)]


def test_range_alter_takes_any_version(machine):
    machine.install(LAGOS, "2020a")
    assert machine.run(f"SELECT range_alter('s', 'time_zone = test/town'); {MORE}") == NEW_RULES
    with pytest.raises(sqlite3.Error, match="zone cannot be changed"):
        machine.run("SELECT range_alter('s', 'time_zone = Europe/Paris')")
    shutil.rmtree(machine.zones)
    with pytest.raises(sqlite3.Error, match="install tzdata"):
        machine.run("SELECT range_alter('s', 'time_zone = Test/Town')")


def test_a_rollback_brings_the_old_rules_back(machine):
    machine.install(LAGOS, "2020a")
    assert machine.run(f"""BEGIN; SELECT range_alter('s', 'time_zone = Test/Town'); {MORE};
        SELECT * FROM v; ROLLBACK; {MORE}""") == OLD_RULES


def test_an_open_connection_gets_the_new_rules(machine):
    with closing(connect(machine.path)) as db:
        db.execute("INSERT INTO s VALUES ('2024-07-01 13:00', 0)")
        machine.install(LAGOS, "2026a")
        machine.run("INSERT INTO s VALUES ('2024-07-01 14:00', 0)")
        shutil.rmtree(machine.zones)
        db.execute(MORE)
        assert db.execute("SELECT x FROM s WHERE +at = '2024-07-03T11:00Z'").fetchall() == [(4,)]
    assert machine.run("") == NEW_RULES


def test_each_stream_has_its_own_rules(machine):
    machine.install(LAGOS, "2025b")
    assert machine.run("""CREATE VIRTUAL TABLE twin USING range_stream(at TEXT, x INTEGER,
        time = at, time_zone = 'Test/Town'); INSERT INTO twin SELECT * FROM s""",
                       "SELECT twin._time - s._time FROM s CROSS JOIN twin ON s.at = twin.at"
                       ) == [(3_600_000_000,)]


def test_a_copy_of_the_file_has_its_own_rules(machine):
    copy = shutil.copy(machine.path, machine.path.with_name("copy"))
    machine.install(LAGOS, "2020a")
    assert machine.run(f"""ATTACH '{copy}' AS copy; SELECT * FROM copy.v;
        SELECT range_alter('main.s', 'time_zone = Test/Town'); {MORE};
        {MORE.replace(' s ', ' copy.s ')}""", "SELECT * FROM main.v UNION ALL SELECT * FROM copy.v"
                       ) == NEW_RULES + OLD_RULES


def test_connections_that_share_a_cache(machine):
    name = f"file:{machine.path}?cache=shared"
    query = "SELECT x FROM s WHERE +at = '2024-07-01T10:00Z'"
    with closing(connect(name, uri=True)) as second:
        with closing(connect(name, uri=True)) as first:
            assert first.execute(query).fetchall() == [(1,)]
        assert second.execute(query).fetchall() == [(1,)]


@pytest.mark.parametrize("missing", ["", "Test"])
def test_no_zone_file_is_needed(machine, missing):
    machine.install(LAGOS, "2026a")
    shutil.rmtree(machine.zones / missing)
    assert machine.run(f"""{MORE}; SELECT range_alter('s', 'add y');
        CREATE VIRTUAL TABLE w USING range_view(s, count(*), every = 1 month);
        DROP TABLE w; DROP TABLE s""") == OLD_RULES
    assert machine.run("", "SELECT total FROM v WHERE window_start = '2024-07-03'") == [(4,)]
    assert machine.run("DROP TABLE v", "SELECT count(*) FROM sqlite_schema") == [(0,)]


def test_a_damaged_record_is_reported(machine):
    with closing(sqlite3.connect(machine.path, isolation_level=None)) as plain:
        plain.execute("DELETE FROM s_config WHERE name = 'zone'")
    for query in "SELECT at FROM s", "SELECT total FROM v":
        with pytest.raises(sqlite3.Error, match="zone record is missing"):
            machine.run("", query)
    assert machine.run("DROP TABLE s; DROP TABLE v", "SELECT count(*) FROM sqlite_schema") == [(0,)]
