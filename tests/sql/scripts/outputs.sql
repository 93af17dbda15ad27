-- Outputs: expressions, the built-in aggregates, and what is refused.
CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, country TEXT, merchant TEXT, amount REAL, time = t);
INSERT INTO s VALUES (1, 'FR', 'bakery', 10), (3, 'FR', 'cafe', 30), (2, 'DE', 'garage', 20), (4, 'US', 'hotel', 50);

-- Inside an aggregate a column is the range row's; outside, or after `anchor.`, the anchor's.
CREATE VIRTUAL TABLE v USING range_view(s,
  count(*) FILTER (WHERE country <> anchor.country) AS abroad,
  round((amount - avg(amount)) / stddev(amount), 3) AS z,
  group_concat(merchant) AS path,
  upper(merchant) || anchor.rowid AS here,
  _time - min(_time) AS span,
  max(rowid) AS newest,
  before = 10, exclude_anchor = true);
SELECT * FROM v;
--> 1|0|NULL|NULL|BAKERY1|NULL|NULL
--> 3|1|2.121|bakery,garage|CAFE2|2|3
--> 2|1|NULL|bakery|GARAGE3|1|1
--> 4|3|3.0|bakery,garage,cafe|HOTEL4|3|3

-- An output needs no aggregate, and one with no AS is named by its text.
CREATE VIRTUAL TABLE bare USING range_view(s, amount, amount * 2, sum( amount ), 'a, b' AS "x ""y""", before = 0);
SELECT name FROM pragma_table_info('bare');
--> t
--> amount
--> amount * 2
--> sum( amount )
--> x "y"
SELECT * FROM bare WHERE rowid = 1;
--> 1|10.0|20.0|10.0|a, b

-- Every built-in, over x = 2, NULL, 4, 4, 10 and y = 1, 9, 2, 3, NULL.
CREATE VIRTUAL TABLE n USING range_stream(t INTEGER, x INTEGER, y INTEGER, time = t);
INSERT INTO n VALUES (1, 2, 1), (2, NULL, 9), (3, 4, 2), (4, 4, 3), (5, 10, NULL);
CREATE TABLE calls(call TEXT);
INSERT INTO calls VALUES ('count(*)'), ('count()'), ('count(x)'), ('count(DISTINCT x)'), ('sum(x)'),
  ('total(x)'), ('avg(x)'), ('min(x)'), ('max(x)'), ('first(y)'), ('last(y)'), ('arg_min(t, x)'),
  ('arg_max(x, y)'), ('arg_max(t, min(x, 4))'), ('round(var_samp(x), 6)'), ('round(variance(x), 6)'),
  ('round(var_pop(x), 6)'), ('round(stddev_samp(x), 6)'), ('round(stddev(x), 6)'),
  ('round(stddev_pop(x), 6)'), ('round(corr(y, x), 6)'), ('round(regr_slope(y, x), 6)'), ('median(x)'),
  ('percentile(x, 75)');
-- The columns are the call, then its value over all five rows, over the first, and over none.
SELECT call, (SELECT value FROM range_at('n', call, 'before = 9', NULL, 5)),
  (SELECT value FROM range_at('n', call, 'before = 9', NULL, 1)),
  (SELECT value FROM range_at('n', call, 'before = 9', NULL, 0)) FROM calls;
--> count(*)|5|1|0
--> count()|5|1|0
--> count(x)|4|1|0
--> count(DISTINCT x)|3|1|0
--> sum(x)|20|2|NULL
--> total(x)|20.0|2.0|0.0
--> avg(x)|5.0|2.0|NULL
--> min(x)|2|2|NULL
--> max(x)|10|2|NULL
--> first(y)|1|1|NULL
--> last(y)|NULL|1|NULL
--> arg_min(t, x)|1|1|NULL
--> arg_max(x, y)|NULL|2|NULL
--> arg_max(t, min(x, 4))|3|1|NULL
--> round(var_samp(x), 6)|12.0|NULL|NULL
--> round(variance(x), 6)|12.0|NULL|NULL
--> round(var_pop(x), 6)|9.0|0.0|NULL
--> round(stddev_samp(x), 6)|3.464102|NULL|NULL
--> round(stddev(x), 6)|3.464102|NULL|NULL
--> round(stddev_pop(x), 6)|3.0|0.0|NULL
--> round(corr(y, x), 6)|0.866025|NULL|NULL
--> round(regr_slope(y, x), 6)|0.75|NULL|NULL
--> median(x)|4.0|2.0|NULL
--> percentile(x, 75)|5.5|2.0|NULL

-- An integer sum is exact, and REAL only while it is outside 64 bits. Spikes leave no trace.
CREATE VIRTUAL TABLE big USING range_stream(t INTEGER, i INTEGER, r REAL, time = t);
INSERT INTO big VALUES (1, 9223372036854775807, 1e300), (2, 1, 1e999), (3, -2, -1e999), (4, 5, 0.25), (5, 6, 0.5), (6, 7, 1);
SELECT iif(typeof(value) = 'real', value = 9223372036854775808.0, value), typeof(value), value2
  FROM range_over('big', 'sum(i), sum(r)', 'rows_before = 2');
--> 9223372036854775807|integer|1.0e+300
--> 1|real|Inf
--> 9223372036854775806|integer|NULL
--> 4|integer|NULL
--> 9|integer|-Inf
--> 18|integer|1.75

