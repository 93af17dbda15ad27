-- Views on views. tests/property/test_layers.py compares their results with brute force.
CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, x INTEGER, key = k, time = t, grace = 0);
CREATE VIRTUAL TABLE tens USING range_view(s, sum(x) AS x, every = 10, keep_results = 100);
CREATE VIRTUAL TABLE visits USING range_view(s, sum(x) AS x, gap = 5);

-- What cannot be kept right is refused, with what to write.
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), every = 20, delay = 1);
--> Error: x: delay = 1: a view on a view shows what its source does; set delay on the view of the stream, or emit = final here
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), every = 20, cutoff = 1);
--> Error: x: cutoff = 1: a view on a view closes with its source; set cutoff on the view of the stream
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), before = 20, emit = once);
--> Error: x: emit = once: a view on a view follows every change of its source; use emit = final
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), before = 20, from = s);
--> Error: x: from = s: only streams can be joined; give the source a stream as its sink, and join that
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), every = 20, bounds = '(]');
--> Error: x: bounds = '(]': a window takes its source's results by their start; set bounds on the view of the stream
CREATE VIRTUAL TABLE x USING range_view(visits, sum(x), gap = 20, size = 50);
--> Error: x: size = 50: where it cuts a session depends on the order of arrival, which a view's results lack; leave it out
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), every = 25);
--> Error: x: every = 25: the source's windows do not nest in these windows, as some lie across an edge; make every and size multiples of theirs, with the same origin, or build on a view of shorter windows
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), every = 20, origin = 5);
--> Error: x: every = 20: the source's windows do not nest in these windows, as some lie across an edge; make every and size multiples of theirs, with the same origin, or build on a view of shorter windows
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), every = 110);
--> Error: the view x needs keep_results = 110 on tens, or removal would change its results
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), before = unbounded);
--> Error: the view x needs keep_results = true on tens, as there is no limit to how long it may need a result; bound every range in time, and build on no join and on no sessions without a size
CREATE VIRTUAL TABLE x USING range_view(visits, sum(x), rows_after = 1, emit = final);
--> Error: x: emit = final needs ranges to end: set a finite after
CREATE VIRTUAL TABLE x USING range_view(tens, sum(x), before = 1, key = _end);
--> Error: x: key = _end: write window_start or window_end
CREATE VIRTUAL TABLE x USING range_view(x, count(*), before = 1);
--> Error: x: no such stream or view: x
CREATE VIRTUAL TABLE temp.x USING range_view(tens, count(*), before = 1);
--> Error: x: a view must be in the same database as its source, main.tens
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 1, from = tens);
--> Error: x: from: tens is not a stream
SELECT * FROM range_over('tens', 'sum(x)', 'every = 20, delay = 1');
--> Error: delay = 1: a view on a view shows what its source does; set delay on the view of the stream, or emit = final here
CREATE VIRTUAL TABLE endless USING range_stream(at TEXT, time = at);
CREATE VIRTUAL TABLE weeks USING range_view(endless, count(*) AS n, every = 1 week);
CREATE VIRTUAL TABLE x USING range_view(weeks, sum(n), every = 1 month);
--> Error: x: every = 1 month: the source's weeks do not nest in these windows, as some lie across an edge; make every and size multiples of theirs, with the same origin, or build on a view of shorter windows
CREATE VIRTUAL TABLE x USING range_view(weeks, sum(n), every = 2 weeks, emit = final);
--> Error: x: emit = final needs the source's results to close: set a grace on the stream, or a cutoff on the view of it, and a finite after on every range
SELECT count(*) FROM sqlite_schema WHERE name LIKE 'x%';
--> 0

-- A window closes with the last window below it, or with the last session that starts in it.
CREATE TABLE done(window_start, x);
CREATE VIRTUAL TABLE hundreds USING range_view(tens, sum(x) AS x, every = 100);
CREATE VIRTUAL TABLE closed USING range_view(hundreds, sum(x) AS x, every = 100, emit = final, sink = done);
CREATE VIRTUAL TABLE by_visit USING range_view(visits, sum(x) AS x, every = 100);
INSERT INTO s VALUES ('a', 1, 1), ('a', 98, 2), ('a', 99, 4);
SELECT x, _status, (SELECT _status FROM by_visit), (SELECT count(*) FROM done) FROM hundreds;
--> 7|open|open|0
INSERT INTO s VALUES ('a', 102, 8), ('a', 106, 16);
SELECT x, _status, (SELECT x || ' ' || _status FROM by_visit), (SELECT x FROM done) FROM hundreds WHERE _time = 0;
--> 7|final|31 open|7
SELECT range_advance('s', 112);
SELECT x, _status FROM by_visit;
--> 112
--> 31|final

