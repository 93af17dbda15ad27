// driver.mjs FOLDER: runs a job from standard input on the WebAssembly build in that folder.
//
// For each of its `sessions` it opens a database and runs a list of scripts, and it prints their
// rows and errors. The job may name a file to `open`, and one to `save` the database in.
import fs from "node:fs";
import { pathToFileURL } from "node:url";

const folder = process.argv[2];
const { load } = await import(pathToFileURL(`${folder}/rangeover.mjs`));
const job = JSON.parse(fs.readFileSync(0, "utf8"));
const sqlite = await load(fs.readFileSync(`${folder}/rangeover.wasm`));

function encode(_, value) {
  if (typeof value === "bigint") return { integer: String(value) };
  return value instanceof Uint8Array ? { blob: Buffer.from(value).toString("hex") } : value;
}

/** As in the shell, an error ends the line's statements and the script goes on. */
function runScript(db, script) {
  const outputs = [];
  let sql = "";
  for (const line of script.split("\n")) {
    sql += `${line}\n`;
    if (!db.isComplete(sql)) continue;
    try {
      outputs.push(...db.exec(sql, { text: job.text }).flatMap((result) => result.rows));
    } catch (error) {
      if (error.name !== "SqliteError") throw error;
      outputs.push([`Error: ${error.message}`]);
    }
    sql = "";
  }
  return outputs;
}

const outputs = job.sessions.map((scripts) => {
  const db = sqlite.open(job.open ? fs.readFileSync(job.open) : undefined);
  const printed = scripts.map((script) => runScript(db, script));
  if (job.save) fs.writeFileSync(job.save, db.export());
  db.close();
  return printed;
});
console.log(JSON.stringify(outputs, encode));
