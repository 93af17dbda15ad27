-- Push one alert when a device falls silent, with no query that polls every device.
.mode column

CREATE VIRTUAL TABLE heartbeats USING range_stream(
  device TEXT, at TEXT,
  key = device, time = at, grace = 1 minute, retention = 1 hour, max_future = 10 seconds);

CREATE TABLE alerts(device TEXT, window_start TEXT);

-- With `fill` equal to `every`, a silence of any length has one empty window. That is sent when the
-- clock has passed its end and the grace, and any device's heartbeats move the clock.
CREATE VIRTUAL TABLE watch USING range_view(heartbeats, every = 5 minutes, fill = 5 minutes,
  count(*) AS heard, HAVING heard = 0, emit = final, keep_results = false, sink = alerts);

INSERT INTO heartbeats VALUES
  ('oven', '2024-03-01 09:00'), ('pump', '2024-03-01 09:00'), ('pump', '2024-03-01 09:02'),
  ('oven', '2024-03-01 09:04'), ('oven', '2024-03-01 09:08'), ('oven', '2024-03-01 09:12');
SELECT * FROM alerts;
--> device  window_start
--> ------  -------------------
--> pump    2024-03-01 09:05:00

-- If they all fall silent, nothing moves the clock. So call this from a timer, with datetime('now').
SELECT range_advance('heartbeats', '2024-03-01 09:30') IS NOT NULL AS advanced;
SELECT * FROM alerts;
--> advanced
--> --------
--> 1
--> device  window_start
--> ------  -------------------
--> pump    2024-03-01 09:05:00
--> oven    2024-03-01 09:15:00
