-- nulls holds in numeric columns, but not in the key, the time or text.
CREATE VIRTUAL TABLE s USING range_stream(k INTEGER, t INTEGER, x REAL, d DECIMAL, note TEXT, key = k, time = t,
  nulls = ('unavailable', -200, -999.9, '-', none));
INSERT INTO s VALUES (-200, -200, -200, '-200.0', '-200'), (1, 1, ' Unavailable ', 'NONE', 'unavailable'),
  (1, 2, -999.9, '-', '-'), (1, 3, 200, -199, ''), (1, 4, 'NA', '-999.90', 'NA');
SELECT * FROM s;
--> -200|-200|NULL|NULL|-200
--> 1|1|NULL|NULL|unavailable
--> 1|2|NULL|NULL|-
--> 1|3|200.0|-199|
--> 1|4|NULL|NULL|NA
CREATE VIRTUAL TABLE strict USING range_stream(t INTEGER, x REAL NOT NULL, time = t, nulls = -1);
INSERT INTO strict VALUES (1, -1);
--> Error: strict.x: NOT NULL constraint failed, and -1 stands for NULL
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, nulls = (1 + 2));
--> Error: x: nulls = (1 + 2): expected strings and numbers, as in ('unavailable', -200)

-- A column that is mostly numbers is not ordered as text.
CREATE TABLE f(t TEXT, power TEXT, change TEXT, volume TEXT, state TEXT, zip TEXT, serial TEXT);
INSERT INTO f VALUES ('1', '9.5', '9.48%', '73.4K', 'on', '02134', '99999999999999999999'),
  ('2', 'unavailable', '10.02%', '1.2M', 'off', '10001', '100000000000000000000'), ('3', '21', '-1%', '980', '3', '00501', '7');
