-- A stream's columns: affinity, numeric cells and constraints.

CREATE VIRTUAL TABLE s USING range_stream(
  t INTEGER, i BIGINT, r DOUBLE PRECISION, x VARCHAR(10), n NUMERIC, b BLOB, u, time = t);
INSERT INTO s VALUES (1, '7', '7', 7, '7.0', '7', '7'), (2, 7.0, 7, 7.5, 'seven', 7, 7.0),
  (3, 7.5, '1e2', x'37', '7.5', x'37', NULL), (4, '9007199254740993', '.5', ' 7 ', '', '', '');
SELECT quote(i), quote(r), quote(x), quote(n), quote(b), quote(u) FROM s;
--> 7|7.0|'7'|7|'7'|'7'
--> 7|7.0|'7.5'|'seven'|7|7.0
--> 7.5|100.0|X'37'|7.5|X'37'|NULL
--> 9007199254740993|0.5|' 7 '|''|''|''

-- Text in a numeric column is trimmed, and the usual spellings of "missing" are NULL.
CREATE VIRTUAL TABLE cells USING range_stream(t INTEGER, whole INTEGER, real REAL, word TEXT, time = t);
INSERT INTO cells SELECT 1, column1, column1, column1 FROM (VALUES
  (' 12 '), (char(9) || '-3' || char(13)), ('+4'), ('007'), (''), ('  '), ('NA'), ('n/a'), ('NULL'),
  ('nan'), ('\N'), (' Na '));
SELECT whole, real, typeof(word) FROM cells;
--> 12|12.0|text
--> -3|-3.0|text
--> 4|4.0|text
--> 7|7.0|text
--> NULL|NULL|text
--> NULL|NULL|text
--> NULL|NULL|text
--> NULL|NULL|text
--> NULL|NULL|text
--> NULL|NULL|text
--> NULL|NULL|text
--> NULL|NULL|text

-- Other text is a bad row, never a guess.
INSERT INTO cells(t, real) VALUES (1, 'twelve');
--> Error: cells.real: 'twelve' is not a number
INSERT INTO cells(t, real) VALUES (1, '12 kg');
--> Error: cells.real: '12 kg' is not a number
INSERT INTO cells(t, real) VALUES (1, '12,5');
--> Error: cells.real: '12,5' is not a number; it has a decimal comma or a thousands separator: set decimal = ',' or '.' to say which
INSERT INTO cells(t, whole) VALUES (1, '1,234');
--> Error: cells.whole: '1,234' is not a number; it has a decimal comma or a thousands separator: set decimal = ',' or '.' to say which
INSERT INTO cells(t, real) VALUES (1, '$12');
--> Error: cells.real: '$12' is not a number
INSERT INTO cells(t, whole) VALUES (1, '0x10');
--> Error: cells.whole: '0x10' is not a number
INSERT INTO cells(t, real) VALUES (1, '-');
--> Error: cells.real: '-' is not a number

-- NOT NULL, also for a cell that means NULL.
CREATE VIRTUAL TABLE strict USING range_stream(t INTEGER, fare REAL NOT NULL, time = t);
INSERT INTO strict VALUES (1, NULL);
--> Error: strict.fare: NOT NULL constraint failed
INSERT INTO strict VALUES (1, 'NA');
--> Error: strict.fare: NOT NULL constraint failed, and 'NA' stands for NULL
INSERT INTO strict VALUES (NULL, 1);
--> Error: strict.t: the time cannot be NULL

-- A bad row stores nothing and uses no rowid, and takes its statement with it.
INSERT INTO strict VALUES (1, 1), (2, 2), (3, NULL);
--> Error: strict.fare: NOT NULL constraint failed
INSERT INTO strict VALUES (4, 4);
SELECT rowid, t FROM strict;
--> 1|4
SELECT count(*) FROM range_dropped('strict');
--> 0

-- COLLATE NOCASE joins keys, which still read back as inserted.
CREATE VIRTUAL TABLE folded USING range_stream(k TEXT COLLATE NOCASE NOT NULL, t INTEGER, key = k, time = t);
CREATE VIRTUAL TABLE counts USING range_view(folded, count(*) AS n, before = 9);
INSERT INTO folded VALUES ('ab', 1), ('AB', 2), ('abc', 3);
SELECT * FROM counts WHERE k = 'Ab';
--> ab|1|1
--> AB|2|2

