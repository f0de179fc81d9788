// The risk model's names, in plain words.

import { badge, number } from "../web/parts.js";
import { duration } from "../web/time.js";

const names = (value) => String(value).replaceAll(",", ", ");
const outOf = (value) => String(value).replace("/", " of ");
const seconds = (value) => duration(value * 1000);

const REASONS = new Map(
  Object.entries({
    temperature: (value) => `Temperature is high, at ${number(value, 1)} °C`,
    humidity: (value) => `Humidity is high, at ${number(value, 1)}%`,
    pressure: (value) => `Pressure is out of range, at ${number(value, 1)} hPa`,
    ai_event_rate: (value, kind = "event") =>
      value
        ? `AI sees a possible ${kind}, scoring ${number(value)}`
        : "An abnormal sound was heard",
    node_status: (value) => `Only ${outOf(value)} nodes ready`,
    pod_health: (value) => `Only ${outOf(value)} workloads running`,
    device_availability: (value) => `Device unavailable: ${names(value)}`,
    storage_pressure: (value) => `A disk is ${number(value, 0)}% full`,
    network_reachability: (value) => `Not every node is reachable: ${names(value)}`,
    data_freshness: (age) =>
      age == null ? "No heartbeat has ever come" : `No heartbeat for ${seconds(age)}`,
    temperature_extreme: (value) => `Temperature is extreme, at ${number(value, 1)} °C`,
    temperature_critical: (value) => `Temperature is critical, at ${number(value, 1)} °C`,
    humidity_critical: (value) => `Humidity is critical, at ${number(value, 1)}%`,
    ai_score_critical: (value, kind) =>
      `AI is nearly sure of ${kind ? `a ${kind}` : "an event"}, scoring ${number(value)}`,
    ai_score_warning: (value, kind = "event") => `AI sees a likely ${kind}, scoring ${number(value)}`,
    nodes_all_not_ready: () => "No node is ready",
    nodes_partially_not_ready: (value) => `Only ${outOf(value)} nodes ready`,
    pods_all_unready: () => "No workload is running",
    pods_partially_unready: (value) => `Only ${outOf(value)} workloads running`,
    required_device_unavailable: (value) => `Required device unavailable: ${names(value)}`,
    pipeline_status_outage: (value) => `Cut off for over ${seconds(Number(/[\d.]+/.exec(value)))}`,
    pipeline_status_critical: () => "Data is cut off",
    pipeline_status_warning: () => "Data is arriving late",
    sensor_data_lost: (age) => `Sensor data is lost: none for ${seconds(age)}`,
    sensor_data_stale: (age) => `Sensor data is stale: none for ${seconds(age)}`,
    ai_data_stale: (age) => `AI data is stale: none for ${seconds(age)}`,
    readings_missing: (value) => `No current reading of ${String(value).replaceAll("_", " ")}`,
    node_clock_wrong: (value) => `A clock is wrong: ${value}`,
  }),
);
REASONS.set("pipeline_status", REASONS.get("data_freshness"));

/** A cause's or an alert's `reason`, or a gate's `name`. One that is not known is shown as it is. */
export function inWords(reason, value, seen) {
  const [, name, kind] = /^(.*?)(?:_weighted_penalty)?(?:_(fire|fall|bend|sound))?$/s.exec(reason);
  const say = REASONS.get(name);
  return say ? say(value, kind ?? seen ?? undefined) : `${reason.replaceAll("_", " ")}: ${value}`;
}

const NAMED_NODES = 3;

export function onNodes(nodes) {
  const more = nodes.length > NAMED_NODES ? ` and ${nodes.length - NAMED_NODES} more` : "";
  return nodes.length ? ` (${nodes.slice(0, NAMED_NODES).join(", ")}${more})` : "";
}

export const causeText = (it) => inWords(it.reason, it.value, it.seen) + onNodes(it.nodes);

/** What a cause or an alert can be about, the most urgent first. */
export const CONCERNS = ["readings", "equipment", "missing_data"];

/** Each reading's label and unit, in the order in which LATEST holds them. */
export const READINGS = new Map([
  ["temperature_celsius", ["Temperature", " °C"]],
  ["humidity_percent", ["Humidity", "%"]],
  ["pressure_hpa", ["Pressure", " hPa"]],
  ["fire_score", ["Fire", ""]],
  ["fall_score", ["Fall", ""]],
  ["bend_score", ["Bend", ""]],
]);

export const unknownText = (readings) =>
  `No current reading of ${readings.map((it) => READINGS.get(it)[0].toLowerCase()).join(", ")}`;

const LEVELS = {
  safe: ["good", "Safe"],
  warning: ["warning", "Warning"],
  danger: ["danger", "Danger"],
};
const STATUSES = {
  normal: ["good", "Normal"],
  warning: ["warning", "Late"],
  critical: ["danger", "Cut off"],
  sensors_late: ["warning", "Sensors late"],
  no_sensor_data: ["danger", "No sensor data"],
  no_ai_data: ["warning", "No AI data"],
};

export const toneOf = (level) => LEVELS[level]?.[0] ?? "none";
export const levelBadge = (level) => badge(...(LEVELS[level] ?? ["none", "No score"]));
export const statusBadge = (status) => badge(...(STATUSES[status] ?? ["none", "Unknown"]));

export const ageText = (time, nowMs) => (time ? duration(nowMs - Date.parse(time)) : "never");
