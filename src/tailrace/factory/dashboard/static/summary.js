// The top of a factory's page: its score, why it is what it is, and how fresh the data is.

import { h } from "../web/dom.js";
import { NOTHING, badge, number } from "../web/parts.js";
import { SILENT_MS } from "./readings.js";
import { ageText, causeText, levelBadge, statusBadge, toneOf, unknownText } from "./words.js";

export function summary({ latest, row }, nowMs) {
  return [score(row), causes(latest, row), freshness(latest, row, nowMs)];
}

function card(title, ...body) {
  return h("section.panel.card", { "aria-label": title }, h("h2", title), body);
}

function score(row) {
  const figure = h(
    `.score.${toneOf(row.level)}`,
    h("b", number(row.score)),
    h("span.muted", " / 100"),
  );
  return card(
    "Score",
    figure,
    h(".bar", levelBadge(row.level), h("span.muted", "higher is safer")),
  );
}

function causes({ risk }, row) {
  if (!risk) return card("Why", h("p.muted", "There is no score until the first sensor message."));
  const line = (tone, text, effect) =>
    h("li", badge(tone), h("span.text", text), h("span.muted", effect));
  const effects = ({ contribution, score_cap: cap }) => [
    ...(contribution || cap == null ? [`takes off ${number(contribution)}`] : []),
    ...(cap == null ? [] : [`caps the score at ${cap}`]),
  ];
  const items = [
    ...row.causes.map((it) =>
      line(toneOf(it.source === "gate" && it.severity), causeText(it), effects(it).join(", ")),
    ),
    ...(row.unknown_readings.length ? [line("none", unknownText(row.unknown_readings))] : []),
  ];
  return card(
    "Why",
    h("ul.causes", items.length ? items : line("good", "Nothing is lowering the score.")),
  );
}

/** Any node's sound counts. A message with no AI scores cannot say that there is none. */
function soundOf({ held, factory_state: state }) {
  const nodes = Object.values(held?.nodes ?? {});
  const newestOf = (node) => Math.max(...node.times_ms.slice(3));
  const sinceMs = Math.max(0, ...nodes.map(newestOf)) - SILENT_MS;
  const heard = nodes.filter((node) => newestOf(node) >= Math.max(sinceMs, 0));
  const sounds = [...heard.map((node) => node.sound), state?.abnormal_sound];
  return sounds.find((it) => it && it !== "none") ?? (heard.length ? "none" : null);
}

function freshness(latest, row, nowMs) {
  const ago = (time) => (time ? `${ageText(time, nowMs)} ago` : "never");
  const facts = [
    ["Pipeline", statusBadge(row.data_status)],
    ["Last sensor data", ago(row.last_sensor_reading_at)],
    ["Last heartbeat", ago(latest.last_infra_state_at)],
    ["Abnormal sound", soundOf(latest) || NOTHING],
  ];
  return h(
    "section.panel.card",
    { "aria-label": "Data" },
    h(
      "dl",
      facts.map(([name, value]) => [h("dt", name), h("dd.text", value)]),
    ),
  );
}
