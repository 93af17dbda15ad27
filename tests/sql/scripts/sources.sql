-- source = table. Existing rows are loaded in order of time, whatever order their text sorts in.
CREATE TABLE p(id INTEGER PRIMARY KEY, card TEXT COLLATE NOCASE, at TEXT, amount REAL, op, _own);
INSERT INTO p(id, card, at, amount) VALUES
  (1, 'a', '2024-03-01 10:30Z', 1), (2, 'A', '2024-03-01 11:00+01:00', 2), (3, 'b', 'soon', 4);
CREATE VIRTUAL TABLE s USING range_stream(source = p, key = card, time = at, grace = 1 day);
CREATE VIRTUAL TABLE v USING range_view(s, sum(amount) AS total, before = 1 day);
CREATE TEMP VIEW totals AS SELECT group_concat(id || '=' || total, ' ') FROM (SELECT * FROM v ORDER BY id);
CREATE TEMP VIEW last_drop AS SELECT reason, row ->> 'id' FROM range_dropped('s') ORDER BY anchor DESC LIMIT 1;
SELECT * FROM s;
--> 2|A|2024-03-01 11:00+01:00|2.0
--> 1|a|2024-03-01 10:30Z|1.0
SELECT * FROM totals, last_drop;
--> 1=3.0 2=2.0|invalid|3
SELECT range_time('2024-03-01 10:30Z', 's') = max(_time) FROM s;
--> 1

-- The application sees its own rowid and count.
INSERT INTO p(id, card, at, amount) VALUES (40, 'a', '2024-03-01 12:00', 8) RETURNING id;
SELECT last_insert_rowid(), changes();
--> 40
--> 40|1
UPDATE p SET amount = amount * 10;
SELECT * FROM totals;
--> 1=30.0 2=20.0 40=110.0
INSERT INTO p(id, amount) VALUES (2, 5) ON CONFLICT DO UPDATE SET amount = excluded.amount;
REPLACE INTO p(id, card, at, amount) VALUES (40, 'c', '2024-03-01 12:00', 7);
SELECT * FROM totals;
--> 1=15.0 2=5.0 40=7.0
UPDATE p SET rowid = 41 WHERE id = 40;
SELECT * FROM totals;
--> 1=15.0 2=5.0 41=7.0

-- A row that goes bad leaves the stream, and returns when it is mended. An UPDATE is never late.
UPDATE p SET at = 'never' WHERE id = 41;
SELECT * FROM totals, last_drop;
--> 1=15.0 2=5.0|invalid|41
UPDATE p SET at = '2024-03-01 12:00' WHERE id = 41;
UPDATE p SET at = '2024-02-01 09:00' WHERE id = 1;
UPDATE p SET id = 7 WHERE id = 1;
SELECT id, at FROM s ORDER BY id;
--> 2|2024-03-01 11:00+01:00
--> 7|2024-02-01 09:00
--> 41|2024-03-01 12:00
DELETE FROM p WHERE id = 7;
INSERT INTO p(id, card, at, amount) VALUES (1, 'a', '2024-02-01 09:00', 10);
SELECT *, range_check('s') FROM totals, last_drop;
--> 2=5.0 41=7.0|late|1|ok

-- Setting only other columns does not drop it again.
UPDATE p SET op = 1;
SELECT count(*) FROM range_dropped('s');
--> 4

-- With on_drop = error the table does not keep a bad row, even under OR FAIL. OR IGNORE records it.
SELECT range_alter('s', 'on_drop = error');
--> NULL
INSERT INTO p(id, card, at) VALUES (50, NULL, '2024-03-01 12:00');
--> Error: s.card: NULL cannot be a key (null_key, with on_drop = error)
INSERT OR FAIL INTO p(id, card, at) VALUES (50, NULL, '2024-03-01 12:00');
--> Error: s.card: NULL cannot be a key (null_key, with on_drop = error)
UPDATE OR REPLACE p SET at = NULL WHERE id = 41;
--> Error: s.at: the time cannot be NULL
INSERT OR IGNORE INTO p(id, card, at) VALUES (50, NULL, '2024-03-01 12:00');
SELECT * FROM totals, last_drop;
--> 2=5.0 41=7.0|null_key|50
SELECT range_alter('s', 'on_drop = record');
--> NULL

