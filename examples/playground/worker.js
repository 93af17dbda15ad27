// The playground's worker, which follows rangeover.mjs in one script. It answers each request in
// turn. A script runs here so that the page can stop one that never ends.

const KEPT_ROWS = 5000;

const quoteName = (name) => `"${name.replaceAll('"', '""')}"`;

/** The commonest of the usual separators, in the first line and outside quotes. */
function findSeparator(text) {
  const header = text.slice(0, 65536).replace(/"[^"]*"/g, "").trimStart().split(/[\r\n]/)[0];
  const count = (separator) => header.split(separator).length;
  return [",", ";", "\t", "|"].reduce((best, other) => (count(other) > count(best) ? other : best));
}

/** Yields the fields of each record of RFC 4180, with the line that it starts on. */
function* csvRecords(text) {
  const separator = findSeparator(text);
  const plain = new RegExp(`[^${separator}\\r\\n]*`, "y");
  let at = 0, line = 1;

  function readQuoted() {
    let end = text.indexOf('"', at + 1);
    while (end >= 0 && text[end + 1] === '"') end = text.indexOf('"', end + 2);
    if (end < 0) throw new Error(`line ${line} has a quote that is never closed`);
    const field = text.slice(at + 1, end).replaceAll('""', '"');
    line += field.split("\n").length - 1;
    at = end + 1;
    return field;
  }

  function readField() {
    const quoted = text[at] === '"' ? readQuoted() : "";
    plain.lastIndex = at;
    const [rest] = plain.exec(text);
    at += rest.length;
    return quoted + rest;
  }

  for (; at < text.length; line++) {
    const start = line, isBlank = "\r\n".includes(text[at]), fields = [];
    do fields.push(readField());
    while (text[at++] === separator);
    if (text[at - 1] === "\r" && text[at] === "\n") at++;
    if (!isBlank) yield { fields, line: start };
  }
}

/** Every column gets a name, and no two get the same. */
function columnNames(header) {
  const taken = new Set();
  return header.map((field, i) => {
    let name = field.trim() || `column${i + 1}`;
    while (taken.has(name.toLowerCase())) name += `_${i + 1}`;
    taken.add(name.toLowerCase());
    return name;
  });
}

/** Stores text, as the shell's .import does. A short record ends with NULLs. */
function importCsv(db, table, text) {
  if (text.includes("\0")) throw new Error("it is not a text file");
  const records = csvRecords(text);
  const header = records.next().value;
  if (!header) throw new Error("it is empty");
  const names = columnNames(header.fields);
  function* rows() {
    for (const { fields, line } of records) {
      if (fields.length > names.length)
        throw new Error(`line ${line} has ${fields.length} fields, and the header has ${names.length}`);
      yield names.map((_, i) => fields[i] ?? null);
    }
  }
  db.exec(`SAVEPOINT import; CREATE TABLE ${quoteName(table)}(${names.map((name) => `${quoteName(name)} TEXT`)})`);
  db.queryEach(`INSERT INTO ${quoteName(table)} VALUES (${names.map(() => "?")})`, rows());
  db.exec("RELEASE import");
}

/** The two commands of the sqlite3 shell that the recipes use. */
function runCommand(db, command, files, outputs) {
  const [name, ...words] = command.match(/"[^"]*"|\S+/g).map((word) => word.replace(/^"(.*)"$/, "$1"));
  const [file, table] = words.filter((word) => word !== "--csv");
  if (name === ".print") outputs.push({ text: words.join(" ") });
  else if (name === ".import" && table && Object.hasOwn(files, file)) importCsv(db, table, files[file]);
  else if (name === ".import") throw new Error("this page cannot open a file by name; drop the file on it");
  else if (name !== ".mode" && name !== ".headers") throw new Error(`${name} works only in the sqlite3 shell`);
}

/** Splits a script as the shell does, into commands and the lines that end with a statement. */
function* scriptParts(db, script) {
  let sql = "", start = 0;
  for (const [i, text] of script.split("\n").entries()) {
    if (!sql && /^\s*(--.*)?$/.test(text)) continue;
    if (!sql) start = i + 1;
    if (!sql && text.startsWith(".")) yield { line: start, command: text };
    else sql += `${text}\n`;
    if (sql && text.includes(";") && db.isComplete(sql)) {
      yield { line: start, sql };
      sql = "";
    }
  }
  if (sql) yield { line: start, sql };
}

/** What the script gives, up to its first error. */
function runScript(db, script, files) {
  const outputs = [];
  for (const { line, command, sql } of scriptParts(db, script)) {
    try {
      if (command) runCommand(db, command, files, outputs);
      else outputs.push(...db.exec(sql, { text: true, limit: KEPT_ROWS }));
    } catch (error) {
      if (isCrash(error)) throw error;
      return [...outputs, { error: `Line ${line}: ${error.message}` }];
    }
  }
  return outputs;
}

/** After one of these the module's memory cannot be trusted, so the page starts another worker. */
const isCrash = (error) => error instanceof WebAssembly.RuntimeError || error instanceof RangeError;

/** `image` is the database that holds the user's tables, if there are any. */
const requests = {
  run: (db, { script, files }) => runScript(db, script, files),
  addTable(db, { table, text }) {
    db.exec(`DROP TABLE IF EXISTS ${quoteName(table)}`);
    importCsv(db, table, text);
    const [sample] = db.exec(`SELECT * FROM ${quoteName(table)}`, { limit: 200 });
    return { image: db.export(), sample };
  },
};

let sqlite;

onmessage = async ({ data: request }) => {
  try {
    sqlite ??= await load(request.wasm);
    const db = sqlite.open(request.image);
    try {
      postMessage({ answer: requests[request.kind](db, request) });
    } finally {
      db.close();
    }
  } catch (error) {
    postMessage({ error: error.message, crashed: isCrash(error) });
  }
};
