// The playground's tables, charts and time line. All text goes in as text nodes, never as markup.
"use strict";

const SHOWN_ROWS = 500, SHOWN_CHARACTERS = 1000, COLOURS = 6;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const label = (x, y, anchor, text, style = "") => svg("text", { x, y, "text-anchor": anchor, class: style }, text);
const shorten = (text, size) => (text.length > size ? `${text.slice(0, size)}…` : text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// ---- What a column holds ----------------------------------------------------------------------

function asNumber(value) {
  const number = typeof value === "string" && /^\s*[-+]?\.?\d/.test(value) ? Number(value) : NaN;
  return Number.isFinite(number) ? number : NaN;
}

/** Milliseconds, for an ISO date. One with no offset is drawn as it is written. */
function asTime(value) {
  const parts = typeof value === "string" && /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:[\d:.]+)(Z|[-+]\d\d:\d\d)?)?$/.exec(value);
  return parts ? Date.parse(`${parts[1]}T${parts[2] ?? "00:00"}${parts[3] ?? "Z"}`) : NaN;
}

/** A column's kind is that of most of its values, so that an "NA" does not make it text. */
function describeColumns({ columns, rows }) {
  return columns.map((name, index) => {
    const values = rows.map((row) => row[index]).filter((value) => value !== null && value !== "");
    const mostly = (read) => values.filter((value) => !Number.isNaN(read(value))).length > values.length / 2;
    const kind = mostly(asNumber) ? "number" : mostly(asTime) ? "time" : "text";
    return { name, index, kind, distinct: new Set(values).size };
  });
}

// ---- Tables -----------------------------------------------------------------------------------

function cellText(value) {
  if (typeof value === "string") return shorten(value, SHOWN_CHARACTERS);
  if (value === null) return "NULL";
  const digits = Array.from(value.subarray(0, 33), (byte) => byte.toString(16).padStart(2, "0"));
  return `x'${shorten(digits.join(""), 64)}'`;
}

function drawTable(columns, rows) {
  const cell = (value, i) => html("td", { class: `${columns[i].kind} ${value === null ? "null" : ""}` }, cellText(value));
  return html("div", { class: "rows" }, html("table", {},
    html("thead", {}, html("tr", {}, columns.map(({ name, kind }) => html("th", { class: kind }, name)))),
    html("tbody", {}, rows.slice(0, SHOWN_ROWS).map((row) => html("tr", {}, row.map(cell))))));
}

// ---- Charts -----------------------------------------------------------------------------------

