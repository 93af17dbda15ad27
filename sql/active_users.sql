-- Daily and monthly active users, with the 95th percentile of latency, from two days of raw rows.
.mode column

CREATE VIRTUAL TABLE requests USING range_stream(
  at TEXT, user TEXT, ms REAL, bot INTEGER,
  time = at, time_zone = 'America/New_York', grace = 1 hour, retention = 2 days,
  max_future = 1 minute);

-- A month's users are not the sum of its days' users, so each day keeps sketches, which merge.
CREATE VIRTUAL TABLE days USING range_view(requests, WHERE NOT bot,
  distinct_sketch(user) AS users, quantile_sketch(ms) AS times,
  range_estimate(users) AS dau, range_estimate(times, 95) AS p95,
  every = 1 day);

CREATE VIRTUAL TABLE months USING range_view(days,
  range_estimate(range_merge(users)) AS mau, range_estimate(range_merge(times), 95) AS p95,
  round(avg(dau), 1) AS usual_dau,
  every = 1 month);

INSERT INTO requests VALUES
  ('2024-03-01 09:00', 'ann', 20, false), ('2024-03-01 09:05', 'bob', 35, false),
  ('2024-03-01 09:06', 'ann', 110, false), ('2024-03-01 23:30', 'crawler', 900, true),
  ('2024-03-12 10:00', 'ann', 25, false), ('2024-03-12 11:00', 'cy', 60, false),
  ('2024-04-02 08:00', 'bob', 30, false);

SELECT date(_local) AS day, dau, p95 FROM days ORDER BY _time;
--> day         dau  p95
--> ----------  ---  ----
--> 2024-03-01  2    35.0
--> 2024-03-12  2    25.0
--> 2024-04-02  1    30.0

SELECT strftime('%Y-%m', _local) AS month, mau, p95, usual_dau, _status FROM months ORDER BY _time;
--> month    mau  p95   usual_dau  _status
--> -------  ---  ----  ---------  -------
--> 2024-03  3    60.0  2.0        final
--> 2024-04  1    30.0  1.0        open

-- Any other period is a query away.
SELECT range_estimate(range_merge(users)) AS users FROM days WHERE window_start >= '2024-03-10';
--> users
--> -----
--> 3
