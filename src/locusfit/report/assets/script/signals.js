// A gene's independent signals and credible sets: as a table, and as marks for its locus plot.
import { counted } from "./cells.js";
import { card, html, paragraph, plainTable } from "./dom.js";

const SIGNAL_COLOURS = ["green", "purple", "black", "blue", "orange", "vermilion"];

// An entry for each signal, with the set that holds its variant, and then for each other set.
export function signalsOf({ signals, sets }, row) {
  const bySet = new Map();
  for (const member of sets?.rowsWith("row", row) ?? []) {
    const id = sets.value("cs_id", member);
    bySet.set(id, [...(bySet.get(id) ?? []), member]);
  }
  const entries = (signals?.rowsWith("row", row) ?? []).map((signal) => ({
    signal,
    set: signals.value("cs_id", signal),
  }));
  const held = new Set(entries.map((entry) => entry.set));
  for (const set of bySet.keys()) if (!held.has(set)) entries.push({ signal: null, set });
  return entries.map((entry, k) => ({
    ...entry,
    members: bySet.get(entry.set) ?? [],
    colour:
      SIGNAL_COLOURS[
        (entry.set === null ? k : entries.findIndex(({ set }) => set === entry.set)) % SIGNAL_COLOURS.length
      ],
  }));
}

const withSets = (entries) =>
  entries.filter(
    (entry, k) => entry.members.length && entries.findIndex(({ set }) => set === entry.set) === k,
  );

// `top` is the lead's height, which stands in for a p-value too small for the table of sets.
export function signalLayers({ signals, sets }, entries, top) {
  const layers = withSets(entries).map(({ set, members, colour }) => ({
    kind: "points",
    marker: "ring",
    size: 5.6,
    colour,
    label: `Credible set ${set}`,
    x: members.map((k) => sets.value("pos", k) / 1e6),
    y: members.map((k) => Math.min(sets.value("mlog10p", k), top)),
    names: members.map(
      (k) => `${sets.text("variant_id", k)}\nCredible set ${set}, PIP ${sets.text("pip", k)}`,
    ),
  }));
  const pinned = entries.filter((entry) => entry.signal !== null);
  if (pinned.length < 2) return layers;
  const pins = {
    kind: "pins",
    colour: "grey",
    label: "Signal",
    x: pinned.map(({ signal }) => signals.value("pos", signal) / 1e6),
    names: pinned.map(({ signal }) => signals.text("rank", signal)),
    colours: pinned.map(({ colour }) => colour),
  };
  return [pins, ...layers];
}

function swatch(style, colour, text) {
  const mark = html("span", { class: style }, text);
  mark.style.setProperty("--mark", `var(--${colour})`);
  return mark;
}

function memberList(sets, { set, members, colour }) {
  const size = sets.value("cs_size", members[0]);
  const names = ["variant_id", "pos", "pip", "mlog10p"];
  const title = `Credible set ${set}: ${counted(size, "variant")}`;
  const rows = members.map((k) => names.map((name) => sets.text(name, k)));
  const rest = `These are the ${members.length} likeliest. credible_sets.tsv has them all.`;
  return html(
    "details",
    {},
    html("summary", {}, swatch("ring", colour, title)),
    plainTable(
      names.map((name) => sets.title(name)),
      rows,
    ),
    members.length < size ? paragraph(rest, "note") : null,
  );
}

export function signalCard({ signals, sets }, entries) {
  if (!entries.length) return null;
  const names = signals
    ? [...signals.columns.keys()].filter((name) => !["row", "rank", "cs_id"].includes(name))
    : [];
  const header = [
    ...(signals ? ["Signal", ...names.map((name) => signals.title(name))] : []),
    ...(sets ? ["Credible set", "Variants", "Likeliest", "PIP"] : []),
  ];
  const rows = entries.map(({ signal, set, members: [best], colour }) => {
    const ofSignal =
      signal === null
        ? ["–", ...names.map(() => "")]
        : [
            swatch("badge", colour, signals.text("rank", signal)),
            ...names.map((name) => signals.text(name, signal)),
          ];
    const ofSet =
      best === undefined
        ? [set === null ? "none" : String(set), "", "", ""]
        : [
            swatch("ring", colour, String(set)),
            ...["cs_size", "variant_id", "pip"].map((name) => sets.text(name, best)),
          ];
    return [...(signals ? ofSignal : []), ...(sets ? ofSet : [])];
  });
  const notes = [
    signals && "A signal's slope and p are given the other signals; the plot shows each variant on its own.",
    signals &&
      sets &&
      "The two methods are separate, so a signal stands beside a set only if its variant is in it.",
    sets && "PIP is the probability that a variant is causal.",
  ];
  const title = [signals && "Independent signals", sets && "credible sets"].filter(Boolean).join(" and ");
  return card(
    title[0].toUpperCase() + title.slice(1),
    "wide signals",
    plainTable(header, rows, signals ? 2 : 1),
    ...withSets(entries).map((entry) => memberList(sets, entry)),
    paragraph(notes.filter(Boolean).join(" "), "note"),
  );
}
