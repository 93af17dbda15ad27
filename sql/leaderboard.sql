-- Each day's best players, current at every commit, though the scores are kept for only two days.
.mode column

CREATE VIRTUAL TABLE scores USING range_stream(
  id INTEGER, player TEXT, at TEXT, points INTEGER,
  key = player, time = at, unique = id, grace = 1 hour, retention = 2 days, max_future = 1 minute);

CREATE VIRTUAL TABLE totals USING range_view(scores, every = 1 day, sum(points) AS points);

-- With no key, a day's rows are all the players' totals.
CREATE VIRTUAL TABLE leaders USING range_view(totals, key = (), every = 1 day,
  arg_max(player, points) AS leader, max(points) AS best, count(*) AS players);

INSERT INTO scores VALUES
  (1, 'ann', '2024-03-01 09:00', 30), (2, 'bob', '2024-03-01 10:00', 45),
  (3, 'cy', '2024-03-01 11:00', 20), (4, 'ann', '2024-03-01 23:40', 25),
  (5, 'cy', '2024-03-02 00:10', 5);
SELECT date(_local) AS day, leader, best, players FROM leaders;
--> day         leader  best  players
--> ----------  ------  ----  -------
--> 2024-03-01  ann     55    3
--> 2024-03-02  cy      5     1

-- A score is struck out, and the day has another leader.
DELETE FROM scores WHERE id = 4;
SELECT leader, best FROM leaders WHERE window_start = '2024-03-01';
--> leader  best
--> ------  ----
--> bob     45

-- The whole table of one day reads only that day's totals.
SELECT rank() OVER (ORDER BY points DESC) AS place, player, points
FROM totals WHERE window_start = '2024-03-01' ORDER BY place LIMIT 10;
--> place  player  points
--> -----  ------  ------
--> 1      bob     45
--> 2      ann     30
--> 3      cy      20
