// What a row of a scan's table opens: its numbers, its plots, and the gene's other rows.
import { Cells } from "./cells.js";
import { chartBlock } from "./chart.js";
import { card, html, paragraph, plainTable } from "./dom.js";
import { genotypeCharts } from "./genotypes.js";
import { locusChart } from "./locus.js";
import { signalCard, signalLayers, signalsOf } from "./signals.js";
import { unpackSketch } from "./sketch.js";

const OPTIONS = { context: "--context", population: "--population", variant_type: "--variant-type" };
const COMPARED = ["result", "variant_id", "slope", "mlog10p", "mlog10p_beta", "mlog10q"];
const shellWord = (word) => (/^[\w.,:+@%/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function heading(gene) {
  const name =
    gene("gene_name") && gene("gene_name") !== gene("phenotype_id") ? `${gene("gene_name")} · ` : "";
  const where = [
    gene("group_id") && `group ${gene("group_id")}`,
    gene("context"),
    gene("population"),
    gene("variant_type") === "cnv" && "CNVs",
  ];
  return name + gene("phenotype_id") + (where.some(Boolean) ? ` (${where.filter(Boolean).join(", ")})` : "");
}

function sentence(gene, { slopeName, reasons }) {
  // A hyphen in an exponent would let the line break there.
  const p = (name) => gene(name).replace("-", "−");
  const reason = reasons[gene("result")];
  if (!gene("variant_id")) return `Not tested: ${reason ?? gene("result")}.`;
  const allele =
    gene("effect_allele") && gene("effect_allele").length <= 12 ? ` for allele ${gene("effect_allele")}` : "";
  const q = gene("mlog10q") && `, q = ${p("mlog10q")}`;
  const model = gene("best_model");
  return [
    `${gene("variant_id")} has ${slopeName} ${gene("slope")}${allele} (standard error ${gene("slope_se")}), partial r² ${gene("r2")} and p = ${p("mlog10p")}.`,
    gene("mlog10p_beta") &&
      `Gene-level p = ${p("mlog10p_beta")}${q}: ${gene("result") === "eGene" ? "an eGene" : gene("result")}.`,
    reason && `It has no gene-level test: ${reason}.`,
    model && model !== "additive" && `The ${model} model fits better than the additive one.`,
    gene("peak") === "flank" &&
      "The window holds only the flank of a stronger QTL further along the chromosome.",
    gene("heterogeneity") && `Difference between populations: p = ${p("heterogeneity")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function plotCommand(gene) {
  const options = Object.keys(OPTIONS)
    .filter(gene)
    .map((name) => `${OPTIONS[name]}=${shellWord(gene(name))}`);
  const [id, rest] = [shellWord(gene("phenotype_id")), [...options, "-o gene.png"].join(" ")];
  return id.startsWith("-") ? `locusfit plot ${rest} -- . ${id}` : `locusfit plot . ${id} ${rest}`;
}

export class GeneDetails {
  constructor(browser) {
    const { sketches, related, settings } = browser.spec.genes;
    Object.assign(this, { browser, cells: browser.cells, sketches, settings, reach: settings.reach });
    this.related = Object.fromEntries(
      Object.entries(related).map(([name, columns]) => [name, new Cells(columns)]),
    );
    this.variantTables = [this.related.signals, this.related.sets].filter(Boolean);
  }

  has(row) {
    return row in this.sketches;
  }

  show(row) {
    const gene = (name) => this.cells.text(name, row);
    const signals = signalsOf(this.related, row);
    const blocks = [
      paragraph(sentence(gene, this.settings)),
      ...(this.has(row) ? this.charts(row, gene, signals) : []),
      signalCard(this.related, signals),
      this.otherRows(row),
      ...Object.entries(this.settings.effectTables).map(([name, title]) => this.effects(name, title, row)),
    ];
    if (gene("variant_id")) {
      const why = this.has(row) ? this.settings.aboutBoxes : this.settings.withoutPlots;
      blocks.push(
        paragraph(`${why} To draw every variant and sample, run this in the result's folder:`, "note"),
      );
      blocks.push(paragraph(plotCommand(gene), "code"));
    }
    return { title: heading(gene), blocks: blocks.filter(Boolean) };
  }

  charts(row, gene, signals) {
    const sketch = unpackSketch(this.sketches[row]);
    const bounds = this.settings.cis
      ? ["phenotype_start", "phenotype_end"].map((name) => this.cells.value(name, row))
      : [];
    const marks = signalLayers(this.related, signals, sketch.top);
    return [
      locusChart(sketch, gene, bounds, marks, this.settings),
      ...genotypeCharts(sketch.groups, gene, this.settings),
    ].map(chartBlock);
  }

  // The gene in each context, population and variant type, with a link to each.
  otherRows(row) {
    const { browser, cells } = this;
    const { keys } = browser.spec;
    const rows = browser.namesakes(row).sort((a, b) => browser.which(a).localeCompare(browser.which(b)));
    if (rows.length < 2) return null;
    const names = COMPARED.filter((name) => cells.has(name) && !cells.columns.get(name).hidden);
    const lines = rows.map((other) => {
      const label = keys.map((name) => cells.text(name, other)).join(", ");
      const link = html("a", { href: browser.address.linkWith(browser.naming(other)) }, label);
      return [
        other === row ? html("b", { "aria-current": "true" }, label) : link,
        ...names.map((name) => cells.text(name, other)),
      ];
    });
    const kinds = keys.map((name) => cells.title(name));
    const header = [kinds.join(", "), ...names.map((name) => cells.title(name))];
    return card(
      `This gene by ${kinds.join(" and ").toLowerCase()}, each with its own lead`,
      "namesakes",
      plainTable(header, lines, 3),
    );
  }

  // The table of contexts belongs to the whole gene, so only one of its rows holds it.
  effects(kind, title, row) {
    const table = this.related[kind];
    const holders = kind === "contexts" ? this.browser.namesakes(row) : [row];
    const rows = holders.flatMap((holder) => table.rowsWith("row", holder));
    const names = [...table.columns.keys()].filter((name) => name !== "row");
    const lines = rows.map((k) => names.map((name) => table.text(name, k) || "–"));
    return rows.length
      ? card(
          title,
          "effects",
          plainTable(
            names.map((name) => table.title(name)),
            lines,
          ),
        )
      : null;
  }
}
