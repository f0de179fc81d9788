// A button that opens a list of checkboxes.

import { h, show } from "../web/dom.js";

export class Picker {
  #summary = h("b.text");
  #list = h(".choices");
  #search = null;
  #chosen = [];

  /** `onChoice` is given the values that are ticked. With `onSearch` it has a search field. */
  constructor(title, most, onChoice, onSearch) {
    this.most = most;
    if (onSearch)
      this.#search = h("input", {
        type: "search",
        "aria-label": `Search ${title}`,
        oninput: onSearch,
      });
    const onchange = ({ target: { value, checked } }) => {
      const others = this.#chosen.filter((it) => it !== value);
      this.#tick(checked ? [...others, value] : others);
      onChoice(this.#chosen);
    };
    this.#list.addEventListener("change", onchange);
    const button = h("summary.button", h("span.muted", title), this.#summary);
    const onkeydown = ({ key }) => {
      if (key !== "Escape") return;
      this.element.open = false;
      button.focus();
    };
    const menu = h(".menu", { role: "group", "aria-label": title }, this.#search, this.#list);
    this.element = h("details.picker", { onkeydown }, button, menu);
    addEventListener("click", (event) => {
      if (!event.composedPath().includes(this.element)) this.element.open = false;
    });
  }

  search() {
    return this.#search.value;
  }

  /** `labels` is a Map from each value to its text. */
  draw(labels, chosen, summary) {
    const box = (value) => h("input", { type: "checkbox", value });
    const rows = [...labels].map(([value, text]) =>
      h("label", { "data-key": value }, box(value), h("span.text", text)),
    );
    show(this.#list, rows);
    show(this.#summary, summary);
    this.#tick(chosen);
  }

  #tick(chosen) {
    this.#chosen = chosen;
    for (const box of this.#list.querySelectorAll("input")) {
      box.checked = chosen.includes(box.value);
      box.disabled = !box.checked && chosen.length >= this.most;
    }
  }
}
