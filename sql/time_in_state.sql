-- How many minutes a machine spends in each state, hour by hour, from a row for each change.
.mode column

CREATE VIRTUAL TABLE changes USING range_stream(
  machine TEXT, at TEXT, state TEXT, key = machine, time = at);

-- A state holds until the next, so `fill` gives a result to an hour with no change too.
CREATE VIRTUAL TABLE hours USING range_view(changes, every = 1 hour, fill = 1 day,
  integral(state = 'running') / 60 AS running, integral(state = 'idle') / 60 AS idle,
  integral(state = 'jammed') / 60 AS jammed, latest(state) AS left_as);

INSERT INTO changes VALUES
  ('press', '2024-03-01 08:00', 'idle'), ('press', '2024-03-01 08:45', 'running'),
  ('press', '2024-03-01 10:15', 'jammed'), ('press', '2024-03-01 10:25', 'running'),
  ('press', '2024-03-01 11:30', 'idle');

-- The last hour is not over, so it counts only up to its last row.
SELECT time(window_start) AS hour, running, idle, jammed, left_as FROM hours ORDER BY _time;
--> hour      running  idle  jammed  left_as
--> --------  -------  ----  ------  -------
--> 08:00:00  15.0     45.0  0.0     running
--> 09:00:00  60.0     0.0   0.0     running
--> 10:00:00  50.0     0.0   10.0    running
--> 11:00:00  30.0     0.0   0.0     idle
