// What one module tells the others.
//   state      a fresh state has come
//   classes    the classes or their keys are not what they were
//   guide      the guidelines and the classes' descriptions have come
//   answer     { id, label, status }, where status is sending, waiting, saved or refused
//   outbox     an answer has entered or left the outbox, or changed there
//   undone     the ids whose answers were taken back
//   flagged    { id, note }
//   locked     the link no longer works; with the server's advice

const listeners = new Map();

export function on(name, listener) {
  listeners.set(name, [...(listeners.get(name) ?? []), listener]);
}

export function emit(name, detail) {
  for (const listener of listeners.get(name) ?? []) listener(detail);
  if (name === "locked") listeners.clear(); // the screens that listened are gone
}
