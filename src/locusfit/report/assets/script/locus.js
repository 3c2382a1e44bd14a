// A gene's locus plot, from its sketch.
import { plainNumber } from "./cells.js";
import { padded } from "./chart.js";

const MB = 1e6;
const LD_COLOURS = ["grey", "sky", "blue", "orange", "vermilion"];
const LD_LABELS = ["LD r² < 0.2", "0.2–0.4", "0.4–0.6", "0.6–0.8", "≥ 0.8"];

function outlineLayer({ first, last, outline }) {
  const edge = (k) => (first + (k * (last - first + 1)) / outline.length) / MB;
  const x = outline.flatMap((_, k) => [edge(k), edge(k + 1)]);
  const y2 = outline.flatMap((height) => [height, height]);
  return { kind: "band", colour: "grey", opacity: 0.22, label: "Weaker", x, y: x.map(() => 0), y2 };
}

function variantLayers(points, chrom) {
  const describe = ({ name, pos, height, ld }) =>
    `${name ? `${name}\n` : ""}${chrom}:${plainNumber(pos)}\n−log₁₀ p ≈ ${height.toFixed(1)}, r² ≈ ${(ld / 100).toFixed(2)}`;
  return LD_COLOURS.flatMap((colour, k) => {
    const own = points.filter(({ ld }) => Math.min(Math.floor(ld / 20), 4) === k);
    const long = own.filter(({ pos, end }) => end > pos);
    const places = (some) => ({
      colour,
      x: some.map(({ pos }) => pos / MB),
      y: some.map(({ height }) => height),
    });
    return [
      { kind: "segments", ...places(long), x2: long.map(({ end }) => end / MB), size: 2 },
      {
        kind: "points",
        ...places(own),
        size: 2.8,
        opacity: k ? 0.85 : 0.55,
        label: LD_LABELS[k],
        names: own.map(describe),
      },
    ];
  });
}

// `gene(name)` is the text of a cell, and `bounds` the gene's own ends where they belong here.
export function locusChart(sketch, gene, bounds, marks, { locusLabel }) {
  const [lead, ...others] = sketch.points;
  const shaded = sketch.outline.some(Boolean);
  const about = `${gene("variant_id")}, p = ${gene("mlog10p")}`;
  const ends = [...new Set(bounds)].map((pos) => pos / MB);
  const layers = [
    shaded && outlineLayer(sketch),
    ends.length && {
      kind: "rule",
      x: ends,
      colour: "grey",
      size: 1,
      label: ends.length > 1 ? "Gene" : "TSS",
    },
    sketch.threshold && {
      kind: "level",
      y: [sketch.threshold],
      colour: "black",
      size: 1,
      dashed: true,
      label: "Threshold",
    },
    ...marks.filter((layer) => layer.kind === "pins"),
    ...variantLayers(lead.end > lead.pos ? sketch.points : others, gene("chrom")),
    {
      kind: "points",
      x: [lead.pos / MB],
      y: [sketch.top],
      colour: "black",
      marker: "diamond",
      size: 5.5,
      label: "Lead",
      names: [about],
    },
    ...marks.filter((layer) => layer.kind !== "pins"),
  ].filter(Boolean);
  const reached = sketch.points.map(({ pos, end }) => (end ?? pos) / MB);
  const headroom = marks.some((layer) => layer.kind === "pins") ? 1.16 : 1.07;
  const tested = bounds.length
    ? `The window has ${gene("num_var")} variant${gene("num_var") === "1" ? "" : "s"}. `
    : "";
  const rest = "Those not drawn lie beneath a point or in the shaded area.";
  return {
    title: "Locus",
    subtitle: `Lead ${about}`,
    wide: true,
    height: 300,
    layers,
    caption: tested + (shaded ? rest : ""),
    x: {
      label: `Position on chromosome ${gene("chrom").replace(/^chr/, "")} (Mb)`,
      limits: padded([sketch.first / MB, sketch.last / MB, ...ends, ...reached], 0.02),
    },
    y: { label: locusLabel, grid: true, limits: [0, Math.max(sketch.top, sketch.threshold, 1) * headroom] },
  };
}
