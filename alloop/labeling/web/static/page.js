"use strict";
// Users' text only ever reaches the page as text nodes.
// A label is a class's name, a list of names where several may apply, or null for a skip.
const token = new URLSearchParams(location.search).get("token");
const $ = (id) => document.getElementById(id);
let state = null; // the server's latest
let reading = null; // the open item on the screen, which only this person's own action replaces
let correcting = null; // an item from the history, shown instead of the open one
let busy = false; // a change is on its way, so keys must not reach the next, unseen item
let offline = false;
let unsaved = ""; // why the last change was not saved, shown until one is
let lastTap = { what: null, at: 0 };
const DOUBLE_TAP = 300; // milliseconds; nobody reads an item in less
let selected = 0; // among the classes that match the search
let historySize = 20;
let latestRequest = 0;
const drawn = {};
// The classes chosen and not yet saved, by id. An empty list is "none of these".
const drafts = new Map();
// What this tab has answered, as { id, annotation }, so that undo never takes back another's label.
const GIVEN = `given ${token}`;
const given = JSON.parse(sessionStorage.getItem(GIVEN) ?? "[]");

// The server

function address(path, query = {}) {
  return `/api/${path}?${new URLSearchParams({ ...query, token })}`;
}

async function call(path, query, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path, query), body ? post : {}).catch(() => {
    throw new Error("The server does not answer. Start alloop again with the same command.");
  });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw Object.assign(new Error(problem.error ?? response.statusText), { isStale: response.status === 409 });
  }
  return body ? response.headers : response.json();
}

async function refresh() {
  const request = ++latestRequest;
  try {
    const fresh = await call("state", { history: historySize });
    if (request !== latestRequest) return;
    if (!state) $("suggest").checked = fresh.suggest;
    if (offline) say("Connected again.");
    state = fresh;
    reading ??= fresh.item;
    offline = false;
    render();
  } catch (error) {
    if (!offline) say(error.message, true);
    offline = true;
  }
}

// `saved` is given the response's headers and returns what to say. `stale` is called if the server knew better.
async function change(path, body, what, saved, stale = () => {}) {
  if (busy) return;
  busy = true;
  latestRequest++;
  clearSearch();
  render();
  say("Saving…");
  try {
    const done = saved(await call(path, {}, body));
    unsaved = "";
    say(done);
  } catch (error) {
    unsaved = `Not saved: ${what}.`;
    say(error.message, true);
    offline ||= error.message.startsWith("The server");
    if (error.isStale) stale();
  }
  sessionStorage.setItem(GIVEN, JSON.stringify(given));
  await refresh();
  busy = false;
}

// What a person does

const shown = () => correcting ?? reading;
const chosen = () => drafts.get(shown()?.id) ?? null;

function suggestion() {
  if (!$("suggest").checked) return null;
  return shown()?.suggestion ?? null;
}

function inWords(label) {
  if (label === null) return "skipped";
  if (!Array.isArray(label)) return label;
  return label.length ? label.join(", ") : "none of these";
}

function isDoubleTap(what) {
  const now = performance.now();
  const isRepeated = what === lastTap.what && now < lastTap.at + DOUBLE_TAP;
  lastTap = { what, at: now };
  if (isRepeated && !busy) say("Ignored a double tap. This item is not answered yet.");
  return isRepeated;
}

function answer(label) {
  if (!shown() || (correcting && label === null)) return;
  const { id, key } = shown();
  const body = { id, key, label, correcting: Boolean(correcting) };
  function moveOn() {
    drafts.delete(id);
    if (body.correcting) correcting = null;
    if (reading?.id === id) reading = null;
  }
  function saved(headers) {
    moveOn();
    const annotation = headers.get("Alloop-Annotation");
    if (!annotation) return `That answer stood already: ${inWords(label)}`;
    given.push({ id, annotation: Number(annotation) });
    return label === null ? "Skipped." : `Saved: ${inWords(label)}`;
  }
  change("answer", body, `“${inWords(label)}” for item ${id}`, saved, moveOn);
}

function skip() {
  if (!isDoubleTap("skip")) answer(null);
}

function setChosen(names) {
  if (busy || !shown()) return;
  const inOrder = names && state.classes.map(([name]) => name).filter((name) => names.includes(name));
  drafts.set(shown().id, inOrder);
  clearSearch();
  render();
}

function choose(name) {
  if (!state.multiple) {
    if (isSearching() || !isDoubleTap(`class ${name}`)) answer(name);
    return;
  }
  const names = new Set(chosen());
  if (!names.delete(name)) names.add(name);
  // Taking the last class away is not yet an answer.
  setChosen(names.size ? [...names] : null);
}

function toggleNone() {
  setChosen(chosen()?.length === 0 ? null : []);
}

function takeSuggestion() {
  if (state.multiple) setChosen(suggestion());
  else if (!isDoubleTap("suggestion")) answer(suggestion());
}

