// Labels, people and numbers in words.
// A label is a class's name, a list of names where several may apply, a list of spans, or null for a skip.

import { isolated } from "./dom.js";

export function inWords(label) {
  if (label === null) return "skipped";
  if (!Array.isArray(label)) return isolated(label);
  if (!label.length) return "none of these";
  return joined(label.map(partInWords));
}

export const partInWords = (part) =>
  isolated(typeof part === "string" ? part : `${part.text} (${part.label})`);

export const joined = (nodes) => nodes.flatMap((node) => [", ", node]).slice(1);

export const isSameLabel = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export const personName = (annotator) => annotator ?? "Owner";

export const number = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;
