// The guidelines, the classes and the keys, from any screen.

import { openDialog } from "./dialog.js";
import { breakable, element, isolated, keyCap } from "./dom.js";
import { descriptions, guidelines } from "./guide.js";
import { isOwner, state } from "./state.js";

function markingKeys() {
  return [
    [["←", "→"], "Select a word. With Shift, more of them; with Ctrl, ten words on. Or click, or drag"],
    [["Alt"], "While dragging, select single characters"],
    [["0–9"], "Give the selected words the class with that digit"],
    [["↑", "↓", "Enter"], "Or choose their class, after typing part of its name"],
    [["[", "]"], "Select the span before, or the next"],
    [["Del"], "Remove the selected span"],
    [["-"], "The text has no span"],
    [["="], "Start from the model's suggestion, if it is shown"],
    [["Enter"], "Save the spans, or accept the suggestion"],
    [[">"], "Skip"],
    [["<"], "Undo"],
    [["!"], "Flag, with a note"],
    [["/"], "Find more like this"],
  ];
}

function labellingKeys() {
  if (state.spans) return markingKeys();
  return [
    [["0–9"], state.multiple ? "Add or remove the class with that digit" : "Give the class with that digit"],
    [["↑", "↓", "Enter"], "Choose a class, after typing part of its name"],
    state.multiple && [["-"], "None of these"],
    state.multiple && [["Enter"], "Save what is chosen"],
    state.trains && [[state.multiple ? "=" : "Enter"], "Take the model's suggestion, if it is shown"],
    [["→"], "Skip"],
    [["←"], "Undo"],
    [["PgUp", "PgDn"], "Scroll a long item"],
    [["+"], "Zoom in on a picture"],
    state.trains && [["!"], "Flag, with a note"],
    state.trains && [["/"], "Find more like this"],
    state.trains && [["*"], "Label a screenful of like items"],
  ];
}

function listKeys() {
  return [
    [["↑", "↓"], `Go from item to item; the ${state.spans ? "" : "digits and "}signs above act on it`],
    [["Enter"], "Choose its label"],
    isOwner() && [["a", "b"], "Settle a disagreement with that vote"],
    isOwner() && [["="], "Keep the label of a disputed, edited or suspect item"],
    isOwner() && !state.spans && [["s"], "Give a suspect item the model's label"],
    !state.spans && [["Space"], "Leave an item out of a screenful, or put it back"],
    !state.spans && [["Ctrl+Enter"], "Save a screenful"],
  ];
}

const definitions = (rows) =>
  element(
    "dl",
    {},
    rows.map(([term, text]) => [
      element("dt", {}, term),
      element("dd", { class: "prose", dir: "auto" }, text),
    ]),
  );
const keyList = (rows) =>
  definitions(rows.filter(Boolean).map(([keys, text]) => [keys.map((key) => [keyCap(key), " "]), text]));
const part = (title, content) => [element("h3", {}, title), content];

export function showHelp() {
  const described = [...descriptions]
    .filter(([, text]) => text)
    .map(([name, text]) => [element("b", {}, isolated(breakable(name))), text]);
  const parts = [
    Boolean(guidelines) && part("Guidelines", element("div", { class: "prose", dir: "auto" }, guidelines)),
    described.length > 0 && part("Classes", definitions(described)),
    part("Keys while labelling", keyList(labellingKeys())),
    state.trains && part("Keys in a list of items", keyList(listKeys())),
  ];
  openDialog("Help", parts, "wide");
}
