// Classes: the owner adds, describes, renames, merges and removes them.

import { post } from "./api.js";
import { field, openForm } from "./dialog.js";
import { button, byId, draw, element, isolated, onSubmit, quiet, setText } from "./dom.js";
import { on } from "./events.js";
import { descriptions, lastClassChange, loadGuide } from "./guide.js";
import { attempt, say } from "./message.js";
import { classNames, reload, state } from "./state.js";
import { counted } from "./words.js";

const undoButton = byId("undo-class");
let isOpen = false;
let isUndoing = false;

const quoted = (name) => ["“", isolated(name), "”"];
const paragraph = (...parts) => element("p", {}, parts);
const labelsOf = (name) => counted(new Map(state.classes).get(name), "label");

async function change(body) {
  const reply = await post("classes", body);
  await reload();
  await loadGuide();
  say(reply.body.said);
}

function describe(name) {
  const text = element("textarea", { dir: "auto", rows: 4, autofocus: true }, descriptions.get(name) ?? "");
  openForm({
    title: ["Describe ", quoted(name)],
    content: field("Shown with the class to everyone who labels", text),
    action: "Save",
    submit: () => change({ action: "describe", name, description: text.value }),
  });
}

function rename(name) {
  const input = element("input", {
    dir: "auto",
    value: name,
    maxlength: 200,
    autocomplete: "off",
    required: true,
    autofocus: true,
  });
  openForm({
    title: ["Rename ", quoted(name)],
    content: [
      field("New name", input),
      paragraph(`Its ${labelsOf(name)} will have the new name. It can be undone.`),
    ],
    action: "Rename",
    submit: () => change({ action: "rename", name, to: input.value }),
  });
  input.select();
}

function merge(name) {
  const others = classNames().filter((other) => other !== name);
  const options = others.map((other) => element("option", { value: other }, other));
  const target = element(
    "select",
    { dir: "auto", required: true, autofocus: true },
    element("option", { value: "" }, "Choose a class…"),
    options,
  );
  openForm({
    title: ["Merge ", quoted(name)],
    content: [
      field("Into", target),
      paragraph(
        `Its ${labelsOf(name)} will go to that class, and `,
        quoted(name),
        " will no longer be offered. It can be undone.",
      ),
    ],
    action: "Merge",
    isDestructive: true,
    submit: () => change({ action: "merge", name, to: target.value }),
  });
}

function remove(name) {
  const effect = state.multiple
    ? `It will be taken out of ${labelsOf(name)}, which keep their other classes.`
    : `Its ${labelsOf(name)} will no longer count. Those items will be asked again, unless another person's vote stands.`;
  openForm({
    title: ["Remove ", quoted(name), "?"],
    content: [
      paragraph(effect),
      paragraph("It can be undone. To keep the labels under another name, merge the class instead."),
    ],
    action: "Remove",
    isDestructive: true,
    submit: () => change({ action: "remove", name }),
  });
}

function row(name) {
  const actions = { Describe: describe, Rename: rename, Merge: merge, Remove: remove };
  const buttons = Object.entries(actions).map(([word, action]) =>
    button(word, () => action(name), { class: "small", "aria-label": `${word} ${name}` }),
  );
  const description = descriptions.get(name);
  const about = element(
    "div",
    { class: "about" },
    paragraph(element("b", {}, isolated(name)), " ", quiet(labelsOf(name))),
    Boolean(description) && element("p", { class: "prose", dir: "auto" }, description),
  );
  return element("li", {}, about, element("div", { class: "row" }, buttons));
}

function render() {
  if (!isOpen) return;
  draw(byId("class-list"), [state.classes, [...descriptions]], () => classNames().map(row));
  undoButton.hidden = !lastClassChange;
  setText(undoButton, `Undo: ${lastClassChange}`);
}

onSubmit(byId("new-class"), () =>
  attempt(async () => {
    const name = byId("new-class-name").value;
    await post("class", { name });
    byId("new-class-name").value = "";
    await reload();
    say("Added the class ", isolated(name), ".");
  }),
);
undoButton.addEventListener("click", async (event) => {
  if (isUndoing || event.detail > 1) return;
  isUndoing = true;
  await attempt(() => change({ action: "undo" }));
  isUndoing = false;
});
for (const name of ["state", "guide"]) on(name, render);

export default {
  title: "Classes",
  isOwners: true,
  open() {
    isOpen = true;
    render();
    loadGuide();
  },
  close() {
    isOpen = false;
  },
};
