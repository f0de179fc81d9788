// What needs attention: the alerts that fire, and what was refused or could not be read.

import { Poll } from "../charts/poll.js";
import { h, show } from "../web/dom.js";
import { badge, count } from "../web/parts.js";
import { json } from "../web/server.js";

const LISTED = 3;
const REST_MS = 3000;
const DESCRIBE = { sql: "DESCRIBE signals EXTENDED;" };

export function notices() {
  const element = h("ul.notices", { "aria-label": "Notices" });
  new Poll(async (signal) => {
    const [alerts, [{ sourceDescription }]] = await Promise.all([
      json("/alerts/episodes?state=firing", { signal }),
      json("/ksql", { body: DESCRIBE, signal }),
    ]);
    show(element, firing(alerts), skips(sourceDescription.skipped));
    return REST_MS;
  }).now();
  return element;
}

function firing({ episodes, total, stopped }) {
  const row = ({ NAME, SEVERITY, MESSAGE }) =>
    h(
      "li",
      badge(SEVERITY === "info" ? "none" : SEVERITY, "Firing"),
      h("span.text", MESSAGE),
      h("a.text", { href: `/alerts?alert=${encodeURIComponent(NAME)}` }, NAME),
    );
  const link = (text) => h("a", { href: "/alerts?state=firing" }, text);
  const unchecked = Object.keys(stopped).length;
  return [
    episodes.slice(0, LISTED).map(row),
    total > LISTED && h("li", link(`and ${count(total - LISTED, "more alert")}`)),
    unchecked > 0 &&
      h("li", badge("warning", "Not being checked"), link(count(unchecked, "alert"))),
  ];
}

function skips({ refused, bad }) {
  const overLimit = "of new signals, as the limit on signals is reached. --max-signals raises it.";
  const log = h("a", { href: "/console?bad=SIGNALS" }, "The SQL console says why");
  return [
    refused > 0 && h("li", badge("danger", "Refused"), `${count(refused, "value")} ${overLimit}`),
    bad > 0 &&
      h(
        "li",
        badge("warning", "Unreadable"),
        count(bad, "message or value", "messages or values"),
        log,
      ),
  ];
}
