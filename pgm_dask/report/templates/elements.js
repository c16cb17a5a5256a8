// The model's data, and elements made from it. Text enters the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const SCALE = 10000; // shares arrive as whole numbers

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");

function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share > 0.9995 && share < 1 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter((child) => child !== null));
  return made;
}

const variableButton = (index) => element("button", { class: "name", "data-variable": index }, data.variables[index].name);

function onClick(attribute, act) {
  document.addEventListener("click", (event) => {
    const clicked = event.target.closest(`[${attribute}]`);
    if (clicked) act(Number(clicked.getAttribute(attribute)), clicked);
  });
}
