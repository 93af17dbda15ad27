-- An anchor's life: delay, cutoff, emit and keep_results. Five views follow the anchor at time 100.
CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
CREATE VIRTUAL TABLE updates USING range_view(s, count(*) AS n, before = 10, after = 2, delay = 5, cutoff = 6);
CREATE VIRTUAL TABLE once USING range_view(s, count(*) AS n, before = 10, after = 2, delay = 5, cutoff = 6, emit = once);
CREATE VIRTUAL TABLE final USING range_view(s, count(*) AS n, before = 10, after = 2, delay = 5, cutoff = 6, emit = final);
CREATE VIRTUAL TABLE brief USING range_view(s, count(*) AS n, before = 10, after = 2, delay = 5, cutoff = 6, keep_results = false);
CREATE VIRTUAL TABLE timed USING range_view(s, count(*) AS n, before = 10, after = 2, delay = 5, cutoff = 6, keep_results = 20);
CREATE VIEW first_anchor AS SELECT
  (SELECT n || ' ' || _status FROM updates WHERE rowid = 1), (SELECT n || ' ' || _status FROM once WHERE rowid = 1),
  (SELECT n || ' ' || _status FROM final WHERE rowid = 1), (SELECT n || ' ' || _status FROM brief WHERE rowid = 1),
  (SELECT n || ' ' || _status FROM timed WHERE rowid = 1);

-- Held back until the clock reaches 105.
INSERT INTO s VALUES (100), (102), (104);
SELECT * FROM first_anchor;
--> NULL|NULL|NULL|NULL|NULL
INSERT INTO s VALUES (105);
SELECT * FROM first_anchor;
--> 2 open|2 final|NULL|2 open|2 open

-- Still open at 108, since 102 < 108 - 6 is false.
INSERT INTO s VALUES (108), (95);
SELECT * FROM first_anchor;
--> 3 open|2 final|NULL|3 open|3 open
INSERT INTO s VALUES (109);
SELECT * FROM first_anchor;
--> 3 final|2 final|3 final|NULL|3 final

-- Closed for good. The late row has no result of its own, but joins ranges that are open.
SELECT n FROM updates WHERE rowid = 3;
--> 5
INSERT INTO s VALUES (99);
SELECT * FROM first_anchor;
--> 3 final|2 final|3 final|NULL|3 final
SELECT n FROM updates WHERE rowid = 3;
--> 6
SELECT anchor, time, value, status FROM range_over('s', 'count(*)', 'before = 10, after = 2, delay = 5, cutoff = 6');
--> 1|100|3|final
--> 2|102|5|open
--> 3|104|6|open
--> 4|105|NULL|pending
--> 5|108|NULL|pending
--> 6|95|NULL|past_cutoff
--> 7|109|NULL|pending
--> 8|99|NULL|past_cutoff
SELECT name, value FROM range_stats('updates') WHERE name IN ('pending', 'open', 'final', 'past_cutoff', 'error', 'last_error') ORDER BY name;
--> error|0
--> final|1
--> last_error|NULL
--> open|2
--> past_cutoff|2
--> pending|3

-- A kept result goes once its time is behind the clock by more than keep_results.
SELECT range_advance('s', 120);
--> 120
SELECT * FROM first_anchor;
--> 3 final|2 final|3 final|NULL|3 final
SELECT range_advance('s', 121);
--> 121
SELECT * FROM first_anchor;
--> 3 final|2 final|3 final|NULL|NULL

-- A view made later holds what it would have held.
CREATE VIRTUAL TABLE later USING range_view(s, count(*) AS n, before = 10, after = 2, delay = 5, cutoff = 6, emit = once);
SELECT group_concat(rowid || ':' || n, ' ') FROM once;
--> 1:2 2:3 3:5 4:6 5:7 7:7
SELECT group_concat(rowid || ':' || n, ' ') FROM later;
--> 1:2 2:3 3:5 4:6 5:7 7:7

-- With a delay beyond the cutoff, a range closes first, and shows on release as it stood then.
CREATE VIRTUAL TABLE s2 USING range_stream(t INTEGER, time = t);
CREATE VIRTUAL TABLE slow USING range_view(s2, count(*) AS n, before = 10, delay = 50, cutoff = 0, emit = once);
INSERT INTO s2 VALUES (100), (101), (99);
SELECT count(*) FROM slow;
--> 0
INSERT INTO s2 VALUES (150);
SELECT t, n, _status FROM slow;
--> 100|1|final

-- With the defaults a view equals SQL's window function, whatever the order of arrival.
CREATE VIRTUAL TABLE plain USING range_view(s, count(*) AS n, before = 4, after = 1);
SELECT group_concat(n) FROM plain;
--> 2,3,4,3,4,1,3,3
SELECT group_concat(n) FROM (
  SELECT count(*) OVER (ORDER BY t RANGE BETWEEN 4 PRECEDING AND 1 FOLLOWING) AS n FROM s ORDER BY rowid);
--> 2,3,4,3,4,1,3,3