function save() {
  if (chosen()) answer(chosen());
  else if (shown() && !busy) say("Nothing is chosen. If no class applies, choose “None of these” first.");
}

function undo() {
  if (!given.length || correcting) return;
  function undone() {
    given.pop();
    reading = null;
    return "Undone.";
  }
  change("undo", given.at(-1), `the undo of item ${given.at(-1).id}`, undone, () => given.pop());
}

async function correct(entry) {
  try {
    correcting = { ...(await call("item", { id: entry.id })), label: entry.label };
    if (state.multiple) drafts.set(entry.id, entry.label);
  } catch (error) {
    say(error.message, true);
  }
  render();
  scrollTo(0, 0);
}

function cancel() {
  if (correcting) drafts.delete(correcting.id);
  correcting = null;
  clearSearch();
  render();
}

function addClass(event) {
  event.preventDefault();
  const name = $("name").value;
  change("class", { name }, `the class ${name}`, () => {
    $("name").value = "";
    $("name").blur();
    const added = `Added the class ${name}. A class cannot be renamed or removed.`;
    if (state.keys.length < 10) return added;
    return `${added} With over ten classes, digits no longer choose: type a name.`;
  });
}

// Searching the classes

function clearSearch() {
  $("search").value = "";
  selected = 0;
}

function matches() {
  const typed = fold($("search").value);
  function rank(name) {
    if (name === $("search").value.trim()) return 0;
    if (fold(name) === typed) return 1;
    return fold(name).startsWith(typed) ? 2 : 3;
  }
  return state.classes
    .filter(([name]) => typed.split(" ").every((word) => fold(name).includes(word)))
    .sort(([a], [b]) => rank(a) - rank(b));
}

const fold = (text) => text.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();
// Such a key is no command and no shortcut, or typing "spam" would skip the item.
const beginsName = (key) => state.classes.some(([name]) => name !== key && fold(name).startsWith(key));

const isSearching = () => Boolean($("search").value || selected);

function move(step) {
  selected = Math.max(0, Math.min(matches().length - 1, selected + step));
  render();
  $("classes").children[selected]?.scrollIntoView({ block: "nearest" });
}

// Drawing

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
  if (drawn[id] === key) return;
  $(id).replaceChildren(...make());
  drawn[id] = key;
  if (id === "item") $(id).scrollTo(0, 0);
}

function say(text, bad = false) {
  Object.assign($("message"), { textContent: `${unsaved} ${text}`.trim(), className: bad || unsaved ? "bad" : "" });
}

function heading(item) {
  if (correcting) return `Correcting item ${item.id}, now: ${inWords(item.label)}`;
  if (item && item.id !== state.item?.id) return `Item ${item.id} · it may have been answered elsewhere meanwhile`;
  if (item) return `Item ${item.id} · ${state.left} left${state.trains ? " before the model trains again" : ""}`;
  return "";
}

function notice() {
  if (state.error) return state.error;
  if (!state.trains) return "Finished. Press Ctrl-C in the terminal to see the estimate.";
  if (!state.stopped) return "Training the model and choosing the next items… You can correct earlier answers meanwhile.";
  const reasons = { budget: "the budget is spent", "empty pool": "every item has been asked" };
  return `Finished: ${reasons[state.stopped] ?? state.stopped}. Press Ctrl-C in the terminal to write your table and model.`;
}

function itemNodes(item) {
  if (!item) return [notice()];
  if (item.picture) {
    const image = element("img", { src: address("picture", { id: item.id }), alt: `Item ${item.id}` });
    image.onclick = () => image.classList.toggle("zoomed");
    image.onload = () => image.classList.toggle("small", image.naturalWidth < 64);
    return [image, ...fieldNodes(item.fields)];
  }
  return fieldNodes(item.fields);
}

