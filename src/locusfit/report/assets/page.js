// The searchable table, and the start of the page.

const ROWS_PER_PAGE = 10;

function pvalueText(mlog10p) {
  if (mlog10p < 3) return (10 ** -mlog10p).toPrecision(2);
  const exponent = Math.ceil(mlog10p);
  const [mantissa, carry] = (10 ** (exponent - mlog10p)).toExponential(1).split("e");
  return `${mantissa}e${Number(carry) - exponent}`;
}

function cellText(column, row) {
  const value = column.values[row];
  if (column.kind === "text") return column.levels[value];
  if (value === null) return "";
  if (column.kind === "pvalue") return pvalueText(value);
  return column.kind === "whole" || Math.abs(value) >= 100
    ? plainNumber(value, 12)
    : value.toPrecision(3).replace(/^-/, "−");
}

// A spreadsheet would run text that starts like a formula, so it gets a leading apostrophe.
function exportedText(text) {
  return `"${(/^\s*[=+\-@]|^[\t\r]/.test(text) ? "'" + text : text).replaceAll('"', '""')}"`;
}

function exportRows(spec, rows) {
  const cell = (column, row) => {
    if (column.kind === "text") return exportedText(cellText(column, row));
    const value = column.values[row];
    return value === null ? "NA" : column.kind === "pvalue" ? pvalueText(value) : value;
  };
  const lines = [
    spec.columns.map((column) => exportedText(column.title)),
    ...rows.map((row) => spec.columns.map((column) => cell(column, row))),
  ];
  const file = new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  const link = html("a", { href: URL.createObjectURL(file), download: `${spec.noun}s.csv` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function sortKeys(column) {
  if (column.kind === "pvalue") return column.values.map((value) => (value === null ? null : -value));
  if (column.kind !== "text") return column.values;
  const { compare } = new Intl.Collator("en", { numeric: true });
  const rank = new Map([...column.levels].sort(compare).map((level, k) => [level, level ? k : null]));
  return column.values.map((value) => rank.get(column.levels[value]));
}

// Missing values come last in both directions.
function sortedRows(rows, keys, direction) {
  return [...rows].sort(
    (a, b) => (keys[a] === null) - (keys[b] === null) || direction * (keys[a] - keys[b]),
  );
}

function rowsWith(rows, columns, word) {
  const hits = columns.map((column) => column.levels.map((level) => level.toLowerCase().includes(word)));
  return rows.filter((row) => columns.some((column, k) => hits[k][column.values[row]]));
}

function showDetail(spec, row, panel) {
  const { title, blocks } = spec.details[row] ?? {
    title: cellText(spec.columns[0], row),
    blocks: [{ type: "text", style: "note", text: spec.withoutDetail }],
  };
  panel.classList.toggle("single", blocks.filter((block) => block.type === "chart").length === 2);
  panel.replaceChildren(html("h3", {}, title), html("div", { class: "blocks" }, ...blocks.map(build)));
}

function filterMenu(column) {
  const options = column.levels.flatMap((level, k) => (level ? [html("option", { value: k }, level)] : []));
  const all = html("option", { value: "" }, `${column.title}: all`);
  return html("select", { "aria-label": column.title }, all, ...options);
}

function browserBlock(spec) {
  const everyRow = Array.from({ length: spec.rows }, (_, row) => row);
  const state = { order: everyRow, rows: everyRow, first: 0, chosen: null };
  const search = html("input", { type: "search", placeholder: `Search ${spec.noun}s`, "aria-label": "Search" });
  const menus = spec.columns.filter((column) => column.filter).map((column) => [column, filterMenu(column)]);
  const [save, back, next] = ["Export CSV", "Previous", "Next"].map((text) => html("button", {}, text));
  const [body, count] = [html("tbody"), html("span", { class: "note", role: "status" })];
  const panel = html("div", { class: "detail" });
  const heads = spec.columns.map((column) => html("th", { class: column.kind }, html("button", {}, column.title)));

  function choose(row) {
    state.chosen = row;
    for (const line of body.children) line.setAttribute("aria-current", Number(line.dataset.row) === row);
    showDetail(spec, row, panel);
  }

  function tableRow(row) {
    const cells = spec.columns.map((column) => {
      const text = cellText(column, row);
      return html("td", { class: column.kind, title: text }, text);
    });
    const line = html("tr", { tabindex: 0, "data-row": row, "aria-current": row === state.chosen }, ...cells);
    line.classList.toggle("detailed", row in spec.details);
    line.onclick = () => {
      if (!spec.withoutDetail && !(row in spec.details)) return;
      choose(row);
      panel.scrollIntoView({ block: "nearest" });
    };
    line.onkeydown = (event) => {
      if (event.key === "Enter") line.click();
    };
    return line;
  }

  function turnTo(first) {
    const shown = state.rows.slice(first, first + ROWS_PER_PAGE);
    state.first = first;
    body.replaceChildren(...shown.map(tableRow));
    const [from, to, total] = [first + 1, first + shown.length, state.rows.length].map((n) => plainNumber(n, 12));
    count.textContent = shown.length ? `Rows ${from} to ${to} of ${total}` : `No ${spec.noun} matches.`;
    back.disabled = first === 0;
    next.disabled = first + ROWS_PER_PAGE >= state.rows.length;
  }

  function filter() {
    const texts = spec.columns.filter((column) => column.kind === "text");
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    state.rows = words.reduce((rows, word) => rowsWith(rows, texts, word), state.order);
    for (const [column, menu] of menus.filter(([, each]) => each.value)) {
      const level = Number(menu.value);
      state.rows = state.rows.filter((row) => column.values[row] === level);
    }
    turnTo(0);
  }

  heads.forEach((head, k) => (head.onclick = () => {
    const descending = head.getAttribute("aria-sort") === "ascending";
    for (const other of heads) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", descending ? "descending" : "ascending");
    state.order = sortedRows(everyRow, sortKeys(spec.columns[k]), descending ? -1 : 1);
    filter();
  }));
  for (const control of [search, ...menus.map(([, menu]) => menu)]) control.oninput = filter;
  search.onkeydown = (event) => {
    if (event.key === "Enter") body.firstChild?.click();
  };
  back.onclick = () => turnTo(state.first - ROWS_PER_PAGE);
  next.onclick = () => turnTo(state.first + ROWS_PER_PAGE);
  save.onclick = () => exportRows(spec, state.rows);
  turnTo(0);
  if (0 in spec.details) choose(0);

  const table = html("table", {}, html("thead", {}, html("tr", {}, ...heads)), body);
  const card = html(
    "div", { class: "card browser" },
    html("div", { class: "tools" }, search, ...menus.map(([, menu]) => menu)),
    html("div", { class: "scroll" }, table),
    html("div", { class: "pager" }, count, back, next, save),
  );
  return html("div", {}, card, panel);
}

function build(block) {
  if (block.type === "text") return html("p", { class: block.style }, block.text);
  return block.type === "chart" ? chartBlock(block) : browserBlock(block);
}

const BLOCKS = JSON.parse(document.getElementById("data").textContent);
for (const slot of document.querySelectorAll("[data-block]")) {
  slot.replaceWith(build(BLOCKS[slot.dataset.block]));
}
