"use strict";
// Draws the charts of charts.py as SVG. Data only ever becomes text nodes and numbers.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const CHARACTER_WIDTH = 6.6;
const LINE_HEIGHT = 13;

function plainNumber(value, digits = 6) {
  const size = Math.abs(value);
  const text = size && (size < 1e-4 || size >= 1e9)
    ? Number(value.toPrecision(3)).toExponential()
    : value.toLocaleString("en-US", { maximumSignificantDigits: digits });
  return text.replace(/^-/, "−");
}

function ticksOf(axis, wanted) {
  const [low, high] = axis.limits;
  if (axis.ticks) return axis.ticks.filter(([at]) => at >= low && at <= high);
  const rough = (high - low) / Math.max(wanted, 2);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const round = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough * 0.8);
  const step = axis.whole ? Math.max(round, 1) : round;
  const ticks = [];
  for (let k = Math.ceil(low / step); k * step <= high && ticks.length < 50; k++) {
    ticks.push([k * step, plainNumber(k * step + 0, 9)]);
  }
  return ticks;
}

const textWidth = (text) => CHARACTER_WIDTH * Math.max(...text.split("\n").map((s) => s.length));

function marker(shape, x, y, r) {
  if (shape === "diamond") {
    return svg("path", { d: `M${x} ${y - r}l${r} ${r}l${-r} ${r}l${-r} ${-r}z`, stroke: "#fff" });
  }
  const outline = { fill: "none", "stroke-width": 1.4 };
  if (shape === "square") {
    return svg("rect", { x: x - r, y: y - r, width: 2 * r, height: 2 * r, ...outline });
  }
  return svg("circle", { cx: x, cy: y, r, ...(shape === "ring" ? outline : { stroke: "none" }) });
}

const stroke = (d, width) => svg("path", { d, fill: "none", "stroke-width": width });

// Each takes a layer whose coordinates are pixels, and the edges of the plot.
const MARKS = {
  points: (l) => l.x.map((x, k) => marker(l.marker, x, l.y[k], l.size)),
  line: (l) => (l.x.length ? [stroke("M" + l.x.map((x, k) => `${x} ${l.y[k]}`).join("L"), l.size)] : []),
  segments: (l) => l.x.map((x, k) => stroke(`M${x} ${l.y[k]}H${Math.max(l.x2[k], x + 2)}`, l.size)),
  level: (l, box) => l.y.map((y) => stroke(`M${box.left} ${y}H${box.right}`, l.size)),
  rule: (l, box) => l.x.map((x) => stroke(`M${x} ${box.top}V${box.bottom}`, l.size)),
  bars: (l, box) => l.x.map((x, k) => svg("rect", {
    x, y: Math.min(l.y[k], box.zero), stroke: "none",
    width: Math.max(l.x2[k] - x - 1, 1), height: Math.abs(box.zero - l.y[k]),
  })),
  band: (l) => {
    const edge = (ys) => l.x.map((x, k) => `${x} ${ys[k]}`);
    return [svg("path", { d: `M${[...edge(l.y), ...edge(l.y2).reverse()].join("L")}z`, stroke: "none" })];
  },
  text: (l) => l.x.map((x, k) => svg("text", { x: x + 10, y: l.y[k] + 4, class: "written" }, l.names[k])),
};

function drawLayer(layer, box) {
  const group = svg("g", { "fill-opacity": layer.opacity, "stroke-opacity": layer.opacity });
  group.style.fill = group.style.stroke = `var(--${layer.colour})`;
  if (layer.dashed) group.setAttribute("stroke-dasharray", "5 4");
  for (const mark of MARKS[layer.kind](layer, box)) group.append(mark);
  return group;
}

function legendEntry(layer) {
  const sample = {
    points: { x: [9], y: [7], size: Math.min(Math.max(layer.size, 4), 5.5) },
    bars: { x: [3], x2: [16], y: [2] },
    band: { x: [2, 16], y: [2, 2], y2: [12, 12] },
  }[layer.kind] ?? { kind: "line", x: [1, 17], y: [7, 7] };
  const key = svg("svg", { width: 18, height: 14 }, drawLayer({ ...layer, ...sample }, { zero: 12 }));
  return html("span", {}, key, layer.label);
}

