// Find: searching the pool by words, or by likeness to an item.

import { get, latestOnly } from "./api.js";
import { byId, onSubmit, setChildren, setText } from "./dom.js";
import { anchorNodes } from "./item.js";
import { currentPlace, go, place } from "./places.js";
import { Results } from "./results.js";
import { state } from "./state.js";

const results = new Results(byId("found"), byId("find-more"));
const note = byId("find-note");
const fetchAnchor = latestOnly(({ like, key }) =>
  like === undefined ? null : get("item", { id: like, key }),
);

async function showAnchor(query) {
  byId("likeness").hidden = true;
  const anchor = await fetchAnchor(query);
  if (!anchor) return;
  setChildren(byId("likeness"), anchorNodes(anchor));
  byId("likeness").hidden = false;
}

async function search(query) {
  setText(note, "Searching…");
  const reply = await results.load((offset) => get("search", { ...query, offset }));
  if (!reply) return;
  const usual = reply.items.length
    ? `↓ goes to the results. There, ${state.spans ? "" : "a digit or "}Enter labels an item.`
    : "Nothing was found.";
  setText(note, reply.note ?? usual);
}

async function open(query) {
  byId("words").value = query.words ?? "";
  byId("only-open").checked = query.open === "1";
  try {
    if (query.words || query.like !== undefined) {
      await Promise.all([showAnchor(query), search(query)]);
    } else {
      results.clear();
      showAnchor({});
      setText(
        note,
        "Look for examples of a rare class. From any item, “More like this” finds its neighbours.",
      );
      byId("words").focus();
    }
  } catch (error) {
    setText(note, error.message);
  }
}

function submit() {
  const { like, key } = currentPlace().query;
  const words = byId("words").value.trim();
  const query = !words && like !== undefined ? { like, key } : { words };
  if (byId("only-open").checked) query.open = 1;
  go(place("find", query));
}

onSubmit(byId("find"), submit);
byId("only-open").addEventListener("change", submit);

export default { title: "Find", open, close: () => results.clear(), onKey: (event) => results.onKey(event) };
