// The server's latest state. Asking for it also takes or renews the lease on this tab's item.

import { get, postOnLeaving, SHORT_WAIT } from "./api.js";
import { byId, setText } from "./dom.js";
import { emit } from "./events.js";

const USUAL_PAUSE = 2000; // milliseconds between polls
const SHORT_PAUSE = 700;
const IDLE = 10 * 60_000; // without a key or the pointer, after which the lease is left to lapse

export let state = null;
export let isCurrent = false; // whether `state` was asked for after this tab's last change
export let isOnline = true;
export let historySize = 20;
let asked = 0;
let superseded = 0; // replies to requests up to this one are out of date
export let isLocked = false;
let activeAt = Date.now();

export const isOwner = () => state.annotator === null;
export const classNames = () => state.classes.map(([name]) => name);
const isIdle = () => Date.now() > activeAt + IDLE;

export async function refresh() {
  if (isLocked || document.hidden) return;
  const turn = ++asked;
  let fresh;
  try {
    fresh = await get("state", { history: historySize }, SHORT_WAIT);
  } catch (error) {
    if (turn > superseded) fail(error);
    return;
  }
  if (turn <= superseded || isLocked) return;
  superseded = turn;
  accept(fresh);
}

function accept(fresh) {
  const choices = (known) => JSON.stringify([known.classes.map(([name]) => name), known.keys]);
  const before = state;
  state = fresh;
  isCurrent = true;
  isOnline = true;
  showConnection("");
  emit("state");
  if (before && choices(before) !== choices(fresh)) emit("classes", before);
}

function fail(error) {
  if (isLocked) return;
  if (error.status === 403) {
    isLocked = true;
    emit("locked", error.message);
    return;
  }
  isOnline = false;
  showConnection(`${error.message} Trying again…`);
  if (state) emit("state");
}

function showConnection(text) {
  setText(byId("connection"), text);
}

export function outdate() {
  superseded = asked;
  isCurrent = false;
}

// After a change: no reply that was already under way will be used.
export function reload() {
  outdate();
  return refresh();
}

export function showMoreHistory() {
  historySize *= 5;
  refresh();
}

async function poll() {
  if (isLocked) return;
  if (isIdle()) showConnection("Paused while you are away.");
  else await refresh();
  const isEager = !isOnline || state?.awaited === "model";
  setTimeout(poll, isEager ? SHORT_PAUSE : USUAL_PAUSE);
}

function noteActivity() {
  const wasIdle = isIdle();
  activeAt = Date.now();
  if (wasIdle) refresh();
}

export function startPolling() {
  for (const name of ["keydown", "pointerdown", "pointermove", "wheel"]) {
    addEventListener(name, noteActivity, { capture: true, passive: true });
  }
  document.addEventListener("visibilitychange", () => {
    activeAt = Date.now();
    refresh();
  });
  addEventListener("pagehide", () => postOnLeaving("leave"));
  poll();
}
