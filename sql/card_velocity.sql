-- Card velocity at three widths, fed from a queue that may deliver a payment twice.
.mode column

CREATE VIRTUAL TABLE payments USING range_stream(
  id TEXT, card TEXT, at TEXT, country TEXT, amount REAL,
  key = card, time = at, unique = id, grace = 1 hour, retention = 25 hours);

-- emit = once keeps each result as it was when the decision was made.
CREATE VIRTUAL TABLE last_minute USING range_view(payments,
  count(*) AS n,
  before = 1 minute, emit = once);
CREATE VIRTUAL TABLE last_hour USING range_view(payments,
  count(DISTINCT country) AS countries,
  before = 1 hour, emit = once);
CREATE VIRTUAL TABLE last_day USING range_view(payments,
  sum(amount) AS total,
  before = 1 day, emit = once);

CREATE VIEW decision AS
SELECT m.id, n, countries, total,
  iif(n > 3 OR countries > 1 OR total > 1000, 'review', 'approve') AS verdict
FROM last_minute AS m
JOIN last_hour AS h ON h.rowid = m.rowid
JOIN last_day AS d ON d.rowid = m.rowid
WHERE m.rowid = last_insert_rowid();

INSERT INTO payments VALUES
  ('p1', 'A', '2024-03-01 08:00:00', 'FR', 12.5),
  ('p2', 'B', '2024-03-01 11:59:50', 'US', 900),
  ('p3', 'A', '2024-03-01 12:00:00', 'FR', 40);
SELECT * FROM decision;
--> id  n  countries  total  verdict
--> --  -  ---------  -----  -------
--> p3  1  1          52.5   approve

INSERT INTO payments VALUES ('p4', 'A', '2024-03-01 12:00:20', 'BR', 300);
SELECT * FROM decision;
--> id  n  countries  total  verdict
--> --  -  ---------  -----  -------
--> p4  2  2          352.5  review

-- A second delivery counts for nothing, and reads the decision that the first one did.
INSERT INTO payments VALUES ('p3', 'A', '2024-03-01 12:00:00', 'FR', 40);
SELECT * FROM decision;
--> id  n  countries  total  verdict
--> --  -  ---------  -----  -------
--> p3  1  1          52.5   approve

SELECT reason, row ->> 'id' AS id FROM range_dropped('payments');
--> reason     id
--> ---------  --
--> duplicate  p3
