// Names the mark under the pointer, or the one that the arrow keys have reached.
import { html } from "./dom.js";

const REACH = 14;
const MARGIN = 6;
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };
const tip = html("div", { class: "tip", role: "tooltip", "aria-live": "polite", hidden: "" });
let anchor = null;

export function hideTip() {
  anchor = null;
  tip.hidden = true;
}

// Above its mark where there is room, and always within the screen.
function placeTip() {
  if (!anchor) return;
  const frame = anchor.plot.getBoundingClientRect();
  const [x, y] = [frame.left + anchor.mark.x, frame.top + anchor.mark.y];
  const { clientWidth, clientHeight } = document.documentElement;
  tip.hidden = y < 0 || y > clientHeight;
  const { offsetWidth: width, offsetHeight: height } = tip;
  tip.style.left = `${Math.max(MARGIN, Math.min(x - width / 2, clientWidth - width - MARGIN))}px`;
  tip.style.top = `${y - height - REACH < MARGIN ? y + REACH : y - height - REACH}px`;
}

function showTip(plot, mark) {
  plot.classList.toggle("linked", Boolean(mark?.link));
  if (!mark) return hideTip();
  anchor = { plot, mark };
  tip.textContent = mark.name;
  placeTip();
}

export function namedMarks(layers) {
  return layers
    .filter((layer) => layer.kind === "points" && layer.names)
    .flatMap(({ x, y, names, links }) =>
      names.map((name, k) => ({ name, x: x[k], y: y[k], link: links?.[k] })),
    )
    .filter((mark) => mark.name);
}

// `marksOf` gives the marks as they are now drawn. The last of two in one place is on top.
export function explainMarks(plot, marksOf, follow) {
  function nearest(event) {
    const frame = plot.getBoundingClientRect();
    let [best, reach] = [null, REACH];
    for (const mark of marksOf()) {
      const distance = Math.hypot(frame.left + mark.x - event.clientX, frame.top + mark.y - event.clientY);
      const lead = mark.link ? REACH / 2 : 0;
      if (distance - lead <= reach + 0.5) [best, reach] = [mark, Math.min(distance - lead, reach)];
    }
    return best;
  }
  plot.onpointermove = plot.onpointerdown = (event) => showTip(plot, nearest(event));
  plot.onpointerleave = (event) => event.pointerType === "touch" || hideTip();
  plot.onblur = hideTip;
  plot.onclick = () => anchor?.mark.link && follow(anchor.mark.link);
  plot.onkeydown = (event) => {
    if (event.key === "Escape") hideTip();
    if (event.key === "Enter") plot.click();
    if (!(event.key in STEPS)) return;
    event.preventDefault();
    const marks = marksOf().toSorted((a, b) => a.x - b.x);
    const highest = marks.reduce((best, mark) => (mark.y <= best.y ? mark : best), marks[0]);
    showTip(
      plot,
      anchor?.plot === plot
        ? marks.at((marks.indexOf(anchor.mark) + STEPS[event.key]) % marks.length)
        : highest,
    );
  };
}

document.body.append(tip);
addEventListener("scroll", placeTip, { passive: true });
