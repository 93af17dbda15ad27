-- The history of streams.db, which the small build of version 0.2.0 wrote, so that it has many
-- blocks and runs. contents.txt is what that version read from it. The tests pin their hashes.
PRAGMA page_size = 512;

CREATE TABLE n(i INTEGER PRIMARY KEY);
WITH RECURSIVE series(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM series WHERE i < 90)
INSERT INTO n SELECT i FROM series;

-- Corrections, expiry, a composite unique value, and every kind of view.
CREATE VIRTUAL TABLE trades USING range_stream(price REAL, venue TEXT, seq INTEGER, t INTEGER,
  symbol TEXT, desk INTEGER, key = symbol, time = t, unique = (venue, seq), grace = 8,
  retention = 40, nulls = ('none', -1));
CREATE VIRTUAL TABLE quotes USING range_stream(symbol TEXT, t INTEGER, bid REAL,
  key = symbol, time = t, grace = 4, key_lag = 2);
CREATE VIRTUAL TABLE bars USING range_stream(window_start INTEGER, high REAL, time = window_start);
CREATE TABLE changes(op, desk, seq, total);

CREATE VIRTUAL TABLE by_desk USING range_view(trades, key = desk,
  sum(price) OVER (before = 10) AS total, max(price) OVER (before = 12, after = -4) AS earlier,
  lag(price) OVER (before = 9) AS previous, sink = changes, sink_order = time);
CREATE VIRTUAL TABLE means USING range_view(trades, count(price) AS n, sum(price) AS total,
  avg(price) AS mean, before = 20);
CREATE VIRTUAL TABLE sizes USING range_view(trades, sum(seq * seq * seq) AS whole,
  sum(price * seq * seq * seq) AS cents, group_concat(venue, ' / ') AS venues, before = 20);
CREATE VIRTUAL TABLE delayed USING range_view(trades, mode(desk) AS usual, top_k(venue, 2) AS top,
  before = 6, after = 2, delay = 5);
CREATE VIRTUAL TABLE hops USING range_view(trades, count(*) AS n, increase(price) AS growth,
  every = 10, size = 20, origin = 3, cutoff = 2);
CREATE VIRTUAL TABLE bursts USING range_view(trades, count(*) AS n, gap = 2, size = 12, cutoff = 3);
CREATE VIRTUAL TABLE highs USING range_view(trades, max(price) AS high, key = (), every = 5,
  emit = final, keep_results = false, sink = bars);
CREATE VIRTUAL TABLE rollup USING range_view(bars, max(high) AS high, every = 20);
CREATE VIRTUAL TABLE slippage USING range_view(trades, from = quotes, price - last(bid) AS over_bid,
  before = 6, after = 1, cutoff = 1, delay = 2);

CREATE VIEW trade AS
SELECT i, i * 7 % 11 + 0.25 AS price, substr('xy', i % 2 + 1, 1) AS venue, i / 2 AS seq,
  i - 6 * (i % 7 = 0) AS t, substr('aabab', i % 5 + 1, 1) AS symbol,
  iif(i % 9, i % 3, 'none') AS desk
FROM n;

INSERT INTO quotes SELECT symbol, i, price - 0.5 FROM trade WHERE i % 3 = 0 AND i <= 55;
INSERT INTO trades SELECT price, venue, seq, t, symbol, desk FROM trade WHERE i <= 30;
UPDATE trades SET price = price + 100 WHERE t IN (5, 26, 29);
DELETE FROM trades WHERE t IN (10, 27);
INSERT INTO trades SELECT price, venue, seq, t, symbol, desk FROM trade WHERE i BETWEEN 31 AND 60;
UPDATE trades SET desk = 7 WHERE t IN (40, 58);
UPDATE trades SET t = 54 WHERE t = 59;
REPLACE INTO trades SELECT 50, venue, seq, t, symbol, -1 FROM trade WHERE i = 55;
DELETE FROM trades WHERE t IN (33, 53);
INSERT INTO quotes VALUES ('a', 50, 3);
UPDATE quotes SET bid = 0 WHERE t = 54;
SELECT range_alter('trades', 'add note TEXT');
UPDATE trades SET note = 'checked' WHERE t = 57;

-- A table that is followed, with local times across a change of the clocks.
CREATE TABLE orders(id INTEGER PRIMARY KEY, at TEXT, amount INTEGER);
INSERT INTO orders VALUES
  (1, '2024-10-26 23:00', 5), (2, '2024-10-27 02:30', 7), (3, 'soon', 1), (4, '2024-09-30', 2);
CREATE VIRTUAL TABLE sales USING range_stream(source = orders, time = at,
  time_zone = 'Europe/Paris', repeated_hour = later);
CREATE VIRTUAL TABLE days USING range_view(sales, sum(amount) AS total, every = 1 day);
CREATE VIRTUAL TABLE months USING range_view(sales, sum(amount) AS total, every = 1 month);
UPDATE orders SET at = '2024-10-27 23:30' WHERE id = 3;
DELETE FROM orders WHERE id = 1;

-- A rewind, and then a flush, which closes and removes a window early.
CREATE VIRTUAL TABLE pings USING range_stream(t INTEGER, time = t, grace = 2);
CREATE VIRTUAL TABLE spells USING range_view(pings, count(*) AS n, every = 10, keep_results = false);
INSERT INTO pings VALUES (1), (12), (5000);
SELECT range_rewind('pings', 13);
SELECT range_flush('pings');

-- A join that has lost its other stream.
CREATE VIRTUAL TABLE gone USING range_stream(t INTEGER, time = t, grace = 3);
CREATE VIRTUAL TABLE orphan USING range_view(pings, from = gone, count(*) AS n, before = 5);
INSERT INTO gone VALUES (0), (9);
DROP TABLE gone;

VACUUM;
