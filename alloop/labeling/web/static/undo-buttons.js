// Undo as the screens offer it. It waits for the outbox, or it would take back the answer before the last.

import { on } from "./events.js";
import { say } from "./message.js";
import { hasOwnPending } from "./outbox.js";
import { isUndoing, lastStep, undoLast } from "./undo.js";

const buttons = document.querySelectorAll("[data-undo]");

export const canUndo = () => Boolean(lastStep()) && !hasOwnPending();

export async function undo() {
  if (isUndoing) return;
  if (canUndo()) await undoLast();
  else if (hasOwnPending()) say("Undo is possible once your last answer is saved.");
  else say("This tab has nothing to undo.");
}

function render() {
  for (const node of buttons) node.setAttribute("aria-disabled", !canUndo());
}

for (const node of buttons) node.addEventListener("click", undo);
on("state", render);
on("outbox", render);
