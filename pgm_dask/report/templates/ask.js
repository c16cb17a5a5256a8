// Questions, on a page that `pgm-dask serve` sends. The server does all inference; the address holds the question.
const CARDS_AT_ONCE = 80;
const MOST_MOVED = 6;
const OPERATOR = /^\s*(==|!=|<=|>=|=|<|>|~)|^\s+(in|not in)\s/;

let question = []; // of {text, kind}, where the kind is "given" or "do"
let answer = null; // to that question, unless it was refused
let turn = Promise.resolve();
const cards = new Set();
let stale = []; // cards that still show an earlier answer

// The variable of a condition, as the server reads it: the longest name that an operator follows.
const owner = (text) =>
  data.variables.filter(({ key }) => text.startsWith(key) && OPERATOR.test(text.slice(key.length))).sort((a, b) => b.key.length - a.key.length)[0]?.index;
const conditionsOn = (index, among = question) => among.filter((condition) => condition.variable === index);
const condition = (text, kind = "given") => ({ text, kind, variable: owner(text) });
const inAddress = () => [...new URLSearchParams(location.search)].filter(([kind]) => kind === "given" || kind === "do").map(([kind, text]) => condition(text, kind));

// The question with these conditions in place of a variable's own. An intervention stays one.
function replaced(index, ...texts) {
  const kind = conditionsOn(index)[0]?.kind;
  return [...question.filter(({ variable }) => variable !== index), ...texts.map((text) => condition(data.variables[index].key + text, kind))];
}

async function fetched(conditions) {
  const texts = (wanted) => conditions.filter(({ kind }) => kind === wanted).map(({ text }) => text);
  try {
    const response = await fetch("distributions", { method: "POST", body: JSON.stringify({ given: texts("given"), do: texts("do") }) });
    return await response.json();
  } catch {
    return { error: "The server does not answer. Is pgm-dask serve still running?" };
  }
}

// Edits take turns, so each starts from the question that the one before left. One that is refused changes nothing,
// unless the question that it would leave standing has no answer either.
function ask(edit, { fromAddress = false } = {}) {
  return (turn = turn.then(async () => {
    const wanted = edit();
    byId("ask").ariaBusy = true;
    const found = await fetched(wanted);
    byId("ask").ariaBusy = false;
    const stands = !found.error || fromAddress || !answer;
    if (stands) [question, answer] = [wanted, found.error ? null : found];
    if (stands && !fromAddress) history.pushState(null, "", `?${new URLSearchParams(wanted.map(({ kind, text }) => [kind, text]))}`.replace(/\?$/, location.pathname));
    if (found.version && found.version !== data.version) return location.reload(); // a new model was published
    showAnswer(found.error && (stands ? found.error : `Not applied. ${found.error}`));
    return found.error;
  }));
}

function chip(own) {
  const { text, kind, variable } = own;
  const flipped = () => question.map((other) => (other.variable === variable ? { ...other, kind: kind === "do" ? "given" : "do" } : other));
  const flip = { class: "kind", "aria-pressed": kind === "do", "aria-label": `Intervene: ${text}`, title: "Switch between observing this and setting it by intervention" };
  return element(
    "span",
    { class: `condition ${kind}` },
    element("bdi", {}, text),
    data.can_do && element("button", { ...flip, onclick: () => ask(flipped) }, kind === "do" ? "intervention" : "evidence"),
    element("button", { class: "remove", "aria-label": `Remove ${text}`, onclick: () => ask(() => question.filter((other) => other.text !== text)) }, "×"),
  );
}

function chanceOfEvidence() {
  const { probability } = answer;
  if (!question.some(({ kind }) => kind === "given")) return [];
  if (probability === null) return ["This evidence has no probability of its own, as it holds a likelihood or one exact value of a continuous variable."];
  const rows = data.rows && question.every(({ kind }) => kind === "given") && Math.round(probability * data.rows);
  const odds = probability < 1e-9 ? probability.toExponential(1) : `1 in ${count(Number((1 / probability).toPrecision(2)))}`;
  const figure = element("b", { id: "probability" }, probability < 0.001 ? odds : percent(probability));
  return ["Probability of the evidence: ", figure, rows ? `, or about ${count(rows)} in ${count(data.rows)} rows by the model.` : ""];
}

// The target's card may be far from the one that was clicked, so its figure stays in view with the question.
function targetFigure() {
  if (!answer.outcome || !question.length || conditionsOn(data.target).length) return [];
  const [value, overall] = answer.outcome.values.map((own) => (typeof own === "number" ? percent(own / SCALE) : own));
  return value ? [element("bdi", {}, answer.outcome.name), ": ", element("b", {}, value), `, overall ${overall}.`] : [];
}

