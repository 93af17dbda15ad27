-- range_over, on a stream and on ordinary tables.
CREATE VIRTUAL TABLE s USING range_stream(k TEXT, at TEXT, v INTEGER, key = k, time = at);
INSERT INTO s VALUES ('a', '2024-03-05 12:00', 1), (NULL, '2024-03-05 12:00', 9), ('b', '5 Mar 2024 12:01', 2), ('a', '2024-03-05 12:01', 4);

-- A stream's dropped rows are not source rows. Key and time are as in the source.
SELECT group_concat(name) FROM pragma_table_info('range_over');
--> anchor,key,time,value,status,json
SELECT * FROM range_over('s', 'sum(v) AS total, avg(v), last(k) AS "the key"', 'before = 1m');
--> 1|a|2024-03-05 12:00|1|open|{"total":1,"avg(v)":1.0,"the key":"a"}
--> 3|b|5 Mar 2024 12:01|2|open|{"total":2,"avg(v)":2.0,"the key":"b"}
--> 4|a|2024-03-05 12:01|5|open|{"total":5,"avg(v)":2.5,"the key":"a"}
SELECT anchor, value, value2, status, json FROM range_over('s', 'sum(v), 7', 'before = 1m, delay = 1m') WHERE key = 'a';
--> 1|1|7|open|{"sum(v)":1,"7":7}
--> 4|NULL|NULL|pending|NULL
SELECT anchor FROM range_over('s', 'sum(v)', 'before = 1m, cutoff = 0, keep_results = false');
--> 3
--> 4

-- Sixteen outputs have columns, and the JSON has them all.
SELECT value, value2, value16, json ->> '$.17' FROM range_over('s', '1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17', 'before = 0') WHERE anchor = 1;
--> 1|2|16|17
SELECT value2, json_valid(json), json ->> 'b', json ->> 'i' FROM range_over('s', 'x''00ff'' AS b', 'before = 0') WHERE anchor = 1;
--> NULL|1|x'00ff'|NULL
SELECT json_valid(json), json ->> 'i' = 1e999, json ->> 'r' = 0.1 + 0.2, json ->> 't' = char(1, 10, 34, 92, 233)
  FROM range_over('s', '1e999 AS i, 0.1 + 0.2 AS r, char(1, 10, 34, 92, 233) AS t', 'before = 0') WHERE anchor = 1;
--> 1|1|1|1

-- The arguments, and a window's end, are hidden columns whose names start with an underscore.
SELECT count(*), sum(name GLOB '_*') FROM pragma_table_xinfo('range_over') WHERE hidden AND name NOT GLOB 'value*';
--> 4|4

-- A stream has its own settings.
SELECT * FROM range_over('s', 'count(*)', 'before = 1m, time = at');
--> Error: time is not an option of range_over on a stream; set it on the stream
SELECT * FROM range_over('s', 'count(*)', 'before = 1m, flush = true');
--> Error: flush is not an option of range_over on a stream
SELECT * FROM range_over('nowhere', 'count(*)', 'before = 1m');
--> Error: no such table: nowhere
SELECT * FROM range_over('s', 'count(*)');
--> Error: too few arguments: expected range_over(source, outputs, options)
SELECT * FROM range_over(NULL, 'count(*)', 'before = 1m');
--> Error: expected the name of a table, not NULL
SELECT * FROM range_over('s', '', 'before = 1m');
--> Error: at least one output is required, such as count(*)

-- A table is read in rowid order, as if inserted. Rows that would be dropped are listed.
CREATE TABLE trips(city TEXT, cab INTEGER, t INTEGER, fare REAL);
INSERT INTO trips(rowid, city, cab, t, fare) VALUES (40, 'Oslo', 1, 20, 8), (10, 'Oslo', 1, 10, 1), (20, 'Oslo', 2, 30, 2),
  (30, 'Oslo', 1, 25, 4), (50, NULL, 1, 30, 16), (60, 'Oslo', 1, 30, NULL);
SELECT anchor, key, time, value, value2, status FROM range_over('trips', 'sum(fare), first(rowid)',
  'time = t, key = (city, cab), before = 15, grace = 5, require = fare');
--> 10|["Oslo",1]|10|1.0|10|final
--> 20|["Oslo",2]|30|2.0|20|open
--> 30|["Oslo",1]|25|5.0|10|open
--> 40|["Oslo",1]|20|NULL|NULL|late
--> 50|[null,1]|30|NULL|NULL|null_key
--> 60|["Oslo",1]|30|NULL|NULL|null_value
SELECT group_concat(status) FROM range_over('trips', 'count(*)', 'time = t, key = cab, before = 15, grace = 5, key_lag = 10');
--> final,open,open,final,open,open
SELECT group_concat(status) FROM range_over('trips', 'count(*)', 'time = t, before = 15, delay = 10');
--> open,pending,pending,open,pending,pending
SELECT group_concat(status), count(key) FROM range_over('trips', 'count(*)', 'time = t, before = 15, delay = 10, flush = true');
--> final,final,final,final,final,final|0

-- It joins to its source by anchor.
SELECT fare, value FROM trips JOIN range_over('trips', 'sum(fare)', 'time = t, rows_before = 1') ON anchor = trips.rowid WHERE cab = 2;
--> 2.0|6.0

