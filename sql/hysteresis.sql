-- Alert once when a reading goes above 80, and not again until it has been below 70.
.mode column

CREATE VIRTUAL TABLE readings USING range_stream(
  device TEXT, at TEXT, celsius REAL, key = device, time = at, max_future = 1 minute);

CREATE TABLE alerts(device TEXT, at TEXT, reading REAL, state TEXT);

-- Readings between the two limits change nothing, so WHERE leaves them out. Each of the others is
-- then compared with the last that mattered, and HAVING keeps only the changes of state.
CREATE VIRTUAL TABLE changes USING range_view(readings,
  WHERE celsius > 80 OR celsius < 70,
  celsius AS reading,
  iif(celsius > 80, 'hot', 'normal') AS state,
  HAVING state <> iif(lag(celsius) > 80, 'hot', 'normal'),
  emit = once, sink = alerts);

INSERT INTO readings VALUES
  ('oven', '2024-03-01 09:00', 65), ('oven', '2024-03-01 09:01', 81),
  ('oven', '2024-03-01 09:02', 79), ('oven', '2024-03-01 09:03', 82),
  ('oven', '2024-03-01 09:04', 75), ('oven', '2024-03-01 09:05', 69),
  ('oven', '2024-03-01 09:06', 78), ('oven', '2024-03-01 09:07', 90);

SELECT * FROM alerts;
--> device  at                reading  state
--> ------  ----------------  -------  ------
--> oven    2024-03-01 09:01  81.0     hot
--> oven    2024-03-01 09:05  69.0     normal
--> oven    2024-03-01 09:07  90.0     hot
