// Flagging an item for the owner, with a note.

import { post } from "./api.js";
import { field, openForm } from "./dialog.js";
import { element, isolated } from "./dom.js";
import { emit } from "./events.js";
import { attempt, say } from "./message.js";

export function flag(view, earlierNote = "") {
  const note = element("input", {
    id: "note",
    dir: "auto",
    value: earlierNote,
    maxlength: 1000,
    autocomplete: "off",
    autofocus: true,
  });
  openForm({
    title: ["Flag item ", isolated(view.id)],
    content: [
      field("Note", note),
      element("p", { class: "quiet" }, "The owner finds it under Review. A flag is not an answer."),
    ],
    action: "Flag",
    submit: async () => {
      await send(view, note.value);
      say("Flagged item ", isolated(view.id), ".");
    },
  });
}

export function unflag(view) {
  return attempt(async () => {
    await send(view, null);
    say("Item ", isolated(view.id), " is no longer flagged.");
  });
}

async function send({ id, key }, note) {
  await post("flag", { id, key, note });
  emit("flagged", { id, note });
}