-- The stream takes no writes of its own.
INSERT OR IGNORE INTO s(id, card, at) VALUES (9, 'a', '2024-03-01 12:00');
--> Error: s has a source, so write to that table, p, instead
UPDATE s SET amount = 0;
--> Error: s has a source, so write to that table, p, instead
DELETE FROM s;
--> Error: s has a source, so write to that table, p, instead

-- A REPLACE through another unique index deletes a row without firing a trigger.
CREATE UNIQUE INDEX one_each ON p(_own);
UPDATE p SET _own = 'x' WHERE id = 2;
REPLACE INTO p(id, card, at, amount, _own) VALUES (59, 'a', '2024-03-01 12:30', 1, 'x');
REPLACE INTO p(id, card, at, amount, _own) VALUES (60, 'a', '2024-03-01 12:30', 1, 'x');
SELECT *, range_check('s'), (SELECT count(*) FROM range_dropped('s')) FROM totals;
--> 41=7.0 60=1.0|ok|5

-- The triggers probe that index now, yet do not keep it or its column from being dropped.
DROP INDEX one_each;
ALTER TABLE p DROP _own;
REPLACE INTO p(id, card, at, amount) VALUES (60, 'a', '2024-03-01 12:30', 2);
SELECT * FROM totals;
--> 41=7.0 60=2.0

-- A migration that rebuilds the table.
CREATE TABLE p2(id INTEGER PRIMARY KEY, card TEXT, at TEXT, amount REAL, note TEXT DEFAULT 'n');
INSERT INTO p2(id, card, at, amount) SELECT id, card, replace(at, 'soon', '2024-03-01 13:00'), 3 FROM p WHERE id != 41;
DROP TABLE p;
SELECT * FROM s;
--> Error: s no longer follows its source: p is gone; make it again and run range_resync('s')
ALTER TABLE p2 RENAME TO p;
SELECT * FROM v;
--> Error: s no longer follows its source: p lacks the stream's triggers; run range_resync('s')
SELECT * FROM range_over('s', 'count(*)', 'before = 1s');
--> Error: s no longer follows its source: p lacks the stream's triggers; run range_resync('s')
SELECT * FROM range_at('s', 'count(*)', 'before = 1s', 'a', '2024-03-01');
--> Error: s no longer follows its source: p lacks the stream's triggers; run range_resync('s')
SELECT range_check('s');
--> s no longer follows its source: p lacks the stream's triggers; run range_resync('s')
SELECT range_resync('s'), range_check('s');
SELECT * FROM totals;
--> 3|ok
--> 3=3.0 60=3.0

-- An added column takes the table's values and, if it names none, the table's type.
SELECT range_alter('s', 'add note REAL');
--> Error: s.note: 'n' is not a number
SELECT range_alter('s', 'add nothing');
--> Error: s: source: p has no column nothing
SELECT range_alter('s', 'add note');
UPDATE p SET note = 'm' WHERE id = 3;
SELECT id, note FROM s ORDER BY id;
--> NULL
--> 3|m
--> 60|n

-- The stream follows a column that is renamed, even if another takes its name.
ALTER TABLE p RENAME amount TO cents;
ALTER TABLE p ADD amount REAL DEFAULT 2;
UPDATE p SET cents = 300;
SELECT *, range_resync('s') FROM totals;
--> 3=300.0 60=300.0|0

