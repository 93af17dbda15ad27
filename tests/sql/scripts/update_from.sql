-- UPDATE ... FROM corrects a stream as any UPDATE does, though some SQLites pass it _time as well.
CREATE VIRTUAL TABLE s USING range_stream(id TEXT, t INTEGER, x INTEGER, time = t, unique = id);
CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS n, before = 9);
INSERT INTO s VALUES ('a', 1, 1), ('b', 2, 2), ('c', 3, 4);
CREATE TABLE fix(id, t, x);
INSERT INTO fix VALUES ('a', 1, 10), ('b', 20, 20);
UPDATE s SET x = fix.x FROM fix WHERE fix.id = s.id;
SELECT id, n FROM v;
--> a|10
--> b|30
--> c|34

-- A row that moves in time, and is matched twice, moves once.
INSERT INTO fix VALUES ('b', 20, 20);
UPDATE s SET t = fix.t FROM fix WHERE fix.id = s.id;
SELECT id, t, n FROM v ORDER BY t;
--> a|1|10
--> c|3|14
--> b|20|20

UPDATE s SET _time = fix.t + 1 FROM fix WHERE fix.id = s.id;
--> Error: s: _time follows from the time column, and cannot be set
SELECT range_check('s');
--> ok
