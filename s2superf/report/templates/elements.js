// Elements are built from text, and never from markup, since names are the user's.
const byId = id => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function offer(select, choices, chosen) {
  select.replaceChildren(...choices.map(([value, text]) => element("option", { value }, text)));
  select.value = chosen;
}

const address = path => path.split("/").map(encodeURIComponent).join("/");
const fixed = (value, digits = 2) => value == null ? "–" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, "");
const signed = value => (value >= 0.005 ? "+" : "") + fixed(value);
const percent = share => share > 0 && share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`;
const plural = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
