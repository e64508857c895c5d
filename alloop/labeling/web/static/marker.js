// The text in which a person marks spans: they select words by mouse or keys, and the picker gives the class.

import { draw, element, setText } from "./dom.js";
import { markedText, overlap, textOf } from "./marks.js";
import { say } from "./message.js";

const STRIDE = 10; // words, with Ctrl

// A click on a character's second half puts the caret after it, where the next word may begin.
function isAfterPointer({ startContainer, startOffset }, { clientX, clientY }) {
  if (startContainer.nodeType !== Node.TEXT_NODE || !startOffset) return false;
  const previous = document.createRange();
  previous.setStart(startContainer, startOffset - 1);
  previous.setEnd(startContainer, startOffset);
  return [...previous.getClientRects()].some(
    ({ left, right, top, bottom }) => left <= clientX && clientX < right && top <= clientY && clientY < bottom,
  );
}

export class Marker {
  #view = null; // { fields, pieces, chosen }
  #offered = null; // the model's spans, which the person's first change starts from
  #selection = null; // { start, end }
  #anchor = -1; // the pieces at which the selection begins and ends
  #cursor = -1;
  #changed;

  // `changed` is called when the spans or the selection have.
  constructor(changed) {
    this.#changed = changed;
    this.node = element("div", { class: "text prose marked editable", dir: "auto" });
    this.spoken = element("p", { class: "unseen", role: "status" });
    // A drag may end outside the text.
    this.node.addEventListener("mousedown", () =>
      addEventListener("mouseup", (event) => this.#takeMouseSelection(event), { once: true }),
    );
  }

  get hasSelection() {
    return this.#selection !== null;
  }

  // Words are selected that are no span yet, as when their class was forgotten.
  get isSelectionUnused() {
    return this.hasSelection && !this.#spans.some((span) => overlap(span, this.#selection));
  }

  get #spans() {
    return this.spans ?? [];
  }

  // Those that are shown; null if there is no answer yet.
  get spans() {
    return this.#view?.chosen ?? this.#offered;
  }

  show(view, offered = null) {
    if (view !== this.#view) {
      this.#selection = null;
      this.#anchor = this.#cursor = -1;
    }
    this.#view = view;
    this.#offered = offered;
    this.render();
  }

