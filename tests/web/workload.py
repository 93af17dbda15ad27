"""Rows and views that fill several runs of the buffer, the same on every build."""

from docs.kept import results_of, tables

SCHEMA = """
CREATE VIRTUAL TABLE s USING range_stream(
  id INTEGER, k TEXT, t INTEGER, x REAL, key = k, time = t, unique = id, unit = s,
  time_zone = 'Europe/Paris');
CREATE VIRTUAL TABLE near USING range_view(s, count(*) AS n, sum(x) AS total, max(x) AS top,
  sum(id * 4294967311) AS wide, before = 3 hours);
CREATE VIRTUAL TABLE days USING range_view(s, median(x) AS middle, stddev(x) AS spread,
  count(DISTINCT x) AS kinds, ewma(x, '1 hour') AS smooth, time_avg(x) AS held,
  kurtosis(x) AS tails, distinct_sketch(id) AS seen, quantile_sketch(x) AS sizes, every = 1 day);
CREATE VIRTUAL TABLE visits USING range_view(s, count(*) AS n, gap = 10 minutes);
"""


def rows(batch):
    """More rows than the buffer's tail holds, out of order, and then a correction of each kind."""
    first = 4500 * batch + 1
    return f"""
WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {first + 4499})
INSERT INTO s SELECT i, 'key-' || (i * i % 13), 1711500000 + 60 * i - i * 7919 % 600,
  i * 104729 % 1009 / 7.0 FROM n;
UPDATE s SET x = -x WHERE id = {first + 100};
DELETE FROM s WHERE id = {first + 200};
"""


def queries(db):
    """All that the streams and views hold, and their checks."""
    return [*(f"SELECT rowid, * FROM {name};" for name in tables(db, "stream")),
            *(f"{results_of(db, name)};" for name in tables(db, "view")),
            *(f"SELECT range_check('{name}');" for name in tables(db))]


def answers(db):
    return [db.execute(query).fetchall() for query in queries(db)]
