// Draws one layer of a chart, and its entry in the legend.
import { html, svg } from "./dom.js";

function marker(shape, x, y, r) {
  if (shape === "diamond")
    return svg("path", { d: `M${x} ${y - r}l${r} ${r}l${-r} ${r}l${-r} ${-r}z`, stroke: "#fff" });
  const outline = { fill: "none", "stroke-width": 1.4 };
  if (shape === "square") return svg("rect", { x: x - r, y: y - r, width: 2 * r, height: 2 * r, ...outline });
  return svg("circle", { cx: x, cy: y, r, ...(shape === "ring" ? outline : { stroke: "none" }) });
}

const stroke = (d, width) => svg("path", { d, fill: "none", "stroke-width": width });
const PIN_RADIUS = 8;

// Numbered heads in a row at the top, moved apart where they would overlap, each with a line down.
function pins(layer, box) {
  const gap = 2 * PIN_RADIUS + 1;
  const order = layer.x.map((_, k) => k).sort((a, b) => layer.x[a] - layer.x[b]);
  let taken = -Infinity;
  return order.map((k, place) => {
    const [x, y] = [layer.x[k], box.top + PIN_RADIUS - 8];
    taken = Math.min(Math.max(x, taken + gap), box.right - (order.length - 1 - place) * gap);
    const pin = svg(
      "g",
      { class: "pin" },
      stroke(`M${taken} ${y + PIN_RADIUS}L${x} ${y + 2 * PIN_RADIUS}V${box.bottom}`, 1),
      svg("circle", { cx: taken, cy: y, r: PIN_RADIUS }),
      svg("text", { x: taken, y: y + 4, "text-anchor": "middle" }, layer.names[k]),
    );
    pin.style.fill = pin.style.stroke = `var(--${layer.colours[k]})`;
    return pin;
  });
}

// Each takes a layer whose coordinates are pixels, and the edges of the plot.
const MARKS = {
  points: (l) => l.x.map((x, k) => marker(l.marker, x, l.y[k], l.size)),
  line: (l) => (l.x.length ? [stroke(`M${l.x.map((x, k) => `${x} ${l.y[k]}`).join("L")}`, l.size)] : []),
  segments: (l) => l.x.map((x, k) => stroke(`M${x} ${l.y[k]}H${Math.max(l.x2[k], x + 2)}`, l.size)),
  whiskers: (l) => l.x.map((x, k) => stroke(`M${x} ${l.y[k]}V${l.y2[k]}`, l.size)),
  level: (l, box) => l.y.map((y) => stroke(`M${box.left} ${y}H${box.right}`, l.size)),
  rule: (l, box) => l.x.map((x) => stroke(`M${x} ${box.top}V${box.bottom}`, l.size)),
  boxes: (l) =>
    l.x.map((x, k) =>
      svg("rect", { x, y: l.y2[k], width: l.x2[k] - x, height: Math.max(l.y[k] - l.y2[k], 1) }),
    ),
  bars: (l, box) =>
    l.x.map((x, k) => {
      const size = { width: Math.max(l.x2[k] - x - 1, 1), height: Math.abs(box.zero - l.y[k]) };
      return svg("rect", { x, y: Math.min(l.y[k], box.zero), stroke: "none", ...size });
    }),
  band: (l) => {
    const edge = (ys) => l.x.map((x, k) => `${x} ${ys[k]}`);
    return [svg("path", { d: `M${[...edge(l.y), ...edge(l.y2).reverse()].join("L")}z`, stroke: "none" })];
  },
  text: (l) => l.x.map((x, k) => svg("text", { x: x + 10, y: l.y[k] + 4, class: "written" }, l.names[k])),
  pins,
};

export function drawLayer(layer, box) {
  const group = svg("g", {
    class: layer.kind,
    "fill-opacity": layer.opacity ?? 1,
    "stroke-opacity": layer.opacity ?? 1,
  });
  group.style.fill = group.style.stroke = `var(--${layer.colour})`;
  if (layer.dashed) group.setAttribute("stroke-dasharray", "5 4");
  for (const mark of MARKS[layer.kind](layer, box)) group.append(mark);
  return group;
}

export function legendEntry(layer) {
  const sample = {
    points: { x: [9], y: [7], size: Math.min(Math.max(layer.size, 4), 5.5) },
    bars: { x: [3], x2: [16], y: [2] },
    boxes: { x: [3], x2: [15], y: [12], y2: [2] },
    band: { x: [2, 16], y: [2, 2], y2: [12, 12] },
    pins: { kind: "points", x: [9], y: [7], size: 6 },
  }[layer.kind] ?? { kind: "line", x: [1, 17], y: [7, 7] };
  const key = svg("svg", { width: 18, height: 14 }, drawLayer({ ...layer, ...sample }, { zero: 12 }));
  return html("span", {}, key, layer.label);
}
