// The table of trials.
"use strict";

const view = { sortBy: null, direction: 1, limit: 100, chosen: null }; // a column's id, and a trial's
const chosenTrial = () => DATA.trials.find((trial) => trial.id === view.chosen);

function columns() {
  const ours = (name, value, text, words = false) => {
    return { id: `ours ${name}`, name: DATA.keys.includes(name) ? `${name} (tune's)` : name, value, text, words };
  };
  const fact = (name) => (trial) => factOf(trial, name);
  const state = (trial) => factOf(trial, "state") + (trial.remark ? ` (${trial.remark})` : "");
  const given = (key) => (trial) => (Object.hasOwn(trial.params, key) ? trial.params[key] : [null, "-"]);
  const theirs = (key) => {
    const words = DATA.trials.some((trial) => typeof given(key)(trial)[0] === "string");
    return { id: `theirs ${key}`, name: key, value: (trial) => given(key)(trial)[0], text: (trial) => given(key)(trial)[1], words };
  };
  const why = { ...ours("why", (trial) => trial.why || null, (trial) => trial.why.split("\n").at(-1), true), look: "why" };
  const score = (trial) => trial.shown + (trial.spread ? ` ±${trial.spread}` : "");
  return [
    ours("#", (trial) => trial.rank, (trial) => trial.rank ?? ""),
    ...(DATA.scopes.length > 1 ? [ours("group", (trial) => trial.group, (trial) => trial.group, true)] : []),
    { ...ours("state", fact("state"), state, true), isState: true },
    ours(DATA.metric ?? "value", fact("value"), score),
    ours("id", fact("id"), fact("id"), true),
    ...DATA.keys.map(theirs),
    ours(DATA.progress, fact("epochs"), (trial) => trial.progress),
    ...(DATA.unit ? [ours(DATA.unit, (trial) => trial.cost, (trial) => trial.cost_shown)] : []),
    ...(DATA.trials.some((trial) => trial.why) ? [why] : []),
  ];
}

// The rows that match, with each configuration's mean above its runs. A mean that alone matches brings all its runs.
function arranged(matching, sortBy) {
  const [matches, beneath] = [new Set(matching.map((trial) => trial.id)), new Map()];
  const withMatch = new Set(matching.map((trial) => trial.under));
  const isListed = (run) => matches.has(run.id) || (matches.has(run.under) && !withMatch.has(run.under));
  for (const run of DATA.trials.filter((trial) => trial.under && isListed(trial))) {
    beneath.set(run.under, [...(beneath.get(run.under) ?? []), run]);
  }
  const tops = DATA.trials.filter((trial) => !trial.under && (matches.has(trial.id) || beneath.has(trial.id)));
  if (sortBy) tops.sort(orderBy(sortBy));
  return tops.flatMap((trial) => [trial, ...(beneath.get(trial.id) ?? [])]);
}

function orderBy(column) {
  return (first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a === null || b === null) return (a === null) - (b === null);
    const numeric = typeof a === "number" && typeof b === "number";
    return view.direction * (numeric ? a - b : String(a).localeCompare(String(b)));
  };
}

function headerOf(column) {
  const header = element("th", { className: column.words ? "words" : "" }, [element("button", { value: column.id }, [boxed(column.name)])]);
  if (view.sortBy === column.id) header.ariaSort = view.direction > 0 ? "ascending" : "descending";
  return header;
}

function drawTable() {
  const shown = columns();
  const textOf = (trial) => [factOf(trial, "config"), trial.why, ...shown.map((column) => column.text(trial))].join(" ");
  const [matching, hint] = filtered(byId("filter").value, shown, textOf);
  const kept = arranged(matching, shown.find((column) => column.id === view.sortBy));
  fill(byId("trial-headers"), shown.map(headerOf));
  const listed = kept.slice(0, view.limit);
  const rows = childrenFor(byId("trial-rows"), listed.map((trial) => trial.id), () => element("tr"));
  listed.forEach((trial, n) => {
    const look = (column) => [column.words && "words", column.isState && factOf(trial, "state"), column.look].filter(Boolean).join(" ");
    fill(rows[n], shown.map((column) => element("td", { className: look(column) }, [column.look ? column.text(trial) : boxed(column.text(trial))])));
    // One stop for the Tab key; the arrows go on from there.
    Object.assign(rows[n], { className: [trial.id === view.chosen && "chosen", trial.under && "run"].filter(Boolean).join(" "), tabIndex: n ? -1 : 0 });
  });
  byId("trial-count").textContent = [kept, DATA.trials].map((rows) => counted(rows.filter((row) => !row.band).length)).join(" of ");
  Object.assign(byId("hint"), { textContent: hint, hidden: !hint });
  byId("more").hidden = kept.length <= view.limit;
  drawChosen(chosenTrial());
}

function drawChosen(trial) {
  byId("chosen").hidden = !trial;
  if (!trial) return;
  const commands = [trial.show, trial.show.replace("tune show", "tune retrain")].join("\n");
  const blocks = [trial.why, commands].filter(Boolean).map((text) => element("pre", {}, [text]));
  const value = ([key, [, text]]) => element("span", {}, [`${key} `, element("b", {}, [text])]);
  const values = element("div", { className: "values" }, Object.entries(trial.params).map(value));
  fill(byId("chosen"), [element("h3", {}, [`Trial ${factOf(trial, "id")}`]), values, ...blocks]);
}

function choose(row) {
  view.chosen = row.dataset.name === view.chosen ? null : row.dataset.name;
  drawTable();
  drawStudies();
}

byId("filter").oninput = drawTable;
byId("more").onclick = () => {
  view.limit *= 4;
  drawTable();
};
byId("trial-headers").onclick = (event) => {
  const id = event.target.closest("th").querySelector("button").value;
  Object.assign(view, { direction: view.sortBy === id ? -view.direction : 1, sortBy: id });
  drawTable();
};
byId("trial-rows").onclick = (event) => choose(event.target.closest("tr"));
byId("trial-rows").onkeydown = (event) => {
  const row = event.target;
  const moves = { ArrowDown: () => row.nextElementSibling?.focus(), ArrowUp: () => row.previousElementSibling?.focus() };
  const action = ["Enter", " "].includes(event.key) ? () => choose(row) : moves[event.key];
  if (!action) return;
  event.preventDefault();
  action();
};
