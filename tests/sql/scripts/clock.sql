-- What moves the clock: rows, batches, key_lag, range_advance and range_flush.

-- A batch is judged by one clock, and shows when it ends.
CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t, grace = 0, batch = transaction);
CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 100);
CREATE VIEW clock AS SELECT value FROM range_stats('s') WHERE name = 'clock';
BEGIN;
INSERT INTO s VALUES (50);
INSERT INTO s VALUES (10);
SELECT (SELECT count(*) FROM s), (SELECT count(*) FROM v), (SELECT * FROM clock);
--> 2|0|NULL
SELECT group_concat(status) FROM range_over('s', 'count(*)', 'before = 100');
--> pending,pending
SELECT value FROM range_at('s', 'count(*)', 'before = 100', NULL, 50);
--> 2
COMMIT;
SELECT t, n, _status FROM v;
--> 50|2|open
--> 10|1|final
INSERT INTO s VALUES (70), (49), (60);
SELECT anchor, reason, clock FROM range_dropped('s');
--> 4|late|50

-- An advance ends the batch even if it is behind the clock, shows at once, and can be undone.
BEGIN;
INSERT INTO s VALUES (80);
SELECT range_advance('s', 5);
--> 80
SELECT n, _status FROM v WHERE t = 80;
--> 5|open
SELECT range_advance('s', 81);
--> 81
SELECT n, _status FROM v WHERE t = 80;
--> 5|final
ROLLBACK;
SELECT * FROM clock;
--> 70

-- A flush releases and closes every anchor so far, and leaves the clock alone.
CREATE VIRTUAL TABLE f USING range_stream(at TEXT, time = at);
CREATE VIRTUAL TABLE fv USING range_view(f, count(*) AS n, before = 1 hour, after = unbounded, delay = 1 hour);
INSERT INTO f VALUES ('2024-03-05 12:00'), ('2024-03-05 12:10');
BEGIN;
SELECT range_flush('f');
--> NULL
SELECT count(*) FROM fv;
--> 2
ROLLBACK;
SELECT count(*) FROM fv;
--> 0
SELECT range_flush('f');
--> NULL
SELECT value = range_time('2024-03-05 12:10') FROM range_stats('f') WHERE name = 'clock';
--> 1

-- Later rows live as usual. The time of an advance is written as in the time column.
INSERT INTO f VALUES ('2024-03-05 12:05');
SELECT rowid, n, _status FROM fv;
--> 1|2|final
--> 2|2|final
SELECT range_advance('f', '5 March 2024 2:05 PM +01:00');
--> 1709643900000000
SELECT n, _status FROM fv WHERE rowid = 3;
--> 3|open
SELECT range_advance('f', 1709643900);
--> Error: f.at: '1709643900' is a number; set unit to s, ms, us or ns to say what it counts
SELECT range_advance('f', NULL);
--> Error: f.at: the time cannot be NULL
SELECT range_advance('nowhere', 1);
--> Error: no such table: nowhere
SELECT range_advance('fv', '2024-03-05');
--> Error: fv is not a stream
SELECT range_flush('clock');
--> Error: clock is not a stream

-- Both are direct-only.
CREATE VIEW advancing AS SELECT range_advance('s', 1000);
SELECT * FROM advancing;
--> Error: unsafe use of range_advance()
CREATE VIEW flushing AS SELECT range_flush('s');
SELECT * FROM flushing;
--> Error: unsafe use of range_flush()

-- With key_lag each key has its own clock, at most that far behind the stream's.
CREATE VIRTUAL TABLE devices USING range_stream(k TEXT, t INTEGER, key = k, time = t, grace = 0, key_lag = 50);
CREATE VIRTUAL TABLE dv USING range_view(devices, count(*) AS n, before = 100, delay = 5);
INSERT INTO devices VALUES ('fast', 100), ('slow', 60), ('slow', 59), ('new', 49), ('new', 50), ('fast', 99);
SELECT anchor, reason FROM range_dropped('devices');
--> 3|late
--> 4|late
--> 6|late
SELECT count(*) FROM dv;
--> 0
INSERT INTO devices VALUES ('fast', 114);
SELECT k, t, _status FROM dv;
--> fast|100|final
--> new|50|final
SELECT range_advance('devices', 115);
--> 115
SELECT k, t, _status FROM dv;
--> fast|100|final
--> slow|60|final
--> new|50|final
SELECT range_check('s'), range_check('v'), range_check('devices'), range_check('dv');
--> ok|ok|ok|ok
