-- Every kind of view under every kind of correction, with the brute-force answers as plain SQL.
-- The tests in Python and the sweeps in C share it.
--
-- An insert into `step` adds one row to `truth` and may correct a recent one. Triggers pass each
-- change on to the streams, so whatever a fault does to a statement, SQLite itself says what counts.
-- No change is further behind the clock than the grace, so none meets a result that is frozen.
CREATE TABLE ledger(steps, dice, clock);
INSERT INTO ledger VALUES (0, 1, 0);
CREATE TABLE numbers(n INTEGER PRIMARY KEY);
WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series LIMIT 300)
INSERT INTO numbers SELECT n FROM series;
CREATE TABLE truth(id INTEGER PRIMARY KEY, k INTEGER, t INTEGER, shop INTEGER, v INTEGER);
CREATE INDEX truth_by_time ON truth(t);
CREATE TABLE changes(op, anchor, id, shop, total);
CREATE TABLE visit_changes(op, anchor, k, window_start, total);

CREATE VIRTUAL TABLE events USING range_stream(id INTEGER, k INTEGER, t INTEGER, shop INTEGER,
  v INTEGER, key = k, time = t, unique = id, grace = 10, retention = 45);
CREATE VIRTUAL TABLE quotes USING range_stream(id INTEGER, k INTEGER, t INTEGER, spare, v INTEGER,
  key = k, time = t, unique = id, grace = 10, retention = 45);
CREATE VIRTUAL TABLE bars USING range_stream(k INTEGER, window_start INTEGER, total INTEGER,
  key = k, time = window_start);

CREATE VIRTUAL TABLE by_shop USING range_view(events, key = shop, sink = changes,
  sum(v) OVER (before = 15, after = 2) AS total, max(v) OVER (before = 9, after = -3) AS high);
CREATE VIRTUAL TABLE deferred USING range_view(events, sum(v) AS total, count(DISTINCT shop) AS n,
  before = 12, after = 3, delay = 6);
CREATE VIRTUAL TABLE hops USING range_view(events, sum(v) AS total, max(v) AS high, key = shop,
  every = 6, size = 12, origin = 0, fill = 7);
CREATE VIRTUAL TABLE visits USING range_view(events, sum(v) AS total, gap = 2, size = 20,
  sink = visit_changes);
CREATE VIRTUAL TABLE closed USING range_view(events, sum(v) AS total, every = 5, emit = final,
  sink = bars);
CREATE VIRTUAL TABLE rollup USING range_view(bars, sum(total) AS total, key = (), every = 20);
CREATE VIRTUAL TABLE joined USING range_view(events, from = quotes, v - max(v) AS spread,
  count(*) AS n, before = 14, after = 2);

CREATE VIRTUAL TABLE picked USING range_view(events, WHERE v % 4, count(*) AS n, every = 8,
  range_estimate(distinct_sketch(v)) + n AS both, quantile_sketch(shop) AS shops, HAVING n > 1);

CREATE VIRTUAL TABLE tens USING range_view(events, sum(v) AS total, every = 10, keep_results = 30);
CREATE VIRTUAL TABLE twenties USING range_view(tens, sum(total) AS total, key = (), every = 20);
CREATE VIRTUAL TABLE trend USING range_view(twenties, sum(total) AS pair, before = 20, emit = final);
CREATE VIRTUAL TABLE on_join USING range_view(joined, sum(n) AS n, every = 25);

CREATE VIRTUAL TABLE carried USING range_view(events, lag(v) AS previous,
  latest(t) FILTER (WHERE v % 40 = 0) AS rare, before = 2);

-- range_alter replaces `low`, and old results are corrected as `amends` says: with NULL, deleted.
CREATE TABLE amends(start INTEGER PRIMARY KEY, total);
CREATE TABLE archive_changes(op, anchor, window_start, total);
CREATE VIRTUAL TABLE archive USING range_view(events, min(v) AS low, sum(v) AS total, key = (),
  every = 5, sink = archive_changes);
CREATE VIRTUAL TABLE on_archive USING range_view(archive, sum(total) AS total, every = 50);
CREATE TRIGGER amended AFTER INSERT ON amends BEGIN
  UPDATE archive SET total = new.total WHERE _time = new.start AND new.total NOTNULL;
  DELETE FROM archive WHERE _time = new.start AND new.total ISNULL;
END;

CREATE VIRTUAL TABLE followed USING range_stream(source = truth, key = shop, time = t);
CREATE VIRTUAL TABLE shop_days USING range_view(followed, sum(v) AS total, every = 30);

