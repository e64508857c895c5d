// The classes to choose from, on the labelling screen and in a dialog.

import { beginsName, digitActions, keyOf, matches, toggled } from "./choices.js";
import { openDialog } from "./dialog.js";
import { breakable, button, draw, element, isolated, keyCap, quiet, setText } from "./dom.js";
import { descriptions } from "./guide.js";
import { act, isControl, isPlain, isTooSoon } from "./keys.js";
import { Marker } from "./marker.js";
import { say } from "./message.js";
import { state } from "./state.js";
import { number, partInWords } from "./words.js";

const NOWHERE = -1;

export class Picker {
  // { chosen }, in which a set of classes is kept until it is saved. Null while there is nothing to answer.
  draft = null;
  #answer;
  #position = NOWHERE; // among the classes that match the search

  // `answer` is given the label, and whether its name was typed. The elements' ids begin with `prefix`.
  constructor(prefix, answer) {
    this.#answer = answer;
    this.marker = new Marker(() => this.render()); // for spans, its node is to be put where the text goes
    this.search = element("input", {
      id: `${prefix}search`,
      type: "text",
      dir: "auto",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      "aria-label": "Search the classes",
      oninput: () => this.#moveTo(this.search.value ? 0 : NOWHERE),
    });
    this.chips = element("div", {
      id: `${prefix}chosen`,
      class: "chosen",
      role: "group",
      "aria-label": "Chosen classes",
      "aria-live": "polite",
    });
    this.none = button(["None of these ", keyCap("-")], () => this.#toggleNone(), { id: `${prefix}none` });
    this.saver = button(["Save ", keyCap("Enter")], () => this.#save(), {
      id: `${prefix}save`,
      class: "primary",
    });
    this.set = element("div", { id: `${prefix}set`, class: "row set" }, this.chips, this.none, this.saver);
    this.list = element("div", {
      id: `${prefix}classes`,
      class: "classes",
      role: "group",
      "aria-label": "Classes",
    });
    this.spoken = element("p", { class: "unseen", role: "status" });
    this.node = element("div", { class: "picker" }, this.set, this.search, this.list, this.spoken, this.marker.spoken);
  }

  get isSearching() {
    return Boolean(this.search.value) || this.#position !== NOWHERE;
  }

