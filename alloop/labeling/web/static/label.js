// The labelling screen: one item at a time.

import { get, post } from "./api.js";
import { byId, draw, element, isolated, keyCap, onSubmit, setText } from "./dom.js";
import { on } from "./events.js";
import { flag } from "./flag.js";
import { showHelp } from "./help.js";
import { renderHistory } from "./history.js";
import { itemName, itemNodes } from "./item.js";
import { act, isControl, isDoubleClick, isDoubleTap, isField, noteNewItem } from "./keys.js";
import { attempt, say } from "./message.js";
import { giveAnswer, isPending } from "./outbox.js";
import { Picker } from "./picker.js";
import { bulkPlace, go, likePlace } from "./places.js";
import { classNames, isCurrent, isLocked, isOnline, isOwner, refresh, reload, state } from "./state.js";
import { canUndo, undo } from "./undo-buttons.js";
import { inWords, number } from "./words.js";
import { zoom } from "./zoom.js";

const FEW_CLASSES = 10; // with more, people type names, so no letter is a command
const STOPS = {
  budget: "the budget is spent",
  "empty pool": "every item has been asked",
  min_gain: "more labels would add little",
  recall: "the search has reached its recall",
  finished: "every row has a label, to the bound that was set",
};

const picker = new Picker("", answer);
const notes = new Map(); // of the flags that this tab has set, by id
let reading = null; // the open item on the screen, which only this person's own action replaces
let correcting = null; // an item from the history, shown in its place
let isBusy = false; // a change is on its way, so keys must not reach the next, unseen item
let isOpen = false;

const shown = () => correcting ?? reading;
const suggestion = () => (byId("suggest").checked ? (shown()?.suggestion ?? null) : null);

// What a person does

async function whileBusy(change) {
  isBusy = true;
  render();
  await change();
  isBusy = false;
  render();
}

function answer(label, isDeliberate = false) {
  const item = shown();
  if (!item || isBusy || (!isDeliberate && isDoubleTap(label))) return;
  const isFromHistory = item === correcting;
  const body = { id: item.id, key: item.key, label, correcting: isFromHistory, own: isFromHistory };
  whileBusy(async () => {
    await giveAnswer(body);
    correcting = null;
    // The next item comes with a fresh state. If the server is silent, the wait is shown meanwhile.
    if (isPending(item.id)) refresh();
    else await refresh();
  });
}

function skip() {
  if (!correcting) answer(null);
}

function takeSuggestion() {
  if (state.multiple) picker.setChosen(suggestion());
  else answer(suggestion());
}

function undoHere() {
  if (!isBusy && !correcting) whileBusy(undo);
}

function correct(entry) {
  if (isBusy) return;
  whileBusy(() =>
    attempt(async () => {
      const view = await get("item", { id: entry.id, key: entry.key });
      correcting = { ...view, label: entry.label, chosen: state.multiple ? entry.label : null };
      byId("item").focus();
      scrollTo(0, 0);
    }),
  );
}

// What was typed goes first, and then the correction.
function escape() {
  if (picker.isSearching) picker.clearSearch();
  else if (picker.marker.hasSelection) picker.marker.clearSelection();
  else cancel();
}

function cancel() {
  if (isBusy) return;
  correcting = null;
  picker.clearSearch();
  render();
}

function addClass() {
  const name = byId("name").value;
  attempt(async () => {
    await post("class", { name });
    byId("name").value = "";
    byId("item").focus({ preventScroll: true });
    await reload();
    say("Added the class ", isolated(name), ".");
  });
}

function letGo() {
  reading = null;
  render();
}

const withItem = (action) => () => {
  if (shown() && !isBusy) action(shown());
};
const flagItem = withItem((item) => flag(item, notes.get(item.id) ?? ""));
const findLike = withItem((item) => go(likePlace(item)));
const offerScreenful = withItem((item) => go(bulkPlace(item)));

// Drawing

function notice() {
  if (state.item && isPending(state.item.id))
    return "Your answer is kept. The next item comes once the server has taken it.";
  if (!isOnline) return "The next item comes when the server answers again.";
  if (!isCurrent) return "Fetching the next item…";
  if (state.awaited === "model")
    return "The model is choosing the next items. You can correct earlier answers meanwhile.";
  if (state.awaited === "others")
    return "What is left is with other people or tabs, or awaits someone else's second opinion. What is left unanswered comes free after a while.";
  const finished = state.stopped ? `Finished: ${STOPS[state.stopped] ?? state.stopped}.` : "Finished.";
  if (!isOwner()) return `${finished} Nothing is left for you to label.`;
  if (!state.trains) return "Finished. Press Ctrl-C in the terminal to see the estimate.";
  return `${finished} Press Ctrl-C in the terminal to write your table and model.`;
}

function heading(item) {
  if (!item) return null;
  if (correcting) return ["Correcting item ", isolated(item.id), ", now: ", inWords(item.label)];
  return [itemName(item), !state.trains && ` · ${number(state.left)} left`];
}

