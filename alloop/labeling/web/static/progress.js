// Progress: the learning curve, the labels by class, and the model's confusions.

import { get, latestOnly } from "./api.js";
import { curveNodes } from "./curve.js";
import { breakable, byId, draw, element, isolated, setText, table } from "./dom.js";
import { on } from "./events.js";
import { place } from "./places.js";
import { state } from "./state.js";
import { counted, number } from "./words.js";

const fetchConfusions = latestOnly(() => get("confusions"));
let isOpen = false;
let confusionsAt = null; // the counts that they were fetched for

function countNodes() {
  const commonestFirst = state.classes.toSorted(([, one], [, other]) => other - one);
  const most = Math.max(1, commonestFirst[0][1]);
  const rows = commonestFirst.map(([name, count]) => {
    const bar = element("span", { class: "bar" });
    bar.style.width = `${(100 * count) / most}%`;
    const link = element("a", { href: place("review", { show: "class", value: name }) }, isolated(name));
    return element("li", {}, link, element("span", {}, number(count)), bar);
  });
  return element("ul", {}, rows);
}

function confusionNodes({ pairs, of, note }) {
  const rows = pairs.map(({ predicted, given, count }) => [
    isolated(breakable(predicted)),
    isolated(breakable(given)),
    number(count),
  ]);
  const among = counted(of, "labelled item");
  return [
    element("p", { class: "quiet" }, note),
    of > 0 && element("p", {}, pairs.length ? `Among ${among}:` : `None among ${among}.`),
    pairs.length > 0 && table(["The model said", "The label is", "Items"], rows),
  ];
}

async function loadConfusions() {
  const counts = JSON.stringify([state.labels, state.classes]);
  if (counts === confusionsAt) return;
  confusionsAt = counts;
  try {
    const confusions = await fetchConfusions();
    if (confusions) draw(byId("confusions"), confusions, () => confusionNodes(confusions));
  } catch (error) {
    confusionsAt = null;
    draw(byId("confusions"), error.message, () => element("p", { class: "quiet" }, error.message));
  }
}

function render() {
  if (!isOpen) return;
  setText(byId("curve-heading"), state.metric);
  setText(byId("curve-figure"), state.accuracy);
  const width = byId("curve").clientWidth;
  draw(byId("curve"), [state.curve, state.curve_unit, width], () =>
    curveNodes(state.curve, state.metric, state.curve_unit, width),
  );
  draw(byId("counts"), state.classes, countNodes);
  loadConfusions();
}

on("state", render);
addEventListener("resize", render);

export default {
  title: "Progress",
  open() {
    isOpen = true;
    render();
  },
  close() {
    isOpen = false;
  },
};
