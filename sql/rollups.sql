-- Keep readings for a day, minutes for a week, and hours and local days for good.
.mode column

CREATE VIRTUAL TABLE readings USING range_stream(
  sensor TEXT, at TEXT, celsius REAL,
  key = sensor, time = at, time_zone = 'Europe/Paris', require = celsius,
  grace = 1 minute, retention = 1 day, max_future = 1 minute);

-- A minute passes on its sum and its count, since a mean of means would weigh the minutes alike.
-- Both streams name the zone, so that a minute's start carries its offset from one to the other.
CREATE VIRTUAL TABLE minutes USING range_stream(
  sensor TEXT, window_start TEXT, n INTEGER, total REAL, peak REAL,
  key = sensor, time = window_start, time_zone = 'Europe/Paris',
  grace = 1 hour, retention = 1 week);
CREATE VIRTUAL TABLE minute_maker USING range_view(readings, every = 1 minute,
  count(*) AS n, sum(celsius) AS total, max(celsius) AS peak,
  emit = final, keep_results = false, sink = minutes);

CREATE VIRTUAL TABLE hours USING range_view(minutes, every = 1 hour,
  sum(n) AS n, sum(total) / sum(n) AS mean, max(peak) AS peak);
CREATE VIRTUAL TABLE days USING range_view(minutes, every = 1 day,
  sum(n) AS n, sum(total) / sum(n) AS mean, max(peak) AS peak);

INSERT INTO readings VALUES
  ('attic', '2024-03-01T21:10:00Z', 10), ('attic', '2024-03-01T21:10:30Z', 12),
  ('attic', '2024-03-01T21:40:00Z', 17), ('attic', '2024-03-01T22:20:00Z', 9),
  ('attic', '2024-03-02T01:05:00Z', 4), ('attic', '2024-03-04T08:00:00Z', 6);

-- The first five readings have expired, and their rollups remain.
SELECT count(*) AS readings FROM readings;
SELECT * FROM days;
--> readings
--> --------
--> 1
--> sensor  window_start               window_end                 n  mean  peak
--> ------  -------------------------  -------------------------  -  ----  ----
--> attic   2024-03-01 00:00:00+01:00  2024-03-02 00:00:00+01:00  4  12.0  17.0
--> attic   2024-03-02 00:00:00+01:00  2024-03-03 00:00:00+01:00  1  4.0   4.0
