-- Every spelling of calendar time, each beside the second and microsecond that it is read as.
CREATE VIRTUAL TABLE s USING range_stream(topic TEXT, at TEXT, time = at, max_future = unbounded);
CREATE VIEW read AS SELECT topic, at, datetime(_time / 1000000, 'unixepoch') AS utc,
  _time % 1000000 AS micros FROM s;

-- ISO 8601 and RFC 3339.
INSERT INTO s SELECT 'iso', column1 FROM (VALUES
  ('2024-03-05T14:30:15'),
  ('2024-03-05 14:30:15'),
  ('2024-03-05t14:30:15z'),
  ('2024-03-05'),
  ('2024-03-05 14:30'),
  ('2024-03-05T14:30Z'),
  ('2024-03-05 14:30:15.5'),
  ('2024-03-05 14:30:15,25'),
  ('2024-03-05 14:30:15.123456999999'),
  ('20240305T143015Z'),
  ('  2024-03-05 14:30:15  '));
SELECT at, utc, micros FROM read WHERE topic = 'iso';
--> 2024-03-05T14:30:15|2024-03-05 14:30:15|0
--> 2024-03-05 14:30:15|2024-03-05 14:30:15|0
--> 2024-03-05t14:30:15z|2024-03-05 14:30:15|0
--> 2024-03-05|2024-03-05 00:00:00|0
--> 2024-03-05 14:30|2024-03-05 14:30:00|0
--> 2024-03-05T14:30Z|2024-03-05 14:30:00|0
--> 2024-03-05 14:30:15.5|2024-03-05 14:30:15|500000
--> 2024-03-05 14:30:15,25|2024-03-05 14:30:15|250000
--> 2024-03-05 14:30:15.123456999999|2024-03-05 14:30:15|123456
--> 20240305T143015Z|2024-03-05 14:30:15|0
-->   2024-03-05 14:30:15  |2024-03-05 14:30:15|0

-- Zones. None means UTC.
INSERT INTO s SELECT 'zones', column1 FROM (VALUES
  ('2024-03-05T14:30:15Z'),
  ('2024-03-05 14:30:15 UTC'),
  ('2024-03-05 15:30:15+01'),
  ('2024-03-05T15:30:15+0100'),
  ('2024-03-05T15:30:15+01:00'),
  ('2024-03-05 15:30:15 +01:00'),
  ('2024-03-05T09:00:15-05:30'),
  ('2024-03-06T04:30:15.25+14:00'));
SELECT at, utc, micros FROM read WHERE topic = 'zones';
--> 2024-03-05T14:30:15Z|2024-03-05 14:30:15|0
--> 2024-03-05 14:30:15 UTC|2024-03-05 14:30:15|0
--> 2024-03-05 15:30:15+01|2024-03-05 14:30:15|0
--> 2024-03-05T15:30:15+0100|2024-03-05 14:30:15|0
--> 2024-03-05T15:30:15+01:00|2024-03-05 14:30:15|0
--> 2024-03-05 15:30:15 +01:00|2024-03-05 14:30:15|0
--> 2024-03-05T09:00:15-05:30|2024-03-05 14:30:15|0
--> 2024-03-06T04:30:15.25+14:00|2024-03-05 14:30:15|250000

-- Year first, with other separators or no padding.
INSERT INTO s SELECT 'year_first', column1 FROM (VALUES
  ('2024/03/05 14:30:15'),
  ('2024.03.05 14:30:15'),
  ('2024-3-5 14:30:15'),
  ('2024/3/5 4:05'),
  ('2024.3.5'));
SELECT at, utc, micros FROM read WHERE topic = 'year_first';
--> 2024/03/05 14:30:15|2024-03-05 14:30:15|0
--> 2024.03.05 14:30:15|2024-03-05 14:30:15|0
--> 2024-3-5 14:30:15|2024-03-05 14:30:15|0
--> 2024/3/5 4:05|2024-03-05 04:05:00|0
--> 2024.3.5|2024-03-05 00:00:00|0