function mostMoved() {
  const moved = (index) => answer.variables[index].moved;
  const free = data.order.filter((index) => !conditionsOn(index).length && moved(index) >= 0.01);
  const first = free.sort((a, b) => moved(b) - moved(a)).slice(0, MOST_MOVED);
  return first.length ? ["Moved most: ", ...first.flatMap((index, place) => [place ? ", " : "", variableButton(index)])] : [];
}

function showAnswer(error) {
  const focused = [...byId("conditions").querySelectorAll("button")].indexOf(document.activeElement);
  const hadFocus = focused >= 0 || document.activeElement === byId("clear");
  refill(byId("conditions"), question.map(chip));
  byId("clear").hidden = !question.length;
  if (hadFocus) (byId("conditions").querySelectorAll("button")[focused] ?? byId("condition")).focus();
  const causal = question.some(({ kind }) => kind === "do") && "An intervention shows an effect only if the arrows are causes, which data alone cannot show.";
  const notices = present([answer?.warnings ?? [], causal]).map((text) => element("p", { class: "notice" }, text));
  refill(byId("remarks"), error && element("p", { class: "notice error", role: "alert" }, error), notices);
  refill(byId("outcome"), answer && targetFigure());
  refill(byId("chance"), answer && chanceOfEvidence());
  refill(byId("nearest"), answer?.nearest && ["● Observed in the nearest range that was counted: ", element("bdi", {}, answer.nearest)]);
  refill(byId("moved"), answer && mostMoved());
  for (const own of cards) own.holder.isConnected ? (own.refusal.textContent = "") : cards.delete(own);
  const distances = [...cards].map((own) => [own, Math.abs(own.holder.getBoundingClientRect().top)]);
  stale = distances.sort(([, a], [, b]) => a - b).map(([own]) => own);
  updateCards(stale);
}

// The nearest first, and a batch a frame, so that a thousand cards do not block the page. A later answer takes over.
function updateCards(waiting) {
  if (waiting !== stale) return;
  for (const own of waiting.splice(0, CARDS_AT_ONCE)) own.update();
  if (waiting.length) requestAnimationFrame(() => setTimeout(updateCards, 0, waiting));
}

