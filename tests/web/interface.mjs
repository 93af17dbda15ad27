// interface.mjs FOLDER: tests rangeover.mjs in that folder. It expects TZ=Asia/Kolkata.
import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import { pathToFileURL } from "node:url";

const folder = process.argv[2];
const { load } = await import(pathToFileURL(`${folder}/rangeover.mjs`));
const sqlite = await load(Promise.resolve(new Response(fs.readFileSync(`${folder}/rangeover.wasm`))));
const value = (sql, ...values) => sqlite.open().query(`SELECT ${sql} AS v`, ...values)[0].v;

test("values come back as they were bound", () => {
  const large = "x".repeat(20 << 20); // which makes the memory grow
  for (const each of [null, 0, -1.5, 2 ** 53 - 1, 2n ** 63n - 1n, 1e300, "", "\ufeffé\0😀", large,
    new Uint8Array(0), Uint8Array.of(0, 255)])
    assert.deepEqual(value("?", each), each);
  assert.equal(value("typeof(?) || typeof(?) || ?", 1, 0.5, true), "integerreal1");
});

test("a wrong call is refused and changes nothing", () => {
  const db = sqlite.open();
  db.exec("CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t)");
  for (const wrong of [undefined, {}, 2n ** 63n])
    assert.throws(() => db.query("INSERT INTO s VALUES (?)", wrong), /value 1 must be/);
  assert.throws(() => db.query("INSERT INTO s VALUES (?)"), /takes 1 values, not 0/);
  assert.throws(() => db.query("INSERT INTO s VALUES (1); SELECT 2"), /one statement/);
  assert.throws(() => db.exec("INSERT INTO s VALUES (1);\0"), /NUL/);
  assert.throws(() => db.query("INSERT INTO s VALUES (?)", "noon"), { name: "SqliteError", message: /s\.t.*noon/ });
  assert.throws(() => db.exec("ATTACH 'other.db' AS other"), /unable to open/);
  assert.throws(() => db.exec("VACUUM INTO 'other.db'"), /unable to open/);
  assert.deepEqual(db.query("SELECT * FROM s; -- nothing"), []);
  db.exec("BEGIN");
  assert.throws(() => db.export(), /within a transaction/);
  db.close();
  db.close();
  assert.throws(() => db.exec("SELECT 1"), /closed/);
});

test("only a database opens", async () => {
  assert.throws(() => sqlite.open(new Uint8Array(4096).fill(7)), /not a database/);
  assert.throws(() => sqlite.open("app.db"), /bytes of a database/);
  assert.deepEqual(sqlite.open(sqlite.open().export()).query("SELECT * FROM sqlite_schema"), []);
  await assert.rejects(load(new Response("", { status: 404 })), /status 404/);
});

test("a limit keeps the first rows and counts them all", () => {
  assert.deepEqual(sqlite.open().exec("VALUES (1.0), (2), (3)", { text: true, limit: 2 }),
    [{ columns: ["column1"], rows: [["1.0"], ["2"]], count: 3 }]);
});

test("the clock, the local zone and randomness are the host's", () => {
  const before = Math.floor(Date.now() / 1000), now = value("unixepoch()");
  assert.ok(before <= now && now <= Date.now() / 1000);
  assert.equal(value("datetime('2024-03-01 12:00', 'localtime')"), "2024-03-01 17:30:00");
  assert.notDeepEqual(value("randomblob(16)"), value("randomblob(16)"));
});

test("time zones are built in", () => {
  const create = (zone) => sqlite.open().exec(`
    CREATE VIRTUAL TABLE s USING range_stream(at TEXT, time = at, time_zone = '${zone}');
    INSERT INTO s VALUES ('2024-07-01 02:00'); SELECT datetime(_time / 1000000, 'unixepoch') FROM s`);
  assert.deepEqual(create("europe/PARIS")[0].rows, [["2024-07-01 00:00:00"]]);
  assert.throws(() => create("Europe"), /that is a region/);
  assert.throws(() => create("Europe/Atlantis"), /no such zone in the built-in zones/);
});
