// Small pieces that every page is made of.

import { h } from "./dom.js";

export const NOTHING = "–";

const formats = new Map();

/** With null for `digits`, it has six significant ones, for a value whose scale is not known. */
export function number(value, digits = 2) {
  if (value == null) return NOTHING;
  if (digits === null) {
    const magnitude = value ? Math.floor(Math.log10(Math.abs(value))) : 0;
    return magnitude < -5 ? value.toExponential(2) : number(value, Math.max(5 - magnitude, 0));
  }
  if (Math.abs(value) >= 1e15) return value.toExponential(2);
  if (!formats.has(digits))
    formats.set(digits, new Intl.NumberFormat("en", { maximumFractionDigits: digits }));
  return formats.get(digits).format(value);
}

export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** Each tone (good, warning, danger, none) has its own shape, so colour is never the only sign. */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const empty = (...text) => h("p.empty", text);

export function panel(title, body, ...tools) {
  return h("section.panel", { "aria-label": title }, h("header", h("h2", title), tools), body);
}

/** A heading that ends in `#` is that of a column of numbers. */
export function table(headings, rows) {
  const head = headings.map((text) =>
    h(text.endsWith("#") ? "th.number" : "th", { scope: "col" }, text.replace(/#$/, "")),
  );
  return h("table", h("thead", h("tr", head)), h("tbody", rows));
}

/** One of a few choices, as buttons. `choices` is a list of [value, label]. */
export function segments(label, choices, chosen, onChoice) {
  const press = (value) => buttons.forEach((it, i) => (it.ariaPressed = choices[i][0] === value));
  const choose = (value) => {
    press(value);
    onChoice(value);
  };
  const buttons = choices.map(([value, text]) =>
    h("button", { onclick: () => choose(value) }, text),
  );
  press(chosen);
  return h(".segments", { role: "group", "aria-label": label }, buttons);
}
