// "Alert me when…": a dialog that shows a rule's SQL and when it would have fired, and creates it.
// The server writes the SQL and tries it, with the engine's own alerts.

import { refreshCount } from "../web/alert-count.js";
import { Chart } from "../web/chart.js";
import { h, show } from "../web/dom.js";
import { count, table } from "../web/parts.js";
import { Refusal, json } from "../web/server.js";
import { MINUTE, duration, full } from "../web/time.js";
import { Timeline } from "../web/timeline.js";
import { contentOf } from "./panels.js";
import { ask } from "./poll.js";

const TYPING_MS = 250;
const LISTED = 50;
const TESTS = {
  number: { above: "is above", below: "is below", silent: "is silent" },
  text: { is: "is", "is not": "is not", silent: "is silent" },
};

/**
 * `current()` returns {target, tracks, series}: what the chart shows at the time of the click.
 * A target is {title, isText}, and the `source`, `column`, `by` and `where` of a rule.
 */
export function alertButton(current) {
  const onclick = () => new AlertForm(current()).open();
  return h("button.quiet", { onclick, "aria-haspopup": "dialog" }, "Alert me when…");
}

const select = (choices) =>
  h(
    "select",
    Object.entries(choices).map(([value, text]) => h("option", { value }, text)),
  );
const field = (text, control) => h("label", h("span", text), control);
const numeric = (more) => h("input", { type: "number", step: "any", ...more });
const when = (ms) => full(ms - (ms % 1000));

class AlertForm {
  #timeline = new Timeline();
  #chart = new Chart("When it would have fired", this.#timeline, { digits: null });
  #sql = h("pre.text", { "aria-label": "SQL" });
  #verdict = h("p.verdict.text", { role: "status" });
  #episodes = h(".scroll");
  #outcome = h("p.text", { role: "status" });
  #create = h("button.primary", { onclick: () => this.#send() }, "Create alert");
  #abort = new AbortController();
  #statement = null;
  #timer = null;

