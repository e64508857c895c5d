// Starts the page, and shows the screen that its address names.

import bulk from "./bulk.js";
import classes from "./classes.js";
import { byId } from "./dom.js";
import { on } from "./events.js";
import find from "./find.js";
import finish from "./finish.js";
import { fitToVisitor } from "./frame.js";
import { showHelp } from "./help.js";
import { act, isField } from "./keys.js";
import label from "./label.js";
import { forgetNews } from "./message.js";
import { startSending } from "./outbox.js";
import { currentPlace } from "./places.js";
import progress from "./progress.js";
import review from "./review.js";
import { isLocked, isOwner, startPolling, state } from "./state.js";
import team from "./team.js";

// A screen has a title, open(query) and close(), and may have onKey(event) and isOwners.
const SCREENS = new Map(Object.entries({ label, find, bulk, review, progress, classes, team, finish }));
let current = null;

function isAllowed(name) {
  if (state.spans && ["bulk", "finish"].includes(name)) return false;
  return state.trains && SCREENS.has(name) && (isOwner() || !SCREENS.get(name).isOwners);
}

function showScreen() {
  if (!state || isLocked) return;
  const { screen, query } = currentPlace();
  const name = isAllowed(screen) ? screen : "label";
  if (name !== current) switchTo(name);
  SCREENS.get(name).open(query);
}

function switchTo(name) {
  document.querySelector("dialog[open]")?.close();
  if (current) {
    SCREENS.get(current).close();
    forgetNews();
  }
  current = name;
  for (const other of SCREENS.keys()) byId(`${other}-screen`).hidden = other !== name;
  for (const link of byId("screens").children)
    link.setAttribute("aria-current", link.hash === `#${name}` && "page");
  document.title = [SCREENS.get(name).title, state.name, "alloop"].filter(Boolean).join(" · ");
  byId(`${name}-screen`).querySelector("h1").focus();
  scrollTo(0, 0);
}

function onKey(event) {
  if (!current || isLocked || document.querySelector("dialog[open]")) return;
  SCREENS.get(current).onKey?.(event);
  if (!isField(document.activeElement)) act(event, { "?": showHelp });
}

on("state", () => {
  if (current) return;
  fitToVisitor();
  showScreen();
});
addEventListener("hashchange", showScreen);
document.addEventListener("keydown", onKey);
byId("help").addEventListener("click", () => {
  if (state) showHelp();
});
// A link to where one already is makes no hashchange.
byId("screens").addEventListener("click", (event) => {
  if (event.target.hash === location.hash) byId(`${current}-screen`).querySelector("h1").focus();
});
startSending();
startPolling();
