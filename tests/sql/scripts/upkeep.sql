-- range_alter, range_forget, RENAME and DROP.
CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, key = k, time = t, grace = 50);
CREATE VIRTUAL TABLE v USING range_view(s, count(*) AS n, before = 10, cutoff = 5);
INSERT INTO s VALUES ('a', 100), ('b', 105), ('a', 110), ('b', 120), ('a', 1), ('b', 2), ('a', 3);

-- A new retention is checked against the views, applies at once, and can be rolled back.
SELECT range_alter('s', 'retention = 14');
--> Error: the view v needs retention = 15, or expiry would change its results, but the stream's is 14
BEGIN;
SELECT range_alter('s', 'retention = 15');
--> NULL
SELECT group_concat(t) FROM s;
--> 105,110,120
ROLLBACK;
SELECT group_concat(t) FROM s;
--> 100,105,110,120

-- The expiry line never moves back.
SELECT range_alter('s', 'retention = 15'), range_alter('s', 'retention = unbounded');
--> NULL|NULL
INSERT INTO s VALUES ('b', 104);
SELECT group_concat(t) FROM s;
--> 105,110,120
SELECT group_concat(reason) FROM range_dropped('s');
--> late,late,late,expired

SELECT range_alter('s', 'keep_dropped = 3, on_drop = error');
--> NULL
SELECT group_concat(anchor) FROM range_dropped('s');
--> 6,7,8
INSERT INTO s VALUES ('a', 4);
--> Error: s.t: 4 is further behind the clock than grace (late, with on_drop = error)

CREATE VIRTUAL TABLE c USING range_stream(at TEXT, time = at);
SELECT range_alter('c', 'max_future = unbounded');
--> NULL
INSERT INTO c VALUES ('9000-01-01');
SELECT * FROM c;
--> 9000-01-01

-- Anything else is refused by name, and then nothing changes.
SELECT range_alter('s', 'on_drop = record, grace = 5');
--> Error: grace cannot be changed; only retention, max_future, on_drop and keep_dropped can
INSERT INTO s VALUES ('a', 4);
--> Error: s.t: 4 is further behind the clock than grace (late, with on_drop = error)
SELECT range_alter('s', 'key = t');
--> Error: key cannot be changed; only retention, max_future, on_drop and keep_dropped can
SELECT range_alter('s', 'retension = 50');
--> Error: unknown option retension; did you mean retention?
SELECT range_alter('s', 'fare REAL');
--> Error: fare REAL cannot be changed; expected name = value, or add or drop and a column
SELECT range_alter('v', 'retention = 50');
--> Error: retention cannot be changed; only a view's outputs, keep_results and sink can

-- range_forget erases a key's rows, results and dropped rows, and counts the retained rows.
BEGIN;
SELECT range_forget('s', 'b');
--> 2
SELECT (SELECT group_concat(rowid) FROM s), (SELECT group_concat(rowid) FROM v), (SELECT group_concat(anchor) FROM range_dropped('s'));
--> 3|1,3|7
SELECT value FROM range_stats('s') WHERE name = 'clock';
--> 120
ROLLBACK;
SELECT range_forget('s', 'a'), range_forget('s', 'unseen'), range_forget('s', NULL);
--> 1|0|0
INSERT INTO s VALUES ('a', 118);
SELECT rowid, * FROM v;
--> 2|b|105|1
--> 4|b|120|1
--> 9|a|118|1
SELECT range_forget('c', 'a');
--> Error: c has no key to forget rows by

-- A composite key is a JSON array, and a key takes its column's affinity and collation.
CREATE VIRTUAL TABLE two USING range_stream(shop TEXT COLLATE NOCASE, till INTEGER, t INTEGER, key = (shop, till), time = t);
CREATE TABLE log(anchor, shop);
CREATE VIRTUAL TABLE two_v USING range_view(two, count(*), before = 9, sink = log);
INSERT INTO two VALUES ('north', 1, 1), ('North', 1, 2), ('north', 2, 3);
SELECT range_forget('two', '["NORTH", "1"]');
--> 2
SELECT range_forget('two', 'north');
--> Error: the key 'north' is not a JSON array of 2 values
SELECT range_forget('two', '["north"]');
--> Error: the key '["north"]' is not a JSON array of 2 values

-- The sink is left alone.
SELECT (SELECT count(*) FROM two_v), (SELECT count(*) FROM log);
--> 1|3

-- Both are direct-only.
CREATE VIEW forgetting AS SELECT range_forget('s', 'b');
SELECT * FROM forgetting;
--> Error: unsafe use of range_forget()
CREATE VIEW altering AS SELECT range_alter('s', 'retention = 15');
SELECT * FROM altering;
--> Error: unsafe use of range_alter()
DROP VIEW forgetting;
DROP VIEW altering;

-- A renamed stream keeps its views, and a new stream under the old name does not take them.
ALTER TABLE s RENAME TO events;
ALTER TABLE v RENAME TO "recent events";
CREATE VIRTUAL TABLE s USING range_stream(k TEXT, t INTEGER, key = k, time = t);
INSERT INTO s VALUES ('a', 119);
INSERT INTO events VALUES ('a', 121);
SELECT rowid, n FROM "recent events" WHERE k = 'a';
--> 9|1
--> 10|2
SELECT range_check('events'), range_check('recent events');
--> ok|ok

-- A view whose stream is dropped stays readable, as it stood.
DROP TABLE events;
ALTER TABLE "recent events" RENAME TO archive;
CREATE VIRTUAL TABLE events USING range_stream(k TEXT, t INTEGER, key = k, time = t);
INSERT INTO events VALUES ('a', 500);
SELECT rowid, *, _status FROM archive;
--> 2|b|105|1|final
--> 4|b|120|1|open
--> 9|a|118|1|open
--> 10|a|121|2|open

-- DROP leaves nothing behind.
DROP TABLE archive;
DROP TABLE events;
DROP TABLE s;
DROP TABLE c;
DROP TABLE two_v;
DROP TABLE two;
SELECT name FROM sqlite_schema;
--> log
