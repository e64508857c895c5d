// Review: lists of what has been answered or flagged, and the owner's queue of disagreements.

import { get, latestOnly, post } from "./api.js";
import { byId, draw, element, quiet, setText } from "./dom.js";
import { on } from "./events.js";
import { attempt } from "./message.js";
import { go, place } from "./places.js";
import { Results } from "./results.js";
import { classNames, isOwner, state } from "./state.js";
import { counted, number, personName } from "./words.js";

const FILTERS = {
  all: "All",
  disputed: "Disagreements",
  flagged: "Flagged",
  skipped: "Skipped",
  bulk: "Given in bulk",
  edited: "Edited",
  suspects: "May be wrong",
};
const OWNERS_FILTERS = ["disputed", "edited", "suspects"];
const HINTS = {
  get disputed() {
    const digits = state.spans ? "" : ", as does a class's digit";
    return `The least certain come first. A vote's letter settles one${digits}; = keeps the label.`;
  },
  edited: "These rows changed after they were labelled. = keeps a label.",
  suspects: "The likeliest mistakes come first. Press = to keep a label, or s to take the model's.",
};
const usualHint = () => `↓ goes to the list. There, ${state.spans ? "" : "a digit or "}Enter changes a label.`;
const CHECK_WAIT = 60 * 60_000; // milliseconds

const results = new Results(byId("reviewed"), byId("review-more"));
const note = byId("review-note");
const checkButton = byId("find-suspects");
const fetchSummary = latestOnly(() => get("review", showing));
let showing = null; // { show, value } while this screen is open

function filterLink(show, counts) {
  const count = show in counts && [" ", quiet(number(counts[show]))];
  return element(
    "a",
    { href: place("review", { show }), class: "pill", "aria-current": show === showing.show && "true" },
    FILTERS[show],
    count,
  );
}

// `options` are [value, text]. The first entry, which only names the list, has no place to go.
function fillSelect(select, title, show, options) {
  draw(select, options, () => [
    element("option", { value: "", disabled: true }, title),
    options.map(([value, text]) => element("option", { value: place("review", { show, value }) }, text)),
  ]);
  select.value = showing.show === show ? place("review", showing) : "";
  select.classList.toggle("active", showing.show === show);
}

function renderSuspectsTools(judged) {
  byId("suspects-tools").hidden = showing.show !== "suspects";
  if (checkButton.disabled) return;
  setText(checkButton, judged === null ? "Check the labels" : "Check again");
  const how = "Models that did not see a label judge it, which takes five trainings.";
  setText(byId("suspects-note"), judged === null ? how : `The last check was of ${counted(judged, "label")}.`);
}

async function checkLabels() {
  checkButton.disabled = true;
  setText(byId("suspects-note"), "Checking. Labelling can go on meanwhile.");
  try {
    await post("suspects", {}, CHECK_WAIT);
  } finally {
    checkButton.disabled = false;
    if (showing?.show === "suspects") await open(showing);
  }
}

function renderSummary({ total, counts, annotators, judged }) {
  renderSuspectsTools(judged);
  if (judged === null) delete counts.suspects; // 0 would read as all clear
  const filters = Object.keys(FILTERS)
    .filter((show) => isOwner() || !OWNERS_FILTERS.includes(show))
    .filter((show) => !state.spans || !["bulk", "suspects"].includes(show));
  draw(byId("filters"), [counts, showing.show], () => filters.map((show) => filterLink(show, counts)));
  fillSelect(
    byId("by-class"),
    "By class…",
    "class",
    classNames().map((name) => [name, name]),
  );
  fillSelect(
    byId("by-annotator"),
    "By annotator…",
    "annotator",
    annotators.map((name) => [name ?? "", personName(name)]),
  );
  const amount = `${counted(total, "item")}${isOwner() ? "" : " of yours"}.`;
  const isUnchecked = showing.show === "suspects" && judged === null;
  const empty = isUnchecked ? "" : "Nothing is left in this list.";
  setText(note, total ? `${amount} ${HINTS[showing.show] ?? usualHint()}` : empty);
}

async function open({ show = "all", value = "" }) {
  const query = { show, value };
  showing = query;
  setText(note, "Loading…");
  try {
    const reply = await results.load((offset) => get("review", { ...query, offset }));
    if (!reply) return;
    renderSummary(reply);
    if (show in HINTS) results.focusFirst();
  } catch (error) {
    setText(note, error.message);
  }
}

// The cards stay where they are, but the figures follow each change.
async function recount() {
  const query = showing;
  if (!query) return;
  const reply = await fetchSummary().catch(() => null);
  if (reply && query === showing) renderSummary(reply);
}

for (const id of ["by-class", "by-annotator"])
  byId(id).addEventListener("change", (event) => go(event.target.value));
checkButton.addEventListener("click", () => attempt(checkLabels));
for (const name of ["undone", "flagged"]) on(name, recount);
on("answer", ({ status }) => {
  if (status === "saved") recount();
});

export default {
  title: "Review",
  open,
  close() {
    showing = null;
    results.clear();
  },
  onKey: (event) => results.onKey(event),
};