  constructor({ target, tracks, series }) {
    Object.assign(this, { target, tracks, series });
    const states = tracks.flatMap(({ bands }) => bands.filter((it) => !it[3]).map((it) => it[2]));
    const known = [...new Set(states)].slice(0, LISTED).map((value) => h("option", { value }));
    this.inputs = {
      test: select(TESTS[target.isText ? "text" : "number"]),
      limit: target.isText ? h("input", { list: "states" }) : numeric(),
      minutes: numeric({ min: 0, value: 0 }),
      clear: numeric({ placeholder: "the limit" }),
      severity: select({ warning: "warning", danger: "danger", info: "info" }),
      name: h("input", { oninput: () => (this.isNamed = true), spellcheck: "false" }),
    };
    const labels = ["When it", "Limit", "For minutes", "Clears past", "Severity", "Name"];
    const fields = Object.values(this.inputs).map((input, i) => field(labels[i], input));
    const close = h("button", { onclick: () => this.dialog.close() }, "Close");
    this.dialog = h(
      "dialog.alert-form",
      { "aria-label": "Alert me when", onclose: () => this.#close() },
      h("h2.text", `Alert me when ${target.title}…`),
      h(
        ".fields",
        { oninput: () => this.#changed() },
        fields,
        h("datalist", { id: "states" }, known),
      ),
      this.#sql,
      this.#verdict,
      this.#chart.element,
      this.#episodes,
      this.#outcome,
      h(".bar.actions", close, this.#create),
    );
  }

  open() {
    document.body.append(this.dialog);
    this.dialog.showModal();
    const { from_ms: from, to_ms: to, now_ms: nowMs } = this.series;
    Object.assign(this.#timeline, { span: [from, to], nowMs });
    this.inputs.limit.focus();
    this.#changed();
  }

  #close() {
    this.#forget();
    this.#chart.close();
    this.dialog.remove();
  }

  /** Until the server has answered for the fields as they are now, nothing can be created. */
  #forget() {
    clearTimeout(this.#timer);
    this.#abort.abort();
    this.#abort = new AbortController();
    this.#statement = null;
    this.#create.disabled = true;
  }

  #changed() {
    const { test, limit, minutes, clear, severity, name } = this.inputs;
    const { title, isText, ...where } = this.target;
    const isSilence = test.value === "silent";
    limit.parentNode.hidden = isSilence;
    clear.parentNode.hidden = isSilence || isText;
    const words = `${title} ${test.value} ${isSilence ? "" : limit.value}`.toUpperCase();
    if (!this.isNamed)
      name.value = words
        .trim()
        .replace(/[^\p{L}\p{N}]+/gu, "_")
        .slice(-100);
    const rule = {
      ...where,
      test: test.value,
      limit: isText ? limit.value : Number(limit.value),
      clear_at: clear.value === "" ? null : Number(clear.value),
      for_ms: Math.round(Math.max(minutes.value, 0) * MINUTE),
      severity: severity.value,
      name: name.value.trim(),
      from_ms: this.series.from_ms,
      to_ms: this.series.to_ms,
    };
    this.#forget();
    const isWhole = isSilence || limit.value !== "";
    this.#draw(rule, null, isWhole ? "Trying it on the stored values…" : "Give a limit.");
    if (isWhole) this.#timer = setTimeout(() => this.#try(rule), TYPING_MS);
  }

  async #try(rule) {
    const { signal } = this.#abort;
    try {
      const trial = await ask("/charts/trial", rule, signal);
      signal.throwIfAborted();
      this.#statement = trial.sql;
      this.#create.disabled = false;
      this.#draw(rule, trial, verdictOf(trial));
    } catch (error) {
      if (!signal.aborted) this.#draw(rule, null, error.message);
    }
  }

  #draw({ test, limit }, trial, verdict) {
    const episodes = trial?.episodes ?? [];
    const marks = episodes.map(({ fired_ms: from, resolved_ms: to }) => ({
      from,
      to: to ?? this.series.to_ms,
      kind: "firing",
      text: "",
      detail: "Would have been firing",
    }));
    const hasGuide = trial && ["above", "below"].includes(test);
    const guides = hasGuide ? [{ value: limit, text: `${test} ${limit}`, tone: "danger" }] : [];
    this.#chart.draw(contentOf({ tracks: this.tracks, marks, guides }, this.series.bucket_ms));
    const rows = episodes
      .slice(0, LISTED)
      .map(({ key, fired_ms: from, resolved_ms: to }) =>
        h(
          "tr",
          h("td.nowrap", when(from)),
          h("td.nowrap", to === null ? "to the end" : duration(to - from)),
          h("td.text", key.join(" ")),
        ),
      );
    show(this.#episodes, rows.length > 0 && table(["Fired", "Lasted", "Key"], rows));
    show(this.#sql, trial?.sql);
    show(this.#verdict, verdict);
    show(this.#outcome);
  }

  async #send() {
    const ksql = this.#statement;
    this.#create.disabled = true;
    try {
      await json("/ksql", { body: { ksql } });
      show(
        this.#outcome,
        "Created. It watches from now on. ",
        h("a", { href: "/alerts" }, "Alerts"),
      );
      refreshCount();
    } catch (error) {
      const unknown = "The server did not answer, so it may or may not have been created.";
      const text = error instanceof Refusal ? `Not created. ${error.message}` : unknown;
      show(this.#outcome, h("span.error", text));
      this.#create.disabled = ksql !== this.#statement;
    }
  }
}

function verdictOf({ records, first_ms: firstMs, total }) {
  if (!records) return "No raw value is stored in this range, so it could not be tried.";
  const outcome = total ? `would have fired ${count(total, "time")}` : "would not have fired";
  return `It ${outcome}, on the ${count(records, "stored value")} from ${when(firstMs)} on.`;
}
