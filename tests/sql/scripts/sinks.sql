-- Sinks: each commit sends what changed.
CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, v INTEGER, key = k, time = t);
INSERT INTO s VALUES ('a', 1, 5);
CREATE TABLE changes(seq INTEGER PRIMARY KEY, HIGH, op, k, anchor, source DEFAULT 'view');
CREATE VIRTUAL TABLE v USING range_view(s, max(v) AS high, count(*) > 0 AS unsent,
  before = 10, cutoff = 10, keep_results = false, sink = changes);
CREATE VIEW sent AS SELECT op, anchor, k, high FROM changes;

-- Results that existed are not sent. Columns match by name, and the rest take their defaults.
INSERT INTO s VALUES ('a', 5, 3);
SELECT * FROM changes;
--> 1|5|insert|a|2|view
SELECT last_insert_rowid(), changes();
--> 2|1

-- One change for each result, at the commit, in anchor order.
DELETE FROM changes;
BEGIN;
INSERT INTO s VALUES ('b', 6, 1), ('a', 0, 7);
SELECT high FROM v WHERE rowid = 2;
--> 7
INSERT INTO s VALUES ('a', 0, 9);
SELECT count(*) FROM changes;
--> 0
COMMIT;
SELECT * FROM sent;
--> update|1|a|9
--> update|2|a|9
--> insert|3|b|1
--> insert|4|a|9
--> insert|5|a|9

-- No update if no output changed, and nothing from a rollback.
DELETE FROM changes;
INSERT INTO s VALUES ('a', 4, 0);
BEGIN;
INSERT INTO s VALUES ('a', 4, 100);
ROLLBACK;
SELECT * FROM sent;
--> insert|6|a|9

-- A removed result delivers its last value if that is new, then a delete that repeats it.
DELETE FROM changes;
INSERT INTO s VALUES ('b', 2, 4), ('c', 17, 0);
SELECT * FROM sent;
--> delete|1|a|9
--> delete|2|a|9
--> update|3|b|4
--> delete|3|b|4
--> delete|4|a|9
--> delete|5|a|9
--> delete|6|a|9
--> insert|7|b|4
--> delete|7|b|4
--> insert|8|c|0

-- Without `op` there are no deletes. A view with a trigger can be the sink.
CREATE TABLE alerts(message TEXT);
CREATE VIEW totals(t, total) AS SELECT NULL, NULL;
CREATE TRIGGER alert INSTEAD OF INSERT ON totals WHEN new.total > 10
BEGIN
  SELECT RAISE(ABORT, 'far too much') WHERE new.total > 100;
  SELECT RAISE(ROLLBACK, 'no refunds') WHERE new.total = 13;
  INSERT INTO alerts VALUES (new.total || ' at ' || new.t);
END;
CREATE VIRTUAL TABLE p USING range_stream(t INTEGER, v INTEGER, time = t);
CREATE VIRTUAL TABLE pv USING range_view(p, sum(v) AS total,
  before = 1, cutoff = 0, emit = once, keep_results = false, sink = totals);
INSERT INTO p VALUES (1, 6), (2, 6), (9, 0);
SELECT * FROM alerts;
--> 12 at 2

-- If a trigger fails, the transaction fails.
INSERT INTO p VALUES (20, 500);
--> Error: far too much
BEGIN;
INSERT INTO alerts VALUES ('lost');
INSERT INTO p VALUES (20, 13);
COMMIT;
--> Error: no refunds
SELECT (SELECT count(*) FROM p), (SELECT count(*) FROM alerts);
--> 3|1

-- An advance and a flush send what they release.
CREATE TABLE done(anchor, t, _time, _status, n);
CREATE VIRTUAL TABLE q USING range_stream(t REAL, time = t);
CREATE VIRTUAL TABLE qv USING range_view(q, count(*) AS n, before = 5, cutoff = 5, emit = final, sink = done);
INSERT INTO q VALUES (1), (2);
SELECT range_advance('q', 6.5);
--> 6500000
SELECT * FROM done;
--> 1|1.0|1000000|final|1
SELECT range_flush('q');
--> NULL
SELECT * FROM done WHERE anchor = 2;
--> 2|2.0|2000000|final|2

-- A trigger on a sink cannot write a virtual table.
CREATE TRIGGER feed_back AFTER INSERT ON done BEGIN INSERT INTO p VALUES (30, 1); END;
INSERT INTO q VALUES (10), (20);
--> Error: qv: a trigger on its sink done cannot write to a virtual table (database table is locked); to feed a stream, name the stream as the sink
SELECT (SELECT count(*) FROM q), (SELECT count(*) FROM p);
--> 2|3

-- A sink that has gone refuses the insert, rather than lose changes.
DROP TABLE done;
INSERT INTO q VALUES (10), (20);
--> Error: sink: no such table: main.done; make it again, or give the view another sink with range_alter
DROP TABLE qv;
INSERT INTO q VALUES (10), (20);

-- Refused at CREATE.
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS n, before = 1, sink = nowhere);
--> Error: sink: no such table: main.nowhere
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS n, before = 1, sink = q);
--> Error: sink: the stream q takes each result once, so set emit = once or final
CREATE TABLE stray(op, n, comment);
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS n, before = 1, sink = stray);
--> Error: sink: stray.comment matches no column of the view, nor op or anchor, and has no default
CREATE TABLE text_key(id TEXT PRIMARY KEY, op, n);
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS n, before = 1, sink = text_key);
--> Error: sink: text_key.id matches no column of the view, nor op or anchor, and has no default
CREATE TABLE blind(k, n);
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS n, before = 1, sink = blind);
--> Error: sink: blind needs a column op or anchor, as emit = updates revises results
CREATE VIRTUAL TABLE words USING fts5(body);
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS c0, before = 1, emit = once, sink = words_content);
--> Error: sink: words_content is a shadow table, not an ordinary table or view
SELECT * FROM range_over('s', 'count(*) AS n', 'before = 1, emit = once, sink = blind');
--> Error: sink is not an option of range_over on a stream
