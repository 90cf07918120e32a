// Adds filters, sorting and a chart to a page that is whole without them. A study's text is only
// ever read from the page and written back as text, never as markup.
"use strict";

const Z_95 = 1.96;
// As many as the style sheet puts on a line of a folded table.
const COLUMNS_ON_PAPER = 5;
const alphabetical = new Intl.Collator("en", { numeric: true }).compare;
const counted = (number) => number.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// "0.12 (0.03)" gives [0.12, 0.03]. What is not a number gives NaN.
function valueAndError(text) {
  const [value, error] = text.replace("inf", "Infinity").split(" (");
  return [parseFloat(value), parseFloat(error)];
}

function readTable(box) {
  const table = box.querySelector("table");
  const columns = [...table.tHead.rows[0].cells].map((heading, position) => (
    { heading, position, name: heading.textContent }
  ));
  const rows = [...table.tBodies[0].rows].map((node) => (
    { node, texts: [...node.cells].map((cell) => cell.textContent.trim()) }
  ));
  return { box, body: table.tBodies[0], columns, rows };
}

// A heading's first press sorts up, its second down, and its third restores the study's order.
function addSorting({ body, columns, rows }) {
  for (const { heading, position } of columns) {
    const button = element("button", { type: "button", title: "Sort" }, ...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      for (const column of columns) column.heading.removeAttribute("aria-sort");
      let ordered = rows;
      if (before !== "descending") {
        heading.setAttribute("aria-sort", before ? "descending" : "ascending");
        ordered = sorted(rows, position, heading.matches(".number"), before ? -1 : 1);
      }
      body.replaceChildren(...ordered.map((row) => row.node));
    });
  }
}

// Rows with no value come last, whatever the direction.
function sorted(rows, position, holdsNumbers, direction) {
  const text = (row) => row.texts[position];
  const number = (row) => (holdsNumbers ? valueAndError(text(row))[0] : Number(text(row)));
  const isKnown = (row) => text(row) !== "" && !(holdsNumbers && Number.isNaN(number(row)));
  const known = rows.filter(isKnown);
  const compare = known.some((row) => Number.isNaN(number(row)))
    ? (a, b) => alphabetical(text(a), text(b))
    : (a, b) => number(a) - number(b);
  known.sort((a, b) => direction * compare(a, b));
  return [...known, ...rows.filter((row) => !isKnown(row))];
}

function addFilters({ box, columns, rows }, count) {
  const menus = [];
  for (const { heading, position, name } of columns) {
    if (!heading.matches(".label, .category")) continue;
    const levels = [...new Set(rows.map((row) => row.texts[position]))];
    if (levels.length < 2) continue;
    const options = levels.map((level) => new Option(level || "(none)"));
    const select = element("select", {}, new Option("all"), ...options);
    menus.push({ position, name, select, level: () => levels[select.selectedIndex - 1] });
  }
  const search = element("input", { type: "search" });
  const form = element(
    "form",
    { className: "filters" },
    ...menus.map((menu) => element("label", {}, menu.name, menu.select)),
    element("label", {}, "search", search),
    element("button", { type: "reset" }, "Clear"),
  );

  function apply() {
    const chosen = menus.filter((menu) => menu.select.selectedIndex > 0);
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { node, texts } of rows) {
      const line = texts.join(" ").toLowerCase();
      const hasLevels = chosen.every((menu) => texts[menu.position] === menu.level());
      node.hidden = !(hasLevels && words.every((word) => line.includes(word)));
    }
    const conditions = chosen.map((menu) => `${menu.name} = ${menu.level() || "(none)"}`);
    if (words.length) conditions.push(`the row has “${search.value.trim()}”`);
    const shown = rows.filter((row) => !row.node.hidden).length;
    const where = conditions.length ? `, where ${conditions.join(", ")}` : "";
    count.textContent = `Showing ${counted(shown)} of ${counted(rows.length)} rows${where}.`;
  }
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  // The fields are cleared only after this event.
  form.addEventListener("reset", () => setTimeout(apply));
  box.prepend(form);
  apply();
}

// Returns the place for the count of rows.
function addStatusLine({ box }) {
  const scroll = box.querySelector(".scroll");
  const count = element("span", { role: "status" });
  const hint = element("span", { className: "sideways" }, " Scroll sideways for more columns.");
  scroll.before(element("p", { className: "count" }, count, hint));
  const observer = new ResizeObserver(() => {
    box.classList.toggle("overflows", scroll.scrollWidth > scroll.clientWidth);
  });
  for (const resized of [scroll, scroll.firstElementChild]) observer.observe(resized);
  return count;
}

