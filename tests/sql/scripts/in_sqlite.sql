-- Streams and views among SQLite's other features, with the schema untrusted.
PRAGMA trusted_schema = off;
CREATE VIRTUAL TABLE payments USING range_stream(card TEXT, at TEXT, amount REAL, key = card, time = at);
CREATE VIRTUAL TABLE velocity USING range_view(payments, count(*) AS n, sum(amount) AS total, before = 10 minutes);
INSERT INTO payments VALUES ('A', '2024-03-01 12:00:00', 20.0);
SELECT n, total FROM velocity WHERE rowid = last_insert_rowid();
--> 1|20.0
SELECT range_version() GLOB '[0-9]*.[0-9]*.[0-9]*';
--> 1

-- A trigger can insert, read the result at once, and refuse the row.
CREATE TABLE orders(card, at, amount);
CREATE TRIGGER screen AFTER INSERT ON orders
BEGIN
  INSERT INTO payments VALUES (new.card, new.at, new.amount);
  SELECT RAISE(ABORT, 'over the limit') FROM velocity WHERE rowid = last_insert_rowid() AND total > 100;
END;
BEGIN;
INSERT INTO orders VALUES ('A', '2024-03-01 12:01:00', 30);
INSERT INTO orders VALUES ('A', '2024-03-01 12:02:00', 60);
--> Error: over the limit
INSERT INTO orders VALUES ('A', '2024-03-01 12:03:00', 5);
COMMIT;
SELECT rowid, n, total FROM velocity;
--> 1|1|20.0
--> 2|2|50.0
--> 3|3|55.0

-- Every function that only reads works from a view.
CREATE VIEW summary AS SELECT
  (SELECT max(value) FROM range_over('payments', 'sum(amount)', 'before = 2m')),
  (SELECT value FROM range_at('payments', 'count(*)', 'before = 1h', 'A', '2024-03-01 13:00')),
  (SELECT count(*) FROM range_dropped('payments')),
  (SELECT value FROM range_stats('payments') WHERE name = 'accepted'),
  (SELECT count(*) FROM payments WHERE _time > range_time('2024-03-01 12:00'));
SELECT * FROM summary;
--> 50.0|3|0|3|2

-- A statement that feeds a stream from itself sees only the rows that were there at its start.
INSERT INTO payments SELECT 'B', at, total FROM velocity;
INSERT INTO payments SELECT 'C', at, amount FROM payments WHERE amount > 40;
INSERT INTO payments SELECT 'D', time, value FROM range_over('payments', 'count(*)', 'before = 0');
SELECT card, count(*) FROM payments GROUP BY card;
--> A|3
--> B|3
--> C|2
--> D|8

-- TEMP and attached databases, where a view goes with the stream of its own database.
ATTACH 'other.db' AS other;
CREATE VIRTUAL TABLE other.payments USING range_stream(t INTEGER, time = t);
CREATE VIRTUAL TABLE other.velocity USING range_view(payments, count(*) AS n, before = 5);
CREATE VIRTUAL TABLE temp.scratch USING range_stream(t INTEGER, time = t, buffer = memory);
CREATE VIRTUAL TABLE temp.counts USING range_view(scratch, count(*) AS n, before = 5);
INSERT INTO other.payments VALUES (1), (2);
INSERT INTO scratch VALUES (1), (2), (3);
SELECT (SELECT max(n) FROM other.velocity), (SELECT max(n) FROM counts), (SELECT count(*) FROM velocity);
--> 2|3|16
SELECT group_concat(value) FROM range_over('other.payments', 'count(*)', 'before = 5');
--> 1,2
SELECT range_check('other.velocity'), range_check('scratch'), range_check('payments');
--> ok|ok|ok
CREATE VIRTUAL TABLE main.x USING range_view(scratch, count(*), before = 5);
--> Error: x: a view must be in the same database as its stream, temp.scratch

-- The functions that write leave last_insert_rowid() alone, and may be driven by a scan.
INSERT INTO scratch VALUES (4);
SELECT range_advance('scratch', max(t) + 1), range_flush('scratch'), last_insert_rowid() FROM scratch;
--> 5|NULL|4
SELECT sum(range_forget('payments', card)) FROM velocity WHERE card <> 'A';
--> 13
SELECT count(*), range_check('velocity') FROM velocity;
--> 3|ok
