// The guidelines and the classes' descriptions.

import { get, latestOnly, post } from "./api.js";
import { field, openForm } from "./dialog.js";
import { byId, draw, element, quiet } from "./dom.js";
import { emit, on } from "./events.js";
import { say } from "./message.js";
import { isOnline, isOwner, state } from "./state.js";

export let guidelines = null;
export let descriptions = new Map();
export let lastClassChange = null; // what an undo would take back, in words
let revision = null;
let unsavedText = null; // survives a dialog that was closed by accident

const fetchBoth = latestOnly(() => Promise.all([get("guidelines"), get("classes")]));

export async function loadGuide() {
  revision = state.revision;
  let replies;
  try {
    replies = await fetchBoth();
  } catch {
    revision = null; // the next poll tries again
    return;
  }
  if (!replies) return;
  const [{ text }, { classes, last_change }] = replies;
  guidelines = text;
  descriptions = new Map(classes.map(({ name, description }) => [name, description]));
  lastClassChange = last_change;
  emit("guide");
}

function edit() {
  if (guidelines === null) return;
  const text = element(
    "textarea",
    { id: "guidelines-text", dir: "auto", rows: 14, autofocus: true },
    unsavedText ?? guidelines,
  );
  text.addEventListener("input", () => {
    unsavedText = text.value;
  });
  const isDraft = unsavedText !== null && unsavedText !== guidelines;
  openForm({
    title: "Guidelines",
    content: [
      field("Plain text, shown to everyone who labels", text),
      isDraft && element("p", { class: "quiet" }, "This is your unsaved draft."),
    ],
    action: "Save",
    kind: "wide",
    submit: async () => {
      await post("guidelines", { text: text.value });
      unsavedText = null;
      say("Saved the guidelines.");
      await loadGuide();
    },
  });
}

on("state", () => {
  if (isOnline && revision !== state.revision) loadGuide();
});
on("guide", () => {
  byId("guidance").hidden = !guidelines && !isOwner();
  draw(
    byId("guidelines"),
    guidelines,
    () => guidelines || quiet("None yet. Say what each class covers, and what to do when in doubt."),
  );
});
byId("edit-guidelines").addEventListener("click", edit);
