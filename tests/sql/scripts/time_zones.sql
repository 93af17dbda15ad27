-- A time that names no zone is in the stream's. One that names a zone keeps it.
CREATE VIRTUAL TABLE s USING range_stream(at TEXT, time = at, time_zone = 'Europe/Paris', unit = s);
INSERT INTO s VALUES ('2024-01-10 12:00'), ('2024-07-10 12:00:00'), ('2024-07-11'), ('12 Jul 2024 1 PM'),
  ('2024-07-13T12:00Z'), ('2024-07-14 12:00:00-04:00'), ('1721044800');
SELECT at, datetime(_time / 1000000, 'unixepoch') FROM s;
--> 2024-01-10 12:00|2024-01-10 11:00:00
--> 2024-07-10 12:00:00|2024-07-10 10:00:00
--> 2024-07-11|2024-07-10 22:00:00
--> 12 Jul 2024 1 PM|2024-07-12 11:00:00
--> 2024-07-13T12:00Z|2024-07-13 12:00:00
--> 2024-07-14 12:00:00-04:00|2024-07-14 16:00:00
--> 1721044800|2024-07-15 12:00:00

-- Clock changes.
INSERT INTO s VALUES ('2024-03-31 02:30');
--> Error: s.at: '2024-03-31 02:30' never occurs in Europe/Paris, whose clocks skip it
INSERT INTO s VALUES ('2024-10-27 02:30');
--> Error: s.at: '2024-10-27 02:30' occurs twice in Europe/Paris; write its offset, or set repeated_hour to earlier or later, or to infer
INSERT OR IGNORE INTO s VALUES ('2024-10-27 02:30');
SELECT reason, row FROM range_dropped('s');
--> invalid|{"at":"2024-10-27 02:30"}
CREATE VIRTUAL TABLE early USING range_stream(at TEXT, time = at, time_zone = europe/paris, repeated_hour = earlier);
CREATE VIRTUAL TABLE late USING range_stream(at TEXT, time = at, time_zone = 'Europe/Paris', repeated_hour = later,
  time_format = '%d.%m.%Y %H:%M');
SELECT time(range_time('2024-10-27 02:30', 'early') / 1000000, 'unixepoch'),
       time(range_time('27.10.2024 02:30', 'late') / 1000000, 'unixepoch');
--> 00:30:00|01:30:00

-- The functions that take a time read it in the zone too.
SELECT time(range_advance('early', '2024-07-10 12:00') / 1000000, 'unixepoch');
--> 10:00:00
SELECT value FROM range_at('s', 'last(at)', 'before = 1s', NULL, '2024-07-13 14:00');
--> 2024-07-13T12:00Z

-- Definitions that are refused.
CREATE VIRTUAL TABLE x USING range_stream(at TEXT, time = at, time_zone = '/etc/localtime');
--> Error: x: time_zone = '/etc/localtime': expected an IANA name such as Europe/Paris
CREATE VIRTUAL TABLE x USING range_stream(at TEXT, time = at, time_zone = 'Paris');
--> Error: x: time_zone = 'Paris': no such zone in ...; give an IANA name such as Europe/Paris
CREATE VIRTUAL TABLE x USING range_stream(at INTEGER, time = at, time_zone = 'UTC');
--> Error: x: time_zone = 'UTC': the time column holds plain numbers; set unit
CREATE VIRTUAL TABLE x USING range_stream(at TEXT, time = at, repeated_hour = later);
--> Error: x: repeated_hour = later: needs a time_zone
CREATE VIRTUAL TABLE x USING range_stream(at TEXT, time = at, time_zone = 'UTC', repeated_hour = first);
--> Error: x: repeated_hour = first: must be one of error | earlier | later | infer

-- range_time gives a stream's own steps.
CREATE VIRTUAL TABLE millis USING range_stream(t INTEGER, time = t, unit = ms, time_zone = 'Asia/Tokyo');
CREATE VIRTUAL TABLE nanos USING range_stream(t TEXT, time = t, unit = ns);
CREATE VIRTUAL TABLE plain USING range_stream(t REAL, time = t);
SELECT range_time('1970-01-01 09:00:01.2349', 'millis'), range_time('17', 'millis'), range_time(17, 'main.millis'),
       range_time('1970-01-01 00:00:01.000000002', 'nanos'), range_time(1.5, 'plain'), range_time(NULL, 'plain');
--> 1234|17|17|1000000002|1500000|NULL
SELECT range_time('1970-01-02', column1) FROM (VALUES ('millis'), ('nanos'));
--> 54000000
--> 86400000000000
SELECT range_time('2024-01-01', 'plain');
--> Error: '2024-01-01' is not a number, and the time column has no unit
SELECT range_time('2024-01-01', 'missing');
--> Error: no such table: missing
CREATE TABLE ordinary(t);
SELECT range_time('2024-01-01', 'ordinary');
--> Error: ordinary is not a stream

-- Digits that look like a date, and spans of hours.
SELECT range_time('20240131');
--> Error: '20240131' is a number; for dates in digits, set time_format, as in '%Y%m%d'; else set unit to s, ms, us or ns to say what it counts
SELECT range_time(20240131120000);
--> Error: 20240131120000 is a number; for dates in digits, set time_format, as in '%Y%m%d'; else set unit to s, ms, us or ns to say what it counts
SELECT range_time('2024-03-05 9:00-17:00');
--> Error: '2024-03-05 9:00-17:00' ends in a span of hours, or an offset that no zone has; give one time
