// The charts of a device, or of some signals that are compared.

import { address, addressWith, go, listsIn } from "../charts/address.js";
import { alertButton } from "../charts/alert-form.js";
import { Board } from "../charts/board.js";
import { ask } from "../charts/poll.js";
import { h, show } from "../web/dom.js";
import { empty, number } from "../web/parts.js";
import { ageText, clockText, idOf, stateBadge } from "./words.js";

const HUES = 8;

export class View {
  #reply = null;
  #title = h("h1.text");
  #facts = h(".bar.facts");
  #pager = h(".bar");
  #missing = h(".panel", { hidden: true });
  #board = new Board((range, signal) => this.#load(range, signal));
  element = h(
    ".view",
    h(".bar", this.#title, this.#facts),
    this.#board.element,
    this.#missing,
    this.#pager,
  );

  refresh() {
    const { device, signals } = this.#asked();
    const [first] = signals;
    const name = signals.length > 1 ? `${signals.length} signals` : (first?.join(" · ") ?? device);
    show(this.#title, name);
    document.title = `${name ?? "Devices"} · tailrace`;
    if (name === null) this.#board.stop();
    else this.#board.refresh();
  }

  #asked() {
    const signals = listsIn("signal")
      .filter((key) => key.length === 2)
      .slice(0, HUES);
    const page = Math.max(parseInt(address().get("page"), 10) || 1, 1);
    return { device: address().get("device"), signals, page };
  }

  async #load(range, signal) {
    const asked = this.#asked();
    const reply = await ask(
      "/watch/series",
      { ...range, ...asked, device: asked.device ?? "" },
      signal,
    );
    signal.throwIfAborted();
    const { series, statuses } = (this.#reply = reply);
    const isCompared = asked.signals.length > 1;
    const devices = new Set(statuses.map(({ latest }) => latest.device));
    const shared = sharedFolder([...devices]).length;
    const nameOf = ({ device, signal }) =>
      devices.size > 1 ? `${device.slice(shared)} · ${signal}` : signal;
    const each = statuses.map((status, i) => ({
      id: idOf(status.latest),
      title: nameOf(status.latest),
      hue: isCompared ? i : 0,
      tracks: [series.tracks[i]],
      tools: this.#tools(status, series.now_ms),
    }));
    each.forEach((panel) => (panel.id += panel.title + panel.hue));
    const isTogether = isCompared && !address().has("apart");
    this.#describe(asked, reply);
    const panels = isTogether ? together(each) : each;
    const name = this.#title.textContent;
    const hasText = statuses.some(({ latest }) => latest.value === null);
    const note = series.window_ms && hasText ? "States are kept as long as raw values" : "";
    return { series, panels, name, note };
  }

  #tools({ latest, state }, nowMs) {
    const id = idOf(latest);
    const age = h("span.muted", `${ageText(latest.at_ms, nowMs)} ago`);
    const isOnChange = latest.period_ms === null && state === "live";
    const badge = stateBadge(state, latest.at_ms, nowMs) ?? (isOnChange && age);
    return [h("span", badge), alertButton(() => this.#alertOf(id))];
  }

  #alertOf(id) {
    const { series, statuses } = this.#reply;
    const place = statuses.findIndex(({ latest }) => idOf(latest) === id);
    const { device, signal, text } = statuses[place].latest;
    const isText = text !== null;
    const rule = { source: "SIGNALS", column: isText ? "TEXT" : "VALUE", by: ["DEVICE", "SIGNAL"] };
    const where = { DEVICE: device, SIGNAL: signal };
    const target = { ...rule, where, title: `${device} ${signal}`, isText };
    return { target, tracks: [series.tracks[place]], series };
  }

  #describe({ signals, page }, { statuses, pages }) {
    const hasOneDevice = new Set(statuses.map(({ latest }) => latest.device)).size === 1;
    const clocks = new Set(
      statuses
        .filter(({ latest }) => clockText(latest.timed_by))
        .map(({ latest }) => (hasOneDevice ? "" : `${latest.device}: `) + clockText(latest.timed_by)),
    );
    const isApart = address().has("apart");
    const layout = (text, apart) => {
      const pressed = String(isApart === Boolean(apart));
      return h("button", { "aria-pressed": pressed, onclick: () => go({ apart }) }, text);
    };
    const href = addressWith({ device: signals[0]?.[0], signal: null });
    show(
      this.#facts,
      h("span.muted", [...clocks].join(" ")),
      signals.length === 1 && h("a", { href, "data-view": true }, "All signals of this device"),
      signals.length > 1 &&
        h(
          ".segments",
          { role: "group", "aria-label": "Layout" },
          layout("Together", null),
          layout("Apart", "1"),
        ),
    );
    const shown = Math.min(page, pages);
    const turn = (text, to) =>
      to >= 1 && to <= pages
        ? h(
            "a.button",
            { href: addressWith({ page: to }), "data-view": true, "data-key": text },
            text,
          )
        : null;
    const place = h("span.muted", `Signals, page ${number(shown)} of ${number(pages)}`);
    show(this.#pager, pages > 1 && [turn("Previous", shown - 1), turn("Next", shown + 1), place]);
    show(
      this.#missing,
      empty("Nothing has come under this name. Its charts appear with its first value."),
    );
    this.#missing.hidden = statuses.length > 0;
  }
}

/** Return the folder that all these devices are in, which their labels can do without. */
function sharedFolder([first = "", ...others]) {
  const folders = [...first.matchAll(/[/,]/g)].map(({ index }) => first.slice(0, index + 1));
  return folders.findLast((it) => others.every((name) => name.startsWith(it))) ?? "";
}

/** Numbers share one chart, and states another. */
function together(panels) {
  const tracks = panels.map(({ title, tracks: [track] }) => ({ ...track, label: title }));
  const isStates = ({ bands, points }) => bands.length > 0 && !points.length;
  return [
    { id: "values", title: "Values", tracks: tracks.filter((it) => !isStates(it)) },
    { id: "states", title: "States", tracks: tracks.filter(isStates) },
  ].filter((panel) => panel.tracks.length);
}