-- A column that a view uses cannot be dropped, until the trigger that sees to that has been.
ALTER TABLE p DROP cents;
--> Error: error in trigger s_range_in_use after drop column: no such column: old.cents
DROP TRIGGER s_range_in_use;
ALTER TABLE p RENAME amount TO later;
ALTER TABLE p DROP cents;
UPDATE p SET note = 'o';
SELECT * FROM v;
--> Error: s no longer follows its source: p lacks the column cents; add it again and run range_resync('s')
SELECT range_resync('s');
--> Error: s: source: p has no column cents
ALTER TABLE p RENAME later TO amount;
SELECT range_resync('s');
--> 2

-- Any other reads as NULL, and nothing new can be asked of it.
ALTER TABLE p DROP note;
SELECT id, note, range_check('s') FROM s ORDER BY id;
--> 3|NULL|ok
--> 60|NULL|ok
CREATE VIRTUAL TABLE notes USING range_view(s, max(note) AS top, every = 1 day);
--> Error: s: its source p no longer has the column note
SELECT value FROM range_over('s', 'max(note)', 'every = 1 day');
--> Error: s: its source p no longer has the column note
ALTER TABLE p ADD note TEXT;
SELECT range_check('s');
--> s differs from its source p in 2 rows; run range_resync('s')
SELECT range_resync('s');
--> 2

-- A view keeps a column only while it lasts.
CREATE VIRTUAL TABLE notes USING range_view(s, count(*) AS n, every = 1 day, WHERE note <> '');
ALTER TABLE p DROP note;
--> Error: error in trigger s_range_in_use after drop column: no such column: old.note
DROP TABLE notes;
ALTER TABLE p DROP note;

-- Either may be renamed. A table that then takes the source's first name is taken to be the source.
DROP VIEW last_drop;
ALTER TABLE p RENAME TO q;
ALTER TABLE s RENAME TO t;
UPDATE q SET amount = 5 WHERE id = 3;
SELECT *, range_check('t') FROM totals;
--> 3=5.0 60=2.0|ok
CREATE TABLE p(x);
SELECT * FROM v;
--> Error: t no longer follows its source: p lacks the column id; add it again and run range_resync('t')
DROP TABLE p;
DROP TRIGGER t_range_insert;
DROP TRIGGER t_range_update;
DROP TRIGGER t_range_delete;
DROP TRIGGER t_range_in_use;
SELECT range_resync('t');
--> 0

-- A source is no sink, and neither is its stream.
CREATE VIRTUAL TABLE w USING range_view(t, count(*) AS amount, before = 1 second, emit = once, sink = q);
--> Error: sink: q cannot be both a sink and the source of t; to feed a stream, name the stream as the sink
CREATE VIRTUAL TABLE plain USING range_stream(id INTEGER, card TEXT, at TEXT, key = card, time = at, unique = id);
CREATE VIRTUAL TABLE w USING range_view(plain, count(*) AS amount, before = 1 second, emit = once, sink = t);
--> Error: sink: t has a source, so it cannot be a sink
CREATE TABLE sunk(id INTEGER PRIMARY KEY, at TEXT);
CREATE VIRTUAL TABLE w USING range_view(plain, count(*) AS n, before = 1 second, emit = once, sink = sunk);
CREATE VIRTUAL TABLE x USING range_stream(source = sunk, time = at);
--> Error: x: sunk cannot be both a sink and the source of x; to feed a stream, name the stream as the sink
SELECT range_resync('plain');
--> Error: plain has no source to resync with

-- The triggers go with the stream.
DROP TABLE t;
INSERT INTO q(id) VALUES (70);
SELECT count(*) FROM sqlite_schema WHERE type = 'trigger';
--> 0

-- Listed columns gain the primary key. A generated column is followed through those that it reads.
CREATE TABLE lines(bill TEXT, n INTEGER, t INTEGER, price, count, cost AS (price * count), PRIMARY KEY(n, bill COLLATE NOCASE)) WITHOUT ROWID;
CREATE VIRTUAL TABLE l USING range_stream(t, cost REAL, source = main.lines, time = t);
INSERT INTO lines VALUES ('a', 1, 1, 2, 3), ('a', 2, 2, 1, 1);
UPDATE lines SET count = 5 WHERE n = 1;
REPLACE INTO lines VALUES ('A', 2, 3, 1, 4);
SELECT * FROM l;
--> 1|10.0|a|1
--> 3|4.0|A|2