-- English month names.
INSERT INTO s SELECT 'months', column1 FROM (VALUES
  ('Tue, 05 Mar 2024 15:30:15 +0100'),
  ('Tue, 5 Mar 2024 14:30:15 GMT'),
  ('05/Mar/2024:07:30:15 -0700'),
  ('5 Mar 2024'),
  ('5 MARCH 2024 14:30:15'),
  ('05-Mar-2024 14:30:15'),
  ('March 5, 2024'),
  ('mar 5 2024 14:30:15'));
SELECT at, utc, micros FROM read WHERE topic = 'months';
--> Tue, 05 Mar 2024 15:30:15 +0100|2024-03-05 14:30:15|0
--> Tue, 5 Mar 2024 14:30:15 GMT|2024-03-05 14:30:15|0
--> 05/Mar/2024:07:30:15 -0700|2024-03-05 14:30:15|0
--> 5 Mar 2024|2024-03-05 00:00:00|0
--> 5 MARCH 2024 14:30:15|2024-03-05 14:30:15|0
--> 05-Mar-2024 14:30:15|2024-03-05 14:30:15|0
--> March 5, 2024|2024-03-05 00:00:00|0
--> mar 5 2024 14:30:15|2024-03-05 14:30:15|0

-- AM and PM.
INSERT INTO s SELECT 'am_pm', column1 FROM (VALUES
  ('2024-03-05 2:30:15 PM'),
  ('March 5, 2024 2:30pm'),
  ('2024-03-05 12:30 AM'),
  ('2024-03-05 12:30 PM'),
  ('2024-03-05 3:30:15 PM +01:00'));
SELECT at, utc, micros FROM read WHERE topic = 'am_pm';
--> 2024-03-05 2:30:15 PM|2024-03-05 14:30:15|0
--> March 5, 2024 2:30pm|2024-03-05 14:30:00|0
--> 2024-03-05 12:30 AM|2024-03-05 00:30:00|0
--> 2024-03-05 12:30 PM|2024-03-05 12:30:00|0
--> 2024-03-05 3:30:15 PM +01:00|2024-03-05 14:30:15|0

-- Leap days and the ends of the calendar.
INSERT INTO s SELECT 'calendar', column1 FROM (VALUES
  ('2024-02-29'),
  ('2000-02-29'),
  ('0001-01-01'),
  ('9999-12-31 23:59:59.999999'));
SELECT at, utc, micros FROM read WHERE topic = 'calendar';
--> 2024-02-29|2024-02-29 00:00:00|0
--> 2000-02-29|2000-02-29 00:00:00|0
--> 0001-01-01|0001-01-01 00:00:00|0
--> 9999-12-31 23:59:59.999999|9999-12-31 23:59:59|999999

-- range_time gives the same microseconds.
SELECT count(*) FROM s WHERE range_time(at) IS NOT _time;
--> 0
SELECT range_time('1970-01-01 00:00:01.5'), range_time('1969-12-31 23:59:59.9999999'), range_time(NULL);
--> 1500000|-1|NULL
SELECT range_time('yesterday');
--> Error: cannot read 'yesterday' as a time; write it like 2026-03-01 12:00:00 or set time_format

