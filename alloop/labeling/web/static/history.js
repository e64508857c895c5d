// One's own latest answers, beside the labelling screen.

import { button, byId, draw, element, quiet } from "./dom.js";
import { historySize, showMoreHistory, state } from "./state.js";
import { inWords } from "./words.js";

const list = byId("history");
const more = byId("more");

export function renderHistory(correct) {
  list.classList.toggle("sets", state.multiple);
  draw(list, state.history, () => {
    if (!state.history.length) return quiet("None yet.");
    return state.history.map((entry) => entryButton(entry, correct));
  });
  more.hidden = state.history.length < historySize;
}

function entryButton(entry, correct) {
  const text = element("span", { class: "text", dir: "auto" }, entry.text || entry.id);
  const label = element("b", { class: entry.label === null && "skipped" }, inWords(entry.label));
  return button([text, label], () => correct(entry));
}

more.addEventListener("click", showMoreHistory);
