// The page's state lives after the # of its address, so that reloading, Back and links all work.

const listeners = [];
const parameters = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function announce(cause) {
  for (const listener of listeners) listener(cause);
}

// Goes to a link within the page, as a new step in the history.
export function follow(link) {
  if (link !== location.hash) history.pushState(null, "", link);
  announce("link");
}

// One table's part of the address. Each table after the first has its number before every key.
export class Address {
  constructor(prefix) {
    this.prefix = prefix;
  }

  get(key) {
    return parameters().get(this.prefix + key) ?? "";
  }

  // An empty value removes its key.
  linkWith(changes) {
    const all = parameters();
    for (const [key, value] of Object.entries(changes)) {
      if (value === "") all.delete(this.prefix + key);
      else all.set(this.prefix + key, value);
    }
    return `#${all.toString().replaceAll("%3A", ":").replaceAll("%2C", ",")}`;
  }

  change(changes, asNewStep = true) {
    const link = this.linkWith(changes);
    if (link === (location.hash || "#")) return;
    if (asNewStep) history.pushState(null, "", link);
    else history.replaceState(null, "", link);
  }

  // `listener` is told the cause: "link", or "history" for Back, Forward and an edited address.
  watch(listener) {
    listeners.push(listener);
  }
}

addEventListener("popstate", () => announce("history"));

// A section's link only scrolls, since following it would wipe the state.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const section = document.getElementById(link.slice(1));
  if (!section) return follow(link);
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
});
