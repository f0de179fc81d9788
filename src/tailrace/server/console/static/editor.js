// A plain text area over a coloured copy of its text, so typing, undo and screen readers are native.

import { h, show } from "../web/dom.js";
import { draft, keep } from "./drafts.js";
import { tokens } from "./sql.js";

const MOST_COLOURED = 20_000; // Characters. A longer script would make typing slow.

export class Editor {
  #copy = h("pre", { "aria-hidden": "true" });
  #gutter = h("pre.gutter", { "aria-hidden": "true" });
  #problem = h(".problem", { role: "alert", hidden: true });
  #fault = null;

  constructor(onRun) {
    this.area = h("textarea", {
      "aria-label": "SQL",
      wrap: "off",
      spellcheck: "false",
      autocapitalize: "off",
      oninput: () => this.#edited(),
      onscroll: () => this.#follow(),
      onkeydown: (event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        if (!event.repeat) onRun();
      },
    });
    this.area.value =
      draft() ?? "-- Ctrl+Enter runs the selection, or else everything.\nSHOW STREAMS;\n";
    this.element = h(
      "div",
      h(".editor", this.#gutter, h(".sheet", this.#copy, this.area)),
      this.#problem,
    );
    this.#paint();
  }

  /** Return the text to run, and where it starts. */
  chosen() {
    const { value, selectionStart: from, selectionEnd: to } = this.area;
    const [text, start] = from < to ? [value.slice(from, to), from] : [value, 0];
    return { text, start, firstLine: value.slice(0, start).split("\n").length };
  }

  /** Add a statement at the end and select it, so that nothing that was written is lost. */
  offer(sql) {
    const kept = this.area.value.trimEnd();
    const before = kept.endsWith(sql) ? kept.slice(0, -sql.length) : kept && `${kept}\n\n`;
    this.area.value = `${before}${sql}\n`;
    this.area.setSelectionRange(before.length, before.length + sql.length);
    this.#edited();
    this.area.scrollTop = this.area.scrollHeight;
  }

  /** Show an error, and underline [start, end) if it has a place. */
  blame({ cause, fix }, place) {
    const { value } = this.area;
    const start = place && Math.min(place.start, Math.max(value.trimEnd().length - 1, 0));
    this.#fault = place && { start, end: Math.max(place.end, start + 1) };
    const line = place && value.slice(0, start).split("\n").length;
    show(
      this.#problem,
      h("strong.text", place && `Line ${line}: `, cause),
      fix && h("div.text", fix),
    );
    this.#problem.hidden = false;
    this.#paint();
    const mark = this.#copy.querySelector(".fault");
    if (mark)
      this.area.scrollTo(mark.offsetLeft - this.area.clientWidth + 200, mark.offsetTop - 60);
  }

  clear() {
    this.#fault = null;
    this.#problem.hidden = true;
    this.#paint();
  }

  #edited() {
    keep(this.area.value);
    this.clear();
  }

  #paint() {
    const { value } = this.area;
    const { start, end } = this.#fault ?? { start: value.length, end: value.length };
    const all = value.length > MOST_COLOURED ? [] : tokens(value);
    const part = (from, to) => coloured(value, all, from, to);
    const fault = this.#fault && h("mark.fault", part(start, end));
    this.#copy.replaceChildren(h("span", part(0, start), fault, part(end, value.length), "\n\n"));
    this.#gutter.textContent = `${value
      .split("\n")
      .map((_, i) => i + 1)
      .join("\n")}\n\n`;
    this.#follow();
  }

  #follow() {
    this.#copy.scrollTo(this.area.scrollLeft, this.area.scrollTop);
    this.#gutter.scrollTop = this.area.scrollTop;
  }
}

function coloured(text, all, from, to) {
  const pieces = [];
  for (const token of all.filter(({ start, end }) => end > from && start < to)) {
    const [start, end] = [Math.max(token.start, from), Math.min(token.end, to)];
    pieces.push(text.slice(from, start), h(`span.${token.kind}`, text.slice(start, end)));
    from = end;
  }
  return [...pieces, text.slice(from, to)];
}
