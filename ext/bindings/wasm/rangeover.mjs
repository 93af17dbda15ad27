// SQLite with rangeover, in WebAssembly, for browsers and Node. Databases are in memory.
//
//   const sqlite = await load(fetch("rangeover.wasm"));   // or the file's bytes
//   const db = sqlite.open();                             // or open(the bytes of a database)
//   db.exec("CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t)");
//   db.query("INSERT INTO s VALUES (?)", 1);
//   db.query("SELECT * FROM s");                          // [{ t: 1 }]
//
// The build exports each routine of SQLite that this file names.

const OK = 0, NOMEM = 7, MISUSE = 21, RANGE = 25, ROW = 100, DONE = 101;
const INTEGER = 1, FLOAT = 2, BLOB = 4, NULL = 5;
const FREE_ON_CLOSE = 1, RESIZEABLE = 2, TRANSIENT = -1;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** `code` is SQLite's extended result code. */
export class SqliteError extends Error {
  constructor(message, code) {
    super(message);
    this.name = "SqliteError";
    this.code = code;
  }
}

/** The module's memory. It moves when it grows, so no view of it is kept. */
class Heap {
  constructor(c) {
    this.c = c;
    this.out = this.copy(new Uint8Array(16)); // where C functions put their results
  }

  bytes(pointer, size) {
    return new Uint8Array(this.c.memory.buffer, pointer >>> 0, size);
  }

  word(pointer) {
    return new DataView(this.c.memory.buffer).getUint32(pointer, true);
  }

  string(pointer) {
    const rest = this.bytes(pointer);
    return decoder.decode(rest.subarray(0, rest.indexOf(0)));
  }

  /** A copy that ends with a zero, for sqlite3_free. */
  copy(bytes) {
    const pointer = this.c.sqlite3_malloc64(BigInt(bytes.length + 1)) >>> 0;
    if (!pointer) throw new SqliteError("out of memory", NOMEM);
    this.bytes(pointer).set(bytes);
    this.bytes(pointer)[bytes.length] = 0;
    return pointer;
  }

  lend(bytes, use) {
    const pointer = this.copy(bytes);
    try {
      return use(pointer, bytes.length);
    } finally {
      this.c.sqlite3_free(pointer);
    }
  }
}

class Database {
  #c;
  #heap;
  #handle;

