// Reads the columns of cells.py, and writes numbers as text. Every value arrives already rounded.

const minus = (text) => text.replace(/^-/, "−");
const formats = new Map();

export function plainNumber(value, digits = 12) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return minus(Number(value.toPrecision(3)).toExponential());
  if (!formats.has(digits))
    formats.set(digits, new Intl.NumberFormat("en-US", { maximumSignificantDigits: digits }));
  return minus(formats.get(digits).format(value));
}

export const counted = (count, noun) => `${plainNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

function pvalueText(mlog10p) {
  if (mlog10p <= 3) return (10 ** -mlog10p).toPrecision(2);
  const exponent = Math.ceil(mlog10p);
  const [mantissa, carry] = (10 ** (exponent - mlog10p)).toExponential(1).split("e");
  return `${mantissa}e${Number(carry) - exponent}`;
}

export function cellText(column, row) {
  const value = column.values[row];
  if (column.kind === "text") return column.levels[value];
  if (value === null) return "";
  if (column.kind === "pvalue") return column.exact[row] ?? pvalueText(value);
  // Near a limit, a number may have been given more than three digits.
  const plain = column.kind === "whole" || Math.abs(value) >= 100 || Number(value.toPrecision(3)) !== value;
  return plain ? plainNumber(value, 17) : minus(value.toPrecision(3));
}

// Columns by name. One that the table lacks reads as missing.
export class Cells {
  constructor(columns) {
    this.columns = new Map(columns.map((column) => [column.name, column]));
  }

  has(name) {
    return this.columns.has(name);
  }

  title(name) {
    return this.columns.get(name).title;
  }

  text(name, row) {
    return this.has(name) ? cellText(this.columns.get(name), row) : "";
  }

  value(name, row) {
    return this.columns.get(name)?.values[row] ?? null;
  }

  rowsWith(name, value) {
    const values = this.columns.get(name)?.values ?? [];
    const rows = [];
    for (let row = values.indexOf(value); row >= 0; row = values.indexOf(value, row + 1)) rows.push(row);
    return rows;
  }
}
