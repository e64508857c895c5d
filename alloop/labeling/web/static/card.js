// What a listed item says of itself: its label, votes and flags.

import { button, element, isolated, quiet } from "./dom.js";
import { flag, unflag } from "./flag.js";
import { fieldsNode } from "./item.js";
import { bulkPlace, likePlace } from "./places.js";
import { isOwner, state } from "./state.js";
import { inWords, isSameLabel, personName } from "./words.js";

const OUTCOMES = { sending: "Saving…", waiting: "Waiting", saved: "Saved", refused: "Not saved" };

export const needsRuling = (card) =>
  card.label !== null && (card.disputed || card.before !== null || card.instead !== null);
export const ownNote = (card) =>
  card.flags.find(({ annotator }) => annotator === state.annotator)?.note ?? "";
const badge = (content, kind = "") => element("span", { class: `badge ${kind}` }, content);

export function voter({ annotator, source }) {
  if (source === "known") return "the data";
  return element(
    "span",
    {},
    isolated(personName(annotator)),
    source !== "person" && source !== "undo" && ` (${source})`,
  );
}

// The votes, gathered by label.
export function tally(card) {
  const groups = [];
  for (const vote of card.votes) {
    const group = groups.find(({ label }) => isSameLabel(label, vote.label));
    if (group) group.votes.push(vote);
    else groups.push({ label: vote.label, votes: [vote] });
  }
  return groups;
}

export function outcomeBadge({ outcome }) {
  if (!outcome) return null;
  const { status, label } = outcome;
  return badge([OUTCOMES[status], status !== "saved" && [" ", inWords(label)]], `outcome ${status}`);
}

function standing(card) {
  if (card.label !== null) return badge(inWords(card.label), "label");
  if (card.status === "skipped") return badge("Skipped");
  if (card.status === "held") return badge("Someone has it open");
  if (card.status === "labelled") return badge("Labelled by someone else");
  return null;
}

export function badges(card) {
  return element(
    "p",
    { class: "row badges" },
    card.disputed && badge("Disputed", "warn"),
    card.ruled && badge("Settled"),
    outcomeBadge(card),
    standing(card),
  );
}

export function before(card) {
  if (card.before === null) return null;
  const earlier = fieldsNode(card.before) ?? quiet("What it said then is not known.");
  return element(
    "div",
    { class: "before" },
    element("p", { class: "caption" }, "Edited since it was labelled. Before:"),
    earlier,
  );
}

export function flags(card) {
  return card.flags.map(({ annotator, note }) => {
    return element(
      "p",
      { class: "note flag" },
      element("b", {}, "Flagged by ", isolated(personName(annotator))),
      Boolean(note) && [": ", isolated(note)],
    );
  });
}

export function tools(card) {
  return element(
    "div",
    { class: "row tools" },
    button("Flag", () => flag(card, ownNote(card)), { class: "plain" }),
    card.flags.length > 0 &&
      button(card.flags.length > 1 ? "Clear the flags" : "Clear the flag", () => unflag(card), {
        class: "plain",
      }),
    element("a", { href: likePlace(card) }, "More like this"),
    !state.spans && element("a", { href: bulkPlace(card) }, "Screenful"),
  );
}

// What this tab has done to a card since it was fetched

export function noteAnswer(card, { label, status }) {
  card.outcome = { label, status };
  if (status !== "saved" || (isSameLabel(label, card.label) && !needsRuling(card))) return;
  card.earlier = { ...card, outcome: null };
  const othersVotes = card.votes.filter(({ annotator }) => annotator !== null);
  const ruled = isOwner() && othersVotes.some((vote) => vote.label !== null);
  Object.assign(card, {
    label,
    status: "labelled",
    own: true,
    disputed: false,
    before: null,
    instead: null,
    ruled,
    votes: othersVotes,
  });
}

export function noteUndo(card) {
  Object.assign(card, card.earlier, { earlier: card.earlier.earlier, flags: card.flags });
}

export function noteFlag(card, note) {
  const isCleared = note === null && isOwner();
  card.flags = card.flags.filter(({ annotator }) => !isCleared && annotator !== state.annotator);
  if (note !== null) card.flags.push({ annotator: state.annotator, note });
}
