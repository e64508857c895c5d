// A list of items in which the keys act on the one that has the focus.

import { digitActions, toggled } from "./choices.js";
import { element, setChildren } from "./dom.js";
import { on } from "./events.js";
import { itemName, itemNodes } from "./item.js";
import { act, isControl, isField, noteNewItem } from "./keys.js";
import { pickLabel } from "./picker.js";
import { state } from "./state.js";
import { zoom } from "./zoom.js";

export class CardList {
  #container;
  #kind;
  #parts = new Map(); // { node, top, body, foot } by card

  // `kind` has top(card) and foot(card), which give nodes, keys(card), and choose(card, label).
  constructor(container, kind) {
    this.#container = container;
    this.#kind = kind;
    on("classes", () => this.redrawAll());
  }

  get cards() {
    return [...this.#parts.keys()];
  }

  find(id) {
    return this.cards.find((card) => card.id === id);
  }

  clear() {
    this.#parts.clear();
    this.#container.replaceChildren();
  }

  // Returns the cards that were not in the list before.
  add(cards) {
    const fresh = cards.filter((card) => !this.find(card.id));
    for (const card of fresh) {
      const top = element("div", { class: "row spread top" });
      const foot = element("div", { class: "foot" });
      const body = element(
        "div",
        { id: `${this.#container.id}-${this.#parts.size}`, class: "item" },
        itemNodes(card),
      );
      const node = element(
        "article",
        { class: "panel card", tabindex: 0, "aria-label": `Item ${card.id}`, "aria-describedby": body.id },
        top,
        body,
        foot,
      );
      this.#parts.set(card, { node, top, foot, body });
      this.#container.append(node);
      this.redraw(card);
    }
    // A long text scrolls, and must do so by keyboard too.
    for (const card of fresh) {
      const { body } = this.#parts.get(card);
      if (body.scrollHeight > body.clientHeight) body.tabIndex = 0;
    }
    return fresh;
  }

  redraw(card) {
    if (!this.#parts.has(card)) return;
    const { node, top, body, foot } = this.#parts.get(card);
    if (top.contains(document.activeElement) || foot.contains(document.activeElement))
      node.focus({ preventScroll: true });
    setChildren(top, this.#kind.top(card));
    if (state.spans) setChildren(body, itemNodes(card));
    setChildren(foot, this.#kind.foot(card));
  }

  redrawAll() {
    for (const card of this.cards) this.redraw(card);
  }

  focus(card) {
    const node = this.#parts.get(card)?.node;
    node?.focus({ preventScroll: true });
    node?.scrollIntoView({ block: "nearest" });
  }

  step(card, by) {
    this.focus(this.cards[this.cards.indexOf(card) + by]);
  }

  // A key that has labelled one card goes on to the next.
  #chooseAndAdvance(card, label) {
    this.#kind.choose(card, label);
    this.advance(card);
  }

  advance(card) {
    this.step(card, 1);
    noteNewItem();
  }

  pick(card, chosen = card.label) {
    this.focus(card); // where the dialog will leave the focus
    const preview = element("div", { class: "item preview", tabindex: 0 }, itemNodes(card));
    pickLabel({
      title: itemName(card),
      preview,
      chosen,
      view: card,
      answer: (label) => this.#chooseAndAdvance(card, label),
    });
  }

  // `tap(card, label)` is what a digit does where a label is one class.
  onKey(event, tap) {
    const card = this.cards.find((other) => this.#parts.get(other).node.contains(event.target));
    if (!card) {
      const mayEnter = !isField(event.target) || event.target.type === "search";
      return mayEnter && this.cards.length > 0 && act(event, { ArrowDown: () => this.focus(this.cards[0]) });
    }
    const onDigit = (name) => (state.multiple ? this.pick(card, toggled(card.label, name)) : tap(card, name));
    const actions = { ...this.#kind.keys(card, event), ...(state.spans ? {} : digitActions(onDigit)) };
    if (event.target !== this.#parts.get(card).body) {
      actions.ArrowDown = () => this.step(card, 1);
      actions.ArrowUp = () => this.step(card, -1);
    }
    if (!isControl(event.target)) actions.Enter = () => this.pick(card);
    if (card.picture) actions["+"] = () => zoom(card);
    return act(event, actions);
  }
}
