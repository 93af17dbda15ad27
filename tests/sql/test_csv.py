"""CSV files as people have them, imported into a stream, or into a new table for range_over."""

import pytest
from support import run_shell

from . import golden

CLEAN = """\
at,cab,fare
2024-03-01 08:00,red,9.5
2024-03-01 08:10,red,100
2024-03-01 08:20,red,
2024-03-01 09:05,red,20.25
"""
RESULTS = ["1|9.5", "2|109.5", "2|109.5", "2|120.25"]
OUTPUTS = "count(fare) AS n, sum(fare) AS total"

SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "padded": CLEAN.replace(",9.5", ",   9.5 ").replace("\n2024", "\n 2024"),
    "no-break space": CLEAN.replace(",9.5", ",9.5\u00a0"),
    "signs and exponents": CLEAN.replace("9.5", "+9.50").replace("100", "1E2"),
    **{f"missing as {word}": CLEAN.replace(",\n", f",{word}\n")
       for word in ["NA", "N/A", "null", "NULL", "NaN", "\\N", " "]},
    "zones": CLEAN.replace(" 08:10", "T09:10:00+01:00").replace(" 09:05", "T09:05:00.000Z"),
    "slashes": CLEAN.replace("2024-03-01 0", "2024/3/1 "),
    "month names": CLEAN.replace("2024-03-01", "1 Mar 2024"),
}
# Each with what its message must say.
REFUSED = {
    "mixed marks": (CLEAN.replace("9.5", '"9,5"'), ["fare", "9,5", "decimal comma"]),
    "day and month": (CLEAN.replace("2024-03-01", "01/03/2024"), ["01/03/2024", "time_format"]),
    "february 30": (CLEAN.replace("03-01 08:10", "02-30 08:10"), ["at", "2024-02-30"]),
    "now": (CLEAN.replace("2024-03-01 08:10", "now"), ["at", "'now'"]),
    "no time": (CLEAN.replace("2024-03-01 08:10", ""), [".at"]),
    "epoch": (CLEAN.replace("2024-03-01 08:10", "1709280600"), ["1709280600", "unit"]),
    "day number": (CLEAN.replace("2024-03-01 08:10", "45352.34"), ["45352.34", "spreadsheet"]),
    "currency": (CLEAN.replace("9.5", "$9.50"), ["fare", "$9.50"]),
}


def into_stream(skip="--skip 1"):
    return f"""
CREATE VIRTUAL TABLE s USING range_stream(at TEXT, cab TEXT, fare REAL, key = cab, time = at);
CREATE VIRTUAL TABLE v USING range_view(s, {OUTPUTS}, before = 1 hour);
.import --csv {skip} trips.csv s
SELECT n, total FROM v;
"""


def into_table(outputs=OUTPUTS):
    return f"""
.import --csv trips.csv trips
SELECT value, value2 FROM range_over('trips', '{outputs}', 'key = cab, time = at, before = 1h');
"""


both_ways = pytest.mark.parametrize("script", [into_stream(), into_table()],
                                    ids=["stream", "table"])


def printed(folder, text, script):
    (folder / "trips.csv").write_bytes(text.encode())
    return golden.normalise(run_shell(script=script, folder=folder).stdout).splitlines()


@both_ways
@pytest.mark.parametrize("name", SAME)
def test_same_results(name, script, tmp_path):
    assert printed(tmp_path, SAME[name], script) == RESULTS


@both_ways
@pytest.mark.parametrize("name", REFUSED)
def test_message_names_the_cause(name, script, tmp_path):
    text, fragments = REFUSED[name]
    message = printed(tmp_path, text, script)[0]
    assert [fragment for fragment in fragments if fragment not in message] == [], message


@pytest.mark.parametrize("name", ["clean", "byte-order mark"])
def test_header_imported_as_data(name, tmp_path):
    message, *results = printed(tmp_path, SAME[name], into_stream(skip=""))
    assert message.startswith("trips.csv:1:") and "--skip 1" in message
    assert results == RESULTS


@both_ways
@pytest.mark.parametrize("text, cause", [
    (CLEAN.replace(",", ";"), '.separator ";"'), (CLEAN.replace(",", "\t"), '.separator "\\t"')],
    ids=["semicolons", "tabs"])
def test_lines_with_too_few_cells(text, cause, script, tmp_path):
    assert cause in "\n".join(printed(tmp_path, text, script))


@pytest.mark.parametrize("blank", ["\n", ",,\n", " , ,\n"])
def test_blank_lines(blank, tmp_path):
    text = CLEAN.replace("100\n", "100\n" + blank) + blank
    assert printed(tmp_path, text, into_table())[-4:] == RESULTS
    assert not [line for line in printed(tmp_path, text, into_table()) if "Error" in line]
    lines = printed(tmp_path, text, into_stream())
    assert lines[-4:] == RESULTS and not [line for line in lines if "failed" in line]


@pytest.mark.parametrize("text, cause", [
    ("Trips,,\n" + CLEAN, "--skip 1"), (CLEAN.replace("\n", "\r"), '.separator , "\\r"'),
    ("at,cab,fare\n45352.25,red,1\n", "unit = excel")], ids=["title", "cr", "day numbers"])
def test_tables_that_were_imported_wrongly(text, cause, tmp_path):
    assert cause in printed(tmp_path, text, into_table())[-1]


@pytest.mark.parametrize("text, commands", [
    (CLEAN.replace(",", ";"), '.separator ";"'), (CLEAN.replace(",", "\t"), '.separator "\\t"'),
    (CLEAN.replace("\n", "\r"), '.mode ascii\n.separator , "\\r"')],
    ids=["semicolons", "tabs", "cr"])
@both_ways
def test_the_advised_commands_cure_the_import(text, commands, script, tmp_path):
    script = script.replace(".import --csv", f".mode csv\n{commands}\n.import")
    script = script.replace("SELECT", ".mode list\nSELECT")
    assert printed(tmp_path, text, script) == RESULTS


def test_a_title_above_a_streams_rows(tmp_path):
    message, *results = printed(tmp_path, "Trips\n" + CLEAN, into_stream(skip=""))[1:]
    assert "--skip 2" in message and results[-4:] == RESULTS
    assert printed(tmp_path, "Trips\n" + CLEAN, into_stream(skip="--skip 2")) == RESULTS


def test_byte_order_mark_before_data(db):
    """The shell removes it, but Python's csv module leaves it in the first cell."""
    db.execute("CREATE VIRTUAL TABLE s USING range_stream(at TEXT, fare REAL, time = at)")
    db.execute("INSERT INTO s VALUES (?, ?)", ("\ufeff1970-01-01 00:00:01", "\ufeff2.5"))
    assert db.execute("SELECT _time, fare FROM s").fetchall() == [(1_000_000, 2.5)]


def test_padded_numbers_compare_as_numbers(tmp_path):
    script = into_table("min(fare) + 0.0, max(fare) + 0.0")
    assert printed(tmp_path, SAME["padded"], script) == [
        "9.5|9.5", "9.5|100.0", "9.5|100.0", "20.25|100.0"]
