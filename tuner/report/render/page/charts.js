// Draws the plots of one study. All numbers were worked out by studies.py.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const [BLUE, RED] = DATA.palette;
const byId = (id) => document.getElementById(id);

// Plotly reads its labels as a subset of HTML.
const literal = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function element(tag, properties = {}, children = []) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function axis(title, more = {}) {
  const look = { gridcolor: "#edf0f3", linecolor: "#c9d0d8", zeroline: false, automargin: true };
  return { title: { text: literal(title), standoff: 8 }, ...look, ...more };
}

function labelled(labels) {
  return { tickvals: labels.map((_, n) => n), ticktext: labels.map(literal), range: [-0.5, labels.length - 0.5] };
}

const metricAxis = (study) => axis(study.metric, { type: study.is_log ? "log" : "linear" });

function draw(target, traces, layout, height) {
  const look = {
    height,
    margin: { l: 64, r: 16, t: 10, b: 54 }, // room for the usual labels: a plot is drawn again if they need more
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2430" },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { align: "left" },
  };
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  return Plotly.react(target, traces, { ...look, ...layout }, config);
}

function about(trial) {
  const values = DATA.keys.map((key, n) => `${key} = ${trial.texts[n]}`).filter((_, n) => trial.values[n] !== null);
  return [`${trial.shown} (${trial.state})`, ...values].map(literal).join("<br>");
}

function curveTrace(trials, againstCost, color, width) {
  const [x, y, text] = [[], [], []];
  for (const trial of trials) {
    const label = about(trial);
    x.push(...trial.curve_epochs.map((epoch) => (againstCost ? epoch * trial.epoch_cost : epoch)), null);
    y.push(...trial.curve, null);
    text.push(...trial.curve.map(() => label), "");
  }
  // A curve of one point would be invisible without a marker.
  const size = trials.flatMap((trial) => [...trial.curve.map(() => (trial.curve.length > 1 ? 0 : 3 + width)), 0]);
  return {
    x, y, text,
    mode: size.some(Boolean) ? "lines+markers" : "lines",
    line: { color, width },
    marker: { color, size, opacity: 1, line: { width: 0 } },
    hovertemplate: "%{x:.4~g}: %{y:.4~g}<br>%{text}<extra></extra>",
  };
}

