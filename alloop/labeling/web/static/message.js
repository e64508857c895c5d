// The line at the foot of the page that says what has just happened.

import { byId, setChildren } from "./dom.js";

const line = byId("message");

export function say(...parts) {
  line.className = "";
  setChildren(line, parts);
}

export function complain(...parts) {
  say(parts);
  line.className = "bad";
}

// A complaint stays.
export function forgetNews() {
  if (!line.className) say();
}

// Runs `action`, and says so if it fails.
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    complain(error.message);
  }
}
