-- One-minute bars from trades, and Bollinger bands and MACD from the bars, in the same commit.
.mode column

CREATE VIRTUAL TABLE trades USING range_stream(
  symbol TEXT, at TEXT, price REAL, shares INTEGER,
  key = symbol, time = at, grace = 5 seconds, retention = 1 hour, max_future = 1 second);

CREATE VIRTUAL TABLE bars USING range_view(trades, every = 1 minute,
  first(price) AS open, max(price) AS high, min(price) AS low, last(price) AS close,
  sum(shares) AS volume, sum(price * shares) / sum(shares) AS vwap);

CREATE VIRTUAL TABLE bollinger USING range_view(bars, rows_before = 19,
  avg(close) AS middle,
  middle - 2 * stddev_pop(close) AS lower,
  middle + 2 * stddev_pop(close) AS upper);

-- The signal line is an average of the MACD line, so it takes one more level.
CREATE VIRTUAL TABLE macd_lines USING range_view(bars, rows_before = unbounded,
  ema(close, 12) - ema(close, 26) AS line);
CREATE VIRTUAL TABLE macd USING range_view(macd_lines, rows_before = unbounded,
  line, ema(line, 9) AS signal);

INSERT INTO trades VALUES
  ('ABC', '2024-03-01 14:30:05', 100, 10), ('ABC', '2024-03-01 14:30:20', 103, 10),
  ('ABC', '2024-03-01 14:31:02', 102, 30),
  ('ABC', '2024-03-01 14:30:59', 101, 20),  -- late, but in time to be the close of 14:30
  ('ABC', '2024-03-01 14:31:40', 106, 10), ('ABC', '2024-03-01 14:32:10', 104, 50);

SELECT window_start, open, high, low, close, volume, vwap FROM bars;
--> window_start         open   high   low    close  volume  vwap
--> -------------------  -----  -----  -----  -----  ------  ------
--> 2024-03-01 14:30:00  100.0  103.0  100.0  101.0  40      101.25
--> 2024-03-01 14:31:00  102.0  106.0  102.0  106.0  40      103.0
--> 2024-03-01 14:32:00  104.0  104.0  104.0  104.0  50      104.0

-- The last bar is still forming, and so are its indicators.
SELECT window_start, round(lower, 2) AS lower, round(middle, 2) AS middle, round(upper, 2) AS upper,
  round(line, 4) AS macd, round(signal, 4) AS signal, macd._status
FROM bollinger JOIN macd USING (symbol, window_start);
--> window_start         lower  middle  upper   macd    signal  _status
--> -------------------  -----  ------  ------  ------  ------  -------
--> 2024-03-01 14:30:00  101.0  101.0   101.0   0.0     0.0     final
--> 2024-03-01 14:31:00  98.5   103.5   108.5   0.3989  0.0798  final
--> 2024-03-01 14:32:00  99.56  103.67  107.78  0.5473  0.1733  open
