-- Which rows a range holds. Each row is a letter, so a range reads as a word.
CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, letter TEXT, key = k, time = t);
INSERT INTO s VALUES ('x', 10, 'a'), ('x', 20, 'b'), ('y', 20, 'Z'), ('x', 20, 'c'), ('x', 30, 'd'), ('x', 55, 'e');
CREATE TABLE tried(options TEXT);
CREATE VIEW ranges AS SELECT options, (
  SELECT group_concat(coalesce(value, '-'), ' ')
  FROM range_over('s', 'group_concat(letter, '''')', options)) FROM tried;

-- Time ranges include both ends, share ties and never cross keys.
INSERT INTO tried VALUES ('before = 0'), ('before = 10'), ('before = 9'), ('after = 10'),
  ('before = 10, after = 25'), ('before = unbounded'), ('after = unbounded');
SELECT * FROM ranges;
--> before = 0|a bc Z bc d e
--> before = 10|a abc Z abc bcd e
--> before = 9|a bc Z bc d e
--> after = 10|abc bcd Z bcd d e
--> before = 10, after = 25|abcd abcd Z abcd bcde e
--> before = unbounded|a abc Z abc abcd abcde
--> after = unbounded|abcde bcde Z bcde de e

-- An open end leaves out the rows exactly there, even the anchor.
DELETE FROM tried;
INSERT INTO tried VALUES ('before = 10, after = 10, bounds = ''[]'''),
  ('before = 10, after = 10, bounds = ''(]'''), ('before = 10, after = 10, bounds = ''[)'''),
  ('before = 10, after = 10, bounds = ''()'''), ('before = 10, bounds = ''[)'''), ('before = 0, bounds = ''()''');
SELECT * FROM ranges;
--> before = 10, after = 10, bounds = '[]'|abc abcd Z abcd bcd e
--> before = 10, after = 10, bounds = '(]'|abc bcd Z bcd d e
--> before = 10, after = 10, bounds = '[)'|a abc Z abc bcd e
--> before = 10, after = 10, bounds = '()'|a bc Z bc d e
--> before = 10, bounds = '[)'|- a - a bc -
--> before = 0, bounds = '()'|- - - - - -

-- Count ranges split ties by rowid. A time bound caps a side that has rows.
DELETE FROM tried;
INSERT INTO tried VALUES ('rows_before = 0'), ('rows_before = 1'), ('rows_after = 2'),
  ('rows_before = 1, rows_after = 1'), ('rows_before = unbounded'), ('rows_before = 2, before = 10'),
  ('rows_after = unbounded, after = 0');
SELECT * FROM ranges;
--> rows_before = 0|a b Z c d e
--> rows_before = 1|a ab Z bc cd de
--> rows_after = 2|abc bcd Z cde de e
--> rows_before = 1, rows_after = 1|ab abc Z bcd cde de
--> rows_before = unbounded|a ab Z abc abcd abcde
--> rows_before = 2, before = 10|a ab Z abc bcd e
--> rows_after = unbounded, after = 0|a bc Z c d e

-- exclude_anchor keeps its ties, and oldest_rows applies after it.
DELETE FROM tried;
INSERT INTO tried VALUES ('before = 10, exclude_anchor = true'), ('rows_before = 1, exclude_anchor = true'),
  ('before = 10, oldest_rows = 2'), ('after = 10, oldest_rows = 1, exclude_anchor = true');
SELECT * FROM ranges;
--> before = 10, exclude_anchor = true|- ac - ab bc -
--> rows_before = 1, exclude_anchor = true|- a - b c d
--> before = 10, oldest_rows = 2|a ab Z ab bc e
--> after = 10, oldest_rows = 1, exclude_anchor = true|b c - b - -

-- A late row takes its place in range order, and pushes a row out of a count range.
CREATE VIRTUAL TABLE pairs USING range_view(s, group_concat(letter, '') AS word, rows_before = 1);
INSERT INTO s VALUES ('x', 25, 'L');
SELECT rowid, * FROM pairs WHERE t >= 25;
--> 5|x|30|Ld
--> 6|x|55|de
--> 7|x|25|cL

-- A composite key is compared part by part; with no key there is one group.
CREATE VIRTUAL TABLE two USING range_stream(a, b, id, t INTEGER, unique = id, time = t, key = (a, b));
CREATE VIRTUAL TABLE two_v USING range_view(two, count(*) AS n, before = 9);
INSERT INTO two VALUES ('ab', 'c', 1, 1), ('a', 'bc', 2, 2), ('ab', 'c', 3, 3), (1, 'c', 4, 4), (1.0, 'c', 5, 5), ('1', 'c', 6, 6);
SELECT group_concat(n) FROM two_v;
--> 1,1,2,1,2,1

-- A view's columns: key, time, unique, outputs, and two hidden ones.
SELECT group_concat(name) FROM pragma_table_info('two_v');
--> a,b,t,id,n
SELECT name FROM pragma_table_xinfo('two_v') WHERE hidden ORDER BY name;
--> _local
--> _status
--> _time

-- Combinations that are refused.
CREATE VIRTUAL TABLE x USING range_view(s, count(*), rows_before = 1, bounds = '[]');
--> Error: x: bounds applies to a time range, not a count range
CREATE VIRTUAL TABLE x USING range_view(s, count(*), rows_before = 1, after = 5);
--> Error: x: after caps a count range only on a side with rows; set rows_after
CREATE VIRTUAL TABLE x USING range_view(s, count(*), rows_before = 0, rows_after = 1, before = 5);
--> Error: x: before caps a count range only on a side with rows; set rows_before
CREATE VIRTUAL TABLE x USING range_view(s, count(*), rows_before = 1.5);
--> Error: x: rows_before = 1.5: must be a whole number or unbounded
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, oldest_rows = 0);
--> Error: x: oldest_rows = 0: must be at least 1
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, emit = final);
--> Error: x: emit = final needs ranges to close: set a finite cutoff, or grace on the stream
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, keep_results = false);
--> Error: x: keep_results needs ranges to close: set a finite cutoff, or grace on the stream
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, keep_results = 30);
--> Error: x: keep_results needs ranges to close: set a finite cutoff, or grace on the stream
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, cutoff = 5, keep_results = 0);
--> Error: x: keep_results = 0: is ambiguous; write true, false or a duration
CREATE VIRTUAL TABLE x USING range_view(s, count(*), before = 5, cutoff = 5, keep_results = 1);
--> Error: x: keep_results = 1: is ambiguous; write true, false or a duration
CREATE VIRTUAL TABLE x USING range_view(s, count(*), after = unbounded, cutoff = 5);
--> Error: x: cutoff needs ranges to end: set a finite after
CREATE VIRTUAL TABLE x USING range_view(s, count(*), rows_after = 1, cutoff = 5);
--> Error: x: cutoff needs ranges to end: set a finite after

-- The stream's grace serves as the cutoff, but `after` must still be finite.
CREATE VIRTUAL TABLE graced USING range_stream(t INTEGER, time = t, grace = 5);
CREATE VIRTUAL TABLE allowed USING range_view(graced, count(*), before = 5, emit = final);
CREATE VIRTUAL TABLE x USING range_view(graced, count(*), rows_after = 1, emit = final);
--> Error: x: emit = final needs ranges to end: set a finite after
CREATE VIRTUAL TABLE x USING range_view(graced, count(*), after = unbounded, keep_results = false);
--> Error: x: keep_results needs ranges to end: set a finite after

-- Every other combination is allowed, even if it yields nothing.
CREATE VIRTUAL TABLE gone USING range_view(graced, count(*), before = 5, emit = final, keep_results = false);
CREATE VIRTUAL TABLE never USING range_view(graced, count(*), before = 5, delay = unbounded);
CREATE VIRTUAL TABLE ahead USING range_view(graced, count(*), after = unbounded);
INSERT INTO graced VALUES (1), (100);
SELECT (SELECT count(*) FROM allowed), (SELECT count(*) FROM gone), (SELECT count(*) FROM never), (SELECT count(*) FROM ahead);
--> 1|0|0|2
