"use strict";
// Users' text only ever reaches the page as text nodes.
const token = new URLSearchParams(location.search).get("token");
const $ = (id) => document.getElementById(id);
let state = null; // the server's latest
let correcting = null; // an item from the history, shown instead of the open one
let busy = false; // a change is on its way, so keys must not reach the next, unseen item
let offline = false;
let selected = 0;
let historySize = 20;
let latestRequest = 0;
const drawn = {};
// What this tab has answered, so that undo never takes back another tab's label.
const given = JSON.parse(sessionStorage.getItem(token) ?? "[]");

function address(path, query = {}) {
  return `/api/${path}?${new URLSearchParams({ ...query, token })}`;
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Redraws only what changed, so that polling keeps scroll positions, selections and focus.
function draw(id, content, make) {
  const key = JSON.stringify(content);
  if (drawn[id] !== key) $(id).replaceChildren(...make());
  drawn[id] = key;
}

function say(text, bad = false) {
  Object.assign($("message"), { textContent: text, className: bad ? "bad" : "" });
}

async function call(path, query, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path, query), body ? post : {}).catch(() => {
    throw new Error("The server does not answer. Start alloop again with the same command.");
  });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return body ? null : response.json();
}

async function refresh() {
  const request = ++latestRequest;
  try {
    const fresh = await call("state", { history: historySize });
    if (request !== latestRequest) return;
    if (!state) $("suggest").checked = fresh.suggest;
    if (offline) say("Connected again.");
    [state, offline] = [fresh, false];
    render();
  } catch (error) {
    if (!offline) say(error.message, true);
    offline = true;
  }
}

async function change(path, body, done, saved = () => {}) {
  if (busy) return;
  busy = true;
  latestRequest++;
  say("Saving…");
  try {
    await call(path, {}, body);
    saved();
    sessionStorage.setItem(token, JSON.stringify(given));
    say(done);
    correcting = null;
  } catch (error) {
    say(`Not saved. ${error.message}`, true);
    offline ||= error.message.startsWith("The server");
  }
  [$("search").value, selected] = ["", 0];
  await refresh();
  busy = false;
}

const shown = () => correcting ?? state?.item;
const suggestion = () => ($("suggest").checked ? (shown()?.suggestion ?? null) : null);

function answer(label) {
  if (!shown() || (correcting && label === null)) return;
  const body = { id: shown().id, label, correcting: Boolean(correcting) };
  const changes = correcting?.label !== label;
  change("answer", body, label === null ? "Skipped." : `Saved: ${label}`, () => changes && given.push(body.id));
}

function undo() {
  if (given.length && !correcting) change("undo", { id: given.at(-1) }, "Undone.", () => given.pop());
}

async function correct(entry) {
  try {
    correcting = entry && { ...(await call("item", { id: entry.id })), label: entry.label };
  } catch (error) {
    say(error.message, true);
  }
  render();
  scrollTo(0, 0);
}

function matches() {
  const typed = $("search").value.trim().toLowerCase();
  const rank = (name) => (name === typed ? 0 : name.startsWith(typed) ? 1 : 2);
  return state.classes
    .filter(([name]) => typed.split(/\s+/).every((word) => name.toLowerCase().includes(word)))
    .sort(([a], [b]) => rank(a.toLowerCase()) - rank(b.toLowerCase()));
}

function itemNodes(item, notice) {
  if (!item) return [notice];
  if (item.picture) {
    const image = element("img", { src: address("picture", { id: item.id }), alt: `Item ${item.id}` });
    image.onload = () => image.classList.toggle("small", image.naturalWidth < 64);
    return [image];
  }
  if (item.fields.length === 1 && item.fields[0][0] === "text") return [item.fields[0][1]];
  const rows = item.fields.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return [element("dl", {}, ...rows)];
}

function curveNodes(points) {
  const last = Math.max(1, ...points.map(([labels]) => labels));
  const x = (labels) => 34 + (258 * labels) / last;
  const y = (value) => 110 - 102 * value;
  const along = (column) => points.map((point) => `${x(point[0])},${y(point[column])}`);
  const grid = [0, 0.5, 1].flatMap((value) => [
    shape("line", { x1: 34, x2: 292, y1: y(value), y2: y(value) }),
    shape("text", { x: 30, y: y(value) + 3, "text-anchor": "end" }, `${100 * value}%`),
  ]);
  if (!points.length) return grid;
  return [
    ...grid,
    shape("polygon", { points: [...along(2), ...along(3).reverse()].join(" ") }),
    shape("polyline", { points: along(1).join(" ") }),
    shape("circle", { cx: x(points.at(-1)[0]), cy: y(points.at(-1)[1]), r: 3 }),
    shape("text", { x: 292, y: 125, "text-anchor": "end" }, `${last} labels`),
  ];
}

