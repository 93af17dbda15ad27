"use strict";

const fs = require("node:fs");
const path = require("node:path");

const root = path.resolve(__dirname, "..", "..", "..");
const library = path.join(root, "build", "rangeover");

function getLoadablePath() {
  const file = library + (process.platform === "darwin" ? ".dylib" : ".so");
  if (!fs.existsSync(file)) {
    throw new Error(
      "sqlite-rangeover has not been compiled, as its install script did not run. " +
        `Run: make -C "${root}" extension`,
    );
  }
  return file;
}

function load(db) {
  const file = getLoadablePath();
  try {
    // SQLite tries the name, then the name with a suffix, and reports only the second failure.
    db.loadExtension(file.slice(0, -path.extname(file).length));
  } catch (cause) {
    if (!String(cause.message).includes("liblmdb")) throw cause;
    throw new Error(
      "rangeover needs the LMDB library. Install it: apt install liblmdb0, " +
        `dnf install lmdb-libs, apk add lmdb or brew install lmdb (${cause.message})`,
      { cause },
    );
  }
}

module.exports = { getLoadablePath, load };
