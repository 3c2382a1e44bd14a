// Saves rows of a table as a CSV file.
import { cellText } from "./cells.js";
import { html } from "./dom.js";

// A spreadsheet would run text that starts like a formula, so it gets a leading apostrophe.
function quoted(text) {
  return `"${(/^\s*[=+\-@]|^[\t\r]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
}

function exportedCell(column, row) {
  if (column.kind === "text") return quoted(cellText(column, row));
  if (column.values[row] === null) return "NA";
  return column.kind === "pvalue" ? cellText(column, row) : column.values[row];
}

export function exportRows(name, columns, rows) {
  const lines = [
    columns.map((column) => quoted(column.title)),
    ...rows.map((row) => columns.map((column) => exportedCell(column, row))),
  ];
  const file = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  const link = html("a", { href: URL.createObjectURL(file), download: `${name}.csv` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