-- A flush closes them all. A later row opens one again, and a plain table does not get it twice.
SELECT range_flush('s');
SELECT group_concat(_status) FROM hundreds;
SELECT * FROM done;
--> NULL
--> final,final
--> 0|7
--> 100|24
INSERT INTO s VALUES ('a', 150, 32);
SELECT window_start, x, _status FROM hundreds;
SELECT count(*) FROM closed;
--> 0|7|final
--> 100|56|open
--> 1
INSERT INTO s VALUES ('b', 230, 64);
SELECT window_start, x FROM closed;
SELECT count(*) FROM done;
--> 0|7
--> 100|56
--> 2

-- Removed results count as expired rows: nothing above changes, and a query says what it lacks.
SELECT group_concat(window_start) FROM tens;
SELECT key, time, value, status FROM range_over('tens', 'sum(x)', 'every = 100');
SELECT value, status FROM range_at('tens', 'sum(x)', 'before = 10', 'a', 160);
SELECT value, status FROM range_at('tens', 'sum(x)', 'before = 100', 'a', 160);
--> 150,230
--> a|100|NULL|expired
--> b|200|64|open
--> 32|ok
--> NULL|expired

-- With a time of its own, a query reads a view as it would any table.
SELECT value FROM range_over('tens', 'sum(x)', 'time = window_end, every = 1000');
--> 96

-- A result for each row has its source's rowid and time columns, and a key may be any column.
CREATE VIRTUAL TABLE running USING range_view(hundreds, sum(x) AS total, key = (), before = unbounded);
SELECT rowid, *, _end FROM running;
SELECT count(*) FROM running JOIN hundreds ON running.rowid = hundreds.rowid AND running._time = hundreds._time;
SELECT key, value FROM range_over('hundreds', 'count(*)', 'key = x, every = 1000') ORDER BY 1;
--> 1|0|100|7|100
--> 2|100|200|63|200
--> 3|200|300|127|300
--> 3
--> 7|1
--> 56|1
--> 64|1

-- A result that raised is a row whose outputs are NULL.
CREATE VIRTUAL TABLE risky USING range_view(hundreds, abs(-9223372036854775807 - (x = 7)) AS y, before = 0);
SELECT value, value2 FROM range_over('risky', 'count(*), count(y)', 'key = (), every = 1000');
--> 3|2
DROP TABLE risky;

-- A view follows its source under any name, and not another view that takes the old one.
ALTER TABLE hundreds RENAME TO centuries;
CREATE VIRTUAL TABLE hundreds USING range_view(s, -1 AS x, every = 100);
INSERT INTO s VALUES ('b', 231, 128);
SELECT max(total), range_check('s') FROM running;
SELECT name, value FROM range_stats('running') WHERE name IN ('open', 'final', 'orphaned');
--> 255|ok
--> open|1
--> final|2
--> orphaned|0

-- Dropping a view orphans all that stand on it, once they have had its last changes.
CREATE VIRTUAL TABLE top USING range_view(running, max(total) AS total, every = 1000);
BEGIN;
INSERT INTO s VALUES ('b', 232, 256);
SAVEPOINT undone;
DROP TABLE centuries;
ROLLBACK TO undone;
INSERT INTO s VALUES ('b', 233, 512);
DROP TABLE centuries;
INSERT INTO s VALUES ('b', 234, 1024);
COMMIT;
SELECT total, _status, (SELECT value FROM range_stats('top') WHERE name = 'orphaned'), range_check('s') FROM top;
SELECT total FROM running WHERE _time = 200;
--> 1023|open|1|ok
--> 1023
CREATE VIRTUAL TABLE x USING range_view(top, count(*), before = 1);
--> Error: x: top is orphaned, and no longer changes; range_over() can read it as a table
SELECT * FROM range_over('top', 'count(*)', 'before = 1');
--> Error: top is orphaned, so it has no clock; set time = column to read it as a table
DROP TABLE running;
DROP TABLE s;
ALTER TABLE top RENAME TO old_top;
SELECT total FROM old_top;
SELECT x, _status FROM by_visit WHERE _time = 0;
--> 1023
--> 31|final

-- A flush closes what stands on a join, until the other stream changes it.
CREATE VIRTUAL TABLE a USING range_stream(t INTEGER, time = t, grace = 0);
CREATE VIRTUAL TABLE b USING range_stream(t INTEGER, time = t, grace = 0);
CREATE VIRTUAL TABLE joined USING range_view(a, count(*) AS n, from = b, before = 50);
CREATE VIRTUAL TABLE on_join USING range_view(joined, sum(n) AS n, every = 10);
INSERT INTO a VALUES (5), (20);
SELECT n, _status FROM on_join WHERE _time = 0;
--> 0|open
SELECT range_flush('a');
INSERT INTO b VALUES (1);
SELECT group_concat(n || ' ' || _status) FROM on_join;
--> NULL
--> 1 open,1 open
SELECT range_flush('a');
SELECT group_concat(n || ' ' || _status) FROM on_join;
--> NULL
--> 1 final,1 final
