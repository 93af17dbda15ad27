-- A meter's energy by hour, day and month, from a week of readings.
.mode column

CREATE VIRTUAL TABLE readings USING range_stream(
  meter TEXT, at TEXT, kwh REAL,
  key = meter, time = at, time_zone = 'Europe/Berlin', grace = 1 day, retention = 7 days);

-- Each hour's first step is from the reading before it, so the hours add up to the whole.
CREATE VIRTUAL TABLE hours USING range_view(readings, increase(kwh) AS used, every = 1 hour);
CREATE VIRTUAL TABLE days USING range_view(hours, sum(used) AS used, every = 1 day);
CREATE VIRTUAL TABLE months USING range_view(days, sum(used) AS used, every = 1 month);

-- The reading dips at 22:50, which is no restart. Then the meter is silent for longer than its
-- readings are kept, and at last it is replaced by one that starts from 0.
INSERT INTO readings VALUES
  ('cellar', '2024-02-29 22:10', 8000), ('cellar', '2024-02-29 22:40', 8000.5),
  ('cellar', '2024-02-29 22:50', 8000.25), ('cellar', '2024-02-29 23:20', 8001),
  ('cellar', '2024-03-01 00:30', 8003);
INSERT INTO readings VALUES ('cellar', '2024-03-20 09:00', 8050);
INSERT INTO readings VALUES ('cellar', '2024-03-20 10:00', 1.5);

SELECT _local AS hour, used FROM hours ORDER BY _time;
--> hour                 used
--> -------------------  ----
--> 2024-02-29 22:00:00  0.25
--> 2024-02-29 23:00:00  0.75
--> 2024-03-01 00:00:00  2.0
--> 2024-03-20 09:00:00  47.0
--> 2024-03-20 10:00:00  1.5

SELECT strftime('%Y-%m', _local) AS month, used FROM months ORDER BY _time;
--> month    used
--> -------  ----
--> 2024-02  1.0
--> 2024-03  50.5
