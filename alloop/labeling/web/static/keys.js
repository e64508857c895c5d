// What every screen's keys have in common.

import { say } from "./message.js";

const REPEATING = ["ArrowDown", "ArrowUp", "PageDown", "PageUp"];
const DOUBLE_TAP = 300; // milliseconds; nobody reads an item in less

let lastTap = null;
let changedAt = 0;

export const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing);
export const isField = (node) => node.matches("input:not([type=checkbox]), select, textarea");
export const isControl = (node) => node.matches("a, button, summary");

// Runs the key's entry in `actions`, if it has one. A key that is held down acts once.
export function act(event, actions) {
  if (event.defaultPrevented || !isPlain(event) || !Object.hasOwn(actions, event.key)) return false;
  event.preventDefault();
  if (!event.repeat || REPEATING.includes(event.key)) actions[event.key]();
  return true;
}

// Call this when another item comes before the reader.
export function noteNewItem() {
  changedAt = performance.now();
}

// Timed from the item's appearance, so a tap that was repeated for want of a reply is caught too.
export function isDoubleTap(label) {
  const tap = JSON.stringify(label);
  const isRepeated = tap === lastTap;
  lastTap = tap;
  return isRepeated && isTooSoon();
}

// Its second half can land on another button, where the next item has another height.
export const isDoubleClick = (event) => event.detail > 1 && isTooSoon();

export function isTooSoon() {
  if (performance.now() >= changedAt + DOUBLE_TAP) return false;
  say("Ignored a double tap. This item is not answered yet.");
  return true;
}

// Nor may a held Enter press a button again and again.
addEventListener(
  "keydown",
  (event) => {
    if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
  },
  { capture: true },
);
