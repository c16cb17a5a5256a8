// The tree as blocks and as nested rules, and one leaf against the whole.
const { nodes, leaves, outcome } = data;
const OPEN_SPLITS = 12;
const children = nodes.parents.map(() => []);
nodes.parents.forEach((parent, node) => children[parent]?.push(node));

const isLeaf = (node) => !children[node].length;
const shareOf = (node) => percent(nodes.rows[node] / nodes.rows[0]);
const sizeOf = (node) => (isLeaf(node) ? `leaf ${nodes.leaf_ranges[node][0]}` : `${count(nodes.leaf_ranges[node][1] - nodes.leaf_ranges[node][0])} leaves`);

// A node's rules are made when it is first opened, so a tree of any size starts at once.
const elements = [];

function ruleElement(node) {
  const figures = [sizeOf(node), shareOf(node), ...(outcome ? [outcome.words[node]] : [])];
  const parts = [element("bdi", {}, nodes.conditions[node]), figures.map((text) => element("span", {}, text))];
  if (isLeaf(node)) return (elements[node] = element("div", { class: "node", "data-leaf": nodes.leaf_ranges[node][0] }, ...parts));
  const summary = element("summary", { class: "node" }, ...parts);
  summary.addEventListener("click", () => fill(node));
  return (elements[node] = element("details", {}, summary));
}

function fill(node) {
  if (!elements[children[node][0]]) elements[node].append(element("div", {}, children[node].map(ruleElement)));
}

function open(node) {
  const path = [];
  for (let above = node; above >= 0; above = nodes.parents[above]) path.unshift(above);
  for (const step of path.filter((step) => !isLeaf(step))) {
    fill(step);
    elements[step].open = true;
  }
}

function contrastCard({ variable, nats, labels, shares: inside, overall }) {
  const own = data.variables[variable].chart;
  const frame = { ...own, labels: labels ?? own.labels };
  const series = [
    shares(overall ?? own.shares, { marker: { color: PALE } }, " of all rows"),
    shares(inside, own.places ? { opacity: 0.7 } : { width: 0.42 }, " of the leaf"),
  ];
  return card(variable, `${nats.toFixed(2)} nats`, bars(frame, series, 150, ".1~%"));
}

function showLeaf(leaf) {
  const [node, contrasts] = [leaves.nodes[leaf], leaves.contrasts[leaf]];
  const swatch = (colour) => element("i", { class: "swatch", style: `background: ${colour}` });
  const which = contrasts.length < data.variables.length ? `The ${contrasts.length} variables that differ most.` : "Those that differ most come first.";
  refill(
    byId("leaf"),
    element("h3", {}, `Leaf ${leaf}: ${count(nodes.rows[node])} rows, ${shareOf(node)}${outcome ? `; ${outcome.name} is ${outcome.words[node]}` : ""}`),
    element("div", {}, leaves.rules[leaf].map((words) => element("span", { class: "chip", title: words }, words))),
    element("p", {}, swatch(MAIN), "This leaf against ", swatch(PALE), `all rows, with the divergence in nats. ${which}`),
    element("div", { class: "cards" }, contrasts.map(contrastCard)),
  );
  open(node);
  byId("rules").querySelector(".chosen")?.classList.remove("chosen");
  elements[node].classList.add("chosen");
  const [row, frame] = [elements[node], byId("rules")].map((shown) => shown.getBoundingClientRect());
  if (row.top < frame.top || row.bottom > frame.bottom) byId("rules").scrollBy(0, row.top - (frame.top + frame.bottom) / 2);
}

function drawIcicle(holder, height) {
  const facts = nodes.rows.map((_, node) => `${shareOf(node)}, ${sizeOf(node)}`);
  const hover = (words, node) => `${shortened(words, 90)}<br>${facts[node]}${outcome ? `<br>${shortened(outcome.name, 60)}: ${plain(outcome.words[node])}` : ""}`;
  // A few extreme leaves would leave every large block the same pale colour.
  const large = outcome?.values.filter((value, node) => value !== null && nodes.rows[node] >= nodes.rows[0] / 100);
  const colours = outcome
    ? { colors: outcome.values, cmin: Math.min(...large), cmax: Math.max(...large), colorscale: [[0, "#eef4fb"], [1, MAIN]] }
    : { colors: nodes.rows.map((_, node) => (isLeaf(node) ? "#b9d5f2" : "#e6edf5")) };
  const trace = {
    type: "icicle",
    ids: nodes.rows.map((_, node) => `n${node}`),
    parents: nodes.parents.map((parent) => (parent < 0 ? "" : `n${parent}`)),
    labels: nodes.conditions.map((words) => shortened(words, 30)),
    text: outcome ? outcome.words.map(plain) : facts,
    hovertext: nodes.conditions.map(hover),
    values: nodes.rows,
    branchvalues: "total",
    hoverinfo: "text",
    textposition: "middle center",
    textfont: { size: 12 },
    maxdepth: 7,
    sort: false,
    tiling: { orientation: "v", pad: 1 },
    leaf: { opacity: 1 },
    marker: { ...colours, line: { color: "#fff", width: 1 } },
  };
  const layout = { height, margin: { l: 0, r: 0, t: 24, b: 0 }, uniformtext: { minsize: 11, mode: "hide" } };
  return plot(holder, [trace], layout).then(() =>
    holder.on("plotly_icicleclick", ({ points: [{ pointNumber: node }] }) => {
      if (isLeaf(node)) showLeaf(nodes.leaf_ranges[node][0]);
      else open(node);
      return !isLeaf(node); // a leaf has nothing to zoom into
    }),
  );
}

const levels = nodes.parents.reduce((depths, parent) => (depths.push((depths[parent] ?? 0) + 1), depths), []).at(-1);
const icicleHeight = 24 + 44 * Math.min(levels, 7);
byId("icicle").append(chart(icicleHeight, (holder) => drawIcicle(holder, icicleHeight)));

const headings = ["rows", ...(outcome ? ["target"] : [])].map((text) => element("span", {}, text));
byId("rules").append(element("div", { class: "node heading" }, element("bdi", {}), headings), ruleElement(0));
const heaviestFirst = (among) => among.toSorted((a, b) => nodes.rows[b] - nodes.rows[a]);
heaviestFirst([...nodes.rows.keys()].filter((node) => !isLeaf(node))).slice(0, OPEN_SPLITS).forEach(open);

onClick("data-leaf", (leaf, clicked) => {
  showLeaf(leaf);
  if (!byId("rules").contains(clicked)) byId("leaf").scrollIntoView();
});
showLeaf(Number(document.querySelector("#extremes [data-leaf]")?.dataset.leaf ?? nodes.leaf_ranges[heaviestFirst(leaves.nodes)[0]][0]));
