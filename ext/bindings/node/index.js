"use strict";

// A bundle in the format of ES modules cannot require, but from Node 20.16 on it can do this.
const fs = process.getBuiltinModule?.("node:fs") ?? require("node:fs");
const path = process.getBuiltinModule?.("node:path") ?? require("node:path");

const NAME = "sqlite-rangeover";
const SUFFIX = { darwin: ".dylib", win32: ".dll" }[process.platform] ?? ".so";

// Once a bundler has moved this code, the package is looked for from the bundle and from the program.
function findPackage() {
  const here = typeof __dirname === "string" ? __dirname : undefined;
  const isPackage = (folder) => fs.existsSync(path.join(folder, "ext", "bindings", "node", "index.d.ts"));
  if (here && isPackage(path.resolve(here, "../../.."))) return path.resolve(here, "../../..");
  const program = process.argv[1] && fs.existsSync(process.argv[1]) && fs.realpathSync(process.argv[1]);
  for (const start of [here, program].filter(Boolean)) {
    for (let folder = start, last; folder !== last; last = folder, folder = path.dirname(folder)) {
      const candidate = path.join(folder, "node_modules", NAME);
      if (isPackage(candidate)) return candidate;
    }
  }
  throw new Error(
    `${NAME} was bundled without its compiled extension. Keep node_modules/${NAME} beside the ` +
      `bundle, and leave it out of the bundle: for esbuild, --external:${NAME}`,
  );
}

function usesMusl() {
  try {
    return fs.readFileSync("/proc/self/maps", "latin1").includes("/ld-musl-");
  } catch {
    return !process.report.getReport().header.glibcVersionRuntime;
  }
}

// The package from `make npm` brings the extension. An install from source compiles it.
function getLoadablePath() {
  const root = findPackage();
  const libc = process.platform === "linux" && usesMusl() ? "musl" : "";
  const port = `${process.platform}${libc}-${process.arch}`;
  const isPrebuilt = fs.existsSync(path.join(root, "prebuilt"));
  const folder = isPrebuilt ? path.join(root, "prebuilt", port) : path.join(root, "build");
  const file = path.join(folder, `rangeover${SUFFIX}`);
  if (fs.existsSync(file)) return file;
  throw new Error(
    isPrebuilt
      ? `this package of ${NAME} has no build for ${port}; install it from source`
      : `${NAME} has not been compiled, as its install script did not run. ` +
          `Run: make -C "${root}" extension`,
  );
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