function renderItem(item) {
  byId("heading").hidden = !item;
  draw(byId("heading"), [item?.id, Boolean(correcting), item?.label, state.trains || state.left], () =>
    heading(item),
  );
  const content = item ? [item.id, item.key] : notice();
  const isNew = draw(byId("item"), content, () =>
    item ? itemNodes(item, state.spans ? picker.marker.node : null) : element("p", { class: "notice" }, notice()),
  );
  if (!isNew) return;
  byId("item").scrollTo(0, 0);
  noteNewItem();
  if (item && byId("heading").getBoundingClientRect().top < 0) byId("work").scrollIntoView();
}

function renderSuggestion() {
  const label = suggestion();
  byId("suggestion").hidden = label === null;
  if (label === null) return;
  draw(byId("suggestion"), label, () => [
    "The model suggests ",
    element("b", {}, inWords(label)),
    " ",
    keyCap(state.multiple ? "=" : "Enter"),
  ]);
}

function render() {
  if (!isOpen || isLocked) return;
  byId("work").setAttribute("aria-busy", isBusy);
  picker.draft = isBusy ? null : shown();
  if (isBusy) return;
  if (!reading && isCurrent && state.item && !isPending(state.item.id)) reading = { ...state.item };
  const item = shown();
  picker.draft = item;
  if (state.spans) picker.marker.show(item, suggestion());
  picker.render();
  renderItem(item);
  renderSuggestion();
  renderHistory(correct);
  byId("work").classList.toggle("correcting", Boolean(correcting));
  byId("lapsed").hidden = !(item && item === reading && isCurrent && item.id !== state.item?.id);
  byId("tools").hidden = !item || !state.trains;
  setText(byId("flag-word"), notes.has(item?.id) ? "Flagged" : "Flag");
  byId("skip").setAttribute("aria-disabled", !item || Boolean(correcting));
  byId("undo").setAttribute("aria-disabled", !canUndo() || Boolean(correcting));
  byId("cancel").hidden = !correcting;
  setText(byId("metric"), state.metric);
  setText(byId("accuracy"), state.accuracy);
  setText(byId("advice"), state.advice ?? "");
}

// Keys

function commands() {
  const keys = { "?": showHelp };
  Object.assign(keys, state.spans ? { ">": skip, "<": undoHere } : { ArrowRight: skip, ArrowLeft: undoHere });
  if (state.classes.length <= FEW_CLASSES) Object.assign(keys, { s: skip, u: undoHere });
  if (state.trains) Object.assign(keys, { "!": flagItem, "/": findLike });
  if (state.trains && !state.spans) keys["*"] = offerScreenful;
  if (shown()?.picture) keys["+"] = withItem(zoom);
  if (state.spans) keys["="] = () => say("No suggestion is shown for this text.");
  if (state.multiple && suggestion()) keys["="] = takeSuggestion;
  return keys;
}

function onKey(event) {
  const { target } = event;
  if (isField(target) && target !== picker.search) return;
  const actions = { Escape: escape };
  const item = byId("item");
  if (target === byId("guidelines")) {
    if (/^(Arrow|Page)/.test(event.key)) return; // they scroll it
  } else if (item.scrollHeight > item.clientHeight) {
    actions.PageDown = () => item.scrollBy(0, 0.85 * item.clientHeight);
    actions.PageUp = () => item.scrollBy(0, -0.85 * item.clientHeight);
  }
  if (!state.multiple && suggestion() !== null && !picker.isSearching && !isControl(target))
    actions.Enter = takeSuggestion;
  if (!act(event, actions)) picker.onKey(event, commands());
}

byId("picker").append(picker.node);
const clicks = {
  skip,
  undo: undoHere,
  cancel,
  next: letGo,
  suggestion: takeSuggestion,
  flag: flagItem,
  like: findLike,
  screenful: offerScreenful,
};
for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", () => action());
// After a click, Enter must not press that button again.
byId("label-screen").addEventListener(
  "click",
  (event) => {
    if (event.detail) event.target.closest("button")?.blur();
    if (event.target.closest("button") && isDoubleClick(event)) event.stopPropagation();
  },
  { capture: true },
);
byId("suggest").addEventListener("change", render);
onSubmit(byId("add"), addClass);

for (const name of ["state", "guide", "outbox"]) on(name, render);
on("undone", letGo);
on("answer", ({ id, status }) => {
  if (status === "sending" && id === reading?.id) reading = null;
});
on("flagged", ({ id, note }) => {
  if (note === null) notes.delete(id);
  else notes.set(id, note);
  render();
});
// A class that was renamed or removed must not stay among those chosen.
on("classes", () => {
  for (const item of [reading, correcting]) {
    const kept = item?.chosen?.filter((part) => classNames().includes(part.label ?? part));
    if (kept?.length < item?.chosen?.length) item.chosen = state.spans && kept.length ? kept : null;
  }
  render();
});

export default {
  title: "Label",
  onKey,
  open() {
    isOpen = true;
    render();
  },
  close() {
    isOpen = false;
  },
};