function renderClasses(item) {
  const found = matches();
  const searching = !state.keys.length;
  const marked = searching && ($("search").value || selected) ? selected : -1;
  if ($("search").hidden && searching) {
    $("search").hidden = false;
    $("search").focus();
  }
  draw("classes", [found, marked, !item], () =>
    found.map(([name, count], at) =>
      element(
        "button",
        { onclick: () => answer(name), disabled: !item, className: at === marked ? "selected" : "" },
        searching ? "" : element("kbd", {}, state.keys[at]),
        element("span", { className: "name" }, name),
        element("span", { className: "quiet", title: "Labels so far" }, String(count)),
      ),
    ),
  );
}

function render() {
  const item = shown();
  const reasons = { budget: "the budget is spent", "empty pool": "every item has been asked" };
  const finished = `Finished: ${reasons[state.stopped] ?? state.stopped}. Press Ctrl-C in the terminal to write your table and model.`;
  const training = "Training the model and choosing the next items… You can correct earlier answers meanwhile.";
  const notice = state.error ?? (state.stopped ? finished : training);
  Object.assign($("bar"), { max: state.goal, value: state.labels });
  $("count").textContent = `${state.labels.toLocaleString()} of ${state.goal.toLocaleString()} labelled`;
  $("heading").textContent = correcting
    ? `Correcting item ${item.id}, now: ${item.label ?? "skipped"}`
    : item ? `Item ${item.id} · ${state.left} left before the model trains again` : "";
  draw("item", item?.id ?? [notice], () => itemNodes(item, notice));
  $("suggestion").hidden = suggestion() === null;
  draw("suggestion", suggestion(), () => ["The model suggests ", element("b", {}, suggestion() ?? ""), " ", element("kbd", {}, "Enter")]);
  renderClasses(item);
  $("skip").disabled = !item || Boolean(correcting);
  $("undo").disabled = !given.length || Boolean(correcting);
  $("cancel").hidden = !correcting;
  $("accuracy").textContent = state.accuracy;
  draw("curve", state.curve, () => curveNodes(state.curve));
  draw("history", state.history, () =>
    state.history.map((entry) =>
      element(
        "button",
        { onclick: () => correct(entry) },
        element("span", { className: "text" }, entry.text || entry.id),
        element("b", {}, entry.label ?? "skipped"),
      ),
    ),
  );
  $("more").hidden = state.history.length < historySize;
}

function onKey(event) {
  if (!state || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.target === $("name")) return;
  const typed = $("search").value;
  const found = matches();
  const move = (step) => {
    selected = Math.max(0, Math.min(found.length - 1, selected + step));
    render();
    $("classes").children[selected]?.scrollIntoView({ block: "nearest" });
  };
  const actions = { Escape: () => (($("search").value = ""), (selected = 0), correct(null)) };
  if (!typed) Object.assign(actions, { ArrowRight: () => answer(null), ArrowLeft: undo });
  if (state.keys.length) {
    Object.assign(actions, { s: () => answer(null), u: undo });
    state.keys.forEach((key, at) => (actions[key] = () => answer(state.classes[at][0])));
  } else {
    Object.assign(actions, { ArrowDown: () => move(1), ArrowUp: () => move(-1) });
    if (event.key.length === 1 && event.key !== " ") $("search").focus();
  }
  const choice = typed || selected ? (found[selected]?.[0] ?? null) : suggestion();
  if (choice !== null && event.target.tagName !== "BUTTON") actions.Enter = () => answer(choice);
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  // A key that is held down must not label items that nobody has read.
  if (!event.repeat || ["ArrowDown", "ArrowUp"].includes(event.key)) actions[event.key]();
}

document.addEventListener("keydown", onKey);
// After a click, Enter must not press that button again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
$("search").oninput = () => ((selected = 0), render());
$("suggest").onchange = render;
$("suggestion").onclick = () => answer(suggestion());
$("skip").onclick = () => answer(null);
$("undo").onclick = undo;
$("cancel").onclick = () => correct(null);
$("more").onclick = () => ((historySize *= 5), refresh());
$("add").onsubmit = async (event) => {
  event.preventDefault();
  await change("class", { name: $("name").value }, `Added the class ${$("name").value}`);
  $("name").value = "";
  $("name").blur();
};

(async function poll() {
  if (!busy) await refresh();
  setTimeout(poll, state?.item || state?.stopped ? 1500 : 300);
})();