-- What is not a time is refused, by column and value.
INSERT INTO s(at) VALUES ('2024-02-30');
--> Error: s.at: there is no such date or time as '2024-02-30'
INSERT INTO s(at) VALUES ('2023-02-29');
--> Error: s.at: there is no such date or time as '2023-02-29'
INSERT INTO s(at) VALUES ('1900-02-29');
--> Error: s.at: there is no such date or time as '1900-02-29'
INSERT INTO s(at) VALUES ('2024-13-01');
--> Error: s.at: there is no such date or time as '2024-13-01'
INSERT INTO s(at) VALUES ('2024-03-05 25:00');
--> Error: s.at: there is no such date or time as '2024-03-05 25:00'
INSERT INTO s(at) VALUES ('2024-03-05 14:60');
--> Error: s.at: there is no such date or time as '2024-03-05 14:60'
INSERT INTO s(at) VALUES ('2024-03-05 14:30 PM');
--> Error: s.at: there is no such date or time as '2024-03-05 14:30 PM'
INSERT INTO s(at) VALUES ('2024-03-05 14:30+25:00');
--> Error: s.at: cannot read '2024-03-05 14:30+25:00' as a time; write it like 2026-03-01 12:00:00 or set time_format
INSERT INTO s(at) VALUES ('31 Apr 2024');
--> Error: s.at: there is no such date or time as '31 Apr 2024'
INSERT INTO s(at) VALUES ('now');
--> Error: s.at: cannot read 'now' as a time; write it like 2026-03-01 12:00:00 or set time_format
INSERT INTO s(at) VALUES ('14:30:15');
--> Error: s.at: cannot read '14:30:15' as a time; write it like 2026-03-01 12:00:00 or set time_format
INSERT INTO s(at) VALUES ('2024-03');
--> Error: s.at: cannot read '2024-03' as a time; write it like 2026-03-01 12:00:00 or set time_format
INSERT INTO s(at) VALUES ('2024-03-05 14:30 or so');
--> Error: s.at: cannot read '2024-03-05 14:30 or so' as a time; write it like 2026-03-01 12:00:00 or set time_format
INSERT INTO s(at) VALUES ('2024-03-05 14:30 IST');
--> Error: s.at: cannot tell the time zone in '2024-03-05 14:30 IST'; write an offset such as +01:00, or set time_zone
INSERT INTO s(at) VALUES ('?');
--> Error: s.at: cannot read '?' as a time; write it like 2026-03-01 12:00:00 or set time_format
INSERT INTO s(at) VALUES ('03/04/2024');
--> Error: s.at: cannot tell day from month in '03/04/2024'; set time_format
INSERT INTO s(at) VALUES ('03.04.2024 14:30');
--> Error: s.at: cannot tell day from month in '03.04.2024 14:30'; set time_format
INSERT INTO s(at) VALUES ('1709649015');
--> Error: s.at: '1709649015' is a number; set unit to s, ms, us or ns to say what it counts
INSERT INTO s(at) VALUES (1709649015);
--> Error: s.at: '1709649015' is a number; set unit to s, ms, us or ns to say what it counts
INSERT INTO s VALUES ('no time', NULL);
--> Error: s.at: the time cannot be NULL
INSERT INTO s(at) VALUES (x'00ff');
--> Error: s.at: a blob of 2 bytes is not a time

-- time_format settles day and month.
CREATE VIRTUAL TABLE british USING range_stream(at TEXT, time = at, time_format = '%d/%m/%Y %H:%M');
CREATE VIRTUAL TABLE american USING range_stream(at TEXT, time = at, time_format = '%m/%d/%y %I:%M %p');
INSERT INTO british VALUES ('03/04/2024 14:30'), (' 3/4/2024 9:05 ');
INSERT INTO american VALUES ('03/04/24 2:30 PM');
SELECT at, datetime(_time / 1000000, 'unixepoch') FROM british;
--> 03/04/2024 14:30|2024-04-03 14:30:00
-->  3/4/2024 9:05 |2024-04-03 09:05:00
SELECT at, datetime(_time / 1000000, 'unixepoch') FROM american;
--> 03/04/24 2:30 PM|2024-03-04 14:30:00
INSERT INTO british VALUES ('04/13/2024 14:30');
--> Error: british.at: there is no such date or time as '04/13/2024 14:30'
INSERT INTO british VALUES ('03/04/2024 14:30 tomorrow');
--> Error: british.at: '03/04/2024 14:30 tomorrow' does not match time_format '%d/%m/%Y %H:%M'
CREATE VIRTUAL TABLE x USING range_stream(at TEXT, time = at, time_format = '%d/%Q/%Y');
--> Error: x: time_format = '%d/%Q/%Y': has an unknown directive; the known ones are %Y %y %m %b %B %h %d %e %j %a %A %H %I %p %M %S %f %z %Z %s %F %T %R %D %%
CREATE VIRTUAL TABLE x USING range_stream(at INTEGER, time = at, time_format = '%d/%m/%Y');
--> Error: x: time_format = '%d/%m/%Y': the time column holds numbers; declare it TEXT
