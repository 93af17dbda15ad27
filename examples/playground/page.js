// The playground's controls. It follows draw.js in one script.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

// ---- Workers ----------------------------------------------------------------------------------

async function compileModule() {
  const packed = new Blob([Uint8Array.from(atob(data.wasm), (character) => character.charCodeAt(0))]);
  const unpacked = new Response(packed.stream().pipeThrough(new DecompressionStream("gzip")));
  return WebAssembly.compile(await unpacked.arrayBuffer());
}

const wasm = compileModule();
const workerUrl = URL.createObjectURL(new Blob([data.worker], { type: "text/javascript" }));

/** A worker that has one request at a time. A new one stops the last, which gives `undefined`. */
class Engine {
  #worker;
  #pending;

  async ask(request) {
    const module = await wasm;
    if (this.#pending) this.stop();
    this.#worker ??= new Worker(workerUrl);
    const reply = await new Promise((resolve) => {
      const settle = (value) => {
        this.#pending = undefined;
        resolve(value);
      };
      this.#pending = settle;
      this.#worker.onmessage = (event) => settle(event.data);
      this.#worker.onerror = (event) => settle({ error: event.message ?? "the worker failed", crashed: true });
      this.#worker.postMessage({ ...request, wasm: module });
    });
    if (reply.crashed) this.stop();
    if (reply.error) throw new Error(reply.error);
    return reply.answer;
  }

  stop() {
    if (this.#worker) this.#worker.onmessage = null;
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#pending?.({});
  }
}

// ---- The editor -------------------------------------------------------------------------------

const engine = new Engine();
const tables = new Map(); // the number of rows in each
let image; // the database that holds them
let latestTask = 0;

const drawError = (message) => html("p", { class: "error" }, message);

/** Gives the worker's answer, or nothing if it failed or was stopped. */
async function work(request, failure) {
  const task = ++latestTask;
  $("status").textContent = "Running…";
  $("results").replaceChildren();
  $("stop").disabled = false;
  let answer, error;
  try {
    answer = await engine.ask({ ...request, image });
  } catch (thrown) {
    error = thrown;
  }
  if (task !== latestTask) return undefined;
  $("stop").disabled = true;
  if (!answer) $("status").textContent = error ? "Failed." : "Stopped.";
  if (error) $("results").append(drawError(`${failure}: ${error.message}`));
  return answer;
}

async function run() {
  const start = performance.now();
  const outputs = await work({ kind: "run", script: $("editor").value, files: data.files }, "The script failed");
  if (!outputs) return;
  const results = outputs.filter((output) => output.columns), failed = outputs.at(-1)?.error;
  const longest = results.reduce((best, result) => (result.count > best.count ? result : best), results[0]);
  $("status").textContent = failed
    ? "Failed."
    : `${counted(results.length, "result")} in ${Math.ceil(performance.now() - start)} ms.`;
  fill($("results"), {}, outputs.map((output) => {
    if (output.columns) return drawResult(output, output === longest);
    return output.error ? drawError(output.error) : html("pre", {}, output.text);
  }));
  $("results").scrollTop = failed ? $("results").scrollHeight : 0;
}

/** The scripts in the list. Each keeps its edits while another is shown. */
const scripts = new Map(Object.entries(data.recipes));

function showScript(name) {
  if (![...$("recipe").options].some((option) => option.value === name))
    $("recipe").append(html("option", { value: name }, name));
  $("recipe").value = name;
  $("editor").value = scripts.get(name);
  return run();
}

// ---- CSV files --------------------------------------------------------------------------------

const sqlName = (name) => `"${name.replaceAll('"', '""')}"`;
const sqlText = (text) => `'${text.replaceAll("'", "''")}'`;

/** A query to start from, with a guess at the time, the key and a value. */
function firstQuery(table, sample) {
  const columns = describeColumns(sample);
  const time = columns.find(({ kind }) => kind === "time") ??
    columns.find(({ name, kind }) => kind === "number" && /^(t|ts|at|epoch)$|time/i.test(name));
  if (!time) return `-- No column looks like a time, which range_over needs.\nSELECT * FROM ${sqlName(table)};\n`;
  const key = columns.find(({ kind, distinct }) => kind === "text" && distinct && distinct <= sample.rows.length / 2);
  const value = columns.findLast((column) => column.kind === "number" && column !== time);
  const shown = [key, time, value].filter(Boolean).map(({ name }) => `data.${sqlName(name)}`);
  const options = [key && `key = ${sqlName(key.name)}`, `time = ${sqlName(time.name)}`, "rows_before = 9"];
  return `-- Each row with the nine before it in time. For a span of time, try: before = 1 hour
SELECT ${shown.join(", ")}, result.value AS ${value ? "moving_average" : "n"}
FROM ${sqlName(table)} AS data JOIN range_over(${sqlText(table)},
  ${sqlText(value ? `round(avg(${sqlName(value.name)}), 3)` : "count(*)")},
  ${sqlText(options.filter(Boolean).join(", "))}) AS result ON result.anchor = data._rowid_;
`;
}

/** Spreadsheets also write UTF-16 with a mark, and Windows' own encoding with none. */
async function readText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

async function addFiles(files) {
  for (const file of files) {
    const table = file.name.replace(/\.\w+$/, "").replace(/[^\p{L}\p{N}]+/gu, "_").toLowerCase() || "data";
    const text = await readText(file).catch(() => ""); // a folder, which is reported as empty
    const added = await work({ kind: "addTable", table, text }, `Cannot read ${file.name}`);
    if (!added) return;
    image = added.image;
    tables.set(table, added.sample.count);
    $("tables").textContent = `Your tables: ${[...tables].map(([name, count]) => `${name} (${counted(count, "row")})`).join(", ")}.`;
    scripts.set(`file: ${file.name}`, firstQuery(table, added.sample));
    await showScript(`file: ${file.name}`);
  }
}

// ---- One result's life ------------------------------------------------------------------------

const lifeEngine = new Engine();
const ARRIVALS = [[0, 20], [2, 5], [-2, 30], [-12, 8], [6, 1], [-1, 400]]; // minute and amount
const MEANINGS = {
  pending: "It is held back until the clock reaches its release.",
  open: "It is released, and a late row in its range revises it.",
  final: "It is frozen, and no row can change it.",
};
let payments, arrived;

function lifeScript(options) {
  const settings = Object.entries(options).map(([name, minutes]) => `${name} = ${minutes} minutes`).join(", ");
  const inserts = payments.map(([minute, amount]) => `INSERT INTO payments VALUES ('2024-03-01 ${minuteText(minute)}', ${amount});`);
  return `CREATE VIRTUAL TABLE payments USING range_stream(at TEXT, amount INTEGER, time = at);
${inserts.join("\n")}
SELECT status, value AS n, value2 AS total, value3 AS rowids
FROM range_over('payments', 'count(*), sum(amount), json_group_array(rowid)',
  '${settings}')
WHERE anchor = 1;`;
}

async function showLife() {
  const inputs = [...$("options").querySelectorAll("input")];
  const refuse = (message) => $("verdict").replaceChildren(html("span", { class: "error" }, message));
  const wrong = inputs.find((input) => !input.validity.valid);
  if (wrong) return refuse(`${wrong.name} must be a whole number from ${wrong.min} to ${wrong.max} here.`);
  const options = Object.fromEntries(inputs.map((input) => [input.name, input.valueAsNumber]));
  $("life-sql").textContent = lifeScript(options);
  $("next").disabled = arrived === ARRIVALS.length;
  const [result] = (await lifeEngine.ask({ kind: "run", script: lifeScript(options) })) ?? [];
  if (!result) return undefined;
  if (result.error) return refuse(result.error);
  const [status, count, total, rowids] = result.rows[0], members = JSON.parse(rowids) ?? [];
  const drawn = payments.map(([minute, amount], i) => ({ minute, amount, isCounted: members.includes(i + 1) }));
  const clock = Math.max(...payments.map(([minute]) => minute)), [minute, amount] = payments.at(-1);
  $("timeline").replaceChildren(drawTimeline(options, drawn, clock, (at) => sendPayment([at, 10])));
  return $("verdict").replaceChildren(
    `A payment of ${amount} at ${minuteText(minute)} has arrived. The result for 12:00 is `, html("strong", {}, status),
    count === null ? ". " : `: ${counted(Number(count), "payment")} (the filled dots), total ${total}. `, MEANINGS[status] ?? "");
}

function sendPayment(payment) {
  payments.push(payment);
  return showLife();
}

function resetLife() {
  payments = [];
  arrived = 0;
  return sendPayment(ARRIVALS[arrived++]);
}

// ---- Starting ---------------------------------------------------------------------------------

$("recipe").append(...[...scripts.keys()].map((name) => html("option", { value: name }, name.replaceAll("_", " "))));
$("recipe").onchange = () => showScript($("recipe").value);
$("editor").oninput = () => scripts.set($("recipe").value, $("editor").value);
$("editor").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
};
$("run").onclick = run;
$("stop").onclick = () => engine.stop();
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  addFiles([...$("file").files]);
  $("file").value = ""; // so that the same file can be chosen again
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") addFiles([...event.dataTransfer.files]);
};
$("options").oninput = showLife;
$("next").onclick = () => sendPayment(ARRIVALS[arrived++]);
$("reset").onclick = resetLife;
$("notices").textContent = data.notices;

showScript($("recipe").value);
lifeEngine.ask({ kind: "run", script: "SELECT range_version(), sqlite_version();" }).then(([{ rows: [[own, host]] }]) => {
  $("versions").textContent = `rangeover ${own} on SQLite ${host}. Notices`;
  return resetLife();
});
