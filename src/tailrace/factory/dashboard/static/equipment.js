// A factory's nodes, workloads and devices as its last heartbeat gave them.

import { h, show } from "../web/dom.js";
import { NOTHING, badge, empty, number, panel, table } from "../web/parts.js";
import { moment } from "../web/time.js";

const text = (main, minor) => h("td.text", main || NOTHING, minor && h("div.muted.text", minor));
const percent = (value) => h("td.number", value == null ? NOTHING : `${number(value, 0)}%`);
const state = (tone, word) => h("td", badge(tone, h("span.word", { title: word }, word)));

function nodeRow(node) {
  const reach = ["ok", "unknown"].includes(node.network_reachability)
    ? ""
    : `network: ${node.network_reachability}`;
  return h(
    "tr",
    text(node.node_id, [node.role, reach].filter(Boolean).join(", ")),
    node.ready ? state("good", "Ready") : state("danger", "Not ready"),
    [node.cpu_usage_percent, node.memory_usage_percent, node.disk_usage_percent].map(percent),
  );
}

function workloadRow(workload) {
  const tone = workload.ready ? "good" : workload.status === "Running" ? "warning" : "danger";
  return h(
    "tr",
    text(workload.name, `${workload.namespace} on ${workload.node_id}`),
    state(tone, tone === "warning" ? "Running, not ready" : workload.status),
    h("td.number", number(workload.restart_count)),
  );
}

function deviceRow([name, device]) {
  const tone = device.available
    ? "good"
    : device.available === false || device.status === "unavailable"
      ? "danger"
      : "none";
  const seen = Date.parse(device.last_seen_at);
  const word = { good: "Available", danger: "Unavailable" }[tone] ?? device.status;
  return h(
    "tr",
    text(name),
    state(tone, word),
    h("td.nowrap.muted", Math.abs(seen) < 8e15 ? moment(seen) : NOTHING),
  );
}

export class Equipment {
  #bodies = [0, 1, 2].map(() => h(".scroll", { tabindex: 0 }));
  element = h(
    ".columns.three",
    ["Nodes", "Workloads", "Devices"].map((title, i) => panel(title, this.#bodies[i])),
  );

  draw(infra) {
    const lists = [
      [["Node", "State", "CPU#", "Memory#", "Disk#"], infra?.nodes.map(nodeRow)],
      [["Workload", "State", "Restarts#"], infra?.workloads.map(workloadRow)],
      [["Device", "State", "Last seen"], Object.entries(infra?.devices ?? {}).map(deviceRow)],
    ];
    const none = infra ? "The last heartbeat listed none." : "No heartbeat has come yet.";
    lists.forEach(([headings, rows], i) =>
      show(this.#bodies[i], rows?.length ? table(headings, rows) : empty(none)),
    );
  }
}
