// Charts, by Plotly. It reads tags in any text, and takes labels for numbers or dates, so it is given neither.
const style = getComputedStyle(document.body);
const [INK, MUTED, MAIN] = ["--ink", "--muted", "--main"].map((name) => style.getPropertyValue(name));
const PALE = "#cfd6df";

const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function shortened(text, most) {
  const letters = [...text];
  return plain(letters.length > most ? letters.slice(0, most - 1).join("") + "…" : text);
}

function plot(holder, traces, layout) {
  const common = {
    font: { family: style.fontFamily, size: 11, color: MUTED },
    margin: { l: 4, r: 8, t: 6, b: 4 },
    hoverlabel: { bgcolor: INK, bordercolor: INK, font: { color: "#fff" } },
    showlegend: false,
    dragmode: false,
    minreducedheight: 16, // else a chart of two bars has no room for its axis
  };
  return Plotly.newPlot(holder, traces, { ...common, ...layout }, { displayModeBar: false, typesetMath: false });
}

// A chart is drawn when it scrolls into view, as a leaf may have a thousand, and follows its holder's width.
const waiting = new WeakMap();
const resizer = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    if (target.isConnected && contentRect.width) Plotly.relayout(target, { width: contentRect.width });
  }
});
const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) drawNow(target);
}, { rootMargin: "300px" });

function drawNow(holder) {
  watcher.unobserve(holder);
  waiting.get(holder)?.().then(() => resizer.observe(holder));
  waiting.delete(holder);
}
addEventListener("beforeprint", () => document.querySelectorAll(".chart").forEach(drawNow));

function chart(height, draw) {
  const holder = element("div", { class: "chart", style: `height: ${height}px` });
  waiting.set(holder, () => draw(holder));
  watcher.observe(holder);
  return holder;
}

function refill(parent, ...children) {
  for (const holder of parent.querySelectorAll(".chart")) {
    watcher.unobserve(holder);
    resizer.unobserve(holder);
    Plotly.purge(holder);
  }
  parent.replaceChildren(...children.flat().filter((child) => child !== null));
}

// Each series is {values, words, trace}. Bars stand at `places`, or else side by side under their labels.
function bars({ labels, places, upright, unit }, series, height, tickformat) {
  const at = places ?? labels.map((_, index) => index);
  const [along, across] = upright ? ["x", "y"] : ["y", "x"];
  const traces = series.map(({ values, words, trace }) => ({
    type: "bar",
    orientation: upright ? "v" : "h",
    [along]: at,
    [across]: values,
    hovertext: labels.map((label, index) => `${shortened(label, 60)}: ${plain(words[index])}`),
    hoverinfo: "text",
    marker: { color: MAIN },
    ...trace,
  }));
  const every = upright ? Math.ceil(labels.length / 10) : 1;
  const tickvals = at.filter((_, index) => index % every === 0);
  const ticks = places ? { title: { text: plain(unit) } } : { tickvals, ticktext: tickvals.map((i) => shortened(labels[i], 18)) };
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: "#edf0f4", ticklabelstandoff: 3, ticklabeloverflow: "allow" };
  return chart(height, (holder) =>
    plot(holder, traces, {
      height,
      barmode: "overlay",
      bargap: places ? 0.04 : 0.2,
      [`${along}axis`]: { ...axis, ...ticks, showgrid: false, autorange: upright || "reversed" },
      [`${across}axis`]: { ...axis, tickformat, nticks: 5 },
    }),
  );
}

function shares(packed, trace, suffix = "") {
  const values = packed.map((share) => share / SCALE);
  return { values, words: values.map((share) => percent(share) + suffix), trace };
}

const card = (variable, remark, drawn) =>
  element("div", { class: "card" }, element("h4", {}, variableButton(variable), element("small", {}, remark)), drawn);
