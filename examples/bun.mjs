// rangeover from Bun, with bun:sqlite. After `make`:
//
//   bun examples/bun.mjs build/rangeover app.db
import { Database } from "bun:sqlite";

const [library, path] = Bun.argv.slice(2);
const db = new Database(path);
db.loadExtension(library);
db.run(`
  CREATE VIRTUAL TABLE IF NOT EXISTS logins USING range_stream(
    account TEXT, at TEXT, key = account, time = at);
  CREATE VIRTUAL TABLE IF NOT EXISTS recent USING range_view(logins,
    count(*) AS n, before = 5 minutes);`);
for (const at of ["2024-03-01 09:00", "2024-03-01 09:02", "2024-03-01 09:06"]) {
  const { lastInsertRowid } = db.query("INSERT INTO logins VALUES ('a1', ?)").run(at);
  const { n } = db.query("SELECT n FROM recent WHERE rowid = ?").get(lastInsertRowid);
  console.log(`${at} ${n}`);
}
db.close();
