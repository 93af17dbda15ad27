-- Keep readings for a day, minutes for a week, hours for a month, and local days for good.
.mode column

CREATE VIRTUAL TABLE readings USING range_stream(
  sensor TEXT, at TEXT, celsius REAL,
  key = sensor, time = at, time_zone = 'Europe/Paris', require = celsius,
  grace = 1 minute, retention = 1 day, max_future = 1 minute);

-- Each level passes on its sum and its count, since a mean of means would weigh its parts alike.
CREATE VIRTUAL TABLE minutes USING range_view(readings, every = 1 minute, keep_results = 1 week,
  count(*) AS n, sum(celsius) AS total, max(celsius) AS peak);
CREATE VIRTUAL TABLE hours USING range_view(minutes, every = 1 hour, keep_results = 31 days,
  sum(n) AS n, sum(total) AS total, max(peak) AS peak);
CREATE VIRTUAL TABLE days USING range_view(hours, every = 1 day,
  sum(n) AS n, sum(total) / sum(n) AS mean, max(peak) AS peak);

INSERT INTO readings VALUES
  ('attic', '2024-03-01T21:10:00Z', 10), ('attic', '2024-03-01T21:10:30Z', 12),
  ('attic', '2024-03-01T21:40:00Z', 17), ('attic', '2024-03-01T22:20:00Z', 9),
  ('attic', '2024-03-02T01:05:00Z', 4), ('attic', '2024-03-12T08:00:00Z', 6);

-- The first five readings and their minutes have gone, and their days remain.
SELECT (SELECT count(*) FROM readings) AS readings, (SELECT count(*) FROM minutes) AS minutes;
SELECT date(_local) AS day, n, mean, peak, _status FROM days;
--> readings  minutes
--> --------  -------
--> 1         1
--> day         n  mean  peak  _status
--> ----------  -  ----  ----  -------
--> 2024-03-01  4  12.0  17.0  final
--> 2024-03-02  1  4.0   4.0   final
--> 2024-03-12  1  6.0   6.0   open
