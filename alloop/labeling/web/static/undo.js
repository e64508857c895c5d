// Takes back what this tab has answered, and nothing else.
// A step is { id, annotation }, or { saved: [{ id, annotation }] } for a screenful.

import { post } from "./api.js";
import { isolated } from "./dom.js";
import { emit } from "./events.js";
import { complain, say } from "./message.js";
import { outdate, refresh } from "./state.js";
import { tabShelf } from "./storage.js";
import { counted } from "./words.js";

const MOST_STEPS = 1000;

const steps = tabShelf.read("given") ?? [];
export let isUndoing = false;

export const lastStep = () => steps.at(-1);

export function remember(step) {
  steps.push(step);
  if (steps.length > MOST_STEPS) steps.shift();
  tabShelf.write("given", steps);
}

function forget(step) {
  steps.splice(steps.indexOf(step), 1);
  tabShelf.write("given", steps);
}

export async function undoLast() {
  const step = lastStep();
  isUndoing = true;
  say("Undoing…");
  try {
    const ids = step.saved ? await undoBulk(step) : await undoAnswer(step);
    forget(step);
    outdate();
    emit("undone", ids);
  } catch (error) {
    if (error.status >= 400 && error.status < 500) forget(step);
    complain(error.status === null ? "The undo was not confirmed. " : "Not undone. ", error.message);
  }
  await refresh();
  isUndoing = false;
}

async function undoAnswer(step) {
  await post("undo", step);
  say("Undone: your answer to item ", isolated(step.id), ".");
  return [step.id];
}

async function undoBulk(step) {
  const { undone, refused } = (await post("bulk/undo", step)).body;
  const done = `Undone: ${counted(undone, "label")} given in bulk.`;
  if (refused.length) complain(`${done} ${refused.length} stayed. ${refused[0].error}`);
  else say(done);
  return step.saved.map(({ id }) => id).filter((id) => !refused.some((other) => other.id === id));
}
