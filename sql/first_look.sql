-- A first look at a CSV file, with no schema to write. Run it from the project's root.
.import --csv sql/trips.csv trips
.mode column

-- .import stores text. range_over reads the fares as numbers, so 104 beats 9.5, and NA as NULL.
SELECT cab, picked_up, fare, value AS trips, value2 AS takings, value3 AS best
FROM trips JOIN range_over('trips',
  'count(*), total(fare), round(max(fare), 2)',
  'key = cab, time = picked_up, before = 1 hour') ON anchor = trips.rowid
ORDER BY cab, picked_up;
--> cab   picked_up         fare  trips  takings  best
--> ----  ----------------  ----  -----  -------  -----
--> blue  2024-03-01 08:10  12    1      12.0     12.0
--> blue  2024-03-01 09:40  7.25  1      7.25     7.25
--> red   2024-03-01 08:05  9.5   1      9.5      9.5
--> red   2024-03-01 08:30  NA    2      9.5      9.5
--> red   2024-03-01 08:50  104   3      113.5    104.0
--> red   2024-03-01 09:20  11    3      115.0    104.0

-- How out of order is the file? See what a stream with 15 minutes of grace would drop.
SELECT anchor, key, time, status
FROM range_over('trips', 'count(*)', 'key = cab, time = picked_up, before = 0, grace = 15m')
WHERE status = 'late';
--> anchor  key  time              status
--> ------  ---  ----------------  ------
--> 4       red  2024-03-01 08:30  late
--> 6       red  2024-03-01 09:20  late
