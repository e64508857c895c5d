// The items that Find and Review list, each of which can be labelled where it is.

import { latestOnly } from "./api.js";
import {
  badges,
  before,
  flags,
  needsRuling,
  noteAnswer,
  noteFlag,
  noteUndo,
  ownNote,
  tally,
  tools,
  voter,
} from "./card.js";
import { CardList } from "./card-list.js";
import { keyOf } from "./choices.js";
import { button, element, isolated, keyCap, quiet } from "./dom.js";
import { on } from "./events.js";
import { flag } from "./flag.js";
import { itemName } from "./item.js";
import { act, isDoubleTap, isField } from "./keys.js";
import { attempt } from "./message.js";
import { giveAnswer } from "./outbox.js";
import { bulkPlace, go, likePlace } from "./places.js";
import { classNames, isOwner, refresh, state } from "./state.js";
import { undo } from "./undo-buttons.js";
import { inWords, isSameLabel, joined } from "./words.js";

const MOST_BUTTONS = 8; // with more classes, a card opens the picker
const VOTE_KEYS = "abcdefgh";
const nothing = async () => null;

export class Results {
  #list;
  #more;
  #fetchPage = nothing;
  #fetchLatest = latestOnly((offset) => this.#fetchPage(offset));

  constructor(container, more) {
    this.#more = more;
    this.#list = new CardList(container, {
      top: (card) => [element("h2", {}, itemName(card)), badges(card)],
      foot: (card) => [before(card), flags(card), this.#votes(card), this.#choices(card), tools(card)],
      keys: (card) => this.#keys(card),
      choose: (card, label) => this.#give(card, label),
    });
    more.addEventListener("click", () => attempt(() => this.#showMore()));
    on("answer", (answer) => this.#change(answer.id, (card) => noteAnswer(card, answer)));
    on("flagged", ({ id, note }) => this.#change(id, (card) => noteFlag(card, note)));
    on("undone", (ids) => attempt(() => this.#showUndone(ids)));
  }

  clear() {
    this.#fetchPage = nothing;
    this.#fetchLatest(); // so that a reply under way is dropped
    this.#list.clear();
    this.#more.hidden = true;
  }

  // `fetchPage(offset)` gives { items, more }. Returns its first reply, or null if something else is shown by then.
  async load(fetchPage) {
    this.clear();
    this.#fetchPage = fetchPage;
    const reply = await this.#fetchLatest(0);
    if (!reply) return null;
    this.#list.add(reply.items);
    this.#more.hidden = !reply.more;
    return reply;
  }

  // A card that was changed here may have left the server's list, so it does not count towards the offset.
  async #showMore() {
    let offset = this.#list.cards.filter((card) => !card.isChanged).length;
    let fresh = [];
    while (!fresh.length && !this.#more.hidden) {
      const reply = await this.#fetchLatest(offset);
      if (!reply) return;
      fresh = this.#list.add(reply.items);
      offset += reply.items.length;
      this.#more.hidden = !reply.more;
    }
    this.#list.focus(fresh[0] ?? this.#list.cards.at(-1));
  }

  async #showUndone(ids) {
    if (ids.every((id) => this.#list.find(id)?.earlier)) {
      for (const id of ids) this.#change(id, noteUndo);
    } else {
      await this.load(this.#fetchPage); // it was answered elsewhere, so only the server knows what stands now
    }
    this.#list.focus(this.#list.find(ids[0]));
  }

  focusFirst() {
    this.#list.focus(this.#list.cards[0]);
  }

  onKey(event) {
    if (this.#list.onKey(event, (card, name) => this.#tap(card, name))) return;
    if (!isField(event.target)) act(event, { ArrowLeft: undo, u: undo });
  }

  #change(id, change) {
    const card = this.#list.find(id);
    if (!card) return;
    change(card);
    card.isChanged = true;
    this.#list.redraw(card);
  }

  async #give(card, label) {
    const isUnderWay = ["sending", "waiting"].includes(card.outcome?.status);
    const correcting = card.own || isUnderWay || (isOwner() && card.status === "labelled");
    await giveAnswer({ id: card.id, key: card.key, label, correcting });
    refresh();
  }

  #tap(card, label) {
    if (isDoubleTap(label)) return;
    this.#give(card, label);
    this.#list.advance(card);
  }

  #keys(card) {
    const keys = {
      "!": () => flag(card, ownNote(card)),
      "/": () => go(likePlace(card)),
    };
    if (!state.spans) keys["*"] = () => go(bulkPlace(card));
    if (needsRuling(card)) keys["="] = () => this.#tap(card, card.label);
    if (card.instead !== null) keys.s = () => this.#tap(card, card.instead);
    tally(card)
      .slice(0, VOTE_KEYS.length)
      .forEach(({ label }, position) => {
        if (card.disputed && label !== null) keys[VOTE_KEYS[position]] = () => this.#tap(card, label);
      });
    return keys;
  }

  #votes(card) {
    const groups = tally(card);
    const rows = groups.map(({ label, votes }, position) => {
      const voters = quiet("given by ", joined(votes.map(voter)));
      if (groups.length === 1 && isSameLabel(label, card.label)) return element("li", {}, voters);
      if (!card.disputed || label === null)
        return element("li", {}, element("span", {}, inWords(label)), voters);
      const key = VOTE_KEYS[position];
      const content = [key && keyCap(key), " ", inWords(label)];
      return element(
        "li",
        {},
        button(content, () => this.#give(card, label), { class: "small" }),
        voters,
      );
    });
    return rows.length > 0 && element("ul", { class: "votes", "aria-label": "Votes" }, rows);
  }

  #choices(card) {
    const choices = [];
    if (needsRuling(card))
      choices.push(
        button([keyCap("="), " Keep the label"], () => this.#give(card, card.label), { class: "small" }),
      );
    if (card.instead !== null)
      choices.push(
        button([keyCap("s"), " Take the model's: ", inWords(card.instead)], () => this.#give(card, card.instead), {
          class: "small",
        }),
      );
    if (card.disputed || state.multiple || state.classes.length > MOST_BUTTONS) {
      choices.push(
        button(card.label === null ? "Label…" : "Change…", () => this.#list.pick(card), { class: "small" }),
      );
    } else {
      choices.push(classNames().map((name) => this.#classButton(card, name)));
    }
    return element("div", { class: "row choices" }, choices);
  }

  #classButton(card, name) {
    const content = [keyOf(name) && keyCap(keyOf(name)), " ", isolated(name)];
    return button(content, () => this.#give(card, name), {
      class: "small",
      "aria-pressed": String(card.label === name),
    });
  }
}
