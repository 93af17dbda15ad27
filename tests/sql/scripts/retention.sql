-- Retention never changes a result.
CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, key = k, time = t, retention = 20, grace = 5);
CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 15);
INSERT INTO s VALUES ('a', 0), ('a', 10), ('a', 20);

-- Before any row has expired, nothing is missing, however far a range reaches.
SELECT group_concat(value) FROM range_over('s', 'count(*)', 'before = 100');
--> 1,2,3

-- Rows expire, and results stay.
INSERT INTO s VALUES ('a', 25), ('a', 30);
SELECT group_concat(t) FROM s;
--> 10,20,25,30
SELECT group_concat(n) FROM v;
--> 1,2,2,3,3
SELECT rowid, n FROM v WHERE k = 'a' ORDER BY _time LIMIT 1;
--> 1|1
SELECT name, value FROM range_stats('s') WHERE name IN ('accepted', 'retained') ORDER BY name;
--> accepted|5
--> retained|4

-- Where a range may have lost rows there is no result, rather than a wrong one.
SELECT anchor, value, status FROM range_over('s', 'count(*)', 'before = 15');
--> 2|NULL|expired
--> 3|NULL|expired
--> 4|3|open
--> 5|3|open
CREATE VIRTUAL TABLE later USING range_view(s, count(*) AS n, before = 15);
SELECT rowid, n FROM later;
--> 4|3
--> 5|3
SELECT column1, value, status FROM (VALUES (24), (25)), range_at('s', 'count(*)', 'before = 15', 'a', column1);
--> 24|NULL|expired
--> 25|3|ok

-- A count range that has all its rows has lost none.
SELECT anchor, value, status FROM range_over('s', 'sum(t)', 'rows_before = 2');
--> 2|NULL|expired
--> 3|NULL|expired
--> 4|55|open
--> 5|75|open
SELECT column1, value, status FROM (VALUES (19), (20)), range_at('s', 'sum(t)', 'rows_before = 2', 'a', column1);
--> 19|NULL|expired
--> 20|30|ok

-- Behind the expiry line, even the rows after a time may be gone.
SELECT value, status FROM range_at('s', 'first(t)', 'rows_after = 1', 'a', -5);
--> NULL|expired

-- A view is refused with the figure it needs: key_lag + before + max(delay, after + cutoff).
CREATE VIRTUAL TABLE r USING range_stream(k, t INTEGER, key = k, time = t, retention = 100, key_lag = 7, grace = 30);
CREATE VIRTUAL TABLE fits USING range_view(r, count(*), before = 60, after = 3);
CREATE VIRTUAL TABLE x USING range_view(r, count(*), before = 60, after = 4);
--> Error: the view x needs retention = 101, or expiry would change its results, but the stream's is 100
CREATE VIRTUAL TABLE x USING range_view(r, count(*), before = 90, after = 4, cutoff = 1);
--> Error: the view x needs retention = 102, or expiry would change its results, but the stream's is 100
CREATE VIRTUAL TABLE x USING range_view(r, count(*), before = 60, delay = 36);
--> Error: the view x needs retention = 103, or expiry would change its results, but the stream's is 100
CREATE VIRTUAL TABLE x USING range_view(r, count(*), rows_before = unbounded);
--> Error: the view x needs retention = unbounded, or expiry would change its results, but the stream's is 100; bound every range in time with before = duration, and set a grace or a cutoff
CREATE VIRTUAL TABLE capped USING range_view(r, count(*), rows_before = 3, before = 63);

-- For emit = once, lateness counts only up to the grace.
CREATE VIRTUAL TABLE once USING range_view(r, count(*), before = 63, after = unbounded, emit = once);
CREATE VIRTUAL TABLE x USING range_view(r, count(*), before = 67, after = 50, emit = once);
--> Error: the view x needs retention = 104, or expiry would change its results, but the stream's is 100

-- On calendar time the figure is a duration.
CREATE VIRTUAL TABLE c USING range_stream(at TEXT, time = at, retention = 1 hour);
CREATE VIRTUAL TABLE x USING range_view(c, count(*), before = 1 hour, cutoff = 30 minutes);
--> Error: the view x needs retention = 90 minutes, or expiry would change its results, but the stream's is 1 hour
CREATE VIRTUAL TABLE x USING range_view(c, count(*), before = 1 minute);
--> Error: the view x needs retention = unbounded, or expiry would change its results, but the stream's is 1 hour; bound the range in time, and set a grace or a cutoff

-- After expiry, a new view has no sessions until a pause, even once `size` has closed several.
CREATE VIRTUAL TABLE busy USING range_stream(t INTEGER, time = t, grace = 0, retention = 10);
INSERT INTO busy VALUES (0), (2), (4), (6), (8), (10), (12);
CREATE VIRTUAL TABLE visits USING range_view(busy, count(*), gap = 3, size = 10);
CREATE VIRTUAL TABLE current_visits USING range_view(busy, count(*), gap = 3, size = 10, keep_results = false);
INSERT INTO busy VALUES (14), (16);
INSERT INTO busy VALUES (18), (20), (22), (24);
INSERT INTO busy VALUES (26), (28);
INSERT INTO busy VALUES (30);
SELECT * FROM current_visits;
INSERT INTO busy VALUES (40);
SELECT * FROM visits;
--> 40|40|1
