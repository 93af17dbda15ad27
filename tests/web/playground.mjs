// playground.mjs PAGE: tests the playground in headless Chromium, from the project's root.
//
// CHROMIUM names the browser, if it is not `chromium` on the PATH. SCREENSHOT names a picture to
// write. playwright-core is found through NODE_PATH.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { after, afterEach, test } from "node:test";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

const address = pathToFileURL(process.argv[2]).href;
const page = await browser.newPage({ viewport: { width: 1360, height: 1080 }, offline: true });
page.setDefaultTimeout(120000);

// The browser reports on the console whatever the page's policy has refused to load.
const surprises = [];
page.on("request", (request) => request.url() === address || /^(blob|data):/.test(request.url()) || surprises.push(request.url()));
page.on("console", (message) => surprises.push(message.text()));
page.on("pageerror", (error) => surprises.push(error.message));
afterEach(() => assert.deepEqual(surprises.splice(0), []));
await page.goto(address);

const finished = () => page.locator("#stop:disabled").waitFor();
const texts = (selector) => page.locator(selector).allTextContents();
const cells = () => page.$$eval("#results tbody tr", (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

async function run(sql) {
  await page.fill("#editor", sql);
  await page.click("#run");
  await finished();
}

/** Waits for the file's own script to have run, or for an error that names the file. */
async function drop(name, text) {
  const dataTransfer = await page.evaluateHandle(([fileName, contents]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([contents], fileName));
    return transfer;
  }, [name, text]);
  await page.dispatchEvent("body", "drop", { dataTransfer });
  await page.waitForFunction((fileName) => document.getElementById("recipe").value === `file: ${fileName}` ||
    document.querySelector("#results .error")?.textContent.includes(fileName), name);
  await finished();
}

test("it opens with a recipe's table and chart", async () => {
  await finished();
  assert.deepEqual((await cells())[0], ["blue", "2024-03-01 08:10", "12", "1", "12.0", "12.0"]);
  assert.equal(await page.locator("#results polyline").count(), 2);
  assert.equal(await page.locator("#results circle").count(), 6);
  await page.selectOption("#results select[name=y]", { label: "fare" });
  assert.equal(await page.locator("#results circle").count(), 5); // one fare is NA
  await page.selectOption("#results select[name=y]", { label: "takings" });
});

test("the anchor's result is held, released, revised and frozen", async () => {
  const steps = [/20 at 12:00.*pending/, /5 at 12:02.*open: 1 payment.*total 20\./, /30 at 11:58.*open: 2 payments.*total 50\./,
    /8 at 11:48.*open.*total 50\./, /1 at 12:06.*final.*total 50\./, /400 at 11:59.*final.*total 50\./];
  const verdict = (hasText) => page.locator("#verdict", { hasText }).waitFor();
  for (const [i, step] of steps.entries()) {
    if (i) await page.click("#next");
    await verdict(step);
    assert.equal(await page.locator(".payment").count(), i + 1);
  }
  assert.equal(await page.locator(".payment .dot").count(), 2);
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });
  await page.fill("[name=cutoff]", "9");
  await verdict(/open: 3 payments.*total 450\./);
  await page.click("#timeline svg"); // in the middle
  await verdict(/10 at 12:00.*total 460\./);
  await page.fill("[name=before]", "-1");
  await verdict(/before must be a whole number from 0 to 15/);
});

test("every recipe shows what its file says that it prints", async () => {
  const words = (lines) => lines.join(" ").split(/\s+/).filter((word) => !/^(-*|NULL)$/.test(word));
  const names = await page.$$eval("#recipe option", (options) => options.map((option) => option.value));
  const files = fs.readdirSync("sql").filter((name) => name.endsWith(".sql") && name !== "live_feed.sql");
  assert.deepEqual(names.map((name) => `${name}.sql`).sort(), files.sort());
  for (const name of names) {
    await page.selectOption("#recipe", name);
    await finished();
    const expected = fs.readFileSync(`sql/${name}.sql`, "utf8").match(/(?<=^-->).*/gm);
    // The shell prints no header over no rows, nor before the demo asks for columns.
    const headers = name === "demo" ? ".result:last-child th" : "table:has(td) th";
    assert.deepEqual(words(await texts(`#results :is(pre, td, .error, ${headers})`)), words(expected), name);
  }
});

