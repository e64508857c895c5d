// Team: the annotators, their links, and how well they agree.

import { get, latestOnly, post } from "./api.js";
import { openForm } from "./dialog.js";
import { button, byId, draw, element, isolated, onSubmit, quiet } from "./dom.js";
import { attempt, say } from "./message.js";
import { place } from "./places.js";
import { counted, number, percent, personName } from "./words.js";

const PAUSE = 15_000; // milliseconds between updates; the figures take some computing

const fetchTeam = latestOnly(() => get("team"));
let timer = null;

async function load() {
  const team = await fetchTeam();
  if (!team) return;
  draw(byId("agreement"), [team.agreement_text, team.overlap, team.disputed], () => agreementNodes(team));
  draw(byId("annotators"), team.annotators, () => {
    if (!team.annotators.length)
      return element("li", {}, quiet("Nobody is invited yet. Each annotator gets a link of their own."));
    return team.annotators.map(row);
  });
}

function agreementNodes({ agreement_text, overlap, disputed }) {
  const sharing = overlap
    ? `${percent(overlap)} of items go to several people.`
    : "No item is sent to several people; --overlap sets that share.";
  const queue = element(
    "a",
    { href: place("review", { show: "disputed" }) },
    `Settle ${counted(disputed, "disagreement")}`,
  );
  return [element("p", {}, agreement_text), element("p", {}, quiet(sharing), " ", disputed > 0 && queue)];
}

function row(person) {
  const { name, labels, skips, shared } = person;
  const answers = element(
    "a",
    { href: place("review", { show: "annotator", value: name ?? "" }) },
    counted(labels, "label"),
  );
  const about = element(
    "div",
    { class: "about" },
    element(
      "p",
      {},
      element("b", {}, isolated(personName(name))),
      " ",
      person.is_revoked && element("span", { class: "badge warn" }, "Revoked"),
    ),
    element("p", {}, answers, ` · ${counted(skips, "skip")} · ${number(shared)} shared with others`),
    element("p", { class: "quiet" }, `Reliability: ${person.reliability_text}`),
  );
  return element("li", {}, about, name !== null && element("div", { class: "row" }, linkControls(person)));
}

function linkControls({ name, link }) {
  const named = (word) => ({ class: "small", "aria-label": `${word}: ${name}` });
  if (!link) return button("New link", () => attempt(() => invite(name)), named("New link"));
  const address = element("input", {
    class: "link",
    readonly: true,
    value: new URL(link, location.origin),
    "aria-label": `Link of ${name}`,
  });
  return [
    address,
    button("Copy link", () => copy(address, name), named("Copy link")),
    button("Revoke", () => revoke(name), named("Revoke")),
  ];
}

async function copy(address, name) {
  try {
    await navigator.clipboard.writeText(address.value);
    say("Copied the link of ", isolated(name), ".");
  } catch {
    address.focus();
    address.select();
    say("The browser would not copy it. It is selected: press Ctrl-C.");
  }
}

async function invite(name) {
  await post("team", { action: "invite", name });
  await load();
  say(isolated(name), " has a link. Copy it, and send it to them alone.");
}

function revoke(name) {
  openForm({
    title: ["Revoke the link of ", isolated(name), "?"],
    content: element(
      "p",
      {},
      "It stops working at once, and their open item goes to someone else. Their labels stay. You can give them a new link later.",
    ),
    action: "Revoke",
    isDestructive: true,
    submit: async () => {
      await post("team", { action: "revoke", name });
      await load();
      say("Revoked the link of ", isolated(name), ".");
    },
  });
}

function update() {
  if (!document.hidden) load().catch(() => {}); // the foot of the page already tells of a lost server
}

onSubmit(byId("invite"), () =>
  attempt(async () => {
    await invite(byId("invitee").value);
    byId("invitee").value = "";
  }),
);

export default {
  title: "Team",
  isOwners: true,
  open() {
    clearInterval(timer);
    timer = setInterval(update, PAUSE);
    attempt(load);
  },
  close() {
    clearInterval(timer);
  },
};