-- SQLite lets a primary key be NULL, or a spelling of it. Such a row cannot be followed.
CREATE TABLE loose(id INT PRIMARY KEY, t INTEGER);
INSERT INTO loose VALUES (NULL, 1), (NULL, 2);
CREATE VIRTUAL TABLE o USING range_stream(source = loose, time = t);
INSERT INTO loose VALUES (NULL, 3), ('NA', 4), ('x', 5), (6, 6);
DELETE FROM loose WHERE t = 1;
SELECT group_concat(reason || ' ' || (row ->> 't'), ', '), range_check('o') FROM range_dropped('o');
SELECT * FROM o;
--> invalid 1, invalid 2, invalid 3, invalid 4|ok
--> x|5
--> 6|6

-- A row that is too big is dropped once, and is no difference.
CREATE TABLE files(body, t INTEGER, id INTEGER PRIMARY KEY);
CREATE VIRTUAL TABLE f USING range_stream(source = files, time = t);
INSERT INTO files VALUES (zeroblob(17000000), 1, 1);
SELECT row, range_check('f'), range_resync('f') FROM range_dropped('f');
--> {"body":null,"t":1,"id":1}|ok|0

-- Erasing and rewinding wait until the table has let go of the rows.
CREATE TABLE pings(id INTEGER PRIMARY KEY, device TEXT COLLATE NOCASE, t INTEGER);
CREATE VIRTUAL TABLE g USING range_stream(source = pings, key = device, time = t, grace = 5);
INSERT INTO pings VALUES (1, 'a', 10), (2, 'b', 11), (3, 'fast', 900), (4, 'a', 12), (5, 'b', NULL);
SELECT range_forget('g', 'B');
--> Error: g's source pings still has rows with that key; delete or change them there first
DELETE FROM pings WHERE id = 2;
SELECT range_forget('g', 'B');
--> Error: g's source pings still has rows with that key; delete or change them there first
DELETE FROM pings WHERE id = 5;
SELECT range_forget('g', 'B');
--> 0
SELECT range_rewind('g', 12);
--> Error: g's source pings still has rows later than that time; delete or change them there first
UPDATE pings SET t = 12 WHERE id = 3;
SELECT range_rewind('g', 12), range_check('g');
--> 0|ok

-- A resync then brings in the rows that the wrong clock made late.
SELECT range_resync('g');
SELECT group_concat(id), range_check('g') FROM (SELECT id FROM g ORDER BY id);
--> 1
--> 1,3,4|ok

-- Expired rows stay in the table, and are no difference.
SELECT range_alter('g', 'retention = 10');
INSERT INTO pings VALUES (6, 'a', 100);
SELECT group_concat(id), range_check('g'), range_resync('g') FROM g;
--> NULL
--> 6|ok|0

-- A column with the table's numeric type keeps text, on which the aggregates of numbers raise.
CREATE TABLE cells(id INTEGER PRIMARY KEY, at TEXT, x REAL, y REAL);
CREATE VIRTUAL TABLE c USING range_stream(at, x, y REAL, source = cells, time = at, grace = 0);
CREATE VIRTUAL TABLE cv USING range_view(c, max(x) AS top, before = 1 minute);
INSERT INTO cells VALUES (1, '2024-03-01', 'NA', 1), (2, '2024-03-02', 'lots', 1), (3, '2024-03-03', 1, 'lots');
SELECT id, x, _status FROM c JOIN cv USING (id);
--> 1|NULL|final
--> 2|lots|error
SELECT value FROM range_stats('cv') WHERE name = 'last_error';
--> max(x): 'lots' is not a number
SELECT value FROM range_over('c', 'arg_max(x, y) || count(DISTINCT x)', 'before = 1 minute');
--> NULL
--> lots1

