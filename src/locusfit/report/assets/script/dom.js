// Builds elements. Data only ever becomes text nodes and attribute values.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const paragraph = (text, style = "plain") => html("p", { class: style }, text);

// Cells are text or elements. The first `labels` columns align left.
export function plainTable(header, rows, labels = 1) {
  const line = (cells, tag) =>
    html("tr", {}, ...cells.map((cell, k) => html(tag, { class: k < labels ? "text" : "number" }, cell)));
  const head = header.length ? html("thead", {}, line(header, "th")) : null;
  const body = html("tbody", {}, ...rows.map((cells) => line(cells, "td")));
  return html("div", { class: "scroll" }, html("table", {}, head, body));
}

export const card = (title, style, ...content) =>
  html("div", { class: `card facts ${style}` }, title ? html("h4", {}, title) : null, ...content);
