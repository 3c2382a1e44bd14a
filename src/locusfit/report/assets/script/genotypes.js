// Expression by genotype: a box for each group, and a panel for each population.
import { plainNumber } from "./cells.js";
import { padded } from "./chart.js";

const HALF_COLOURS = ["blue", "orange"];
const [LONGEST_SPELLED, LONGEST_NAMED] = [4, 12];
const known = (value) => !Number.isNaN(value);

function genotypeName(copies, gene, ploidy) {
  const [other, effect] = [gene("other_allele"), gene("effect_allele")];
  const spelled =
    gene("variant_type") !== "cnv" &&
    other &&
    effect &&
    Math.max(other.length, effect.length) <= LONGEST_SPELLED;
  if (!spelled || !Number.isInteger(copies)) return plainNumber(copies);
  return [...Array(ploidy - copies).fill(other), ...Array(copies).fill(effect)].join("/");
}

function describe({ people, quantiles: [, lower, median, upper] }, name) {
  const text = (value) => plainNumber(value, 3);
  const box = known(lower) ? `\nQuartiles ≈ ${text(lower)} to ${text(upper)}` : "";
  return `${name}${people ? `: ${plainNumber(people)} people` : ""}\nMedian ≈ ${text(median)}${box}`;
}

function halfLayers(groups, half, width, nameOf, { halves, fitLabel }) {
  const shift = halves.length ? (half - 0.5) * width * 1.15 : 0;
  const [colour, label] = [HALF_COLOURS[half], halves[half]];
  const having = (k) => groups.filter((group) => group.half === half && known(group.quantiles[k]));
  const at = (k, side = 0) => having(k).map(({ genotype }) => genotype + shift + (side * width) / 2);
  const heights = (k, of = k) => having(of).map(({ quantiles }) => quantiles[k]);
  const names = having(2).map((group) =>
    describe(group, [nameOf(group.genotype), label].filter(Boolean).join(", ")),
  );
  return [
    { kind: "whiskers", colour, size: 1.4, x: at(0), y: heights(0), y2: heights(1, 0) },
    { kind: "whiskers", colour, size: 1.4, x: at(4), y: heights(3, 4), y2: heights(4) },
    {
      kind: "boxes",
      colour,
      opacity: 0.35,
      label: label ?? "Quartiles",
      x: at(1, -1),
      x2: at(1, 1),
      y: heights(1),
      y2: heights(3),
    },
    {
      kind: "segments",
      colour: "black",
      size: 2,
      label: half + 1 >= halves.length && "Median",
      x: at(2, -1),
      x2: at(2, 1),
      y: heights(2),
    },
    {
      kind: "line",
      colour: label ? colour : "vermilion",
      size: 2,
      label: !label && fitLabel,
      x: at(2),
      y: having(2).map(({ fit }) => fit),
    },
    { kind: "points", colour: "black", size: 2.5, x: at(2), y: heights(2), names },
  ];
}

// The panels share their axes. `gene(name)` is the text of a cell.
export function genotypeCharts(groups, gene, settings) {
  const { populations, halves, ploidy, fewest, expressionLabel } = settings;
  const copyNumber = gene("variant_type") === "cnv";
  const places = groups.map(({ genotype }) => genotype).filter(known);
  const genotypes = copyNumber ? [] : Array(ploidy + 1).keys();
  const levels = [...new Set([...genotypes, ...places])].sort((a, b) => a - b);
  const gap = places.every(Number.isInteger) ? 1 : Math.max((levels.at(-1) - levels[0]) / 6, 0.05);
  const width = (gap * 0.56) / Math.max(halves.length, 1);
  const values = groups.flatMap(({ quantiles, fit }) => [...quantiles, fit]).filter(known);
  const nameOf = (copies) => genotypeName(copies, gene, ploidy);
  const allele = gene("effect_allele");
  let label = `Copies of ${allele && allele.length <= LONGEST_NAMED ? allele : "the effect allele"}`;
  if (copyNumber) label = levels[0] < 0 ? "Copy number (log ratio)" : "Copy number";
  else if (nameOf(0) !== "0") label = `Genotype (0 to ${ploidy} copies of ${allele})`;

  const sides = halves.length ? [0, 1] : [0];
  // A small group has no record, just as an empty one. Withheld counts are 0.
  const withCounts = groups.some(({ people }) => people);
  const panels = groups.length ? new Set(groups.map(({ population }) => population)) : [null];

  return [...panels].map((population) => {
    const own = groups.filter((group) => group.population === population);
    const sizes = (copies) =>
      sides
        .map((half) => own.find((group) => group.genotype === copies && group.half === half))
        .map((group) => (group ? plainNumber(group.people) : `<${fewest}`));
    const prefix = halves.length || levels.length > 3 ? "" : "n = ";
    const ticks = levels
      .filter((copies) => !copyNumber || own.some(({ genotype }) => genotype === copies))
      .map((copies) => [
        copies,
        nameOf(copies) + (withCounts ? `\n${(prefix + sizes(copies).join(" | ")).replace("= <", "< ")}` : ""),
      ]);
    const look = { ...settings, fitLabel: copyNumber ? settings.copyNumberFitLabel : settings.fitLabel };
    return {
      title: populations[population] ?? `By ${copyNumber ? "copy number" : "genotype"}`,
      subtitle:
        gene("population") === "pooled"
          ? "Within the pooled fit"
          : `r² = ${gene("r2")}, p = ${gene("mlog10p")}`,
      height: 300,
      caption: [
        (copyNumber || own.length < levels.length * sides.length) && "Small groups are not drawn.",
        own.length && !withCounts && "Group sizes are left out, to keep each person's genotype private.",
      ]
        .filter(Boolean)
        .join(" "),
      empty: "Every group is too small to draw.",
      layers: own.length ? sides.flatMap((half) => halfLayers(own, half, width, nameOf, look)) : [],
      x: { label, ticks, limits: [levels[0] - gap / 2, levels.at(-1) + gap / 2] },
      y: { label: expressionLabel, grid: true, limits: padded(values, 0.1) },
    };
  });
}
