// What mattered: the importances, a plot for each key, and the heat maps.
"use strict";

const MOST_LABELLED = 60; // levels; beyond that, only some have a label

const lengthOf = (text) => (text.length > 18 ? "long" : ""); // only long names wrap

function drawImportances(table, finding) {
  const percent = (share) => `${100 * share}%`;
  const cell = (tag) => (text, n) => element(tag, { className: `${n === 0 || n === 3 ? "words" : ""} ${lengthOf(text)}` }, [text]);
  const rows = finding.rows.map((row) => {
    const bar = element("i", { className: "estimate", style: `width: ${percent(row.importance ?? 0)}` });
    const interval = element("u", { style: `left: ${percent(row.low)}; width: ${percent(row.high - row.low)}` });
    const track = element("td", { className: "track" }, [element("div", {}, [bar, interval])]);
    return element("tr", {}, [...row.texts.map(cell("td")), track]);
  });
  fill(table, [element("tr", {}, [...finding.headers.map(cell("th")), element("th", { className: "track" })]), ...rows]);
}

// At most five ticks, which is what a small plot has room for.
function logTicks({ low, high }) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const decades = Array.from({ length: last - first + 1 }, (_, n) => first + n);
  const within = (steps) => decades.flatMap((at) => steps.map((step) => Number(`${step}e${at}`))).filter((at) => low <= at && at <= high);
  const ticks = [[1], [1, 3], [1, 2, 5]].map(within).find((each) => each.length >= 3) ?? [low, high];
  const tickvals = ticks.filter((_, n) => n % Math.ceil(ticks.length / 5) === 0);
  const text = (at) => (at < 1e-3 || at >= 1e5 ? Number(at.toPrecision(3)).toExponential() : String(Number(at.toPrecision(4))));
  return { type: "log", tickvals, ticktext: tickvals.map(text) };
}

// Long names go down the side, where each has a line of its own.
const isSideways = (effect) => effect.levels.join("  ").length > 34;

function keyAxis(effect) {
  if (!effect.levels.length) return axis(effect.key, effect.scale === "log" ? logTicks(effect) : { nticks: 6 });
  const step = Math.ceil(effect.levels.length / MOST_LABELLED);
  const tickvals = effect.levels.map((_, n) => n).filter((n) => n % step === 0);
  const range = [-0.5, effect.levels.length - 0.5];
  const ticktext = tickvals.map((n) => wrapped(effect.levels[n], innerWidth < 640 ? 20 : 36));
  return axis(effect.key, { tickvals, ticktext, tickangle: 0, range: isSideways(effect) ? range.reverse() : range });
}

function estimateTraces(effect, along, up) {
  const [at, low, middle, high] = [0, 1, 2, 3].map((n) => effect.profile.map((point) => point[n]));
  const color = colour("estimate");
  const text = middle.map((value, n) => `estimated average ${value.toPrecision(4)}<br>${low[n].toPrecision(4)} to ${high[n].toPrecision(4)}`);
  const centre = { [up]: middle, text, hoverinfo: "text" };
  if (effect.levels.length) {
    const error = { array: high.map((value, n) => value - middle[n]), arrayminus: low.map((value, n) => middle[n] - value), color, width: 3 };
    const marker = { symbol: "diamond-open", size: 9, color, line: { width: 2 } };
    return [{ ...centre, [along]: at.map((n) => n + 0.25), mode: "markers", marker, [`error_${up}`]: error }];
  }
  const edge = { x: at, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const line = { ...centre, x: at, mode: "lines", line: { color, dash: "dash", width: 2 } };
  return [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: `${color}30` }, line];
}

