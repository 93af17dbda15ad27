-- The aggregates that take a constant or depend on the time column, and mode and top_k.
CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, x REAL, n INTEGER, time = t);
INSERT INTO s VALUES (0, 10, 10), (5, 0, 0), (7, NULL, NULL), (15, 4, 4), (20, 4, 4);

SELECT round(value * 27, 9), value2, value3, value4, value5, value6 FROM range_at('s',
  'ewma(x, 5), ema(x, 3), time_avg(x), increase(x), increase(n), rate(x)', 'before = 99', NULL, 20);
--> 106.0|4.25|3.5|4.0|4|0.2
SELECT round(value, 12), round(value2, 12), round(value3, 12), round(value4, 12), round(value5, 12) FROM range_at('s',
  'covar_pop(x, t), covar_samp(x, t), regr_intercept(x, t), skewness(x), kurtosis(x)', 'before = 99', NULL, 20);
--> -10.0|-13.333333333333|6.1|0.713340073636|1.785467128028

-- One value, and none but the one that is held.
SELECT json FROM (VALUES (0), (7)), range_at('s', 'ewma(x, 5) AS w, ema(x, 3) AS e, time_avg(x) AS t,
  increase(n) AS i, rate(x) AS r, covar_pop(x, t) AS c, mode(x) AS m, top_k(x, 2) AS k', 'before = 0', NULL, column1);
--> {"w":10.0,"e":10.0,"t":10.0,"i":0,"r":null,"c":0.0,"m":10.0,"k":[[10.0,1]]}
--> {"w":null,"e":null,"t":0.0,"i":0,"r":null,"c":null,"m":null,"k":[]}

-- A weighted mean of equal values is exactly that value.
SELECT count(*) FROM range_over('s', 'ewma(0.1, 7), ema(0.1, 9), time_avg(0.1)', 'before = 99')
WHERE value = 0.1 AND value2 = 0.1 AND value3 = 0.1;
--> 5

-- A rate is per second, and a half-life is a duration, whatever the time column counts.
CREATE TABLE meter(at TEXT, ms INTEGER, seconds REAL, x INTEGER);
INSERT INTO meter VALUES ('2024-03-01 12:00:00', 0, 0.5, 30), ('2024-03-01 12:01:00', 60000, 60.5, 60);
SELECT value, round(value2, 9) FROM (VALUES
  ('time = at', '''1 minute'''), ('time = at', '1 minute'), ('time = at', '1m'), ('time = at', '''PT1M'''),
  ('time = ms, unit = ms', '''60 s'''), ('time = ms, unit = ms', '60 * 1000'),
  ('time = seconds, unit = s', '60.0'), ('time = seconds', '60'), ('time = ms', '''60000''')),
  range_over('meter', 'rate(x), ewma(x, ' || column2 || ')', column1 || ', rows_before = 1')
WHERE anchor = 2;
--> 0.5|50.0
--> 0.5|50.0
--> 0.5|50.0
--> 0.5|50.0
--> 0.5|50.0
--> 0.5|50.0
--> 0.5|50.0
--> 0.5|50.0
--> 0.0005|50.0

-- A constant that makes no sense is refused when the view is made.
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, 0), before = 9);
--> Error: v: ewma(): the half-life must be a constant, finite duration above 0, as in ewma(x, 300), not 0
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, unbounded), before = 9);
--> Error: v: ewma(): the half-life must be a constant, finite duration above 0, as in ewma(x, 300), not unbounded
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, -5), before = 9);
--> Error: v: ewma(): the half-life -5: must not be negative
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, 2.5), before = 9);
--> Error: v: ewma(): the half-life 2.5: is not a whole number of _time steps
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, NULL), before = 9);
--> Error: v: ewma(): the half-life NULL: is not a duration such as 10 minutes, '1h30m' or unbounded
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, n), before = 9);
--> Error: v: ewma(): the half-life must be a constant, finite duration above 0, as in ewma(x, 300), not n
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x, '5 minutes'), before = 9);
--> Error: v: ewma(): the half-life '5 minutes': the time column holds plain numbers; set unit, or give a bare number
SELECT * FROM range_over('meter', 'ewma(x, 5)', 'time = at, before = 1h');
--> Error: ewma(): the half-life 5: a duration on calendar time needs a unit, as in 10 minutes
SELECT * FROM range_over('meter', 'ewma(x, ''0s'')', 'time = at, before = 1h');
--> Error: ewma(): the half-life must be a constant, finite duration above 0, as in ewma(x, '5 minutes'), not '0s'
CREATE VIRTUAL TABLE v USING range_view(s, ewma(x), before = 9);
--> Error: v: wrong number of arguments to function ewma()
CREATE VIRTUAL TABLE v USING range_view(s, ema(x, 0.1), before = 9);
--> Error: v: ema(): the span must be a constant from 1 to 1e15, as in ema(x, 20), not 0.1
CREATE VIRTUAL TABLE v USING range_view(s, ema(x, anchor.n), before = 9);
--> Error: v: ema(): the span must be a constant from 1 to 1e15, as in ema(x, 20), not anchor.n
CREATE VIRTUAL TABLE v USING range_view(s, top_k(x, 0), before = 9);
--> Error: v: top_k(): k must be a constant whole number from 1, as in top_k(x, 3), not 0
CREATE VIRTUAL TABLE v USING range_view(s, top_k(x, 1.5), before = 9);
--> Error: v: top_k(): k must be a constant whole number from 1, as in top_k(x, 3), not 1.5
CREATE VIRTUAL TABLE v USING range_view(s, mode(DISTINCT x), before = 9);
--> Error: v: mode() does not take DISTINCT
CREATE VIRTUAL TABLE v USING range_view(s, mode(x COLLATE uint), before = 9);
--> Error: v: mode() takes one collation, of BINARY, NOCASE and RTRIM

-- mode and top_k count equal values together, and give a spelling that is still in the range.
CREATE VIRTUAL TABLE words USING range_stream(t INTEGER, word TEXT COLLATE NOCASE, anything, time = t);
CREATE VIRTUAL TABLE usual USING range_view(words, mode(word), top_k(word, 9), mode(word COLLATE BINARY),
  top_k(anything, 2), top_k(word, 1) ->> '$[0][1]', rows_before = 2);
INSERT INTO words VALUES (1, 'B', 1), (2, 'b', 1.0), (3, 'a"', 1.0), (4, 'b', x'00ff'), (5, 'B', 'one');
SELECT * FROM usual;
--> 1|B|[["B",1]]|B|[[1,1]]|1
--> 2|B|[["B",2]]|B|[[1,2]]|2
--> 3|B|[["B",2],["a\"",1]]|B|[[1,3]]|2
--> 4|b|[["b",2],["a\"",1]]|b|[[1.0,2],["x'00ff'",1]]|2
--> 5|B|[["B",2],["a\"",1]]|B|[[1.0,1],["one",1]]|2
SELECT * FROM range_over('words', 'rate(word)', 'before = 9');
--> Error: anchor 1: rate(word): 'B' is not a number
