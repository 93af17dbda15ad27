-- For an application that already has an events table: mirror it, and find results by its own id.
.mode column

CREATE TABLE logins(id INTEGER PRIMARY KEY, account TEXT, at TEXT, failed INTEGER);
INSERT INTO logins VALUES (101, 'a1', '2024-03-01 10:00', 1), (102, 'a2', '2024-03-01 10:01', 0);

-- In one transaction, so that no login falls between the copy and the trigger.
-- From here on, every connection that inserts a login must load the extension.
BEGIN;
CREATE VIRTUAL TABLE login_stream USING range_stream(
  id INTEGER, account TEXT, at TEXT, failed INTEGER,
  key = account, time = at, unique = id);
CREATE VIRTUAL TABLE recent USING range_view(login_stream,
  sum(failed) AS failures,
  before = 15 minutes);
INSERT INTO login_stream SELECT id, account, at, failed FROM logins ORDER BY id;

-- Only inserts are mirrored: a stream is append-only.
CREATE TRIGGER mirror AFTER INSERT ON logins
BEGIN
  INSERT INTO login_stream VALUES (new.id, new.account, new.at, new.failed);
END;
COMMIT;

INSERT INTO logins(account, at, failed) VALUES
  ('a1', '2024-03-01 10:05', 1), ('a1', '2024-03-01 10:18', 1);

SELECT id, logins.account, logins.at, failures FROM logins JOIN recent USING (id) ORDER BY id;
--> id   account  at                failures
--> ---  -------  ----------------  --------
--> 101  a1       2024-03-01 10:00  1
--> 102  a2       2024-03-01 10:01  0
--> 103  a1       2024-03-01 10:05  2
--> 104  a1       2024-03-01 10:18  2
