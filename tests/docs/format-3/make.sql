-- Whatever format 3 stores that the earlier formats could not. streams.db is ../format-2/make.sql
-- and then this, as the small build of version 0.3.0 wrote them, so that it has many blocks and runs.
-- contents.txt is what that version read from it. The tests pin their hashes.
CREATE VIRTUAL TABLE meter USING range_stream(
  site TEXT, day TEXT, clock TEXT, kwh REAL, key = site, time = (day, clock), decimal = ',',
  time_zone = 'Europe/Berlin', repeated_hour = infer);
CREATE VIRTUAL TABLE meter_hours USING range_view(meter, sum(kwh) AS kwh, every = 1 hour);
INSERT INTO meter VALUES
  ('a', '2024-10-27', '02:00', '1.234,5'), ('a', '2024-10-27', '02:30', '0,5'),
  ('a', '2024-10-27', '02:00', '2');

CREATE VIRTUAL TABLE beats USING range_stream(t INTEGER, time = t);
CREATE VIRTUAL TABLE beats_filled USING range_view(beats, count(*) AS n, every = 10, fill = 50,
  bounds = '(]');
INSERT INTO beats VALUES (1);
SELECT range_flush('beats'), range_advance('beats', 15), range_flush('beats'),
  range_advance('beats', 25);
CREATE VIRTUAL TABLE beats_summed USING range_view(beats_filled, sum(n) AS n, before = 10);
CREATE VIRTUAL TABLE beats_rolled USING range_view(beats_summed, max(n) AS n, every = 20);
CREATE VIRTUAL TABLE meter_peaks USING range_view(meter, WHERE kwh > 1, max(kwh) AS top,
  distinct_sketch(kwh) AS seen, quantile_sketch(kwh) AS sizes, every = 1 hour, HAVING top > 100);
CREATE TABLE jobs(id INTEGER PRIMARY KEY, t INTEGER, ref TEXT UNIQUE);
CREATE VIRTUAL TABLE queued USING range_stream(source = jobs, time = t, follow = deferred);
INSERT INTO jobs(t, ref) VALUES (1, 'a');
SELECT range_catch_up('queued');
REPLACE INTO jobs(t, ref) VALUES (2, 'a');

CREATE VIRTUAL TABLE meter_days USING range_over(meter, sum(kwh) AS kwh, every = 1 day);
CREATE VIRTUAL TABLE gauge USING range_stream(k, t INTEGER, x, key = k, time = t, grace = 0,
  retention = 10);
CREATE VIRTUAL TABLE gauge_tens USING range_view(gauge, integral(x, 500) AS area, every = 10);
INSERT INTO gauge VALUES ('a', 1, 2), ('b', 2, 3), ('b', 101, 4);
SELECT range_forget('gauge', 'c');

-- Enough rows to be packed, with a column for each way of packing, under every shape of view.
CREATE VIRTUAL TABLE fleet USING range_stream(unit_id TEXT, at TEXT, serial INTEGER, level REAL,
  ratio REAL, state TEXT, payload BLOB, mixed, spare, key = unit_id, time = at, unique = serial,
  grace = 1 hour, key_lag = 10 minutes);
CREATE TABLE alarms(op, unit_id, at, top);
CREATE VIRTUAL TABLE fleet_rows USING range_view(fleet, max(level) AS top, min(level) AS low,
  before = 'start of hour', HAVING top > 8, sink = alarms);
CREATE VIRTUAL TABLE fleet_months USING range_view(fleet, WHERE state = 'on', sum(ratio) AS total,
  before = 1 month);
CREATE VIRTUAL TABLE fleet_tens USING range_view(fleet, count(*) AS n, time_avg(level) AS mean,
  increase(serial) AS growth, distinct_sketch(serial) AS serials, quantile_sketch(level) AS levels,
  every = 10 minutes);
CREATE VIRTUAL TABLE fleet_hours USING range_view(fleet_tens, sum(n) AS n,
  range_merge(serials) AS serials, range_merge(levels) AS levels, every = 1 hour);
CREATE VIRTUAL TABLE fleet_spells USING range_view(fleet, WHERE state = 'off', count(*) AS n,
  gap = 20 minutes);
CREATE VIEW reading AS
WITH RECURSIVE series(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM series WHERE i < 240)
SELECT 'unit/' || (i % 3) AS unit_id,
  strftime('%Y-%m-%dT%H:%M:%fZ', '2024-03-01', (i * 61.25) || ' seconds') AS at, i AS serial,
  i * 7 % 100 / 10.0 AS level, 1.0 / i AS ratio, iif(i % 40 < 30, 'on', 'off') AS state,
  CAST(i * i AS BLOB) AS payload,
  CASE i % 4 WHEN 0 THEN NULL WHEN 1 THEN i << 40 WHEN 2 THEN 'é' || i ELSE i / 8.0 END AS mixed,
  0 AS spare
FROM series;
INSERT INTO fleet SELECT * FROM reading WHERE serial BETWEEN 21 AND 200;

-- Each way to mend or change them.
UPDATE fleet SET level = 99 WHERE serial IN (30, 195);
DELETE FROM fleet WHERE serial IN (31, 60, 196);
CREATE TABLE archive AS SELECT * FROM reading WHERE serial <= 20;
SELECT range_backfill('fleet', 'archive'), range_refresh('fleet', '2024-03-01 01:00', '2024-03-01 01:05');
SELECT range_alter('fleet', 'drop spare'), range_alter('fleet_rows', 'drop low, add count(*) AS n');
UPDATE gauge_tens SET area = -1 WHERE k = 'a' AND window_start = 0;

CREATE VIRTUAL TABLE sheet USING range_stream(day REAL, x, time = day, unit = excel);
CREATE VIRTUAL TABLE sheet_weeks USING range_view(sheet, sum(x) AS x, every = 1 week);
INSERT INTO sheet VALUES (45352.5, 1), (45360.25, 2);
