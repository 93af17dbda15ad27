-- Durations. The row n microseconds before the newest exists for each n that matters, so the
-- furthest row in the newest row's range shows a duration's exact length, in seconds.
CREATE VIRTUAL TABLE s USING range_stream(at TEXT, back INTEGER, time = at, unit = us);
WITH lengths(us) AS (VALUES (0), (1), (1000), (5e5), (1e6), (6e8), (54e8), (864e8), (6048e8), (12096e8)),
  near(step) AS (VALUES (-1), (0), (1))
INSERT INTO s SELECT 1700000000000000 - CAST(us + step AS INTEGER), us + step FROM lengths, near;
CREATE TABLE spelled(duration TEXT);
CREATE VIEW lengths AS SELECT duration, printf('%.6f', value / 1e6)
  FROM spelled, range_at('s', 'max(back)', 'before = ' || duration, NULL, 1700000000000000);

INSERT INTO spelled VALUES
  ('10 minutes'), ('''10m'''), ('10m'), ('10 MIN'), ('PT10M'), ('pt10m'), ('600 seconds'), ('600s'),
  ('''1h30m'''), ('1h 30m'), ('1 hour 30 minutes'), ('''1.5 hours'''), ('PT1H30M'), ('PT1.5H'),
  ('1 day'), ('24h'), ('P1D'), ('1 week'), ('2 weeks'), ('P2W'), ('14d'), ('1 second'), ('0.5s'),
  ('500 ms'), ('PT0.5S'), ('1 millisecond'), ('1us'), ('1 microsecond'), ('1000 ns'),
  ('1000 nanoseconds'), ('0'), ('0s'), ('unbounded'), ('UNBOUNDED');
SELECT * FROM lengths;
--> 10 minutes|600.000000
--> '10m'|600.000000
--> 10m|600.000000
--> 10 MIN|600.000000
--> PT10M|600.000000
--> pt10m|600.000000
--> 600 seconds|600.000000
--> 600s|600.000000
--> '1h30m'|5400.000000
--> 1h 30m|5400.000000
--> 1 hour 30 minutes|5400.000000
--> '1.5 hours'|5400.000000
--> PT1H30M|5400.000000
--> PT1.5H|5400.000000
--> 1 day|86400.000000
--> 24h|86400.000000
--> P1D|86400.000000
--> 1 week|604800.000000
--> 2 weeks|1209600.000000
--> P2W|1209600.000000
--> 14d|1209600.000000
--> 1 second|1.000000
--> 0.5s|0.500000
--> 500 ms|0.500000
--> PT0.5S|0.500000
--> 1 millisecond|0.001000
--> 1us|0.000001
--> 1 microsecond|0.000001
--> 1000 ns|0.000001
--> 1000 nanoseconds|0.000001
--> 0|0.000000
--> 0s|0.000000
--> unbounded|1209600.000001
--> UNBOUNDED|1209600.000001

-- In CREATE VIRTUAL TABLE, 10m needs quotes, because of SQLite's own tokenizer.
CREATE VIRTUAL TABLE a USING range_view(s, count(*), before = 10 minutes, after = PT10M, delay = '10m');
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 10m);
--> Error: unrecognized token: "10m"

-- Months and years have no fixed length, so only a range's start and a window can be in them.
CREATE VIRTUAL TABLE x USING range_view(s, count(*), after = 1 month);
--> Error: x: after = 1 month: cannot be in months or years, whose length varies; use days
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 1 day, delay = 2 years);
--> Error: x: delay = 2 years: cannot be in months or years, whose length varies; use days
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 1 day, cutoff = P1M);
--> Error: x: cutoff = P1M: cannot be in months or years, whose length varies; use days
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 'start of term');
--> Error: x: before = 'start of term': must be the start of hour, day, week, month, quarter or year
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 3 fortnights);
--> Error: x: before = 3 fortnights: needs a unit after each number: ns, us, ms, s, m, h, d or w
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = soon);
--> Error: x: before = soon: is not a duration such as 10 minutes, '1h30m' or unbounded
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = '-10 minutes');
--> Error: x: before = '-10 minutes': the range is empty; this negative bound needs after = 10 minutes or more

-- On calendar time a bare number says nothing, and a step is a microsecond.
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 600);
--> Error: x: before = 600: a duration on calendar time needs a unit, as in 10 minutes
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 1500 ns);
--> Error: x: before = 1500 ns: is not a whole number of _time steps

-- On a numeric column a bare number is in the column's unit, and words need `unit`.
CREATE VIRTUAL TABLE seconds USING range_stream(t INTEGER, time = t, unit = s);
INSERT INTO seconds VALUES (0), (1), (61);
SELECT group_concat(value) FROM range_over('seconds', 'count(*)', 'before = 60');
--> 1,2,2
SELECT group_concat(value) FROM range_over('seconds', 'count(*)', 'before = 1 minute');
--> 1,2,2
CREATE VIRTUAL TABLE x USING range_view(seconds, count(*), before = 1500 ms);
--> Error: x: before = 1500 ms: is not a whole number of _time steps
CREATE VIRTUAL TABLE x USING range_view(seconds, count(*), before = 1.5);
--> Error: x: before = 1.5: is not a whole number of _time steps
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, grace = 1 minute);
--> Error: x: grace = 1 minute: the time column holds plain numbers; set unit, or give a bare number

CREATE VIRTUAL TABLE fractions USING range_stream(t REAL, time = t, unit = ms);
INSERT INTO fractions VALUES (0.0), (0.1), (1.6);
SELECT group_concat(value) FROM range_over('fractions', 'count(*)', 'before = 1.5');
--> 1,2,2
SELECT group_concat(value) FROM range_over('fractions', 'count(*)', 'before = 1500 us');
--> 1,2,2
CREATE VIRTUAL TABLE x USING range_view(fractions, count(*), before = 0.0001);
--> Error: x: before = 0.0001: is not a whole number of _time steps

-- Decimal lengths are exact: 0.3 - 0.1 reaches 0.2, as it would not in floating point.
CREATE VIRTUAL TABLE depths USING range_stream(t REAL, time = t);
INSERT INTO depths VALUES (0.1), (0.2), (0.3), (0.4);
SELECT group_concat(value) FROM range_over('depths', 'count(*)', 'before = 0.1');
--> 1,2,2,2

-- A length beyond 64 bits reaches everything, rather than wrapping.
SELECT group_concat(value) FROM range_over('seconds', 'count(*)', 'before = 99999999999999999999999');
--> 1,2,3
