-- Numbers as times, `_time`, and `max_future`.

-- An INTEGER column is its own `_time`, over all 64 bits, and holds only whole numbers.
CREATE VIRTUAL TABLE whole USING range_stream(t INTEGER, time = t);
INSERT INTO whole VALUES (-9223372036854775808), ('  5'), (6.0), ('9223372036854775806'), (9223372036854775807);
SELECT t, _time FROM whole;
--> -9223372036854775808|-9223372036854775808
--> 5|5
--> 6|6
--> 9223372036854775806|9223372036854775806
--> 9223372036854775807|9223372036854775807
INSERT INTO whole VALUES (1.5);
--> Error: whole.t: 1.5 is not a whole number; declare the column REAL
INSERT INTO whole VALUES ('9223372036854775808');
--> Error: whole.t: 9.2233720368547...e+18 is out of range for a time
INSERT INTO whole VALUES ('2024-03-05');
--> Error: whole.t: '2024-03-05' is not a number
SELECT group_concat(name) FROM pragma_table_info('whole');
--> t

-- Bounds never wrap.
SELECT group_concat(value) FROM range_over('whole', 'count(*)', 'before = 10, after = 10');
--> 1,2,2,2,2
SELECT group_concat(value) FROM range_over('whole', 'count(*)', 'after = 9223372036854775807');
--> 1,4,3,2,1

-- With a unit, an INTEGER is still its own `_time`.
CREATE VIRTUAL TABLE millis USING range_stream(t INTEGER, time = t, unit = ms);
INSERT INTO millis VALUES (1709649015250);
SELECT _time FROM millis;
--> 1709649015250

-- A REAL is rounded to millionths, or with a unit to microseconds.
CREATE VIRTUAL TABLE depth USING range_stream(t REAL, time = t);
INSERT INTO depth VALUES (2), (0.0000016), (-0.0000016), (0.29);
SELECT _time FROM depth;
--> 2000000
--> 2
--> -2
--> 290000
INSERT INTO depth VALUES (1e999);
--> Error: depth.t: Inf is out of range for a time
INSERT INTO depth VALUES (1e15);
--> Error: depth.t: 1.0e+15 is out of range for a time
CREATE VIRTUAL TABLE real_s USING range_stream(t REAL, time = t, unit = s);
CREATE VIRTUAL TABLE real_ms USING range_stream(t REAL, time = t, unit = ms);
CREATE VIRTUAL TABLE real_ns USING range_stream(t REAL, time = t, unit = ns);
INSERT INTO real_s VALUES (1709649015.123456);
INSERT INTO real_ms VALUES (1709649015123.456);
INSERT INTO real_ns VALUES (1234.6);
SELECT real_s._time, real_ms._time, real_ns._time FROM real_s, real_ms, real_ns;
--> 1709649015123456|1709649015123456|1235

-- On calendar time, `unit` makes numbers and digits epoch values, beside text.
CREATE VIRTUAL TABLE mixed USING range_stream(at DATETIME, time = at, unit = s);
INSERT INTO mixed VALUES (1709649015), (' 1709649015 '), (1709649015.5), ('2024-03-05 14:30:15'), (-1);
SELECT quote(at), _time FROM mixed;
--> 1709649015|1709649015000000
--> 1709649015|1709649015000000
--> 1709649015.5|1709649015500000
--> '2024-03-05 14:30:15'|1709649015000000
--> -1|-1000000
CREATE VIRTUAL TABLE nanos USING range_stream(at TEXT, time = at, unit = ns);
INSERT INTO nanos VALUES ('1709649015123456789'), ('2024-03-05 14:30:15.1234567899');
SELECT _time FROM nanos;
--> 1709649015123456789
--> 1709649015123456789
INSERT INTO nanos VALUES ('1500-01-01');
--> Error: nanos.at: '1500-01-01' is out of range for a time

-- One mistyped year, or milliseconds taken for seconds, cannot ruin the clock.
CREATE VIRTUAL TABLE calendar USING range_stream(at TEXT, time = at);
INSERT INTO calendar VALUES ('9024-03-05');
--> Error: calendar.at: '9024-03-05' is further ahead of the wall clock than max_future = 1 day
INSERT INTO mixed VALUES (1709649015000);
--> Error: mixed.at: 1709649015000 is further ahead of the wall clock than max_future = 1 day
INSERT INTO millis VALUES (1709649015250000);
--> Error: millis.t: 1709649015250000 is further ahead of the wall clock than max_future = 86400000 (1 day)
SELECT value FROM range_stats('calendar') WHERE name = 'clock';
--> NULL

-- The default is a day. A row that is ignored counts as invalid.
INSERT OR IGNORE INTO calendar VALUES (datetime('now', '+23 hours')), (datetime('now', '+25 hours'));
SELECT anchor, reason FROM range_dropped('calendar');
--> 2|invalid
CREATE VIRTUAL TABLE booked USING range_stream(at TEXT, time = at, max_future = 1 week);
INSERT OR IGNORE INTO booked VALUES (datetime('now', '+8 days')), (datetime('now', '+6 days'));
SELECT rowid FROM booked;
--> 2
SELECT range_advance('calendar', '9024-03-05');
--> Error: calendar.at: '9024-03-05' is further ahead of the wall clock than max_future = 1 day
