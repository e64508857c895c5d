// The learning curve. A point is [labels, value, low, high]. Nothing is drawn before the first or beyond the last.

import { element, shape, table } from "./dom.js";
import { counted, number, percent } from "./words.js";

const HEIGHT = 220;
const MARGIN = { left: 42, right: 14, top: 10, bottom: 24 };
const MOST_MARKS = 40; // more dots than this would hide the line

export function curveNodes(points, metric, unit, width) {
  if (!points.length)
    return element("p", { class: "quiet" }, "The curve begins once enough held-out items have labels.");
  const rows = points.map(([labels, value, low, high]) => [
    number(labels),
    percent(value),
    low < high ? `${percent(low)} to ${percent(high)}` : "not known",
  ]);
  const figures = element(
    "details",
    {},
    element("summary", {}, "As a table"),
    table([unit === "vote" ? "Votes" : "Labels", metric, "95% interval"], rows),
  );
  const hasInterval = points.some(([, , low, high]) => low < high);
  const legend =
    hasInterval &&
    element("p", { class: "quiet" }, "The shading is the 95% interval. A move within it may be chance.");
  return [chart(points, metric, unit, width), legend, figures];
}

function chart(points, metric, unit, width) {
  const most = Math.max(1, ...points.map(([labels]) => labels));
  const right = width - MARGIN.right;
  const x = (labels) => MARGIN.left + ((right - MARGIN.left) * labels) / most;
  const y = (value) => HEIGHT - MARGIN.bottom - (HEIGHT - MARGIN.bottom - MARGIN.top) * value;
  const along = (column) => points.map((point) => `${x(point[0])},${y(point[column])}`);
  const grid = [0, 0.25, 0.5, 0.75, 1].map((value) => [
    shape("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, percent(value)),
  ]);
  const [labels, value, low, high] = points.at(-1);
  const marked = points.length > MOST_MARKS ? points.slice(-1) : points;
  const summary = `${metric} against ${unit}s. The latest is ${percent(value)}, at ${counted(labels, unit)}.`;
  return shape(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": summary },
    grid,
    shape("polygon", { points: [...along(2), ...along(3).reverse()].join(" ") }),
    shape("line", { class: "interval", x1: x(labels), x2: x(labels), y1: y(low), y2: y(high) }), // a lone point has no band
    shape("polyline", { points: along(1).join(" ") }),
    marked.map((point) => shape("circle", { cx: x(point[0]), cy: y(point[1]), r: 3 })),
    shape("text", { x: MARGIN.left, y: HEIGHT - 6, "text-anchor": "middle" }, "0"),
    shape("text", { x: right, y: HEIGHT - 6, "text-anchor": "end" }, counted(most, unit)),
  );
}
