-- What other stream engines do, as it is written here.

-- Kafka Streams rangeOver by time: one result for each record, from what has arrived by then.
CREATE VIRTUAL TABLE k USING range_stream(key TEXT, t INTEGER, value INTEGER,
  key = key, time = t, grace = 5, require = value, retention = 15);
CREATE VIRTUAL TABLE by_time USING range_view(k, group_concat(value) AS seen,
  before = 10, after = 10, emit = once, oldest_rows = 3);
-- By count, with the time cap that Kafka asks for.
CREATE VIRTUAL TABLE by_count USING range_view(k, group_concat(value) AS seen,
  rows_before = 1, before = 10, rows_after = 1, after = 10, emit = once);
INSERT INTO k VALUES ('a', 10, 1), ('a', 14, 2), ('a', 12, 3), ('a', 8, 4), ('a', 15, NULL), ('a', 16, 5), ('a', 40, 6);
SELECT t, by_time.seen, by_count.seen FROM by_time JOIN by_count USING (t);
--> 10|1|1
--> 14|1,2|1,2
--> 12|1,3,2|1,3,2
--> 16|1,3,2|2,5
--> 40|6|6
SELECT anchor, reason FROM range_dropped('k');
--> 4|late
--> 5|null_value
SELECT group_concat(value) FROM k;
--> 6

-- With no grace, any record behind the clock is dropped.
CREATE VIRTUAL TABLE k0 USING range_stream(t INTEGER, value INTEGER, time = t, grace = 0, require = value, retention = 10);
CREATE VIRTUAL TABLE k0_sum USING range_view(k0, sum(value) AS total, before = 10, emit = once);
INSERT INTO k0 VALUES (10, 1), (10, 2), (9, 4), (20, 8);
SELECT rowid, total FROM k0_sum;
--> 1|1
--> 2|3
--> 4|11

-- A custom Kafka Range, "earlier on the same day": wide bounds, narrowed by a FILTER on the anchor.
CREATE VIRTUAL TABLE sales USING range_stream(at TEXT, amount INTEGER, time = at);
CREATE VIRTUAL TABLE today USING range_view(sales,
  sum(amount) FILTER (WHERE date(at) = date(anchor.at)) AS total, before = 1 day, emit = once);
INSERT INTO sales VALUES ('2024-03-05 09:00', 1), ('2024-03-05 23:00', 2), ('2024-03-06 01:00', 4), ('2024-03-06 08:00', 8);
SELECT group_concat(total) FROM today;
--> 1,3,4,12

-- Pathway common_behavior(delay = 2, cutoff = 5, keep_results = False), as for joins: a row
-- behind the cutoff is ignored altogether, and rows of one batch do not make each other late.
CREATE VIRTUAL TABLE j USING range_stream(t INTEGER, time = t, batch = transaction, grace = 5, retention = 15);
CREATE VIRTUAL TABLE joined USING range_view(j, count(*) AS n, before = 10, delay = 2, keep_results = false);
INSERT INTO j VALUES (20), (11), (17);
SELECT t, n FROM joined;
--> 17|2
INSERT INTO j VALUES (14), (16), (22);
SELECT t, n FROM joined;
--> 20|4
--> 17|3
SELECT anchor, reason FROM range_dropped('j');
--> 4|late

-- Pathway common_behavior(delay = 12, cutoff = 5, keep_results = False), as for windows. Its delay
-- counts from the window's start. A late row misses closed windows, but joins those still open.
CREATE VIRTUAL TABLE w USING range_stream(t INTEGER, time = t, batch = transaction, retention = 15);
CREATE VIRTUAL TABLE windows USING range_view(w, count(*) AS n, before = 10, cutoff = 5, keep_results = false, delay = 2);
INSERT INTO w VALUES (20), (11), (17);
INSERT INTO w VALUES (14), (16), (22);
SELECT t, n FROM windows;
--> 20|5
--> 17|4

-- Pathway exactly_once_behavior(shift = 3), and Flink's OVER with a watermark 3 behind.
CREATE VIRTUAL TABLE f USING range_stream(t INTEGER, time = t);
CREATE TABLE emitted(op, t, n);
CREATE VIRTUAL TABLE once USING range_view(f, count(*) AS n, before = 10, emit = final, cutoff = 3, sink = emitted);
INSERT INTO f VALUES (10);
INSERT INTO f VALUES (13);
SELECT count(*) FROM emitted;
--> 0
INSERT INTO f VALUES (10);
INSERT INTO f VALUES (14);
INSERT INTO f VALUES (9);
INSERT INTO f VALUES (17);
SELECT * FROM emitted;
--> insert|10|2
--> insert|10|2
--> insert|13|4