-- With no rowid, the anchor is the position.
CREATE TABLE clustered(name TEXT PRIMARY KEY, t INTEGER) WITHOUT ROWID;
INSERT INTO clustered VALUES ('b', 1), ('a', 2);
SELECT anchor, time, value FROM range_over('clustered', 'group_concat(name)', 'time = t, before = 5');
--> 1|2|b,a
--> 2|1|b
CREATE VIEW dear AS SELECT t, fare * 2 AS doubled FROM trips WHERE fare > 3;
SELECT anchor, value FROM range_over('dear', 'sum(doubled)', 'time = t, before = 5');
--> 1|24.0
--> 2|16.0
--> 3|40.0

-- A table may have columns that a stream could not.
CREATE TABLE audit(_id INTEGER PRIMARY KEY, op TEXT, t INTEGER CHECK (t > 0));
INSERT INTO audit VALUES (-7, 'add', 1), (9000000000, 'remove', 2);
SELECT anchor, value, value2 FROM range_over('audit', 'group_concat(op), min(_id)', 'time = t, before = 5');
--> -7|add|-7
--> 9000000000|add,remove|-7

-- A column that the query does not read cannot fail it, even one named like a function.
CREATE TABLE limits(t INTEGER, max INTEGER);
INSERT INTO limits VALUES (1, 'none');
SELECT value FROM range_over('limits', 'max(t) || ''max''', 'time = t, before = 5');
--> 1max

-- Text columns are numeric if their values are, but not keys or codes with leading zeros.
CREATE TABLE imported(k TEXT, t TEXT, fare TEXT, zip TEXT, id TEXT, note TEXT);
INSERT INTO imported VALUES ('1', '10', '9', '01234', '9007199254740993', '9'), ('1', '9', '10.5', '99999', '1', 'ten'),
  ('1.0', '11', '', '5', '1', '8'), ('1', ' 12 ', 'NA', '5', '1', '7');
SELECT value, value2, value3, value4, value5 FROM range_over('imported',
  'count(*), max(fare), quote(first(zip)) || min(zip), max(id), max(note)', 'time = t, key = k, before = 5, note TEXT') WHERE anchor = 4;
--> 3|10.5|'99999'01234|9007199254740993|ten

-- A type in the options overrides the guess.
SELECT value, value2 FROM range_over('imported', 'max(fare), min(zip)', 'time = t, before = 5, fare TEXT, zip INTEGER') WHERE anchor = 4;
--> NA|5
SELECT * FROM range_over('imported', 'count(*)', 'time = t, before = 5, tip REAL');
--> Error: tip REAL: imported has no such column, and it is no option

-- The first 100 values say whether a column holds numbers, and a bad row fails the query.
CREATE TABLE long(t TEXT, fare TEXT);
INSERT INTO long SELECT value, iif(value <= 100, value, 'free') FROM generate_series(1, 101);
SELECT count(*) FROM range_over('long', 'max(fare)', 'time = t, before = 5');
--> Error: row 101: long.fare: 'free' is not a number; list cells that stand for NULL in nulls = (...), or declare the column TEXT
UPDATE long SET t = '100.5', fare = '0.5' WHERE rowid = 101;
SELECT count(*) FROM range_over('long', 'max(fare)', 'time = t, before = 5');
--> 101
SELECT value FROM range_over('long', 'sum(fare)', 'time = t, before = 0.5, t REAL') WHERE anchor = 101;
--> 100.5

-- A time column with a fraction among those values is REAL.
DELETE FROM long WHERE rowid < 100;
SELECT value FROM range_over('long', '_time', 'time = t, before = 0.5');
--> 100000000
--> 100500000

-- unit and time_format work as on a stream, and max_future does not apply.
CREATE TABLE plans(day TEXT, epoch TEXT);
INSERT INTO plans VALUES ('03/04/9024', '60'), ('04/04/9024', '120');
SELECT group_concat(value) FROM range_over('plans', 'count(*)', 'time = day, time_format = ''%d/%m/%Y'', before = 1 day');
--> 1,2
SELECT group_concat(value) FROM range_over('plans', 'count(*)', 'time = epoch, unit = s, before = 1m');
--> 1,2
SELECT * FROM range_over('plans', 'count(*)', 'time = day, before = 1 day');
--> Error: row 1: plans.day: cannot tell day from month in '03/04/9024'; set time_format
SELECT * FROM range_over('plans', 'count(*)', 'time = epoch, before = 1m');
--> Error: before = 1m: the time column holds plain numbers; set unit, or give a bare number
SELECT * FROM range_over('plans', 'count(*)', 'before = 1 day');
--> Error: the option time = column is required
SELECT * FROM range_over('plans', 'count(*)', 'time = epoch, before = 1, retention = 5');
--> Error: retention is not an option of range_over

-- An empty table has no rows to judge by, and gives none.
DELETE FROM plans;
SELECT count(*) FROM range_over('plans', 'count(*)', 'time = day, before = 1 day');
--> 0
SELECT count(*) FROM range_over('plans', 'count(*)', 'time = epoch, before = 60');
--> 0

-- A range_view is a table like any other.
CREATE VIRTUAL TABLE v USING range_view(s, sum(v) AS total, before = 1 minute);
SELECT anchor, value FROM range_over('v', 'max(total)', 'time = at, before = 1m');
--> 1|1
--> 3|5
--> 4|5

-- A view that reads itself is an error, not a crash.
CREATE VIEW circle AS SELECT anchor AS t FROM range_over('circle', 'count(*)', 'time = t, before = 1');
SELECT * FROM circle;
--> Error: range queries are nested too deep: the limit is 16
