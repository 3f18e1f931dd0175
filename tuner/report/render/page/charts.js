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
function rememberZoom(target) {
  target.zoomed = {};
  target.on("plotly_relayout", (change) => {
    for (const name of ["xaxis", "yaxis"]) {
      if (change[`${name}.autorange`]) delete target.zoomed[name];
      else if (Object.keys(change).some((key) => key.startsWith(`${name}.range`))) target.zoomed[name] = [...target.layout[name].range];
    }
  });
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
    hoverlabel: { align: "left" },
    dragmode: matchMedia("(pointer: coarse), (max-width: 640px)").matches ? false : "zoom", // a swipe scrolls
  };
  const config = { responsive: true, displaylogo: false, doubleClick: "autosize", modeBarButtons: [["toImage", "autoScale2d"]] };
  for (const [name, range] of Object.entries(target.zoomed ?? {})) layout[name].range = [...range];
  target.style.height = `${height}px`;
  Plotly.react(target, traces, { ...look, ...layout }, config);
  if (!target.zoomed) rememberZoom(target);
}

function about(trial) {
  const given = DATA.keys.filter((key) => Object.hasOwn(trial.params, key));
  const values = given.map((key) => `${key} = ${trial.params[key][1]}`);
  return [`${trial.shown} (${factOf(trial, "state")})`, ...values].map(literal).join("<br>");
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

function drawStudy(card, study, chosen) {
  const part = (selector) => card.querySelector(selector);
  const zoom = part(".zoom");
  if (!zoom.dataset.chosen) zoom.checked = needsZoom(study);
  part("h3").textContent = study.name;
  part(".by-cost").hidden = !DATA.unit;
  const lines = study.leaders.map(([label, n], place) => [label, DATA.trials[n], DATA.palette[place]]);
  if (study.members.some((n) => DATA.trials[n] === chosen)) lines.unshift(["chosen in the table", chosen, colour("ink")]);
  const background = study.background.map((n) => DATA.trials[n]);
  const grey = DATA.grey + (background.length > 30 ? "60" : "");
  const coloured = lines.map((line) => line[1]);
  const few = [...background, ...coloured].every((trial) => trial.curve_epochs.every((at) => at <= 8 && at % 1 === 0));
  for (const againstCost of DATA.unit ? [false, true] : [false]) {
    const traces = lines.map(([, trial, color]) => curveTrace([trial], againstCost, color, 2.2)).reverse();
    const xaxis = axis(againstCost ? `${DATA.unit} of the trial` : study.progress, few && !againstCost ? { dtick: 1 } : {});
    const yaxis = { ...metricAxis(study), ...(zoom.checked && zoomedOn(coloured, study)) };
    draw(part(againstCost ? ".by-cost" : ".by-epoch"), [curveTrace(background, againstCost, grey, 1), ...traces], { xaxis, yaxis }, 320);
  }
  const key = ([label, , color]) => element("span", {}, [element("i", { style: `background: ${color}` }), label]);
  const others = study.curves - study.leaders.length;
  const rest = background.length < others ? `${background.length} of the other ${counted(others)}` : "the others";
  fill(part(".legend"), [...lines, ...(others > 0 ? [[rest, null, DATA.grey]] : [])].map(key));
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