-- Respelling a time keeps the rowid. A result that is frozen stays as it was.
UPDATE cells SET at = at || 'T00:00Z' WHERE id < 3;
SELECT c.rowid, c.at, cv.at, range_check('c') FROM c JOIN cv USING (id);
--> 1|2024-03-01T00:00Z|2024-03-01|ok
--> 2|2024-03-02T00:00Z|2024-03-02T00:00Z|ok

-- With follow = deferred, keys wait for range_catch_up, which takes their rows in order of time.
CREATE TABLE jobs(id INTEGER PRIMARY KEY, t INTEGER, note);
CREATE VIRTUAL TABLE d USING range_stream(t, source = jobs, time = t, grace = 0, follow = deferred);
INSERT INTO jobs(t) VALUES (9), (5), (7);
UPDATE jobs SET t = 8 WHERE t = 7;
ALTER TABLE d RENAME TO e;
DELETE FROM jobs WHERE t = 9;
SELECT value, (SELECT count(*) FROM e), range_check('e') FROM range_stats('e') WHERE name = 'waiting';
--> 3|0|ok
SELECT range_catch_up('e');
INSERT INTO jobs(t) VALUES (1);
UPDATE jobs SET note = 1;
SELECT range_catch_up('e'), range_catch_up('e');
SELECT group_concat(t), (SELECT group_concat(reason) FROM range_dropped('e')) FROM e;
--> 3
--> 1|0
--> 5,8|late
DROP TABLE e;
SELECT name FROM sqlite_schema WHERE name GLOB '[de]_*';
SELECT range_catch_up('plain');
--> Error: plain has no source to catch up with
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, time = t, follow = deferred);
--> Error: x: follow = deferred: needs a source

-- What cannot be a source.
CREATE TABLE keyless(t INTEGER);
CREATE TABLE padded(id TEXT PRIMARY KEY COLLATE RTRIM, t INTEGER);
CREATE VIEW seen AS SELECT * FROM loose;
CREATE VIRTUAL TABLE x USING range_stream(source = nowhere, time = t);
--> Error: x: source: no such table: nowhere
CREATE VIRTUAL TABLE x USING range_stream(source = keyless, time = t);
--> Error: x: source: keyless must be a table with a primary key
CREATE VIRTUAL TABLE x USING range_stream(source = seen, time = t);
--> Error: x: source: seen must be a table with a primary key
CREATE VIRTUAL TABLE x USING range_stream(source = o, time = t);
--> Error: x: source: o is not an ordinary table
CREATE VIRTUAL TABLE x USING range_stream(source = o_log, time = id);
--> Error: x: source: o_log is not an ordinary table
CREATE VIRTUAL TABLE x USING range_stream(source = padded, time = t);
--> Error: x: source: the primary key of padded has COLLATE RTRIM, but a stream has only NOCASE
CREATE VIRTUAL TABLE temp.x USING range_stream(source = loose, time = t);
--> Error: x: source: a stream must be in the same database as its table, main.loose
CREATE VIRTUAL TABLE x USING range_stream(source = loose, time = t, unique = t);
--> Error: x: source: the stream's unique columns must be the primary key of loose, with its types
CREATE VIRTUAL TABLE x USING range_stream(id TEXT, t, source = loose, time = t);
--> Error: x: id is in the primary key of loose, so it must keep the table's type
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER DEFAULT 5, source = loose, time = t);
--> Error: x: t: with a source, put the DEFAULT on the table
CREATE VIRTUAL TABLE x USING range_stream(source = loose, time = t, on_drop = error);
--> Error: x: the row's primary key is NULL, or not of its column's type
SELECT count(*) FROM sqlite_schema WHERE name LIKE 'x%';
--> 0
