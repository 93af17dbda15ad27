-- Goes on from make.sql, with rows that depend on each kind of stored state.
INSERT INTO payments VALUES
  (5, 'revises', '01/03/2024 00:47', 0, 'A'), (5, 'p40', '01/03/2024 00:51', 0, 'a');
INSERT INTO payments SELECT amount, id, at, shop, card FROM payment WHERE i > 51;
INSERT INTO readings VALUES (1200, 2, 7), (4900, 1, 8), (9000, 2, 9);
INSERT INTO ticks VALUES (1.25), (6.25);
CREATE VIRTUAL TABLE newcomer USING range_view(readings, count(*) AS n, before = 1 second);
DROP TABLE orphan_unkept;
