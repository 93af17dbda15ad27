-- The relative strength index of one-minute bars, which moves with each trade of the last bar.
.mode column

CREATE VIRTUAL TABLE trades USING range_stream(
  symbol TEXT, at TEXT, price REAL,
  key = symbol, time = at, grace = 5 seconds, retention = 1 hour, max_future = 1 second);

CREATE VIRTUAL TABLE bars USING range_view(trades, every = 1 minute, last(price) AS close);

-- A symbol's first bar has no change, and is left out.
CREATE VIRTUAL TABLE moves USING range_view(bars,
  close - lag(close) AS change, HAVING change IS NOT NULL);

-- Wilder's average over 14 bars weighs the newest by 1/14, as an ema over 27 does.
CREATE VIRTUAL TABLE rsi USING range_view(moves, rows_before = unbounded,
  ema(max(change, 0), 27) AS gain, ema(max(-change, 0), 27) AS loss,
  100 * gain / (gain + loss) AS rsi);

INSERT INTO trades VALUES
  ('ABC', '2024-03-01 14:30:10', 100), ('ABC', '2024-03-01 14:31:10', 101),
  ('ABC', '2024-03-01 14:32:10', 99), ('ABC', '2024-03-01 14:33:10', 102);
SELECT window_start, round(rsi, 1) AS rsi, _status FROM rsi;
--> window_start         rsi    _status
--> -------------------  -----  -------
--> 2024-03-01 14:31:00  100.0  final
--> 2024-03-01 14:32:00  86.7   final
--> 2024-03-01 14:33:00  89.0   open

INSERT INTO trades VALUES ('ABC', '2024-03-01 14:33:40', 95);
SELECT window_start, round(rsi, 1) AS rsi FROM rsi
WHERE symbol = 'ABC' ORDER BY window_start DESC LIMIT 1;
--> window_start         rsi
--> -------------------  ----
--> 2024-03-01 14:33:00  67.3
