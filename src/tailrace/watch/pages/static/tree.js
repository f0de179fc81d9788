// The devices as a searchable tree, with each signal's latest value, its age and a sparkline.

import { address, addressWith, go, listsIn } from "../charts/address.js";
import { Poll, ask } from "../charts/poll.js";
import { h, show } from "../web/dom.js";
import { badge, count, empty, number } from "../web/parts.js";
import { sparkline } from "./sparkline.js";
import { ageText, idOf, stateBadge, valueText } from "./words.js";

const MOST_COMPARED = 8;
const MOST_SPARKLINES = 64;
const MOST_NAME_CHARACTERS = 6000; // In one question, which has to fit in an address.
const MORE = 200;
const SCROLL_REST_MS = 150;
const CHARTS_AFRESH = { signal: null, device: null, page: null, tree: null };

export class Tree {
  reply = null;
  #isOpen = new Map(
    address()
      .getAll("open")
      .map((id) => [id, true]),
  );
  #more = new Map();
  #sparklines = new Map();
  #total = h("span.muted");
  #list = h("ul.rows", { "aria-label": "Devices and signals" });
  #note = h("div");
  #search = h("input", {
    type: "search",
    "aria-label": "Search devices and signals",
    placeholder: "Search devices and signals",
    oninput: () => go({ search: this.#search.value || null }, { isSmall: true }),
  });
  element = h(
    "section.panel.tree",
    { "aria-label": "Devices", onkeydown: (event) => this.#onKey(event) },
    h("header", this.#search, this.#total),
    h(".branches", this.#list, this.#note),
  );
  #poll = new Poll((signal) => this.#read(signal));
  #sparkPoll = new Poll((signal) => this.#readSparklines(signal));

  constructor(onReply) {
    this.onReply = onReply;
    let timer = null;
    const onScroll = () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.#sparkPoll.now(), SCROLL_REST_MS);
    };
    addEventListener("scroll", onScroll, { capture: true });
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target.closest("input:not([type=checkbox]), dialog")) return;
      event.preventDefault();
      this.#search.focus();
    });
  }

  refresh() {
    this.#search.value = address().get("search") ?? "";
    if (this.reply) this.#draw();
    this.#poll.now();
  }

  async #read(signal) {
    const question = {
      search: this.#search.value.slice(0, 1000),
      is_open: Object.fromEntries(this.#isOpen),
      more: Object.fromEntries(this.#more),
    };
    const reply = await ask("/watch/tree", question, signal);
    signal.throwIfAborted();
    const names = ({ rows = [] }) => rows.map(({ key }) => key).join();
    const isChanged = names(reply) !== names(this.reply ?? {});
    this.reply = reply;
    this.#draw();
    this.onReply(reply);
    if (isChanged) this.#sparkPoll.now();
  }

  /** Only the rows that are on the screen get a sparkline. */
  async #readSparklines(signal) {
    const isSeen = ({ top, bottom, width }) =>
      width > 0 && bottom > -100 && top < innerHeight + 100;
    let room = MOST_NAME_CHARACTERS;
    const signals = [...this.#list.querySelectorAll(".signal")]
      .filter((row) => isSeen(row.getBoundingClientRect()))
      .filter((row, i) => i < MOST_SPARKLINES && (room -= row.dataset.key.length) > 0)
      .map((row) => JSON.parse(row.dataset.key));
    const found = await ask("/watch/sparklines", { signals }, signal);
    this.#sparklines = new Map(found.map((it) => [JSON.stringify(it.track.key), it]));
    if (this.reply) this.#draw();
    return 2000;
  }

  #draw() {
    const { rows, devices, signals, found } = this.reply;
    const total = `${count(devices, "device")}, ${count(signals, "signal")}`;
    show(this.#total, this.#search.value ? `${number(found)} found in ${total}` : total);
    const compared = listsIn("signal").map((key) => JSON.stringify(key));
    const drawRow = (row) => {
      if (row.kind === "signal") return row.status && this.#signal(row, compared);
      return row.kind === "more" ? this.#rest(row) : this.#branch(row);
    };
    show(this.#list, rows.map(drawRow));
    for (const box of this.#list.querySelectorAll("input"))
      box.checked = compared.includes(box.value);
    show(this.#note, !rows.length && empty("No device or signal has all those words."));
  }

  #branch({ kind, id, depth, label, is_open: isOpen, count: n, missing, state, newest_ms }) {
    const [name, device] = [label || "(no name)", kind === "device" ? id.slice(1) : null];
    const toggle = (...text) => {
      const attributes = { "aria-expanded": String(Boolean(isOpen)), "aria-label": name };
      return h(
        "button.toggle",
        { ...attributes, onclick: (event) => this.#toggle(id, event) },
        text,
      );
    };
    const isShown = device !== null && address().get("device") === device;
    const href = addressWith({ ...CHARTS_AFRESH, device });
    const link = { href, "data-view": true, title: device, "aria-current": isShown && "true" };
    const trouble = missing ? badge("warning", `${number(missing)} silent`) : null;
    return h(
      `li.${kind}.depth-${Math.min(depth, 6)}`,
      { "data-key": id },
      device === null ? toggle(h("span.name", name)) : [toggle(), h("a.name", link, name)],
      state ? stateBadge(state, newest_ms, this.reply.now_ms) : trouble,
      !isOpen && h("span.muted.size", count(n, device === null ? "device" : "signal")),
    );
  }

  #signal({ depth, label, status: { latest, state } }, compared) {
    const id = idOf(latest);
    const onchange = ({ target }) => {
      const others = address()
        .getAll("signal")
        .filter((it) => it !== id);
      go({ ...CHARTS_AFRESH, signal: target.checked ? [...others, id] : others, tree: "1" });
    };
    const disabled = compared.length >= MOST_COMPARED && !compared.includes(id);
    const box = {
      type: "checkbox",
      value: id,
      disabled,
      "aria-label": `Compare ${label}`,
      onchange,
    };
    const href = addressWith({ ...CHARTS_AFRESH, signal: id });
    const stale = state === "live" ? "" : ".stale";
    return h(
      `li.signal.depth-${Math.min(depth, 6)}${stale}`,
      { "data-key": id },
      h("input", box),
      h("a.name", { href, "data-view": true, title: label }, label || "(no name)"),
      sparkline(this.#sparklines.get(id)),
      h("b.value", { title: latest.text }, valueText(latest)),
      h(`span.age.${state}`, { title: stale && state }, ageText(latest.at_ms, this.reply.now_ms)),
    );
  }

  #rest({ id, depth, label, count: n }) {
    const onclick = () => {
      this.#more.set(id, Math.min((this.#more.get(id) ?? 0) + MORE, 2000));
      this.#poll.now();
    };
    const more = label
      ? h("span.muted", label)
      : h("button.quiet", { onclick }, `${number(n)} more`);
    return h(`li.depth-${Math.min(depth, 6)}`, { "data-key": `more ${id}` }, more);
  }

  #toggle(id, { currentTarget }) {
    this.#isOpen.set(id, currentTarget.ariaExpanded !== "true");
    const open = [...this.#isOpen].filter(([, isOpen]) => isOpen).map(([each]) => each);
    history.replaceState(null, "", addressWith({ open }));
    this.#poll.now();
  }

  /** Up and down move between rows, and right and left open and close a branch. */
  #onKey(event) {
    const row = event.target.closest("li");
    const toggle = row?.querySelector(".toggle");
    const focus = (it) => (it?.querySelector("a") ?? it?.querySelector("button"))?.focus();
    const moves = {
      ArrowDown: () => focus(row ? row.nextSibling : this.#list.firstChild),
      ArrowUp: () => (row?.previousSibling ? focus(row.previousSibling) : this.#search.focus()),
      ArrowRight: toggle?.ariaExpanded === "false" && (() => toggle.click()),
      ArrowLeft: toggle?.ariaExpanded === "true" && (() => toggle.click()),
    };
    if (!moves[event.key]) return;
    event.preventDefault();
    moves[event.key]();
  }
}
