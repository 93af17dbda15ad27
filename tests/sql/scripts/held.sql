-- Values that hold until the next: the edges of the rules, and what outlives expiry.
CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x, time = t);
CREATE VIRTUAL TABLE v USING range_view(s, increase(x) AS up, integral(x) AS area, every = 10);

-- A fall to 90% is a step down, and one to less is a restart. A negative value that stays is neither.
INSERT INTO s VALUES (0, 100), (10, 90), (20, 80), (30, -5), (32, -5);
SELECT window_start, up, area FROM v ORDER BY 1;
--> 0|0|1000.0
--> 10|-10|900.0
--> 20|80|800.0
--> 30|-5|-10.0

-- A window's span reaches its end when the clock does, unless a flush has closed it first.
SELECT count(range_advance('s', 40));
--> 1
INSERT INTO s VALUES (42, 1), (44, NULL);
SELECT count(range_flush('s')) >= 0, count(range_advance('s', 50));
--> 1|1
SELECT window_start, area, range_check('s') FROM v WHERE _time >= 30 ORDER BY 1;
--> 30|-50.0|ok
--> 40|-8.0|ok

-- A session and a count range hold nothing in, and span from their first value to their last row.
SELECT value, value2 FROM range_over('s', 'integral(x), increase(x)', 'gap = 2') WHERE time = 42;
--> 2.0|0
SELECT value, value2 FROM range_at('s', 'integral(x), latest(x)', 'rows_before = 1', NULL, 44);
--> NULL|NULL

-- A value that raised is unknown, so it spoils the results that hold it, and no others.
INSERT INTO s VALUES (55, 'off'), (61, 2), (71, 3);
SELECT window_start, _status FROM v WHERE _time >= 50 ORDER BY 1;
--> 50|error
--> 60|error
--> 70|open
UPDATE s SET x = 0 WHERE t = 55;
SELECT window_start, up FROM v WHERE _time >= 50 ORDER BY 1;
--> 50|0
--> 60|2
--> 70|1

CREATE VIRTUAL TABLE w USING range_view(s, time_avg(x, 0), every = 10);
--> Error: w: time_avg(): the limit must be a constant, finite duration above 0, as in time_avg(x, 300), not 0

-- What is kept of an expired row is only what the view reads, and range_forget erases that.
CREATE VIRTUAL TABLE brief USING range_stream(k, t INTEGER, x, note, key = k, time = t, grace = 0,
  retention = 10);
CREATE VIRTUAL TABLE own USING range_view(brief, lag(x) AS previous);
CREATE VIRTUAL TABLE shared USING range_view(brief, latest(x) AS seen, key = (), every = 10);
INSERT INTO brief VALUES ('quiet', 1, 'needed', 'private');
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
INSERT INTO brief SELECT 'busy', 1 + i / 100, NULL, NULL FROM n;
INSERT INTO brief VALUES ('quiet', 200, NULL, NULL);
INSERT INTO brief VALUES ('busy', 201, NULL, NULL);
SELECT previous FROM own WHERE t = 200 UNION ALL SELECT seen FROM shared WHERE _time = 200;
--> needed
--> needed
CREATE VIEW kept AS SELECT value FROM own_config UNION ALL SELECT value FROM shared_config;
SELECT sum(instr(value, CAST('needed' AS BLOB)) > 0), sum(instr(value, CAST('private' AS BLOB)) > 0)
FROM kept;
--> 2|0
SELECT range_forget('brief', 'quiet');
--> 1
SELECT sum(instr(value, CAST('needed' AS BLOB)) > 0), range_check('brief') FROM kept;
--> 0|ok
SELECT seen IS NULL FROM shared WHERE _time = 200;
--> 1

-- A view that is made after rows expired has only those that remain.
CREATE VIRTUAL TABLE later USING range_view(brief, count(*) OVER (rows_before = 1) AS n);
SELECT count(*) FROM later;
--> 0

CREATE VIRTUAL TABLE w USING range_view(brief, latest(x) FILTER (WHERE note = anchor.note), before = 1);
--> Error: the view w needs retention = unbounded, or expiry would change its results, but the stream's is 10; a held value that depends on the anchor may be any row's, so leave out anchor
