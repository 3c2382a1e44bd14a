// Searching by position and by region.

const UNITS = { kb: 1e3, mb: 1e6 };
const AMOUNT = String.raw`(\d+(?:\.\d+)?)(kb|mb)?`;
const PLACE = new RegExp(`^([^:]+):${AMOUNT}(?:(?:-|–|\\.\\.)${AMOUNT})?$`);
const chromosome = (name) => name.toLowerCase().replace(/^chr/, "");

// Takes the commas and spaces out of "chr2:1,500,000 - 1,600,000", which would split it as a list.
export const joinPlaces = (text) =>
  text.replace(
    /: ?\d+(,\d{3}\b|\.\d+)*( ?[km]b\b)?( ?(-|–|\.\.) ?\d+(,\d{3}\b|\.\d+)*( ?[km]b\b)?)?/gi,
    (place) => place.replace(/[, ]/g, ""),
  );

export function parsePlace(term) {
  const [, chrom, from, fromUnit, to, toUnit] = PLACE.exec(term) ?? [];
  if (!chrom) return null;
  const bases = (amount, unit) => Math.round(amount * (UNITS[unit] ?? 1));
  const ends = [bases(from, fromUnit ?? toUnit), to ? bases(to, toUnit) : bases(from, fromUnit)];
  return { chrom: chromosome(chrom), start: Math.min(...ends), end: Math.max(...ends), single: !to };
}

// By row, the distance from the place to its variant or its gene. A region takes the rows that
// are in it. A single position also takes those within `reach`.
export function rowsNear(cells, place, reach) {
  const found = new Map();
  for (const [chrom, first, last] of [
    ["chrom", "pos", "pos"],
    ["phenotype_chrom", "phenotype_start", "phenotype_end"],
  ]) {
    if (!cells.has(chrom) || !cells.has(first)) continue;
    const { levels, values } = cells.columns.get(chrom);
    const same = levels.map((name) => chromosome(name) === place.chrom);
    for (const [row, level] of values.entries()) {
      if (!same[level]) continue;
      const start = cells.value(first, row);
      const distance = Math.max(start - place.end, place.start - (cells.value(last, row) ?? start), 0);
      if (distance <= (place.single ? reach : 0))
        found.set(row, Math.min(distance, found.get(row) ?? Infinity));
    }
  }
  return found;
}