-- An output that raises makes its result an error, until the row has left the range.
CREATE VIRTUAL TABLE loose USING range_stream(t INTEGER, x, time = t);
CREATE VIRTUAL TABLE sums USING range_view(loose, sum(x) AS total, count(*) AS n, rows_before = 1);
INSERT INTO loose VALUES (1, '1'), (2, 'two'), (3, 3), (4, '4.5');
SELECT t, total, n, _status FROM sums;
--> 1|1|1|open
--> 2|NULL|NULL|error
--> 3|NULL|NULL|error
--> 4|7.5|2|open
SELECT name, value FROM range_stats('sums') WHERE name IN ('error', 'open') ORDER BY name;
--> error|2
--> open|2
SELECT value LIKE '%two%' FROM range_stats('sums') WHERE name = 'last_error';
--> 1
SELECT count(*) FROM range_over('loose', 'sum(x)', 'rows_before = 1');
--> Error: anchor 2: sum(x): 'two' is not a number
SELECT value FROM range_at('loose', 'avg(x)', 'before = 1', NULL, 3);
--> Error: avg(x): 'two' is not a number

-- A late row that pushes the bad one out of a range mends that result.
INSERT INTO loose VALUES (2, 2);
SELECT total, _status FROM sums WHERE t = 3;
--> 5|open

-- Refused at CREATE.
CREATE VIRTUAL TABLE x USING range_view(s, sum(amuont), before = 1);
--> Error: x: no such column: amuont
CREATE VIRTUAL TABLE x USING range_view(s, sum("amuont"), before = 1);
--> Error: x: no such column: amuont
CREATE VIRTUAL TABLE x USING range_view(s, anchor.amuont AS a, before = 1);
--> Error: x: no such column: anchor.amuont
CREATE VIRTUAL TABLE x USING range_view(s, avrg(amount), before = 1);
--> Error: x: no such function: avrg
CREATE VIRTUAL TABLE x USING range_view(s, mean(amount), every = 9);
--> Error: x: no such function: mean
CREATE VIRTUAL TABLE x USING range_view(s, range(amount) / count(*), gap = 9);
--> Error: x: no such function: range
CREATE VIRTUAL TABLE x USING range_view(s, group_concat(amount, 1, 2), every = 9);
--> Error: x: wrong number of arguments to function group_concat()
CREATE VIRTUAL TABLE x USING range_view(s, abs(amount), every = 9);
--> Error: x: no such column: amount; outside an aggregate, a window has only its key, window_start and window_end; write last(amount) or the like
CREATE VIRTUAL TABLE x USING range_view(s, sum(amount) +, before = 1);
--> Error: x: near ")": syntax error
CREATE VIRTUAL TABLE x USING range_view(s, sum(amount, t), before = 1);
--> Error: x: wrong number of arguments to function sum()
CREATE VIRTUAL TABLE x USING range_view(s, arg_max(amount), before = 1);
--> Error: x: wrong number of arguments to function arg_max()
CREATE VIRTUAL TABLE x USING range_view(s, sum(*), before = 1);
--> Error: x: wrong number of arguments to function sum()
CREATE VIRTUAL TABLE x USING range_view(s, sum(max(amount)), before = 1);
--> Error: x: misuse of aggregate max(): aggregates do not nest
CREATE VIRTUAL TABLE x USING range_view(s, count(*) FILTER (WHERE amount > avg(amount)), before = 1);
--> Error: x: misuse of aggregate avg(): aggregates do not nest
CREATE VIRTUAL TABLE x USING range_view(s, abs(amount) FILTER (WHERE t > 1), before = 1);
--> Error: x: FILTER may not be used with non-aggregate abs()
CREATE VIRTUAL TABLE x USING range_view(s, percentile(amount, 101), before = 1);
--> Error: x: percentile(): the percentage must be a number from 0 to 100, not 101
CREATE VIRTUAL TABLE x USING range_view(s, percentile(amount, t), before = 1);
--> Error: x: percentile(): the percentage cannot depend on the range's rows
CREATE VIRTUAL TABLE x USING range_view(s, (SELECT count(*) FROM calls) AS a, before = 1);
--> Error: x: an expression here cannot have a subquery
CREATE VIRTUAL TABLE x USING range_view(s, sum((VALUES (1))) AS a, before = 1);
--> Error: x: an expression here cannot have a subquery
CREATE VIRTUAL TABLE x USING range_view(s, count(*) FILTER (WHERE merchant IN calls), before = 1);
--> Error: x: an expression here cannot have a subquery
CREATE VIRTUAL TABLE x USING range_view(s, sum(amount * ?1), before = 1);
--> Error: x: an expression here cannot have a parameter
CREATE VIRTUAL TABLE x USING range_view(s, sum(amount) * :rate, before = 1);
--> Error: x: an expression here cannot have a parameter
CREATE VIRTUAL TABLE x USING range_view(s, sum(amount) OVER (), before = 1);
--> Error: x: OVER needs a range, such as OVER (before = 1 hour), OVER (ROWS 9 PRECEDING) or OVER (RANGE UNBOUNDED PRECEDING)
CREATE VIRTUAL TABLE x USING range_view(s, *, before = 1);
--> Error: x: near "*": syntax error
SELECT * FROM range_over('s', '1; DROP TABLE calls', 'before = 1');
--> Error: an expression here cannot have a semicolon
SELECT * FROM range_over('s', 'sum(amount) FROM calls', 'before = 1');
--> Error: near "FROM": syntax error
SELECT * FROM range_over('s', 'sum(amount', 'before = 1');
--> Error: a ( is never closed

-- The built-ins exist only inside outputs.
SELECT arg_max(1, 2);
--> Error: no such function: arg_max
SELECT sum('two');
--> 0.0
