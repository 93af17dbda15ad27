-- Goes on from make.sql, after ../format-2/extend.sql.
INSERT INTO meter VALUES ('m', '2024-03-31 19:00', 30), ('m', '2024-03-31 20:06', 37);
INSERT INTO meter VALUES ('m', '2024-04-01 00:30', 38), ('m', '2024-04-01 01:30', 39);
