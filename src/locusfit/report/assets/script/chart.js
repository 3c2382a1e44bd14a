// A chart of charts.py as a figure, drawn again whenever its width changes.
import { follow } from "./address.js";
import { html, paragraph } from "./dom.js";
import { legendEntry } from "./marks.js";
import { drawPlot } from "./plot.js";
import { explainMarks, namedMarks } from "./tooltip.js";

export function chartBlock(chart) {
  const figure = html(
    "figure",
    { class: `card chart${chart.wide ? " wide" : ""}` },
    html("h4", {}, chart.title),
  );
  if (!chart.layers.length) {
    figure.append(paragraph(chart.empty, "empty"));
    return figure;
  }
  const plot = html("div", { class: "plot" });
  const legend = html(
    "div",
    { class: "legend" },
    ...chart.layers.filter((layer) => layer.label).map(legendEntry),
  );
  if (chart.subtitle) figure.append(paragraph(chart.subtitle, "subtitle"));
  figure.append(legend, plot, html("figcaption", {}, chart.caption));
  plot.style.height = `${chart.height}px`;
  let marks = [];
  const observer = new ResizeObserver(() => {
    if (!plot.isConnected) observer.disconnect();
    if (!plot.clientWidth) return;
    const { picture, layers } = drawPlot(chart, plot.clientWidth);
    plot.replaceChildren(picture);
    marks = namedMarks(layers);
    if (marks.length) plot.tabIndex = 0;
  });
  observer.observe(plot);
  explainMarks(plot, () => marks, follow);
  return figure;
}

// An axis's range around some values, with a share of it to spare at each end.
export function padded(values, share) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = (high - low) * share || Math.abs(high) / 1000 || 0.5;
  return [low - margin, high + margin];
}