function drawAxes(chart, box, toX, toY, xTicks, yTicks) {
  const parts = [];
  let last = Infinity;
  for (const [at, text] of yTicks) {
    if (Math.abs(toY(at) - last) < LINE_HEIGHT - 3) continue;
    last = toY(at);
    if (chart.y.grid) parts.push(svg("path", { d: `M${box.left} ${last}H${box.right}`, class: "grid" }));
    parts.push(svg("text", { x: box.left - 6, y: toY(at) + 4, "text-anchor": "end" }, text));
  }
  let taken = -Infinity;
  for (const [at, text] of xTicks) {
    const half = textWidth(text) / 2;
    if (toX(at) - half < taken + 5 || toX(at) + half > box.right + 14) continue;
    taken = toX(at) + half;
    parts.push(svg("path", { d: `M${toX(at)} ${box.bottom}v4`, class: "axis" }));
    text.split("\n").forEach((line, k) => parts.push(
      svg("text", { x: toX(at), y: box.bottom + 17 + k * LINE_HEIGHT, "text-anchor": "middle" }, line),
    ));
  }
  const label = { class: "label", "text-anchor": "middle" };
  parts.push(
    svg("path", { d: `M${box.left} ${box.top}V${box.bottom}H${box.right}`, class: "axis" }),
    svg("text", { ...label, x: (box.left + box.right) / 2, y: chart.height - 6 }, chart.x.label),
    svg("text", { ...label, transform: `translate(12 ${(box.top + box.bottom) / 2})rotate(-90)` }, chart.y.label),
  );
  return parts;
}

function drawPlot(chart, width) {
  const yTicks = ticksOf(chart.y, chart.height / 55);
  const left = 29 + Math.max(12, ...yTicks.map(([, text]) => textWidth(text)));
  const xTicks = ticksOf(chart.x, Math.min((width - left) / 65, 10));
  const lines = Math.max(1, ...xTicks.map(([, text]) => text.split("\n").length));
  const box = { left, right: width - 14, top: 10, bottom: chart.height - 29 - lines * LINE_HEIGHT };
  const scale = ([low, high], from, to) => (value) =>
    Math.round((from + ((value - low) / (high - low)) * (to - from)) * 10) / 10;
  const toX = scale(chart.x.limits, box.left, box.right);
  const toY = scale(chart.y.limits, box.bottom, box.top);
  box.zero = toY(0);
  const layers = chart.layers.map((layer) => {
    const { x = [], y = [], x2 = [], y2 = [] } = layer;
    return { ...layer, x: x.map(toX), x2: x2.map(toX), y: y.map(toY), y2: y2.map(toY) };
  });
  const description = `${chart.title}: ${chart.y.label} against ${chart.x.label}`;
  const picture = svg(
    "svg", { width, height: chart.height, role: "img", "aria-label": description },
    ...drawAxes(chart, box, toX, toY, xTicks, yTicks), ...layers.map((layer) => drawLayer(layer, box)),
  );
  return { picture, layers };
}

function nearestName(layers, x, y) {
  let [best, reach] = [null, 12];
  for (const layer of layers.filter((each) => each.kind === "points" && each.names)) {
    layer.names.forEach((name, k) => {
      const distance = Math.hypot(layer.x[k] - x, layer.y[k] - y);
      if (name && distance <= reach) [best, reach] = [name, distance];
    });
  }
  return best;
}

function chartBlock(chart) {
  const figure = html("figure", { class: `card chart${chart.wide ? " wide" : ""}` }, html("h4", {}, chart.title));
  if (!chart.layers.length) {
    figure.append(html("p", { class: "empty" }, chart.empty));
    return figure;
  }
  const plot = html("div", { class: "plot" });
  const tip = html("div", { class: "tip", hidden: "" });
  const legend = html("div", { class: "legend" }, ...chart.layers.filter((l) => l.label).map(legendEntry));
  if (chart.subtitle) figure.append(html("p", { class: "subtitle" }, chart.subtitle));
  figure.append(legend, plot, tip, html("figcaption", {}, chart.caption));
  plot.style.height = `${chart.height}px`;
  let drawn = { layers: [] };
  new ResizeObserver(() => {
    if (!plot.clientWidth) return;
    drawn = drawPlot(chart, plot.clientWidth);
    plot.replaceChildren(drawn.picture);
  }).observe(plot);
  plot.onpointermove = plot.onpointerdown = (event) => {
    const frame = plot.getBoundingClientRect();
    const [x, y] = [event.clientX - frame.left, event.clientY - frame.top];
    tip.textContent = nearestName(drawn.layers, x, y);
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(x, frame.width - tip.offsetWidth))}px`;
    tip.style.top = `${plot.offsetTop + y - tip.offsetHeight - 10}px`;
  };
  plot.onpointerleave = () => (tip.hidden = true);
  return figure;
}
