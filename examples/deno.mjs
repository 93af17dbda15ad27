// rangeover from Deno, with node:sqlite. After `make`:
//
//   deno run --allow-read --allow-write --allow-ffi examples/deno.mjs build/rangeover app.db
import { DatabaseSync } from "node:sqlite";

const [library, path] = Deno.args;
const db = new DatabaseSync(path, { allowExtension: true });
db.loadExtension(library);
db.exec(`
  CREATE VIRTUAL TABLE IF NOT EXISTS logins USING range_stream(
    account TEXT, at TEXT, key = account, time = at);
  CREATE VIRTUAL TABLE IF NOT EXISTS recent USING range_view(logins,
    count(*) AS n, before = 5 minutes);`);
for (const at of ["2024-03-01 09:00", "2024-03-01 09:02", "2024-03-01 09:06"]) {
  const { lastInsertRowid } = db.prepare("INSERT INTO logins VALUES ('a1', ?)").run(at);
  const { n } = db.prepare("SELECT n FROM recent WHERE rowid = ?").get(lastInsertRowid);
  console.log(`${at} ${n}`);
}
db.close();
