-- Goes on from make.sql, with changes that depend on each kind of stored state.
INSERT INTO meter VALUES ('a', '2024-10-27', '02:30', '4,25');
INSERT INTO beats VALUES (48);
SELECT range_catch_up('queued');
INSERT INTO gauge VALUES ('a', 125, 1);
INSERT INTO fleet SELECT unit_id, at, serial, level, ratio, state, payload, mixed FROM reading
WHERE serial > 190;
UPDATE fleet SET level = 0 WHERE serial IN (40, 195);
DELETE FROM fleet WHERE serial = 199;
SELECT range_refresh('fleet', NULL, '2024-03-01 00:45');
INSERT INTO sheet VALUES (45353, 4);