test("a dropped file becomes a table, with a query to start from", async () => {
  await drop("Meter 1.csv", '\ufeffsite;read at;note;kwh\r\na;2024-03-01 10:00;"x;""y""\nz";1\r\n\r\n' +
    "a;2024-03-01 11:00;;3\r\nb;2024-03-01 10:30;b;7\r\nb;2024-03-01 10:40");
  assert.deepEqual((await cells()).map((row) => row.at(-1)).sort(), ["1.0", "2.0", "7.0", "7.0"]);
  await run("SELECT note FROM meter_1");
  assert.deepEqual(await cells(), [['x;"y"\nz'], [""], ["b"], ["NULL"]]);
});

test("a file can be chosen too, in another encoding and with a name twice", async () => {
  await page.setInputFiles("#file", { name: "old.csv", mimeType: "text/csv", buffer: Buffer.from("a,A,\ncafé,1,2\n", "latin1") });
  await page.locator("#results td", { hasText: "café" }).waitFor();
  assert.deepEqual(await texts("#results th"), ["a", "A_2", "column3"]);
});

test("a bad file is refused with its line, and the other tables stay", async () => {
  for (const [name, text, message] of [["long.csv", "a,b\n1,2\n1,2,3\n", /line 3 has 3 fields/],
    ["open.csv", 'a\n"1\n', /line 2 has a quote/], ["empty.csv", "", /is empty/], ["binary.csv", "a\0", /not a text file/]]) {
    await drop(name, text);
    assert.match(await page.textContent("#results .error"), message);
  }
  await run("SELECT count(*) FROM meter_1");
  assert.deepEqual(await cells(), [["4"]]);
});

test("markup in a file's name, header and values, and in an error, is shown as text", async () => {
  const markup = "<img src=x class='planted'></script>&amp;";
  await drop(`${markup}.csv`, `${markup},at,${markup}"2\n${markup},2024-03-01,1\n${markup},2024-03-02,2\n`);
  assert.deepEqual((await cells()).map((row) => [row[0], row[3]]), [[markup, "1.0"], [markup, "1.5"]]);
  assert.equal((await texts("#results th"))[0], markup);
  assert.equal(await page.locator("#results svg").count(), 1);
  assert.equal(await page.locator(".planted").count(), 0);
  await run(`.print "${markup}"\nSELECT * FROM "${markup}";`);
  assert.deepEqual(await texts("#results > *"), [markup, `Line 2: no such table: ${markup}`]);
  assert.equal(await page.locator(".planted").count(), 0);
});

test("odd values and long results are drawn", async () => {
  await run("SELECT x'00ff', 1e308, NULL UNION ALL SELECT x'', -1e308, 9e999;");
  assert.deepEqual((await cells()).map((row) => row[0]), ["x'00ff'", "x''"]);
  await run("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 6000) SELECT i, 5 FROM n");
  assert.equal((await cells()).length, 500);
  assert.deepEqual(await texts("#results :is(.note, summary)"), ["The first 500 of 6,000 rows.", "Chart of the first 5,000 rows"]);
});

test("a script that never ends can be stopped", async () => {
  await page.fill("#editor", "WITH n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n");
  await page.press("#editor", "Control+Enter");
  await page.click("#stop");
  await finished();
  assert.equal(await page.textContent("#status"), "Stopped.");
  await run("SELECT count(*) FROM meter_1");
  assert.deepEqual(await cells(), [["4"]]);
});