  render() {
    const view = this.#view;
    if (!view) return;
    const isOffer = !view.chosen && this.#offered;
    const spans = this.#spans;
    const isNew = draw(this.node, [view.key, spans, Boolean(isOffer), this.#selection], () =>
      markedText(textOf(view), spans, this.#selection, isOffer ? "offered" : ""),
    );
    if (isNew) this.node.querySelector(".selection")?.scrollIntoView({ block: "nearest" });
    setText(this.spoken, this.#selection ? `Selected: ${this.#words(this.#selection)}` : "");
  }

  #words({ start, end }) {
    return [...textOf(this.#view)].slice(start, end).join("");
  }

  // The selection becomes a span of this class, in place of any that it overlaps.
  assign(label) {
    this.#takeMouseSelection({ altKey: false }, true); // as made by touch
    if (!this.#selection) {
      say("Select the words first: drag over them, or use the arrow keys.");
      return;
    }
    const { start, end } = this.#selection;
    const others = this.#spans.filter((span) => !overlap(span, this.#selection));
    const spans = [...others, { start, end, label, text: this.#words(this.#selection) }];
    this.#selection = null;
    this.#anchor = this.#cursor = Math.max(this.#anchor, this.#cursor);
    this.#setSpans(spans.sort((one, other) => one.start - other.start));
  }

  // Taking the last span away is not yet an answer, unless the model's would then come back.
  remove(range) {
    const others = this.#spans.filter((span) => !overlap(span, range));
    if (others.length < this.#spans.length) this.#setSpans(others.length || this.#offered ? others : null);
  }

  // A selection that stayed would hold up saving, as words that still need a class.
  #removeSelected() {
    if (!this.#selection) return;
    this.remove(this.#selection);
    this.clearSelection();
  }

  #setSpans(spans) {
    this.#view.chosen = spans;
    this.#changed();
  }

  clearSelection() {
    this.#selection = null;
    this.#changed();
  }

  #selectPieces(anchor, cursor) {
    const { pieces } = this.#view;
    if (!pieces.length) return;
    const within = (place) => Math.max(0, Math.min(pieces.length - 1, place));
    this.#anchor = within(anchor);
    this.#cursor = within(cursor);
    const [first, last] = [this.#anchor, this.#cursor].sort((one, other) => one - other);
    this.#selection = { start: pieces[first][0], end: pieces[last][1] };
    this.#changed();
  }

  // All the words that the range has a character of; or with `isExact`, just its characters.
  select(range, isExact = false) {
    const touches = ([start, end]) => overlap({ start, end }, range);
    const first = this.#view.pieces.findIndex(touches);
    if (first < 0) return;
    this.#selectPieces(first, this.#view.pieces.findLastIndex(touches));
    if (!isExact) return;
    this.#selection = {
      start: Math.max(range.start, this.#selection.start),
      end: Math.min(range.end, this.#selection.end),
    };
    this.#changed();
  }

  #takeMouseSelection(event, needsExtent = false) {
    const selection = getSelection();
    if (!this.#view || !selection.rangeCount || (needsExtent && selection.isCollapsed)) return;
    const range = selection.getRangeAt(0);
    if (!range.intersectsNode(this.node)) return;
    const start = this.#offsetOf(range.startContainer, range.startOffset);
    const end = this.#offsetOf(range.endContainer, range.endOffset);
    const isAfter = start === end && isAfterPointer(range, event);
    selection.removeAllRanges();
    if (start < end) this.select({ start, end }, event.altKey);
    else this.#click(isAfter ? start - 1 : start, event);
  }

  // A click takes a whole span, or else a word. With Shift it extends the selection.
  #click(offset, event) {
    const piece = this.#view.pieces.findLastIndex(([start, end]) => start <= offset && offset <= end);
    const near = { start: offset - 1, end: offset + 1 }; // its class's name lies after its end
    const span = event.target.closest("mark") && this.#spans.findLast((other) => overlap(other, near));
    if (event.shiftKey && this.#selection && piece >= 0) this.#selectPieces(this.#anchor, piece);
    else if (span) this.select(span, true);
    else if (piece >= 0) this.#selectPieces(piece, piece);
    else this.clearSelection();
  }

  #offsetOf(container, offset) {
    const before = document.createRange();
    before.selectNodeContents(this.node);
    const side = before.comparePoint(container, offset);
    if (side < 0) return 0;
    if (side === 0) before.setEnd(container, offset);
    return [...before.toString()].length;
  }

  #move(by, event) {
    const isMirrored = this.node.matches(":dir(rtl)");
    const place = this.#cursor + by * (isMirrored ? -1 : 1) * (event.ctrlKey ? STRIDE : 1);
    this.#moveTo(this.#cursor < 0 ? 0 : place, event);
  }

  #moveTo(place, event) {
    this.#selectPieces(event.shiftKey && this.#selection ? this.#anchor : place, place);
  }

  #stepToSpan(by) {
    const here = this.#selection?.start ?? this.#view.pieces[this.#cursor]?.[0] ?? -1;
    const next =
      by > 0 ? this.#spans.find((span) => span.start > here) : this.#spans.findLast((span) => span.start < here);
    const span = next ?? this.#spans.at(by > 0 ? 0 : -1);
    if (span) this.select(span, true);
  }

  // Whether the key was one of its own. These repeat when they are held.
  onKey(event) {
    if (!this.#view || event.metaKey || event.isComposing) return false;
    const isAltGraph = event.getModifierState("AltGraph"); // which many keyboards need for brackets
    if (event.altKey && !isAltGraph && event.key.length > 1) return false;
    const actions = {
      ArrowRight: () => this.#move(1, event),
      ArrowLeft: () => this.#move(-1, event),
      Home: () => this.#moveTo(0, event),
      End: () => this.#moveTo(Infinity, event),
      "]": () => this.#stepToSpan(1),
      "[": () => this.#stepToSpan(-1),
      Delete: () => this.#removeSelected(),
      Backspace: () => event.repeat || this.#removeSelected(), // held, it is still clearing the search
    };
    if (!Object.hasOwn(actions, event.key)) return false;
    event.preventDefault();
    actions[event.key]();
    return true;
  }
}