CREATE TRIGGER added AFTER INSERT ON truth BEGIN
  UPDATE ledger SET clock = max(clock, new.t);
  INSERT INTO events VALUES (new.id, new.k, new.t, new.shop, new.v);
  INSERT INTO quotes(id, k, t, v) SELECT new.id, new.k, new.t, new.v WHERE new.id % 2;
END;
CREATE TRIGGER changed AFTER UPDATE ON truth BEGIN
  UPDATE events SET k = new.k, t = new.t, shop = new.shop, v = new.v WHERE id = new.id;
  REPLACE INTO quotes(id, k, t, v) SELECT new.id, new.k, new.t, new.v WHERE new.id % 2;
END;
CREATE TRIGGER removed AFTER DELETE ON truth BEGIN
  DELETE FROM events WHERE id = old.id;
  DELETE FROM quotes WHERE id = old.id;
END;

-- Each key is absent for four steps of time in twelve, which keeps sessions within their size.
CREATE VIEW roll AS
SELECT steps AS id, (t / 4 + 1 + dice / 7 % 2) % 3 AS k, t, nullif(dice / 31 % 3, 2) AS shop,
  dice / 97 % 1000 AS v, steps - 1 - dice / 1009 % 6 AS target, dice / 5003 % 8 AS action, clock
FROM (SELECT *, 10 + steps - iif(dice / 13 % 4, 0, dice / 53 % 7) AS t FROM ledger);

-- For range_backfill: rows far behind the grace, of a key that no join meets.
CREATE VIEW history AS SELECT -steps * 4 - n AS id, 9 AS k, clock - 20 - n AS t, n AS v
FROM ledger, numbers WHERE n <= 4;

-- Another salt gives another history.
CREATE VIEW step(salt) AS SELECT NULL;
CREATE TRIGGER stepping INSTEAD OF INSERT ON step BEGIN
  UPDATE ledger SET steps = steps + 1, dice = (dice * 48271 + new.salt + 11) % 2147483647;
  INSERT INTO truth SELECT id, k, t, shop, v FROM roll;
  UPDATE truth SET (shop, v) = (SELECT shop, v + 1 FROM roll)
  WHERE id = (SELECT target FROM roll WHERE action < 2) AND t > (SELECT clock - 10 FROM ledger);
  UPDATE truth SET (k, t) = (SELECT k, t FROM roll)
  WHERE id = (SELECT target FROM roll WHERE action = 2) AND t > (SELECT clock - 10 FROM ledger);
  DELETE FROM truth
  WHERE id = (SELECT target FROM roll WHERE action = 3) AND t > (SELECT clock - 10 FROM ledger);
  INSERT INTO amends SELECT (clock - 50) / 5 * 5, iif(v % 3, v, NULL) FROM roll
  WHERE action = 4 AND clock > 50 AND (clock - 50) / 5 * 5 NOT IN (SELECT start FROM amends);
END;

-- Each pair of queries must give the same rows. Sinks catch up only at a commit.
CREATE TABLE checks(needs_commit, found, expected);
INSERT INTO checks VALUES
(0, 'SELECT * FROM events', 'SELECT truth.* FROM truth, ledger WHERE t >= clock - 45'),
(0, 'SELECT * FROM events WHERE k IN (0, 1, 2)',
  'SELECT truth.* FROM truth, ledger WHERE t >= clock - 45'),
(0, 'SELECT value FROM range_stats(''events'') WHERE name = ''retained''',
  'SELECT count(*) FROM truth, ledger WHERE t >= clock - 45'),