  constructor(heap, image) {
    this.#c = heap.c;
    this.#heap = heap;
    const rc = heap.lend(encoder.encode(":memory:"), (name) => this.#c.sqlite3_open(name, heap.out));
    this.#handle = heap.word(heap.out);
    try {
      this.#check(rc);
      if (image !== undefined) this.#restore(image);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Runs a script, and gives `{ columns, rows }` for each statement that has columns. */
  exec(sql, { text = false, limit = Infinity } = {}) {
    const results = [];
    this.#eachStatement(sql, (statement) => {
      const result = this.#run(statement, text, limit);
      if (result.columns.length) results.push(result);
    });
    return results;
  }

  /** Runs one statement with these values for its parameters, and gives its rows as objects. */
  query(sql, ...values) {
    return this.queryEach(sql, [values]);
  }

  /** The same for each list of values in turn, with the statement prepared once. */
  queryEach(sql, lists) {
    const objects = [];
    this.#eachStatement(sql, (statement, rest) => {
      this.#eachStatement(this.#heap.string(rest), () => {
        throw new SqliteError("a query is one statement; use exec for a script", MISUSE);
      });
      for (const values of lists) {
        this.#bindAll(statement, values);
        const { columns, rows } = this.#run(statement, false, Infinity);
        for (const row of rows) objects.push(Object.fromEntries(columns.map((name, i) => [name, row[i]])));
      }
    });
    return objects;
  }

  /** Whether the text ends with a whole statement, for reading a script line by line. */
  isComplete(sql) {
    return this.#heap.lend(encoder.encode(sql), (text) => this.#c.sqlite3_complete(text)) !== 0;
  }

  /** The bytes of a database file. */
  export() {
    // Views are brought up to date at the commit, so a copy from before it would not be whole.
    if (!this.#c.sqlite3_get_autocommit(this.#db))
      throw new SqliteError("cannot export within a transaction", MISUSE);
    const heap = this.#heap;
    const image = this.#c.sqlite3_serialize(this.#db, 0, heap.out, 0);
    const size = heap.word(heap.out);
    if (!image && size) throw new SqliteError("out of memory", NOMEM);
    try {
      return heap.bytes(image, size).slice();
    } finally {
      this.#c.sqlite3_free(image);
    }
  }

  close() {
    this.#c.sqlite3_close_v2(this.#handle);
    this.#handle = 0;
  }

  get #db() {
    if (!this.#handle) throw new SqliteError("the database is closed", MISUSE);
    return this.#handle;
  }

  #check(rc) {
    if (rc === OK) return;
    const message = this.#heap.string(this.#c.sqlite3_errmsg(this.#handle));
    throw new SqliteError(message, this.#c.sqlite3_extended_errcode(this.#handle));
  }

  #restore(image) {
    const bytes = image instanceof ArrayBuffer ? new Uint8Array(image) : image;
    if (!(bytes instanceof Uint8Array)) throw new TypeError("open takes the bytes of a database file");
    const pointer = this.#heap.copy(bytes);
    const size = BigInt(bytes.length);
    // These two bytes mark a file in WAL mode, which SQLite cannot use in memory.
    if (bytes[18] === 2 && bytes[19] === 2) this.#heap.bytes(pointer).fill(1, 18, 20);
    this.#check(this.#c.sqlite3_deserialize(this.#db, 0, pointer, size, size, FREE_ON_CLOSE | RESIZEABLE));
    this.exec("SELECT count(*) FROM sqlite_schema"); // so that a file of another kind fails here
  }

  #eachStatement(sql, use) {
    if (typeof sql !== "string" || sql.includes("\0"))
      throw new TypeError("SQL must be a string with no NUL character");
    const heap = this.#heap;
    heap.lend(encoder.encode(sql), (start, size) => {
      for (let rest = start; rest < start + size; ) {
        this.#check(this.#c.sqlite3_prepare_v2(this.#db, rest, -1, heap.out, heap.out + 4));
        const statement = heap.word(heap.out);
        rest = heap.word(heap.out + 4);
        try {
          if (statement) use(statement, rest);
        } finally {
          this.#c.sqlite3_finalize(statement);
        }
      }
    });
  }

  #bindAll(statement, values) {
    const count = this.#c.sqlite3_bind_parameter_count(statement);
    if (values.length !== count)
      throw new SqliteError(`the statement takes ${count} values, not ${values.length}`, RANGE);
    values.forEach((value, i) => this.#check(this.#bind(statement, i + 1, value)));
  }

  #bind(statement, index, value) {
    const c = this.#c;
    const bindBytes = (bind, bytes) =>
      this.#heap.lend(bytes, (pointer, size) => bind(statement, index, pointer, size, TRANSIENT));
    if (value === null) return c.sqlite3_bind_null(statement, index);
    if (typeof value === "string") return bindBytes(c.sqlite3_bind_text, encoder.encode(value));
    if (value instanceof Uint8Array) return bindBytes(c.sqlite3_bind_blob, value);
    if (typeof value === "boolean" || Number.isSafeInteger(value)) value = BigInt(value);
    if (typeof value === "number") return c.sqlite3_bind_double(statement, index, value);
    if (typeof value === "bigint" && value === BigInt.asIntN(64, value))
      return c.sqlite3_bind_int64(statement, index, value);
    throw new TypeError(`value ${index} must be null, a number, a 64-bit BigInt, a string or a Uint8Array`);
  }

  /** Rows past the limit are counted but not kept. */
  #run(statement, asText, limit) {
    const c = this.#c;
    let rc = c.sqlite3_step(statement);
    const columns = Array.from({ length: c.sqlite3_column_count(statement) }, (_, i) =>
      this.#heap.string(c.sqlite3_column_name(statement, i)));
    const rows = [];
    let count = 0;
    for (; rc === ROW; rc = c.sqlite3_step(statement))
      if (count++ < limit) rows.push(columns.map((_, i) => this.#column(statement, i, asText)));
    this.#check(rc === DONE ? c.sqlite3_reset(statement) : rc);
    return { columns, rows, count };
  }

  #column(statement, index, asText) {
    const c = this.#c;
    const type = c.sqlite3_column_type(statement, index);
    if (type === NULL) return null;
    if (type === FLOAT && !asText) return c.sqlite3_column_double(statement, index);
    if (type === INTEGER && !asText) {
      const value = c.sqlite3_column_int64(statement, index);
      return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    }
    const pointer = (type === BLOB ? c.sqlite3_column_blob : c.sqlite3_column_text)(statement, index);
    if (!pointer && c.sqlite3_extended_errcode(this.#handle) === NOMEM) this.#check(NOMEM);
    const bytes = this.#heap.bytes(pointer, c.sqlite3_column_bytes(statement, index));
    return type === BLOB ? bytes.slice() : decoder.decode(bytes);
  }
}

/** `source` is rangeover.wasm: its bytes, a Response, a WebAssembly.Module, or a promise of one. */
export async function load(source) {
  let code = await source;
  if (code?.ok === false) throw new Error(`cannot fetch ${code.url}: status ${code.status}`);
  if (code?.arrayBuffer) code = await code.arrayBuffer();
  const module = code instanceof WebAssembly.Module ? code : await WebAssembly.compile(code);
  const host = {
    wallMillis: () => Date.now(),
    steadyMillis: () => performance.now(),
    localOffset: (seconds) => -60 * new Date(seconds * 1000).getTimezoneOffset(),
    fillRandom: (pointer, size) => void crypto.getRandomValues(heap.bytes(pointer, size)),
  };
  const { exports } = await WebAssembly.instantiate(module, { host });
  exports._initialize();
  const heap = new Heap(exports);
  return { open: (image) => new Database(heap, image) };
}
