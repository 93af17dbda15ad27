-- Draw a series with no gaps: every six hours of the local day has a point, even with no orders.
.mode column

CREATE VIRTUAL TABLE orders USING range_stream(
  shop TEXT, at TEXT, amount INTEGER,
  key = shop, time = at, time_zone = 'America/Chicago');

-- A shop that has been quiet for a week gets no more points.
CREATE VIRTUAL TABLE points USING range_view(orders, every = 6 hours, fill = 1 week,
  count(*) AS n, coalesce(sum(amount), 0) AS total, avg(amount) AS mean);

-- The clocks go forward on March 10. The windows still start at 00, 06, 12 and 18.
INSERT INTO orders VALUES
  ('north', '2024-03-09 19:10', 30), ('north', '2024-03-09 21:45', 10),
  ('north', '2024-03-10 13:05', 25), ('south', '2024-03-10 18:20', 5);

SELECT _local, n, total, mean FROM points WHERE shop = 'north' ORDER BY _time;
--> _local               n  total  mean
--> -------------------  -  -----  ----
--> 2024-03-09 18:00:00  2  40     20.0
--> 2024-03-10 00:00:00  0  0
--> 2024-03-10 06:00:00  0  0
--> 2024-03-10 12:00:00  1  25     25.0
--> 2024-03-10 18:00:00  0  0