(0, 'SELECT id, shop, total, high FROM by_shop',
  'SELECT a.id, a.shop, sum(b.v), max(b.v) FILTER (WHERE b.t BETWEEN a.t - 9 AND a.t - 3)
   FROM truth a JOIN truth b ON b.shop = a.shop AND b.t BETWEEN a.t - 15 AND a.t + 2 GROUP BY 1'),
(0, 'SELECT id FROM by_shop WHERE shop = 1', 'SELECT id FROM truth WHERE shop = 1'),
(0, 'SELECT id, total, n FROM deferred',
  'SELECT a.id, sum(b.v), count(DISTINCT b.shop)
   FROM truth a JOIN truth b ON b.k = a.k AND b.t BETWEEN a.t - 12 AND a.t + 3
   WHERE a.t + 6 <= (SELECT clock FROM ledger) GROUP BY 1'),
(0, 'SELECT shop, window_start, total, high FROM hops',
  'SELECT shop, start, sum(v) FILTER (WHERE start <= t), max(v) FILTER (WHERE start <= t)
   FROM (SELECT *, (t / 6 + 3 - n) * 6 AS start FROM truth, numbers, ledger WHERE n <= 4)
   WHERE start <= min(t + 7, clock) AND shop NOTNULL GROUP BY 1, 2'),
(0, 'SELECT k, window_start, window_end, total FROM visits',
  'SELECT k, min(t), max(t), sum(v) FROM (
     SELECT *, total(pause > 2) OVER (PARTITION BY k ORDER BY t) AS visit FROM (
       SELECT *, t - lag(t) OVER (PARTITION BY k ORDER BY t) AS pause FROM truth))
   GROUP BY k, visit'),
(0, 'SELECT k, window_start, total FROM closed',
  'SELECT k, t / 5 * 5, sum(v) FROM truth, ledger WHERE t / 5 * 5 + 15 <= clock GROUP BY 1, 2'),
(0, 'SELECT id, spread, n FROM joined',
  'SELECT a.id, a.v - max(b.v), count(b.v) FROM truth a
   LEFT JOIN truth b ON b.k = a.k AND b.id % 2 AND b.t BETWEEN a.t - 14 AND a.t + 2 GROUP BY 1'),
(0, 'SELECT k, window_start, both, range_estimate(range_merge(shops), 100) FROM picked GROUP BY 1, 2',
  'SELECT k, t / 8 * 8, count(DISTINCT v) + count(*), max(shop * 1.0) FROM truth WHERE v % 4
   GROUP BY 1, 2 HAVING count(*) > 1'),
(0, 'SELECT window_start, total FROM twenties', 'SELECT t / 20 * 20, sum(v) FROM truth GROUP BY 1'),
(0, 'SELECT window_start, pair FROM trend',
  'SELECT a.window_start, sum(b.total) FROM twenties a JOIN twenties b
   ON b._time BETWEEN a._time - 20 AND a._time WHERE a._time + 30 <= (SELECT clock FROM ledger)
   GROUP BY 1'),
(0, 'SELECT k, window_start, n FROM on_join', 'SELECT k, t / 25 * 25, sum(n) FROM joined GROUP BY 1, 2'),
(0, 'SELECT k, t, rare FROM carried',
  'SELECT k, t, (SELECT max(t) FROM truth b WHERE b.k = a.k AND b.t <= a.t AND v % 40 = 0)
   FROM truth a'),
(0, 'SELECT window_start, total, low * (_time >= clock - 45 OR NULL) FROM archive, ledger',
  'SELECT t / 5 * 5, coalesce(total, sum(v)), min(v) * (t / 5 * 5 >= clock - 45 OR NULL)
   FROM truth LEFT JOIN amends ON start = t / 5 * 5, ledger WHERE start ISNULL OR total NOTNULL
   GROUP BY 1'),
(0, 'SELECT window_start, total FROM on_archive',
  'SELECT _time / 50 * 50, sum(total) FROM archive GROUP BY 1'),
(1, 'SELECT window_start, total FROM (SELECT *, max(rowid) FROM archive_changes GROUP BY anchor)
     WHERE op <> ''delete''', 'SELECT window_start, total FROM archive'),
(0, 'SELECT shop, window_start, total FROM shop_days',
  'SELECT shop, t / 30 * 30, sum(v) FROM truth WHERE shop NOTNULL GROUP BY 1, 2'),
(0, 'SELECT range_check(''events''), range_check(''quotes''), range_check(''bars''),
       range_check(''followed'')',
  'SELECT ''ok'', ''ok'', ''ok'', ''ok'''),
(1, 'SELECT * FROM bars', 'SELECT k, window_start, total FROM closed'),
(1, 'SELECT window_start, total FROM rollup',
  'SELECT window_start / 20 * 20, sum(total) FROM closed GROUP BY 1'),
(1, 'SELECT id, shop, total, balance FROM (
       SELECT *, max(rowid), sum(op = ''insert'') - sum(op = ''delete'') AS balance
       FROM changes GROUP BY anchor) WHERE balance OR op <> ''delete''',
  'SELECT id, shop, total, 1 FROM by_shop'),
(1, 'SELECT k, window_start, total, balance FROM (
       SELECT *, max(rowid), sum(op = ''insert'') - sum(op = ''delete'') AS balance
       FROM visit_changes GROUP BY anchor) WHERE balance OR op <> ''delete''',
  'SELECT k, window_start, total, 1 FROM visits');