function drawProfile(target, finding, effect) {
  const [along, up] = isSideways(effect) ? ["y", "x"] : ["x", "y"];
  const jitter = (n) => (effect.levels.length ? 0.3 * (((n * 0.618) % 1) - 0.5) : 0);
  const valueOf = (each, n) => (each.levels.length ? each.levels[each.places[n]] : each.places[n]);
  const about = (n) => finding.axes.filter((each) => each.places[n] !== null).map((each) => [each.key, valueOf(each, n)]);
  const trace = (states, marker, isOnEdge) => {
    const mine = [...finding.states.keys()].filter((n) => effect.places[n] !== null && states.includes(finding.states[n]));
    return {
      [along]: mine.map((n) => effect.places[n] + jitter(n)),
      [up]: mine.map((n) => (isOnEdge ? 0.02 : finding.values[n])),
      text: mine.map((n) => tooltip(`${finding.values[n] ?? ""} ${finding.states[n]}`, about(n))),
      mode: "markers", hoverinfo: "text", marker: { size: finding.states.length > 150 ? 4 : 7, ...marker },
      ...(isOnEdge && { [`${up}axis`]: `${up}2` }),
    };
  };
  const traces = [
    trace(["completed"], { color: colour("accent"), opacity: 0.75 }),
    ...estimateTraces(effect, along, up),
    trace(["stopped", "paused"], { color: colour("faint"), symbol: up === "y" ? "line-ns-open" : "line-ew-open" }, true),
    trace(["diverged", "failed"], { color: colour("bad"), symbol: "x-thin-open" }, true),
  ];
  const edge = { overlaying: up, visible: false, fixedrange: true, range: finding.goal === "max" ? [0, 1] : [1, 0] };
  const values = { ...metricAxis(finding), range: metricRange(finding) };
  const key = keyAxis(effect);
  const lines = Math.max(...(key.ticktext ?? []).map((text) => text.split("<br>").length), 1);
  const height = up === "x" ? 70 + key.tickvals.length * (14 + 15 * lines) : 260;
  const shade = ([from, to]) => ({
    [`${along}0`]: from, [`${along}1`]: to, [`${up}ref`]: "paper", [`${up}0`]: 0, [`${up}1`]: 1,
    type: "rect", layer: "below", fillcolor: `${colour("others")}50`, line: { width: 0 }, label: { text: "untried", font: { size: 11 } },
  });
  draw(target, traces, { shapes: effect.untried.map(shade), [`${along}axis`]: key, [`${up}axis`]: values, [`${up}axis2`]: edge }, Math.max(height, 180));
}

// One range for all keys, or a key that does nothing would look as steep as one that decides everything.
function metricRange(finding) {
  const bounds = finding.axes.flatMap((effect) => effect.profile.flatMap((point) => point.slice(1)));
  const values = [...finding.values.filter((value) => value !== null), ...bounds];
  const placed = finding.is_log ? values.filter((value) => value > 0).map(Math.log10) : values;
  const [low, high] = [placed.reduce((a, b) => Math.min(a, b), Infinity), placed.reduce((a, b) => Math.max(a, b), -Infinity)];
  return high > low ? [low - 0.08 * (high - low), high + 0.08 * (high - low)] : undefined;
}

function heatCell(cell) {
  const isMeasured = cell.shade !== null && !cell.interval;
  const lines = [element(isMeasured ? "b" : "i", {}, [cell.text])];
  if (cell.interval) lines.push(element("i", { className: "small" }, [cell.interval]));
  if (cell.best) lines.push(element("b", { className: "small" }, [`best ${cell.best}`]));
  const style = cell.shade === null ? "" : `background: rgb(var(--heat) / ${0.06 + 0.6 * cell.shade})`;
  return element("td", { style, title: cell.tried }, lines);
}

function drawHeatMap(figure, finding) {
  const select = figure.querySelector(".pair");
  const pairs = finding.heat_maps.map((heat) => JSON.stringify([heat.across, heat.down].sort()));
  offer(select, finding.heat_maps.map((heat) => `${heat.across} × ${heat.down}`), pairs);
  let { across, down, columns, rows, cells } = finding.heat_maps[select.selectedIndex];
  if (columns.length > rows.length && (innerWidth < 640 || columns.length > 8)) {
    [across, down, columns, rows, cells] = [down, across, rows, columns, columns.map((_, n) => cells.map((row) => row[n]))];
  }
  const header = (text, more = {}) => element("th", { className: lengthOf(text), ...more }, [text]);
  fill(figure.querySelector("table"), [
    element("tr", {}, [header(""), header(across, { colSpan: columns.length })]),
    element("tr", {}, [header(down), ...columns.map((label) => header(label, { scope: "col" }))]),
    ...cells.map((row, n) => element("tr", {}, [header(rows[n], { scope: "row" }), ...row.map(heatCell)])),
  ]);
}

function drawFinding(card, finding) {
  const part = (selector) => card.querySelector(selector);
  part("h3").textContent = `${finding.name}: ${finding.metric}`;
  fill(part(".basis"), [finding.basis]);
  fill(part(".sample"), [finding.sample]);
  drawImportances(part(".importance"), finding);
  const hasResults = finding.values.some((value) => value !== null) || finding.axes.some((effect) => effect.profile.length);
  part(".multiples").parentNode.hidden = !hasResults;
  const axes = hasResults ? finding.axes : [];
  const plots = childrenFor(part(".multiples"), axes.map((effect) => effect.key), () => element("div", { className: "plot" }));
  plots.forEach((plot, n) => plot.classList.toggle("wide", isSideways(axes[n])));
  plots.forEach((plot, n) => drawProfile(plot, finding, axes[n]));
  part(".heat").hidden = !hasResults || !finding.heat_maps.length;
  if (!part(".heat").hidden) drawHeatMap(part(".heat"), finding);
}
