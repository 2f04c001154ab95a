// Elements are built from text, and never from markup, since names are the user's.
const byId = id => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

function offer(select, choices, chosen) {
  select.replaceChildren(...choices.map(([value, text]) => element("option", { value }, text)));
  select.value = chosen;
}

const address = path => path.split("/").map(encodeURIComponent).join("/");
const note = text => text && element("small", {}, text);
const paragraphs = texts => texts.filter(Boolean).map(text => element("p", {}, text));

const fixed = (value, digits = 2) => value == null ? "–" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, "");
const signed = value => (value >= 0.005 ? "+" : "") + fixed(value);
const plural = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

// Only all is 100%, and only nothing is 0%, so that a share and its rest agree.
const percent = share => `${share > 0 && share < 1 ? Math.min(99, Math.max(1, Math.round(100 * share))) : 100 * share}%`;
