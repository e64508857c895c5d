// A picture at its full size, in a dialog that fills the window.

import { address } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, element, isolated, keyCap, setText } from "./dom.js";
import { act } from "./keys.js";
import { percent } from "./words.js";

const STEP = 1.5;
const MOST_STEPS = 10;
const PIXELS_SHOW = 3; // from this scale on, they are drawn as squares

export function zoom(view) {
  const source = address("picture", { id: view.id, key: view.key, full: 1 });
  const image = element("img", {
    src: source,
    alt: `The picture of item ${view.id}`,
    class: "chequered",
    draggable: "false",
  });
  const frame = element(
    "div",
    {
      id: "zoom",
      role: "region",
      "aria-label": "The picture; arrow keys move it",
      tabindex: 0,
      autofocus: true,
    },
    image,
  );
  const readout = element("span", { class: "quiet", role: "status" }, "Loading…");
  let steps = 0; // from the scale at which it fits

  function setSteps(wanted) {
    if (!image.naturalWidth) return;
    steps = Math.max(0, Math.min(MOST_STEPS, wanted));
    const fit = Math.min(frame.offsetWidth / image.naturalWidth, frame.offsetHeight / image.naturalHeight);
    const scale = fit * STEP ** steps;
    keepingCentre(frame, () => {
      image.style.width = `${Math.floor(image.naturalWidth * scale) - 1}px`;
    });
    image.classList.toggle("tiny", scale >= PIXELS_SHOW);
    setText(readout, percent(scale));
  }

  const closer = () => setSteps(steps + 1);
  const further = () => setSteps(steps - 1);
  const whole = () => setSteps(0);
  const controls = element(
    "div",
    { class: "row" },
    button(["In ", keyCap("+")], closer),
    button(["Out ", keyCap("-")], further),
    button(["Fit ", keyCap("0")], whole),
    readout,
  );
  image.addEventListener("load", whole);
  image.addEventListener("error", () => setText(readout, "The picture did not load."));
  frame.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse")
      frame.scrollBy(-event.movementX, -event.movementY);
  });
  const dialog = openDialog(["Item ", isolated(view.id)], [controls, frame], "full");
  dialog.addEventListener("keydown", (event) =>
    act(event, { "+": closer, "=": closer, "-": further, 0: whole }),
  );
}

function keepingCentre(frame, resize) {
  const across = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  const down = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  resize();
  frame.scrollTo(
    across * frame.scrollWidth - frame.clientWidth / 2,
    down * frame.scrollHeight - frame.clientHeight / 2,
  );
}
