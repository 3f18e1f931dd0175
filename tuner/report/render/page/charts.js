// What all plots share, and the learning curves. The numbers were worked out by page_data.py.
"use strict";

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

// Plotly reads its labels as a subset of HTML.
const literal = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

// In lines of at most `width` characters, broken after punctuation where there is some.
function wrapped(text, width) {
  const pieces = String(text).match(new RegExp(`.{1,${width}}$|.{${width >> 1},${width - 1}}[ /_.,-]|.{${width}}`, "gsu"));
  return (pieces ?? []).map(literal).join("<br>");
}

function axis(title, more = {}) {
  const look = { gridcolor: colour("grid"), linecolor: colour("edge"), zeroline: false, automargin: true };
  return { title: { text: wrapped(title, 36), standoff: 8 }, ...look, ...more };
}

const metricAxis = (study) => axis(study.metric, study.is_log ? { type: "log", tickformat: "~g", nticks: 5 } : { type: "linear" });

// Plotly's own `uirevision` would forget the reader's zoom whenever new results move the range that we ask for.
// A zoom is kept as values, since an axis may turn logarithmic, or go from seconds to minutes.
function rememberZoom(target) {
  target.zoomed = {};
  target.on("plotly_relayout", (change) => {
    for (const name of ["xaxis", "yaxis"]) {
      const { range, type } = target.layout[name];
      const { unit, meaning } = target.axes[name];
      if (change[`${name}.autorange`]) delete target.zoomed[name];
      else if (Object.keys(change).some((key) => key.startsWith(`${name}.range`))) {
        target.zoomed[name] = { meaning, values: range.map((end) => unit * (type === "log" ? 10 ** end : end)) };
      }
    }
  });
}

function restoreZoom(target, layout) {
  target.axes = {};
  for (const name of ["xaxis", "yaxis"]) {
    const { unit = 1, type, ticktext, title } = layout[name];
    const meaning = JSON.stringify(layout[name].unit ? "time" : [title.text, type === "log" ? null : ticktext]);
    target.axes[name] = { unit, meaning };
    const zoom = target.zoomed?.[name];
    if (zoom?.meaning !== meaning) continue;
    const range = zoom.values.map((value) => (type === "log" ? Math.log10(value / unit) : value / unit));
    if (range.every(Number.isFinite)) layout[name].range = range;
  }
}

function draw(target, traces, layout, height) {
  const look = {
    height,
    margin: { l: 56, r: 16, t: 10, b: 48 }, // room for the usual labels: a plot is drawn again if they need more
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("ink") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { align: "left", font: { size: 11 } },
    dragmode: matchMedia("(pointer: coarse), (max-width: 640px)").matches ? false : "zoom", // a swipe scrolls
  };
  const config = { responsive: true, displaylogo: false, doubleClick: "autosize", modeBarButtons: [["toImage", "autoScale2d"]] };
  restoreZoom(target, layout);
  target.style.height = `${height}px`;
  Plotly.react(target, traces, { ...look, ...layout }, config);
  if (!target.zoomed) rememberZoom(target);
}

// A tooltip must fit inside its plot, or it is cut off.
function tooltip(heading, pairs) {
  const lines = pairs.slice(0, 8).map(([key, value]) => `${shortened(key, 16)} = ${shortened(value, 20)}`);
  return [heading, ...lines, ...(pairs.length > 8 ? ["…"] : [])].map(literal).join("<br>");
}

function about(trial) {
  const given = DATA.keys.filter((key) => Object.hasOwn(trial.params, key));
  const heading = `${factOf(trial, "id")}: ${trial.shown} (${trial.band ? trial.remark : factOf(trial, "state")})`;
  return tooltip(heading, given.map((key) => [key, trial.params[key][1]]));
}

// From the lowest to the highest of a configuration's runs.
function bandTrace(trial, againstCost, color) {
  const x = trial.curve_epochs.map((epoch) => (againstCost ? epoch * trial.epoch_cost : epoch));
  const [low, high] = trial.band;
  const outline = { x: [...x, ...[...x].reverse()], y: [...low, ...[...high].reverse()] };
  return { ...outline, mode: "lines", fill: "toself", fillcolor: `${color}28`, line: { width: 0 }, hoverinfo: "skip" };
}

