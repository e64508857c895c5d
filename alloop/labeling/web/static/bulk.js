// A screenful of like items: accept the proposed label, fix some, leave some out.

import { get, latestOnly, post, postOnLeaving } from "./api.js";
import { outcomeBadge } from "./card.js";
import { CardList } from "./card-list.js";
import { button, byId, element, keyCap, setChildren, setText } from "./dom.js";
import { on } from "./events.js";
import { anchorNodes, itemName } from "./item.js";
import { act, isDoubleTap } from "./keys.js";
import { say } from "./message.js";
import { giveInBulk } from "./outbox.js";
import { pickLabel } from "./picker.js";
import { go } from "./places.js";
import { refresh } from "./state.js";
import { lastStep } from "./undo.js";
import { canUndo, undo } from "./undo-buttons.js";
import { counted, inWords, isSameLabel } from "./words.js";

const list = new CardList(byId("offer"), { top, foot, keys, choose });
const note = byId("bulk-note");
let forAll = null; // the label of each card that has none of its own
let anchorId = null;
let isSent = false;

const labelOf = (card) => card.label ?? forAll;
const included = () => list.cards.filter((card) => !card.isLeftOut && labelOf(card) !== null);
const isOnOffer = () => list.cards.length > 0 && !isSent;
const canUndoLot = () => canUndo() && Boolean(lastStep().saved?.some(({ id }) => list.find(id)));

function top(card) {
  const box = element("input", {
    type: "checkbox",
    checked: !card.isLeftOut,
    disabled: isSent,
    onchange: () => toggle(card),
  });
  const mark = card.isLeftOut ? element("span", { class: "badge left-out" }, "Left out") : outcomeBadge(card);
  return [element("h2", {}, element("label", {}, box, " ", itemName(card))), mark];
}

function foot(card) {
  if (card.isLeftOut) return null;
  const label = labelOf(card);
  const isFixed = !isSameLabel(label, forAll);
  const badge = element(
    "span",
    { class: `badge ${isFixed ? "warn" : "label"}` },
    label === null ? "No label yet" : inWords(label),
  );
  return element(
    "div",
    { class: "row choices" },
    badge,
    !isSent && button("Change…", () => list.pick(card, label), { class: "small" }),
  );
}

function keys(card, event) {
  return event.target.matches("article") ? { " ": () => toggle(card) } : {};
}

function toggle(card) {
  if (isSent) return;
  card.isLeftOut = !card.isLeftOut;
  render();
}

function choose(card, label) {
  if (isSent) return;
  card.label = label;
  card.isLeftOut = false;
  render();
}

function tap(card, label) {
  if (isDoubleTap(label)) return;
  choose(card, label);
  list.advance(card);
}

function chooseForAll() {
  function answer(label) {
    forAll = label;
    render();
  }
  pickLabel({ title: "The label for all that you have not changed", preview: null, chosen: forAll, answer });
}

async function save() {
  if (isSent) return;
  if (!included().length) {
    say("Nothing to save: choose a label, and leave at least one item in.");
    return;
  }
  const answers = included().map((card) => ({ id: card.id, key: card.key, label: labelOf(card) }));
  isSent = true;
  render();
  byId("bulk-screen").querySelector("h1").focus();
  await giveInBulk(answers);
  refresh();
}

function undoLot() {
  if (canUndoLot()) undo();
}

function renderButtons() {
  note.hidden = isSent;
  byId("bulk-choices").hidden = !isOnOffer();
  byId("bulk-done").hidden = isOnOffer();
  byId("bulk-undo").hidden = !isSent;
  byId("bulk-undo").setAttribute("aria-disabled", !canUndoLot());
  setText(byId("bulk-again"), isSent ? "Another screenful" : "Look again");
}

function render() {
  renderButtons();
  setChildren(
    byId("bulk-label"),
    forAll === null
      ? "Choose the label for all…"
      : ["For all: ", element("b", {}, inWords(forAll)), " · change…"],
  );
  setChildren(byId("bulk-save"), `Save ${counted(included().length, "label")} `, keyCap("Ctrl+Enter"));
  byId("bulk-save").setAttribute("aria-disabled", !included().length);
  list.redrawAll();
}

const fetchOffer = latestOnly(
  (anchor) => anchor && Promise.all([get("item", anchor), post("bulk/offer", anchor)]),
);

async function open({ id, key }) {
  list.clear();
  isSent = false;
  for (const part of ["bulk-anchor", "bulk-choices", "bulk-done"]) byId(part).hidden = true;
  note.hidden = false;
  setText(note, "Looking for like items…");
  try {
    const replies = await fetchOffer({ id, key });
    if (!replies) return;
    show(replies[0], replies[1].body);
  } catch (error) {
    setText(note, error.message);
  }
  render();
}

function show(anchor, offer) {
  setChildren(byId("bulk-anchor"), anchorNodes(anchor));
  byId("bulk-anchor").hidden = false;
  // Another screenful like the same item keeps the label that was chosen for the last.
  if (anchor.id !== anchorId || forAll === null) forAll = offer.label;
  anchorId = anchor.id;
  const hint = offer.items.length
    ? " ↓ goes to the items. There, Space leaves one out, and a digit or Enter changes its label."
    : "";
  setText(note, `${offer.note ?? ""}${hint}`);
  list.add(offer.items.map((card) => ({ ...card, label: null })));
}

function giveUp() {
  if (isOnOffer()) postOnLeaving("bulk", { answers: [] });
}

function onKey(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) {
    event.preventDefault();
    save();
  } else if (isSent) {
    act(event, { ArrowLeft: undoLot, u: undoLot });
  } else {
    list.onKey(event, tap);
  }
}

byId("bulk-label").addEventListener("click", chooseForAll);
byId("bulk-save").addEventListener("click", save);
byId("bulk-undo").addEventListener("click", undoLot);
byId("bulk-again").addEventListener("click", (event) => {
  if (event.detail < 2) go(location.hash); // a double click on Save ends here
});
addEventListener("pagehide", giveUp);

on("answer", ({ id, label, status }) => {
  const card = list.find(id);
  if (!card) return;
  card.outcome = { label, status };
  list.redraw(card);
  renderButtons();
});
on("outbox", () => {
  if (isSent) renderButtons();
});
// What was chosen stays, so that one wrong label can be mended and the lot saved again.
on("undone", (ids) => {
  if (!ids.some((id) => list.find(id))) return;
  for (const card of list.cards) {
    card.isLeftOut = !ids.includes(card.id);
    card.outcome = null;
  }
  isSent = false;
  render();
  byId("bulk-label").focus();
});

export default {
  title: "Screenful",
  open,
  close() {
    giveUp();
    anchorId = null;
    fetchOffer(null);
    list.clear();
  },
  onKey,
};
