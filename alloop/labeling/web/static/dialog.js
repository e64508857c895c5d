// Modal dialogs. The browser keeps the focus within one, closes it on Esc, and then puts the focus back.

import { button, element, onSubmit, setText } from "./dom.js";

let opened = 0; // one may open over another, and each needs its own id

export function openDialog(title, content, kind = null) {
  const heading = element("h2", { id: `dialog-${++opened}`, tabindex: -1 }, title);
  const closer = button("Close", () => dialog.close(), { class: "plain" });
  const top = element("div", { class: "row spread" }, heading, closer);
  const dialog = element(
    "dialog",
    { class: kind, "aria-labelledby": heading.id, onclose: () => dialog.remove() },
    top,
    content,
  );
  dialog.addEventListener("keydown", (event) => event.stopPropagation()); // the screen behind gets no keys
  document.body.append(dialog);
  dialog.showModal();
  (dialog.querySelector("[autofocus]") ?? heading).focus();
  return dialog;
}

export const field = (label, control) => element("label", { class: "field" }, label, control);

// If `submit` fails, the dialog says why and stays open with what was typed.
export function openForm({ title, content, action, submit, isDestructive = false, kind = null }) {
  const problem = element("p", { class: "bad", role: "alert" });
  const confirm = element("button", { class: isDestructive ? "danger" : "primary" }, action);
  const buttons = element(
    "div",
    { class: "row" },
    confirm,
    button("Cancel", () => dialog.close()),
  );
  const form = element("form", {}, content, problem, buttons);
  const dialog = openDialog(title, form, kind);
  let isSubmitting = false;
  onSubmit(form, async () => {
    if (isSubmitting) return;
    isSubmitting = true;
    setText(problem, "");
    try {
      await submit();
      dialog.close();
    } catch (error) {
      setText(problem, `Not saved. ${error.message}`);
    }
    isSubmitting = false;
  });
  return dialog;
}
