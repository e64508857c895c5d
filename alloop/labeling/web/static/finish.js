// Finish: whether to go on, how much work a bound takes, and the statement once it holds.

import { get, latestOnly, post } from "./api.js";
import { byId, draw, element, onSubmit, setText } from "./dom.js";
import { on } from "./events.js";
import { attempt } from "./message.js";
import { go, place } from "./places.js";
import { reload, state } from "./state.js";

const FORECAST_WAIT = 30 * 60_000; // milliseconds; it may have to train
const fields = { max_error: byId("max-error"), confidence: byId("confidence") };
const fetchStanding = latestOnly(() => get("finish"));
const fetchForecast = latestOnly(() => post("forecast", bound(), FORECAST_WAIT));
let isOpen = false;
let shownAt = null; // the state that the screen was fetched for

const asShare = (input) => Number((input.valueAsNumber / 100).toPrecision(12));
const grounds = () => JSON.stringify([state.labels, state.stopped, state.advice, state.finishing]);
const bound = () => ({ max_error: asShare(fields.max_error), confidence: asShare(fields.confidence) });

function render(standing) {
  setText(byId("finish-advice"), standing.advice ?? "This run has a test set to go by. See Progress.");
  byId("finish-stage").hidden = standing.stage === null;
  setText(byId("finish-stage-text"), standing.stage ?? "");
  byId("finish-start").hidden = standing.stage !== null;
  byId("finish-advice-panel").hidden = standing.statement !== null;
  setText(byId("bound-heading"), standing.statement ? "A stricter bound" : "Label every row, to a known bound");
  byId("finish-done").hidden = standing.statement === null;
  draw(byId("statement"), standing.statement, () =>
    (standing.statement ?? "").split("\n\n").map((paragraph) => element("p", {}, paragraph)),
  );
}

async function load() {
  shownAt = grounds();
  const standing = await fetchStanding();
  if (!standing) return null;
  const wasUnderWay = !byId("finish-stage").hidden;
  render(standing);
  if (wasUnderWay && standing.stage === null) forecast();
  return standing;
}

async function forecast() {
  const text = byId("forecast");
  byId("finish-begin").disabled = true;
  if (!byId("bound").checkValidity()) {
    fetchForecast().catch(() => null); // so that a reply under way is dropped
    setText(text, "Give a share of wrong labels below 100%, and a confidence from 50% to below 100%.");
    return;
  }
  setText(text, "Working out how many labels that takes…");
  try {
    const reply = await fetchForecast();
    if (!reply) return;
    setText(text, reply.body.text);
    byId("finish-begin").disabled = false;
  } catch (error) {
    setText(text, error.message);
  }
}

async function open() {
  isOpen = true;
  const standing = await load();
  if (!standing) return;
  for (const [name, input] of Object.entries(fields)) input.value = Number((100 * standing[name]).toPrecision(12));
  if (standing.stage === null) await forecast();
}

byId("bound").addEventListener("change", forecast);
onSubmit(byId("bound"), () => {
  if (byId("finish-begin").disabled) return;
  attempt(async () => {
    await post("finish", bound());
    await reload();
    go(place("label"));
  });
});
byId("finish-cancel").addEventListener("click", () =>
  attempt(async () => {
    await post("finish/cancel", {});
    await reload();
    await open();
  }),
);
on("state", () => {
  if (isOpen && shownAt !== grounds()) attempt(load);
});

export default {
  title: "Finish",
  isOwners: true,
  open: () => attempt(open),
  close() {
    isOpen = false;
  },
};
