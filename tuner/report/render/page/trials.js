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
  return [
    ours("#", (trial) => trial.rank, (trial) => trial.rank ?? ""),
    ...(DATA.scopes.length > 1 ? [ours("group", (trial) => trial.group, (trial) => trial.group, true)] : []),
    { ...ours("state", fact("state"), state, true), isState: true },
    ours(DATA.metric ?? "value", fact("value"), (trial) => trial.shown),
    ...DATA.keys.map(theirs),
    ours(DATA.progress, fact("epochs"), (trial) => trial.progress),
    ...(DATA.unit ? [ours(DATA.unit, (trial) => trial.cost, (trial) => trial.cost_shown)] : []),
    ...(DATA.trials.some((trial) => trial.why) ? [why] : []),
  ];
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
  const header = element("th", { className: column.words ? "words" : "" }, [element("button", { value: column.id }, [column.name])]);
  if (view.sortBy === column.id) header.ariaSort = view.direction > 0 ? "ascending" : "descending";
  return header;
}

function drawTable() {
  const shown = columns();
  const textOf = (trial) => [factOf(trial, "config"), trial.why, ...shown.map((column) => column.text(trial))].join(" ");
  const [kept, hint] = filtered(byId("filter").value, textOf);
  const sortBy = shown.find((column) => column.id === view.sortBy);
  if (sortBy) kept.sort(orderBy(sortBy));
  fill(byId("trial-headers"), shown.map(headerOf));
  const listed = kept.slice(0, view.limit);
  const rows = childrenFor(byId("trial-rows"), listed.map((trial) => trial.id), () => element("tr"));
  listed.forEach((trial, n) => {
    const look = (column) => [column.words && "words", column.isState && factOf(trial, "state"), column.look].filter(Boolean).join(" ");
    fill(rows[n], shown.map((column) => element("td", { className: look(column) }, [column.text(trial)])));
    // One stop for the Tab key; the arrows go on from there.
    Object.assign(rows[n], { className: trial.id === view.chosen ? "chosen" : "", tabIndex: n ? -1 : 0 });
  });
  byId("trial-count").textContent = `${counted(kept.length)} of ${counted(DATA.trials.length)}`;
  Object.assign(byId("hint"), { textContent: hint, hidden: !hint });
  byId("more").hidden = kept.length <= view.limit;
  drawChosen(chosenTrial());
}

function drawChosen(trial) {
  byId("chosen").hidden = !trial;
  if (!trial) return;
  const commands = [trial.show, trial.show.replace("tune show", "tune retrain")].join("\n");
  const blocks = [trial.why, commands].filter(Boolean).map((text) => element("pre", {}, [text]));
  fill(byId("chosen"), [element("h3", {}, [factOf(trial, "config")]), ...blocks]);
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
