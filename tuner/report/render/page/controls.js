// The table of trials, and what the page's controls do.
"use strict";

const ROWS_AT_ONCE = 100;
const view = { sortBy: null, direction: 1, limit: ROWS_AT_ONCE, chosen: null };
const currentStudy = () => DATA.studies[byId("study") ? byId("study").selectedIndex : 0];

const plain = (name, key = name) => ({ name, value: (trial) => trial[key], text: (trial) => trial[key] ?? "" });
const COLUMNS = [
  plain("rank"),
  ...(DATA.several_groups ? [{ ...plain("group"), words: true }] : []),
  { ...plain("state"), words: true, text: (trial) => trial.state + (trial.remark ? ` (${trial.remark})` : "") },
  { ...plain(DATA.value_name, "value"), text: (trial) => trial.shown },
  ...DATA.keys.map((name, n) => ({ name, value: (trial) => trial.values[n], text: (trial) => trial.texts[n] })),
  plain("epochs"),
  ...(DATA.unit ? [{ ...plain(DATA.unit, "cost"), text: (trial) => trial.cost_shown }] : []),
];

// A word such as momentum=0.9 or lr_value<0.1 tests its column; any other is looked for in the whole row.
function testFor(word) {
  const [, name, sign, wanted] = word.match(/^(.+?)(!=|<=|>=|=|<|>)(.+)$/) || [];
  const column = COLUMNS.find((each) => each.name.toLowerCase() === name);
  if (!column) {
    return (trial) => [trial.config, ...COLUMNS.map((each) => each.text(trial))].join(" ").toLowerCase().includes(word);
  }
  return (trial) => {
    const value = column.value(trial);
    if (value === null) return sign === "!=";
    const [a, b] = typeof value === "number" ? [value, Number(wanted)] : [value.toLowerCase(), wanted];
    return { "=": a === b, "!=": a !== b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b }[sign];
  };
}

function compare(first, second) {
  const [a, b] = [view.sortBy.value(first), view.sortBy.value(second)];
  if (a === null || b === null) return (a === null) - (b === null);
  const numeric = typeof a === "number" && typeof b === "number";
  return view.direction * (numeric ? a - b : String(a).localeCompare(String(b)));
}

function rowOf(trial) {
  const cell = (column) => element("td", { className: column.words ? "words" : "", textContent: column.text(trial) });
  const row = element("tr", { className: trial === view.chosen ? "chosen" : "", title: trial.config }, COLUMNS.map(cell));
  row.children[COLUMNS.findIndex((column) => column.name === "state")].classList.add(trial.state);
  row.onclick = () => choose(trial === view.chosen ? null : trial);
  return row;
}

function choose(trial) {
  view.chosen = trial;
  byId("chosen").hidden = !trial;
  byId("chosen").textContent = trial ? trial.command : "";
  drawTable();
  if (byId("curves")) drawCurves(currentStudy(), trial);
}

function drawTable() {
  const typed = byId("filter").value.toLowerCase().replace(/\s*(!=|<=|>=|=|<|>)\s*/g, "$1");
  const tests = typed.split(/\s+/).filter(Boolean).map(testFor);
  const kept = DATA.trials.filter((trial) => tests.every((test) => test(trial)));
  if (view.sortBy) kept.sort(compare);
  byId("trial-rows").replaceChildren(...kept.slice(0, view.limit).map(rowOf));
  byId("trial-count").textContent = `${kept.length.toLocaleString("en")} of ${DATA.trials.length.toLocaleString("en")}`;
  byId("more").hidden = kept.length <= view.limit;
}

function headerOf(column) {
  const header = element("th", { className: column.words ? "words" : "" }, [element("button", {}, [column.name])]);
  header.onclick = () => {
    view.direction = view.sortBy === column ? -view.direction : 1;
    view.sortBy = column;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
    drawTable();
  };
  return header;
}

function drawStudy() {
  if (byId("curves")) {
    byId("zoom").checked = needsZoom(currentStudy());
    drawCurves(currentStudy(), view.chosen);
  }
  if (byId("effects")) drawEffects(currentStudy());
}

for (const button of document.querySelectorAll(".command button")) {
  button.onclick = () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    navigator.clipboard?.writeText(button.previousElementSibling.textContent).then(() => (button.textContent = "Copied"));
  };
}
if (byId("trials")) {
  byId("trial-headers").append(...COLUMNS.map(headerOf));
  byId("filter").oninput = drawTable;
  byId("more").onclick = () => {
    view.limit *= 4;
    drawTable();
  };
  drawTable();
}
if (byId("study")) byId("study").onchange = drawStudy;
if (byId("zoom")) byId("zoom").onchange = () => drawCurves(currentStudy(), view.chosen);
if (byId("pair")) byId("pair").onchange = () => drawHeatMap(currentStudy());

// The text is shown first: with thousands of trials the plots take a moment.
setTimeout(() => {
  drawStudy();
  if (byId("spending")) drawSpending();
  document.body.dataset.drawn = "yes";
});
