// The panel that shows one variable. A network adds to it through `panel`.
const panel = { details: () => [], changed: () => {} };

function showVariable(index) {
  const { name, kind, nulls, summary, chart: own } = data.variables[index];
  refill(
    byId("variable"),
    element("h2", {}, name),
    element("p", {}, `${kind}; ${summary}${nulls ? `; null in ${percent(nulls)} of rows` : ""}`),
    element("h3", {}, "Distribution in the training rows"),
    bars(own, [shares(own.shares)], own.upright ? 160 : 36 + 19 * own.labels.length, ".1~%"),
    panel.details(index),
  );
  byId("panel").hidden = false;
  byId("panel").scrollTop = 0;
  panel.changed(index);
}

function closePanel() {
  byId("panel").hidden = true;
  panel.changed(null);
}

onClick("data-variable", showVariable);
byId("close").addEventListener("click", closePanel);
document.addEventListener("keydown", (event) => event.key === "Escape" && closePanel());
byId("find").addEventListener("change", ({ target: { value } }) => {
  const find = (matches) => data.variables.find(({ name }) => matches(name));
  const found = find((name) => name === value) ?? find((name) => name.toLowerCase().includes(value.toLowerCase()));
  if (!value || !found) return;
  showVariable(found.index);
  byId("canvas")?.scrollIntoView({ block: "nearest" });
});
