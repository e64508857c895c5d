// What surrounds every screen: who you are, how far the work is, and what the model is doing.

import { keyOf } from "./choices.js";
import { openDialog } from "./dialog.js";
import { byId, draw, element, isolated, keyCap, setChildren, setText } from "./dom.js";
import { on } from "./events.js";
import { say } from "./message.js";
import { pending } from "./outbox.js";
import { classNames, isOnline, isOwner, state } from "./state.js";
import { describeAnswer } from "./unsaved.js";
import { number, personName } from "./words.js";

let digitsNotice = null;

// `state.finishing` is null, or the step of finishing; 0 before its first and after its last.
function tally() {
  if (state.finishing === null) return `${number(state.labels)} of ${number(state.goal)} labels`;
  if (state.finishing === 0) return `${number(state.labels)} labels`;
  return `${number(state.labels)} of about ${number(state.goal)} labels; step ${state.finishing} of 3`;
}

function render() {
  setText(byId("project"), state.name);
  Object.assign(byId("bar"), { max: Math.max(1, state.goal), value: state.labels });
  byId("bar").hidden = state.finishing === 0; // there is no goal to show
  setText(byId("count"), tally());
  draw(byId("who"), state.annotator, () => [
    "You: ",
    element("b", {}, isolated(personName(state.annotator))),
  ]);
  setText(byId("training"), state.training && isOnline ? "The model is training. Labelling goes on." : "");
  setText(
    byId("failure"),
    state.error ? `Labelling goes on, but training failed and will be tried again. ${state.error}` : "",
  );
}

// Takes away what this link or this kind of run has no use for.
export function fitToVisitor() {
  for (const node of document.querySelectorAll("[data-owner]")) node.hidden = !isOwner();
  for (const node of document.querySelectorAll("[data-trains]")) node.hidden = !state.trains;
  for (const node of document.querySelectorAll("[data-whole]")) node.hidden ||= state.spans;
  if (state.spans) {
    setText(byId("skip").querySelector("kbd"), ">"); // the arrows select words
    setText(byId("undo").querySelector("kbd"), "<");
  }
  byId("screens").hidden = !state.trains;
  byId("suggest").checked = state.suggest && state.trains;
}

// Nothing of the project stays on the screen, but for one's own answers that it never got.
function lock(advice) {
  const unsent = pending().flatMap((entry) => entry.answers);
  const kept = unsent.length > 0 && [
    element("h2", {}, "These answers were not saved"),
    element("p", {}, "This browser keeps them. If the link works again, reload the page and they are sent."),
    element(
      "ul",
      {},
      unsent.map((answer) => element("li", {}, describeAnswer(answer))),
    ),
  ];
  const heading = element("h1", { tabindex: -1 }, "This link no longer works");
  const reason = element("p", {}, "It was revoked, or another project is now served at this address.");
  setChildren(
    document.body,
    element("main", { class: "locked" }, heading, reason, element("p", {}, advice), kept),
  );
  document.title = "alloop";
  heading.focus();
}

// A digit that has come to mean another class would be pressed out of habit, so that stops the reader.
function announceClasses(before) {
  const earlierNames = before.classes.map(([name]) => name);
  function hasMoved(name) {
    const meant = earlierNames[before.keys.indexOf(keyOf(name))];
    const isRenamed = !earlierNames.includes(name) && earlierNames.length === state.classes.length;
    return meant !== undefined && meant !== name && !isRenamed;
  }
  say("The classes have changed.");
  const wasUnread = digitsNotice?.open;
  digitsNotice?.close(); // its digits are out of date
  if (!(wasUnread || classNames().some(hasMoved)) || !byId("classes-screen").hidden) return;
  const rows = classNames()
    .filter(keyOf)
    .map((name) => element("li", {}, keyCap(keyOf(name)), " ", isolated(name)));
  digitsNotice = openDialog("The classes have changed", [
    element("p", {}, "These are the digits now. Esc goes on."),
    element("ul", {}, rows),
  ]);
}

on("state", render);
on("locked", lock);
on("classes", announceClasses);
