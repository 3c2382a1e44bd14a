// Finds the rows that a query names: by ID, name, variant or place, singly or as a list.
import { joinPlaces, parsePlace, rowsNear } from "./places.js";

export const EXACT = 0;
const [ELSEWHERE, PREFIX, INSIDE] = [1, 2, 3];
const NAMING = ["gene_name", "group_id"];
const unversioned = (id) => id.replace(/^(ens[a-z]*\d+)\.\d+$/, "$1");

export class Search {
  // `others` are tables whose `row` column leads to a row here, and whose `variant_id` is searched.
  constructor(cells, others = [], reach = 0) {
    Object.assign(this, { cells, others, reach });
  }

  // Built at the first search: for each column of text, its distinct values with their rows.
  get fields() {
    const field = (column, rank, rowOf) => {
      const rows = new Map();
      const keys = column.levels.map((level) => level.toLowerCase());
      for (const [place, level] of column.values.entries()) {
        if (!rows.has(keys[level])) rows.set(keys[level], []);
        rows.get(keys[level]).push(rowOf(place));
      }
      for (const key of rank === EXACT ? keys : []) {
        if (!rows.has(unversioned(key))) rows.set(unversioned(key), rows.get(key));
      }
      return { rank, rows };
    };
    this.built ??= [
      ...[...this.cells.columns.values()]
        .filter((column) => column.kind === "text" && (!column.hidden || NAMING.includes(column.name)))
        .map((column, k) =>
          field(column, !k || NAMING.includes(column.name) ? EXACT : ELSEWHERE, (row) => row),
        ),
      ...this.others.map((other) =>
        field(other.columns.get("variant_id"), ELSEWHERE, (k) => other.value("row", k)),
      ),
    ];
    return this.built;
  }

  // Each of the following gives a Map from row to rank, the best being the lowest.
  named(term) {
    const found = new Map();
    for (const { rank, rows } of this.fields) {
      for (const row of rows.get(term) ?? rows.get(unversioned(term)) ?? []) {
        found.set(row, Math.min(rank, found.get(row) ?? rank));
      }
    }
    const place = found.size ? null : parsePlace(term);
    for (const [row, distance] of place ? rowsNear(this.cells, place, this.reach) : []) {
      found.set(row, ELSEWHERE + distance);
    }
    return found;
  }

  containing(term) {
    const found = this.named(term);
    if (found.size && parsePlace(term)) return found;
    for (const field of this.fields) {
      for (const [key, rows] of field.rows) {
        const at = key.indexOf(term);
        const rank = at === 0 && field.rank === EXACT ? PREFIX : INSIDE;
        for (const row of at < 0 ? [] : rows) found.set(row, Math.min(rank, found.get(row) ?? rank));
      }
    }
    return found;
  }

  // The query as one phrase; or else as a list of whole names, of which some may be `missing`; or
  // else as words that a row must all contain.
  find(query) {
    const text = joinPlaces(query.trim());
    const phrase = this.containing(text.toLowerCase());
    if (phrase.size) return { ranks: phrase, missing: [] };
    const terms = [...new Set(text.split(/[\s,;"']+/).filter(Boolean))];
    const found = terms.map((term) => this.named(term.toLowerCase()));
    if (found.some((rows) => rows.size)) {
      const ranks = new Map(found.flatMap((rows) => [...rows.keys()].map((row) => [row, ELSEWHERE])));
      return { ranks, missing: terms.filter((_, k) => !found[k].size) };
    }
    let ranks = null;
    for (const term of terms) {
      const own = this.containing(term.toLowerCase());
      ranks = ranks ? new Map([...ranks].filter(([row]) => own.has(row))) : own;
      if (!ranks.size) break;
    }
    return { ranks: ranks ?? new Map(), missing: [] };
  }
}
