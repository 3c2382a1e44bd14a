// Lays out the axes of a chart at a given width, and draws its layers between them.
import { plainNumber } from "./cells.js";
import { svg } from "./dom.js";
import { drawLayer } from "./marks.js";

const CHARACTER_WIDTH = 6.6;
const LINE_HEIGHT = 13;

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
    parts.push(
      ...text
        .split("\n")
        .map((line, k) =>
          svg("text", { x: toX(at), y: box.bottom + 17 + k * LINE_HEIGHT, "text-anchor": "middle" }, line),
        ),
    );
  }
  const label = { class: "label", "text-anchor": "middle" };
  parts.push(
    svg("path", { d: `M${box.left} ${box.top}V${box.bottom}H${box.right}`, class: "axis" }),
    svg("text", { ...label, x: (box.left + box.right) / 2, y: chart.height - 6 }, chart.x.label),
    svg(
      "text",
      { ...label, transform: `translate(12 ${(box.top + box.bottom) / 2})rotate(-90)` },
      chart.y.label,
    ),
  );
  return parts;
}

export function drawPlot(chart, width) {
  const yTicks = ticksOf(chart.y, chart.height / 55);
  const left = 29 + Math.max(12, ...yTicks.map(([, text]) => textWidth(text)));
  const xTicks = ticksOf(chart.x, Math.min((width - left) / 65, 10));
  const lines = Math.max(1, ...xTicks.map(([, text]) => text.split("\n").length));
  const box = { left, right: width - 14, top: 10, bottom: chart.height - 29 - lines * LINE_HEIGHT };
  const scale =
    ([low, high], from, to) =>
    (value) =>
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
    "svg",
    { width, height: chart.height, role: "img", "aria-label": description },
    ...drawAxes(chart, box, toX, toY, xTicks, yTicks),
    ...layers.map((layer) => drawLayer(layer, box)),
  );
  return { picture, layers };
}