// A table that is too wide for paper is printed as several, each with the labels and a few columns.
function splitForPrint({ box, columns }) {
  const scroll = box.querySelector(".scroll");
  const labelCount = columns.filter(({ heading }) => heading.matches(".label")).length;
  const parts = element("div", { className: "parts" });
  scroll.before(parts);
  addEventListener("beforeprint", () => {
    for (let first = labelCount; first < columns.length; first += COLUMNS_ON_PAPER) {
      const part = scroll.querySelector("table").cloneNode(true);
      for (const { cells } of [...part.rows]) {
        const others = [...cells].slice(labelCount);
        others.splice(first - labelCount, COLUMNS_ON_PAPER);
        for (const cell of others) cell.remove();
      }
      parts.append(part);
    }
  });
  addEventListener("afterprint", () => parts.replaceChildren());
}

function addChart({ box, columns, rows }) {
  const charted = columns.filter(({ heading }) => "chart" in heading.dataset);
  const scenarios = new Map();
  for (const row of rows) {
    const { scenario } = row.node.querySelector(".name").dataset;
    if (!scenarios.has(scenario)) scenarios.set(scenario, []);
    scenarios.get(scenario).push(row);
  }
  if (!charted.length || scenarios.size < 2) return;
  const names = [...scenarios.keys()];
  const select = element("select", {}, ...names.map((name) => new Option(name)));
  const menu = element("label", {}, "scenario", select);
  const panels = element("div", { className: "panels" });
  const note = element("p", { className: "note" });

  function draw() {
    const name = names[select.selectedIndex];
    panels.replaceChildren(...charted.flatMap((column) => panel(column, scenarios.get(name))));
    note.textContent = `At ${name}. Bars are 95% Monte Carlo intervals.`;
  }
  select.addEventListener("input", draw);
  box.after(element(
    "div",
    { id: "chart" },
    element("h3", {}, "Any one scenario"),
    element("div", { className: "filters" }, menu),
    panels,
    note,
  ));
  draw();
}

// One measure's dot and interval for each estimator, or no panel if none has a value.
function panel({ heading, position, name }, rows) {
  const points = rows.map((row) => {
    const [value, error] = valueAndError(row.texts[position]);
    const margin = Z_95 * (error || 0);
    const estimator = row.node.querySelector(".name").textContent;
    const text = row.texts[position].split(" ")[0];
    return { estimator, text, value, low: value - margin, high: value + margin };
  });
  const drawn = points.filter((point) => Number.isFinite(point.value));
  if (!drawn.length) return [];

  const ideals = "ideal" in heading.dataset ? [Number(heading.dataset.ideal)] : [];
  const ends = [...ideals, ...drawn.flatMap((point) => [point.low, point.high])];
  const least = Math.min(...ends);
  const range = Math.max(...ends) - least;
  const x = (value) => `${range ? (100 * (value - least)) / range : 50}%`;

  const title = element("h4", {}, name);
  for (const ideal of ideals) title.append(element("small", {}, ` with a line at ${ideal}`));
  const cells = points.flatMap((point) => {
    const track = shape("svg", { "aria-hidden": true });
    track.append(shape("line", { class: "guide", x1: 0, x2: "100%", y1: "50%", y2: "50%" }));
    for (const ideal of ideals) {
      track.append(shape("line", { class: "ideal", x1: x(ideal), x2: x(ideal), y1: 0, y2: "100%" }));
    }
    if (drawn.includes(point)) {
      track.append(
        shape("line", { x1: x(point.low), x2: x(point.high), y1: "50%", y2: "50%" }),
        shape("circle", { cx: x(point.value), cy: "50%", r: 3 }),
      );
    }
    const value = element("span", { className: "value" }, point.text);
    return [element("span", {}, point.estimator), track, value];
  });
  return [element("div", { className: "panel" }, title, ...cells)];
}

for (const box of document.querySelectorAll(".table")) {
  const table = readTable(box);
  const count = addStatusLine(table);
  addSorting(table);
  if ("filters" in box.dataset) addFilters(table, count);
  if (box.matches(".folded")) splitForPrint(table);
  if (box.id === "table-summary") addChart(table);
}
