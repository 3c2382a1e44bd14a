// A searchable table and the detail of its chosen row. The address is its only state: every
// control changes the address, and `render` shows what that says.
import { Cells, plainNumber } from "./cells.js";
import { html, paragraph } from "./dom.js";
import { exportRows } from "./export.js";
import { choicesOf, shownRows } from "./rows.js";
import { EXACT, Search } from "./search.js";
import { TableView } from "./table.js";
import { hideTip } from "./tooltip.js";

const ROWS_PER_PAGE = 10;
const MOST_NAMED = 20;

export class Browser {
  // `detailsOf(browser)` gives null, or what rows open: `has(row)`, `show(row)`, and for the
  // search any `variantTables` and `reach`.
  constructor(spec, address, detailsOf) {
    Object.assign(this, { spec, address, cells: new Cells(spec.columns), name: spec.columns[0].name });
    this.details = detailsOf(this);
    this.search = new Search(this.cells, this.details?.variantTables, this.details?.reach);
    this.table = new TableView(
      spec.columns.filter((column) => !column.hidden),
      {
        sortBy: (name) => this.narrow({ sort: address.get("sort") === name ? `-${name}` : name }),
        choose: this.details && ((row) => this.choose(row)),
        isDetailed: (row) => this.details.has(row),
      },
    );
    this.panel = html("div", { class: "detail" });
    this.notice = html("p", { class: "warning", hidden: "" });
    this.card = html(
      "div",
      { class: "card browser" },
      this.tools(),
      this.notice,
      this.table.element,
      this.pager(),
    );
    this.element = html("div", {}, this.card, this.panel);
    address.watch((cause) => this.render() && this.reveal(cause));
    this.render();
  }

  tools() {
    const { noun, columns, hint } = this.spec;
    this.input = html("input", {
      type: "search",
      placeholder: hint || `Search ${noun}s`,
      "aria-label": `Search ${noun}s`,
    });
    // A whole spell of typing is one step for Back.
    this.input.oninput = () => {
      this.narrow({ search: this.input.value }, !this.typing);
      this.typing = true;
    };
    this.input.onkeydown = (event) => {
      if (event.key === "Enter" && this.details && this.rows.length) this.choose(this.rows[0]);
      if (event.key === "ArrowDown") this.table.body.firstChild?.focus();
    };
    this.menus = columns
      .filter((column) => column.filter)
      .map((column) => {
        const options = [["", `${column.title}: all`], ...choicesOf(column)];
        const menu = html("select", { "aria-label": column.title });
        for (const [value, text] of options) menu.append(html("option", { value }, text));
        menu.onchange = () => this.narrow({ [column.name]: menu.value });
        return [column, menu];
      });
    return html("div", { class: "tools" }, this.input, ...this.menus.map(([, menu]) => menu));
  }

  pager() {
    const button = (text, onclick) => Object.assign(html("button", {}, text), { onclick });
    this.count = html("span", { class: "note", role: "status" });
    this.back = button("Previous", () => this.update({ page: this.page - 1 }));
    this.next = button("Next", () => this.update({ page: this.page + 1 }));
    const save = button("Export CSV", () => exportRows(`${this.spec.noun}s`, this.table.columns, this.rows));
    return html("div", { class: "pager" }, this.count, this.back, this.next, save);
  }

  update(changes, asNewStep) {
    this.address.change(changes, asNewStep);
    this.render();
  }

  // Other rows are listed, so the detail goes back to following the first of them.
  narrow(changes, asNewStep) {
    this.update({ ...changes, [this.spec.noun]: "", in: "", page: "" }, asNewStep);
  }

  choose(row) {
    this.update(this.naming(row));
    this.panel.scrollIntoView({ block: this.panel.offsetHeight > innerHeight * 0.9 ? "start" : "nearest" });
  }

  // The rows of one name, such as a gene's in each population.
  namesakes(row) {
    return this.cells.rowsWith(this.name, this.cells.value(this.name, row));
  }

  // What tells a row from its namesakes: its keys, or else its place among them.
  which(row) {
    const keys = this.spec.keys.map((name) => this.cells.text(name, row));
    return keys.length ? keys.join(",") : String(this.namesakes(row).indexOf(row) || "");
  }

