-- An as-of join: each trade with the latest quote at or before it, if that is not stale.
.mode column

CREATE VIRTUAL TABLE quotes USING range_stream(
  symbol TEXT, ms INTEGER, bid REAL, ask REAL,
  key = symbol, time = ms, unit = ms);

INSERT INTO quotes VALUES
  ('ABC', 1000, 10.0, 10.5), ('XYZ', 1200, 99.0, 99.5),
  ('ABC', 2000, 10.5, 11.0), ('ABC', 1500, 10.25, 10.75);

CREATE TABLE trades(symbol TEXT, ms INTEGER, price REAL);
INSERT INTO trades VALUES ('ABC', 1700, 10.75), ('ABC', 2000, 10.5), ('XYZ', 9000, 98.0);

SELECT symbol, ms, price, value AS bid, value2 AS ask, value3 AS age_ms
FROM trades, range_at('quotes',
  'last(bid), last(ask), ms - last(ms)',
  'rows_before = 1, before = 5 seconds',
  symbol, ms);
--> symbol  ms    price  bid    ask    age_ms
--> ------  ----  -----  -----  -----  ------
--> ABC     1700  10.75  10.25  10.75  200
--> ABC     2000  10.5   10.5   11.0   0
--> XYZ     9000  98.0