function fieldNodes(fields) {
  if (!fields.length) return [];
  if (fields.length === 1 && fields[0][0] === "text") return [fields[0][1]];
  const rows = fields.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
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

function classButton([name, count]) {
  const button = element("button", { onclick: () => choose(name), disabled: !shown() });
  const key = state.keys.find((_, position) => state.classes[position][0] === name);
  if (key && !beginsName(key)) button.append(element("kbd", {}, key));
  if (state.multiple) button.append(element("span", { className: "tick", ariaHidden: "true" }));
  button.append(
    element("span", { className: "name" }, name),
    element("span", { className: "quiet", title: "Labels so far" }, String(count)),
  );
  return button;
}

function renderClasses() {
  if ($("search").hidden) {
    $("search").hidden = false;
    if (state.multiple) $("search").placeholder = "Type to search, Enter to add or remove";
    if (!state.keys.length) $("search").focus();
  }
  const found = matches();
  draw("classes", [found, state.keys, !shown()], () => found.map(classButton));
  // Marked in place, so that a button keeps the focus when it is pressed.
  found.forEach(([name], position) => {
    const button = $("classes").children[position];
    button.classList.toggle("selected", isSearching() && position === selected);
    if (!state.multiple) return;
    const isChosen = Boolean(chosen()?.includes(name));
    button.ariaPressed = isChosen;
    button.querySelector(".tick").textContent = isChosen ? "✓" : "";
  });
}

function chosenNodes() {
  if (!chosen()) return [element("span", { className: "quiet" }, "Choose every class that applies.")];
  if (!chosen().length) return [element("b", {}, "No class applies.")];
  return chosen().map((name) => element("button", { onclick: () => choose(name), title: "Remove" }, `${name} ×`));
}

function renderSet() {
  $("set").hidden = !state.multiple;
  draw("chosen", chosen(), chosenNodes);
  $("none").disabled = !shown();
  $("none").ariaPressed = chosen()?.length === 0;
  $("save").disabled = !chosen();
}

function renderSuggestion() {
  $("suggestion").hidden = suggestion() === null;
  if (suggestion() === null) return;
  draw("suggestion", suggestion(), () => [
    "The model suggests ",
    element("b", {}, inWords(suggestion())),
    " ",
    element("kbd", {}, state.multiple ? "=" : "Enter"),
  ]);
}

function historyButton(entry) {
  return element(
    "button",
    { onclick: () => correct(entry) },
    element("span", { className: "text" }, entry.text || entry.id),
    element("b", { className: entry.label === null ? "skipped" : "" }, inWords(entry.label)),
  );
}

function render() {
  const item = shown();
  Object.assign($("bar"), { max: state.goal, value: state.labels });
  $("count").textContent = `${state.labels.toLocaleString()} of ${state.goal.toLocaleString()} labelled`;
  $("heading").textContent = heading(item);
  draw("item", item ? [item.id, item.key] : notice(), () => itemNodes(item));
  renderSuggestion();
  renderSet();
  renderClasses();
  $("skip").disabled = !item || Boolean(correcting);
  $("undo").disabled = !given.length || Boolean(correcting);
  $("cancel").hidden = !correcting;
  $("metric").textContent = state.metric;
  $("accuracy").textContent = state.accuracy;
  for (const node of [$("curve"), $("suggest").parentElement]) node.style.display = state.trains ? "" : "none";
  draw("curve", state.curve, () => curveNodes(state.curve));
  $("history").classList.toggle("sets", state.multiple);
  draw("history", state.history, () => state.history.map(historyButton));
  $("more").hidden = state.history.length < historySize;
}

// Keys

function enter() {
  if (isSearching()) {
    const match = matches()[selected];
    if (match) choose(match[0]);
  } else if (state.multiple) {
    save();
  } else if (suggestion() !== null) {
    takeSuggestion();
  }
}

function keyActions(target) {
  const actions = { Escape: cancel };
  if (target.tagName !== "BUTTON") actions.Enter = enter;
  if (!$("search").value) {
    Object.assign(actions, { ArrowRight: skip, ArrowLeft: undo });
    if (state.multiple) actions["-"] = toggleNone;
    if (state.multiple && suggestion()) actions["="] = takeSuggestion;
  }
  if (state.keys.length && !$("search").value) {
    if (!beginsName("s")) actions.s = skip;
    if (!beginsName("u")) actions.u = undo;
    state.keys.forEach((key, position) => {
      if (!beginsName(key)) actions[key] = () => choose(state.classes[position][0]);
    });
  } else {
    Object.assign(actions, { ArrowDown: () => move(1), ArrowUp: () => move(-1) });
  }
  return actions;
}

function onKey(event) {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (!state || modified || event.isComposing || event.target === $("name")) return;
  // A key that is held down must not label items that nobody has read, nor press a focused button again.
  const isHeld = event.repeat && !["ArrowDown", "ArrowUp"].includes(event.key);
  if (isHeld && event.key === "Enter") event.preventDefault();
  const actions = keyActions(event.target);
  if (!Object.hasOwn(actions, event.key)) {
    const isUnusedDigit = state.keys.length && !$("search").value && /^\d$/.test(event.key) && !beginsName(event.key);
    if (isUnusedDigit) event.preventDefault();
    else if (event.key.length === 1 && event.key !== " ") $("search").focus();
    return;
  }
  event.preventDefault();
  if (!isHeld) actions[event.key]();
}

document.addEventListener("keydown", onKey);
// After a click, Enter must not press that button again.
document.addEventListener("click", (event) => {
  if (event.detail) event.target.closest("button")?.blur();
});
$("search").oninput = () => {
  selected = 0;
  render();
};
$("more").onclick = () => {
  historySize *= 5;
  refresh();
};
$("suggest").onchange = render;
$("suggestion").onclick = takeSuggestion;
$("none").onclick = toggleNone;
$("save").onclick = save;
$("skip").onclick = skip;
$("undo").onclick = undo;
$("cancel").onclick = cancel;
$("add").onsubmit = addClass;

(async function poll() {
  if (!busy) await refresh();
  setTimeout(poll, state?.item || state?.stopped ? 1500 : 300);
})();
