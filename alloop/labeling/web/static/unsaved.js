// The answers that wait to be sent or were refused, at the foot of every screen.

import { button, byId, draw, element, isolated } from "./dom.js";
import { on } from "./events.js";
import { dismiss, entries, isDurable } from "./outbox.js";
import { counted, inWords } from "./words.js";

const list = byId("unsaved");

export const describeAnswer = ({ id, label }) => ["“", inWords(label), "” for item ", isolated(id)];

function describe({ answers }) {
  if (answers.length === 1) return describeAnswer(answers[0]);
  return `${counted(answers.length, "label")} given in bulk`;
}

function refusedRow(entry) {
  const text = element(
    "span",
    {},
    element("b", {}, "Not saved: "),
    describe(entry),
    ". ",
    isolated(entry.refusal),
  );
  return element(
    "p",
    { class: "refused" },
    text,
    button("Dismiss", () => dismiss(entry), { class: "small" }),
  );
}

function waitingRow(entry) {
  const promise = isDurable()
    ? "It is kept in this browser and sent again."
    : "Keep this tab open: the browser cannot store it.";
  const text = element(
    "span",
    {},
    element("b", {}, "Waiting: "),
    describe(entry),
    ". ",
    entry.reason,
    " ",
    promise,
  );
  // An answer on which the server itself fails might otherwise wait for ever.
  const discard = entry.isStuck && button("Discard", () => dismiss(entry), { class: "small" });
  return element("p", { class: "waiting" }, text, discard);
}

on("outbox", () => {
  const shown = entries().filter((entry) => entry.refusal || entry.isWaiting);
  const content = shown.map(({ name, reason }) => [name, reason]);
  draw(list, content, () => shown.map((entry) => (entry.refusal ? refusedRow(entry) : waitingRow(entry))));
});
