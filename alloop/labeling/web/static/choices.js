// How a class is named: by its digit, or by typing part of its name.

import { classNames, state } from "./state.js";

const fold = (text) => text.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();

// So that "exchange rate" is the exact name of exchange_rate.
const spaced = (text) => fold(text.replace(/[_-]/g, " "));

// Such a key is no command and no shortcut, or typing "spam" would skip the item.
export const beginsName = (key) => classNames().some((name) => name !== key && fold(name).startsWith(key));

export function keyOf(name) {
  const key = state.keys[classNames().indexOf(name)];
  return key && !beginsName(key) ? key : null;
}

// { digit: action } for the classes that have one.
export function digitActions(choose) {
  const named = classNames().slice(0, state.keys.length).filter(keyOf);
  return Object.fromEntries(named.map((name) => [keyOf(name), () => choose(name)]));
}

// The classes that hold every typed word: an exact match first, then those that start so.
export function matches(typed) {
  const wanted = fold(typed);
  if (!wanted) return classNames();
  function rank(name) {
    if (name === typed.trim()) return 0;
    if (fold(name) === wanted) return 1;
    if (spaced(name) === spaced(typed)) return 2;
    return spaced(name).startsWith(spaced(typed)) ? 3 : 4;
  }
  return classNames()
    .filter((name) => wanted.split(" ").every((word) => fold(name).includes(word)))
    .sort((one, other) => rank(one) - rank(other));
}

// Taking the last class away gives null, which is not yet an answer. "None of these" is the empty list.
export function toggled(chosen, name) {
  const names = new Set(chosen);
  if (!names.delete(name)) names.add(name);
  const inOrder = classNames().filter((other) => names.has(other));
  return inOrder.length ? inOrder : null;
}