  naming(row) {
    return { [this.spec.noun]: this.cells.text(this.name, row), in: this.which(row), page: "" };
  }

  // The row that the address names, null if it names none, and undefined if there is no such row.
  addressed() {
    const name = this.address.get(this.spec.noun);
    if (!name || !this.details) return null;
    let rows = this.cells.rowsWith(this.name, this.spec.columns[0].levels?.indexOf(name) ?? Number(name));
    if (!rows.length)
      rows = [...this.search.named(name.toLowerCase())]
        .filter(([, rank]) => rank === EXACT)
        .map(([row]) => row);
    return rows.find((row) => this.which(row) === this.address.get("in")) ?? rows[0];
  }

  // Returns whether this table's part of the address had changed.
  render() {
    const { address, spec } = this;
    const [query, sort] = [address.get("search"), address.get("sort")];
    const choices = this.menus.map(([column]) => [column, address.get(column.name)]);
    const listing = JSON.stringify([query, sort, choices.map(([, choice]) => choice)]);
    if (listing !== this.listing) {
      this.found = query.trim() ? this.search.find(query) : { ranks: null, missing: [] };
      this.rows = shownRows(spec.rows, this.cells, this.found.ranks, choices, sort);
    }
    if (this.input.value !== query) this.input.value = query;
    for (const [column, menu] of this.menus) menu.value = address.get(column.name);
    const named = this.addressed();
    const chosen = named === null ? this.rows[0] : named;
    const changed = listing !== this.listing || chosen !== this.chosen;
    this.showPage(named, chosen, sort);
    this.showDetail(named, chosen);
    Object.assign(this, { listing, chosen, typing: false });
    return changed;
  }

  showPage(named, chosen, sort) {
    const pages = Math.ceil(this.rows.length / ROWS_PER_PAGE);
    const wanted =
      Number.parseInt(this.address.get("page"), 10) ||
      Math.floor(this.rows.indexOf(named) / ROWS_PER_PAGE) + 1;
    this.page = Math.max(1, Math.min(wanted, pages));
    const first = (this.page - 1) * ROWS_PER_PAGE;
    const rows = this.rows.slice(first, first + ROWS_PER_PAGE);
    this.table.show(rows, this.details ? chosen : null, sort);
    const [from, to, total] = [first + 1, first + rows.length, this.rows.length].map((n) => plainNumber(n));
    const filtered = this.found.ranks?.size ? " with these filters" : "";
    this.count.textContent = rows.length
      ? `Rows ${from} to ${to} of ${total}`
      : `No ${this.spec.noun} matches${filtered}.`;
    this.back.disabled = this.page === 1;
    this.next.disabled = this.page >= pages;
    const { missing } = this.found;
    const more = missing.length > MOST_NAMED ? ` and ${plainNumber(missing.length - MOST_NAMED)} more` : "";
    this.notice.textContent = `Not found: ${missing.slice(0, MOST_NAMED).join(", ")}${more}.`;
    this.notice.hidden = !missing.length;
  }

  showDetail(named, chosen) {
    if (!this.details) return;
    hideTip();
    if (named === undefined) {
      const { noun } = this.spec;
      this.panel.replaceChildren(paragraph(`This page has no ${noun} ${this.address.get(noun)}.`, "warning"));
    } else if (chosen === undefined) {
      this.panel.replaceChildren();
    } else if (chosen !== this.chosen) {
      const { title, blocks } = this.details.show(chosen);
      this.panel.classList.toggle("single", blocks.filter((block) => block.matches(".chart")).length === 2);
      this.panel.replaceChildren(
        html("h3", { tabindex: -1 }, title),
        html("div", { class: "blocks" }, ...blocks),
      );
    }
  }

  // Brings what the address asks for into view. Back and Forward also restore their own scrolling.
  reveal(cause) {
    const named = this.addressed() !== null;
    const narrowed = ["search", ...this.menus.map(([column]) => column.name)].some((key) =>
      this.address.get(key),
    );
    if (named || narrowed) (named ? this.panel : this.card).scrollIntoView({ behavior: "instant" });
    if (cause === "link")
      (named ? this.panel.firstChild : this.table.body.firstChild)?.focus({ preventScroll: true });
  }
}
