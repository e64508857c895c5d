// Every answer is written to the browser's storage before it is sent, and stays until the server has taken it.
// An entry holds the answers of one request. Its `sender` is the tab that sends it, or null once that has closed.

import { post, SHORT_WAIT } from "./api.js";
import { emit } from "./events.js";
import { complain, say } from "./message.js";
import { isLocked, outdate, refresh, reload } from "./state.js";
import { randomId, Shelf, tab } from "./storage.js";
import { remember } from "./undo.js";
import { counted, inWords } from "./words.js";

const RETRY = 1000; // milliseconds
const ABANDONED = 3 * SHORT_WAIT; // a sender that is silent for so long has crashed, and another tab takes over

const shelf = new Shelf("localStorage", "outbox");
let sending = Promise.resolve();
let lastGivenAt = 0;

export const entries = () => shelf.values().sort((one, other) => one.givenAt - other.givenAt);
export const isDurable = () => shelf.isDurable;
export const pending = () => entries().filter((entry) => !entry.refusal);
const idsOf = (entry) => entry.answers.map((answer) => answer.id);
export const isPending = (id) => pending().some((entry) => idsOf(entry).includes(id));
export const hasOwnPending = () => pending().some((entry) => entry.givenIn === tab);

// Both return once the first attempt is over, whatever came of it.
export const giveAnswer = (answer) => give([answer], false);
export const giveInBulk = (answers) => give(answers, true);

function give(answers, isBulk) {
  lastGivenAt = Math.max(Date.now(), lastGivenAt + 1);
  const entry = {
    name: randomId(),
    answers,
    isBulk,
    givenAt: lastGivenAt,
    givenIn: tab,
    sender: tab,
    touchedAt: Date.now(),
  };
  shelf.write(entry.name, entry);
  say("Saving…");
  announce(answers, "sending");
  return flush();
}

export function dismiss(entry) {
  shelf.remove(entry.name);
  if (entry.refusal) emit("outbox");
  else announce(entry.answers, "refused");
  reload();
}

function announce(answers, status) {
  for (const { id, label } of answers) emit("answer", { id, label, status });
  emit("outbox");
}

// Another tab may have settled the entry meanwhile, and it must not come back.
function update(entry, changes) {
  const stored = shelf.read(entry.name);
  if (stored) shelf.write(entry.name, { ...stored, ...changes });
}

function flush() {
  sending = sending.then(sendAll).catch(reportError);
  return sending;
}

const isForThisTab = (entry) =>
  [tab, null].includes(entry.sender) || Date.now() > entry.touchedAt + ABANDONED;

async function sendAll() {
  const held = new Set(); // items with an earlier answer that is still unsent, which a later one must not overtake
  let silence = null;
  for (const { name } of pending()) {
    const entry = shelf.read(name);
    if (!entry || entry.refusal) continue;
    if (isForThisTab(entry)) {
      update(entry, { sender: tab, touchedAt: Date.now() });
      if (silence || idsOf(entry).some((id) => held.has(id))) {
        keepWaiting(entry, silence);
      } else {
        const error = await send(entry);
        if (!error) continue;
        if (error.status === null) silence = error;
      }
    }
    for (const id of idsOf(entry)) held.add(id);
  }
}

// Returns the error, if the entry has to be sent again.
async function send(entry) {
  const again = Boolean(entry.wasSent);
  update(entry, { wasSent: true });
  let reply;
  try {
    if (entry.isBulk) reply = await post("bulk", { answers: entry.answers, again }, SHORT_WAIT);
    else reply = await post("answer", { ...entry.answers[0], again }, SHORT_WAIT);
  } catch (error) {
    // 403 may only mean that another project is being served at this address for now.
    if (error.status === null || error.status === 403 || error.status >= 500) {
      keepWaiting(entry, error);
      return error;
    }
    outdate();
    refuse(entry, entry.answers, error.message);
    complain("Not saved.");
  }
  if (reply) {
    outdate();
    if (entry.isBulk) settleBulk(entry, reply.body);
    else settleAnswer(entry, reply.headers.get("Alloop-Annotation"));
  }
  shelf.remove(entry.name);
  emit("outbox");
  if (again || entry.isWaiting) refresh();
  return null;
}

function keepWaiting(entry, error) {
  update(entry, { isWaiting: true, reason: error?.message ?? "", isStuck: error?.status === 500 });
  if (entry.isWaiting) {
    emit("outbox");
  } else {
    say("Not saved yet.");
    announce(entry.answers, "waiting");
  }
}

// It stays in storage, and so on the screen, until someone dismisses it.
function refuse(entry, answers, refusal) {
  const name = `${entry.name} ${answers[0].id}`;
  shelf.write(name, { ...entry, name, answers, refusal });
  announce(answers, "refused");
}

function settleAnswer(entry, annotation) {
  const [{ id, label }] = entry.answers;
  if (annotation && entry.givenIn === tab) remember({ id, annotation: Number(annotation) });
  if (!annotation) say("Nothing changed, since that item has its answer already.");
  else if (label === null) say("Skipped.");
  else say("Saved: ", inWords(label));
  announce(entry.answers, "saved");
}

function settleBulk(entry, { saved, refused }) {
  const reasons = new Map(refused.map(({ id, error }) => [id, error]));
  for (const answer of entry.answers) {
    if (reasons.has(answer.id)) refuse(entry, [answer], reasons.get(answer.id));
  }
  const undoable = saved.filter(({ annotation }) => annotation);
  if (undoable.length && entry.givenIn === tab) remember({ saved: undoable });
  if (saved.length) say(`Saved ${counted(saved.length, "label")} in bulk.`);
  else complain("Not saved.");
  announce(
    entry.answers.filter(({ id }) => !reasons.has(id)),
    "saved",
  );
}

async function keepSending() {
  if (isLocked) return;
  await flush();
  setTimeout(keepSending, RETRY);
}

export function startSending() {
  addEventListener("storage", (event) => {
    if (!shelf.owns(event.key)) return;
    // Another tab has settled an answer that had waited, perhaps for the item that this tab still holds.
    if (event.newValue === null && JSON.parse(event.oldValue).isWaiting) reload();
    emit("outbox");
  });
  addEventListener("pagehide", () => {
    for (const entry of pending()) {
      if (entry.sender === tab) update(entry, { sender: null, isWaiting: true });
    }
  });
  addEventListener("beforeunload", (event) => {
    if (!isDurable() && pending().length) event.preventDefault();
  });
  emit("outbox");
  keepSending();
}
