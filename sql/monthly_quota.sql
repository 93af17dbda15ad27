-- Allow each customer 100 units in a calendar month, and warn once when they go over.
.mode column

CREATE VIRTUAL TABLE calls USING range_stream(
  customer TEXT, at TEXT, units INTEGER,
  key = customer, time = at, time_zone = 'America/Denver',
  grace = 1 minute, retention = 32 days, max_future = 1 minute);

CREATE TABLE warnings(customer TEXT, at TEXT, used INTEGER);

-- Only the call that crosses the limit has a result.
CREATE VIRTUAL TABLE crossings USING range_view(calls, before = 'start of month',
  sum(units) AS used, HAVING used > 100 AND used - anchor.units <= 100,
  emit = once, sink = warnings);

-- The third call is on March 1 in UTC, but still in February in Denver.
INSERT INTO calls VALUES
  ('acme', '2024-02-10 09:00', 60), ('acme', '2024-02-20 09:00', 30),
  ('acme', '2024-03-01T03:00Z', 20), ('acme', '2024-02-29 22:00', 5),
  ('acme', '2024-03-01 08:00', 40);
SELECT * FROM warnings;
--> customer  at                 used
--> --------  -----------------  ----
--> acme      2024-03-01T03:00Z  110

-- Before serving a call, ask what is left, with datetime('now') || 'Z' for the time.
SELECT value AS remaining FROM range_at('calls', '100 - total(units)',
  'before = ''start of month''', 'acme', '2024-03-02 12:00');
--> remaining
--> ---------
--> 60.0
