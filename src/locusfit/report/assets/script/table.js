// The visible page of a searchable table: its headings, its rows and their keys.
import { cellText } from "./cells.js";
import { html } from "./dom.js";

const LONG_CELL = 20;

export class TableView {
  // `actions` has `sortBy(name)` and, where rows open, `choose(row)` and `isDetailed(row)`.
  constructor(columns, actions) {
    Object.assign(this, { columns, actions, body: html("tbody") });
    this.heads = columns.map((column) => {
      const head = html("th", { class: column.kind, scope: "col" }, html("button", {}, column.title));
      head.onclick = () => actions.sortBy(column.name);
      return head;
    });
    const table = html("table", {}, html("thead", {}, html("tr", {}, ...this.heads)), this.body);
    this.element = html("div", { class: "scroll" }, table);
  }

  line(row) {
    const cells = this.columns.map((column) => {
      const text = cellText(column, row);
      return html("td", { class: column.kind, ...(text.length > LONG_CELL && { title: text }) }, text);
    });
    const line = html("tr", { "data-row": row }, ...cells);
    if (!this.actions.choose) return line;
    line.tabIndex = 0;
    line.classList.toggle("detailed", this.actions.isDetailed(row));
    line.onclick = () => this.actions.choose(row);
    line.onkeydown = (event) => {
      if (event.key === "Enter" || event.key === " ") line.click();
      else if (event.key === "ArrowDown") line.nextSibling?.focus();
      else if (event.key === "ArrowUp") line.previousSibling?.focus();
      else return;
      event.preventDefault();
    };
    return line;
  }

  // The same rows keep their elements, and so the focus.
  show(rows, chosen, sort) {
    if (String(rows) !== this.shown) this.body.replaceChildren(...rows.map((row) => this.line(row)));
    this.shown = String(rows);
    for (const [k, row] of rows.entries()) this.body.children[k].setAttribute("aria-current", row === chosen);
    for (const [k, { name }] of this.columns.entries()) {
      this.heads[k].setAttribute(
        "aria-sort",
        { [name]: "ascending", [`-${name}`]: "descending" }[sort] ?? "none",
      );
    }
  }
}