  get #chosen() {
    return this.draft?.chosen ?? null;
  }

  // The model's spans, while the person has changed none.
  get #offered() {
    return this.draft && !this.#chosen ? this.marker.spans : null;
  }

  clearSearch() {
    this.search.value = "";
    this.#moveTo(NOWHERE);
  }

  setChosen(names) {
    if (!this.draft) return;
    this.draft.chosen = names;
    this.clearSearch();
  }

  #choose(name) {
    if (!this.draft) return;
    if (state.spans) {
      this.marker.assign(name);
      this.clearSearch();
      return;
    }
    if (state.multiple) {
      this.setChosen(toggled(this.#chosen, name));
      return;
    }
    const wasTyped = this.isSearching;
    this.clearSearch();
    this.#answer(name, wasTyped);
  }

  #toggleNone() {
    this.setChosen(this.#chosen?.length === 0 ? null : []);
  }

  #save() {
    if (state.spans && this.marker.isSelectionUnused) say("Give the selected words a class, or press Esc.");
    else if (this.#chosen) this.#answer(this.#chosen, true);
    else if (this.#offered) this.#acceptOffer();
    else if (this.draft) say("Nothing is chosen. If no class applies, choose “None of these” first.");
  }

  // The Enter that saved the last text must not accept spans that nobody has seen.
  #acceptOffer() {
    if (!isTooSoon()) this.#answer(this.#offered, true);
  }

  #enter() {
    const match = matches(this.search.value)[this.#position];
    if (match !== undefined) this.#choose(match);
    else if (state.multiple && !this.isSearching) this.#save();
  }

  #moveTo(position) {
    this.#position = position;
    this.render();
    this.list.children[position]?.scrollIntoView({ block: "nearest" });
  }

  #step(by) {
    const last = matches(this.search.value).length - 1;
    this.#moveTo(Math.max(0, Math.min(last, this.#position + by)));
    // Enter would otherwise press a focused button, and not take the marked class.
    if (isControl(document.activeElement)) this.search.focus();
  }

  // `commands` are further keys. Like the digits, they act only while nothing is typed, and if they begin no name.
  onKey(event, commands = {}) {
    if (state.spans && this.draft && !this.search.value && this.marker.onKey(event)) return;
    const actions = { ArrowDown: () => this.#step(1), ArrowUp: () => this.#step(-1) };
    if (!isControl(event.target)) actions.Enter = () => this.#enter();
    if (!this.search.value) {
      const own = state.multiple ? { "-": () => this.#toggleNone() } : {};
      for (const [key, action] of Object.entries({ ...own, ...commands })) {
        if (!beginsName(key)) actions[key] = action;
      }
      Object.assign(
        actions,
        digitActions((name) => this.#choose(name)),
      );
    }
    if (act(event, actions) || !isPlain(event) || event.key.length > 1 || event.key === " ") return;
    const isStrayDigit = /\d/.test(event.key) && !this.search.value && !beginsName(event.key);
    if (isStrayDigit && state.keys.length === state.classes.length) event.preventDefault();
    else this.search.focus();
  }

  render() {
    const togglesClasses = state.multiple && !state.spans;
    this.search.placeholder = `Type a class, Enter to ${togglesClasses ? "add or remove" : "choose"}`;
    this.marker.render();
    this.#renderClasses();
    this.set.hidden = !state.multiple;
    draw(this.chips, [this.#chosen, Boolean(this.#offered)], () => this.#chipNodes());
    this.none.setAttribute("aria-pressed", this.#chosen?.length === 0);
    this.none.setAttribute("aria-disabled", !this.draft);
    this.saver.setAttribute("aria-disabled", !this.#chosen && !this.#offered);
  }

  #renderClasses() {
    const found = matches(this.search.value);
    const counts = new Map(state.classes);
    draw(this.list, [found, state.classes, state.keys, [...descriptions]], () => {
      if (!found.length) return quiet("No class matches.");
      return found.map((name) => this.#classButton(name, counts.get(name)));
    });
    found.forEach((name, position) => {
      const node = this.list.children[position];
      node.classList.toggle("selected", position === this.#position);
      node.setAttribute("aria-disabled", !this.draft);
      if (state.multiple && !state.spans) node.setAttribute("aria-pressed", Boolean(this.#chosen?.includes(name)));
    });
    setText(this.spoken, this.isSearching ? (found[this.#position] ?? "No class matches.") : "");
  }

  #classButton(name, count) {
    const description = descriptions.get(name) || null;
    const parts = [
      keyOf(name) && keyCap(keyOf(name)),
      element("span", { class: "name", dir: "auto" }, breakable(name)),
      element("span", { class: "quiet count", title: "Labels so far", "aria-hidden": "true" }, number(count)),
      description && element("span", { class: "quiet description", dir: "auto" }, description),
    ];
    return button(parts, () => this.#choose(name), { title: description });
  }

  #chipNodes() {
    if (this.#offered) return quiet("Save the suggestion as it is, or change it.");
    if (!this.#chosen)
      return quiet(state.spans ? "Select words, then choose their class." : "Choose every class that applies.");
    if (!this.#chosen.length) return element("b", {}, "No class applies.");
    if (state.spans) {
      return this.#chosen.map((span) =>
        button([partInWords(span), " ×"], () => this.marker.remove(span), { "aria-label": `Remove ${span.text}` }),
      );
    }
    return this.#chosen.map((name) =>
      button([isolated(name), " ×"], () => this.#choose(name), { "aria-label": `Remove ${name}` }),
    );
  }
}

// Asks for a label in a dialog, under `preview`. `chosen` is where a set starts from.
// The spans of `view` are marked within the preview.
export function pickLabel({ title, preview, chosen, answer, view }) {
  const picker = new Picker("pick-", (label) => {
    dialog.close();
    answer(label);
  });
  picker.draft = { ...view, chosen: state.multiple ? chosen : null };
  if (state.spans) {
    preview.querySelector(".marked").replaceWith(picker.marker.node);
    picker.marker.show(picker.draft);
  }
  picker.render();
  const dialog = openDialog(title, [preview, picker.node], "wide");
  dialog.addEventListener("keydown", (event) => {
    if (!picker.marker.hasSelection || !act(event, { Escape: () => picker.marker.clearSelection() }))
      picker.onKey(event);
  });
  // After a click, Enter must not press that button again.
  picker.node.addEventListener("click", (event) => {
    if (event.detail && dialog.open && event.target !== picker.search) dialog.querySelector("h2").focus();
  });
}
