-- streams.db is ../format-2/make.sql and then this, as the released library of version 0.2.0 wrote
-- them, with an aggregate `latest` of the application's own. It adds what a later release spells or
-- computes in another way. contents.txt is what 0.2.0 read from it. The tests pin their hashes.

-- Berlin's clocks went forward on 31 March 2024. In this release, 5M is five minutes.
CREATE VIRTUAL TABLE meter USING range_stream(name TEXT, at TEXT, kwh REAL, key = name, time = at,
  time_zone = 'Europe/Berlin', grace = '90M', retention = 2 days);
CREATE TABLE notices(op, name, at, n);
CREATE VIRTUAL TABLE quarters USING range_view(meter, count(*) AS n, every = 6 hours);
CREATE VIRTUAL TABLE recent USING range_view(meter, count(*) AS n, before = '5M');
CREATE VIRTUAL TABLE decided USING range_view(meter, count(*) AS n, before = 4 hours,
  emit = once, sink = notices);
CREATE VIRTUAL TABLE closed USING range_view(meter, count(*) AS n, before = 4 hours, after = 1 hour,
  emit = final);
CREATE VIRTUAL TABLE usage USING range_view(meter, increase(kwh) AS used, rate(kwh) AS pace,
  time_avg(kwh) AS mean, ewma(kwh, '3 hours') AS smooth, ema(kwh, 3) AS smoother, every = 1 day);
CREATE VIRTUAL TABLE own USING range_view(meter, latest(kwh) AS mine, before = 1 hour);

INSERT INTO meter
SELECT 'm', strftime('%Y-%m-%dT%H:%MZ', '2024-03-29', (3 * i) || ' hours'), i * 7 % 40 + 0.5
FROM n WHERE i <= 22;
INSERT INTO meter VALUES ('m', '2024-03-31 20:04', 36);
UPDATE meter SET kwh = 35 WHERE kwh = 36;

VACUUM;
