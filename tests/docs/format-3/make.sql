-- Whatever format 3 stores that the earlier formats could not.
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
