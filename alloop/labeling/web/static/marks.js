// A text with its spans drawn in. Offsets count code points, as the server's do, and not JavaScript's units.

import { element } from "./dom.js";
import { classNames } from "./state.js";

const HUES = 8;

export const textOf = (view) => view.fields[0][1];
export const overlap = (one, other) => one.start < other.end && other.start < one.end;

// `selection` is { start, end } or null. Class names are drawn by the style sheet, so they are no part of the text.
export function markedText(text, spans, selection = null, kind = "") {
  const characters = [...text];
  const nodes = [];
  let done = 0;
  for (const span of spans) {
    nodes.push(stretch(characters, done, span.start, selection));
    const hue = Math.max(0, classNames().indexOf(span.label)) % HUES;
    const attributes = { class: `hue-${hue} ${kind}`, "data-label": span.label };
    nodes.push(element("mark", attributes, stretch(characters, span.start, span.end, selection)));
    done = span.end;
  }
  return [nodes, stretch(characters, done, characters.length, selection)];
}

function stretch(characters, start, end, selection) {
  const slice = (from, to) => characters.slice(from, to).join("");
  if (!selection || !overlap({ start, end }, selection)) return slice(start, end);
  const from = Math.max(start, selection.start);
  const to = Math.min(end, selection.end);
  return [slice(start, from), element("span", { class: "selection" }, slice(from, to)), slice(to, end)];
}

export const markedNode = (view, spans) =>
  element("div", { class: "text prose marked", dir: "auto" }, markedText(textOf(view), spans ?? []));