/** Maps the values' span onto two coordinates. */
function scaleOf(values, from, to) {
  const low = Math.min(...values), high = Math.max(...values);
  return (value) => from + (to - from) * (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
}

/** A few round numbers that span the values. */
function ticksOf(values) {
  const low = Math.min(...values), high = Math.max(...values), rough = high / 4 - low / 4;
  const step = [1, 2, 5, 10].map((size) => size * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.floor(low / step), count = Math.ceil(high / step) - first + 1;
  const ticks = count <= 10 ? Array.from({ length: count }, (_, i) => (first + i) * step) : [];
  return ticks.length && ticks.every(Number.isFinite) ? ticks : [low, high];
}

const tickText = (value) => (Math.abs(value) >= 1e7 ? value.toExponential(2) : String(Number(value.toPrecision(7))));

/** With no `x`, or one of text, the points are in the order of the rows. */
function plot(rows, x, y, series) {
  const readX = { number: asNumber, time: asTime }[x?.kind];
  const all = rows
    .map((row, i) => ({
      x: readX ? readX(row[x.index]) : i,
      y: asNumber(row[y.index]),
      place: x ? cellText(row[x.index]) : `row ${i + 1}`,
      series: series ? cellText(row[series.index]) : y.name,
    }))
    .filter((point) => !Number.isNaN(point.x + point.y))
    .sort((a, b) => a.x - b.x);
  const names = [...new Set(all.map((point) => point.series))].sort(), shown = names.slice(0, COLOURS);
  const points = all.filter((point) => shown.includes(point.series));
  if (!points.length) return [html("p", { class: "note" }, "No row has both values.")];

  const [left, right, top, bottom] = [60, 550, 12, 160];
  const ticks = ticksOf(points.map((point) => point.y));
  const toX = scaleOf(points.map((point) => point.x), left + 8, right - 8), toY = scaleOf(ticks, bottom, top);
  const drawSeries = (name, i) => {
    const own = points.filter((point) => point.series === name);
    const dot = (point) => svg("circle", { class: "dot", cx: toX(point.x), cy: toY(point.y), r: 3 },
      svg("title", {}, `${point.place}: ${point.y}`));
    return svg("g", { class: `c${i}` },
      svg("polyline", { class: "line", points: own.map((point) => `${toX(point.x)},${toY(point.y)}`).join(" ") }),
      own.length <= 100 ? own.map(dot) : []);
  };
  return [
    svg("svg", { viewBox: "0 0 560 186", role: "img", "aria-label": `Chart of ${y.name}` },
      ticks.map((tick) => svg("line", { class: "rule", x1: left, x2: right, y1: toY(tick), y2: toY(tick) })),
      ticks.map((tick) => label(left - 6, toY(tick) + 4, "end", tickText(tick))),
      label(left, 180, "start", shorten(points[0].place, 30)),
      label(right, 180, "end", shorten(points.at(-1).place, 30)),
      shown.map(drawSeries)),
    html("div", { class: "bar" },
      series ? shown.map((name, i) => html("span", { class: `c${i}` }, `● ${shorten(name, 30)}`)) : [],
      names.length > COLOURS ? html("span", { class: "note" }, `and ${names.length - COLOURS} more, not drawn`) : []),
  ];
}

function drawChart(columns, rows) {
  const ofKind = (kind) => columns.filter((column) => column.kind === kind);
  const area = html("div", {});
  const choice = (name, options, chosen, none) => {
    const select = html("select", { name }, none ? html("option", { value: -1 }, none) : [],
      options.map((column) => html("option", { value: column.index }, shorten(column.name, 40))));
    select.value = chosen?.index ?? -1;
    select.onchange = redraw;
    return select;
  };
  const selects = [
    choice("x", columns, ofKind("time")[0], "row order"),
    choice("y", ofKind("number"), ofKind("number").at(-1)),
    choice("series", columns, columns[0].kind === "text" && columns[0].distinct <= rows.length / 2 ? columns[0] : null, "nothing"),
  ];
  function redraw() {
    area.replaceChildren(...plot(rows, ...selects.map((select) => columns[select.value])));
  }
  redraw();
  return [
    html("div", { class: "bar" }, html("label", {}, "Draw ", selects[1]), html("label", {}, "along ", selects[0]),
      html("label", {}, "split by ", selects[2])),
    area,
  ];
}

/** A table, and if it has numbers, a chart that is drawn when it is first opened. */
function drawResult(result, showChart) {
  const { rows, count } = result, columns = describeColumns(result);
  const parts = [drawTable(columns, rows)];
  if (count === 0) parts.push(html("p", { class: "note" }, "No rows."));
  if (count > SHOWN_ROWS) parts.push(html("p", { class: "note" }, `The first ${SHOWN_ROWS} of ${counted(count, "row")}.`));
  if (rows.length > 1 && columns.some((column) => column.kind === "number")) {
    const title = count > rows.length ? `Chart of the first ${counted(rows.length, "row")}` : "Chart";
    const chart = html("details", showChart ? { open: "" } : {}, html("summary", {}, title));
    const draw = () => chart.children.length === 1 && chart.append(...drawChart(columns, rows));
    if (showChart) draw();
    chart.ontoggle = draw;
    parts.push(chart);
  }
  return html("div", { class: "result" }, parts);
}

// ---- The time line. Times are minutes after 12:00. --------------------------------------------

const FIRST_MINUTE = -15, LAST_MINUTE = 15;
const minuteText = (minute) => new Date(Date.UTC(2024, 2, 1, 12, minute)).toISOString().slice(11, 16);

/** The first payment is the anchor. `send` is called with the minute that is clicked. */
function drawTimeline({ before, after, delay, cutoff }, payments, clock, send) {
  const width = 1200, top = 40, axis = 130;
  const toX = scaleOf([FIRST_MINUTE, LAST_MINUTE], 40, width - 40);
  const minutes = Array.from({ length: LAST_MINUTE - FIRST_MINUTE + 1 }, (_, i) => FIRST_MINUTE + i);
  const mark = (minute, y, text, colour, style) => svg("g", { class: colour },
    svg("line", { class: `line ${style}`, x1: toX(minute), x2: toX(minute), y1: y + 4, y2: axis }),
    label(toX(minute), y, "middle", text, "strong"));
  const drawPayment = ({ minute, amount, isCounted }, i) => {
    const below = payments.slice(0, i).filter((other) => other.minute === minute).length;
    const x = toX(minute), y = axis - 22 * below;
    return svg("g", { class: `payment ${i === 0 ? "c0" : ""}` },
      svg("circle", { class: isCounted ? "dot" : "ring", cx: x, cy: y, r: i === 0 ? 8 : 6 }),
      label(x + 8, y - 8, "start", String(amount), "strong"));
  };
  const picture = svg("svg", { viewBox: `0 0 ${width} 160`, role: "img", "aria-label": "The payments and the anchor's range" },
    svg("rect", { class: "band c0", x: toX(-before), y: top + 20, width: toX(after) - toX(-before) || 1, height: axis - top - 20 }),
    label(toX(-before) + 6, top + 36, "start", "range", "strong c0"),
    svg("line", { class: "rule", x1: 0, x2: width, y1: axis, y2: axis }),
    minutes.map((minute) => svg("line", { class: "rule", x1: toX(minute), x2: toX(minute), y1: axis, y2: axis + 5 })),
    minutes.filter((minute) => minute % 5 === 0).map((minute) => label(toX(minute), axis + 24, "middle", minuteText(minute))),
    mark(delay, top + 8, "released", "c2", "dashed"),
    mark(after + cutoff, top - 10, "closed", "c3", "dashed"),
    mark(clock, 12, "clock", "c1", ""),
    payments.map(drawPayment));
  picture.onclick = (event) => {
    const box = picture.getBoundingClientRect(), x = ((event.clientX - box.left) * width) / box.width;
    send(minutes.reduce((best, minute) => (Math.abs(toX(minute) - x) < Math.abs(toX(best) - x) ? minute : best)));
  };
  return picture;
}