-- The time's DEFAULT applies when it is NULL, whether left out or written.
CREATE VIRTUAL TABLE fixed USING range_stream(t INTEGER DEFAULT -5, v, time = t);
INSERT INTO fixed(v) VALUES ('left out');
INSERT INTO fixed VALUES (NULL, 'written'), ('', 'empty cell'), (7, 'given');
SELECT * FROM fixed;
--> -5|left out
--> -5|written
--> -5|empty cell
--> 7|given
CREATE VIRTUAL TABLE stamped USING range_stream(at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, v, time = at);
INSERT INTO stamped(v) VALUES (1);
SELECT at = datetime(_time / 1000000, 'unixepoch'), at > '2024' FROM stamped;
--> 1|1
CREATE VIRTUAL TABLE computed USING range_stream(t INTEGER DEFAULT (unixepoch('2024-01-01')), v, time = t);
INSERT INTO computed(v) VALUES (1);
SELECT t FROM computed;
--> 1704067200

-- Any other constraint is refused rather than ignored.
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, id INTEGER PRIMARY KEY, time = t);
--> Error: x: id: PRIMARY KEY is not supported; to drop repeated values, set unique = column
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, id TEXT UNIQUE, time = t);
--> Error: x: id: UNIQUE is not supported; to drop repeated values, set unique = column
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v REAL CHECK (v > 0), time = t);
--> Error: x: v: CHECK (v > 0) is not supported; a column may have only a type, NOT NULL and COLLATE NOCASE
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v REFERENCES other(id), time = t);
--> Error: x: v: REFERENCES other(id) is not supported; a column may have only a type, NOT NULL and COLLATE NOCASE
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v REAL DEFAULT 0, time = t);
--> Error: x: v: DEFAULT is supported only on the time column
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v TEXT COLLATE RTRIM, time = t);
--> Error: x: v: COLLATE RTRIM is not supported; a column may have only a type, NOT NULL and COLLATE NOCASE
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v GENERATED ALWAYS AS (t + 1), time = t);
--> Error: x: v: GENERATED ALWAYS AS (t + 1) is not supported; a column may have only a type, NOT NULL and COLLATE NOCASE
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v AS (t + 1), time = t);
--> Error: x: v: AS (t + 1) is not supported; a column may have only a type, NOT NULL and COLLATE NOCASE
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v NOT NULL ON CONFLICT IGNORE, time = t);
--> Error: x: v: ON CONFLICT IGNORE is not supported; a column may have only a type, NOT NULL and COLLATE NOCASE
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v, PRIMARY KEY (t), time = t);
--> Error: x: PRIMARY KEY (t) is not supported; to drop repeated values, set unique = column
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v, UNIQUE (v), time = t);
--> Error: x: UNIQUE (v) is not supported; to drop repeated values, set unique = column
CREATE VIRTUAL TABLE x USING range_stream(t INTEGER, v, CHECK (v > 0), time = t);
--> Error: x: CHECK (v > 0) is not supported; a column may have only a type, NOT NULL and COLLATE NOCASE

-- A stream sets its own rowids and _time, and a view is only read.
UPDATE strict SET rowid = 7;
--> Error: strict: the rowid is the arrival number, and cannot be set
UPDATE strict SET _time = 7;
--> Error: strict: _time follows from the time column, and cannot be set
INSERT INTO strict(rowid, t, fare) VALUES (9, 9, 9);
--> Error: strict: the rowid is the arrival number, and cannot be set
INSERT INTO strict(t, fare, _time) VALUES (9, 9, 10);
--> Error: strict: _time follows from the time column, and cannot be set
INSERT INTO counts VALUES ('a', 1, 1);
--> Error: table counts may not be modified by INSERT; write to its stream
UPDATE counts SET n = 0;
--> Error: table counts may not be modified where a result is open or its rows have not all expired, as at rowid 1; correct folded instead
DELETE FROM counts;
--> Error: table counts may not be modified where a result is open or its rows have not all expired, as at rowid 1; correct folded instead
SELECT rowid, * FROM strict;
--> 1|4|4.0
