// Making and redrawing elements. Users' text only ever reaches the page as text nodes.

const FOCUSABLE = "a, button, input, select, summary";
const drawn = new WeakMap();

export const byId = (id) => document.getElementById(id);

// An attribute that starts with "on" is a listener. Null and false are left out, as attributes and as children.
export function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  setChildren(node, children);
  return node;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

export function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(isPresent));
}

// Users' words within a sentence, so that right-to-left ones don't reorder it.
export const isolated = (text) => element("bdi", { dir: "auto" }, text);

// A long name may then break after an underscore, rather than within a word.
export const breakable = (name) => name.split(/(?<=_)/).map((part) => [part, element("wbr")]);

export const quiet = (...children) => element("span", { class: "quiet" }, children);

export const keyCap = (key) => element("kbd", {}, key);

export function button(content, onclick, attributes = {}) {
  return element("button", { type: "button", onclick, ...attributes }, content);
}

// Redraws only if `content` has changed, so that polling keeps scroll positions and selections. The focus keeps its place.
export function draw(node, content, makeChildren) {
  const description = JSON.stringify(content);
  if (drawn.get(node) === description) return false;
  const focused = [...node.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  setChildren(node, makeChildren());
  drawn.set(node, description);
  if (focused >= 0) {
    const controls = [...node.querySelectorAll(FOCUSABLE)];
    (controls[focused] ?? controls.at(-1))?.focus({ preventScroll: true });
  }
  return true;
}

// A live region would be read out again if it were given the same text.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function table(headings, rows) {
  const head = element(
    "tr",
    {},
    headings.map((text) => element("th", { scope: "col" }, text)),
  );
  const body = rows.map((cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element("td", {}, cell)),
    ),
  );
  return element("table", {}, element("thead", {}, head), element("tbody", {}, body));
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