function extent(trials) {
  const values = trials.flatMap((trial) => trial.curve);
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

// Whether a few poor trials would squeeze the leaders into a sliver of the plot.
function needsZoom(study) {
  const leaders = study.leaders.map(([, n]) => DATA.trials[n]);
  const [[low, high], [lowest, highest]] = [leaders, [...leaders, ...study.background.map((n) => DATA.trials[n])]].map(extent);
  return !study.is_log && high > low && 4 * (high - low) < highest - lowest;
}

function zoomedOn(trials, study) {
  const [low, high] = extent(trials).map((value) => (study.is_log ? Math.log10(value) : value));
  return high > low ? { range: [low - 0.1 * (high - low), high + 0.1 * (high - low)] } : {};
}

function drawCurves(study, chosen) {
  const lines = study.leaders.map(([label, n], place) => [label, DATA.trials[n], DATA.palette[place]]);
  if (chosen) lines.unshift(["chosen in the table", chosen, "#1c2430"]);
  const background = study.background.map((n) => DATA.trials[n]);
  const grey = DATA.grey + (background.length > 30 ? "70" : "");
  for (const againstCost of DATA.unit ? [false, true] : [false]) {
    const traces = lines.map(([, trial, color]) => curveTrace([trial], againstCost, color, 2.2)).reverse();
    const few = !againstCost && [...background, ...lines.map((line) => line[1])].every((trial) => trial.epochs <= 8);
    const xaxis = axis(againstCost ? `${DATA.unit} of the trial` : "epoch", few ? { dtick: 1 } : {});
    const yaxis = { ...metricAxis(study), ...(byId("zoom").checked && zoomedOn(lines.map((line) => line[1]), study)) };
    const target = byId(againstCost ? "curves-by-cost" : "curves-by-epoch");
    draw(target, [curveTrace(background, againstCost, grey, 1), ...traces], { xaxis, yaxis }, 320);
  }
  const key = ([label, , color]) => element("span", {}, [element("i", { style: `background: ${color}` }), label]);
  const others = study.curves - study.leaders.length;
  const rest = background.length < others ? `${background.length} of the other ${others.toLocaleString("en")}` : "the others";
  byId("curve-legend").replaceChildren(...[...lines, ...(others ? [[rest, null, DATA.grey]] : [])].map(key));
}

function numberScale(effect) {
  if (effect.scale === "linear") return {};
  const [low, high] = [Math.min(...effect.positions), Math.max(...effect.positions)].map(Math.log10);
  const steps = high - low > 2.5 ? [1] : [1, 3];
  const decades = Array.from({ length: Math.ceil(high - low) + 2 }, (_, n) => Math.floor(low) + n);
  const tickvals = decades.flatMap((decade) => steps.map((step) => Number(`${step}e${decade}`)));
  return { type: "log", tickformat: "~g", ...(high - low > 1 && high - low < 7 ? { tickvals } : { nticks: 5 }) };
}

function drawScatter(target, study, effect) {
  const isCategory = effect.scale === "category";
  const points = study.observed.map((n, place) => ({
    trial: DATA.trials[n],
    x: effect.positions[place] + (isCategory ? 0.3 * (((place * 0.618) % 1) - 0.5) : 0),
  }));
  const size = points.length > 300 ? 4 : 8;
  const trace = (states, marker, more = {}) => {
    const mine = points.filter((point) => states.includes(point.trial.state));
    return {
      x: mine.map((point) => point.x),
      y: mine.map((point) => (more.yaxis ? 0.02 : point.trial.value)),
      text: mine.map((point) => about(point.trial)),
      mode: "markers", hoverinfo: "text", marker: { size, ...marker }, ...more,
    };
  };
  const traces = [
    trace(["stopped", "paused"], { color: DATA.grey, symbol: "circle-open" }),
    trace(["completed"], { color: BLUE, opacity: 0.8 }),
    trace(["diverged"], { color: RED, symbol: "x-thin-open" }, { yaxis: "y2" }),
  ];
  const xaxis = axis(effect.key, isCategory ? labelled(effect.labels) : numberScale(effect));
  const edge = { overlaying: "y", visible: false, fixedrange: true, range: study.goal === "max" ? [0, 1] : [1, 0] };
  draw(target, traces, { xaxis, yaxis: metricAxis(study), yaxis2: edge }, 260);
}

function drawHeatMap(study) {
  const heat = study.heat_maps[byId("pair").selectedIndex];
  const labels = (key) => study.axes.find((effect) => effect.key === key).labels;
  // The colours are spent on the better three quarters, where the differences matter.
  const values = heat.best.flat().filter((value) => value !== null).sort((a, b) => a - b);
  const quarter = Math.floor(values.length / 4);
  const [zmin, zmax] = study.goal === "max" ? [values[quarter], values.at(-1)] : [values[0], values.at(-1 - quarter)];
  const trace = {
    type: "heatmap", z: heat.best, ...(zmin < zmax && { zmin, zmax }), xgap: 2, ygap: 2,
    colorscale: [[0, "#f2f6fa"], [0.6, "#b3d5ec"], [1, "#4ba0d6"]], reversescale: study.goal === "min", showscale: false,
    text: heat.shown, texttemplate: "%{text}", textfont: { color: "#1c2430" }, hoverinfo: "text", hoverongaps: false,
  };
  const side = (key) => axis(key, { ...labelled(labels(key)), showgrid: false });
  const height = Math.max(280, 24 * heat.best.length + 100);
  draw("heat-map", [trace], { xaxis: side(heat.across), yaxis: side(heat.down) }, height);
}

function drawBars(target, bars, colors = BLUE) {
  const lengths = bars.map((bar) => bar[1]);
  const trace = {
    type: "bar", orientation: "h", x: lengths, y: bars.map((_, n) => n), text: bars.map((bar) => bar[2]),
    textposition: "outside", cliponaxis: false, hoverinfo: "skip", marker: { color: colors },
  };
  const yaxis = axis("", { ...labelled(bars.map((bar) => `${bar[0]} `)), range: [bars.length - 0.5, -0.5], showgrid: false });
  const xaxis = { visible: false, range: [0, 1.15 * Math.max(...lengths) || 1] };
  draw(target, [trace], { xaxis, yaxis, margin: { l: 10, r: 10, t: 10, b: 10 } }, 20 + 34 * bars.length);
}

function drawModels(study) {
  const trace = {
    x: study.models.map((model) => model.parameters),
    y: study.models.map((model) => model.value),
    text: study.models.map((model) => literal(model.name)),
    mode: "markers+text", textposition: "top center", cliponaxis: false, marker: { color: BLUE, size: 10 },
    hovertemplate: "%{text}<br>%{x:,} parameters<br>%{y:.4~g}<extra></extra>",
  };
  const range = [Math.log10(Math.min(...trace.x)) - 0.2, Math.log10(Math.max(...trace.x)) + 0.2];
  const xaxis = axis("parameters", { type: "log", range, dtick: "D2", tickformat: "~s" });
  draw("models", [trace], { xaxis, yaxis: metricAxis(study), margin: { l: 64, r: 16, t: 24, b: 54 } }, 320);
}

function drawEffects(study) {
  const shares = study.axes.filter((effect) => effect.importance !== null);
  byId("effects-card").hidden = !study.axes.length;
  byId("no-effects").hidden = study.axes.length > 0;
  byId("heat-card").hidden = !study.heat_maps.length;
  byId("importance-card").hidden = !shares.length;
  byId("models-card").hidden = !study.models.length;
  for (const old of byId("scatters").children) Plotly.purge(old);
  byId("scatters").replaceChildren(...study.axes.map(() => element("div", { className: "plot" })));
  study.axes.forEach((effect, n) => drawScatter(byId("scatters").children[n], study, effect));
  byId("pair").replaceChildren(...study.heat_maps.map((heat) => new Option(`${heat.across} × ${heat.down}`)));
  if (study.heat_maps.length) drawHeatMap(study);
  const percent = (effect) => [effect.key, 100 * effect.importance, `${Math.round(100 * effect.importance)}%`];
  if (shares.length) drawBars("importance", shares.map(percent));
  const few = study.observed.length < 30;
  byId("few-trials").textContent = few ? `From only ${study.observed.length} trials, these shares are rough.` : "";
  if (study.models.length) drawModels(study);
}

function drawSpending() {
  const wasted = ["lost to interruptions", "failed", "diverged"];
  const colors = DATA.spending.map(([use]) => (wasted.includes(use) ? RED : BLUE));
  drawBars("spending", DATA.spending, colors);
}