const quoted = (value) => (/[",]|^\s|^$/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);

// What follows the name in the condition for the bars from `first` to `last`.
function spanning({ values, cuts }, first, last) {
  if (values) return first === last ? `=${values[first]}` : `={${values.slice(first, last + 1).map(quoted)}}`;
  if (first > cuts.length) return "=null";
  const [low, high] = [cuts[first - 1], cuts[last]];
  return low && high ? ` in [${low}, ${high})` : high ? `<${high}` : `>=${low ?? cuts[0]}`;
}

// Lists the labels that a card has no bar for. The list is made when it is first needed, and a pick from it asks at once.
function offer(input, index, submit) {
  const id = `choices-${index}`;
  input.setAttribute("list", id);
  input.addEventListener("focus", () => byId(id) ?? document.body.append(element("datalist", { id }, data.choices[index].map((value) => element("option", { value })))));
  input.addEventListener("input", ({ inputType }) => {
    if ((inputType ?? "insertReplacementText") === "insertReplacementText" && data.choices[index].includes(input.value)) submit();
  });
}

function askingCard(index) {
  const { name, key, kind, chart: frame } = data.variables[index];
  const choices = data.choices[index];
  const hint = frame.values ? `${choices.length ? "Pick or type" : "Type"} a value` : `Type a value, >=${frame.cuts[frame.cuts.length >> 1]} or a..b`;
  const [input, refusal] = [element("input", { placeholder: hint, enterkeyhint: "go", autocapitalize: "off", "aria-label": `Condition on ${name}` }), element("p", { class: "refusal" })];
  const entry = element("div", { class: "entry" }, input);
  const place = element("div", {});
  const counted = element("p", { class: "counted" });
  const holder = card(index, "", place, counted, entry, refusal);
  let [shown, drawn, anchor] = [frame, null, null];

  const own = () => conditionsOn(index).map(({ text }) => text.slice(key.length));
  const pressed = () => (own().length && answer ? [...drawn.items.keys()].filter((bar) => answer.variables[index].shares[bar]) : []);
  const set = (texts) => ask(() => replaced(index, ...texts())).then((error) => (refusal.textContent = error ?? ""));
  const setSpan = (a, b) => {
    const whole = !shown.values && Math.min(a, b) === 0 && Math.max(a, b) >= shown.cuts.length;
    const text = spanning(shown, Math.min(a, b), Math.max(a, b));
    set(() => (whole || own().join() === text ? [] : [text]));
  };

  function click(bar, { shiftKey, ctrlKey, metaKey }) {
    const widens = shiftKey || ctrlKey || metaKey;
    if (shown.values && bar >= shown.values.length) return input.focus(); // the other labels, which must be typed
    if (widens && shown.values && !shown.upright) {
      const value = shown.values[bar];
      return set(() => {
        const values = shown.values.filter((other, one) => pressed().includes(one) !== (other === value));
        return values.length ? [values.length > 1 ? `={${values.map(quoted)}}` : `=${values[0]}`] : [];
      });
    }
    if (!widens || anchor === null) anchor = bar;
    setSpan(anchor, bar);
  }

  function draw() {
    const focused = drawn?.items.includes(document.activeElement) && document.activeElement.value;
    drawn = bars(shown, "button");
    drawn.items.forEach((item, bar) => {
      item.value = shown.labels[bar];
      item.addEventListener("click", (event) => click(bar, event));
    });
    let from = -1; // a drag across bars asks about their range
    const barAt = ({ target }) => drawn.items.indexOf(target.closest(".bar"));
    drawn.chart.addEventListener("mousedown", (event) => (from = barAt(event)));
    drawn.chart.addEventListener("mouseleave", () => (from = -1));
    drawn.chart.addEventListener("mouseup", (event) => from >= 0 && barAt(event) >= 0 && barAt(event) !== from && setSpan((anchor = from), barAt(event)));
    oneTabStop(drawn.chart, drawn.items);
    refill(place, drawn.chart);
    drawn.items.find(({ value }) => value === focused)?.focus();
  }

  function update() {
    const found = answer?.variables[index] ?? { shares: frame.shares.map(() => 0) };
    const before = shown.labels.join("\n");
    shown = { ...frame, ...found, overall: question.length ? found.overall : undefined };
    if (!drawn || shown.labels.join("\n") !== before) draw();
    drawn.show(shown);
    const chosen = pressed();
    drawn.items.forEach((item, bar) => (item.ariaPressed = chosen.includes(bar)));
    holder.className = `card ${conditionsOn(index)[0]?.kind ?? ""} ${answer ? "" : "unanswered"}`;
    refill(holder.querySelector("h4 small"), meanAgainst(found));
    const rows = found.rows && `${found.observed_mean ? `● mean ${found.observed_mean}` : "● observed"} in ${count(found.rows)} row${found.rows > 1 ? "s" : ""}`;
    const fit = found.misfit ? "misses the rows" : found.doubt && "may miss the rows";
    refill(counted, found.rows > 0 && element("span", {}, rows), fit && element("span", { class: "missed" }, fit));
    if (document.activeElement !== input) input.value = own().join(" ").replace(/^=|^ /, "");
  }

  function submit() {
    const text = input.value.trim();
    const isValue = shown.values?.includes(text) || choices.includes(text) || (kind === "categorical" && /^(not )?in /.test(text)) || !OPERATOR.test(` ${text}`);
    set(() => (text ? [isValue ? `=${text}` : text.replace(/^(?=\w)/, " ")] : []));
  }

  input.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && submit());
  if (choices.length) offer(input, index, submit);
  update();
  cards.add({ holder, refusal, update });
  return holder;
}

byId("asking").addEventListener("submit", async (event) => {
  event.preventDefault();
  const typed = byId("condition").value;
  if (!typed.trim()) return;
  if (!/[=<>~]|\sin\s/.test(typed)) return showAnswer(`Write a variable, a sign and a value, such as ${data.example}.`);
  const { text, variable } = condition(owner(typed) === undefined ? typed.trim() : typed);
  // A bound joins one from the other side; anything else takes the place of what was said of its variable.
  const side = (words) => words.slice(data.variables[variable].key.length).trim()[0];
  const kept = () => conditionsOn(variable).filter((other) => ["<>", "><"].includes(side(other.text) + side(text)));
  const ends = () => [...kept(), { text }].map((one) => one.text.slice(data.variables[variable].key.length));
  const error = await ask(() => (variable === undefined ? [...question, condition(text)] : replaced(variable, ...ends())));
  if (!error && byId("condition").value === typed) byId("condition").value = "";
});
byId("clear").addEventListener("click", () => ask(() => []));
addEventListener("popstate", () => JSON.stringify(inAddress()) !== JSON.stringify(question) && ask(inAddress, { fromAddress: true }));
panel.first = (index) => [element("h3", {}, "Under the question"), askingCard(index)];

ask(inAddress, { fromAddress: true }).then(() => {
  const asked = question.map(({ variable }) => variable).filter((index) => data.order.indexOf(index) >= CARDS_AT_ONCE);
  byId("answers").after(inBatches(byId("answers"), [...new Set([...asked, ...data.order])], askingCard, CARDS_AT_ONCE, "variables"));
});
