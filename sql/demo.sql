-- One result's life: held back, revised by a late row, then frozen. From the project's root:
--
--   sqlite3 -cmd '.load build/rangeover' :memory: '.read sql/demo.sql'
--
-- In this folder, lines that start with an arrow show what is printed, and the tests check them.

CREATE VIRTUAL TABLE payments USING range_stream(
  card TEXT, at TEXT, amount REAL,
  key = card, time = at);

CREATE VIRTUAL TABLE velocity USING range_view(payments,
  count(*) AS n, sum(amount) AS total,
  before = 10 minutes, delay = 1 minute, cutoff = 5 minutes);

CREATE VIEW first_payment AS
SELECT printf('   clock %s   result for 12:00: %s',
  (SELECT strftime('%H:%M', value / 1000000, 'unixepoch')
   FROM range_stats('payments') WHERE name = 'clock'),
  coalesce((SELECT printf('n = %d, total = %.2f (%s)', n, total, _status)
            FROM velocity WHERE rowid = 1), 'none yet'));

.print "Each payment gets the count and total of its card's last 10 minutes,"
.print "with delay = 1 minute and cutoff = 5 minutes. Follow the payment at 12:00."
.print
--> Each payment gets the count and total of its card's last 10 minutes,
--> with delay = 1 minute and cutoff = 5 minutes. Follow the payment at 12:00.
-->

.print "1. 20.00 at 12:00 arrives. Its result is DELAYED, to let stragglers in."
INSERT INTO payments VALUES ('A', '2024-03-01 12:00', 20);
SELECT * FROM first_payment;
--> 1. 20.00 at 12:00 arrives. Its result is DELAYED, to let stragglers in.
-->    clock 12:00   result for 12:00: none yet

.print "2. 5.00 at 12:02 moves the clock past the delay. The result is RELEASED."
INSERT INTO payments VALUES ('A', '2024-03-01 12:02', 5);
SELECT * FROM first_payment;
--> 2. 5.00 at 12:02 moves the clock past the delay. The result is RELEASED.
-->    clock 12:02   result for 12:00: n = 1, total = 20.00 (open)

.print "3. 30.00 at 11:58 arrives late, inside the range. The result is REVISED."
INSERT INTO payments VALUES ('A', '2024-03-01 11:58', 30);
SELECT * FROM first_payment;
--> 3. 30.00 at 11:58 arrives late, inside the range. The result is REVISED.
-->    clock 12:02   result for 12:00: n = 2, total = 50.00 (open)

.print "4. 1.00 at 12:06 moves the clock past the cutoff. The result is FROZEN."
INSERT INTO payments VALUES ('A', '2024-03-01 12:06', 1);
SELECT * FROM first_payment;
--> 4. 1.00 at 12:06 moves the clock past the cutoff. The result is FROZEN.
-->    clock 12:06   result for 12:00: n = 2, total = 50.00 (final)

.print "5. 400.00 at 11:59 arrives too late to change it."
INSERT INTO payments VALUES ('A', '2024-03-01 11:59', 400);
SELECT * FROM first_payment;
--> 5. 400.00 at 11:59 arrives too late to change it.
-->    clock 12:06   result for 12:00: n = 2, total = 50.00 (final)

.print
.print "The 400.00 still counts in the range that was open. Every payment, by range_over:"
.print
.mode column
SELECT anchor, time, value AS n, value2 AS total, status
FROM range_over('payments', 'count(*), sum(amount)', 'before = 10m, delay = 1m, cutoff = 5m');
-->
--> The 400.00 still counts in the range that was open. Every payment, by range_over:
-->
--> anchor  time              n  total  status
--> ------  ----------------  -  -----  -----------
--> 1       2024-03-01 12:00  2  50.0   final
--> 2       2024-03-01 12:02  4  455.0  open
--> 3       2024-03-01 11:58  1  30.0   final
--> 4       2024-03-01 12:06            pending
--> 5       2024-03-01 11:59            past_cutoff
