// The start of the page: each slot becomes its block.
import { Address } from "./address.js";
import { Browser } from "./browser.js";
import { chartBlock } from "./chart.js";
import { card, paragraph, plainTable } from "./dom.js";
import { GeneDetails } from "./gene.js";

function simpleBlock(block) {
  if (block.type === "text") return paragraph(block.text, block.style);
  if (block.type === "chart") return chartBlock(block);
  return card(
    block.caption,
    block.header.length > 5 ? "wide" : "",
    plainTable(block.header, block.rows, block.labels),
  );
}

function detailsOf(browser) {
  const { genes, details, withoutDetail } = browser.spec;
  if (genes) return new GeneDetails(browser);
  if (!withoutDetail && !Object.keys(details).length) return null;
  const plain = (row) => ({
    title: browser.cells.text(browser.name, row),
    blocks: [{ type: "text", style: "note", text: withoutDetail }],
  });
  return {
    has: (row) => row in details,
    show(row) {
      const { title, blocks } = details[row] ?? plain(row);
      return { title, blocks: blocks.map(simpleBlock) };
    },
  };
}

const specs = JSON.parse(document.getElementById("data").textContent);
const browsers = [];
for (const slot of document.querySelectorAll("[data-block]")) {
  const spec = specs[slot.dataset.block];
  if (spec.type === "browser") {
    browsers.push(
      new Browser(spec, new Address(browsers.length ? `${browsers.length + 1}.` : ""), detailsOf),
    );
  }
  slot.replaceWith(spec.type === "browser" ? browsers.at(-1).element : simpleBlock(spec));
}
for (const each of browsers.toReversed()) each.reveal();