SELECT value FROM range_over('f', 'max(power)', 'time = t, before = 9');
--> Error: f.power is mostly numbers but would be ordered as text, because 'unavailable' is not a number; list cells that stand for NULL in nulls = (...), or declare the column TEXT to order it so
SELECT value FROM range_over('f', 'arg_min(state, (change))', 'time = t, before = 9');
--> Error: f.change is mostly numbers but would be ordered as text, because '9.48%' is not a number; take the number out in the output, list cells that stand for NULL in nulls = (...), or declare the column TEXT to order it so
SELECT value FROM range_over('f', '1 + min(DISTINCT nullif(volume, 0))', 'time = t, before = 9');
--> Error: f.volume is mostly numbers but would be ordered as text, because '73.4K' is not a number; ...
SELECT value FROM range_over('f', 'max(serial)', 'time = t, before = 9');
--> Error: f.serial is mostly numbers but would be ordered as text, because '99999999999999999999' is a whole number beyond 64 bits; declare the column REAL, list cells that stand for NULL in nulls = (...), or declare the column TEXT to order it so
SELECT value FROM range_over('f', 'max(power)', 'time = t, before = 9, nulls = (''unavailable'')');
--> 9.5
--> 9.5
--> 21.0
SELECT json FROM range_over('f', 'max(power) AS a, arg_max(change, t) AS b, max(rtrim(change, ''%'') + 0) AS c,
  max(state) AS d, min(zip) AS e', 'time = t, before = 9, power TEXT, state TEXT') WHERE anchor = 3;
--> {"a":"unavailable","b":"-1%","c":10.02,"d":"on","e":"00501"}

SELECT value FROM range_over('f', 'max(state)', 'time = t, before = 9');
--> Error: f.state has numbers but would be ordered as text, because 'on' is not a number; ...

-- Every row counts, not only the first hundred.
CREATE TABLE long(t TEXT, id TEXT, x TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
INSERT INTO long SELECT i, iif(i < 399, '5', '12345678901234567' || i), iif(i <= 150, 'off', i) FROM n;
SELECT value, value2, value3 FROM range_over('long', 'count(DISTINCT id), last(id), typeof(first(id))', 'time = t, before = 9')
WHERE anchor = 400;
--> 3|12345678901234567400|text
SELECT value FROM range_over('long', 'max(x)', 'time = t, before = 9');
--> Error: long.x is mostly numbers but would be ordered as text, because 'off' is not a number; ...

-- Blank rows are skipped, and keep their place in the numbering. A row with any cell is not blank.
CREATE TABLE gaps(at TEXT, x TEXT, note TEXT);
INSERT INTO gaps VALUES ('', NULL, NULL), ('2024-03-01', '1', ''), (' ', char(160), char(9)), ('2024-03-02', '2', '');
CREATE VIEW gaps_view AS SELECT * FROM gaps;
SELECT anchor, value FROM range_over('gaps', 'sum(x)', 'time = at, before = 1d');
SELECT anchor, value FROM range_over('gaps_view', 'sum(x)', 'time = at, before = 1d');
SELECT anchor, value FROM range_over('gaps', 'count(*)', 'time = rowid, before = 9');
--> 2|1
--> 4|3
--> 2|1
--> 4|3
--> 2|1
--> 4|2
INSERT INTO gaps VALUES ('', '', 'total');
SELECT anchor, value FROM range_over('gaps', 'sum(x)', 'time = at, before = 1d');
--> Error: row 5: gaps.at: cannot read '' as a time; write it like 2026-03-01 12:00:00 or set time_format

-- A time in two columns.
CREATE TABLE split(" day" TEXT, clock TEXT, x TEXT);
INSERT INTO split VALUES ('27/10/2024', '01.30.00', '1'), ('', '', ''), (' 27/10/2024', '03.30.00 ', '2');
CREATE VIEW split_view AS SELECT * FROM split;
SELECT time, value, value2 FROM range_over('split', 'sum(x), first(clock)',
  'time = (day, clock), time_format = ''%d/%m/%Y %H.%M.%S'', before = 2h');
SELECT time, value FROM range_over('split_view', 'sum(x)',
  'time = (day, clock), time_format = ''%d/%m/%Y %H.%M.%S'', time_zone = ''Europe/Rome'', before = 2h');
--> 27/10/2024 01.30.00|1|01.30.00
--> 27/10/2024 03.30.00|3|01.30.00
--> 27/10/2024 01.30.00|1
--> 27/10/2024 03.30.00|2
SELECT value FROM range_over('split', 'sum(x)', 'time = (day, hour), before = 2h');
--> Error: time: no such column: hour
UPDATE split SET " day" = '2024-10-27', clock = '';
SELECT value FROM range_over('split', 'sum(x)', 'time = (day, clock), before = 2h');
--> Error: row 1: split.day: the time cannot be NULL, and needs both day and clock

-- Numbers that are dates, or in the wrong unit.
CREATE TABLE days(t TEXT, ms TEXT);
INSERT INTO days VALUES ('20240131', '253402300799999'), ('20240201', '253402300800000');
SELECT value FROM range_over('days', 'count(*)', 'time = t, before = 2 days');
--> Error: before = 2 days: the time column holds plain numbers; for dates in digits, set time_format, as in '%Y%m%d'; else set unit, or give a bare number
SELECT value FROM range_over('days', 'count(*)', 'time = t, before = 2 days, time_format = ''%Y%m%d''');
--> 1
--> 2
SELECT value FROM range_over('days', 'count(*)', 'time = ms, unit = ms, before = 5m');
--> Error: row 2: days.ms: 253402300800000 is past the year 9999; check unit
CREATE TABLE typed_days(t INTEGER);
INSERT INTO typed_days VALUES (20240131);
SELECT value FROM range_over('typed_days', 'count(*)', 'time = t, before = 2 days');
--> Error: before = 2 days: the time column holds plain numbers; for dates in digits, set time_format, as in '%Y%m%d'; else set unit, or give a bare number

-- An empty table takes durations of either kind.
CREATE TABLE empty(t TEXT);
SELECT count(*) FROM range_over('empty', 'count(*)', 'time = t, before = 0.5');
SELECT count(*) FROM range_over('empty', 'count(*)', 'time = t, before = 1h, time_zone = ''UTC''');
--> 0
--> 0

-- Declared types hold through a view.
CREATE TABLE typed(t REAL, x INTEGER);
INSERT INTO typed VALUES (1, 'NA'), (2, 5);
CREATE VIEW typed_view AS SELECT t, x, CAST(t AS NUMERIC) AS n FROM typed;
SELECT value, value2 FROM range_over('typed_view', '_time, count(x)', 'time = t, before = 9');
SELECT value FROM range_over('typed_view', '_time', 'time = n, before = 9');
--> 1000000|0
--> 2000000|1
--> 1
--> 2
