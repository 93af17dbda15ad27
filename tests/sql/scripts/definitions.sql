-- How a definition is written, for streams and views alike.

-- Any order, any letter case, and any of SQL's quotes.
CREATE VIRTUAL TABLE s USING range_stream(
  TIME = "AT", Key = 'card', card text, BATCH = Row, at Integer, "the amount" REAL, Grace = '5');
CREATE VIRTUAL TABLE v USING range_view(S,
  BEFORE = "10", SUM([The Amount]) as total, Exclude_Anchor = FALSE, EMIT = 'Updates', Count(*));
INSERT INTO s VALUES ('a', 1, 2.5), ('a', 11, 1), ('a', 5, 1);
SELECT * FROM v;
--> a|1|2.5|1
--> a|11|3.5|2
SELECT group_concat(name) FROM pragma_table_info('v');
--> card,at,total,Count(*)

-- Comments and commas inside quotes and parentheses do not split items.
CREATE VIRTUAL TABLE odd USING range_stream(
  "a,b" TEXT, -- a comment, with a comma
  price DECIMAL(10, 2), /* another, here */ t INTEGER, time = t);
SELECT name FROM pragma_table_info('odd');
--> a,b
--> price
--> t

-- A column may be named like an option.
CREATE VIRTUAL TABLE named USING range_stream(key TEXT, time INTEGER, unit TEXT, key = key, time = time);
INSERT INTO named VALUES ('a', 1, 'kg');
SELECT * FROM named;
--> a|1|kg

-- Unknown options, near misses and repeats.
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, colour = red);
--> Error: x: unknown option colour
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, retension = 5);
--> Error: x: unknown option retension; did you mean retention?
CREATE VIRTUAL TABLE x USING range_view(s, count(*), befor = 5);
--> Error: x: unknown option befor; did you mean before?
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, cut_off = 5);
--> Error: x: unknown option cut_off; did you mean cutoff?
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, grace = 1, GRACE = 1);
--> Error: x: option grace is repeated
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, before = 6);
--> Error: x: option before is repeated

-- An option in the wrong place.
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, before = 5);
--> Error: x: before is not an option of a stream; set it on a view
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, grace = 5);
--> Error: x: grace is not an option of a view; set it on the stream

-- Values that an option does not take.
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, unit = hours);
--> Error: x: unit = hours: must be one of s | ms | us | ns | julian | excel
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, batch = 100);
--> Error: x: batch = 100: must be one of row | transaction
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, on_drop = ignore);
--> Error: x: on_drop = ignore: must be one of record | error
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, buffer = '/tmp/buffer');
--> Error: x: buffer = '/tmp/buffer': must be one of file | memory
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, keep_dropped = 1.5);
--> Error: x: keep_dropped = 1.5: must be a whole number or unbounded
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, grace = );
--> Error: x: option grace has no value
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, exclude_anchor = yes);
--> Error: x: exclude_anchor = yes: must be one of false | true
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, emit = sometimes);
--> Error: x: emit = sometimes: must be one of updates | once | final
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, bounds = '<>');
--> Error: x: bounds = '<>': must be one of [] | (] | [) | ()

-- Negative bounds.
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = -5);
--> Error: x: before = -5: the range is empty; this negative bound needs after = 5 or more
CREATE VIRTUAL TABLE x USING range_view(s, count(*), after = '-5');
--> Error: x: after = '-5': the range is empty; this negative bound needs before = 5 or more
CREATE VIRTUAL TABLE x USING range_view(s, count(*), rows_before = -1);
--> Error: x: rows_before = -1: the range is empty; this negative bound needs rows_after = 1 or more
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, delay = -1);
--> Error: x: delay = -1: must not be negative
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, grace = -1);
--> Error: x: grace = -1: must not be negative
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, keep_dropped = -1);
--> Error: x: keep_dropped = -1: must not be negative

-- `x = y` is an option unless it has AS.
CREATE VIRTUAL TABLE x USING range_view(s, count(*), card = 'a', before = 5);
--> Error: x: unknown option card; if it starts an output, add AS name
CREATE VIRTUAL TABLE equal USING range_view(s, card = 'a' AS is_a, count(*) = 2 AS two, before = 10);
SELECT is_a, two FROM equal;
--> 1|0
--> 1|1

-- Column names.
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, fare, FARE, time = t);
--> Error: x: duplicate column name: FARE
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, op, time = t);
--> Error: x: the column name op is reserved for sinks
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, Anchor, time = t);
--> Error: x: the column name Anchor is reserved for sinks
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, _id, time = t);
--> Error: x: the column name _id must not start with _
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS n, min(at) AS N, before = 5);
--> Error: x: duplicate column name: N; give the output another with AS
CREATE VIRTUAL TABLE x USING range_view(s, count(*), count(*), before = 5);
--> Error: x: duplicate column name: count(*); give the output another with AS
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS card, before = 5);
--> Error: x: duplicate column name: card; give the output another with AS
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS op, before = 5);
--> Error: x: the column name op is reserved for sinks; give the output another with AS
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS anchor, before = 5);
--> Error: x: the column name anchor is reserved for sinks; give the output another with AS
CREATE VIRTUAL TABLE x USING range_view(s, count(*) AS _n, before = 5);
--> Error: x: the column name _n must not start with _; give the output another with AS

-- Options that name columns.
CREATE VIRTUAL TABLE x USING range_stream();
--> Error: x: the option time = column is required
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER);
--> Error: x: the option time = column is required
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = stamp);
--> Error: x: time: no such column: stamp
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, u INTEGER, time = (t, u, t));
--> Error: x: time = (t, u, t): expected the name of a column
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, k, time = t, key = (k, shop));
--> Error: x: key: no such column: shop
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, require = fare);
--> Error: x: require: no such column: fare
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, unique = id);
--> Error: x: unique: no such column: id
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, a, b, time = t, unique = (a, b, a));
--> Error: x: unique = (a, b, a): a column is repeated

-- A view needs a stream, an output and a bound.
CREATE VIRTUAL TABLE x USING range_view();
--> Error: x: the first argument of range_view must name a stream or a view
CREATE VIRTUAL TABLE x USING range_view(nowhere, count(*), before = 5);
--> Error: x: no such stream: nowhere
CREATE TABLE plain(t INTEGER);
CREATE VIRTUAL TABLE x USING range_view(plain, count(*), before = 5);
--> Error: x: plain is not a stream; range_over() can read it
CREATE VIRTUAL TABLE x USING range_view(s, before = 5);
--> Error: x: at least one output is required, such as count(*)
CREATE VIRTUAL TABLE x USING range_view(s, count(*));
--> Error: x: the range needs a bound: set before, after, rows_before or rows_after

-- No refusal left anything behind.
SELECT count(*) FROM sqlite_schema WHERE name LIKE 'x%';
--> 0
