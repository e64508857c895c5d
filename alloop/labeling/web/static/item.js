// An item as a person reads it: its picture, text or fields, and apart from them its context.

import { address } from "./api.js";
import { button, element, isolated } from "./dom.js";
import { markedNode } from "./marks.js";
import { zoom } from "./zoom.js";

const SMALL_SIDE = 128; // pixels; a smaller picture is enlarged without smoothing

// `text` takes the place of its fields.
export function itemNodes(view, text = null) {
  const fields = text ?? (view.pieces ? markedNode(view, view.label) : fieldsNode(view.fields));
  return [view.picture && pictureNode(view), fields, contextNode(view.context ?? [])];
}

// The item that those in a list are like.
export function anchorNodes(view) {
  const body = element("div", { class: "item", tabindex: 0 }, itemNodes(view));
  return [element("h2", { class: "caption" }, "Like item ", isolated(view.id)), body];
}

export const itemName = (view) => ["Item ", isolated(view.id)];

function pictureNode(view) {
  const source = address("picture", { id: view.id, key: view.key });
  const image = element("img", { src: source, alt: `The picture of item ${view.id}`, class: "chequered" });
  const opener = button(image, () => zoom(view), {
    class: "picture",
    "aria-label": `Zoom in on the picture of item ${view.id}`,
  });
  image.addEventListener("load", () => {
    image.classList.toggle("tiny", Math.max(image.naturalWidth, image.naturalHeight) < SMALL_SIDE);
    image.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
    image.classList.add("loaded");
  });
  image.addEventListener("error", () => {
    const retry = button("The picture did not load. Try again", () => retry.replaceWith(pictureNode(view)), {
      class: "small",
    });
    opener.replaceWith(retry);
  });
  return opener;
}

export function fieldsNode(fields) {
  if (!fields.length) return null;
  if (fields.length === 1 && fields[0][0] === "text")
    return element("div", { class: "text prose", dir: "auto" }, fields[0][1]);
  return pairs(fields);
}

function contextNode(context) {
  if (!context.length) return null;
  return element(
    "div",
    { class: "context" },
    element("p", { class: "caption" }, "Context, which the model does not see"),
    pairs(context),
  );
}

function pairs(named) {
  const rows = named.map(([name, text]) => [
    element("dt", {}, isolated(name)),
    element("dd", { class: "prose", dir: "auto" }, text),
  ]);
  return element("dl", {}, rows);
}
