// A distribution as bars, perhaps in front of another. They are plain elements, which are quick and can take the focus.
function bars(frame, tag = "div") {
  const { labels, upright, ticks } = frame;
  const items = labels.map((label, place) => {
    const track = element("span", { class: "track" }, element("i", { class: "overall" }), element("i", { class: "own" }), !upright && element("i", { class: "dot" }));
    const parts = upright ? [track] : [element("bdi", {}, label), track, element("span", { class: "share" }), element("small", {})];
    return element(tag, { class: ticks && place > ticks.length ? "bar none" : "bar", ...(tag === "div" && { role: "img" }) }, ...parts);
  });
  const chart = element("div", { class: `chart ${upright ? "upright" : "level"}` }, element("div", { class: "bars" }, items), upright && axis(frame));

  function show({ shares, overall, observed }) {
    const top = upright ? Math.max(...shares, ...(overall ?? []), 1) : SCALE;
    items.forEach((item, place) => {
      item.style.cssText = `--own: ${shares[place] / top}; --overall: ${(overall?.[place] ?? 0) / top}`;
      item.title = `${labels[place]}: ${percent(shares[place] / SCALE)}${overall ? `, against ${percent(overall[place] / SCALE)} overall` : ""}`;
      if (observed) item.title += `; observed ${percent(observed[place] / SCALE)}`;
      item.ariaLabel = item.title;
      if (upright) return;
      item.querySelector(".dot").hidden = !observed;
      item.style.setProperty("--observed-share", (observed?.[place] ?? 0) / top);
      item.children[2].textContent = percent(shares[place] / SCALE);
      item.children[3].textContent = overall ? percent(overall[place] / SCALE) : "";
    });
    chart.classList.toggle("compared", Boolean(overall));
  }
  show(frame);
  return { chart, items, show };
}

// A number's ticks stand between its bars, and a label's under them. Only as many as fit a card are written.
function axis({ labels, ticks }) {
  const [texts, offset] = ticks ? [ticks, 1] : [labels, 0.5];
  const longest = Math.max(...texts.map((text) => text.length));
  const every = Math.ceil((labels.length * (longest + 3)) / 36);
  const marks = texts.map((text, place) => [text, (place + offset) / labels.length]).filter((_, place) => (place + Math.floor(offset)) % every === 0);
  const end = labels.length > (ticks?.length ?? Infinity) + 1 ? 0.84 : 1; // room for None
  const fitting = marks.filter(([text, at]) => Math.min(at, end - at) > (text.length - 2) / 80);
  const shown = fitting.length ? fitting : [[texts[texts.length >> 1], ((texts.length >> 1) + offset) / labels.length]];
  const mark = ([text, at]) => element("span", { style: `left: ${100 * at}%` }, text);
  return element("div", { class: "axis", "aria-hidden": true }, shown.map(mark), end < 1 && element("span", { class: "last" }, "None"));
}

const meanAgainst = ({ mean, overall_mean: overall }) => (mean ? ["mean ", element("b", {}, mean), overall && overall !== mean && `, overall ${overall}`] : []);

const card = (variable, remark, ...body) =>
  element("div", { class: "card" }, element("h4", {}, variableButton(variable), element("small", {}, remark)), ...body);
