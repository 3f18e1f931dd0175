// A search over scales. The marks were worked out by analysis/scales.py.
"use strict";

function scaleColour(scale) {
  const colours = colour("leaders").split(" ");
  return scale === null ? colour("ink") : colours[scale % colours.length];
}

function marksTrace({ kind, points, scale }, picture) {
  const color = scaleColour(scale);
  const markers = (symbol, size) => ({ mode: "markers", marker: { symbol, size, color, line: { color, width: 1.2 } } });
  const looks = {
    dots: markers("circle", 6),
    rings: markers("circle-open", 6),
    crosses: { ...markers("x-thin-open", 6), hovertemplate: "%{x}: diverged, or far behind<br>%{text}<extra></extra>" },
    diamond: markers("diamond-open", 13),
    interval: { ...markers("line-ew-open", 10), mode: "lines+markers", line: { color, width: 1.5 } },
    line: { mode: "lines", line: { color, width: 2 } },
    band: { mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: `${colour("others")}50`, hoverinfo: "skip", hovertemplate: "" },
  };
  const text = scale === null ? "predicted" : wrapped(picture.scales[scale], 36);
  const [x, y] = [0, 1].map((n) => points.map((point) => point[n]));
  return { x, y, text: x.map(() => text), hovertemplate: "%{x}: %{y:.4~g}<br>%{text}<extra></extra>", ...looks[kind] };
}

function scalesAxis({ title, is_log, names }, values) {
  const ticks = Object.entries(names);
  if (ticks.length) {
    const tickvals = ticks.map(([at]) => Number(at));
    const [low, high] = [Math.min(...tickvals), Math.max(...tickvals)];
    const margin = 0.15 * (high - low || 1); // Plotly hides a label that reaches past the plot
    return axis(title, { tickvals, ticktext: ticks.map(([, name]) => wrapped(name, 16)), range: [low - margin, high + margin] });
  }
  return axis(title, is_log && values.length ? logTicks({ low: Math.min(...values), high: Math.max(...values) }) : {});
}

function drawPicture(card, picture) {
  const part = (selector) => card.querySelector(selector);
  part("h3").textContent = picture.name;
  fill(part(".remarks"), picture.remarks.map((text) => element("p", {}, [text])));
  const key = (name, scale) => element("span", {}, [element("i", { style: `border-top: 3px solid ${scaleColour(scale)}` }), name]);
  fill(part(".legend"), picture.scales.map(key));
  const rows = childrenFor(part(".rows"), picture.rows.map(([first]) => first.x.title), () => element("div", { className: "beside" }));
  picture.rows.forEach((row, n) => {
    const targets = childrenFor(rows[n], row.map((plot) => plot.y.title), () => element("div", { className: "plot" }));
    row.forEach((plot, place) => {
      const traces = plot.marks.map((marks) => marksTrace(marks, picture));
      const [xaxis, yaxis] = ["x", "y"].map((side) => scalesAxis(plot[side], traces.flatMap((trace) => trace[side])));
      draw(targets[place], traces, { xaxis, yaxis }, 320);
    });
  });
}
