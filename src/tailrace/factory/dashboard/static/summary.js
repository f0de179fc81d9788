// The top of a factory's page: its score, why it is what it is, and how fresh the data is.

import { h } from "../web/dom.js";
import { NOTHING, badge, number } from "../web/parts.js";
import { ageText, inWords, levelBadge, statusBadge, toneOf } from "./words.js";

export function summary(latest, limits, nowMs) {
  return [score(latest.risk), causes(latest.risk, limits.risk), freshness(latest, nowMs)];
}

function card(title, ...body) {
  return h("section.panel.card", { "aria-label": title }, h("h2", title), body);
}

function score(risk) {
  const figure = h(
    `.score.${toneOf(risk?.level)}`,
    h("b", number(risk?.score)),
    h("span.muted", " / 100"),
  );
  return card(
    "Score",
    figure,
    h(".bar", levelBadge(risk?.level), h("span.muted", "higher is safer")),
  );
}

function causes(risk, rules) {
  if (!risk) return card("Why", h("p.muted", "There is no score until the first sensor message."));
  const line = (tone, text, effect) =>
    h("li", badge(tone), h("span.text", text), h("span.muted", effect));
  const capOf = (gate) =>
    gate.score_cap ?? (gate.level === "danger" ? rules.danger_cap : rules.warning_cap);
  const gates = risk.gates.toSorted((a, b) => capOf(a) - capOf(b));
  const penalties = risk.top_causes.filter(({ source }) => source === "weighted");
  const unlisted = 100 - risk.base_score - penalties.reduce((sum, it) => sum + it.contribution, 0);
  const takes = ({ contribution }) => `takes off ${number(contribution)}`;
  const effects = (gate) => [
    ...penalties.filter((it) => it.field === gate.field).map(takes),
    `caps the score at ${capOf(gate)}`,
  ];
  const ungated = penalties.filter(({ field }) => !gates.some((gate) => gate.field === field));
  const items = [
    ...gates.map((gate) =>
      line(toneOf(gate.level), inWords(gate.name, gate.value), effects(gate).join(", ")),
    ),
    ...ungated.map((it) => line("none", inWords(it.reason, it.value), takes(it))),
    ...(unlisted > 0.005 ? [line("none", "Other penalties", `take off ${number(unlisted)}`)] : []),
  ];
  return card(
    "Why",
    h("ul.causes", items.length ? items : line("good", "Nothing is lowering the score.")),
  );
}

function freshness(latest, nowMs) {
  const ago = (time) => (time ? `${ageText(time, nowMs)} ago` : "never");
  const facts = [
    ["Pipeline", statusBadge(latest.pipeline_status?.status)],
    ["Last sensor data", ago(latest.last_factory_state_at)],
    ["Last heartbeat", ago(latest.last_infra_state_at)],
    ["Abnormal sound", latest.factory_state?.abnormal_sound || NOTHING],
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
