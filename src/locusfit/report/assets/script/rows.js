// Which rows of a table are shown, and in what order.
import { cellText } from "./cells.js";
import { EXACT } from "./search.js";

const { compare } = new Intl.Collator("en", { numeric: true });

// A menu's choices, as pairs of a value and its text.
export function choicesOf(column) {
  if (column.kind === "pvalue")
    return column.limits.map((limit) => [String(limit), `${column.title} ≤ ${limit}`]);
  return column.levels
    .filter(Boolean)
    .sort(compare)
    .map((level) => [level, level]);
}

function passing(rows, column, choice) {
  if (column.kind === "pvalue") {
    return rows.filter(
      (row) => column.values[row] !== null && Number(cellText(column, row)) <= Number(choice),
    );
  }
  const level = column.levels.indexOf(choice);
  return rows.filter((row) => column.values[row] === level);
}

function sortKeys(column) {
  if (column.kind === "pvalue") return column.values.map((value) => (value === null ? null : -value));
  if (column.kind !== "text") return column.values;
  const rank = new Map(column.levels.toSorted(compare).map((level, k) => [level, level ? k : null]));
  return column.values.map((value) => rank.get(column.levels[value]));
}

// `sort` is a column's name, after a minus for falling order. Missing values come last either way.
function sorted(rows, cells, sort) {
  const column = cells.columns.get(sort.replace(/^-/, ""));
  if (!column) return rows;
  column.keys ??= sortKeys(column);
  const [keys, direction] = [column.keys, sort.startsWith("-") ? -1 : 1];
  return rows.sort((a, b) => (keys[a] === null) - (keys[b] === null) || direction * (keys[a] - keys[b]));
}

// `choices` pairs columns with what their menus say. The best matches of a search come first;
// under a chosen order, only the exact ones do.
export function shownRows(count, cells, ranks, choices, sort) {
  let rows = ranks ? [...ranks.keys()].sort((a, b) => a - b) : Array.from({ length: count }, (_, row) => row);
  for (const [column, choice] of choices) if (choice) rows = passing(rows, column, choice);
  rows = sorted(rows, cells, sort);
  const rank = (row) => (sort ? ranks.get(row) !== EXACT : ranks.get(row));
  return ranks ? rows.sort((a, b) => rank(a) - rank(b)) : rows;
}