function curveTrace(trials, againstCost, color, width, dash = "solid") {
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
    line: { color, width, dash },
    marker: { color, size, opacity: 1, line: { width: 0 } },
    hovertemplate: "%{x:.4~g}: %{y:.4~g}<br>%{text}<extra></extra>",
  };
}

function extent(trials) {
  const values = trials.flatMap((trial) => trial.band?.flat() ?? trial.curve);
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

function drawStudy(card, study, chosen) {
  const part = (selector) => card.querySelector(selector);
  const zoom = part(".zoom");
  if (!zoom.dataset.chosen) zoom.checked = needsZoom(study);
  part("h3").textContent = study.name;
  part(".by-cost").hidden = !DATA.unit;
  const lines = study.leaders.map(([label, n], place) => [label, DATA.trials[n], colour("leaders").split(" ")[place]]);
  if (study.baseline !== null) lines.push(["baseline", DATA.trials[study.baseline], colour("faint"), "dash"]);
  if (study.members.some((n) => DATA.trials[n] === chosen)) lines.unshift(["chosen in the table", chosen, colour("ink")]);
  const background = study.background.map((n) => DATA.trials[n]);
  const grey = colour("others") + (background.length > 30 ? "60" : "");
  const coloured = lines.map((line) => line[1]);
  const few = [...background, ...coloured].every((trial) => trial.curve_epochs.every((at) => at <= 8 && at % 1 === 0));
  for (const againstCost of DATA.unit ? [false, true] : [false]) {
    const bands = lines.filter(([, trial]) => trial.band).map(([, trial, color]) => bandTrace(trial, againstCost, color));
    const traces = [...bands, ...lines.map(([, trial, color, dash]) => curveTrace([trial], againstCost, color, 2.2, dash)).reverse()];
    const xaxis = againstCost ? axis(`${DATA.unit} of the trial`, { unit: DATA.unit_seconds ?? undefined }) : axis(study.progress, few ? { dtick: 1 } : {});
    const yaxis = { ...metricAxis(study), ...(zoom.checked && zoomedOn(coloured, study)) };
    draw(part(againstCost ? ".by-cost" : ".by-epoch"), [curveTrace(background, againstCost, grey, 1), ...traces], { xaxis, yaxis }, 320);
  }
  const key = ([label, , color, dash]) => element("span", {}, [element("i", { style: `border-top: 3px ${dash ? "dashed" : "solid"} ${color}` }), label]);
  const others = study.curves - study.leaders.length - (study.baseline !== null);
  const rest = background.length < others ? `${background.length} of the other ${counted(others)}` : "the others";
  fill(part(".legend"), [...lines, ...(others > 0 ? [[rest, null, colour("others")]] : [])].map(key));
  part(".bands").hidden = !lines.some(([, trial]) => trial.band);
  part(".models").hidden = !study.models.length;
  if (study.models.length) drawModels(part(".models .plot"), study);
}

function drawModels(target, study) {
  const trace = {
    x: study.models.map((model) => model.parameters),
    y: study.models.map((model) => model.value),
    text: study.models.map((model) => wrapped(model.name, 24)),
    mode: "markers+text", textposition: "top center", cliponaxis: false, marker: { color: colour("accent"), size: 10 },
    hovertemplate: "%{text}<br>%{x:,} parameters<br>%{y:.4~g}<extra></extra>",
  };
  const range = [Math.log10(Math.min(...trace.x)) - 0.2, Math.log10(Math.max(...trace.x)) + 0.2];
  const xaxis = axis("parameters", { type: "log", range, dtick: range[1] - range[0] > 2 ? 1 : "D2", tickformat: "~s" });
  draw(target, [trace], { xaxis, yaxis: metricAxis(study), margin: { l: 56, r: 16, t: 36, b: 48 } }, 320);
}
